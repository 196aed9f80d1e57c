"""`check_interchange`, on estimators that are sound and on ones with one flaw each."""

import functools

import numpy as np
import pytest
from support import optional

import mlarray as ml
from mlarray.testing import check_interchange

sparse = optional("scipy.sparse")

CODES = np.arange(12) % 3
X = np.random.default_rng(0).random((12, 4)) + CODES[:, None]
LABELS = np.array(["plum", "fig", "pear"])[CODES]


class Nearest:
    rows_ = ml.ReflectedAttribute()
    codes_ = ml.ReflectedAttribute()

    @ml.reflect
    def fit(self, X, y):
        self.rows_, self.codes_ = ml.validate_data(self, X, y, labels=True)
        return self

    @ml.reflect
    def kneighbors(self, X):
        X = ml.validate_data(self, X, reset=False)
        distances = abs(X[:, None] - self.rows_ + 0.01).sum(axis=2)
        return distances.min(axis=1), distances.argmin(axis=1)

    @ml.reflect
    def predict(self, X):
        return ml.Labels(self.codes_[self.kneighbors(X)[1]], self.classes_)

    @ml.reflect
    def fit_predict(self, X, y):
        return ml.Labels(self.fit(X, y).codes_, self.classes_)

    @ml.reflect
    def score(self, X, y):
        return float(self.predict(X).equals(y).mean())

    @ml.reflect(labels=True)
    def explain(self, X):
        return {"gaps": ml.validate_data(self, X, reset=False) - self.rows_[0], "rows": 12}


class Doubler:
    sums_ = ml.ReflectedAttribute()

    @ml.reflect
    def fit(self, X):
        self.sums_ = ml.validate_data(self, X, accept_sparse="csr").sum(axis=0)
        return self

    @ml.reflect
    def transform(self, X):
        return ml.validate_data(self, X, accept_sparse="csr", reset=False) * 2

    @ml.reflect
    def inverse_transform(self, X):
        return ml.validate_data(self, X, accept_sparse="csr", inverse=True) / 2

    @ml.reflect
    def predict(self, X):
        return ml.validate_data(self, X, accept_sparse="csr", reset=False) @ self.sums_


def test_string_labels_tuples_and_scores(device):
    check_interchange(Nearest(), X, LABELS, devices=[device])


@pytest.mark.parametrize(
    "y", [LABELS.tolist(), LABELS.astype(object), np.datetime64("2020-01-01T00:00:00") + CODES]
)
def test_other_labels_and_named_methods(y):
    check_interchange(Nearest(), X, y, methods=["predict", "explain"], devices=["cpu"])


@pytest.mark.filterwarnings("ignore:Sparse")  # torch's, about its own support
def test_sparse_data(device):
    check_interchange(Doubler(), sparse.csr_matrix(X * (X > 1)), devices=[device])


def flawed(base, method, spoil):
    """Return an estimator whose method has its result spoiled, unless X is plain."""

    @functools.wraps(getattr(base, method))
    def spoiled(self, X, **y):
        result = getattr(base, method)(self, X, **y)
        is_plain = type(X) is np.ndarray or isinstance(X, sparse.csr_array)
        return result if is_plain else spoil(result)

    return type("Flawed", (base,), {method: spoiled})()


@pytest.mark.parametrize(
    ("method", "spoil", "complaint"),
    [
        ("predict", lambda labels: np.roll(labels, 1), "predict gave different labels"),
        ("fit_predict", lambda labels: np.roll(labels, 1), "fit_predict gave different labels"),
        ("score", lambda score: score + 1, "score gave different numbers"),
        ("kneighbors", lambda pair: (pair[0], pair[1] + 1), "kneighbors gave different numbers"),
        ("kneighbors", lambda pair: pair[:1], "another number of results"),
        ("kneighbors", lambda pair: (pair[0], ml.asnumpy(pair[1])), "wrong type"),
        ("explain", lambda found: found | {"rows": 0}, "explain gave different numbers"),
    ],
)
def test_it_catches_a_flaw_in_any_method(method, spoil, complaint):
    methods = [method] if method in ("explain", "kneighbors", "predict") else None
    with pytest.raises(AssertionError, match=complaint):
        check_interchange(
            flawed(Nearest, method, spoil), X, LABELS, methods=methods, devices=["cpu"]
        )


class EditsItsMatrix(Doubler):
    def fit(self, X):
        X.data[...] = 1
        return super().fit(X)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (EditsItsMatrix, "changed its input"),
        (lambda: flawed(Doubler, "inverse_transform", lambda x: x * 3), "inverse_transform gave"),
        (lambda: flawed(Doubler, "transform", lambda x: sparse.csr_array(X)), "wrong type"),
    ],
)
def test_it_catches_a_flaw_with_sparse_data(make, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_interchange(make(), sparse.csr_array(X), devices=["cpu"])


def test_methods_must_exist():
    with pytest.raises(TypeError, match="no method 'explian'"):
        check_interchange(Nearest(), methods=["explian"])
    with pytest.raises(TypeError, match="none of the methods"):
        check_interchange(Nearest(), methods=[])
