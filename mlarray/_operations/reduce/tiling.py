"""Cutting a reduction into tiles. The shape alone decides them, so threads change no result."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mlarray._backends.base import Backend
from mlarray._convert.threads import share_out, threads_for
from mlarray._core.layout import Region, Shape, grow_tile, regions

# The least and the most elements in a tile on the host. Between them, an array has `_TILES` tiles.
_READ_IN_PLACE = 1 << 19, 1 << 22  # long, since threads take turns at the GIL between tiles
_COPIED = 1 << 15, 200_000  # its float64 copy stays in the second cache
_TILES = 8
_COPIES_PER_THREAD = 8  # so that the threads' scratch is a small part of the input
_ON_DEVICE = 1 << 24
LEAST_DEPTH = 64  # terms in each of a tile's totals, so that those take little memory


class Tiles(NamedTuple):
    pairs: list[tuple[Region, Region]]
    """Each tile's region of the operands, and of the totals."""
    totals_shape: Shape
    copies: bool


def cut(backend: Backend, shape: Shape, order: Sequence[int], axes: Shape, copies: bool) -> Tiles:
    """Cut `shape`, whose axes lie in `order`, for work over `axes` that `copies` a tile or not."""
    least, most = _COPIED if copies else _READ_IN_PLACE
    size = min(max(math.prod(shape) // _TILES, least), most) if backend.is_host else _ON_DEVICE
    fastest_first = list(reversed(order))
    tile = grow_tile([1] * len(shape), shape, [a for a in fastest_first if a in axes], LEAST_DEPTH)
    grow_tile(tile, shape, fastest_first, size)
    totals_shape = list(shape)
    for axis in axes:
        if tile[axis] < shape[axis]:
            tile[axis] = power_of_two(tile[axis])  # lanes then leave nothing over
        totals_shape[axis] = -(-shape[axis] // tile[axis])
    pairs = []
    for region in regions(shape, tile, order):
        place = list(region)
        for axis in axes:
            index = region[axis].start // tile[axis]
            place[axis] = slice(index, index + 1)
        pairs.append((region, tuple(place)))
    return Tiles(pairs, tuple(totals_shape), copies)


def share(
    backend: Backend,
    work: Callable[[Iterator[tuple[Region, Region]]], bool],
    tiles: Tiles,
    nbytes: int,
) -> None:
    """Give `work` all the tiles, on the host among as many threads as `nbytes` repay."""
    threads = threads_for(nbytes) if backend.is_host else 1
    if tiles.copies:
        threads = min(threads, len(tiles.pairs) // _COPIES_PER_THREAD)
    share_out(work, tiles.pairs, threads=threads)


def power_of_two(limit: int) -> int:
    """Return the largest one that is at most `limit`, or else one."""
    return 1 << max(limit.bit_length() - 1, 0)
