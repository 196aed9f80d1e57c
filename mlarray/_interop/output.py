"""The way out: choose a library and a device, copy if either requires it, and wrap."""

from typing import Any

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._convert.staging import map_to_host
from mlarray._core.dtypes import choose
from mlarray._interop.library import Library, OutputLabels
from mlarray._interop.registry import BY_KIND, NUMPY, library_of, native_library
from mlarray._memory.view import View

_PLAIN = OutputLabels()


def library_named(kind: str) -> Library:
    if kind not in BY_KIND:
        raise ValueError(f"Unknown output kind {kind!r}. Use one of: {', '.join(BY_KIND)}.")
    return BY_KIND[kind].checked()


def library_like(data: object) -> tuple[Library, Backend]:
    """Return the library and backend of outputs that resemble `data`."""
    library = library_of(type(data))
    backend = library.backend_of(data)
    return library if library.is_writer else native_library(backend), backend


def to_output(
    view: View,
    kind: str | None,
    like: Any,
    dtype: Any,
    copy: bool | None,
    index: Any,
    columns: Any,
) -> Any:
    """Implement `MLArray.to_output`."""
    if like is None:
        library = native_library(view.backend) if kind is None else library_named(kind)
        backend = library.place(view.backend)
    elif kind is not None:
        raise TypeError("Pass kind or like, not both.")
    elif isinstance(like, str | type):
        raise TypeError("like takes an array or a frame. To name a type, pass kind.")
    else:
        library, backend = library_like(like)
    if index is not None and not library.has_row_index:
        raise TypeError(f"A {library.kind} output has no row index. Leave index out.")
    if columns is not None:
        _check_columns(columns, view.array.shape, library)
    if index is None and like is not None:
        index = index_for(view.array.shape, like)
    return write(view, library, backend, OutputLabels(like, index, columns), dtype, copy)


def _check_columns(columns: Any, shape: tuple[int, ...], library: Library) -> None:
    if not library.is_frame:
        raise TypeError(f"A {library.kind} output has no column names. Leave columns out.")
    if isinstance(columns, str):
        raise TypeError("columns takes a sequence of names. Put a single name in a list.")
    width = shape[1] if len(shape) > 1 else 1
    if len(columns) != width:
        raise ValueError(f"columns has {len(columns)} names, but the array has {width} columns.")


def index_for(shape: tuple[int, ...], like: Any) -> Any:
    """Return `like`'s row index if an array of `shape` has as many rows."""
    index = library_of(type(like)).index(like)
    return index if index is not None and shape[:1] == (len(index),) else None


def write(
    view: View,
    library: Library,
    backend: Backend,
    labels: OutputLabels = _PLAIN,
    dtype: Any = None,
    copy: bool | None = None,
) -> Any:
    """Hand `view` to `library` on `backend`, or to NumPy if that cannot hold it."""
    if type(dtype) is list:
        dtype = tuple(dtype)
    if library.is_frame and not library.holds(choose(view.array.dtype, dtype), view.array.shape):
        library, backend = NUMPY, HOST
    if copy is False and backend.is_host and view.backend.memory_kind(view.array) != "device":
        view = map_to_host(view)
    reason = library.copy_reason(view) if backend is view.backend else ""
    if reason or copy or library.order or dtype is not None or backend is not view.backend:
        view = convert(view, dtype, library.order, backend, copy, reason=reason)
    return library.write(view, labels)
