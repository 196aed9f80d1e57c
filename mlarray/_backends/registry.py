"""Finding devices, and loading their backends on first use."""

import ctypes
import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST

_PACKAGES = {"cuda": ("cupy", "rmm"), "sycl": ("dpctl", "dpnp")}
_EXTRAS = {"cuda": "cu12 or cu13", "sycl": "sycl"}

_loaded: dict[tuple[str, int], Backend] = {("cpu", 0): HOST}
_started: set[str] = set()
_inherited: set[str] = set()


class Probe(NamedTuple):
    """How many devices of a kind there are, and why if there are none."""

    count: int  # type: ignore[assignment]
    problem: str = ""


def _module(kind: str) -> Any:
    """Return the module with `device_count()`, `current_index()` and `create(index)`."""
    return import_module(f"mlarray._backends.{kind}.backend")


@cache
def probe(kind: str) -> Probe:
    if kind == "cpu":
        return Probe(1)
    if absent := [name for name in _PACKAGES[kind] if find_spec(name) is None]:
        return Probe(0, f"{absent[0]} is not installed. Install the {_EXTRAS[kind]} extra.")
    try:
        if kind == "cuda":
            ctypes.CDLL("libcuda.so.1")  # spares a machine with no driver CuPy's slow import
        count = _module(kind).device_count()
    except (ImportError, OSError, RuntimeError) as error:
        return Probe(0, f"its runtime did not start ({error}). Install or update the driver.")
    _started.add(kind)
    return Probe(count, "" if count else "its runtime finds no device. Check the driver.")


def current_index(kind: str) -> int:
    usable = kind not in _inherited and probe(kind).count
    return int(_module(kind).current_index()) if usable else 0


def load(kind: str, index: int) -> Backend:
    if (kind, index) not in _loaded:
        count, problem = probe(kind)
        if index >= count:
            problem = problem or f"the last one is {kind}:{count - 1}. See mlarray.devices()."
            raise RuntimeError(f"Device {kind}:{index} is not available: {problem}")
        if kind in _inherited:
            raise fork_error(kind)
        _loaded.setdefault((kind, index), _module(kind).create(index))
    return _loaded[kind, index]


def fork_error(kind: str) -> RuntimeError:
    return RuntimeError(
        f"A {kind} device cannot be used in a process that was forked after its runtime started. "
        "Use the 'spawn' or 'forkserver' start method, or device='cpu'."
    )


def _mark_forked() -> None:
    _inherited.update(_started)
    for backend in _loaded.values():
        if not backend.is_host:
            backend.forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark_forked)
