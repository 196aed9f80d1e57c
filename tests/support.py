"""What several test modules share."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import cuda_stand_in
import numpy as np
import pytest

import mlarray as ml

ROOT = Path(__file__).parents[1]
_INSTALL_STAND_IN = f"""\
import sys
sys.path.append({str(ROOT / "tests")!r})
__import__("cuda_stand_in").install()
"""


class _Missing:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith(("_", "pytest")):  # collection inspects a module's globals
            raise AttributeError(attribute)
        pytest.skip(f"could not import {self._name!r}")


def optional(name):
    """Return a library. If it is not installed, only the tests that use it are skipped."""
    return import_module(name) if find_spec(name.partition(".")[0]) else _Missing(name)


def assert_same(actual, expected):
    """Assert equal values, shape and dtype."""
    expected = np.asarray(expected)
    native = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.asarray(actual), native, strict=True)


def through_pointer(x):
    """Read the array that `ptr` and `strides` describe, without the help of its own view."""
    if not x.size:
        return np.empty(x.shape, x.dtype)
    reaches = [(length - 1) * step for length, step in zip(x.shape, x.strides)]
    low = sum(reach for reach in reaches if reach < 0)
    nbytes = sum(map(abs, reaches)) + x.itemsize
    x.device.synchronize()
    raw = bytes(ml.Buffer.from_pointer(x.ptr + low, nbytes, device=x.device, owner=x))
    return np.ndarray(x.shape, x.dtype, raw, -low, x.strides)


def exporter(**interface):
    return SimpleNamespace(__array_interface__={"version": 3, **interface})


def peak_bytes(function):
    """Return a function's result, and the most host memory that NumPy and Python held for it."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, **environment):
    """Run code in a new interpreter and return what it prints. None removes a variable.

    It has the CUDA stand-in if that is the caller's default device.
    """
    merged, code = {**os.environ, **environment}, textwrap.dedent(code)
    if cuda_stand_in.is_installed() and ml.default_device().kind == "cuda":
        code = _INSTALL_STAND_IN + code
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={name: str(value) for name, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr, done.stderr
    return done.stdout.strip()
