"""Running tasks on a thread, one ahead of the caller."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from itertools import repeat
from typing import NoReturn, TypeVar

T = TypeVar("T")

_THREAD_NAME = "mlarray-batches"


def one_ahead(tasks: Iterator[Callable[[], T]]) -> Iterator[T]:
    """Yield each task's result while the next task runs. Closing the iterator ends the thread.

    `tasks` itself advances on the caller's thread, to which a file or a stream may be tied.
    """
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    is_finalizing = sys.is_finalizing  # by then, this module's names may be gone
    process = os.getpid()
    worker = ThreadPoolExecutor(1, thread_name_prefix=_THREAD_NAME)
    queued = []
    try:
        for task in _failing_in_turn(tasks):
            queued.append(worker.submit(copy_context().run, task))
            del task
            if len(queued) > 1:
                yield queued.pop(0).result()
                _check_process(process)
        if queued:
            yield queued.pop().result()
    finally:
        queued.clear()
        if not is_finalizing() and os.getpid() == process:  # else the thread is gone
            # The garbage collector may close us on the worker, which cannot wait for itself.
            waits = not threading.current_thread().name.startswith(_THREAD_NAME)
            worker.shutdown(waits, cancel_futures=True)


def wholly_ahead(tasks: Iterator[Callable[[], T]]) -> Iterator[T]:
    """Like `one_ahead`, but advance `tasks` on the thread as well. No result may be None."""

    def take_and_run() -> T | None:
        task = next(tasks, None)
        return None if task is None else task()

    for result in one_ahead(repeat(take_and_run)):
        if result is None:
            return
        yield result


def _failing_in_turn(tasks: Iterator[Callable[[], T]]) -> Iterator[Callable[[], T]]:
    """Hold back an error in reading until what was read before it has been used."""
    try:
        yield from tasks
    except Exception as error:
        yield partial(_fail, error)


def _fail(error: Exception) -> NoReturn:
    raise error


def _check_process(process: int) -> None:
    if os.getpid() != process:
        raise RuntimeError(
            "A forked process cannot continue its parent's loop over batches. "
            "Start a new loop in this process."
        )
