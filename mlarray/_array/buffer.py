"""Bytes on a device."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

from mlarray._backends.base import MemoryKind
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.device import Device, DeviceLike, backend_of
from mlarray._core.dtypes import BYTE
from mlarray._interop.ingest import read
from mlarray._interop.protocols import interfaces
from mlarray._interop.protocols.buffers import as_bytes, read_pointer
from mlarray._memory.view import HasView, View, on_device
from mlarray._operations import serialization
from mlarray._operations.allocate import create


class Buffer(HasView):
    """The bytes of any contiguous object, where they lie. It never copies.

    Parameters
    ----------
    data : array, bytes-like or rmm.DeviceBuffer
        Strided data raises ValueError.
    owner : object, optional
        Kept alive as long as the memory is in use, in addition to `data`.

    Examples
    --------
    >>> Buffer(b"four")
    Buffer(nbytes=4, device='cpu', readonly=True)
    """

    __module__ = "mlarray"
    __slots__ = ()
    _is_raw = True

    def __init__(self, data: Any, *, owner: object = None) -> None:
        source = read(data)
        if type(source) is not View:
            raise ValueError(
                f"A Buffer needs memory that already exists, and this {type(data).__name__} "
                "would have to be copied. Use MLArray."
            )
        self._view = with_owner(as_bytes(source), owner)

    @classmethod
    def empty(
        cls, nbytes: int, *, device: DeviceLike | None = None, memory: MemoryKind = "device"
    ) -> Buffer:
        """Allocate uninitialised bytes, on the default device unless one is named."""
        return wrap_bytes(create(backend_of(device), operator.index(nbytes), BYTE, "C", memory))

    @staticmethod
    def from_pointer(
        ptr: int, nbytes: int, *, device: DeviceLike, owner: object, readonly: bool = False
    ) -> Buffer:
        """Wrap `nbytes` at an address, which `owner` must keep valid. This is always a Buffer."""
        if device is None:
            raise TypeError("A pointer does not say where it points. Name its device.")
        address, size = operator.index(ptr), operator.index(nbytes)
        return wrap_bytes(read_pointer(backend_of(device), address, size, owner, readonly))

    @property
    def ptr(self) -> int:
        """The address of the first element, ready for use on the current stream.

        On CUDA, reading it orders that stream after pending work, and later use of this memory
        after that stream. On SYCL, whose queues are out of order, it waits for pending work.
        """
        view = self._view
        if not (backend := view.backend).is_host:
            with on_device(backend, view) as stream:
                view.share(stream)
                if backend.device.kind == "sycl":
                    backend.drain(stream)
        return view.address

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take, not counting gaps between them."""
        return int(self._view.array.nbytes)

    @property
    def device(self) -> Device:
        """Where the memory is."""
        return self._view.backend.device

    @property
    def memory(self) -> MemoryKind:
        """``"device"``, ``"shared"`` or ``"pinned"``. The host has only the first."""
        return self._view.backend.memory_kind(self._view.array)

    @property
    def owner(self) -> object:
        """The object whose memory this is: the source if shared, else the allocation."""
        view = self._view
        return view.backend.owner(view.array) if view.owner is None else view.owner

    @property
    def readonly(self) -> bool:
        """Whether writing raises."""
        return self._view.readonly

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._view_on("cpu").array.__array_interface__  # type: ignore[no-any-return]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return interfaces.write_cuda(self._view_on("cuda"))

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        return interfaces.write_sycl(self._view_on("sycl"))

    def _view_on(self, kind: str) -> View:
        if self.device.kind != kind:  # an AttributeError sends consumers to the next protocol
            raise AttributeError(f"Memory on {self.device} has no interface for {kind}.")
        return self._view

    def __bytes__(self) -> bytes:
        return bytes(convert(self._view, backend=HOST).array.tobytes())

    def _dump(self) -> tuple[serialization.Header, View]:
        return serialization.dump(self._view, "C")

    def serialize(self) -> tuple[dict[str, Any], list[Buffer]]:
        """Return a header of plain JSON data, and the visible elements as Buffers.

        The frames stay on this device, and share its memory if that is contiguous.
        """
        header, frame = self._dump()
        return header, [wrap_bytes(frame)]

    @classmethod
    def deserialize(cls, header: dict[str, Any], frames: Sequence[Any]) -> Self:
        """Rebuild what `serialize` returned. Frames may be any objects that hold those bytes.

        Frames on a device stay there. Host frames load on the kind of device that they came
        from if it is usable, else on the host, where their memory is shared.
        """
        buffer = object.__new__(cls)
        buffer._view = as_bytes(serialization.load(header, frames)[0])
        return buffer

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        header, frame = self._dump()
        return self.deserialize, (header, [serialization.for_pickle(frame, protocol)])

    def __copy__(self) -> Buffer:
        return wrap_bytes(convert(self._view, copy=True))

    def __deepcopy__(self, memo: object) -> Buffer:
        return self.__copy__()

    def __repr__(self) -> str:
        flag = ", readonly=True" if self.readonly else ""
        return f"Buffer(nbytes={self.nbytes}, device='{self.device}'{flag})"


def wrap_bytes(view: View) -> Buffer:
    buffer = object.__new__(Buffer)
    buffer._view = view
    return buffer


def with_owner(view: View, owner: object) -> View:
    if owner is not None:
        view = view.holding(owner)
        view.owner = owner
    return view
