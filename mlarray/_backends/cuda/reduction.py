"""Planning and launching ``reduce.cu``. Planning needs no GPU, so that any machine can test it."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

from mlarray._backends.base import Native
from mlarray._backends.cuda import conversion
from mlarray._backends.cuda.conversion import C_TYPES, THREADS, Launch
from mlarray._backends.reduce_kernels import Axis, Combine, Fold
from mlarray._core.dtypes import FLOAT64, DType

if TYPE_CHECKING:
    from mlarray._backends.cuda.launching import CudaLauncher

_EACH, _OTHER_AXES = 8, 3  # as in reduce.cu
_BLOCKS = 4096  # fill a large GPU several times over, so that the last wave matters little
_LEAST_SHARE = (
    4 * _EACH
)  # terms for each thread, below which more blocks do not repay a second pass
_WIDTH = 64  # adjacent outputs that a block reads at once, down a wide matrix

_ACCUMULATORS = {"b": np.dtype("i8"), "i": np.dtype("i8"), "u": np.dtype("u8"), "f": FLOAT64}
_STEPS = np.dtype([(name, "i8") for name in ("length", "x", "y", "position", "out")])
_COUNTS = "width", "lanes", "lanes_are_adjacent", "parts", "takes_root", "out_bytes"


class CudaReduceKernels:
    def __init__(self, backend: CudaLauncher) -> None:
        self._backend = backend

    def fold(self, fold: Fold, axes: tuple[Axis, ...], out: Native, x: Native, y: Native) -> bool:
        passes = plan(fold, axes, x.dtype, x.dtype if y is None else y.dtype)
        for launch, totals in passes:
            target = self._backend.allocate(8 * totals, "device") if totals else out
            self._backend.launch(*launch, target, x, y)
            x, y = target, None
        return bool(passes)


@cache
def source_code() -> str:
    return conversion.source_code() + (resources.files(__package__) / "reduce.cu").read_text()


@lru_cache(maxsize=1024)
def plan(fold: Fold, axes: tuple[Axis, ...], x: DType, y: DType) -> tuple[tuple[Launch, int], ...]:
    """Return the launches, each with the number of totals that it leaves to the next.

    There are none for a fold that the kernel does not cover.
    """
    is_complex = "c" in (x.kind, y.kind, fold.result.kind)
    if is_complex or fold.degree not in (1, 2) or len(axes) > _OTHER_AXES + 1:
        return ()
    others = list(reversed(axes))
    along = max((axis for axis in others if axis.is_reduced), key=lambda axis: axis.length)
    lanes_are_adjacent = along is others[0]
    others = [axis for axis in others if axis is not along]
    outputs = math.prod(axis.length for axis in others)
    width, lanes = _block(outputs, along.length, lanes_are_adjacent)
    groups = -(-outputs // width)
    parts = max(1, min(_BLOCKS // groups, along.length // (lanes * _LEAST_SHARE)))

    # Whatever is left to combine into one result is written as one row.
    row = parts * math.prod(axis.length for axis in others if axis.is_reduced)
    strides = {True: parts, False: row}
    steps = []
    for axis in others:
        steps.append((axis.length, *axis[2:], strides[axis.is_reduced]))
        strides[axis.is_reduced] *= axis.length
    steps += [(1, 0, 0, 0, 0)] * (_OTHER_AXES - len(steps))

    wide = _ACCUMULATORS[fold.accumulator.kind]
    finish = fold if row == 1 else Fold(fold.combine, fold.term, wide, wide)
    fields: list[Any] = [("along", _STEPS), ("others", _STEPS, _OTHER_AXES), ("outputs", "i8")]
    fields += [("identity", wide), ("divisor", "f8"), *((name, "u4") for name in _COUNTS)]
    values = (along.length, *along[2:], 1), steps, outputs, _identity(fold.combine, wide)
    counts = width, lanes, lanes_are_adjacent, parts, finish.degree == 2, finish.result.itemsize
    layout = np.array((*values, finish.divisor, *counts), fields)

    term = "square" if (fold.term, fold.degree) == ("magnitude", 2) else fold.term
    choices = fold.combine.upper(), term.upper(), str(fold.skips_nan).lower()
    name = f"fold<{', '.join([*choices, C_TYPES[wide], C_TYPES[x], C_TYPES[y]])}>"
    launch = Launch(source_code(), name, groups * parts, THREADS, layout)
    if row == 1:
        return ((launch, 0),)
    totals = outputs * parts
    rows = Axis(totals // row, False, row, 0, 0), Axis(row, True, 1, 0, 0)
    return (launch, totals), *plan(fold._replace(term="value", skips_nan=False), rows, wide, wide)


def _block(outputs: int, length: int, lanes_are_adjacent: bool) -> tuple[int, int]:
    """Return the outputs of a block and the threads of each, such that a warp reads neighbours."""
    useful = -(-length // _EACH)
    if lanes_are_adjacent:
        lanes = min(THREADS, 1 << (useful - 1).bit_length())
    else:
        lanes = min(THREADS // min(outputs, _WIDTH), useful)
    return min(outputs, THREADS // lanes), lanes


def _identity(combine: Combine, dtype: DType) -> float:
    if combine in ("minimum", "maximum"):
        is_float = dtype.kind == "f"
        low, high = (-np.inf, np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return high if combine == "minimum" else low
    return {"add": 0, "multiply": 1}.get(combine, np.nan)
