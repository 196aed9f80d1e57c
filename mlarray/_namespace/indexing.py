"""Reading and writing by index. An index out of range raises IndexError and writes nothing."""

import math
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from mlarray._array.array import MLArray, wrap
from mlarray._memory.view import on_device
from mlarray._namespace.creation import arange, as_mlarray
from mlarray._operations.copying import Casting, as_value, borrow, copy_to
from mlarray._operations.select import as_index, check_bounds


def take(x: MLArray, indices: Any, /, *, axis: int | None = None) -> MLArray:
    """Return the elements at `indices` along an axis, or of the flattened array."""
    x = as_mlarray(x)
    if axis is None:
        return x.reshape(-1)[_positions(indices, x)]
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (_positions(indices, x),)]


def take_along_axis(x: MLArray, indices: Any, /, *, axis: int | None = -1) -> MLArray:
    """Return, from each line along `axis`, the elements that the same line of `indices` names."""
    x = as_mlarray(x) if axis is not None else as_mlarray(x).reshape(-1)
    positions, axis = _positions(indices, x), normalize_axis_index(axis or 0, x.ndim)
    if positions.ndim != x.ndim:
        raise ValueError(f"indices must have {x.ndim} dimensions, as x has, not {positions.ndim}.")
    key = [
        positions
        if other == axis
        else arange(n, device=x.device).reshape(-1, *[1] * (x.ndim - other - 1))
        for other, n in enumerate(x.shape)
    ]
    return x[tuple(key)]


def put(x: MLArray, indices: Any, values: Any, /) -> None:
    """Write `values`, repeated as needed, at `indices` of the array flattened in C order."""
    target = _destination(x)
    flat = flat_positions(indices, target).reshape(-1).astype("int64", copy=False)
    source = wrap(as_value(values, target.dtype)).reshape(-1)
    if not source.size or not flat.size:
        return
    if source.size not in (1, flat.size):
        source = source[arange(flat.size, device=source.device) % source.size]
    if target.c_contiguous:
        target.reshape(-1)[flat] = source
        return
    shape = target.shape
    key = [flat // math.prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape)]
    target[tuple(key)] = source


def copyto(dst: MLArray, src: Any, casting: Casting = "same_kind", where: Any = None) -> None:
    """Copy `src`, broadcast, into `dst`, from any device and under NumPy's `casting` rule.

    Overlapping memory is copied as if through a temporary. With a boolean `where`, only those
    elements are written.

    Examples
    --------
    >>> import mlarray as ml
    >>> x = ml.zeros((2, 2))
    >>> ml.copyto(x, [1, 2], where=[[True], [False]])
    >>> x.tolist()
    [[1.0, 2.0], [0.0, 0.0]]
    """
    copy_to(_destination(dst)._view, src, casting, None if where is True else where, "copyto")


def fill_diagonal(a: MLArray, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, where all of an element's indices are equal.

    With `wrap`, the diagonal of a tall matrix starts again after each square.
    """
    target = _destination(a)
    shape = target.shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise ValueError(f"A diagonal needs a matrix, or more axes of one length; got {shape}.")
    step = sum(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    end = target.size if wrap or len(shape) > 2 else min(target.size, shape[1] ** 2)
    put(target, arange(0, end, step, device=target.device), val)


def flat_positions(indices: Any, x: MLArray) -> MLArray:
    """Return indices into the flattened `x`, on its device and checked."""
    positions = _positions(indices, x)
    with on_device(x._view.backend, positions._view):
        check_bounds(positions._view.array, x.size, 0)
    return positions


def _positions(indices: Any, x: MLArray) -> MLArray:
    positions = wrap(as_index(indices, x._view.backend))
    if positions.dtype == bool:
        raise IndexError("indices must be integers. To select by a mask, use x[mask].")
    return positions


def _destination(x: Any) -> MLArray:
    """Return `x`'s own memory, which must be writable."""
    target = x if isinstance(x, MLArray) else wrap(borrow(x, "The destination"))
    target._view.check_writable()
    return target
