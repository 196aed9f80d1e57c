"""Host data that is not one strided array, and is read only as it is copied."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeAlias

from mlarray._convert.cast import Array, cast_with_gaps
from mlarray._convert.threads import share_out
from mlarray._core.dtypes import DType, holder_of, with_missing
from mlarray._core.layout import Order, Region, Shape, axes_of, nearest_order, slabs

Piece: TypeAlias = tuple[Shape, Array, Array | None]
"""The position of some values in the whole, the values, and which of them are missing."""

_PIECE_SIZE = 1 << 17


class Deferred(ABC):
    """Values that always need a copy. The engine writes them straight into the result."""

    shape: Shape
    dtype: DType
    """The dtype that they take when none is asked for."""
    order: Order
    """The order that is cheaper to write."""
    reason: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def __getitem__(self, region: Region) -> Deferred:
        """Return a window on the values, given one unit-step slice for each axis."""

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """Yield all values, a modest number at a time."""

    @abstractmethod
    def write(self, target: Array, rules: int) -> bool:
        """Fill `target`, and say whether the values obey `rules`."""

    def column_at(self, position: Shape) -> tuple[object, ...]:
        """Return the name of the column at `position`, in a tuple that is empty if it has none."""
        return ()


class Masked(Deferred):
    """An array with a mask of the same shape, which marks missing values."""

    reason = "missing values"

    def __init__(self, values: Array, missing: Array) -> None:
        self._values, self._missing = values, missing
        self.shape = values.shape
        self.dtype = with_missing(holder_of(values.dtype))
        self.order = nearest_order(values.shape, values.strides)

    def __getitem__(self, region: Region) -> Masked:
        return Masked(self._values[*region, ...], self._missing[*region, ...])

    def _regions(self) -> list[Region]:
        return list(slabs(self.shape, axes_of(self.order, len(self.shape)), _PIECE_SIZE))

    def pieces(self) -> Iterator[Piece]:
        for region in self._regions():
            part = self[region]
            yield tuple(cut.start for cut in region), part._values, part._missing

    def write(self, target: Array, rules: int) -> bool:
        def fill(region: Region) -> bool:
            part = self[region]
            return cast_with_gaps(target[*region, ...], part._values, part._missing, rules)

        return share_out(lambda share: all(map(fill, share)), self._regions(), target.nbytes)
