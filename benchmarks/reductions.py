"""Reductions on the host."""

from functools import partial

import torch
from harness import named, peak_bytes, race, values

import mlarray as ml

TORCH = {"mean": torch.mean, "std": partial(torch.std, correction=0), "max": torch.amax}


def reduction(name, array, axis, work):
    ours = partial(getattr(ml.MLArray(array), name), axis)
    return race(
        work,
        ours,
        f"{peak_bytes(ours) / 1e6:.1f} MB extra",
        NumPy=partial(getattr(array, name), axis),
        torch=partial(TORCH[name], torch.from_numpy(array), axis),
    )


def down_tall_matrices():
    """Reducing the columns of tall matrices, 16 million values"""
    for columns in (2, 10, 32, 100, 1000):
        for dtype, order in [("float32", "C"), ("float32", "F"), ("float64", "C")]:
            array = values(16_000_000 // columns, columns, dtype=dtype).copy(order)
            for name in TORCH:
                yield reduction(name, array, 0, f"{name}, {named(array.shape)} {dtype} {order}")


SUITES = [down_tall_matrices]
