"""Python numbers, nested lists and object arrays."""

import math
import numbers
import sys
from array import array
from collections import UserString
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from mlarray._backends.host import HOST
from mlarray._convert.cast import Array
from mlarray._convert.deferred import Masked
from mlarray._convert.engine import PrivateCopy, Source, convert
from mlarray._core.dtypes import NotNumericError, integer_target, not_numeric
from mlarray._core.layout import MAX_DIMENSIONS
from mlarray._interop.arrays.marshalled import plain_numbers
from mlarray._interop.exact_numbers import (
    float_limit,
    position_in,
    reaches,
    to_inferred,
    to_integers,
)
from mlarray._interop.library import Library, library_of, read_any
from mlarray._interop.row_labels import check_row_labels
from mlarray._memory.view import View, host_view


class Objects(Library):
    types = (
        *("builtins:list", "builtins:tuple", "builtins:range", "collections:deque"),
        *("builtins:int", "builtins:float", "builtins:complex", "builtins:str"),
        *("decimal:Decimal", "fractions:Fraction"),
    )
    is_writer = False

    def read(self, data: Any, dtype: Any) -> Source:
        return as_source(data, dtype)


def as_source(data: Any, dtype: Any) -> Source:
    missing = None

    def build() -> Any:
        nonlocal missing
        values, missing = parse_objects(data, dtype)
        return host_view(values)

    view = PrivateCopy.made_by(build, "Python objects to an array")
    return view if missing is None else Masked(view.array, missing)


def parse_objects(data: Any, dtype: Any, subject: str = "The data") -> tuple[Array, Array | None]:
    """Return Python objects as numbers, and the mask of missing ones or None.

    Large integers reach `dtype` without passing through floats, unless it allows them to round.
    """
    if isinstance(data, np.ndarray) and not data.size:
        return np.empty(data.shape), None
    if (plain := plain_numbers(data)) is not None:
        return plain, None
    if isinstance(data, np.ndarray):
        data = data.tolist()
    try:
        values = stack(data, None, dtype)
    except _RaggedError:
        return _parse_ragged(data, dtype, subject)
    kind = values.dtype.kind
    if kind in "mM":
        raise not_numeric(subject, "dates")
    # NumPy rounds integers only on their way to double precision.
    may_be_rounded = values.dtype.char in "dD" and reaches(values, float_limit(dtype))
    if may_be_rounded or kind in "SU":  # back to the items, for exact values or the first string
        values = stack(data, object, dtype)
    if values.dtype != object:
        return values, None
    return _parse_cells(values, dtype, subject)


class _RaggedError(ValueError):
    """NumPy could not make one array of nested lists."""


def stack(data: Any, dtype: Any = None, request: Any = None) -> Array:
    """Like ``np.array``, but read the arrays nested in `data` as mlarray reads any other.

    NumPy would drop their masks, misread their nulls or be refused their values. `request` is the
    dtype that the caller will ask of the engine.
    """
    # Seeing one at the start spares a conversion, and perhaps a download, that would be wasted.
    if not (type(data) is list and data and _is_foreign(type(data[0]))):
        with suppress(TypeError, RuntimeError, *_mask_errors()):
            values = _array(data, dtype)
            if not _holds_arrays(data, values):
                return values
    return _array(_unwrap(data, request), dtype)


def _array(data: Any, dtype: Any) -> Array:
    try:
        return np.array(data, dtype)
    except ValueError as error:
        raise _RaggedError(*error.args) from None


def _parse_cells(cells: Array, dtype: Any, subject: str) -> tuple[Array, Array | None]:
    items = cells.ravel().tolist()
    kinds = set(map(type, items))
    gaps = gap_types()
    if odd := {kind for kind in kinds - gaps if not _is_number(kind)}:
        place = next(i for i, item in enumerate(items) if type(item) in odd)
        where = (
            f"{subject}, at row {position_in(cells.shape, place)[0]}," if cells.ndim else subject
        )
        raise _refusal(type(items[place]), where)
    missing = None
    if kinds & gaps:
        missing = np.array([type(item) in gaps for item in items]).reshape(cells.shape)
        items = [False if type(item) in gaps else item for item in items]
    if missing is None and (target := integer_target(dtype)) is not None:
        return to_integers(items, cells.shape, target), None
    return to_inferred(items, cells.shape, dtype, subject), missing


def _is_number(kind: type) -> bool:
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, np.timedelta64)


def gap_types() -> set[type]:
    """Return the types of the values that mean "missing"."""
    markers = (("pandas", "NA"), ("numpy.ma", "masked"))
    return {type(None), *(type(getattr(sys.modules.get(m), name, None)) for m, name in markers)}


def _refusal(kind: type, subject: str) -> Exception:
    if issubclass(kind, str | bytes):
        return not_numeric(subject, "text")
    if any(word in kind.__name__.lower() for word in ("date", "time", "nattype", "period")):
        return not_numeric(subject, "dates")
    # scikit-learn's estimator checks look for the words of float()'s own message.
    return NotNumericError(
        f"{subject} holds a {kind.__name__}. Each argument must be neither a "
        "string nor another object, but a number: convert it first."
    )


def _is_row(item: object) -> bool:
    if isinstance(item, str | bytes | dict | set):
        return False
    return hasattr(item, "__len__") and getattr(item, "ndim", 1) > 0


def is_array_type(kind: type) -> bool:
    return hasattr(kind, "__array__") and not issubclass(kind, np.generic)


def _is_foreign(kind: type) -> bool:
    return kind is not np.ndarray and is_array_type(kind)


def _mask_errors() -> tuple[type[Exception], ...]:
    ma = sys.modules.get("numpy.ma")
    return () if ma is None else (ma.MaskError,)


def _holds_arrays(data: Any, values: Array) -> bool:
    """Say whether `data`, of which NumPy made `values`, nests arrays that need unwrapping."""
    if values.dtype == object and any(map(is_array_type, set(map(type, values.flat)))):
        return True
    level = data
    for remaining in range(values.ndim - 1, 0, -1):
        if any(map(_is_foreign, set(map(type, level)))):
            return True
        if remaining > 1:
            level = list(chain.from_iterable(row for row in level if isinstance(row, Sequence)))
    return False


def _unwrap(data: Any, request: Any) -> Any:
    """Replace the arrays in nested sequences by plain NumPy arrays, lists and numbers."""
    if isinstance(data, list | tuple):
        nested = [(i, item) for i, item in enumerate(data) if type(item) not in (float, int)]
        check_row_labels((f"item {place}", item) for place, item in nested)
        _check_column_order(nested)
        items = list(data)
        for place, item in nested:
            items[place] = _unwrap(item, request)
        return items
    if not is_array_type(type(data)):
        return _unwrap(list(data), request) if is_sequence(data) else data
    if isinstance(data, np.ndarray):
        return data[()] if type(data) is np.ndarray else data.tolist()  # a masked value is None
    try:
        return host_values(data, request)[()]
    except NotNumericError:  # text may be labels; else the caller refuses it, by name
        return _unwrap(np.asanyarray(data), request)


def _check_column_order(items: list[tuple[int, Any]]) -> None:
    """Raise if two of the numbered items are frames with the same columns in another order."""
    seen: dict[frozenset[object], tuple[int, list[object]]] = {}
    for place, item in items:
        if is_array_type(type(item)) and (names := library_of(type(item)).columns(item)):
            first, expected = seen.setdefault(frozenset(names), (place, list(names)))
            if list(names) != expected:
                raise ValueError(
                    f"Items {first} and {place} have the same columns in another order, but are "
                    "stacked by position. Select the columns of each in one order."
                )


def is_sequence(data: object) -> bool:
    """Say whether `data` is a sequence of Python objects, rather than text or a typed buffer."""
    is_typed = isinstance(data, str | bytes | bytearray | memoryview | array | UserString)
    return isinstance(data, Sequence) and not is_typed


def host_values(data: object, request: Any) -> Array:
    """Return the values of any array or frame in NumPy, on their way to the dtype `request`."""
    source = read_any(data, request)
    # Naming the dtype that they would take anyway lets integers round, if the request does.
    named = None if isinstance(source, View) or float_limit(request) < math.inf else source.dtype
    values: Array = convert(source, named, backend=HOST).array
    return values


def _parse_ragged(data: Any, dtype: Any, subject: str) -> tuple[Array, Array | None]:
    """Read vectors among which whole rows are missing, or say where the lengths differ."""
    gaps = gap_types()
    absent = [type(row) in gaps or (isinstance(row, float) and row != row) for row in data]
    present = [row for row, gone in zip(data, absent) if not gone]
    filled = [present[0] if gone else row for row, gone in zip(data, absent)]
    for message in _length_conflicts(filled):
        raise ValueError(f"{subject} is ragged: {message}. Pad or trim the rows to one length.")
    if not any(absent):
        raise ValueError(f"{subject} is nested too deeply or unevenly to form an array.")
    values, missing = parse_objects(filled, dtype, subject)
    missing = np.zeros(values.shape, bool) if missing is None else missing
    missing[absent] = True
    return values, missing


def _length_conflicts(data: Any) -> Iterator[str]:
    def describe(item: Any) -> str:
        return f"length {len(item)}" if _is_row(item) else "a single value"

    level = list(enumerate(data))
    for depth in range(MAX_DIMENSIONS):
        first = describe(level[0][1])
        for row, item in level:
            if describe(item) != first:
                within = "an item of " if depth else ""
                yield f"{within}row {row} has {describe(item)}, but {within}row 0 has {first}"
        level = [(row, part) for row, item in level if _is_row(item) for part in item]
        if not level:
            return
