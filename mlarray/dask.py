"""MLArrays as the blocks of dask collections. Importing this registers them with dask."""

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import dask
import dask.array
import numpy as np

from mlarray import _dask_protocols  # noqa: F401
from mlarray._array.array import MLArray, wrap
from mlarray._convert.faults import BadValueError
from mlarray._core.device import DeviceLike, backend_of
from mlarray._core.dtypes import FLOAT64, DType, DTypeRequest, choose, holder_of, with_missing
from mlarray._core.layout import ORDERS, Order, check_order
from mlarray._core.rules import rules_for
from mlarray._interop.ingest import convert_input, read
from mlarray._interop.library import ArrayKind
from mlarray._interop.output import library_named
from mlarray._namespace.creation import as_mlarray

__all__ = ["asarray", "to_output"]

dask.array.register_chunk_type(MLArray)


def asarray(
    collection: Any,
    *,
    dtype: DTypeRequest = None,
    order: Order | Literal["A"] | None = None,
    device: DeviceLike | None = None,
) -> Any:
    """Return a dask array of MLArrays. Each block is converted lazily, on its own worker.

    Parameters
    ----------
    collection : dask array, data frame or series
        A frame's partitions become blocks of unknown length, with its columns in its order.
    dtype, order, device
        As for `MLArray`; the default device is each worker's own. All blocks get one dtype, so
        types that may have missing values become float64 unless `dtype` is given.
    """
    check_order(order, ORDERS)
    name = None if device is None else str(device)  # a Device would unpickle as another
    if isinstance(collection, dask.array.Array):
        found = FLOAT64 if collection.dtype == object else holder_of(collection.dtype)
        masked = isinstance(collection._meta, np.ma.MaskedArray)
        held = choose(with_missing(found) if masked else found, dtype)
        meta = MLArray.empty((0,) * collection.ndim, held, device="cpu")
        conversion = _Conversion(dtype, held, order, name)
        return collection.map_blocks(partial(_convert_block, conversion), meta=meta)
    if not hasattr(collection, "npartitions") or not hasattr(collection, "index"):
        raise TypeError(
            f"A {type(collection).__name__} is not a dask array or data frame. Use MLArray."
        )
    held = choose(_frame_dtype(collection._meta), dtype)
    shape = (math.nan, *collection._meta.shape[1:])
    meta = MLArray.empty((0,) * len(shape), held, device="cpu")
    columns = collection._meta.columns if len(shape) == 2 else None
    conversion = _Conversion(dtype, held, order, name)
    convert = dask.delayed(partial(_convert_partition, conversion, columns), pure=True)
    blocks = [
        dask.array.from_delayed(convert(part, number), shape, meta=meta)
        for number, part in enumerate(collection.to_delayed())
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)


def to_output(collection: Any, kind: ArrayKind | Literal["pandas"], *, columns: Any = None) -> Any:
    """Convert each block of a dask array lazily, as `MLArray.to_output` does.

    "pandas" gives a dask data frame or series, with `columns` if they are named, whose rows are
    numbered from 0 in each partition. An array kind gives a dask array of such blocks.
    Dask cannot join torch's, so take those from ``to_delayed()``.
    """
    library = library_named(kind)
    if not isinstance(collection, dask.array.Array):
        raise TypeError(f"A {type(collection).__name__} is not a dask array. Use asarray first.")
    if kind == "pandas":
        from dask.dataframe import from_dask_array

        return from_dask_array(to_output(collection, "numpy"), columns=columns)
    if library.is_frame or columns is not None:
        raise ValueError("Of dask's collections, only those of kind 'pandas' have columns.")
    sample = MLArray.empty((0,) * collection.ndim, collection.dtype, device="cpu")
    # NumPy stands in for types that dask cannot inspect, or that need a device here.
    meta = sample if kind == "mlarray" else sample.to_output("numpy")
    return collection.map_blocks(_output_block, kind, meta=meta)


def _frame_dtype(empty: Any) -> DType:
    dtypes = list(empty.dtypes) if empty.ndim == 2 else [empty.dtype]
    found = MLArray(empty, device="cpu").dtype
    return found if all(isinstance(dtype, np.dtype) for dtype in dtypes) else with_missing(found)


class _Conversion(NamedTuple):
    """What the caller asked for, and the one dtype that this gives all blocks."""

    request: DTypeRequest
    dtype: DType
    order: Order | Literal["A"] | None
    device: str | None

    def apply(self, data: object) -> MLArray:
        backend = None if self.device is None else backend_of(self.device)
        source, rules = read(data, self.request), rules_for(self.request)
        view = convert_input(data, source, self.dtype, self.order, backend, None, rules)
        return wrap(view, self.order)


def _convert_block(conversion: _Conversion, block: object, block_info: Any = None) -> MLArray:
    try:
        return conversion.apply(block)
    except BadValueError as error:
        starts = [start for start, _ in block_info[0]["array-location"]]
        if not any(map(math.isnan, starts)):
            error.position = tuple(start + step for start, step in zip(starts, error.position))
        raise


def _convert_partition(conversion: _Conversion, columns: Any, frame: Any, number: int) -> MLArray:
    if columns is not None and not frame.columns.equals(columns):
        is_same_set = len(frame.columns) == len(columns) and columns.isin(frame.columns).all()
        if not (is_same_set and columns.is_unique):
            raise ValueError(
                f"Partition {number} has other columns than the data frame declares. "
                "Correct the partitions or the frame's meta."
            )
        frame = frame.loc[:, columns]
    try:
        block = conversion.apply(frame)
    except BadValueError as error:
        error.name = f"partition {number}"
        raise
    if block.shape != frame.shape:
        raise ValueError("A column holds vectors, whose length dask cannot know. Expand it first.")
    return block


def _output_block(block: object, kind: ArrayKind) -> Any:
    return as_mlarray(block).to_output(kind)
