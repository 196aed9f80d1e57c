"""Queues of work that run only when something waits for them."""

import gc
import threading
from collections import Counter, deque
from typing import NamedTuple

lock = threading.RLock()
counts = Counter()
skipping = False

_BACKLOG = 2000  # a real queue is finite too
_POLLS = 20  # work that is asked after so many times has had the time to finish
_busy = {}  # queues with work, of which the last to get some is the first to run


class Point(NamedTuple):
    """The first `count` jobs of a queue."""

    queue: "Queue"
    count: int


class Queue:
    """One stream. A blocking stream names the `legacy` stream that it takes turns with."""

    def __init__(self, device, legacy=None):
        self.device, self.legacy = device, legacy
        self.jobs = deque()
        self.queued = self.finished = self.polls = 0
        self.capture = None

    def tail(self):
        return Point(self, self.queued)

    def _implied(self):
        return [
            other.tail() for other in list(_busy) if other is self.legacy or other.legacy is self
        ]

    def put(self, work=None, after=()):
        """Queue a function, and return the point at which it has run."""
        with lock:
            if self.capture is not None:
                self.capture.append(work)
            elif not skipping:
                self.jobs.append((work, [*after, *self._implied()]))
                self.queued += 1
                _busy[self] = _busy.pop(self, None)
                if len(self.jobs) > _BACKLOG:
                    run([Point(self, self.queued - _BACKLOG // 2)])
            return self.tail()

    def outstanding(self):
        """Return the points that synchronising this stream waits for."""
        return [self.tail(), *(point for point in self._implied() if point.queue.legacy is self)]


def everything(device):
    return [queue.tail() for queue in list(_busy) if queue.device == device]


def _pending(points):
    return [point for point in points if point.queue.finished < point.count]


def run(points):
    """Run the work up to these points, what that work waits for, and nothing else."""
    with lock:
        collecting = gc.isenabled()
        gc.disable()  # a finalizer would call the driver from the middle of a job
        try:
            goals = list(points)
            while goals:
                queue, count = goals[-1]
                if queue.finished >= count:
                    goals.pop()
                elif earlier := _pending(queue.jobs[0][1]):
                    goals += earlier
                else:
                    work, _ = queue.jobs.popleft()
                    queue.finished += 1
                    if not queue.jobs:
                        del _busy[queue]
                        queue.polls = 0
                    if work:
                        work()
        finally:
            if collecting:
                gc.enable()


def wait(points):
    with lock:
        counts["waits"] += bool(_pending(points))
        run(points)


def poll(points):
    """Return whether the work is done. It ends only for one who keeps asking."""
    with lock:
        for point in _pending(points):
            point.queue.polls += 1
            if point.queue.polls >= _POLLS:
                point.queue.polls = 0
                run([point])
        return not _pending(points)
