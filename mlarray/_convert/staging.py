"""Transfers between host and device, pipelined through a ring of pinned blocks.

While one chunk is on the wire, the engine's threads gather, narrow and check the next. Only the
narrower dtype crosses the link, and the device does the reordering. Both directions have
finished with host memory when they return.
"""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache

import numpy as np

from mlarray._backends.base import AsyncBackend, Event, Native, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array
from mlarray._convert.deferred import Deferred
from mlarray._convert.tiles import copy_host, scan_host
from mlarray._core.dtypes import DType
from mlarray._core.layout import (
    Shape,
    axes_by_stride,
    axes_of,
    dense_strides,
    is_dense,
    slabs,
)
from mlarray._core.rules import applicable
from mlarray._memory.view import View, host_view, on_device

BLOCK_BYTES = 16 << 20
BLOCKS = 3
DIRECT_BYTES = 256 << 10
"""Up to this size, a transfer is quicker straight from pageable memory."""


class Ring:
    """The pinned blocks of one device, made when first needed and then reused."""

    def __init__(self, backend: AsyncBackend) -> None:
        self.backend = backend
        self.lock = threading.Lock()
        self.blocks: list[Array] = []

    def borrow(self, nbytes: int) -> list[Array]:
        while len(self.blocks) < min(BLOCKS, -(-nbytes // BLOCK_BYTES)):
            block = self.backend.allocate(BLOCK_BYTES, "pinned")
            self.blocks.append(HOST.from_pointer(self.backend.address(block), BLOCK_BYTES, block))
        return self.blocks

    def release(self) -> None:
        with self.lock:
            self.blocks = []


ring_of = cache(Ring)


class _Link:
    """Moves chunks of one dtype, laid out along `axes`, between host blocks and device arrays."""

    def __init__(self, backend: AsyncBackend, dtype: DType, axes: Sequence[int]) -> None:
        self.backend, self.dtype, self.axes = backend, dtype, axes
        self._landing: Native = None

    def fits(self, array: Native) -> bool:
        """Say whether `array` is laid out as chunks are on the wire."""
        dense = is_dense(array.shape, array.strides, array.itemsize, self.axes)
        return dense and array.dtype == self.dtype

    def host_chunk(self, block: Array, shape: Shape) -> Array:
        return np.ndarray(shape, self.dtype, block, 0, self._strides(shape))

    def send(self, target: Native, chunk: Array) -> None:
        landing = target if self.fits(target) else self._device_chunk(chunk)
        self.backend.copy_bytes(self.backend.address(landing), HOST.address(chunk), chunk.nbytes)
        if landing is not target:
            self.backend.convert(target, landing, 0)

    def receive(self, chunk: Array, source: Native, rules: int) -> bool:
        """Queue a download, and say whether `source` obeys `rules`."""
        landing = None if self.fits(source) else self._device_chunk(chunk)
        if (rules or landing is not None) and not self.backend.convert(landing, source, rules):
            return False
        address = self.backend.address(source if landing is None else landing)
        self.backend.copy_bytes(HOST.address(chunk), address, chunk.nbytes)
        return True

    def mark(self) -> Event:
        return self.backend.record(self.backend.current_stream())

    def _strides(self, shape: Shape) -> Shape:
        return dense_strides(shape, self.dtype.itemsize, self.axes)

    def _device_chunk(self, chunk: Array) -> Native:
        # One block serves all chunks, since the stream uses it for one after another.
        if self._landing is None:
            self._landing = self.backend.allocate(chunk.nbytes, "device")
        elif self._landing.nbytes < chunk.nbytes:
            self.backend.finish(self.mark())
            self._landing = self.backend.allocate(chunk.nbytes, "device")
        strides = self._strides(chunk.shape)
        return self.backend.restride(self._landing, chunk.shape, self.dtype, strides)


@contextmanager
def _open_link(view: View, dtype: DType, axes: Sequence[int]) -> Iterator[_Link]:
    backend = asynchronous(view.backend)
    with on_device(backend, view):
        link = _Link(backend, dtype, axes)
        try:
            yield link
        finally:
            backend.finish(link.mark())


@contextmanager
def _host_blocks(link: _Link, nbytes: int) -> Iterator[list[Array]]:
    ring, is_small = ring_of(link.backend), nbytes <= DIRECT_BYTES
    with nullcontext() if is_small else ring.lock:
        blocks = [np.empty(nbytes, np.uint8)] if is_small else ring.borrow(nbytes)
        try:
            yield blocks
        finally:  # before the blocks are freed, or lent to another transfer
            link.backend.finish(link.mark())


def _goes_direct(link: _Link, host: Array, device: Native, pageable: bool = False) -> bool:
    if not (link.fits(host) and link.fits(device)):
        return False
    return pageable or host.nbytes <= DIRECT_BYTES or link.backend.is_pinned(HOST.address(host))


def upload(target: View, source: Array | Deferred, rules: int) -> bool:
    """Copy host data to a device array of the same shape, and say whether it obeys `rules`."""
    array = target.array
    wire = array.dtype
    if isinstance(source, Deferred):
        axes = axes_of(source.order, array.ndim)
    else:
        axes = axes_by_stride(source.strides)
        if source.itemsize < wire.itemsize and source.dtype in target.backend.dtypes:
            wire = source.dtype if np.can_cast(source.dtype, wire) else wire
        rules = applicable(rules, source.dtype, wire)
    with _open_link(target, wire, axes) as link:
        pageable = link.backend.reads_pageable
        if not isinstance(source, Deferred) and _goes_direct(link, source, array, pageable):
            link.send(array, source)
            return not rules or scan_host(source, rules)
        with _host_blocks(link, array.size * wire.itemsize) as blocks:
            sent: deque[Event] = deque()
            for turn, region in enumerate(slabs(array.shape, axes, BLOCK_BYTES // wire.itemsize)):
                if len(sent) == len(blocks):
                    link.backend.finish(sent.popleft())
                into = array[*region, ...]
                chunk = link.host_chunk(blocks[turn % len(blocks)], into.shape)
                if isinstance(source, Deferred):
                    obeyed = source[region].write(chunk, rules)
                else:
                    obeyed = copy_host(chunk, source[*region, ...], rules)
                if not obeyed:
                    return False
                link.send(into, chunk)
                sent.append(link.mark())
    return True


def download(target: Array, source: View, rules: int) -> bool:
    """Copy a device array to host memory of the same shape, and say whether it obeys `rules`."""
    array = source.array
    narrows = target.itemsize < array.itemsize and target.dtype in source.backend.dtypes
    wire = target.dtype if narrows else array.dtype
    rules = applicable(rules, array.dtype, target.dtype)
    device_rules, host_rules = (rules, 0) if narrows else (0, rules)  # check where the cast happens
    axes = axes_by_stride(target.strides)
    with _open_link(source, wire, axes) as link:
        if _goes_direct(link, target, array):
            link.receive(target, array, 0)
            link.backend.finish(link.mark())
            return not rules or scan_host(target, rules)
        with _host_blocks(link, array.size * wire.itemsize) as blocks:
            arriving: deque[tuple[Event, Array, Array]] = deque()

            def unload() -> bool:
                event, into, chunk = arriving.popleft()
                link.backend.finish(event)
                return copy_host(into, chunk, host_rules)

            for turn, region in enumerate(slabs(array.shape, axes, BLOCK_BYTES // wire.itemsize)):
                if len(arriving) == len(blocks) and not unload():
                    return False
                into = target[*region, ...]
                chunk = link.host_chunk(blocks[turn % len(blocks)], into.shape)
                if not link.receive(chunk, array[*region, ...], device_rules):
                    return False
                arriving.append((link.mark(), into, chunk))
            return all(unload() for _ in range(len(arriving)))


def relay(target: View, source: View, rules: int) -> bool:
    """Copy between two devices, through one block of host memory at a time."""
    shape, dtype = source.array.shape, source.array.dtype
    axes = axes_by_stride(source.array.strides)
    block = np.empty(min(source.array.nbytes, BLOCK_BYTES), np.uint8)
    for region in slabs(shape, axes, BLOCK_BYTES // dtype.itemsize):
        part = source.derive(source.array[*region, ...])
        strides = dense_strides(part.array.shape, dtype.itemsize, axes)
        chunk = np.ndarray(part.array.shape, dtype, block, 0, strides)
        download(chunk, part, 0)
        if not upload(target.derive(target.array[*region, ...]), chunk, rules):
            return False
    return True


def map_to_host(view: View) -> View:
    """View shared or pinned memory from the host, once the work queued on it is done."""
    array = view.array
    with _open_link(view, array.dtype, ()):
        values = HOST.array_at(view.address, array.shape, array.dtype, array.strides, view)
    values.flags.writeable = not view.readonly
    return host_view(values, view.owner)
