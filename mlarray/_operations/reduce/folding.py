"""One pass over an array, by the backend's kernel or else by tiles and the library's own calls.

Libraries are slow down a tall matrix: NumPy loops over its short rows, and CuPy leaves most of the
GPU idle. Folding views the long axis as (steps, lanes), so that a first call has many outputs.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._backends.reduce_kernels import Axis, Fold
from mlarray._core.dtypes import FLOAT32, DType
from mlarray._core.layout import Region, Shape, axes_by_stride, dense_strides
from mlarray._operations.reduce import tiling
from mlarray._operations.reduce.terms import combined, finished, terms_of

SMALL = 1 << 15
"""Up to this many elements, no plan repays its own cost."""

_HOST_LANES = 2048  # elements in NumPy's inner loop, which stay in the first cache
_DEVICE_LANES = 1 << 16  # outputs that keep a GPU busy
_LEAST_STEPS = 8  # a fold of fewer does not repay its second call
_RUN = 16  # float32 terms whose float32 sum is within 1e-6, whatever they are
_LEAST_RUN_LANES = 256  # elements in the inner loop, below which runs are slower than widening
SHORT_ROW = 16  # NumPy reduces shorter rows faster once they are turned into columns


class _Layout(NamedTuple):
    axes: tuple[Axis, ...]
    result_shape: Shape
    result_strides: Shape


def run_fold(backend: Backend, fold: Fold, axes: Shape, *operands: Native) -> Native:
    """Return the `fold` over `axes`, which stay with a length of one.

    The operands are not empty, and have as many axes as each other, along which they broadcast.
    """
    if (result := by_kernel(backend, fold, axes, *operands)) is not None:
        return result
    if math.prod(map(max, *(each.shape for each in operands), [1] * operands[0].ndim)) <= SMALL:
        terms = terms_of(backend, fold, *operands)
        return finished(
            backend, fold, combined(backend, fold.combine, terms, axes, fold.accumulator)
        )
    merged, result = _prepare(backend, fold, axes, operands)
    shape, is_reduced, *strides = zip(*merged)
    views = [
        backend.restride(each, shape, each.dtype, tuple(step * each.itemsize for step in steps))
        for each, steps in zip(operands, strides)
    ]
    kept = tuple(1 if axis.is_reduced else axis.length for axis in merged)
    dense = dense_strides(kept, result.itemsize, range(len(kept)))
    reduced = tuple(place for place, flag in enumerate(is_reduced) if flag)
    _by_tiles(backend, fold, reduced, backend.restride(result, kept, result.dtype, dense), views)
    return result


def by_kernel(backend: Backend, fold: Fold, axes: Shape, x: Native, y: Native = None) -> Native:
    """Like `run_fold`, but return None unless the backend has a kernel for the work."""
    if backend.reduce_kernels is None:
        return None
    merged, result = _prepare(backend, fold, axes, [x] if y is None else [x, y])
    return result if backend.reduce_kernels.fold(fold, merged, result, x, y) else None


def _prepare(
    backend: Backend, fold: Fold, axes: Shape, operands: list[Native] | tuple[Native, ...]
) -> tuple[tuple[Axis, ...], Native]:
    """Return the operands' merged axes, and room for the result."""
    layouts = [(each.shape, each.strides, each.itemsize) for each in operands]
    merged, shape, strides = _layout(axes, fold.result, fold.term == "position", *layouts)
    return merged, backend.empty(shape, fold.result, strides, "device")


@lru_cache(maxsize=1024)
def _layout(
    reduced: Shape, result: DType, numbered: bool, *operands: tuple[Shape, Shape, int]
) -> _Layout:
    """Put the axes in the larger operand's memory order, and join those that can be joined."""
    shape = np.broadcast_shapes(*(lengths for lengths, _, _ in operands))
    steps = [
        tuple(step // itemsize if length > 1 else 0 for length, step in zip(lengths, strides))
        for lengths, strides, itemsize in operands
    ]
    order = axes_by_stride(min(steps, key=lambda strides: strides.count(0)))
    counted = tuple(length if axis in reduced else 1 for axis, length in enumerate(shape))
    positions = dense_strides(counted, 1, range(len(shape)))
    merged: list[Axis] = []
    for place in order:
        is_reduced = place in reduced
        y_stride = steps[1][place] if len(steps) > 1 else 0
        position_stride = positions[place] if numbered and is_reduced else 0
        axis = Axis(shape[place], is_reduced, steps[0][place], y_stride, position_stride)
        if axis.length == 1:
            continue
        if merged and merged[-1][1:] == (is_reduced, *(axis.length * step for step in axis[2:])):
            axis = axis._replace(length=merged.pop().length * axis.length)
        merged.append(axis)
    if not any(axis.is_reduced for axis in merged):
        merged.insert(0, Axis(1, True, 0, 0, 0))
    kept = tuple(1 if axis in reduced else length for axis, length in enumerate(shape))
    return _Layout(tuple(merged), kept, dense_strides(kept, result.itemsize, order))


def _by_tiles(backend: Backend, fold: Fold, axes: Shape, out: Native, views: list[Native]) -> None:
    """Fold each tile of operands in memory order, and then the tiles' totals."""
    x, last = views[0], views[0].ndim - 1
    turns = backend.is_host and axes == (last,) and x.shape[last] <= SHORT_ROW
    copies = turns or fold.term != "value" or fold.skips_nan
    tiles = tiling.cut(backend, x.shape, range(x.ndim), axes, copies)
    is_final = tiles.totals_shape == out.shape
    totals = out
    if not is_final:
        dense = dense_strides(tiles.totals_shape, fold.accumulator.itemsize, range(x.ndim))
        totals = backend.empty(tiles.totals_shape, fold.accumulator, dense, "device")

    def work(share: Iterator[tuple[Region, Region]]) -> bool:
        for region, place in share:
            parts = [view[region] for view in views]
            if turns:
                parts = list(map(np.asfortranarray, parts))
            total = fold_tile(backend, fold, axes, parts)
            totals[place] = finished(backend, fold, total) if is_final else total
        return True

    tiling.share(backend, work, tiles, x.nbytes)
    if not is_final:
        _by_tiles(backend, fold._replace(term="value", skips_nan=False), axes, out, [totals])


def fold_tile(backend: Backend, fold: Fold, axes: Shape, parts: list[Native]) -> Native:
    """Return the unfinished totals of operands whose axes are in memory order."""
    x = parts[0]
    axis = max(axes, key=x.shape.__getitem__)
    is_float32_sum = fold.combine == "add" and x.dtype == fold.result == FLOAT32
    if backend.is_host and is_float32_sum and fold.term == "value":
        with suppress(FloatingPointError), np.errstate(over="raise"):  # then widen every term
            return _sum_in_runs(backend, fold, axes, axis, terms_of(backend, fold, x))
    return _fold_lanes(backend, fold, axes, axis, parts)


def _sum_in_runs(backend: Backend, fold: Fold, axes: Shape, axis: int, x: Native) -> Native:
    """Sum float32 on the host, where widening each term would take longer than reading it."""
    fold, lanes = fold._replace(skips_nan=False), x.shape[axis] // _RUN
    if lanes * math.prod(x.shape[axis + 1 :]) >= _LEAST_RUN_LANES:
        main, rest = _split(x, axis, lanes, _RUN)
        total = _fold_lanes(backend, fold, axes, axis, [np.add.reduce(main, axis)])
        return total + _fold_lanes(backend, fold, axes, axis, [rest]) if rest.size else total
    if x.strides[axis] == x.itemsize:  # NumPy sums these in runs of its own, and those in pairs
        x = np.add.reduce(x, axis, keepdims=True)
    return _fold_lanes(backend, fold, axes, axis, [x])


def _fold_lanes(
    backend: Backend, fold: Fold, axes: Shape, axis: int, parts: list[Native]
) -> Native:
    def total(terms: Native, over: Shape) -> Native:
        return combined(backend, fold.combine, terms, over, fold.accumulator)

    shape = parts[0].shape
    lanes = _lanes(backend, shape, axis)
    if lanes < 2:
        return total(terms_of(backend, fold, *parts), axes)
    mains, rests = map(list, zip(*(_split(x, axis, lanes, shape[axis] // lanes) for x in parts)))
    first_step = (slice(None),) * axis + (slice(1),)
    if backend.is_host and fold.term == "deviation":  # a broadcast would shorten the inner loop
        mains[1] = mains[1][first_step].copy()
    result = total(total(terms_of(backend, fold, *mains), (axis,)).squeeze(axis), axes)
    if not rests[0].size:
        return result
    rest = total(terms_of(backend, fold, *rests), axes)
    return total(backend.library.concatenate([result, rest], axis=axis), (axis,))


def _lanes(backend: Backend, shape: Shape, axis: int) -> int:
    """Return the lanes into which to fold an axis: a power of two, as the length of a tile is."""
    if not backend.is_host:
        wanted = _DEVICE_LANES * shape[axis] // math.prod(shape)
    elif axis < len(shape) - 1:
        wanted = _HOST_LANES // math.prod(shape[axis + 1 :])
    else:
        return 1
    return tiling.power_of_two(min(wanted, shape[axis] // _LEAST_STEPS))


def _split(x: Native, axis: int, lanes: int, steps: int) -> tuple[Native, Native]:
    """Return views of `x`: with `axis` as (steps, lanes), and of what that leaves over."""
    before, shape = (slice(None),) * axis, x.shape
    main = x[*before, : steps * lanes].reshape(*shape[:axis], steps, lanes, *shape[axis + 1 :])
    return main, x[*before, steps * lanes :]
