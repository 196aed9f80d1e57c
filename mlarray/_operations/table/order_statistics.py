"""Partitions, quantiles and medians on a device, from one sort.

Both libraries sort NaN last, as NumPy does, but their own selection misplaces it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mlarray._backends.base import Native
from mlarray._core.dtypes import FLOAT64, choose
from mlarray._operations.table.step import Step

# Where quantile `q` lies among `n` sorted values, counting from 0 (Hyndman and Fan, 1996).
_POSITIONS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "linear": lambda xp, n, q: (n - 1) * q,
    "lower": lambda xp, n, q: xp.floor((n - 1) * q),
    "higher": lambda xp, n, q: xp.ceil((n - 1) * q),
    "nearest": lambda xp, n, q: xp.rint((n - 1) * q),
    "midpoint": lambda xp, n, q: (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)) / 2,
    "inverted_cdf": lambda xp, n, q: xp.ceil(n * q - 1),
    "averaged_inverted_cdf": lambda xp, n, q: (xp.ceil(n * q - 1) + xp.floor(n * q)) / 2,
    "closest_observation": lambda xp, n, q: xp.rint(n * q) - 1,
    "interpolated_inverted_cdf": lambda xp, n, q: n * q - 1,
    "hazen": lambda xp, n, q: n * q - 1 / 2,
    "weibull": lambda xp, n, q: (n + 1) * q - 1,
    "median_unbiased": lambda xp, n, q: (n + 1 / 3) * q - 2 / 3,
    "normal_unbiased": lambda xp, n, q: (n + 1 / 4) * q - 5 / 8,
}
_DISCRETE = {"lower", "higher", "nearest", "inverted_cdf", "closest_observation"}


def partition(
    step: Step, a: Native, kth: Any, axis: int | None = -1, kind: str = "introselect"
) -> Native:
    """A sorted array is partitioned at every place."""
    if axis is None:
        a, axis = a.ravel(), 0
    length = a.shape[normalize_axis_index(axis, a.ndim)]
    places = np.asarray(_on_host(step, kth))
    if places.dtype.kind not in "iu":
        raise TypeError(f"kth must be integers, not {places.dtype}.")
    if a.size and not np.all((-length <= places) & (places < length)):
        raise ValueError(f"kth is out of bounds for an axis of length {length}.")
    return step.guarded("numpy.sort" if step.numpy is np.partition else "numpy.argsort")(a, axis)


def quantile(
    step: Step,
    a: Native,
    q: Any,
    axis: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Native:
    """Implement `quantile`, `percentile` and their nan forms."""
    if weights is not None:
        raise TypeError(
            f"Quantiles take no weights on {step.backend.device}. "
            "Move the arrays first, with to_device('cpu')."
        )
    xp, q = step.xp, _on_host(step, q)
    # NumPy checks the arguments, and chooses the dtype.
    dtype = step.numpy(np.zeros(1, a.dtype), q, method=method).dtype
    fractions = np.asarray(q, FLOAT64) / (100 if "percentile" in step.numpy.__name__ else 1)
    lines = _SortedLines(step, a, axis, keepdims, dtype)
    position = _POSITIONS[method](xp, lines.counts, step.asarray(fractions.ravel(), lines.real))
    position = xp.maximum(xp.minimum(position, lines.counts - 1), 0)
    result = lines.at(below := xp.floor(position))
    if method not in _DISCRETE and dtype.kind == "f":  # else each `q` is a whole number
        above, part = lines.at(xp.minimum(below + 1, lines.counts - 1)), position - below
        gap = above - result
        result = xp.where(part < 0.5, result + gap * part, above - gap * (1 - part))
    return lines.finish(result, fractions.shape)


def median(
    step: Step, a: Native, axis: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Native:
    """Implement `median` and `nanmedian`."""
    xp = step.xp
    lines = _SortedLines(step, a, axis, keepdims, a.dtype if a.dtype.kind in "fc" else FLOAT64)
    middle = (lines.counts - 1) / 2
    low, high = lines.at(xp.floor(middle)), lines.at(xp.ceil(middle))
    return lines.finish(xp.where(low == high, low, low / 2 + high / 2), ())


def _on_host(step: Step, value: Any) -> Any:
    return np.asarray(value.tolist(), value.dtype) if step.is_array(value) else value


class _SortedLines:
    """An array as a matrix, with one sorted row for each element of a reduction's result."""

    def __init__(self, step: Step, a: Native, axis: Any, keepdims: bool, dtype: Any) -> None:
        xp = self._xp = step.xp
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        kept = [each for each in range(a.ndim) if each not in axes]
        lengths = [1 if each in axes else length for each, length in enumerate(a.shape)]
        self._shape = lengths if keepdims else [lengths[each] for each in kept]
        self._dtype = choose(dtype, None, step.backend.dtypes)
        self.real = choose(FLOAT64, None, step.backend.dtypes)
        rows, length = math.prod(lengths), math.prod(a.shape[each] for each in axes)
        if length:
            matrix = a.transpose((*kept, *axes)).reshape(rows, length)
        else:
            self._dtype = self._dtype if self._dtype.kind in "fc" else self.real
            matrix = xp.full((rows, 1), np.nan, dtype=self._dtype, **step.backend.placement)
        self._values = step.guarded("numpy.sort")(matrix, 1)
        self.counts = xp.full((rows, 1), matrix.shape[1], dtype=self.real, **step.backend.placement)
        """How many values of each row take part."""
        self._has_nan = None
        if matrix.dtype.kind in "fc":
            if step.numpy.__name__.startswith("nan"):
                missing = xp.isnan(self._values).sum(axis=1, keepdims=True)
                self.counts = xp.maximum(self.counts - missing, 1)
            else:
                self._has_nan = xp.isnan(self._values[:, -1:])

    def at(self, positions: Native) -> Native:
        chosen = self._xp.take_along_axis(self._values, positions.astype(np.int64), axis=1)
        return chosen.astype(self._dtype, copy=False)

    def finish(self, result: Native, leading: tuple[int, ...]) -> Native:
        """Return a column for each quantile as NumPy shapes them."""
        if self._has_nan is not None:
            result = self._xp.where(self._has_nan, self._values[:, -1:], result)
        return result.T.astype(self._dtype, order="C").reshape((*leading, *self._shape))
