"""CuPy arrays."""

from typing import Any

from mlarray._backends.base import AsyncBackend, asynchronous
from mlarray._convert.engine import Source
from mlarray._core.device import backend_at
from mlarray._interop.arrays.device_library import DeviceLibrary
from mlarray._interop.protocols.buffers import usable
from mlarray._memory.view import foreign_view


class Cupy(DeviceLibrary):
    kind = "cupy"
    types: tuple[str, ...] = ("cupy:ndarray",)
    floor = ("cupy", "14")
    device_kind = "cuda"
    native_on: str | None = "cuda"
    sparse_kind = "cupyx"

    def read(self, data: Any, dtype: Any) -> Source:
        backend = self.backend_of(data)
        array, stream = backend.adopt(data)
        return usable(foreign_view(array, backend, stream, data))

    def backend_of(self, data: Any) -> AsyncBackend:
        return asynchronous(backend_at("cuda", data.data.device_id))
