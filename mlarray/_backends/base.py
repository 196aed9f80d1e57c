"""What a backend supplies. The layers above call nothing else of one."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import reduce
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import NDArray

from mlarray._backends.reduce_kernels import ReduceKernels
from mlarray._backends.select_kernels import SelectKernels
from mlarray._core.device import Device
from mlarray._core.dtypes import SUPPORTED, DType
from mlarray._core.layout import Shape, extent

Native: TypeAlias = Any
"""An array of the backend's own library: NumPy, CuPy or dpnp."""
Stream: TypeAlias = Any
"""A CUDA stream or SYCL queue. Objects for one stream compare equal and keep it alive."""
Event: TypeAlias = Any
MemoryKind: TypeAlias = Literal["device", "shared", "pinned"]


class MemoryInfo(NamedTuple):
    """Bytes on a device. A figure that its allocator does not know is None."""

    used: int | None = None
    peak: int | None = None
    cached: int | None = None


class BaseBackend(ABC):
    """One device's memory and array library.

    Whatever allocates or computes is called between `enter` and `leave`.
    """

    device: Device
    library: ModuleType
    """The NumPy-like module."""
    array_type: type
    dtypes: frozenset[DType] = SUPPORTED
    placement: Mapping[str, Any] = {}
    """The keywords that make the library create an array on this device."""
    has_sparse = False
    """Whether `sparse` is available."""
    reduce_kernels: ReduceKernels | None = None
    select_kernels: SelectKernels | None = None
    """Kernels of our own, for the work at which the library is slow."""

    @property
    @abstractmethod
    def namespace(self) -> ModuleType:
        """The library's Array API namespace."""

    @property
    @abstractmethod
    def description(self) -> str:
        """The hardware and the allocator, for ``python -m mlarray``."""

    @property
    def sparse(self) -> ModuleType:
        """The module that resembles `scipy.sparse`."""
        raise TypeError(
            f"{self.device} has no support for sparse data. Pass dense data, or use device='cpu'."
        )

    def function(self, name: str) -> Callable[..., Any]:
        """Return the Array API function with a dotted name, such as ``linalg.solve``."""
        found: Any = reduce(getattr, name.split("."), self.namespace)
        return self.guarded(name, found)

    def guarded(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return the library's `function` of a dotted name, in the state that it needs."""
        return function

    def fused(self, name: str) -> Callable[..., Any] | None:
        """Return the library's one-pass version of a function of `scipy.special`, if it has one."""
        return None

    def enter(self) -> tuple[Stream, Any]:
        """Make this device and its allocator current. Return its stream, and what `leave` needs."""
        return None, None

    def leave(self, saved: Any) -> None:  # noqa: B027
        """Restore the caller's device and allocator."""

    @contextmanager
    def activate(self) -> Iterator[None]:
        """`enter` for the length of a ``with`` block."""
        saved = self.enter()[1]
        try:
            yield
        finally:
            self.leave(saved)

    def synchronize(self) -> None:  # noqa: B027
        """Block until all work on the device is done."""

    @abstractmethod
    def allocate(self, nbytes: int, memory: MemoryKind) -> Native:
        """Return uninitialised bytes as a flat uint8 array, or raise MemoryError."""

    def empty(self, shape: Shape, dtype: DType, strides: Shape, memory: MemoryKind) -> Native:
        """Return an uninitialised array, whose `strides` leave no gaps."""
        block = self.allocate(math.prod(shape) * dtype.itemsize, memory)
        return self.restride(block, shape, dtype, strides)

    @abstractmethod
    def from_pointer(self, address: int, nbytes: int, owner: object) -> Native:
        """Return existing memory as a flat uint8 array, which keeps `owner` alive."""

    @abstractmethod
    def restride(
        self, array: Native, shape: Shape, dtype: DType, strides: Shape, offset: int = 0
    ) -> Native:
        """View the memory `offset` bytes past `array`'s first element. Nothing is validated."""

    def array_at(
        self, address: int, shape: Shape, dtype: DType, strides: Shape, owner: object
    ) -> Native:
        """Return the array whose first element is at `address`, which keeps `owner` alive."""
        low, high = extent(shape, strides, dtype.itemsize)
        block = self.from_pointer(address + low, high - low, owner)
        return self.restride(block, shape, dtype, strides, -low)

    def holding(self, array: Native, keep: object) -> Native:
        """Return a view of `array` that also keeps `keep` alive, as do all that are made of it."""
        layout = array.shape, array.dtype, array.strides
        return self.array_at(self.address(array), *layout, (array, keep))

    @abstractmethod
    def address(self, array: Native) -> int:
        """Return the address of the first element."""

    @abstractmethod
    def owner(self, array: Native) -> object:
        """Return the object that holds `array`'s memory. It is the same object for its views."""

    @abstractmethod
    def block_size(self, array: Native) -> int:
        """Return the bytes that `array` keeps allocated, less any spent on alignment."""

    def memory_kind(self, array: Native) -> MemoryKind:
        return "device"

    def memory_info(self) -> MemoryInfo:
        return MemoryInfo()

    def release_memory(self) -> None:  # noqa: B027
        """Give cached blocks back to the driver."""

    @abstractmethod
    def random_state(self, seed: int | None) -> Any:
        """Return a new generator with the methods of `numpy.random.RandomState`."""

    def check_random_state(self, state: object) -> None:
        """Raise unless `state` is a generator that draws on this device."""
        if not isinstance(state, self.library.random.RandomState):
            raise TypeError(
                f"The generator of {self.device} must be a {self.library.__name__}.random."
                f"RandomState, not a {type(state).__module__}.{type(state).__name__}."
            )


class SyncBackend(BaseBackend):
    """The host, whose work is done when a call returns."""

    is_host: Literal[True] = True


class AsyncBackend(BaseBackend):
    """A device that runs work on streams, behind the host's back."""

    is_host: Literal[False] = False

    default_stream: Stream
    """Where libraries that name no stream work, whichever is current."""

    runs_cuda_source = False
    """Whether `launch` is available. Checking values then costs next to nothing."""

    forked = False
    """Set in a child process, where the parent's runtime is unusable."""

    reads_pageable = False
    """Whether uploads gain nothing from pinned memory, as on a CPU."""

    @abstractmethod
    def current_stream(self) -> Stream:
        """Return the stream that the library queues work on."""

    def side_stream(self) -> AbstractContextManager[Any]:
        """Make current a stream that runs beside the caller's, where the library can."""
        return nullcontext()

    def using_stream(self, stream: Stream) -> AbstractContextManager[Any]:
        """Make `stream`, which is current in some thread, current in this one."""
        return nullcontext()

    @abstractmethod
    def record(self, stream: Stream, *, timed: bool = False, reuse: Event = None) -> Event:
        """Return an event that completes with the work queued on `stream` so far.

        `reuse` is an earlier event that the caller has finished with.
        """

    @abstractmethod
    def wait(self, stream: Stream, event: Event) -> None:
        """Hold later work on `stream` until `event` completes. The host goes on."""

    @abstractmethod
    def finish(self, event: Event) -> None:
        """Block the host until `event` completes."""

    def drain(self, stream: Stream) -> None:
        """Block the host until the work queued on `stream` is done."""
        self.finish(self.record(stream))

    def is_capturing(self, stream: Stream) -> bool:
        """Say whether `stream` is recording a graph, which waiting or asking would spoil."""
        return False

    @abstractmethod
    def is_idle(self, stream: Stream) -> bool:
        """Say whether all work queued on `stream` is done."""

    @abstractmethod
    def elapsed(self, start: Event, end: Event) -> float:
        """Return the seconds between two finished, timed events."""

    @abstractmethod
    def is_pinned(self, address: int) -> bool:
        """Say whether the device reaches the host memory at `address` at full speed."""

    @abstractmethod
    def copy_bytes(self, target: int, source: int, nbytes: int, stream: Stream) -> bool:
        """Queue a copy between host or device addresses. The caller keeps both alive.

        False means that nothing was queued, because the host memory is only partly pinned.
        """

    @abstractmethod
    def convert(self, target: Native, source: Native, rules: int) -> bool:
        """Copy and cast `source` into `target`, and say whether its values obey `rules`.

        The arrays have one shape, some elements, any strides and no overlap. This blocks only if
        there are rules, which are those of `mlarray._core.rules`.
        """

    @abstractmethod
    def obeys(self, values: Native, dtype: DType, rules: int) -> bool:
        """Say whether `values`, which are not empty, obey `rules` on their way to `dtype`."""

    def fill(self, array: Native, value: NDArray[Any]) -> None:
        """Set every element of a non-empty array to `value`, a 0-d array of its dtype."""
        # As bits, since dpnp would drop the sign of a negative zero.
        words = value.reshape(1).view(f"u{min(value.itemsize, 8)}")
        for place, word in enumerate(words.tolist()):
            self.restride(array, array.shape, words.dtype, array.strides, 8 * place).fill(word)

    def launch(self, source: str, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        """Queue the CUDA kernel `name`, a C++ name expression, compiling `source` on first use.

        An argument is a native array or None for a pointer, or else a NumPy scalar or record.
        """
        raise TypeError(f"{self.device} does not run CUDA kernels.")

    @abstractmethod
    def index_of(self, array: Native) -> int:
        """Return the index of the device of this kind that holds a caller's array."""

    @abstractmethod
    def index_at(self, address: int, named: Any) -> int:
        """Return the index of the device of this kind that holds `address`.

        `named` is what the array interface gives as its stream or queue.
        """

    @abstractmethod
    def stream_at(self, named: Any, exporter: object, address: int = 0) -> Stream:
        """Return the stream that `exporter` names for its memory at `address`."""

    @abstractmethod
    def adopt(self, array: Native) -> tuple[Native, Stream]:
        """Return a view of a caller's array for our work, and the stream of its pending work."""

    def stream_name(self, stream: Stream) -> Any:
        """Return `stream` as the exchange protocols name it."""
        return stream

    def dlpack_stream(self) -> Any:
        """Return the current stream as the ``stream=`` of ``__dlpack__``."""
        return self.stream_name(self.current_stream())

    @abstractmethod
    def from_capsule(self, capsule: object) -> Native:
        """Consume a DLPack capsule that was made for `dlpack_stream`."""

    @abstractmethod
    def to_capsule(self, array: Native, stream: Any, max_version: tuple[int, int] | None) -> Any:
        """Export through DLPack, ordering the consumer's `stream` after the current one."""

    @abstractmethod
    def consumer_stream(self, stream: Any) -> Stream | None:
        """Return the stream that a ``__dlpack__`` caller names, or None if it cannot be held."""


Backend: TypeAlias = SyncBackend | AsyncBackend
"""Asking `is_host` tells the type checker which of the two it has."""


def asynchronous(backend: Backend) -> AsyncBackend:
    """Return a backend that the caller knows to be no host."""
    if backend.is_host:
        raise TypeError("The host has no streams.")
    return backend
