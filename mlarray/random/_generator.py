"""The distributions, built once for every device from a source's raw values."""

import math
import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from mlarray._array.array import MLArray
from mlarray._core.device import Device, using_device
from mlarray._core.dtypes import FLOAT64, DType, choose, parse
from mlarray._core.layout import Shape, ShapeLike, parse_shape
from mlarray._namespace.elementwise import log, log1p, minimum, where
from mlarray._namespace.manipulation import concat, stack
from mlarray._namespace.reductions import cumulative_sum
from mlarray._namespace.searching import argsort, searchsorted, sort, unique_all
from mlarray.random._sources import Method, Source, load

_INT32 = np.iinfo(np.int32)
_SORTABLE = 1 << 16  # items, up to which sorting them all costs no more than a few launches


class Generator:
    """A stream of random arrays on one device, which `default_rng` makes.

    Threads and CUDA streams may share one. A copy or a pickle goes on exactly as the original
    does. Where its device is absent, a pickle loads on the host and draws other values.
    """

    __module__ = "mlarray.random"

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise TypeError("Make a Generator with mlarray.random.default_rng(seed).")
        self._source = source

    @property
    def device(self) -> Device:
        """Where the values are drawn."""
        return self._source.backend.device

    def uniform(
        self,
        low: float = 0.0,
        high: float = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> MLArray:
        """Draw floats evenly from `low` up to but not including `high`."""
        if not low < high or not math.isfinite(high - low):
            raise ValueError(f"low must be below high, and both finite; got {low} and {high}.")
        held = self._float_dtype(dtype)
        values = self._draw(size, "random_sample")
        values *= high - low
        values += low
        values = MLArray(values, dtype=held)
        # Rounding to the dtype could otherwise reach `high`.
        return minimum(values, np.nextafter(held.type(high), held.type(low)).item(), out=values)

    def normal(
        self,
        loc: float = 0.0,
        scale: float = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> MLArray:
        """Draw floats from the normal distribution of mean `loc` and standard deviation `scale`."""
        if not scale >= 0:
            raise ValueError(f"scale must not be negative; got {scale}.")
        held = self._float_dtype(dtype)
        values = self._draw(size, "standard_normal")
        values *= scale
        values += loc
        return MLArray(values, dtype=held)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = "int64",
    ) -> MLArray:
        """Draw integers evenly from `low` up to but not including `high`, or from 0 up to `low`."""
        low, high = map(operator.index, (0, low) if high is None else (low, high))
        bounds = np.iinfo(parse(dtype))
        if not bounds.min <= low < high <= bounds.max + 1:
            raise ValueError(
                f"low must be below high, and both fit {bounds.dtype}; got {low}, {high}."
            )
        if _INT32.min <= low and high <= _INT32.max:
            return MLArray(self._draw(size, "randint", low, high), dtype=dtype)
        shape = _shape(size)  # the range is beyond what dpnp's generator draws
        values = self._on_host().integers(low, high, shape, bounds.dtype)
        return MLArray(values, dtype=dtype, device=self.device)

    def permutation(self, x: int | ArrayLike, axis: int = 0) -> MLArray:
        """Return an array in random order along `axis`, or for an integer, the range up to it.

        An array that is on a device stays there.
        """
        if not isinstance(x, int | np.integer):
            array, axis = self._population(x, axis)
            return _pick(array, self.permutation(array.shape[axis]), axis)
        (count,) = parse_shape(x)
        if hasattr(self._source.backend.library.random.RandomState, "permutation"):
            return MLArray(self._draw(count, "permutation"), dtype="int64")
        return MLArray(self._on_host().permutation(count), dtype="int64", device=self.device)

    def choice(
        self,
        a: int | ArrayLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
    ) -> MLArray:
        """Draw a sample, in random order, as NumPy's ``Generator.choice`` does.

        Parameters
        ----------
        a : int or array
            The items, along `axis`, or for an integer the range up to it. An array that is on a
            device stays there.
        size : int or tuple of int, optional
            The shape that takes the place of `axis`. By default, one item and no axis.
        replace : bool
            Whether an item may be drawn more than once.
        p : array, optional
            Each item's probability; they sum to one. Checking them waits for the device.
        axis : int
            The axis of `a` to draw from.
        """
        if not isinstance(a, int | np.integer):
            array, axis = self._population(a, axis)
            return _pick(array, self.choice(array.shape[axis], size, replace, p), axis)
        items, shape = operator.index(a), _shape(size)
        count = math.prod(shape)
        if items < (1 if count else 0):
            raise ValueError(f"There must be something to choose from; got {items} items.")
        weights, possible = (None, items) if p is None else self._probabilities(p, items)
        if not replace and count > possible:
            raise ValueError(
                f"Cannot draw {count} distinct items when only {possible} can be drawn. "
                "Draw fewer, or pass replace=True."
            )
        if not count:
            return MLArray.empty(shape, "int64", "C", device=self.device)
        if self._source.backend.is_host:
            on_host = None if weights is None else weights.to_output("numpy")
            chosen = self._source.draw("choice", items, count, replace, on_host)
        elif weights is None:
            chosen = self.integers(items, size=count) if replace else self._distinct(items, count)
        else:
            chosen = (self._weighted if replace else self._weighted_distinct)(weights, count)
        return MLArray(chosen, dtype="int64").reshape(shape)

    def _distinct(self, items: int, count: int) -> MLArray:
        if items <= max(_SORTABLE, 8 * count):
            return _smallest(self._draw(items, "random_sample"), count)
        # Few of many: draw with replacement, and keep each item's first appearance.
        found = MLArray.empty(0, "int64", device=self.device)
        while len(found) < count:
            drawn = concat([found, self.integers(items, size=count + count // 8 + 8)])
            found = drawn[sort(unique_all(drawn).indices)]
        return found[:count]

    def _weighted(self, weights: MLArray, count: int) -> MLArray:
        # In integers: a parallel scan of floats rounds unevenly, giving a chance to a zero weight.
        ends = cumulative_sum((weights * 2.0**60).astype("int64"))
        unit = self._draw(count, "random_sample")
        points = (unit * ends[-1].astype(unit.dtype)).astype("int64")
        return searchsorted(ends, minimum(points, ends[-1] - 1), side="right")

    def _weighted_distinct(self, weights: MLArray, count: int) -> MLArray:
        # Items that arrive after exponential waits, at these rates, do so in the order of draws.
        waits = -log1p(-self._draw(len(weights), "random_sample"))
        return _smallest(where(weights > 0, log(waits) - log(weights), math.inf), count)

    def _probabilities(self, p: ArrayLike, items: int) -> tuple[MLArray, int]:
        """Return `p` on our device, summing to one in full precision, and how many are not zero."""
        given = MLArray(p, device=self.device)
        if given.shape != (items,) or not items:
            raise ValueError(f"p needs a value for each of {items} items, not shape {given.shape}.")
        weights = MLArray(given, dtype=self._float_dtype(None))
        positive = (weights > 0).sum()
        facts = stack([weights.sum(), weights.min(), positive.astype(weights.dtype)])
        total, least, possible = facts.tolist()
        if not (least >= 0 and math.isfinite(total)):
            raise ValueError(
                "p must hold probabilities, but has a negative, infinite or NaN value."
            )
        precision = np.finfo(given.dtype if given.dtype.kind == "f" else FLOAT64).eps
        if abs(total - 1) > math.sqrt(precision):
            raise ValueError("p must sum to one. Pass p / p.sum().")
        return weights / total, int(possible if weights.dtype == FLOAT64 else positive)

    def _population(self, data: ArrayLike, axis: int) -> tuple[MLArray, int]:
        with using_device(self.device):
            array = MLArray(data)
        if not array.ndim:
            raise TypeError("Pass an integer, or an array with an axis to draw from.")
        return array, normalize_axis_index(axis, array.ndim)

    def _draw(self, size: ShapeLike | None, method: Method, *parameters: SupportsIndex) -> MLArray:
        shape = _shape(size)
        count = math.prod(shape)
        values = self._source.draw(method, *parameters, max(count, 1))
        return values[:count].reshape(shape)

    def _on_host(self) -> "np.random.Generator":
        """Return a NumPy generator, for what a device's library cannot draw."""
        state = self._source.state
        is_one = isinstance(state, np.random.Generator)
        return np.random.default_rng(state if is_one else self._source.entropy())

    def _float_dtype(self, dtype: DTypeLike | None) -> DType:
        held = choose(FLOAT64, dtype, self._source.backend.dtypes)
        if held.kind != "f":
            raise TypeError(f"dtype must be a real floating dtype, not {held}.")
        return held

    def __getstate__(self) -> dict[str, Any]:
        return self._source.dump()

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._source = load(stored)

    def __repr__(self) -> str:
        return f"Generator(device='{self.device}')"


def _shape(size: ShapeLike | None) -> Shape:
    return () if size is None else parse_shape(size)


def _smallest(keys: MLArray, count: int) -> MLArray:
    """Return the positions of the smallest keys, in order, without keeping all the rest alive."""
    return argsort(keys)[:count].copy()


def _pick(array: MLArray, indices: MLArray, axis: int) -> MLArray:
    return array[(*[slice(None)] * axis, indices.to_device(array.device))]
