"""Where a generator's raw values come from: a library's state, used by one caller at a time."""

import threading
from copy import deepcopy
from typing import Any, Literal, TypeAlias

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend, Native
from mlarray._core.device import backend_of
from mlarray._core.dtypes import BYTE
from mlarray._memory.view import allocate, on_device, own_view

Method: TypeAlias = Literal["random_sample", "standard_normal", "randint", "permutation", "choice"]
"""What we call of a library's ``RandomState``. dpnp's has only the first three."""

_GENERATOR_NAMES = {"random_sample": "random", "randint": "integers"}
# A run from one seed ends at either limit, which bounds the size and the replay of a pickle.
_RUN_DRAWS, _RUN_VALUES = 1024, 1 << 28
_SEED_STEP = 0x9E3779B9  # odd, so that the runs' seeds repeat only after 2**32 of them


class Source:
    """The ``RandomState`` of a backend's library, or NumPy's ``Generator``."""

    def __init__(self, backend: Backend, state: Any) -> None:
        self.backend = backend
        self.state = state
        self.lock = threading.Lock()
        # Stands for the state, which is device memory that streams must use in turn.
        self._turn = allocate(backend, (0,), BYTE, (0,))

    def draw(self, method: Method, *arguments: Any) -> MLArray:
        with self.lock, on_device(self.backend, self._turn):
            return wrap(own_view(self._call(method, *arguments), self.backend))

    def _call(self, method: Method, *arguments: Any) -> Native:
        is_generator = isinstance(self.state, np.random.Generator)
        name = _GENERATOR_NAMES.get(method, method) if is_generator else method
        return getattr(self.state, name)(*arguments)

    def entropy(self) -> list[int]:
        """Draw what seeds another generator."""
        words: list[int] = self.draw("randint", 0, 2**31 - 1, 4).tolist()
        return words

    def dump(self) -> dict[str, Any]:
        """Return the state as data that `load` takes, on a machine with or without the device."""
        with self.lock:
            return {"device": self.backend.device, "state": deepcopy(self.state)}


class ReplayingSource(Source):
    """A device's source, stored as a seed and the draws since: no library gives its state away.

    The library's state is made at the first draw, so copies that are never used cost nothing.
    """

    def __init__(self, backend: Backend, seed: int, draws: list[tuple[Any, ...]]) -> None:
        super().__init__(backend, None)
        self._seed, self._draws, self._values = seed, draws, 0

    def _call(self, method: Method, *arguments: Any) -> Native:
        if self.state is None:
            self._replay()
        values = super()._call(method, *arguments)
        self._draws.append((method, *arguments))
        self._values += values.size
        if len(self._draws) >= _RUN_DRAWS or self._values >= _RUN_VALUES:
            self.state, self._seed, self._draws = None, (self._seed + _SEED_STEP) % 2**32, []
        return values

    def _replay(self) -> None:
        state = self.backend.random_state(self._seed)
        self._values = sum(getattr(state, name)(*rest).size for name, *rest in self._draws)
        self.state = state

    def dump(self) -> dict[str, Any]:
        with self.lock:
            return {"device": self.backend.device, "seed": self._seed, "draws": self._draws.copy()}


def seeded(backend: Backend, entropy: int | list[int] | None) -> Source:
    if backend.is_host:
        return Source(backend, np.random.default_rng(entropy))
    return ReplayingSource(backend, int(np.random.SeedSequence(entropy).generate_state(1)[0]), [])


def load(stored: dict[str, Any]) -> Source:
    backend = backend_of(stored["device"])
    if "state" in stored:
        return Source(backend, stored["state"])
    if backend.is_host:  # the device is absent
        return seeded(backend, [stored["seed"], len(stored["draws"])])
    return ReplayingSource(backend, stored["seed"], stored["draws"])
