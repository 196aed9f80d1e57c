"""dpnp arrays, and the tensors under them."""

from typing import Any

from mlarray._backends.base import AsyncBackend, asynchronous
from mlarray._core.device import backend_at, backend_of
from mlarray._interop.arrays.device_library import DeviceLibrary
from mlarray._interop.library import OutputLabels
from mlarray._interop.protocols import interfaces
from mlarray._memory.view import View, foreign_view


class Dpnp(DeviceLibrary):
    kind = "dpnp"
    types = ("dpnp:ndarray", "dpnp.tensor:usm_ndarray")
    floor = ("dpnp", "0.20")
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
        if not hasattr(like, "sycl_queue"):  # none, or an object with only the interface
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
