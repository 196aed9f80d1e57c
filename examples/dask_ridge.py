"""Ridge regression on a dask cluster, from per-block sums. X is never gathered."""

from collections.abc import Sequence

import dask
import dask.array
import numpy as np

import mlarray as ml
from mlarray import MLArray

Moments = tuple[int, MLArray, MLArray]


def moments(X: MLArray, y: MLArray) -> Moments:
    """Return one block's count, means and centred sums of products, with y as a last column."""
    rows = ml.concat([X, y[:, None]], axis=1)
    mean = rows.sum(axis=0) / max(len(rows), 1)
    return len(rows), mean, (rows - mean).T @ (rows - mean)


def solve(parts: Sequence[Moments], alpha: float) -> tuple[MLArray, MLArray]:
    """Pool the blocks' moments, which stays accurate for data far from zero, and solve."""
    total = sum(count for count, _, _ in parts)
    mean = ml.stack([count * center for count, center, _ in parts]).sum(axis=0) / total
    products = ml.zeros_like(parts[0][2])
    for count, center, own in parts:
        products += own + count * ml.linalg.outer(center - mean, center - mean)
    penalty = alpha * ml.eye(len(mean) - 1, device=mean.device)
    coef = ml.linalg.solve(products[:-1, :-1] + penalty, products[:-1, -1])
    return coef, mean[-1] - mean[:-1] @ coef


def row_blocks(X: object) -> dask.array.Array:
    return ml.dask.asarray(X, dtype="float64").rechunk({1: -1})


def fit_ridge(X: object, y: object, alpha: float = 1.0) -> tuple[MLArray, MLArray]:
    """Return the coefficients and intercept for a dask array or data frame."""
    rows = row_blocks(X)
    targets = ml.dask.asarray(y, dtype="float64").rechunk(rows.chunks[:1])
    parts = list(map(dask.delayed(moments), rows.to_delayed().flat, targets.to_delayed().flat))
    coef, intercept = dask.delayed(solve)(parts, alpha).compute()
    return coef, intercept


def predict_ridge(X: object, coef: MLArray, intercept: MLArray) -> dask.array.Array:
    """Return a lazy dask array of predictions."""
    return row_blocks(X).map_blocks(
        lambda block: (block @ coef + intercept).to_output("numpy"), drop_axis=1, meta=np.empty(0)
    )


if __name__ == "__main__":
    from distributed import Client
    from sklearn.datasets import load_diabetes

    features, target = load_diabetes(return_X_y=True)
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        X = dask.array.from_array(features, chunks=(100, -1))
        model = fit_ridge(X, dask.array.from_array(target, chunks=100))
        errors = predict_ridge(X, *model).compute() - target
    print(f"Root mean squared error: {np.sqrt(np.mean(errors**2)):.1f}")
