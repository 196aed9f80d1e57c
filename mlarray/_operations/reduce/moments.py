"""The host's first pass for a variance of float16 or float32, which is mostly its only one.

Widening takes longer than all the arithmetic, so each widened tile gives both of its sums.
"""

from collections.abc import Iterator

import numpy as np

from mlarray._backends.base import Native
from mlarray._backends.host import HOST
from mlarray._backends.reduce_kernels import Fold
from mlarray._core.dtypes import FLOAT64
from mlarray._core.layout import Region, Shape, axes_by_stride
from mlarray._operations.reduce import tiling
from mlarray._operations.reduce.folding import fold_tile, run_fold

_SUM = Fold("add", "value", FLOAT64, FLOAT64)
_LEAST_REMAINDER = 1e-4  # of a sum of squares: cancelling four digits leaves float32's seven whole


def means_and_deviations(x: Native, axes: Shape, length: int) -> tuple[Native, Native | None]:
    """Return the means, and the sums of squared deviations unless they need a pass of their own."""
    sums, squares = _sums_and_squares(x, axes)
    means = sums / length
    if not np.isfinite(squares).all():
        return means, None
    deviations = squares - sums * means
    return means, deviations if (deviations >= _LEAST_REMAINDER * squares).all() else None


def _sums_and_squares(x: Native, axes: Shape) -> list[Native]:
    order = axes_by_stride(x.strides)
    x, axes = x.transpose(order), tuple(map(order.index, axes))
    tiles = tiling.cut(HOST, x.shape, range(x.ndim), axes, copies=True)
    sums, squares = totals = np.empty((2, *tiles.totals_shape))

    def work(share: Iterator[tuple[Region, Region]]) -> bool:
        for region, place in share:
            wide = x[region].astype(FLOAT64, "C")
            sums[place] = fold_tile(HOST, _SUM, axes, [wide])
            squares[place] = fold_tile(HOST, _SUM, axes, [np.square(wide, out=wide)])
            del wide  # or it would stay beside the next
        return True

    tiling.share(HOST, work, tiles, x.nbytes)
    return [run_fold(HOST, _SUM, axes, each).transpose(np.argsort(order)) for each in totals]
