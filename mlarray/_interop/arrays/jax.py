"""JAX arrays."""

from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import PrivateCopy, Source, convert
from mlarray._core.device import backend_of
from mlarray._core.dtypes import SUPPORTED, holder_of
from mlarray._interop.library import (
    READ_ONLY,
    Library,
    OutputLabels,
    booleans_copy_reason,
    imported,
    with_plain_booleans,
)
from mlarray._interop.protocols import dlpack
from mlarray._memory.view import View, host_view

_DLPACK_CUDA = 2


def keeping_64_bits() -> Any:
    """Return the context without which JAX would narrow 64-bit values, and say nothing."""
    has_it = hasattr(imported("jax"), "enable_x64")  # since JAX 0.8
    return imported("jax" if has_it else "jax.experimental").enable_x64(True)


class Jax(Library):
    kind = "jax"
    types = ("jaxlib._jax:ArrayImpl", "jaxlib.xla_extension:ArrayImpl")
    floor = ("jax", "0.5")
    order = "C"
    is_immutable = True

    def read(self, data: Any, dtype: Any) -> Source:
        if self.backend_of(data).is_host:
            return host_view(np.asarray(data).view(), data).frozen()
        if data.dtype in SUPPORTED:
            return dlpack.read(data).frozen()
        held = holder_of(data.dtype)  # JAX widens it, since CuPy has no 8-bit floats
        return PrivateCopy.made_by(
            lambda: convert(dlpack.read(data.astype(held)), copy=True), f"{data.dtype} to {held}"
        )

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
        return READ_ONLY if view.readonly else booleans_copy_reason(view)

    def write(self, view: View, labels: OutputLabels) -> Any:
        with keeping_64_bits():
            return imported("jax").numpy.from_dlpack(dlpack.Producer(with_plain_booleans(view)))

    def write_locked(self, view: View) -> Any:
        return self.write(view, OutputLabels())
