"""Timing one piece of work beside its peers."""

import sys
import time
import timeit
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mlarray as ml

ROUNDS = 5


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    note: str = ""

    @property
    def speedup(self):
        return self.theirs / self.ours


def sampler(function, device):
    """Return a function that measures the seconds per call once."""
    function()  # compiles and fills caches
    started = time.perf_counter()
    function()
    ml.Device(device).synchronize()
    calls = max(1, int(0.01 / (time.perf_counter() - started)))
    # Quick calls are timed in bulk. A slow one is timed alone, without freeing its result.
    timed = function if calls == 1 else lambda: timeit.Timer(function).timeit(calls)

    def sample():
        timings = ml.profiling.benchmark(
            timed, n_repeat=3, n_warmup=0, max_duration=0.1, devices=[device]
        )
        return max(timings.host_times.min(), timings.device_times[device].min()) / calls

    return sample


def seconds(*functions, device="cpu"):
    """Return each function's best time. They take turns, so that noise hits all alike."""
    samplers = [sampler(function, device) for function in functions]
    return np.min([[sample() for sample in samplers] for _ in range(ROUNDS)], axis=0).tolist()


def race(work, ours, note="", device="cpu", **peers):
    """Time `ours` beside the fastest of `peers`."""
    own, *times = seconds(ours, *peers.values(), device=device)
    theirs, peer = min(zip(times, peers))
    return Row(work, own, peer, theirs, note)


def install_stand_in():
    """Put the tests' stand-in for a GPU under CuPy, and return it."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import cuda_stand_in

    cuda_stand_in.install()
    return cuda_stand_in


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def values(*shape, dtype="float64"):
    return (np.random.default_rng(0).random(shape) * 100).astype(dtype)


def named(shape):
    return " x ".join(f"{length:,}" for length in shape)
