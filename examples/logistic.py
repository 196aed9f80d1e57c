"""Logistic regression for two classes, by Newton's method."""

import warnings
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

import mlarray as ml
from mlarray import MLArray


class LogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear classifier with an L2 penalty of strength ``1 / C``."""

    coef_ = ml.ReflectedAttribute()
    intercept_ = ml.ReflectedAttribute()

    def __init__(self, C: float = 1.0, *, max_iter: int = 100, tol: float = 1e-8) -> None:
        self.C = C
        self.max_iter = max_iter
        self.tol = tol

    @ml.reflect
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, codes = ml.validate_data(self, X, y, labels=True)
        if (count := len(self.classes_)) != 2:
            raise ValueError(f"Only binary classification is supported. y has {count} class(es).")
        y, mean = codes.astype(X.dtype), X.mean(axis=0)
        X = ml.concat([X - mean, ml.ones((len(X), 1), dtype=X.dtype)], axis=1)
        penalty = ml.eye(X.shape[1], dtype=X.dtype) / self.C
        penalty[-1, -1] = 0  # the intercept is free
        weights = ml.zeros(X.shape[1], dtype=X.dtype)
        self.n_iter_, gain = 0, ml.inf
        while gain > self.tol and self.n_iter_ < self.max_iter:
            p = ml.special.expit(X @ weights)
            gradient = (p - y) @ X + penalty @ weights
            step = ml.linalg.solve(X.T * (p * (1 - p)) @ X + penalty, gradient)
            weights -= step
            gain = float(gradient @ step) / len(X)
            self.n_iter_ += 1
        if not gain <= self.tol:
            warnings.warn("No convergence. Raise max_iter or lower C.", ConvergenceWarning, 2)
        self.coef_ = weights[None, :-1]
        self.intercept_ = weights[-1] - self.coef_ @ mean
        return self

    @ml.reflect
    def decision_function(self, X: ArrayLike) -> MLArray:
        return ml.validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_

    @ml.reflect
    def predict(self, X: ArrayLike) -> ml.Labels:
        return ml.Labels(self.decision_function(X) > 0, self.classes_)

    @ml.reflect
    def predict_proba(self, X: ArrayLike) -> MLArray:
        scores = self.decision_function(X)
        return ml.special.expit(ml.stack([-scores, scores], axis=1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
