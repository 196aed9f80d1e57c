"""NumPy's indexing on every device.

On the host, NumPy does the work. Device libraries wrap or clamp bad indices, pick any winner
among duplicates and support only some mixtures of arrays and slices, so there a key is reduced to
a `Selection`, for kernels that check it as they move the data.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from mlarray._backends.base import AsyncBackend, Native
from mlarray._backends.select_portable import kernels_of
from mlarray._convert.engine import convert, fill
from mlarray._convert.gather import gather_rows
from mlarray._convert.tiles import SMALL
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape, axes_of, dense_strides, nearest_order
from mlarray._memory.view import HasView, View, allocate, host_view, on_device, own_view
from mlarray._operations.copying import as_value, copy_to
from mlarray._operations.keys import (
    Selection,
    arrange,
    check_bounds,
    natives,
    parse,
    resolve,
    sliced,
    stretched,
)


def get(view: View, key: Any) -> View:
    """Return ``view[key]``: a view for a basic key, and a copy for arrays or a single element."""
    array, backend = view.array, view.backend
    if not backend.is_host and (selection := _own_rows(view, key)):
        return _gather(view, selection)
    key, indices = parse(key, backend)
    if not indices:
        if backend.is_host:
            part = array[key]
            return view.derive(part) if type(part) is np.ndarray else host_view(np.array(part))
        part = sliced(view, key)
        # Like NumPy's scalars, an element does not follow later writes, so a swap works.
        return part if part.array.ndim or ... in key else _element(part, backend)
    if backend.is_host:
        return host_view(_get_host(array, natives(key)))
    return _gather(view, resolve(view, key))


def assign(view: View, key: Any, value: Any) -> None:
    """Do ``view[key] = value``. A bad key or value writes nothing."""
    view.check_writable()
    array, backend = view.array, view.backend
    if backend.is_host or not (selection := _own_rows(view, key)):
        key, indices = parse(key, backend)
        if not indices:
            copy_to(sliced(view, key), value)
            return
    if isinstance(value, HasView) and value._view.array.dtype == array.dtype:
        source = beside(view, value._view)
    else:
        source = beside(view, as_value(value, array.dtype))
    if backend.is_host:
        if any(map(view.overlaps, indices)):  # NumPy would read the key as it overwrites it
            key = tuple([item.array.copy() if isinstance(item, View) else item for item in key])
        array[natives(key)] = source.array
    elif selection or not _write_through_mask(view, key, indices, source):
        write(kernels_of(backend).scatter, selection or resolve(view, key), source)


def beside(target: View, source: View, dtype: DType | None = None) -> View:
    """Return `source` on the device of `target`, clear of it, and by default in its dtype."""
    array, backend, dtype = source.array, target.backend, dtype or target.array.dtype
    if array.size == 1 and source.backend.is_host and not backend.is_host:
        single = allocate(backend, array.shape, dtype, range(array.ndim))
        fill(single, array.reshape(()).astype(dtype))  # an upload would wait
        return single
    if source.overlaps(target):
        return convert(source, dtype, None, backend, True, 0)
    if source.backend is backend and array.dtype == dtype:
        return source
    return convert(source, dtype, None, backend, None, 0)


def write(kernel: Callable[..., bool], selection: Selection, source: View) -> None:
    """Call a `kernel` that takes the arguments of `SelectKernels.scatter`."""
    base, shape = selection.base, selection.shape
    source = stretched(source, shape)
    if 0 in shape or not base.array.size:
        selection.check()
        return
    indices = [
        convert(index, copy=True) if index.overlaps(base) else index for index in selection.indices
    ]
    with on_device(base.backend, base, source, *indices):
        values, check = selection.lead_first(source.array), bool(selection.unchecked)
        in_range = kernel(base.array, [index.array for index in indices], values, check)
    if not in_range:
        selection.check()


def _own_rows(view: View, key: Any) -> Selection | None:
    """Recognise the commonest key, integers on the array's own device, in few calls."""
    if type(key) is tuple and len(key) == 2 and view.array.ndim > 1 and _is_whole(key[1]):
        key = key[0]
    if isinstance(key, HasView) and (index := key._view).backend is view.backend:
        lead, shape = index.array.shape, view.array.shape
        if lead and shape and index.array.dtype.kind in "iu":
            return Selection(view, (index,), lead, 0, ((index, shape[0], 0),))
    return None


def _is_whole(item: object) -> bool:
    return item is ... or (type(item) is slice and item == slice(None))


def _element(part: View, backend: AsyncBackend) -> View:
    with on_device(backend, part) as stream:
        element = backend.empty((), part.array.dtype, (), "device")
        backend.convert(element, part.array, 0)
        return own_view(element, backend, stream)


def _get_host(array: Native, key: tuple[Any, ...]) -> Native:
    rows = key[0]
    is_large = array.nbytes >= SMALL and len(key) <= min(2, array.ndim)
    if is_large and all(map(_is_whole, key[1:])) and rows.ndim == 1:
        if rows.dtype == bool and len(rows) == len(array):
            return gather_rows(array, np.flatnonzero(rows))
        if rows.dtype != bool and len(rows) * array[0].nbytes >= SMALL:
            check_bounds(host_view(rows), len(array), 0)
            return gather_rows(array, rows)
    return np.asarray(array[key])


def _gather(view: View, selection: Selection) -> View:
    base, indices, shape = selection.base, selection.indices, selection.shape
    array, backend = base.array, base.backend
    strides = _result_strides(shape, array.itemsize, view.array.shape, view.array.strides)
    with on_device(backend, base, *indices) as stream:
        result = backend.empty(shape, array.dtype, strides, "device")
        is_done = (result.size and array.size) and kernels_of(backend).gather(
            selection.lead_first(result),
            array,
            [index.array for index in indices],
            bool(selection.unchecked),
        )
        gathered = own_view(result, backend, stream)
    if not is_done:
        selection.check()
    return gathered


@lru_cache(maxsize=1024)
def _result_strides(shape: Shape, itemsize: int, found: Shape, strides: Shape) -> Shape:
    """Return strides for `shape`, in the order of an operand whose shape is `found`."""
    return dense_strides(shape, itemsize, axes_of(nearest_order(found, strides), len(shape)))


def _write_through_mask(
    view: View, key: tuple[Any, ...], indices: list[View], source: View
) -> bool:
    """If all that one mask selects gets the same value, write it with no list of indices."""
    if len(indices) > 1 or indices[0].array.dtype != bool:
        return False
    base, [(mask, _)], place = arrange(view, key)
    shape, masked = base.array.shape, mask.array.ndim
    rest = shape[masked:]
    one_place = (*rest[:place], 1, *rest[place:])
    try:
        source = stretched(source, one_place)
    except ValueError:
        return False
    if base.array.size and mask.array.size:
        mask, steps = beside(view, mask, mask.array.dtype), source.array.strides
        mask = mask.restride(shape, mask.array.dtype, mask.array.strides + (0,) * len(rest))
        steps = (0,) * masked + steps[:place] + steps[place + 1 :]
        source = source.restride(shape, source.array.dtype, steps)
        with on_device(view.backend, base, mask, source):
            kernels_of(view.backend).write_where(base.array, mask.array, source.array)
    return True
