"""Indexing, totals by index and labels on CUDA. `devices.cuda` runs them."""

import cupy
import numpy as np
import torch
from gpu_harness import SHRINK, against, to_torch
from harness import values

import mlarray as ml

ROWS = 2_000_000 // SHRINK


def everywhere(array):
    """Return an array in mlarray, CuPy and torch."""
    return ml.MLArray(array), cupy.asarray(array), to_torch(array)


def integers(stop, count):
    return everywhere(np.random.default_rng(0).integers(0, stop, count))


def gathers_and_scatters():
    for rows, count, order in (
        (ROWS, ROWS, "C"),
        (ROWS, ROWS, "F"),
        (ROWS, 4096, "C"),
        (1000, 100, "C"),
    ):
        x, native, tensor = everywhere(values(rows, 32, dtype="f4").copy(order))
        new, new_native, new_tensor = everywhere(values(count, 32, dtype="f4").copy(order))
        i, j, k = integers(rows, count)
        work = f"{count:,} of {rows:,} rows of 32 float32, {order}"
        yield against(
            f"gather {work}", lambda: x[i], CuPy=lambda: native[j], torch=lambda: tensor[k]
        )
        yield against(
            f"scatter {work}",
            lambda: x.__setitem__(i, new),
            CuPy=lambda: native.__setitem__(j, new_native),
            torch=lambda: tensor.__setitem__(k, new_tensor),
        )
    yield against("x[0, 0]", lambda: x[0, 0], CuPy=lambda: native[0, 0].copy())


def masks():
    array = values(ROWS, 32, dtype="f4")
    (x, native, tensor), (i, j, k) = everywhere(array), everywhere(array > np.median(array[0]))
    yield against(
        "x[mask] = 0, 2M x 32",
        lambda: x.__setitem__(i, 0),
        CuPy=lambda: native.__setitem__(j, 0),
        torch=lambda: tensor.__setitem__(k, 0),
    )


def totals():
    x, native, tensor = everywhere(values(ROWS, 32, dtype="f4"))
    for groups in 16, 1000:
        i, j, k = integers(groups, ROWS)
        sums, native_sums, tensor_sums = everywhere(np.zeros((groups, 32), "f4"))
        yield against(
            f"add 2M rows of 32 into {groups:,} groups",
            lambda: np.add.at(sums, i, x),
            CuPy=lambda: cupy.add.at(native_sums, j, native),
            torch=lambda: tensor_sums.index_add_(0, k, tensor),
        )


def labels():
    for classes in 10, 100_000:
        y, native, tensor = integers(classes, 5 * ROWS)
        yield against(
            f"encode 10M labels of {classes:,} classes",
            lambda: ml.encode_labels(y),
            CuPy=lambda: cupy.unique(native, return_inverse=True),
            torch=lambda: torch.unique(tensor, return_inverse=True),
        )
        yield against(
            f"count 10M labels of {classes:,} classes",
            lambda: np.bincount(y),
            CuPy=lambda: cupy.bincount(native),
            torch=lambda: torch.bincount(tensor),
        )


PARTS = [gathers_and_scatters, masks, totals, labels]
