"""JAX arrays."""

from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import Source
from mlarray._core.device import backend_of
from mlarray._interop.library import READ_ONLY, Library, OutputLabels, imported
from mlarray._interop.protocols import dlpack
from mlarray._memory.view import View, host_view

_DLPACK_CUDA = 2


class Jax(Library):
    kind = "jax"
    types = ("jaxlib._jax:ArrayImpl",)
    order = "C"
    is_immutable = True

    def read(self, data: Any, dtype: Any) -> Source:
        if self.backend_of(data).is_host:
            return host_view(np.asarray(data).view(), data).frozen()
        view = dlpack.read(data)
        view.readonly = view.owner is data  # JAX arrays are immutable; a widened copy is ours
        return view

    def backend_of(self, data: Any) -> Backend:
        devices = data.devices()
        if len(devices) == 1 and next(iter(devices)).platform == "gpu":
            code, index = data.__dlpack_device__()
            if code == _DLPACK_CUDA:
                return backend_of(f"cuda:{index}")
        return HOST

    def place(self, backend: Backend) -> Backend:
        on_gpu = backend.device.kind == "cuda" and imported("jax").default_backend() == "gpu"
        return backend if on_gpu else HOST

    def copy_reason(self, view: View) -> str:
        if view.backend.memory_kind(view.array) == "pinned":
            return "JAX takes no pinned memory"
        if view.address % 64:
            return "JAX needs 64-byte alignment"
        return READ_ONLY if view.readonly else ""

    def write(self, view: View, labels: OutputLabels) -> Any:
        jax = imported("jax")
        with jax.enable_x64(True):  # or JAX would narrow 64-bit values without a word
            return jax.numpy.from_dlpack(dlpack.Producer(view))

    def write_locked(self, view: View) -> Any:
        return self.write(view, OutputLabels())
