"""Planning a launch of ``convert.cu``. This needs no GPU, so that any machine can test it."""

import math
from functools import cache, lru_cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from mlarray._core.dtypes import ALL, DType
from mlarray._core.layout import MAX_DIMENSIONS, Shape

THREADS = 256
_TILE_SHIFT = 11
_TILE = 1 << _TILE_SHIFT
_WARP_SHIFT = 5
MAX_BLOCKS = 1 << 20  # each block loops over its share, so the grid never nears its limits

_SIGNED = ("signed char", "short", "int", "long long")
_UNSIGNED = ("unsigned char", "unsigned short", "unsigned int", "unsigned long long")
_FLOATING = ("Half", "float", "double", "Complex<float>", "Complex<double>")
C_TYPES = dict(zip(ALL, ("bool", *_SIGNED, *_UNSIGNED, *_FLOATING), strict=True))

_PLAN = np.dtype([("head", np.int64, 4), ("axes", np.int64, (MAX_DIMENSIONS, 3))])


class _Axis(NamedTuple):
    length: int
    source_stride: int
    target_stride: int


class Launch(NamedTuple):
    name: str
    """The kernel's C++ name expression."""
    blocks: int
    plan: Any
    """The kernel's ``Plan`` argument, as a 0-d record array."""


@cache
def source_code() -> str:
    return (resources.files(__package__) / "convert.cu").read_text()


@lru_cache(maxsize=256)
def plan_launch(
    shape: Shape, target: DType, target_strides: Shape, source: DType, source_strides: Shape
) -> Launch:
    """Plan the conversion of a non-empty array. Strides are in bytes."""
    axes = _merge(
        [
            _Axis(length, read // source.itemsize, written // target.itemsize)
            for length, read, written in zip(shape, source_strides, target_strides)
            if length > 1
        ]
    )
    size = math.prod(shape)
    read = min(range(len(axes)), key=lambda i: abs(axes[i].source_stride) or math.inf, default=0)
    # A plane much smaller than a tile would leave most threads idle.
    if read and axes[0].source_stride and axes[0].length * axes[read].length >= _TILE // 4:
        axes.insert(1, axes.pop(read))
        written_bits, read_bits = [(axis.length - 1).bit_length() for axis in axes[:2]]
        shift = min(written_bits, max(_WARP_SHIFT, _TILE_SHIFT - read_bits))
        across = ((axes[0].length - 1) >> shift) + 1
        down = ((axes[1].length - 1) >> (_TILE_SHIFT - shift)) + 1
        kernel, steps = "tiled", across * down * math.prod(axis.length for axis in axes[2:])
    else:
        kernel, steps, shift = "flat", -(-size // _TILE), 0
    plan = np.zeros((), _PLAN)
    plan["head"] = steps, size, shift, len(axes)
    plan["axes"][: len(axes)] = np.reshape(axes, (-1, 3))
    name = f"convert_{kernel}<{C_TYPES[target]}, {C_TYPES[source]}>"
    return Launch(name, min(steps, MAX_BLOCKS), plan)


def _merge(axes: list[_Axis]) -> list[_Axis]:
    """Put the target's fastest axis first, and join axes that are adjacent in both arrays."""
    merged: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.target_stride)):
        if merged and axis[1:] == tuple(merged[-1].length * step for step in merged[-1][1:]):
            merged[-1] = merged[-1]._replace(length=merged[-1].length * axis.length)
        else:
            merged.append(axis)
    return merged
