"""Keeping the streams that touch a block of device memory in order."""

import atexit
import sys
import threading
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

from mlarray._backends.base import AsyncBackend, Event, Native, Stream

_MAX_PEERS = 8


class Allocation:
    """A block of device memory, shared by its views, and the streams that use it.

    Parameters
    ----------
    array : native array
        Keeps the memory alive.
    stream : stream
        For our own memory, the stream that allocated it and will free it. For `foreign`
        memory, the producer's.
    """

    __slots__ = ("_home", "_lock", "_peers", "_pending", "_untracked", "array", "backend")

    def __init__(
        self, backend: AsyncBackend, array: Native, stream: Stream, *, foreign: bool = False
    ) -> None:
        self.backend = backend
        self.array = array
        self._home = None if foreign else stream
        # Streams whose queued work, taken together, covers all of ours on this memory.
        self._pending: list[Stream] = [] if foreign else [stream]
        # Streams on which other libraries may use this memory at any time.
        self._peers: list[Stream] = [stream] if foreign else []
        self._untracked = False
        self._lock = threading.Lock()

    def acquire(self, stream: Stream) -> None:
        """Make the work about to be queued on `stream` wait for all earlier use."""
        if self._home is None:
            _reaper()  # started here because __del__ cannot safely start a thread
        with self._lock:
            for other in self._pending + self._peers:
                self._order(other, stream)
            self._pending = [stream]

    def release(self, stream: Stream) -> None:
        """Note that our work is queued, and keep other libraries from running ahead of it."""
        with self._lock:
            if stream not in self._pending:  # another thread acquired the memory meanwhile
                self._pending.append(stream)
            for peer in self._peers:
                self._order(stream, peer)

    def share(self, stream: Stream | None) -> None:
        """Note that another library will use the memory on `stream`; None if that is unknown."""
        with self._lock:
            if stream is None:
                self._untracked = True
            elif stream not in self._peers:
                self._peers.append(stream)
                if len(self._peers) > _MAX_PEERS:  # the first, maybe the producer's, stays
                    self._pending.append(self._peers.pop(1))

    def _order(self, first: Stream, then: Stream) -> None:
        if first != then:
            self.backend.wait(then, self.backend.record(first))

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        backend, home = self.backend, self._home
        users = [stream for stream in self._pending + self._peers if stream != home]
        if not (self._untracked or (users and self._pending)) or backend.forked or is_finalizing():
            return
        with backend.activate():
            if self._untracked:
                backend.synchronize()
            elif home is not None:
                # The block is freed on its home stream, and can be reused there at once.
                for stream in users:
                    self._order(stream, home)
            elif busy := [stream for stream in self._pending if not backend.is_idle(stream)]:
                # Its library would recycle the block under our kernels.
                _reaper().put((backend, [backend.record(stream) for stream in busy], self.array))


@cache
def _reaper() -> "SimpleQueue[tuple[AsyncBackend, list[Event], Native] | None]":
    """Start the thread that holds foreign arrays until their events complete."""
    held: SimpleQueue[tuple[AsyncBackend, list[Event], Native] | None] = SimpleQueue()

    def reap() -> None:
        while item := held.get():
            # A failed kernel is reported to its own caller, and must not end this thread.
            with suppress(Exception):
                for event in item[1]:
                    item[0].finish(event)
            del item

    def stop() -> None:
        held.put(None)
        thread.join()

    thread = threading.Thread(target=reap, name="mlarray-reaper", daemon=True)
    thread.start()
    atexit.register(stop)  # a thread killed inside a device runtime can abort the process
    return held
