"""A NumPy array as a column of a table: a field of records, or a frame's block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.faults import BadValueError
from mlarray._convert.table import Chunk, Column
from mlarray._core.dtypes import SUPPORTED, holder_of
from mlarray._interop.arrays.objects import parse_objects

Names = Sequence[object]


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
