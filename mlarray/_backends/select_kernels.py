"""The kernels that a backend may supply to select. `select_portable` has the twin of each."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

_Native: TypeAlias = Any  # as in `base`, which imports this module


class SelectKernels(Protocol):
    """Called inside `on_device`, on native arrays that have elements and any strides.

    `indices` are integer arrays of one shape, with at least one axis, over the leading axes of
    `array`. A negative index counts from the end. `result` and `values` have the dtype of `array`
    and the shape of ``array[indices]``. What is written overlaps nothing that is read.

    With `check`, a call says whether every index was in range, and if not leaves `array` as it
    was. Without, the caller knows that they are.
    """

    def gather(
        self, result: _Native, array: _Native, indices: Sequence[_Native], check: bool
    ) -> bool:
        """Do ``result[...] = array[indices]``. This waits once to `check`, and else not at all."""

    def scatter(
        self, array: _Native, indices: Sequence[_Native], values: _Native, check: bool
    ) -> bool:
        """Do ``array[indices] = values``, where the last write wins. It waits as `gather` does."""

    def accumulate(
        self,
        ufunc: np.ufunc,
        array: _Native,
        indices: Sequence[_Native],
        values: _Native,
        check: bool,
    ) -> bool:
        """Do ``ufunc.at(array, indices, values)`` in any order. Only add takes complex values."""

    def write_where(self, array: _Native, mask: _Native, values: _Native) -> None:
        """Do ``copyto(array, values, where=mask)`` for three arrays of one shape, with no wait."""

    def mark(self, seen: _Native, index: _Native) -> None:
        """Do ``seen[index] = True``, for flat arrays and indices that are in range."""
