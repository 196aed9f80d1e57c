"""The backend's primitives, in dpctl's and dpnp's calls."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, wraps
from importlib import import_module, metadata
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import dpctl
import dpctl.memory
import dpnp
import dpnp.tensor
import numpy as np
from dpctl.utils import SequentialOrderManager

from mlarray._backends.base import AsyncBackend, Event, MemoryKind, Native, Stream
from mlarray._backends.host import HOST
from mlarray._backends.registry import fork_error
from mlarray._backends.sycl.extensions import start_extensions
from mlarray._core.device import Device
from mlarray._core.dtypes import BYTE, SUPPORTED, DType
from mlarray._core.layout import Shape, axes_by_stride, extent, slabs
from mlarray._core.rules import FINITE, violations

P = ParamSpec("P")
R = TypeVar("R")

_LASTING_THREADS = "mlarray_", "mlarray-sycl"  # the engine's, and the one below
_USM_TYPES = {
    "device": dpctl.memory.MemoryUSMDevice,
    "shared": dpctl.memory.MemoryUSMShared,
    "pinned": dpctl.memory.MemoryUSMHost,
}
_KINDS: dict[str, MemoryKind] = {"device": "device", "shared": "shared", "host": "pinned"}
_CHECK_SIZE = 1 << 24  # elements checked at once, which bounds the masks
_MOST_UNSWEPT = 256  # operations whose records the runtime may keep, at about 1 KB each


def device_count() -> int:
    # Intel's wheel of its CPU runtime registers a placeholder path, so nothing would find it.
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("intel-opencl-rt") or ():
            if file.name == "libintelocl.so":
                os.environ.setdefault("OCL_ICD_FILENAMES", os.path.realpath(str(file.locate())))
    return len(dpctl.get_devices())


def current_index() -> int:
    return 0


def create(index: int) -> "SyclBackend":
    return SyclBackend(index)


def _queue_at(address: int, syclobj: object) -> Stream:
    """Return a queue for what a SYCL interface names: a queue, a context or a device."""
    if isinstance(syclobj, dpctl.SyclQueue):
        return syclobj
    return dpctl.memory.as_usm_memory(_Memory(address, 1, None, syclobj)).sycl_queue


def _as_twos_complement(values: Native, unsigned: DType) -> Native:
    """Return floats as int64 with the same low bits. dpnp casts them to unsigned as if signed."""
    if unsigned.itemsize == 8 and values.itemsize > 2:
        values = dpnp.where(values >= 2.0**63, values - 2.0**64, values)
    return values.astype(np.int64)


@cache
def _submitter() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, thread_name_prefix="mlarray-sycl")


def _from_lasting_thread(method: Callable[P, R]) -> Callable[P, R]:
    """Intel's CPU runtime keeps 3 KB for good for each thread that has ever queued work."""

    @wraps(method)
    def submit(*arguments: P.args, **options: P.kwargs) -> R:
        thread = threading.current_thread()
        if thread is threading.main_thread() or thread.name.startswith(_LASTING_THREADS):
            return method(*arguments, **options)
        try:
            done = _submitter().submit(method, *arguments, **options)
        except RuntimeError:  # the interpreter is exiting
            return method(*arguments, **options)
        return done.result()

    return submit


class _Memory:
    """Shows dpctl a range of bytes, and holds their owner."""

    def __init__(self, address: int, nbytes: int, owner: object, queue: Stream) -> None:
        self.owner = owner
        self.__sycl_usm_array_interface__ = {
            "version": 1,
            "shape": (nbytes,),
            "strides": None,
            "typestr": "|u1",
            "data": (address, True),
            "syclobj": queue,
        }


class SyclBackend(AsyncBackend):
    library = dpnp
    array_type = dpnp.ndarray

    def __init__(self, index: int) -> None:
        self.device = Device(f"sycl:{index}")
        self._hardware = dpctl.get_devices()[index]
        # dpnp's own queue, so that our results mix with the caller's arrays.
        self.queue = dpnp.get_normalized_queue_device(device=self._hardware)
        start_extensions(self.queue)
        self.default_stream = self.queue
        self._unswept = 0
        self.reads_pageable = self._hardware.is_cpu
        self.placement = {"device": self.queue}
        absent = "" if self._hardware.has_aspect_fp16 else "e"
        absent += "" if self._hardware.has_aspect_fp64 else "dD"
        self.dtypes = frozenset(dtype for dtype in SUPPORTED if dtype.char not in absent)

    @property
    def namespace(self) -> ModuleType:
        return import_module("dpnp")

    @property
    def description(self) -> str:
        return f"{self._hardware.name.strip()}, unified shared memory from dpctl"

    def enter(self) -> tuple[Stream, Any]:
        if self.forked:
            raise fork_error("sycl")
        self._unswept += 1
        return self.queue, None

    def synchronize(self) -> None:
        self._unswept = 0
        self.queue.wait()

    def allocate(self, nbytes: int, memory: MemoryKind) -> Native:
        try:
            block = _USM_TYPES[memory](max(nbytes, 1), queue=self.queue, alignment=64)
        except dpctl.memory.USMAllocationError:
            raise MemoryError(f"Cannot allocate {nbytes:,} bytes on {self.device}.") from None
        return self._view(block, (nbytes,), BYTE, (1,), 0)

    def from_pointer(self, address: int, nbytes: int, owner: object) -> Native:
        if not nbytes:
            return self.allocate(0, "device")
        block = dpctl.memory.as_usm_memory(_Memory(address, nbytes, owner, self.queue))
        return self._view(block, (nbytes,), BYTE, (1,), 0)

    def restride(
        self, array: Native, shape: Shape, dtype: DType, strides: Shape, offset: int = 0
    ) -> Native:
        block, start = array.get_array().usm_data, self.address(array) + offset
        if (start - block._pointer) % dtype.itemsize:  # dpnp counts offsets in elements
            low, high = extent(shape, strides, dtype.itemsize)
            block = self.from_pointer(start + low, high - low, array).get_array().usm_data
        return self._view(block, shape, dtype, strides, start - block._pointer)

    def _view(self, block: Any, shape: Shape, dtype: DType, strides: Shape, offset: int) -> Native:
        size = dtype.itemsize
        steps = None if 0 in shape or not shape else tuple([step // size for step in strides])
        offset = 0 if 0 in shape else offset // size
        tensor = dpnp.tensor.usm_ndarray(shape, dtype, strides=steps, buffer=block, offset=offset)
        return dpnp.ndarray._create_from_usm_ndarray(tensor)

    def address(self, array: Native) -> int:
        return int(array.get_array()._pointer)

    def owner(self, array: Native) -> object:
        return array.get_array().usm_data

    def block_size(self, array: Native) -> int:
        return int(array.get_array().usm_data.nbytes)

    def memory_kind(self, array: Native) -> MemoryKind:
        return _KINDS[array.usm_type]

    def random_state(self, seed: int | None) -> Any:
        if seed is None:  # dpnp would draw one from NumPy's global generator
            seed = int(np.random.SeedSequence().generate_state(1)[0])
        return dpnp.random.RandomState(seed, sycl_queue=self.queue)

    def check_random_state(self, state: Any) -> None:
        super().check_random_state(state)
        if state.get_sycl_queue() != self.queue:
            raise ValueError(
                f"The generator draws on another queue than {self.device}'s. Make it with "
                "sycl_queue=get_random_state().get_sycl_queue()."
            )

    def current_stream(self) -> Stream:
        return self.queue

    @cached_property
    def _timing_queue(self) -> Stream:
        return dpctl.SyclQueue(self.queue.sycl_context, self._hardware, property="enable_profiling")

    def record(self, stream: Stream, *, timed: bool = False, reuse: Event = None) -> Event:
        # Queues are out of order: dpnp sequences its work through these events alone. A barrier
        # would also wait for dpnp's host tasks, which need the GIL, and can deadlock two threads.
        pending = SequentialOrderManager[stream].submitted_events
        return [self._timing_queue.submit_barrier(pending)] if timed else pending

    def wait(self, stream: Stream, event: Event) -> None:
        SequentialOrderManager[stream].add_event_pair([], event)

    def finish(self, event: Event) -> None:
        for part in event:
            part.wait()
        # The runtime keeps a record of each host task until the whole queue is waited for.
        if self._unswept > _MOST_UNSWEPT:
            self.synchronize()

    def is_idle(self, stream: Stream) -> bool:
        complete = dpctl.event_status_type.complete
        return all(part.execution_status == complete for part in self.record(stream))

    def elapsed(self, start: Event, end: Event) -> float:
        return float(end[0].profiling_info_end - start[0].profiling_info_end) * 1e-9

    def is_pinned(self, address: int) -> bool:
        try:
            dpctl.memory.as_usm_memory(_Memory(address, 1, None, self.queue))
        except ValueError:
            return False
        return True

    @_from_lasting_thread
    def copy_bytes(self, target: int, source: int, nbytes: int, stream: Stream) -> bool:
        # dpctl takes a bare address only as a buffer; the host never reads through these.
        ends = [HOST.from_pointer(address, nbytes, None) for address in (target, source)]
        self.wait(stream, [stream.memcpy_async(*ends, nbytes, self.record(stream))])
        return True

    @_from_lasting_thread
    def convert(self, target: Native, source: Native, rules: int) -> bool:
        if rules and not self.obeys(source, target.dtype, rules):
            return False
        if target.dtype.kind == "u" and source.dtype.kind in "fc":
            source = _as_twos_complement(source.real, target.dtype)
        target.get_array()[...] = source.get_array()
        return True

    @_from_lasting_thread
    def obeys(self, values: Native, dtype: DType, rules: int) -> bool:
        for region in slabs(values.shape, axes_by_stride(values.strides), _CHECK_SIZE):
            part, left = values[region], rules
            if rules & FINITE == FINITE and values.dtype.kind in "fc":  # one pass for two rules
                if not dpnp.isfinite(part).all():
                    return False
                left &= ~FINITE
            if any(mask.any() for _, mask in violations(dpnp, part, dtype, left)):
                return False
        return True

    def index_of(self, array: Native) -> int:
        return int(array.sycl_device.get_unpartitioned_parent_device().get_device_id())

    def index_at(self, address: int, named: Any) -> int:
        return self.index_of(_queue_at(address, named))

    def stream_at(self, named: Any, exporter: object, address: int = 0) -> Stream:
        return self._joined(_queue_at(address, named))

    def _joined(self, queue: Stream) -> Stream:
        """Return another queue, having checked that we can use its memory."""
        if queue.sycl_context != self.queue.sycl_context:
            raise ValueError(
                f"The queue belongs to another SYCL context than {self.device}, so they cannot "
                "share memory. Use a queue of the root device, or copy the data with asnumpy."
            )
        return queue

    def adopt(self, array: Native) -> tuple[Native, Stream]:
        tensor = dpnp.get_usm_ndarray(array)
        queue = self._joined(tensor.sycl_queue)
        ours = tensor[...] if queue == self.queue else tensor.to_device(self.queue)
        return dpnp.ndarray._create_from_usm_ndarray(ours), queue

    def from_capsule(self, capsule: object) -> Native:
        self.synchronize()  # the producer put a barrier on the queue, which `record` cannot see
        return self.adopt(dpnp.tensor._dlpack.from_dlpack_capsule(capsule))[0]

    def to_capsule(self, array: Native, stream: Any, max_version: tuple[int, int] | None) -> Any:
        # dpnp orders nothing for a consumer that names no queue.
        self.drain(self.queue)
        return array.__dlpack__(stream=stream, max_version=max_version)

    def consumer_stream(self, stream: Any) -> Stream | None:
        if stream is None:
            return self.queue
        if not isinstance(stream, dpctl.SyclQueue):
            raise TypeError(f"stream must be a dpctl.SyclQueue, not {type(stream).__name__}.")
        return self._joined(stream)
