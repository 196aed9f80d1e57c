"""cuDF frames and series, which stay on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._backends.base import AsyncBackend, asynchronous
from mlarray._convert.cast import Array
from mlarray._convert.engine import PrivateCopy, execute
from mlarray._core.device import backend_of
from mlarray._core.dtypes import FLOAT64, DType, holder_of, with_missing
from mlarray._core.layout import Shape
from mlarray._interop.arrays.cupy import Cupy
from mlarray._interop.arrays.device_library import share_default_stream
from mlarray._interop.frames.columns import subject
from mlarray._interop.library import OutputLabels, imported
from mlarray._memory.view import View, allocate


class Cudf(Cupy):
    kind = "cudf"
    types = ("cudf:DataFrame", "cudf:Series")
    is_frame = has_row_index = True
    native_on = None
    array_kind = "cupy"
    order = "F"

    def read(self, data: Any, dtype: Any) -> View:
        is_series = data.ndim == 1
        named = [(data.name, data)] if is_series else [(name, data[name]) for name in data.columns]
        columns = [(name, _decode(series)) for name, series in named]
        dtypes = [holder_of(_numpy_dtype(series), subject([name])) for name, series in columns]
        held = np.result_type(*dtypes) if dtypes else FLOAT64
        if any(series.null_count for _, series in columns):
            held = with_missing(held)
        elif is_series and columns[0][1] is data:
            return self._column(data).frozen()

        def fill() -> View:
            matrix = allocate(self.backend_of(data), (len(data), len(columns)), held, (1, 0))
            for place, (_, series) in enumerate(columns):
                column = self._column(series.astype(held) if series.null_count else series)
                execute(matrix.derive(matrix.array[:, place]), column, 0)
            return matrix.derive(matrix.array[:, 0]) if is_series else matrix

        return PrivateCopy.made_by(fill, "columns to one array")

    def _column(self, series: Any) -> View:
        """View a series. One with nulls must be floating."""
        gaps = {"na_value": np.nan} if series.null_count else {}
        view = super().read(series.to_cupy(copy=False, **gaps), None)
        share_default_stream(view)
        return view

    def columns(self, data: Any) -> Sequence[object] | None:
        return list(data.columns) if data.ndim == 2 else None

    def index(self, data: Any) -> Any:
        return data.index

    def backend_of(self, data: Any) -> AsyncBackend:
        return asynchronous(backend_of("cuda"))

    def factorize(self, data: Any) -> tuple[Array, Array] | None:
        codes, distinct = data.to_pandas().factorize()
        return codes, np.asarray(distinct)

    def holds(self, dtype: DType, shape: Shape) -> bool:
        return len(shape) in (1, 2) and dtype.char not in "eFD"

    def write(self, view: View, labels: OutputLabels) -> Any:
        share_default_stream(view)
        cudf, array = imported("cudf"), super().write(view, labels)
        if array.ndim == 2:
            return cudf.DataFrame(array, labels.index, labels.columns, nan_as_null=False)
        name = None if labels.columns is None else labels.columns[0]
        return cudf.Series(array, labels.index, name=name, nan_as_null=False)


def _decode(series: Any) -> Any:
    """Replace a categorical by its values, and decimals by floats."""
    if hasattr(series.dtype, "categories"):
        return series.astype(series.dtype.categories.dtype)
    return series.astype(FLOAT64) if hasattr(series.dtype, "scale") else series


def _numpy_dtype(series: Any) -> DType:
    dtype = getattr(series.dtype, "numpy_dtype", series.dtype)
    return dtype if isinstance(dtype, np.dtype) else np.dtype(object)
