"""Fitted attributes that are MLArrays to their estimator, and the caller's type to others."""

import numbers
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, overload

import numpy as np

from mlarray._array.array import MLArray
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.dtypes import NotNumericError
from mlarray._core.layout import MAX_DIMENSIONS
from mlarray._estimator import nests
from mlarray._estimator.aliasing import Footprint
from mlarray._estimator.context import arguments_of, check_output_type, is_running, state
from mlarray._estimator.fitted import DEVICE, input_type
from mlarray._interop import output
from mlarray._interop.library import Library
from mlarray._interop.registry import NUMPY, OWN, array_library, is_array
from mlarray._memory.view import View
from mlarray._sparse.locked import share_or_lock
from mlarray._sparse.matrix import SparseMLArray, is_sparse

if TYPE_CHECKING:
    from typing_extensions import TypeVar  # which has defaults before Python 3.13

    T = TypeVar("T", default=MLArray)
else:
    from typing import TypeVar

    T = TypeVar("T")


class ReflectedAttribute(Generic[T]):
    """A fitted array attribute, declared on the estimator's class.

    Inside the estimator's reflected methods it is an MLArray. Outside, it has the array type that
    goes with the data given to ``fit``, and an edit to it either reaches the model or raises.

    Assigning copies the caller's memory and partial views, so the model neither changes with
    its input nor keeps a large array alive. Arrays in lists, tuples and dicts are treated one
    by one; outside, such a list is a tuple and such a dict is read-only. A list of numbers becomes
    an array, and any other value is stored as it is.

    Type checkers see the inside: an MLArray, or `T` for ``ReflectedAttribute[T]()``.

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

    @overload
    def __get__(self, estimator: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, estimator: object, owner: type | None = None) -> T: ...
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
        is_one_array = type(value) is MLArray
        if not (is_one_array or any(map(_is_ours, nests.leaves(value)))):
            return value
        asked = asked or getattr(estimator, "output_type", None)
        check_output_type(asked)
        backend: Backend | None
        if asked is None or asked == "input":
            library, backend = input_type(estimator)
        else:
            library, backend = array_library(output.library_named(asked)), None
        if library is OWN:
            return value
        if is_one_array:
            return _hand_out(value, library, backend)
        hand_out = partial(_hand_out, library=library, backend=backend)
        return nests.map_leaves(hand_out, value, nests.refilled_read_only)

    def __set__(self, estimator: object, value: object) -> None:
        if type(value) is MLArray and value is estimator.__dict__.get(self._name):
            return  # as after `self.coef_ -= step`
        calls = state.get()[0]
        arguments = Footprint(arguments_of(calls)) if is_running(estimator, calls) else None
        estimator.__dict__[self._name] = _take_in(estimator, value, arguments)

    def __delete__(self, estimator: object) -> None:
        if self._name not in estimator.__dict__:
            raise self._absent(estimator)
        del estimator.__dict__[self._name]

    def _absent(self, estimator: object) -> AttributeError:
        return AttributeError(
            f"This {type(estimator).__name__} has no {self._name!r} yet. Call 'fit' first."
        )


def detach_nested(estimator: object, arguments: Iterable[Any]) -> None:
    """After a fit, copy what it put into a list or dict attribute that is the caller's memory.

    Appending does not pass through the attribute, as assigning does.
    """
    attributes = getattr(estimator, "__dict__", {})
    names = [
        name
        for name, value in attributes.items()
        if nests.is_nest(value)
        and isinstance(getattr(type(estimator), name, None), ReflectedAttribute)
    ]
    if not names:
        return
    footprint = Footprint(arguments)

    def detach(item: Any) -> Any:
        is_shared = _is_ours(item) and any(map(footprint.overlaps, _views(item)))
        is_foreign = not _is_ours(item) and nests.has_memory(item)
        return _stored(estimator, footprint, item) if is_shared or is_foreign else item

    for name in names:
        attributes[name] = nests.map_leaves(detach, attributes[name], nests.refilled_if_changed)


def _take_in(estimator: object, value: Any, arguments: Footprint | None) -> Any:
    """Return `value` as the estimator stores it: in MLArrays that nothing else can change.

    `arguments` are those of the running calls, and None outside the estimator's own methods.
    """
    store = partial(_stored, estimator, arguments)

    def store_array(item: Any) -> Any:
        return store(item) if nests.has_memory(item) else item

    if not nests.is_nest(value):
        return store(value) if is_array(value) or is_sparse(value) else value
    if any(map(nests.has_memory, nests.leaves(value))):
        return nests.map_leaves(store_array, value, nests.refilled_if_changed)
    if _starts_with_a_number(value):
        with suppress(TypeError, ValueError):  # it is ragged, or mixed
            return store(value)
    return value


def _starts_with_a_number(nest: Any) -> bool:
    """Say whether a nest may spell an array. One that is empty, or all None, is to be filled."""
    for _ in range(MAX_DIMENSIONS):
        if type(nest) not in (list, tuple):
            break
        nest = next((item for item in nest if item is not None), None)
    return isinstance(nest, numbers.Number | np.bool_)


def _stored(estimator: object, arguments: Footprint | None, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "OSUTmMV":
        return value.copy()
    stays = arguments is not None and _is_ours(value)
    device = None if stays else getattr(estimator, DEVICE, None)
    try:
        held = (SparseMLArray if is_sparse(value) else MLArray)(value, device=device)
    except NotNumericError:
        return value
    if arguments is None or any(_is_borrowed(view, arguments) for view in _views(held)):
        return held.copy()
    return value if stays else held


def _is_ours(value: object) -> bool:
    return isinstance(value, MLArray | SparseMLArray)


def _views(array: MLArray | SparseMLArray) -> tuple[View, ...]:
    return array._parts.views if isinstance(array, SparseMLArray) else (array._view,)


def _is_borrowed(view: View, arguments: Footprint) -> bool:
    """Say whether `view` is the caller's memory, read-only, or only a part of its block."""
    if view.owner is not None or view.readonly:
        return True
    return view.array.nbytes < view.backend.block_size(view.array) or arguments.overlaps(view)


def _hand_out(value: Any, library: Library, backend: Backend | None) -> Any:
    """Share an array's memory if that can be done, and else return a copy that is locked."""
    if isinstance(value, SparseMLArray):
        return share_or_lock(value, library)
    if not isinstance(value, MLArray):
        return value
    view = value._view
    backend = backend or library.place(view.backend)
    if backend is view.backend and not library.is_immutable and not library.copy_reason(view):
        result = output.write(view, library, backend)
    else:
        result = library.write_locked(convert(view, None, library.order, backend, True))
        if result is None:
            return _hand_out(value, NUMPY, HOST)
    return result[()] if type(result) is np.ndarray and not result.ndim else result
