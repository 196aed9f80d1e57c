"""check_array, validate_data and labels."""

import numpy as np
import pytest
from support import assert_same, optional, run_python

import mlarray as ml

pd = optional("pandas")
pl = optional("polars")
pa = optional("pyarrow")
sklearn = optional("sklearn")

X = np.arange(6, dtype="f4").reshape(3, 2)


class Model:
    pass


def test_defaults_share_clean_data():
    for clean in (X, X.T):
        assert ml.check_array(clean).ptr == X.ctypes.data
    assert ml.check_array(X, copy=True).ptr != X.ctypes.data
    assert ml.check_array(X[::2]).c_contiguous
    assert ml.check_array([[1]], dtype="numeric").dtype == "int64"
    assert ml.check_array(memoryview(X)).dtype == "float32"
    assert ml.check_array([[1j]], dtype="complex64").dtype == "complex64"
    assert ml.check_array(X[None], allow_nd=True).ndim == 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X[0], {}, "Reshape your data"),
        (1.0, {}, "scalar array"),
        (X[None], {}, "dim 3"),
        (X[:0], {}, r"0 sample\(s\)"),
        (X, {"ensure_min_features": 3, "estimator": Model()}, "minimum of 3 is required by Model"),
        (X * 1j, {}, "Complex data not supported"),
        (X - 1, {"ensure_non_negative": True}, "Negative values in data"),
        (X + np.inf, {"ensure_all_finite": "allow-nan"}, "infinity"),
        ([[1e300]], {"dtype": "f4", "ensure_all_finite": False}, "range of float32"),
        ([["1"]], {"input_name": "X"}, "Input X: .* text"),
        (X, {"ensure_all_finite": "yes"}, "ensure_all_finite"),
    ],
)
def test_refusals(device, data, options, message):
    with pytest.raises(ValueError, match=message):
        ml.check_array(data, **options)


@pytest.mark.parametrize("rows", [1, 10_000])
def test_assume_finite(rows):
    with sklearn.config_context(assume_finite=True):
        assert np.isnan(ml.check_array(np.full((rows, 2), np.nan)).sum().item())


@pytest.mark.parametrize("accepted", [1, 2.5, Model(), [], ["bsr"]])
def test_a_bad_accept_sparse_is_named(accepted):
    with pytest.raises(ValueError, match="accept_sparse must be"):
        ml.check_array(pytest.importorskip("scipy.sparse").csr_array(X), accepted)


def test_a_frame_of_sparse_columns_stays_sparse_where_allowed():
    frame = pd.DataFrame(X, columns=["a", "b"]).astype(pd.SparseDtype("f4", 0))
    model = Model()
    matrix = ml.validate_data(model, frame, accept_sparse="csc")
    assert (matrix.format, matrix.nnz, list(model.feature_names_in_)) == ("csc", 5, ["a", "b"])
    assert_same(matrix.toarray(), X)
    assert_same(ml.check_array(frame), X)


def test_one_result_for_each_input(device):
    model = Model()
    assert ml.validate_data(model, X).device == device
    _, y, weights = ml.validate_data(model, X, pd.Series([1, 2, 3]), sample_weight=2)
    assert_same(y, np.array([1, 2, 3], "f4"))
    assert_same(weights, np.full(3, 2, "f4"))
    assert ml.validate_data(model, X, None, sample_weight=None)[1:] == (None, None)
    assert ml.validate_data(model, X, [1, 2, 3], dtype="i4")[1].dtype == "f8"
    assert ml.validate_data(model, X, X, multi_output=True, y_dtype="i1")[1].dtype == "i1"
    with ml.using_device("cpu"):
        assert ml.validate_data(model, ml.MLArray(X), reset=False).device == device


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, 2]}, "inconsistent numbers of samples"),
        ({"y": X}, "y should be a 1d array"),
        ({"y": X, "labels": True}, "y should be a 1d array"),
        ({"y": [1, None, 3]}, "Input y contains NaN.* row 1"),
        ({"y": None, "labels": True}, "requires y"),
        ({"sample_weight": X}, "one dimension"),
        ({"sample_weight": [0, 0, 0]}, "weight is zero"),
        ({"y": [1, 1, 1], "labels": True, "classes": [[1, 2]]}, "classes must be flat"),
        ({"y": [1, 2, 3], "labels": True, "classes": [1, 2]}, "unseen label.* row 2"),
    ],
)
def test_bad_input_records_nothing(options, message):
    model = Model()
    with pytest.raises(ValueError, match=message):
        ml.validate_data(model, X, **options)
    assert not vars(model)


@pytest.mark.parametrize(
    "frame",
    [
        lambda names: pd.DataFrame(X, columns=names),
        lambda names: pd.DataFrame(X, columns=list(map(ord, names))),
        lambda names: pd.DataFrame(X, columns=[ord(name) - 97 for name in names]),
        lambda names: pd.DataFrame(X, columns=pd.MultiIndex.from_arrays([["x", "x"], names])),
        lambda names: pl.from_numpy(X, names),
        lambda names: pa.record_batch(list(X.T), names),
        lambda names: pl.from_numpy(X, names).to_struct(),
        lambda names: pa.record_batch(list(X.T), names).to_struct_array(),
        lambda names: pa.table(list(X.T), names).to_reader(),
        lambda names: dict(zip(names, X.T)),
        lambda names: np.rec.fromarrays(X.T, names=names),
    ],
)
def test_reordered_columns_are_refused(frame):
    model = Model()
    ml.validate_data(model, frame(["a", "b"]))
    assert_same(ml.validate_data(model, frame(["a", "b"]), reset=False), X)
    with pytest.raises(ValueError, match="same order"):
        ml.validate_data(model, frame(["b", "a"]), reset=False)


def test_names_are_forgotten_at_a_new_fit():
    model, df = Model(), pd.DataFrame(X, columns=["a", "b"])
    ml.validate_data(model, df)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        ml.validate_data(model, X, reset=False)
    ml.validate_data(model, X)
    with pytest.warns(UserWarning, match="fitted without"):
        ml.validate_data(model, df, reset=False)


TEXT = ["b", "a", "b"]


def in_128_bits(y):
    return pl.Series(y, dtype=getattr(pl, "Int128", None) or pytest.skip("needs a newer polars"))


@pytest.mark.parametrize("copies", [1, 20_000])
@pytest.mark.parametrize(
    ("labels", "container", "dtype"),
    [
        (TEXT, list, "U1"),
        (TEXT, np.array, "U1"),
        (TEXT, lambda y: np.array(y, object), object),
        (TEXT, lambda y: np.array(y, np.dtypes.StringDType()), np.dtypes.StringDType()),
        (TEXT, lambda y: pd.Series(y), object),
        (TEXT, lambda y: pd.Categorical(y, ["unused", "b", "a"]), object),
        (TEXT, lambda y: pl.Series(y), object),
        (TEXT, lambda y: pl.Series(y, dtype=pl.Categorical), object),
        (TEXT, lambda y: pa.array(y), object),
        (TEXT, lambda y: pa.chunked_array([y[:1], y[1:]]).dictionary_encode(), object),
        (TEXT, lambda y: pytest.importorskip("pyarrow.compute").run_end_encode(y), object),
        (["a\0", "a", "a\0"], list, object),
        ([2, 1, 2], lambda y: np.array(y, ">i4"), "i4"),
        ([2**70, 1, 2**70], in_128_bits, object),
        ([True, False, True], np.array, bool),
        ([7, -7, 7], lambda y: pd.Series(y, dtype="Int64"), "i8"),
        ([127, -128, 127], lambda y: np.array(y, "i1"), "i1"),
        ([2**53 + 1, 2**53, 2**53 + 1], list, "i8"),
        ([2**53 + 1, 0, 2**53 + 1], lambda y: pl.Series(y), "i8"),
        ([2**64 - 1, 2**64 - 2, 2**64 - 1], lambda y: np.array(y, "u8"), "u8"),
        ([2**63 + 1, -1, 2**63 + 1], list, object),
        ([2.0, 1.0, 2.0], lambda y: ml.asarray(y, dtype="f4"), "f4"),
    ],
)
def test_labels_keep_their_type(device, labels, container, dtype, copies):
    model, rows = Model(), np.zeros((3 * copies, 1))
    _, codes = ml.validate_data(model, rows, container(labels * copies), labels=True)
    assert (codes.tolist(), codes.device) == ([1, 0, 1] * copies, device)
    assert (model.classes_.tolist(), model.classes_.dtype) == (labels[1::-1], dtype)
    predicted = ml.Labels(codes, model.classes_)
    assert predicted.decode().tolist() == labels * copies
    assert predicted.equals(container(labels * copies)).all()


@pytest.mark.parametrize("dtype", ["i8", "f8", "U12", object])
def test_many_and_rare_labels(dtype):
    rng = np.random.default_rng(0)
    for count in (5, 300, 50_000):
        y = rng.integers(0, count, 200_000) * 10**7
        y[77] = -1
        y, model = y.astype(dtype), Model()
        _, codes = ml.validate_data(model, np.zeros((len(y), 1)), y, labels=True)
        classes, expected = np.unique(y, return_inverse=True)
        assert (model.classes_.tolist(), codes.tolist()) == (classes.tolist(), expected.tolist())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b"], "missing label at row 1"),
        (["a", np.nan, "b"], "missing label at row 1"),
        (np.array([1, np.nan, 2]), "missing label at row 1"),
        (np.ma.masked_equal([1, 0, 2], 0), "missing label at row 1"),
        (lambda: pd.Series([1, None, 2], dtype="Int64"), "missing label at row 1"),
        (lambda: pd.Series(["a", pd.NA, "b"], dtype=object), "missing label at row 1"),
        (lambda: pd.Categorical(["a", None, "b"]), "missing label at row 1"),
        (lambda: pl.Series([1, None, 2]), "missing label at row 1"),
        (lambda: pl.Series(["a", None, "b"]), "missing label at row 1"),
        (lambda: pa.array(["a", None, "b"]).dictionary_encode("encode"), "missing label at row 1"),
        ([1, np.ma.masked, 2], "missing label at row 1"),
        ([object(), object(), object()], "cannot be sorted"),
        ([1, 1j, 2], "Complex data"),
        (lambda: pa.array([[1], [2], [3]]), "one label per row"),
        (lambda: pl.Series([[1, 2]] * 3, dtype=pl.Array(pl.Int8, 2)), "one label per row"),
        ([1, "1", 2], "mixes numbers and strings"),
        ([1, 1.5, 2], "continuous.* row 1"),
        ([1, np.inf, 2], "infinity at row 1"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        ml.validate_data(Model(), X, y() if callable(y) else y, labels=True)


def test_partial_fit_and_several_outputs():
    model = Model()
    _, codes = ml.validate_data(model, X, TEXT, labels=True, classes=["c", "b", "a"])
    assert (codes.tolist(), model.classes_.tolist()) == ([1, 0, 1], ["a", "b", "c"])
    assert ml.validate_data(model, X, list("cca"), labels=True, reset=False)[1].tolist() == [
        2,
        2,
        0,
    ]
    with pytest.raises(ValueError, match="unseen"):
        ml.validate_data(model, X, list("abz"), labels=True, reset=False)
    assert ml.Labels(codes, model.classes_).equals(list("bzz")).tolist() == [True, False, False]
    with pytest.raises(IndexError):
        ml.Labels([-1], model.classes_).decode()
    y = pd.DataFrame({"p": [5, 6, 5], "q": [9, 8, 7]})
    _, codes = ml.validate_data(model, X, y, labels=True, multi_output=True)
    assert_same(ml.Labels(codes, model.classes_).decode(), y)


def test_equal_tensors_are_one_label():
    items = list(pytest.importorskip("torch").tensor([5, 5, 3]))
    assert ml.validate_data(Model(), X, items, labels=True)[1].tolist() == [1, 1, 0]
    with pytest.raises(ValueError, match="one label per row"):
        ml.validate_data(Model(), X, np.fromiter(items, object), labels=True)


@pytest.mark.parametrize(
    "frame",
    [
        dict,
        lambda y: pl.DataFrame(y),
        lambda y: pa.table(y),
        lambda y: pd.DataFrame(y).set_axis(["p", "p"], axis=1),
    ],
)
def test_each_output_keeps_its_own_type(frame):
    model, y = Model(), frame({"p": TEXT, "q": [9, 8, 7]})
    _, codes = ml.validate_data(model, X, y, labels=True, multi_output=True)
    assert ml.Labels(codes, model.classes_).decode().tolist() == [["b", 9], ["a", 8], ["b", 7]]
    with pytest.raises(ValueError, match="2 outputs"):
        ml.Labels(codes[:2, 0], model.classes_)


def test_classes_are_taken_as_they_are(device):
    for classes in (["a", 1], [2**63 + 1, -1]):
        assert ml.Labels([0, 1], classes).decode().tolist() == classes
    assert_same(ml.Labels([1, 0], ml.asarray([4, 5]).to_output()).decode(), [5, 4])


def test_works_without_scikit_learn():
    code = """
        import sys, warnings
        sys.modules["sklearn"] = None
        import mlarray as ml

        class Model: ...

        try:
            ml.validate_data(Model(), [[1]], reset=False)
        except ValueError as error:
            print(type(error).__name__)
        with warnings.catch_warnings(record=True) as caught:
            ml.validate_data(Model(), [[1]], [[1]])
        print(caught[0].category.__name__)
    """
    assert run_python(code).split() == ["NotFittedError", "DataConversionWarning"]
