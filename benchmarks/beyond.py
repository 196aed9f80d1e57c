"""Pickles, dask workers, streamed batches and stencils."""

import os
import pickle
import tempfile
import time
from pathlib import Path
from unittest import mock

import distributed
import numba
import numpy as np
from harness import Row, peak_bytes, race, seconds, values

import mlarray as ml
from mlarray import stencil


def out_of_band(value):
    buffers = []
    return pickle.loads(pickle.dumps(value, 5, buffer_callback=buffers.append), buffers=buffers)


def storage():
    """Pickles and dask"""
    for name, size in (("4 KB", 512), ("400 MB", 50_000_000)):
        array = values(size)
        x = ml.MLArray(array)
        yield race(
            f"out-of-band round trip, {name}",
            lambda: out_of_band(x),
            NumPy=lambda: out_of_band(array),
        )
    with (
        mock.patch.dict(os.environ),  # dask sets OMP_NUM_THREADS=1 here too, for good
        distributed.Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client,
    ):
        first, second = client.scheduler_info()["workers"]

        def transfer(ones):
            made = client.submit(ones, 50_000_000, workers=first, pure=False)
            distributed.wait(made)
            started = time.perf_counter()
            client.submit(len, made, workers=second).result()
            return time.perf_counter() - started

        ours, theirs = np.min([[transfer(ml.ones), transfer(np.ones)] for _ in range(9)], axis=0)
    yield Row("worker to worker, 400 MB", ours, "NumPy", theirs)


def batches():
    """Streaming a 4 GB memmap to float32 in F order, beside a plain loop of MLArray calls"""
    rows, options = 250_000, {"dtype": "float32", "order": "F"}
    with tempfile.TemporaryDirectory() as folder:
        mapped = np.memmap(Path(folder, "rows"), "float64", "w+", shape=(16_000_000, 32))
        mapped[...] = 1
        mapped.flush()

        def plain(compute):
            for start in range(0, len(mapped), rows):
                compute(ml.MLArray(mapped[start : start + rows], **options))

        def streamed(compute):
            for batch in ml.iter_batches(mapped, rows, **options):
                compute(batch)

        (each,) = np.divide(seconds(lambda: plain(len)), len(mapped) // rows)
        ballast = values(100_000)
        repeats = round(each / seconds(lambda: np.sin(ballast))[0])
        held = peak_bytes(lambda: streamed(len)) / (rows * 32 * 4)
        for name, compute in {
            "waiting as long as conversion, as for a GPU": lambda batch: time.sleep(each),
            "computing as long on one core": lambda batch: [
                np.sin(ballast) for _ in range(repeats)
            ],
        }.items():
            note = f"holds {held:.1f} batches"
            yield race(name, lambda: streamed(compute), note, loop=lambda: plain(compute))


@numba.njit(parallel=True)
def five_points(a, b):
    for i in numba.prange(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            b[i, j] = np.float32(0.25) * (
                a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
            )


@numba.njit(parallel=True)
def seven_points(a, b):
    for i in numba.prange(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            for k in range(1, a.shape[2] - 1):
                sides = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                b[i, j, k] = np.float32(0.25) * (
                    a[i, j, k] + sides + a[i, j, k - 1] + a[i, j, k + 1]
                )


def stencils():
    """Stencils on float32"""
    for name, shape, by_hand in (
        ("5 points, 4,000 x 4,000", (4000, 4000), five_points),
        ("7 points, 250 x 250 x 250", (250, 250, 250), seven_points),
    ):
        a, b = values(*shape, dtype="float32"), np.zeros(shape, "float32")
        by_hand(a, b)  # starts Numba, which is not part of our compile time
        steps = np.eye(a.ndim, dtype=int)
        offsets = [0 * steps[0], *steps, *-steps]
        u = stencil.field(a)
        kernel = stencil.Kernel(0.25 * sum(u[tuple(offset)] for offset in offsets), out=b)
        started = time.perf_counter()
        kernel()
        note = f"first call {time.perf_counter() - started:.2f} s"
        cuts = [tuple(slice(1 + by, n - 1 + by) for by, n in zip(o, shape)) for o in offsets]

        def sliced():
            b[cuts[0]] = 0.25 * sum((a[cut] for cut in cuts[1:]), a[cuts[0]])

        yield race(name, kernel, note, **{"sliced NumPy": sliced})
        yield race(name, kernel, **{"parallel Numba": lambda: by_hand(a, b)})


SUITES = [storage, batches, stencils]
