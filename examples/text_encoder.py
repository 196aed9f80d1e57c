"""An encoder over columns of text, which no array can hold until they have become codes."""

from typing import Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

import mlarray as ml
from mlarray import MLArray


class OrdinalEncoder(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace each value by its place among its column's sorted categories.

    A value that is missing, or that ``fit`` did not see, becomes `unknown_value` or else raises.
    """

    def __init__(self, unknown_value: int | None = None) -> None:
        self.unknown_value = unknown_value

    @ml.reflect
    def fit(self, X: object, y: None = None) -> Self:
        ml.check_features(self, X, reset=True)
        _, self.categories_ = ml.encode_labels(X, unknown=self.unknown_value, input_name="X")
        return self

    @ml.reflect
    def transform(self, X: object) -> MLArray:
        ml.check_is_fitted(self)
        ml.check_features(self, X, reset=False)
        codes, _ = ml.encode_labels(
            X, classes=self.categories_, unknown=self.unknown_value, input_name="X"
        )
        return codes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags
