"""NumPy's functions that read or write by index. A bad index raises, and nothing is written.

They take NumPy's arguments, less ``out``, and give a View or None.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mlarray._backends.base import Backend, Native
from mlarray._convert.engine import convert
from mlarray._core.dtypes import choose
from mlarray._interop.ingest import in_place, read
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View, host_view, on_device, own_view
from mlarray._operations import accumulate, select
from mlarray._operations.arguments import without_missing
from mlarray._operations.copying import as_value, borrow, reshape
from mlarray._operations.keys import as_index, check_bounds

_MODES = ("raise", "wrap", "clip")


def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> View:
    view = _beside(a, indices)
    if axis is None or not view.array.ndim:
        normalize_axis_index(axis or 0, 1)
        return select.get(*_flat_key(view, positions(indices, view.array.size, mode)))
    axis = normalize_axis_index(axis, view.array.ndim)
    return select.get(view, _along(axis, positions(indices, view.array.shape[axis], mode)))


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    target = destination(a)
    flat = _flattened(positions(ind, target.array.size, mode))
    source, count = _flattened(as_value(v, target.array.dtype)), flat.array.size
    if not source.array.size:
        check_bounds(flat, target.array.size, 0)
        return
    if source.array.size not in (1, count):
        source = take(_Held(source), _Held(_arange(count, source.backend)), mode="wrap")
    select.assign(*_flat_key(target, flat), _Held(source))


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> View:
    view = _beside(arr, indices)
    return select.get(*_line_key(view, positions(indices), axis))


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    select.assign(*_line_key(destination(arr), positions(indices), axis), values)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    target = destination(a)
    shape, size = target.array.shape, target.array.size
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise ValueError(f"A diagonal needs a matrix, or more axes of one length; got {shape}.")
    step = sum(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    end = size if wrap or len(shape) > 2 else min(size, shape[1] ** 2)
    put(_Held(target), np.arange(0, end, step), val)


def compress(condition: Any, a: Any, axis: int | None = None) -> View:
    view, flags = _beside(a, condition), without_missing(read(condition))
    if flags.array.ndim != 1:
        raise ValueError(f"condition must have one dimension, but has shape {flags.array.shape}.")
    chosen = _computed(lambda xp, flags: xp.nonzero(flags)[0], flags)
    return take(_Held(view), _Held(chosen), axis)


def choose_from(a: Any, choices: Any, *, mode: str = "raise") -> View:
    if is_array(choices):
        stacked = _beside(choices, a)
    else:
        stacked = _stacked(list(choices), _beside(a, *choices).backend)
    if not stacked.array.ndim or not len(stacked.array):
        raise ValueError("choices is empty. Give at least one array to choose from.")
    count, *shape = stacked.array.shape
    which = positions(a, count, mode, allow_bool=True)
    np.broadcast_shapes(which.array.shape, tuple(shape))  # NumPy's ValueError
    if which.array.dtype.kind == "i":  # a negative entry does not count from the end
        which = convert(which, np.int64, "A")  # dpnp's `where` misplaces a reversed operand
        which = _computed(lambda xp, i: xp.where(i < 0, count, i), which)
    try:
        return select.get(stacked, (_Held(which), *_grid(shape, stacked.backend)))
    except IndexError:
        raise ValueError(f"invalid entry in choice array: there are {count} choices.") from None


def _stacked(choices: list[Any], backend: Backend) -> View:
    """Return arrays and numbers, broadcast and promoted together, along a new first axis."""
    views = [in_place(choice) for choice in choices]
    if not views:
        return host_view(np.empty(0))
    weak = [
        c if type(c) in (int, float, complex) else v.array.dtype for c, v in zip(choices, views)
    ]
    dtype = choose(np.result_type(*weak), None, backend.dtypes)
    views = [convert(view, dtype, None, backend, rules=0) for view in views]
    return _computed(lambda xp, *arrays: xp.stack(xp.broadcast_arrays(*arrays)), *views)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    accumulate.apply_at(ufunc, destination(a), indices, b)


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> View:
    view = _beside(x, weights)
    if not view.array.size and not is_array(x):  # an empty list
        view = convert(view, np.intp)
    return accumulate.count(view, None if weights is None else in_place(weights), minlength)


BY_NUMPY_NAME: Mapping[str, Callable[..., View | None]] = {
    "add.at": partial(_at, np.add),
    "maximum.at": partial(_at, np.maximum),
    "minimum.at": partial(_at, np.minimum),
    "bincount": bincount,
    "choose": choose_from,
    "compress": compress,
    "fill_diagonal": fill_diagonal,
    "put": put,
    "put_along_axis": put_along_axis,
    "take": take,
    "take_along_axis": take_along_axis,
}


def _beside(data: Any, *others: Any) -> View:
    """Return `data` where it lies if it is ours, and else with the first of `others` that is."""
    if isinstance(data, HasView):
        return data._view
    homes = [other._view.backend for other in others if isinstance(other, HasView)]
    view = in_place(data)
    return convert(view, backend=homes[0]) if homes and view.backend.is_host else view


def destination(data: Any) -> View:
    """Return `data`'s own memory, which must be writable."""
    target = data._view if isinstance(data, HasView) else borrow(data, "The destination")
    target.check_writable()
    return target


def _computed(function: Callable[..., Native], *views: View) -> View:
    """Return the new array that ``function(library, *arrays)`` makes where the `views` lie."""
    backend = views[0].backend
    with on_device(backend, *views):
        result = function(backend.library, *[view.array for view in views])
        return own_view(np.asarray(result) if backend.is_host else result, backend)


def positions(
    indices: Any, length: int = 0, mode: str = "raise", *, allow_bool: bool = False
) -> View:
    """Return integer indices where they lie, brought into range if `mode` asks for that."""
    if mode not in _MODES:
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip'; got {mode!r}.")
    index = as_index(indices)
    if index.array.dtype == bool:
        if not allow_bool:
            raise IndexError("indices must be integers. To select by a mask, use x[mask].")
        index = convert(index, np.uint8)
    if mode == "raise" or not length:
        return index
    index = convert(index, np.int64, "A", rules=0)
    return _computed(lambda xp, i: i % length if mode == "wrap" else i.clip(0, length - 1), index)


def _flattened(view: View) -> View:
    return reshape(view, -1, "C", None)


def _arange(length: int, backend: Backend) -> View:
    with on_device(backend):
        return own_view(backend.library.arange(length, **backend.placement), backend)


def _along(axis: int, index: View) -> Any:
    return (*[slice(None)] * axis, _Held(index)) if axis else _Held(index)


def _grid(shape: Any, backend: Backend) -> list[HasView]:
    """Return the indices that, broadcast together, name each element of `shape` in its place."""
    return [
        _Held(reshape(_arange(length, backend), (length, *[1] * later), "C", None))
        for length, later in zip(shape, reversed(range(len(shape))))
    ]


def _flat_key(view: View, flat: View) -> tuple[View, Any]:
    """Return a view and a key for positions in C order, without copying the array."""
    shape = view.array.shape
    if view.array.flags.c_contiguous or len(shape) == 1:
        return _flattened(view), _Held(flat)
    check_bounds(flat, view.array.size, 0)
    flat = convert(flat, np.int64, rules=0)
    return view, tuple(
        _Held(_computed(partial(_coordinate, math.prod(shape[axis + 1 :]), length), flat))
        for axis, length in enumerate(shape)
    )


def _coordinate(step: int, length: int, xp: object, flat: Native) -> Native:
    return flat // step % length


def _line_key(view: View, index: View, axis: int | None) -> tuple[View, Any]:
    """Return a view and a key for the places that `index` names in each line along `axis`."""
    ndim = 1 if axis is None else view.array.ndim
    if index.array.ndim != ndim:
        raise ValueError(f"indices must have {ndim} dimension(s), not {index.array.ndim}.")
    if axis is None:
        return _flat_key(view, index)
    axis = normalize_axis_index(axis, ndim)
    lengths = [0 if other == axis else n for other, n in enumerate(view.array.shape)]
    key = _grid(lengths, view.backend)
    key[axis] = _Held(index)
    return view, tuple(key)


class _Held(HasView):
    """Passes a View where a caller's array is expected."""

    __slots__ = ()

    def __init__(self, view: View) -> None:
        self._view = view
