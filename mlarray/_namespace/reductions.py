"""Reductions and running totals. Those with ``out=`` return it."""

from numpy.typing import DTypeLike

from mlarray._array.array import MLArray, wrap
from mlarray._namespace.delegation import Axes, delegated
from mlarray._operations.reduce.calls import reduce


def all(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return whether every element is true."""
    return reduce(wrap, "all", x, axis, keepdims, out)


def any(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return whether any element is true."""
    return reduce(wrap, "any", x, axis, keepdims, out)


def argmax(
    x: MLArray, /, *, axis: int | None = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the index of the first largest element."""
    return reduce(wrap, "argmax", x, axis, keepdims, out)


def argmin(
    x: MLArray, /, *, axis: int | None = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the index of the first smallest element."""
    return reduce(wrap, "argmin", x, axis, keepdims, out)


def count_nonzero(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return how many elements are not zero."""
    return reduce(wrap, "count_nonzero", x, axis, keepdims, out)


def max(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the largest element."""
    return reduce(wrap, "max", x, axis, keepdims, out)


def min(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, out: MLArray | None = None
) -> MLArray:
    """Return the smallest element."""
    return reduce(wrap, "min", x, axis, keepdims, out)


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
    return reduce(wrap, "mean", x, axis, keepdims, out, dtype)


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
    return reduce(wrap, "prod", x, axis, keepdims, out, dtype)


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
    return reduce(wrap, "sum", x, axis, keepdims, out, dtype)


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
    return reduce(wrap, "std", x, axis, keepdims, out, None, correction)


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
    return reduce(wrap, "var", x, axis, keepdims, out, None, correction)


@delegated("cumulative_prod")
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


@delegated("cumulative_sum")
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
