"""The fitted arrays of scikit-learn's own estimators: NumPy on the host, and else MLArrays."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mlarray._array.array import MLArray
from mlarray._backends.base import Backend
from mlarray._core.dtypes import SUPPORTED
from mlarray._estimator.moving import contents_of
from mlarray._estimator.nests import leaves, map_leaves, refilled_if_changed
from mlarray.sklearn._steps import is_built_on_mlarray


def moved_arrays(estimator: object, backend: Backend) -> dict[int, object]:
    """Return a copy on `backend` of each array that has to change type there, by its id."""
    moved: dict[int, object] = {}
    for holder in _plain_objects(estimator):
        if backend.is_host:
            arrays = [leaf for leaf in leaves(vars(holder)) if isinstance(leaf, MLArray)]
        else:
            arrays = _fitted_numpy_arrays(holder)
        for array in arrays:
            if id(array) not in moved:
                copy = MLArray(array, device=backend.device, copy=True)
                moved[id(array)] = _as_numpy(copy)
    return moved


def unwrap_host_arrays(estimator: object) -> None:
    """Turn what was stored from a device, and has loaded on the host, into NumPy arrays."""
    for holder in _plain_objects(estimator):
        vars(holder).update(map_leaves(_as_numpy, vars(holder), refilled_if_changed))


def _plain_objects(estimator: object) -> list[Any]:
    """Return the estimators that are not built on mlarray, and scikit-learn's helpers of theirs."""
    return [
        item
        for item in contents_of(estimator, skips=is_built_on_mlarray)
        if isinstance(item, BaseEstimator) or type(item).__module__.startswith("sklearn.")
        if hasattr(item, "__dict__")
    ]


def _fitted_numpy_arrays(holder: object) -> list[Any]:
    """Leave out hyper-parameters, and reports such as ``cv_results_``, which are in dicts."""
    parameters = holder.get_params(deep=False) if isinstance(holder, BaseEstimator) else {}
    return [
        value
        for name, value in vars(holder).items()
        if name not in parameters and type(value) is np.ndarray and value.dtype in SUPPORTED
    ]


def _as_numpy(value: object) -> object:
    if not (isinstance(value, MLArray) and value.device == "cpu"):
        return value
    array = value.to_output("numpy")
    return array if array.ndim else array[()]
