"""Dicts of columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlarray._backends.host import HOST
from mlarray._convert.engine import Source, convert
from mlarray._convert.table import Column, Table
from mlarray._interop.arrays.numpy import mask_of
from mlarray._interop.frames.columns import Frames, array_column, subject
from mlarray._interop.library import Library, library_of


class Mappings(Library):
    types = ("collections.abc:Mapping",)
    is_writer = False

    def read(self, data: Mapping[Any, Any], dtype: Any) -> Source:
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
        array = convert(library.read(values, dtype), backend=HOST).array
        return array_column([name], array, None, dtype)
