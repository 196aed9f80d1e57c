"""polars frames and series. Reading them needs no pyarrow."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.engine import Source
from mlarray._convert.faults import BadValueError
from mlarray._convert.table import Chunk, Column
from mlarray._core.dtypes import ALL, FLOAT64, DType, not_numeric
from mlarray._interop.arrays.column import Names, array_column, subject
from mlarray._interop.exact_numbers import passes_as_floats
from mlarray._interop.frames import arrow
from mlarray._interop.frames.columns import (
    Frames,
    common_width,
    gather,
    nested_refusal,
    shared,
    text_names,
)
from mlarray._interop.library import OutputLabels, imported

_SHORT, _LONG = 1 << 12, 1 << 16  # rows
_BLOCK = 128  # columns


class Polars(Frames):
    kind = "polars"
    types = ("polars:DataFrame", "polars:Series")
    floor = ("polars", "1.0")
    order = "F"

    def read(self, data: Any, dtype: Any) -> Source:
        if not hasattr(data, "columns"):
            if hasattr(data.dtype, "fields"):
                return self.read(data.struct.unnest(), dtype)
            names = [data.name] if data.name else []
            return gather([_column(names, data, dtype)], len(data), data, flat=True)
        dtypes = data.dtypes
        kinds = set(map(type, dtypes))
        if len(kinds) == 1 and kinds <= _primitives().keys():
            with suppress(RuntimeError):  # the columns are not adjacent in memory
                return shared(data.to_numpy(allow_copy=False), data)
        return gather(list(_columns(data, dtypes, dtype)), data.height, data)

    def column(self, names: Names, series: Any, dtype: Any) -> Column:
        return _column(names, series, dtype)

    def columns(self, data: Any) -> Sequence[object] | None:
        if (names := getattr(data, "columns", None)) is None and hasattr(data.dtype, "fields"):
            return [field.name for field in data.dtype.fields]
        return names

    def split(self, data: Any) -> list[Any] | None:
        if self.columns(data) is None:
            return None
        return list(data if hasattr(data, "columns") else data.struct.unnest())

    def factorize(self, data: Any) -> tuple[Array, Array] | None:
        pl = imported("polars")
        if isinstance(data.dtype, pl.String | pl.Categorical | pl.Enum):
            distinct = data.drop_nulls().unique().cast(pl.String)
            codes = data.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
            return codes.fill_null(-1).to_numpy(), distinct.to_numpy()
        is_wide = data.dtype.is_integer() and type(data.dtype) not in _primitives()  # 128 bits
        if not (is_wide or data.has_nulls()):
            return None
        distinct = data.drop_nulls().unique().sort()
        codes = data.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
        return codes, np.array(distinct.to_list(), object) if is_wide else distinct.to_numpy()

    def wrap(self, values: Array, labels: OutputLabels) -> Any:
        pl = imported("polars")
        if values.dtype == object:
            values = np.array(values.tolist())
        if values.ndim == 1:
            return pl.Series("" if labels.columns is None else str(labels.columns[0]), values)
        names = text_names(labels.columns, values.shape[1])
        return pl.DataFrame([pl.Series(name, part) for name, part in zip(names, values.T)])


@cache
def _primitives() -> dict[type, DType]:
    pl = imported("polars")
    named = {dtype.name.title().replace("Ui", "UI"): dtype for dtype in ALL}
    named["Boolean"] = named.pop("Bool")
    return {getattr(pl, name): dtype for name, dtype in named.items() if hasattr(pl, name)}


def _columns(frame: Any, kinds: list[Any], dtype: Any) -> Iterator[Column]:
    """Describe a frame's columns. Short, plain ones go by blocks: each call costs microseconds."""
    names, series, height = frame.columns, frame.get_columns(), frame.height
    for start in range(0, len(names), _BLOCK):
        cut = slice(start, start + _BLOCK)
        types = set(map(type, kinds[cut]))
        held = _primitives().get(types.pop()) if len(types) == 1 else None
        if held is None or not 0 < height <= _SHORT or any(one.has_nulls() for one in series[cut]):
            yield from (_column([name], one, dtype) for name, one in zip(names[cut], series[cut]))
        else:
            read = partial(_read_block, imported("polars").DataFrame(series[cut]))
            yield Column(names[cut], held, [Chunk(height, read)], False, len(names[cut]))


def _read_block(block: Any, rows: slice) -> tuple[Array, None]:
    return (block if rows.stop - rows.start == block.height else block[rows]).to_numpy(), None


def _column(names: Names, series: Any, dtype: Any) -> Column:
    kind = series.dtype
    held = _primitives().get(type(kind))
    if held is not None:
        if held.kind == "b" or series.has_nulls():
            # polars decodes a run at a time slowly; Arrow's buffers can be read directly.
            if (
                len(series) > _LONG
                and hasattr(series, "__arrow_c_stream__")
                and find_spec("pyarrow")
            ):
                return arrow.column(names, imported("pyarrow").chunked_array(series), dtype)
            return _decoded(names, series, held)
        chunks = series.get_chunks() if series.n_chunks() > 1 else [series]
        return Column(names, held, [Chunk(len(chunk), chunk.to_numpy()) for chunk in chunks])
    pl = imported("polars")
    if kind == pl.Null:
        return _column(names, series.cast(pl.Float32), dtype)
    # The other numbers are decimals and 128-bit integers.
    if kind.is_numeric() and passes_as_floats(dtype, lambda: (series.min(), series.max())):
        return _decoded(names, series, FLOAT64)
    if kind.is_numeric() or kind == pl.Object:
        return array_column(names, np.fromiter(series.to_list(), object), None, dtype)
    if isinstance(kind, pl.List | pl.Array):
        return _vectors(names, series, dtype)
    is_text = isinstance(kind, pl.String | pl.Categorical | pl.Enum | pl.Binary)
    raise not_numeric(
        subject(names), "text" if is_text else "dates" if kind.is_temporal() else kind
    )


def _decode(series: Any, held: DType) -> tuple[Array, Array | None]:
    pl = imported("polars")
    if type(series.dtype) not in _primitives():
        series = series.cast(pl.Float64)
    if not series.has_nulls():
        return series.to_numpy(), None
    filled = series.fill_null(False if held.kind == "b" else 0)
    return filled.to_numpy(), series.is_null().to_numpy()


def _decoded(names: Names, series: Any, held: DType) -> Column:
    chunk = Chunk(len(series), lambda rows: _decode(series[rows], held))
    return Column(names, held, [chunk], series.has_nulls())


def _vectors(names: Names, series: Any, dtype: Any) -> Column:
    """Describe lists of one length. A null row is a row of missing values."""
    pl = imported("polars")
    if series.dtype.inner.is_nested():
        raise nested_refusal(names)
    if isinstance(series.dtype, pl.List):
        lengths = series.list.len().cast(pl.Int64).fill_null(0).to_numpy()
        width = common_width(names, np.where(series.is_null().to_numpy(), -1, lengths))
        if not width:  # which an old polars cannot convert
            series = pl.Series([], dtype=series.dtype.inner)
            held = _column(names, series, dtype).dtype
            return Column(
                names, held, [Chunk(len(lengths), np.empty((len(lengths), 0), held))], False, 0
            )
        series = series.list.to_array(width)
    length, width = len(series), series.dtype.size
    if series.has_nulls():
        gap = pl.lit([None] * width, series.dtype)
        series = series.to_frame("v").select(pl.col("v").fill_null(gap)).to_series()
    cells = series.reshape((-1,)) if length * width else pl.Series([], dtype=series.dtype.inner)
    try:
        inner = _column(names, cells.rechunk(), dtype)
    except BadValueError as error:
        error.position = (error.position[0] // width,)
        raise
    flat = inner.chunks[0].values
    if not callable(flat):
        return Column(
            names, inner.dtype, [Chunk(length, flat.reshape(length, width))], False, width
        )

    def read(rows: slice) -> tuple[Array, Array | None]:
        values, missing = flat(slice(rows.start * width, rows.stop * width))
        shape = rows.stop - rows.start, width
        return values.reshape(shape), None if missing is None else missing.reshape(shape)

    return Column(names, inner.dtype, [Chunk(length, read)], inner.has_missing, width)
