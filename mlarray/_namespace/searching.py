"""Searching, sorting, order statistics and sets."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from mlarray._array.array import MLArray, wrap
from mlarray._namespace.creation import as_mlarray
from mlarray._namespace.delegation import Axes, Operand, delegated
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


@delegated("numpy.partition")
def partition(x: MLArray, /, kth: int | Sequence[int], *, axis: int | None = -1) -> MLArray:
    """Return a copy with each `kth` element where a sort would put it, and none larger before."""


@delegated("numpy.argpartition")
def argpartition(x: MLArray, /, kth: int | Sequence[int], *, axis: int | None = -1) -> MLArray:
    """Return the indices that `partition` `x` along an axis."""


@delegated("numpy.median")
def median(x: MLArray, /, *, axis: Axes = None, keepdims: bool = False) -> MLArray:
    """Return the middle value, or the mean of the middle two. It is NaN if any value is."""


@delegated("numpy.quantile")
def quantile(
    x: MLArray,
    /,
    q: float | Sequence[float] | MLArray,
    *,
    axis: Axes = None,
    method: str = "linear",
    keepdims: bool = False,
) -> MLArray:
    """Return the quantiles at the fractions `q`, by any `method` of `numpy.quantile`."""


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> MLArray:
    """Return whether each element of `x1` is in `x2`."""
    return run(wrap, "isin", (x1, x2), {"invert": invert})  # type: ignore[no-any-return]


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
    return run(wrap, "searchsorted", (x1, x2), options)  # type: ignore[no-any-return]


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
