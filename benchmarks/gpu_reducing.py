"""Reductions on CUDA. `devices.cuda` runs them."""

from functools import partial

import cupy
import numpy as np
import torch
from gpu_harness import SHRINK, against, to_torch
from harness import named, values

import mlarray as ml

# Each is NumPy's spelling, which suits an MLArray and a CuPy array, and then torch's.
MOMENTS = {
    "sum(axis=0)": (lambda x: x.sum(0), lambda t: t.sum(0)),
    "mean(axis=0)": (lambda x: x.mean(0), lambda t: t.mean(0)),
    "var(axis=0)": (lambda x: x.var(0), lambda t: t.var(0, correction=0)),
    "std(axis=0)": (lambda x: x.std(0), lambda t: t.std(0, correction=0)),
}
OTHERS = {
    "sum()": (lambda x: x.sum(), lambda t: t.sum()),
    "std()": (lambda x: x.std(), lambda t: t.std(correction=0)),
    "sum(axis=1)": (lambda x: x.sum(1), lambda t: t.sum(1)),
    "max(axis=0)": (lambda x: x.max(0), lambda t: t.amax(0)),
    "max(axis=1)": (lambda x: x.max(1), lambda t: t.amax(1)),
    "x[:, 1].sum()": (lambda x: x[:, 1].sum(), lambda t: t[:, 1].sum()),
    "x[:, 1:].max()": (lambda x: x[:, 1:].max(), lambda t: t[:, 1:].max()),
    "argmax(axis=0)": (lambda x: x.argmax(0), lambda t: t.argmax(0)),
    "argmin(axis=1)": (lambda x: x.argmin(1), lambda t: t.argmin(1)),
    "isnan().any()": (lambda x: np.isnan(x).any(), lambda t: t.isnan().any()),
    "isnan().any(axis=0)": (lambda x: np.isnan(x).any(0), lambda t: t.isnan().any(0)),
    "count_nonzero(axis=0)": (lambda x: np.count_nonzero(x, 0), lambda t: t.count_nonzero(0)),
    "nanmean(axis=0)": (lambda x: np.nanmean(x, 0), lambda t: t.nanmean(0)),
    "norm(axis=0)": (lambda x: np.linalg.norm(x, axis=0), lambda t: t.norm(dim=0)),
    "norm(axis=1)": (lambda x: np.linalg.norm(x, axis=1), lambda t: t.norm(dim=1)),
}
MATRICES = [(5_000_000, 4, "C"), (2_000_000, 32, "C"), (2_000_000, 32, "F"), (40_000, 784, "C")]


def matrices():
    """Yield a label, and one float32 matrix in each of mlarray, CuPy and torch."""
    for rows, columns, order in MATRICES:
        array = values(rows // SHRINK, columns, dtype="f4").copy(order)
        native = cupy.asarray(array, order=order)
        yield f"{named(array.shape)} {order}", ml.MLArray(native), native, to_torch(array)


def moments():
    for label, x, _, tensor in matrices():
        for work, (ours, theirs) in MOMENTS.items():
            yield against(f"{work}, {label}", partial(ours, x), torch=partial(theirs, tensor))


def other_reductions():
    for label, x, native, tensor in matrices():
        for work, (ours, theirs) in OTHERS.items():
            for peer in ({"torch": partial(theirs, tensor)}, {"CuPy": partial(ours, native)}):
                yield against(f"{work}, {label}", partial(ours, x), **peer)
        theirs = partial(torch.linalg.vecdot, tensor, tensor)
        yield against(f"vecdot(x, x), {label}", partial(ml.vecdot, x, x), torch=theirs)


PARTS = [moments, other_reductions]
