"""What the readers of frames share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.engine import Source
from mlarray._convert.table import Column, Table
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape
from mlarray._interop.arrays.column import Names, subject
from mlarray._interop.library import Library, OutputLabels
from mlarray._memory.view import View, host_view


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
