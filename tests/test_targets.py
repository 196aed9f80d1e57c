"""The inputs that go with X: targets, labels and weights."""

from datetime import date, datetime

import numpy as np
import pytest
from support import assert_same, optional

import mlarray as ml

pd, pl, pa = map(optional, ["pandas", "polars", "pyarrow"])

X = np.arange(6, dtype="f4").reshape(3, 2)
PIXELS = X.astype("u1")


class Model:
    pass


@pytest.mark.parametrize(
    ("data", "others", "dtype"),
    [
        (PIXELS, {}, "f4"),
        (PIXELS, {"y": X[:, 0]}, "f4"),
        (PIXELS, {"y": [0.1, 0.2, 0.3]}, "f8"),
        (PIXELS, {"y": np.ones(3, np.longdouble)}, "f8"),
        (PIXELS > 1, {"y": np.array([1, 2, 2**24 + 1], "i4")}, "f8"),
        (PIXELS, {"sample_weight": [1, 1, 1e-60]}, "f8"),
        (PIXELS, {"sample_weight": 2.0}, "f4"),
        (PIXELS, {"y": [0.1, 0.2, 0.3], "dtype": "f4"}, "f4"),
        (X, {"y": [0.1, 0.2, 0.3]}, "f4"),
    ],
)
def test_one_dtype_is_chosen_for_all(device, data, others, dtype):
    results = ml.validate_data(Model(), data, **others)
    assert {result.dtype for result in (results if others else [results])} == {np.dtype(dtype)}


def test_labels_and_a_named_y_dtype_do_not_widen_x():
    for options in ({"labels": True}, {"y_dtype": "f8"}):
        assert ml.validate_data(Model(), PIXELS, [1, 2, 3], **options)[0].dtype == "f4"


@pytest.mark.parametrize("name", ["y", "sample_weight"])
@pytest.mark.parametrize(("data", "large"), [(X, 2**24 + 1), (PIXELS, 2**53 + 1)])
@pytest.mark.parametrize("container", [list, np.array])
def test_an_inferred_dtype_rounds_no_integer(device, name, data, large, container):
    option = "y_dtype" if name == "y" else "dtype"
    with pytest.raises(ValueError, match=f"Input {name} .* row 2 .*would round.* {option}="):
        ml.validate_data(Model(), data, **{name: container([1, 2, large])})


def test_a_named_dtype_may_round():
    _, y = ml.validate_data(Model(), X, [1, 2, 2**24 + 1], y_dtype="f4")
    assert y.tolist() == [1, 2, 2**24]
    assert ml.validate_data(Model(), X, [1, 2, 3], y_dtype="numeric")[1].dtype == "i8"


def test_a_stream_is_read_once():
    stream = pa.table({"y": [0.1, 0.2, 0.3]}).to_reader()
    _, y = ml.validate_data(Model(), PIXELS, stream, multi_output=True)
    assert y.tolist() == [[0.1], [0.2], [0.3]]


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_several_outputs_take_the_order(device, order, labels):
    given = X.copy("F" if order == "C" else "C")
    results = ml.validate_data(Model(), given, given, multi_output=True, order=order, labels=labels)
    assert [result.order for result in results] == [order, order]


def test_row_labels_in_another_order_are_refused():
    frame, values = pd.DataFrame(X), pd.Series([1, 2, 3])
    for check in (
        lambda other: ml.validate_data(Model(), frame, other),
        lambda other: ml.validate_data(Model(), frame, other, labels=True),
        lambda other: ml.validate_data(Model(), frame, sample_weight=other),
        lambda other: ml.validate_data(Model(), X, values, sample_weight=other),
        lambda other: ml.check_sample_weight(other, frame),
        lambda other: ml.check_consistent_length(frame, other),
    ):
        check(values)
        check(values[::-1].to_numpy())
        with pytest.raises(ValueError, match="same row labels in another order"):
            check(values[::-1])


DAYS = ["2020-01-01", "2021-06-01", "2020-01-01"]


@pytest.mark.parametrize("unit", ["ns", "s", "D"])
@pytest.mark.parametrize(
    "y",
    [
        *(np.array(DAYS, f"M8[{unit}]") for unit in ("ns", "s", "M")),
        list(map(date.fromisoformat, DAYS)),
        list(map(datetime.fromisoformat, DAYS)),
    ],
)
def test_dates_are_equal_in_any_unit(unit, y):
    model, fitted = Model(), np.array(DAYS, f"M8[{unit}]")
    _, codes = ml.validate_data(model, X, fitted, labels=True)
    assert ml.Labels(codes, model.classes_).equals(y).all()
    again = ml.validate_data(model, X, y, labels=True, classes=y, reset=False)[1]
    assert again.tolist() == [0, 1, 0]


def test_times_that_differ_stay_apart():
    predicted = ml.Labels([0, 1], np.array([1, 10**9], "m8[ns]"))
    assert predicted.equals(np.array([0, 1], "m8[s]")).tolist() == [False, True]
    with pytest.raises(ValueError, match="classes' type"):
        predicted.equals([1, 10**9])


def test_check_sample_weight(device):
    assert ml.check_sample_weight(None, X) is None
    for data, dtype in ((X, "f4"), (ml.asarray(X), "f4"), (PIXELS, "f8"), ([["a"]] * 3, "f8")):
        weights = ml.check_sample_weight([1, 0, -2], data)
        assert weights.device == device
        assert_same(weights, np.array([1, 0, -2], dtype))
    assert_same(ml.check_sample_weight(2, X, dtype="i4"), np.full(3, 2, "i4"))
    assert ml.check_sample_weight(2, ml.MLArray(X, device="cpu")).device == "cpu"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "Negative values"),
        ([1, np.nan, 1], "NaN"),
        ([1, 1], "inconsistent numbers"),
        (0, "weight is zero"),
        ([1j, 1, 1], "Complex"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        ml.check_sample_weight(weights, X, ensure_non_negative=True)


@pytest.mark.parametrize("copies", [1, 10_000])
@pytest.mark.parametrize("container", ["list", "objects", "pandas", "polars", "pyarrow"])
@pytest.mark.parametrize(("low", "high", "other"), [("a", "b", "c"), (1, 2, 3)])
def test_encode_labels(device, container, low, high, other, copies):
    make = {
        "list": list,
        "objects": lambda y: np.array(y, object),
        "pandas": lambda y: pd.Series(y),
        "polars": lambda y: pl.Series(y),
        "pyarrow": lambda y: pa.array(y),
    }[container]
    y = make([other, None, low, high] * copies)
    codes, classes = ml.encode_labels(y, unknown=9)
    assert (codes.tolist(), classes.tolist()) == ([2, 9, 0, 1] * copies, [low, high, other])
    assert (codes.dtype, codes.device) == ("int32", device)
    codes, classes = ml.encode_labels(y, classes=[high, low], unknown=-1)
    assert (codes.tolist(), classes.tolist()) == ([-1, -1, 1, 0] * copies, [high, low])
    with pytest.raises(ValueError, match="Input colour contains NaN.* row 1"):
        ml.encode_labels(y, input_name="colour")


def test_fractions_are_categories_but_not_a_classifiers_labels():
    codes, classes = ml.encode_labels([9.5, 8, 9.5])
    assert (codes.tolist(), classes.tolist()) == ([1, 0, 1], [8, 9.5])
    assert ml.encode_labels([8.5, 8], classes=[8, 9], unknown=-1)[0].tolist() == [-1, 0]
    beyond_floats = np.array([2**53 + 1, 0.5, 2**53], object)
    assert ml.encode_labels(beyond_floats)[0].tolist() == [2, 0, 1]
    for y in ([1, 0.5, 1], beyond_floats):
        with pytest.raises(ValueError, match="continuous.* row 1"):
            ml.validate_data(Model(), X, y, labels=True)
        with pytest.raises(ValueError, match="continuous.* row 1"):
            ml.Labels(ml.asarray([0, 1, 0]), np.array([0, 1])).equals(y)


def test_encode_labels_by_column():
    codes, classes = ml.encode_labels({"city": ["Oslo", "Lima"], "size": [1, 5]})
    assert codes.tolist() == [[1, 0], [0, 1]]
    again, _ = ml.encode_labels([["Lima", 7], [None, 5]], classes=classes, unknown=-1)
    assert again.tolist() == [[0, -1], [-1, 1]]
    assert ml.encode_labels([None], classes=["a"], unknown=4)[0].tolist() == [4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["a"]}, "1 unseen label.* row 1"),
        ({"classes": [1, 2], "unknown": -1}, "classes' type"),
        ({"classes": ["a", "b", "a"]}, "more than once"),
        ({"classes": [["a"], ["b"]]}, "classes for 2"),
        ({"unknown": 0.5}, "unknown must be"),
    ],
)
def test_encode_labels_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        ml.encode_labels(["a", "b"], **options)


@pytest.mark.parametrize("repeats", [1, 5000])
def test_any_true_byte_is_one_class(repeats):
    codes, classes = ml.encode_labels(np.tile(np.array([0, 1, 2], "u1"), repeats).view(bool))
    assert (codes[:3].tolist(), classes.tolist()) == ([0, 1, 1], [False, True])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_long_columns_are_encoded_alike_among_threads(monkeypatch, library):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", "3")
    frame = pytest.importorskip(library).DataFrame
    expected = np.random.default_rng(0).integers(3, size=(40_000, 4))
    columns = {name: [name + str(code) for code in own] for name, own in zip("abcd", expected.T)}
    codes, classes = ml.encode_labels(frame(columns))
    assert_same(codes, expected.astype("i4"))
    assert [own.tolist() for own in classes] == [[f"{n}{i}" for i in range(3)] for n in "abcd"]
    columns["b"][-1] = columns["d"][0] = "new"
    with pytest.raises(ValueError, match="first is at row 39999"):
        ml.encode_labels(frame(columns), classes=classes)


@pytest.mark.parametrize("classes", [[0, 1, 2, 3], [0, 2, 1, 3], [0, 9, -1, 3]])
def test_integer_labels_are_their_own_codes_only_where_they_match(device, classes):
    for label in [-1, 0, 1, 2, 3, 4, 9, 2**32 + 1]:
        codes, _ = ml.encode_labels(ml.asarray([label]), classes=np.array(classes), unknown=-5)
        assert codes.tolist() == [classes.index(label) if label in classes else -5]


def test_codes_share_no_memory_with_the_labels(device):
    y = ml.asarray([1, 0], dtype="i4")
    ml.encode_labels(y, classes=[0, 1])[0][...] = 7
    assert y.tolist() == [1, 0]
