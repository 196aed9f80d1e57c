"""Sharing tiles among threads. NumPy releases the GIL while it copies one."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")

_DEFAULT_LIMIT = 16  # threads take turns at the GIL between tiles, so cannot scale without end
_BYTES_PER_THREAD = 1 << 20  # less work than this does not repay waking a thread
_SCRATCH_BYTES = 2_000_000
_is_shared = ContextVar("mlarray_shared_out", default=False)


def thread_count() -> int:
    """Return how many threads a large copy uses, the caller's included."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if setting := os.environ.get("MLARRAY_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"MLARRAY_NUM_THREADS is {setting!r}. Set it to a positive integer.")
        return int(setting)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(outermost) if outermost.isdecimal() else 0
    return min(cpus, limit or _DEFAULT_LIMIT)


def threads_for(nbytes: int) -> int:
    """Return how many threads `share_out` uses for `nbytes` of work."""
    if nbytes < 2 * _BYTES_PER_THREAD or _is_shared.get():
        return 1
    return min(thread_count(), nbytes // _BYTES_PER_THREAD)


def coarsening(threads: int) -> int:
    """Return how much larger than its cache would like a tile should be, among `threads`.

    Each call that releases the GIL costs many threads about 20 us in series.
    """
    return min(4, max(1, threads // 4))


def scratch_bytes(result_bytes: int, threads: int) -> int:
    """Return the temporary memory that each of `threads` may use while it makes a result."""
    return min(_SCRATCH_BYTES, result_bytes // 4 // threads)


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and many never need it

    return ThreadPoolExecutor(helpers, thread_name_prefix="mlarray")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share_out(
    work: Callable[[Iterator[T]], bool], tiles: Sequence[T], nbytes: int = 0, threads: int = 0
) -> bool:
    """Call `work` once per thread with its share of `tiles`; say whether all returned True.

    The threads are as many as `nbytes` of work repays, unless their number is given. Work that is
    already shared out is not shared again. A False, an error or Ctrl-C stops every thread after
    its current tile. No thread is still working when this returns.
    """
    worthwhile = min(len(tiles), threads or nbytes // _BYTES_PER_THREAD)
    if worthwhile < 2 or _is_shared.get() or (available := thread_count()) < 2:
        return work(iter(tiles))
    threads = min(worthwhile, available)
    # One long run each keeps threads off each other's fresh pages. Whoever finishes early takes
    # from the far end of the longest that remains.
    cuts = [len(tiles) * thread // threads for thread in range(threads + 1)]
    runs = [deque(tiles[start:stop]) for start, stop in pairwise(cuts)]
    stopped = False

    def share(own: deque[T]) -> Iterator[T]:
        while not stopped and any(runs):
            try:
                tile = own.popleft() if own else max(runs, key=len).pop()
            except IndexError:  # another thread took the last one
                continue
            yield tile

    def run(own: deque[T]) -> bool:
        nonlocal stopped
        succeeded = False
        _is_shared.set(True)
        try:
            succeeded = work(share(own))
        finally:
            if not succeeded:
                stopped = True
        return succeeded

    helpers = []
    try:
        with suppress(RuntimeError):  # at exit no thread can start, and the caller does it all
            for own in runs[1:]:
                helpers.append(_pool(available - 1).submit(copy_context().run, run, own))
        succeeded = copy_context().run(run, runs[0])
        return succeeded and all(helper.cancel() or helper.result() for helper in helpers)
    finally:
        stopped = True
        for helper in helpers:
            if not helper.cancel():
                helper.result()
