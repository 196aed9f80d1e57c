"""Totals by index on every device: ``add.at``, ``maximum.at``, ``minimum.at`` and ``bincount``."""

import operator
from functools import partial
from typing import Any

import numpy as np

from mlarray._backends.host import HOST
from mlarray._backends.select_portable import kernels_of
from mlarray._convert.engine import convert, copy_into
from mlarray._convert.faults import BadValueError
from mlarray._convert.gather import accumulate_rows
from mlarray._core.dtypes import FLOAT64, DType, choose
from mlarray._interop.ingest import in_place
from mlarray._memory.view import View, host_view, on_device, own_view
from mlarray._operations.allocate import Fill, create
from mlarray._operations.keys import (
    Selection,
    check_bounds,
    natives,
    parse,
    resolve,
    sliced,
    stretched,
    value_range,
)
from mlarray._operations.select import beside, write

_MANY = 1 << 12  # elements; NumPy totals fewer in less time than it takes to prepare


def apply_at(ufunc: np.ufunc, target: View, key: Any, operand: Any) -> None:
    """Do ``ufunc.at(target, key, operand)``. Floats may be added in any order."""
    backend, given = target.backend, in_place(operand)
    key, indices = parse(key, backend)
    if backend.is_host:
        _apply_on_host(ufunc, target, key, convert(given, backend=HOST))
    elif (source := _cast_beforehand(ufunc, given, target.array.dtype)) is None:
        # The result depends on the order of the steps, which only the host keeps.
        copied = convert(target, backend=HOST)
        on_host = [convert(item, backend=HOST) if isinstance(item, View) else item for item in key]
        _apply_on_host(ufunc, copied, tuple(on_host), convert(given, backend=HOST))
        copy_into(target, copied, f"{ufunc.__name__}.at")
    else:
        if not indices:
            target, key = sliced(target, key).sliced(None), (host_view(np.zeros((), np.intp)),)
        kernel = partial(kernels_of(backend).accumulate, ufunc)
        write(kernel, resolve(target, key), beside(target, source))


def _cast_beforehand(ufunc: np.ufunc, source: View, dtype: DType) -> View | None:
    """Return `source` if it may be cast to `dtype` at once. NumPy casts the result of each step."""
    found = source.array.dtype
    if dtype.kind == "c":
        return source if ufunc is np.add else None
    if found.kind == "c":
        return None
    wraps_alike = ufunc is np.add and dtype.kind != "b" and np.result_type(found, dtype).kind != "f"
    if dtype.kind == "f" or wraps_alike or np.can_cast(found, dtype):
        return source
    try:
        return convert(source, dtype)
    except BadValueError:
        return None


def _apply_on_host(ufunc: np.ufunc, target: View, key: tuple[Any, ...], source: View) -> None:
    array, values = target.array, source.array
    rows = key[0].array if len(key) == 1 and isinstance(key[0], View) else None
    if (
        rows is not None
        and (array.ndim, rows.ndim) == (2, 1)
        and rows.dtype != bool
        and len(rows) * array.shape[1] >= _MANY
        and values.ndim <= 2
        and np.can_cast(values.dtype, array.dtype)
        and not (source.overlaps(target) or key[0].overlaps(target))
    ):
        source = stretched(source, (len(rows), array.shape[1]))
        check_bounds(key[0], len(array), 0)
        accumulate_rows(ufunc, array, rows, source.array)
    elif rows is not None and rows.dtype != bool and rows.ndim > 1 and values.ndim == 1:
        ufunc.at(array, rows, values[None])  # NumPy would read past the end of flat values
    else:
        ufunc.at(array, natives(key), values)


def count(view: View, weights: View | None, minlength: int) -> View:
    """Return ``bincount(view, weights, minlength)``, on the device of `view`."""
    backend, shape = view.backend, view.array.shape
    if backend.is_host:
        given = None if weights is None else convert(weights, backend=HOST).array
        return host_view(np.bincount(view.array, given, minlength))
    # NumPy judges the dtypes and dimensions, in its own words.
    minlength = operator.index(minlength)
    np.bincount(_sample(view), None if weights is None else _sample(weights), min(minlength, 0))
    if weights is not None and weights.array.shape != shape:
        raise ValueError(f"There are {weights.array.size} weights for {shape[0]} values.")
    index = convert(view, np.uint8, rules=0) if view.array.dtype == bool else view
    if not shape[0]:
        return create(backend, minlength, np.intp, "C", "device", Fill.ZERO)
    low, high = value_range(index)
    if low < 0:
        raise ValueError("bincount takes no negative values. Subtract the least one first.")
    dtype = np.dtype(np.intp) if weights is None else choose(FLOAT64, None, backend.dtypes)
    length = max(high + 1, minlength)
    if backend.select_kernels is None:  # the portable twin would sort
        views = [convert(index, np.int64, rules=0)]
        views += [] if weights is None else [convert(weights, dtype, None, backend, rules=0)]
        with on_device(backend, *views):
            return own_view(backend.library.bincount(*natives(views), minlength=length), backend)
    counts = create(backend, length, dtype, "C", "device", Fill.ZERO)
    source = beside(counts, weights or host_view(np.ones((), dtype)))
    kernel = partial(kernels_of(backend).accumulate, np.add)
    write(kernel, Selection(counts, [index], shape, 0, ()), source)
    return counts


def _sample(view: View) -> Any:
    return np.zeros((1,) * view.array.ndim, view.array.dtype)
