"""The three arrays of a sparse matrix: checking them, and making them canonical."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._convert import trace
from mlarray._convert.engine import convert
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import FLOAT32, FLOAT64, choose
from mlarray._core.layout import Shape
from mlarray._core.rules import EXACT
from mlarray._memory.view import View, on_device
from mlarray._operations.dispatch import view_of

FORMATS = ("csr", "csc", "coo")
INT32_MAX = 2**31 - 1
_MANY_ROWS = 1 << 26


class Parts(NamedTuple):
    format: str
    shape: Shape
    data: View
    first: View
    """`indices`, or in COO the rows."""
    second: View
    """`indptr`, or in COO the columns."""

    @property
    def views(self) -> tuple[View, View, View]:
        return self.data, self.first, self.second

    def changed(self, change: Callable[[View], View]) -> "Parts":
        return Parts(self.format, self.shape, *map(change, self.views))


def build(module: Any, parts: Parts, arrays: Any, suffix: str = "array") -> Any:
    """Make the matrix of a SciPy-like `module` from native `arrays`, which it shares."""
    data, first, second = arrays
    cls = getattr(module, f"{parts.format}_{suffix}", None) or getattr(
        module, f"{parts.format}_matrix"
    )
    layout = (data, (first, second)) if parts.format == "coo" else (data, first, second)
    return cls(layout, shape=parts.shape)


def arrays_of(matrix: Any) -> tuple[Any, Any, Any]:
    if matrix.format == "coo":
        return matrix.data, matrix.row, matrix.col
    return matrix.data, matrix.indices, matrix.indptr


def compute(parts: Parts, operation: Callable[[Any], Any], *others: View) -> Any:
    """Apply `operation` to the backend's own matrix. Return Parts or a View."""
    backend = parts.data.backend
    views = (*parts.views, *others)
    with on_device(backend, *views):
        result = operation(build(backend.sparse, parts, [view.array for view in parts.views]))
        if not hasattr(result, "nnz"):
            return view_of(backend.library.asarray(result), backend, views)
        arrays = [view_of(array, backend, views) for array in arrays_of(result)]
        return Parts(result.format, result.shape, *arrays)


def prepare(
    parts: Parts,
    format: str | None,
    dtype: Any,
    backend: Backend,
    copy: bool | None,
    rules: int = EXACT,
    narrow: bool = False,
) -> Parts:
    """Return checked, canonical parts on `backend`. The given ones never change.

    With `narrow`, the indices are int32.
    """
    if format not in (None, *FORMATS):
        raise ValueError(f"format must be one of {', '.join(FORMATS)}; got {format!r}.")
    backend.sparse  # noqa: B018 (raises if there is none)
    parts = _checked(parts)
    try:
        parts = _converted(parts, dtype, backend, copy, rules, narrow)
        wanted = format or parts.format
        if wanted != parts.format or not _is_canonical(parts):
            if copy is False:
                raise ValueError(
                    f"A copy is needed (to sorted {wanted} without duplicates), but copy=False. "
                    "Pass copy=None to allow it."
                )
            held = parts.data.array.dtype
            if held.kind in "iu":  # so that a sum of duplicates cannot wrap round unseen
                parts = parts._replace(data=convert(parts.data, f"{held.kind}8"))
            parts = _canonical(parts, wanted)
            # A sum of duplicates can break a rule, and the library may widen the indices.
            parts = _converted(parts, held, backend, None, rules, narrow)
    except BadValueError as error:
        error.position = _coordinates(parts, error.position[0])
        raise
    return parts


def _checked(parts: Parts) -> Parts:
    """Check what compiled routines take on trust, and drop unused room at the end."""
    data, first, second = map(wrap, parts.views)
    if len(parts.shape) != 2 or {data.ndim, first.ndim, second.ndim} != {1}:
        raise ValueError("A sparse matrix has two dimensions, and is made of three flat arrays.")
    if any(index.size and index.dtype.kind not in "iu" for index in (first, second)):
        raise ValueError("The indices of a sparse matrix must be integers.")
    if len(first) != len(data) or (parts.format == "coo" and len(second) != len(data)):
        raise ValueError("A sparse matrix needs as many indices as values.")
    if parts.format == "coo":
        _check_range(first, parts.shape, 0)
        _check_range(second, parts.shape, 1)
        return parts
    minor = 1 if parts.format == "csr" else 0
    lines = parts.shape[1 - minor]
    if (
        len(second) != lines + 1
        or int(second[0]) != 0
        or int(second[-1]) > len(data)
        or bool((second[1:] < second[:-1]).any())
    ):
        raise ValueError(
            f"indptr must have {lines + 1} entries that rise from 0 to the number of values. "
            "Rebuild the sparse matrix."
        )
    stored = int(second[-1])
    _check_range(first[:stored], parts.shape, minor)
    return parts._replace(data=data[:stored]._view, first=first[:stored]._view)


def _check_range(indices: MLArray, shape: Shape, axis: int) -> None:
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not 0 <= index < shape[axis]:
            raise ValueError(
                f"The sparse matrix has {('row', 'column')[axis]} index {index}, outside its "
                f"shape {shape}. Correct the indices or the shape."
            )


def _converted(
    parts: Parts, dtype: Any, backend: Backend, copy: bool | None, rules: int, narrow: bool
) -> Parts:
    held = choose(parts.data.array.dtype, dtype)
    # SciPy has no float16, and cupyx no integers either.
    if held == np.float16 or (not backend.is_host and held.kind in "iu"):
        if dtype is not None:
            raise TypeError(f"Sparse data on {backend.device} cannot be {held}. Use float32.")
        held = FLOAT32 if held == np.float16 else FLOAT64
    large = max(*parts.shape, parts.data.array.size) > INT32_MAX
    narrow = narrow or not backend.is_host
    if large and narrow:
        raise ValueError(
            f"Only sparse matrices with 32-bit indices are accepted, and shape {parts.shape} with "
            f"{parts.data.array.size} values needs 64. Split the matrix."
        )
    is_wide = large or (
        not narrow and parts.first.array.dtype == parts.second.array.dtype == np.int64
    )
    index = np.int64 if is_wide else np.int32
    return Parts(
        parts.format,
        parts.shape,
        convert(parts.data, held, "C", backend, copy, rules),
        convert(parts.first, index, "C", backend, copy),
        convert(parts.second, index, "C", backend, copy),
    )


def _is_canonical(parts: Parts) -> bool:
    if parts.format != "coo":
        # A new matrix, so the library inspects the indices rather than trust a cached flag.
        return bool(wrap(compute(parts, lambda matrix: matrix.has_canonical_format)))
    rows, columns = wrap(parts.first), wrap(parts.second)
    same_row = rows[1:] == rows[:-1]
    return bool(((rows[1:] > rows[:-1]) | (same_row & (columns[1:] > columns[:-1]))).all())


def _canonical(parts: Parts, format: str) -> Parts:
    def tidy(matrix: Any) -> Any:
        if format == "coo" and parts.shape[0] > _MANY_ROWS and parts.data.backend.is_host:
            matrix = matrix.tocoo(copy=True)  # slower to sort, but needs no pointer for each row
        else:
            matrix = matrix.tocsc(copy=True) if format == "csc" else matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        return matrix.asformat(format)

    started = perf_counter()
    result: Parts = compute(parts, tidy)
    if trace.active.get():
        trace.record(parts.data.backend, result.data, f"to canonical {format}", started)
    return result


def _coordinates(parts: Parts, entry: int) -> Shape:
    first, second = wrap(parts.first), wrap(parts.second)
    if parts.format == "coo":
        return int(first[entry]), int(second[entry])
    position = int((second[1:] <= entry).sum()), int(first[entry])
    return position if parts.format == "csr" else position[::-1]
