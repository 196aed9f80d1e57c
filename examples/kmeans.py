"""K-means clustering, by Lloyd's algorithm."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin

import mlarray as ml
from mlarray import MLArray


def nearest(X: MLArray, centers: MLArray) -> MLArray:
    """Return each row's nearest center. The row's own norm would not change the order."""
    return (X @ (-2 * centers.T) + ml.vecdot(centers, centers)).argmin(axis=1)


def lloyd_step(X: MLArray, centers: MLArray) -> MLArray:
    """Move each center to the mean of its rows. One that has none stays."""
    members = ml.arange(len(centers))[:, None] == nearest(X, centers)
    counts = members.sum(axis=1, keepdims=True).astype(X.dtype)
    return ml.where(counts > 0, members.astype(X.dtype) @ X / ml.maximum(counts, 1), centers)


def spread_out(X: MLArray, count: int, seed: int | None) -> MLArray:
    """Choose rows by k-means++: the farther from those chosen so far, the likelier."""
    rng = ml.random.default_rng(seed)
    chosen = [rng.choice(X)]
    distances = ml.full(len(X), ml.inf, dtype=X.dtype)
    while len(chosen) < count:
        distances = ml.minimum(distances, ((X - chosen[-1]) ** 2).sum(axis=1))
        total = float(distances.sum())
        chosen.append(rng.choice(X, p=distances / total if total else None))
    return ml.stack(chosen)


class KMeans(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters around `n_clusters` centers, which start at `init` or else by k-means++."""

    cluster_centers_ = ml.ReflectedAttribute()
    labels_ = ml.ReflectedAttribute()

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: ArrayLike | None = None,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    @ml.reflect
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        X = ml.validate_data(self, X, ensure_min_samples=self.n_clusters)
        mean = X.mean(axis=0)
        centers = self._first_centers(X) - mean
        X = X - mean  # far from zero, the products in `nearest` would lose their digits
        tolerance = self.tol * float(X.var(axis=0).mean())
        self.n_iter_, shift = 0, ml.inf
        while shift > tolerance and self.n_iter_ < self.max_iter:
            previous, centers = centers, lloyd_step(X, centers)
            shift = float(((centers - previous) ** 2).sum())
            self.n_iter_ += 1
        self.cluster_centers_ = centers + mean
        self.labels_ = nearest(X, centers)
        self.inertia_ = float(((X - centers[self.labels_]) ** 2).sum())
        return self

    def _first_centers(self, X: MLArray) -> MLArray:
        if self.init is None:
            return spread_out(X, self.n_clusters, self.random_state)
        centers = ml.check_array(self.init, dtype=X.dtype, device=X.device, input_name="init")
        if centers.shape != (shape := (self.n_clusters, X.shape[1])):
            raise ValueError(f"init must have shape {shape}, not {centers.shape}.")
        return centers

    @ml.reflect
    def predict(self, X: ArrayLike) -> MLArray:
        X = ml.validate_data(self, X, reset=False)
        mean = self.cluster_centers_.mean(axis=0)
        return nearest(X - mean, self.cluster_centers_ - mean)
