"""What the readers of frames share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.engine import Source
from mlarray._convert.faults import BadValueError
from mlarray._convert.table import Chunk, Column, Table
from mlarray._core.dtypes import SUPPORTED, DType, holder_of
from mlarray._core.layout import Shape
from mlarray._interop.arrays.objects import parse_objects
from mlarray._interop.library import Library, OutputLabels
from mlarray._memory.view import View, host_view

Names = Sequence[object]


class Frames(Library):
    """A library of frames and series."""

    is_frame = True

    def column(self, names: Names, series: Any, dtype: Any) -> Column:
        """Describe one of the library's series."""
        raise NotImplementedError

    def holds(self, dtype: DType, shape: Shape) -> bool:
        return len(shape) in (1, 2) and shape[1:] != (0,) and dtype.kind != "c"

    def write(self, view: View, labels: OutputLabels) -> Any:
        return self.wrap(view.array.view(), labels)

    def wrap(self, values: Array, labels: OutputLabels) -> Any:
        """Make a series or frame of a NumPy array, which may hold text."""
        raise NotImplementedError


def subject(names: Names) -> str:
    return f"Column {names[0]!r}" if len(names) else "The data"


def array_column(names: Names, values: Array, missing: Array | None, dtype: Any) -> Column:
    """Describe a NumPy array of values or of vectors."""
    if missing is None and values.ndim == 1 and values.dtype in SUPPORTED:
        return Column(names, values.dtype, (Chunk(len(values), values),))
    parsed = values.dtype == object
    if parsed:
        if missing is not None:
            values = np.where(missing, None, values)  # type: ignore[call-overload]
        try:
            values, missing = parse_objects(values, dtype, subject(names))
        except BadValueError as error:
            error.column = tuple(names[:1])
            raise
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{subject(names)} has {values.ndim} dimensions. Give one value or one vector per row."
        )
    held = holder_of(values.dtype, subject(names))
    width = values.shape[1] if values.ndim == 2 else None
    if missing is not None and not missing.any():
        missing = None
    if missing is None and not parsed:
        return Column(names, held, [Chunk(len(values), values)], False, width)

    def read(rows: slice) -> tuple[Array, Array | None]:
        return values[rows], None if missing is None else missing[rows]

    return Column(names, held, [Chunk(len(values), read)], missing is not None, width)


def gather(columns: Sequence[Column], length: int, owner: object, *, flat: bool = False) -> Source:
    """Return the columns as one source. One that lies whole in an array is shared, read-only."""
    flat = flat and columns[0].width is None
    if len(columns) == 1 and len(columns[0].chunks) == 1:
        values = columns[0].chunks[0].values
        if not callable(values):
            return shared(values if flat or values.ndim == 2 else values[:, None], owner)
    return Table(columns, length, flat=flat)


def shared(values: Array, owner: object) -> View:
    """View a frame's memory read-only: frames are immutable, or copy on write."""
    values = values.view()
    values.flags.writeable = False
    return host_view(values, owner)


def text_names(columns: Any, width: int) -> list[str]:
    """Return column names for a library that takes only strings."""
    return [f"x{i}" for i in range(width)] if columns is None else list(map(str, columns))


def nested_refusal(names: Names) -> ValueError:
    return ValueError(f"{subject(names)} holds nested lists. Give one flat vector per row.")


def common_width(names: Names, lengths: Array) -> int:
    """Return the one length that a column's vectors have. That of a null row is negative."""
    rows = np.flatnonzero(lengths >= 0)
    if len(odd := rows[lengths[rows] != lengths[rows[:1]]]):
        raise ValueError(
            f"{subject(names)} is ragged: row {odd[0]} has length {lengths[odd[0]]}, but row "
            f"{rows[0]} has length {lengths[rows[0]]}. Pad or trim the rows to one length."
        )
    # Null rows alone still need a place in which to be missing.
    return int(lengths[rows[0]]) if len(rows) else min(len(lengths), 1)
