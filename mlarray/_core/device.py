"""Devices, the default device and per-device resources."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from mlarray._backends.base import Backend

T = TypeVar("T")

KINDS = ("cpu", "cuda", "sycl")


class Device:
    """A place where arrays live: ``"cpu"``, ``"cuda:0"``, ``"sycl:0"``.

    Such a string works wherever a Device does, and compares equal to it. ``"cuda"`` means the
    current CUDA device and ``"sycl"`` the first SYCL one. Naming an absent device is no error;
    using it is.

    Examples
    --------
    >>> Device("cuda:1").index
    1
    >>> Device("cpu") == "cpu"
    True
    """

    __module__ = "mlarray"
    __slots__ = ("_index", "_kind")

    def __init__(self, name: DeviceLike) -> None:
        if not isinstance(name, str | Device):
            raise TypeError(
                f"device must be a Device or a string such as 'cuda:0', not {type(name).__name__}."
            )
        match = re.fullmatch(r"cpu(?::0)?|(cuda|sycl)(?::([0-9]{1,9}))?", str(name))
        if match is None:
            raise ValueError(f"Unknown device {name!r}. Use 'cpu', 'cuda:N' or 'sycl:N'.")
        self._kind: str = match[1] or "cpu"
        current = match[1] and not match[2]
        self._index: int = _registry().current_index(match[1]) if current else int(match[2] or 0)

    @property
    def kind(self) -> str:
        """``"cpu"``, ``"cuda"`` or ``"sycl"``."""
        return self._kind

    @property
    def index(self) -> int:
        """The device's number among those of its kind."""
        return self._index

    def synchronize(self) -> None:
        """Block until all work queued on this device is done."""
        backend = backend_of(self)
        with backend.activate():
            backend.synchronize()

    @classmethod
    def restore(cls, name: str) -> Device:
        """Return where data stored from device `name` loads.

        That is the same device if it is usable, else another of its kind, else the host.
        """
        stored = cls(name)
        count = _registry().probe(stored.kind).count
        return stored if stored.index < count else cls(stored.kind if count else "cpu")

    def __reduce__(self) -> tuple[Any, ...]:
        return Device.restore, (str(self),)

    def __copy__(self) -> Device:
        return self

    def __deepcopy__(self, memo: object) -> Device:
        return self

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, str | Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return "cpu" if self._kind == "cpu" else f"{self._kind}:{self._index}"

    def __repr__(self) -> str:
        return f"Device('{self}')"


DeviceLike: TypeAlias = Device | str

chosen_backend: ContextVar[Backend | None] = ContextVar("mlarray_device", default=None)
"""The default that `using_device`, or a reflected call, has set."""


def _registry() -> Any:
    from mlarray._backends import registry

    return registry


def backend_of(device: DeviceLike | None) -> Backend:
    """Return the backend of `device`, or of the default one. An absent device raises."""
    if device is None:
        return default_backend()
    if type(device) is Device:
        return backend_at(device._kind, device._index)
    if device == "cpu":
        return backend_at("cpu", 0)
    return backend_of(Device(device))


@cache
def backend_at(kind: str, index: int) -> Backend:
    backend: Backend = _registry().load(kind, index)
    return backend


def default_backend() -> Backend:
    return chosen_backend.get() or _fixed_default() or backend_of("cuda")


@cache
def _fixed_default() -> Backend | None:
    """Return the process's default backend, or None where it follows the current CUDA device."""
    name = os.environ.get("MLARRAY_DEVICE", "").strip()
    if not name:
        return None if _registry().probe("cuda").count else backend_of("cpu")
    try:
        backend = backend_of(name)
    except (ValueError, RuntimeError) as error:
        raise type(error)(f"MLARRAY_DEVICE is {name!r}. {error}") from None
    return None if name == "cuda" else backend


def default_device() -> Device:
    """Return the device that takes new arrays and host data.

    That is the innermost `using_device`, else ``MLARRAY_DEVICE``, else the current CUDA device
    when one is usable, else the host.
    """
    return default_backend().device


def devices() -> list[Device]:
    """Return every usable device, the host first. This starts the installed device runtimes."""
    return [
        Device(f"{kind}:{index}")
        for kind in KINDS
        for index in range(_registry().probe(kind).count)
    ]


@contextmanager
def using_device(device: DeviceLike) -> Iterator[Device]:
    """Make `device` the default inside a ``with`` block, for this thread or asyncio task.

    Examples
    --------
    >>> with using_device("cpu"):
    ...     default_device()
    Device('cpu')
    """
    backend = backend_of(device)
    token = chosen_backend.set(backend)
    try:
        yield backend.device
    finally:
        chosen_backend.reset(token)


def per_device(factory: Callable[[], T]) -> Callable[..., T]:
    """Cache what `factory()` returns, once for each device.

    The decorated function takes a device (the default one if omitted). The factory runs with
    that device current, and only once however many threads ask.

    Examples
    --------
    >>> @per_device
    ... def handle():
    ...     return [default_device()]
    >>> handle("cpu") is handle("cpu")
    True
    """
    made: dict[Backend, T] = {}
    locks: dict[tuple[Backend, int], threading.RLock] = {}

    @wraps(factory)
    def get(device: DeviceLike | None = None) -> T:
        backend = backend_of(device)
        if backend not in made:
            # Keyed by process too: a lock that was held during a fork is never released.
            with locks.setdefault((backend, os.getpid()), threading.RLock()):
                if backend not in made:
                    with using_device(backend.device), backend.activate():
                        made[backend] = factory()
        return made[backend]

    del get.__wrapped__  # its signature is not the factory's
    return get
