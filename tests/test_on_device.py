"""scikit-learn's estimators, and those built on mlarray, through OnDevice."""

import os
import pickle

import cuda_stand_in
import numpy as np
import pytest
from support import assert_same, optional, run_python

import mlarray as ml
from mlarray.testing import containers

pd = optional("pandas")
sklearn = pytest.importorskip("sklearn")

import estimators as ours
import joblib
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import has_fit_parameter

from mlarray.sklearn import OnDevice

CODES = np.arange(300) % 3
X = np.random.default_rng(0).random((300, 4)) + CODES[:, None] * [0.3, 0.1, 0, 0.4]
LABELS = np.array(["plum", "fig", "pear"])[CODES]
WEIGHTS = 1.0 + CODES * 3
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform")


def three_steps():
    return make_pipeline(StandardScaler(), PCA(3), LogisticRegression(tol=1e-9))


def frame():
    return pd.DataFrame(X, np.arange(300)[::-1] * 2, list("abcd"))


def assert_close(actual, expected):
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
    else:
        assert_same(actual, expected)


def assert_agree(model, plain):
    for method in METHODS:
        assert hasattr(model, method) == hasattr(plain, method)
        if hasattr(plain, method):
            assert_close(getattr(model, method)(X), getattr(plain, method)(X))


def large_transfers(copies):
    moves = [copy for copy in copies if copy.source != copy.target and copy.nbytes >= len(X)]
    return [("down" if copy.target == "cpu" else "up", copy.nbytes) for copy in moves]


ESTIMATORS = {
    "standard": StandardScaler(),
    "min-max": MinMaxScaler(),
    "max-abs": MaxAbsScaler(),
    "pca": PCA(2),
    "lda": LinearDiscriminantAnalysis(),
    "bayes": GaussianNB(priors=np.array([0.5, 0.3, 0.2])),
    "ridge": Ridge(solver="svd"),
    "ridge-classifier": RidgeClassifier(solver="svd"),
    "logistic": LogisticRegression(tol=1e-9, class_weight={"plum": 5}),
    "pipeline": three_steps(),
    "union": make_union(PCA(1), FunctionTransformer(np.log1p)),
    "search": GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 9]}, cv=2),
    "ours": make_pipeline(ours.Standardizer(), ours.GaussianNB()),
    "mixed": make_pipeline(ours.Standardizer(), PCA(2), "passthrough", ours.Ridge()),
}


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
@pytest.mark.filterwarnings("error")
def test_equals_plain_scikit_learn_wherever_it_is_moved(device, estimator):
    y = X @ [1, 2, 3, 4] if is_regressor(estimator) else LABELS
    with ml.using_device("cpu"):
        plain, on_host = clone(estimator).fit(X, y), OnDevice(estimator).fit(X, y)
    model = OnDevice(estimator).fit(X, y)
    moved, back = ml.to_device(on_host, device), ml.to_device(model, "cpu")
    for one, home in [(model, device), (moved, device), (back, "cpu"), (on_host, "cpu")]:
        assert one.device_ == home
        assert_agree(one, plain)
        if hasattr(plain, "score"):
            assert one.score(X, y) == pytest.approx(plain.score(X, y))
        if is_classifier(plain):
            assert_same(one.classes_, plain.classes_)


@pytest.mark.parametrize("name", ["pipeline", "ours", "mixed"])
def test_one_upload_and_no_return_between_steps(accelerator, name):
    model, column = OnDevice(ESTIMATORS[name]), 4 * len(X)
    with ml.trace_copies() as copies:
        model.fit(frame(), LABELS if is_classifier(model) else CODES.astype("f4"))
    assert sorted(large_transfers(copies)) == [("up", column), ("up", X.nbytes)]
    with ml.trace_copies() as copies:
        model.predict(frame())
    upload, (direction, nbytes) = large_transfers(copies)
    assert (upload, direction) == (("up", X.nbytes), "down")
    assert nbytes <= 2 * column


def test_the_device_sees_only_the_two_transfers(stand_in):
    """These counts include what CuPy copies by itself, which no trace shows."""
    model = OnDevice(three_steps()).fit(X, LABELS)
    on_device = ml.asarray(X)

    def copies(call):
        with stand_in.counting() as counts:
            call()
        return counts["copies"]

    with sklearn.config_context(array_api_dispatch=True):
        bare = copies(lambda: model.estimator_.predict_proba(on_device))
    assert copies(lambda: model.predict_proba(on_device)) == bare
    assert copies(lambda: model.predict_proba(X)) == bare + 2


def test_moving_transfers_each_array_once(accelerator):
    model = OnDevice(StandardScaler(), "cpu").fit(X)
    with ml.trace_copies() as copies:
        moved = ml.to_device(model, accelerator)
    assert [(copy.nbytes, copy.target) for copy in copies] == [(32, accelerator)] * 3
    assert (model.device, moved.device) == ("cpu", accelerator)
    assert type(model.estimator_.mean_) is np.ndarray
    assert type(ml.to_device(moved, "cpu").estimator_.mean_) is np.ndarray


class WithAHostHelper(ours.Standardizer):
    @ml.reflect
    def fit(self, X, y=None):
        self.helper_ = StandardScaler().fit(ml.asnumpy(X))
        return super().fit(X)


def test_moving_leaves_the_helpers_of_a_step_built_on_mlarray(accelerator):
    moved = ml.to_device(OnDevice(WithAHostHelper(), "cpu").fit(X), accelerator)
    assert type(moved.estimator_.helper_.mean_) is np.ndarray


def test_every_container_comes_back_as_it_came(device):
    expected = LinearDiscriminantAnalysis().fit(X, CODES)
    for container in containers(dict.fromkeys(["cpu", device])):
        data = container.wrap(X)
        model = OnDevice(LinearDiscriminantAnalysis(), device).fit(data, container.wrap(CODES))
        result = model.transform(data)
        assert (type(result), model.device_) == (type(data), device)
        assert_close(container.unwrap(result), expected.transform(X))
        assert_same(ml.asnumpy(model.predict(data)), expected.predict(X))


def test_frames_keep_their_index_and_names(device):
    data = frame()
    model = OnDevice(make_pipeline(StandardScaler(), PCA()))
    result = model.fit_transform(data)
    assert result.index.equals(data.index)
    assert list(result) == list(model.get_feature_names_out()) == [f"pca{n}" for n in range(4)]
    pd.testing.assert_frame_equal(model.inverse_transform(result), data)
    pd.testing.assert_frame_equal(OnDevice(MinMaxScaler()).fit_transform(data) * 0, data * 0)
    for method, moved in [(model.transform, data), (model.inverse_transform, result)]:
        with pytest.raises(ValueError, match="same order"):
            method(moved.iloc[:, ::-1])
    labels = pd.Series(LABELS, data.index)
    classifier = OnDevice(GaussianNB()).fit(data, labels)
    with ml.using_output_type("input"):
        assert classifier.predict(data).index.equals(data.index)
    with pytest.raises(ValueError, match="same row labels in another order"):
        classifier.fit(data, labels[::-1])


def test_frames_are_made_only_at_the_end(device):
    pipeline = make_pipeline(StandardScaler(), PCA(2)).set_output(transform="pandas")
    model = OnDevice(pipeline).set_output(transform="pandas")
    with sklearn.config_context(transform_output="pandas"), ml.trace_copies() as copies:
        result = model.fit_transform(X)
    pd.testing.assert_frame_equal(result, pipeline.fit_transform(X))
    expected = [] if device == "cpu" else [("up", X.nbytes), ("down", X.nbytes // 2)]
    assert large_transfers(copies) == expected


def test_a_step_without_names_still_gives_a_frame(device):
    class Nameless(TransformerMixin, BaseEstimator):
        @ml.reflect
        def fit(self, X, y=None):
            self.classes_seen_ = ml.encode_labels(X)[1]
            return self

        @ml.reflect
        def transform(self, X):
            return ml.encode_labels(X, classes=self.classes_seen_)[0]

    text = pd.DataFrame({"fruit": ["fig", "plum", "fig"]}, [7, 3, 5])
    result = OnDevice(make_pipeline(Nameless(), MaxAbsScaler())).fit_transform(text)
    assert result.iloc[:, 0].to_dict() == {7: 0.0, 3: 1.0, 5: 0.0}


KINDS_OF_LABELS = {
    "list": lambda: LABELS.tolist(),
    "digits": lambda: np.array(["10", "2", "1"], object)[CODES],
    "categorical": lambda: pd.Series(LABELS, dtype="category"),
    "polars": lambda: optional("polars").Series(LABELS),
    "arrow": lambda: optional("pyarrow").array(LABELS),
    "dates": lambda: np.datetime64("2020-01-01") + CODES,
    "integers": lambda: np.array([7, -1, 2], "i2")[CODES],
    "booleans": lambda: CODES > 0,
}


@pytest.mark.parametrize("make", KINDS_OF_LABELS.values(), ids=KINDS_OF_LABELS)
def test_labels_come_back_as_they_were(device, make):
    classes, codes = np.unique(np.asarray(make()), return_inverse=True)
    model = OnDevice(GaussianNB()).fit(X, make())
    assert model.classes_.tolist() == classes.tolist()
    plain = GaussianNB().fit(X, codes)
    assert model.predict(X).tolist() == classes[plain.predict(X)].tolist()
    assert model.score(X, make()) == pytest.approx(plain.score(X, codes))


def test_parameters_that_name_numeric_labels(device):
    y = np.array([2, 1, 5])[CODES]
    plain = LogisticRegression(tol=1e-9, class_weight={1: 9, 2: 1, 5: 1})
    assert_agree(OnDevice(plain).fit(X, y), plain.fit(X, y))


def test_unseen_and_missing_labels(device):
    model, plain = OnDevice(GaussianNB()).fit(X, LABELS), GaussianNB().fit(X, LABELS)
    unseen = np.where(CODES == 1, "kiwi", LABELS)
    assert model.score(X, unseen, WEIGHTS) == pytest.approx(plain.score(X, unseen, WEIGHTS))
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="missing label at row 0"):
            method(X, [None, *LABELS[1:]])
    with pytest.raises(ValueError, match="not numbers"):
        OnDevice(Ridge()).fit(X, LABELS)


def test_weights(device):
    model = OnDevice(GaussianNB()).fit(X, LABELS, pd.Series(WEIGHTS))
    assert_agree(model, GaussianNB().fit(X, LABELS, WEIGHTS))
    weights = {"logisticregression__sample_weight": WEIGHTS.tolist()}
    model = OnDevice(three_steps()).fit(X, LABELS, **weights)
    assert_agree(model, three_steps().fit(X, LABELS, **weights))
    assert has_fit_parameter(OnDevice(GaussianNB()), "sample_weight")
    assert not has_fit_parameter(OnDevice(PCA()), "sample_weight")


def test_metadata_is_routed_as_the_estimator_asks(device):
    with sklearn.config_context(enable_metadata_routing=True):
        bayes = GaussianNB().set_fit_request(sample_weight="importance")
        model, plain = [
            make_pipeline(last).fit(X, LABELS, importance=WEIGHTS)
            for last in (OnDevice(bayes), clone(bayes))
        ]
        assert_agree(model, plain)
    assert not hasattr(OnDevice(bayes), "set_fit_request")


@pytest.mark.parametrize("y", [LABELS, CODES * 2], ids=["text", "numbers"])
def test_partial_fit(device, y):
    model, plain = OnDevice(GaussianNB()), GaussianNB()
    for rows in (slice(0, 2), slice(2, None)):
        for one in (model, plain):
            one.partial_fit(X[rows], y[rows], classes=np.unique(y), sample_weight=WEIGHTS[rows])
    assert_agree(model, plain)


def test_it_has_only_what_its_estimator_has():
    names = [*METHODS, "score", "partial_fit", "fit_transform", "fit_predict", "inverse_transform"]
    for estimator in (PCA(), Ridge(), GaussianNB(), three_steps()):
        model = OnDevice(estimator)
        assert [hasattr(model, n) for n in names] == [hasattr(estimator, n) for n in names]
        assert get_tags(model).estimator_type == get_tags(estimator).estimator_type
        assert not hasattr(model, "classes_")
    with pytest.raises(NotFittedError, match="OnDevice"):
        model.predict(X)


def test_parameters_clones_and_pickles(device):
    pipeline = three_steps()
    model = OnDevice(pipeline).set_params(estimator__pca__n_components=2, device=device)
    twin = clone(model.fit(X, LABELS))
    assert twin.get_params()["estimator__pca__n_components"] == 2
    assert not hasattr(twin, "estimator_")
    assert not hasattr(pipeline[0], "mean_")
    restored = pickle.loads(pickle.dumps(model))
    assert restored.device_ == device
    assert_agree(restored, pipeline.fit(X, LABELS))


def test_steps_that_stay_on_the_host_get_names_text_and_categories():
    codes = np.arange(300) % 10
    frame = pd.DataFrame({"kind": pd.Categorical(codes), "fruit": LABELS, "size": X[:, 0]})
    target = codes % 2 + CODES
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["fruit"]), remainder="passthrough"
    ).set_output(transform="pandas")
    trees = HistGradientBoostingRegressor(max_iter=3, max_depth=2)
    for estimator, data in [
        (trees, frame[["kind", "size"]]),
        (make_pipeline(encoder, trees), frame),
    ]:
        expected = clone(estimator).fit(data, target).predict(data)
        assert_same(OnDevice(estimator, "cpu").fit(data, target).predict(data), expected)
    text = LABELS[:, None]
    assert OnDevice(OneHotEncoder(), "cpu").fit_transform(text).shape == (300, 3)


def test_a_failed_fit_changes_nothing(device):
    model = OnDevice(GaussianNB()).fit(X, LABELS)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(frame().iloc[:, :2] * np.nan, CODES)
    assert_agree(model, GaussianNB().fit(X, LABELS))


def test_sparse_data_stays_on_the_host_unless_a_device_is_named(accelerator):
    matrix = sparse.csr_array(X)
    model = OnDevice(MaxAbsScaler()).fit(matrix)
    assert model.device_ == "cpu"
    assert_close(model.transform(matrix).toarray(), MaxAbsScaler().fit_transform(X))
    with pytest.raises(TypeError, match="dense data is required"):
        OnDevice(MaxAbsScaler(), accelerator).fit(matrix)


def where_it_ran(model, X, y):
    with ml.using_output_type("mlarray"):
        return float(model.predict_proba(X).device != "cpu")


@pytest.mark.filterwarnings("ignore:A worker stopped")  # loky takes a runtime's memory for a leak
def test_workers_get_the_default_device(device):
    # Other processes would not have the stand-in, and on the host would show no more than threads.
    has_processes = device.kind == "sycl" or (device != "cpu" and not cuda_stand_in.is_installed())
    workers = "loky" if has_processes else "threading"
    with ml.using_device("cpu"):
        model, grid = OnDevice(GaussianNB()), {"estimator__var_smoothing": [1e-9, 1.0]}
    with joblib.parallel_config(workers):
        search = GridSearchCV(model, grid, scoring=where_it_ran, n_jobs=2).fit(X, LABELS)
        folds = cross_validate(model, X, LABELS, scoring=where_it_ran, cv=12, n_jobs=2)
    scores = [*search.cv_results_["mean_test_score"], *folds["test_score"]]
    assert set(scores) == {device != "cpu"}
    with ml.using_device("cpu"):
        assert clone(search.best_estimator_).fit(X, LABELS).device_ == "cpu"


def test_a_search_inside_with_workers(device):
    search = GridSearchCV(three_steps(), {"pca__n_components": [1, 3]}, cv=2, n_jobs=2)
    with joblib.parallel_config("threading"):
        assert_agree(OnDevice(search).fit(X, LABELS), search.fit(X, LABELS))


def test_it_opens_on_a_machine_without_the_device(accelerator, tmp_path):
    model = OnDevice(three_steps(), str(accelerator)).fit(X, LABELS)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X, model.predict(X))))
    code = f"""
        import pickle, sys
        sys.modules.update(cupy=None, dpctl=None)
        with open({str(tmp_path / "model")!r}, "rb") as file:
            model, X, expected = pickle.load(file)
        print(model.device_, type(model.estimator_[0].mean_), all(model.predict(X) == expected))
    """
    with ml.using_device("cpu"):
        assert run_python(code, SCIPY_ARRAY_API=None) == "cpu <class 'numpy.ndarray'> True"


@pytest.mark.parametrize(
    ("estimator", "culprit"),
    [
        (make_pipeline(PCA(), RandomForestClassifier(2)), "RandomForestClassifier"),
        (LogisticRegression(solver="newton-cg"), "LogisticRegression"),
        (LinearDiscriminantAnalysis(solver="lsqr"), "LinearDiscriminantAnalysis"),
        (
            GridSearchCV(make_pipeline(GaussianNB()), {"gaussiannb": [RandomForestClassifier(2)]}),
            "RandomForestClassifier",
        ),
    ],
)
def test_an_estimator_that_cannot_run_there(accelerator, estimator, culprit):
    complaint = f"^{culprit} cannot run on {accelerator}.*device='cpu'"
    with pytest.raises(TypeError, match=complaint), ml.trace_copies() as copies:
        OnDevice(estimator).fit(X, LABELS)
    assert not copies
    on_host = OnDevice(estimator, "cpu").fit(X, LABELS)
    with pytest.raises(TypeError, match=complaint):
        ml.to_device(on_host, accelerator)


def test_scipys_setting_is_needed_only_for_scikit_learn_on_a_device(accelerator, monkeypatch):
    monkeypatch.delitem(os.environ, "SCIPY_ARRAY_API")
    with pytest.raises(RuntimeError, match="SCIPY_ARRAY_API=1 before"):
        OnDevice(three_steps()).fit(X, LABELS)
    assert OnDevice(three_steps(), "cpu").fit(X, LABELS).score(X, LABELS) > 0.5
    assert OnDevice(ESTIMATORS["ours"]).fit(X, LABELS).score(X, LABELS) > 0.5


def test_importing_mlarray_does_not_import_scikit_learn():
    code = """
        import sys, mlarray as ml
        print("sklearn" in sys.modules, ml.sklearn.OnDevice.__name__)
    """
    assert run_python(code) == "False OnDevice"


CHECKED = [GaussianNB(), Ridge(), make_pipeline(ours.Standardizer(), PCA())]


@pytest.mark.parametrize("estimator", CHECKED, ids=lambda one: type(one).__name__)
@pytest.mark.filterwarnings("ignore:divide by zero")  # for a class with no weight
@pytest.mark.filterwarnings("ignore:Using Array API dispatch")  # Ridge changes its solver
@pytest.mark.filterwarnings("ignore:An ill-conditioned matrix")
def test_check_estimator(device, estimator):
    estimator_checks.check_estimator(OnDevice(estimator, str(device)), on_skip=None)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_checks_of_names(device, check):
    getattr(estimator_checks, check)("OnDevice", OnDevice(StandardScaler()))
