"""Objects of no known library, read through the first protocol that they have."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import Source
from mlarray._interop.arrays.objects import as_source
from mlarray._interop.library import Library, imported, is_dask_collection, read_any, sparse_refusal
from mlarray._interop.protocols import dlpack, interfaces
from mlarray._interop.protocols.buffers import read_buffer


class Protocols(Library):
    is_writer = False

    def read(self, data: Any, dtype: Any) -> Source:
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
        for name, read in _INTERFACES:
            if (interface := getattr(data, name, None)) is not None:
                return read(data, interface)
        if hasattr(data, "__dlpack__"):
            return dlpack.read(data)
        if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
            pa = imported("pyarrow")
            stream = hasattr(data, "__arrow_c_stream__")
            return read_any(pa.chunked_array(data) if stream else pa.array(data), dtype)
        if hasattr(data, "__narwhals_dataframe__") or hasattr(data, "__narwhals_series__"):
            return read_any(imported("narwhals").from_native(data, allow_series=True), dtype)
        if hasattr(data, "__array__"):
            # The result may be the producer's own memory whatever we ask, so ask for nothing.
            return read_any(np.asanyarray(data.__array__()), dtype)
        with suppress(TypeError):
            return read_buffer(data)
        if isinstance(data, Sequence):
            return as_source(data, dtype)
        if isinstance(data, Iterator):
            raise TypeError("An iterator can be read only once. Collect it with list(...) first.")
        raise TypeError(
            f"A {type(data).__name__} is not an array, a frame, a list or a number. "
            "Convert it to one of those first."
        )

    def columns(self, data: Any) -> Sequence[object] | None:
        if not hasattr(data, "__arrow_c_stream__"):
            return None
        # A stream may be readable only once, so its names must come from elsewhere.
        schema = getattr(data, "schema", None)
        names = getattr(schema, "names", None) or getattr(data, "columns", None)
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return names if is_text else None

    def split(self, data: Any) -> list[Any] | None:
        return None if self.columns(data) is None else imported("pyarrow").table(data).columns

    def backend_of(self, data: Any) -> Backend:
        if any(hasattr(data, name) for name, _ in _INTERFACES[:2]):
            return self.read(data, None).backend  # type: ignore[union-attr]
        return HOST


_INTERFACES = (
    ("__cuda_array_interface__", interfaces.read_cuda),
    ("__sycl_usm_array_interface__", interfaces.read_sycl),
    ("__array_interface__", interfaces.read_host),
)

ARRAY_PROTOCOLS = ("__array__", "__dlpack__", *(name for name, _ in _INTERFACES))
_FRAME_PROTOCOLS = (
    "__arrow_c_stream__",
    "__arrow_c_array__",
    "__narwhals_dataframe__",
    "__narwhals_series__",
)
DATA_PROTOCOLS = (*ARRAY_PROTOCOLS, *_FRAME_PROTOCOLS)
