"""Where every reduction starts: the choice between the library and a plan."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from mlarray._backends.base import Native
from mlarray._convert.engine import convert
from mlarray._core.dtypes import FLOAT32, FLOAT64, DType
from mlarray._core.layout import Shape
from mlarray._memory.view import HasView, View, host_view, on_device, own_view
from mlarray._operations.copying import store
from mlarray._operations.dispatch import Operands, Wrap, accumulator, run
from mlarray._operations.reduce.folding import SHORT_ROW, SMALL
from mlarray._operations.reduce.statistics import Statistics

R = TypeVar("R")

_TOTALS = frozenset({"sum", "prod", "mean"})
_ROUNDED = frozenset({"sum", "mean", "var", "std"})
_TRUTHS = frozenset({"all", "any", "count_nonzero"})
_SEARCHES = frozenset({"argmin", "argmax"})
_ORDERED = _SEARCHES | {"min", "max"}
_TURNED = frozenset({"sum", "mean", "min", "max", "all", "any"})
_NARROW: dict[DType, DType] = {
    np.dtype("float16"): FLOAT64,
    FLOAT32: FLOAT64,
    np.dtype("complex64"): np.dtype("complex128"),
}
"""The dtypes whose sums a library would round too much, and those in which they are made."""
_OF_NUMPY = {
    **{name: getattr(np.ndarray, name) for name in (*_TOTALS, *_ROUNDED, *_ORDERED, "all", "any")},
    "count_nonzero": np.count_nonzero,
}
_ADD_UP: Callable[..., Native] = np.add.reduce
_SHALLOW_TREE = 8192  # elements of which no thread of CuPy's adds more than 16 in a row
_TALL = 128  # rows
_SHORT_DOT = 1024  # float32 products that BLAS sums within 1e-6, in its many accumulators


class _Run(Protocol):
    def __call__(self, wrap: Callable[[View], R], /, *arguments: Any) -> R: ...


_by_library: _Run = run


def reduce(
    wrap: Callable[[View], R],
    name: str,
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    out: Any = None,
    dtype: DTypeLike | None = None,
    correction: float = 0,
) -> R:
    """Return the reduction that the Array API calls `name`, in `out` if that is given."""
    if out is not None:
        return _reduce_into(wrap, name, x, axis, keepdims, out, dtype, correction)
    if not isinstance(x, HasView):
        x = _read(wrap, x, truths=int(name in _TRUTHS))[0]
    view = x._view
    array, backend = view.array, view.backend
    if dtype is None and not correction and 0 < array.size <= SMALL:  # kept free of further calls
        wide = _NARROW.get(array.dtype) if name in _ROUNDED else None
        if backend.is_host:
            is_tall = array.ndim == 2 and array.shape[1] <= SHORT_ROW and len(array) >= _TALL
            if is_tall and type(axis) is int and name in _TURNED:
                array = np.asfortranarray(array)  # NumPy takes long to start each short row
            if wide is None:
                result = _OF_NUMPY[name](array, axis=axis, keepdims=keepdims)
                return wrap(host_view(np.asarray(result)))
            if name in _TOTALS:
                total = _ADD_UP(array, axis, wide, None, keepdims)
                if name == "mean":
                    total /= array.size // total.size
                return wrap(host_view(np.asarray(total, array.dtype)))
        elif name not in _SEARCHES or array.dtype.kind != "f":
            is_whole = (axis is None or (not array.ndim and axis in (0, -1))) and not keepdims
            if is_whole and (wide is None or (name == "sum" and _sums_as_tree(view))):
                return _by_library(wrap, name, (x,))
            if wide is None and type(axis) is int and -array.ndim <= axis < array.ndim:
                return _by_library(wrap, name, (x,), {"axis": axis, "keepdims": keepdims})

    options = {"axis": axis, "keepdims": keepdims}
    if dtype is not None:
        options["dtype"] = dtype = np.dtype(dtype)
    if not array.size:
        return _of_nothing(wrap, view, name, options, correction)
    axes = _axes(name, axis, array.ndim)
    # Device libraries differ over a variance with no degrees of freedom.
    to_library = correction < _length(array, axes) and _suits_library(view, name, axes, dtype)
    if not to_library and _is_plannable(view, name, dtype):
        return _planned(wrap, getattr(Statistics, name), [view], axes, keepdims, dtype, correction)
    return _by_library(
        wrap, name, (x,), {**options, "correction": correction} if correction else options
    )


def _reduce_into(
    wrap: Callable[[View], R],
    name: str,
    x: Any,
    axis: Any,
    keepdims: bool,
    out: Any,
    dtype: DTypeLike | None,
    correction: float,
) -> R:
    if not isinstance(out, HasView):
        raise TypeError(f"out must be an MLArray, not {type(out).__name__}. Wrap it first.")
    out._view.check_writable()
    x = _read(wrap, x, truths=int(name in _TRUTHS), beside=out)[0]
    if dtype is None:
        dtype = dtype_for_out(name, x._view.array.dtype, out._view.array.dtype)
    store(out, reduce(wrap, name, x, axis, keepdims, None, dtype, correction), broadcasts=False)
    return out  # type: ignore[return-value]


def dtype_for_out(name: str, values: DType, out: DType) -> DType | None:
    """Return the dtype in which to reduce `values`, so that a wider `out` loses nothing."""
    is_spread = name in ("var", "std") and values.kind == out.kind == "f"
    return accumulator(values, out) if is_spread or name in _TOTALS else None


def reduce_without_nan(
    wrap: Wrap,
    name: str,
    x: HasView,
    axis: Any = None,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    correction: float = 0,
) -> Any:
    """Return NumPy's ``nan`` form of a reduction, or NotImplemented if there is no plan for it."""
    view = x._view
    if view.array.dtype.kind not in "fc":
        return reduce(wrap, name, x, axis, keepdims, None, dtype, correction)
    options = {"axis": axis, "keepdims": keepdims}
    if dtype is not None:
        options["dtype"] = dtype = np.dtype(dtype)
    if not view.array.size:
        return _of_nothing(wrap, view, f"nan{name}", options, correction)
    if not _is_plannable(view, name, dtype):
        return NotImplemented
    axes, method = _axes(name, axis, view.array.ndim), getattr(Statistics, name)
    return _planned(wrap, method, [view], axes, keepdims, dtype, correction, True)


def vector_norm(
    wrap: Callable[[View], R], x: Any, axis: Any, keepdims: bool, ord: float | None
) -> R:
    (x,) = _read(wrap, x)
    view, options = x._view, {"axis": axis, "keepdims": keepdims, "ord": ord}
    if not view.array.size:
        return _of_nothing(wrap, view, "linalg.vector_norm", options)
    if isinstance(ord, str):
        raise ValueError(f"The order of a vector norm is a number, not {ord!r}.")
    if view.backend.is_host and view.array.size <= SMALL and view.array.dtype == FLOAT64:
        return _by_library(wrap, "linalg.vector_norm", (x,), options)
    norm = partial(Statistics.norm, order=2 if ord is None else float(ord))
    return _planned(wrap, norm, [view], _axes("norm", axis, view.array.ndim), keepdims)


def matrix_norm(wrap: Callable[[View], R], x: Any, keepdims: bool, ord: float | str | None) -> R:
    (x,) = _read(wrap, x)
    array = x._view.array
    if array.ndim < 2 or not array.size or ord not in ("fro", None, 1, -1, math.inf, -math.inf):
        return _by_library(wrap, "linalg.matrix_norm", (x,), {"keepdims": keepdims, "ord": ord})
    if ord is None or isinstance(ord, str):
        return vector_norm(wrap, x, (-2, -1), keepdims, 2)
    sums = vector_norm(wrap, x, -1 if math.isinf(ord) else -2, True, 1)
    return reduce(wrap, "max" if ord > 0 else "min", sums, (-2, -1), keepdims)


def vecdot(wrap: Callable[[View], R], x1: Any, x2: Any, axis: int = -1) -> R:
    operands = _read(wrap, x1, x2)
    views = [operand._view for operand in operands]
    if not (views[0].array.ndim and views[1].array.ndim):
        raise ValueError("vecdot takes vectors, but an operand is 0-d. Multiply by it instead.")
    if not _dot_is_worth_planning(views, axis):
        return _by_library(wrap, "vecdot", operands, {"axis": axis}, 2)
    # As in NumPy, `axis` counts in each operand, and the axes that are left broadcast.
    ndim = max(view.array.ndim for view in views)
    lined_up = [view.follow(_with_axis_last, axis, ndim) for view in views]
    shapes = [view.array.shape for view in lined_up]
    if shapes[0][-1] != shapes[1][-1]:
        raise ValueError(f"Vectors of lengths {shapes[0][-1]} and {shapes[1][-1]} have no product.")
    np.broadcast_shapes(*shapes)  # raises ValueError
    return dot(wrap, lined_up[0], lined_up[1], (ndim - 1,), False, None)


def dot(
    wrap: Callable[[View], R], x: View, y: View, axes: Shape, keepdims: bool, dtype: DType | None
) -> R:
    """Return the sums of ``conj(x) * y``, for operands with elements and equally many axes."""
    return _planned(wrap, lambda over: over.dot(y.array), [x, y], axes, keepdims, dtype)


def _with_axis_last(array: Native, axis: int, ndim: int) -> Native:
    return np.moveaxis(array, axis, -1)[(None,) * (ndim - array.ndim)]


def _dot_is_worth_planning(views: list[View], axis: int) -> bool:
    x, y = (view.array for view in views)
    if not (x.size and y.size):
        return False
    if max(x.size, y.size) <= _SHORT_DOT and x.flags.c_contiguous and y.flags.c_contiguous:
        return False
    dtype, backend = np.result_type(x.dtype, y.dtype), views[0].backend
    if dtype.kind == "b" or dtype not in backend.dtypes:
        return False
    steps = [each.strides[normalize_axis_index(axis, each.ndim)] for each in (x, y)]
    # BLAS takes no reversed or broadcast vector, and NumPy's own loop has one accumulator.
    if dtype in _NARROW and (x.shape[axis] > _SHORT_DOT or min(steps) <= 0):
        return True
    if max(x.size, y.size) <= SMALL:
        return False
    # NumPy hands adjacent elements to BLAS, but casts a whole operand first.
    suits_blas = x.dtype == y.dtype and steps == [x.itemsize] * 2
    return not (backend.is_host and suits_blas)


def _read(wrap: Wrap, *values: Any, truths: int = 0, beside: Any = None) -> list[Any]:
    """Return `values` as MLArrays on one device, which is that of `beside` if it is given."""
    first, last = values[0], values[-1]  # there are one or two
    are_ours = beside is None and isinstance(first, HasView) and isinstance(last, HasView)
    if are_ours and first._view.backend is last._view.backend:
        return list(values)
    # A Python number would stay one, and have no view.
    arrays = [
        np.asarray(value) if np.isscalar(value) or value is None else value for value in values
    ]
    operands = Operands(arrays, {"out": beside}, len(values), truths=truths)
    return list(map(wrap, operands.views[: len(values)]))


def _axes(name: str, axis: Any, ndim: int) -> Shape:
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int or name in _SEARCHES:  # NumPy lets a 0-d array have one axis
        return (normalize_axis_index(operator.index(axis), ndim or 1),)[:ndim]
    return normalize_axis_tuple(axis, ndim)


def _length(array: Native, axes: Shape) -> int:
    return math.prod([array.shape[axis] for axis in axes])


def _sums_as_tree(view: View) -> bool:
    """Say whether the library sums the whole of a float32 array accurately enough."""
    array, backend = view.array, view.backend
    if backend.is_host or not backend.runs_cuda_source or array.dtype != FLOAT32:
        return False
    return bool(array.flags.c_contiguous or array.size <= _SHALLOW_TREE)  # the first goes to CUB


def _suits_library(view: View, name: str, axes: Shape, dtype: DType | None) -> bool:
    """Say whether the library is as accurate as a plan, and no slower."""
    array, backend = view.array, view.backend
    if name in _ROUNDED and (array.dtype in _NARROW or dtype in _NARROW):
        return False
    if name in _SEARCHES and array.dtype.kind == "f" and not backend.is_host:
        return False  # of several NaN, CuPy gives any
    if array.size <= SMALL:
        return True
    is_whole = len(axes) == array.ndim
    if backend.is_host:
        # Regrouped, a product that starts with a zero could overflow elsewhere, and become NaN.
        is_float_product = name == "prod" and (dtype or array.dtype).kind in "fc"
        return is_float_product or (is_whole and name in _TRUTHS)
    # CuPy hands these to CUB, which makes one pass where our search makes two.
    return is_whole and name in _SEARCHES and array.flags.c_contiguous and array.itemsize >= 4


def _is_plannable(view: View, name: str, dtype: DType | None) -> bool:
    """Say whether a plan gives NumPy's result. It does not cast each value down to `dtype`."""
    own = view.array.dtype.kind
    if dtype is None:
        return own != "c" or name not in _ORDERED or view.backend.is_host
    if dtype not in view.backend.dtypes:
        return False
    if dtype.kind in "iu":
        return own in "biu" and name in ("sum", "prod")
    return (dtype.kind == "f" and own != "c") or (dtype.kind == "c" and name in _TOTALS)


def _planned(
    wrap: Callable[[View], R],
    statistic: Callable[[Statistics], Native],
    views: list[View],
    axes: Shape,
    keepdims: bool,
    dtype: DType | None = None,
    correction: float = 0,
    skips_nan: bool = False,
) -> R:
    x, backend = views[0].array, views[0].backend
    with on_device(backend, *views) as stream:
        over = (x, axes) if x.ndim else (x.reshape(1), (0,))
        result = statistic(Statistics(backend, *over, dtype, correction, skips_nan))
        if not (keepdims and x.ndim):
            result = result.squeeze(over[1])
        return wrap(own_view(result, backend, stream))


def _of_nothing(
    wrap: Callable[[View], R], view: View, name: str, options: dict[str, Any], correction: float = 0
) -> R:
    """Let NumPy reduce an empty array, so that its values and errors hold on every device."""
    function, array = operator.attrgetter(name)(np), view.array
    if correction:
        options = {**options, "ddof": correction}
    result = function(np.empty(array.shape, array.dtype), **options)
    return wrap(convert(host_view(np.asarray(result)), backend=view.backend))
