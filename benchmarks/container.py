"""The container's own overhead, its operations and its outputs."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from harness import Row, race, values

import mlarray as ml


def overhead():
    """Wrapping, beside torch.from_numpy"""
    array = values(100, 10)
    x, MLArray, from_numpy = ml.MLArray(array), ml.MLArray, torch.from_numpy
    for work, ours in {
        "MLArray(ndarray)": lambda: MLArray(array),
        "x[1:5]": lambda: x[1:5],
        'x.to_output("numpy")': lambda: x.to_output("numpy"),
    }.items():
        yield race(work, ours, torch=lambda: from_numpy(array))
    code = (
        "from time import perf_counter as now\n"
        "start = now(); import numpy; middle = now(); import mlarray\n"
        "print(now() - start, middle - start)"
    )
    cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as an installed package is
    command = [sys.executable, "-c", code]
    runs = [subprocess.check_output(command, env=cached).split() for _ in range(9)]
    ours, theirs = np.array(runs, float).min(axis=0)
    yield Row("import mlarray", ours, "NumPy", theirs, f"{(ours - theirs) * 1e3:+.0f} ms")


def operations():
    """Operations, beside the same call on NumPy"""
    calls = ["x + x", "x * 2", "xp.exp(x)", "x.sum()", "xp.sum(x, axis=0)", "x.T @ x", "np.sin(x)"]
    small_only = [
        "xp.add(x, x, out=y)",
        "x.reshape(-1)",
        "x[1, 2:]",
        "xp.zeros((10, 4))",
        "x.copy()",
    ]
    for shape in [(10, 4), (200_000, 32)]:
        array = values(*shape)
        for call in calls + small_only * (array.size < 100):
            ours, theirs = [
                eval(f"lambda: {call}", {"x": x, "y": x.copy(), "xp": xp, "np": np})
                for x, xp in ((ml.MLArray(array), ml), (array, np))
            ]
            row = race(f"{call}, {array.size:,} values", ours, NumPy=theirs)
            extra = row.ours - row.theirs
            yield row._replace(
                note=f"{extra * 1e6:+.1f} us" if array.size < 100 else f"{extra / row.theirs:+.0%}"
            )


def copies():
    """Copies and row selection, 1,000,000 x 32"""
    array = values(1_000_000, 32)
    target = np.empty(array.shape, "float32", "F")
    x, y = ml.MLArray(array), ml.MLArray(target)
    yield race('copy("F")', lambda: x.copy("F"), NumPy=lambda: array.copy("F"))
    yield race("astype", lambda: x.astype("f4"), NumPy=lambda: array.astype("f4"))
    yield race("copyto, F float32", lambda: ml.copyto(y, x), NumPy=lambda: np.copyto(target, array))
    yield race(
        "assignment, F float32",
        lambda: y.__setitem__(..., x),
        NumPy=lambda: target.__setitem__(..., array),
    )
    yield race("ones", lambda: ml.ones(array.shape), NumPy=lambda: np.ones(array.shape))
    rows = np.random.default_rng(0).integers(0, len(array), len(array))
    for order in "CF":
        narrow = array.astype("float32", order)
        x = ml.MLArray(narrow)
        yield race(f"X[random rows], {order} float32", lambda: x[rows], NumPy=lambda: narrow[rows])


def outputs():
    """Outputs from C order, beside each library's own constructor"""
    names = [f"x{place}" for place in range(32)]
    for rows in (10, 1_000_000):
        array = values(rows, 32, dtype="float32")
        x = ml.MLArray(array, copy=True)
        for kind, peer in {
            "torch": lambda: torch.from_numpy(array),
            "jax": lambda: jax.device_put(array).block_until_ready(),
            "pandas": lambda: pd.DataFrame(array, copy=False),
            "polars": lambda: pl.from_numpy(array, names),
            "pyarrow": lambda: pa.table(list(array.T), names),
        }.items():
            yield race(f"{kind}, {rows:,} x 32", lambda: x.to_output(kind), **{kind: peer})


SUITES = [overhead, operations, copies, outputs]
