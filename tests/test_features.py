"""Column names and widths, and whether an estimator is fitted."""

import numpy as np
import pytest
from support import optional

import mlarray as ml

pd, pl, pa = map(optional, ["pandas", "polars", "pyarrow"])

X = np.arange(6.0).reshape(3, 2)


class Model:
    pass


def fit_then_use(fitted, given):
    model = Model()
    for names, reset in ((fitted, True), (given, False)):
        ml.validate_data(model, pd.DataFrame(X, columns=pd.Index(names, object)), reset=reset)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([0, 1], [2, 0]),
        ([1, 0], [0, 1]),
        ([2019, 2020], ["2020", "2019"]),
        ([2019, 2020], [2021, 2022]),
        (["a", "b"], [5, 6]),
        ([1, "1"], ["1", 1]),
        ([np.nan, 1], [1, np.nan]),
    ],
)
def test_other_names_are_refused(fitted, given):
    with pytest.raises(ValueError, match="feature names should match"):
        fit_then_use(fitted, given)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([1, 2], [0, 1]),
        ([0, 1], [7, 8]),
        ([2019, 2020], ["2019", "2020"]),
        ([1, 2], [1.0, 2.0]),
        ([float("nan"), "a"], [float("nan"), "a"]),
    ],
)
def test_the_same_names_or_none_pass(fitted, given):
    fit_then_use(fitted, given)


def test_a_default_range_beside_text_only_warns():
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        fit_then_use(["a", "b"], [0, 1])
    with pytest.warns(UserWarning, match="fitted without"):
        fit_then_use([0, 1], ["a", "b"])


def test_a_missing_name_is_a_name():
    fit_then_use([pd.NA, "a"], [pd.NA, "a"])
    with pytest.raises(ValueError, match="same order"):
        fit_then_use([pd.NA, "a"], ["a", pd.NA])


def test_read_only_properties_are_left_alone():
    class Wrapper:
        feature_names_in_ = property(lambda self: None)
        n_features_in_ = property(lambda self: 2)
        classes_ = property(lambda self: "its own")

    model = Wrapper()
    ml.validate_data(model, {"a": [1], "b": [2]}, [5], labels=True)
    assert (model.feature_names_in_, model.classes_) == (None, "its own")
    with pytest.raises(ValueError, match="same order"):
        ml.validate_data(model, {"b": [2], "a": [1]}, reset=False)


TEXT = {"city": ["Oslo", "Lima", "Oslo"], "size": [1, 2, 3]}
CONTAINERS = {
    "dict": lambda: TEXT,
    "rows": lambda: list(zip(*TEXT.values())),
    "objects": lambda: np.array(list(zip(*TEXT.values())), object),
    "records": lambda: np.rec.fromarrays(list(TEXT.values()), names=list(TEXT)),
    "pandas": lambda: pd.DataFrame(TEXT),
    "polars": lambda: pl.DataFrame(TEXT),
    "arrow": lambda: pa.table(TEXT),
    "dok": lambda: pytest.importorskip("scipy.sparse").dok_array(X),
    "mlarray": lambda: ml.asarray(X),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_features_and_lengths_need_no_conversion(make):
    model = Model()
    ml.check_features(model, make(), reset=True)
    ml.check_features(model, make(), reset=False)
    assert list(getattr(model, "feature_names_in_", TEXT)) == list(TEXT)
    with pytest.raises(ValueError, match="X has 1 features, but Model is expecting 2"):
        ml.check_features(model, [["Oslo"]], reset=False)
    ml.check_consistent_length(make(), None, list("abc"))
    with pytest.raises(ValueError, match="input 1 has 3, input 3 has 2"):
        ml.check_consistent_length(make(), None, list("ab"))


@pytest.mark.parametrize(
    ("data", "complaint"),
    [(["a", "b"], "Reshape your data"), ({"a": []}, "0 sample"), (np.ones((2, 0)), "0 feature")],
)
def test_features_are_those_of_a_table(data, complaint):
    model = Model()
    with pytest.raises(ValueError, match=complaint):
        ml.check_features(model, data, reset=True)
    assert not hasattr(model, "n_features_in_")
    ml.check_features(model, data, reset=True, ensure_2d=False)


def test_features_of_a_stream_leave_its_rows():
    model, reader = Model(), pa.table(TEXT).to_reader()
    ml.check_features(model, reader, reset=True)
    assert (list(model.feature_names_in_), reader.read_all().num_rows) == (list(TEXT), 3)


def test_what_has_no_rows_to_count():
    for single in (1.5, "text", np.float64(1)):
        with pytest.raises(TypeError, match="single value"):
            ml.check_consistent_length(single)
    reader = pa.table(TEXT).to_reader()
    with pytest.raises(TypeError, match="using them up"):
        ml.check_consistent_length(reader)
    assert reader.read_all().num_rows == 3


def test_check_is_fitted():
    by_validation, by_attribute, by_method = Model(), Model(), Model()
    ml.validate_data(by_validation, [1.0], ensure_2d=False)
    by_attribute.coef_ = by_method.coef_ = 1
    by_method.__sklearn_is_fitted__ = lambda: False
    for fitted in (by_validation, by_attribute):
        ml.check_is_fitted(fitted)
    for unfitted in (Model(), by_method):
        with pytest.raises(ValueError, match="Model instance is not fitted"):
            ml.check_is_fitted(unfitted)
    with pytest.raises(TypeError, match="is a class"):
        ml.check_is_fitted(Model)
