"""Finding the classes of numeric labels on a device, without downloading the labels."""

from typing import Any

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.host import HOST
from mlarray._backends.select_portable import kernels_of
from mlarray._convert.cast import Array
from mlarray._convert.engine import convert, execute
from mlarray._core.dtypes import FLOAT32, FLOAT64
from mlarray._core.rules import EXACT
from mlarray._interop.ingest import in_place
from mlarray._interop.registry import library_of
from mlarray._memory.view import View, allocate, on_device, own_view
from mlarray._operations.keys import value_range

TABLE_LIMIT = 1 << 20
"""The widest range of integers that is looked up directly."""

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def numbers_on_device(column: Any) -> View | None:
    """Return a column if it lies on a device, and has real numbers and no nulls."""
    dtype = getattr(column, "dtype", None)
    if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf" and len(column)):
        return None
    nulls: int = getattr(column, "null_count", 0)
    return (
        None if nulls or library_of(type(column)).backend_of(column).is_host else in_place(column)
    )


def codes_on_device(column: Any, count: int) -> MLArray | None:
    """Return an int32 copy of integers on a device, if they all lie in ``range(count)``."""
    labels = numbers_on_device(column)
    if labels is None or labels.array.dtype.kind not in "iu":
        return None
    low, high = value_range(labels)
    return (
        wrap(convert(labels, _INT32, "C", copy=True, rules=0)) if 0 <= low <= high < count else None
    )


def factorize_on_device(labels: View) -> tuple[MLArray, Array]:
    """Return codes on the labels' device, and on the host the sorted values that they index."""
    integers = _as_integers(labels)
    found = None if integers is None else _by_table(integers)
    codes, distinct = found or _by_sorting(labels)
    return wrap(codes), distinct.astype(labels.array.dtype)


def _as_integers(labels: View) -> View | None:
    """Return contiguous integers of the same values, if there are any such."""
    array = labels.array
    if array.dtype.kind != "f":
        return convert(labels, np.uint8 if array.dtype == bool else None, "C", rules=0)
    integers = allocate(labels.backend, array.shape, _INT64, [0])
    return integers if execute(integers, labels, EXACT) else None


def _by_table(labels: View) -> tuple[View, Array] | None:
    """Mark which values of a narrow range occur, and count the marks up to each."""
    low, high = value_range(labels)
    if high - low >= TABLE_LIMIT:
        return None
    low = 0 if 0 <= low <= high - low else low  # which spares a subtraction
    backend, offsets = labels.backend, labels.array
    xp, kernels = backend.library, kernels_of(backend)
    wide = offsets.dtype if offsets.itemsize == 8 else _INT64
    with on_device(backend, labels):
        if low:
            offsets = offsets.astype(wide, copy=False) - wide.type(low)
        seen = xp.zeros(high - low + 1, dtype=bool, **backend.placement)
        kernels.mark(seen, offsets)
        codes = backend.empty(offsets.shape, _INT32, (_INT32.itemsize,), "device")
        kernels.gather(codes, xp.cumsum(seen, dtype=_INT32) - 1, [offsets], False)
        marks, result = own_view(seen, backend), own_view(codes, backend)
    return result, np.flatnonzero(convert(marks, backend=HOST).array).astype(wide) + low


def _by_sorting(labels: View) -> tuple[View, Array]:
    backend, xp = labels.backend, labels.backend.library
    if labels.array.dtype.kind == "f":  # CuPy would take a subnormal float32 for zero
        labels = convert(labels, FLOAT64 if FLOAT64 in backend.dtypes else FLOAT32, rules=0)
    with on_device(backend, labels):
        distinct = own_view(xp.unique(labels.array), backend)
        codes = own_view(xp.searchsorted(distinct.array, labels.array).astype(_INT32), backend)
    return codes, convert(distinct, backend=HOST).array
