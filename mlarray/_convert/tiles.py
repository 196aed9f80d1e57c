"""Host to host: one pass over cache-sized tiles, on threads."""

from collections.abc import Iterator

import numpy as np

from mlarray._convert.cast import Array, cast, obeys
from mlarray._convert.threads import coarsening, scratch_bytes, share_out, threads_for
from mlarray._core.layout import Region, axes_by_stride, grow_tile, regions, slabs
from mlarray._core.rules import EXACT, KEEP_INTEGERS

SMALL = 4 << 20
"""Below this many bytes, one call to NumPy beats any tiling."""

_TILE_SIZE = 1 << 18  # elements; with fewer, threads spend their time handing over the GIL
_TILE_BYTES = 2 << 20  # of the source, which must stay in cache while it is read in several turns
_RUN = 512  # elements written in a row; each reads its own cache line, and all must stay in L1
_SHORT_RUN = 4  # up to here, NumPy's inner loop costs more than the elements that it moves
_CONFLICT = 512  # bytes; strides that are multiples of this crowd into few cache sets
_LINE = 64
_PAGE = 4096


def copy_host(target: Array, source: Array, rules: int) -> bool:
    """Copy and cast `source` into `target`, and say whether it obeys the applicable `rules`.

    The arrays have one shape, any strides and no overlap.
    """
    nbytes = max(source.nbytes, target.nbytes)
    if nbytes < SMALL:
        return cast(target, source, rules)
    target, source = _merge_axes(target, source)
    shape, written = target.shape, range(target.ndim)
    read = axes_by_stride(source.strides)
    tile, staged = _choose_tile(target, source, read)
    by_lanes = len(shape) > 1 and shape[-1] <= _SHORT_RUN

    def work(tiles: Iterator[Region]) -> bool:
        scratch = _scratch(tile, read, target) if staged else None
        for region in tiles:
            into, part = target[region], source[region]
            if scratch is not None:
                stage = scratch[tuple(map(slice, part.shape))]
                if not cast(stage, part, rules):
                    return False
                into[...] = stage
            elif by_lanes:
                lanes = range(part.shape[-1])
                if not all(
                    cast(into[..., i], part[..., i], rules & (EXACT | KEEP_INTEGERS)) for i in lanes
                ):
                    return False
                if not obeys(part, rules):
                    return False
            elif not cast(into, part, rules):
                return False
        return True

    return share_out(work, list(regions(shape, tile, written)), nbytes)


def scan_host(values: Array, rules: int) -> bool:
    """Say whether `values` obey the applicable `rules`, with no temporary of their size."""
    if values.nbytes < SMALL:
        return obeys(values, rules)
    size = _TILE_BYTES * coarsening(threads_for(values.nbytes)) // values.itemsize
    tiles = list(slabs(values.shape, axes_by_stride(values.strides), size))
    return share_out(
        lambda share: all(obeys(values[region], rules) for region in share), tiles, values.nbytes
    )


def _choose_tile(target: Array, source: Array, read: list[int]) -> tuple[list[int], bool]:
    """Return a tile's lengths, and whether to pass it through a scratch tile.

    That reads the source in order, which pays for the short rows of a tall matrix and wherever
    direct reads would evict each other.
    """
    shape, written = target.shape, range(target.ndim)
    run, step = shape[-1], abs(source.strides[-1])
    reorders = read[-1] != written[-1] and step != 0
    is_tall = _LINE <= step < _CONFLICT
    staged = reorders and run > 16 and (is_tall or step % _CONFLICT == 0)
    if staged:
        size = min(_TILE_SIZE, (_TILE_BYTES // 4 if is_tall else _TILE_BYTES) // target.itemsize)
    elif len(shape) > 1 and run <= _SHORT_RUN:
        size = min(_TILE_SIZE, run * (_TILE_BYTES // 2 // max(1, abs(source.strides[-2]))))
    elif reorders:
        size = _TILE_SIZE // 4 if run > 2 * _RUN and step > _PAGE else _TILE_SIZE
    else:
        size = _TILE_BYTES // max(source.itemsize, target.itemsize)
    threads = threads_for(max(source.nbytes, target.nbytes))
    if coarsening(threads) > 1:
        size = max(size, _TILE_SIZE // 2) * coarsening(threads)
    # A check's mask takes a byte for each element, and padding up to an eighth more.
    each = 1 + staged * target.itemsize * 9 / 8
    size = max(_RUN, min(size, int(scratch_bytes(target.nbytes, threads) / each)))
    tile = grow_tile([1] * len(shape), shape, reversed(written), _RUN if reorders else size)
    return grow_tile(tile, shape, reversed(read), size), staged


def _merge_axes(target: Array, source: Array) -> tuple[Array, Array]:
    """View both with the target's slowest axis first, joining axes that are adjacent in both."""
    axes = axes_by_stride(target.strides)
    target, source = target.transpose(axes).squeeze(), source.transpose(axes).squeeze()
    shape = [target.shape[0]]
    for axis, length in enumerate(target.shape[1:], start=1):
        if all(x.strides[axis - 1] == x.strides[axis] * length for x in (target, source)):
            shape[-1] *= length
        else:
            shape.append(length)
    return target.reshape(shape, copy=False), source.reshape(shape, copy=False)


def _scratch(tile: list[int], axes: list[int], like: Array) -> Array:
    """Return a tile laid out as the source is, but with strides that do not conflict."""
    lengths = [tile[axis] for axis in axes]
    run = 1
    for place in reversed(range(len(axes))):
        if run * lengths[place] * like.itemsize % (_CONFLICT // 2) == 0 and place:
            lengths[place] += max(1, _LINE // (run * like.itemsize))
        run *= lengths[place]
    return np.empty(lengths, like.dtype).transpose(np.argsort(axes))
