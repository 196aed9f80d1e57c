"""Selecting rows of a large host array, on threads."""

from collections.abc import Iterator

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.threads import share_out

_TASK_BYTES = 1 << 20
_FEW_ROWS = 1024  # below this, a call per column costs more than it saves


def gather_rows(source: Array, rows: Array) -> Array:
    """Return ``source[rows]`` for a flat array of indices that are known to be in range."""
    shape = (len(rows), *source.shape[1:])
    rows = np.ascontiguousarray(rows, np.intp)
    if source.flags.c_contiguous:
        result = np.empty(shape, source.dtype)
        lanes = [(result, source)]
    elif source.ndim == 2 and source.flags.f_contiguous and len(rows) >= _FEW_ROWS:
        # One column is small enough to stay in cache while it is read at random.
        result = np.empty(shape, source.dtype, "F")
        lanes = list(zip(result.T, source.T))
    else:
        return source[rows]
    step = max(1, _TASK_BYTES // max(1, lanes[0][0][:1].nbytes))
    tasks = [(*lane, slice(at, at + step)) for lane in lanes for at in range(0, len(rows), step)]

    def work(share: Iterator[tuple[Array, Array, slice]]) -> bool:
        for into, lane, cut in share:
            lane.take(rows[cut], axis=0, out=into[cut], mode="wrap")  # "raise" would buffer
        return True

    share_out(work, tasks, result.nbytes)
    return result
