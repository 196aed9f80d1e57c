"""Sums and products of sparse matrices, computed by SciPy or cupyx."""

from collections.abc import Callable

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._convert.engine import convert
from mlarray._core.dtypes import FLOAT64, DType
from mlarray._core.layout import Shape
from mlarray._memory.view import View, on_device
from mlarray._operations.dispatch import Operands, view_of
from mlarray._sparse.canonical import held_dtype, prepare
from mlarray._sparse.parts import NativeMatrix, Parts, compute_dense, compute_sparse


def sum_along(parts: Parts, axis: int, dtype: DType | None) -> MLArray:
    """Return the sums of the columns or rows, in `dtype` or that of NumPy's sum."""
    found = parts.data.array.dtype
    if dtype is None:
        dtype = np.empty(0, found).sum().dtype
    if not parts.data.array.size:
        return MLArray.zeros(parts.shape[1 - axis], dtype, "C", device=parts.backend.device)
    # The libraries add one value at a time, which loses digits in single precision.
    wide = np.result_type(found, dtype)
    wide = np.result_type(wide, FLOAT64) if wide.kind in "fc" else wide
    widened = parts.cast(held_dtype(wide, None, parts.backend))
    sums = compute_dense(lambda matrix: matrix.sum(axis=axis), widened)
    return wrap(sums).ravel().astype(dtype, copy=False)


def dense_operand(parts: Parts, other: object) -> View:
    """Return `other` on the matrix's device. An MLArray or device array must be there already."""
    return Operands([other], backend=parts.backend).views[0]


def dense_product(parts: Parts, dense: View, *, dense_first: bool) -> MLArray:
    shape = dense.array.shape
    if len(shape) not in (1, 2):
        raise ValueError(f"@ takes a dense vector or matrix, not shape {shape}.")
    if dense_first:
        _check_inner(shape, parts.shape)
        return wrap(compute_dense(lambda ours, theirs: (ours.T @ theirs.T).T, parts, dense))
    _check_inner(parts.shape, shape)
    return wrap(compute_dense(lambda ours, theirs: ours @ theirs, parts, dense))


def matrix_product(left: Parts, right: Parts) -> Parts:
    _check_inner(left.shape, right.shape)
    return _combine(lambda one, other: one @ other, left, right)


def elementwise_product(left: Parts, right: Parts) -> Parts:
    if any(a != b and 1 not in (a, b) for a, b in zip(left.shape, right.shape)):
        raise _misfit(left.shape, right.shape)
    return _combine(lambda one, other: one.multiply(other), left, right)


def at_stored_positions(parts: Parts, dense: View) -> MLArray:
    """Return the elements of a scalar, row, column or matrix that meet each stored value."""
    shape = (1, 1, *dense.array.shape)[-2:]
    if dense.array.ndim > 2 or any(a not in (1, b) for a, b in zip(shape, parts.shape)):
        raise _misfit(parts.shape, dense.array.shape)
    if shape == (1, 1):
        return wrap(dense).reshape(())
    indices = [None if shape[axis] == 1 else _indices_along(parts, axis) for axis in (0, 1)]
    backend = parts.backend
    with on_device(backend, dense, *filter(None, indices)):
        key = tuple(0 if index is None else index.array for index in indices)
        return wrap(view_of(dense.array.reshape(shape)[key], backend, ()))


def _indices_along(parts: Parts, axis: int) -> View:
    """Return the row or the column of each stored value."""
    if parts.format == "csc":
        return _indices_along(parts.transposed(), 1 - axis)
    if parts.format == "coo":
        return parts.views[1 + axis]
    return parts.first if axis else compute_dense(lambda csr: csr.tocoo(copy=False).row, parts)


def _combine(operation: Callable[..., NativeMatrix], left: Parts, right: Parts) -> Parts:
    """Apply `operation` to two matrices of one dtype. The result has `left`'s format."""
    backend = left.backend
    dtype = np.result_type(left.data.array.dtype, right.data.array.dtype)
    # cuSPARSE cannot multiply booleans.
    working = FLOAT64 if dtype.kind == "b" and not backend.is_host else dtype
    result = compute_sparse(operation, left.cast(working), right.cast(working))
    result = result._replace(data=convert(result.data, dtype, rules=0))
    return prepare(result, left.format, None, backend, None)


def _check_inner(left: Shape, right: Shape) -> None:
    if left[-1] != right[0]:
        raise ValueError(
            f"@ needs as many columns on the left as rows on the right, but the shapes are {left} "
            f"and {right}."
        )


def _misfit(matrix: Shape, other: Shape) -> ValueError:
    return ValueError(
        f"Shape {other} does not fit a sparse matrix of shape {matrix}. Give a scalar, a row of "
        f"shape {matrix[1:]}, a column of shape {(matrix[0], 1)} or a matrix of the same shape."
    )
