"""Three estimators that take any container on any device, with no branch on either."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)

import mlarray as ml
from mlarray import MLArray


def average(values: MLArray, weights: MLArray | None) -> MLArray:
    """Return the mean over rows, weighted if there are weights."""
    if weights is None:
        return values.mean(axis=0)
    return weights @ values.astype(weights.dtype, copy=False) / weights.sum()


class Ridge(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares with an L2 penalty."""

    coef_ = ml.ReflectedAttribute()
    intercept_ = ml.ReflectedAttribute()

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    @ml.reflect
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, y, weights = ml.validate_data(self, X, y, sample_weight=sample_weight)
        X_mean, y_mean = average(X, weights), average(y, weights)
        X = X - X_mean
        weighted = X.T if weights is None else X.T * weights
        penalty = self.alpha * ml.eye(X.shape[1], dtype=X.dtype)
        self.coef_ = ml.linalg.solve(weighted @ X + penalty, weighted @ (y - y_mean))
        self.intercept_ = y_mean - X_mean @ self.coef_
        return self

    @ml.reflect
    def predict(self, X: ArrayLike) -> MLArray:
        return ml.validate_data(self, X, reset=False) @ self.coef_ + self.intercept_

    @ml.reflect
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R squared."""
        X, y, weights = ml.validate_data(self, X, y, sample_weight=sample_weight, reset=False)
        error = float(average((y - self.predict(X)) ** 2, weights))
        spread = float(average((y - average(y, weights)) ** 2, weights))
        return 1 - error / spread if spread else float(error == 0)


class GaussianNB(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Naive Bayes with a normal distribution for each class and feature."""

    class_prior_ = ml.ReflectedAttribute()
    theta_ = ml.ReflectedAttribute()
    var_ = ml.ReflectedAttribute()

    def __init__(self, var_smoothing: float = 1e-9) -> None:
        self.var_smoothing = var_smoothing

    @ml.reflect
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, codes = ml.validate_data(self, X, y, labels=True, ensure_min_samples=2)
        classes = ml.arange(len(self.classes_))
        members = (classes[:, None] == codes).astype(X.dtype)
        counts = members.sum(axis=1, keepdims=True)
        self.class_prior_ = counts[:, 0] / len(X)
        self.theta_ = members @ X / counts
        floor = self.var_smoothing * X.var(axis=0).max()
        self.var_ = members @ (X - self.theta_[codes]) ** 2 / counts + floor
        return self

    def _log_joint(self, X: ArrayLike) -> MLArray:
        X = ml.validate_data(self, X, reset=False)
        distances = [
            ((X - mean) ** 2 / var).sum(axis=1) for mean, var in zip(self.theta_, self.var_)
        ]
        volume = ml.log(2 * ml.pi * self.var_).sum(axis=1)
        return ml.log(self.class_prior_) - (ml.stack(distances, axis=1) + volume) / 2

    @ml.reflect
    def predict(self, X: ArrayLike) -> ml.Labels:
        return ml.Labels(self._log_joint(X).argmax(axis=1), self.classes_)

    @ml.reflect
    def predict_proba(self, X: ArrayLike) -> MLArray:
        log_joint = self._log_joint(X)
        odds = ml.exp(log_joint - log_joint.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @ml.reflect
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy."""
        X, weights = ml.validate_data(self, X, sample_weight=sample_weight, reset=False)
        return float(average(self.predict(X).equals(y), weights))


class Standardizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Give each feature a mean of zero and a variance of one."""

    mean_ = ml.ReflectedAttribute()
    scale_ = ml.ReflectedAttribute()

    @ml.reflect
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        X = ml.validate_data(self, X)
        self.mean_ = X.mean(axis=0)
        self.scale_ = ml.where(X.min(axis=0) < X.max(axis=0), X.std(axis=0), 1.0)
        return self

    @ml.reflect
    def transform(self, X: ArrayLike) -> MLArray:
        return (ml.validate_data(self, X, reset=False) - self.mean_) / self.scale_

    @ml.reflect
    def inverse_transform(self, X: ArrayLike) -> MLArray:
        return ml.validate_data(self, X, inverse=True) * self.scale_ + self.mean_
