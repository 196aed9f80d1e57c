"""Choosing the reader for what a caller passed."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mlarray._batches import parquet
from mlarray._batches.readers import ArrowStream, InMemory, Iterated, Listed, Reader, Sliced
from mlarray._interop.library import imported, is_dask_collection
from mlarray._interop.registry import PROTOCOLS, is_data, library_of
from mlarray._sparse.matrix import is_sparse

_MEMORY_PROTOCOLS = (
    "__array_interface__",
    "__cuda_array_interface__",
    "__sycl_usm_array_interface__",
    "__dlpack__",
)


def open_reader(data: Any, size: int) -> Reader:
    if isinstance(data, str | os.PathLike):
        path = os.fspath(data)
        return parquet.open_folder(path) if os.path.isdir(path) else parquet.ParquetFile.at(path)
    if _is_instance(data, "pyarrow.parquet", "ParquetFile"):
        return parquet.ParquetFile(data)
    if _is_instance(data, "pyarrow.parquet", "ParquetDataset"):
        dataset, condition = data._dataset, data._filter_expression  # nothing public has these
        data = dataset if condition is None else dataset.filter(condition)
    if _is_instance(data, "pyarrow.dataset", "Dataset"):
        return parquet.open_dataset(data)
    if _is_instance(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if library_of(type(data)) is PROTOCOLS and hasattr(data, "__arrow_c_stream__"):
        return _open_stream(data, size)
    if is_on_disk(data):
        return Sliced(data)
    if isinstance(data, list | tuple) and data and _is_frame(data[0]):
        return Listed(data)
    if isinstance(data, Iterable) and not (is_data(data) or _holds_values(data)):
        return Iterated(data)
    return InMemory(data)


def is_on_disk(data: Any) -> bool:
    """Say whether `data` should be sliced before it is read, as it may not fit in memory."""
    if isinstance(data, np.memmap):
        return data.ndim > 0
    if library_of(type(data)).is_writer or is_sparse(data) or is_dask_collection(data):
        return False
    return (
        hasattr(type(data), "__getitem__")
        and not isinstance(data, Sequence)
        and not any(hasattr(data, name) for name in _MEMORY_PROTOCOLS)
        and isinstance(shape := getattr(data, "shape", None), tuple)
        and len(shape) > 0
    )


def _open_stream(data: Any, size: int) -> Reader:
    pa = imported("pyarrow")
    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid:  # one plain column, which Arrow can read only whole
        return InMemory(pa.chunked_array(data))
    return ArrowStream(reader, size, may_be_spent=isinstance(data, Iterator))


def _is_instance(data: object, module: str, name: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _is_frame(data: object) -> bool:
    library = library_of(type(data))
    return library.is_frame and library.columns(data) is not None


def _holds_values(data: object) -> bool:
    """Say whether `data` is a plain collection, such as a range, of anything but frames."""
    if isinstance(data, memoryview):  # which cannot always be iterated
        return True
    return isinstance(data, Collection) and not _is_frame(next(iter(data), None))
