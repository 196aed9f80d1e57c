import os
import re
from importlib import import_module

# Tests that do not take the `device` fixture are about the host, even beside a GPU.
os.environ.setdefault("MLARRAY_DEVICE", "cpu")
os.environ.setdefault("NUMBA_THREADING_LAYER", "omp")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import cuda_stand_in
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import mlarray as ml
from mlarray._convert import staging
from mlarray._convert.lanes import lanes_of
from mlarray._core.device import backend_of

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--devices", default="cpu", help="comma-separated, such as cpu,cuda:0,sycl:0")
    parser.addoption("--stand-in", action="store_true", help="run cuda devices without a GPU")
    parser.addoption("--only-skip", metavar="REGEX", help="fail a skip for any other reason")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU, so the stand-in skips it")
    if config.getoption("stand_in"):
        cuda_stand_in.install()
    elif "cuda" in config.getoption("devices"):
        vars(np).setdefault("row_stack", np.vstack)  # numba-cuda needs it, and NumPy 2.5 has none
    for name in config.getoption("devices").split(","):
        ml.Device(name).synchronize()  # a requested device that is missing fails the run
        backend_of(name).reads_pageable = False  # so that a CPU device takes a GPU's route


def pytest_generate_tests(metafunc):
    devices = [ml.Device(name) for name in metafunc.config.getoption("devices").split(",")]
    choices = {
        "device": devices,
        "accelerator": [device for device in devices if device.kind != "cpu"],
        "cuda": [device for device in devices if device.kind == "cuda"],
        "sycl": [device for device in devices if device.kind == "sycl"],
    }
    for name, chosen in choices.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, chosen, indirect=True, ids=str)


def _fail_unexpected_skip(report, config):
    expected = config.getoption("only_skip")
    if expected is not None and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not re.search(expected, reason):
            report.outcome, report.longrepr = "failed", f"Not expected. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_unexpected_skip((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_unexpected_skip((yield), collector.config)


def as_default(request):
    on_stand_in = request.param.kind == "cuda" and cuda_stand_in.is_installed()
    if on_stand_in and request.node.get_closest_marker("gpu"):
        pytest.skip("needs a real GPU")
    with ml.using_device(request.param) as device:
        yield device


# Each runs a test once for every requested device of its kind, as the default device.
device = pytest.fixture(as_default, name="device")
accelerator = pytest.fixture(as_default, name="accelerator")
cuda = pytest.fixture(as_default, name="cuda")
sycl = pytest.fixture(as_default, name="sycl")


@pytest.fixture
def cupy(cuda):
    return import_module("cupy")


@pytest.fixture
def stand_in(cuda):
    """The CUDA stand-in, for a test that counts what the device is asked to do."""
    if not cuda_stand_in.is_installed():
        pytest.skip("needs the CUDA stand-in")
    return cuda_stand_in


@pytest.fixture
def fresh_lanes():
    """Start with no pinned lanes and leave none, so that a test may change their size."""
    lanes_of.cache_clear()
    yield
    lanes_of.cache_clear()


@pytest.fixture
def small_blocks(monkeypatch, fresh_lanes):
    """Shrink the lanes' blocks, so that a small array fills each many times."""
    monkeypatch.setattr(staging, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(staging, "DIRECT_BYTES", 0)
