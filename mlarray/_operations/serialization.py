"""The stored format: a header of plain JSON data, and frames of bytes. See docs/storage.md."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pickle import PickleBuffer
from typing import Any, TypeAlias

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._device import Device, backend_of
from mlarray._dtypes import ALL, BYTE
from mlarray._interop.ingest import read
from mlarray._interop.memory import as_bytes, interpret, is_raw
from mlarray._interop.recognise import is_array
from mlarray._view import View

Header: TypeAlias = dict[str, Any]

FORMAT = 1
_BUFFERS = memoryview, PickleBuffer
_DTYPES = {form.str: form for dtype in ALL for form in map(dtype.newbyteorder, "<>")}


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
    """Return a frame as a NumPy array, which pickle sends out of band and joblib can map."""
    return frame.array if frame.backend is HOST else convert(frame, backend=HOST).array


def load(header: Any, frames: Sequence[Any]) -> tuple[View, str]:
    """Return the array that `dump` described, and its order."""
    check_header(header, frames, 1)
    dtype, shape, order, device = map(header.get, ("dtype", "shape", "order", "device"))
    if not (
        isinstance(dtype, str)
        and dtype in _DTYPES
        and is_shape(shape)
        and isinstance(order, str)
        and order in ("C", "F")
        and isinstance(device, str)
    ):
        raise damaged("it needs a valid 'dtype', 'shape', 'order' and 'device'")
    block = _read_frame(frames[0])
    try:
        view = interpret(block, _DTYPES[dtype], shape, order, None)
        backend = _restore(device) if block.backend is HOST else block.backend
    except ValueError as error:
        raise ValueError(
            f"The header is damaged, or the frame has the wrong size. {error}"
        ) from None
    return convert(view, None, order, backend), order


def check_header(header: Any, frames: Sequence[Any], count: int) -> None:
    """Check what all headers have: a format version that we know, and `count` frames."""
    version = header.get("format") if isinstance(header, dict | Mapping) else None
    if type(version) is not int or version < 1:
        raise damaged("it has no format version")
    if version > FORMAT:
        raise ValueError(
            f"The data has format version {version}, newer than this mlarray's {FORMAT}. "
            "Upgrade mlarray to read it."
        )
    if len(frames) != count:
        raise ValueError(f"The header describes {count} frame(s), but {len(frames)} were given.")


def is_shape(value: object) -> bool:
    return isinstance(value, list | tuple) and {int}.issuperset(map(type, value))


def damaged(problem: str) -> ValueError:
    return ValueError(f"The header is damaged: {problem}.")


def _read_frame(frame: Any) -> View:
    source = (
        read(frame) if is_raw(frame) or is_array(frame) or isinstance(frame, _BUFFERS) else None
    )
    if not isinstance(source, View):
        raise ValueError(f"A frame must be contiguous bytes, not a {type(frame).__name__}.")
    array = source.array
    is_flat = array.dtype == BYTE and array.strides == (1,) and type(source) is View
    return source if is_flat else as_bytes(source)


@lru_cache(maxsize=64)
def _restore(device: str) -> Backend:
    return backend_of(Device.restore(device))
