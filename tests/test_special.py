"""`ml.special`, against SciPy."""

import numpy as np
import pytest
from support import assert_same, optional, peak_bytes

import mlarray as ml

scipy_special = optional("scipy.special")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

OVER_AXES = ["softmax", "log_softmax", "logsumexp"]
EDGES = [-np.inf, -3e38, -1000, -40, 0, 1, 1000, 3e38, np.inf, np.nan]


def check(name, x, dtype=None, **options):
    """Compare with SciPy's float64 result, rounded to the dtype that ours should have."""
    values = np.asarray(x).copy()
    dtype = np.dtype(dtype or x.dtype)
    with np.errstate(all="ignore"):
        expected = getattr(scipy_special, name)(values.astype("f8"), **options).astype(dtype)
    result = getattr(ml.special, name)(x, **options)
    assert result.device == x.device
    info = np.finfo(dtype)
    rtol = info.eps * (1 if dtype == "f2" else 32)
    atol = rtol if name.startswith("log") else info.tiny
    np.testing.assert_allclose(np.asarray(result), expected, rtol, atol, strict=True)
    assert_same(x, values)
    return result


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_edges(device, dtype):
    pairs = ml.asarray([[a, b] for a in EDGES for b in EDGES], dtype=dtype)
    check("expit", pairs)
    for name in OVER_AXES:
        check(name, pairs, axis=1)
    tail = ml.special.logsumexp(ml.asarray([0, -40], dtype=dtype)).item()
    assert tail == pytest.approx(np.exp(-40), rel=1e-6, abs=0)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
def test_axes(device, axis):
    x = ml.asarray(np.random.default_rng(0).uniform(1, 9, (3, 4, 5)))[::-1, ::2]
    for name in OVER_AXES:
        check(name, x, axis=axis)
    check("logsumexp", x, axis=axis, keepdims=True)


@pytest.mark.parametrize("name", ["expit", *OVER_AXES])
def test_dtypes(device, name):
    check(name, ml.asarray([0, 3, 200], dtype="u1"), "f8")  # whose differences would wrap
    check(name, ml.asarray([True, False]), "f8")
    check(name, ml.zeros(70_000, dtype="f2"))  # whose sum would overflow
    check(name, ml.asarray(2.0))
    assert getattr(ml.special, name)([1, 2]).device == device
    with pytest.raises(TypeError, match="real numbers"):
        getattr(ml.special, name)(ml.asarray([1j]))


def test_empty_axes(device):
    x = ml.zeros((0, 3), dtype="f4")
    assert_same(ml.special.expit(x), x)
    assert_same(ml.special.logsumexp(x, 0), np.full(3, -np.inf, "f4"))
    assert_same(ml.special.logsumexp(x, 1, keepdims=True), np.empty((0, 1), "f4"))
    for function in (ml.special.softmax, ml.special.log_softmax):
        assert_same(function(x, 1), x)
        with pytest.raises(ValueError, match="empty axis"):
            function(x, 0)
        with pytest.raises(np.exceptions.AxisError):
            function(x, 2)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(60_001, 5), (500, 701), (40, 3, 3001)])
def test_tiles(shape, order):
    values = np.random.default_rng(0).uniform(1, 9, shape)
    values[-1, -1] = np.inf  # which must not warn on a helper thread either
    x = ml.asarray(values, order=order)
    assert check("expit", x).order == order
    for axis in range(x.ndim):
        check("logsumexp", x, axis=axis)
    assert check("softmax", x, axis=1).order == check("log_softmax", x, axis=1).order == order


def test_the_host_makes_no_large_temporary(monkeypatch):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", "2")
    x = ml.ones((400_000, 10))
    for name in OVER_AXES:
        result, peak = peak_bytes(lambda name=name: getattr(ml.special, name)(x, 1))
        assert peak < result.nbytes + x.nbytes / 4


def test_the_host_never_waits(stand_in):
    x = ml.ones((100, 10))
    with stand_in.counting() as counts:
        ml.special.expit(x)
        for name in OVER_AXES:
            getattr(ml.special, name)(x, 1)
    assert counts["waits"] == 0 < counts["launches"]


def test_expit_is_one_kernel(stand_in):
    x = ml.ones(100)
    with stand_in.counting() as counts:
        ml.special.expit(x)
    assert counts["launches"] == counts["allocations"] == 1


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("step", [1, 2])
def test_results_keep_the_layout(device, order, step):
    x = ml.ones((400, 6), order=order)[::step]
    assert ml.special.expit(x).order == ml.special.softmax(x, axis=1).order == order
