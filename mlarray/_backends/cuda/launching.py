"""The one way in which the CUDA backend launches a kernel of ours."""

from functools import lru_cache
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from mlarray._backends.base import Native
from mlarray._backends.cuda.memory import CudaMemory
from mlarray._backends.host import HOST

_REPORT = np.dtype(np.int64)


@lru_cache(maxsize=1024)
def _kernel(source: str, name: str) -> Any:
    """Return one instantiation. CuPy compiles and loads it for each device."""
    module = cupy.RawModule(code=source, options=("-std=c++17",), name_expressions=[name])
    return module.get_function(name)


class CudaLauncher(CudaMemory):
    runs_cuda_source = True

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._reports: list[tuple[Native, NDArray[Any]]] = []

    def launch(self, source: str, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        _kernel(source, name)((blocks,), (threads,), arguments)

    def launch_and_report(
        self, source: str, name: str, blocks: int, threads: int, *arguments: Any
    ) -> int:
        """Launch with one more argument, a zeroed ``long long*``. Wait, and return its value.

        The kernel may only store there, since it is pinned host memory: that spares a download.
        """
        try:
            report, on_host = self._reports.pop()
        except IndexError:
            report = self.allocate(_REPORT.itemsize, "pinned")
            on_host = HOST.array_at(self.address(report), (), _REPORT, (), report)
        on_host[()] = 0
        self.launch(source, name, blocks, threads, *arguments, report)
        self.drain(self.current_stream())
        value = int(on_host)
        self._reports.append((report, on_host))
        return value
