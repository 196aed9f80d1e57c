"""Generated kernels, bound to MLArrays' memory. Their source holds only our names and integers."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib import import_module
from math import prod
from typing import Any

import numpy as np

from mlarray._array.array import MLArray
from mlarray._backends.base import AsyncBackend
from mlarray._backends.cuda.conversion import C_TYPES, MAX_BLOCKS, THREADS
from mlarray._convert.threads import share_out, thread_count
from mlarray._core.dtypes import DType
from mlarray._core.layout import axes_by_stride, extent
from mlarray._memory.view import View, on_device
from mlarray.stencil._expression import Term

_SLAB_BYTES = 4 << 20


class Program:
    """One cell's update, as statements that are valid both in Python and in CUDA C++.

    The cell is ``i0, i1, ...``, slowest axis first. The factors are ``f0, f1, ...``, and the
    arrays ``a0, a1, ...`` are flat views of whole inputs, so any strides become plain arithmetic.
    """

    def __init__(self, out: MLArray, interior: tuple[slice, ...], terms: tuple[Term, ...]) -> None:
        self._axes = axes_by_stride(out.strides)
        self.shape = [interior[axis].stop - interior[axis].start for axis in self._axes]
        self.dtype = out.dtype
        self.factors = [self.dtype.type(term.factor) for term in terms]
        self.arrays: list[View] = []
        self._numbers: dict[int, int] = {}
        self.statements = []
        corner = [cut.start for cut in interior]
        for number, term in enumerate(terms):
            first = [start + offset for start, offset in zip(corner, term.offsets)]
            value = f"f{number} * {self._element(term.array, first)}"
            value += "".join(f" * Real({self._element(weight)})" for weight in term.multipliers)
            value += "".join(f" / Real({self._element(weight)})" for weight in term.divisors)
            self.statements.append(f"total {'+=' if number else '='} {value}")
        self.statements.append(f"{self._element(out, corner)} = total")

    def _element(self, array: MLArray, first: list[int] | None = None) -> str:
        """Name `array`'s element for the current cell, given its element for the first cell."""
        size = array.itemsize
        low, high = extent(array.shape, array.strides, size)
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(
                array._view.restride(((high - low) // size,), array.dtype, (size,), low)
            )
        start = sum(index * step for index, step in zip(first or (), array.strides)) - low
        steps = [] if array.size == 1 else [array.strides[axis] // size for axis in self._axes]
        index = "".join(f"i{place} * {step} + " for place, step in enumerate(steps))
        return f"a{self._numbers[id(array)]}[Index({index}{start // size})]"

    def python_source(self) -> str:
        names = [f"a{n}" for n in range(len(self.arrays))] + [
            f"f{n}" for n in range(len(self.factors))
        ]
        lines = [f"def step(start, stop, {', '.join(names)}):"]
        for place, length in enumerate(self.shape):
            lines.append(
                f"{' ' * (place + 1)}for i{place} in range({length if place else 'start, stop'}):"
            )
        return "\n".join(lines + [" " * (len(self.shape) + 1) + line for line in self.statements])

    def cuda_source(self) -> str:
        parameters = [f"{C_TYPES[view.array.dtype]}* a{n}" for n, view in enumerate(self.arrays)]
        parameters += [f"Real f{n}" for n in range(len(self.factors))]
        cell = [
            f"const Index i{place} = cell / {prod(self.shape[place + 1 :])}LL % {length}LL"
            for place, length in enumerate(self.shape)
        ]
        body = "".join(f"        {line};\n" for line in [*cell, "Real total", *self.statements])
        return (
            f"typedef long long Index;\ntypedef {C_TYPES[self.dtype]} Real;\n"
            f'extern "C" __global__ void stencil_step({", ".join(parameters)}) {{\n'
            f"    for (Index cell = Index(blockIdx.x) * {THREADS} + threadIdx.x;\n"
            f"         cell < {prod(self.shape)}LL; cell += Index(gridDim.x) * {THREADS}) {{\n"
            f"{body}    }}\n}}\n"
        )


@lru_cache(maxsize=64)
def _compile_numba(source: str, real: DType) -> Callable[..., None]:
    # Unsigned indices spare Numba's test for negative ones, which would stop vectorisation.
    names: dict[str, Any] = {"Index": np.uintp, "Real": real.type}
    exec(source, names)
    njit = import_module("numba").njit
    step: Callable[..., None] = njit(names["step"], nogil=True, error_model="numpy")
    return step


def bind_numba(program: Program) -> Callable[[], None]:
    """Run on the engine's threads, which survive a fork and obey its limits."""
    compiled = _compile_numba(program.python_source(), program.dtype)
    arguments = [view.array for view in program.arrays] + program.factors
    length, nbytes = program.shape[0], prod(program.shape) * program.dtype.itemsize
    thickness = max(1, min(length * _SLAB_BYTES // nbytes, -(-length // thread_count())))
    slabs = [(start, min(start + thickness, length)) for start in range(0, length, thickness)]

    def work(share: Iterator[tuple[int, int]]) -> bool:
        for slab in share:
            compiled(*slab, *arguments)
        return True

    def step() -> None:
        share_out(work, slabs, nbytes)

    return step


def bind_cuda(program: Program, backend: AsyncBackend) -> Callable[[], None]:
    source = program.cuda_source()
    arguments = (*[view.array for view in program.arrays], *program.factors)
    blocks = min(MAX_BLOCKS, -(-prod(program.shape) // THREADS))

    def step() -> None:
        with on_device(backend, *program.arrays):
            backend.launch(source, "stencil_step", blocks, THREADS, *arguments)

    return step
