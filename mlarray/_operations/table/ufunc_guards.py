"""Guards of element-wise functions: NumPy's layout, dtypes and corner cases."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mlarray._backends.base import Native
from mlarray._core.dtypes import DType, choose
from mlarray._core.layout import Shape, axes_by_stride
from mlarray._operations.table.step import Step

_QUICK_POWERS = {2: "square", 0.5: "sqrt"}


def keep_layout(step: Step, *operands: Any, **options: Any) -> Any:
    """Give the result its operands' order of axes. Libraries compute in C order, so transpose."""
    array_type: Any = step.backend.array_type
    for operand in operands:
        if type(operand) is array_type and not operand.flags.c_contiguous:
            return _in_memory_order(step, operands, options)
    return step.call(*operands, **options)


def _in_memory_order(step: Step, operands: Sequence[Any], options: dict[str, Any]) -> Any:
    out: Native = options.get("out")
    arrays = [array for array in (*operands, out) if step.is_array(array)]
    axes = _memory_order(*[(array.shape, array.strides) for array in arrays])
    if axes is None or options.get("order", "K") != "K":
        return step.call(*operands, **options)
    # One view of each: CuPy copies an operand that overlaps `out` without being that object.
    turned = {id(a): a[(None,) * (len(axes) - a.ndim) + (...,)].transpose(axes) for a in arrays}
    if out is not None:
        options["out"] = turned[id(out)]
    result = step.call(*[turned.get(id(operand), operand) for operand in operands], **options)
    if out is not None:
        return out
    back = tuple(map(axes.index, range(len(axes))))
    if isinstance(result, tuple):
        return tuple(part.transpose(back) for part in result)
    return result.transpose(back)


@lru_cache(maxsize=1024)
def _memory_order(*layouts: tuple[Shape, Shape]) -> Shape | None:
    """Return the axes, slowest first, of NumPy's result for such operands; None for C order."""
    np.broadcast_shapes(*[shape for shape, _ in layouts])  # name the caller's shapes in the error
    models = [  # never read
        as_strided(np.empty(1, "u1"), [min(length, 2) for length in shape], strides)
        for shape, strides in layouts
    ]
    result = np.nditer([*models, None], ["zerosize_ok"]).operands[-1]
    return None if result.flags.c_contiguous else tuple(axes_by_stride(result.strides))


def numpy_loop(
    step: Step,
    *operands: Any,
    out: Native = None,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
) -> Any:
    """Let NumPy choose the dtypes, or refuse them.

    The next step gets operands of those dtypes and, if it has one result, an `out` that fits.
    """
    xp, backend = step.xp, step.backend
    kinds = [x if type(x := _kind_of(operand)) is type else x.char for operand in operands]
    dtypes = _loop(step.numpy, backend.dtypes, dtype, casting, getattr(out, "dtype", None), *kinds)
    try:
        cast = [
            x.astype(wanted, copy=False) if step.is_array(x) else wanted.type(x)
            for x, wanted in zip(operands, dtypes)
        ]
    except OverflowError:
        # NumPy raises too, unless it compares: then all elements have the same answer.
        answer = step.numpy(*[np.zeros(1, x.dtype) if step.is_array(x) else x for x in operands])
        array = next(filter(step.is_array, operands))
        return step.guarded("equal" if answer[0] else "not_equal")(array, array, out=out)
    if step.numpy.nout > 1:
        return step.call(*cast)
    shape = np.broadcast_shapes(*[x.shape for x in cast], () if out is None else out.shape)
    if out is not None and shape != out.shape:
        raise ValueError(f"A result of shape {shape} does not fit an output of shape {out.shape}.")
    if out is not None and out.dtype == dtypes[-1]:
        target = out
    else:
        order = order if order == "F" else "C"
        target = xp.empty(shape, dtype=dtypes[-1], order=order, **backend.placement)
    if np.broadcast_shapes(*[x.shape for x in cast]) != shape:
        cast = [xp.broadcast_to(x, shape) if step.is_array(x) else x for x in cast]
    if target.size:
        step.call(*cast, out=target)
    if out is None or out is target:
        return target
    if out.size and not backend.is_host:
        backend.convert(out, target, 0)
    return out


def _kind_of(operand: Any) -> Any:
    """Return a dtype or, for a Python number that takes on the others' precision, its type."""
    kind = type(operand)
    return kind if kind in (int, float, complex) else np.dtype(getattr(operand, "dtype", kind))


@lru_cache(maxsize=4096)
def _loop(
    ufunc: Any, available: frozenset[DType], dtype: Any, casting: str, out: Any, *kinds: Any
) -> list[DType]:
    inputs = [kind if isinstance(kind, type) else np.dtype(kind) for kind in kinds]
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    found = ufunc.resolve_dtypes(
        (*inputs, *[out] * ufunc.nout), signature=signature, casting=casting
    )
    return [choose(each, None, available) for each in found]


def distinct_out(step: Step, *operands: Any, out: Native = None) -> Any:
    """dpnp takes an `out` that is the first operand for ``+=``, which most functions lack."""
    if out is None:
        return step.call(*operands)
    return step.call(*operands, out=out[...] if out is operands[0] else out)


def power(step: Step, base: Any, exponent: Any, **options: Any) -> Any:
    """Libraries give 0 for an integer to a negative power. Squares and roots have quick kernels."""
    is_array, kind = step.is_array(exponent), np.dtype(_kind_of(base)).kind
    if kind == "f" and not is_array and exponent in _QUICK_POWERS and type(exponent) is not complex:
        return step.guarded(_QUICK_POWERS[exponent])(base, **options)
    if kind in "biu" and np.dtype(_kind_of(exponent)).kind == "i":
        models = [x.dtype if step.is_array(x) else x for x in (base, exponent)]
        is_signed = np.dtype(options.get("dtype") or np.result_type(*models)).kind == "i"
        if is_signed and ((exponent < 0).any() if is_array else exponent < 0):
            raise ValueError(
                "Integers to negative integer powers are not allowed. Convert the base to floats."
            )
    return step.call(base, exponent, **options)


def remainder(step: Step, x: Any, y: Any, out: Native) -> Any:
    """CuPy computes ``x - floor(x / y) * y``, which rounds, and is NaN for an infinite `y`."""
    if out.dtype.kind != "f":
        return step.call(x, y, out=out)
    xp, rest = step.xp, step.xp.fmod(x, y)
    return xp.copysign(xp.where(_overshoots(rest, y), rest + y, rest), y, out=out)


def floor_divide(step: Step, x: Any, y: Any, out: Native) -> Any:
    """Libraries floor the rounded quotient, so that ``1 // 0.1`` is 10 where it should be 9."""
    if out.dtype.kind != "f":
        return step.call(x, y, out=out)
    xp, wide = step.xp, np.promote_types(out.dtype, "f4")
    x, y = (step.asarray(operand, wide) for operand in (x, y))
    rest, quotient = xp.fmod(x, y), x / y
    steps = (x - rest) / y - _overshoots(rest, y)
    whole = xp.floor(steps)
    whole = xp.copysign(whole + (steps - whole > 0.5), quotient)
    out[...] = step.guarded("where")(y == 0, quotient, whole)
    return out


def _overshoots(rest: Native, divisor: Any) -> Native:
    """Say where a remainder is not zero, and has another sign than the divisor."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def divmod_in_parts(step: Step, x: Any, y: Any) -> tuple[Native, Native]:
    return step.guarded("floor_divide")(x, y), step.guarded("remainder")(x, y)


def integer_fmod(step: Step, x: Any, y: Any, out: Native) -> Any:
    """CuPy goes by way of float64, which rounds 64-bit integers."""
    if out.dtype.kind == "f" or out.itemsize < 8:
        return step.call(x, y, out=out)
    rest = step.xp.remainder(x, y)
    out[...] = step.xp.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)
    return out


def integer_reciprocal(step: Step, x: Native, out: Native) -> Any:
    """dpnp's is always a float."""
    if out.dtype.kind in "fc":
        return step.call(x, out=out)
    return step.xp.multiply(x, step.xp.abs(x) == 1, out=out)


def right_shift(step: Step, x: Any, y: Any, out: Native) -> Any:
    """NumPy takes a negative count for a huge one, which leaves only the sign."""
    if out.dtype.kind == "i":
        y, last = step.asarray(y), 8 * out.itemsize - 1
        y = step.guarded("where")((y < 0) | (y > last), last, y)
    return step.call(x, y, out=out)


def plain_truth(step: Step, *operands: Any, **options: Any) -> Any:
    """CuPy's logical functions take no complex array, and no number beyond the array's dtype."""
    truths = [x if step.is_array(x) and x.dtype.kind != "c" else x != 0 for x in operands]
    return step.call(*truths, **options)


def where(step: Step, condition: Native, *alternatives: Any) -> Any:
    """With no alternatives, this is another function."""
    return step.call(condition, *alternatives) if alternatives else step.xp.nonzero(condition)


def numpy_dtype(step: Step, x: Native, *arguments: Any, **options: Any) -> Native:
    """Let NumPy choose the dtype of a function that is no ufunc, or refuse the operand's."""
    dtype = step.numpy(np.ones(1, x.dtype), *arguments, **options).dtype
    dtype = choose(dtype, None, step.backend.dtypes)
    x = x if x.dtype.kind in "fc" else x.astype(dtype, copy=False)
    return step.call(x, *arguments, **options).astype(dtype, copy=False)


def clip(
    step: Step,
    a: Native,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    out: Native = None,
) -> Native:
    """Libraries ignore a bound that is NaN, and cast one that is out of range."""
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    low, high = (step.asarray(x) if isinstance(x, list | tuple) else x for x in (low, high))
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    bounds = [x.dtype if step.is_array(x) else x for x in (low, high) if x is not None]
    dtype = np.result_type(a.dtype, *bounds)
    low, high = (x if x is None or step.is_array(x) else dtype.type(x) for x in (low, high))
    maximum, minimum = step.guarded("maximum"), step.guarded("minimum")
    if high is None:
        return maximum(a, a if low is None else low, out=out)
    if low is None:
        return minimum(a, high, out=out)
    if step.is_array(high) or (out is not None and out.dtype != dtype):
        return minimum(maximum(a, low), high, out=out, dtype=dtype)
    raised = maximum(a, low, out=out, dtype=dtype)
    return minimum(raised, high, out=raised)


def outer(step: Step, x: Any, y: Any, **options: Any) -> Any:
    """A ufunc's `outer` is its call on operands that broadcast, and so has the same guards."""
    x, y = step.asarray(x), step.asarray(y)
    return step.guarded(step.numpy.__self__.__name__)(x[(..., *[None] * y.ndim)], y, **options)
