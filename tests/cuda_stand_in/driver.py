"""The CUDA runtime, as CuPy calls it.

CuPy's compiled modules reach the runtime through a table of function pointers, which each reads as
it is imported. We replace the entries, so CuPy's streams, events, devices, pools, transfers and
protocols are its own.
"""

import ctypes
import itertools
import os
import re
import threading
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace

from cupy_backends.cuda.api import driver, runtime

from cuda_stand_in import memory, streams
from cuda_stand_in.kernels import build
from cuda_stand_in.memory import DEVICE, MANAGED, PINNED, UNREGISTERED
from cuda_stand_in.streams import Queue, counts

_DEVICES = 2
_INVALID_VALUE, _INVALID_DEVICE, _INVALID_HANDLE, _NOT_READY = 1, 101, 400, 600
_ALREADY_REGISTERED = 712
_CAPTURE_UNSUPPORTED, _CAPTURE_ISOLATION, _CAPTURE_IMPLICIT, _CAPTURED_EVENT = 900, 905, 906, 907
_ATTRIBUTES = {
    75: 9,  # the compute capability, 9.0
    runtime.cudaDevAttrMaxSharedMemoryPerBlock: 48 << 10,
    runtime.cudaDevAttrMaxThreadsPerBlock: 1024,
    runtime.cudaDevAttrMemoryPoolsSupported: 1,
    runtime.cudaDevAttrMultiProcessorCount: 4,
    runtime.cudaDevAttrWarpSize: 32,
}

_legacy = [Queue(device) for device in range(_DEVICES)]
_handles, _objects = itertools.count(0x1000, 0x10), {}
_capturing = []


class _Thread(threading.local):
    device = 0
    rehearsal = None  # while `library` runs a call of CuPy's: how many kernels it has launched

    def __init__(self):
        self.queues = [Queue(legacy.device, legacy) for legacy in _legacy]


thread = _Thread()


class ValuesNeeded(BaseException):
    """CuPy wants to read what one of its kernels should have computed."""


class NoCounterpart(Exception):
    """CuPy launched a kernel from a call that the stand-in does not replace."""


def _require(condition, status):
    if not condition:
        raise runtime.CUDARuntimeError(status)


def _new(value):
    _objects[handle := next(_handles)] = value
    return handle


def object_at(handle):
    _require(handle in _objects, _INVALID_HANDLE)
    return _objects[handle]


def _destroy(handle):
    del _objects[handle]


def queue_at(handle, device=None):
    if handle > runtime.streamPerThread:
        return object_at(handle)
    queues = thread.queues if handle == runtime.streamPerThread else _legacy
    queue = queues[thread.device if device is None else device]
    if _capturing and device is None:
        _require(all(other.legacy is not queue for other in _capturing), _CAPTURE_IMPLICIT)
    return queue


def queue_for_launch(handle):
    queue = queue_at(handle)
    _require(queue.device == thread.device, _INVALID_HANDLE)
    return queue


def skip_kernel(*_, **__):
    """Take the place of one of CuPy's own kernels."""
    if thread.rehearsal is None:
        raise NoCounterpart("The CUDA stand-in has no NumPy counterpart for this kernel.")
    thread.rehearsal += 1
    return 0


def _outstanding(handle):
    queue = queue_at(handle)
    _require(queue.capture is None, _CAPTURE_UNSUPPORTED)
    return queue.outstanding()


def _recorded(handle):
    event = object_at(handle)
    _require(event.capture is None, _CAPTURED_EVENT)
    return event.points


def _span(address, nbytes):
    """Return a range's kind and bytes. It must lie in one block, or in none."""
    block = memory.find(address)
    _require(address and block is memory.find(address + nbytes - 1), _INVALID_VALUE)
    if block is None:
        return UNREGISTERED, memory.at(address, nbytes)
    return block.kind, block.bytes[address - block.start :][:nbytes]


class Runtime:
    """Functions of ``cupy.cuda.runtime``. The others fail, as they do with no driver."""

    def getDeviceCount():
        return _DEVICES

    def getDevice():
        return thread.device

    def setDevice(device):
        _require(0 <= device < _DEVICES, _INVALID_DEVICE)
        thread.device = device

    def getDeviceProperties(device):
        return {"name": b"CUDA stand-in", "multiProcessorCount": 4, "warpSize": 32}

    def deviceGetAttribute(attribute, device):
        return _ATTRIBUTES.get(attribute, 0)

    def deviceCanAccessPeer(device, peer):
        return 0

    def runtimeGetVersion():
        return 13000

    driverGetVersion = runtimeGetVersion

    def _ensure_context():
        pass

    def deviceSynchronize():
        streams.wait(streams.everything(thread.device))

    def streamCreateWithPriority(flags, priority):
        legacy = None if flags & runtime.streamNonBlocking else _legacy[thread.device]
        return _new(Queue(thread.device, legacy))

    def streamGetFlags(stream):
        return int(stream > runtime.streamPerThread and queue_at(stream).legacy is None)

    def streamSynchronize(stream):
        streams.wait(_outstanding(stream))

    def streamQuery(stream):
        return 0 if streams.poll(_outstanding(stream)) else _NOT_READY

    def streamWaitEvent(stream, event, flags=0):
        queue, event = queue_at(stream), object_at(event)
        counts["stream_waits"] += 1
        if queue.capture is None:
            queue.capture = event.capture  # which joins the capture, if there is one
        _require(queue.capture is event.capture or not event.points, _CAPTURE_ISOLATION)
        queue.put(after=event.points)

    def launchHostFunc(stream, function, argument):
        queue_at(stream).put(partial(function, argument))

    def streamBeginCapture(stream, mode=None):
        queue_at(stream).capture = []
        _capturing.append(queue_at(stream))

    def streamIsCapturing(stream):
        return queue_at(stream).capture is not None

    def streamEndCapture(stream):
        graph = queue_at(stream).capture
        _capturing.remove(queue_at(stream))
        for each in [*_legacy, *thread.queues, *_objects.values()]:
            if getattr(each, "capture", None) is graph:
                each.capture = None
        return _new(graph)

    def graphInstantiate(graph):
        return _new(object_at(graph))

    def graphLaunch(graph, stream):
        for work in object_at(graph):
            queue_at(stream).put(work)

    def eventCreateWithFlags(flags):
        timed = not flags & runtime.eventDisableTiming
        return _new(SimpleNamespace(points=[], capture=None, device=thread.device, timed=timed))

    def eventRecord(event, stream):
        queue, event = queue_at(stream), object_at(event)
        _require(queue.device == event.device, _INVALID_HANDLE)
        counts["records"] += 1
        event.points = [queue.put(lambda: setattr(event, "time", time.perf_counter()))]
        event.capture = queue.capture

    def eventSynchronize(event):
        streams.wait(_recorded(event))

    def eventQuery(event):
        return 0 if streams.poll(_recorded(event)) else _NOT_READY

    def eventElapsedTime(start, end):
        _require(object_at(start).timed and object_at(end).timed, _INVALID_HANDLE)
        _require(streams.poll(_recorded(start) + _recorded(end)), _NOT_READY)
        return 1e3 * (object_at(end).time - object_at(start).time)

    streamDestroy = eventDestroy = graphDestroy = graphExecDestroy = _destroy

    def malloc(nbytes):
        return memory.allocate(nbytes, DEVICE, thread.device)

    def mallocManaged(nbytes, flags=0):
        return memory.allocate(nbytes, MANAGED, thread.device)

    def hostAlloc(nbytes, flags):
        return memory.allocate(nbytes, PINNED, thread.device)

    free = freeHost = memory.free

    def hostRegister(address, nbytes, flags):
        _require(_span(address, nbytes)[0] == UNREGISTERED, _ALREADY_REGISTERED)
        memory.Block(memory.at(address, nbytes), PINNED, thread.device)

    def hostUnregister(address):
        memory.find(address).forget()

    def pointerGetAttributes(address):
        if (block := memory.find(address)) is None:
            return runtime.PointerAttributes(-2, 0, address, UNREGISTERED)
        on_host = 0 if block.kind == DEVICE else address
        return runtime.PointerAttributes(block.device, address, on_host, block.kind)

    def pointerGetMemoryType(address):
        return Runtime.pointerGetAttributes(address).type

    def memGetInfo():
        return memory.CAPACITY, memory.CAPACITY

    def memPoolCreate(properties):
        return _new(Counter())

    def memPoolSetAttribute(pool, attribute, value):
        object_at(pool)[attribute] = value

    def memPoolGetAttribute(pool, attribute):
        return object_at(pool)[attribute]

    def memPoolTrimTo(pool, nbytes):
        pool = object_at(pool)
        pool[runtime.cudaMemPoolAttrReservedMemCurrent] = pool[
            runtime.cudaMemPoolAttrUsedMemCurrent
        ]

    def memcpyAsync(target, source, nbytes, kind, stream):
        if not nbytes:
            return
        (to, target), (origin, source) = _span(target, nbytes), _span(source, nbytes)
        if thread.rehearsal:
            if to in (UNREGISTERED, PINNED) and kind == runtime.memcpyDeviceToHost:
                raise ValuesNeeded
            return
        counts["copies"] += 1
        blocks = to == UNREGISTERED or (to == PINNED and origin in (UNREGISTERED, PINNED))
        if origin == UNREGISTERED and not (blocks or streams.skipping):
            staged = memory.untraced(nbytes)  # at once, ahead of the stream's earlier work
            staged[...] = source
            source = staged
        queue_at(stream).put(partial(target.__setitem__, ..., source))
        if blocks:
            Runtime.streamSynchronize(stream)

    def memcpy(target, source, nbytes, kind):
        Runtime.memcpyAsync(target, source, nbytes, kind, 0)
        if nbytes and PINNED in (_span(target, 1)[0], _span(source, 1)[0]):
            Runtime.streamSynchronize(0)

    def memcpyPeerAsync(target, target_device, source, source_device, nbytes, stream):
        Runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream)

    def memsetAsync(address, value, nbytes, stream):
        if nbytes and not thread.rehearsal:
            kind, target = _span(address, nbytes)
            _require(kind != UNREGISTERED, _INVALID_VALUE)
            queue_at(stream).put(partial(target.fill, value & 0xFF))

    def memset(address, value, nbytes):
        Runtime.memsetAsync(address, value, nbytes, 0)


class Driver:
    """Functions of ``cupy.cuda.driver``."""

    launchKernel = skip_kernel

    def moduleGetFunction(module, name):
        return 0


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)
_BRIDGE = """
typedef long intptr_t; typedef unsigned long size_t;
extern "C" {
void* PyObject_CallFunction(void*, const char*, ...);
long PyLong_AsLong(void*); double PyFloat_AsDouble(void*); void Py_DecRef(void*);
int Py_IsInitialized(); void* PyLong_FromLong(long);
}
template <class T> T unbox(void* x) {
    T value = !x ? -1 : T(0.5) ? PyFloat_AsDouble(x) : PyLong_AsLong(x);
    Py_DecRef(x);
    return value;
}
template <> void* unbox(void* x) { return x; }
"""


def _redirect(module, replacements):
    """Replace a Cython module's functions, for callers in Python and in C."""
    functions = {name: each for name, each in vars(replacements).items() if callable(each)}
    capsules = {name: each for name, each in module.__pyx_capi__.items() if name in functions}
    source = _BRIDGE
    for name, capsule in capsules.items():
        # Unlike a callback made by ctypes, these pass exceptions on.
        signature = re.sub(r"(PyObject|struct \w+) \*", "void*", _capsule_name(capsule).decode())
        result, parameters = re.match(
            r"(.*?)\((.*?)(?:void\)|(?:, )?int __pyx)", signature
        ).groups()
        types = parameters.split(", ") if parameters else []
        declared = ", ".join(f"{kind} a{i}" for i, kind in enumerate(types))
        codes = "".join("O" if kind == "void*" else "l" for kind in types)
        passed = "".join(f", (long)a{i}" for i in range(len(types)))
        source += f"""extern "C" {{ EXPORT void* python_{name}; }}
        extern "C" EXPORT {result} c_{name}({declared}) {{
            if (!Py_IsInitialized()) return unbox<{result}>(PyLong_FromLong(0));  // at exit
            return unbox<{result}>(PyObject_CallFunction(python_{name}, "({codes})"{passed}));
        }}\n"""
    bridge = build(source)
    for name, capsule in capsules.items():
        ctypes.c_void_p.in_dll(bridge, f"python_{name}").value = id(functions[name])
        _set_pointer(capsule, ctypes.cast(bridge[f"c_{name}"], ctypes.c_void_p))
    vars(module).update(functions)


def install():
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is compiled into CuPy, and calls the real runtime
    _redirect(runtime, Runtime)
    _redirect(driver, Driver)
