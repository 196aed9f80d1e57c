"""Carrying the device of a `using_device` block to joblib's workers, which are outside it."""

import threading
from weakref import WeakKeyDictionary

from mlarray._core.device import Device, chosen_backend

_last_cloned: WeakKeyDictionary[object, tuple[int, Device]] = WeakKeyDictionary()
"""For an estimator that was last cloned inside such a block: by which thread, and its device."""


def chosen_device() -> Device | None:
    """Return the device of the innermost `using_device` block, if there is one."""
    backend = chosen_backend.get()
    return None if backend is None else backend.device


def device_for_clone(estimator: object) -> Device | None:
    """Return the device that is chosen where `estimator` is being cloned.

    joblib prepares its first tasks in the caller's thread, and the rest in a thread of its own.
    Those follow the first.
    """
    thread = threading.get_ident()
    if (device := chosen_device()) is not None:
        _last_cloned[estimator] = thread, device
        return device
    caller, device = _last_cloned.get(estimator, (thread, None))
    if caller != thread:
        return device
    _last_cloned.pop(estimator, None)
    return None
