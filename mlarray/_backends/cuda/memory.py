"""The CUDA backend's memory: RMM's blocks, seen as CuPy arrays."""

import math
import weakref
from functools import cached_property
from typing import Any

import cupy
import rmm
from cuda.bindings.runtime import cudaMemPool_t
from cupy.cuda import MemoryPointer, runtime
from rmm.pylibrmm.stream import Stream as RmmStream

from mlarray._backends.base import MemoryInfo, MemoryKind, Native, Stream
from mlarray._backends.cuda.streams import CudaStreams, StreamHandle
from mlarray._core.dtypes import BYTE, DType
from mlarray._core.layout import Shape, extent

_KINDS: dict[int | None, MemoryKind] = {
    runtime.memoryTypeManaged: "shared",
    runtime.memoryTypeHost: "pinned",
}
_INVALID_VALUE = 1  # cudaErrorInvalidValue
_POOL_SHARE = 8  # the pool caches up to an eighth of the device's memory


class _Memory(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    """CuPy's handle on memory, with its owner in the open."""

    __slots__ = ("owner",)


def _for_rmm(stream: Stream) -> RmmStream:
    """Return `stream` as RMM takes it. It lives until the last block is freed on it."""
    handle = StreamHandle(stream.ptr, stream)
    # In a garbage cycle with a block, the stream would be destroyed first. This keeps it out.
    weakref.finalize(handle, id, stream).atexit = False
    return RmmStream(handle)


class CudaMemory(CudaStreams):
    _last_stream: tuple[Stream, RmmStream] | None = None
    """The stream of the last allocation, in CuPy's form and in RMM's."""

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

    def _resource(self, memory: MemoryKind = "device") -> Any:
        """Return the program's resource, or our pool where the program has left RMM's default."""
        if memory == "device":
            resource = rmm.mr.get_per_device_resource(self._index)
            is_default = type(resource) is rmm.mr.CudaMemoryResource
            return self._pool[1] if is_default and self._has_pools else resource
        if memory == "shared":
            return rmm.mr.ManagedMemoryResource()
        return rmm.mr.PinnedHostMemoryResource()

    def _malloc(self, nbytes: int, memory: MemoryKind = "device") -> Any:
        current, last = cupy.cuda.get_current_stream(self._index), self._last_stream
        if last is None or last[0] is not current:
            last = self._last_stream = current, _for_rmm(self.current_stream())
        block = rmm.DeviceBuffer(size=nbytes, stream=last[1], mr=self._resource(memory))
        return self._pointer(block.ptr, nbytes, block)

    def _pointer(self, address: int, nbytes: int, owner: object, offset: int = 0) -> Any:
        memory = _Memory(address, nbytes, owner, self._index)
        memory.owner = owner
        return MemoryPointer(memory, offset)

    def allocate(self, nbytes: int, memory: MemoryKind) -> Native:
        return self.empty((nbytes,), BYTE, (1,), memory)

    def empty(self, shape: Shape, dtype: DType, strides: Shape, memory: MemoryKind) -> Native:
        pointer = self._malloc(math.prod(shape) * dtype.itemsize, memory)
        return cupy.ndarray(shape, dtype, pointer, strides)

    def from_pointer(self, address: int, nbytes: int, owner: object) -> Native:
        return cupy.ndarray((nbytes,), BYTE, self._pointer(address, nbytes, owner))

    def array_at(
        self, address: int, shape: Shape, dtype: DType, strides: Shape, owner: object
    ) -> Native:
        low, high = extent(shape, strides, dtype.itemsize)
        pointer = self._pointer(address + low, high - low, owner, -low)
        return cupy.ndarray(shape, dtype, pointer, strides)

    def holding(self, array: Native, keep: object) -> Native:
        start = array.data
        block = start.mem
        pointer = self._pointer(block.ptr, block.size, (array, keep), start.ptr - block.ptr)
        return cupy.ndarray(array.shape, array.dtype, pointer, array.strides)

    def restride(
        self, array: Native, shape: Shape, dtype: DType, strides: Shape, offset: int = 0
    ) -> Native:
        start = array.data  # null for an empty array, and then CuPy allows no offset
        return cupy.ndarray(
            shape, dtype, start + offset if offset and start.ptr else start, strides
        )

    def address(self, array: Native) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def owner(self, array: Native) -> object:
        memory = array.data.mem
        return memory.owner if type(memory) is _Memory else memory

    def block_size(self, array: Native) -> int:
        return int(array.data.mem.size)

    def memory_kind(self, array: Native) -> MemoryKind:
        address = array.data.mem.ptr
        return _KINDS.get(runtime.pointerGetAttributes(address).type if address else None, "device")

    def index_of(self, array: Native) -> int:
        return int(array.data.device_id)

    def index_at(self, address: int, named: Any) -> int:
        if not address:
            return int(runtime.getDevice())
        if (index := cupy.cuda.UnownedMemory(address, 0, None).device_id) < 0:
            raise ValueError(
                f"The CUDA interface points to {address:#x}, which is not CUDA's memory."
            )
        return int(index)

    def memory_info(self) -> MemoryInfo:
        resource = self._resource()
        if not self._has_pools or resource is not self._pool[1]:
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

    def is_pinned(self, address: int) -> bool:
        return bool(runtime.pointerGetAttributes(address).type == runtime.memoryTypeHost)

    def copy_bytes(self, target: int, source: int, nbytes: int, stream: Stream) -> bool:
        try:
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream.ptr)
        except runtime.CUDARuntimeError as error:
            if error.status != _INVALID_VALUE:
                raise
            return False
        return True
