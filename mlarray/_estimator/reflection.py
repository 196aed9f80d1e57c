"""The `reflect` decorator."""

from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np

from mlarray._array.array import MLArray
from mlarray._estimator.aliasing import is_aliased
from mlarray._estimator.attributes import detach_nested
from mlarray._estimator.behaviour import Behaviour, Columns
from mlarray._estimator.context import is_running, state
from mlarray._estimator.features import check_names_out
from mlarray._estimator.fitted import record_input_type
from mlarray._estimator.results import Reflection
from mlarray._estimator.signatures import Converted, Decorator, F, P, R, Reflected
from mlarray._estimator.wrappers import enclose
from mlarray._interop.registry import is_data, library_of
from mlarray._sparse.matrix import is_sparse

_NO_ATTRIBUTES: dict[str, Any] = {}
_MARK = "_mlarray_reflected"


@overload
def reflect(function: Callable[P, R]) -> Reflected[P, R]: ...
@overload
def reflect(function: Callable[P, Converted]) -> Callable[P, Any]: ...
@overload
def reflect(function: F) -> F: ...
@overload
def reflect(
    *, data: str | None = None, fit: bool | None = None, labels: bool | None = None
) -> Decorator: ...
def reflect(
    function: Any = None,
    *,
    data: str | None = None,
    fit: bool | None = None,
    labels: bool | None = None,
) -> Any:
    """Convert a method's or function's results to the type of its data argument.

    Arrays are converted inside tuples, lists and dicts too, and one that shares memory with an
    argument or an attribute is copied, unless the estimator has ``copy=False``. Calls that a
    method makes on its own estimator see unconverted results. Coroutines and generators work too.
    A method is a function whose first parameter is called ``self``.

    The type comes from the first of these that is set: scikit-learn's ``set_output``,
    `using_output_type`, the estimator's ``output_type``, and the input.

    Parameters
    ----------
    data : str, optional
        The parameter that sets the type. By default, the first argument that is data.
    fit : bool, optional
        Whether the data's type becomes that of the fitted attributes. By default it does in
        ``fit``, ``partial_fit``, ``fit_transform``, ``fit_predict`` and any method that returns
        ``self``.
    labels : bool, optional
        True says that the result has the data's rows: a frame gives a frame, with its row index
        and, if the width is the same, its names. False drops both. By default they carry over in
        the transform methods, and in a plain function unless the frame is square.

    Examples
    --------
    >>> import numpy as np, mlarray as ml
    >>> @ml.reflect
    ... def center(X):
    ...     X = ml.check_array(X)
    ...     return X - X.mean(axis=0)
    >>> center(np.array([[1.0], [3.0]])).ravel()
    array([-1.,  1.])
    """
    decorate = partial(reflect, data=data, fit=fit, labels=labels)
    if function is None:
        return decorate
    if isinstance(function, classmethod | staticmethod):
        return type(function)(decorate(function.__func__))
    if isinstance(function, property):
        return function.getter(decorate(function.fget))
    behaviour = Behaviour.of(function, data, fit, labels)
    reflected = enclose(function, behaviour.is_method, _finisher(behaviour))
    setattr(reflected, _MARK, True)
    return reflected


def is_reflected(function: object) -> bool:
    """Say whether `function` came from `reflect`, or wraps one that did."""
    return hasattr(function, _MARK)


def _finisher(behaviour: Behaviour) -> Callable[[Any, Any, Any], Any]:
    """Return the function that takes a call's result, arguments and keywords to its output."""
    is_method, fits, parameters = behaviour.is_method, behaviour.fits, behaviour.parameters
    is_simple = not (fits or behaviour.data or behaviour.columns is Columns.FEATURES_OUT)

    def finish(result: Any, args: Any, kwargs: Any) -> Any:
        calls, asked = state.get()
        estimator = args[0] if is_method else None
        is_nested = is_method and bool(calls) and is_running(estimator, calls)
        if is_nested and asked is None:
            return result
        inputs = positional = args[1:] if is_method else args
        if kwargs:
            inputs += tuple(
                kwargs[key] for key in dict.fromkeys([*parameters, *kwargs]) if key in kwargs
            )
        holders = (*inputs, *getattr(estimator, "__dict__", _NO_ATTRIBUTES).values())
        asked = asked or getattr(estimator, "output_type", None)
        if (  # the common case, which needs no Reflection
            is_simple
            and asked is None
            and type(result) is MLArray
            and inputs
            and type(inputs[0]) is np.ndarray
            and (view := result._view).backend.is_host
            and view.array.ndim
            and not is_aliased(view, holders)
        ):
            return view.array.view()

        data = _data_argument(behaviour, inputs, positional, kwargs)
        returns_self = is_method and result is estimator
        if not is_nested and (returns_self if fits is None else fits):
            detach_nested(estimator, inputs)
            if data is not None:
                record_input_type(estimator, data)
        if returns_self:
            return result
        if behaviour.columns is Columns.FEATURES_IN:  # even if the method validates nothing
            check_names_out(estimator, library_of(type(data)).columns(data))
        allows_aliases = getattr(estimator, "copy", True) is False
        reflection = Reflection(
            estimator, behaviour, data, asked, () if allows_aliases else holders
        )
        return reflection.convert(result)

    return finish


def _data_argument(
    behaviour: Behaviour, inputs: tuple[Any, ...], positional: tuple[Any, ...], kwargs: Any
) -> Any:
    if behaviour.data is None:
        return next((value for value in inputs if is_data(value) or is_sparse(value)), None)
    place = behaviour.data_position
    is_positional = place is not None and place < len(positional)
    return positional[place] if is_positional else kwargs.get(behaviour.data)  # type: ignore[index]
