"""NumPy's indexing on every device.

On the host, NumPy does the work. Device libraries wrap or clamp bad indices, pick any winner
among duplicates and support only some mixtures of arrays and slices, so there a key is reduced to
a view and in-range integer arrays over its leading axes.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlarray._backends.base import Backend, Native
from mlarray._convert.engine import convert
from mlarray._convert.gather import gather_rows
from mlarray._convert.tiles import SMALL
from mlarray._core.layout import Shape
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array
from mlarray._memory.view import View, host_view, on_device, own_view
from mlarray._operations.arguments import without_missing
from mlarray._operations.copying import as_value, broadcast, copy_to, fit_shape

_BASIC = frozenset({int, slice, type(None), type(...)})


def get(view: View, key: Any) -> View:
    """Return ``view[key]``: a view for a basic key, and a copy for arrays or a single element."""
    array, backend = view.array, view.backend
    key, indices = _parse(key, backend)
    if not indices:
        if backend.is_host:
            part = array[key]
            return view.derive(part) if type(part) is np.ndarray else host_view(np.array(part))
        part = _slice(view, key)
        # Like NumPy's scalars, an element does not follow later writes, so a swap works.
        return part if part.array.ndim or ... in key else convert(part, copy=True)
    if backend.is_host:
        return host_view(_get_host(array, _natives(key)))
    with on_device(backend, view, *indices):
        selection = _select(view, key)
        return own_view(selection.get(), backend)


def assign(view: View, key: Any, value: Any) -> None:
    """Do ``view[key] = value``. A bad key or value writes nothing."""
    view.check_writable()
    array, backend = view.array, view.backend
    key, indices = _parse(key, backend)
    if not indices:
        copy_to(_slice(view, key), value)
        return
    source = as_value(value, array.dtype)
    source = convert(source, array.dtype, None, backend, source.overlaps(view) or None, 0)
    if backend.is_host:
        array[_natives(key)] = source.array
        return
    with on_device(backend, view, source, *indices):
        _select(view, key).assign(source)


def read_values(item: Any) -> View:
    return without_missing(read(item))


def check_index(index: View, length: int, axis: int) -> View:
    with on_device(index.backend, index):
        check_bounds(index.array, length, axis)
    return index


def as_index(item: Any, backend: Backend | None = None) -> View:
    """Return a list or an array as integer or boolean indices on `backend`."""
    try:
        index = convert(read_values(item), backend=backend)
    except (TypeError, OverflowError) as error:
        raise IndexError(f"This {type(item).__name__} is not a valid index. {error}") from None
    if not index.array.size and not is_array(item):  # an empty list
        return convert(index, np.intp)
    if index.array.dtype.kind not in "biu":
        raise IndexError(f"Index arrays must be integer or boolean, not {index.array.dtype}.")
    if index.array.dtype == np.uint64:  # NumPy would wrap the largest values to negative ones
        try:
            return convert(index, np.intp)
        except ValueError:
            raise IndexError("An index is out of bounds: it is 2**63 or more.") from None
    return index


def check_bounds(indices: Native, length: int, axis: int) -> None:
    if indices.size:
        for index in int(indices.min()), int(indices.max()):
            if not -length <= index < length:
                raise IndexError(
                    f"index {index} is out of bounds for axis {axis} with size {length}"
                )


def _parse(key: Any, backend: Backend) -> tuple[tuple[Any, ...], list[View]]:
    """Return the key as a tuple with its arrays as Views, and those Views."""
    items = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, items)):
        return items, []
    items = tuple([_parse_item(item, backend) for item in items])
    return items, [item for item in items if isinstance(item, View)]


def _parse_item(item: Any, backend: Backend) -> Any:
    if type(item) in _BASIC:
        return item
    is_flag = isinstance(item, bool | np.bool_)
    if not is_flag and hasattr(item, "__index__") and not hasattr(item, "__len__"):
        return operator.index(item)
    return as_index(item, backend)


def _natives(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([item.array if isinstance(item, View) else item for item in key])


def _get_host(array: Native, key: tuple[Any, ...]) -> Native:
    rows = key[0]
    whole_rows = all(
        item is ... or (type(item) is slice and item == slice(None)) for item in key[1:]
    )
    if whole_rows and array.nbytes >= SMALL and len(key) <= min(2, array.ndim) and rows.ndim == 1:
        if rows.dtype == bool and len(rows) == len(array):
            return gather_rows(array, np.flatnonzero(rows))
        if rows.dtype != bool and len(rows) * array[0].nbytes >= SMALL:
            check_bounds(rows, len(array), 0)
            return gather_rows(array, rows)
    return np.asarray(array[key])


def _slice(view: View, key: tuple[Any, ...]) -> View:
    """Apply a basic key, keeping a single element as a 0-d view."""
    return view.sliced(key if ... in key else (*key, ...))


class _Selection(NamedTuple):
    """Index arrays over the leading axes of a view of a device array."""

    backend: Backend
    base: Native
    indices: list[Native]
    """Flat, in range and non-negative."""
    shape: Shape
    """The shape to which the indices were broadcast."""
    place: int
    """Where NumPy puts those axes in the result."""

    def _moved(self) -> tuple[Shape, Shape]:
        count = len(self.shape)
        return tuple(range(count)), tuple(range(self.place, self.place + count))

    @property
    def _rest(self) -> Shape:
        return self.base.shape[len(self.indices) :]  # type: ignore[no-any-return]

    def get(self) -> Native:
        xp, shape = self.backend.library, self.shape + self._rest
        if 0 in shape:
            taken = xp.empty(shape, dtype=self.base.dtype, **self.backend.placement)
        else:
            taken = self.base[tuple(self.indices)].reshape(shape)
        return xp.moveaxis(taken, *self._moved()) if self.place else taken

    def assign(self, source: View) -> None:
        xp, rest, indices = self.backend.library, self._rest, self.indices
        shape = rest[: self.place] + self.shape + rest[self.place :]
        fitted = fit_shape(source.array.shape, shape)
        if 0 in shape:
            return
        if source.array.size == 1:
            self.base[tuple(indices)] = source.array.reshape(())
            return
        values = xp.moveaxis(broadcast(source, fitted, shape).array, *self._moved()[::-1])
        values = values.reshape((math.prod(self.shape), *rest))
        # Among duplicate indices the last wins.
        flat = indices[0]
        for index, length in zip(indices[1:], self.base.shape[1:]):
            flat = flat * length + index
        ranked = self.backend.namespace.argsort(flat, stable=True)
        repeated = flat[ranked[:-1]] == flat[ranked[1:]]
        if repeated.any():
            last = xp.concatenate([ranked[:-1][~repeated], ranked[-1:]])
            indices, values = [index[last] for index in indices], values[last]
        self.base[tuple(indices)] = values


def _select(view: View, key: Sequence[Any]) -> _Selection:
    xp, shape = view.backend.library, view.array.shape
    spare = len(shape) - sum(map(_axes_taken, key))
    if spare < 0 or sum(item is ... for item in key) > 1:
        raise IndexError(f"The key has too many indices or ellipses for shape {shape}.")
    basic: list[Any] = []
    axes, indices, positions, unchecked, axis = [], [], [], [], 0
    for position, item in enumerate(key):
        if item is ...:
            basic += [slice(None)] * spare
            axis += spare
            continue
        if item is None or isinstance(item, slice):
            basic.append(item)
        else:
            positions.append(position)
            if isinstance(item, View) and item.array.dtype != bool:
                unchecked.append((item.array, shape[axis], axis))
            for index in _integer_arrays(view.backend, item, shape[axis:], axis):
                axes.append(len(basic))
                indices.append(index)
                basic.append(slice(None) if _axes_taken(item) else None)
        axis += _axes_taken(item)
    try:
        common = np.broadcast_shapes(*[index.shape for index in indices])
    except ValueError:
        shapes = " ".join(str(index.shape) for index in indices)
        raise IndexError(f"Index arrays of shapes {shapes} do not broadcast together.") from None
    for index, length, axis in unchecked:
        if 0 not in common or not index.ndim:  # NumPy checks only the indices that it uses
            check_bounds(index, length, axis)
    base = xp.moveaxis(_slice(view, tuple(basic)).array, tuple(axes), tuple(range(len(axes))))
    flat = [xp.broadcast_to(index, common).reshape(-1) for index in indices]
    adjacent = positions[-1] - positions[0] == len(positions) - 1
    return _Selection(view.backend, base, flat, common, axes[0] if adjacent else 0)


def _axes_taken(item: Any) -> int:
    if isinstance(item, View) and item.array.dtype == bool:
        return int(item.array.ndim)
    return 0 if item is None or item is ... else 1


def _integer_arrays(backend: Backend, item: Any, lengths: Shape, axis: int) -> list[Native]:
    """Return an integer or an index array as non-negative int64 arrays, wrapped into range."""
    xp = backend.library
    if isinstance(item, int):
        check_bounds(np.array([item]), lengths[0], axis)
        return [xp.full((), item % lengths[0], dtype=np.int64, **backend.placement)]
    index = item.array
    if index.dtype != bool:
        return [index.astype(np.int64) % max(lengths[0], 1)]
    if any(n not in (0, length) for n, length in zip(index.shape, lengths)):  # NumPy allows 0
        raise IndexError(
            f"A boolean index of shape {index.shape} does not match the axes that it indexes, "
            f"of shape {lengths[: index.ndim]}."
        )
    return list(xp.nonzero(index if index.ndim else index.reshape(1)))
