"""Sharing tiles among threads. NumPy releases the GIL while it copies one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")

_DEFAULT_LIMIT = 16  # beyond this, threads queue for the GIL and for memory
_BYTES_PER_THREAD = 1 << 20  # less work than this does not repay waking a thread
_RUNS_PER_THREAD = 4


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


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and many never need it

    return ThreadPoolExecutor(helpers, thread_name_prefix="mlarray")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share_out(work: Callable[[Iterator[T]], bool], tiles: Sequence[T], nbytes: int) -> bool:
    """Call `work` once per thread with its share of `tiles`; say whether all returned True.

    A False, an error or Ctrl-C stops every thread after its current tile. No thread is still
    working when this returns.
    """
    worthwhile = min(len(tiles), nbytes // _BYTES_PER_THREAD)
    if worthwhile < 2 or (available := thread_count()) < 2:
        return work(iter(tiles))
    threads = min(worthwhile, available)
    # Long runs keep threads off each other's fresh pages; several each even out the load.
    length = -(-len(tiles) // (threads * _RUNS_PER_THREAD))
    starts = iter(range(0, len(tiles), length))
    stopped = False

    def share() -> Iterator[T]:
        for start in starts:
            for tile in tiles[start : start + length]:
                if stopped:
                    return
                yield tile

    def run() -> bool:
        nonlocal stopped
        succeeded = False
        try:
            succeeded = work(share())
        finally:
            if not succeeded:
                stopped = True
        return succeeded

    helpers = []
    try:
        with suppress(RuntimeError):  # at exit no thread can start, and the caller does it all
            for _ in range(threads - 1):
                helpers.append(_pool(available - 1).submit(copy_context().run, run))
        return run() and all(helper.cancel() or helper.result() for helper in helpers)
    finally:
        stopped = True
        for helper in helpers:
            if not helper.cancel():
                helper.result()
