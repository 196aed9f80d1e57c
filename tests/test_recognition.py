"""Objects are taken for what they are, with their masks, names and row labels."""

import sys
from collections import UserList
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT, assert_same, run_python

import mlarray as ml
from mlarray._estimator.factorize import factorize, one_column
from mlarray._interop import registry, versions
from mlarray._interop.frames import pandas as pandas_reader
from mlarray._interop.library import LIBRARIES
from mlarray._interop.row_labels import check_row_labels

need = pytest.importorskip
NAN = np.nan
RECORDS = np.array([(1, 2.5), (3, 4.5)], [("a", "i4"), ("b", "f8")])


class Model:
    def fit(self, X):
        self.seen_ = ml.validate_data(self, X)
        return self

    def predict(self, X):
        return ml.validate_data(self, X, reset=False)


def labels_of(y):
    codes, classes = factorize(one_column(y))
    return classes[codes].tolist()


class Variable:
    """Like netCDF's: only ``__array__`` gives its values."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class MaskedTable:
    """Like astropy's: its columns have masks, which its records lack."""

    def __init__(self, records):
        self.records, self.colnames = records, list(records.dtype.names)

    def __getitem__(self, name):
        return self.records[name]

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.records)


class Stream:
    def __init__(self, source, **attributes):
        self.source = source
        vars(self).update(attributes)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.source.__arrow_c_stream__(requested_schema)


def test_masks_survive_the_array_protocol():
    variable = Variable(np.ma.masked_equal([1, -9, 2], -9))
    assert_same(ml.MLArray(variable), [1, NAN, 2])
    assert_same(ml.MLArray([variable]), [[1, NAN, 2]])
    assert_same(ml.MLArray([UserList([variable.values])]), [[[1, NAN, 2]]])
    assert_same(ml.MLArray({"a": variable}).T, [[1, NAN, 2]])
    text = Variable(np.ma.masked_equal(["a", "?"], "?"))
    for labels in (variable, text, {"y": variable}):
        with pytest.raises(ValueError, match="missing label at row 1"):
            labels_of(labels)
    with pytest.raises(ValueError, match="missing label at row 1"):
        labels_of([Variable(text.values[:1]), Variable(text.values[1:])])


def test_a_table_is_read_by_its_columns():
    table = MaskedTable(np.ma.array(RECORDS, mask=[(0, 0), (1, 0)]))
    assert_same(ml.MLArray(table), [[1, 2.5], [NAN, 4.5]])
    with pytest.raises(ValueError, match="row 1, column 'a'"):
        ml.check_array(table)


def test_a_frame_that_is_indexed_by_row():
    class Rows(Variable):
        columns = ("a", "b")

        def __getitem__(self, row):
            return self.values[row]

    assert_same(ml.MLArray(Rows(np.eye(2))), np.eye(2))


def test_a_field_called_mask_masks_nothing():
    records = np.rec.fromarrays([[True], [2.0]], names=["mask", "b"])
    assert_same(ml.MLArray(records), [[1.0, 2.0]])


@pytest.fixture(params=["__array__", "table", "h5py", "xarray", "Arrow stream"])
def named(request, tmp_path):
    """Puts records in an object that has their names."""
    if request.param == "h5py":
        with need("h5py").File(tmp_path / "records.h5", "w") as file:
            yield lambda records: file.create_dataset(str(len(file)), data=records)
    elif request.param == "xarray":
        yield lambda records: need("xarray").DataArray(
            records.tolist(), {"feature": list(records.dtype.names)}, ("sample", "feature")
        )
    elif request.param == "Arrow stream":
        yield lambda records: Stream(
            need("pyarrow").table({name: records[name].copy() for name in records.dtype.names}),
            columns=list(records.dtype.names),
        )
    else:
        yield Variable if request.param == "__array__" else MaskedTable


def test_names_are_kept(named):
    model = Model().fit(named(RECORDS))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_same(model.predict(named(RECORDS)), [[1, 2.5], [3, 4.5]])
    with pytest.raises(ValueError, match="same order"):
        model.predict(named(RECORDS[["b", "a"]].astype([("b", "f8"), ("a", "i4")])))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_with_reordered_columns_are_not_stacked(library):
    frame = need(library).DataFrame({"a": [1], "b": [2]})
    with pytest.raises(ValueError, match="Items 1 and 2 have the same columns in another order"):
        ml.MLArray([[[0, 0]], frame, frame[["b", "a"]]])
    renamed = need(library).DataFrame({"c": [3], "a": [4]})
    assert_same(ml.MLArray([frame, renamed, frame]), [[[1, 2]], [[3, 4]], [[1, 2]]])


def test_series_with_reordered_labels_are_refused():
    a = need("pandas").Series([1, 2, 3])
    for data in ({"a": a, "n": [0] * 3, "b": a[::-1]}, [a, a[::-1]], [[0] * 3, a, a[::-1]]):
        with pytest.raises(ValueError, match="another order.*reindex.*to_numpy"):
            ml.MLArray(data)
    assert_same(ml.MLArray({"a": a, "b": a[::-1].to_numpy()}), [[1, 3], [2, 2], [3, 1]])
    assert_same(ml.MLArray([a[:2], a[1:]]), [[1, 2], [2, 3]])
    with pytest.raises(ValueError, match="X and y"):
        check_row_labels([("X", {"a": a}), ("w", None), ("y", a[::-1])])


@pytest.mark.parametrize(
    ("first", "second", "reordered"),
    [
        ([1, "a", NAN], [NAN, 1, "a"], True),
        ([1, 1, 2], [1, 2, 1], True),
        ([(1, "a"), (2, "b")], [(2, "b"), (1, "a")], True),
        ([1.0, 2.0], [2, 1], True),
        ([1, 1, 2], [2, 2, 1], False),
        ([1, NAN], [1, NAN], False),
        ([1.0, 2.0], [1, 2], False),
        ([(1, "a"), (2, "b")], [1, 2], False),
        ([1, 2], [(1, "a"), (2, "b")], False),
        (np.array([1, 2], "M8[D]"), [2, 1], False),
        ([], [], False),
    ],
)
def test_which_row_labels_count_as_reordered(first, second, reordered):
    pd = need("pandas")
    inputs = [
        (name, pd.Series(0, pd.Index(index))) for name, index in (("X", first), ("y", second))
    ]
    if reordered:
        with pytest.raises(ValueError, match="X and y"):
            check_row_labels(inputs)
    else:
        assert check_row_labels(inputs) is None


def test_pandas_index_in_parquet_is_no_feature(tmp_path):
    frame = need("pandas").DataFrame({"a": [1.0, 2, 3, 4], "b": [5.0, 6, 7, 8]}).iloc[[0, 1, 3]]
    for indexed in (frame, frame.set_axis(list("xyz")).rename_axis("key")):
        indexed.to_parquet(tmp_path / "frame.parquet")
        table = need("pyarrow.parquet").read_table(tmp_path / "frame.parquet")
        assert table.num_columns == 3
        for data in (table, table.to_batches()[0], table.to_reader()):
            model = Model().fit(data)
            assert model.feature_names_in_.tolist() == ["a", "b"]
            assert_same(model.seen_, frame)
        assert_same(next(iter(ml.iter_batches(table.to_reader(), 5))), frame)


def test_xarray():
    xr = need("xarray")
    values = np.arange(4.0).reshape(2, 2)
    assert ml.MLArray(xr.DataArray(values), device="cpu").ptr == values.ctypes.data
    assert not hasattr(Model().fit(xr.DataArray(values)), "feature_names_in_")
    assert_same(ml.MLArray(xr.Dataset({"a": ("n", [1, 2])})), [[1], [2]])
    assert labels_of(xr.DataArray(["b", "a"])) == ["b", "a"]
    y = xr.DataArray([1, 2], {"n": [5, 6]})
    with pytest.raises(ValueError, match="another order"):
        check_row_labels([("X", y), ("y", y[::-1])])
    need("dask.array")
    with pytest.raises(TypeError, match=r"compute\(\)"):
        ml.MLArray(xr.DataArray(values).chunk())


def test_pint_and_awkward_keep_their_masks(monkeypatch):
    masked = np.ma.masked_equal([1, -9], -9)

    class Quantity:
        magnitude = masked

    class Array:
        def __init__(self, **fields):
            self.fields = fields

        def __getitem__(self, name):
            return self.fields[name]

        def to_numpy(self):
            return masked

    monkeypatch.setitem(sys.modules, "pint.facets.plain", SimpleNamespace(PlainQuantity=Quantity))
    monkeypatch.setitem(sys.modules, "awkward", SimpleNamespace(Array=Array))
    for vector in (Quantity(), Array()):
        assert_same(ml.MLArray(vector), [1, NAN])
    with pytest.raises(ValueError, match="row 1, column 'b'"):
        ml.check_array(Array(a=[1, 2], b=Array()))


def test_a_dask_graph_of_none_is_not_lazy():
    class Quantity(Variable):
        def __dask_graph__(self):
            return None

    assert_same(ml.MLArray(Quantity(np.eye(2))), np.eye(2))


@pytest.mark.parametrize("maker", ["scipy.sparse.dok_array", "sparse.COO"])
def test_sparse_matrices_are_neither_dicts_nor_arrays(maker):
    module, _, name = maker.rpartition(".")
    matrix = getattr(need(module), name)(np.eye(2))
    assert registry.library_of(type(matrix)).columns(matrix) is None
    with pytest.raises(TypeError, match="Sparse data was passed"):
        ml.MLArray(matrix)


def test_a_sequence_of_tensors_as_labels():
    column = UserList(need("torch").tensor([3, 1, 3]))  # as a Hugging Face column in torch format
    assert labels_of(column) == [3, 1, 3]
    assert_same(ml.MLArray(column), [3, 1, 3])


def test_arrow_streams():
    pa = need("pyarrow")
    assert_same(ml.MLArray(Stream(pa.chunked_array([[1], [None]]))), [1, NAN])
    assert labels_of(Stream(pa.chunked_array([["b"], ["a"]]))) == ["b", "a"]
    assert_same(ml.MLArray(Stream(pa.table({"a": [1], "b": [2]}))), [[1, 2]])
    assert registry.is_data(Stream(None))
    reader = pa.table({"a": [1]}).to_reader()
    assert ml.MLArray(reader).shape == (1, 1)
    for spent in (reader, Stream(reader)):
        with pytest.raises(ValueError, match="read only once"):
            ml.check_array(spent)


def test_errors_in_vectors_name_a_row_that_exists():
    pa = need("pyarrow")
    with pytest.raises(ValueError, match="nested lists"):
        ml.MLArray(pa.array([[[1], [2]], [[3], [4, 5]]]))
    rows = [None, [Decimal(1), Decimal(2)], [Decimal(3), Decimal("0.5")]]
    with pytest.raises(ValueError, match="fraction at row 2, column 'v'"):
        ml.MLArray(pa.table({"v": rows}), dtype="i8")


def test_pandas_is_read_publicly_if_its_internals_change(monkeypatch):
    pd = need("pandas")
    assert pandas_reader._knows_internals()
    # As if blocks were stored the other way round.
    monkeypatch.setattr(pandas_reader, "shared", lambda values, _: ml.MLArray(values.T)._view)
    pandas_reader._knows_internals.cache_clear()
    try:
        assert_same(ml.MLArray(pd.DataFrame([[1, 2], [3, 4]])), [[1, 2], [3, 4]])
        assert_same(ml.MLArray(pd.array([True, None])), [1, NAN])
    finally:
        pandas_reader._knows_internals.cache_clear()


def test_an_old_library_is_refused_by_name():
    need("polars")
    code = """
        import polars as pl, mlarray as ml
        pl.__version__ = "0.20.31"
        for use in (lambda: ml.MLArray(pl.Series([1])), lambda: ml.ones(1).to_output("polars")):
            try:
                use()
            except ImportError as error:
                print(error)
    """
    message = "mlarray needs polars 1.0 or later, but 0.20.31 is installed. Upgrade it."
    assert run_python(code).splitlines() == [message] * 2


@pytest.mark.parametrize("version", ["2.10.0", "2.4.0a0+git12", "2.4.1+cpu", "3.dev0", "0+unknown"])
def test_versions_that_pass_a_floor(monkeypatch, version):
    monkeypatch.setattr(np, "__version__", version)
    assert versions.require.__wrapped__("numpy", "2.4") is None


def test_the_floors_are_documented_and_pinned():
    page = (ROOT / "docs/inputs.md").read_text().lower()
    lines = (ROOT / "ci/floors.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    for module, floor in {library.floor for library in LIBRARIES} - {None}:
        assert f"{module} {floor}" in page
        if module not in ("cudf", "cupy", "dpnp", "torch"):  # which need a device, or gigabytes
            assert pins[module] in (floor, f"{floor}.0", f"{floor}.0.0")
