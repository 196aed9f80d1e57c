"""Random arrays, from one generator for each device.

A seed gives the same values on the same kind of device, and different ones on another kind.
Every function is safe to call from several threads.

Examples
--------
>>> import mlarray as ml
>>> ml.random.seed(0)
>>> ml.random.uniform(size=(2, 3), dtype="float32").shape
(2, 3)
"""

import math
import operator
import os
import threading
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend, Native
from mlarray._core.device import DeviceLike, backend_of, default_backend, per_device
from mlarray._core.dtypes import BYTE, FLOAT64, DType, choose, parse
from mlarray._core.layout import ShapeLike, parse_shape
from mlarray._memory.view import allocate, on_device, own_view
from mlarray._namespace.elementwise import minimum

__all__ = [
    "get_random_state",
    "integers",
    "normal",
    "permutation",
    "seed",
    "set_random_state",
    "uniform",
]

_INT32 = np.iinfo(np.int32)


class _RandomState(Protocol):
    """What we call of a library's generator. dpnp's has no `permutation`."""

    def random_sample(self, size: int, /) -> Native: ...
    def standard_normal(self, size: int, /) -> Native: ...
    def randint(self, low: int, high: int, size: int, /) -> Native: ...
    def permutation(self, length: int, /) -> Native: ...


class _Generator:
    def __init__(self) -> None:
        self._backend = backend = default_backend()
        self.state: _RandomState = backend.random_state(None)
        self.lock = threading.Lock()
        # Stands for the state, which is device memory that streams must use in turn.
        self.turn = allocate(backend, (0,), BYTE, (0,))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._recover)

    def _recover(self) -> None:
        """Carry on in a forked child, where a thread that was drawing will never finish."""
        if self.lock.locked() and self._backend.is_host:
            # That thread left the state half advanced, and holds NumPy's own lock on it.
            self.state = self._backend.random_state(None)
        self.lock = threading.Lock()


_generator = per_device(_Generator)


def seed(seed: int | None = None, *, device: DeviceLike | None = None) -> None:
    """Restart a device's generator from an integer below 2**32, or from fresh entropy."""
    if seed is not None and not 0 <= operator.index(seed) < 2**32:
        raise ValueError(f"seed must be from 0 to 2**32 - 1; got {seed}.")
    backend = backend_of(device)
    with backend.activate():
        _generator(device).state = backend.random_state(None if seed is None else int(seed))


def get_random_state(*, device: DeviceLike | None = None) -> Any:
    """Return a device's generator: the ``RandomState`` of NumPy, CuPy or dpnp."""
    return _generator(device).state


def set_random_state(state: Any, *, device: DeviceLike | None = None) -> None:
    """Replace a device's generator with another ``RandomState`` of that device's library."""
    backend_of(device).check_random_state(state)
    _generator(device).state = state


def uniform(
    low: float = 0.0,
    high: float = 1.0,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> MLArray:
    """Draw floats evenly from `low` up to but not including `high`."""
    if not low < high or not math.isfinite(high - low):
        raise ValueError(f"low must be below high, and both finite; got {low} and {high}.")
    backend = backend_of(device)
    held = _float_dtype(dtype, backend)
    unit = _draw(backend, size, lambda state, count: state.random_sample(count))
    # Rounding to the dtype could otherwise reach `high`.
    last = np.nextafter(held.type(high), held.type(low)).item()
    return minimum(MLArray(unit * (high - low) + low, dtype=held), last)


def normal(
    loc: float = 0.0,
    scale: float = 1.0,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
) -> MLArray:
    """Draw floats from the normal distribution with mean `loc` and standard deviation `scale`."""
    if not scale >= 0:
        raise ValueError(f"scale must not be negative; got {scale}.")
    backend = backend_of(device)
    held = _float_dtype(dtype, backend)
    values = _draw(backend, size, lambda state, count: state.standard_normal(count))
    values *= scale
    values += loc
    return MLArray(values, dtype=held)


def integers(
    low: int,
    high: int | None = None,
    size: ShapeLike = (),
    *,
    dtype: DTypeLike = "int64",
    device: DeviceLike | None = None,
) -> MLArray:
    """Draw integers evenly from `low` up to but not including `high`, or from 0 up to `low`."""
    low, high = map(operator.index, (0, low) if high is None else (low, high))
    bounds = np.iinfo(parse(dtype))
    if not bounds.min <= low < high <= bounds.max + 1:
        raise ValueError(f"low must be below high, and both fit {bounds.dtype}; got {low}, {high}.")
    backend = backend_of(device)
    values: MLArray | NDArray[Any]
    if _INT32.min <= low and high <= _INT32.max:
        values = _draw(backend, size, lambda state, count: state.randint(low, high, count))
    else:  # beyond what dpnp's generator draws
        values = _host_generator(backend).integers(low, high, parse_shape(size), bounds.dtype)
    return MLArray(values, dtype=dtype, device=backend.device)


def permutation(x: Any, *, device: DeviceLike | None = None) -> MLArray:
    """Return an array's rows in random order, or for an integer, the range up to it."""
    if not isinstance(x, int | np.integer):
        array = MLArray(x, device=device)
        return array[permutation(len(array), device=array.device)]
    (count,), backend = parse_shape(x), backend_of(device)
    order: MLArray | NDArray[Any]
    if hasattr(get_random_state(device=device), "permutation"):
        order = _draw(backend, count, lambda state, count: state.permutation(count))
    else:
        order = _host_generator(backend).permutation(count)
    return MLArray(order, dtype="int64", device=backend.device)


def _draw(
    backend: Backend, size: ShapeLike, sample: Callable[[_RandomState, int], Native]
) -> MLArray:
    shape, generator = parse_shape(size), _generator(backend.device)
    count = math.prod(shape)
    with generator.lock, on_device(backend, generator.turn):
        values = wrap(own_view(sample(generator.state, max(count, 1)), backend))
    return values[:count].reshape(shape)


def _host_generator(backend: Backend) -> "np.random.Generator":
    """Return a host generator that is seeded from the device's."""
    entropy = _draw(backend, 4, lambda state, count: state.randint(0, _INT32.max, count))
    return np.random.default_rng(entropy.tolist())


def _float_dtype(dtype: DTypeLike | None, backend: Backend) -> DType:
    held = choose(FLOAT64, dtype, backend.dtypes)
    if held.kind != "f":
        raise TypeError(f"dtype must be a real floating dtype, not {held}.")
    return held
