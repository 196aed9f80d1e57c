"""Arithmetic on shapes and byte strides."""

import itertools
import math
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Region: TypeAlias = tuple[Any, ...]
"""A slice for each axis."""
Order: TypeAlias = Literal["C", "F"]

ORDERS = ("C", "F", "A", None)
"""What a conversion may ask for. "A" takes either of C and F, and None any strides."""
MAX_DIMENSIONS = 64  # NumPy's limit


def parse_integers(values: Any, name: str) -> Shape:
    """Return one integer, or one per dimension, as a tuple."""
    if type(values) is int:
        return (values,)
    try:
        items = itertools.islice(values, MAX_DIMENSIONS + 1)
    except TypeError:
        items = itertools.islice([values], 1)
    try:
        integers = tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of integers.") from None
    if len(integers) > MAX_DIMENSIONS:
        raise ValueError(f"{name} has more than the {MAX_DIMENSIONS} dimensions allowed.")
    return integers


def parse_shape(shape: Any, itemsize: int = 1) -> Shape:
    """Return `shape` as a tuple, refusing one that no memory could hold."""
    lengths = parse_integers(shape, "shape")
    if lengths and min(lengths) < 0:
        raise ValueError(f"shape {lengths} has a negative length.")
    if math.prod(filter(None, lengths)) * itemsize > sys.maxsize:
        raise ValueError(f"shape {lengths} is too big: its bytes overflow the address space.")
    return lengths


def parse_strides(strides: Any, shape: Shape, itemsize: int) -> Shape:
    """Return `strides` as a tuple that suits `shape`. None means C order."""
    if strides is None:
        return dense_strides(shape, itemsize, range(len(shape)))
    steps = parse_integers(strides, "strides")
    if len(steps) != len(shape):
        raise ValueError(f"strides {steps} need one entry for each axis of shape {shape}.")
    low, high = extent(shape, steps, itemsize)
    if max([high - low, *map(abs, steps)]) > sys.maxsize:
        raise ValueError(f"strides {steps} with shape {shape} overflow the address space.")
    return steps


def check_order(order: object, allowed: tuple[str | None, ...]) -> None:
    if order not in allowed:
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))}; got {order!r}.")


def axes_of(order: str, ndim: int) -> Sequence[int]:
    """Return the axes of C or F order, slowest first."""
    return range(ndim) if order == "C" else range(ndim - 1, -1, -1)


def axes_by_stride(strides: Shape) -> list[int]:
    """Return the axes in memory order, slowest first. Broadcast axes count as slow."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis] or sys.maxsize))


def nearest_order(shape: Shape, strides: Shape) -> Order:
    """Return the order that is the cheaper to copy this layout into."""
    steps = [abs(step) for length, step in zip(shape, strides) if length > 1 and step]
    return "F" if steps and steps[0] < steps[-1] else "C"


def dense_strides(shape: Shape, itemsize: int, axes: Sequence[int]) -> Shape:
    """Return the strides of a gapless array whose `axes` run from slowest to fastest."""
    strides = [0] * len(shape)
    for axis in reversed(axes):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def is_dense(shape: Shape, strides: Shape, itemsize: int, axes: Sequence[int]) -> bool:
    """Say whether the layout is gapless, with `axes` running from slowest to fastest."""
    for axis in reversed(axes):
        if shape[axis] != 1 and strides[axis] != itemsize:
            return 0 in shape
        itemsize *= shape[axis]
    return True


def extent(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    """Return the half-open range of bytes that the elements span, relative to the first."""
    if 0 in shape:
        return 0, 0
    low = high = 0
    for length, step in zip(shape, strides):
        if step < 0:
            low += (length - 1) * step
        else:
            high += (length - 1) * step
    return low, high + itemsize


def grow_tile(tile: list[int], shape: Shape, axes: Iterable[int], size: int) -> list[int]:
    """Lengthen `tile` along each of `axes` in turn, to at most `size` elements."""
    for axis in axes:
        others = math.prod(tile) // tile[axis]
        tile[axis] = max(tile[axis], min(shape[axis], size // others))
    return tile


def regions(shape: Shape, tile: Sequence[int], axes: Sequence[int]) -> Iterator[Region]:
    """Cut `shape` into tiles, stepping along the last of `axes` fastest."""
    cuts = [
        [slice(start, start + tile[axis]) for start in range(0, shape[axis], tile[axis])]
        for axis in axes
    ]
    places = [axes.index(axis) for axis in range(len(shape))]
    for cut in itertools.product(*cuts):
        yield tuple([cut[place] for place in places])


def slabs(shape: Shape, axes: Sequence[int], size: int) -> Iterator[Region]:
    """Cut `shape` into consecutive runs of at most `size` elements, in the order of `axes`."""
    return regions(shape, grow_tile([1] * len(shape), shape, reversed(axes), size), axes)
