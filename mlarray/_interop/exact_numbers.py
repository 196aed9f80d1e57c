"""Numbers that no dtype holds as they come, such as decimals or integers beside floats.

A reader may take them through float64 only if that rounds no integer that the engine would keep.
"""

import math
import numbers
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import FLOAT64, DType, choose, integer_target
from mlarray._core.layout import Shape
from mlarray._core.rules import KEEP_INTEGERS, digits, integer_violation, rules_for

_LARGEST = sys.float_info.max


def float_limit(request: Any) -> float:
    """Return the size up to which integers may pass through floats, given a ``dtype=`` request."""
    return _float_limit(tuple(request) if type(request) is list else request)


@lru_cache(maxsize=256)
def _float_limit(request: Any) -> float:
    target = choose(FLOAT64, request)
    if target.kind not in "fc":
        return 2.0 ** digits(FLOAT64)
    return 2.0 ** digits(target) if rules_for(request) & KEEP_INTEGERS else math.inf


def reaches(values: Array, limit: float) -> bool:
    """Say whether any of the floats is finite and as large as `limit`."""
    # The sum of squares is the quickest bound, and nearly always enough.
    if limit == math.inf or float(np.vdot(values, values).real) < limit * limit:
        return False
    return bool(_large(values, limit).any())


def _large(values: Array, limit: float) -> Array:
    return np.asarray((abs(values.real) >= np.float64(limit)) & np.isfinite(values.real))


def passes_as_floats(request: Any, extremes: Callable[[], Iterable[Any]]) -> bool:
    """Say whether a column may be read as float64. `extremes` gives its least and greatest."""
    if integer_target(request) is not None:
        return False
    limit = float_limit(request)
    return limit == math.inf or all(end is None or abs(int(end)) < limit for end in extremes())


def position_in(shape: Shape, place: int) -> Shape:
    return tuple(map(int, np.unravel_index(place, shape)))


def to_inferred(items: list[Any], shape: Shape, request: Any, subject: str) -> Array:
    """Return Python numbers in the dtype that holds them, or raise if `request` lets none."""
    values = np.array(items)
    if values.dtype.kind in "fO" and all(isinstance(item, numbers.Integral) for item in items):
        if items and min(items) >= 0 and max(items) < 1 << 64:
            return np.array(items, np.uint64).reshape(shape)
        if values.dtype == object and request is None:
            raise OverflowError(
                f"{subject} holds an integer too large for any dtype. Pass a float dtype."
            )
    if values.dtype == object:
        values = _to_floats(items, shape)
    if values.dtype.kind in "fc" and reaches(values, limit := float_limit(request)):
        target = choose(values.dtype, request)
        places = np.flatnonzero(_large(values, limit))
        with np.errstate(over="ignore"):
            held = values.real[places].astype(
                np.finfo(target if target.kind in "fc" else FLOAT64).dtype
            )
        for place, rounded in zip(places.tolist(), held.tolist()):
            item = items[place]
            is_float = isinstance(item, float | complex | np.inexact)
            if not is_float and item == int(item) and int(item) != rounded:
                raise BadValueError("rounded", position_in(shape, place), target)
    return values.reshape(shape)


def _to_floats(items: list[Any], shape: Shape) -> Array:
    is_complex = any(isinstance(item, complex | np.complexfloating) for item in items)
    try:
        values = np.array(items, np.complex128 if is_complex else FLOAT64)
    except OverflowError:
        place = next(i for i, item in enumerate(items) if _LARGEST < abs(item) < math.inf)
        raise BadValueError("overflow", position_in(shape, place), FLOAT64) from None
    for place in np.flatnonzero(np.isinf(values)).tolist():
        if items[place] != values[place].item():  # a finite Decimal
            raise BadValueError("overflow", position_in(shape, place), values.dtype)
    return values


def to_integers(items: list[Any], shape: Shape, target: DType) -> Array:
    """Return Python numbers as `target`, which must hold them."""
    for place, item in enumerate(items):
        if problem := integer_violation(item, target):
            raise BadValueError(problem, position_in(shape, place), target)
    return np.array([int(item.real) for item in items], target).reshape(shape)
