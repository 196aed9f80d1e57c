"""What decides speed on a GPU machine, and can be measured on any: ``python benchmarks/counts.py``.

It needs g++, the ``cu13`` extra and a Python that is linked to a shared libpython.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from harness import install_stand_in, named, peak_bytes, values

import mlarray as ml

# Preloaded, this stands between every extension module and the call that releases the GIL.
COUNTER = """
#include <dlfcn.h>
extern "C" { long releases;
void* PyEval_SaveThread() {
    static auto real = (void* (*)())dlsym(RTLD_NEXT, "PyEval_SaveThread");
    ++releases;
    return real();
} }
"""


def releases(function):
    """Return how often NumPy releases the GIL in `function`, not counting waits for locks."""
    counter = ctypes.c_long.in_dll(ctypes.CDLL(None), "releases")
    function()
    before = counter.value
    function()
    return counter.value - before


def host_calls():
    print("| Checked, to float32 in the other order | Calls | Scratch, MB |\n|---|--:|--:|")
    shapes = [(1_000_000, 32), (5657, 5657), (41_000, 784), (4096, 8192), (20, 1_600_000)]
    for shape in [*shapes, (10_700_000, 3)]:
        for start, end in ("CF", "FC"):
            array = values(*shape).copy(start)

            def convert():
                return ml.check_array(array, dtype="f4", order=end, device="cpu")

            scratch = (peak_bytes(convert) - array.nbytes // 2) / 1e6
            print(f"| {named(shape)}, {start} | {releases(convert)} | {scratch:.1f} |")


def transfer_calls(stand_in):
    """Every call of the driver that a lane makes releases the GIL, so is added to NumPy's."""
    from cuda_stand_in import driver

    print("| Transfer of 1 GiB | Calls |\n|---|--:|")
    array, waits = values(1 << 22, 32), []
    x, synchronize = ml.MLArray(array), driver.streams.wait
    driver.streams.wait = lambda points: (waits.append(None), synchronize(points))
    for work, function in {
        "Upload": lambda: ml.MLArray(array),
        "Upload as checked float32": lambda: ml.check_array(array, dtype="f4"),
        "Upload to the other order": lambda: ml.MLArray(array, order="F"),
        "Download": lambda: x.to_output("numpy"),
        "Download to the other order": lambda: ml.MLArray(x, order="F", device="cpu"),
    }.items():
        with stand_in.skipping_work():
            numpy_calls = releases(function)
            waits.clear()
            with stand_in.counting() as counts:
                function()
        driver_calls = len(waits) + counts["copies"] + counts["records"] + counts["launches"]
        print(f"| {work} | {numpy_calls + driver_calls:,} |")
    driver.streams.wait = synchronize


def python_time(stand_in):
    """CuPy allocates bare DeviceBuffers here, so that the stand-in costs both sides the same."""
    import cupy
    import rmm
    from rmm.pylibrmm.stream import Stream
    from small_calls import small_calls_beside_cupy

    resource, stream = ml.empty(1)._view.backend._resource("device"), Stream(cupy.cuda.Stream.null)

    def allocator(nbytes):
        block = rmm.DeviceBuffer(size=nbytes, stream=stream, mr=resource)
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.ptr, nbytes, block, 0), 0)

    print("| Small call | Python time added to CuPy's, us |\n|---|--:|")
    with cupy.cuda.using_allocator(allocator):
        for work, *calls in small_calls_beside_cupy(with_torch=False):
            with stand_in.skipping_work():
                times = [[timeit.timeit(call, number=20) for call in calls] for _ in range(200)]
            ours, theirs = np.min(times, axis=0) / 20e-6
            print(f"| `{work}` | {ours - theirs:.1f} |")


def kernel_code():
    from cuda.bindings import nvrtc

    from mlarray._backends.cuda import conversion

    print("| Kernel, for sm_90 | Registers | Spilled or local bytes | Loads before a store |")
    print("|---|--:|--:|--:|")
    wide, narrow = np.empty((4096, 4096)), np.empty((4096, 4096), "f4")
    for target, source, rules in [
        *[(narrow.T, wide, 7), (narrow.T, narrow, 0), (wide.T, wide, 0)],
        *[(narrow[:, 1:], wide[:, 1:], 7), (narrow, wide, 7), (narrow, narrow, 6)],
    ]:
        layouts = target.dtype, target.strides, source.dtype, source.strides
        launch = conversion.plan(source.shape, *layouts, rules)
        program = nvrtc.nvrtcCreateProgram(launch.source.encode(), b"convert.cu", 0, [], [])[1]
        nvrtc.nvrtcAddNameExpression(program, launch.name.encode())
        options = [b"--gpu-architecture=sm_90", b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
        nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, ptx)
        registers = int(re.search(rb"Used (\d+) registers", log)[1])
        spilled = sum(map(int, re.findall(rb"(\d+) bytes (?:spill|stack)", log)))
        loads = re.split(rb"\sst\.", ptx)[0].count(b"ld.global")
        together = f"{loads} of {ptx.count(b'ld.global')}"
        print(f"| `{launch.name}` | {registers} | {spilled} | {together} |")


def main():
    stand_in = install_stand_in()
    sections = {
        "host": host_calls,
        "transfers": lambda: transfer_calls(stand_in),
        "calls": lambda: python_time(stand_in),
        "kernels": kernel_code,
    }
    with ml.using_device("cuda:0"):
        for name in sys.argv[1:] or sections:
            sections[name]()
            print()


if __name__ == "__main__":
    if "MLARRAY_COUNTING" in os.environ:
        main()
    else:
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "counter.so")
            build = ["g++", "-xc++", "-", "-shared", "-fPIC", "-o", library]
            subprocess.run(build, input=COUNTER, text=True, check=True)
            settings = {"LD_PRELOAD": library, "MLARRAY_NUM_THREADS": "16", "MLARRAY_COUNTING": ""}
            subprocess.run([sys.executable, *sys.argv], env=os.environ | settings, check=True)
