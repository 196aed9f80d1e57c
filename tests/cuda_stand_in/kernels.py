"""Compiling CUDA source with g++, and running it on the CPU. This needs neither CuPy nor RMM."""

import ctypes
import hashlib
import math
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from cuda_stand_in import streams

_HERE = Path(__file__).parent
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mlarray-stand-in"
_COMPILE = [
    *("g++", "-xc++", "-", "-std=c++17", "-O1", "-pipe", "-shared", "-fPIC", "-nostdlib"),
    *("-fno-exceptions", "-fno-threadsafe-statics", "-fno-strict-aliasing", "-fno-math-errno"),
    *("-fvisibility=hidden", '-DEXPORT=__attribute__((visibility("default")))'),
]
_ENTRY_POINTS = """
extern "C" EXPORT int stand_in_describe(int* out) {{ return stand_in::describe(&{name}, out); }}
extern "C" EXPORT void stand_in_run(const dim3* shape, void** arguments) {{
    stand_in_launch(shape, [](void** values) {{ stand_in::call(&{name}, values); }}, arguments);
}}
"""
_PARAMETER_BYTES = 4096
_GRID_LIMITS, _BLOCK_THREADS = (2**31 - 1, 65535, 65535), 1024


def build(source, options=(), mode=ctypes.RTLD_LOCAL):
    """Compile and load C++ source, through a cache on disk."""
    command = [*_COMPILE, *options, "-lgcc", "-lm", "-lc"]
    path = _CACHE / f"{hashlib.sha256(repr((command, source)).encode()).hexdigest()}.so"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
            draft = Path(folder, path.name)
            done = subprocess.run(
                [*command, "-o", draft], input=source, text=True, capture_output=True, check=False
            )
            if done.returncode:
                raise RuntimeError(f"g++ refused the source:\n{done.stderr}")
            draft.replace(path)
    return ctypes.CDLL(str(path), mode)


@cache
def _shim():
    build((_HERE / "scheduler.cpp").read_text(), mode=ctypes.RTLD_GLOBAL)
    return (_HERE / "shim.h").read_text()


def pointer_to(array):
    """Return a kernel argument that points to a NumPy array."""
    return "P", np.array(array.ctypes.data, np.uintp), array


def by_value(value):
    """Return any other kernel argument, as CuPy packs it: its kind, bytes and owner."""
    if value is None:
        return "P", np.zeros((), np.uintp), None
    if not isinstance(value, (int, float, complex, np.generic, np.ndarray)) or np.size(value) != 1:
        raise TypeError(f"A kernel cannot take this {type(value).__name__}.")
    copy = np.array(value, np.int64 if type(value) is int else None)
    kind = "V" if copy.dtype == np.float16 else copy.dtype.kind
    return {"b": "i", "u": "i", "c": "V"}.get(kind, kind), copy, None


class Kernel:
    def __init__(self, source, name, defines=()):
        self.name = name
        library = build(f"{_shim()}#line 1\n{source}{_ENTRY_POINTS.format(name=name)}", defines)
        described = (ctypes.c_int * 2 * _PARAMETER_BYTES)()
        count = library.stand_in_describe(described)
        self._parameters = [(chr(kind), size) for kind, size in described[:count]]
        self._run = library.stand_in_run

    def bind(self, grid, block, arguments):
        """Check a launch, which CUDA would not, and return a function that runs it."""
        grid, block = [[max(1, n) for n in (*each, 1, 1)[:3]] for each in (grid, block)]
        if math.prod(block) > _BLOCK_THREADS or any(np.greater(grid, _GRID_LIMITS)):
            raise ValueError(f"CUDA cannot launch {grid} blocks of {block} threads.")
        given = [(kind, value.nbytes) for kind, value, _ in arguments]
        if len(given) != len(self._parameters) or not all(map(_fits, given, self._parameters)):
            raise TypeError(f"{self.name} takes {self._parameters}, but was given {given}.")
        if sum(size for _, size in given) > _PARAMETER_BYTES:
            raise ValueError(f"The parameters of {self.name} exceed {_PARAMETER_BYTES} bytes.")

        def run():
            addresses = [value.ctypes.data for _, value, _ in arguments]
            with streams.lock:
                self._run(
                    (ctypes.c_uint * 6)(*grid, *block),
                    (ctypes.c_void_p * len(addresses))(*addresses),
                )

        return run


def _fits(argument, parameter):
    kinds = {argument[0], parameter[0]}  # an address may be given as an integer
    return argument[1] == parameter[1] and (len(kinds) == 1 or "V" in kinds or kinds == {"P", "i"})


kernel = cache(Kernel)


def run_on_host(source, name, blocks, threads, *arguments):
    """Launch as ``CudaBackend.launch`` does, but at once and on NumPy arrays.

    Arrays are passed as pointers, except for 0-d record arrays, which go by value.
    """
    packed = [
        pointer_to(each)
        if isinstance(each, np.ndarray) and (each.ndim or not each.dtype.names)
        else by_value(each)
        for each in arguments
    ]
    kernel(source, name).bind((blocks,), (threads,), packed)()
