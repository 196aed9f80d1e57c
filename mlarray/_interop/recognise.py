"""Finding the library or protocol through which an object is read."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array
from mlarray._convert.engine import Source, convert
from mlarray._convert.table import Column, Table
from mlarray._interop import dlpack, interfaces
from mlarray._interop.arrow import Arrow
from mlarray._interop.columns import Frames, array_column, subject, text_names
from mlarray._interop.cudf import Cudf
from mlarray._interop.devices import Cupy, Dpnp, Numba
from mlarray._interop.jax import Jax
from mlarray._interop.library import READ_ONLY, Dressing, Library, imported, sparse_refusal
from mlarray._interop.memory import read_buffer
from mlarray._interop.numpy import Numpy, mask_of
from mlarray._interop.objects import Objects
from mlarray._interop.pandas import Pandas
from mlarray._interop.polars import Polars
from mlarray._interop.torch import Torch
from mlarray._view import View, Viewer


class Own(Library):
    """Buffers and MLArrays. Writing gives the View, for the layer above to wrap."""

    kind = "mlarray"
    types = ("mlarray._view:Viewer",)

    def read(self, data: Viewer, dtype: Any) -> View:
        return data._view

    def backend_of(self, data: Viewer) -> Backend:
        return data._view.backend

    def place(self, backend: Backend) -> Backend:
        return backend

    def write(self, view: View, dressing: Dressing) -> View:
        return view


class Mappings(Library):
    """Dicts of columns."""

    types = ("collections.abc:Mapping",)

    def read(self, data: Mapping[Any, Any], dtype: Any) -> Source:
        columns: list[Column] = []
        length = None
        for name, values in data.items():
            column = _column_of(name, values, dtype)
            rows = sum(chunk.length for chunk in column.chunks)
            if length not in (None, rows):
                raise ValueError(
                    f"{subject([name])} has {rows} rows, but those before it have {length}. "
                    "Give all columns one length."
                )
            columns.append(column)
            length = rows
        return Table(columns, length or 0)

    def columns(self, data: Any) -> Sequence[object] | None:
        return list(data)


class Narwhals(Frames):
    """narwhals' own wrappers, and the frames that only narwhals reads."""

    kind = "narwhals"
    order = "F"
    types = (
        *("narwhals.dataframe:DataFrame", "narwhals.series:Series"),
        *("modin.pandas:DataFrame", "modin.pandas:Series"),
    )

    def read(self, data: Any, dtype: Any) -> Source:
        native = unwrap_frame(data)
        return library_of(type(native)).read(native, dtype)

    def columns(self, data: Any) -> Sequence[object] | None:
        return list(data.columns) if len(data.shape) == 2 else None

    def index(self, data: Any) -> Any:
        nw = imported("narwhals")
        return nw.maybe_get_index(nw.from_native(data, allow_series=True))

    def objection(self, view: View) -> str:
        return READ_ONLY if view.readonly else ""

    def wrap(self, values: Array, dressing: Dressing) -> Any:
        nw, like = imported("narwhals"), dressing.like
        backend = nw.get_native_namespace(nw.from_native(like, allow_series=True))
        if values.ndim == 1:
            result = nw.new_series("", values, backend=backend)
        else:
            names = text_names(dressing.columns, values.shape[1])
            result = nw.from_numpy(values, names, backend=backend)
        if dressing.index is not None:
            result.to_native().index = dressing.index
        return result if isinstance(like, nw.DataFrame | nw.Series) else result.to_native()


class Protocols(Library):
    """Any other object, by the first protocol that it has."""

    def read(self, data: Any, dtype: Any) -> Source:
        if data is None:
            raise TypeError("None holds no data. To allocate an array, use MLArray.empty.")
        if hasattr(data, "nnz") and hasattr(data, "toarray"):
            raise sparse_refusal()
        if hasattr(data, "__dask_graph__"):
            raise TypeError(
                "A dask collection is lazy. Call its compute(), or use mlarray.dask.asarray."
            )
        if hasattr(type(data), "collect"):
            raise TypeError(f"A {type(data).__name__} is lazy. Call its collect() first.")
        for name, read in _INTERFACES:
            if (interface := getattr(data, name, None)) is not None:
                return read(data, interface)
        if hasattr(data, "__dlpack__"):
            return dlpack.read(data)
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            pa = imported("pyarrow")
            stream = hasattr(data, "__arrow_c_stream__")
            return ARROW.read(pa.chunked_array(data) if stream else pa.array(data), dtype)
        if hasattr(data, "__narwhals_dataframe__") or hasattr(data, "__narwhals_series__"):
            return NARWHALS.read(data, dtype)
        if hasattr(data, "__array__"):
            # The result may be the producer's own memory whatever we ask, so ask for nothing.
            return NUMPY.read(np.asanyarray(data.__array__()), dtype)
        with suppress(TypeError):
            return read_buffer(data)
        if isinstance(data, Sequence):
            return OBJECTS.read(data, dtype)
        if isinstance(data, Iterator):
            raise TypeError("An iterator can be read only once. Collect it with list(...) first.")
        raise TypeError(
            f"A {type(data).__name__} is not an array, a frame, a list or a number. "
            "Convert it to one of those first."
        )

    def backend_of(self, data: Any) -> Backend:
        if any(hasattr(data, name) for name, _ in _INTERFACES[:2]):
            return self.read(data, None).backend  # type: ignore[union-attr]
        return HOST


_INTERFACES = (
    ("__cuda_array_interface__", interfaces.read_cuda),
    ("__sycl_usm_array_interface__", interfaces.read_sycl),
    ("__array_interface__", interfaces.read_host),
)

_PROTOCOLS = ("__array__", "__dlpack__", *(name for name, _ in _INTERFACES))

NUMPY, OWN, OBJECTS, ARROW, NARWHALS = Numpy(), Own(), Objects(), Arrow(), Narwhals()
PROTOCOLS, _MAPPINGS = Protocols(), Mappings()
_WRITERS = (NUMPY, Cupy(), Numba(), Torch(), Jax(), Dpnp(), Pandas(), Polars(), ARROW, Cudf(), OWN)
BY_KIND: dict[str, Library] = {library.kind: library for library in _WRITERS}
_LIBRARIES = (*_WRITERS, NARWHALS, OBJECTS, _MAPPINGS)


@lru_cache(maxsize=512)
def _library_of(cls: type) -> Library:
    for library in _LIBRARIES:
        for path in library.types:
            module, _, name = path.partition(":")
            if issubclass(cls, getattr(sys.modules.get(module), name, ())):
                return library
    return PROTOCOLS


library_of: Callable[[type], Library] = _library_of
"""Return the library of a class. One that is not imported cannot have made an object."""


def unwrap_frame(data: Any) -> Any:
    """Return the frame under a narwhals wrapper, or else its columns in Arrow."""
    frame = imported("narwhals").from_native(data, allow_series=True)
    native = frame.to_native()
    return frame.to_arrow() if library_of(type(native)) in (NARWHALS, PROTOCOLS) else native


def _column_of(name: object, values: Any, dtype: Any) -> Column:
    """Describe one entry of a dict."""
    library = library_of(type(values))
    if isinstance(library, Pandas | Polars | Arrow) and library.columns(values) is None:
        return library.column([name], values, dtype)
    if library is OBJECTS and isinstance(values, Sequence) and not isinstance(values, str):
        return array_column([name], np.fromiter(values, object, len(values)), None, dtype)
    if library is NUMPY and values.dtype.names is None:
        return array_column([name], np.asarray(values), mask_of(values), dtype)
    array = convert(library.read(values, dtype), backend=HOST).array
    return array_column([name], array, None, dtype)


def is_array(value: object) -> bool:
    """Say whether `value` is an array or a frame, rather than a parameter or a Python object."""
    library = library_of(type(value))
    if library is PROTOCOLS:
        return not isinstance(value, type) and any(hasattr(value, name) for name in _PROTOCOLS)
    return library is not OBJECTS and library is not _MAPPINGS
