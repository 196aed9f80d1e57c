"""Stencils against sums of shifted slices."""

import copy
import gc
import itertools
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, run_python

import mlarray as ml
from mlarray import stencil
from mlarray.testing import lay_out

SHAPES = {
    "line": lambda offset: not any(offset[:-1]),
    "plus": lambda offset: np.count_nonzero(offset) <= 1,
    "diagonal": lambda offset: len(set(map(abs, offset))) == 1,
    "box": lambda offset: True,
}


@pytest.mark.parametrize("radius", range(5))
@pytest.mark.parametrize("name", SHAPES)
@settings(max_examples=4)
@given(st.randoms(use_true_random=True))
def test_shapes(device, name, radius, random):
    ndim = random.randint(1, 4 if name != "box" or radius < 2 else 2)
    dtype = random.choice(["f4", "f8"])
    inner = tuple(random.randint(1, 3) for _ in range(ndim))
    offsets = list(filter(SHAPES[name], itertools.product(range(-radius, radius + 1), repeat=ndim)))
    reach = np.max(offsets, axis=0)
    rng = np.random.default_rng(random.getrandbits(32))
    values = rng.random(inner + 2 * reach).astype(dtype)
    x = ml.asarray(lay_out(values, random.choice(["C", "F", "stepped", "reversed"])))
    u = stencil.field(stencil.padded(x) if random.random() < 0.5 else x)
    weights = [random.choice([0.5, rng.random(1), rng.random(inner)]) for _ in offsets]
    expression = sum(
        u[offset] * (ml.asarray(w) if np.ndim(w) else w) for offset, w in zip(offsets, weights)
    )
    out = random.choice([None, ml.full_like(x, 7), stencil.padded(ml.full_like(x, 7))])

    def window(offset):
        return tuple(slice(r + by, r + by + n) for r, by, n in zip(reach, offset, inner))

    expected = np.full(values.shape, 0.0 if out is None else 7.0)
    expected[window([0] * ndim)] = sum(values[window(o)] * w for o, w in zip(offsets, weights))
    kernel = stencil.Kernel(expression, out=out)
    result = kernel()
    assert result is kernel() is (result if out is None else out)
    np.testing.assert_allclose(np.asarray(result), expected, 1e-5 if dtype == "f4" else 1e-12)


def test_a_large_array_and_a_large_stencil(device):
    values = np.arange(1500 * 700, dtype="f4").reshape(1500, 700) % 101
    u = stencil.field(ml.asarray(values))
    assert_same(stencil.Kernel(u[1, ...] - u[:, -2])()[:-1, 2:], values[1:, 2:] - values[:-1, :-2])
    cube = stencil.field(ml.ones((7, 7, 7)))
    box = sum(cube[offset] for offset in itertools.product(range(-3, 4), repeat=3))
    assert stencil.Kernel(box)().sum().item() == 343


def test_weights_are_read_at_each_call_and_arrays_kept_alive(device):
    scale, divisor = ml.asarray(2.0), ml.asarray([1, 2])
    u, v = stencil.field(ml.asarray([1.0, 2.0, 3.0])), stencil.field(ml.ones(3))
    base = u[1] - v[0]
    kernel = stencil.Kernel(scale * base / divisor - -base / 2)
    del u, v
    gc.collect()
    assert kernel().tolist() == [2.5, 3, 0]
    scale[...], divisor[1] = 4, 8
    assert kernel().tolist() == [4.5, 2, 0]
    assert stencil.Kernel(base)().tolist() == [1, 2, 0]


def test_numpy_arrays_are_used_in_place():
    values, out = np.arange(3.0), np.zeros(3)
    kernel = stencil.Kernel(stencil.field(values)[-1], out=out)
    values += 1
    assert kernel() is out
    assert out.tolist() == [0, 1, 2]


def test_out_may_interleave_with_an_input(device):
    state = ml.asarray([[1.0, 0.0], [2.0, 0.0], [4.0, 0.0]])
    u = stencil.field(state[:, 0])
    assert stencil.Kernel(u[1] - u[0], out=state[:, 1])().tolist() == [1, 2, 0]


def test_a_deep_copy_uses_its_own_arrays(device):
    x = ml.arange(3.0)
    kernel = stencil.Kernel(stencil.field(x)[1])
    other, copied = copy.deepcopy((x, kernel))
    other += 1
    assert (copied().tolist(), kernel.out.tolist()) == ([2, 3, 0], [0, 0, 0])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kernel_runs_after_a_fork():
    code = """
        import os, signal, mlarray as ml
        kernel = ml.stencil.Kernel(ml.stencil.field(ml.ones((2000, 2000)))[0, 0])
        kernel().fill(0)
        if not os.fork():
            signal.alarm(60)
            os._exit(int(kernel().min()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "1"


def test_without_numba():
    code = """
        import sys
        sys.modules["numba"] = None
        import mlarray as ml
        u = ml.stencil.field(ml.asarray([1.0, 2.0, 4.0]))
        print(ml.stencil.Kernel(u[1] - u[0])())
    """
    assert run_python(code) == "[1. 2. 0.]"


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x, u: stencil.Kernel(u[1], out=x), ValueError, "overlaps"),
        (lambda x, u: stencil.Kernel(u[-2] + u[2]), ValueError, "wider"),
        (lambda x, u: stencil.Kernel(u[1] * ml.ones(4)), ValueError, r"shape \(3,\)"),
        (lambda x, u: stencil.Kernel(u[1], out=ml.zeros(5)), ValueError, "alike"),
        (lambda x, u: stencil.Kernel(u), TypeError, "needs an expression"),
        (lambda x, u: u[0] * u[1], TypeError, "linear"),
        (lambda x, u: u[0] + 1, TypeError, "linear"),
        (lambda x, u: 1 / u[0], TypeError, "linear"),
        (lambda x, u: u[0] * "1; drop", TypeError, "linear"),
        (lambda x, u: u[0] * np.complex64(1), TypeError, "real number"),
        (lambda x, u: stencil.field([1.0]), ValueError, "Make an MLArray"),
        (lambda x, u: u[1:], IndexError, "offset"),
        (lambda x, u: u[0, 0], IndexError, "1 offset"),
        (lambda x, u: stencil.field(ml.arange(3)), TypeError, "float32 or float64"),
    ],
)
def test_mistakes(device, mistake, error, message):
    x = ml.ones(4)
    with pytest.raises(error, match=message):
        mistake(x, stencil.field(x))


def test_mixed_devices(accelerator):
    with pytest.raises(ValueError, match="different devices"):
        stencil.Kernel(stencil.field(ml.ones(3))[0] + stencil.field(np.ones(3))[0])


@pytest.mark.parametrize("width", [1, 16, 1024])
def test_padded(device, width):
    values = np.arange(6.0 * width, dtype="f4").reshape(2, 3, width)
    x = stencil.padded(values)
    others = [stencil.padded(values) for _ in range(16)]  # one may be aligned by chance
    assert {each.ptr % 64 for each in others} == {x.strides[1] % 64} == {0}
    assert x.strides[1].bit_count() > 1
    assert_same(x + x[::-1].copy()[::-1], 2 * values)
