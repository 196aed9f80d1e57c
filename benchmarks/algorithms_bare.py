"""The examples' algorithms, step for step, in a bare library: `xp` is NumPy, dpnp or CuPy.

Each takes host data and checks it as a careful author would by hand.
"""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import scipy.special


def to_host(xp, array):
    return array if xp is np else xp.asnumpy(array)


def checked(xp, X, width=None):
    X = xp.asarray(X)
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float32)
    if X.ndim != 2 or 0 in X.shape or width not in (None, X.shape[1]):
        raise ValueError(f"X has the wrong shape, {X.shape}.")
    if not xp.isfinite(X).all():
        raise ValueError("X holds NaN or infinity.")
    return X


def checked_labels(y, length):
    y = np.asarray(y)
    if y.shape != (length,):
        raise ValueError(f"The labels have the wrong shape, {y.shape}.")
    if y.dtype.kind == "f" and not (np.isfinite(y) & (y == np.floor(y))).all():
        raise ValueError("The labels are not whole numbers.")
    return y


def codes_in(classes, y):
    codes = classes.searchsorted(y)
    if (classes.take(codes, mode="clip") != y).any():
        raise ValueError("A label is not among the classes.")
    return codes


def expit(xp, x):
    return scipy.special.expit(x) if xp is np else 1 / (1 + xp.exp(-x))


def softmax(xp, x):
    odds = xp.exp(x - x.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def nearest(X, centers):
    return (X @ (-2 * centers.T) + (centers * centers).sum(axis=1)).argmin(axis=1)


def lloyd_step(xp, X, centers):
    members = xp.arange(len(centers))[:, None] == nearest(X, centers)
    counts = members.sum(axis=1, keepdims=True).astype(X.dtype)
    return xp.where(counts > 0, members.astype(X.dtype) @ X / xp.maximum(counts, 1), centers)


def kmeans(xp, X, init, max_iter, tol=1e-4):
    """Return the centers, the labels and the inertia."""
    X = checked(xp, X)
    if len(X) < len(init):
        raise ValueError("X has fewer rows than there are clusters.")
    mean = X.mean(axis=0)
    centers = checked(xp, init, X.shape[1]).astype(X.dtype, copy=False) - mean
    X = X - mean
    tolerance = tol * float(X.var(axis=0).mean())
    for _ in range(max_iter):
        previous, centers = centers, lloyd_step(xp, X, centers)
        if float(((centers - previous) ** 2).sum()) <= tolerance:
            break
    labels = nearest(X, centers)
    return centers + mean, labels, float(((X - centers[labels]) ** 2).sum())


def logistic(xp, X, y, C=1.0, max_iter=100, tol=1e-8):
    """Return the coefficients and the intercept."""
    X = checked(xp, X)
    classes, codes = np.unique(checked_labels(y, len(X)), return_inverse=True)
    if len(classes) != 2:
        raise ValueError("y must have two classes.")
    y, mean = xp.asarray(codes.astype(X.dtype)), X.mean(axis=0)
    X = xp.concatenate([X - mean, xp.ones((len(X), 1), dtype=X.dtype)], axis=1)
    penalty = xp.eye(X.shape[1], dtype=X.dtype) / C
    penalty[-1, -1] = 0
    weights = xp.zeros(X.shape[1], dtype=X.dtype)
    for _ in range(max_iter):
        p = expit(xp, X @ weights)
        gradient = (p - y) @ X + penalty @ weights
        step = xp.linalg.solve(X.T * (p * (1 - p)) @ X + penalty, gradient)
        weights -= step
        if float(gradient @ step) / len(X) <= tol:
            break
    coef = weights[None, :-1]
    return coef, weights[-1] - coef @ mean


def ordinal_codes(xp, frame):
    """Find the categories, and then encode against them. pandas hashes text faster than NumPy."""
    names = list(frame.columns)
    categories = [pd.Index(frame[name].unique()).sort_values() for name in names]
    if any(known.hasnans for known in categories):
        raise ValueError("A value is missing.")
    if list(frame.columns) != names:
        raise ValueError("The columns differ from those seen at fit.")
    codes = np.empty(frame.shape, np.int32, "F")
    for place, (name, known) in enumerate(zip(names, categories)):
        own, distinct = frame[name].factorize()
        places = known.get_indexer(distinct)
        if (places < 0).any() or (own < 0).any():
            raise ValueError("A value is missing or unseen.")
        codes[:, place] = places[own]
    return xp.asarray(codes)


def confusion_matrix(xp, y_true, y_pred):
    actual, truth = np.unique(checked_labels(y_true, len(y_true)), return_inverse=True)
    predicted, guess = np.unique(checked_labels(y_pred, len(y_true)), return_inverse=True)
    classes = np.union1d(actual, predicted)
    rows, columns = xp.asarray(codes_in(classes, actual)), xp.asarray(codes_in(classes, predicted))
    size = len(classes)
    cells = rows[xp.asarray(truth)] * size + columns[xp.asarray(guess)]
    return to_host(xp, xp.bincount(cells, minlength=size**2).reshape(size, size))


class SoftmaxRegression:
    def __init__(self, xp, learning_rate=0.1):
        self.xp, self.learning_rate = xp, learning_rate

    def partial_fit(self, X, y, classes=None):
        xp, is_first = self.xp, not hasattr(self, "coef_")
        X = checked(xp, X, None if is_first else self.coef_.shape[1])
        if is_first:
            self.classes_ = np.unique(y if classes is None else classes)
            self.coef_ = xp.zeros((len(self.classes_), X.shape[1]), dtype=X.dtype)
            self.intercept_ = xp.zeros(len(self.classes_), dtype=X.dtype)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError("classes differs from the first call's.")
        codes = xp.asarray(codes_in(self.classes_, checked_labels(y, len(X))))
        errors = softmax(xp, X @ self.coef_.T + self.intercept_)
        errors -= codes[:, None] == xp.arange(len(self.classes_))
        errors *= self.learning_rate / len(X)
        self.coef_ -= errors.T @ X
        self.intercept_ -= errors.sum(axis=0)
        return self


def array_batches(X, y, size):
    for start in range(0, len(X), size):
        yield X[start : start + size].astype(np.float32, copy=False), y[start : start + size]


def parquet_batches(path, target, size):
    """Read many batches at a time: pyarrow is slow to give a few rows."""
    with pq.ParquetFile(path) as file:
        for block in file.iter_batches(64 * size):
            features = [column.to_numpy() for column in block.drop_columns(target).columns]
            X = np.array(features, np.float32).T
            yield from array_batches(X, block[target].to_numpy(), size)
