"""Planning a launch of ``convert.cu``. This needs no GPU, so that any machine can test it."""

import math
from functools import cache, lru_cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from mlarray._core.dtypes import ALL, DType
from mlarray._core.layout import MAX_DIMENSIONS, Shape

THREADS = 256
MAX_BLOCKS = 1 << 20
"""For kernels whose blocks loop over their share, so that the grid never nears its limits."""

_WARP = 32
_TILE_PADDING = 128  # elements of shared memory beyond a tile's, as in convert.cu
_SMALL_PLANE = 512  # elements; a tile for so few would leave most threads idle

_SIGNED = ("signed char", "short", "int", "long long")
_UNSIGNED = ("unsigned char", "unsigned short", "unsigned int", "unsigned long long")
_FLOATING = ("Half", "float", "double", "Complex<float>", "Complex<double>")
C_TYPES = dict(zip(ALL, ("bool", *_SIGNED, *_UNSIGNED, *_FLOATING), strict=True))

_AXIS = np.dtype([("length", "i8"), ("source_stride", "i8"), ("target_stride", "i8")])
_PLAN = np.dtype(
    [("size", "i8"), ("ndim", "i8"), ("tile", "u4", (2, 3)), ("axes", _AXIS, MAX_DIMENSIONS)]
)


class _Axis(NamedTuple):
    length: int
    source_stride: int
    target_stride: int


class Launch(NamedTuple):
    """The arguments of `CudaBackend.launch`, up to the kernel's first."""

    source: str
    name: str
    blocks: int
    threads: int
    layout: Any
    """The kernel's ``Plan`` or, for a line, its ``Axis``, as a 0-d record array."""


@cache
def source_code() -> str:
    return (resources.files(__package__) / "convert.cu").read_text()


@lru_cache(maxsize=1024)
def plan(
    shape: Shape,
    target: DType,
    target_strides: Shape,
    source: DType,
    source_strides: Shape,
    rules: int,
) -> Launch | None:
    """Plan the conversion of a non-empty array; None if it is a plain copy of bytes.

    Strides are in bytes.
    """
    axes = _merge(
        [
            _Axis(length, read // source.itemsize, written // target.itemsize)
            for length, read, written in zip(shape, source_strides, target_strides)
        ]
    )
    if target == source and not rules and len(axes) == 1 and axes[0][1:] == (1, 1):
        return None
    return _launch(axes, target, source, rules)


@lru_cache(maxsize=1024)
def plan_check(shape: Shape, target: DType, source: DType, strides: Shape, rules: int) -> Launch:
    """Plan a pass that only checks a non-empty array, and reads a broadcast value once."""
    steps = [stride // source.itemsize for stride in strides]
    axes = _merge([_Axis(length, step, step) for length, step in zip(shape, steps) if step])
    return _launch(axes, target, source, rules)


def _merge(axes: list[_Axis]) -> list[_Axis]:
    """Put the target's fastest axis first, and join axes that are adjacent in both arrays."""
    merged: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.target_stride)):
        if merged and axis[1:] == tuple(merged[-1].length * step for step in merged[-1][1:]):
            merged[-1] = merged[-1]._replace(length=merged[-1].length * axis.length)
        elif axis.length > 1:
            merged.append(axis)
    return merged or [_Axis(1, 1, 1)]


def _launch(axes: list[_Axis], target: DType, source: DType, rules: int) -> Launch:
    def named(kernel: str, *more: object) -> str:
        arguments = C_TYPES[target], C_TYPES[source], rules, *more
        return f"convert_{kernel}<{', '.join(map(str, arguments))}>"

    size = math.prod(axis.length for axis in axes)
    if len(axes) == 1:
        each = max(4, 16 // source.itemsize)
        blocks = -(-size // (THREADS * each))
        return Launch(source_code(), named("line", each), blocks, THREADS, np.array(axes[0], _AXIS))

    read = min(range(len(axes)), key=lambda i: abs(axes[i].source_stride) or math.inf)
    turns = bool(read and axes[0].source_stride)
    # A tile's rows lie along the axis that is read fastest, which comes second.
    if turns:
        axes.insert(1, axes.pop(read))
    else:
        axes[:2] = axes[1], axes[0]
    layout = np.zeros((), _PLAN)
    if len(axes) > 2 and axes[0].length * axes[1].length < _SMALL_PLANE:
        axes.sort(key=lambda axis: abs(axis.target_stride))
        name, blocks = named("scattered"), -(-size // THREADS)
    else:
        each = 16 if turns and 16 not in (target.itemsize, source.itemsize) else 8
        tile = _tile(axes[0].length, axes[1].length, THREADS * each, turns)
        counts = [-(-axis.length // side) for axis, side in zip(axes, tile)]
        layout["tile"] = [(side, _reciprocal(side), count) for side, count in zip(tile, counts)]
        reach = sum(side * max(map(abs, axis[1:])) for axis, side in zip(axes, tile))
        name = named("tiled", each, str(turns).lower(), "int" if reach < 2**31 else "Index")
        blocks = math.prod(counts) * math.prod(axis.length for axis in axes[2:])
    layout["size"], layout["ndim"] = size, len(axes)
    layout["axes"][: len(axes)] = list(map(tuple, axes))
    return Launch(source_code(), name, blocks, THREADS, layout)


def _tile(rows: int, columns: int, size: int, turns: bool) -> tuple[int, int]:
    """Return a tile's height and width. A short axis is taken whole, so that no thread idles."""
    if not turns:
        pieces = -(-columns // size)
        wide = columns if pieces == 1 else -(-columns // (pieces * _WARP)) * _WARP
        return size // wide, wide
    if columns <= min(rows, size // (2 * _WARP)):
        return size // columns // _WARP * _WARP, columns
    if rows <= size // _WARP:
        wide = min(size // rows, (size + _TILE_PADDING) // (rows | 1))
        return rows, wide // _WARP * _WARP
    return size // _WARP, _WARP


def _reciprocal(length: int) -> int:
    """Return ``2**32 / length`` rounded up. The kernel never divides by a length of one."""
    return -(-(1 << 32) // length) % (1 << 32)
