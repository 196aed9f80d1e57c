"""`SelectKernels` made of the calls of a library that clamps a bad index, as dpnp does."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._backends.select_kernels import SelectKernels

_ROWS_PER_INDEX = 8  # up to here, a table with an entry for each row is worth its memory


def kernels_of(backend: Backend) -> SelectKernels:
    return backend.select_kernels or PortableSelectKernels(backend)


class PortableSelectKernels:
    def __init__(self, backend: Backend) -> None:
        self._xp, self._placement = backend.library, backend.placement

    def gather(self, result: Native, array: Native, indices: Sequence[Native], check: bool) -> bool:
        if len(indices) == 1:
            self._xp.take(array, _signed(indices[0]), axis=0, out=result)
        else:
            result[...] = array[tuple(map(_signed, indices))]
        return not (check and self._any_outside(array, indices))

    def scatter(
        self, array: Native, indices: Sequence[Native], values: Native, check: bool
    ) -> bool:
        xp, shape = self._xp, indices[0].shape
        repeats = any(n > 1 and step for n, step in zip(shape, values.strides))
        count, length = math.prod(shape), math.prod(array.shape[: len(indices)])
        rows = self._rows(array, indices) if repeats else None
        if check:
            verdicts = [self._any_outside(array, indices)]
            if rows is not None and length <= _ROWS_PER_INDEX * count:
                verdicts.append(self._any_twice(rows, length))
            outside, *twice = xp.asnumpy(xp.stack(verdicts)).tolist()
            if outside:
                return False
            repeats = repeats and twice != [False]
        if repeats:
            # No atomic operation can settle a race, so all writers to a row take the last value.
            order = xp.argsort(rows, kind="stable")
            last = order[xp.searchsorted(rows[order], rows, side="right") - 1]  # type: ignore[index]
            values = _by_row(values, shape)[last].reshape(values.shape)
        array[tuple(map(_signed, indices))] = values
        return True

    def accumulate(
        self,
        ufunc: np.ufunc,
        array: Native,
        indices: Sequence[Native],
        values: Native,
        check: bool,
    ) -> bool:
        if check and self._any_outside(array, indices):
            return False
        xp, combine = self._xp, getattr(self._xp, ufunc.__name__)
        rows = self._rows(array, indices)
        places = xp.argsort(rows, kind="stable")
        rows, totals = rows[places], _by_row(values, indices[0].shape)[places]
        # Each round joins neighbours that are bound for one row, which halves what is left.
        rank = xp.arange(len(rows), **self._placement) - xp.searchsorted(rows, rows)
        while (odd := xp.nonzero(rank & 1)[0]).size:
            totals[odd - 1] = combine(totals[odd - 1], totals[odd])
            even = xp.nonzero(rank & 1 == 0)[0]
            places, rank, totals = places[even], rank[even] >> 1, totals[even]
        key = tuple(_signed(index).reshape(-1)[places] for index in indices)
        array[key] = combine(array[key], totals)
        return True

    def write_where(self, array: Native, mask: Native, values: Native) -> None:
        # dpnp writes outside a reversed `out` when the other operands are broadcast.
        forwards = tuple(slice(None, None, -1 if step < 0 else 1) for step in array.strides)
        array = array[forwards]
        self._xp.where(mask[forwards], values[forwards], array, out=array)

    def mark(self, seen: Native, index: Native) -> None:
        seen[_signed(index)] = self._xp.ones((), dtype=bool, **self._placement)

    def _any_outside(self, array: Native, indices: Sequence[Native]) -> Native:
        def outside(index: Native, length: int) -> Native:
            lowest, signed = -length if index.dtype.kind == "i" else 0, _signed(index)
            return ((signed < lowest) | (signed >= length)).any()

        return reduce(self._xp.logical_or, map(outside, indices, array.shape))

    def _any_twice(self, rows: Native, length: int) -> Native:
        places = self._xp.arange(len(rows), **self._placement)
        writers = self._xp.empty(length, dtype=places.dtype, **self._placement)
        writers[rows] = places
        return (writers[rows] != places).any()

    def _rows(self, array: Native, indices: Sequence[Native]) -> Native:
        """Number the row that each place names, so that one row has one number."""
        rows = _signed(indices[0]) % array.shape[0]
        for index, length in zip(indices[1:], array.shape[1:]):
            rows = rows * length + _signed(index) % length
        return rows.reshape(-1)


def _signed(index: Native) -> Native:
    return index.astype(np.int64, copy=False)


def _by_row(values: Native, shape: tuple[int, ...]) -> Native:
    """Join the leading axes, which have `shape`, into one."""
    return values.reshape((-1, *values.shape[len(shape) :]))
