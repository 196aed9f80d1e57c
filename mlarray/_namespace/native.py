"""Handing the backend's own arrays to a kernel."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mlarray._array.buffer import Buffer
from mlarray._backends.base import AsyncBackend, Native, Stream
from mlarray._core.device import default_backend, using_device
from mlarray._interop.arrays.torch import current_stream_of
from mlarray._interop.protocols.interfaces import lend
from mlarray._memory.view import View, on_device
from mlarray._operations.copying import borrow
from mlarray._operations.dispatch import same_backend


@contextmanager
def native(
    *reads: Buffer | None, writes: Sequence[Buffer | None] = ()
) -> Iterator[tuple[Native, ...]]:
    """Give NumPy's, CuPy's or dpnp's own arrays over the same memory, inside a ``with`` block.

    There, the arrays' device is current and the default, and CuPy allocates from RMM. Work that
    the block queues follows all pending work on the arrays, and precedes all later use. That
    holds on CuPy's current stream, Numba's default stream and torch's current stream, which is
    Triton's. Nothing is copied, and the host does not wait.

    Parameters
    ----------
    *reads : MLArray, Buffer or None
        What the block only reads. NumPy and dpnp enforce that; CuPy has no read-only arrays.
    writes : list of MLArray, Buffer or None
        What the block may write to. A read-only array raises ValueError.

    Yields
    ------
    tuple
        An array for each of `reads` and then of `writes`, with its strides. None stays None.

    Examples
    --------
    >>> import mlarray as ml
    >>> x, squares = ml.arange(3), ml.zeros(3, dtype="int64")
    >>> with ml.native(x, writes=[squares]) as (values, out):
    ...     out[:] = values**2
    >>> squares.tolist()
    [0, 1, 4]
    """
    if not isinstance(writes, list | tuple):  # an array would be taken for a list of its rows
        raise TypeError(f"writes must be a list of arrays, not {type(writes).__name__}. Use [x].")
    given = [None if x is None else borrow(x, "An argument of native") for x in (*reads, *writes)]
    views = [view for view in given if view is not None]
    backend = views[0].backend if views else default_backend()
    for view in views:
        same_backend(backend, view)
    for view in filter(None, given[len(reads) :]):
        view.check_writable()
    with using_device(backend.device), on_device(backend, *views) as stream:
        arrays = tuple(
            None if view is None else _own_array(view, writable=place >= len(reads))
            for place, view in enumerate(given)
        )
        if backend.is_host or not backend.runs_cuda_source:
            yield arrays
            return
        for other in _launching_streams(backend):
            _order(backend, stream, other)
        try:
            yield arrays
        finally:
            for other in _launching_streams(backend):
                _order(backend, other, stream)


def _own_array(view: View, writable: bool) -> Native:
    """Return a new array object, which stays valid if it outlives the block."""
    array = view.array.view() if view.backend.is_host else lend(view)
    if not writable and view.backend.device.kind != "cuda":
        array.flags["W"] = False
    return array


def _launching_streams(backend: AsyncBackend) -> Iterator[Stream]:
    """Yield the streams on which the loaded libraries launch, whichever CuPy has current.

    Joining the default stream in every case would make independent streams take turns.
    """
    if "numba.cuda" in sys.modules:
        yield backend.default_stream
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        yield current_stream_of(backend)()


def _order(backend: AsyncBackend, first: Stream, then: Stream) -> None:
    if first != then and not (backend.is_capturing(first) or backend.is_capturing(then)):
        backend.wait(then, backend.record(first))
