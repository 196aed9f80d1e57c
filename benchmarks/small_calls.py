"""Small calls on CUDA, each beside the same in bare CuPy."""

import cupy
import numpy as np
from harness import values

import mlarray as ml

EXPRESSIONS = [
    *("x + y", "x.sum()", "x @ w", "xp.empty((100, 10))", "xp.zeros((100, 10))"),
    *("x[10:20]", "x.reshape(-1)", "float(one)"),
]


class Scaler:
    @ml.reflect
    def fit(self, X):
        self.mean_ = ml.validate_data(self, X).mean(axis=0)
        return self

    @ml.reflect
    def transform(self, X):
        return ml.validate_data(self, X, reset=False) - self.mean_


def small_calls_beside_cupy(with_torch):
    """Yield the name of each call, ours and CuPy's. CUDA must be the default device."""
    host = values(1000, 32, dtype="f4")
    spaces = [
        {"xp": xp, "x": put(host), "y": put(host), "w": put(host[0]), "one": put(np.array(1.0))}
        for xp, put in ((ml, ml.MLArray), (cupy, cupy.asarray))
    ]
    for expression in EXPRESSIONS:
        yield expression, *[eval(f"lambda: {expression}", space) for space in spaces]
    x, native = [space["x"] for space in spaces]
    model, mean = Scaler().fit(native), native.mean(axis=0)

    def by_hand(data):
        data = cupy.asarray(data, "f4")
        bool(cupy.isfinite(data).all())
        return data - mean

    yield "wrap a CuPy array", lambda: ml.MLArray(native), lambda: cupy.asarray(native)
    yield "hand back a CuPy array", lambda: x.to_output("cupy"), native.view
    yield "transform a CuPy array", lambda: model.transform(native), lambda: by_hand(native)
    if with_torch:
        import torch

        tensor = torch.from_dlpack(native)
        yield "wrap a tensor", lambda: ml.MLArray(tensor), lambda: cupy.from_dlpack(tensor)
        yield "hand back a tensor", lambda: x.to_output("torch"), lambda: torch.from_dlpack(native)
        yield (
            "transform a tensor",
            lambda: model.transform(tensor),
            lambda: torch.from_dlpack(by_hand(tensor)),
        )
