"""NumPy's reductions, with NumPy's signatures after a leading `wrap`.

Each returns NotImplemented, having done nothing, for a call that is left to the library.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mlarray._memory.view import HasView
from mlarray._operations.copying import borrow, store
from mlarray._operations.dispatch import Operands, Wrap, run
from mlarray._operations.reduce import calls
from mlarray._operations.reduce.statistics import inexact

_UNSET: Any = vars(np)["_NoValue"]
_PLAIN = "a", "axis", "out", "keepdims"
_TOTAL = "a", "axis", "dtype", "out", "keepdims"
_SPREAD = "a", "axis", "dtype", "out", "ddof", "keepdims"
_PARAMETERS = {
    **dict.fromkeys(["sum", "prod", "mean"], _TOTAL),
    **dict.fromkeys(["var", "std"], _SPREAD),
    **dict.fromkeys(["min", "max", "argmin", "argmax"], _PLAIN),
}
_UFUNCS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "logical_and": "all",
    "logical_or": "any",
}


def _bound(
    function: Callable[..., Any], parameters: Sequence[str], *keywords: str, **defaults: Any
) -> Callable[..., Any]:
    """Return `function` for the calls that give an MLArray, and none but the named arguments."""
    known = {*parameters, *keywords}

    def call(wrap: Wrap, /, *arguments: Any, **options: Any) -> Any:
        named = {**defaults, **dict(zip(parameters, arguments)), **options}
        given = {key: value for key, value in named.items() if value is not _UNSET}
        if given.get("where") is True:
            del given["where"]
        x = given.pop(parameters[0], None)
        if len(arguments) > len(parameters) or not (isinstance(x, HasView) and known >= set(given)):
            return NotImplemented
        return function(wrap, x, **given)

    return call


def _stored(result: Any, out: Any) -> Any:
    if out is None or result is NotImplemented:
        return result
    out = out[0] if isinstance(out, tuple) else out
    store(out, result, broadcasts=False, casting="unsafe")
    return out


def _reduction(
    reduce: Callable[..., Any],
    name: str,
    wrap: Wrap,
    x: HasView,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    ddof: float = 0,
    correction: float | None = None,
) -> Any:
    if ddof and correction is not None:
        raise ValueError("ddof and correction mean the same. Pass only one of them.")
    if dtype is not None and _PARAMETERS.get(name, _PLAIN) is _PLAIN:
        return NotImplemented
    if dtype is None and out is not None:
        target = borrow(out[0] if isinstance(out, tuple) else out, "out")
        dtype = calls.dtype_for_out(name, x._view.array.dtype, target.array.dtype)
    result = reduce(wrap, name, x, axis, keepdims, dtype=dtype, correction=correction or ddof)
    return _stored(result, out)


def _ptp(wrap: Wrap, x: HasView, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    ends = [calls.reduce(wrap, name, x, axis, keepdims) for name in ("max", "min")]
    return _stored(run(wrap, "subtract", ends, arity=2), out)


def _average(
    wrap: Wrap,
    x: HasView,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Any:
    if returned or not x._view.array.size:
        return NotImplemented
    if weights is None:
        return calls.reduce(wrap, "mean", x, axis, keepdims)
    values, *given = Operands((x, weights), arity=2).views
    shape, backend = values.array.shape, values.backend
    axes = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    if not given or not shape or given[0].array.dtype.kind == "c":
        return NotImplemented
    shares = given[0]
    if axis is not None and len(axes) == 1 and shares.array.shape == (shape[axes[0]],):
        shares = shares.follow(np.expand_dims, tuple(set(range(len(shape))) - set(axes)))
    elif shares.array.shape != shape:
        return NotImplemented
    dtype = np.result_type(inexact(backend, values.array.dtype), shares.array.dtype)
    wide = np.result_type(dtype, inexact(backend, np.dtype(int)))
    scale = calls.reduce(wrap, "sum", wrap(shares), axes, keepdims, dtype=wide)
    if not calls.reduce(wrap, "all", scale):
        raise ZeroDivisionError("The weights sum to zero, so they cannot be normalised.")
    return (calls.dot(wrap, shares, values, axes, keepdims, wide) / scale).astype(dtype, copy=False)


def _norm(wrap: Wrap, x: HasView, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    ndim = x._view.array.ndim
    axes = normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
    is_euclidean = (axis is None and ord is None) or (len(axes) == 2 and ord in (None, "fro"))
    if is_euclidean or (len(axes) == 1 and not isinstance(ord, str)):
        return calls.vector_norm(wrap, x, axis, keepdims, 2 if is_euclidean else ord)
    if axes == (ndim - 2, ndim - 1):
        return _matrix_norm(wrap, x, keepdims, ord)
    return NotImplemented


def _vector_norm(
    wrap: Wrap, x: HasView, axis: Any = None, keepdims: bool = False, ord: float = 2
) -> Any:
    return calls.vector_norm(wrap, x, axis, keepdims, ord)


def _matrix_norm(wrap: Wrap, x: HasView, keepdims: bool = False, ord: Any = "fro") -> Any:
    return calls.matrix_norm(wrap, x, keepdims, ord)


def _vecdot(
    wrap: Wrap, x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, **others: Any
) -> Any:
    return NotImplemented if others or out is not None else calls.vecdot(wrap, x1, x2, axis)


def _named(
    reduce: Callable[..., Any], name: str, parameters: Sequence[str], **defaults: Any
) -> Callable[..., Any]:
    keywords = ["correction"] if parameters is _SPREAD else []
    return _bound(partial(_reduction, reduce, name), parameters, *keywords, **defaults)


NUMPY_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _named(calls.reduce, name, names) for name, names in _PARAMETERS.items()},
    **{name: _named(calls.reduce, name, _PLAIN) for name in ("all", "any", "count_nonzero")},
    **{f"a{name}": _named(calls.reduce, name, _PLAIN) for name in ("min", "max")},
    **{
        f"nan{name}": _named(calls.reduce_without_nan, name, names)
        for name, names in _PARAMETERS.items()
    },
    **{
        f"{ufunc}.reduce": _named(calls.reduce, name, _TOTAL, axis=0)
        for ufunc, name in _UFUNCS.items()
    },
    "ptp": _bound(_ptp, _PLAIN),
    "average": _bound(_average, ("a", "axis", "weights", "returned"), "keepdims"),
    "linalg.norm": _bound(_norm, ("x", "ord", "axis", "keepdims")),
    "linalg.vector_norm": _bound(_vector_norm, ("x",), "axis", "keepdims", "ord"),
    "linalg.matrix_norm": _bound(_matrix_norm, ("x",), "keepdims", "ord"),
    "linalg.vecdot": _vecdot,
    "vecdot": _vecdot,
}
"""By their dotted names within NumPy."""
