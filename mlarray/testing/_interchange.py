"""Checking that an estimator treats every container alike."""

import copy
import inspect
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mlarray._core.device import DeviceLike, backend_of, using_device
from mlarray._core.device import devices as usable_devices
from mlarray._estimator.behaviour import FITS, PREDICTS, TRANSFORMS
from mlarray._interop.registry import BY_KIND
from mlarray._sparse.foreign import SparseMatrix
from mlarray._sparse.matrix import SparseMLArray, is_sparse
from mlarray._sparse.parts import FORMATS
from mlarray.testing._containers import Container, containers
from mlarray.testing._layouts import LAYOUTS, lay_out
from mlarray.testing._results import check_types, check_values, require, values_of

_METHODS = (*PREDICTS, *TRANSFORMS, "kneighbors", "score")


def check_interchange(
    estimator: Any,
    X: ArrayLike | SparseMatrix | None = None,
    y: ArrayLike | None = None,
    *,
    methods: Iterable[str] | None = None,
    devices: Iterable[DeviceLike] | None = None,
    rtol: float = 1e-4,
) -> None:
    """Fit and use copies of `estimator` on every installed container, layout and device.

    Each must give the values that it gives for NumPy on the host, in the right type and with the
    row index; leave its inputs unchanged and not depend on them later; and survive pickling.

    Parameters
    ----------
    estimator : object
        Unfitted and deterministic. It is not changed.
    X : array or sparse matrix, optional
        Numbers to fit. By default a small set, with a `y` that suits classifiers and regressors.
        A sparse matrix is tried in each sparse container and format.
    y : array, optional
        Numbers or labels. Beside a container that cannot hold them, they are given in NumPy.
    methods : iterable of str, optional
        The methods to call. Each gets X, and `y` if it has a parameter of that name;
        ``inverse_transform`` gets what ``transform`` returns. By default, those that it has of
        scikit-learn's predicting and transforming methods, ``kneighbors`` and ``score``.
        A result may be an array, a sparse matrix or a number, or a tuple, list or dict of them.
    devices : iterable of Device or str, optional
        By default, all usable ones.
    rtol : float
        The tolerance for floats, relative to the largest in a result.

    Raises
    ------
    AssertionError
        Naming the container, the layout, the device and what went wrong.
    """
    if X is None and y is not None:
        raise TypeError("y was passed without X. Pass both, X alone or neither.")
    if X is None:
        y = np.arange(60) % 3
        X = np.random.default_rng(0).random((60, 4)) + y[:, None] * [1, 0.5, 0, 2]
    data = SparseMLArray(X, device="cpu").to_output("scipy") if is_sparse(X) else np.asarray(X)
    target = None if y is None else np.asarray(y)
    tested = usable_devices() if devices is None else list(devices)
    with using_device("cpu"):
        fitted = _fit(estimator, data.copy(), copy.copy(target))
        names = _methods_of(fitted, methods)
        expected = _results(estimator, fitted, names, data.copy(), copy.copy(target))
    for device in tested:
        for container in containers(dict.fromkeys(["cpu", device])):
            for layout in _layouts(container, data):
                case = f"{container}, {layout} layout, default device {device}"
                with _blaming(f"{type(estimator).__name__} with {case}"), using_device(device):
                    _check_case(estimator, container, layout, data, target, expected, rtol)


def _methods_of(fitted: object, named: Iterable[str] | None) -> list[str]:
    if named is None:
        names = [name for name in _METHODS if hasattr(fitted, name)]
    else:
        names = [named] if isinstance(named, str) else list(named)
    if absent := [name for name in names if not hasattr(fitted, name)]:
        raise TypeError(f"The estimator has no method {absent[0]!r}. Take it out of `methods`.")
    if not names:
        raise TypeError(
            f"The estimator has none of the methods {', '.join(_METHODS)}. Name its own in "
            "`methods`."
        )
    return names


def _layouts(container: Container, X: object) -> Sequence[str]:
    if not is_sparse(X):
        return LAYOUTS if container.kind in ("numpy", "mlarray") else ("C", "F")
    has_matrices = container.kind in ("numpy", "mlarray", "cupy", "torch")
    return FORMATS if has_matrices and backend_of(container.device).has_sparse else ()


def _wrap_data(container: Container, layout: Any, X: Any) -> Any:
    """Return a new copy of `X` in the container, or in the sparse one that goes with it."""
    if not is_sparse(X):
        return container.wrap(lay_out(X, layout))
    matrix = SparseMLArray(X, format=layout, device=container.device, copy=True)
    return matrix.to_output(BY_KIND[container.kind].sparse_kind, copy=True)


def _wrap_target(container: Container, y: NDArray[Any] | None) -> Any:
    if y is None or y.dtype.kind in "biufc":
        return y if y is None else container.wrap(y.copy())
    is_text = all(isinstance(label, str) for label in y.flat)
    return container.wrap(np.array(y.tolist())) if is_text and container.is_frame else y.copy()


def _check_case(
    estimator: Any,
    container: Container,
    layout: str,
    original_X: Any,
    original_y: Any,
    expected: dict[str, Any],
    rtol: float,
) -> None:
    def new_inputs() -> tuple[Any, Any]:
        return _wrap_data(container, layout, original_X), _wrap_target(container, original_y)

    X, y = new_inputs()
    fitted = _fit(estimator, X, y)
    results = _results(estimator, fitted, expected, X, y)
    for given, original in ((X, original_X), (y, original_y)):
        require(given is None or _holds(container, given, original), "it changed its input")
    for method, result in results.items():
        check_types(method, result, X, container)
    check_values(results, expected, rtol, "")

    def check_again(model: object, when: str) -> None:
        uses = [method for method in expected if method not in FITS]
        check_values(_results(estimator, model, uses, *again), expected, rtol, when)

    with _blaming("pickling"):
        restored = pickle.loads(pickle.dumps(fitted))
    again = new_inputs()
    check_again(restored, " after pickling")
    if container.kind == "numpy" and layout != "read-only":
        (X.data if is_sparse(X) else X)[...] = 0
        if y is not None:
            y[...] = np.zeros((), y.dtype)
        check_again(fitted, " after its input was edited")


def _holds(container: Container, given: Any, original: Any) -> bool:
    """Say whether an input still has its original values."""
    is_plain = not is_sparse(given) and original.dtype.kind in "biufc"
    values = container.unwrap(given) if is_plain else values_of(given)
    return np.array_equal(values, values_of(original), values.dtype.kind in "fc")


def _fit(estimator: Any, X: Any, y: Any) -> Any:
    fresh = copy.deepcopy(estimator)
    fresh.fit(*([X] if y is None else [X, y]))
    return fresh


def _results(estimator: Any, fitted: Any, methods: Iterable[str], X: Any, y: Any) -> dict[str, Any]:
    """Call each method: one that fits on a copy of `estimator`, and any other on `fitted`."""
    results = {}
    for name in methods:
        method = getattr(copy.deepcopy(estimator) if name in FITS else fitted, name)
        undoes = name == "inverse_transform" and hasattr(fitted, "transform")
        takes_y = y is not None and "y" in inspect.signature(method).parameters
        results[name] = method(fitted.transform(X) if undoes else X, **{"y": y} if takes_y else {})
    return results


@contextmanager
def _blaming(step: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        what = error if isinstance(error, AssertionError) else f"it raised {error!r}"
        raise AssertionError(f"{step}: {what}") from error
