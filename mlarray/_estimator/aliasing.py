"""Finding memory that a result or an attribute would share by accident."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from mlarray._core.device import Device
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View, host_view
from mlarray._sparse.matrix import SparseMLArray, is_sparse, read_sparse

_INERT = frozenset({bool, int, float, str, type(None), Device})
_NESTS = (list, tuple, dict)


def is_aliased(view: View, holders: Iterable[Any]) -> bool:
    """Say whether `view` may share memory with an array among, or listed in, `holders`."""
    array = view.array
    # A host array that owns its memory, as most results do, is the `base` of all views of it.
    is_new = view.backend.is_host and array.base is None and view.owner is None
    for holder in holders:
        if (kind := type(holder)) in _INERT:
            continue
        if kind is np.ndarray:
            found = holder.base is array if is_new else view.overlaps(host_view(holder))
        elif isinstance(holder, HasView):
            other = holder._view
            if is_new and other.backend.is_host:
                found = other.array is array or other.array.base is array
            else:
                found = view.overlaps(other)
        elif kind in _NESTS:
            found = is_aliased(view, _items(holder))
        else:
            found = any(map(view.overlaps, _views_of(holder, view)))
        if found:
            return True
    return False


def _items(nest: Any) -> Iterable[Any]:
    items = nest.values() if type(nest) is dict else nest
    if type(next(iter(items), None)) in (int, float):  # data, which may be very long
        return ()
    return (item for item in items if type(item) not in _NESTS)


def _views_of(holder: Any, view: View) -> tuple[View, ...]:
    if view.owner is None:  # memory of our own reaches a caller's object only through an MLArray
        return holder._parts.views if isinstance(holder, SparseMLArray) else ()
    if view.owner is holder:
        return (view,)
    with suppress(TypeError, ValueError):  # it need not be numeric
        if is_sparse(holder):
            return read_sparse(holder)[0].views
        if is_array(holder) and isinstance(source := read(holder), View):
            return (source,)
    return ()
