"""What a device's allocator holds."""

from mlarray._backends.base import MemoryInfo
from mlarray._convert.lanes import lanes_of
from mlarray._core.device import DeviceLike, backend_of


def memory_info(device: DeviceLike | None = None) -> MemoryInfo:
    """Return the `used`, `peak` and `cached` bytes of mlarray's allocator on a device.

    A figure that the allocator does not know is None. NumPy's and dpctl's know none. On CUDA,
    mlarray's own pool knows all, and a program's resource knows the first two if it is a
    ``StatisticsResourceAdaptor``.
    """
    backend = backend_of(device)
    with backend.activate():
        return backend.memory_info()


def release_memory(device: DeviceLike | None = None) -> None:
    """Give back a device's cached blocks, and the pinned memory that its transfers use."""
    backend = backend_of(device)
    with backend.activate():
        if not backend.is_host:
            lanes_of(backend).release()
        backend.release_memory()
