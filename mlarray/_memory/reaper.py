"""The thread that holds dropped arrays until the device is done with them.

A destructor hands its array over, since it must not block.
"""

import atexit
import threading
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

from mlarray._backends.base import AsyncBackend, Event, Native

_held: SimpleQueue[tuple[Native, AsyncBackend, list[Event] | None] | None] = SimpleQueue()


def hold(array: Native, backend: AsyncBackend, events: list[Event] | None) -> None:
    """Keep `array` until `events` complete, or with None until the whole device is done."""
    _held.put((array, backend, events))


@cache
def start() -> None:
    """Start the thread ahead of need, which a destructor cannot safely do."""

    def stop() -> None:
        _held.put(None)
        thread.join()

    thread = threading.Thread(target=_reap, name="mlarray-reaper", daemon=True)
    thread.start()
    atexit.register(stop)  # a thread killed inside a device runtime can abort the process


def _reap() -> None:
    while item := _held.get():
        _, backend, events = item
        # A failed kernel is reported to its own caller, and must not end this thread.
        with suppress(Exception):
            if events is None:
                backend.device.synchronize()
            for event in events or ():
                backend.finish(event)
        del item, _
