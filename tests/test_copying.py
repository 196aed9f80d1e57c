"""Creation and the copy family."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same

import mlarray as ml
from mlarray.testing import strategies

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize("order", "KACF")
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_orders_match_numpy(device, order, axes):
    x, values = ml.MLArray(CUBE).transpose(axes), CUBE.transpose(axes)
    for result in (x.copy(order), x.astype("f8", order), ml.empty_like(x, order=order)):
        assert result.strides == values.copy(order).strides
        assert result.ptr != x.ptr
    assert_same(x.copy(order), values)
    assert ml.asnumpy(ml.from_numpy(values)).strides == values.strides


@given(strategies.numpy_arrays(), st.sampled_from("CF"))
def test_reshape_is_a_view_when_numpys_is(device, values, order):
    x = ml.MLArray(values)
    assert_same(x.ravel(order), values.ravel(order))
    assert_same(x.flatten(order), values.flatten(order))
    assert_same(x.reshape(x.shape[::-1], order=order), values.reshape(x.shape[::-1], order=order))
    assert x.ravel(order).c_contiguous


def test_reshape_refusals(device):
    x = ml.MLArray(CUBE)
    assert x.reshape(6, -1).ptr == x.ptr
    with pytest.raises(ValueError, match="copy=False"):
        x.T.reshape(-1, copy=False)
    with pytest.raises(ValueError, match="cannot reshape"):
        x.reshape(5, 5)


def test_creation(device):
    x = ml.MLArray(CUBE, dtype="i2", order="F")
    assert (ml.zeros((2, 3)).order, ml.zeros(2).dtype, ml.ones(2).dtype) == ("C", "f8", "f8")
    assert_same(ml.full(2, True), [True, True])
    assert_same(ml.full(2, x[1, 0, 0]), np.array([12, 12], "i2"))
    assert_same(ml.ones_like(x, shape=(2, 1)), np.ones((2, 1), "i2"))
    assert_same(ml.full_like(x, 2.5, dtype="f4"), np.full(x.shape, 2.5, "f4"))
    assert ml.zeros_like(x, shape=(5, 6, 7)).order == "F"
    assert ml.asarray(x) is x
    assert ml.zeros_like(x.to_device("cpu")).device == "cpu"


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: ml.full(2, "1"), TypeError),
        (lambda: ml.full(2, None), TypeError),
        (lambda: ml.full(2, [1, 2]), TypeError),
        (lambda: ml.full(2, ml.ones(2)), TypeError),
        (lambda: ml.full(2, 2**70), OverflowError),
        (lambda: ml.asarray(2**70), OverflowError),
        (lambda: ml.full(2, 300, dtype="i1"), ValueError),
        (lambda: ml.zeros(-1), ValueError),
        (lambda: ml.zeros((2**40, 2**40)), ValueError),
        (lambda: ml.zeros(2.5), TypeError),
        (lambda: ml.zeros(2, order="K"), ValueError),
        (lambda: ml.zeros(2, memory="fast"), ValueError),
    ],
)
def test_bad_creation(device, make, error):
    with pytest.raises(error):
        make()


def test_astype_follows_numpy(device):
    x = ml.asarray([1.9, -2.9])
    assert_same(x.astype("i4"), np.array([1, -2], "i4"))
    assert_same(ml.asarray([257]).astype("u1"), np.array([1], "u1"))
    assert_same(ml.asarray([1j, 0]).astype(bool), [True, False])
    assert x.astype("f8", copy=False) is x
    assert x.astype("f4", device="cpu").device == "cpu"
    with pytest.raises(TypeError, match="same_kind"):
        x.astype("i4", casting="same_kind")
    with pytest.warns(np.exceptions.ComplexWarning):
        assert_same(ml.asarray([1 + 2j]).astype("f8"), [1.0])


@pytest.fixture(params=["within", "up", "down"])
def ends(request, device):
    return {"within": (device, device), "up": (device, "cpu"), "down": ("cpu", device)}[
        request.param
    ]


@pytest.mark.parametrize("shape", [(), (4,), (3, 1), (2, 3, 4), (1, 1, 2, 1, 4)])
@pytest.mark.parametrize("where", [None, [True, False, False, True]])
def test_copyto_casts_and_broadcasts(ends, small_blocks, shape, where):
    values = strategies.distinct_values(shape, "i2")
    expected = np.zeros((2, 3, 8), "f4")
    target = ml.MLArray(expected, order="F", device=ends[0])
    ml.copyto(target[..., ::-2], ml.MLArray(values, device=ends[1]), where=where)
    np.copyto(expected[..., ::-2], values, where=True if where is None else where)
    assert_same(target, expected)


@pytest.mark.parametrize(
    ("value", "options", "error"),
    [
        (1.5, {}, TypeError),
        (np.ones(3), {}, TypeError),
        (300, {}, OverflowError),
        ([1, 2], {}, ValueError),
        ([[1, 2, 3]] * 2, {}, ValueError),
        (1, {"where": [1, 0, 1]}, TypeError),
        (1, {"where": [True, False]}, ValueError),
        ("1", {"casting": "unsafe"}, TypeError),
    ],
)
def test_bad_copyto_writes_nothing(device, value, options, error):
    x = ml.zeros(3, dtype="i1")
    with pytest.raises(error):
        ml.copyto(x, value, **options)
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("side", [4, 800])
def test_overlap_is_as_if_through_a_temporary(device, side):
    values = np.arange(side * side, dtype="f8").reshape(side, side)
    x = ml.MLArray(values, copy=True)
    for array, copyto in ((x, ml.copyto), (values, np.copyto)):
        copyto(array[1:], array[:-1])
        copyto(array, array.T)
        copyto(array, array[::-1], where=array % 2 == 0)
        array[[1, 0]] = array[:2].copy() if array is values else array[:2]
        array[1:] += array[:-1]
    assert_same(x, values)


@pytest.mark.parametrize("shape", [(3, 3), (7, 3), (3, 7), (3, 3, 3), (0, 0)])
@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("value", [5, [1, 2]])
def test_fill_diagonal(device, shape, wrap, value):
    expected, x = np.zeros(shape), ml.zeros(shape, order="F")
    np.fill_diagonal(expected, value, wrap)
    ml.fill_diagonal(x, value, wrap)
    assert_same(x, expected)


@pytest.mark.parametrize("shape", [(3,), (2, 2, 3)])
def test_fill_diagonal_needs_a_diagonal(shape):
    with pytest.raises(ValueError, match="diagonal"):
        ml.fill_diagonal(ml.zeros(shape), 1)
