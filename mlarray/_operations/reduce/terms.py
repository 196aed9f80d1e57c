"""The three steps of a fold, in the library's own calls: the terms, combining them, finishing."""

import math
from typing import Any

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._backends.reduce_kernels import Combine, Fold
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape
from mlarray._operations.table.lookup import lookup

_REDUCERS = {"add": "sum", "multiply": "prod", "minimum": "min", "maximum": "max"}


def terms_of(backend: Backend, fold: Fold, x: Native, y: Native = None) -> Native:
    xp, wide = backend.library, fold.accumulator
    match fold.term:
        case "value":
            terms = x
        case "nonzero":
            terms = x != 0
        case "present":
            terms = x == x
        case "product":
            terms = xp.multiply(x.conj() if x.dtype.kind == "c" else x, y, dtype=wide)
        case "deviation":
            terms = _magnitudes(backend, _difference(x, y), 2)
        case _:
            terms = _magnitudes(backend, x.astype(np.result_type(x.dtype, wide)), fold.degree)
    return (
        lookup(backend, "where")(xp.isnan(x), int(fold.combine == "multiply"), terms)
        if fold.skips_nan
        else terms
    )


def _difference(x: Native, y: Native) -> Native:
    """Return ``x - y`` in the dtype of `y`, which broadcasts to `x`."""
    if x.dtype == y.dtype:
        return x - y
    wide = x.astype(y.dtype)  # NumPy's own cast is slower, and dpnp's makes a second temporary
    wide -= y
    return wide


def _magnitudes(backend: Backend, scratch: Native, degree: float) -> Native:
    """Return ``abs(scratch) ** degree``, in its memory if it is real."""
    xp = backend.library
    if scratch.dtype.kind == "c":
        scratch = xp.abs(scratch)
    elif degree != 2:
        xp.abs(scratch, out=scratch)
    if degree == 2:
        xp.square(scratch, out=scratch)
    elif degree != 1:
        xp.power(scratch, degree, out=scratch)
    return scratch


def combined(
    backend: Backend, combine: Combine, terms: Native, axes: Shape, dtype: DType
) -> Native:
    """Return `terms` combined in `dtype` over `axes`, which stay with a length of one."""
    xp = backend.library
    if backend.is_host:
        return getattr(xp, combine).reduce(terms, axes, dtype, None, True)
    if combine in ("fmin", "fmax"):  # the libraries' nanmin waits, in order to warn
        missing, is_min = xp.isnan(terms), combine == "fmin"
        filled = lookup(backend, "where")(missing, math.inf if is_min else -math.inf, terms)
        extremes = (xp.min if is_min else xp.max)(filled, axis=axes, keepdims=True)
        return lookup(backend, "where")(missing.all(axis=axes, keepdims=True), math.nan, extremes)
    options: dict[str, Any] = {"dtype": dtype} if combine in ("add", "multiply") else {}
    return getattr(xp, _REDUCERS[combine])(terms, axis=axes, keepdims=True, **options)


def finished(backend: Backend, fold: Fold, totals: Native) -> Native:
    if fold.divisor != 1:
        totals = totals / fold.divisor
    if fold.degree != 1:
        totals = backend.library.sqrt(totals) if fold.degree == 2 else totals ** (1 / fold.degree)
    return totals.astype(fold.result, copy=False)
