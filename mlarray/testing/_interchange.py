"""Checking that an estimator treats every container alike."""

import copy
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlarray._core.device import DeviceLike, using_device
from mlarray._core.device import devices as usable_devices
from mlarray._interop.registry import library_of
from mlarray._namespace.creation import asnumpy
from mlarray.testing._containers import Container, containers
from mlarray.testing._layouts import LAYOUTS, lay_out

_METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def check_interchange(
    estimator: Any,
    X: NDArray[Any] | None = None,
    y: NDArray[Any] | None = None,
    *,
    devices: Iterable[DeviceLike] | None = None,
    rtol: float = 1e-4,
) -> None:
    """Fit and use copies of `estimator` on every installed container, layout and device.

    Each must give the numbers that it gives for NumPy on the host, in the right type and with the
    row index; leave its inputs unchanged and not depend on them later; and survive pickling.

    Parameters
    ----------
    estimator : object
        Unfitted and deterministic. It is not changed.
    X, y : numpy.ndarray, optional
        Numeric data to fit. By default a small set that suits classifiers and regressors.
    devices : iterable of Device or str, optional
        By default, all usable ones.
    rtol : float
        The tolerance, relative to the largest result.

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
    X, y = np.asarray(X), None if y is None else np.asarray(y)
    tested = usable_devices() if devices is None else list(devices)
    with using_device("cpu"):
        expected = _results(_fit(estimator, X.copy(), copy.copy(y)), X.copy())
    if not expected:
        raise TypeError(f"The estimator has none of the methods {', '.join(_METHODS)}.")
    for device in tested:
        for container in containers(dict.fromkeys(["cpu", device])):
            for layout in LAYOUTS if container.kind in ("numpy", "mlarray") else ("C", "F"):
                case = f"{container}, {layout} layout, default device {device}"
                with _blaming(f"{type(estimator).__name__} with {case}"), using_device(device):
                    _check_case(estimator, container, lay_out(X, layout), y, expected, rtol)


def _check_case(
    estimator: Any, container: Container, X: Any, y: Any, expected: dict[str, Any], rtol: float
) -> None:
    originals = [X.copy()] if y is None else [X.copy(), y]
    inputs = [container.wrap(X)] if y is None else [container.wrap(X), container.wrap(y.copy())]
    fitted = _fit(estimator, *inputs)
    results = _results(fitted, inputs[0])
    for given, original in zip(inputs, originals):
        _require(np.array_equal(container.unwrap(given), original, True), "it changed its input")
    for method, result in results.items():
        _check_type(method, result, inputs[0], container)
    _check_numbers(results, expected, rtol, "")
    with _blaming("pickling"):
        restored = pickle.loads(pickle.dumps(fitted))
    again = container.wrap(originals[0])
    _check_numbers(_results(restored, again), expected, rtol, " after pickling")
    if container.kind == "numpy" and X.flags.writeable:
        for given in inputs:
            given[...] = 0
        _check_numbers(_results(fitted, again), expected, rtol, " after its input was edited")


def _fit(estimator: Any, X: Any, y: Any = None) -> Any:
    fresh = copy.deepcopy(estimator)
    fresh.fit(*([X] if y is None else [X, y]))
    return fresh


def _results(fitted: Any, X: Any) -> dict[str, Any]:
    return {method: getattr(fitted, method)(X) for method in _METHODS if hasattr(fitted, method)}


def _check_type(method: str, result: Any, X: Any, container: Container) -> None:
    wanted = container.kind
    if container.is_frame and method != "transform":
        wanted = "cupy" if container.kind == "cudf" else "numpy"
    library = library_of(type(result))
    is_right = library.kind == wanted and (wanted != "numpy" or type(result) is np.ndarray)
    _require(is_right, f"{method} returned the wrong type, {type(result).__name__}, not {wanted}")
    device = library.backend_of(result).device
    _require(device == container.device, f"{method} returned data on the wrong device, {device}")
    if (index := library.index(result)) is not None:
        _require(index.equals(X.index), f"{method} lost the row index")


def _check_numbers(results: Any, expected: dict[str, Any], rtol: float, when: str) -> None:
    for method, reference in expected.items():
        got, wanted = [asnumpy(values).astype(complex) for values in (results[method], reference)]
        margin = rtol * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        same = got.shape == wanted.shape and np.allclose(got, wanted, 0, margin, equal_nan=True)
        _require(same, f"{method} gave different numbers{when}")


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


@contextmanager
def _blaming(step: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        what = error if isinstance(error, AssertionError) else f"it raised {error!r}"
        raise AssertionError(f"{step}: {what}") from error
