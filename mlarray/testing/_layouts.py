"""The same values in every kind of memory layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYOUTS = ("C", "F", "permuted", "stepped", "reversed", "big-endian", "unaligned", "read-only")
"""The names that `lay_out` takes."""


def lay_out(values: NDArray[Any], layout: str) -> NDArray[Any]:
    """Return a copy of `values` in one of `LAYOUTS`."""
    shape, dtype = values.shape, values.dtype
    result: Any
    match layout:
        case "C" | "read-only":
            result = np.empty(shape, dtype)
        case "F":
            result = np.empty(shape, dtype, "F")
        case "permuted":
            result = np.empty(shape[-1:] + shape[:-1], dtype)
            result = np.moveaxis(result, 0, -1) if shape else result
        case "stepped":
            result = np.zeros([2 * length + 1 for length in shape], dtype)
            result = result[(*[slice(1, None, 2)] * len(shape), ...)]
        case "reversed":
            result = np.flip(np.empty(shape, dtype)) if shape else np.empty(shape, dtype)
        case "big-endian":
            result = np.empty(shape, dtype.newbyteorder(">"))
        case "unaligned":
            result = np.ndarray(shape, dtype, np.empty(values.nbytes + 1, np.uint8), 1)
        case _:
            raise ValueError(f"Unknown layout {layout!r}. Use one of: {', '.join(LAYOUTS)}.")
    result[...] = values
    result.flags.writeable = layout != "read-only"
    return result  # type: ignore[no-any-return]
