"""The pinned memory through which large transfers pass, a lane for each thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from mlarray._backends.base import AsyncBackend, Event, Stream
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array

MAX_LANES = 16


class Slot:
    """A block of pinned memory, and the event after which the wire is done with it."""

    def __init__(self, backend: AsyncBackend, nbytes: int) -> None:
        block = backend.allocate(nbytes, "pinned")
        self.address = backend.address(block)
        self.memory: Array = HOST.from_pointer(self.address, nbytes, block)
        self._backend = backend
        self._event: Event = None
        self._is_busy = False

    def mark(self, stream: Stream) -> None:
        """Note that the work queued on `stream` so far uses this slot."""
        # Making an event would be one more call that releases the GIL.
        self._event = self._backend.record(stream, reuse=self._event)
        self._is_busy = True

    def wait(self) -> None:
        if self._is_busy:
            self._backend.finish(self._event)
            self._is_busy = False


class Lane:
    """Two slots that take turns, so that one is on the wire while the host works on the other."""

    def __init__(self, backend: AsyncBackend) -> None:
        self._backend = backend
        self.slots: list[Slot] = []

    def slot(self, turn: int, nbytes: int) -> Slot:
        """Return the slot for a transfer's `turn`, once it is free. Pinning is slow, so is late."""
        if turn % 2 == len(self.slots):
            self.slots.append(Slot(self._backend, nbytes))
        slot = self.slots[turn % 2]
        slot.wait()
        return slot


class Lanes:
    """One device's lanes, which all transfers share."""

    def __init__(self, backend: AsyncBackend) -> None:
        self._backend = backend
        self._idle: list[Lane] = []
        self._vacancies = threading.Semaphore(MAX_LANES)

    @contextmanager
    def borrow(self, stream: Stream) -> Iterator[Lane]:
        """Lend a lane for work on `stream`, and wait for that work when it comes back."""
        with self._vacancies:
            try:
                lane = self._idle.pop()
            except IndexError:
                lane = Lane(self._backend)
            try:
                yield lane
            except BaseException:
                self._backend.drain(stream)  # a copy may be queued that no slot has marked
                raise
            finally:
                for slot in lane.slots:
                    slot.wait()
                if lane.slots:  # one that found no work would be lent ahead of those with memory
                    self._idle.append(lane)

    def release(self) -> None:
        """Unpin the lanes that are not in use."""
        self._idle.clear()


lanes_of = cache(Lanes)
