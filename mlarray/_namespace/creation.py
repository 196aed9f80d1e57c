"""Making arrays. Each function takes `device`; those that allocate take `memory` too."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import MemoryKind
from mlarray._backends.host import HOST
from mlarray._convert.engine import axis_order, copy_into
from mlarray._core.device import DeviceLike, backend_of
from mlarray._core.dtypes import FLOAT64, DTypeRequest, choose, parse
from mlarray._core.layout import Order, ShapeLike, parse_shape
from mlarray._core.rules import integer_range
from mlarray._interop.ingest import convert_input, in_place, place, read
from mlarray._interop.protocols import dlpack
from mlarray._interop.registry import PROTOCOLS, library_of
from mlarray._memory.view import View, on_device, own_view
from mlarray._operations.allocate import Fill, check_memory, create
from mlarray._operations.copying import CopyOrder, as_value, resolve_order
from mlarray._operations.table.lookup import lookup


def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeRequest = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    order: CopyOrder | None = None,
) -> MLArray:
    """Return typed data as an MLArray, under the rules of `MLArray`.

    An MLArray that needs no change is returned itself. "K" is the same as no `order`.
    """
    if dtype is None and isinstance(obj, bytes | bytearray):  # as the standard asks: uint8
        obj = memoryview(obj)
    array = MLArray(
        obj, dtype=dtype, order=None if order == "K" else order, device=device, copy=copy
    )
    return obj if isinstance(obj, MLArray) and array._view is obj._view and not order else array


def as_mlarray(x: Any) -> MLArray:
    return x if isinstance(x, MLArray) else MLArray(x)


def from_dlpack(
    x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> MLArray:
    """Return a DLPack producer's data, on its own device unless `device` is named."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"A {type(x).__name__} has no __dlpack__. Use asarray.")
    known = library_of(type(x))
    source = dlpack.read(x) if known is PROTOCOLS or known.is_frame else read(x)
    backend = backend_of(device) if device is not None else getattr(source, "backend", HOST)
    if copy is False and isinstance(source, View) and backend is not source.backend:
        raise BufferError(f"Moving data to {backend.device} needs a copy, but copy=False.")
    return wrap(convert_input(x, source, None, None, backend, copy))


def from_numpy(array: NDArray[Any], /, *, device: DeviceLike | None = None) -> MLArray:
    """Return a NumPy array on `device`, in the same layout. On the host it is shared."""
    return MLArray(array, device=backend_of(device).device)


def asnumpy(x: Any, /, *, copy: bool | None = None) -> NDArray[Any]:
    """Return any array's values in NumPy, in the same layout, waiting for pending work."""
    return wrap(in_place(x)).to_output("numpy", copy=copy)


def empty(
    shape: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    order: Order = "C",
    memory: MemoryKind = "device",
) -> MLArray:
    """Return an uninitialised array. The default dtype is float64."""
    return wrap(create(backend_of(device), shape, dtype, order, memory), order)


def empty_like(
    x: MLArray,
    /,
    *,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
    order: CopyOrder = "K",
    memory: MemoryKind = "device",
) -> MLArray:
    """Like `empty`, with the shape, dtype, device and axis order of `x` as defaults."""
    return _create_like(x, dtype, shape, device, order, memory, Fill.NOTHING)


def zeros(
    shape: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    order: Order = "C",
    memory: MemoryKind = "device",
) -> MLArray:
    """Return an array of zeros. The default dtype is float64."""
    return wrap(create(backend_of(device), shape, dtype, order, memory, Fill.ZERO), order)


def zeros_like(
    x: MLArray,
    /,
    *,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
    order: CopyOrder = "K",
    memory: MemoryKind = "device",
) -> MLArray:
    """Like `zeros`, with the shape, dtype, device and axis order of `x` as defaults."""
    return _create_like(x, dtype, shape, device, order, memory, Fill.ZERO)


def ones(
    shape: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    order: Order = "C",
    memory: MemoryKind = "device",
) -> MLArray:
    """Return an array of ones. The default dtype is float64."""
    return wrap(create(backend_of(device), shape, dtype, order, memory, Fill.ONE), order)


def ones_like(
    x: MLArray,
    /,
    *,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
    order: CopyOrder = "K",
    memory: MemoryKind = "device",
) -> MLArray:
    """Like `ones`, with the shape, dtype, device and axis order of `x` as defaults."""
    return _create_like(x, dtype, shape, device, order, memory, Fill.ONE)


def full(
    shape: ShapeLike,
    fill_value: Any,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    order: Order = "C",
    memory: MemoryKind = "device",
) -> MLArray:
    """Return an array of one value, a number or a 0-d array. The default dtype is the value's."""
    return wrap(create(backend_of(device), shape, dtype, order, memory, fill_value), order)


def full_like(
    x: MLArray,
    /,
    fill_value: Any,
    *,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
    order: CopyOrder = "K",
    memory: MemoryKind = "device",
) -> MLArray:
    """Like `full`, with the shape, dtype, device and axis order of `x` as defaults."""
    return _create_like(x, dtype, shape, device, order, memory, fill_value)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    memory: MemoryKind = "device",
) -> MLArray:
    """Return the values from `start` up to but not including `stop`, `step` apart."""
    if _is_integer(dtype) and step:
        first, end, by = map(_plain, (0, start, step) if stop is None else (start, stop, step))
        if (count := -((first - end) // by)) > 0:
            _check_range(dtype, first, first + (count - 1) * by)
    return generate("arange", device, memory, dtype, start, stop, step)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
    memory: MemoryKind = "device",
) -> MLArray:
    """Return `num` evenly spaced values from `start` to `stop`."""
    if _is_integer(dtype) and num > 0:
        first, end = _plain(start), _plain(stop)
        last = end if endpoint and num > 1 else first + (end - first) * (num - 1) / num
        _check_range(dtype, math.floor(first), math.floor(last))
    return generate("linspace", device, memory, dtype, start, stop, num, endpoint=endpoint)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    memory: MemoryKind = "device",
) -> MLArray:
    """Return a matrix with ones on diagonal `k` and zeros elsewhere."""
    return generate("eye", device, memory, dtype, n_rows, n_cols, k=k)


def generate(
    name: str,
    device: DeviceLike | None,
    memory: MemoryKind,
    dtype: DTypeLike | None,
    *numbers: Any,
    **options: Any,
) -> MLArray:
    """Call one of the backend's functions that make an array from numbers."""
    check_memory(memory)
    backend = backend_of(device)
    if dtype is not None:
        options["dtype"] = choose(FLOAT64, dtype, backend.dtypes)
    plain = [number.item() if isinstance(number, MLArray) else number for number in numbers]
    with on_device(backend):
        made = own_view(lookup(backend, name)(*plain, **options, **backend.placement), backend)
    if made.array.dtype not in backend.dtypes:
        raise OverflowError(f"The arguments of {name} are too large for any dtype.")
    if memory == "device":
        return wrap(made)
    moved = create(backend, made.array.shape, made.array.dtype, "C", memory)
    copy_into(moved, made, f"to {memory} memory")
    return wrap(moved)


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, MLArray | np.generic) else number


def _is_integer(dtype: DTypeLike | None) -> bool:
    return dtype is not None and parse(dtype).kind in "iu"


def _check_range(dtype: DTypeLike | None, first: float, last: float) -> None:
    """Refuse a progression whose ends `dtype` cannot hold: the libraries would wrap it."""
    low, high = integer_range(held := parse(dtype))
    for end in first, last:
        if not low <= end <= high:
            as_value(end, held)


def _create_like(
    x: Any,
    dtype: Any,
    shape: Any,
    device: DeviceLike | None,
    order: CopyOrder,
    memory: MemoryKind,
    value: Any,
) -> MLArray:
    model: View = x._view if isinstance(x, MLArray) else in_place(x)
    backend = place(x, model) if device is None else backend_of(device)
    shape = model.array.shape if shape is None else parse_shape(shape)
    layout = resolve_order(model, order) or (
        axis_order(model.array) if len(shape) == model.array.ndim else "C"
    )
    dtype = choose(model.array.dtype, dtype, backend.dtypes)
    return wrap(
        create(backend, shape, dtype, layout, memory, value),
        getattr(x, "order", None) if order == "K" else order,
    )
