"""Recording copies for `trace_copies`."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple

from mlarray._backends.base import Backend
from mlarray._core.device import Device
from mlarray._memory.view import View

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Copy(NamedTuple):
    """One copy: the bytes written, between which devices, why, how long, and for which line."""

    nbytes: int
    source: Device
    target: Device
    reason: str
    seconds: float
    filename: str
    lineno: int


class CopyTrace(list[Copy]):
    """The copies made inside `trace_copies`, in order. It prints as a table."""

    @property
    def nbytes(self) -> int:
        """The bytes written by all of them."""
        return sum(copy.nbytes for copy in self)

    def __repr__(self) -> str:
        if not self:
            return "no copies"
        rows = [("bytes", "ms", "from", "to", "reason", "line")]
        for copy in self:
            line = f"{os.path.basename(copy.filename)}:{copy.lineno}"
            figures = f"{copy.nbytes:,}", f"{copy.seconds * 1e3:.3f}"
            rows.append((*figures, str(copy.source), str(copy.target), copy.reason, line))
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join(
            "  ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(row, ">><<<<", widths)
            ).rstrip()
            for row in rows
        )


active: ContextVar[tuple[CopyTrace, ...]] = ContextVar("mlarray_traces", default=())


@contextmanager
def trace_copies() -> Iterator[CopyTrace]:
    """List each copy that mlarray makes inside a ``with`` block, in this thread or asyncio task.

    Each entry has `nbytes`, `source`, `target`, `reason`, `seconds`, `filename` and `lineno`.
    A traced copy on a device blocks until it is done, so that its time is real.

    Examples
    --------
    >>> import numpy as np, mlarray as ml
    >>> with ml.trace_copies() as copies:
    ...     x = ml.MLArray(np.ones((4, 2)), dtype="float32", order="F", device="cpu")
    >>> [(copy.nbytes, copy.reason) for copy in copies]
    [(32, 'float64 to float32, to F order')]
    """
    copies = CopyTrace()
    token = active.set((*active.get(), copies))
    try:
        yield copies
    finally:
        active.reset(token)


def start() -> float | None:
    """Return the time at which a copy begins, or None if nobody is tracing."""
    return time.perf_counter() if active.get() else None


def record(source: Backend, target: View, reason: str, started: float | None) -> None:
    """Add a copy to the active traces. `started` is what `start` returned."""
    if started is None:
        return
    if not target.backend.is_host:
        target.backend.device.synchronize()
    seconds = time.perf_counter() - started
    frame: FrameType = sys._getframe()
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame = frame.f_back
    devices = source.device, target.backend.device
    copy = Copy(
        target.array.nbytes, *devices, reason, seconds, frame.f_code.co_filename, frame.f_lineno
    )
    for copies in active.get():
        copies.append(copy)
