"""Raw memory: bytes that the caller gives a dtype and a shape."""

import math
import mmap
import sys
from typing import Any

import numpy as np

from mlarray._backends.base import Backend, Stream
from mlarray._backends.host import HOST
from mlarray._convert.engine import PrivateCopy, execute
from mlarray._core.dtypes import BYTE, SUPPORTED, DType, choose, holder_of
from mlarray._core.layout import (
    Shape,
    axes_of,
    dense_strides,
    extent,
    parse_shape,
    parse_strides,
)
from mlarray._memory.view import (
    HasView,
    View,
    allocate,
    foreign_view,
    host_view,
    on_device,
    own_view,
)


def is_raw(data: object) -> bool:
    """Say whether `data` is bytes with no dtype or shape of their own."""
    if isinstance(data, HasView):
        return data._is_raw
    if isinstance(data, memoryview):
        return data.format == "B" and data.ndim == 1 and data.contiguous
    if isinstance(data, bytes | bytearray | mmap.mmap):
        return True
    return isinstance(data, getattr(sys.modules.get("rmm"), "DeviceBuffer", ()))


def read_buffer(data: Any) -> View:
    """View an object with the buffer protocol. It cannot be resized or closed meanwhile."""
    return host_view(np.asarray(memoryview(data)), data)


def read_pointer(
    backend: Backend,
    address: int,
    nbytes: int,
    owner: object,
    readonly: bool,
    stream: Stream | None = None,
) -> View:
    """View the bytes at an address. On a device, `stream` is where their owner uses them."""
    if nbytes < 0 or not 0 <= address <= 2 * sys.maxsize - nbytes or nbytes > sys.maxsize:
        raise ValueError(f"{nbytes} bytes at {address:#x} do not lie in the address space.")
    if nbytes and not address:
        raise ValueError(f"The pointer is null, but should address {nbytes} bytes.")
    if backend.is_host:
        return host_view(HOST.from_pointer(address, nbytes, owner, readonly), owner)
    array = backend.from_pointer(address, nbytes, owner)
    return foreign_view(array, backend, stream or backend.current_stream(), owner, readonly)


def as_bytes(view: View) -> View:
    """View a contiguous array as its bytes."""
    array = view.array
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise ValueError(
            f"A Buffer needs contiguous memory, but shape {array.shape} has strides "
            f"{array.strides}. Pass a contiguous copy, or use MLArray."
        )
    return view.restride((array.nbytes,), BYTE, (1,))


def interpret(block: View, dtype: Any, shape: Any, order: str | None, strides: Any) -> View:
    """Give raw bytes the layout that the caller describes."""
    if dtype is None or shape is None or isinstance(dtype, tuple | list):
        raise TypeError("Raw memory has no dtype or shape of its own. Pass one of each.")
    dtype = np.dtype(dtype)
    shape = parse_shape(shape, dtype.itemsize)
    if strides is None:
        if len(shape) > 1 and order not in ("C", "F"):
            raise TypeError(f"Raw memory of shape {shape} needs order='C' or 'F', or strides.")
        if (needed := math.prod(shape) * dtype.itemsize) != block.array.nbytes:
            raise ValueError(
                f"Shape {shape} of {dtype} takes {needed} bytes, but the memory has "
                f"{block.array.nbytes}. Correct the shape or dtype, or slice the memory."
            )
        strides = dense_strides(shape, dtype.itemsize, axes_of(order or "C", len(shape)))
    return lay_out(block, dtype, shape, parse_strides(strides, shape, dtype.itemsize))


def lay_out(block: View, dtype: DType, shape: Shape, strides: Shape, offset: int = 0) -> View:
    """View a flat block of bytes as an array whose first element is at `offset`."""
    holder_of(dtype)  # bytes must never be read as object pointers
    low, high = extent(shape, strides, dtype.itemsize)
    if offset + low < 0 or offset + high > block.array.nbytes:
        raise ValueError(
            f"Shape {shape} of {dtype} with strides {strides} spans bytes {offset + low} to "
            f"{offset + high}, but the memory has {block.array.nbytes}. Correct the layout."
        )
    native = dtype.newbyteorder("=")
    if not block.backend.is_host:
        choose(native, native, block.backend.dtypes)
        if not (dtype.isnative and _is_aligned(block.address + offset, strides, dtype)):
            return _repacked(block, dtype, shape, strides, offset)
    return block.restride(shape, dtype, strides, offset)


def usable(view: View) -> View:
    """Return a foreign device array in a form that kernels can read."""
    array, backend = view.array, view.backend
    dtype = array.dtype
    if dtype in SUPPORTED and _is_aligned(backend.address(array), array.strides, dtype):
        return view
    held = holder_of(array.dtype)
    if held.itemsize == array.itemsize:
        return _repacked(view, array.dtype, array.shape, array.strides, 0)

    def widen() -> View:
        with on_device(backend, view):
            return own_view(array.astype(held), backend)

    return PrivateCopy.made_by(widen, f"{array.dtype} to {held}")


def _is_aligned(address: int, strides: Shape, dtype: DType) -> bool:
    return not math.gcd(address, *strides) % dtype.itemsize


def _repacked(block: View, dtype: DType, shape: Shape, strides: Shape, offset: int) -> View:
    """Copy device data byte by byte, since kernels read only aligned, native values."""
    parts = 2 if dtype.kind == "c" else 1
    size = dtype.itemsize // parts
    step, start = (1, 0) if dtype.isnative else (-1, size - 1)
    spelled = block.restride((*shape, parts, size), BYTE, (*strides, size, step), offset + start)

    def repack() -> View:
        packed = allocate(block.backend, spelled.array.shape, BYTE, range(len(shape) + 2))
        execute(packed, spelled, 0)
        dense = dense_strides(shape, dtype.itemsize, range(len(shape)))
        return packed.restride(shape, dtype.newbyteorder("="), dense)

    return PrivateCopy.made_by(repack, "unaligned or byte-swapped")
