"""``python -m mlarray``: the devices, allocators and threads in use."""

import numpy as np

import mlarray
from mlarray._backends.registry import probe
from mlarray._convert.threads import thread_count
from mlarray._core.device import KINDS, backend_of


def main() -> None:
    print(f"mlarray {mlarray.__version__}, NumPy {np.__version__}")
    for device in mlarray.devices():
        print(f"{device}: {backend_of(device).description}")
    for kind in KINDS:
        if not probe(kind).count:
            print(f"{kind} is unavailable: {probe(kind).problem}")
    print(f"default device: {mlarray.default_device()}")
    print(f"threads: {thread_count()}")


if __name__ == "__main__":
    main()
