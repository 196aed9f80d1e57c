"""What the devices' libraries get wrong by themselves, and what a call costs."""

import operator
import sys

import numpy as np
import pytest
from support import assert_same, optional, peak_bytes

import mlarray as ml
from mlarray._operations.table.order_statistics import _POSITIONS

xpx = optional("array_api_extra")

SQUARE = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.25], [0.5, 0.25, 2.0]])


def calls_in(text):
    return [call.strip() for call in text.strip().replace("\n", ";").split(";")]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("np.delete(v, [0, 3])", IndexError),
        ("np.delete(v, v + 1)", IndexError),
        ("np.extract(ml.ones(4, dtype=bool), v)", IndexError),
        ("v ** -1", ValueError),
        ("2 ** (v - 1)", ValueError),
        ("v.__ipow__(-1)", ValueError),
        ("np.power.outer(v, -v)", ValueError),
        ("np.nanargmax(v * np.nan)", ValueError),
        ("np.linalg.inv(ml.zeros((2, 2)))", np.linalg.LinAlgError),
        ("np.linalg.solve(ml.zeros((3, 3)), v)", np.linalg.LinAlgError),
        ("np.linalg.cholesky(-ml.eye(2))", np.linalg.LinAlgError),
        ("ml.linalg.inv(ml.zeros((2, 2)))", np.linalg.LinAlgError),
        ("np.partition(v, 3)", ValueError),
        ("np.quantile(v, 1.5)", ValueError),
    ],
)
def test_numpys_error(device, call, error):
    v = ml.arange(3)
    with pytest.raises(error):
        eval(call, globals(), {"v": v})
    assert v.tolist() == [0, 1, 2]


def test_indices_of_functions_that_one_library_has(accelerator):
    v = ml.arange(3)
    with pytest.raises(IndexError):
        np.add.reduceat(v, [0, 3]) if accelerator.kind == "cuda" else np.insert(v, [0, 4], 1)


@pytest.mark.parametrize("call", ["np.block([v])", "np.subtract.reduce(v)", "np.emath.sqrt(v)"])
def test_a_function_outside_the_table_names_the_remedy(accelerator, call):
    with pytest.raises(TypeError, match=f"cannot run on {accelerator}.*to_device"):
        eval(call, globals(), {"v": ml.arange(3)})
    eval(call, globals(), {"v": ml.arange(3, device="cpu")})


@pytest.mark.parametrize("function", [operator.mod, operator.floordiv])
def test_remainders_and_quotients_to_the_bit(device, function):
    values = np.array([0.0, -0.0, 0.1, 1, -1, 5, -5, 1e17, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = function(values[:, None], values)
        actual = np.asarray(function(ml.asarray(values)[:, None], ml.asarray(values)))
    assert_same(actual, expected)
    assert_same(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize(
    "call",
    calls_in("""
    xp.linalg.eigvalsh(xp.broadcast_to(m.T, (3, 3))); xp.linalg.eigvalsh(m[:2, :2])
    xp.fft.fft(xp.broadcast_to(m[0, 0], (4096,))); xp.broadcast_to(m[0], (3, 3)) @ m
    m.astype("u1") > -1; m.astype("i1") == 300; np.average(m.astype("u1"), weights=m.astype("u1"))
    xp.where((m > 1)[::-1, ::-1], 1.5, m[::-1, ::-1]); np.fmod(m.astype(int) + 2**60, 7)
    xp.clip(m, m[0] * np.nan, 3); np.partition(xp.where(m > 3, np.nan, m), 1)[:, 1]
    np.argpartition(m, 0, axis=0)[0]; np.median(m, axis=0); np.quantile(m, m[2] / 2, axis=1)
    """),
)
def test_numpys_value(device, call):
    m = ml.asarray(SQUARE, copy=True)
    actual, expected = (
        eval(call, globals(), {"xp": xp, "m": x}) for xp, x in ((ml, m), (np, SQUARE))
    )
    np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-9, strict=True)
    assert_same(m, SQUARE)


@pytest.mark.parametrize("method", _POSITIONS)
def test_every_method_of_quantile(device, method):
    values = np.random.default_rng(0).normal(size=(8, 3))
    values[2:5, 0] = np.nan
    fractions = [0, 0.1, 0.25, 0.3125, 0.5, 0.75, 0.99, 1]
    for function in (np.quantile, np.nanquantile):
        actual = function(ml.asarray(values), fractions, 0, method=method)
        np.testing.assert_allclose(
            np.asarray(actual), function(values, fractions, 0, method=method)
        )


def test_the_namespaces_order_statistics(device):
    x = ml.asarray([[3, 1, 2], [9, 7, 8]])
    assert ml.partition(x, 0)[:, 0].tolist() == [1, 7]
    assert ml.argpartition(x, -1, axis=None)[-1] == 3
    assert ml.median(x, axis=1, keepdims=True).tolist() == [[2], [8]]
    assert ml.quantile(x, [0, 0.5], method="lower").tolist() == [1, 3]


def test_clip_keeps_the_dtype(device):
    x = ml.asarray([-5, 0, 5], dtype="i1")
    assert_same(ml.clip(x, -np.inf, 2.5), np.array([-5, 0, 2], "i1"))
    assert_same(ml.clip(x, ml.asarray([-np.inf, 1.5, -1e9])), np.array([-5, 1, 5], "i1"))
    assert_same(ml.clip(x.astype("f4"), ml.zeros(3)), np.array([0, 0, 5], "f4"))


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 0, 2)])
@pytest.mark.parametrize(
    "call",
    calls_in("""
    x * 2; 1 - x; -x; x > x; x + x[0, 0]; x ** 2; x % 3; ml.exp(x); np.add(x, x); ml.round(x)
    ml.where(x > 1, x, 0); ml.clip(x, 1, 5); np.modf(x)[0]; x[::-1, :, ::2] * 2
    """),
)
def test_results_keep_their_operands_layout(device, call, axes):
    values = np.arange(60.0).reshape(3, 4, 5)
    actual = eval(call, globals(), {"x": ml.asarray(values).transpose(axes)})
    expected = eval(call, {"ml": np, "np": np, "x": values.transpose(axes)})
    np.testing.assert_allclose(np.asarray(actual), expected)
    assert_same(np.argsort(actual.strides), np.argsort(expected.strides))


UPDATES = calls_in("""
    m.__iadd__(1); m.__imul__(m); m.__isub__(row); m.__ipow__(2); ml.exp(m, out=m)
    ml.maximum(m, 0, out=m); np.add(m, row, out=m); ml.multiply(row, 2, out=m)
    ml.clip(m, 2, 3, out=m); np.clip(m, 0, 0.5, out=m)
""")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("update", UPDATES)
def test_updates_make_no_temporary(device, monkeypatch, update, order):
    names = {"m": ml.ones((300, 200), order=order), "row": ml.ones(200)}
    expected = eval(update, {"ml": np, "np": np, "m": np.ones((300, 200)), "row": np.ones(200)})
    sizes = []
    if device.kind == "sycl":  # dpctl keeps no count, so note the arrays that dpnp makes
        for module in (sys.modules["dpnp"], sys.modules["dpnp.tensor"]):
            for name in ("empty", "empty_like", "astype"):
                monkeypatch.setattr(module, name, noting(getattr(module, name), sizes))
    if device.kind == "cuda":
        backend = names["m"]._view.backend
        malloc = backend._malloc
        monkeypatch.setattr(backend, "_malloc", lambda n: sizes.append(n) or malloc(n))
    result, peak = peak_bytes(lambda: eval(update, globals(), names))
    assert result is names["m"]
    assert max([*sizes, peak if device.kind == "cpu" else 0]) < result.nbytes / 2
    np.testing.assert_allclose(np.asarray(result), expected)


def noting(make, sizes):
    def noted(*arguments, **options):
        made = make(*arguments, **options)
        if made is not arguments[0]:
            sizes.append(made.nbytes)
        return made

    return noted


def test_an_update_reads_overlapping_memory_first(device):
    x = ml.asarray(SQUARE + np.tri(3), order="F", copy=True)
    expected = np.asarray(x) + np.asarray(x).T
    x += x.T
    assert_same(x, expected)


@pytest.mark.parametrize(
    ("call", "most"),
    [
        ("x + x", 17),
        ("x * 2", 17),
        ("ml.empty((4, 3))", 18),
        ("x.reshape(-1)", 6),
        ("float(one)", 9),
    ],
)
def test_a_small_call_makes_few_python_calls(stand_in, call, most):
    function = eval(f"lambda: {call}", {"ml": ml, "x": ml.ones((4, 3)), "one": ml.ones(())})
    function()
    calls = []

    def note(frame, event, argument):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("mlarray"):
            calls.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    assert len(calls) <= most, calls


@pytest.mark.parametrize(
    "call",
    calls_in("""
    angle(m * 1j); apply_where(m > 1, m, lambda x: 1 / x, fill_value=0); atleast_nd(m, ndim=3)
    argpartition(m, 1)[:, 1]; partition(m, 1)[:, 1]; at(m, m > 1).set(0, copy=True); cov(m)
    at(m)[0].add(1, copy=True); at(m, i).multiply(2, copy=True); create_diagonal(m[0], offset=1)
    deg2rad(m); rad2deg(m); isclose(m, m.T); isclose(i, 2); isin(m, m[0]); kron(m, m); nunique(m)
    nan_to_num(gaps); nanmax(gaps, axis=0); nanmin(gaps); nanmean(gaps, axis=1); nansum(gaps)
    one_hot(i, 3); pad(m, 1); searchsorted(i, i); setdiff1d(m[0], m[1]); union1d(m[0], m[1])
    sinc(m); unravel_index(i, (2, 2))[1]; diag_indices(2, xp=xp)[0]; tril_indices(3, xp=xp)[1]
    triu_indices(3, xp=xp)[0]; lazy_apply(np.sin, m, as_numpy=True)
    """),
)
def test_array_api_extra(device, call):
    if not hasattr(xpx, name := call.partition("(")[0]):
        pytest.skip(f"this array-api-extra has no {name}")
    data = {"m": SQUARE, "i": np.array([0, 2]), "gaps": np.where(SQUARE == 1, np.nan, SQUARE)}
    actual, expected = (
        eval(f"xpx.{call}", globals(), {"xp": xp, **{k: xp.asarray(v) for k, v in data.items()}})
        for xp in (ml, np)
    )
    assert actual.device == device
    np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-12)
