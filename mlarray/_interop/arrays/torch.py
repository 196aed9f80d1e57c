"""torch tensors."""

from typing import Any

from mlarray._backends.base import Backend, asynchronous
from mlarray._backends.host import HOST
from mlarray._convert.engine import PrivateCopy, Source
from mlarray._core.device import backend_of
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
from mlarray._memory.view import View, host_view


class Torch(Library):
    kind = "torch"
    types = ("torch:Tensor",)
    floor = ("torch", "2.4")
    sparse_kind = "torch"

    def read(self, data: Any, dtype: Any) -> Source:
        is_zero = data._is_zerotensor()  # which has no memory; an old torch hands NumPy garbage
        try:
            if not is_zero:
                return host_view(data.numpy(), data)  # refuses all else that needs the care below
        except (TypeError, RuntimeError):
            pass
        tensor = data.detach()
        if str(tensor.layout) != "torch.strided":
            raise sparse_refusal()
        if hasattr(tensor, "get_mask") or tensor.is_quantized or tensor.is_nested:
            raise TypeError(
                "Masked, quantized and nested tensors are not supported. Make it plain."
            )
        narrow = tensor.is_floating_point() and tensor.itemsize < 4
        widen = narrow and str(tensor.dtype) != "torch.float16"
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
        return backend_of(str(data.device)) if data.is_cuda else HOST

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
        if not view.backend.is_host:
            _share_stream(view)
            return torch.from_dlpack(dlpack.Producer(view))
        tensor = torch.from_numpy(with_plain_booleans(view).array)
        like = labels.like
        return tensor if like is None or like.is_cpu else tensor.to(like.device)

    def write_locked(self, view: View) -> Any:
        return locked_copy(self.write(view, OutputLabels()))


def _read_plain(tensor: Any, owner: object) -> View:
    if tensor.is_cpu:
        return host_view(tensor.numpy(), owner)
    view = dlpack.read(tensor)  # its CUDA interface names no stream
    view.owner, view.readonly = owner, is_locked(owner)
    _share_stream(view)
    return view


def _share_stream(view: View) -> None:
    """Keep torch's current stream in order with ours. DLPack orders them only once."""
    backend = asynchronous(view.backend)
    stream = imported("torch").cuda.current_stream(backend.device.index)
    view.share(backend.stream_at(stream.cuda_stream, stream))
