"""Launching the CUDA backend's kernels for selection."""

from mlarray._backends.cuda.launching import CudaLauncher


class CudaSelectKernels:
    def __init__(self, backend: CudaLauncher) -> None:
        self._backend = backend
