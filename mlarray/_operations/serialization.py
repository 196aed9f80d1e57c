"""The stored format: a header of plain JSON data, and frames of bytes. See docs/storage.md."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import index
from pickle import PickleBuffer
from typing import Any, SupportsIndex, TypeAlias

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.device import Device, backend_of
from mlarray._core.dtypes import ALL, BYTE, DType
from mlarray._core.layout import Shape, axes_of, dense_strides, parse_shape
from mlarray._interop.ingest import read
from mlarray._interop.protocols.buffers import as_bytes, is_raw, lay_out, read_buffer
from mlarray._interop.registry import is_array
from mlarray._memory.view import View

Header: TypeAlias = dict[str, Any]

FORMAT = 1
_BUFFERS = PickleBuffer, memoryview, bytes, bytearray
_MAPPABLE = 1 << 16  # bytes
_DTYPES = {form.str: form for dtype in ALL for form in (dtype, dtype.newbyteorder())}


def dump(view: View, order: str | None) -> tuple[Header, View]:
    """Return the header, and the visible elements as bytes on their own device."""
    if order is None:
        view = convert(view, order="A")
        order = "C" if view.array.flags.c_contiguous else "F"
    array = view.array
    header = {
        "format": FORMAT,
        "device": str(view.backend.device),
        "dtype": array.dtype.str,
        "shape": list(array.shape),
        "order": order,
    }
    return header, as_bytes(view)


def on_host(frame: View) -> Any:
    """Return a frame as a NumPy array."""
    return frame.array if frame.backend.is_host else convert(frame, backend=HOST).array


def for_pickle(frame: View, protocol: SupportsIndex) -> Any:
    """Return a frame in a form that protocol 5 can send out of band."""
    array = on_host(frame)
    # A bare buffer is quicker, but joblib can map only NumPy arrays.
    return PickleBuffer(array) if index(protocol) >= 5 and array.nbytes < _MAPPABLE else array


def load(header: Any, frames: Sequence[Any]) -> tuple[View, str]:
    """Return the array that `dump` described, and its order."""
    check_header(header, frames, 1)
    dtype, shape, order, device = map(header.get, ("dtype", "shape", "order", "device"))
    if not (type(dtype) is type(order) is type(device) is str and is_shape(shape)):
        raise damaged("it needs a 'dtype', a 'shape', an 'order' and a 'device'")
    layout, nbytes, backend = _parse(dtype, tuple(shape), order, device)
    block = _read_frame(frames[0])
    if block.array.nbytes != nbytes:
        raise ValueError(
            f"The frame has the wrong size: {block.array.nbytes} bytes, where the header "
            f"describes {nbytes}. The data is cut short or damaged."
        )
    if block.backend.is_host:
        return convert(block.restride(*layout), None, None, backend), order
    return convert(lay_out(block, layout[1], layout[0], layout[2])), order


@lru_cache(maxsize=256)
def _parse(
    name: str, lengths: Shape, order: str, device: str
) -> tuple[tuple[Shape, DType, Shape], int, Backend]:
    """Return a header's shape, dtype and strides, its size in bytes, and where it loads."""
    if name not in _DTYPES or order not in ("C", "F"):
        raise damaged("its 'dtype' or 'order' is unknown")
    dtype = _DTYPES[name]
    try:
        shape, home = parse_shape(lengths, dtype.itemsize), Device.restore(device)
    except ValueError as error:
        raise damaged(str(error).rstrip(".")) from None
    strides = dense_strides(shape, dtype.itemsize, axes_of(order, len(shape)))
    return (shape, dtype, strides), math.prod(shape) * dtype.itemsize, backend_of(home)


def check_header(header: Any, frames: Sequence[Any], count: int) -> None:
    """Check what all headers have: a format version that we know, and `count` frames."""
    version = header.get("format") if isinstance(header, (dict, Mapping)) else None
    if type(version) is not int or version < 1:
        raise damaged("it has no format version")
    if version > FORMAT:
        raise ValueError(
            f"The data has format version {version}, newer than this mlarray's {FORMAT}. "
            "Upgrade mlarray to read it."
        )
    if len(frames) != count:
        raise ValueError(f"The header describes {count} frame(s), but {len(frames)} were given.")


def is_shape(value: Any) -> bool:
    return type(value) in (list, tuple) and {int}.issuperset(map(type, value))


def damaged(problem: str) -> ValueError:
    return ValueError(f"The header is damaged: {problem}.")


def _read_frame(frame: Any) -> View:
    source: Any = None
    if isinstance(frame, _BUFFERS):
        source = read_buffer(frame)
    elif is_raw(frame) or is_array(frame):
        source = read(frame)
    if type(source) is not View:
        raise ValueError(f"A frame must be contiguous bytes, not a {type(frame).__name__}.")
    return (
        source if source.array.dtype == BYTE and source.array.strides == (1,) else as_bytes(source)
    )
