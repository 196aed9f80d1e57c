"""NumPy arrays and scalars: plain, masked, structured and of objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._convert.cast import Array
from mlarray._convert.deferred import Masked
from mlarray._convert.engine import Source
from mlarray._convert.table import Table
from mlarray._interop.arrays.column import array_column
from mlarray._interop.arrays.objects import as_source
from mlarray._interop.library import Library, OutputLabels
from mlarray._memory.view import View, host_view


class Numpy(Library):
    types = ("numpy:ndarray", "numpy:generic")
    floor = ("numpy", "2.1")
    native_on = "cpu"

    def read(self, data: Any, dtype: Any) -> Source:
        # Our own view, so that reshaping the source in place leaves us as we were.
        values = data.view() if type(data) is np.ndarray else np.asarray(data).view()
        if values.dtype.names is not None:
            return _read_records(data, dtype)
        if values.dtype.kind == "O":
            return as_source(data, dtype)
        missing = None if type(data) is np.ndarray else mask_of(data)
        if missing is not None:
            return Masked(values, missing)
        if isinstance(data, np.generic):
            return as_source(values[()], dtype)
        return host_view(values, data)

    def write(self, view: View, labels: OutputLabels) -> Any:
        return view.array.view()

    def write_locked(self, view: View) -> Any:
        return view.frozen().array

    def columns(self, data: Any) -> Sequence[object] | None:
        return data.dtype.names  # type: ignore[no-any-return]


def mask_of(data: Any) -> Array | None:
    """Return the mask of a masked array that has missing values."""
    if type(data) is np.ndarray or not isinstance(data, np.ndarray) or data.dtype.names:
        return None
    mask = getattr(data, "mask", None)  # not only numpy.ma's classes have one
    return np.asarray(mask) if isinstance(mask, np.ndarray | np.bool_) and mask.any() else None


def _read_records(data: Any, dtype: Any) -> Source:
    if data.ndim != 1:
        raise ValueError(
            f"A structured array is read as rows, so must have one dimension, not {data.ndim}. "
            "Flatten it, or select a field."
        )
    columns = [
        array_column([name], np.asarray(data[name]), mask_of(data[name]), dtype)
        for name in data.dtype.names
    ]
    return Table(columns, len(data))
