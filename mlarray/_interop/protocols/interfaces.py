"""The three interface dicts: NumPy's, CUDA's and SYCL's."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlarray._backends.base import Backend, Native, Stream, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert.deferred import Masked
from mlarray._convert.engine import Source
from mlarray._core.device import backend_at, backend_of
from mlarray._core.dtypes import DType, holder_of
from mlarray._core.layout import Shape, extent, parse_shape, parse_strides
from mlarray._interop.protocols.buffers import as_bytes, lay_out, read_buffer, read_pointer
from mlarray._memory.view import View, on_device


def read_host(exporter: object, interface: Any) -> Source:
    """Read an ``__array_interface__``."""
    view = _read_host_values(exporter, interface)
    if (mask := interface.get("mask")) is None:
        return view
    try:
        valid = _read_host_values(mask, mask.__array_interface__).array
        missing = np.broadcast_to(valid == 0, view.array.shape)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            "The array interface has a mask that cannot be applied: it must be an array that "
            f"broadcasts to shape {view.array.shape}."
        ) from error
    return Masked(view.array, missing) if missing.any() else view


def _read_host_values(exporter: object, interface: Any) -> View:
    layout = _parse_layout(interface)
    data = interface.get("data")
    if isinstance(data, tuple):
        return _read_address(HOST, (exporter, interface), _parse_pointer(data), *layout)
    try:
        block = as_bytes(read_buffer(exporter if data is None else data))
    except TypeError:
        raise TypeError(
            "The array interface's 'data' must be (pointer, read_only) or a buffer."
        ) from None
    block.owner = exporter
    return lay_out(block, *layout, _parse_integer(interface.get("offset") or 0, "offset"))


def read_cuda(exporter: object, interface: Any) -> View:
    """Read a ``__cuda_array_interface__`` of any version."""
    layout = _parse_layout(interface)
    pointer = _parse_pointer(interface.get("data"))
    if interface.get("mask") is not None:
        raise ValueError("Masked CUDA arrays are not supported. Fill the masked values first.")
    handle = interface.get("stream")
    handle = None if handle is None else _parse_integer(handle, "stream")
    backend, stream = _locate("cuda", 0 if 0 in layout[1] else pointer[0], handle, exporter)
    return _read_address(backend, (exporter, interface), pointer, *layout, stream)


def read_sycl(exporter: object, interface: Any) -> View:
    """Read a ``__sycl_usm_array_interface__``. Its read-only flag is unreliable, and ignored."""
    dtype, shape, strides = _parse_layout(interface)
    if interface.get("strides") is not None:  # they count elements, as the offset does
        strides = parse_strides([step * dtype.itemsize for step in strides], shape, dtype.itemsize)
    base = _parse_pointer(interface.get("data"))[0]
    address = base + _parse_integer(interface.get("offset") or 0, "offset") * dtype.itemsize
    backend, queue = _locate("sycl", base, interface.get("syclobj"), exporter)
    layout = dtype, shape, strides
    return _read_address(backend, (exporter, interface), (address, False), *layout, queue)


def _locate(kind: str, address: int, named: Any, exporter: object) -> tuple[Backend, Stream]:
    """Return the device that holds `address`, and the stream that an interface has `named`."""
    index = asynchronous(backend_of(kind)).index_at(address, named)
    backend = asynchronous(backend_at(kind, index))
    return backend, backend.stream_at(named, exporter, address)


def lend(view: View) -> Native:
    """Return a device array that another library may use on the current stream."""
    view.lend()
    return view.backend.holding(view.array, view.allocation)


def write_cuda(view: View) -> dict[str, Any]:
    """Return the version 3 interface. The current stream is ordered after all pending work."""
    array, backend = view.array, asynchronous(view.backend)
    with on_device(backend, view) as stream:
        return {
            "version": 3,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "descr": array.dtype.descr,
            "data": (view.address if array.size else 0, view.readonly),
            "strides": None if array.flags.c_contiguous else array.strides,
            "stream": backend.stream_name(view.exported_stream(stream)),
        }


def write_sycl(view: View) -> dict[str, Any]:
    """Return the interface, once pending work is done: it has no way to name any."""
    with on_device(view.backend, view):
        view.backend.synchronize()
        interface = dict(view.array.__sycl_usm_array_interface__)
    interface["data"] = (interface["data"][0], view.readonly)
    return interface


def _read_address(
    backend: Backend,
    keep: tuple[object, object],
    pointer: tuple[int, bool],
    dtype: DType,
    shape: Shape,
    strides: Shape,
    stream: Stream | None = None,
) -> View:
    """`keep` is the exporter and its dict, either of which may be what holds the memory."""
    low, high = extent(shape, strides, dtype.itemsize)
    start = pointer[0] + low if pointer[0] else 0
    block = read_pointer(backend, start, high - low, keep, pointer[1], stream)
    block.owner = keep[0]
    return lay_out(block, dtype, shape, strides, -low)


def _parse_layout(interface: Any) -> tuple[DType, Shape, Shape]:
    if not isinstance(interface, Mapping):
        raise TypeError(f"An array interface must be a dict, not {type(interface).__name__}.")
    if not isinstance(interface.get("typestr"), str) or "shape" not in interface:
        raise ValueError("An array interface needs a 'shape' and a 'typestr' such as '<f4'.")
    try:
        dtype = np.dtype(interface["typestr"])
    except (TypeError, ValueError, SyntaxError):
        raise TypeError("The array interface's 'typestr' names no dtype.") from None
    holder_of(dtype)
    shape = parse_shape(interface["shape"], dtype.itemsize)
    return dtype, shape, parse_strides(interface.get("strides"), shape, dtype.itemsize)


def _parse_pointer(data: Any) -> tuple[int, bool]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError("The array interface's 'data' must be (pointer, read_only).")
    return _parse_integer(data[0] or 0, "data"), bool(data[1])


def _parse_integer(value: Any, key: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"The array interface's {key!r} must hold an integer.") from None
    if not 0 <= number < 1 << 64:
        raise ValueError(f"The array interface's {key!r} is negative or too large.")
    return number
