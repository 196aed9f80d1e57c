"""Layouts whose rows do not compete for the same cache sets."""

import math

from mlarray._array.array import MLArray, wrap
from mlarray._memory.view import allocate
from mlarray._namespace.creation import as_mlarray

_LINE = 64  # bytes


def padded(x: object) -> MLArray:
    """Copy `x` so that each row starts on a cache line, at a pitch that is no power of two.

    The result is an ordinary strided MLArray on the same device.
    """
    source = as_mlarray(x)
    if not source.ndim:
        return source.copy()
    *outer, width = source.shape
    lines = max(3, -(-width * source.itemsize // _LINE) | 1)
    shape = (*outer, lines * _LINE // source.itemsize)
    size, backend = math.prod(shape), source._view.backend
    block = allocate(backend, (size + _LINE // source.itemsize,), source.dtype, [0])
    start = -backend.address(block.array) % _LINE // source.itemsize  # small ones start anywhere
    result = wrap(block)[start : start + size].reshape(shape)[..., :width]
    result[...] = source
    return result
