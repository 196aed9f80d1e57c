"""Bringing a sparse matrix to a format, dtype and device, with its duplicates summed."""

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert import trace
from mlarray._convert.engine import convert
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import FLOAT32, FLOAT64, DType, DTypeRequest, choose, parse
from mlarray._core.rules import EXACT, integer_range, rules_for
from mlarray._namespace.elementwise import isfinite
from mlarray._sparse.indices import check_indices, move_indices, position_of
from mlarray._sparse.parts import Format, NativeMatrix, Parts, compute_sparse, parse_format

_MANY_ROWS = 1 << 26


def prepare(
    parts: Parts,
    format: str | None,
    dtype: DTypeRequest,
    backend: Backend,
    copy: bool | None,
    rules: int = EXACT,
    narrow: bool = False,
) -> Parts:
    """Return checked, canonical parts on `backend`. The given ones never change.

    With `narrow`, the indices are int32.
    """
    format = parts.format if format is None else parse_format(format)
    backend.sparse  # noqa: B018 (raises if there is none)
    held = held_dtype(parts.data.array.dtype, dtype, backend)
    parts, is_canonical = check_indices(parts, backend, copy, narrow)
    if format != parts.format or not is_canonical:
        if copy is False:
            raise ValueError(
                f"A copy is needed (to sorted {format} without duplicates), but copy=False. "
                "Pass copy=None to allow it."
            )
        parts, copy = move_indices(_summed(parts, format), backend, None, narrow), None
    try:
        data = convert(parts.data, held, "C", backend, copy, rules_for(dtype, rules))
    except BadValueError as error:
        error.position = position_of(parts, error.position[0])
        raise
    return parts._replace(data=data)


def held_dtype(found: DType, request: DTypeRequest, backend: Backend) -> DType:
    """Choose a dtype that the backend's sparse library has."""

    def is_held(dtype: DType) -> bool:  # SciPy has no float16, and cupyx no integers either
        return dtype != np.float16 and (backend.is_host or dtype.kind not in "iu")

    if is_held(chosen := choose(found, request)):
        return chosen
    if request is None:
        return FLOAT32 if chosen == np.float16 else FLOAT64
    asked = map(parse, request if isinstance(request, tuple | list) else [request])
    if not (options := tuple(filter(is_held, asked))):
        raise TypeError(f"Sparse data on {backend.device} cannot be {chosen}. Use float32.")
    return choose(found, options)


def _summed(parts: Parts, format: Format) -> Parts:
    """Sort into `format`, and add up duplicates before any cast could round them."""
    found = parts.data.array.dtype
    site = parts.first.backend if found.kind in "fc" else HOST  # cupyx sorts only floats
    # Small integers add up in 64 bits, for the cast that follows to judge.
    own = np.dtype(f"{found.kind}8") if found.kind in "iu" else held_dtype(found, None, site)
    parts = parts.changed(lambda view: convert(view, backend=site))
    started = trace.start()
    result = _sorted(parts.cast(own), format)
    trace.record(site, result.data, f"to canonical {format}", started)
    if result.data.array.size < parts.data.array.size and found.kind != "b":
        overflowed = _overflowed(parts, result)
        if overflowed is not None and overflowed.any():
            raise BadValueError("overflow", position_of(result, int(overflowed.argmax())), own)
    return result


def _sorted(parts: Parts, format: Format) -> Parts:
    def tidy(matrix: NativeMatrix) -> NativeMatrix:
        if format == "coo" and parts.shape[0] > _MANY_ROWS and parts.backend.is_host:
            matrix = matrix.tocoo(copy=True)  # slower to sort, but needs no pointer for each row
        else:
            matrix = matrix.tocsc(copy=True) if format == "csc" else matrix.tocsr(copy=True)
        with np.errstate(all="ignore"):
            matrix.sum_duplicates()
        return matrix.asformat(format)

    return compute_sparse(tidy, parts)


def _overflowed(terms: Parts, sums: Parts) -> MLArray | None:
    """Return the mask of the sums of duplicates that left their dtype; None if none can have."""

    def added_up(values: MLArray) -> MLArray:
        return wrap(_sorted(terms._replace(data=values._view).cast(FLOAT64), sums.format).data)

    values, totals = wrap(terms.data), wrap(sums.data)
    if totals.dtype.kind in "iu":
        largest = max(-int(values.min()), int(values.max()))
        if largest * (len(values) - len(totals) + 1) <= integer_range(totals.dtype)[1]:
            return None
        return abs(added_up(values) - totals) > 2.0**63  # a sum that wraps is out by 2**64
    is_finite = isfinite(totals)
    return None if is_finite.all() else ~is_finite & (added_up(~isfinite(values)) == 0)
