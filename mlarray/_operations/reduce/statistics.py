"""Each reduction as one or more folds of a native array that is not empty.

Reduced axes stay, with a length of one. As in NumPy, the host warns of a result that means nothing;
a device does not, since it would have to wait.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._backends.reduce_kernels import Combine, Fold
from mlarray._core.dtypes import DType
from mlarray._core.layout import Region, Shape, axes_by_stride, dense_strides
from mlarray._operations.reduce import tiling
from mlarray._operations.reduce.extremes import INDEX, position
from mlarray._operations.reduce.folding import SMALL, run_fold
from mlarray._operations.reduce.moments import means_and_deviations
from mlarray._operations.reduce.terms import finished
from mlarray._operations.table.lookup import lookup

_BOOL = np.dtype(bool)
_WIDEST = {"b": "i8", "i": "i8", "u": "u8", "f": "f8", "c": "c16"}
_WITHOUT_FLOAT64 = {"f": "f4", "c": "c8"}


def widest(backend: Backend, kind: str) -> DType:
    """Return the dtype in which values of a kind are totalled."""
    dtype = np.dtype(_WIDEST[kind])
    return dtype if dtype in backend.dtypes else np.dtype(_WITHOUT_FLOAT64[kind])


def inexact(backend: Backend, dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else widest(backend, "f")


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


class Statistics(NamedTuple):
    """The reductions of `x` over `axes`, under NumPy's names."""

    backend: Backend
    x: Native
    axes: Shape
    dtype: DType | None = None
    """The result's, if the caller chose it."""
    correction: float = 0
    skips_nan: bool = False

    def sum(self) -> Native:
        return self._total("add")

    def prod(self) -> Native:
        return self._total("multiply")

    def mean(self) -> Native:
        result = self.dtype or inexact(self.backend, self.x.dtype)
        if self.skips_nan:
            return self._in_parts(lambda part: part._mean_of_present(result), result)
        return self._mean(result, self._length())

    def var(self) -> Native:
        return self._in_parts(lambda part: part._spread(1), self._real_dtype())

    def std(self) -> Native:
        return self._in_parts(lambda part: part._spread(2), self._real_dtype())

    def min(self) -> Native:
        return self._extreme("fmin" if self.skips_nan else "minimum")

    def max(self) -> Native:
        return self._extreme("fmax" if self.skips_nan else "maximum")

    def argmin(self) -> Native:
        return self._position(largest=False)

    def argmax(self) -> Native:
        return self._position(largest=True)

    def any(self) -> Native:
        return self._of_truths("maximum", _BOOL)

    def all(self) -> Native:
        return self._of_truths("minimum", _BOOL)

    def count_nonzero(self) -> Native:
        return self._of_truths("add", INDEX)

    def norm(self, order: float) -> Native:
        wide, result = widest(self.backend, "f"), self._real_dtype()
        if order == 0:
            return self._fold(Fold("add", "nonzero", wide, result))
        if math.isinf(order):
            return self._fold(
                Fold("maximum" if order > 0 else "minimum", "magnitude", wide, result)
            )
        return self._fold(Fold("add", "magnitude", wide, result, degree=order))

    def dot(self, y: Native) -> Native:
        result = self.dtype or np.result_type(self.x.dtype, y.dtype)
        return self._fold(Fold("add", "product", widest(self.backend, result.kind), result), y)

    def _fold(self, fold: Fold, *y: Native) -> Native:
        return run_fold(self.backend, fold, self.axes, self.x, *y)

    def _real_dtype(self) -> DType:
        return self.dtype or np.finfo(inexact(self.backend, self.x.dtype)).dtype

    def _total(self, combine: Combine) -> Native:
        own = self.x.dtype
        result = self.dtype or (own if own.kind in "fc" else widest(self.backend, own.kind))
        wide = widest(self.backend, result.kind)
        return self._fold(Fold(combine, "value", wide, result, self.skips_nan))

    def _in_parts(self, statistic: Callable[["Statistics"], Native], dtype: DType) -> Native:
        """Take a statistic of several folds; on the host tile by tile, if its steps are large."""
        backend, x = self.backend, self.x
        if not backend.is_host or x.size <= SMALL or self._length() > tiling.LEAST_DEPTH:
            return statistic(self)
        order = axes_by_stride(x.strides)
        tiles = tiling.cut(backend, x.shape, order, self.axes, copies=True)
        strides = dense_strides(tiles.totals_shape, dtype.itemsize, order)
        result = backend.empty(tiles.totals_shape, dtype, strides, "device")

        def work(share: Iterator[tuple[Region, Region]]) -> bool:
            for region, place in share:
                result[place] = statistic(self._replace(x=x[region]))
            return True

        tiling.share(backend, work, tiles, x.nbytes)
        return result

    def _length(self) -> int:
        return math.prod([self.x.shape[axis] for axis in self.axes])

    def _mean_of_present(self, result: DType) -> Native:
        counts = self._counts()
        if self.backend.is_host and not counts.all():
            _warn("Mean of empty slice")
        return self._mean(result, counts)

    def _counts(self) -> Native:
        """Return how many values count: one number, or if NaN is skipped an array."""
        if not self.skips_nan:
            return self._length()
        wide = widest(self.backend, "f")
        return self._fold(Fold("add", "present", wide, wide))

    def _mean(self, result: DType, counts: Native) -> Native:
        wide = widest(self.backend, result.kind)
        if not self.skips_nan:
            return self._fold(Fold("add", "value", wide, result, divisor=counts))
        totals = self._fold(Fold("add", "value", wide, wide, skips_nan=True))
        with np.errstate(invalid="ignore"):
            return (totals / counts).astype(result, copy=False)

    def _spread(self, degree: int) -> Native:
        """Return the `degree`-th root of the variance. A second pass keeps it exact at any mean."""
        backend, counts = self.backend, self._counts()
        wide, result = widest(backend, "f"), self._real_dtype()
        means, deviations = self._first_pass(counts)
        freedom = counts - self.correction
        if (backend.is_host or not self.skips_nan) and np.count_nonzero(freedom <= 0):
            _warn("Degrees of freedom <= 0 for slice")
        if not self.skips_nan:
            fold = Fold("add", "deviation", wide, result, False, max(freedom, 0), degree)
            if deviations is None:
                return self._fold(fold, means)
            return finished(backend, fold, deviations)
        xp = backend.library
        squares = self._fold(Fold("add", "deviation", wide, wide, skips_nan=True), means)
        variances = squares / lookup(backend, "where")(freedom > 0, freedom, math.nan)
        return (xp.sqrt(variances) if degree == 2 else variances).astype(result, copy=False)

    def _first_pass(self, counts: Native) -> tuple[Native, Native | None]:
        """Return the means, and the sums of squared deviations if the same pass can give them."""
        backend, x = self.backend, self.x
        is_long = x.size > SMALL and self._length() > tiling.LEAST_DEPTH
        is_narrow = x.dtype.kind == "f" and max(x.itemsize, self._real_dtype().itemsize) <= 4
        if backend.is_host and is_long and is_narrow and not self.skips_nan:
            return means_and_deviations(x, self.axes, counts)
        return self._mean(widest(backend, inexact(backend, x.dtype).kind), counts), None

    def _extreme(self, combine: Combine) -> Native:
        result = self._fold(Fold(combine, "value", self.x.dtype, self.x.dtype))
        if self.skips_nan and self.backend.is_host and np.isnan(result).any():
            _warn("All-NaN slice encountered")
        return result

    def _position(self, largest: bool) -> Native:
        if self.skips_nan and not self._fold(Fold("maximum", "present", _BOOL, _BOOL)).all():
            raise ValueError("All-NaN slice encountered")
        return position(self.backend, self.x, self.axes, largest, self.skips_nan)

    def _of_truths(self, combine: Combine, result: DType) -> Native:
        is_truth = self.x.dtype == _BOOL
        return self._fold(Fold(combine, "value" if is_truth else "nonzero", result, result))
