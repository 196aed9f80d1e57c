"""Selecting rows of a large host array, and totalling rows by group, on threads."""

from collections.abc import Iterator

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.threads import share_out

_TASK_BYTES = 1 << 20
_FEW_ROWS = 1024  # below this, a call per column costs more than it saves
_RUN = 1 << 17  # elements totalled at a time, so that temporaries stay in cache
_ROWS_PER_GROUP = 16  # in a run; with fewer, sorting it does not pay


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


def accumulate_rows(ufunc: np.ufunc, target: Array, rows: Array, values: Array) -> None:
    """Do ``ufunc.at(target, rows, values)`` for matrices that do not overlap, with a safe cast.

    The indices are flat and in range. NumPy's own is quick only for single elements.
    """
    groups, width = target.shape
    step = max(1, _RUN // width)
    runs = [slice(start, start + step) for start in range(0, len(rows), step)]
    if groups * _ROWS_PER_GROUP <= step:
        _accumulate_sorted(ufunc, target, rows, values, runs)
    elif target.flags.c_contiguous:
        flat, columns = target.reshape(-1), np.arange(width)
        for run in runs:
            places = rows[run, None].astype(np.intp) * width + columns
            ufunc.at(flat, places.reshape(-1), values[run].astype(flat.dtype, copy=False).ravel())
    else:
        for run in runs:
            for column, given in zip(target.T, values[run].astype(target.dtype, copy=False).T):
                ufunc.at(column, rows[run], given)


def _accumulate_sorted(
    ufunc: np.ufunc, target: Array, rows: Array, values: Array, runs: list[slice]
) -> None:
    """Bring each group's rows in a run together, and reduce them there."""
    totals: dict[int, tuple[Array, Array]] = {}

    def work(share: Iterator[slice]) -> bool:
        for run in share:
            # Narrow integers are sorted by counting.
            groups = (rows[run].astype(np.intp) % len(target)).astype(np.uint16)
            sizes = np.bincount(groups)
            present = np.flatnonzero(sizes)
            starts = (sizes.cumsum() - sizes)[present]
            ordered = values[run].take(groups.argsort(kind="stable"), axis=0)
            totals[run.start] = present, ufunc.reduceat(ordered, starts, dtype=target.dtype)
        return True

    share_out(work, runs, values.nbytes)
    for run in runs:  # in order, so that the threads do not change the rounding
        present, total = totals[run.start]
        target[present] = ufunc(target[present], total)
