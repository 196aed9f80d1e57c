"""CUDA devices: CuPy arrays in RMM's memory, on CuPy's current stream."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

import cupy
import cupyx
import numpy as np
import rmm
from cuda.bindings.runtime import cudaMemPool_t
from cupy.cuda import runtime
from rmm.pylibrmm.stream import Stream as RmmStream

from mlarray._backends.base import AsyncBackend, Event, MemoryInfo, MemoryKind, Native, Stream
from mlarray._backends.cuda import conversion
from mlarray._backends.cuda.kernels import CudaKernels
from mlarray._backends.registry import fork_error
from mlarray._core.device import Device
from mlarray._core.dtypes import BYTE, DType
from mlarray._core.layout import Shape

_LEGACY = cupy.cuda.Stream.null
_DEFAULT_HANDLES = (0, runtime.streamLegacy, runtime.streamPerThread)
_KINDS: dict[int, MemoryKind] = {
    runtime.memoryTypeManaged: "shared",
    runtime.memoryTypeHost: "pinned",
}
_NO_DEVICE = 100  # cudaErrorNoDevice
_POOL_SHARE = 8  # the pool caches up to an eighth of the device's memory


def device_count() -> int:
    try:
        return int(runtime.getDeviceCount())
    except runtime.CUDARuntimeError as error:
        if error.status != _NO_DEVICE:
            raise
        return 0


def current_index() -> int:
    return int(runtime.getDevice())


def create(index: int) -> "CudaBackend":
    return CudaBackend(index)


class _Memory(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    """CuPy's handle on memory, with its owner in the open."""

    def __init__(self, address: int, nbytes: int, owner: object, index: int) -> None:
        super().__init__(address, nbytes, owner, index)
        self.owner = owner


class _ForeignStream:
    """A stream handle, and the exporter that promises to keep it alive."""

    def __init__(self, handle: int, exporter: object) -> None:
        self.handle, self.exporter = handle, exporter

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


# CuPy can be set to read the null handle as the per-thread stream, but never this one.
_NAMED_LEGACY = cupy.cuda.Stream.from_external(_ForeignStream(runtime.streamLegacy, None))


@lru_cache(maxsize=1024)
def _kernel(source: str, name: str) -> Any:
    """Return one instantiation. CuPy compiles and loads it for each device."""
    module = cupy.RawModule(code=source, options=("-std=c++17",), name_expressions=[name])
    return module.get_function(name)


class CudaBackend(AsyncBackend):
    library = cupy
    array_type = cupy.ndarray
    default_stream = _LEGACY
    runs_cuda_source = True

    def __init__(self, index: int) -> None:
        self.device = Device(f"cuda:{index}")
        self._index = index
        self.kernels = CudaKernels(self)

    @property
    def namespace(self) -> ModuleType:
        return import_module("array_api_compat.cupy")

    @property
    def sparse(self) -> ModuleType:
        return import_module("cupyx.scipy.sparse")

    @property
    def description(self) -> str:
        with self.activate():
            name = runtime.getDeviceProperties(self._index)["name"].decode()
            return f"{name}, allocated by RMM's {type(self._resource('device')).__name__}"

    def function(self, name: str) -> Callable[..., Any]:
        found = super().function(name)
        # By default CuPy returns garbage for a singular matrix, where NumPy raises.
        return cupyx.errstate(linalg="raise")(found) if name.startswith("linalg.") else found

    def takes_out(self, function: Callable[..., Any]) -> bool:
        return isinstance(function, cupy.ufunc)

    @contextmanager
    def activate(self) -> Iterator[None]:
        if self.forked:
            raise fork_error("cuda")
        with cupy.cuda.Device(self._index), cupy.cuda.using_allocator(self._malloc):
            stream = cupy.cuda.get_current_stream()
            if stream.ptr != runtime.streamPerThread:
                yield
                return
            _NAMED_LEGACY.use()  # see current_stream; `with` would undo a caller's own use()
            try:
                yield
            finally:
                stream.use()

    def synchronize(self) -> None:
        runtime.deviceSynchronize()

    @cached_property
    def _pool(self) -> tuple[int, Any]:
        """The handle and RMM resource of our own pool, which gives back what it cannot use."""
        handle = runtime.memPoolCreate(
            runtime.MemPoolProps(
                runtime.cudaMemAllocationTypePinned,
                runtime.cudaMemHandleTypeNone,
                runtime.cudaMemLocationTypeDevice,
                self._index,
            )
        )
        threshold = runtime.memGetInfo()[1] // _POOL_SHARE
        runtime.memPoolSetAttribute(handle, runtime.cudaMemPoolAttrReleaseThreshold, threshold)
        return handle, rmm.mr.CudaAsyncViewMemoryResource(cudaMemPool_t(handle))

    @cached_property
    def _has_pools(self) -> bool:
        """False on some virtual GPUs."""
        supported = runtime.cudaDevAttrMemoryPoolsSupported
        return bool(runtime.deviceGetAttribute(supported, self._index))

    def _programs_resource(self) -> Any:
        """Return the program's resource, or None where our pool stands in for RMM's default."""
        resource = rmm.mr.get_per_device_resource(self._index)
        return None if type(resource) is rmm.mr.CudaMemoryResource and self._has_pools else resource

    def _resource(self, memory: MemoryKind) -> Any:
        if memory == "shared":
            return rmm.mr.ManagedMemoryResource()
        if memory == "pinned":
            return rmm.mr.PinnedHostMemoryResource()
        return self._programs_resource() or self._pool[1]

    def _malloc(self, nbytes: int, memory: MemoryKind = "device") -> Any:
        stream = RmmStream(self.current_stream())
        block = rmm.DeviceBuffer(size=nbytes, stream=stream, mr=self._resource(memory))
        return cupy.cuda.MemoryPointer(_Memory(block.ptr, nbytes, block, self._index), 0)

    def allocate(self, nbytes: int, memory: MemoryKind) -> Native:
        return cupy.ndarray((nbytes,), BYTE, self._malloc(nbytes, memory))

    def from_pointer(self, address: int, nbytes: int, owner: object) -> Native:
        pointer = cupy.cuda.MemoryPointer(_Memory(address, nbytes, owner, self._index), 0)
        return cupy.ndarray((nbytes,), BYTE, pointer)

    def restride(
        self, array: Native, shape: Shape, dtype: DType, strides: Shape, offset: int = 0
    ) -> Native:
        start = array.data  # null for an empty array, and then CuPy allows no offset
        return cupy.ndarray(
            shape, dtype, start + offset if offset and start.ptr else start, strides
        )

    def address(self, array: Native) -> int:
        return int(array.data.ptr)

    def owner(self, array: Native) -> object:
        memory = array.data.mem
        return memory.owner if isinstance(memory, _Memory) else memory

    def block_size(self, array: Native) -> int:
        return int(array.data.mem.size)

    def memory_kind(self, array: Native) -> MemoryKind:
        address = array.data.mem.ptr
        kind = runtime.pointerGetAttributes(address).type if address else None
        return _KINDS.get(kind, "device")  # type: ignore[arg-type]

    def memory_info(self) -> MemoryInfo:
        if (resource := self._programs_resource()) is not None:
            counts = getattr(resource, "allocation_counts", None)
            return MemoryInfo(counts.current_bytes, counts.peak_bytes) if counts else MemoryInfo()
        used, peak, reserved = [
            runtime.memPoolGetAttribute(self._pool[0], attribute)
            for attribute in (
                runtime.cudaMemPoolAttrUsedMemCurrent,
                runtime.cudaMemPoolAttrUsedMemHigh,
                runtime.cudaMemPoolAttrReservedMemCurrent,
            )
        ]
        return MemoryInfo(used, peak, reserved - used)

    def release_memory(self) -> None:
        self.synchronize()  # frees are queued on streams
        if self._has_pools:
            runtime.memPoolTrimTo(self._pool[0], 0)

    def random_state(self, seed: int | None) -> Any:
        return cupy.random.RandomState(seed)

    def current_stream(self) -> Stream:
        # The per-thread handle names a different stream in each thread, so we work on the
        # legacy default stream instead, which is ordered with all of them.
        stream = cupy.cuda.get_current_stream(self._index)
        return _LEGACY if stream.ptr in _DEFAULT_HANDLES else stream

    @cached_property
    def _side_stream(self) -> Stream:
        """Only one, since pools reuse a block soonest on the stream that freed it."""
        return cupy.cuda.Stream(non_blocking=True)

    def side_stream(self) -> AbstractContextManager[Any]:
        return self._side_stream  # type: ignore[no-any-return]

    def stream_at(self, named: Any, exporter: object, address: int = 0) -> Stream:
        # None promises that no work is pending, but Numba and torch say so regardless.
        if named is None or named in _DEFAULT_HANDLES:
            return _LEGACY
        if named == (current := self.current_stream()).ptr:
            return current
        return cupy.cuda.Stream.from_external(_ForeignStream(named, exporter))

    def record(self, stream: Stream, *, timed: bool = False) -> Event:
        return stream.record(cupy.cuda.Event(disable_timing=not timed))

    def wait(self, stream: Stream, event: Event) -> None:
        stream.wait_event(event)

    def finish(self, event: Event) -> None:
        event.synchronize()

    def is_idle(self, stream: Stream) -> bool:
        return bool(stream.done)

    def elapsed(self, start: Event, end: Event) -> float:
        return float(cupy.cuda.get_elapsed_time(start, end)) * 1e-3

    def is_pinned(self, address: int) -> bool:
        return bool(runtime.pointerGetAttributes(address).type == runtime.memoryTypeHost)

    def copy_bytes(self, target: int, source: int, nbytes: int) -> None:
        stream = self.current_stream().ptr
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream)

    def launch(self, source: str, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        _kernel(source, name)((blocks,), (threads,), arguments)

    def launch_and_report(
        self, source: str, name: str, blocks: int, threads: int, *arguments: Any
    ) -> int:
        """Launch with one more argument, a zeroed ``long long*``. Wait, and return its value."""
        report = cupy.zeros((), np.int64)
        self.launch(source, name, blocks, threads, *arguments, report)
        return int(report.item())

    def convert(self, target: Native | None, source: Native, rules: int) -> bool:
        like = source if target is None else target
        name, blocks, plan = conversion.plan_launch(
            source.shape, like.dtype, like.strides, source.dtype, source.strides
        )
        launch = conversion.source_code(), name, blocks, conversion.THREADS
        if rules:
            return not self.launch_and_report(*launch, target, source, plan, np.int32(rules))
        self.launch(*launch, target, source, plan, np.int32(rules), None)
        return True

    def index_of(self, array: Native) -> int:
        return int(array.data.device_id)

    def index_at(self, address: int, named: Any) -> int:
        index = cupy.cuda.UnownedMemory(address, 0, None).device_id if address else current_index()
        if index < 0:
            raise ValueError(
                f"The CUDA interface points to {address:#x}, which is not CUDA's memory."
            )
        return int(index)

    def adopt(self, array: Native) -> tuple[Native, Stream]:
        return array.view(type=cupy.ndarray), self.current_stream()

    def dlpack_stream(self) -> Any:
        return self.current_stream().ptr or runtime.streamLegacy

    def from_capsule(self, capsule: object) -> Native:
        return cupy.from_dlpack(capsule)

    def to_capsule(self, array: Native, stream: Any, max_version: tuple[int, int] | None) -> Any:
        # Old versions of torch send 0 for the legacy stream.
        return array.__dlpack__(stream=stream or runtime.streamLegacy, max_version=max_version)

    def consumer_stream(self, stream: Any) -> Stream | None:
        if stream is None or stream in _DEFAULT_HANDLES:
            return _LEGACY
        # Any other handle may be destroyed as soon as the export returns.
        current = self.current_stream()
        return current if stream == current.ptr else None
