"""A stand-in for a GPU, under the real CUDA backend, CuPy and RMM.

Run the device tests on it with ``pytest --devices cuda:0 --stand-in``. A script calls `install`
before anything imports CuPy. It needs g++.

- `streams`, `memory`, `driver` and `resources` replace the CUDA runtime. Streams run as late as
  CUDA allows, and fresh and freed memory is poisoned, so a missing wait gives a wrong value.
- `library` lets CuPy's own code check each call, allocate its results and choose their dtype and
  layout. NumPy supplies the values in place of CuPy's kernels. In `sparse`, SciPy does.
- `kernels` runs our own CUDA source on the CPU.

It cannot show speed; CuPy's own rounding, flushed subnormals and out-of-range casts; inline PTX;
races within a kernel, misaligned loads or a lack of registers; the host reading device memory;
a second wait inside one call of CuPy's; a missing wait before an FFT or sparse arithmetic; or
torch, JAX, Numba and cuDF on a GPU. Tests that need those are marked ``gpu``.
"""

import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

from cuda_stand_in import streams
from cuda_stand_in.kernels import run_on_host

__all__ = ["counting", "install", "is_installed", "run_on_host", "skipping_work"]


def is_installed():
    return "cuda_stand_in.library" in sys.modules


def install():
    """Make ``cuda:0`` and ``cuda:1`` appear, for the rest of the process."""
    if is_installed():
        return
    if "cupy" in sys.modules:
        raise RuntimeError("CuPy was imported before the stand-in. Under pytest, try -p no:zarr.")
    from cuda_stand_in import driver, resources

    driver.install()
    resources.install()
    from cuda_stand_in import library, sparse
    from mlarray._backends import registry

    library.install()
    sparse.install()
    registry.ctypes = SimpleNamespace(CDLL=lambda name: None)  # the probe for libcuda
    registry.probe.cache_clear()


@contextmanager
def counting():
    """Yield a Counter that holds, once the block ends, what all threads asked of the device.

    Its keys are ``waits`` (the host blocked on unfinished work), ``launches`` (ours and CuPy's),
    ``copies``, ``allocations``, ``records`` and ``stream_waits`` (of events), and the name of each
    of our kernels.
    """
    before, counts = streams.counts.copy(), Counter()
    yield counts
    counts.update(streams.counts - before)


@contextmanager
def skipping_work():
    """Drop all device work, so that a benchmark times the host's share. Values are garbage."""
    streams.skipping = True
    try:
        yield
    finally:
        streams.skipping = False
