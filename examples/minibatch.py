"""Training on a Parquet file that may be larger than memory, a batch at a time."""

from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

import mlarray as ml
from mlarray import MLArray


class SoftmaxRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A linear classifier that takes one step of gradient descent for each batch."""

    coef_ = ml.ReflectedAttribute()
    intercept_ = ml.ReflectedAttribute()

    def __init__(self, learning_rate: float = 0.1) -> None:
        self.learning_rate = learning_rate

    @ml.reflect
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from one batch. The first call names the `classes`, if its batch may lack one."""
        is_first = not hasattr(self, "coef_")
        X, codes = ml.validate_data(self, X, y, labels=True, classes=classes, reset=is_first)
        if is_first:
            self.coef_ = ml.zeros((len(self.classes_), X.shape[1]), dtype=X.dtype)
            self.intercept_ = ml.zeros(len(self.classes_), dtype=X.dtype)
        errors = self._probabilities(X)
        errors -= codes[:, None] == ml.arange(len(self.classes_), dtype=codes.dtype)
        errors *= self.learning_rate / len(X)
        self.coef_ -= errors.T @ X
        self.intercept_ -= errors.sum(axis=0)
        return self

    def _probabilities(self, X: MLArray) -> MLArray:
        return ml.special.softmax(X @ self.coef_.T + self.intercept_, axis=1)

    @ml.reflect
    def predict_proba(self, X: ArrayLike) -> MLArray:
        return self._probabilities(ml.validate_data(self, X, reset=False))

    @ml.reflect
    def predict(self, X: ArrayLike) -> ml.Labels:
        return ml.Labels(self.predict_proba(X).argmax(axis=1), self.classes_)


def train(
    path: Path, target: str, classes: ArrayLike, *, epochs: int = 5, seed: int | None = None
) -> SoftmaxRegression:
    """Learn the column `target` from the other columns of a Parquet file or folder."""
    model = SoftmaxRegression()
    batches = ml.iter_batches(
        path, 1024, y=target, dtype="float32", shuffle=True, random_state=seed
    )
    for _ in range(epochs):
        for X, y in batches:
            model.partial_fit(X, y, classes)
    ml.check_features(model, batches, reset=True)  # records the names of the columns
    return model


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    pixels /= 16
    with TemporaryDirectory() as folder:
        pixels.assign(digit=digits)[:1500].to_parquet(path := Path(folder, "digits.parquet"))
        model = train(path, "digit", range(10), epochs=100, seed=0)
    print(f"Accuracy on unseen digits: {model.score(pixels[1500:], digits[1500:]):.2f}")
