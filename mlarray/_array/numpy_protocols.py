"""How NumPy's own functions reach an MLArray's device."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, lru_cache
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
from mlarray._operations.copying import Casting, borrow, copy_to, store
from mlarray._operations.dispatch import Operands, Wrap, accumulator, run, same_backend, wrap_result
from mlarray._operations.index_functions import BY_NUMPY_NAME
from mlarray._operations.reduce.numpy_functions import NUMPY_REDUCTIONS
from mlarray._operations.table.functions import OUTER, TABLE, Row, find
from mlarray._operations.table.lookup import lookup, refusal, takes_out

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_UNLISTED = Row()
_ALSO_IN_SCIPY = "cbrt", "exp2", "expm1", "log1p"
# Before NumPy 2.4, functions written in C have no signature.
_UNSIGNED = {
    np.concatenate: ["arrays", "axis", "out"],
    np.copyto: ["dst", "src", "casting", "where"],
    np.dot: ["a", "b", "out"],
    np.putmask: ["a", "mask", "values"],
}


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
        wrap, backend = self._wrap, self._view.backend
        name, full_name, row = _ufunc_row(ufunc, method)
        if ours := NUMPY_REDUCTIONS.get(name):  # noqa: SIM102
            if (result := ours(wrap, *inputs, **options)) is not NotImplemented:
                return result
        if method == "__call__" and not options and (backend.is_host or _runs_on(row, backend)):
            function = ufunc if backend.is_host else full_name
            return run(wrap, function, inputs, options, len(inputs), len(row.truths))
        if method == "at":
            if name in BY_NUMPY_NAME and (inputs[0] is self or not backend.is_host):
                return BY_NUMPY_NAME[name](*inputs)
            borrow(inputs[0], "The destination").check_writable()  # NumPy's does not check
        elif _ufunc_row(ufunc, "__call__")[2].truths:
            inputs = tuple(map(as_truth, inputs))
        if options.get("where") is not None:
            options["where"] = as_truth(options["where"])
        outs = options.get("out", ())
        if backend.is_host:
            result = _call_on_host(wrap, getattr(ufunc, method), inputs, options, outs)
        else:
            _check_listed(name, row, backend)
            result = _ufunc_on_device(wrap, backend, full_name, row, inputs, options)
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
        wrap, backend = self._wrap, self._view.backend
        name, row, parameters = _function_row(function)
        if ours := NUMPY_REDUCTIONS.get(name):  # noqa: SIM102
            if (result := ours(wrap, *arguments, **options)) is not NotImplemented:
                return result
        if row.reads_no_values:
            named = {key: _stand_in(value) for key, value in options.items()}
            return function(*map(_stand_in, arguments), **named)
        if row.truths or "where" in options:
            arguments, options = _check_conditions(name, row, parameters, arguments, options)
        given = {**dict(zip(parameters, arguments)), **options}
        out = given.get("out")
        written = [given[parameters[0]]] if row.writes and row.writes(given) else []
        # On the host too: NumPy's copyto reaches no device, and its put writes until it fails.
        if name == "copyto":
            return _copyto(*arguments, **options)
        own = BY_NUMPY_NAME.get(name)
        if backend.is_host and not (own and written and written[0] is self):
            # Past NumPy's dispatch, which would return here for an MLArray that we cannot see.
            plain = getattr(function, "__wrapped__", function)
            result = _call_on_host(wrap, plain, arguments, options, [out, *written])
            return result if out is None else out
        arguments, named = _without_out(row, parameters, arguments, given)
        if _writes_directly(backend, f"numpy.{name}", out):
            return run(wrap, f"numpy.{name}", arguments, named, out=out)
        if own:
            view = own(*arguments, **named)
            result = view and wrap(view)
        else:
            _check_listed(name, row, backend)
            for array in written:  # one on the host would be uploaded, and the writes lost
                same_backend(backend, borrow(array, "The destination")).check_writable()
            operands = Operands(arguments, named, row.operands, backend)
            if row.accumulates and out is not None and "dtype" not in given:
                dtypes = operands.arguments[0].dtype, borrow(out, "out").array.dtype
                operands.options["dtype"] = accumulator(*dtypes)
            result = operands.call(wrap, lookup(backend, f"numpy.{name}"))
        if out is None:
            return result
        store(out, result, broadcasts=row.elementwise)
        return out


@lru_cache(maxsize=1024)
def _ufunc_row(ufunc: np.ufunc, method: str) -> tuple[str, str, Row]:
    """Return a method's name in the table, its name for `lookup`, and its row."""
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    owner = sys.modules.get("scipy.special") if ufunc.__name__ in _ALSO_IN_SCIPY else None
    if ufunc not in (find(np, ufunc.__name__), find(owner, ufunc.__name__)):
        return f"the ufunc {name}", "", _UNLISTED
    if method == "outer" and ufunc.__name__ in TABLE and ufunc.signature is None:
        return name, f"numpy.{name}", OUTER
    return name, f"numpy.{name}", TABLE.get(name, _UNLISTED)


@cache
def _function_row(function: Callable[..., Any]) -> tuple[str, Row, list[str]]:
    """Return a function's name, its row, and the parameters that can be passed by position."""
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    try:
        items = signature(function).parameters.values()
        parameters = [item.name for item in items if item.kind <= item.POSITIONAL_OR_KEYWORD]
    except ValueError:
        parameters = _UNSIGNED.get(function, [])
    return name, TABLE.get(name, _UNLISTED), parameters


def _runs_on(row: Row, backend: Backend) -> bool:
    return row is not _UNLISTED and (row.only is None or row.only == backend.device.kind)


def _check_listed(name: str, row: Row, backend: Backend) -> None:
    if not _runs_on(row, backend):
        raise refusal(name, backend)


def _writes_directly(backend: Backend, name: str, out: object) -> bool:
    return isinstance(out, HasView) and out._view.backend is backend and takes_out(backend, name)


def _ufunc_on_device(
    wrap: Wrap,
    backend: Backend,
    name: str,
    row: Row,
    inputs: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    outs = options.pop("out", ())
    where = options.pop("where", True) if row.elementwise else True
    if where is True and outs and _writes_directly(backend, name, outs[0]):
        return run(wrap, name, inputs, options, out=outs[0])
    casting: Casting = options.pop("casting", "same_kind") if outs else "same_kind"
    result = Operands(inputs, options, row.operands, backend).call(wrap, lookup(backend, name))
    mask = None if where is True else where
    for out, part in zip(outs, result if len(outs) > 1 else [result]):
        if out is not None:
            store(out, part, broadcasts=row.elementwise, casting=casting, where=mask)
    return result


def _copyto(dst: Any, src: Any, casting: Casting = "same_kind", where: Any = True) -> None:
    copy_to(
        borrow(dst, "The destination"), src, casting, None if where is True else where, "copyto"
    )


def _without_out(
    row: Row, parameters: list[str], arguments: tuple[Any, ...], given: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return a call's arguments, less `out`. Operands go by position: libraries rename them."""
    if "out" in parameters[: len(arguments)]:
        arguments = arguments[: parameters.index("out")]
    operands = takewhile(given.__contains__, parameters[len(arguments) : max(row.operands, 1)])
    arguments += tuple(given[key] for key in operands)
    return arguments, {
        key: given[key] for key in given.keys() - {"out", *parameters[: len(arguments)]}
    }


def _check_conditions(
    name: str,
    row: Row,
    parameters: list[str],
    arguments: tuple[Any, ...],
    options: Mapping[str, Any],
) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """Return a call's arguments and options, once no condition among them has missing values."""

    def checked(value: Any) -> Any:
        if name in ("select", "piecewise") and isinstance(value, list | tuple):
            return list(map(as_truth, value))
        # An empty list of indices has no dtype to keep, and a slice has no values.
        is_data = is_array(value) or (isinstance(value, list | tuple) and len(value) > 0)
        return as_truth(value) if is_data else value

    if name == "where" and len(arguments) == 3:
        check_alternatives(*arguments[1:])
    keywords = ["where", *[key for place, key in enumerate(parameters) if place in row.truths]]
    arguments = tuple(checked(a) if place in row.truths else a for place, a in enumerate(arguments))
    return arguments, {key: checked(v) if key in keywords else v for key, v in options.items()}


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


def _stand_in(value: Any) -> Any:
    """Return a NumPy array with an MLArray's shape and dtype, and no memory to speak of."""
    if not isinstance(value, HasView):
        return value
    return np.broadcast_to(np.empty((), value._view.array.dtype), value._view.array.shape)
