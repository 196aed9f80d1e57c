"""The libraries whose arrays live only on a device: CuPy, Numba and dpnp."""

from typing import Any

from mlarray._backends.base import AsyncBackend, Backend, asynchronous
from mlarray._backends.host import HOST
from mlarray._core.device import backend_at, backend_of
from mlarray._interop.library import READ_ONLY, Library, OutputLabels, imported, strides_copy_reason
from mlarray._interop.protocols import interfaces
from mlarray._interop.protocols.buffers import usable
from mlarray._memory.view import View, foreign_view


def share_default_stream(view: View) -> None:
    """Note that a library will use `view` on CUDA's default stream, whichever is current."""
    view.share(asynchronous(view.backend).default_stream)


class _DeviceLibrary(Library):
    device_kind: str
    needs_device = True

    def place(self, backend: Backend) -> Backend:
        return backend if backend.device.kind == self.device_kind else backend_of(self.device_kind)

    def copy_reason(self, view: View) -> str:
        return READ_ONLY if view.readonly else ""

    def write(self, view: View, labels: OutputLabels) -> Any:
        return interfaces.lend(view)


class Cupy(_DeviceLibrary):
    kind = "cupy"
    types: tuple[str, ...] = ("cupy:ndarray",)
    device_kind = "cuda"
    native_on: str | None = "cuda"
    sparse_kind = "cupyx"

    def read(self, data: Any, dtype: Any) -> View:
        backend = self.backend_of(data)
        array, stream = backend.adopt(data)
        return usable(foreign_view(array, backend, stream, data))

    def backend_of(self, data: Any) -> AsyncBackend:
        return asynchronous(backend_at("cuda", data.data.device_id))


class Dpnp(_DeviceLibrary):
    kind = "dpnp"
    types = ("dpnp:ndarray", "dpnp.tensor:usm_ndarray")
    device_kind = native_on = "sycl"

    def read(self, data: Any, dtype: Any) -> View:
        backend = self.backend_of(data)
        array, queue = backend.adopt(data)
        return foreign_view(array, backend, queue, data, not array.flags.writable)

    def backend_of(self, data: Any) -> AsyncBackend:
        index = asynchronous(backend_of("sycl")).index_of(data)
        return asynchronous(backend_at("sycl", index))

    def write(self, view: View, labels: OutputLabels) -> Any:
        array, like = interfaces.lend(view), labels.like
        if like is None:
            return array
        if like.sycl_queue != array.sycl_queue:  # dpnp mixes only arrays of one queue
            if like.sycl_context == array.sycl_context:  # otherwise it is copied
                view.share(like.sycl_queue)
            view.backend.synchronize()
            array = array.to_device(like.sycl_queue)
        return array if isinstance(like, view.backend.array_type) else array.get_array()

    def write_locked(self, view: View) -> Any:
        array = interfaces.lend(view)
        array.flags["W"] = False
        return array


class Numba(_DeviceLibrary):
    """Numba's device arrays. On the host, Numba's array is NumPy's."""

    kind = "numba"
    types = ("numba.cuda.cudadrv.devicearray:DeviceNDArrayBase",)

    def read(self, data: Any, dtype: Any) -> View:
        # Its interface calls a broadcast array contiguous.
        interface = {**data.__cuda_array_interface__, "strides": data.strides}
        return interfaces.read_cuda(data, interface)

    def backend_of(self, data: Any) -> Backend:
        return self.read(data, None).backend

    def place(self, backend: Backend) -> Backend:
        return backend if backend.device.kind == "cuda" else HOST

    def copy_reason(self, view: View) -> str:
        return (
            "" if view.backend.is_host else super().copy_reason(view) or strides_copy_reason(view)
        )

    def write(self, view: View, labels: OutputLabels) -> Any:
        if view.backend.is_host:
            return view.array.view()
        cuda = imported("numba.cuda")
        share_default_stream(view)
        with view.backend.activate():
            return cuda.from_cuda_array_interface(interfaces.write_cuda(view), owner=view)
