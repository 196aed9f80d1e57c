"""Finding a backend's version of a function, inside its guards."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._operations.table.functions import TABLE, Row, find, row_of
from mlarray._operations.table.step import Step

OPERATORS = {
    "__add__": "add",
    "__sub__": "subtract",
    "__mul__": "multiply",
    "__truediv__": "divide",
    "__floordiv__": "floor_divide",
    "__mod__": "remainder",
    "__pow__": "power",
    "__and__": "bitwise_and",
    "__or__": "bitwise_or",
    "__xor__": "bitwise_xor",
    "__lshift__": "left_shift",
    "__rshift__": "right_shift",
    "__matmul__": "matmul",
    "__eq__": "equal",
    "__ne__": "not_equal",
    "__lt__": "less",
    "__le__": "less_equal",
    "__gt__": "greater",
    "__ge__": "greater_equal",
    "__invert__": "invert",
    "__neg__": "negative",
    "__pos__": "positive",
    "__abs__": "absolute",
}
"""The ufunc behind each of Python's operators."""
_IN_PLACE = {f"__i{name[2:]}": ufunc for name, ufunc in OPERATORS.items()}
_NUMPY = "numpy."

_UFUNCS = [name for name, value in vars(np).items() if type(value) is np.ufunc]
NEVER_VIEWS = frozenset(
    [*_UFUNCS, *[_NUMPY + name for name in _UFUNCS], *OPERATORS, "sum", "mean", "min", "max"]
)
"""The names of the functions whose result is never a view."""


@cache
def lookup(backend: Backend, name: str) -> Callable[..., Any]:
    """Return a function of the backend's own arrays.

    `name` is an operator's (``__add__``), the Array API's (``linalg.solve``), or NumPy's with its
    prefix (``numpy.linalg.lstsq``).
    """
    if name.startswith("__"):
        if backend.is_host:  # NumPy's operators are quicker than its ufuncs
            return getattr(operator, name)  # type: ignore[no-any-return]
        function = lookup(backend, _NUMPY + _plain_name(name))
        return function if name in OPERATORS else partial(_update, function)
    plain = _plain_name(name)
    if backend.is_host:
        return backend.function(name) if name == plain else find(np, plain)
    numpy = find(np, plain)
    if type(numpy) is np.ufunc and numpy.signature is None:
        name = _NUMPY + (plain := numpy.__name__)
    modules = [backend.library, backend.namespace]
    found = [find(module, plain) for module in (modules if name != plain else modules[1:])]
    function = backend.guarded(plain, next(filter(None, found), partial(_refuse, plain, backend)))
    row, others = row_of(plain), partial(lookup, backend)
    for guard in reversed(row.guards + getattr(row, backend.device.kind)):
        function = partial(guard, Step(backend, backend.library, numpy, function, others))
    return function


@cache
def role_of(name: str) -> Row:
    """Return the row of any name that `lookup` takes."""
    return row_of(_plain_name(name))


@cache
def takes_out(backend: Backend, name: str) -> bool:
    """Say whether a function treats ``out=`` as NumPy's ufuncs do, overlap included."""
    numpy = find(np, _plain_name(name))
    if type(numpy) is not np.ufunc:
        return numpy is np.clip
    if backend.is_host:
        return type(lookup(backend, name)) is np.ufunc
    return numpy.nout == 1 and numpy.signature is None and numpy.__name__ in TABLE


def refusal(name: str, backend: Backend) -> TypeError:
    return TypeError(
        f"{name} cannot run on {backend.device}. Move the arrays first, with to_device('cpu')."
    )


def _refuse(name: str, backend: Backend, *arguments: object, **options: object) -> None:
    """Stands for a function that the library lacks. A guard may do without it."""
    raise refusal(name, backend)


def _plain_name(name: str) -> str:
    return OPERATORS.get(name) or _IN_PLACE.get(name) or name.removeprefix(_NUMPY)


def _update(function: Callable[..., Any], target: Native, other: Any) -> None:
    function(target, other, out=target)
