"""Small batches, beside the loop that one would write by hand."""

from collections import deque

import numpy as np
from harness import named, race, values

import mlarray as ml


def drain(batches):
    deque(batches, maxlen=0)


def slices(data, rows):
    return (data[start : start + rows] for start in range(0, len(data), rows))


def small_batches():
    """Batches of 300 rows on the host, from float64 to float32"""
    rows = 300
    for shape in [(1_000_000, 8), (1_000_000, 32), (200_000, 128)]:
        X = values(*shape)
        for order in "CF":
            yield race(
                f"{named(shape)}, to {order} order",
                lambda: drain(ml.iter_batches(X, rows, dtype="f4", order=order)),
                NumPy=lambda: drain(np.asarray(part, "f4", order) for part in slices(X, rows)),
            )
    X, y = values(1_000_000, 32), values(1_000_000)

    def by_hand():
        for chosen in slices(np.random.default_rng(0).permutation(len(X)), rows):
            yield X[chosen].astype("f4"), y[chosen]

    yield race(
        f"{named(X.shape)}, shuffled with y",
        lambda: drain(ml.iter_batches(X, rows, y=y, shuffle=True, random_state=0, dtype="f4")),
        NumPy=lambda: drain(by_hand()),
    )


def uploads():
    """Batches of 4,096 rows to a CUDA device, as float32"""
    import cupy

    rows = 4096
    for dtype in ("float32", "float64"):
        X = values(4_000_000, 32, dtype=dtype)
        yield race(
            f"{named(X.shape)} {dtype}",
            lambda: drain(ml.iter_batches(X, rows, dtype="f4", device="cuda:0")),
            device="cuda:0",
            CuPy=lambda: drain(cupy.asarray(part, "f4") for part in slices(X, rows)),
        )


SUITES = [small_batches]  # uploads needs a GPU, and runs when named: batches.uploads
