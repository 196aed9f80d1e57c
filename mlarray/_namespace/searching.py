"""Searching, sorting and sets."""

from typing import Literal, NamedTuple

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._namespace.creation import as_mlarray
from mlarray._namespace.delegation import Operand, delegated
from mlarray._namespace.indexing import flat_positions
from mlarray._operations.dispatch import run


class UniqueAllResult(NamedTuple):
    """What `unique_all` returns."""

    values: MLArray
    indices: MLArray
    inverse_indices: MLArray
    counts: MLArray


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` returns."""

    values: MLArray
    counts: MLArray


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` returns."""

    values: MLArray
    inverse_indices: MLArray


@delegated("argsort")
def argsort(
    x: MLArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> MLArray:
    """Return the indices that sort `x` along an axis."""


@delegated("sort")
def sort(
    x: MLArray, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> MLArray:
    """Return a sorted copy."""


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> MLArray:
    """Return whether each element of `x1` is in `x2`."""
    # CuPy takes no Python floats here.
    operands = [np.asarray(x) if type(x) in (float, complex) else x for x in (x1, x2)]
    return run(wrap, "isin", operands, {"invert": invert}, 2)  # type: ignore[no-any-return]


@delegated("nonzero")
def nonzero(x: MLArray, /) -> tuple[MLArray, ...]:
    """Return the indices of the elements that are not zero, one array for each axis."""


def searchsorted(
    x1: MLArray,
    x2: Operand,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: MLArray | None = None,
) -> MLArray:
    """Return where in the sorted `x1` each element of `x2` belongs."""
    if sorter is not None:  # device libraries would not check its range
        x1 = as_mlarray(x1)
        sorter = flat_positions(sorter, x1)
    options = {"side": side, "sorter": sorter}
    return run(wrap, "searchsorted", (x1, x2), options, 2)  # type: ignore[no-any-return]


def unique_all(x: MLArray, /) -> UniqueAllResult:
    """Return the distinct `values` with their first `indices`, `inverse_indices` and `counts`."""
    return UniqueAllResult(*run(wrap, "unique_all", (x,)))


def unique_counts(x: MLArray, /) -> UniqueCountsResult:
    """Return the distinct `values` and their `counts`."""
    return UniqueCountsResult(*run(wrap, "unique_counts", (x,)))


def unique_inverse(x: MLArray, /) -> UniqueInverseResult:
    """Return the distinct `values`, and the `inverse_indices` that rebuild `x` from them."""
    return UniqueInverseResult(*run(wrap, "unique_inverse", (x,)))


@delegated("unique_values")
def unique_values(x: MLArray, /) -> MLArray:
    """Return the distinct values, in no promised order."""
