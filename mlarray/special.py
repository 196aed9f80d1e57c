"""The functions of `scipy.special` that turn scores into probabilities, on every device.

They give SciPy's values, infinities and NaN included, with no warnings. Floats keep their dtype,
and float16 is computed in float32. Integers and booleans give the device's default float.

Examples
--------
>>> import mlarray as ml
>>> ml.special.softmax(ml.asarray([[1000, 1000], [0, -ml.inf]]), axis=1).tolist()
[[0.5, 0.5], [1.0, 0.0]]
"""

import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mlarray._array.array import MLArray, wrap
from mlarray._convert.cast import Array
from mlarray._convert.engine import axis_order
from mlarray._convert.threads import share_out
from mlarray._core.dtypes import FLOAT32, FLOAT64, DType, choose
from mlarray._core.layout import Region, Shape, axes_by_stride, slabs
from mlarray._memory.view import allocate, host_view
from mlarray._namespace import elementwise
from mlarray._namespace.creation import as_mlarray, full
from mlarray._namespace.delegation import Axes
from mlarray._operations.dispatch import run

__all__ = ["expit", "log_softmax", "logsumexp", "softmax"]

_TILE_BYTES = 1 << 19  # with its temporaries, a tile stays in a core's cache
_SHORT_ROW = 32  # elements, up to which NumPy spends longer starting a row than on its values
_LEAST_WIDTH = 512  # elements side by side in memory, below which a tile's rows are too short


def expit(x: MLArray, /) -> MLArray:
    """Return the logistic function, ``1 / (1 + exp(-x))``, element by element."""
    x = as_mlarray(x)
    if (fused := x._view.backend.fused("expit")) and x.dtype in (FLOAT32, FLOAT64):
        if x.c_contiguous:
            return run(wrap, fused, (x,))  # type: ignore[no-any-return]
        if x.f_contiguous:  # the library computes in C order
            return expit(x.T).T
    return _evaluate(_expit, x, ())


def softmax(x: MLArray, /, axis: Axes = None) -> MLArray:
    """Return ``exp(x) / sum(exp(x))`` without overflow, over `axis` or the whole array."""
    x = as_mlarray(x)
    return _evaluate(_softmax, x, _filled_axes(x, axis))


def log_softmax(x: MLArray, /, axis: Axes = None) -> MLArray:
    """Return the logarithm of `softmax`, which stays finite where that rounds to zero."""
    x = as_mlarray(x)
    return _evaluate(_log_softmax, x, _filled_axes(x, axis))


def logsumexp(a: MLArray, /, axis: Axes = None, *, keepdims: bool = False) -> MLArray:
    """Return ``log(sum(exp(a)))`` without overflow. Over no elements that is ``-inf``."""
    a = as_mlarray(a)
    axes = _axes(a, axis)
    shape = tuple(1 if place in axes else length for place, length in enumerate(a.shape))
    if a.size:
        result = _evaluate(_logsumexp, a, axes, shape)
    else:
        result = full(shape, -math.inf, dtype=_result_dtype(a), device=a.device)
    return result if keepdims else result.squeeze(axes)


# Each formula takes MLArrays with their element-wise functions as `xp`, or else NumPy's own.


def _expit(xp: ModuleType, x: Any, axes: Shape) -> Any:
    result = -x
    xp.exp(result, out=result)
    result += 1
    return xp.reciprocal(result, out=result)


def _softmax(xp: ModuleType, x: Any, axes: Shape) -> Any:
    result = x - x.max(axes, keepdims=True)
    xp.exp(result, out=result)
    result /= result.sum(axes, keepdims=True)
    return result


def _log_softmax(xp: ModuleType, x: Any, axes: Shape) -> Any:
    result = x - _finite_peak(xp, x, axes)
    result -= xp.log(xp.exp(result).sum(axes, keepdims=True))
    return result


def _logsumexp(xp: ModuleType, x: Any, axes: Shape) -> Any:
    peak = _finite_peak(xp, x, axes)
    terms = x - peak
    xp.exp(terms, out=terms)
    # The peak's own term is summed apart, or it would swallow all that are far smaller.
    ones = terms == 1
    terms -= ones
    rest = terms.sum(axes, keepdims=True)
    rest += ones.sum(axes, dtype=x.dtype, keepdims=True) - 1
    return xp.log1p(rest) + peak


def _finite_peak(xp: ModuleType, x: Any, axes: Shape) -> Any:
    """Return the shift that keeps `exp` from overflowing. An infinite one would make NaN."""
    peak = x.max(axes, keepdims=True)
    return xp.where(xp.isfinite(peak), peak, 0.0)


def _axes(x: MLArray, axis: Axes) -> Shape:
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _filled_axes(x: MLArray, axis: Axes) -> Shape:
    axes = _axes(x, axis)
    if not x.size and not all(x.shape[place] for place in axes):
        raise ValueError(
            f"Probabilities cannot sum to one over an empty axis: shape {x.shape}, axis={axis}."
        )
    return axes


def _result_dtype(x: MLArray) -> DType:
    if (dtype := x.dtype).kind == "c":
        raise TypeError(f"mlarray.special takes real numbers, not {dtype}. Pass x.real.")
    return dtype if dtype.kind == "f" else choose(FLOAT64, None, x._view.backend.dtypes)


def _evaluate(
    formula: Callable[[ModuleType, Any, Shape], Any],
    x: MLArray,
    axes: Shape,
    shape: Shape | None = None,
) -> MLArray:
    """Apply a formula that mixes values only along `axes`, and gives `shape`, by default x's.

    The host takes a tile at a time, so that all passes but the first read from the cache.
    """
    array, backend, dtype = x._view.array, x._view.backend, _result_dtype(x)
    if not array.size:
        return x.astype(dtype)
    working = np.promote_types(dtype, FLOAT32)
    nbytes = array.size * working.itemsize
    tiles = _tiles(x, axes, working) if backend.is_host and nbytes > _TILE_BYTES else []
    short_rows = axes == (array.ndim - 1,) and array.shape[-1] <= _SHORT_ROW

    def on_host(part: Array) -> Array:
        if short_rows or (part.ndim and not axes):  # NumPy's own sums are then accurate
            return formula(np, np.asarray(part, working, "F" if short_rows else "K"), axes)  # type: ignore[no-any-return]
        values = wrap(host_view(np.asarray(part, working)))
        return formula(elementwise, values, axes)._view.array  # type: ignore[no-any-return]

    if not backend.is_host:
        values = formula(elementwise, x.astype(working, copy=False), axes)
        return values.astype(dtype, copy=False)  # type: ignore[no-any-return]
    with np.errstate(all="ignore"):
        if len(tiles) < 2 and array.flags.c_contiguous:
            return wrap(host_view(np.asarray(on_host(array), dtype, "C")))
        result = allocate(backend, shape or x.shape, dtype, axis_order(array))

        def work(regions: Iterator[Region]) -> bool:
            for region in regions:
                result.array[region] = on_host(array[region])
            return True

        share_out(work, tiles or [(...,)], nbytes)
        return wrap(result)


def _tiles(x: MLArray, axes: Shape, working: DType) -> list[Region]:
    """Cut `x` into regions that each span all of `axes`."""
    layout = axes_by_stride(x.strides)
    others = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    lines = _TILE_BYTES // working.itemsize // (x.size // math.prod(others))
    least = 1 if layout[-1] in axes else _LEAST_WIDTH
    return [
        tuple(slice(None) if axis in axes else cut for axis, cut in enumerate(region))
        for region in slabs(others, layout, max(lines, least))
    ]
