"""Transfers between host and device.

A small transfer is one copy, straight from or to pageable memory. A large one is cut into chunks,
and each thread takes its share through a lane of pinned memory; the threads never meet, and one
stream serves them all. Only the narrower dtype crosses the link, and the device does the
reordering. Both directions have finished with host memory when they return.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlarray._backends.base import AsyncBackend, Native, Stream, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array, cast
from mlarray._convert.deferred import Deferred
from mlarray._convert.lanes import MAX_LANES, Lane, Slot, lanes_of
from mlarray._convert.threads import share_out, thread_count
from mlarray._convert.tiles import scan_host
from mlarray._core.dtypes import DType
from mlarray._core.layout import (
    Region,
    Shape,
    axes_by_stride,
    axes_of,
    dense_strides,
    is_dense,
    slabs,
)
from mlarray._core.rules import EXACT, FINITE, KEEP_INTEGERS, applicable
from mlarray._memory.view import View, host_view, on_device

BLOCK_BYTES = 5 << 20
"""The size of a slot. Smaller ones take more calls, each of which waits its turn at the GIL."""
DIRECT_BYTES = 4 << 20
"""Up to this size, a transfer is quicker without lanes. Each lane needs as much work."""

_PLAIN_UPLOAD_LANES = 8  # these fill the link; casting or touching new pages needs more
_HOST_CHECK_BYTES = 1 << 16  # checking less on the host is quicker than launching a kernel


class _Wire(NamedTuple):
    """Moves chunks of one dtype, laid out along `axes`, between host and device."""

    backend: AsyncBackend
    stream: Stream
    dtype: DType
    axes: Sequence[int]

    def fits(self, array: Native) -> bool:
        """Say whether `array` is laid out as chunks are."""
        return array.dtype == self.dtype and is_dense(
            array.shape, array.strides, array.itemsize, self.axes
        )

    def host_chunk(self, shape: Shape, memory: Array | None = None) -> Array:
        return np.ndarray(shape, self.dtype, memory, 0, self._strides(shape))

    def landing(self, array: Native, spare: Native = None) -> Native:
        """Return where `array`'s chunk lies on the device: itself, `spare` or new memory."""
        if self.fits(array):
            return array
        strides = self._strides(array.shape)
        if spare is not None:
            return self.backend.restride(spare, array.shape, self.dtype, strides)
        return self.backend.empty(array.shape, self.dtype, strides, "device")

    def send(self, target: Native, address: int, landing: Native) -> None:
        self._copy(self.backend.address(landing), address, landing.nbytes)
        if landing is not target:
            self.backend.convert(target, landing, 0)

    def receive(self, address: int, source: Native, landing: Native) -> None:
        if landing is not source:
            self.backend.convert(landing, source, 0)
        self._copy(address, self.backend.address(landing), landing.nbytes)

    def in_lanes(
        self, work: Callable[[Lane, Iterator["_Chunk"]], bool], array: Native, lanes: int
    ) -> bool:
        """Share the chunks of a device array among `lanes` threads; say whether all succeeded."""
        backend, stream, pool = self.backend, self.stream, lanes_of(self.backend)
        size = min(BLOCK_BYTES // self.dtype.itemsize, -(-array.size // lanes))
        regions = list(slabs(array.shape, self.axes, size))

        def run(share: Iterator[Region]) -> bool:
            spare = None  # one block serves a lane's chunks, which the stream takes in turn

            def chunks() -> Iterator[_Chunk]:
                nonlocal spare
                for region in share:
                    part = array[*region, ...]
                    if spare is None and not self.fits(part):
                        spare = backend.allocate(size * self.dtype.itemsize, "device")
                    yield _Chunk(region, part, self.landing(part, spare))

            with backend.activate(), backend.using_stream(stream), pool.borrow(stream) as lane:
                return work(lane, chunks())

        return share_out(run, regions, threads=lanes)

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        if not self.backend.copy_bytes(target, source, nbytes, self.stream):
            raise RuntimeError(f"{self.backend.device} refused a copy of {nbytes:,} bytes.")

    def _strides(self, shape: Shape) -> Shape:
        return dense_strides(shape, self.dtype.itemsize, self.axes)


class _Chunk(NamedTuple):
    region: Region
    part: Native
    """The device array's elements in that region."""
    landing: Native


def _lane_count(nbytes: int, most: int) -> int:
    return min(most, thread_count(), -(-nbytes // max(DIRECT_BYTES, 1)))


def _goes_whole(backend: AsyncBackend, host: Array, device: Native, at_any_size: bool) -> bool:
    """Say whether one copy of bytes between the caller's arrays is right, and the quickest."""
    ours, theirs = host.flags, device.flags
    alike = (ours.c_contiguous and theirs.c_contiguous) or (ours.fnc and theirs.f_contiguous)
    if host.dtype != device.dtype or not alike:
        return False
    return at_any_size or host.nbytes <= DIRECT_BYTES or backend.is_pinned(HOST.address(host))


def _checks_quickly(backend: AsyncBackend, array: Native) -> bool:
    return backend.runs_cuda_source and array.nbytes > _HOST_CHECK_BYTES


def upload(target: View, source: Array | Deferred, rules: int) -> bool:
    """Copy host data to a device array of the same shape, and say whether it obeys `rules`."""
    backend, array = asynchronous(target.backend), target.array
    # An exact cast to floats leaves NaN and infinity as they were, for the device to find.
    defers = rules & EXACT and array.dtype.kind == "f" and _checks_quickly(backend, array)
    if rules and isinstance(source, np.ndarray):
        rules = applicable(rules, source.dtype, array.dtype)
    later = rules & FINITE if defers else 0
    with on_device(backend, target) as stream:
        obeyed = _send(backend, stream, array, source, rules & ~later)
        return obeyed and (not later or backend.obeys(array, array.dtype, later))


def _send(
    backend: AsyncBackend, stream: Stream, array: Native, source: Array | Deferred, rules: int
) -> bool:
    dtype, nbytes, most = array.dtype, array.nbytes, MAX_LANES
    if not isinstance(source, np.ndarray):
        axes = axes_of(source.order, array.ndim)
    elif source.dtype.kind == "b":
        # NumPy takes any byte but 0 for true, and devices only 1. Casting the bytes mends that.
        dtype, axes, source = source.dtype, axes_by_stride(source.strides), source.view(np.uint8)
    elif _goes_whole(backend, source, array, backend.reads_pageable) and backend.copy_bytes(
        backend.address(array), HOST.address(source), nbytes, stream
    ):
        try:
            return not rules or scan_host(source, rules)
        finally:
            backend.drain(stream)
    else:
        axes, nbytes = axes_by_stride(source.strides), source.nbytes
        widens = source.itemsize < dtype.itemsize and np.can_cast(source.dtype, dtype)
        if widens and source.dtype in backend.dtypes and not rules & KEEP_INTEGERS:
            dtype = source.dtype
        if dtype == source.dtype and not rules:
            most = _PLAIN_UPLOAD_LANES
    wire = _Wire(backend, stream, dtype, axes)

    def fill(chunk: Array, region: Region) -> bool:
        if isinstance(source, np.ndarray):
            return cast(chunk, source[*region, ...], rules)
        obeyed = source[region].write(chunk, rules)
        if chunk.dtype.kind == "b":
            np.not_equal(chunk.view(np.uint8), 0, out=chunk)
        return obeyed

    if nbytes <= DIRECT_BYTES:
        chunk = wire.host_chunk(array.shape)
        if not fill(chunk, (slice(None),) * array.ndim):
            return False
        landing = wire.landing(array)
        try:
            wire.send(array, HOST.address(chunk), landing)
        finally:
            backend.drain(stream)  # before the chunk and the landing are freed
        return True

    def work(lane: Lane, chunks: Iterator[_Chunk]) -> bool:
        for turn, (region, part, landing) in enumerate(chunks):
            slot = lane.slot(turn, BLOCK_BYTES)
            if not fill(wire.host_chunk(part.shape, slot.memory), region):
                return False
            wire.send(part, slot.address, landing)
            slot.mark(stream)
        return True

    return wire.in_lanes(work, array, _lane_count(nbytes, most))


def download(target: Array, source: View, rules: int) -> bool:
    """Copy a device array to host memory of the same shape, and say whether it obeys `rules`."""
    backend, array = asynchronous(source.backend), source.array
    narrows = target.itemsize < array.itemsize and target.dtype in backend.dtypes
    rules = rules and applicable(rules, array.dtype, target.dtype)
    with on_device(backend, source) as stream:
        if rules and (narrows or _checks_quickly(backend, array)):
            if not backend.obeys(array, target.dtype, rules):
                return False
            rules = 0
        if _goes_whole(backend, target, array, False) and backend.copy_bytes(
            HOST.address(target), backend.address(array), array.nbytes, stream
        ):
            backend.drain(stream)
            return not rules or scan_host(target, rules)
        dtype = target.dtype if narrows else array.dtype
        wire = _Wire(backend, stream, dtype, axes_by_stride(target.strides))
        return _receive(wire, target, array, rules)


def _receive(wire: _Wire, target: Array, array: Native, rules: int) -> bool:
    if target.nbytes <= DIRECT_BYTES:
        chunk, landing = wire.host_chunk(array.shape), wire.landing(array)
        try:
            wire.receive(HOST.address(chunk), array, landing)
        finally:
            wire.backend.drain(wire.stream)
        return cast(target, chunk, rules)

    def unload(slot: Slot, region: Region) -> bool:
        # This is where the result's pages are first touched, which is what limits a download.
        into = target[*region, ...]
        slot.wait()
        return cast(into, wire.host_chunk(into.shape, slot.memory), rules)

    def work(lane: Lane, chunks: Iterator[_Chunk]) -> bool:
        arriving = None
        for turn, (region, part, landing) in enumerate(chunks):
            slot = lane.slot(turn, BLOCK_BYTES)
            wire.receive(slot.address, part, landing)
            slot.mark(wire.stream)
            if arriving is not None and not unload(*arriving):
                return False
            arriving = slot, region
        return arriving is None or unload(*arriving)

    return wire.in_lanes(work, array, _lane_count(target.nbytes, MAX_LANES))


def relay(target: View, source: View, rules: int) -> bool:
    """Copy between two devices, through one block of host memory at a time."""
    shape, dtype = source.array.shape, source.array.dtype
    axes = axes_by_stride(source.array.strides)
    block = np.empty(min(source.array.nbytes, MAX_LANES * BLOCK_BYTES), np.uint8)
    for region in slabs(shape, axes, block.size // dtype.itemsize):
        part = source.derive(source.array[*region, ...])
        strides = dense_strides(part.array.shape, dtype.itemsize, axes)
        chunk = np.ndarray(part.array.shape, dtype, block, 0, strides)
        download(chunk, part, 0)
        if not upload(target.derive(target.array[*region, ...]), chunk, rules):
            return False
    return True


def map_to_host(view: View) -> View:
    """View shared or pinned memory from the host, once the work queued on it is done."""
    backend, array = asynchronous(view.backend), view.array
    with on_device(backend, view) as stream:
        backend.drain(stream)
    values = HOST.array_at(view.address, array.shape, array.dtype, array.strides, view)
    values.flags.writeable = not view.readonly
    return host_view(values, view.owner)
