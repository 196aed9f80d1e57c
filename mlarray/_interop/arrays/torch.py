"""torch tensors."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from mlarray._backends.base import AsyncBackend, Backend, Stream, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert.engine import PrivateCopy, Source
from mlarray._core.device import backend_at
from mlarray._core.dtypes import ALL, DType
from mlarray._interop.arrays.locked_tensor import is_locked, locked_copy
from mlarray._interop.library import (
    READ_ONLY,
    Library,
    OutputLabels,
    booleans_copy_reason,
    imported,
    sparse_refusal,
    strides_copy_reason,
    with_plain_booleans,
)
from mlarray._interop.protocols import dlpack
from mlarray._interop.protocols.buffers import usable
from mlarray._memory.view import View, foreign_view, host_view, on_device

_NO_STREAM = -1  # asks a DLPack producer to order nothing


class Torch(Library):
    kind = "torch"
    types = ("torch:Tensor",)
    floor = ("torch", "2.4")
    sparse_kind = "torch"

    def read(self, data: Any, dtype: Any) -> Source:
        is_zero = data._is_zerotensor()  # which has no memory; an old torch hands NumPy garbage
        try:
            if not (is_zero or data.is_cuda):
                return host_view(data.numpy(), data)  # refuses all else that needs the care below
        except (TypeError, RuntimeError):
            pass
        tensor = data.detach()
        if tensor.layout is not imported("torch").strided:
            raise sparse_refusal()
        if hasattr(tensor, "get_mask") or tensor.is_quantized or tensor.is_nested:
            raise TypeError(
                "Masked, quantized and nested tensors are not supported. Make it plain."
            )
        widen = tensor.dtype not in _dtypes() and tensor.is_floating_point()
        elsewhere = not (tensor.is_cpu or tensor.is_cuda)
        if not (widen or elsewhere or is_zero or tensor.is_conj() or tensor.is_neg()):
            return _read_plain(tensor, data)

        def resolve() -> View:
            plain = tensor.clone() if is_zero else tensor
            plain = (plain.cpu() if elsewhere else plain).resolve_conj().resolve_neg()
            return _read_plain(plain.float() if widen else plain, data)

        reason = f"{tensor.device} to cpu" if elsewhere else "a lazy conjugate, negation or zero"
        return PrivateCopy.made_by(resolve, f"{tensor.dtype} to float32" if widen else reason)

    def backend_of(self, data: Any) -> Backend:
        return backend_at("cuda", data.get_device()) if data.is_cuda else HOST

    def place(self, backend: Backend) -> Backend:
        on_gpu = backend.device.kind == "cuda" and imported("torch").cuda.is_available()
        return backend if on_gpu else HOST

    def copy_reason(self, view: View) -> str:
        if view.backend.memory_kind(view.array) == "pinned":
            return "torch takes no pinned memory as a CUDA tensor"
        return (
            READ_ONLY if view.readonly else strides_copy_reason(view) or booleans_copy_reason(view)
        )

    def write(self, view: View, labels: OutputLabels) -> Any:
        torch = imported("torch")
        if not (backend := view.backend).is_host:
            with on_device(backend, view):  # whose end makes torch's stream wait for ours
                view.follow_stream(current_stream_of(backend))
                capsule = dlpack.device_capsule(view, _NO_STREAM)
            return torch.from_dlpack(capsule)
        array = with_plain_booleans(view).array
        # torch refuses NumPy's second name for uint64, which CuPy's results have.
        tensor = torch.from_numpy(array.view(np.uint64) if array.dtype.char == "Q" else array)
        like = labels.like
        return tensor if like is None or like.is_cpu else tensor.to(like.device)

    def write_locked(self, view: View) -> Any:
        return locked_copy(self.write(view, OutputLabels()))


def _read_plain(tensor: Any, owner: object) -> View:
    if tensor.is_cpu:
        return host_view(tensor.numpy(), owner)
    backend = asynchronous(backend_at("cuda", tensor.get_device()))
    current_stream, dtype = current_stream_of(backend), _dtypes().get(tensor.dtype)
    if dtype is None or type(tensor) is not imported("torch").Tensor:  # its fields may mislead
        view = dlpack.read(tensor)
    else:  # a capsule would take four times as long
        strides = tuple([step * dtype.itemsize for step in tensor.stride()])
        array = backend.array_at(tensor.data_ptr(), tuple(tensor.shape), dtype, strides, tensor)
        view = foreign_view(array, backend, current_stream(), owner)
    view.owner, view.readonly = owner, is_locked(owner)
    view.follow_stream(current_stream)
    return usable(view)


@cache
def _dtypes() -> dict[Any, DType]:
    return {getattr(imported("torch"), dtype.name): dtype for dtype in ALL}


@cache
def current_stream_of(backend: AsyncBackend) -> Callable[[], Stream]:
    """Return a function that finds torch's current stream on a device."""
    torch, index = imported("torch"), backend.device.index

    @lru_cache(maxsize=128)  # torch draws its streams from a pool, and never destroys them
    def stream_at(handle: int) -> Stream:
        return backend.stream_at(handle, None)

    # What torch's compiler calls; torch.cuda.current_stream would make an object each time.
    return lambda: stream_at(torch._C._cuda_getCurrentRawStream(index))
