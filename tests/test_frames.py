"""Frames and series, in and out."""

import datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, optional, peak_bytes, run_python

import mlarray as ml
from mlarray._convert import table
from mlarray._interop.registry import BY_KIND

nw, pa, pd, pl = map(optional, ("narwhals", "pyarrow", "pandas", "polars"))

NAN = np.nan
FLOATS = ("float32", "float64")


def nullable(kind):
    names = "boolean", "Int8", "UInt16", "Int64", "Float32", "Float64"
    dtypes = map(pd.api.types.pandas_dtype, names)
    return next((dtype for dtype in dtypes if pa.from_numpy_dtype(dtype.numpy_dtype) == kind), None)


FROM_ARROW = {
    "table": lambda table: table,
    "batch": lambda table: pa.record_batch([c.combine_chunks() for c in table], table.schema.names),
    "polars": lambda table: pl.from_arrow(table, rechunk=False),
    "arrow-backed pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "nullable pandas": lambda table: table.to_pandas(types_mapper=nullable),
    "narwhals": lambda table: nw.from_native(table),
    "dict": lambda table: dict(zip(table.schema.names, table.columns)),
}
frames = pytest.mark.parametrize("frame", FROM_ARROW.values(), ids=FROM_ARROW)


@st.composite
def tables(draw):
    """Draw sliced, chunked Arrow tables with nulls, and their values."""
    rows = draw(st.integers(1, 40))
    columns, expected = {}, []
    for place in range(draw(st.integers(1, 5))):
        kind = draw(st.sampled_from(["bool", "int8", "uint16", "int64", "float32", "float64"]))
        gaps = draw(st.sets(st.integers(0, rows - 1), max_size=draw(st.sampled_from([0, 5]))))
        numbers = [(row % 3 == 0) if kind == "bool" else row + place for row in range(rows)]
        cells = [None if row in gaps else number for row, number in enumerate(numbers)]
        skip, cut = draw(st.integers(0, 9)), draw(st.integers(0, rows))
        whole = pa.array([None] * skip + cells, kind)[skip:]
        columns[f"c{place}"] = pa.chunked_array([whole[:cut], whole[cut:]])
        expected.append(cells)
    return pa.table(columns), np.array(expected, float).T


@frames
@given(drawn=tables(), order=st.sampled_from("CF"))
def test_any_table(device, frame, drawn, order):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("_TILE_BYTES", 64), ("_MIN_ROWS", 7), ("_MAX_ROWS", 11)):
            patch.setattr(table, name, value)
        assert_same(ml.MLArray(frame(drawn[0]), dtype="f8", order=order), drawn[1])


@pytest.mark.parametrize("order", "CF")
def test_mixed_pandas_columns(device, small_blocks, order):
    counts = np.arange(700)
    df = pd.DataFrame(
        {
            "float": counts / 2,
            "bool": counts % 2 == 0,
            "nullable": pd.array(np.where(counts % 7, counts, None), "Int64"),
            "float again": counts / 4,
            "category": pd.Categorical(np.where(counts % 5, counts * 10, NAN)),
            "object": [Decimal(1), pd.NA] * 350,
            "sparse": pd.arrays.SparseArray(counts % 3),
        }
    )
    expected = np.array([[NAN if pd.isna(v) else float(v) for v in df[name]] for name in df]).T
    assert_same(ml.MLArray(df, order=order), expected)
    assert_same(ml.MLArray(df.iloc[::-3, ::-1], order=order), expected[::-3, ::-1])


def test_pandas_blocks_in_any_column_order():
    values = np.arange(12.0).reshape(3, 4)
    df = pd.DataFrame(values)
    for picked in ([3, 2, 1, 0], [1, 3, 0], [0, 0]):
        assert_same(ml.MLArray(df[picked]), values[:, picked])
    df.insert(2, "new", [7, 8, 9])
    assert_same(ml.MLArray(df), np.insert(values, 2, [7, 8, 9], axis=1))
    assert ml.MLArray(df.iloc[:0]).shape == (0, 5)
    assert ml.MLArray(df[[]]).shape == (3, 0)


def test_frames_are_shared_read_only():
    values = np.arange(6.0).reshape(3, 2).copy("F")
    sources = pd.DataFrame(values, copy=False), pl.from_numpy(values), pa.array(values[:, 0])
    for source in (*sources, sources[0][0], sources[1][:, 0]):
        x = ml.MLArray(source, copy=False)
        assert (x.ptr, x.readonly) == (values.ctypes.data, True)
    writable = ml.check_array(sources[0], force_writeable=True)
    writable[...] = 0
    out = ml.MLArray(sources[0]).to_output("pandas")
    out.iloc[1, 1] = 0
    assert values[1, 1] == 3


@frames
def test_dtypes(frame):
    def dtype_of(dtype=None, **columns):
        return ml.MLArray(frame(pa.table(columns)), dtype=dtype).dtype

    narrow = pa.array([1.5, None], "float32")
    assert dtype_of(FLOATS, a=narrow, b=narrow) == "float32"
    assert dtype_of(a=[1, 2], b=[True, False]) == "int64"
    assert dtype_of(a=[1, None]) == "float64"
    for integers in ("int64", ("int64", "int32")):
        exact = ml.MLArray(frame(pa.table({"a": [2**53 + 1], "b": [1.0]})), dtype=integers)
        assert exact.tolist() == [[2**53 + 1, 1]]


@frames
def test_errors_name_the_argument_column_and_first_row(device, frame):
    data = frame(pa.table({"age": [1.5, 2.5, np.inf], "income": [1, None, 3]}))
    with pytest.raises(ValueError, match="Input X contains NaN.* at row 1, column 'income'"):
        ml.check_array(data, input_name="X")
    with pytest.raises(ValueError, match="infinity at row 2, column 'age'"):
        ml.check_array(data, ensure_all_finite="allow-nan")
    with pytest.raises(ValueError, match="row 1, column 'b'"):
        ml.check_array(frame(pa.table({"a": [1.5, 1.5], "b": [1.5, np.inf]})))


@frames
@pytest.mark.parametrize(
    ("values", "found"),
    [
        (["02139"], "text"),
        (lambda: pa.array(["02139"]).dictionary_encode(), "text"),
        ([datetime.datetime(2020, 1, 1)], "dates"),
        ([datetime.date(2020, 1, 1)], "dates"),
        ([datetime.timedelta(1)], "dates"),
    ],
)
def test_text_and_dates_are_refused_by_name(frame, values, found):
    with pytest.raises(ValueError, match=f"Column 'zip'.* holds {found}"):
        ml.MLArray(
            frame(pa.table({"n": [1.0], "zip": values() if callable(values) else values})),
            dtype="f8",
        )


@pytest.mark.parametrize(
    "values",
    [
        lambda: pd.date_range("2020", periods=2),
        lambda: pd.date_range("2020", periods=2, tz="UTC"),
        lambda: pd.period_range("2020", periods=2),
        lambda: pd.Series([1, pd.NaT], dtype=object),
        lambda: pd.Categorical(pd.date_range("2020", periods=2)),
    ],
)
def test_pandas_dates(values):
    with pytest.raises(ValueError, match="Column 'when'.* holds dates"):
        ml.MLArray(pd.DataFrame({"when": values()}))


def wrapped(storage):
    class Wrapped(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return b""

        @classmethod
        def __arrow_ext_deserialize__(cls, storage_type, serialized):
            return cls(storage_type, "wrapped")

    return pa.ExtensionArray.from_storage(Wrapped(storage.type, "wrapped"), storage)


@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.array([10, None, 500]).dictionary_encode(),
        lambda: pa.array([10, None, 500]).dictionary_encode(null_encoding="encode"),
        lambda: pa.RunEndEncodedArray.from_arrays([2, 3, 4], [10, None, 500])[1:],
        lambda: pa.array([Decimal(10), None, Decimal(500)]),
        lambda: wrapped(pa.array([10, None, 500])),
    ],
)
def test_encoded_arrow_columns(column):
    assert_same(
        ml.MLArray(pa.table({"a": column(), "b": pa.nulls(3)})).T, [[10, NAN, 500], [NAN] * 3]
    )


@frames
def test_decimals(frame):
    assert ml.MLArray(frame(pa.table({"a": [Decimal("0.3")]}))).tolist() == [[0.3]]
    large = frame(pa.table({"a": [Decimal(2**53 + 1)]}))
    assert ml.MLArray(large, dtype="int64").tolist() == [[2**53 + 1]]
    with pytest.raises(ValueError, match="fraction at row 1, column 'a'"):
        ml.MLArray(frame(pa.table({"a": [Decimal(1), Decimal("0.3")]})), dtype="int64")


VECTORS = {
    "FixedSizeList": lambda rows: pa.array(rows, pa.list_(pa.float32(), 2)),
    "List": lambda rows: pa.chunked_array([rows[:2], rows[2:]], pa.list_(pa.float32())),
    "LargeListView": lambda rows: pa.array(rows, pa.large_list_view(pa.float32())),
    "polars Array": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 2)),
    "polars List": lambda rows: pl.Series(rows, dtype=pl.List(pl.Float32)),
    "pandas": lambda rows: pd.Series([row and np.array(row, "f4") for row in rows]),
}


@pytest.mark.parametrize("vectors", VECTORS.values(), ids=VECTORS)
def test_embeddings(device, vectors):
    assert_same(ml.MLArray(vectors([[0, 0], [1, 2], [3, 4]])[1:]), np.array([[1, 2], [3, 4]], "f4"))
    gappy = vectors([[0, 0], [1, None], None, [3, 4]])[1:]
    assert_same(ml.MLArray(gappy), np.array([[1, NAN], [NAN, NAN], [3, 4]], "f4"))


def test_odd_vectors():
    large = 2**53 + 1
    chunked = pa.chunked_array(
        [[[Decimal(1), Decimal(2)]], [[Decimal(3), Decimal(large)]]], pa.list_(pa.decimal128(20))
    )
    assert_same(ml.MLArray(chunked, dtype="i8"), [[1, 2], [3, large]])
    for series in (pa.array, pl.Series):
        assert ml.MLArray(series([[], None])).shape == (2, 0)
    assert_same(
        ml.MLArray([pa.chunked_array([pa.array([5, None]).dictionary_encode()])]), [[5, NAN]]
    )


def test_arrow_extensions_are_not_read_as_their_storage():
    if hasattr(pa, "bool8"):  # since pyarrow 18
        flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2, -1], "int8"))
        assert_same(ml.MLArray(flags), [False, True, True])
    permuted = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3)).transpose(0, 2, 1))
    with pytest.raises(ValueError, match="nested"):
        ml.MLArray(permuted)


@frames
def test_vectors_beside_plain_columns(frame):
    data = frame(pa.table({"a": [0, 5], "v": [[1, 2], [3, 4]], "b": [6, 7]}))
    assert_same(ml.MLArray(data, order="C"), [[0, 1, 2, 6], [5, 3, 4, 7]])
    with pytest.raises(
        ValueError, match="'v' is ragged: row 1 has length 1, but row 0 has length 2"
    ):
        ml.MLArray(frame(pa.table({"v": [[1, 2], [3]]})))


@frames
def test_wide_frames(frame):
    values = np.arange(900.0).reshape(3, 300)
    columns = {str(place): pa.array(column) for place, column in enumerate(values.T)}
    columns["290"], values[1, 290] = pa.array([290, None, 890]), NAN
    assert_same(ml.MLArray(frame(pa.table(columns)), order="C"), values)
    assert_same(list(ml.iter_batches(frame(pa.table(columns)), 2))[1], values[2:])
    columns["200"] = pa.array([np.inf] * 3)
    with pytest.raises(ValueError, match="infinity at row 0, column '200'"):
        ml.check_array(frame(pa.table(columns)))


def test_records_dicts_streams_and_odd_names():
    expected = [[1, 2.5], [3, 4.5]]
    data = {"a": [1, 3], "b": np.array([2.5, 4.5])}
    for source in (
        np.array([(1, 2.5), (3, 4.5)], ">i2,f8"),
        data,
        pa.table(data).to_reader(),
        pl.DataFrame(data).to_struct(),
        pd.DataFrame(data).set_axis(["same", "same"], axis=1),
        pd.DataFrame(data).set_axis([("a", 1), 7], axis=1),
    ):
        assert_same(ml.MLArray(source), expected)
    with pytest.raises(ValueError, match="'b' has 1 rows"):
        ml.MLArray({"a": [1, 2], "b": [3]})
    with pytest.raises(TypeError, match=r"collect\(\)"):
        ml.MLArray(pl.LazyFrame(data))


@frames
@pytest.mark.parametrize(("threads", "limit"), [("2", 1.1), ("16", 1.25)])
def test_peak_memory_is_the_result(frame, threads, limit, monkeypatch):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", threads)
    counts = np.arange(500_000)
    kinds = [counts, counts / 2, counts % 2 == 0, pa.array(counts, mask=counts % 9 == 0)]
    data = frame(pa.table({str(place): kinds[place % 4] for place in range(32)}))
    for order in "CF":
        x, peak = peak_bytes(lambda order=order: ml.MLArray(data, dtype="f4", order=order))
        assert peak < limit * x.nbytes


def test_polars_needs_no_pyarrow():
    pytest.importorskip("polars")
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import polars as pl, mlarray as ml
        df = pl.DataFrame({"a": [1, None], "b": [True, False]})
        print(ml.MLArray(df).to_output(like=df).shape)
    """
    assert run_python(code) == "(2, 2)"


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow"])
def test_outputs_wrap_without_a_copy(kind):
    pytest.importorskip(kind)
    x = ml.MLArray(np.arange(6.0).reshape(3, 2), order="F")
    out = x.to_output(kind, columns=["a", "b"], copy=False)
    assert nw.from_native(out).columns == ["a", "b"]
    assert ml.MLArray(out["b"]).ptr == x[:, 1].ptr
    assert x[:, :1].to_output(kind).shape == (3, 1)
    assert type(x[None].to_output(kind)) is np.ndarray


def test_like_gives_type_and_index(device):
    x = ml.MLArray([[1.0], [2.0]])
    df = pd.DataFrame({"a": [0, 0]}, index=["y", "x"])
    assert x.to_output(like=df).index.equals(df.index)
    assert x[:, 0].to_output(like=df).to_dict() == {"y": 1, "x": 2}
    assert x.to_output(like=nw.from_native(df)).to_native().index.equals(df.index)
    assert type(x.to_output(like=pa.record_batch({"a": [0]}))) is pa.RecordBatch
    assert type(x[:, 0].to_output(like=pa.chunked_array([[0]]))) is pa.ChunkedArray
    assert type(x.to_output(like=[1])) is np.ndarray


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"like": "pandas"}, "pass kind"),
        ({"kind": "pandas", "columns": "name"}, "in a list"),
        ({"kind": "polars", "columns": ["a", "b"]}, "2 names"),
    ],
)
def test_misplaced_output_options(options, message):
    pytest.importorskip(options.get("kind", "pandas"))
    with pytest.raises((TypeError, ValueError), match=message):
        ml.MLArray([1, 2]).to_output(**options)


@pytest.mark.parametrize("values", [[7, None, 3, 7], [True, None, False], [2.0, None, -1.0]])
def test_polars_labels_beside_nulls_keep_their_values(values):
    codes, distinct = BY_KIND["polars"].factorize(pl.Series(values))
    assert [None if code < 0 else distinct[code] for code in codes] == values
