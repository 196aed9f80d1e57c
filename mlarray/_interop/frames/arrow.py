"""pyarrow tables, record batches and arrays, read straight from their buffers."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.engine import PrivateCopy, Source
from mlarray._convert.faults import BadValueError
from mlarray._convert.table import Chunk, Column, Table
from mlarray._core.dtypes import FLOAT32, FLOAT64, DType, integer_target, not_numeric
from mlarray._core.rules import digits
from mlarray._interop.arrays.column import Names, array_column, subject
from mlarray._interop.exact_numbers import float_limit, passes_as_floats, reaches
from mlarray._interop.frames.columns import Frames, common_width, gather, nested_refusal, text_names
from mlarray._interop.library import OutputLabels, imported
from mlarray._memory.view import host_view

_BOOL = np.dtype(bool)
_FEW_ROWS = 64


class Arrow(Frames):
    kind = "pyarrow"
    types = ("pyarrow:Table", "pyarrow:RecordBatch", "pyarrow:Array", "pyarrow:ChunkedArray")
    floor = ("pyarrow", "16")
    order = "F"

    def read(self, data: Any, dtype: Any) -> Source:
        if hasattr(data, "schema"):
            data = _without_index(data)
            if (few := _few_floats(data, dtype)) is not None:
                return few
            named = zip(data.schema.names, data.columns)
            columns = [column([name], values, dtype) for name, values in named]
            return gather(columns, data.num_rows, data)
        if (names := self.columns(data)) is not None:  # structs, as a stream of batches gives
            return self.read(imported("pyarrow").table(data.flatten(), names), dtype)
        return gather([column([], data, dtype)], len(data), data, flat=True)

    def column(self, names: Names, series: Any, dtype: Any) -> Column:
        return column(names, series, dtype)

    def columns(self, data: Any) -> Sequence[object] | None:
        if hasattr(data, "schema"):
            return feature_names(data.schema)
        is_struct = imported("pyarrow").types.is_struct(data.type)
        return [field.name for field in data.type] if is_struct else None

    def split(self, data: Any) -> list[Any] | None:
        if self.columns(data) is None:
            return None
        return list(_without_index(data).columns if hasattr(data, "schema") else data.flatten())

    def factorize(self, data: Any) -> tuple[Array, Array] | None:
        pa = imported("pyarrow")
        if pa.types.is_decimal(data.type) or (
            data.type.id in _primitives() and not data.null_count
        ):
            return None
        data = pa.chunked_array([data]) if isinstance(data, pa.Array) else data
        if _is_encoded(data.type):  # its own values may repeat or hold nulls
            data = _expanded(data.chunks, data.type)
        if isinstance(data.type, pa.BaseExtensionType) or pa.types.is_nested(data.type):
            return None
        encoded = data.dictionary_encode().combine_chunks()
        distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
        return encoded.indices.fill_null(-1).to_numpy(), distinct

    def wrap(self, values: Array, labels: OutputLabels) -> Any:
        pa = imported("pyarrow")
        if values.ndim == 1:
            array = pa.array(values)
            return pa.chunked_array([array]) if isinstance(labels.like, pa.ChunkedArray) else array
        frame = pa.RecordBatch if isinstance(labels.like, pa.RecordBatch) else pa.Table
        names = text_names(labels.columns, values.shape[1])
        return frame.from_arrays([pa.array(values) for values in values.T], names=names)


def feature_names(schema: Any) -> list[str]:
    """Return the names of the columns, less those in which pandas stored its row index."""
    names: list[str] = schema.names
    index = _index_names(schema)
    return [name for name in names if name not in index] if index else names


def _without_index(frame: Any) -> Any:
    if not (index := _index_names(frame.schema)):
        return frame
    return frame.select([i for i, name in enumerate(frame.schema.names) if name not in index])


def _index_names(schema: Any) -> frozenset[str]:
    metadata = schema.metadata
    return _parse_index_names(metadata.get(b"pandas", b"{}")) if metadata else frozenset()


@lru_cache(maxsize=16)
def _parse_index_names(description: bytes) -> frozenset[str]:
    levels = json.loads(description).get("index_columns", ())
    return frozenset(level for level in levels if isinstance(level, str))  # a range has no column


def _few_floats(frame: Any, dtype: Any) -> Source | None:
    """Have Arrow assemble a few rows of floats, which is quicker than visiting their columns."""
    if (
        not 0 < frame.num_rows <= _FEW_ROWS
        or frame.num_columns < 2
        or integer_target(dtype) is not None
    ):
        return None
    try:
        batch = frame.combine_chunks().to_batches()[0] if hasattr(frame, "to_batches") else frame
        matrix = PrivateCopy.made_by(lambda: host_view(batch.to_tensor().to_numpy()), Table.reason)
    except (TypeError, NotImplementedError):  # nulls, or types that need the full reader
        return None
    values = matrix.array
    if values.dtype.char not in "fd" or matrix.readonly:
        return None
    # Arrow may have rounded an integer column.
    return None if reaches(values, min(float_limit(dtype), 2.0 ** digits(values.dtype))) else matrix


@cache
def _primitives() -> dict[int, DType]:
    """Map the ids of Arrow's plain numeric types to dtypes."""
    Arrow().checked()  # pandas and polars come here with columns of their own
    pa = imported("pyarrow")
    return {pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code) for code in "?bhiqBHIQefd"}


def column(names: Names, values: Any, dtype: Any) -> Column:
    """Describe an Arrow array or chunked array."""
    chunks = values.chunks if hasattr(values, "chunks") else [values]
    held = _primitives().get(values.type.id)
    if held is not None:
        parts = [Chunk(len(chunk), _lazy_primitive(chunk, held)) for chunk in chunks]
        return Column(names, held, parts, values.null_count > 0)
    pa = imported("pyarrow")
    kind, types = values.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return column(names, _storage(names, chunks, kind), dtype)
    if types.is_null(kind):
        return column(names, values.cast(pa.float32()), dtype)._replace(dtype=FLOAT32)
    if types.is_decimal(kind):
        if passes_as_floats(dtype, partial(_extremes, values)):
            return _decoded(names, chunks, FLOAT64, _from_decimal)
        return array_column(names, np.fromiter(values.to_pylist(), object), None, dtype)
    if _is_encoded(kind):
        held = _primitives().get(kind.value_type.id)
        if held is not None and not any(_hides_nulls(chunk) for chunk in chunks):
            return _decoded(names, chunks, held, _expand)
        column(names, pa.array([], kind.value_type), dtype)  # refuse text before decoding it
        return column(names, _expanded(chunks, kind), dtype)
    if hasattr(kind, "value_field"):
        return _vectors(names, pa.chunked_array(chunks, kind), dtype)
    is_text = not types.is_nested(kind) and ("string" in str(kind) or "binary" in str(kind))
    found = "dates" if types.is_temporal(kind) else "text" if is_text else kind
    raise not_numeric(subject(names), found)


def _storage(names: Names, chunks: list[Any], kind: Any) -> Any:
    """Return the plain array behind an extension type, where that holds the same numbers."""
    name = kind.extension_name
    if name.startswith("pandas."):  # periods and intervals
        raise not_numeric(subject(names), kind)
    if name == "arrow.fixed_shape_tensor" and len(kind.shape) > 1:  # stored flat, maybe permuted
        raise nested_refusal(names)
    storage = imported("pyarrow").chunked_array([c.storage for c in chunks], kind.storage_type)
    return storage.cast("bool") if name == "arrow.bool8" else storage  # any non-zero byte is true


def _bits(buffer: Any, start: int, stop: int) -> Array:
    packed = np.frombuffer(buffer, np.uint8)[start // 8 : (stop + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[start % 8 :][: stop - start].view(bool)


def _lazy_primitive(chunk: Any, dtype: DType) -> Any:
    """Return a chunk's values as an array or, where they need decoding, a reader."""
    validity, data = chunk.buffers()
    offset, length = chunk.offset, len(chunk)
    if not length:
        return np.empty(0, dtype)
    plain = None if dtype == _BOOL else np.frombuffer(data, dtype, length, offset * dtype.itemsize)
    has_nulls = chunk.null_count > 0
    if plain is not None and not has_nulls:
        return plain

    def read(rows: slice) -> tuple[Array, Array | None]:
        span = offset + rows.start, offset + rows.stop
        values = _bits(data, *span) if plain is None else plain[rows]
        return values, ~_bits(validity, *span) if has_nulls else None

    return read


def _read(chunk: Chunk, rows: slice) -> tuple[Array, Array | None]:
    return chunk.values(rows) if callable(chunk.values) else (chunk.values[rows], None)


def _is_encoded(kind: Any) -> bool:
    types = imported("pyarrow").types
    return bool(types.is_dictionary(kind) or types.is_run_end_encoded(kind))


def _hides_nulls(chunk: Any) -> bool:
    return bool((chunk.dictionary if hasattr(chunk, "dictionary") else chunk.values).null_count)


def _expand(chunk: Any) -> Any:
    if hasattr(chunk, "dictionary"):
        return chunk.dictionary_decode()
    return imported("pyarrow.compute").run_end_decode(chunk)


def _expanded(chunks: list[Any], kind: Any) -> Any:
    return imported("pyarrow").chunked_array(map(_expand, chunks), kind.value_type)


def _extremes(decimals: Any) -> Any:
    kind = decimals.type
    if kind.bit_width < 128:  # Arrow compares only its wider decimals
        decimals = decimals.cast(imported("pyarrow").decimal128(kind.precision, kind.scale))
    return imported("pyarrow.compute").min_max(decimals).as_py().values()


def _from_decimal(chunk: Any) -> Any:
    return chunk.cast("string").cast("float64")  # the direct cast does not round correctly


def _decoded(names: Names, chunks: list[Any], dtype: DType, decode: Any) -> Column:
    """Describe chunks that Arrow decodes to `dtype`, a run of rows at a time."""

    def read(chunk: Any, rows: slice) -> tuple[Array, Array | None]:
        plain = decode(chunk[rows])
        return _read(Chunk(len(plain), _lazy_primitive(plain, dtype)), slice(0, len(plain)))

    parts = [Chunk(len(chunk), partial(read, chunk)) for chunk in chunks]
    return Column(names, dtype, parts, any(chunk.null_count for chunk in chunks))


def _lengths(lists: Any) -> Array:
    """Return the length of each list, or -1 for a null."""
    sizes = lists.sizes if hasattr(lists, "sizes") else lists.value_lengths().fill_null(0)
    return np.where(lists.is_null().to_numpy(zero_copy_only=False), -1, sizes.to_numpy())


def _vectors(names: Names, values: Any, dtype: Any) -> Column:
    """Describe lists of one length. A null row is a row of missing values."""
    pa = imported("pyarrow")
    cell = values.type.value_type
    if hasattr(getattr(cell, "storage_type", cell), "value_field"):
        raise nested_refusal(names)
    width = getattr(values.type, "list_size", None)
    if width is None:
        width = common_width(
            names, np.concatenate([np.empty(0, int), *map(_lengths, values.chunks)])
        )
    flats = [chunk.flatten() for chunk in values.chunks]  # without the null rows
    try:
        inner = column(names, pa.chunked_array(flats, cell), dtype)
    except BadValueError as error:
        rows = np.flatnonzero(values.is_valid().to_numpy())
        error.position = (int(rows[error.position[0] // width]),)
        raise
    if inner.width is not None:
        raise nested_refusal(names)

    def read(chunk: Any, rows: slice) -> tuple[Array, Array | None]:
        part = chunk[rows]
        shape, flat = (len(part) - part.null_count, width), part.flatten()
        cells, gaps = np.empty(0, inner.dtype), None
        if len(flat):
            cells, gaps = _read(column(names, flat, dtype).chunks[0], slice(0, len(flat)))
        if not part.null_count:
            return cells.reshape(shape), None if gaps is None else gaps.reshape(shape)
        present = part.is_valid().to_numpy(zero_copy_only=False)
        spread = np.zeros((len(part), width), cells.dtype)
        missing = np.ones(spread.shape, bool)
        spread[present] = cells.reshape(shape)
        missing[present] = False if gaps is None else gaps.reshape(shape)
        return spread, missing

    def describe(chunk: Any, flat: Any) -> Chunk:
        if flat.type.id in _primitives() and not chunk.null_count:
            cells = _lazy_primitive(flat, inner.dtype)
            if not callable(cells):
                return Chunk(len(chunk), cells.reshape(len(chunk), width))
        return Chunk(len(chunk), partial(read, chunk))

    parts = list(map(describe, values.chunks, flats))
    return Column(names, inner.dtype, parts, inner.has_missing or values.null_count > 0, width)
