"""Products of matrices and vectors."""

from collections.abc import Sequence

from mlarray._array.array import MLArray, wrap
from mlarray._namespace.delegation import delegated
from mlarray._operations.reduce import calls


@delegated("matmul")
def matmul(x1: MLArray, x2: MLArray, /, *, out: MLArray | None = None) -> MLArray:
    """Return ``x1 @ x2``."""


@delegated("tensordot")
def tensordot(
    x1: MLArray, x2: MLArray, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> MLArray:
    """Return the sums of products over the given axes."""


def vecdot(x1: MLArray, x2: MLArray, /, *, axis: int = -1) -> MLArray:
    """Return the dot products of vectors along an axis, conjugating `x1`."""
    return calls.vecdot(wrap, x1, x2, axis)
