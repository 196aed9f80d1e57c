"""The CUDA backend's streams and events."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cupy
from cupy.cuda import runtime

from mlarray._backends.base import AsyncBackend, Event, Stream
from mlarray._core.device import Device

LEGACY = cupy.cuda.Stream.null
LAST_DEFAULT_HANDLE = runtime.streamPerThread
"""The null, legacy and per-thread handles are 0, 1 and 2."""
_BESIDE_A_CAPTURE = 906  # cudaErrorStreamCaptureImplicit, which the legacy stream gives


class StreamHandle:
    """A stream handle, and the object that promises to keep it alive."""

    def __init__(self, handle: int, keeper: object) -> None:
        self.handle, self.keeper = handle, keeper

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


# CuPy can be set to read the null handle as the per-thread stream, but never this one.
NAMED_LEGACY = cupy.cuda.Stream.from_external(StreamHandle(runtime.streamLegacy, None))


class CudaStreams(AsyncBackend):
    default_stream = LEGACY

    def __init__(self, index: int) -> None:
        self.device = Device(f"cuda:{index}")
        self._index = index

    def synchronize(self) -> None:
        runtime.deviceSynchronize()

    def current_stream(self) -> Stream:
        # The per-thread handle names a different stream in each thread, so we work on the
        # legacy default stream instead, which is ordered with all of them.
        stream = cupy.cuda.get_current_stream(self._index)
        return stream if stream.ptr > LAST_DEFAULT_HANDLE else LEGACY

    @contextmanager
    def using_stream(self, stream: Stream) -> Iterator[None]:
        previous = cupy.cuda.get_current_stream(self._index)
        (stream if stream.ptr else NAMED_LEGACY).use()  # `with` would undo a caller's own use()
        try:
            yield
        finally:
            previous.use()

    @cached_property
    def _side_stream(self) -> Stream:
        """Only one, since pools reuse a block soonest on the stream that freed it."""
        return cupy.cuda.Stream(non_blocking=True)

    def side_stream(self) -> Any:
        return self.using_stream(self._side_stream)

    def stream_at(self, named: Any, exporter: object, address: int = 0) -> Stream:
        # None promises that no work is pending, but Numba and torch say so regardless.
        if named is None or named <= LAST_DEFAULT_HANDLE:
            return LEGACY
        if named == (current := self.current_stream()).ptr:
            return current
        return cupy.cuda.Stream.from_external(StreamHandle(named, exporter))

    def stream_name(self, stream: Stream) -> Any:
        return stream.ptr or runtime.streamLegacy

    def consumer_stream(self, stream: Any) -> Stream | None:
        if stream is None or 0 <= stream <= LAST_DEFAULT_HANDLE:
            return LEGACY
        # Any other handle may be destroyed as soon as the export returns.
        current = self.current_stream()
        return current if stream == current.ptr else None

    def record(self, stream: Stream, *, timed: bool = False, reuse: Event = None) -> Event:
        return stream.record(reuse or cupy.cuda.Event(disable_timing=not timed))

    def wait(self, stream: Stream, event: Event) -> None:
        stream.wait_event(event)

    def finish(self, event: Event) -> None:
        event.synchronize()

    def drain(self, stream: Stream) -> None:
        stream.synchronize()

    def is_idle(self, stream: Stream) -> bool:
        return bool(stream.done)

    def is_capturing(self, stream: Stream) -> bool:
        try:
            return bool(stream.is_capturing())
        except runtime.CUDARuntimeError as error:
            if error.status != _BESIDE_A_CAPTURE:
                raise
            return True
        except RuntimeError:  # CuPy's report of a capture that has already failed
            return True

    def elapsed(self, start: Event, end: Event) -> float:
        return float(cupy.cuda.get_elapsed_time(start, end)) * 1e-3
