"""Reductions and running totals. Those with ``out=`` return it."""

from numpy.typing import DTypeLike

from mlarray._array.array import MLArray
from mlarray._namespace.delegation import Axes, delegated


@delegated("all", truths=1)
def all(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return whether every element is true."""


@delegated("any", truths=1)
def any(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return whether any element is true."""


@delegated("argmax")
def argmax(
    x: MLArray, /, *, axis: int | None = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the index of the first largest element."""


@delegated("argmin")
def argmin(
    x: MLArray, /, *, axis: int | None = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the index of the first smallest element."""


@delegated("count_nonzero", truths=1)
def count_nonzero(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return how many elements are not zero."""


@delegated("max")
def max(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the largest element."""


@delegated("min")
def min(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the smallest element."""


@delegated("mean", accumulates=True)
def mean(
    x: MLArray,
    /,
    *,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the arithmetic mean."""


@delegated("prod", accumulates=True)
def prod(
    x: MLArray,
    /,
    *,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the product."""


@delegated("sum", accumulates=True)
def sum(
    x: MLArray,
    /,
    *,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the sum."""


@delegated("std")
def std(
    x: MLArray,
    /,
    *,
    axis: Axes = None,
    correction: float = 0.0,
    keepdims: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the standard deviation, dividing by the count less `correction`."""


@delegated("var")
def var(
    x: MLArray,
    /,
    *,
    axis: Axes = None,
    correction: float = 0.0,
    keepdims: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the variance, dividing by the count less `correction`."""


@delegated("cumulative_prod", accumulates=True)
def cumulative_prod(
    x: MLArray,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the running product along an axis."""


@delegated("cumulative_sum", accumulates=True)
def cumulative_sum(
    x: MLArray,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    out: MLArray | None = None,
) -> MLArray:
    """Return the running sum along an axis."""


@delegated("diff")
def diff(
    x: MLArray,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: MLArray | None = None,
    append: MLArray | None = None,
) -> MLArray:
    """Return the `n`-th differences of neighbours along an axis."""
