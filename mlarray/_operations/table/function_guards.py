"""Guards of the functions that are not element-wise."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mlarray._backends.base import Native
from mlarray._operations.arguments import map_nested
from mlarray._operations.table.step import Step


def placed(step: Step, *arguments: Any, **options: Any) -> Any:
    """Create an array on this device, for ``like=``."""
    options.pop("device", None)
    return step.call(*arguments, **options, **step.backend.placement)


def by_numpy(step: Step, *arguments: Any, **options: Any) -> Any:
    """Files and text are the host's, so NumPy reads and writes them."""

    def on_host(x: Any) -> Any:
        return step.xp.asnumpy(x) if step.is_array(x) else x

    result = step.numpy(*map(on_host, arguments), **{k: on_host(v) for k, v in options.items()})
    return step.asarray(result) if isinstance(result, np.ndarray) else result


def two_arrays(step: Step, first: Any, second: Any, *arguments: Any, **options: Any) -> Any:
    """Libraries take no Python number here."""
    return step.call(step.asarray(first), step.asarray(second), *arguments, **options)


def real_only(step: Step, x: Native, *arguments: Any, **options: Any) -> Any:
    if x.dtype.kind == "c":
        raise TypeError(f"{step.numpy.__name__} takes real numbers, not {x.dtype}.")
    return step.call(x, *arguments, **options)


def unreversed(step: Step, *arguments: Any, **options: Any) -> Any:
    """dpnp's `where`, on which many of its functions build, strays outside a reversed array."""

    def forward(x: Any) -> Any:
        return x.copy(order="C") if step.is_array(x) and min(x.strides, default=0) < 0 else x

    named = {key: map_nested(forward, value) for key, value in options.items()}
    return step.call(*map_nested(forward, arguments), **named)


def through_a_copy(step: Step, target: Native, *arguments: Any) -> None:
    """Like `unreversed`, for a function that writes to its first argument."""
    copy = target if target.flags.c_contiguous else target.copy(order="C")
    contiguous(step, copy, *arguments)
    if copy is not target:
        target[...] = copy


def single_precision(step: Step, *arguments: Any, **options: Any) -> Any:
    """oneMKL has few products of float16."""
    leaves: list[Any] = []
    map_nested(leaves.append, arguments)
    dtypes = [x.dtype for x in leaves if step.is_array(x)]
    if options.get("dtype") or np.result_type(bool, *dtypes) != np.float16:
        return step.call(*arguments, **options)
    widened = map_nested(lambda x: x.astype(np.float32) if step.is_array(x) else x, arguments)
    return step.call(*widened, **options).astype(np.float16)


def contiguous(step: Step, *arguments: Any, **options: Any) -> Any:
    """oneMKL refuses some strides, and reads past the memory of a broadcast."""

    def packed(x: Any) -> Any:
        is_strided = step.is_array(x) and not (x.flags.c_contiguous or x.flags.f_contiguous)
        return x.copy(order="C") if is_strided else x

    return step.call(*map_nested(packed, arguments), **options)


def matrices(step: Step, a: Native, *arguments: Any, **options: Any) -> Any:
    """Refuse what NumPy's decompositions refuse, with its errors."""
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"The array must have at least 2 dimensions, not {a.ndim}.")
    if any(step.is_array(x) and x.dtype == np.float16 for x in (a, *arguments)):
        raise TypeError("linalg does not take float16. Convert the array to float32 first.")
    return step.call(a, *arguments, **options)


def matrix_power(step: Step, a: Native, n: int) -> Native:
    return matrices(step, a, n) if n < 0 else step.call(a, n)


def numpy_errors(step: Step, *arguments: Any, **options: Any) -> Any:
    """dpnp's LinAlgError is a class of its own."""
    try:
        return step.call(*arguments, **options)
    except step.xp.linalg.LinAlgError as error:
        raise np.linalg.LinAlgError(*error.args) from None


def real_transform(step: Step, a: Native, *arguments: Any, **options: Any) -> Native:
    """Of float16, NumPy's is float16 too."""
    result = step.call(a, *arguments, **options)
    return result.astype(a.dtype) if a.dtype == np.float16 else result


def matvec(step: Step, matrix: Native, vector: Native) -> Native:
    return step.guarded("matmul")(matrix, vector[..., None])[..., 0]


def vecmat(step: Step, vector: Native, matrix: Native) -> Native:
    vector = vector.conj() if vector.dtype.kind == "c" else vector
    return step.guarded("matmul")(vector[..., None, :], matrix)[..., 0, :]


def private_copies(step: Step, *arguments: Any, **options: Any) -> Any:
    """oneMKL factors a matrix in place, and dpnp does not always copy it first."""
    return step.call(*[x.copy(order="C") if step.is_array(x) else x for x in arguments], **options)


def first_nan(step: Step, a: Native, axis: int | None = None, **options: Any) -> Native:
    """Of several NaN, dpnp finds any."""
    found = step.call(a, axis=axis, **options)
    # A wait costs less than two more searches along an axis.
    if a.dtype.kind not in "fc" or not (missing := step.xp.isnan(a)).any():
        return found
    first = missing.argmax(axis=axis, **options)
    return step.xp.where(missing.any(axis=axis, **options), first, found)


def some_number(step: Step, a: Native, axis: int | None = None, **options: Any) -> Native:
    """CuPy answers -1 where there is nothing but NaN."""
    found = step.call(a, axis=axis, **options)
    if (found < 0).any():
        raise ValueError("All-NaN slice encountered")
    return found


def boolean_product(step: Step, x: Native, y: Native, **options: Any) -> Native:
    """CuPy's conjugate of booleans is int8."""
    return step.call(x, y, **options).astype(np.result_type(x.dtype, y.dtype), copy=False)


def select(step: Step, condlist: Any, choicelist: Any, default: Any = 0) -> Native:
    """CuPy leaves the default out when it chooses the dtype."""
    choices = [x if np.isscalar(x) else step.asarray(x) for x in (*choicelist, default)]
    dtype = np.result_type(*[getattr(x, "dtype", x) for x in choices])
    promoted = [step.asarray(x, dtype) for x in choices[:-1]]
    return step.call(list(map(step.asarray, condlist)), promoted, default)


def accumulate(step: Step, array: Native, axis: int = 0, dtype: Any = None) -> Native:
    name = "cumsum" if step.numpy.__self__ is np.add else "cumprod"
    return step.guarded(f"numpy.{name}")(array, axis=axis, dtype=dtype)


def _check_range(step: Step, indices: Any, low: int, high: int) -> Native:
    """Return `indices` as an array, once all are from `low` up to but not including `high`."""
    indices = step.asarray(indices)
    if not indices.size:
        return indices.astype(np.int64)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"Indices must be integers, not {indices.dtype}.")
    below, beyond = step.guarded("less"), step.guarded("greater_equal")
    if (below(indices, low) | beyond(indices, high)).any():
        raise IndexError(f"An index is out of bounds: they must be from {low} to {high - 1}.")
    return indices


def _length(array: Native, axis: int | None) -> int:
    return int(array.size if axis is None else array.shape[normalize_axis_index(axis, array.ndim)])


def reduceat(step: Step, array: Native, indices: Any, axis: int = 0, **options: Any) -> Native:
    indices = _check_range(step, indices, 0, _length(array, axis))
    return step.call(array, indices, axis, **options)


def delete(step: Step, arr: Native, obj: Any, axis: int | None = None) -> Native:
    length = _length(arr, axis)
    if not isinstance(obj, slice) and (obj := step.asarray(obj)).dtype != bool:
        obj = _check_range(step, obj, -length, length)
    return step.call(arr, obj, axis)


def insert(step: Step, arr: Native, obj: Any, values: Any, axis: int | None = None) -> Native:
    length = _length(arr, axis)
    if not isinstance(obj, slice) and step.asarray(obj).dtype != bool:
        _check_range(step, obj, -length, length + 1)
    return step.call(arr, obj, values, axis)


def extract(step: Step, condition: Any, arr: Any) -> Native:
    places, values = step.xp.flatnonzero(step.asarray(condition)), step.asarray(arr).ravel()
    if np.size(condition) > values.size:
        _check_range(step, places, 0, values.size)
    return values[places]


def searchsorted(step: Step, a: Native, v: Any, side: str = "left", sorter: Any = None) -> Native:
    """Libraries do not check the sorter, and dpnp misplaces booleans."""
    if sorter is not None:
        sorter = _check_range(step, sorter, 0, a.size)
    a, v = (x.astype(np.uint8) if x.dtype == bool else x for x in (a, step.asarray(v)))
    return step.call(a, v, side=side, sorter=sorter)


def diff(step: Step, a: Native, *arguments: Any, **options: Any) -> Native:
    """dpnp compares booleans even where a number is joined to them."""
    ends = [end for key in ("prepend", "append") if (end := options.get(key)) is not None]
    if a.dtype == bool:
        a = a.astype(np.result_type(bool, *[step.asarray(end).dtype for end in ends]), copy=False)
    return step.call(a, *arguments, **options)


def digitize(step: Step, x: Native, bins: Native, right: bool = False) -> Native:
    """Libraries do not check that the bins are in order."""
    search, side = step.guarded("searchsorted"), "left" if right else "right"
    if bins.ndim == 1 and not (bins[:-1] > bins[1:]).any():
        return search(bins, x, side)
    if bins.ndim != 1 or (bins[:-1] < bins[1:]).any():
        raise ValueError("bins must be a vector that only rises or only falls.")
    return bins.size - search(bins[::-1], x, side)


def histogramdd(step: Step, sample: Any, *arguments: Any, **options: Any) -> Any:
    """A sequence holds one vector for each dimension, which dpnp does not take."""
    if not step.is_array(sample):
        sample = step.xp.atleast_2d(step.xp.stack(list(map(step.asarray, sample)))).T
    return step.call(sample, *arguments, **options)


def ravel_multi_index(
    step: Step, multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C"
) -> Native:
    """CuPy's default is to wrap."""
    multi_index = tuple(map(step.asarray, multi_index))
    modes = [mode] * len(multi_index) if isinstance(mode, str) else mode
    for indices, length, rule in zip(multi_index, dims, modes):
        if rule == "raise" and ((indices < 0) | (indices >= length)).any():
            raise ValueError(f"A coordinate is out of bounds for an axis of length {length}.")
    return step.call(multi_index, dims, mode=mode, order=order)


def interp(step: Step, x: Native, *arguments: Any, **options: Any) -> Native:
    """Libraries take only a contiguous vector."""
    x = x.astype(np.uint8) if x.dtype == bool else x
    points = [a.ravel().reshape(a.shape) if step.is_array(a) else a for a in arguments]
    return step.call(x.ravel(), *points, **options).reshape(x.shape)


def piecewise(step: Step, x: Native, condlist: Any, funclist: Any) -> Native:
    """Choose among constants. Neither library takes functions."""
    conditions = [condlist] if step.is_array(condlist) and condlist.ndim <= x.ndim else condlist
    if any(map(callable, funclist)):
        raise TypeError(f"piecewise takes only constants on {step.backend.device}. Use where.")
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError("Give a value for each condition, and at most one more.")
    result = step.xp.zeros_like(x)
    if len(funclist) > len(conditions):
        result[...] = funclist[-1]
    for condition, value in zip(conditions, funclist):
        result = step.guarded("where")(
            step.asarray(condition), step.asarray(value, x.dtype), result
        )
    return result
