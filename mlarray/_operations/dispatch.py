"""The one path by which an operation reaches NumPy, CuPy or dpnp.

It settles the device, unwraps the operands, orders their streams, enforces read-only, and wraps
the results.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._backends.host import HOST
from mlarray._convert.deferred import Deferred
from mlarray._convert.engine import convert
from mlarray._core.device import default_backend
from mlarray._core.dtypes import ALL, SUPPORTED
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View, host_view, on_device, own_view
from mlarray._operations.copying import store

Wrap: TypeAlias = Callable[[View], Any]
Function: TypeAlias = str | Callable[..., Any]
"""An Array API name, or a function that suits the arrays of every backend."""

SCALARS = frozenset({bool, int, float, complex})
_PLAIN = SCALARS | {str, type(None), type, *map(type, ALL)}
_NUMPY_SCALARS = frozenset(dtype.type for dtype in ALL)
_NO_OPTIONS: Mapping[str, Any] = {}


@cache
def lookup(backend: Backend, name: str) -> Callable[..., Any]:
    return backend.function(name)


def run(
    wrap: Wrap,
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, Any] = _NO_OPTIONS,
    arity: int = 1,
) -> Any:
    """Call `function` on the operands' device. The first `arity` arguments are data."""
    natives = _on_host(arguments, options)
    if natives is not None:
        call: Any = lookup(HOST, function) if type(function) is str else function
        result = call(*natives, **options) if options else call(*natives)
        if type(result) in _NUMPY_SCALARS:
            return wrap(host_view(np.asarray(result)))
        if type(result) is np.ndarray and result.base is None and result.dtype in SUPPORTED:
            return wrap(host_view(result))
        views = [argument._view for argument in arguments if isinstance(argument, HasView)]
        return wrap_result(wrap, result, HOST, views)
    operands = Operands(arguments, options, arity)
    backend = operands.backend
    return operands.call(wrap, lookup(backend, function) if isinstance(function, str) else function)


def _on_host(arguments: Sequence[Any], options: Mapping[str, Any]) -> list[Any] | None:
    """Unwrap the common case, with nothing to move or order: host MLArrays and plain values."""
    natives, found = [], False
    for argument in arguments:
        if isinstance(argument, HasView) and (view := argument._view).backend.is_host:
            natives.append(view.array)
            found = True
        elif type(argument) in _PLAIN:
            natives.append(argument)
        else:
            return None
    if not found or (options and not _PLAIN.issuperset(map(type, options.values()))):
        return None
    return natives


def run_into(
    wrap: Wrap,
    name: str,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    arity: int,
    out: Any,
    *,
    broadcasts: bool,
) -> Any:
    """Like `run`, but write the result to `out` and return that."""
    if not isinstance(out, HasView):
        raise TypeError(f"out must be an MLArray, not {type(out).__name__}. Wrap it first.")
    target = out._view
    target.check_writable()
    if target.backend.is_host and type(ufunc := lookup(HOST, name)) is np.ufunc:  # noqa: SIM102
        if (natives := _on_host(arguments, options)) is not None:
            ufunc(*natives, out=target.array)
            return out
    operands = Operands(arguments, {**options, "out": out}, arity)
    function = lookup(operands.backend, name)
    if operands.backend.takes_out(function):
        operands.call(wrap, function)
        return out
    del operands.options["out"]
    store(out, operands.call(wrap, function), broadcasts=broadcasts)
    return out


class Operands:
    """A call's arguments, with every array among them as a native array of one backend."""

    def __init__(
        self,
        arguments: Sequence[Any],
        options: Mapping[str, Any] = _NO_OPTIONS,
        arity: int = 1,
        backend: Backend | None = None,
    ) -> None:
        self.views: list[View] = []
        self._backend = backend
        sources = [
            self._read(argument, place < arity and type(argument) not in _PLAIN)
            for place, argument in enumerate(arguments)
        ]
        named = {key: self._read(value, False) for key, value in options.items()}
        if arity and arguments and all(type(source) in SCALARS for source in sources[:arity]):
            sources[0] = self._read(arguments[0], True)
        self.backend = self._backend or default_backend()
        self.arguments = [self._unwrap(source) for source in sources]
        self.options = {key: self._unwrap(source) for key, source in named.items()}

    def call(self, wrap: Wrap, function: Callable[..., Any]) -> Any:
        with on_device(self.backend, *self.views):
            result = function(*self.arguments, **self.options)
            return wrap_result(wrap, result, self.backend, self.views)

    def _read(self, value: Any, is_data: bool) -> Any:
        """Return `value` with its arrays as sources. MLArrays and device arrays fix the device."""
        if type(value) in _PLAIN and not is_data:
            return value
        if isinstance(value, HasView):
            return self._fix_device(value._view)
        if type(value) in (list, tuple) and not is_data:
            return type(value)([self._read(item, False) for item in value])
        if not is_data and (isinstance(value, np.generic) or not is_array(value)):
            return value
        source = read(value)
        is_fixed = isinstance(source, View) and not source.backend.is_host
        return self._fix_device(source) if is_fixed else source  # type: ignore[arg-type]

    def _fix_device(self, view: View) -> View:
        self._backend = self._backend or view.backend
        return same_backend(self._backend, view)

    def _unwrap(self, source: Any) -> Any:
        if type(source) in (list, tuple):
            return type(source)([self._unwrap(item) for item in source])
        if not isinstance(source, View | Deferred):
            return source
        if type(source) is not View or source.backend is not self.backend or self.backend.is_host:
            source = convert(source, backend=self.backend)
        self.views.append(source)
        return source.array


def same_backend(backend: Backend, view: View) -> View:
    if view.backend is not backend:
        raise ValueError(
            f"The operands are on different devices, {backend.device} and "
            f"{view.backend.device}. Move one of them with to_device."
        )
    return view


def wrap_result(wrap: Wrap, result: Any, backend: Backend, operands: Sequence[View]) -> Any:
    """Wrap the arrays in `result`. On a device, call this inside `on_device`."""
    if isinstance(result, np.generic) and backend.is_host and result.dtype in SUPPORTED:
        return wrap(host_view(np.array(result)))
    if type(result) is backend.array_type:
        array: Native = result
        return wrap(view_of(array, backend, operands)) if array.dtype in SUPPORTED else array
    if isinstance(result, tuple | list):
        items = [wrap_result(wrap, item, backend, operands) for item in result]
        return getattr(result, "_make", type(result))(items)
    return result


def view_of(array: Native, backend: Backend, operands: Sequence[View]) -> View:
    """Wrap a result, which may be new memory or a view of an operand's."""
    if backend.is_host:
        shared = (view for view in operands if np.may_share_memory(array, view.array))
        parent = None if array.base is None else next(shared, None)
        return host_view(array, parent and parent.owner)
    owner = backend.owner(array)
    parent = next((view for view in operands if backend.owner(view.array) is owner), None)
    if parent is None:
        return own_view(array, backend)
    view = parent.derive(array)
    repeats = any(length > 1 and not step for length, step in zip(array.shape, array.strides))
    view.readonly |= repeats and array.strides != parent.array.strides  # as NumPy's broadcasts
    return view
