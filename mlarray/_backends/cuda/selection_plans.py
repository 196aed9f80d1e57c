"""Planning a launch of ``select.cu``. This needs no GPU, so that any machine can test it."""

import math
from functools import cache, lru_cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from mlarray._backends.cuda import conversion
from mlarray._backends.cuda.conversion import THREADS
from mlarray._core.dtypes import DType
from mlarray._core.layout import MAX_DIMENSIONS, Shape, dense_strides

WIDEST = 16
_WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "Entry", WIDEST: "Wide"}
_WALK = np.dtype(
    [
        ("size", "i8"),
        ("ndim", "i8"),
        ("rows", "i8", 3),
        ("places", "i8", 4),
        ("axes", "i8", (MAX_DIMENSIONS, 4)),
    ]
)


class Plan(NamedTuple):
    walk: Any
    """The kernel's ``Walk``, as a 0-d record array."""
    blocks: int
    word: str
    """The type in which data moves."""


class _Span(NamedTuple):
    length: int
    array_stride: int
    other_stride: int
    place_stride: int


@cache
def source_code() -> str:
    return conversion.source_code() + (resources.files(__package__) / "select.cu").read_text()


@lru_cache(maxsize=1024)
def plan_indexed(
    rows: Shape,
    rest_strides: Shape,
    index: tuple[DType, int],
    shape: Shape,
    other_strides: Shape,
    itemsize: int = 0,
    addresses: int = 0,
    by_other: bool = False,
) -> Plan:
    """Plan a pass over a selection of `shape`, between an array and the `other`.

    Parameters
    ----------
    rows : tuple
        The length and stride of the indexed axis, and the offset of its first row.
    rest_strides : tuple
        The array's strides along the selection's last axes, which are not indexed.
    index : tuple
        The flat index's dtype and stride.
    itemsize, addresses : int
        Given these, data moves in words. `addresses` has the low bits of both arrays'.
    by_other : bool
        Follow the other's order in memory, and not the array's.
    """
    lead = len(shape) - len(rest_strides)
    array_strides = (0,) * lead + rest_strides
    places = dense_strides(shape[:lead], 1, range(lead)) + (0,) * len(rest_strides)
    spans = list(map(_Span, shape, array_strides, other_strides, places))
    if by_other:
        spans.sort(key=lambda span: abs(span.other_stride))
    else:
        spans.sort(key=lambda span: (abs(span.array_stride or rows[1]), span.place_stride))
    dtype, stride = index
    description = math.prod(shape[:lead]), stride, dtype.itemsize, dtype.kind == "i"
    return _plan(spans, itemsize, math.gcd(addresses, *rows[1:]), rows, description)


@lru_cache(maxsize=1024)
def plan_masked(
    shape: Shape, strides: tuple[Shape, Shape, Shape], itemsize: int, addresses: int
) -> Plan:
    """Plan a pass over an array, values and a mask, whose `strides` come in that order."""
    spans = sorted(map(_Span, shape, *strides), key=lambda span: abs(span.array_stride))
    return _plan(spans, itemsize, addresses, (0, 0, 0), (0, 0, 0, 0))


def _plan(spans: list[_Span], itemsize: int, alignment: int, rows: Shape, places: Shape) -> Plan:
    # An element's bytes are the fastest axis of all, which contiguous ones then lengthen.
    merged = [_Span(itemsize or 1, 1, 1, 0)]
    for span in spans:
        if span[1:] == tuple(merged[-1].length * step for step in merged[-1][1:]):
            merged[-1] = merged[-1]._replace(length=merged[-1].length * span.length)
        elif span.length > 1:
            merged.append(span)
    strides = [stride for span in merged[1:] for stride in span[1:3]]
    width = math.gcd(WIDEST, alignment, merged[0].length, *strides) if itemsize else 1
    merged[0] = _Span(merged[0].length // width, width, width, 0)
    axes = [span for span in merged if span.length > 1] or merged[:1]
    size = math.prod(span.length for span in axes)
    walk = np.zeros((), _WALK)
    walk["size"], walk["ndim"], walk["rows"], walk["places"] = size, len(axes), rows, places
    walk["axes"][: len(axes)] = axes
    return Plan(walk, -(-size // THREADS), _WORDS[width])
