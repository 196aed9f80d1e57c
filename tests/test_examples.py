"""The examples give scikit-learn's results on every device."""

import numpy as np
import pytest
from support import assert_same, optional

import mlarray as ml
from mlarray.testing import check_interchange

pd = optional("pandas")
pl = optional("polars")
pq = optional("pyarrow.parquet")
sklearn = pytest.importorskip("sklearn")

from confusion import confusion_matrix
from kmeans import KMeans
from logistic import LogisticRegression
from minibatch import train
from sklearn import cluster, datasets, linear_model, metrics, neural_network, preprocessing
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import estimator_checks
from text_encoder import OrdinalEncoder

PETS = np.array(["cat", "dog", "owl"])
ESTIMATORS = KMeans(random_state=0), LogisticRegression(), OrdinalEncoder()


def blobs(rows=300, spread=3.0):
    return datasets.make_blobs(rows, 4, cluster_std=spread, random_state=0)


def broken_checks(estimator):
    if isinstance(estimator, OrdinalEncoder) and sklearn.__version__.startswith("1.6."):
        return {"check_positive_only_tag_during_fit": "it subtracts a float from its own integers"}
    return {}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=broken_checks)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_interchange(estimator):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).integers(0, 9, (60, 4)) + 3.0 * y[:, None]
    check_interchange(estimator, X, y, devices=["cpu"])


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 0), ("float32", 10_000)])
def test_kmeans(device, dtype, offset):
    X = (blobs()[0] + offset).astype(dtype)
    ours = KMeans(3, init=X[:3]).fit(X)
    theirs = cluster.KMeans(3, init=X[:3]).fit(X.astype("float64"))
    assert ours.n_iter_ == theirs.n_iter_ > 2
    assert ours.cluster_centers_.dtype == dtype
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-6)
    np.testing.assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-5)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(X), theirs.labels_)


def test_kmeans_finds_its_own_start(device):
    X, y = blobs(spread=0.1)
    first, again = (KMeans(3, random_state=0).fit_predict(X) for _ in range(2))
    assert metrics.adjusted_rand_score(y, first) == 1
    assert_same(again, first)


def test_kmeans_keeps_a_center_that_has_no_rows(device):
    model = KMeans(2, init=[[0], [100]]).fit([[1.0], [3.0]])
    assert model.cluster_centers_.tolist() == [[2], [100]]
    with pytest.raises(ValueError, match=r"init must have shape \(2, 1\)"):
        KMeans(2, init=[[0]]).fit([[1.0], [3.0]])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 2e-3)])
def test_logistic_regression(device, dtype, tolerance):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    y = PETS[y]
    ours = LogisticRegression(C=0.5).fit(X.astype(dtype), y)
    theirs = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.coef_.dtype == dtype
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=tolerance)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=tolerance)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=tolerance)
    assert_same(ours.predict(X), theirs.predict(X))
    with pytest.warns(ConvergenceWarning):
        LogisticRegression(max_iter=2).fit(X, y)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_text_encoder(device, library):
    seen = library.DataFrame({"city": ["Oslo", "Lima", "Oslo"], "size": ["S", "XL", "M"]})
    new = library.DataFrame({"city": ["Lima", "Rome", None], "size": ["M", "S", "XL"]})
    ours = OrdinalEncoder(unknown_value=-1).fit(seen)
    theirs = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    codes = ours.transform(new)
    assert type(codes) is type(new) and list(codes.columns) == ["city", "size"]
    np.testing.assert_array_equal(codes, theirs.fit(seen).transform(new))
    assert list(map(list, ours.categories_)) == list(map(list, theirs.categories_))
    with ml.using_output_type("mlarray"):
        assert ours.transform(new).device == device
    with pytest.raises(ValueError, match="same order"):
        ours.transform(new[["size", "city"]])
    with pytest.raises(ValueError, match="unseen"):
        OrdinalEncoder().fit(seen).transform(new[:2])
    with pytest.raises(NotFittedError):
        OrdinalEncoder().transform(new)


@pytest.mark.parametrize("weights", [None, [0.5, 1, 2, 4, 8]])
@pytest.mark.parametrize("classes", [PETS, np.array([-7, 0, 10**12])], ids=["text", "integers"])
def test_confusion_matrix(device, classes, weights):
    y_true, y_pred = classes[[0, 2, 2, 0, 2]], classes[[1, 2, 2, 2, 1]]  # each lacks a class
    expected = metrics.confusion_matrix(y_true, y_pred, sample_weight=weights)
    for form in (np.asarray, np.ndarray.tolist, pd.Series):
        matrix = confusion_matrix(form(y_true), form(y_pred), weights)
        assert type(matrix) is (pd.DataFrame if form is pd.Series else np.ndarray)
        assert_same(matrix, expected)


def test_confusion_matrix_stays_on_the_device(device):
    matrix = confusion_matrix(ml.asarray([0, 1, 1]), [0, 1, 0])
    assert matrix.device == device and matrix.tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        ([0, 1], [0], "inconsistent"),
        ([0, 1], ["0", "1"], "type"),
        ([0, 1], [0, None], "missing"),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], "one label"),
    ],
)
def test_confusion_matrix_refuses(y_true, y_pred, message):
    with pytest.raises(ValueError, match=message):
        confusion_matrix(y_true, y_pred)


def one_layer_network(X, y):
    """Return scikit-learn's mini-batch softmax regression, with its weights at zero."""
    network = neural_network.MLPClassifier(
        hidden_layer_sizes=(), solver="sgd", alpha=0, momentum=0, learning_rate_init=0.1
    )
    network.partial_fit(X, y, classes=PETS)
    network.coefs_[0][...] = network.intercepts_[0][...] = 0
    return network


def test_training_from_parquet(device, tmp_path):
    X, y = blobs(2500)
    frame, path = pd.DataFrame(X / 4, columns=list("abcd")), tmp_path / "pets.parquet"
    frame.assign(pet=PETS[y]).to_parquet(path, row_group_size=700)
    ours = train(path, "pet", PETS, epochs=2, seed=0)

    theirs = one_layer_network(X, PETS[y])
    batches = ml.iter_batches(path, 1024, y="pet", shuffle=True, random_state=0, device="cpu")
    for rows, pets in [*batches, *batches]:
        theirs.set_params(batch_size=len(rows)).partial_fit(np.asarray(rows), pets)
    np.testing.assert_allclose(ml.asnumpy(ours.coef_), theirs.coefs_[0].T, atol=1e-6)
    np.testing.assert_allclose(ours.predict_proba(frame), theirs.predict_proba(X / 4), atol=1e-6)
    assert ours.score(frame, PETS[y]) == theirs.score(X / 4, PETS[y]) > 0.8
    with pytest.raises(ValueError, match="same order"):
        ours.predict(frame[list("dcba")])
