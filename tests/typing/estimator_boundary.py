"""What a type checker sees at the estimator boundary. mypy checks this file; nothing runs it."""

from collections.abc import Iterator
from typing import Any, Self, assert_type

import numpy as np
from numpy.typing import ArrayLike, NDArray

import mlarray as ml
from mlarray import MLArray, SparseMLArray

Matrix = MLArray | SparseMLArray


def one_input(X: object, allowed: bool) -> None:
    assert_type(ml.check_array(X), MLArray)
    assert_type(ml.check_array(X, False, dtype="float32", order="F"), MLArray)
    assert_type(ml.check_array(X, accept_sparse=["csr", "csc"]), Matrix)
    assert_type(ml.check_array(X, allowed), Matrix)

    ml.check_array(X, order="K")  # type: ignore[call-overload]
    ml.check_array(X, ensure_all_finite="allow-inf")  # type: ignore[call-overload]
    ml.check_array(X, ensure_2D=False)  # type: ignore[call-overload]
    ml.check_array(X, accept_sparse=1)  # type: ignore[call-overload]


def several_inputs(
    model: object, X: object, y: ArrayLike, maybe: ArrayLike | None, untyped: Any
) -> None:
    assert_type(ml.validate_data(model, X, reset=False), MLArray)
    assert_type(ml.validate_data(model, X, y, labels=True), tuple[MLArray, MLArray])
    assert_type(ml.validate_data(model, untyped, untyped), tuple[MLArray, MLArray])
    assert_type(ml.validate_data(model, X, maybe), tuple[MLArray, MLArray | None])
    assert_type(ml.validate_data(model, X, sample_weight=maybe), tuple[MLArray, MLArray | None])
    assert_type(
        ml.validate_data(model, X, y, sample_weight=maybe), tuple[MLArray, MLArray, MLArray | None]
    )
    assert_type(ml.validate_data(model, X, accept_sparse=True), Matrix)
    assert_type(ml.validate_data(model, X, y=y, accept_sparse="csr"), tuple[Matrix, MLArray])

    ml.validate_data(model, X, rest=False)  # type: ignore[call-overload]
    ml.validate_data(model, X, y, y)  # type: ignore[call-overload]
    ml.using_output_type("array")  # type: ignore[arg-type]


class Model:
    coef_ = ml.ReflectedAttribute()
    layers_ = ml.ReflectedAttribute[list[MLArray]]()

    @ml.reflect
    def fit(self, X: ArrayLike) -> Self:
        self.coef_ = [1.0, 2.0]
        assert_type(self.coef_, MLArray)
        assert_type(self.layers_, list[MLArray])
        return self

    @ml.reflect(data="X", fit=True)
    def update(self, rate: float, X: ArrayLike) -> Self:
        return self

    @ml.reflect
    def transform(self, X: ArrayLike, scale: float = 1.0) -> MLArray:
        return ml.check_array(X) * scale

    @ml.reflect
    def predict(self, X: ArrayLike) -> ml.Labels:
        return ml.Labels([0], ["cat"])

    @ml.reflect
    def score(self, X: ArrayLike) -> float:
        return 1.0

    @ml.reflect
    def stages(self, X: ArrayLike) -> Iterator[MLArray]:
        yield ml.check_array(X)

    @property
    @ml.reflect
    def doubled(self) -> MLArray:
        return self.coef_ * 2


class Derived(Model):
    @ml.reflect
    def transform(self, X: ArrayLike, scale: float = 1.0) -> MLArray:
        return super().transform(ml.check_array(X), scale)


@ml.reflect(labels=True)
def center(X: ArrayLike, *, axis: int = 0) -> MLArray:
    return ml.check_array(X)


def reflected(model: Derived, host: NDArray[np.float64], ours: MLArray) -> None:
    assert_type(model.fit(host), Derived)
    assert_type(model.update(0.1, host), Derived)
    assert_type(model.score(host), float)
    assert_type(model.transform(host, scale=2.0), NDArray[Any])
    assert_type(model.transform(ours), MLArray)
    assert_type(model.predict(host), NDArray[Any])
    assert_type(center(host, axis=1), NDArray[Any])
    # These depend on more than a signature can say, and must not claim to be MLArrays.
    assert_type(model.transform(X=[[1.0]]), Any)
    assert_type(model.predict(ours), Any)
    assert_type(model.stages(host), Any)
    assert_type(model.doubled, Any)

    model.fit()  # type: ignore[call-arg]
    model.transform(host, scale="2")  # type: ignore[call-overload]
    center(host, axes=1)  # type: ignore[call-overload]
    ml.reflect(fits=True)  # type: ignore[call-overload]


def moved(model: Derived, host: NDArray[np.float64]) -> None:
    assert_type(ml.to_device(model, "cpu"), Derived)
    wrapper = ml.sklearn.OnDevice(model)
    assert_type(wrapper.score(host), float)
