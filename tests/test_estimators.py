"""The example estimators, alone and in composition. MLARRAY_DEVICE chooses where they run."""

import numpy as np
import pytest
from support import optional

import mlarray as ml
from mlarray.testing import check_interchange

pd = optional("pandas")
pl = optional("polars")
pytest.importorskip("sklearn")

from estimators import GaussianNB, Ridge, Standardizer
from sklearn import datasets, linear_model, naive_bayes, preprocessing
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

OURS = Ridge(), GaussianNB(), Standardizer()
THEIRS = linear_model.Ridge(), naive_bayes.GaussianNB(), preprocessing.StandardScaler()


@estimator_checks.parametrize_with_checks(OURS)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", OURS, ids=str)
def test_feature_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(str(estimator), estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_names_out(check):
    getattr(estimator_checks, check)("Standardizer", Standardizer())


@pytest.fixture(params=["numpy", "pandas", "polars"])
def load(request):
    def loader(name):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        X, y = X.sample(frac=1, random_state=0), y.sample(frac=1, random_state=0)
        if name == "wine":
            y = y.map({0: "barolo", 1: "grignolino", 2: "barbera"})
        if request.param == "polars":
            return pl.from_pandas(X), pl.from_pandas(y)
        return (X, y) if request.param == "pandas" else (X.to_numpy(), y.to_numpy())

    return loader


COMPOSITIONS = {
    "regressor": ("diabetes", "predict", lambda ridge, bayes, scale: ridge),
    "classifier": ("digits", "predict_proba", lambda ridge, bayes, scale: bayes),
    "transformer": ("wine", "transform", lambda ridge, bayes, scale: scale),
    "pipeline": ("diabetes", "predict", lambda ridge, bayes, scale: make_pipeline(scale, ridge)),
    "columns": (
        "wine",
        "predict_proba",
        lambda ridge, bayes, scale: make_pipeline(
            ColumnTransformer(
                [("one", scale, [0]), ("two", scale, [3, 1])], remainder="passthrough"
            ),
            bayes,
        ),
    ),
    "calibration": (
        "wine",
        "predict_proba",
        # Smoothed, since the logit of a probability near 1 would magnify its last bit.
        lambda ridge, bayes, scale: CalibratedClassifierCV(bayes.set_params(var_smoothing=0.1)),
    ),
    "one-vs-rest": (
        "wine",
        "predict_proba",
        lambda ridge, bayes, scale: OneVsRestClassifier(bayes),
    ),
    "stacking": (
        "wine",
        "predict_proba",
        lambda ridge, bayes, scale: StackingClassifier([("bayes", bayes)], clone(bayes)),
    ),
    "target": (
        "diabetes",
        "predict",
        lambda ridge, bayes, scale: TransformedTargetRegressor(ridge, transformer=scale),
    ),
}


@pytest.mark.parametrize(("data", "method", "compose"), COMPOSITIONS.values(), ids=COMPOSITIONS)
def test_matches_scikit_learn(load, data, method, compose):
    X, y = load(data)
    ours, theirs = [compose(*map(clone, parts)).fit(X, y) for parts in (OURS, THEIRS)]
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), 1e-5, 1e-6)
    if hasattr(theirs, "score"):
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    if hasattr(theirs, "classes_"):
        assert ours.predict(X).tolist() == theirs.predict(X).tolist()


def test_grid_search_in_other_processes(load):
    grid = {"var_smoothing": [1e-9, 1e-3]}
    ours, theirs = [
        GridSearchCV(bayes, grid, scoring="roc_auc", n_jobs=2, error_score="raise")
        .fit(*load("breast_cancer"))
        .cv_results_["mean_test_score"]
        for bayes in (OURS[1], THEIRS[1])
    ]
    np.testing.assert_allclose(ours, theirs, 1e-4, equal_nan=False)


def test_cross_validation_inside_a_reflected_fit(load):
    class SelfTuning(Ridge):
        @ml.reflect
        def fit(self, X, y):
            self.scores_ = cross_val_score(Ridge(), X, y, scoring="r2", error_score="raise")
            return super().fit(X, y)

    X, y = load("diabetes")
    with ml.using_output_type("mlarray"):
        scores = SelfTuning().fit(X, y).scores_
    np.testing.assert_allclose(scores, cross_val_score(THEIRS[0], X, y))


def test_inverse_transform_restores_the_frame():
    X = datasets.load_wine(as_frame=True).data[::-1]
    model = Standardizer()
    pd.testing.assert_frame_equal(model.inverse_transform(model.fit_transform(X)), X)


@pytest.mark.parametrize("names", [["a", "b"], [2019, 2020], [0, 1]])
@pytest.mark.filterwarnings("error")
def test_inverse_transform_refuses_moved_columns(names):
    X = pd.DataFrame([[1.0, 10.0], [2.0, 30.0], [4.0, 20.0]], columns=names)
    model = Standardizer().fit(X)
    scaled = model.transform(X)
    for same in (scaled, scaled.set_axis(names, axis=1), scaled.set_axis(["p", "q"], axis=1)):
        pd.testing.assert_frame_equal(model.inverse_transform(same), X)
    for moved in (scaled.iloc[:, ::-1], scaled.set_axis(names[::-1], axis=1)):
        with pytest.raises(ValueError, match="same order"):
            model.inverse_transform(moved)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.inverse_transform(np.ones((3, 1)))


def test_inverse_transform_is_checked_even_if_it_drops_the_names():
    class Careless(Standardizer):
        @ml.reflect
        def inverse_transform(self, X):
            return ml.check_array(X) * self.scale_ + self.mean_

    X = pd.DataFrame({"a": [1, 2], "b": [3, 5]})
    with pytest.raises(ValueError, match="same order"):
        Careless().fit(X).inverse_transform(X[["b", "a"]])


def test_small_integers_do_not_round_the_target(device):
    X = np.random.default_rng(0).integers(0, 256, (200, 3), np.uint8)
    model = Ridge(1e-9).fit(X, 1.7e9 + X @ [0.1, 0.2, 0.3])
    np.testing.assert_allclose(model.coef_, [0.1, 0.2, 0.3], 1e-6)


@pytest.mark.parametrize("estimator", OURS[:2], ids=str)
def test_rows_are_not_paired_against_their_labels(estimator):
    X, y = pd.DataFrame({"a": [1.0, 2.0, 5.0, 6.0]}), pd.Series([0, 0, 1, 1])
    model = clone(estimator).fit(X, y)
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="same row labels in another order"):
            method(X, y[::-1])


def test_score_on_device_data(device):
    X, y = datasets.load_iris(return_X_y=True)
    data = [ml.asarray(values).to_output() for values in (X, y, y + 1.0)]
    for ours, theirs in zip(OURS[:2], THEIRS):
        expected = clone(theirs).fit(X, y).score(X, y, y + 1.0)
        assert clone(ours).fit(*data[:2]).score(*data) == pytest.approx(expected)


@pytest.mark.parametrize("estimator", OURS, ids=str)
def test_interchange(device, estimator):
    check_interchange(estimator, devices=[device])


class AssumesCOrder(Standardizer):
    @ml.reflect
    def transform(self, X):
        X = ml.check_array(X)
        return ml.MLArray(ml.Buffer(X), dtype=X.dtype, shape=X.shape, order="C")


class ReturnsNumpy(Standardizer):
    def transform(self, X):
        return ml.asnumpy(super().transform(X))


class DropsTheIndex(Standardizer):
    def transform(self, X):
        result = super().transform(X)
        return result.reset_index(drop=True) if isinstance(result, pd.DataFrame) else result


class CentersInPlace(Standardizer):
    @ml.reflect
    def fit(self, X, y=None):
        X = ml.check_array(X, force_writeable=True)
        X -= X.mean(axis=0)
        return super().fit(X)


class CannotPickle(Standardizer):
    def fit(self, X, y=None):
        self.hook_ = lambda: None
        return super().fit(X)


class KeepsItsInput(Standardizer):
    def fit(self, X, y=None):
        self.first_ = ml.check_array(X)[0]
        return super().fit(X)

    @ml.reflect
    def transform(self, X):
        return ml.check_array(X) - self.first_


@pytest.mark.parametrize(
    ("broken", "complaint"),
    [
        (AssumesCOrder, "F layout.*different numbers"),
        (ReturnsNumpy, "wrong type"),
        (DropsTheIndex, "pandas.*lost the row index"),
        (CentersInPlace, "changed its input"),
        (CannotPickle, "pickling"),
        (KeepsItsInput, "after its input was edited"),
    ],
)
def test_interchange_catches(broken, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_interchange(broken(), devices=["cpu"])
