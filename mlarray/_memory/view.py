"""A native array with its owner, read-only flag and streams."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mlarray._backends.base import AsyncBackend, Backend, MemoryKind, Native, Stream
from mlarray._backends.host import HOST
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape, dense_strides, extent
from mlarray._memory.allocation import Allocation

_new = object.__new__


class View:
    """A native array with its backend, owner, read-only flag and, on a device, its allocation.

    `owner` is the caller's object, or None for memory that the backend allocated. It is only
    reported: the native array alone keeps the memory alive. On the host, `readonly` always
    agrees with NumPy's own flag.
    """

    __slots__ = ("allocation", "array", "backend", "owner", "readonly")

    def __init__(
        self,
        array: Native,
        backend: Backend,
        owner: object = None,
        readonly: bool = False,
        allocation: Allocation | None = None,
    ) -> None:
        self.array = array
        self.backend = backend
        self.owner = owner
        self.readonly = readonly
        self.allocation = allocation

    @property
    def address(self) -> int:
        return self.backend.address(self.array)

    def derive(self, array: Native) -> View:
        """Wrap another view of the same memory."""
        view = _new(View)  # a third of the cost of View(...), on the path of every slice
        view.array = array
        view.backend = self.backend
        view.owner = self.owner
        view.readonly = self.readonly
        view.allocation = self.allocation
        return view

    def restride(self, shape: Shape, dtype: DType, strides: Shape, offset: int = 0) -> View:
        return self.derive(self.backend.restride(self.array, shape, dtype, strides, offset))

    def sliced(self, key: Any) -> View:
        """Return the view that a basic `key` selects, which must leave an axis or hold ``...``."""
        try:
            return self.derive(self.array[key])
        except Exception:  # NumPy takes the key after all, or refuses it in its own words
            return self.follow(lambda model: model[key])

    def follow(self, change: Callable[..., Any], *arguments: Any) -> View:
        """Return the view that ``change(array, *arguments)`` makes of a NumPy array like this.

        NumPy works out the strides, so its rules and errors hold on every device. The answer is
        remembered, so `change` should be a lasting function.
        """
        array = self.array
        if self.backend.is_host:
            return self.derive(change(array, *arguments))
        question: Any = array.shape, array.dtype, array.strides, change, *arguments
        try:
            layout = _remembered_layout(*question)
        except TypeError:  # an argument may be unhashable
            layout = _changed_layout(*question)
        return self.derive(self.backend.restride(array, *layout))

    def frozen(self) -> View:
        """Return a read-only view of the same elements."""
        view = self.derive(self.array[...])
        view.readonly = True
        if self.backend.is_host:
            view.array.flags.writeable = False
        return view

    def holding(self, keep: object) -> View:
        """Return a view whose native array, and all made from it, also keep `keep` alive."""
        view = self.derive(self.backend.holding(self.array, keep))
        return view.frozen() if self.readonly else view

    def overlaps(self, other: View) -> bool:
        """Say whether the two may share memory, judging by the addresses that they span."""
        if self.backend.is_host and other.backend.is_host:
            return np.may_share_memory(self.array, other.array)
        ours, theirs = self.array, other.array
        low, high = extent(ours.shape, ours.strides, ours.itemsize)
        start, stop = extent(theirs.shape, theirs.strides, theirs.itemsize)
        shift = other.backend.address(theirs) - self.backend.address(ours)
        return max(low, start + shift) < min(high, stop + shift)

    def share(self, stream: Stream | None) -> None:
        """Note that another library will use the memory on `stream`; None if that is unknown."""
        if self.allocation is not None:
            self.allocation.share(stream)

    def lend(self) -> None:
        """Order the current stream after pending work, for another library to use the memory on."""
        backend, allocation = self.backend, self.allocation
        if backend.is_host or allocation is None:
            return
        if allocation.settled_on is (stream := backend.current_stream()) and not backend.forked:
            allocation.share(stream)
        else:
            with on_device(backend, self) as stream:
                allocation.share(stream)

    def follow_stream(self, current_stream: Callable[[], Stream]) -> None:
        """Note that another library will use the memory on whichever stream it has current."""
        if self.allocation is not None:
            self.allocation.follow(current_stream)

    def exported_stream(self, stream: Stream) -> Stream:
        """Share the memory on `stream`. Return a stream that follows it, and may be named."""
        return stream if self.allocation is None else self.allocation.keep_for_export(stream)

    def check_writable(self) -> None:
        if self.readonly:
            raise ValueError("The array is read-only. Write to a copy, made with x.copy().")


class HasView:
    """Holds a View. This is all that the layers below `Buffer` know of it."""

    __slots__ = ("__weakref__", "_view")

    _view: View
    _is_raw = False
    """True where the bytes have no dtype or shape of their own."""


def host_view(array: Native, owner: object = None) -> View:
    view = _new(View)  # see View.derive
    view.array = array
    view.backend = HOST
    view.owner = owner
    view.readonly = not array.flags.writeable
    view.allocation = None
    return view


def _changed_layout(
    shape: Shape, dtype: DType, strides: Shape, change: Callable[..., Any], *arguments: Any
) -> tuple[Shape, DType, Shape, int]:
    model = as_strided(np.empty(1, dtype), shape, strides)  # never read
    part = change(model, *arguments)
    offset = HOST.address(part) - HOST.address(model) if part.size else 0
    return part.shape, part.dtype, part.strides, offset


_remembered_layout = lru_cache(maxsize=1024, typed=True)(_changed_layout)


def own_view(array: Native, backend: Backend, stream: Stream = None) -> View:
    """Wrap an array that was just allocated on `stream`, by default the current one."""
    if backend.is_host:
        return host_view(array)
    view = _new(View)  # see View.derive
    view.array = array
    view.backend = backend
    view.owner = None
    view.readonly = False
    view.allocation = Allocation(backend, array, stream or backend.current_stream())
    return view


def foreign_view(
    array: Native, backend: AsyncBackend, stream: Stream, owner: object, readonly: bool = False
) -> View:
    """Wrap device memory that another library owns and uses on `stream`."""
    return View(array, backend, owner, readonly, Allocation(backend, array, stream, True))


def allocate(
    backend: Backend, shape: Shape, dtype: DType, axes: Sequence[int], memory: MemoryKind = "device"
) -> View:
    """Return a new gapless array whose `axes` run from slowest to fastest."""
    strides = dense_strides(shape, dtype.itemsize, axes)
    stream, saved = backend.enter()
    try:
        return own_view(backend.empty(shape, dtype, strides, memory), backend, stream)
    finally:
        backend.leave(saved)


class on_device:
    """The context for work on `views`: their device is current and their streams are in order.

    It gives the stream on which the work goes, which on the host is None.
    """

    __slots__ = ("_backend", "_saved", "_stream", "_views")

    def __init__(self, backend: Backend, *views: View) -> None:
        self._backend = backend
        self._views = views

    def __enter__(self) -> Stream:
        stream, self._saved = self._backend.enter()
        self._stream = stream
        try:
            for view in self._views:
                if (allocation := view.allocation) and allocation.settled_on is not stream:
                    allocation.acquire(stream)
        except BaseException:
            self._backend.leave(self._saved)
            raise
        return stream

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        stream = self._stream
        try:
            for view in self._views:
                if (allocation := view.allocation) and allocation.settled_on is not stream:
                    allocation.release(stream)
        finally:
            self._backend.leave(self._saved)
