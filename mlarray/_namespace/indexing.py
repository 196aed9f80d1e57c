"""Reading and writing by index. An index out of range raises IndexError and writes nothing."""

from typing import Any

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._convert.engine import convert
from mlarray._namespace.creation import as_mlarray
from mlarray._operations import index_functions
from mlarray._operations.copying import Casting, copy_to
from mlarray._operations.keys import check_bounds


def take(x: MLArray, indices: Any, /, *, axis: int | None = None) -> MLArray:
    """Return the elements at `indices` along an axis, or of the flattened array."""
    return wrap(index_functions.take(as_mlarray(x), indices, axis))


def take_along_axis(x: MLArray, indices: Any, /, *, axis: int | None = -1) -> MLArray:
    """Return, from each line along `axis`, the elements that the same line of `indices` names."""
    return wrap(index_functions.take_along_axis(as_mlarray(x), indices, axis))


def put(x: MLArray, indices: Any, values: Any, /) -> None:
    """Write `values`, repeated as needed, at `indices` of the array flattened in C order."""
    index_functions.put(x, indices, values)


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
    copy_to(
        index_functions.destination(dst), src, casting, None if where is True else where, "copyto"
    )


def fill_diagonal(a: MLArray, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, where all of an element's indices are equal.

    With `wrap`, the diagonal of a tall matrix starts again after each square.
    """
    index_functions.fill_diagonal(a, val, wrap)


def bincount(x: MLArray, /, weights: Any = None, minlength: int = 0) -> MLArray:
    """Return how often each integer from 0 up occurs in `x`, or the total of its `weights`.

    The result has at least `minlength` elements. Finding its length waits for the device.

    Examples
    --------
    >>> import mlarray as ml
    >>> bincount(ml.asarray([2, 0, 2]), minlength=4).tolist()
    [1, 0, 2, 0]
    """
    return wrap(index_functions.bincount(as_mlarray(x), weights, minlength))


def flat_positions(indices: Any, x: MLArray) -> MLArray:
    """Return indices into the flattened `x`, on its device and checked."""
    positions = index_functions.positions(indices)
    check_bounds(positions, x.size, 0)
    return wrap(convert(positions, np.int64, backend=x._view.backend, rules=0))
