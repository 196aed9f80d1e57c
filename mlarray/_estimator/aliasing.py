"""Finding memory that a result or an attribute would share by accident.

A holder is an argument or an attribute: any object that may be, or nest, an array.
"""

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from mlarray._core.device import Device
from mlarray._core.layout import extent
from mlarray._estimator.nests import NESTS, SCALARS, is_nest, likely_leaves
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View, host_view
from mlarray._sparse.matrix import SparseMLArray, is_sparse, read_sparse

_INERT = SCALARS | {Device}


def is_aliased(view: View, holders: Iterable[Any]) -> bool:
    """Say whether `view` may share memory with an array among, or nested in, `holders`."""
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
        elif kind in NESTS or is_nest(holder):
            found = is_aliased(view, likely_leaves(holder))
        else:
            is_foreign = view.owner is not None
            found = (is_foreign and view.owner is holder) or any(
                map(view.overlaps, _views_of(holder, is_foreign))
            )
        if found:
            return True
    return False


class Footprint:
    """The memory of some holders, for asking about many arrays without a search for each."""

    __slots__ = ("_holders", "_questions", "_spans")

    def __init__(self, holders: Iterable[Any]) -> None:
        self._holders = tuple(holders)
        self._questions = 0
        self._spans: dict[bool, tuple[list[int], list[int], set[int]]] = {}

    def overlaps(self, view: View) -> bool:
        """Give the answer of `is_aliased`."""
        self._questions += 1
        if self._questions <= 4:  # sorting the addresses costs more than a few searches
            return is_aliased(view, self._holders)
        is_foreign = view.owner is not None
        if is_foreign not in self._spans:
            self._spans[is_foreign] = self._sorted_spans(is_foreign)
        starts, furthest_ends, owners = self._spans[is_foreign]
        start, end = _span(view)
        count = bisect_left(starts, end)
        return id(view.owner) in owners or (count > 0 and furthest_ends[count - 1] > start)

    def _sorted_spans(self, is_foreign: bool) -> tuple[list[int], list[int], set[int]]:
        found = [
            leaf
            for holder in self._holders
            for leaf in (likely_leaves(holder) if is_nest(holder) else [holder])
            if type(leaf) not in _INERT
        ]
        spans = sorted(_span(view) for leaf in found for view in _views_of(leaf, is_foreign))
        ends = accumulate((end for _, end in spans), max)
        return [start for start, _ in spans], list(ends), set(map(id, found))


def _span(view: View) -> tuple[int, int]:
    array, address = view.array, view.address
    low, high = extent(array.shape, array.strides, array.itemsize)
    return address + low, address + high


def _views_of(holder: Any, is_foreign: bool) -> tuple[View, ...]:
    """Return the memory of one holder, as far as our own or foreign memory could be part of it."""
    if type(holder) is np.ndarray:
        return (host_view(holder),)
    if isinstance(holder, HasView):
        return (holder._view,)
    if not is_foreign:  # memory of our own reaches a caller's object only through an MLArray
        return holder._parts.views if isinstance(holder, SparseMLArray) else ()
    with suppress(TypeError, ValueError):  # it need not be numeric
        if is_sparse(holder):
            return read_sparse(holder).parts.views
        if is_array(holder) and isinstance(source := read(holder), View):
            return (source,)
    return ()
