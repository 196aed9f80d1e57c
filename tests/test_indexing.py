"""Indexing against NumPy, on every device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import assert_same

import mlarray as ml
from mlarray._operations.index_functions import BY_NUMPY_NAME
from mlarray.testing import strategies

ARRAYS = strategies.numpy_arrays(
    st.sampled_from(["i8", "i2", "c16"]), strategies.shapes(max_dims=4), st.sampled_from("CF")
)


@st.composite
def keys(draw, shape):
    """Draw any mixture of integers, slices, new axes, an ellipsis, index arrays and masks."""
    items, axis = [], 0
    common = draw(st.sampled_from([(), (2,), (3,), (2, 1), (2, 3), (0,)]))
    shapes = st.sampled_from([common, common, common[1:]])
    while axis < len(shape) and draw(st.integers(0, 5)):
        length = shape[axis]
        kind = draw(
            st.sampled_from(["int", "slice", "none", "array", "array", "mask", "flag", "..."])
        )
        positions = st.integers(-length - draw(st.sampled_from([0] * 9 + [1])), max(length - 1, 0))
        taken = 1
        if kind == "int":
            item = draw(positions)
        elif kind == "slice":
            item = draw(st.slices(length))
        elif kind == "array":
            item = draw(npst.arrays(st.sampled_from(["i8", "i1"]), shapes, elements=positions))
        elif kind == "mask":
            taken = draw(st.integers(1, len(shape) - axis))
            item = draw(npst.arrays(bool, shape[axis : axis + taken]))
        elif kind == "...":
            item, taken = ..., draw(st.integers(0, len(shape) - axis))
        else:
            item, taken = None if kind == "none" else draw(st.booleans()), 0
        items.append(item)
        axis += taken
    return tuple(items)


def on_device(key):
    return tuple(ml.asarray(item) if isinstance(item, np.ndarray) else item for item in key)


@given(st.data())
def test_get_and_set(device, data):
    values = data.draw(ARRAYS)
    steps = [slice(None, None, data.draw(st.sampled_from([1, 1, 2, -1]))) for _ in values.shape]
    whole, our_whole = values, ml.MLArray(values, copy=True)
    values, x = whole[*steps, ...], our_whole[*steps, ...]
    key = data.draw(keys(values.shape))
    ours = on_device(key) if data.draw(st.booleans()) else key
    try:
        expected = values[key]
    except IndexError:
        with pytest.raises(IndexError):
            x[ours]
        with pytest.raises(IndexError):
            x[ours] = -1
    else:
        assert_same(x[ours], expected)
        shape = expected.shape[data.draw(st.integers(0, expected.ndim)) :]
        given = -strategies.distinct_values(shape, "i8")
        values[key] = x[ours] = given
        np.add.at(values, key, np.broadcast_to(given, expected.shape).copy())
        BY_NUMPY_NAME["add.at"](x, ours, given)
    assert_same(our_whole, whole)


@pytest.mark.parametrize(
    "key",
    [
        5,
        -6,
        [0, 5],
        [-6],
        np.array([2**64 - 1], "u8"),
        [True, False],
        [1.0],
        1.0,
        "a",
        (0, 0),
        2**70,
    ],
    ids=str,
)
def test_bad_indices_raise_and_write_nothing(device, key):
    x = ml.arange(5)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 9
    assert x.tolist() == [0, 1, 2, 3, 4]


def test_slices_are_views_and_elements_are_not(device):
    x = ml.arange(5)
    x[1:][0] = 9
    x[0], x[4] = x[4], x[0]
    x[[2, 2]] = [7, 8]
    x[3:4] += 10
    assert x.tolist() == [4, 9, 8, 13, 0]
    assert x[[]].shape == x[np.zeros(0, bool)].shape == (0,)
    assert x[None][[], [9]].shape == (0,)
    assert x[x[-1]].item() == 4


@pytest.mark.parametrize("order", "CF")
def test_large_row_gather(device, order):
    values = np.arange(1_200_000, dtype="f4").reshape(-1, 12).copy(order)
    rows = np.random.default_rng(0).integers(-len(values), len(values), 100_000)
    x = ml.MLArray(values)
    assert_same(x[rows], values[rows])
    assert_same(x[values[:, 0] % 5 > 0, :], values[values[:, 0] % 5 > 0])
    rows[-1] = len(values)
    with pytest.raises(IndexError):
        x[rows]


@pytest.mark.parametrize("key", [slice(None), [0, 1]], ids=str)
def test_values_that_do_not_fit_write_nothing(device, key):
    x = ml.zeros(2, dtype="u1")
    for missing in (np.ma.masked_equal([1, 2], 2), [1, None]):
        with pytest.raises(ValueError, match="missing value at row 1"):
            x[key] = missing
    with pytest.raises(OverflowError):
        x[key] = range(255, 257)
    with pytest.raises(ValueError, match="one value"):
        x.fill(range(2))
    assert x.tolist() == [0, 0]


def test_numpy_functions_never_clamp_an_index(device):
    x = ml.arange(2)
    for call in (
        lambda: np.choose(x + 1, [x, x]),
        lambda: np.compress([0, 0, 1], x),
        lambda: np.searchsorted(x, x, sorter=x + 1),
    ):
        with pytest.raises((IndexError, ValueError, TypeError)):
            call()


@pytest.mark.parametrize("order", "CF")
def test_take_and_put(device, order):
    values = np.arange(6).reshape(2, 3)
    x = ml.MLArray(values, order=order)
    assert_same(ml.take(x, [[2], [-1]], axis=1), values.take([[2], [-1]], axis=1))
    assert_same(np.take(x, [4, 0]), [4, 0])
    assert_same(ml.take_along_axis(x, [[2], [0]]), [[2], [3]])
    assert_same(ml.nonzero(x)[1], values.nonzero()[1])
    ml.put(x, [1, -1, 3], [10, 20])
    for write in (ml.put, np.put):
        with pytest.raises(IndexError):
            write(x, [0, 6], 99)
    for read in (lambda: ml.take(x, [6]), lambda: ml.take_along_axis(x, [[3], [0]])):
        with pytest.raises(IndexError):
            read()
    assert x.tolist() == [[0, 10, 2], [10, 4, 20]]


WRITES = {
    "slice": lambda x: x.__setitem__(slice(None), 1),
    "mask": lambda x: x.__setitem__(x > 0, 1),
    "view": lambda x: x.T[0].fill(1),
    "in place": lambda x: x.__iadd__(1),
    "out": lambda x: ml.add(x, 1, out=x),
    "reduction": lambda x: ml.sum(ml.stack([x, x]), axis=0, out=x),
    "copyto": lambda x: ml.copyto(x, 1),
    "put": lambda x: ml.put(x, [0], 1),
    "fill_diagonal": lambda x: ml.fill_diagonal(x, 1),
    "np.add": lambda x: np.add(x, 1, out=x),
    "np.add.at": lambda x: np.add.at(x, [0], 1),
    "np.copyto": lambda x: np.copyto(x, 1),
    "np.putmask": lambda x: np.putmask(x, x > 0, 1),
    "np.clip": lambda x: np.clip(x, 0, 1, x),
    "np.nan_to_num": lambda x: np.nan_to_num(x, copy=False),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_every_write_to_a_read_only_array_raises(device, write):
    base = ml.full((2, 2), 5.0)
    device.synchronize()
    raw = ml.Buffer.from_pointer(base.ptr, 32, device=device, owner=base, readonly=True)
    with pytest.raises(ValueError, match="read-only"):
        write(ml.MLArray(raw, dtype="f8", shape=(2, 2), order="C"))
    assert base.tolist() == [[5, 5], [5, 5]]
