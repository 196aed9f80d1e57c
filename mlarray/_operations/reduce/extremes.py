"""The position of the first smallest or largest element."""

import math
from collections.abc import Iterator

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._backends.host import HOST
from mlarray._backends.reduce_kernels import Fold
from mlarray._core.dtypes import DType
from mlarray._core.layout import Region, Shape, axes_by_stride
from mlarray._operations.reduce import tiling
from mlarray._operations.reduce.folding import SMALL, by_kernel
from mlarray._operations.table.lookup import lookup

INDEX: DType = np.dtype(np.intp)


def position(backend: Backend, x: Native, axes: Shape, largest: bool, skips_nan: bool) -> Native:
    """Search one axis or all, which stay with a length of one. NaN wins, unless it is skipped."""
    axis = axes[0] if len(axes) == 1 else None
    if backend.is_host and x.size > SMALL:
        return _by_tiles(x, axes, largest, skips_nan)
    if skips_nan:
        x = _nan_last(backend, x, largest)
    fold = Fold("maximum" if largest else "minimum", "value", x.dtype, x.dtype)
    if (extremes := by_kernel(backend, fold, axes, x)) is not None:
        first = Fold("minimum", "position", INDEX, INDEX)
        if (found := by_kernel(backend, first, axes, x, extremes)) is not None:
            return found
    return lookup(backend, "argmax" if largest else "argmin")(x, axis=axis, keepdims=True)


def _nan_last(backend: Backend, x: Native, largest: bool) -> Native:
    return lookup(backend, "where")(backend.library.isnan(x), -math.inf if largest else math.inf, x)


def _search(x: Native, axis: int | None, largest: bool) -> Native:
    return (x.argmax if largest else x.argmin)(axis=axis, keepdims=True)


def _by_tiles(x: Native, axes: Shape, largest: bool, skips_nan: bool) -> Native:
    """Search each tile and then the tiles' winners. NumPy would copy all of `x` to lay it out."""
    axis = axes[0] if len(axes) == 1 else None
    # Ties go to the first in C order, so tiles of the whole array must follow that order.
    order = range(x.ndim) if axis is None else axes_by_stride(x.strides)
    is_laid_out = x.flags.carray and axis in (None, x.ndim - 1)
    tiles = tiling.cut(HOST, x.shape, order, axes, skips_nan or not is_laid_out)
    positions = np.empty(tiles.totals_shape, INDEX)
    is_final = all(positions.shape[each] == 1 for each in axes)
    winners = np.empty(0 if is_final else tiles.totals_shape, x.dtype)

    def work(share: Iterator[tuple[Region, Region]]) -> bool:
        for region, place in share:
            tile = _nan_last(HOST, x[region], largest) if skips_nan else x[region]
            found, corner = _search(tile, axis, largest), [part.start for part in region]
            if not is_final:
                winners[place] = _pick(tile, found, axis)
            start = np.ravel_multi_index(corner, x.shape) if axis is None else corner[axis]
            np.add(found, start, out=positions[place])
        return True

    tiling.share(HOST, work, tiles, x.nbytes)
    return positions if is_final else _pick(positions, _search(winners, axis, largest), axis)


def _pick(x: Native, found: Native, axis: int | None) -> Native:
    return (
        x[np.unravel_index(found, x.shape)] if axis is None else np.take_along_axis(x, found, axis)
    )
