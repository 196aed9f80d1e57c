"""Casting and checking one host tile, by the fastest route to the verdict of `_rules`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlarray._core.dtypes import DType
from mlarray._core.rules import (
    EXACT,
    FINITE,
    KEEP_INTEGERS,
    NO_INFINITY,
    NO_NAN,
    NO_NEGATIVE,
    applicable,
    digits,
    integer_range,
    rounded_integers,
)

Array: TypeAlias = NDArray[Any]

_GLANCE = 32  # elements
_TINY = 1 << 15  # elements


def obeys(values: Array, rules: int) -> bool:
    """Say whether `values` obey the applicable `rules`, other than EXACT."""
    if rules & FINITE == FINITE:
        finite = np.isfinite(values)
        # A search of the bytes is a microsecond quicker than a reduction, but holds the GIL.
        if 0 in finite.tobytes("A") if finite.size <= _TINY else not finite.all():
            return False
    elif (rules & NO_INFINITY and np.isinf(values).any()) or (
        rules & NO_NAN and np.isnan(values).any()
    ):
        return False
    return not (rules & NO_NEGATIVE and (values < 0).any())


def cast(target: Array, source: Array, rules: int) -> bool:
    """Copy `source` into `target`, and say whether it obeys the applicable `rules`."""
    if not rules & EXACT:
        target[...] = source
    elif not _cast_exactly(target, source):
        return False
    return rules <= EXACT or _obeyed(target, source, rules)


raising_overflow = np.errstate(over="raise", invalid="ignore", under="ignore")
"""Decorates a function whose casts raise FloatingPointError on overflow, which costs nothing."""


def cast_anew(source: Array, dtype: DType, order: Any, rules: int) -> Array | None:
    """Like `cast` into a new array, in fewer steps. None means that a value breaks a rule."""
    if not rules & EXACT:
        target = source.astype(dtype, order)
    elif dtype.kind == source.dtype.kind == "f":
        try:
            target = _narrow(source, dtype, order)
        except FloatingPointError:
            return None
    elif not _cast_exactly(target := np.empty_like(source, dtype, order), source):
        return None
    return target if rules <= EXACT or _obeyed(target, source, rules) else None


def _obeyed(target: Array, source: Array, rules: int) -> bool:
    if rules & KEEP_INTEGERS and not keeps_integers(source, target.dtype):
        return False
    # The target is in cache by now, but a tiny negative value may have rounded to zero.
    return obeys(source if rules & NO_NEGATIVE else target, rules)


def keeps_integers(values: Array, floats: DType) -> bool:
    """Say whether a float dtype holds all of the integer `values` exactly."""
    limit = 1 << digits(floats)
    # Few values are negative, and one pass that joins the bits of the others bounds them all.
    bits = int(np.bitwise_or.reduce(values, None))
    if 0 <= bits <= limit or (int(values.min()) >= -limit and int(values.max()) <= limit):
        return True
    return not rounded_integers(np, np.atleast_1d(values), floats).any()


_narrow = raising_overflow(np.ndarray.astype)


@raising_overflow
def _cast_exactly(target: Array, source: Array) -> bool:
    kind = target.dtype.kind
    if kind != "c" and source.dtype.kind == "c":
        if source.imag.any():
            return False
        source = source.real
    try:
        target[...] = source
    except FloatingPointError:
        return False
    if kind in "fc" or not source.size:
        return True
    low, high = integer_range(target.dtype)
    if source.dtype.kind in "iu":
        return _lie_between(source, low, high)
    if kind == "b":  # NumPy compares floats with booleans slowly
        return bool(np.count_nonzero(source == 1) == np.count_nonzero(target))
    # Some processors saturate, and the largest 64-bit integer equals the float just past it.
    if target.itemsize == 8 and float(source.max()) >= high + 1:
        return False
    return bool((target == source).all())


def _lie_between(values: Array, low: int, high: int) -> bool:
    least, most = integer_range(values.dtype)
    if least >= low:
        return bool(most <= high or values.max() <= high)
    # Read as unsigned, a negative value is huge. So if none is in sight, one pass may do.
    seems_positive = values.dtype.isnative and min(values.flat[:_GLANCE].tolist()) >= 0
    if seems_positive and values.view(f"u{values.itemsize}").max() <= min(high, most):
        return True
    return bool(values.min() >= low and (most <= high or values.max() <= high))


def cast_with_gaps(target: Array, source: Array, missing: Array | None, rules: int) -> bool:
    """Like `cast` for any `rules`, writing NaN where `missing` is set."""
    needed = applicable(rules, source.dtype, target.dtype)
    if missing is None or not missing.any():
        return cast(target, source, needed)
    if rules & NO_NAN or target.dtype.kind not in "fc":
        return False
    # What lies under a gap is arbitrary, and must not count against the data.
    if not cast(target, source, needed):
        filled = np.where(missing, source.dtype.type(0), source)
        if not cast(target, filled, needed):
            return False
    np.copyto(target, np.nan, where=missing)
    return True
