"""Dicts of columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlarray._convert.engine import Source
from mlarray._convert.table import Column, Table
from mlarray._interop.arrays.column import array_column, subject
from mlarray._interop.arrays.numpy import mask_of
from mlarray._interop.arrays.objects import host_values
from mlarray._interop.frames.columns import Frames
from mlarray._interop.library import Library, library_of
from mlarray._interop.row_labels import check_row_labels


class Mappings(Library):
    types = ("collections.abc:Mapping",)
    is_writer = False

    def read(self, data: Mapping[Any, Any], dtype: Any) -> Source:
        _check_series(data)
        columns: list[Column] = []
        length = None
        for name, values in data.items():
            column = self._column(name, values, dtype)
            rows = sum(chunk.length for chunk in column.chunks)
            if length not in (None, rows):
                raise ValueError(
                    f"{subject([name])} has {rows} rows, but those before it have {length}. "
                    "Give all columns one length."
                )
            columns.append(column)
            length = rows
        return Table(columns, length or 0)

    def columns(self, data: Any) -> Sequence[object] | None:
        return list(data)

    def split(self, data: Any) -> list[Any]:
        _check_series(data)
        return list(data.values())

    def index(self, data: Any) -> Any:
        """Return the row labels of the first series among the columns."""
        indexes = (
            library_of(type(values)).index(values)
            for values in data.values()
            if not isinstance(values, Mapping)
        )
        return next((index for index in indexes if index is not None), None)

    def _column(self, name: object, values: Any, dtype: Any) -> Column:
        library = library_of(type(values))
        if isinstance(library, Frames) and library.columns(values) is None:
            return library.column([name], values, dtype)
        if isinstance(values, np.ndarray) and values.dtype.names is None:
            return array_column([name], np.asarray(values), mask_of(values), dtype)
        if isinstance(values, list | tuple):
            return array_column([name], np.fromiter(values, object, len(values)), None, dtype)
        if values is None or isinstance(values, str | bytes | Mapping):
            raise TypeError(
                f"{subject([name])} is a {type(values).__name__}. Give a list, array or series "
                "with one value per row."
            )
        return array_column([name], host_values(values, dtype), None, dtype)


def _check_series(data: Mapping[Any, Any]) -> None:
    labelled = [
        (name, values) for name, values in data.items() if type(values) not in (list, np.ndarray)
    ]
    check_row_labels((f"column {name!r}", values) for name, values in labelled)
