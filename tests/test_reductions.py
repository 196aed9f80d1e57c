"""Reductions give NumPy's answer in float64, on every device and by every route."""

import re
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, peak_bytes
from test_cuda_kernels import compile_for_gpu

import mlarray as ml
from mlarray._backends.cuda import reduction
from mlarray._backends.reduce_kernels import Axis, Fold
from mlarray._core.device import backend_of
from mlarray._core.dtypes import ALL, FLOAT32, FLOAT64
from mlarray._operations.reduce import calls, extremes, folding, statistics, tiling

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORDERED = ["min", "max", "argmin", "argmax"]
PLAIN = ["sum", "prod", "mean", "var", "std", *ORDERED]
NAMES = [*PLAIN, "any", "all", "count_nonzero", *(f"nan{name}" for name in PLAIN)]
LAYOUTS = {
    "C": lambda x: x,
    "F": lambda x: x.copy("F"),
    "stepped": lambda x: ml.stack([x, x], axis=-1)[..., 1],
    "cropped": lambda x: ml.concat([x, x], axis=-1)[..., : x.shape[-1]],
    "reversed": lambda x: ml.flip(ml.flip(x).copy("C")),
    "broadcast": lambda x: ml.broadcast_to(x[:1], x.shape),
}


@pytest.fixture
def tiny_plans(monkeypatch):
    """Make a few hundred elements take every step that millions do."""
    for module, constants in {
        calls: {"SMALL": 0, "_SHORT_DOT": 0},
        extremes: {"SMALL": 0},
        statistics: {"SMALL": 0},
        folding: {"SMALL": 0, "_HOST_LANES": 16, "_DEVICE_LANES": 16, "_LEAST_STEPS": 2},
        tiling: {"_READ_IN_PLACE": (200, 200), "_COPIED": (90, 90), "_ON_DEVICE": 700},
    }.items():
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(folding, "_LEAST_RUN_LANES", 2)
    monkeypatch.setattr(tiling, "LEAST_DEPTH", 4)


def sample(shape, dtype, seed=0, specials=()):
    """Return values with many ties, whose products stay in range."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "biu":
        return (rng.integers(-2, 100, shape) * 0x0123_4567_89AB_CDEF >> 3 * (seed % 2)).astype(
            dtype
        )
    values = rng.choice([-1, 1, 1, 1, 1.0625, 0.9375], shape).astype(dtype)
    values *= rng.choice([1, 1j], shape) if dtype.kind == "c" else 1
    for special in specials:
        values.flat[rng.integers(values.size, size=3)] = special
    return values


def check(function, *operands, **options):
    """Compare with NumPy's value in double precision, and with its dtype or its error."""
    plain = [np.asarray(x).copy() for x in operands]
    wide = [x.astype(np.result_type(x, "f8")) if x.dtype.kind in "fc" else x for x in plain]
    try:
        dtype = np.asarray(function(*plain, **options)).dtype
    except (TypeError, ValueError) as error:
        with pytest.raises(type(error)):
            function(*operands, **options)
        return
    result = function(*operands, **options)
    assert isinstance(result, ml.MLArray) and result.device == operands[0].device
    expected = np.asarray(function(*wide, **options)).astype(dtype)
    if dtype.kind in "fc":
        tolerance = {2: 1e-3, 4: 1e-6, 8: 1e-12}[np.finfo(dtype).dtype.itemsize]
        np.testing.assert_allclose(np.asarray(result), expected, tolerance, tolerance, strict=True)
    else:
        assert_same(result, expected)
    for x, before in zip(operands, plain):
        assert_same(x, before)


def dtypes_of(device):
    """Each dtype costs CUDA, and SYCL, a compilation for each reduction."""
    return ALL if device.kind == "cpu" else ["f4", "f4", "f4", "f2", "i1", "u8", "?", "c8"]


@st.composite
def arrays(draw, dtypes, specials=((), (0,), (np.nan,), (np.inf, -np.inf), (np.nan, np.inf))):
    lengths = draw(st.lists(st.sampled_from([1, 2, 3, 5]), max_size=3))
    shape = draw(st.permutations([*lengths, draw(st.sampled_from([1, 19, 70, 203]))]))
    dtype = np.dtype(draw(st.sampled_from(dtypes)))
    chosen = draw(st.sampled_from(specials)) if dtype.kind == "f" else ()
    values = sample(shape, dtype, draw(st.integers(0, 9)), chosen)
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](ml.MLArray(values))


def axes_of(x, several=True):
    one = st.integers(-x.ndim, x.ndim - 1)
    many = st.lists(st.integers(0, x.ndim - 1), unique=True).map(tuple)
    return st.one_of(one, st.none(), *[many] * several)


@pytest.mark.parametrize("name", NAMES)
def test_plans_agree_with_numpy(device, tiny_plans, name):
    @settings(max_examples=60 if device.kind == "cpu" else 8)
    @given(arrays(dtypes_of(device)), st.booleans(), st.data())
    def run(x, keepdims, data):
        if x.dtype.kind != "c" or name.removeprefix("nan") not in ORDERED or device.kind == "cpu":
            axis = data.draw(axes_of(x, several="arg" not in name))
            check(getattr(np, name), x, axis=axis, keepdims=keepdims)

    run()


@pytest.mark.parametrize("order", [2, 1, 0, np.inf, -np.inf, 3, -1])
def test_vector_norms_agree_with_numpy(device, tiny_plans, order):
    @settings(max_examples=30 if device.kind == "cpu" else 6)
    @given(arrays(["f4", "i1", "c8"]), st.booleans(), st.data())
    def run(x, keepdims, data):
        axis = data.draw(axes_of(x))
        check(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=order)

    run()


def test_dot_products_agree_with_numpy(device, tiny_plans):
    @settings(max_examples=100 if device.kind == "cpu" else 25)
    @given(arrays(["f4", "i1", "c8"]), st.sampled_from(["f4", "i1"]), st.data())
    def run(x, dtype, data):
        axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
        shape = data.draw(st.sampled_from([x.shape, x.shape[axis:][:1], x.shape[1:]]))
        y = ml.MLArray(sample(shape, dtype).real if shape else np.ones((), dtype))
        if x.dtype.kind == y.dtype.kind == "i" or "i" not in (x.dtype.kind, y.dtype.kind):
            check(np.vecdot, *data.draw(st.permutations([x, y])), axis=axis)

    run()


@pytest.mark.parametrize("order", [None, "fro", 1, -1, np.inf, -np.inf])
def test_matrix_norms_agree_with_numpy(device, tiny_plans, order):
    x = ml.MLArray(sample((2, 70, 3), "f8"))
    check(np.linalg.matrix_norm, x, ord=order, keepdims=True)
    check(np.linalg.norm, x[0], ord=order)
    assert_same(ml.linalg.matrix_norm(x, ord=order), np.linalg.matrix_norm(x, ord=order))


def test_numpys_other_spellings(device, tiny_plans):
    x, weights = ml.MLArray(sample((70, 3), "f4")), ml.MLArray(np.arange(70, dtype="f4"))
    for function in np.ptp, np.average, np.amin, np.add.reduce, np.logical_or.reduce:
        check(function, x)
        check(function, x, axis=1, keepdims=True)
    check(lambda x: np.std(x, 0, None, None, 1, True), x)
    check(np.nanvar, x, axis=0, correction=1)
    check(np.linalg.norm, x, axis=0)
    check(lambda x, weights: np.average(x, 0, weights), x, weights)
    check(lambda x: np.average(x, weights=abs(x), keepdims=True), x)
    check(lambda x: np.average(x, 1, [1, 2, 3]), x.astype("i1"))
    with pytest.raises(ZeroDivisionError):
        np.average(x, 1, [1, -1, 0])


def test_other_arguments_are_left_to_the_library():
    x = ml.MLArray(sample((70, 3), "f8"))
    check(np.sum, x, initial=5)
    check(np.linalg.norm, x, ord="nuc")
    check(lambda x: np.mean(x, axis=0, where=x > 0), x)
    check(np.sum, x, dtype="i1")
    check(lambda x: x.max(0, initial=5) + x.sum(initial=1) + x.std(0, ddof=1, where=x > 0), x)


@pytest.mark.parametrize("rows", [3000, 300_000])
@pytest.mark.parametrize("layout", ["C", "F", "cropped"])
def test_float32_keeps_its_accuracy(device, rows, layout):
    values = np.random.default_rng(0).normal(1000, 1, (rows + 1, 4)).astype("f4")
    values[:, 0] = 0.1  # every addition rounds the same way
    x = LAYOUTS[layout](ml.MLArray(values))
    for name in "sum", "mean", "var", "std":
        for axis in 0, None:
            expected = getattr(values.astype("f8"), name)(axis).astype("f4")
            for function in getattr(ml, name), getattr(ml.MLArray, name), getattr(np, name):
                np.testing.assert_allclose(function(x, axis=axis), expected, 1e-6, strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("spread", [1, 0.011, 0.009, 1e-4, 1e-6, 1e-7, 0])
def test_a_variance_is_accurate_however_small_beside_the_mean(spread, order):
    """Two values in turn make the rounding errors of a sum of squares add up, and not cancel."""
    rng, rows = np.random.default_rng(0), 300_000
    noise = np.stack([rng.normal(size=rows), np.resize([-1.0, 1.0], rows)], axis=1)
    values = np.c_[1234.567 * (1 + spread * noise), noise].astype("f4", order)
    x, wide = ml.MLArray(values, device="cpu"), values.astype("f8", "F")
    np.testing.assert_allclose(np.asarray(x.var(0, ddof=1)), wide.var(0, ddof=1), rtol=2e-7)
    np.testing.assert_allclose(np.asarray(x.std(0, dtype="f8")), wide.std(0), rtol=1e-12)


@pytest.mark.parametrize("length", [1000, 70_000])
@pytest.mark.parametrize(("dtype", "value"), [("f2", 100), ("f4", 3e38)])
def test_a_mean_does_not_overflow_on_the_way(device, dtype, value, length):
    x = ml.full((length, 2), value, dtype=dtype)
    assert_same(x.mean(axis=0), np.full(2, value, dtype))
    assert_same(x.std(axis=0), np.zeros(2, dtype))
    if dtype == "f2":
        assert_same(x.mean(), np.float16(value))


@pytest.mark.parametrize("name", NAMES)
def test_empty_and_0d_arrays(device, name):
    for shape, axis in ((0, 3), 0), ((0, 3), 1), ((0,), None), ((), None), ((2,), 1):
        check(getattr(np, name), ml.ones(shape, dtype="f4"), axis=axis)


def test_slices_without_values(device):
    x = ml.MLArray(np.array([[np.nan, 1, np.nan], [np.nan, 2, 3]], "f4"))
    for name in PLAIN:
        check(getattr(np, f"nan{name}"), x, axis=0)
    for ddof in 1, 2, 3:
        check(np.nanstd, x, axis=0, ddof=ddof)
        check(np.var, x.astype("f8"), axis=0, ddof=ddof)


@pytest.mark.parametrize("rows", [20, 20_000])
def test_nan_in_a_reversed_matrix(device, rows):
    values = sample((rows, 3), "f4", specials=[np.nan] * 3)
    x = ml.MLArray(values)[::-1, ::-1]
    for function in np.argmax, np.nanargmax, np.nanmax, np.nanmean, np.nanstd:
        check(function, x)
        check(function, x, axis=0)


def test_the_host_warns_as_numpy_does():
    x = ml.MLArray([[np.nan, 1], [np.nan, 2]])
    for function, message in (np.nanmean, "empty"), (np.nanmax, "All-NaN"), (np.nanvar, "freedom"):
        with pytest.warns(RuntimeWarning, match=message):
            function(x, axis=0)
        with warnings.catch_warnings(action="error"):
            function(x, axis=1)


def test_dtype_and_out(device, tiny_plans):
    x, floats = ml.full((300, 2), 100, dtype="i1"), ml.full((3000, 2), 100, dtype="f2")
    for dtype in "i1", "u2", "i4", "f4", "c8":
        check(np.sum, x, axis=0, dtype=dtype)
    check(np.var, floats, axis=0, dtype="f8")
    for function in ml.sum, ml.MLArray.sum, np.sum, np.add.reduce:
        out = ml.empty(2, dtype="f4")
        assert function(floats, axis=0, out=out) is out
        assert_same(out, np.full(2, 300_000, "f4"))
    with pytest.raises(ValueError, match="does not fit"):
        floats.max(axis=1, out=out)


def test_results_keep_the_order_of_their_axes(device, tiny_plans):
    assert ml.ones((5, 70, 3), dtype="f4").copy("F").sum(axis=1).strides == (4, 20)


@pytest.mark.parametrize("order", "CF")
def test_threads_change_no_bit_and_need_little_memory(monkeypatch, order):
    values = np.random.default_rng(0).normal(size=(700_001, 6)).astype("f4", order)
    x = ml.MLArray(values)
    norm = np.linalg.vector_norm
    for function in np.sum, np.std, np.argmax, np.nanmean, np.count_nonzero, norm:
        results = []
        for threads in "1", "16":
            monkeypatch.setenv("MLARRAY_NUM_THREADS", threads)
            result, peak = peak_bytes(partial(function, x, axis=0))
            assert peak < values.nbytes / 2
            results.append(result)
        assert_same(*results)


@pytest.mark.parametrize("function", [np.sum, np.std, np.nanmean])
def test_short_rows_need_little_more_than_their_result(function):
    x = ml.MLArray(sample((2_000_000, 2), "f4"))
    result, peak = peak_bytes(partial(function, x, axis=1))
    assert peak - result.nbytes < x.nbytes / 2
    assert_same(result[-100:], function(np.asarray(x[-100:]), axis=1))


def test_the_portable_plan_starts_with_many_outputs(device, monkeypatch):
    outputs, combined = [], folding.combined

    def watched(*arguments):
        outputs.append((result := combined(*arguments)).size)
        return result

    monkeypatch.setattr(folding, "combined", watched)
    monkeypatch.setattr(backend_of(device), "reduce_kernels", None)
    check(np.max, ml.MLArray(sample((250_001, 3), "f4")), axis=0)
    assert outputs[0] > (1000 if device.kind == "cpu" else 30_000)


def test_cuda_never_waits_and_launches_little(stand_in):
    x = ml.MLArray(sample((40_001, 3), "f4"))
    for function, launches in (np.mean, 2), (np.std, 4), (np.argmax, 4), (np.nanmax, 2):
        with stand_in.counting() as counts:
            function(x, axis=0)
        assert (counts["launches"], counts["waits"]) == (launches, 0)
    with stand_in.counting() as counts:
        x[:100].sum(), x[:100].max(axis=0)
    assert not any(name.startswith("fold") for name in counts)


@pytest.mark.parametrize("columns", [1, 3, 32, 90, 784])
@pytest.mark.parametrize("is_tall", [True, False])
def test_the_kernel_fills_a_gpu(columns, is_tall):
    axes = Axis(60_000_000 // columns, is_tall, columns, 0, 0), Axis(columns, not is_tall, 1, 0, 0)
    passes = reduction.plan(Fold("add", "value", FLOAT64, FLOAT32), axes, FLOAT32, FLOAT32)
    (first, totals), layout = passes[0], passes[0][0].layout
    assert len(passes) == 1 + is_tall and totals < 300_000
    assert first.blocks > 2000 and layout["width"] * layout["lanes"] > 0.9 * first.threads


def test_nvrtc_compiles_every_term():
    names = [
        *(f"fold<ADD, {term}, true, double, Half, double>" for term in ("DEVIATION", "PRESENT")),
        *(f"fold<FMAX, {term}, false, double, float, float>" for term in ("MAGNITUDE", "SQUARE")),
        "fold<MAXIMUM, NONZERO, false, long long, float, float>",
        "fold<MINIMUM, POSITION, false, long long, float, float>",
        "fold<ADD, PRODUCT, false, unsigned long long, bool, unsigned short>",
        "fold<MULTIPLY, VALUE, false, double, float, float>",
    ]
    ptx = compile_for_gpu(reduction.source_code(), names)
    assert ptx.count(".entry") == len(names) and ".local" not in ptx
    assert not re.findall(r"cvt\S*ftz\S*f64", ptx)  # subnormal floats would become zero


def test_a_small_mean_does_not_overflow_on_its_way(device):
    assert ml.full(10_000, 1e37, dtype="f4").mean().item() == pytest.approx(1e37, rel=1e-6)


@pytest.mark.parametrize("name", ["sum", "max"])
def test_a_single_value_has_one_axis(device, name):
    assert getattr(ml.asarray(2.0), name)(axis=0).item() == 2


def test_a_reversed_dot_product_is_accurate(device):
    tenths = np.full(1024, 0.1, "f4")
    product = ml.vecdot(ml.MLArray(tenths)[::-1], ml.ones(1024, dtype="f4"))
    assert product.item() == pytest.approx(tenths.sum(dtype="f8"), rel=1e-6)


def test_reducing_over_no_axes_keeps_the_layout(device):
    assert ml.ones((400, 6)).sum(axis=()).order == "C"
