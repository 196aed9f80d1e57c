"""The way in: recognise an object, place it, and have the engine share or copy it."""

from typing import Any

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import Source, convert
from mlarray._convert.faults import BadValueError
from mlarray._core.device import default_backend
from mlarray._core.layout import Shape, parse_shape
from mlarray._core.rules import EXACT
from mlarray._interop.protocols.buffers import interpret, is_raw
from mlarray._interop.registry import library_of
from mlarray._memory.view import HasView, View


def read(data: Any, dtype: Any = None, name: str = "") -> Source:
    """Recognise `data` where it lies. Errors call it `name`."""
    try:
        return library_of(type(data)).read(data, dtype)
    except BadValueError as error:
        error.name = name
        raise
    except (TypeError, ValueError) as error:
        if name and len(error.args) == 1:
            error.args = (f"Input {name}: {error}",)
        raise


def read_described(
    data: Any, dtype: Any, shape: Any, order: str | None, strides: Any
) -> tuple[Source, Any]:
    """Recognise `data`, which the other arguments describe if it is raw memory.

    Also return what remains of the `dtype` request.
    """
    if shape is strides is None and (library := library_of(type(data))).native_on:
        return library.read(data, dtype), dtype
    bare_memoryview = dtype is None and strides is None and isinstance(data, memoryview)
    if is_raw(data) and not bare_memoryview:
        block: Any = read(data)
        return interpret(block, dtype, shape, order, strides), None
    if strides is not None:
        raise TypeError("strides describes raw memory only. Pass Buffer(data) to reinterpret it.")
    source = read(data, dtype)
    if shape is not None and parse_shape(shape) != shape_of(source):
        raise ValueError(
            f"The data has shape {shape_of(source)}, not {parse_shape(shape)}. "
            "Leave shape out, and reshape the result."
        )
    return source, dtype


def shape_of(source: Source) -> Shape:
    return source.array.shape if isinstance(source, View) else source.shape


def place(data: object, source: Source, copy: bool | None = None) -> Backend:
    """Return where `data` goes when no device is named. Our own arrays stay where they are."""
    if isinstance(source, View) and not source.backend.is_host:
        return source.backend
    backend = default_backend() if copy is not False else HOST
    return HOST if backend.is_host or isinstance(data, HasView) else backend


def convert_input(
    data: object,
    source: Source,
    dtype: Any = None,
    order: str | None = None,
    backend: Backend | None = None,
    copy: bool | None = None,
    rules: int = EXACT,
    name: str = "",
) -> View:
    """Convert the `source` that was read from `data`. Errors call it `name`."""
    if type(dtype) is list:
        dtype = tuple(dtype)
    try:
        return convert(source, dtype, order, backend or place(data, source, copy), copy, rules)
    except BadValueError as error:
        error.name = name
        names = library_of(type(data)).columns(data)
        if not error.column and names and (len(names),) == shape_of(source)[1:] and error.position:
            error.column = (names[error.position[1]],)
        raise


def ingest(
    data: Any,
    dtype: Any = None,
    order: str | None = None,
    backend: Backend | None = None,
    copy: bool | None = None,
) -> View:
    return convert_input(data, read(data, dtype), dtype, order, backend, copy)


def in_place(data: Any) -> View:
    """Return `data` as a View on the device where it lies."""
    return convert(read(data))
