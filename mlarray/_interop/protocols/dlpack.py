"""DLPack, legacy and 1.x. The backends' own libraries make and consume the capsules."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from mlarray._backends.base import Backend, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.device import backend_of
from mlarray._interop.library import READ_ONLY, strides_copy_reason
from mlarray._interop.protocols.buffers import usable
from mlarray._memory.view import View, foreign_view, host_view, on_device

_KINDS = {1: "cpu", 3: "cpu", 2: "cuda", 13: "cuda", 14: "sycl"}  # 3 is pinned, 13 managed
_CUDA = 2
_READ_ONLY_FLAG, _COPIED_FLAG = 1, 2


class _Tensor(ctypes.Structure):
    """The start of ``DLTensor``, and so of a legacy ``DLManagedTensor``."""

    _fields_ = (("data", ctypes.c_void_p), ("device_type", ctypes.c_int32))


class _Header(ctypes.Structure):
    """The start of ``DLManagedTensorVersioned``."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)


def _header(capsule: object) -> _Header | None:
    """Return a 1.x capsule's header, whose flags CuPy and dpnp neither read nor let us set."""
    if not _is_named(capsule, b"dltensor_versioned"):
        return None
    return _Header.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))


def _tensor(capsule: object) -> Any:
    header = _header(capsule)
    return header.tensor if header else _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def _backend_at(device: tuple[int, int]) -> Backend:
    code, index = map(int, device)
    if code not in _KINDS:
        raise BufferError(f"DLPack device type {code} is not supported. Move the data to the CPU.")
    return HOST if _KINDS[code] == "cpu" else backend_of(f"{_KINDS[code]}:{index}")


def read(producer: Any) -> View:
    """Import from a producer. A legacy capsule cannot say whether it is writable, so is not."""
    backend = _backend_at(producer.__dlpack_device__())
    if backend.is_host:
        capsule, readonly = _request(producer)
        array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **options: capsule))
        if not (readonly or array.flags.writeable):  # NumPy 2.1 takes all imports as read-only
            array = HOST.array_at(
                HOST.address(array), array.shape, array.dtype, array.strides, array
            )
        return host_view(array, producer)
    with backend.activate():
        capsule, readonly = _request(producer, stream=backend.dlpack_stream())
        array = backend.from_capsule(capsule)
        return usable(foreign_view(array, backend, backend.current_stream(), producer, readonly))


def _request(producer: Any, **options: Any) -> tuple[object, bool]:
    """Return a capsule, and whether its memory is read-only."""
    try:
        capsule = producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # a producer from before DLPack 1.0
        capsule = producer.__dlpack__(**options)
    header = _header(capsule)
    return capsule, header is None or bool(header.flags & _READ_ONLY_FLAG)


def device_of(view: View) -> tuple[int, int]:
    # Managed memory goes as plain CUDA memory. Under its own code torch and JAX refuse it, and
    # NumPy reads it without waiting. A program's RMM resource can make all memory managed.
    if view.backend.device.kind == "cuda":
        return _CUDA, view.backend.device.index
    code, index = view.array.__dlpack_device__()
    return int(code), int(index)


def write(
    view: View,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """Export a capsule. Unasked, only read-only data is copied: torch would write to it."""
    backend = view.backend if dl_device is None else _backend_at(dl_device)
    reason = READ_ONLY if view.readonly else ""
    if not (copy or reason) and backend is view.backend and strides_copy_reason(view):
        view = _with_plain_strides(view)
    try:
        exported = convert(view, None, None, backend, copy, reason=reason)
    except ValueError as refusal:
        raise BufferError(*refusal.args) from None
    if backend.is_host:
        stream = stream if view.backend.is_host else None  # a download has finished by now
        capsule = exported.array.__dlpack__(stream=stream, max_version=max_version)
    else:
        with on_device(backend, exported):
            exported.share(backend.consumer_stream(stream))
            capsule = device_capsule(exported, stream, max_version)
    if exported is not view and (header := _header(capsule)) is not None:
        header.flags |= _COPIED_FLAG
    return capsule


def device_capsule(view: View, stream: Any, max_version: tuple[int, int] | None = None) -> Any:
    """Make a capsule that holds `view`'s allocation. Call this inside `on_device`."""
    backend = asynchronous(view.backend)
    capsule = backend.to_capsule(backend.holding(view.array, view.allocation), stream, max_version)
    _tensor(capsule).device_type = device_of(view)[0]
    return capsule


def _with_plain_strides(view: View) -> View:
    """Replace the strides that are never taken, and refuse if others are still unfit."""
    array = view.array
    steps = [
        step if length > 1 and array.size else array.itemsize
        for length, step in zip(array.shape, array.strides)
    ]
    view = view.restride(array.shape, array.dtype, tuple(steps))
    if reason := strides_copy_reason(view):
        raise BufferError(
            f"An array with {reason} is not shared through DLPack, since some consumers abort on "
            "them, and a write to a hidden copy would be lost. Pass copy=True, or export x.copy()."
        )
    return view


class Producer:
    """Offers a View to another library's ``from_dlpack``."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __dlpack__(self, **options: Any) -> Any:
        return write(self._view, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._view)
