"""The Array API namespace, operators and NumPy's own functions."""

import inspect
import operator

import array_api_compat.numpy as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same

import mlarray as ml
from mlarray._namespace import elementwise
from mlarray.testing import strategies

MATRIX = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.25], [0.5, 0.25, 2.0]])


@pytest.mark.parametrize("extension", [None, "linalg", "fft"])
def test_signatures_extend_the_standards(extension):
    ours, theirs = ml, pytest.importorskip("array_api_strict")
    if extension:
        ours, theirs = getattr(ours, extension), getattr(theirs, extension)
    for name in theirs.__all__:
        if "strict" not in name.lower():
            assert_extends(getattr(ours, name), getattr(theirs, name))


def assert_extends(function, model):
    if not inspect.isfunction(model):
        return
    assert inspect.getdoc(function)
    parameters = inspect.signature(function).parameters
    wanted = inspect.signature(model).parameters
    for parameter, own in zip(wanted.values(), parameters.values()):
        if parameter.kind != parameter.KEYWORD_ONLY:
            assert own.kind == parameter.kind
            assert parameter.kind == parameter.POSITIONAL_ONLY or own.name == parameter.name
    assert {n for n, p in wanted.items() if p.kind == p.KEYWORD_ONLY} <= set(parameters)
    assert all(p.annotation is not p.empty for p in parameters.values())


def assert_close(actual, expected, device):
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, device)
        return
    assert (type(actual), actual.device) == (ml.MLArray, device)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-6, atol=1e-9, strict=True)


ELEMENTWISE = [name for name in ml.__all__ if name in vars(elementwise) and name.islower()]


@pytest.mark.parametrize("name", sorted(set(ELEMENTWISE) - {"clip", "where"}))
@settings(max_examples=4)
@given(strategies.numpy_arrays(st.just("i8"), strategies.shapes(max_dims=2)))
def test_elementwise(device, name, values):
    function = getattr(ml, name)
    values = values % 5 if "bitwise" in name else values > 2 if "logical" in name else values / 20
    operands = (
        [values] if "x" in inspect.signature(function).parameters else [values, np.flip(values)]
    )
    with np.errstate(all="ignore"):
        expected = getattr(reference, name)(*operands)
        assert_close(function(*map(ml.asarray, operands)), expected, device)
        out = ml.empty(expected.shape, dtype=expected.dtype)
        assert function(*map(ml.asarray, operands), out=out) is out
    assert_close(out, expected, device)


@pytest.mark.parametrize("name", "all any argmax argmin max mean min prod std sum var".split())  # noqa: SIM905
@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": -1, "keepdims": True}])
def test_reductions(device, name, options):
    x, expected = ml.asarray(MATRIX[:2]), getattr(np, name)(MATRIX[:2], **options)
    for call in (getattr(ml, name), getattr(ml.MLArray, name), getattr(np, name)):
        assert_close(call(x, **options), expected, device)
        out = ml.empty(expected.shape, dtype=expected.dtype)
        assert call(x, out=out, **options) is out
        assert_close(out, expected, device)


CALLS = """
    xp.argsort(m, descending=True); xp.sort(m, axis=0); xp.clip(m, 1, 3); xp.clip(m, max=m[0, :])
    xp.where(m > 1, m, 0.0); xp.concat([m, m], axis=None); xp.stack((m, m), axis=1); xp.unstack(m)
    xp.broadcast_arrays(m, m[:1]); xp.expand_dims(m, 1); xp.flip(m, axis=0); xp.roll(m, 1)
    xp.moveaxis(m[None], 0, 2); xp.permute_dims(m, (1, 0)); xp.repeat(m, 2, axis=0); xp.tril(m)
    xp.squeeze(m[:1], 0); xp.tile(m, (2,)); xp.triu(m, k=1); xp.meshgrid(m[0], m[1]); xp.diff(m)
    xp.cumulative_sum(m, axis=1, include_initial=True); xp.cumulative_prod(m[0])
    xp.isin(m, m[0]); xp.isin(m, 0.5)
    xp.count_nonzero(m > 1, axis=0); xp.std(m, correction=1); xp.searchsorted(xp.sort(m[0]), m)
    xp.unique_counts(m); xp.unique_inverse(m); xp.unique_all(m)
    xp.sort(xp.unique_values(m))
    xp.matmul(m, m); xp.tensordot(m, m); xp.vecdot(m, m); xp.matrix_transpose(m[:2]); m[:2].mT
    xp.arange(1, 7, 2); xp.linspace(0, 1, 3); xp.eye(2, 3, k=1); xp.reshape(m.T, (9,))
    xp.linalg.solve(m, m[0]); xp.linalg.inv(m); xp.linalg.det(m); xp.linalg.slogdet(m)
    xp.linalg.cholesky(m, upper=True); xp.linalg.svd(m).S; xp.linalg.eigh(m).eigenvalues
    xp.linalg.pinv(m); xp.linalg.trace(m); xp.linalg.diagonal(m); xp.linalg.cross(m, m[::-1])
    xp.linalg.matrix_norm(m); xp.linalg.vector_norm(m, axis=0); xp.linalg.matrix_power(m, 3)
    xp.linalg.outer(m[0], m[1]); abs(xp.linalg.qr(m).R); xp.linalg.svdvals(m)
    xp.fft.fft(m); xp.fft.irfftn(xp.fft.rfftn(m)); xp.fft.fftshift(m); xp.fft.rfftfreq(4, d=2.0)
    np.sin(m); np.add(m, [1, 2, 3]); np.concatenate([m, MATRIX]); np.linalg.norm(m); np.dot(m, m)
    np.where(m > 1, m, MATRIX.T); np.median(m, axis=0); np.divmod(m, 2); np.zeros_like(m)
    -m; +m; abs(m); ~(m > 1); m.real; (m * 1j).imag; m.std(ddof=1); np.float32(2) * m
    m[:1].squeeze(); m[:2].T.ravel("K"); divmod(m, 2); divmod(7, m); np.isin(m, [1, 2])
    np.dot(m, [1, 2, 3]); np.take(m, [1], mode="raise"); xp.linalg.eigvals(xp.triu(m))
    xp.searchsorted(m[0], m[1], sorter=xp.argsort(m[0])); xp.linalg.eig(xp.triu(m)).eigenvalues
"""


@pytest.mark.parametrize("call", [c.strip() for c in CALLS.strip().replace("\n", ";").split(";")])
def test_functions_match_numpy(device, call):
    expected = eval(call, globals(), {"xp": reference, "m": MATRIX})
    assert_close(eval(call, globals(), {"xp": ml, "m": ml.asarray(MATRIX)}), expected, device)


OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift eq ne lt le gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators(device, name):
    left = np.array([[1, 2], [3, 4]], float if name in ("truediv", "matmul") else int)
    right, function = left[::-1], getattr(operator, f"__{name}__")
    x, y = ml.asarray(left, copy=True), ml.asarray(right)
    with ml.using_device("cpu"):
        for operands in ((x, y), (x, right), (left, y), (left.tolist(), y)):
            assert_close(function(*operands), function(left, right), device)
    if name != "matmul":
        assert_close(function(2, x), function(2, left), device)
    if update := getattr(operator, f"__i{name}__", None):
        assert update(x, y) is x
        assert_close(x, function(left, right), device)


def test_in_place_rules(device):
    x, values = ml.arange(3), np.ones(3)
    values += x
    assert_same(values, [1.0, 2.0, 3.0])
    with pytest.raises(TypeError):
        x += 0.5
    with pytest.raises(ValueError):
        x += ml.ones((2, 3), dtype="i8")
    with pytest.raises(ValueError, match="shape"):
        ml.sum(x, out=ml.zeros(3))
    assert x.tolist() == [0, 1, 2]


def test_out_follows_numpys_rules(device):
    x, out = ml.full(3, 1.5), ml.zeros((2, 3), dtype="i8")
    assert np.add(x, 1, out=out, casting="unsafe").tolist() == [[2, 2, 2]] * 2
    for misfit in (
        lambda: np.sum(x, out=x),
        lambda: np.add(x[None], 1, out=x),
        lambda: ml.add(x[None], 1, out=x),
    ):
        with pytest.raises(ValueError):
            misfit()
    assert x.tolist() == [1.5] * 3


def test_views_are_the_same_on_every_device(device):
    x = ml.asarray([[1 + 2j]])
    x.real[0], x.imag[0] = 3, 4
    assert x.item() == 3 + 4j
    for view in (x.real.imag, ml.broadcast_to(x, (1, 1)), ml.linalg.diagonal(x)):
        assert view.readonly


def test_writes_to_a_host_array_are_not_lost(accelerator):
    for write in (np.putmask, np.place):
        with pytest.raises(ValueError, match="different devices"):
            write(np.zeros(2), ml.ones(2, dtype=bool), ml.ones(2))


def test_a_masked_operand_is_missing(device):
    masked = np.ma.masked_equal([1, -999], -999)
    assert_same(ml.ones(2) + masked, [2, np.nan])
    assert_same(np.concatenate([ml.ones(1), masked]), [1, 1, np.nan])


def test_scalars(device):
    x = ml.asarray([[3, 4]])
    assert (int(x[0, 0]), float(x[0, 1]), complex(x.max()), f"{x.mean():.2f}") == (3, 4, 4, "3.50")
    assert ["a", "b"][x.argmax()] == "b"
    assert [row.tolist() for row in x] == [[3, 4]]
    assert 4 in x
    assert (str(x.max() / 2), f"{x.max() / 3}", round(x.max() / 3, 1)) == ("2.0", f"{4 / 3}", 1.3)
    assert np.shape(a=x) == (1, 2)
    assert (x == None) is False  # noqa: E711
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    for misuse in (lambda: float(x), lambda: iter(x.sum()), lambda: x + "1", lambda: hash(x)):
        with pytest.raises(TypeError):
            misuse()


def test_malformed_calls_raise_type_errors():
    x = ml.ones(2)
    for call in (lambda: ml.sum(x, 0), lambda: ml.add(x, x, x), lambda: ml.sin(x, where=True)):
        with pytest.raises(TypeError):
            call()


def test_devices_do_not_mix(accelerator):
    x, on_host = ml.ones(2), ml.ones(2, device="cpu")
    for mix in (operator.add, ml.add, np.add, np.dot, lambda a, b: ml.stack([a, b])):
        for operands in ((x, on_host), (on_host, x)):
            with pytest.raises(ValueError, match="different devices"):
                mix(*operands)


def test_inspection(device):
    info = ml.__array_namespace_info__()
    assert ml.ones(1).__array_namespace__(api_version="2025.12") is ml
    assert info.default_device() == device
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert ml.result_type(ml.ones(1, dtype=ml.int8), ml.uint8) == ml.int16


@pytest.mark.parametrize("name", ["PCA", "Ridge", "LinearDiscriminantAnalysis", "StandardScaler"])
def test_scikit_learn_dispatch(device, name):
    sklearn = pytest.importorskip("sklearn")
    pytest.importorskip("scipy", "1.14", reason="scikit-learn dispatches only with SciPy 1.14")
    from sklearn.datasets import load_iris
    from sklearn.utils import all_estimators

    options = {"PCA": {"svd_solver": "full"}, "Ridge": {"solver": "svd"}}.get(name, {})
    estimator = dict(all_estimators())[name](**options)
    method = "predict" if name == "Ridge" else "transform"
    X, y = load_iris(return_X_y=True)
    expected = getattr(estimator.fit(X, y), method)(X)
    with sklearn.config_context(array_api_dispatch=True):
        result = getattr(estimator.fit(ml.asarray(X), ml.asarray(y)), method)(ml.asarray(X))
    assert_close(abs(result), abs(expected), device)
