"""Gathers, scatters and totals by index: their values, layouts, waits and memory."""

import mmap
import re
from types import SimpleNamespace

import numpy as np
import pytest
from cuda_stand_in import run_on_host
from support import assert_same
from test_cuda_kernels import compile_for_gpu

import mlarray as ml
from mlarray._backends.cuda import selection_plans
from mlarray._backends.cuda.conversion import C_TYPES
from mlarray._backends.cuda.selection import CudaSelectKernels
from mlarray._backends.host import HOST
from mlarray._core.dtypes import ALL
from mlarray._operations.index_functions import BY_NUMPY_NAME
from mlarray.testing import strategies

LAYOUTS = {
    "C": lambda x: x,
    "F": lambda x: x.T.copy().T,
    "stepped": lambda x: x[::2, 1::3],
    "reversed": lambda x: x[::-1, ::-1],
    "offset": lambda x: x[:, 1:9],
}
UFUNCS = [np.add, np.maximum, np.minimum]


def draw(length, shape, dtype="i8"):
    low = 0 if np.dtype(dtype).kind == "u" else -length
    return np.random.default_rng(0).integers(low, length, shape).astype(dtype)


def pair(shape, dtype="f4", layout="C"):
    """Return equal arrays in NumPy and on the default device, and the whole of each."""
    whole = strategies.distinct_values(shape, dtype)
    ours = ml.MLArray(whole, copy=True)
    return LAYOUTS[layout](whole), LAYOUTS[layout](ours), whole, ours


def call(name, *arguments, **options):
    result = BY_NUMPY_NAME[name](*arguments, **options)
    return None if result is None else ml.MLArray._wrap(result)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["?", "f2", "f4", "c16"])
@pytest.mark.parametrize(("length", "count"), [(40, 30), (40, 300), (3000, 300)])
def test_rows_and_columns(device, layout, dtype, length, count):
    values, x, whole, ours = pair((length, 12), dtype, layout)
    for axis in (0, 1):
        index = draw(values.shape[axis], count if axis == 0 or length < 100 else 5)
        index[-1] = index[0] % values.shape[axis]
        key, own = [(slice(None), i) if axis else i for i in (index, ml.asarray(index))]
        assert_same(x[own], values[key])
        values[key] = x[own] = np.roll(strategies.distinct_values(values[key].shape, dtype), 1)
        assert_same(ours, whole)


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL if dtype.kind in "iu"], ids=str)
@pytest.mark.parametrize("count", [5, 600])
def test_every_index_dtype_is_checked(device, dtype, count):
    values, x, *_ = pair((100, 2))
    index = draw(100, 2 * count, dtype)
    assert_same(x[ml.asarray(index)[::-2]], values[index[::-2]])
    for bad in {100, np.iinfo(dtype).max, np.iinfo(dtype).min} - {0}:
        index[count] = bad
        own = ml.asarray(index)
        words = "out of bounds" if bad >= 2**63 else f"index {bad} is out of bounds for axis 0 with"
        for attempt in (
            lambda own: x[own],
            lambda own: x[own, own % 2],
            lambda own: x.__setitem__(own, 7),
            lambda own: x.__setitem__(own, ml.ones((2 * count, 2))),
            lambda own: call("add.at", x, own, np.float32(1)),
        ):
            with pytest.raises(IndexError, match=words):
                attempt(own)
    assert_same(x, values)


def test_narrow_indices_reach_past_their_sign_bit(device):
    x = ml.arange(70_000)
    for dtype, index in ("u1", 255), ("u2", 65_535), ("i1", -128):
        assert x[ml.asarray([index], dtype=dtype)].tolist() == [index % 70_000]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_writes_through_several_indices(device, layout):
    values, x, whole, ours = pair((30, 12), "i8", layout)
    key = draw(len(values), (40, 1)), draw(values.shape[1], 20)
    values[key] = x[tuple(map(ml.asarray, key))] = -np.arange(800).reshape(40, 20)
    assert_same(ours, whole)


def test_a_key_may_overlap_what_it_writes(device):
    values = draw(2000, 2000) % 2000
    x, expected = ml.MLArray(values, copy=True), values.copy()
    expected[values] = values[::-1]
    x[x] = x[::-1]
    assert_same(x, expected)
    flags = ml.asarray(values > 1000)
    flags[flags[::-1]] = False
    assert_same(flags, (values > 1000) & ~(values > 1000)[::-1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_value_through_a_mask(device, layout):
    values, x, whole, ours = pair((20, 12), "f4", layout)
    cells = values % 3 == 0
    rows, columns = cells[:, 0] | (np.arange(len(values)) == 1), cells[0]
    for key, value in [
        ((cells,), -0.5),
        ((rows,), np.arange(values.shape[1])),
        ((slice(1, None), columns), np.arange(len(values) - 1)[:, None]),
        ((2, columns), np.nan),
    ]:
        own = tuple(ml.asarray(item) if isinstance(item, np.ndarray) else item for item in key)
        values[key] = x[own] = value
        assert_same(ours, whole)


def test_a_mask_over_the_planes_of_a_reversed_array(device):
    x = ml.zeros((2, 2, 4), dtype="i8")
    x[:, :, 1::-1][ml.asarray([False, True])] = 7
    assert x.tolist() == [[[0] * 4] * 2, [[7, 7, 0, 0]] * 2]


@pytest.mark.parametrize("order", "CF")
def test_results_keep_their_operands_order(accelerator, order):
    x, index = ml.zeros((9, 7), order=order), ml.asarray([1, 2, 1])
    for result in x[index], x[:, index], x[[1, 2]], x[x[:, 0] == 0], x[::2][index]:
        assert result.order == order


def counted(stand_in, work):
    ml.default_device().synchronize()
    with stand_in.counting() as counts:
        work()
    return counts


@pytest.mark.parametrize("count", [100, 1000])
def test_waits(stand_in, count):
    x, rows = ml.zeros((2000, 8)), ml.ones((count, 8))
    on_host = draw(8, count)
    index, mask, line = ml.asarray(on_host), x > 0, x[:, 0] == 0
    few = 1 if count == 100 else 2
    for work, waits, launches in [
        (lambda: x[index], 1, 1),
        (lambda: x[:, index[:3]], 1, 1),
        (lambda: x[index, index], 1, 3),
        (lambda: x.__setitem__(index, rows), 1, few),
        (lambda: x.__setitem__(index, 0), 1, few),
        (lambda: x.__setitem__(mask, 0), 0, 1),
        (lambda: x.__setitem__(line, 1), 0, 2),
        (lambda: x[0, 0], 0, 0),
        (lambda: call("add.at", x, index, rows), 1, 2),
    ]:
        counts = counted(stand_in, work)
        assert (counts["waits"], counts["launches"]) == (waits, launches)
    assert counted(stand_in, lambda: x[line])["waits"] == 1
    upload = counted(stand_in, lambda: ml.asarray(on_host))["waits"]
    assert counted(stand_in, lambda: x[on_host])["waits"] == upload
    assert counted(stand_in, lambda: x.__setitem__(on_host, rows))["waits"] == upload


def kernels_on_the_host(allocated):
    """Return the CUDA kernels over NumPy arrays. They note the bytes that they allocate."""

    def empty(*layout):
        array = HOST.empty(*layout)
        allocated.append(array.nbytes)
        return array

    def launch_and_report(*launch):
        run_on_host(*launch, failed := np.zeros((), "i8"))
        return int(failed)

    calls = {"launch": run_on_host, "launch_and_report": launch_and_report, "fill": np.copyto}
    return CudaSelectKernels(SimpleNamespace(address=HOST.address, empty=empty, **calls))


@pytest.mark.parametrize("count", [3, 1000])
def test_few_rows_of_a_huge_array_take_little_memory(count):
    huge = np.frombuffer(mmap.mmap(-1, 2**33 + 2), "u1")  # untouched pages cost nothing
    index = np.resize([2**33, -(2**32) - 7, 2**31, 2**33, *draw(2**33, 300)], count)
    values, allocated = np.arange(1, count + 1).astype("u1"), []
    kernels, result = kernels_on_the_host(allocated), np.empty(count, "u1")
    last = dict(zip(index.tolist(), values))
    assert kernels.scatter(huge, [index], values, True)
    assert kernels.gather(result, huge, [index], True)
    assert result.tolist() == huge[index].tolist() == [last[row] for row in index.tolist()]
    assert kernels.gather(result, huge.reshape(-1, 2), list(np.divmod(index, 2)), True)
    assert_same(result, huge[index])
    assert sum(allocated) <= 40 * count


def test_a_walk_past_32_bits():
    source = selection_plans.source_code() + (
        "__global__ void far(const Walk walk, Index* out) {"
        " blockIdx.x = 20000000; const Spot at = own_spot(walk); *out = at.array; }"
    )
    shape, strides = (2**17, 2**17 + 1), (2**18, 1)
    plan = selection_plans.plan_masked(shape, (strides,) * 3, 1, 0)
    run_on_host(source, "far", 1, 1, plan.walk, out := np.zeros(1, "i8"))
    assert out[0] == np.dot(np.unravel_index(20_000_000 * 256, shape), strides)


def test_nvrtc_compiles_every_kernel():
    moving = ("gather", "scatter", "scatter_few", "write_where")
    names = [f"{kernel}<{word}>" for kernel in moving for word in ("unsigned char", "Wide")]
    names += [f"accumulate<{C_TYPES[dtype]}, ADD>" for dtype in ALL]
    names += [f"accumulate<{C_TYPES[dtype]}, MAXIMUM>" for dtype in ALL if dtype.kind != "c"]
    ptx = compile_for_gpu(selection_plans.source_code(), [*names, "join", "claim", "mark"])
    assert ptx.count(".entry") == len(names) + 3
    assert ".local" not in ptx
    assert re.search(r"ld\.global\S*\.v[24]\.[ub](32|64)", ptx)  # a Wide is one load


def check_at(ufunc, values, key, operand):
    x, expected = ml.MLArray(values, copy=True), values.copy()
    items = key if isinstance(key, tuple) else (key,)
    own = tuple(ml.asarray(item) if isinstance(item, np.ndarray) else item for item in items)
    with np.errstate(all="ignore"):
        call(f"{ufunc.__name__}.at", x, own, operand)
        ufunc.at(expected, key, operand)
    assert_same(x, expected)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        *[(np.add, dtype) for dtype in ("?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8")],
        *[(np.maximum, dtype) for dtype in ("?", "i2", "u8", "f2", "f4", "c16")],
        *[(np.minimum, dtype) for dtype in ("?", "u1", "i8", "f8")],
    ],
)
def test_at_for_each_dtype(device, ufunc, dtype):
    for length, count in (5, 900), (50, 40):
        values, operand = draw(4, (length, 5)).astype(dtype), draw(3, (count, 5)).astype(dtype)
        if values.dtype.kind in "fc":
            values[0, 0] = operand[3, 1] = np.nan
            operand[4, 2] = np.inf
        check_at(ufunc, values, draw(length - 1, count), operand)


@pytest.mark.parametrize("ufunc", UFUNCS[:2])
@pytest.mark.parametrize("order", "CF")
def test_at_takes_any_key_and_broadcasts(device, ufunc, order):
    values, rows = draw(9, (4, 6)).astype("f4", order), draw(4, 1000)
    for key, operand in [
        (rows, 2),
        (rows, np.arange(6)),
        (rows.reshape(-1, 2), np.arange(2, dtype="f4")[:, None]),
        ((rows, draw(6, 1000)[::-1]), draw(20, 1000)),
        ((slice(None, None, -1), rows), draw(20, (4, 1000))),
        ((1, rows), 1.5),
        (values > 0, 3),
        (slice(1, 3), np.arange(6)),
        ((2, 3), 7),
        ([], 1),
    ]:
        check_at(ufunc, values, key, operand)
    with pytest.raises(ValueError, match="broadcast"):
        call("add.at", ml.MLArray(values), rows, np.ones(5, "f4"))


@pytest.mark.parametrize("ufunc", UFUNCS)
@pytest.mark.parametrize(
    ("dtype", "operand"),
    [("i8", [0.6, 0.6, -2.5]), ("u1", [300, -1, 7]), ("u1", 300), ("?", [1, -2, 0]), ("i8", 2.0)],
)
def test_at_casts_each_step_as_numpy_does(device, ufunc, dtype, operand):
    check_at(ufunc, np.array([1, 1], dtype), np.array([0, 0, 1]), operand)


@pytest.mark.parametrize("ufunc", UFUNCS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("groups", [7, 5000])
def test_at_on_many_host_rows(ufunc, order, groups):
    values, operand = draw(9, (groups, 16)).astype("f8", order), draw(99, (40_000, 16), "f4")
    check_at(ufunc, values, draw(groups - 2, 40_000, "i2"), operand)


def test_at_broadcasts_flat_values_over_a_matrix_of_indices(device):
    x = ml.zeros(6)
    call("add.at", x, np.arange(6).reshape(2, 3), np.arange(1.0, 4))
    assert x.tolist() == [1, 2, 3, 1, 2, 3]


def test_adding_keeps_an_untouched_negative_zero(device):
    x = ml.asarray([-0.0, 1.0])
    call("add.at", x, ml.ones(500, dtype="i8"), 1.0)
    assert np.signbit(np.asarray(x)).tolist() == [True, False]


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "i8"])
@pytest.mark.parametrize("count", [0, 9, 2000])
def test_bincount(device, dtype, count):
    values = (draw(20, 2 * count) % 20).astype(dtype)
    x, values = ml.asarray(values)[::2], values[::2]
    assert_same(call("bincount", x), np.bincount(values))
    assert_same(call("bincount", x, minlength=30), np.bincount(values, minlength=30))
    for weights in draw(9, count), draw(9, count).astype("f4") / 4:
        expected = np.bincount(values, weights, 3)
        assert_same(call("bincount", x, ml.asarray(weights), 3), expected)


@pytest.mark.parametrize(
    ("x", "options", "error"),
    [
        ([1, -1], {}, ValueError),
        ([1.0], {}, TypeError),
        ([[1]], {}, ValueError),
        ([1], {"minlength": -1}, ValueError),
        ([1], {"minlength": 1.5}, TypeError),
        ([1, 2], {"weights": [1.0]}, ValueError),
        ([1], {"weights": [1j]}, TypeError),
    ],
)
def test_bincount_refuses_what_numpy_does(device, x, options, error):
    with pytest.raises(error):
        call("bincount", ml.asarray(x), **options)


READS = {
    "take": [([7, -1],), ([[1], [0]], 1), (2, 0)],
    "take_along_axis": [(np.array([[2], [-1], [0]]), 1), (np.array([11, 0]), None)],
}


@pytest.mark.parametrize("order", "CF")
def test_functions_of_indices(device, order):
    values = np.arange(12).reshape(3, 4)
    x = ml.MLArray(values, order=order, copy=True)
    for name, calls in READS.items():
        for arguments in calls:
            assert_same(call(name, x, *arguments), getattr(np, name)(values, *arguments))
    for mode in "wrap", "clip":
        assert_same(call("take", x, [-14, 13], mode=mode), values.take([-14, 13], mode=mode))
        assert_same(
            call("choose", x - 2, [x, 7], mode=mode), (values - 2).choose([values, 7], mode=mode)
        )
    assert_same(call("choose", x[0] % 3, x), np.choose(values[0] % 3, values))
    which = values.reshape(2, 3, 2) % 3
    assert_same(call("choose", ml.asarray(which)[:, :, ::-1], [5, 6, 7]), which[:, :, ::-1] + 5)
    assert_same(call("choose", x > 4, [0.5, x[0]]), np.choose(values > 4, [0.5, values[0]]))
    for axis in None, 1:
        assert_same(call("compress", x[0] - 1, x, axis), np.compress(values[0] - 1, values, axis))
    for name, *arguments in [
        ("put_along_axis", np.array([[1, 1], [0, 3], [-1, 2]]), [-1, -2], 1),
        ("put", [14, 3, -20], [50, 60], "wrap"),
    ]:
        call(name, x, *arguments)
        getattr(np, name)(values, *arguments)
    for name, error, *arguments in [
        ("take", IndexError, x, ml.asarray([12])),
        ("compress", IndexError, [0, 0, 0, 1], x, 0),
        ("put_along_axis", IndexError, x, ml.asarray([[0], [4], [0]]), 9, 1),
        ("choose", ValueError, ml.asarray([-1]), x),
        ("choose", ValueError, ml.asarray([3]), x),
    ]:
        with pytest.raises(error):
            call(name, *arguments)
    assert_same(x, values)
