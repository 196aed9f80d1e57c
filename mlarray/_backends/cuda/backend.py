"""The CUDA backend: making a device current, calling CuPy, and converting."""

import threading
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import cupy
import cupyx
from cupy.cuda import runtime

# What `cupy.cuda.using_allocator` calls, without the two microseconds of its generator.
from cupy.cuda.memory import _get_thread_local_allocator, _set_thread_local_allocator
from numpy.typing import NDArray

from mlarray._backends.base import Native, Stream
from mlarray._backends.cuda import conversion
from mlarray._backends.cuda.launching import CudaLauncher
from mlarray._backends.cuda.reduction import CudaReduceKernels
from mlarray._backends.cuda.selection import CudaSelectKernels
from mlarray._backends.cuda.streams import LAST_DEFAULT_HANDLE, LEGACY, NAMED_LEGACY
from mlarray._backends.registry import fork_error
from mlarray._core.dtypes import DType

_NO_DEVICE = 100  # cudaErrorNoDevice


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


class _FftPlans(threading.local):
    """CuPy caches plans for each thread."""

    stream = LEGACY
    """The stream on which this thread's plans were last used."""


class CudaBackend(CudaLauncher):
    library = cupy
    array_type = cupy.ndarray
    has_sparse = True

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.reduce_kernels = CudaReduceKernels(self)
        self.select_kernels = CudaSelectKernels(self)
        self._fft_plans = _FftPlans()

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
            return f"{name}, allocated by RMM's {type(self._resource()).__name__}"

    def enter(self) -> tuple[Stream, Any]:
        if self.forked:
            raise fork_error("cuda")
        if (device := runtime.getDevice()) != self._index:
            runtime.setDevice(self._index)
        stream, replaced = cupy.cuda.get_current_stream(self._index), None
        if stream.ptr <= LAST_DEFAULT_HANDLE:
            if stream.ptr == runtime.streamPerThread:  # see current_stream
                replaced = stream
                NAMED_LEGACY.use()
            stream = LEGACY
        saved = device, replaced, _get_thread_local_allocator()
        _set_thread_local_allocator(self._malloc)
        return stream, saved

    def leave(self, saved: Any) -> None:
        device, stream, allocator = saved
        _set_thread_local_allocator(allocator)
        if stream is not None:
            stream.use()
        # A new thread has device 0 current, and going back to that would create its context.
        if device != self._index and not threading.current_thread().name.startswith("mlarray"):
            runtime.setDevice(device)

    def guarded(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        if name.startswith("linalg."):
            # By default CuPy returns garbage for a singular matrix, where NumPy raises.
            return cupyx.errstate(linalg="raise")(function)  # type: ignore[no-any-return]
        if not name.startswith("fft."):
            return function

        def transform(*arguments: Any, **options: Any) -> Any:
            # A cached plan has one work area, which two streams would use at once.
            if (stream := self.current_stream()) != self._fft_plans.stream:
                cupy.fft.config.get_plan_cache().clear()
                self._fft_plans.stream = stream
            return function(*arguments, **options)

        return transform

    def fused(self, name: str) -> Callable[..., Any] | None:
        return getattr(import_module("cupyx.scipy.special"), name, None)

    def random_state(self, seed: int | None) -> Any:
        return cupy.random.RandomState(seed)

    def convert(self, target: Native, source: Native, rules: int) -> bool:
        dtype, strides = source.dtype, source.strides
        launch = conversion.plan(source.shape, target.dtype, target.strides, dtype, strides, rules)
        if launch is None:
            ends = target.data.ptr, source.data.ptr
            runtime.memcpyAsync(*ends, source.nbytes, runtime.memcpyDefault, self._handle())
        elif rules:
            return not self.launch_and_report(*launch, target, source)
        else:
            self.launch(*launch, target, source, None)
        return True

    def obeys(self, values: Native, dtype: DType, rules: int) -> bool:
        launch = conversion.plan_check(values.shape, dtype, values.dtype, values.strides, rules)
        return not self.launch_and_report(*launch, None, values)

    def fill(self, array: Native, value: NDArray[Any]) -> None:
        flags = array.flags
        if any(value.tobytes()) or not (flags.c_contiguous or flags.f_contiguous):
            super().fill(array, value)
        else:
            runtime.memsetAsync(array.data.ptr, 0, array.nbytes, self._handle())

    def _handle(self) -> int:
        return self.current_stream().ptr  # type: ignore[no-any-return]

    def adopt(self, array: Native) -> tuple[Native, Stream]:
        return array.view(type=cupy.ndarray), self.current_stream()

    def from_capsule(self, capsule: object) -> Native:
        return cupy.from_dlpack(capsule)

    def to_capsule(self, array: Native, stream: Any, max_version: tuple[int, int] | None) -> Any:
        # Old versions of torch send 0 for the legacy stream.
        return array.__dlpack__(stream=stream or runtime.streamLegacy, max_version=max_version)
