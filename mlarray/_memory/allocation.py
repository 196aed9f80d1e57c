"""Keeping the streams that touch a block of device memory in order."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from mlarray._backends.base import AsyncBackend, Native, Stream
from mlarray._memory import reaper

_MAX_PEERS = 8
_SEVERAL = object()
_lock = threading.RLock()  # for all allocations: only work across streams takes it
_streams_of: dict[int, tuple[list[Stream], ...]] = {}
"""Each ledger's streams. In a garbage cycle, they could else be destroyed before it uses them."""


class Allocation:
    """A block of device memory, shared by its views.

    Most blocks are ours and only ever meet the stream that allocated them, which also frees them.
    Such a block needs no ordering. Any other gets a `_Ledger` of its streams.

    Parameters
    ----------
    array : native array
        Keeps the memory alive.
    stream : stream
        For our own memory, the stream that allocated it. For `foreign` memory, the producer's.
    """

    __slots__ = ("_is_lent", "_ledger", "_origin", "settled_on")

    def __init__(
        self, backend: AsyncBackend, array: Native, stream: Stream, foreign: bool = False
    ) -> None:
        self._origin = backend, array, stream, foreign
        self._ledger: _Ledger | None = None
        self._is_lent = False
        self.settled_on = _SEVERAL if foreign else stream
        """Work on this stream may skip `acquire` and `release`."""

    def acquire(self, stream: Stream) -> None:
        """Make the work about to be queued on `stream` wait for all earlier use."""
        self._update(_Ledger.acquire, stream)

    def release(self, stream: Stream) -> None:
        """Note that our work is queued, and keep other libraries from running ahead of it."""
        self._update(_Ledger.release, stream)

    def share(self, stream: Stream | None) -> None:
        """Note that another library will use the memory on `stream`; None if that is unknown."""
        if stream is self.settled_on and self._ledger is None:
            self._is_lent = True  # on its own stream, which matters only once there is another
            if self._ledger is None:  # still, whatever other threads do
                return
        self._update(_Ledger.share, stream)

    def follow(self, current_stream: Callable[[], Stream]) -> None:
        """Note that another library will use the memory on whichever stream it has current."""
        self._update(_Ledger.follow, current_stream)

    def keep_for_export(self, stream: Stream) -> Stream:
        """Return a stream that follows the work on `stream` so far, and lives as long as we do."""
        return self._update(_Ledger.keep_for_export, stream)

    def _update(self, change: Callable[["_Ledger", Any], Any], argument: Any) -> Any:
        with _lock:
            self.settled_on = _SEVERAL
            if (ledger := self._ledger) is None:
                ledger = self._ledger = _Ledger(*self._origin)
                if self._is_lent:
                    ledger.share(ledger.home)
            result = change(ledger, argument)
            pending = ledger.pending
            if len(pending) == 1 and ledger.peers in ([], pending) and ledger.follows is None:
                self.settled_on = pending[0]
            return result


class _Ledger:
    """The streams that use one block. When it goes, it holds the block until they are done."""

    __slots__ = ("array", "backend", "follows", "home", "named", "peers", "pending", "untracked")

    def __init__(self, backend: AsyncBackend, array: Native, stream: Stream, foreign: bool) -> None:
        self.backend, self.array = backend, array
        self.home = None if foreign else stream
        # Streams whose queued work, taken together, covers all of ours on this memory.
        self.pending: list[Stream] = [] if foreign else [stream]
        # Streams on which other libraries may use this memory at any time.
        self.peers: list[Stream] = [stream] if foreign else []
        # Streams whose handles other libraries hold.
        self.named: list[Stream] = []
        self.follows: Callable[[], Stream] | None = None
        self.untracked = False
        _streams_of[id(self)] = self.pending, self.peers
        if foreign:
            reaper.start()

    def acquire(self, stream: Stream) -> None:
        unordered = [other for other in self.pending if not self._order(other, stream)]
        for peer in self._peers_now():
            if peer not in self.pending:
                self._order(peer, stream)
        self.pending[:] = [stream, *unordered]

    def release(self, stream: Stream) -> None:
        if stream not in self.pending:  # another thread acquired the memory meanwhile
            self.pending.append(stream)
        for peer in self._peers_now():
            self._order(stream, peer)

    def share(self, stream: Stream | None) -> None:
        if stream is None:
            self.untracked = True
            reaper.start()
        elif stream not in self.peers:
            self.peers.append(stream)
            if len(self.peers) > _MAX_PEERS:
                # Keep the first stream: for foreign memory it is the producer's.
                self.pending.append(self.peers.pop(1))

    def follow(self, current_stream: Callable[[], Stream]) -> None:
        self.follows = current_stream
        self.share(current_stream())

    def keep_for_export(self, stream: Stream) -> Stream:
        self.share(stream)
        if stream in self.named:
            return stream
        if len(self.named) < _MAX_PEERS:
            self.named.append(stream)
            return stream
        # Keeping more would leak streams in a loop that makes a new one for each turn.
        self.share(self.backend.default_stream)
        self._order(stream, self.backend.default_stream)
        return self.backend.default_stream

    def _peers_now(self) -> list[Stream]:
        # A followed stream is not kept: its library orders it with the next, and may destroy it.
        if self.follows is None or (current := self.follows()) in self.peers:
            return self.peers
        return [*self.peers, current]

    def _order(self, first: Stream, then: Stream) -> bool:
        """Make `then` wait for `first`, unless that would spoil the capture of a graph."""
        if first is then or first == then:
            return True
        backend = self.backend
        if backend.is_capturing(then) or backend.is_capturing(first):
            return False
        backend.wait(then, backend.record(first))
        return True

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        backend, home = self.backend, self.home
        if backend.forked or is_finalizing():
            return
        del _streams_of[id(self)]
        if self.untracked:
            reaper.hold(self.array, backend, None)
            return
        users = self.pending + [peer for peer in self._peers_now() if peer not in self.pending]
        if users == [home]:
            return
        saved = backend.enter()[1]
        try:
            if home is not None:
                # The block is freed on its home stream, and can be reused there at once.
                for stream in users:
                    self._order(stream, home)
            elif busy := [s for s in users if not (backend.is_capturing(s) or backend.is_idle(s))]:
                # Its library would recycle the block under the kernels.
                reaper.hold(self.array, backend, [backend.record(stream) for stream in busy])
        finally:
            backend.leave(saved)
