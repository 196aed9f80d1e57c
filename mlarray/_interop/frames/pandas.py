"""pandas frames and series."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.engine import Source, convert
from mlarray._convert.table import Chunk, Column
from mlarray._core.dtypes import SUPPORTED, DType, not_numeric
from mlarray._core.layout import Shape
from mlarray._interop.arrays.column import Names, array_column, subject
from mlarray._interop.frames import arrow
from mlarray._interop.frames.columns import Frames, gather, shared
from mlarray._interop.library import READ_ONLY, OutputLabels, imported
from mlarray._memory.view import View


class Pandas(Frames):
    kind = "pandas"
    types = (
        *("pandas:DataFrame", "pandas:Series", "pandas:Index"),
        "pandas.api.extensions:ExtensionArray",
    )
    floor = ("pandas", "2.2.2")
    has_row_index = True

    def read(self, data: Any, dtype: Any) -> Source:
        if data.ndim == 1:
            names = [] if getattr(data, "name", None) is None else [data.name]
            return gather([self.column(names, data, dtype)], len(data), data, flat=True)
        if _knows_internals():
            return _read_blocks(data, dtype)
        columns = [self.column([name], series, dtype) for name, series in data.items()]
        return gather(columns, len(data), data)

    def column(self, names: Names, series: Any, dtype: Any) -> Column:
        if hasattr(series, "levels"):  # a MultiIndex
            return _column(names, series.to_numpy(), dtype)
        return _column(names, getattr(series, "array", series), dtype)

    def columns(self, data: Any) -> Sequence[object] | None:
        return data.columns.tolist() if data.ndim == 2 else None

    def split(self, data: Any) -> list[Any] | None:
        return [series for _, series in data.items()] if data.ndim == 2 else None

    def index(self, data: Any) -> Any:
        return data.index if hasattr(data, "iloc") else None

    def factorize(self, data: Any) -> tuple[Array, Array] | None:
        if isinstance(data.dtype, np.dtype):
            return None
        if isinstance(data.dtype, imported("pandas").SparseDtype) and data.dtype.kind in "iu":
            data = imported("pandas").Series(convert(self.read(data, None)).array)  # see _sparse
        codes, distinct = data.factorize()
        return codes, np.asarray(distinct)

    def holds(self, dtype: DType, shape: Shape) -> bool:
        return len(shape) in (1, 2)

    def copy_reason(self, view: View) -> str:
        return READ_ONLY if view.readonly else ""

    def wrap(self, values: Array, labels: OutputLabels) -> Any:
        pd = imported("pandas")
        if values.ndim == 2:
            return pd.DataFrame(values, labels.index, labels.columns, copy=False)
        name = None if labels.columns is None else labels.columns[0]
        return pd.Series(values, labels.index, name=name, copy=False)


@cache
def _knows_internals() -> bool:
    """Say whether pandas' private blocks and masks still mean what we take them to.

    No public call gives a frame's arrays without a copy, or a Series for each column.
    """
    pd = imported("pandas")
    expected = np.arange(9.0).reshape(3, 3)
    whole, mixed = (
        pd.DataFrame(expected),
        pd.DataFrame({0: [0, 3, 6], 1: [1.0, 4, 7], 2: [2, 5, 8]}),
    )
    try:
        gappy = pd.array([5, None], "Int8")
        if gappy._data[0] != 5 or gappy._mask.tolist() != [False, True]:
            return False
        for frame in (whole, mixed):
            source = _read_blocks(frame, None)
            found = source.array if isinstance(source, View) else np.zeros(source.shape)
            if not isinstance(source, View):
                source.write(found, 0)
            if not np.array_equal(found, expected):
                return False
    except (AttributeError, TypeError, ValueError, LookupError):
        return False
    return True


def _read_blocks(frame: Any, dtype: Any) -> Source:
    blocks = frame._mgr.blocks
    if len(blocks) == 1 and _is_one_run(blocks[0]):
        return shared(blocks[0].values.T, frame)
    names = frame.columns.tolist()
    placed = sorted(chain.from_iterable(map(_runs, blocks)), key=itemgetter(0))
    columns = [_column(names[start:stop], values, dtype) for start, stop, values in placed]
    return gather(columns, len(frame), frame)


def _is_one_run(block: Any) -> bool:
    """Say whether a block holds plain numbers for adjacent columns, in order."""
    places = block.mgr_locs
    plain = type(block.values) is np.ndarray and block.values.dtype in SUPPORTED
    return plain and places.is_slice_like and places.as_slice.step == 1


def _runs(block: Any) -> Iterator[tuple[int, int, Any]]:
    """Yield a block's values, with the range of the frame's columns that they fill."""
    places, values = block.mgr_locs.as_array.tolist(), block.values
    if len(places) == 1:
        yield places[0], places[0] + 1, values[0] if values.ndim == 2 else values
    elif _is_one_run(block):
        yield places[0], places[-1] + 1, values.T
    else:
        for place, row in zip(places, values):
            yield place, place + 1, row


def _column(names: Names, values: Any, dtype: Any) -> Column:
    if isinstance(values, np.ndarray):
        return array_column(names, values, None, dtype)
    pd = imported("pandas")
    if isinstance(
        values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray
    ):
        if _knows_internals():
            return array_column(names, values._data, values._mask, dtype)
        held = values.dtype.numpy_dtype
        return array_column(
            names, values.to_numpy(held, na_value=held.type(0)), values.isna(), dtype
        )
    if isinstance(values, pd.arrays.SparseArray) and values.sp_values.dtype in SUPPORTED:
        return _sparse(names, values, dtype)
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return arrow.column(names, values.__arrow_array__(), dtype)
    if isinstance(values, pd.Categorical):
        return _categorical(names, values, dtype)
    if values.dtype.kind in "mM" or isinstance(values.dtype, pd.PeriodDtype):
        raise not_numeric(subject(names), "dates")
    if isinstance(values.dtype, pd.StringDtype):
        raise not_numeric(subject(names), "text")
    plain = np.asarray(values)
    return array_column(names, plain, np.asarray(values.isna()) if plain.ndim == 1 else None, dtype)


def _sparse(names: Names, values: Any, dtype: Any) -> Column:
    """Describe a sparse column in its own dtype, which pandas would widen to suit the fill."""
    stored, places = values.sp_values, values.sp_index.to_int_index().indices
    has_gaps = len(stored) < len(values)
    has_missing = has_gaps and bool(imported("pandas").isna(values.fill_value))
    fill = values.fill_value if has_gaps and not has_missing else 0
    if np.array(fill).astype(stored.dtype) != fill:  # pandas 2 lets any number fill any dtype
        cells = np.full(len(values), fill, object)
        cells[places] = stored
        return array_column(names, cells, None, dtype)

    def read(rows: slice) -> tuple[Array, Array | None]:
        cut = slice(*places.searchsorted([rows.start, rows.stop]))
        dense = np.full(rows.stop - rows.start, fill, stored.dtype)
        dense[places[cut] - rows.start] = stored[cut]
        if not has_missing:
            return dense, None
        missing = np.ones(len(dense), bool)
        missing[places[cut] - rows.start] = False
        return dense, missing

    return Column(names, stored.dtype, [Chunk(len(values), read)], has_missing)


def _categorical(names: Names, values: Any, dtype: Any) -> Column:
    codes, categories = values.codes, np.asarray(values.categories)
    if categories.dtype not in SUPPORTED or not len(categories):
        return array_column(names, np.asarray(values.astype(object)), codes < 0, dtype)
    has_missing = bool(codes.min(initial=0) < 0)

    def read(rows: slice) -> tuple[Array, Array | None]:
        return categories.take(codes[rows]), codes[rows] < 0 if has_missing else None

    return Column(names, categories.dtype, [Chunk(len(codes), read)], has_missing)
