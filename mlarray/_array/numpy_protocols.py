"""How NumPy's own functions reach an MLArray's device."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from inspect import signature
from itertools import takewhile
from types import ModuleType
from typing import Any

import numpy as np

from mlarray._array.methods import Methods
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._interop.arrays.numpy import mask_of
from mlarray._interop.ingest import in_place
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View, host_view
from mlarray._operations.arguments import (
    as_truth,
    check_alternatives,
    map_nested,
    overrides_functions,
    overrides_ufuncs,
)
from mlarray._operations.copying import Casting, borrow, store
from mlarray._operations.dispatch import Operands, Wrap, accumulator, run, same_backend, wrap_result

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_METADATA = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
# Device libraries check no indices and cross no devices, so ours stand in for these functions.
# The number is how many arguments ours takes by position.
_OURS = {
    "copyto": 2,
    "fill_diagonal": 2,
    "put": 3,
    "searchsorted": 2,
    "take": 2,
    "take_along_axis": 2,
}
_UNCHECKED = {"at", "choose", "compress", "put_along_axis"}
_WRITERS = {"copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"}
# Leading parameters with these names are arrays, so a list given for one goes to the device.
_DATA = {"a", "a1", "a2", "b", "condition", "element", "test_elements", "v", "x", "y"}
_LOGICAL = {
    *(np.logical_and, np.logical_not, np.logical_or, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
}
# The position of the argument that a function reads as a condition, a mask or indices.
_CONDITIONS = {
    **dict.fromkeys(["all", "any", "compress", "extract", "select", "where"], 0),
    **dict.fromkeys(["delete", "piecewise", "place", "putmask"], 1),
}
_ACCUMULATORS = {"cumprod", "cumsum", "mean", "prod", "sum"}


class NumpyProtocols(Methods):
    __slots__ = ()

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"Array API {api_version!r} is not one of {', '.join(API_VERSIONS)}.")
        import mlarray

        return mlarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        others = (*inputs, *options.get("out", ()), options.get("where")) if options else inputs
        if any(map(overrides_ufuncs, map(type, others))):
            return NotImplemented
        if ufunc in _LOGICAL and method != "at":
            inputs = tuple(map(as_truth, inputs))
        backend = self._view.backend
        if backend.is_host and not options and method == "__call__":
            return run(self._wrap, ufunc, inputs, options, len(inputs))
        if method == "at":  # NumPy's does not check
            borrow(inputs[0], "The destination").check_writable()
        if options.get("where") is not None:
            options["where"] = as_truth(options["where"])
        outs = options.get("out", ())
        if backend.is_host:
            result = _call_on_host(self._wrap, getattr(ufunc, method), inputs, options, outs)
        else:
            options.pop("out", None)
            casting: Casting = options.pop("casting", "same_kind") if outs else "same_kind"
            where = options.pop("where", None) if outs and method == "__call__" else None
            path = [ufunc.__name__] if method == "__call__" else [ufunc.__name__, method]
            elementwise = method in ("__call__", "outer")
            operands = Operands(inputs, options, len(inputs) if elementwise else 1, backend)
            result = operands.call(self._wrap, _counterpart(backend, path))
            for out, part in zip(outs, result if len(outs) > 1 else [result]):
                if out is not None:
                    store(out, part, broadcasts=elementwise, casting=casting, where=where)
        if len(outs) > 1:
            return tuple(part if out is None else out for out, part in zip(outs, result))
        return outs[0] if outs else result

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        arguments: tuple[Any, ...],
        options: Mapping[str, Any],
    ) -> Any:
        if any(map(overrides_functions, types)):
            return NotImplemented
        if function in _METADATA:
            named = {key: _stand_in(value) for key, value in options.items()}
            return function(*map(_stand_in, arguments), **named)
        backend, name = self._view.backend, function.__name__
        parameters = _parameters(function)
        if name in _CONDITIONS or "where" in options:
            arguments, options = _check_conditions(name, parameters, arguments, options)
        given = {**dict(zip(parameters, arguments)), **options}
        out = given.pop("out", None)
        written = [given[parameters[0]]] if _writes_to_first(name, given) else []
        if name in ("put", "take") and given.get("mode") == "raise":
            del given["mode"]
        # On the host too: NumPy's copyto reaches no device, and its put writes until it fails.
        ours_anyway = name == "copyto" or (
            name in ("put", "fill_diagonal") and written[0] is self and "mode" not in given
        )
        if backend.is_host and not ours_anyway:
            # Past NumPy's dispatch, which would return here for an MLArray that we cannot see.
            plain = getattr(function, "__wrapped__", function)
            result = _call_on_host(self._wrap, plain, arguments, options, [out, *written])
            return result if out is None else out
        if name in _OURS:
            first = [given.pop(parameter) for parameter in parameters[: _OURS[name]]]
            result = getattr(self.__array_namespace__(), name)(*first, **given)
        else:
            for array in written:  # one on the host would be uploaded, and the writes lost
                same_backend(backend, borrow(array, "The destination")).check_writable()
            if "out" in parameters[: len(arguments)]:
                arguments = arguments[: parameters.index("out")]
            named = {key: given[key] for key in given.keys() - parameters[: len(arguments)]}
            path = [*function.__module__.split(".")[1:], name]
            arity = len(list(takewhile(_DATA.__contains__, parameters)))
            operands = Operands(arguments, named, arity, backend)
            if name in _ACCUMULATORS and out is not None and len(arguments) in (1, 2):
                wider = accumulator(operands.arguments[0].dtype, borrow(out, "out").array.dtype)
                if named.get("dtype") is None:
                    operands.options["dtype"] = wider
            result = operands.call(self._wrap, _counterpart(backend, path))
        if out is None:
            return result
        store(out, result, broadcasts=name == "clip")
        return out


def _check_conditions(
    name: str, parameters: list[str], arguments: tuple[Any, ...], options: Mapping[str, Any]
) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """Return a call's arguments and options, once no condition among them has missing values."""

    def checked(value: Any) -> Any:
        if name in ("select", "piecewise") and isinstance(value, list | tuple):
            return list(map(as_truth, value))
        # An empty list of indices has no dtype to keep, and a slice has no values.
        is_data = is_array(value) or (isinstance(value, list | tuple) and len(value) > 0)
        return as_truth(value) if is_data else value

    keywords = ["where"]
    if name == "where" and len(arguments) == 3:
        check_alternatives(*arguments[1:])
    if (place := _CONDITIONS.get(name)) is not None:
        keywords += parameters[place : place + 1]
        arguments = tuple(checked(a) if i == place else a for i, a in enumerate(arguments))
    return arguments, {key: checked(v) if key in keywords else v for key, v in options.items()}


def _writes_to_first(name: str, given: Mapping[str, Any]) -> bool:
    if name == "nan_to_num":
        return not given.get("copy", True)
    return name in _WRITERS or bool(given.get("overwrite_input"))


def _call_on_host(
    wrap: Wrap,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    written: Sequence[Any],
) -> Any:
    """Call NumPy itself, which writes to the arguments in `written`."""

    def unwrap(value: Any) -> Any:
        if isinstance(value, HasView):
            views.append(same_backend(HOST, value._view))
            return value._view.array
        if isinstance(value, np.ndarray):
            if mask_of(value) is not None and all(value is not array for array in written):
                return in_place(value).array  # most functions would drop the mask
            views.append(host_view(value, value))  # a result may be a view of it
        return value

    views: list[View] = []
    named = {key: map_nested(unwrap, value) for key, value in options.items()}
    result = function(*map_nested(unwrap, arguments), **named)
    return wrap_result(wrap, result, HOST, views)


def _counterpart(backend: Backend, path: list[str]) -> Callable[..., Any]:
    """Return the device library's version of the NumPy function at `path`."""
    found: object = backend.library
    for name in path:
        found = getattr(found, name, None)
    if not callable(found) or path[-1] in _UNCHECKED:
        raise TypeError(
            f"numpy.{'.'.join(path)} cannot run on {backend.device}. "
            "Move the arrays first, with to_device('cpu')."
        )
    return found


def _stand_in(value: Any) -> Any:
    """Return a NumPy array with an MLArray's shape and dtype, and no memory to speak of."""
    if not isinstance(value, HasView):
        return value
    return np.broadcast_to(np.empty((), value._view.array.dtype), value._view.array.shape)


@cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    """Return the names of the parameters that can be passed by position."""
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return ["dst", "src", "casting", "where"] if function in (np.copyto, np.putmask) else []
    return [item.name for item in parameters if item.kind <= item.POSITIONAL_OR_KEYWORD]
