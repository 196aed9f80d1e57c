"""Launching the CUDA backend's kernels for reduction."""

from mlarray._backends.cuda.launching import CudaLauncher


class CudaReduceKernels:
    def __init__(self, backend: CudaLauncher) -> None:
        self._backend = backend
