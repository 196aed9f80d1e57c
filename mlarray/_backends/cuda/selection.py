"""Launching the CUDA backend's kernels for selection."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlarray._backends.base import Native
from mlarray._backends.cuda.conversion import C_TYPES, THREADS
from mlarray._backends.cuda.selection_plans import (
    WIDEST,
    Plan,
    plan_indexed,
    plan_masked,
    source_code,
)
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape, dense_strides, extent

if TYPE_CHECKING:
    from mlarray._backends.cuda.launching import CudaLauncher

_INT64 = np.dtype(np.int64)
_FEW_BLOCKS = 256  # each block of `scatter_few` reads the whole index
_ROWS_PER_PLACE = 4  # beyond this, a hash table takes less memory than an entry for each row
_MAX_COPIES = 256
_COPIED_ELEMENTS = 1 << 20  # in all copies together, which then stay in cache
_PLACES_PER_COPIED_ROW = 8

_Indexed: TypeAlias = tuple[Shape, Shape, tuple[DType, int]]
"""The first three arguments of `plan_indexed`."""


class CudaSelectKernels:
    def __init__(self, backend: CudaLauncher) -> None:
        self._backend = backend

    def gather(self, result: Native, array: Native, indices: Sequence[Native], check: bool) -> bool:
        index, indexed = self._one_index(array, indices)
        addresses = self._low_bits(array, result)
        plan = plan_indexed(*indexed, result.shape, result.strides, array.itemsize, addresses, True)
        return self._launch(check, f"gather<{plan.word}>", plan, array, index, result)

    def scatter(
        self, array: Native, indices: Sequence[Native], values: Native, check: bool
    ) -> bool:
        index, indexed = self._one_index(array, indices)
        addresses = self._low_bits(array, values)
        plan = plan_indexed(*indexed, values.shape, values.strides, array.itemsize, addresses)
        count, length = index.size, indexed[0][0]
        if count <= THREADS and plan.blocks <= _FEW_BLOCKS:
            return self._launch(check, f"scatter_few<{plan.word}>", plan, array, index, values)
        last, bits = None, 0
        if any(values.strides[: index.ndim]):  # else all writers to a row agree
            bits = 0 if length <= _ROWS_PER_PLACE * count else (2 * count - 1).bit_length()
            last = self._full((1 << bits if bits else length,), np.zeros((), _INT64))
        if (check or last is not None) and not self._claim(check, plan, index, last, bits):
            return False
        self._queue(f"scatter<{plan.word}>", plan, array, index, values, last, np.int64(bits))
        return True

    def accumulate(
        self,
        ufunc: np.ufunc,
        array: Native,
        indices: Sequence[Native],
        values: Native,
        check: bool,
    ) -> bool:
        name = f"accumulate<{C_TYPES[array.dtype]}, {ufunc.__name__.upper()}>"
        index, (rows, rest_strides, kind) = self._one_index(array, indices)
        (length, stride, origin), rest = rows, array.shape[len(indices) :]
        repaid = index.size // (_PLACES_PER_COPIED_ROW * length)
        most = min(_MAX_COPIES, _COPIED_ELEMENTS // array.size, repaid)
        if most < 2 or length * math.prod(rest) != array.size:  # or the rows have gaps
            plan = plan_indexed(rows, rest_strides, kind, values.shape, values.strides)
            if check and not self._claim(True, plan, index, None, 0):
                return False
            return self._launch(False, name, plan, array, index, values, np.int64(1))
        # Few rows: total into copies of them, which also leaves `array` alone if an index is bad.
        copies = 1 << (most.bit_length() - 1)
        totals = self._full((copies, length, *rest), _identity(ufunc, array.dtype))
        steps, strides = totals.strides, (stride, *rest_strides)
        plan = plan_indexed((length, steps[1], 0), steps[2:], kind, values.shape, values.strides)
        if not self._launch(check, name, plan, totals, index, values, np.int64(copies)):
            return False
        plan = plan_indexed((1, 0, origin), strides, kind, totals.shape, steps, by_other=True)
        return self._launch(False, name, plan, array, None, totals, np.int64(1))

    def write_where(self, array: Native, mask: Native, values: Native) -> None:
        strides = array.strides, values.strides, mask.strides
        plan = plan_masked(array.shape, strides, array.itemsize, self._low_bits(array, values))
        self._queue(f"write_where<{plan.word}>", plan, array, mask, values)

    def mark(self, seen: Native, index: Native) -> None:
        plan = plan_indexed(*self._one_index(seen, [index])[1], index.shape, index.strides)
        self._queue("mark", plan, seen, index)

    def _one_index(self, array: Native, indices: Sequence[Native]) -> tuple[Native, _Indexed]:
        """Return one index whose places are evenly spaced, and the axis that it indexes."""
        first, strides = indices[0], array.strides
        if len(indices) == 1 and (first.ndim == 1 or first.flags.c_contiguous):
            spacing = first.strides[0] if first.ndim == 1 else first.itemsize
            return first, ((len(array), strides[0], 0), strides[1:], (first.dtype, spacing))
        axes = [
            (n, stride if n > 1 else 0) for n, stride in zip(array.shape[: len(indices)], strides)
        ]
        lengths, steps = zip(*axes)
        step = math.gcd(*steps) or array.itemsize
        low, high = extent(lengths, steps, step)
        length, start = (high - low) // step, -low // step
        joined = self._empty(first.shape, _INT64)
        for index, (n, stride) in zip(indices, axes):
            layout = (index.dtype, 0), index.shape, index.strides
            plan = plan_indexed((n, stride // step, 0), (), *layout)
            self._queue("join", plan, joined, index, np.int64(start), np.int64(length))
            start = -1  # later ones add to what is there
        return joined, ((length, step, low), strides[len(indices) :], (_INT64, _INT64.itemsize))

    def _claim(self, check: bool, plan: Plan, index: Native, last: Native, bits: int) -> bool:
        by_place = plan._replace(blocks=-(-index.size // THREADS))
        return self._launch(check, "claim", by_place, index, last, np.int64(bits))

    def _launch(self, check: bool, name: str, plan: Plan, *arguments: Any) -> bool:
        """Launch a kernel whose last parameter reports a bad index. Say whether all were good."""
        launch = source_code(), name, plan.blocks, THREADS, plan.walk
        if check:
            return not self._backend.launch_and_report(*launch, *arguments)
        self._backend.launch(*launch, *arguments, None)
        return True

    def _queue(self, name: str, plan: Plan, *arguments: Any) -> None:
        self._backend.launch(source_code(), name, plan.blocks, THREADS, plan.walk, *arguments)

    def _low_bits(self, first: Native, second: Native) -> int:
        return (self._backend.address(first) | self._backend.address(second)) % WIDEST

    def _empty(self, shape: Shape, dtype: DType) -> Native:
        strides = dense_strides(shape, dtype.itemsize, range(len(shape)))
        return self._backend.empty(shape, dtype, strides, "device")

    def _full(self, shape: Shape, value: NDArray[Any]) -> Native:
        array = self._empty(shape, value.dtype)
        self._backend.fill(array, value)
        return array


def _identity(ufunc: np.ufunc, dtype: DType) -> NDArray[Any]:
    """Return the value that `ufunc` can combine with any other, and leave that as it was."""
    if ufunc is np.add:
        zero = np.zeros((), dtype)
        return np.asarray(-zero) if dtype.kind in "fc" else zero  # 0.0 would turn -0.0 positive
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min if ufunc is np.maximum else np.iinfo(dtype).max, dtype)
    if dtype.kind == "b":
        return np.array(ufunc is np.minimum)
    return np.array(-np.inf if ufunc is np.maximum else np.inf, dtype)
