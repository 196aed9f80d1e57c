"""Copying a fitted model to another device."""

import copy
import gc
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from mlarray._array.array import MLArray
from mlarray._array.buffer import Buffer
from mlarray._backends.base import Backend
from mlarray._core.device import DeviceLike, backend_of
from mlarray._estimator.fitted import DEVICE, move_records
from mlarray._estimator.nests import SCALARS, has_memory
from mlarray._interop.registry import library_of, native_library
from mlarray._sparse.matrix import SparseMLArray, dense_stand_in, is_sparse

Model = TypeVar("Model")

_SHARED_BY_COPIES = (type, FunctionType, BuiltinFunctionType, ModuleType)


class Movable:
    """An estimator that has a part of its own to play in `to_device`."""

    def _moved_arrays(self, backend: Backend) -> dict[int, object]:
        """Return what the copy on `backend` holds in place of some arrays, by their ids."""
        raise NotImplementedError

    def _arrive(self, backend: Backend) -> None:
        """Finish this object, which is the new copy on `backend`."""
        raise NotImplementedError


def to_device(model: Model, device: DeviceLike) -> Model:
    """Return a deep copy of a fitted estimator, pipeline or search object, on `device`.

    Each MLArray and SparseMLArray in it is transferred once, at any depth and hyper-parameters
    included, and each estimator then computes there. CuPy and dpnp arrays move too, and become the
    new device's own type. NumPy arrays stay on the host, so a plain scikit-learn step keeps working
    as it did, unless it is inside `mlarray.sklearn.OnDevice`.

    Raises
    ------
    ValueError
        If `device` is not the host, and no part of the model would run there.

    Examples
    --------
    >>> import mlarray as ml
    >>> class Mean:
    ...     def fit(self, X):
    ...         self.mean_ = ml.validate_data(self, X).mean(axis=0)
    ...         return self
    >>> ml.to_device(Mean().fit([[1.0], [3.0]]), "cpu").mean_.device
    Device('cpu')
    """
    backend = backend_of(device)
    contents = list(contents_of(model))
    estimators = [item for item in contents if isinstance(item, Movable) or _has_records(item)]
    # deepcopy takes what its memo holds as already copied.
    memo: dict[int, Any] = {}
    for estimator in estimators:
        if isinstance(estimator, Movable):
            memo.update(estimator._moved_arrays(backend))
    for item in contents:
        if id(item) not in memo and (moved := _moved(item, backend)) is not None:
            memo[id(item)] = moved
    if not (memo or estimators or backend.is_host):
        raise ValueError(
            f"No part of this {type(model).__name__} would run on {backend.device}: it is not "
            "fitted, or holds no arrays of mlarray's. Fit it first, and if it is scikit-learn's "
            "own, inside mlarray.sklearn.OnDevice."
        )
    result = copy.deepcopy(model, memo)
    for estimator in estimators:
        if (twin := memo.get(id(estimator), estimator)) is not estimator:
            move_records(twin, backend)
            if isinstance(twin, Movable):
                twin._arrive(backend)
    return result


def contents_of(model: object, skips: Callable[[Any], bool] | None = None) -> Iterator[Any]:
    """Yield `model` and each object that a deep copy would reach, once.

    Arrays are not entered. An object that `skips` names is left out, with all that it holds.
    """
    pending, seen = [model], set()
    while pending:
        item = pending.pop()
        if type(item) in SCALARS or isinstance(item, _SHARED_BY_COPIES) or id(item) in seen:
            continue
        seen.add(id(item))
        if skips is not None and skips(item):
            continue
        yield item
        if isinstance(item, np.ndarray):
            pending.extend(np.asarray(item).flat if item.dtype == object else ())
        elif not has_memory(item):
            pending.extend(gc.get_referents(item))  # attributes, slots and items alike


def _has_records(item: object) -> bool:
    return DEVICE in getattr(item, "__dict__", ())


def _moved(item: Any, backend: Backend) -> object:
    """Return a copy of `item` on `backend`, or None if it is not an array that moves."""
    device = backend.device
    if isinstance(item, MLArray):
        return MLArray(item, order=item.order, device=device, copy=True)
    if isinstance(item, Buffer):
        return Buffer(MLArray(item, dtype="uint8", shape=item.nbytes, device=device, copy=True))
    if isinstance(item, SparseMLArray):
        return SparseMLArray(item, device=device, copy=True)
    if library_of(type(dense_stand_in(item))).native_on in (None, "cpu"):
        return None
    if is_sparse(item):
        kind = native_library(backend).sparse_kind
        return SparseMLArray(item, device=device, copy=True).to_output(kind)
    return MLArray(item, device=device, copy=True).to_output()
