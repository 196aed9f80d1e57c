"""A native array with its owner, read-only flag and streams."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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

    def follow(self, change: Callable[[Any], Any]) -> View:
        """Return the view that `change` makes of a NumPy array with this layout.

        NumPy works out the strides, so its rules and errors hold on every device.
        """
        array = self.array
        if self.backend.is_host:
            return self.derive(change(array))
        model = as_strided(np.empty(1, array.dtype), array.shape, array.strides)  # never read
        part = change(model)
        offset = HOST.address(part) - HOST.address(model) if part.size else 0
        return self.restride(part.shape, part.dtype, part.strides, offset)

    def frozen(self) -> View:
        """Return a read-only view of the same elements."""
        view = self.derive(self.array[...])
        view.readonly = True
        if self.backend.is_host:
            view.array.flags.writeable = False
        return view

    def holding(self, keep: object) -> View:
        """Return a view whose native array, and all made from it, also keep `keep` alive."""
        array = self.array
        layout = array.shape, array.dtype, array.strides
        view = self.derive(self.backend.array_at(self.address, *layout, (array, keep)))
        return view.frozen() if self.readonly else view

    def overlaps(self, other: View) -> bool:
        """Say whether the two may share memory, judging by the addresses that they span."""
        if self.backend.is_host and other.backend.is_host:
            return np.may_share_memory(self.array, other.array)
        spans = [
            [view.address + end for end in extent(array.shape, array.strides, array.itemsize)]
            for view, array in ((self, self.array), (other, other.array))
        ]
        return max(spans[0][0], spans[1][0]) < min(spans[0][1], spans[1][1])

    def share(self, stream: Stream | None) -> None:
        """Note that another library will use the memory on `stream`; None if that is unknown."""
        if self.allocation is not None:
            self.allocation.share(stream)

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


def own_view(array: Native, backend: Backend) -> View:
    """Wrap an array that was just allocated, inside `backend.activate()`."""
    if backend.is_host:
        return host_view(array)
    return View(array, backend, None, False, Allocation(backend, array, backend.current_stream()))


def foreign_view(
    array: Native, backend: AsyncBackend, stream: Stream, owner: object, readonly: bool = False
) -> View:
    """Wrap device memory that another library owns and uses on `stream`."""
    return View(array, backend, owner, readonly, Allocation(backend, array, stream, foreign=True))


def allocate(
    backend: Backend, shape: Shape, dtype: DType, axes: Sequence[int], memory: MemoryKind = "device"
) -> View:
    """Return a new gapless array whose `axes` run from slowest to fastest."""
    strides = dense_strides(shape, dtype.itemsize, axes)
    with backend.activate():
        block = backend.allocate(math.prod(shape) * dtype.itemsize, memory)
        return own_view(backend.restride(block, shape, dtype, strides), backend)


class on_device:
    """The context for work on `views`: their device is current and their streams are in order."""

    __slots__ = ("_active", "_allocations", "_backend", "_stream")

    def __init__(self, backend: Backend, *views: View) -> None:
        self._backend = backend
        self._allocations = [view.allocation for view in views if view.allocation is not None]

    def __enter__(self) -> None:
        self._active = self._backend.activate()
        self._active.__enter__()
        try:
            if not self._backend.is_host:
                self._stream = self._backend.current_stream()
                for allocation in self._allocations:
                    allocation.acquire(self._stream)
        except BaseException:
            self._active.__exit__(None, None, None)
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            for allocation in self._allocations:
                allocation.release(self._stream)
        finally:
            self._active.__exit__(None, None, None)
