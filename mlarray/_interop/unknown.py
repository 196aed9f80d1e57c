"""Objects of no known library, read through the first protocol that they have."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import Source
from mlarray._interop.arrays.objects import is_sequence
from mlarray._interop.frames import arrow_streams
from mlarray._interop.library import Library, imported, is_dask_collection, read_any, sparse_refusal
from mlarray._interop.protocols import dlpack, interfaces
from mlarray._interop.protocols.buffers import read_buffer


class Protocols(Library):
    is_writer = False

    def read(self, data: Any, dtype: Any) -> Source:
        _refuse_unreadable(data)
        for name, read in _INTERFACES:
            if (interface := getattr(data, name, None)) is not None:
                return read(data, interface)
        if hasattr(data, "__dlpack__"):
            return dlpack.read(data)
        if (inner := self.unwrap(data)) is not data:
            return read_any(inner, dtype)
        with suppress(TypeError):
            return read_buffer(data)
        if isinstance(data, Iterator):
            raise TypeError("An iterator can be read only once. Collect it with list(...) first.")
        raise TypeError(
            f"A {type(data).__name__} is not an array, a frame, a list or a number. "
            "Convert it to one of those first."
        )

    def unwrap(self, data: Any) -> Any:
        _refuse_unreadable(data)
        if hasattr(data, "__arrow_c_stream__"):
            return arrow_streams.collect(data)
        if hasattr(data, "__arrow_c_array__"):
            return imported("pyarrow").array(data)
        if hasattr(data, "__narwhals_dataframe__") or hasattr(data, "__narwhals_series__"):
            return imported("narwhals").from_native(data, allow_series=True)
        if hasattr(data, "__array__"):
            if (names := _column_names(data)) is not None:  # its records would drop their masks
                with suppress(TypeError, LookupError):  # it is indexed by row
                    return {name: data[name] for name in names}
            # The result may be the producer's own memory whatever we ask, so ask for nothing.
            return np.asanyarray(data.__array__())
        return list(data) if is_sequence(data) else data

    def columns(self, data: Any) -> Sequence[object] | None:
        if hasattr(data, "__arrow_c_stream__"):
            return arrow_streams.names_of(data)
        if not hasattr(data, "__array__") or is_dask_collection(data):
            return None
        if (names := _column_names(data)) is not None:
            return names
        if not hasattr(data, "dtype"):
            if getattr(data, "ndim", 1) != 1 or any(
                hasattr(data, name) for name in _MEMORY_PROTOCOLS
            ):
                return None
            data = np.asanyarray(data.__array__())  # nothing else tells
        fields: Sequence[str] | None = getattr(data.dtype, "names", None)
        return fields

    def split(self, data: Any) -> None:
        return None

    def backend_of(self, data: Any) -> Backend:
        if any(hasattr(data, name) for name, _ in _INTERFACES[:2]):
            return self.read(data, None).backend  # type: ignore[union-attr]
        return HOST


def _refuse_unreadable(data: object) -> None:
    if data is None:
        raise TypeError("None holds no data. To allocate an array, use MLArray.empty.")
    if hasattr(data, "nnz") and hasattr(data, "toarray"):
        raise sparse_refusal()
    if is_dask_collection(data):
        raise TypeError(
            "A dask collection is lazy. Call its compute(), or use mlarray.dask.asarray."
        )
    if hasattr(type(data), "collect"):
        raise TypeError(f"A {type(data).__name__} is lazy. Call its collect() first.")


def _column_names(data: object) -> list[str] | None:
    """Return the names of a table that keeps each column apart, as astropy's does."""
    if hasattr(type(data), "__getitem__"):
        for attribute in ("colnames", "columns", "fields"):
            names = getattr(data, attribute, None)
            is_text = isinstance(names, list | tuple | Mapping) and all(
                isinstance(name, str) for name in names
            )
            if names is not None and is_text and len(set(names)) == len(names) > 0:
                return list(names)
    return None


_INTERFACES = (
    ("__cuda_array_interface__", interfaces.read_cuda),
    ("__sycl_usm_array_interface__", interfaces.read_sycl),
    ("__array_interface__", interfaces.read_host),
)

_MEMORY_PROTOCOLS = ("__dlpack__", *(name for name, _ in _INTERFACES))
ARRAY_PROTOCOLS = ("__array__", *_MEMORY_PROTOCOLS)
_FRAME_PROTOCOLS = (
    "__arrow_c_stream__",
    "__arrow_c_array__",
    "__narwhals_dataframe__",
    "__narwhals_series__",
)
DATA_PROTOCOLS = (*ARRAY_PROTOCOLS, *_FRAME_PROTOCOLS)
