"""Grouping rows into blocks of whole batches, and converting a block at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, TypeAlias

from mlarray._batches.rows import Batch, Indices, Rows, Target
from mlarray._convert.faults import BadValueError

Item: TypeAlias = Batch | tuple[Batch, ...]

# The values in a block. A device needs more than the host to hide the cost of a transfer. Rows
# that are shuffled by blocks must come in the same order on every device.
HOST_VALUES = 1 << 20
DEVICE_VALUES = 1 << 23
MIXED_VALUES = 1 << 21


class Segment(NamedTuple):
    """Some rows of one chunk of the data, not yet copied."""

    inputs: Sequence[Rows]
    """The chunk's X, then its y and weights if there are any."""
    first_row: int
    """Where the chunk starts in the whole data."""
    rows: range | Indices
    """Which of its rows these are."""

    def split(self, count: int) -> tuple[Segment, Segment]:
        return self._replace(rows=self.rows[:count]), self._replace(rows=self.rows[count:])

    @contextmanager
    def loaded(self, number: int, target: Target) -> Iterator[Rows]:
        """Give the rows of one input. A bad value among them is named by its place in the whole."""
        whole, rows, positions = self.inputs[number], self.rows, target.positions
        part = whole.window(rows.start, rows.stop) if isinstance(rows, range) else whole.take(rows)
        try:
            yield part if positions is None else part.selected(positions)
        except BadValueError as error:
            if error.position:
                error.first_row = self.first_row + int(rows[error.position[0]]) - error.position[0]
            if positions is not None and len(error.position) == 2:
                error.column = (positions[error.position[1]],)
            raise


def rows_in_block(values: int, row_size: int, size: int) -> int:
    """Return the rows in as many batches of `size` as hold `values`, and at least one."""
    return max(1, values // (max(row_size, 1) * size)) * size


def regroup(
    segments: Iterable[Segment], size: int, values: int, *, fill: bool = False
) -> Iterator[list[Segment]]:
    """Yield blocks of at most about `values`. All but the last are whole batches of `size` rows.

    Unless asked to `fill` them, wait for no more rows than a batch needs, and join segments only
    for the batch that spans them.
    """
    block: list[Segment] = []
    held = limit = 0
    for segment in segments:
        limit = limit or rows_in_block(values, segment.inputs[0].row_size, size)
        while length := len(segment.rows):
            if fill:
                wanted = limit - held
            else:
                wanted = size - held if held or length < size else min(limit, length // size * size)
            head, segment = segment.split(wanted)
            block.append(head)
            held += len(head.rows)
            if wanted <= length:
                yield block
                block, held = [], 0
    if block:
        yield block


def convert_block(
    block: Sequence[Segment], targets: Sequence[Target], size: int, mix: Indices | None = None
) -> Iterable[Item]:
    """Convert a block, with its rows in the order `mix`, and return its batches."""
    backend = targets[0].backend
    beside = nullcontext if backend.is_host else backend.side_stream
    try:
        with backend.activate(), beside():
            inputs = [
                _convert_input(block, number, target, size, mix)
                for number, target in enumerate(targets)
            ]
    except BadValueError:
        if sum(len(segment.rows) for segment in block) <= size:
            raise
        return _up_to_the_fault(block, targets, size, mix is None)
    return inputs[0] if len(inputs) == 1 else zip(*inputs)


def _convert_input(
    block: Sequence[Segment], number: int, target: Target, size: int, mix: Indices | None
) -> Iterable[Batch]:
    if len(block) == 1 and mix is None:
        with block[0].loaded(number, target) as rows:
            return rows.batches(target, size)
    parts = []
    for segment in block:
        with segment.loaded(number, target) as rows:
            parts.append(rows.cast(target))
    rows = rows.join(parts) if len(parts) > 1 else parts[0]
    parts.clear()
    if mix is not None:
        rows = rows.take(mix)
    return rows.batches(target, size)


def _up_to_the_fault(
    block: Sequence[Segment], targets: Sequence[Target], size: int, in_order: bool
) -> Iterator[Item]:
    """Convert batch by batch, which locates a bad value and gives the caller those before it."""
    good: list[Item] = []
    for batch in regroup(block, size, 0):
        good += convert_block(batch, targets, size)
        if in_order:
            yield good.pop()
    yield from good
