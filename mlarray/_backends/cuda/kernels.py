"""The CUDA backend's own kernels for computing."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlarray._backends.cuda.backend import CudaBackend


class CudaKernels:
    def __init__(self, backend: "CudaBackend") -> None:
        self._backend = backend
