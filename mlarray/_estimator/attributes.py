"""Fitted attributes that are MLArrays to their estimator, and the caller's type to others."""

from contextlib import suppress
from typing import Any

import numpy as np

from mlarray._array.array import MLArray
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.dtypes import NotNumericError
from mlarray._estimator.aliasing import is_aliased
from mlarray._estimator.context import Call, check_output_type, is_running, state
from mlarray._estimator.results import array_library, fitted_type
from mlarray._estimator.validation import DEVICE
from mlarray._interop import output
from mlarray._interop.arrays.objects import is_array_type
from mlarray._interop.library import Library, imported
from mlarray._interop.registry import BY_KIND, NUMPY, OWN, is_array
from mlarray._memory.view import View
from mlarray._sparse.locked import lock
from mlarray._sparse.matrix import SparseMLArray, is_sparse, sparse_kind, wrap_sparse


class ReflectedAttribute:
    """A fitted array attribute, declared on the estimator's class.

    Inside the estimator's reflected methods it is an MLArray. Outside, it has the array type that
    goes with the data given to ``fit``, and an edit to it either reaches the model or raises.

    Assigning copies the caller's memory and partial views, so the model neither changes with
    its input nor keeps a large array alive. A list of arrays is treated item by item, and is
    a tuple outside. Values that are not numeric are stored as they are.

    Examples
    --------
    >>> import numpy as np, mlarray as ml
    >>> class Mean:
    ...     mean_ = ml.ReflectedAttribute()
    ...
    ...     @ml.reflect
    ...     def fit(self, X):
    ...         self.mean_ = ml.validate_data(self, X).mean(axis=0)
    ...         return self
    >>> Mean().fit(np.eye(2)).mean_
    array([0.5, 0.5])
    """

    __module__ = "mlarray"

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        try:
            value = estimator.__dict__[self._name]
        except KeyError:
            raise self._absent(estimator) from None
        calls, asked = state.get()
        if asked is None and calls and (calls[-1][0] is estimator or is_running(estimator, calls)):
            return value
        if not _holds_ours(value):
            return value
        asked = asked or getattr(estimator, "output_type", None)
        check_output_type(asked)
        if asked in (None, "input"):
            return _hand_out(value, *fitted_type(estimator))
        return _hand_out(value, array_library(BY_KIND[asked]), None)

    def __set__(self, estimator: Any, value: Any) -> None:
        estimator.__dict__[self._name] = _take_in(estimator, value)

    def __delete__(self, estimator: Any) -> None:
        if self._name not in estimator.__dict__:
            raise self._absent(estimator)
        del estimator.__dict__[self._name]

    def _absent(self, estimator: object) -> AttributeError:
        return AttributeError(
            f"This {type(estimator).__name__} has no {self._name!r} yet. Call 'fit' first."
        )


def _take_in(estimator: Any, value: Any) -> Any:
    """Return `value` as the estimator stores it: in MLArrays that nothing else can change."""
    sparse = is_sparse(value)
    if type(value) in (list, tuple):
        if any(is_array_type(type(item)) or is_sparse(item) for item in value):
            return type(value)(_take_in(estimator, item) for item in value)
    elif not (sparse or is_array(value)):
        return value
    elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "OSUTmMV":
        return value.copy()
    calls = state.get()[0]
    inside = is_running(estimator, calls)
    stays = inside and isinstance(value, MLArray | SparseMLArray)
    device = None if stays else getattr(estimator, DEVICE, None)
    try:
        held = (SparseMLArray if sparse else MLArray)(value, device=device)
    except NotNumericError:
        return value
    views = held._parts.views if isinstance(held, SparseMLArray) else (held._view,)
    if any(_is_borrowed(view, calls, inside) for view in views):
        return held.copy()
    return value if stays else held


def _holds_ours(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_holds_ours, value))
    return isinstance(value, MLArray | SparseMLArray)


def _is_borrowed(view: View, calls: tuple[Call, ...], inside: bool) -> bool:
    """Say whether `view` is the caller's memory, read-only, or only a part of its block."""
    if view.owner is not None or view.readonly or not inside:
        return True
    arguments = [value for _, args, kwargs in calls for value in (*args, *kwargs.values())]
    return view.array.nbytes < view.backend.block_size(view.array) or is_aliased(view, arguments)


def _hand_out(value: Any, library: Library, backend: Backend | None) -> Any:
    """Share the attribute's memory if that can be done, and else return a copy that is locked."""
    if library is OWN or not _holds_ours(value):
        return value
    if isinstance(value, SparseMLArray):
        return _hand_out_sparse(value, library)
    if not isinstance(value, MLArray):  # a tuple, since replacing an item would be lost
        return tuple(_hand_out(item, library, backend) for item in value)
    view = value._view
    backend = backend or library.place(view.backend)
    # JAX's arrays must never change, and the attribute may.
    if backend is view.backend and library.kind != "jax" and not library.copy_reason(view):
        result = output.write(view, library, backend)
    else:
        result = library.write_locked(convert(view, None, library.order, backend, True))
        if result is None:
            return _hand_out(value, NUMPY, HOST)
    return result[()] if type(result) is np.ndarray and not result.ndim else result


def _hand_out_sparse(value: SparseMLArray, library: Library) -> Any:
    """Share the values with the sparse library of their device, or else return a locked copy."""
    kind = sparse_kind(library.kind)
    if kind == "torch":  # whose in-place operations may replace the arrays
        with imported("torch").inference_mode():
            return value.to_output(kind).clone()
    if kind == "cupyx" and library.place(value._backend) is value._backend:
        with suppress(ValueError):
            return value.to_output(kind, copy=False)
    parts = value._parts.changed(lambda view: convert(view, backend=HOST).frozen())
    if value._backend.is_host:
        parts = parts._replace(data=value._parts.data)
    return lock(wrap_sparse(parts).to_output("scipy"))
