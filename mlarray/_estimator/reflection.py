"""The `reflect` decorator."""

import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from mlarray._array.array import MLArray
from mlarray._estimator.aliasing import is_aliased
from mlarray._estimator.context import is_running, state
from mlarray._estimator.results import FITTED_DEVICE, FITTED_KIND, Reflection, array_type_of
from mlarray._estimator.wrappers import enclose
from mlarray._interop.registry import is_array
from mlarray._sparse.matrix import is_sparse

P = ParamSpec("P")

_FITS = ("fit", "partial_fit", "fit_transform", "fit_predict")
_NOTHING: dict[str, Any] = {}


def reflect(function: Callable[P, Any]) -> Callable[P, Any]:
    """Convert a method's or function's results to the type of its first data argument.

    Arrays are converted inside tuples, lists and dicts too, and one that shares memory with an
    argument or an attribute is copied, unless the estimator has ``copy=False``. Calls that a
    method makes on its own estimator see unconverted results. Coroutines and generators work too.
    A method is a function whose first parameter is called ``self``.

    The type comes from the first of these that is set: scikit-learn's ``set_output``,
    `using_output_type`, the estimator's ``output_type``, and the input.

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
    if isinstance(function, classmethod | staticmethod):
        return type(function)(reflect(function.__func__))
    if isinstance(function, property):
        return function.getter(reflect(function.fget))
    parameters = list(inspect.signature(function).parameters)
    is_method = parameters[:1] == ["self"]
    name = getattr(function, "__name__", "")
    is_simple = name not in _FITS and "transform" not in name

    def finish(result: Any, args: Any, kwargs: Any) -> Any:
        calls, asked = state.get()
        estimator = args[0] if is_method else None
        nested = is_method and bool(calls) and is_running(estimator, calls)
        if nested and asked is None:
            return result
        inputs = args[1:] if is_method else args
        if kwargs:
            inputs += tuple(
                kwargs[key] for key in dict.fromkeys([*parameters, *kwargs]) if key in kwargs
            )
        holders: tuple[Any, ...] = (*inputs, *getattr(estimator, "__dict__", _NOTHING).values())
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
        data = next(filter(_is_data, inputs), None)
        if is_method and not nested and data is not None and (name in _FITS or result is estimator):
            library, backend = array_type_of(data)
            setattr(estimator, FITTED_KIND, library.kind)
            setattr(estimator, FITTED_DEVICE, backend.device)
        if is_method and result is estimator:
            return result
        if getattr(estimator, "copy", True) is False:
            holders = ()
        return Reflection(estimator, name, data, asked, holders).convert(result)

    return enclose(function, is_method, finish)


def _is_data(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return isinstance(value, list | tuple | dict) or is_array(value) or is_sparse(value)
