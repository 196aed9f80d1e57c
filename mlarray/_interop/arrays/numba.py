"""Numba's CUDA arrays."""

from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._interop.arrays.device_library import DeviceLibrary, share_default_stream
from mlarray._interop.library import OutputLabels, imported, strides_copy_reason
from mlarray._interop.protocols import interfaces
from mlarray._memory.view import View, host_view


class Numba(DeviceLibrary):
    """Numba's device arrays. On the host, Numba's array is NumPy's."""

    kind = "numba"
    types = ("numba.cuda.cudadrv.devicearray:DeviceNDArrayBase",)
    floor = ("numba", "0.61")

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


class NumbaManaged(Numba):
    """Numba's managed arrays, which are NumPy arrays too."""

    types = ("numba.cuda.cudadrv.devicearray:ManagedNDArray",)

    def read(self, data: Any, dtype: Any) -> View:
        # NumPy gives this class to what it derives from one, even in ordinary memory.
        if hasattr(data, "gpu_data"):
            return super().read(data, dtype)
        return host_view(np.asarray(data), data)
