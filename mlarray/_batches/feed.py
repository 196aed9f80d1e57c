"""X, y and the weights side by side: one dtype and device for each, and their rows in step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from mlarray._backends.base import Backend
from mlarray._batches.blocks import Segment, rows_in_block
from mlarray._batches.opening import is_on_disk, open_reader
from mlarray._batches.readers import InMemory, Listed, Sliced
from mlarray._batches.roles import Selection, is_name
from mlarray._batches.rows import DenseRows, Indices, LabelRows, Rows, SparseRows, Target
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import (
    FLOAT64,
    DType,
    DTypeRequest,
    NotNumericError,
    choose,
    holder_of,
    with_missing,
)
from mlarray._core.layout import Order
from mlarray._core.rules import KEEP_INTEGERS, rules_for
from mlarray._interop.ingest import read
from mlarray._interop.row_labels import check_row_labels
from mlarray._sparse.canonical import held_dtype
from mlarray._sparse.matrix import is_sparse


class Feed:
    """The caller's inputs, opened and checked. `extras` maps y and sample_weight to theirs."""

    def __init__(
        self,
        data: object,
        size: int,
        extras: Mapping[str, Any],
        columns: Sequence[object] | None,
        dtype: DTypeRequest,
        order: Order | Literal["A"] | None,
        backend: Backend | None,
    ) -> None:
        self._size, self._request = size, dtype
        self._reader = reader = open_reader(data, size)
        self.is_in_memory = isinstance(reader, InMemory)
        self._names = ["", *extras]
        self._column_inputs = ["", *[name for name in extras if is_name(extras[name])]]
        others = [extras[name] for name in self._column_inputs[1:]]
        self.selection = Selection(reader.samples[0], columns, others)
        self._arrays = {
            name: _Array(name, value) for name, value in extras.items() if not is_name(value)
        }
        on_disk = any(array.is_on_disk for array in self._arrays.values())
        self.suits_any_thread = reader.suits_any_thread and not on_disk
        if self._arrays:
            labelled = reader.row_labels() if isinstance(reader, Listed) else data
            check_row_labels([("the data", labelled), *extras.items()])

        samples = [self._read(chunk) for chunk in reader.samples]
        self._sample = sample = samples[0]
        self.length = sample[""].shape[0] if self.is_in_memory else reader.length
        if self.length is not None:
            self._check_lengths(self.length)
        self._check_positions(sample[""])
        backend = backend or sample[""].home()
        self.targets: list[Target] = []
        for name in self._names:
            array = self._arrays.get(name)
            rows = [array.sample] if array else [each[name] for each in samples]
            self.targets.append(self._target(name, rows, order, backend))

    def _target(
        self,
        name: str,
        samples: Sequence[Rows],
        order: Order | Literal["A"] | None,
        backend: Backend,
    ) -> Target:
        if isinstance(samples[0], LabelRows):
            return Target(name, None, samples[0].dtype, order, backend)
        found = np.result_type(*{sample.dtype for sample in samples})
        if name == "sample_weight":
            dtype = self.targets[0].dtype
            dtype = dtype if dtype.kind == "f" else choose(FLOAT64, None, backend.dtypes)
            return Target(name, dtype, np.result_type(dtype, np.float32), order, backend)
        request, positions = (None, None) if name else (self._request, self.selection.positions)
        if not name and self._reader.may_have_nulls:  # y's integers stay so, as labels
            found = with_missing(found)
        if isinstance(samples[0], SparseRows):
            dtype = held_dtype(found, request, backend)
        else:
            dtype = choose(found, request, backend.dtypes)
        return Target(name, request, dtype, order, backend, positions)

    def segments(self, values: int, rng: np.random.Generator | None) -> Iterator[Segment]:
        """Yield all rows, reading about `values` at a time, with `rng` in a random order."""
        if self.is_in_memory:
            inputs = self._with_arrays(self._sample, 0)
            yield Segment(inputs, 0, _row_order(inputs[0].shape[0], rng))
            return
        hint = rows_in_block(values, self._sample[""].row_size, self._size)
        first, total = None, 0
        for start, chunk in self._reader.chunks(hint, self.selection.needed, rng):
            with _starting_at(start):
                inputs = self._with_arrays(self._read(chunk, self._sample), start)
            first = first or [(rows.shape[1:], type(rows)) for rows in inputs]
            for rows, (shape, kind), target in zip(inputs, first, self.targets):
                _check_like_first(rows, shape, kind, target, start)
            total += inputs[0].shape[0]
            yield Segment(inputs, start, range(inputs[0].shape[0]))
        self._check_lengths(total)

    def _read(self, chunk: object, like: Mapping[str, Rows] | None = None) -> dict[str, Rows]:
        return {
            name: _read_rows(name, part, None if name else self._request, like and like[name])
            for name, part in zip(self._column_inputs, self.selection.split(chunk))
        }

    def _with_arrays(self, found: Mapping[str, Rows], start: int) -> list[Rows]:
        stop = start + found[""].shape[0]
        inputs = [found.get(name) or self._arrays[name].rows(start, stop) for name in self._names]
        for name, rows in zip(self._names, inputs):
            if rows.shape[0] != stop - start:  # as in a dict of unequal columns
                raise _mismatch(name, rows.shape[0], stop - start)
        return inputs

    def _check_lengths(self, length: int) -> None:
        for name, array in self._arrays.items():
            if array.length != length:
                raise _mismatch(name, array.length, length)

    def _check_positions(self, sample: Rows) -> None:
        if (positions := self.selection.positions) is None:
            return
        if len(sample.shape) != 2:
            raise ValueError(f"columns needs a matrix, but rows have shape {sample.shape[1:]}.")
        if not all(-sample.shape[1] <= position < sample.shape[1] for position in positions):
            raise IndexError(f"columns has a position beyond the data's {sample.shape[1]} columns.")


class _Array:
    """y or the weights, passed apart from the data."""

    def __init__(self, name: str, data: Any) -> None:
        self._name, self._data = name, data
        disk = Sliced(data) if is_on_disk(data) else None
        self.is_on_disk = disk is not None
        self.sample = _read_rows(name, data if disk is None else disk.samples[0])
        self.length = self.sample.shape[0] if disk is None else disk.length

    def rows(self, start: int, stop: int) -> Rows:
        if stop > self.length:
            raise _mismatch(self._name, self.length, "more")
        if self.is_on_disk:
            return _read_rows(self._name, self._data[start:stop], None, self.sample)
        return self.sample.window(start, stop)


def _mismatch(name: str, length: int, expected: int | str) -> ValueError:
    return ValueError(f"{name} has {length} rows, but the data has {expected}. Give one for each.")


def _read_rows(name: str, data: object, request: DTypeRequest = None, like: object = None) -> Rows:
    """Recognise an input. Where `like`, its first chunk, was text or numbers, so must this be."""
    if is_sparse(data):
        return SparseRows.of(data)
    if isinstance(like, LabelRows):
        return LabelRows.of(data)
    try:
        return DenseRows(data, read(data, request, name), request)
    except NotNumericError:
        if name != "y" or like is not None:
            raise
        return LabelRows.of(data)


def _row_order(length: int, rng: np.random.Generator | None) -> range | Indices:
    if rng is None:
        return range(length)
    rows: Indices = np.arange(length, dtype="i4" if length < 2**31 else "i8")
    rng.shuffle(rows)
    return rows


def _check_like_first(
    rows: Rows, shape: tuple[int, ...], kind: type, target: Target, start: int
) -> None:
    subject = f"Rows of {target.name}" if target.name else "Rows"
    if type(rows) is not kind:
        raise TypeError(f"{subject} are sparse in some chunks and dense in others. Use one form.")
    if rows.shape[1:] != shape:
        raise ValueError(
            f"{subject} have shape {rows.shape[1:]} from row {start}, but {shape} before it. "
            "Give all rows one length."
        )
    if rules_for(target.request) & KEEP_INTEGERS and _would_round(rows.dtype, target):
        raise ValueError(
            f"{subject} are {rows.dtype} from row {start}, which the {target.dtype} of those "
            "before it would round. Give all chunks one dtype, or pass dtype= for the features."
        )


def _would_round(found: DType, target: Target) -> bool:
    """Say whether floats of `found`, left to themselves, would keep more digits than `target`."""
    if found.kind not in "fc" or target.dtype.kind not in "fc":
        return False
    own = choose(holder_of(found), target.request, target.backend.dtypes)
    return not np.can_cast(own, target.dtype)


@contextmanager
def _starting_at(start: int) -> Iterator[None]:
    """Relate an error in reading a chunk to the whole data."""
    try:
        yield
    except BadValueError as error:
        error.first_row = start
        raise
    except (TypeError, ValueError) as error:
        if start:
            error.add_note(f"This is in the chunk that starts at row {start} of the data.")
        raise
