"""A frame's columns, written side by side into one matrix."""

from __future__ import annotations

import copy
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from mlarray._convert.cast import Array, cast_with_gaps, keeps_integers, obeys, raising_overflow
from mlarray._convert.deferred import Deferred, Piece
from mlarray._convert.threads import coarsening, share_out, thread_count, threads_for
from mlarray._core.dtypes import FLOAT64, DType, with_missing
from mlarray._core.layout import Region, Shape, regions
from mlarray._core.rules import KEEP_INTEGERS, NO_NEGATIVE, applicable

Reader: TypeAlias = Callable[[slice], tuple[Array, Array | None]]
"""Returns a run of rows: their values, and the mask of missing ones or None."""

_TILE_BYTES = 1 << 21
_TEMPORARY_BYTES = 5 << 19  # for one thread: a scratch tile, and a decoded run of rows
_MIN_ROWS = 1 << 14  # shorter runs of a column cost more in calls than they save in cache
_SHORT_PIECE = 1 << 14
_MAX_ROWS = 1 << 17
_JOINED_PIECE = 1 << 12  # up to here, copying a piece costs less than a call to check it


class Chunk(NamedTuple):
    """Consecutive rows of a column: an array, or a function that decodes some at a time."""

    length: int
    values: Array | Reader


class Column(NamedTuple):
    """One column of a frame, or several that lie in one 2-D array."""

    names: Sequence[object]
    """One name, or one for each of `width` columns; none for a nameless series."""
    dtype: DType
    """A supported dtype that holds the values."""
    chunks: Sequence[Chunk]
    has_missing: bool = False
    width: int | None = None
    """The length of each row's vector; None where each row is one value."""

    @property
    def span(self) -> int:
        return 1 if self.width is None else self.width


class Table(Deferred):
    """Columns of equal length, as a matrix; or with `flat`, one column as a vector."""

    reason = "columns to one array"

    def __init__(self, columns: Sequence[Column], length: int, *, flat: bool = False) -> None:
        self.columns, self._length = columns, length
        self._starts = [0, *accumulate(column.span for column in columns)]
        self._chunk_starts: dict[int, list[int]] = {}
        self._rows, self._places = range(length), range(self._starts[-1])
        self.shape = (length,) if flat else (length, self._starts[-1])
        self._dtypes = dtypes = {column.dtype for column in columns}
        self.dtype = np.result_type(*dtypes) if dtypes else FLOAT64
        if any(column.has_missing for column in columns):
            self.dtype = with_missing(self.dtype)
        self.order = "C" if len(columns) == 1 and columns[0].width is not None else "F"

    def __getitem__(self, region: Region) -> Table:
        window = copy.copy(self)
        cuts: list[slice] = [*region, slice(None)]
        window._rows, window._places = self._rows[cuts[0]], self._places[cuts[1]]
        window.shape = (len(window._rows), len(window._places))[: len(self.shape)]
        return window

    def column_at(self, position: Shape) -> tuple[object, ...]:
        place = self._places[position[1] if len(position) > 1 else 0]
        index = bisect_right(self._starts, place) - 1
        names = self.columns[index].names
        return (names[(place - self._starts[index]) % len(names)],) if len(names) else ()

    def pieces(self) -> Iterator[Piece]:
        for tile in self._tiles(FLOAT64.itemsize, self.order):
            for (row, place), values, missing in self._read(*tile):
                origin = (tile[0].start + row, tile[1].start + place)
                if values.ndim < len(self.shape):
                    values, missing = values[:, None], None if missing is None else missing[:, None]
                yield origin[: len(self.shape)], values, missing

    def write(self, target: Array, rules: int) -> bool:
        matrix = target if target.ndim == 2 else target[:, None]
        order = "F" if matrix.strides[0] == matrix.itemsize else "C"
        tiles = self._tiles(matrix.itemsize, order)

        staged = order == "C" and self.order == "F"
        # On short pieces, the calls cost more than the copying. Threads would only take turns at
        # the GIL; and as a float can only overflow, which raises, a whole tile is checked at once.
        pieces = sum(len(column.chunks) for column in self.columns)
        is_fine_grained = self._length * self._starts[-1] < pieces * _SHORT_PIECE
        to_floats = matrix.dtype.kind == "f" and self.dtype.kind != "c"
        by_tile = is_fine_grained and to_floats and not rules & NO_NEGATIVE
        may_round = rules & KEEP_INTEGERS and any(
            applicable(KEEP_INTEGERS, dtype, matrix.dtype) for dtype in self._dtypes
        )

        @raising_overflow
        def work(share: Iterator[Region]) -> bool:
            # Columns are gathered in a tile that stays in cache, and turned from there.
            scratch = _scratch(matrix[tiles[0]]) if staged else None
            for tile in share:
                part = matrix[tile]
                stage = part if scratch is None else scratch[: part.shape[0], : part.shape[1]]
                integers = []
                for (row, place), values, missing in self._read(*tile):
                    across = place if values.ndim == 1 else slice(place, place + values.shape[1])
                    into = stage[row : row + len(values), across]
                    if by_tile and missing is None:
                        into[...] = values
                        if may_round and values.dtype.kind in "iu":
                            integers.append(values)
                    elif not cast_with_gaps(into, values, missing, rules):
                        return False
                if by_tile and not obeys(stage, rules):
                    return False
                if integers and not _keep_integers(integers, matrix.dtype):
                    return False
                if scratch is not None:
                    part[...] = stage
            return True

        threads = 1 if is_fine_grained else threads_for(matrix.nbytes)
        if threads > 2 and (staged or self._decodes):  # temporaries stay within a quarter
            threads = min(threads, max(2, matrix.nbytes // 4 // _TEMPORARY_BYTES))
        try:
            return share_out(work, tiles, threads=threads)
        except FloatingPointError:
            return False

    @property
    def _decodes(self) -> bool:
        return any(callable(chunk.values) for column in self.columns for chunk in column.chunks)

    def _tiles(self, itemsize: int, order: str) -> list[Region]:
        shape = len(self._rows), len(self._places)
        size = _TILE_BYTES // itemsize
        if self.order == "C":
            rows = max(1, size // 4 // shape[1])
        elif order == "C":
            rows = min(shape[0], max(_MIN_ROWS, size // shape[1]))
        elif shape[0] <= _MAX_ROWS or self._decodes:
            rows = min(shape[0], _MAX_ROWS)
        else:
            rows = min(shape[0], _MAX_ROWS * coarsening(thread_count()))
        tile = rows, max(1, size // rows)
        return list(regions(shape, tile, (1, 0) if order == "F" else (0, 1)))

    def _read(self, row_cut: slice, place_cut: slice) -> Iterator[Piece]:
        """Yield the pieces of a tile, with their positions in it."""
        rows, places = self._rows[row_cut], self._places[place_cut]
        for index in range(bisect_right(self._starts, places.start) - 1, len(self.columns)):
            start, column = self._starts[index], self.columns[index]
            if start >= places.stop:
                return
            place = max(start - places.start, 0)
            if column.width is None and len(column.chunks) == 1:
                values = column.chunks[0].values
                if not callable(values):  # as most are, and a wide frame has many
                    yield (0, place), values[rows.start : rows.stop], None
                    continue
            for row, values, missing in self._read_column(index, rows):
                if column.width is not None:
                    within = slice(max(places.start - start, 0), places.stop - start)
                    values = values[:, within]
                    missing = None if missing is None else missing[:, within]
                yield (row, place), values, missing

    def _read_column(self, index: int, rows: range) -> Iterator[tuple[int, Array, Array | None]]:
        chunks, first, start = self.columns[index].chunks, 0, 0
        if len(chunks) > 1:
            if index not in self._chunk_starts:
                self._chunk_starts[index] = [0, *accumulate(chunk.length for chunk in chunks)]
            first = bisect_right(self._chunk_starts[index], rows.start) - 1
            start = self._chunk_starts[index][first]
        for number in range(first, len(chunks)):
            length, values = chunks[number]
            if start >= rows.stop:
                return
            cut = slice(max(rows.start - start, 0), min(rows.stop - start, length))
            if length:
                read = values(cut) if callable(values) else (values[cut], None)
                yield start + cut.start - rows.start, *read
            start += length


def _keep_integers(pieces: list[Array], floats: DType) -> bool:
    """Say whether `floats` holds all the integer `pieces`. Short ones are checked together."""
    groups: dict[object, list[Array]] = {}
    for piece in pieces:
        joins = piece.ndim == 1 and len(piece) < _JOINED_PIECE
        groups.setdefault(piece.dtype if joins else id(piece), []).append(piece)
    return all(
        keeps_integers(np.concatenate(group) if len(group) > 1 else group[0], floats)
        for group in groups.values()
        if applicable(KEEP_INTEGERS, group[0].dtype, floats)
    )


def _scratch(tile: Array) -> Array:
    """Return an F-ordered tile whose columns do not compete for the same cache sets."""
    pitch = tile.shape[0] | (64 // tile.itemsize)
    return np.empty((pitch, tile.shape[1]), tile.dtype, "F")
