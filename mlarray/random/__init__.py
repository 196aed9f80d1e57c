"""Random arrays, from a generator of your own or from the one that each device has.

A seed gives the same values on the same kind of device, and different ones on another kind.
Everything here is safe to call from several threads.

Examples
--------
>>> import mlarray as ml
>>> rng = ml.random.default_rng(0)
>>> rng.choice(ml.eye(3), 2, replace=False, p=[0.5, 0.5, 0]).sum(axis=0).tolist()
[1.0, 1.0, 0.0]
>>> ml.random.seed(0)
>>> ml.random.uniform(size=(2, 3), dtype="float32").shape
(2, 3)
"""

import operator
import os
import threading
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from mlarray._array.array import MLArray
from mlarray._backends.host import HOST
from mlarray._core.device import DeviceLike, backend_of, default_backend, per_device
from mlarray._core.layout import ShapeLike
from mlarray.random._generator import Generator
from mlarray.random._sources import Source, seeded

__all__ = [
    "Generator",
    "default_rng",
    "get_random_state",
    "integers",
    "normal",
    "permutation",
    "seed",
    "set_random_state",
    "uniform",
]

Seed: TypeAlias = (
    "int | np.integer[Any] | Generator | np.random.Generator | np.random.RandomState | None"
)


def default_rng(seed: Seed = None, device: DeviceLike | None = None) -> Generator:
    """Return a generator that shares no state with this module's functions.

    Parameters
    ----------
    seed : int, Generator, numpy.random.Generator or numpy.random.RandomState, optional
        Whatever an estimator gets as ``random_state``. None takes fresh entropy. On the host, an
        integer starts the stream of ``numpy.random.default_rng(seed)``. A generator that is
        already on the device is used as it is, and so advances; any other is drawn from once,
        for a seed.
    device : Device or str, optional
        By default that of `seed`, if it is one of our generators, else the default device.
    """
    if isinstance(seed, Generator):
        if device is None or backend_of(device) is seed._source.backend:
            return seed
        return Generator(seeded(backend_of(device), seed._source.entropy()))
    backend = backend_of(device)
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        source = Source(HOST, seed)
        return Generator(source if backend.is_host else seeded(backend, source.entropy()))
    if not isinstance(seed, int | np.integer | None):
        raise TypeError(
            "seed must be None, an integer, a Generator of mlarray or NumPy, or NumPy's "
            f"RandomState, not {type(seed).__name__}."
        )
    if seed is not None and seed < 0:
        raise ValueError(f"seed must not be negative; got {seed}.")
    return Generator(seeded(backend, None if seed is None else int(seed)))


@per_device
def _shared() -> Generator:
    backend = default_backend()
    source = Source(backend, backend.random_state(None))

    def recover() -> None:
        """Carry on in a forked child, where a thread that was drawing will never finish."""
        if source.lock.locked() and backend.is_host:
            # That thread left the state half advanced, and holds NumPy's own lock on it.
            source.state = backend.random_state(None)
        source.lock = threading.Lock()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recover)
    return Generator(source)


def seed(seed: int | None = None, *, device: DeviceLike | None = None) -> None:
    """Restart a device's generator from an integer below 2**32, or from fresh entropy."""
    if seed is not None and not 0 <= operator.index(seed) < 2**32:
        raise ValueError(f"seed must be from 0 to 2**32 - 1; got {seed}.")
    backend = backend_of(device)
    with backend.activate():
        state = backend.random_state(None if seed is None else int(seed))
    _shared(device)._source.state = state


def get_random_state(*, device: DeviceLike | None = None) -> Any:
    """Return a device's generator: the ``RandomState`` of NumPy, CuPy or dpnp."""
    return _shared(device)._source.state


def set_random_state(state: Any, *, device: DeviceLike | None = None) -> None:
    """Replace a device's generator with another ``RandomState`` of that device's library."""
    backend_of(device).check_random_state(state)
    _shared(device)._source.state = state


def uniform(
    low: float = 0.0,
    high: float = 1.0,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> MLArray:
    """Draw floats evenly from `low` up to but not including `high`."""
    return _shared(device).uniform(low, high, size, dtype=dtype)


def normal(
    loc: float = 0.0,
    scale: float = 1.0,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> MLArray:
    """Draw floats from the normal distribution with mean `loc` and standard deviation `scale`."""
    return _shared(device).normal(loc, scale, size, dtype=dtype)


def integers(
    low: int,
    high: int | None = None,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike = "int64",
    device: DeviceLike | None = None,
) -> MLArray:
    """Draw integers evenly from `low` up to but not including `high`, or from 0 up to `low`."""
    return _shared(device).integers(low, high, size, dtype=dtype)


def permutation(x: Any, *, device: DeviceLike | None = None) -> MLArray:
    """Return an array's rows in random order, or for an integer, the range up to it."""
    if not isinstance(x, int | np.integer):
        x = MLArray(x, device=device)
        device = x.device
    return _shared(device).permutation(x)
