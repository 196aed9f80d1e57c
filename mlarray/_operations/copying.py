"""The copy family, with NumPy's casting and broadcasting rules, across any devices."""

import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert import trace
from mlarray._convert.engine import Source, axis_order, convert, copy_into, fill
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import DType, holder_of, parse
from mlarray._core.layout import Order, Shape, check_order
from mlarray._interop.ingest import in_place, read, shape_of
from mlarray._memory.view import View, host_view, on_device
from mlarray._operations.arguments import SCALARS, is_parsed, without_missing

CopyOrder: TypeAlias = Literal["K", "A", "C", "F"]
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def resolve_order(view: View, order: CopyOrder) -> str | None:
    """Return NumPy's `order` of a copy in the engine's terms."""
    if order == "K":
        return None
    check_order(order, ("K", "A", "C", "F"))
    if order == "A":
        flags = view.array.flags
        return "F" if flags.f_contiguous and not flags.c_contiguous else "C"
    return order


def cast_to(
    view: View,
    dtype: DTypeLike,
    order: CopyOrder,
    casting: Casting,
    copy: bool,
    backend: Backend | None,
) -> View:
    """Implement `astype`."""
    dtype, array = parse(dtype), view.array
    _check_casting(array.dtype, dtype, casting)
    if order == "K" and backend is None and dtype == array.dtype and not copy:
        return view
    source = _real_part(view, dtype)
    wanted = resolve_order(view, order)
    return convert(source, dtype, wanted, backend, copy or source is not view or None, 0)


def reshape(view: View, shape: Any, order: Any, copy: bool | None) -> View:
    """Implement `reshape`. Where the strides allow no view, the engine makes the copy."""
    if order != "C":
        check_order(order, ("C", "F", "A"))
        order = resolve_order(view, order)
    if not copy:
        try:
            return view.follow(_reshaped, shape, order)
        except ValueError:
            pass
    np.broadcast_to(0, view.array.size).reshape(shape)  # a wrong size is not worth a copy
    copied = convert(view, None, order, None, copy, reason="reshape")
    return copied.follow(_reshaped, shape, order)


def _reshaped(array: NDArray[Any], shape: Any, order: Order) -> NDArray[Any]:
    return array.reshape(shape, order=order, copy=False)


def flatten(view: View, order: CopyOrder, copy: bool | None) -> View:
    """Implement `ravel` and `flatten`."""
    if order == "K":
        view, order = view.derive(view.array.transpose(tuple(axis_order(view.array)))), "C"
    return convert(reshape(view, -1, order, copy), order="C")


def read_element(view: View) -> Any:
    """Return the only element of an array on a device, as a Python number."""
    if trace.start() is not None:
        return convert(view, backend=HOST).array.item()
    with on_device(view.backend, view):
        return view.array.item()


def borrow(data: Any, role: str) -> View:
    """Return `data`'s own memory, for a `role` in which a copy would go stale or lose writes."""
    source = read(data)
    try:
        return convert(source, copy=False)
    except ValueError:
        raise ValueError(
            f"{role} is used where it lies, but this {type(data).__name__} can only be copied. "
            "Make an MLArray of it first, and keep that."
        ) from None


def copy_to(
    target: View,
    value: Any,
    casting: Casting = "unsafe",
    where: Any = None,
    reason: str = "assignment",
) -> None:
    """Write `value`, broadcast, into `target`; where they overlap, as if through a temporary."""
    target.check_writable()
    _write(target, as_value(value, target.array.dtype, casting), where, reason)


def _write(target: View, source: View, where: Any, reason: str) -> None:
    array, backend = target.array, target.backend
    shape = fit_shape(source.array.shape, array.shape)
    if where is not None:
        _copy_where(target, source, shape, without_missing(read(where)))
        return
    if source.array.size == 1 and source.backend.is_host:
        fill(target, source.array.reshape(()).astype(array.dtype))
        return
    if source.overlaps(target):
        layouts = [
            (v.address, v.array.shape, v.array.strides, v.array.dtype) for v in (source, target)
        ]
        if layouts[0] == layouts[1]:  # as after x[key] += y
            return
        source = convert(source, copy=True, reason="overlap")
    elif source.backend is not backend and source.array.size < array.size:
        source = convert(source, array.dtype, None, backend, rules=0)  # move it, then broadcast
    copy_into(target, broadcast(source, shape, array.shape), reason)


def store(
    out: Any, result: Any, *, broadcasts: bool, casting: Casting = "same_kind", where: Any = None
) -> None:
    """Write a finished `result` as ``out=`` would have. Only element-wise results broadcast."""
    target = borrow(out, "out")
    shape, found = target.array.shape, np.shape(result)
    if found != shape and (not broadcasts or len(found) > len(shape)):
        raise ValueError(f"A result of shape {found} does not fit an output of shape {shape}.")
    target.check_writable()
    source, dtype = in_place(result), target.array.dtype
    _check_casting(source.array.dtype, dtype, casting)
    _write(target, _real_part(source, dtype), where, "out=")


def as_value(value: Any, dtype: DType, casting: Casting = "unsafe") -> View:
    """Return what is to be written into an array of `dtype`, where it lies.

    An array is cast as NumPy casts it. Single numbers, and values that are not a plain array,
    must be within an integer dtype's range.
    """
    if type(value) in SCALARS:
        number = np.empty((), dtype)
        if casting == "unsafe":
            number[...] = value
        else:
            np.copyto(number, value, casting)
        return host_view(number)
    try:
        source = read(value, None if dtype.kind == "b" else dtype)
        if isinstance(source, View) and source.array.dtype == dtype:
            return convert(source)
        found = holder_of(source.array.dtype) if isinstance(source, View) else source.dtype
        _check_casting(found, dtype, casting)
        if dtype.kind in "iu" and (is_parsed(source) or not shape_of(source)):
            return _as_integers(source, dtype)
    except BadValueError as error:
        if error.problem == "overflow":  # as NumPy reports a Python integer
            raise OverflowError(str(error)) from None
        raise
    if isinstance(source, View):
        return _real_part(convert(source), dtype)
    return convert(source, dtype, rules=0)  # directly: by way of NaN, a null would become true


def _as_integers(source: Source, dtype: DType) -> View:
    """Convert as Python's ``int`` does: drop fractions, and refuse any other loss."""
    try:
        return convert(source, dtype)
    except BadValueError as error:
        if error.problem != "fraction":
            raise
    values = convert(source, backend=HOST).array
    return convert(host_view(np.asarray(np.trunc(values.real))), dtype)


def fit_shape(shape: Shape, target: Shape) -> Shape:
    """Return `shape` with as many axes as `target`, to which it must broadcast."""
    spare = len(shape) - len(target)
    fitted = shape[spare:] if spare > 0 else (1,) * -spare + shape
    if set(shape[: max(spare, 0)]) - {1} or any(n not in (1, m) for n, m in zip(fitted, target)):
        raise ValueError(f"Cannot broadcast a value of shape {shape} to shape {target}.")
    return fitted


def broadcast(view: View, fitted: Shape, shape: Shape) -> View:
    """Stretch `view`, whose `fit_shape` is `fitted`, to `shape`."""
    array = view.array
    if array.shape == shape:
        return view
    steps = ((0,) * len(shape) + array.strides)[array.ndim :]
    strides = tuple([0 if length == 1 else step for length, step in zip(fitted, steps)])
    return view.restride(shape, array.dtype, strides)


def _copy_where(target: View, source: View, shape: Shape, mask: View) -> None:
    array, backend = target.array, target.backend
    if mask.array.dtype != bool:
        raise TypeError(f"where must be boolean, not {mask.array.dtype}. Compare it to a value.")
    mask_shape = fit_shape(mask.array.shape, array.shape)
    source, mask = [
        convert(view, dtype, None, backend, view.overlaps(target) or None, 0)
        for view, dtype in ((source, None if backend.is_host else array.dtype), (mask, None))
    ]
    if array.size:
        with on_device(backend, target, source, mask):
            values = broadcast(source, shape, array.shape).array
            chosen = broadcast(mask, mask_shape, array.shape).array
            backend.library.copyto(array, values, casting="unsafe", where=chosen)


def _check_casting(source: DType, target: DType, casting: Casting) -> None:
    if casting != "unsafe" and not np.can_cast(source, target, casting):
        raise TypeError(
            f"Cannot cast {source} to {target} under the rule {casting!r}. "
            "Pass casting='unsafe' to allow it."
        )


def _real_part(view: View, dtype: DType) -> View:
    """Drop an imaginary part that `dtype` cannot hold, with NumPy's warning on every device."""
    array = view.array
    if array.dtype.kind != "c" or dtype.kind in "cb":
        return view
    message = "Casting complex values to real discards the imaginary part"
    warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=4)
    return view.restride(array.shape, np.finfo(array.dtype).dtype, array.strides)
