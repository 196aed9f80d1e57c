"""Changing shapes, and joining and splitting arrays."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._core.layout import Shape, ShapeLike
from mlarray._namespace.creation import as_mlarray
from mlarray._namespace.delegation import Axes, delegated
from mlarray._operations.dispatch import run


def broadcast_to(x: MLArray, /, shape: Shape) -> MLArray:
    """Return a read-only view of `x`, stretched to `shape`."""
    return wrap(as_mlarray(x)._view.follow(np.broadcast_to, shape).frozen())


@delegated("concat")
def concat(arrays: Sequence[MLArray], /, *, axis: int | None = 0) -> MLArray:
    """Join arrays along an existing axis."""


@delegated("expand_dims")
def expand_dims(x: MLArray, /, axis: int | tuple[int, ...]) -> MLArray:
    """Return a view with new axes of length one."""


@delegated("flip")
def flip(x: MLArray, /, *, axis: Axes = None) -> MLArray:
    """Return a view with the elements reversed."""


@delegated("matrix_transpose")
def matrix_transpose(x: MLArray, /) -> MLArray:
    """Return a view with the last two axes swapped."""


def meshgrid(*arrays: MLArray, indexing: Literal["xy", "ij"] = "xy") -> tuple[MLArray, ...]:
    """Return the coordinates of every point of the grid that the vectors span."""
    return tuple(run(wrap, "meshgrid", arrays, {"indexing": indexing}, len(arrays)))


@delegated("moveaxis")
def moveaxis(
    x: MLArray, source: int | tuple[int, ...], destination: int | tuple[int, ...], /
) -> MLArray:
    """Return a view with axes moved to new places."""


@delegated("permute_dims")
def permute_dims(x: MLArray, /, axes: tuple[int, ...]) -> MLArray:
    """Return a view with the axes in the given order."""


@delegated("repeat")
def repeat(x: MLArray, repeats: int | MLArray, /, *, axis: int | None = None) -> MLArray:
    """Repeat each element."""


@delegated("roll")
def roll(x: MLArray, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> MLArray:
    """Shift the elements, bringing those that fall off one end in at the other."""


@delegated("squeeze")
def squeeze(x: MLArray, /, axis: int | tuple[int, ...]) -> MLArray:
    """Return a view without the given axes of length one."""


@delegated("stack")
def stack(arrays: Sequence[MLArray], /, *, axis: int = 0) -> MLArray:
    """Join arrays along a new axis."""


@delegated("tile")
def tile(x: MLArray, repetitions: tuple[int, ...], /) -> MLArray:
    """Repeat the whole array along each axis."""


@delegated("tril")
def tril(x: MLArray, /, *, k: int = 0) -> MLArray:
    """Return a copy with zeros above diagonal `k`."""


@delegated("triu")
def triu(x: MLArray, /, *, k: int = 0) -> MLArray:
    """Return a copy with zeros below diagonal `k`."""


@delegated("unstack")
def unstack(x: MLArray, /, *, axis: int = 0) -> tuple[MLArray, ...]:
    """Split into views along an axis."""


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape to which all of `shapes` broadcast."""
    return np.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: MLArray) -> tuple[MLArray, ...]:
    """Return read-only views of the arrays, stretched to one shape."""
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(broadcast_to(array, shape) for array in arrays)


def reshape(x: MLArray, /, shape: ShapeLike, *, copy: bool | None = None) -> MLArray:
    """Return the elements in a new shape, as a view where the strides allow one."""
    return as_mlarray(x).reshape(shape, copy=copy)
