"""Rules for an operation's arguments: which hold arrays, which are another's, which are refused."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mlarray._convert.engine import PrivateCopy, Source, convert
from mlarray._convert.faults import BadValueError
from mlarray._core.rules import NO_NAN
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array, library_of
from mlarray._memory.view import HasView, View

SCALARS = frozenset({bool, int, float, complex})
_FLAT_SEQUENCES = (str, bytes, bytearray, memoryview, range)


class MissingValueError(ValueError, IndexError):
    """A condition or an index has a missing value. Any other bad index is an IndexError."""


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to `value` or, if that is a sequence that may hold arrays, to its items.

    Tuples stay tuples, and other sequences become lists, which every library takes.
    """
    if not (isinstance(value, list | tuple) or (_may_nest(type(value)) and _holds_arrays(value))):
        return function(value)
    items = [
        map_nested(function, item) if _may_nest(type(item)) else function(item) for item in value
    ]
    return tuple(items) if isinstance(value, tuple) else items


def _is_container(cls: type) -> bool:
    is_flat = issubclass(cls, _FLAT_SEQUENCES) or hasattr(cls, "__array__")
    return cls is np.ndarray or (issubclass(cls, Sequence) and not is_flat)


_may_nest: Callable[[type], bool] = lru_cache(maxsize=512)(_is_container)


def _holds_arrays(value: Any) -> bool:
    if type(value) is not np.ndarray:
        return any(map(is_array, value))
    is_list = value.dtype == object and value.ndim == 1
    return is_list and any(isinstance(item, HasView) for item in value)


def _overrides(protocol: str) -> Callable[[type], bool]:
    """Return the test of whether a class is left to answer one of NumPy's protocols itself.

    Such a class may carry units or labels, which reading its values would drop. The arrays and
    frames of the libraries that we read and write are plain operands.
    """
    default = getattr(np.ndarray, protocol)

    @lru_cache(maxsize=512)
    def overrides(cls: type) -> bool:
        if getattr(cls, protocol, default) is default:
            return False
        return issubclass(cls, np.ndarray) or not library_of(cls).is_writer

    return overrides


overrides_ufuncs = _overrides("__array_ufunc__")
overrides_functions = _overrides("__array_function__")


def is_parsed(source: Source) -> bool:
    """Say whether values come from objects, columns or masked data, and not from a plain array."""
    return type(source) is PrivateCopy or not isinstance(source, View)


def without_missing(source: Source) -> View:
    """Return `source` where it lies, for a use in which NaN would pass for true or a number."""
    try:
        return convert(source, rules=NO_NAN if is_parsed(source) else 0)
    except BadValueError:
        raise MissingValueError(
            "The data has a missing value, which cannot be read as true, false or an integer. "
            "Fill or drop the missing values first."
        ) from None


def as_truth(value: Any) -> Any:
    """Return an operand that will be read as true or false, once none of it is missing."""
    if isinstance(value, HasView) or type(value) in SCALARS:
        return value
    view = without_missing(read(value))
    return view.array if view.backend.is_host else value


def check_alternatives(first: object, second: object) -> None:
    """Refuse a Python integer that `where` would wrap into the other alternative's dtype."""
    for number, array in (first, second), (second, first):
        if type(number) is int:
            dtype = getattr(array, "dtype", None)
            if isinstance(dtype, np.dtype) and dtype.kind in "iu":
                dtype.type(number)  # raises OverflowError, as arithmetic does
