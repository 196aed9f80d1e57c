"""Finding memory that a result or an attribute would share by accident."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from mlarray._device import Device
from mlarray._interop.ingest import read
from mlarray._interop.recognise import is_array
from mlarray._sparse.array import SparseMLArray, is_sparse, read_sparse
from mlarray._view import View, Viewer

_INERT = frozenset({bool, int, float, str, type(None), Device})


def is_aliased(view: View, holders: Iterable[Any]) -> bool:
    """Say whether `view` may share memory with an array among, or listed in, `holders`."""
    array = view.array
    on_host = view.allocation is None
    is_new = on_host and array.base is None and view.owner is None
    for holder in holders:
        kind = type(holder)
        if kind in _INERT:
            continue
        if kind is np.ndarray:
            if holder.base is array if is_new else on_host and np.may_share_memory(array, holder):
                return True
        elif isinstance(holder, Viewer):
            other = holder._view.array
            if (
                (other is array or getattr(other, "base", None) is array)
                if is_new
                else view.overlaps(holder._view)
            ):
                return True
        elif kind in (list, tuple, dict):
            items = holder.values() if kind is dict else holder
            # A list that starts with a number is data, and may be very long.
            if type(next(iter(items), None)) not in (int, float) and is_aliased(
                view, _arrays(items)
            ):
                return True
        elif any(map(view.overlaps, _views_of(holder, view))):
            return True
    return False


def _arrays(items: Iterable[Any]) -> Iterator[Any]:
    return (item for item in items if type(item) not in (list, tuple, dict))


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
