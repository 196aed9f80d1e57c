"""A nearest-neighbour classifier with a kernel of its own, which stores no matrix of distances."""

from functools import cache
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

import mlarray as ml
from mlarray import MLArray

THREADS = 128
SOURCE = """
extern "C" __global__ void search(
    const REAL* queries, const REAL* points, long long* nearest,
    long long n_queries, long long n_points, long long n_features
) {
    const long long query = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (query >= n_queries) return;
    REAL least = 0;
    for (long long point = 0; point < n_points; ++point) {
        REAL distance = 0;
        for (long long k = 0; k < n_features; ++k)  // queries are in F order, so reads coalesce
            distance += fabs(queries[k * n_queries + query] - points[point * n_features + k]);
        if (point == 0 || distance < least) {
            least = distance;
            nearest[query] = point;
        }
    }
}
"""


@cache
def cuda_search(dtype: np.dtype[Any]) -> Any:
    import cupy

    real = "float" if dtype == "float32" else "double"
    return cupy.RawKernel(SOURCE, "search", options=(f"-DREAL={real}",))


@numba.njit(parallel=True)  # type: ignore[untyped-decorator]
def host_search(queries: NDArray[Any], points: NDArray[Any], nearest: NDArray[np.int64]) -> None:
    for query in numba.prange(len(queries)):
        row, least = queries[query].copy(), 0.0
        for point in range(len(points)):
            distance = 0.0
            for k in range(len(row)):
                distance += abs(row[k] - points[point, k])
            if point == 0 or distance < least:
                least, nearest[query] = distance, point


def search(queries: MLArray, points: MLArray) -> MLArray:
    """Return each query's nearest point. Queries are in F order and points in C, of one dtype."""
    if queries.device.kind == "sycl":  # a plain formula, for the device that has no kernel
        blocks = (queries[start : start + 16, None] for start in range(0, len(queries), 16))
        return ml.concat([abs(block - points).sum(axis=2).argmin(axis=1) for block in blocks])
    nearest = ml.empty(len(queries), dtype="int64", device=queries.device)
    with ml.native(queries, points, writes=[nearest]) as arrays:
        if queries.device.kind == "cuda":
            grid = ((len(queries) + THREADS - 1) // THREADS,)
            cuda_search(points.dtype)(grid, (THREADS,), (*arrays, len(queries), *points.shape))
        else:
            host_search(*arrays)
    return nearest


class NearestNeighbor(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Give each row the label of the training row that is nearest by Manhattan distance."""

    points_ = ml.ReflectedAttribute()
    codes_ = ml.ReflectedAttribute()

    @ml.reflect
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.points_, self.codes_ = ml.validate_data(self, X, y, labels=True, order="C")
        return self

    @ml.reflect
    def predict(self, X: ArrayLike) -> ml.Labels:
        ml.check_is_fitted(self)
        X = ml.validate_data(self, X, reset=False, dtype=self.points_.dtype, order="F")
        return ml.Labels(self.codes_[search(X, self.points_)], self.classes_)

    @ml.reflect
    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the accuracy."""
        return float(self.predict(X).equals(y).mean())
