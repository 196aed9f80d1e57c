"""Checking a sparse matrix's indices, which compiled routines take on trust."""

from contextlib import suppress
from types import ModuleType

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend, Native
from mlarray._convert.engine import convert
from mlarray._convert.faults import BadValueError
from mlarray._core.layout import Shape
from mlarray._memory.view import on_device, own_view
from mlarray._sparse.parts import Parts

_INT32_MAX = 2**31 - 1


def check_indices(
    parts: Parts, backend: Backend, copy: bool | None, narrow: bool
) -> tuple[Parts, bool]:
    """Return `parts` with checked indices on `backend`, and whether they are sorted and distinct.

    The values stay where they are, less any unused room at their end.
    """
    _check_lengths(parts)
    with suppress(BadValueError):  # an index too large for its new dtype is out of range too
        moved = move_indices(parts, backend, copy, narrow)
        is_valid, is_canonical = _inspect(moved)
        if is_valid:
            return moved, is_canonical
    moved = move_indices(_refuse_or_trim(parts), backend, copy, narrow)
    return moved, _inspect(moved)[1]


def move_indices(parts: Parts, backend: Backend, copy: bool | None, narrow: bool) -> Parts:
    """Return `parts` with contiguous int32 or int64 indices on `backend`."""
    large = max(*parts.shape, parts.data.array.size) > _INT32_MAX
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
    first, second = [convert(view, index, "C", backend, copy) for view in parts.views[1:]]
    return Parts(parts.format, parts.shape, parts.data, first, second)


def position_of(parts: Parts, entry: int) -> Shape:
    """Return the row and column of a stored value."""
    first, second = wrap(parts.first), wrap(parts.second)
    if parts.format == "coo":
        return int(first[entry]), int(second[entry])
    position = int((second[1:] <= entry).sum()), int(first[entry])
    return position if parts.format == "csr" else position[::-1]


def _check_lengths(parts: Parts) -> None:
    data, first, second = (view.array for view in parts.views)
    if len(parts.shape) != 2 or {data.ndim, first.ndim, second.ndim} != {1}:
        raise ValueError("A sparse matrix has two dimensions, and is made of three flat arrays.")
    if any(index.size and index.dtype.kind not in "iu" for index in (first, second)):
        raise ValueError("The indices of a sparse matrix must be integers.")
    if first.size != data.size or (parts.format == "coo" and second.size != data.size):
        raise ValueError("A sparse matrix needs as many indices as values.")
    if parts.format != "coo" and second.size != parts.shape[parts.format == "csc"] + 1:
        raise _bad_indptr(parts)


def _inspect(parts: Parts) -> tuple[bool, bool]:
    """Say whether the indices are valid, and whether canonical, with one wait for the device."""
    backend = parts.first.backend
    verdicts = _coo_verdicts if parts.format == "coo" else _compressed_verdicts
    shape = parts.shape[::-1] if parts.format == "csc" else parts.shape
    with on_device(backend, parts.first, parts.second):
        found = verdicts(backend.library, shape, parts.first.array, parts.second.array)
        if found and not backend.is_host:
            found = wrap(own_view(backend.library.stack(found), backend)).tolist()
    return all(found[1:]), all(found[:1])


def _coo_verdicts(xp: ModuleType, shape: Shape, rows: Native, columns: Native) -> list[Native]:
    """Return 0-d booleans: whether the indices are canonical, then each condition of validity."""
    if not rows.size:
        return []
    rises = xp.ones(rows.size, dtype=bool)
    rises[1:] = (rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))
    return [_all(rises), _unsigned(rows).max() < shape[0], _unsigned(columns).max() < shape[1]]


def _compressed_verdicts(
    xp: ModuleType, shape: Shape, indices: Native, indptr: Native
) -> list[Native]:
    """As `_coo_verdicts`, for CSR."""
    stored = indices.size
    rises = xp.empty(stored + 1, dtype=bool)
    xp.greater(indices[1:], indices[:-1], out=rises[1:-1])
    rises[xp.minimum(_unsigned(indptr), stored)] = True  # a row may start anywhere
    verdicts = [_all(rises), indptr[0] == 0, indptr[-1] == stored]
    if shape[0]:
        verdicts.append(_all(indptr[1:] >= indptr[:-1]))
    if stored:
        verdicts.append(_unsigned(indices).max() < shape[1])
    return verdicts


def _unsigned(indices: Native) -> Native:
    """View negative indices as huge ones, so that one maximum checks both ends."""
    return indices.view(f"u{indices.itemsize}")


def _all(mask: Native) -> Native:
    return mask.view(np.uint8).min() != 0  # CuPy has a quick route for min, and none for all


def _refuse_or_trim(parts: Parts) -> Parts:
    """Name what is wrong with the indices, unless it is only unused room at their end."""
    data, first, second = map(wrap, parts.views)
    if parts.format == "coo":
        _check_range(first, parts.shape, 0)
        _check_range(second, parts.shape, 1)
        return parts
    stored = int(second[-1])
    if int(second[0]) != 0 or stored > len(data) or bool((second[1:] < second[:-1]).any()):
        raise _bad_indptr(parts)
    _check_range(first[:stored], parts.shape, 1 if parts.format == "csr" else 0)
    return parts._replace(data=data[:stored]._view, first=first[:stored]._view)


def _check_range(indices: MLArray, shape: Shape, axis: int) -> None:
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not 0 <= index < shape[axis]:
            raise ValueError(
                f"The sparse matrix has {('row', 'column')[axis]} index {index}, outside its "
                f"shape {shape}. Correct the indices or the shape."
            )


def _bad_indptr(parts: Parts) -> ValueError:
    return ValueError(
        f"indptr must have {parts.shape[parts.format == 'csc'] + 1} entries that rise from 0 to "
        "the number of values. Rebuild the sparse matrix."
    )
