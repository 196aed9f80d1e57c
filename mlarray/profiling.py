"""Timing a function on the host and on devices."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlarray._backends.base import AsyncBackend, Event
from mlarray._core.device import Device, DeviceLike, backend_of

__all__ = ["Timings", "benchmark"]


@dataclass(frozen=True, eq=False, repr=False)
class Timings:
    """The seconds that each repeat took. It prints as a summary.

    Attributes
    ----------
    name : str
    host_times : numpy.ndarray
        From the call to its return, which may be before a device has finished.
    device_times : dict of Device to numpy.ndarray
        Between events on each device's current stream. For the host, `host_times`.
    """

    name: str
    host_times: NDArray[np.float64]
    device_times: dict[Device, NDArray[np.float64]]

    def __repr__(self) -> str:
        rows = [("host", self.host_times)]
        rows += [(str(key), times) for key, times in self.device_times.items() if key != "cpu"]
        return f"{self.name}, {len(self.host_times)} repeats\n" + "\n".join(
            f"  {label:<7} median {_duration(np.median(times))}   min {_duration(times.min())}"
            f"   max {_duration(times.max())}"
            for label, times in rows
        )


def benchmark(
    func: Callable[..., object],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    n_repeat: int = 100,
    n_warmup: int = 3,
    max_duration: float = math.inf,
    devices: Iterable[DeviceLike] | None = None,
    name: str | None = None,
) -> Timings:
    """Time ``func(*args, **kwargs)``, letting the devices finish between repeats.

    Parameters
    ----------
    n_repeat, n_warmup : int
        How many timed calls to make, after how many untimed ones.
    max_duration : float
        Stop repeating after this many seconds. There is always one repeat.
    devices : iterable of Device or str, optional
        The devices to time; by default, the default one.
    name : str, optional
        By default the function's.

    Examples
    --------
    >>> len(benchmark(sum, ([1, 2],), n_repeat=5).host_times)
    5
    """
    if not callable(func):
        raise TypeError(f"func must be callable, not {type(func).__name__}.")
    if n_repeat < 1 or n_warmup < 0:
        raise ValueError("n_repeat must be at least 1, and n_warmup at least 0.")
    named: Any = [devices] if devices is None or isinstance(devices, str | Device) else devices
    backends = list(dict.fromkeys(map(backend_of, named)))
    queued = [backend for backend in backends if not backend.is_host]
    kwargs = kwargs or {}
    for _ in range(n_warmup):
        func(*args, **kwargs)

    host: list[float] = []
    spans: dict[Device, list[float]] = {backend.device: [] for backend in queued}
    deadline = time.perf_counter() + max_duration
    while not host or (len(host) < n_repeat and time.perf_counter() < deadline):
        for backend in queued:
            backend.device.synchronize()
        starts = [_mark(backend) for backend in queued]
        began = time.perf_counter()
        result = func(*args, **kwargs)
        host.append(time.perf_counter() - began)
        for backend, start, end in zip(queued, starts, [_mark(backend) for backend in queued]):
            backend.finish(end)
            spans[backend.device].append(backend.elapsed(start, end))
        del result  # freeing it is not part of the call
    times = {backend.device: np.array(spans.get(backend.device, host)) for backend in backends}
    return Timings(name or getattr(func, "__name__", repr(func)), np.array(host), times)


def _mark(backend: AsyncBackend) -> Event:
    with backend.activate():
        return backend.record(backend.current_stream(), timed=True)


def _duration(seconds: Any) -> str:
    scale, unit = (1, "s ") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:7.2f} {unit}"
