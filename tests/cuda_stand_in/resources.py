"""RMM's memory resources. Its buffers and adaptors are its own."""

import ctypes
import sys
from collections import Counter
from functools import partial

import rmm
from cupy_backends.cuda.api import runtime

from cuda_stand_in import memory, streams
from cuda_stand_in.driver import object_at, queue_at, thread

_USED = runtime.cudaMemPoolAttrUsedMemCurrent
_MARKS = runtime.cudaMemPoolAttrUsedMemHigh, runtime.cudaMemPoolAttrReservedMemCurrent


def _allocate(kind, pool, nbytes, stream):
    if pool is None:
        return memory.allocate(nbytes, kind, thread.device)
    with streams.lock:
        address = memory.allocate(
            nbytes, kind, thread.device, queue_at(stream.__cuda_stream__()[1])
        )
        pool[_USED] += nbytes
        for mark in _MARKS:
            pool[mark] = max(pool[mark], pool[_USED])
        return address


def _free(pool, address, nbytes, stream, is_finalizing=sys.is_finalizing):
    if is_finalizing():
        return
    if pool is None:
        memory.free(address)
        return
    with streams.lock:
        pool[_USED] -= nbytes
        memory.free(address, queue_at(stream.__cuda_stream__()[1], memory.find(address).device))


class _Resource(rmm.mr.CallbackMemoryResource):
    def __init__(self, pool=None):
        super().__init__(partial(_allocate, self.kind, pool), partial(_free, pool))
        # RMM does not hold the callbacks against the collector, which may clear them too soon.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))


class _Pool(_Resource):
    def __init__(self, handle=None):
        super().__init__(Counter() if handle is None else object_at(int(handle)))


def install():
    for name, base, kind in [
        ("CudaMemoryResource", _Resource, memory.DEVICE),
        ("ManagedMemoryResource", _Resource, memory.MANAGED),
        ("PinnedHostMemoryResource", _Resource, memory.PINNED),
        ("CudaAsyncMemoryResource", _Pool, memory.DEVICE),
        ("CudaAsyncViewMemoryResource", _Pool, memory.DEVICE),
    ]:
        setattr(rmm.mr, name, type(name, (base,), {"kind": kind}))
    chosen = [rmm.mr.CudaMemoryResource() for _ in range(runtime.getDeviceCount())]
    rmm.mr.get_per_device_resource = chosen.__getitem__
    rmm.mr.set_per_device_resource = chosen.__setitem__
    rmm.mr.get_current_device_resource = lambda: chosen[thread.device]
    rmm.mr.set_current_device_resource = lambda mr: chosen.__setitem__(thread.device, mr)
