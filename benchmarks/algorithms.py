"""The examples, beside the same algorithms in the backend's bare library.

The host's suite runs by default; ``algorithms.sycl`` and ``algorithms.cuda`` run when named.
"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import algorithms_bare as bare
import numpy as np
import pandas as pd
from harness import named, race

import mlarray as ml

sys.path.append(str(Path(__file__).parents[1] / "examples"))

import logistic
import minibatch
from confusion import confusion_matrix
from kmeans import KMeans
from text_encoder import OrdinalEncoder

SMALL, LARGE, BATCH = 1_000, 1_000_000, 1_024
CLASSES = np.arange(8)


def blobs(rows):
    """Return 32 features and a label for each row. The classes overlap."""
    rng = np.random.default_rng(0)
    y = rng.choice(CLASSES, rows)
    centers = rng.normal(0, 0.3, (len(CLASSES), 32)).astype("float32")
    return centers[y] + rng.standard_normal((rows, 32), "float32"), y


def fits(xp, rows):
    """Yield a name, our version and the bare one, for each algorithm that sees all its data."""
    X, y = blobs(rows)
    init = np.stack([X[y == label].mean(axis=0) for label in CLASSES])
    yield (
        f"k-means, {named(X.shape)}",
        lambda: KMeans(len(init), init=init, max_iter=10, tol=0).fit(X).cluster_centers_,
        lambda: bare.to_host(xp, bare.kmeans(xp, X, init, max_iter=10, tol=0)[0]),
    )
    is_odd = y % 2
    yield (
        f"logistic regression, {named(X.shape)}",
        lambda: logistic.LogisticRegression().fit(X, is_odd).coef_,
        lambda: bare.to_host(xp, bare.logistic(xp, X, is_odd)[0]),
    )
    words = np.array([f"word {number}" for number in range(100)])
    frame = pd.DataFrame(np.random.default_rng(0).choice(words, (rows, 4)), columns=list("abcd"))
    yield (
        f"text encoder, {named(frame.shape)}",
        lambda: OrdinalEncoder().fit(frame).transform(frame),
        lambda: pd.DataFrame(
            bare.to_host(xp, bare.ordinal_codes(xp, frame)), frame.index, frame.columns, copy=False
        ),
    )
    guesses = np.roll(y, 1)
    yield (
        f"confusion matrix, {rows:,} labels",
        lambda: confusion_matrix(y, guesses),
        lambda: bare.confusion_matrix(xp, y, guesses),
    )


def one_epoch(model, batches):
    for X, y in batches:
        model.partial_fit(X, y, CLASSES)
    return model.coef_


def epochs(xp, rows):
    """The same for mini-batches. They are not shuffled, so that both sides take the same steps."""
    X, y = blobs(rows)

    def ours(data, y):
        batches = ml.iter_batches(data, BATCH, y=y, dtype="float32")
        return ml.asnumpy(one_epoch(minibatch.SoftmaxRegression(), batches))

    def theirs(batches):
        return bare.to_host(xp, one_epoch(bare.SoftmaxRegression(xp), batches))

    work = f"batches of {BATCH:,} rows, {named(X.shape)}"
    yield f"{work} in memory", lambda: ours(X, y), lambda: theirs(bare.array_batches(X, y, BATCH))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet(path)
        yield (
            f"{work} in Parquet",
            lambda: ours(path, "label"),
            lambda: theirs(bare.parquet_batches(path, "label", BATCH)),
        )


def cases(xp, shrink=1):
    for rows in (SMALL, LARGE // shrink):
        yield from fits(xp, rows)
    # A batch takes dpnp twenty times as long as NumPy.
    rows = LARGE // 10 if xp.__name__ == "dpnp" else LARGE
    yield from epochs(xp, max(rows // shrink, 4 * BATCH))


def beside(library, device, shrink=1):
    with ml.using_device(device):
        for work, ours, theirs in cases(import_module(library.lower()), shrink):
            np.testing.assert_allclose(ours(), theirs(), atol=5e-3, err_msg=work)
            yield race(work, ours, device=device, **{library: theirs})


def algorithms():
    """Whole algorithms on the host, beside bare NumPy"""
    yield from beside("NumPy", "cpu")


def sycl():
    """Whole algorithms on SYCL, from host data, beside bare dpnp"""
    ml.Device("sycl:0").synchronize()
    yield from beside("dpnp", "sycl:0")


def cuda():
    """Whole algorithms on CUDA, from host data, beside bare CuPy"""
    from gpu_harness import SHRINK

    yield from beside("CuPy", "cuda:0", SHRINK)


SUITES = [algorithms]
