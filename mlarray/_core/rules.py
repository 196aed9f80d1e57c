"""Rules that values must obey in a conversion. They combine as bits of one integer."""

from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from mlarray._core.dtypes import DType

EXACT = 1
"""A cast may round a float and lose nothing else."""
NO_NAN = 2
NO_INFINITY = 4
NO_NEGATIVE = 8
FINITE = NO_NAN | NO_INFINITY
KEEP_INTEGERS = 16
"""A cast to floats may not round an integer."""


def rules_for(request: object, rules: int = EXACT) -> int:
    """Return `rules` for a ``dtype=`` request. Only naming one dtype allows integers to round."""
    is_named = len(request) == 1 if isinstance(request, tuple | list) else request is not None
    return rules if is_named or not rules & EXACT else rules | KEEP_INTEGERS


@cache
def applicable(rules: int, source: DType, target: DType) -> int:
    """Drop the rules that no value can break on its way from `source` to `target`."""
    rounds_only = source.kind in "iu" and target.kind in "fc" and target.itemsize >= 4
    if rounds_only or np.can_cast(source, target):
        rules &= ~EXACT
    if not (source.kind in "iu" and target.kind in "fc" and 8 * source.itemsize > digits(target)):
        rules &= ~KEEP_INTEGERS
    if source.kind in "biu":
        rules &= ~FINITE
    if source.kind in "bu" or target.kind == "c":
        rules &= ~NO_NEGATIVE
    return rules


@cache
def digits(dtype: DType) -> int:
    """Return the bits in a float's significand. It holds every integer up to ``2**digits``."""
    return int(np.finfo(dtype).nmant) + 1


@cache
def integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def violations(xp: ModuleType, values: Any, target: DType, rules: int) -> Iterator[tuple[str, Any]]:
    """Yield each problem that `rules` forbid, with the mask of the `values` that have it.

    This is the definition of the rules; the tiled and fused checks are faster routes to the
    same verdict. `xp` is the NumPy-like library of `values`.
    """
    rules = applicable(rules, values.dtype, target)
    to_integer = rules & EXACT and target.kind in "biu"
    if values.dtype.kind not in "biu":
        if rules & NO_NAN or to_integer:
            yield "nan", xp.isnan(values)
        if rules & NO_INFINITY or to_integer:
            yield "infinity", xp.isinf(values)
    if values.dtype.kind == "c" and target.kind != "c":
        if rules & EXACT:
            yield "imaginary", values.imag != 0
        values = values.real
    if rules & NO_NEGATIVE:
        yield "negative", values < 0
    if to_integer:
        yield from _integer_violations(xp, values, target)
    elif rules & EXACT:
        for part in (values.real, values.imag) if values.dtype.kind == "c" else (values,):
            yield "overflow", xp.isinf(part.astype(np.finfo(target).dtype)) & xp.isfinite(part)
    if rules & KEEP_INTEGERS:
        yield "rounded", rounded_integers(xp, values, target)


def rounded_integers(xp: ModuleType, values: Any, target: DType) -> Any:
    """Return the mask of the integers whose set bits span more than a float's significand."""
    if values.dtype.kind == "i":
        values = xp.abs(values.astype(np.int64))
    size = values.astype(np.uint64)
    lowest_bit = size & ~(size - xp.minimum(size, 1))
    return (size >> digits(target) >= lowest_bit) & (size != 0)


def integer_violation(number: Any, target: DType) -> str | None:
    """Return what keeps one number of any type from an integer dtype, in exact arithmetic."""
    if number != number:
        return "nan"
    if number.imag:
        return "imaginary"
    real = number.real.item() if isinstance(number, np.generic) else number.real
    low, high = integer_range(target)
    return "overflow" if not low <= real <= high else "fraction" if real != int(real) else None


def _integer_violations(xp: ModuleType, values: Any, target: DType) -> Iterator[tuple[str, Any]]:
    low, high = integer_range(target)
    if values.dtype.kind in "iu":
        least, most = integer_range(values.dtype)
        yield "overflow", (values < max(low, least)) | (values > min(high, most))
        return
    if values.dtype.itemsize < 4:
        values = values.astype(np.float32)  # wide enough for the bounds below
    yield "fraction", xp.trunc(values) != values
    # `high + 1` is a power of two, so exact as a float; `high` may not be.
    yield "overflow", (values < float(low)) | (values >= float(high + 1))
