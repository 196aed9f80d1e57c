"""The one path by which an operation reaches NumPy, CuPy or dpnp.

It settles the device, unwraps the operands, orders their streams, enforces read-only, and wraps
the results.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._convert.deferred import Deferred
from mlarray._convert.engine import Source, convert
from mlarray._core.device import default_backend
from mlarray._core.dtypes import ALL, FLOAT64, SUPPORTED, DType
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View, host_view, on_device, own_view
from mlarray._operations.arguments import SCALARS, as_truth, map_nested
from mlarray._operations.copying import store
from mlarray._operations.table.lookup import NEVER_VIEWS, lookup, role_of, takes_out

Wrap: TypeAlias = Callable[[View], Any]
Function: TypeAlias = str | Callable[..., Any]
"""A name that `lookup` takes, or a function that suits the arrays of every backend."""

_PLAIN = SCALARS | {str, type(None), type, *map(type, ALL)}
_NUMPY_SCALARS = frozenset(dtype.type for dtype in ALL)
_NO_OPTIONS: Mapping[str, Any] = {}


def run(
    wrap: Wrap,
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, Any] = _NO_OPTIONS,
    arity: int = 1,
    truths: int = 0,
    out: Any = None,
) -> Any:
    """Call `function` on the operands' device. A named one may write to `out`, and return that.

    The first `arity` arguments are data, and the first `truths` are read as true or false. For a
    named function, the table says so instead.
    """
    backend = None if out is None else _writable(out).backend
    natives: list[Any] = []
    views: list[View] = []
    # MLArrays of one backend and plain values need nothing read or moved.
    for argument in arguments:
        if isinstance(argument, HasView):
            view = argument._view
            if view.backend is not backend:
                if backend is not None:
                    backend = None
                    break
                backend = view.backend
            views.append(view)
            natives.append(view.array)
        elif type(argument) in _PLAIN:
            natives.append(argument)
        else:
            backend = None
            break
    if not (backend and views) or (options and not _PLAIN.issuperset(map(type, options.values()))):
        operands = _read_operands(function, arguments, options, arity, truths, out)
        backend, views = operands.backend, operands.views
        natives, options = operands.arguments, operands.options
    call: Any = lookup(backend, function) if type(function) is str else function
    if out is not None:
        return _run_into(wrap, function, call, natives, options, backend, views, out)
    if backend.is_host:
        result = call(*natives, **options) if options else call(*natives)
        if type(result) is np.ndarray:
            if result.base is None and result.dtype in SUPPORTED:
                return wrap(host_view(result))
        elif type(result) in _NUMPY_SCALARS:
            return wrap(host_view(np.asarray(result)))
        return wrap_result(wrap, result, backend, views)
    with on_device(backend, *views) as stream:
        result = call(*natives, **options) if options else call(*natives)
        if function in NEVER_VIEWS and type(result) is backend.array_type:
            return wrap(own_view(result, backend, stream))
        return wrap_result(wrap, result, backend, views)


def _writable(out: object) -> View:
    if not isinstance(out, HasView):
        raise TypeError(f"out must be an MLArray, not {type(out).__name__}. Wrap it first.")
    view = out._view
    if view.readonly:
        view.check_writable()
    return view


def _read_operands(
    function: Function,
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    arity: int,
    truths: int,
    out: Any,
) -> "Operands":
    if isinstance(function, str):
        row = role_of(function)
        arity, truths = row.operands, len(row.truths)
    return Operands(arguments, options, arity, None if out is None else out._view.backend, truths)


def _run_into(
    wrap: Wrap,
    name: Any,
    call: Callable[..., Any],
    natives: list[Any],
    options: Mapping[str, Any],
    backend: Backend,
    views: list[View],
    out: HasView,
) -> HasView:
    target = out._view
    if type(call) is np.ufunc and not options:
        call(*natives, out=target.array)
    elif takes_out(backend, name):
        with on_device(backend, target, *views):
            call(*natives, **options, out=target.array)
    else:
        row = role_of(name)
        if row.accumulates and options.get("dtype") is None:
            options = {**options, "dtype": accumulator(natives[0].dtype, target.array.dtype)}
        with on_device(backend, *views):
            result = wrap_result(wrap, call(*natives, **options), backend, views)
        store(out, result, broadcasts=row.elementwise)
    return out


def accumulator(values: DType, out: DType) -> DType | None:
    """Return `out`'s dtype if it is at least as wide as the one that would total the `values`."""
    default = values if values.kind in "fc" else FLOAT64  # integers are totalled in 64 bits
    return out if np.can_cast(default, out) else None


class Operands:
    """A call's arguments, with every array among them as a native array of one backend."""

    def __init__(
        self,
        arguments: Sequence[Any],
        options: Mapping[str, Any] = _NO_OPTIONS,
        arity: int = 1,
        backend: Backend | None = None,
        truths: int = 0,
    ) -> None:
        if truths:
            arguments = [*map(as_truth, arguments[:truths]), *arguments[truths:]]
        if options.get("where") is not None:
            options = {**options, "where": as_truth(options["where"])}
        self.views: list[View] = []
        self._backend = backend
        sources = [
            argument
            if type(argument) in _PLAIN
            else self._read(argument)
            if place < arity
            else map_nested(self._read_if_array, argument)
            for place, argument in enumerate(arguments)
        ]
        named = {
            key: value if type(value) in _PLAIN else map_nested(self._read_if_array, value)
            for key, value in options.items()
        }
        if arity and arguments and all(type(source) in SCALARS for source in sources[:arity]):
            sources[0] = self._read(arguments[0])
        self.backend = self._backend or default_backend()
        self.arguments = [self._unwrap(source) for source in sources]
        self.options = {key: self._unwrap(source) for key, source in named.items()}

    def call(self, wrap: Wrap, function: Callable[..., Any]) -> Any:
        with on_device(self.backend, *self.views):
            result = function(*self.arguments, **self.options)
            return wrap_result(wrap, result, self.backend, self.views)

    def _read(self, value: object) -> Source:
        """Recognise an operand. MLArrays and device arrays fix the device."""
        if isinstance(value, HasView):
            return self._fix_device(value._view)
        source = read(value)
        if isinstance(source, View) and not source.backend.is_host:
            return self._fix_device(source)
        return source

    def _read_if_array(self, value: object) -> object:
        if isinstance(value, HasView):
            return self._fix_device(value._view)
        is_parameter = type(value) in _PLAIN or isinstance(value, np.generic) or not is_array(value)
        return value if is_parameter else self._read(value)

    def _fix_device(self, view: View) -> View:
        self._backend = self._backend or view.backend
        return same_backend(self._backend, view)

    def _unwrap(self, source: Any) -> Any:
        if type(source) in (list, tuple):
            return map_nested(self._unwrap, source)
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
        return host_view(array, parent.owner) if parent else _fresh(array, backend)
    owner = backend.owner(array)
    parent = next((view for view in operands if backend.owner(view.array) is owner), None)
    if parent is None:
        return _fresh(array, backend)
    view = parent.derive(array)
    repeats = any(length > 1 and not step for length, step in zip(array.shape, array.strides))
    view.readonly |= repeats and array.strides != parent.array.strides  # as NumPy's broadcasts
    return view


def _fresh(array: Native, backend: Backend) -> View:
    """Wrap new memory. A library may hand it back reversed, which DLPack could not share."""
    view = own_view(array, backend)
    if min(array.strides, default=0) < 0:
        return convert(view, reason="negative strides")
    return view
