"""cuDF frames and series, which stay on the device."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._backends.base import AsyncBackend, asynchronous
from mlarray._convert.cast import Array
from mlarray._convert.engine import PrivateCopy, Source, convert, execute
from mlarray._convert.faults import BadValueError
from mlarray._core.device import backend_of
from mlarray._core.dtypes import FLOAT64, DType, choose, holder_of, with_missing
from mlarray._core.layout import Shape
from mlarray._core.rules import rules_for
from mlarray._interop.arrays.column import subject
from mlarray._interop.arrays.cupy import Cupy
from mlarray._interop.arrays.device_library import share_default_stream
from mlarray._interop.exact_numbers import passes_as_floats
from mlarray._interop.library import OutputLabels, imported, read_any
from mlarray._memory.view import View, allocate


class Cudf(Cupy):
    kind = "cudf"
    types = ("cudf:DataFrame", "cudf:Series")
    floor = ("cudf", "26.10")
    is_frame = has_row_index = True
    native_on = None
    array_kind = "cupy"
    order = "F"

    def read(self, data: Any, dtype: Any) -> Source:
        is_series = data.ndim == 1
        named = [(data.name, data)] if is_series else [(name, data[name]) for name in data.columns]
        dtypes = [holder_of(_numpy_dtype(series), subject([name])) for name, series in named]
        if not all(_decodes_exactly(series, dtype) for _, series in named):
            return read_any(
                data.to_arrow() if is_series else data.to_arrow(preserve_index=False), dtype
            )
        held = np.result_type(*dtypes) if dtypes else FLOAT64
        has_nulls = any(series.null_count for _, series in named)
        if is_series and not has_nulls and isinstance(data.dtype, np.dtype):
            return self._column(data).frozen()
        held = with_missing(held) if has_nulls else held
        target, rules = choose(held, dtype), rules_for(dtype)
        if has_nulls and target.kind not in "fc":  # the engine will refuse them, by position
            target = held

        def fill() -> View:
            matrix = allocate(self.backend_of(data), (len(data), len(named)), target, (1, 0))
            for place, (name, series) in enumerate(named):
                column = self._column(_decode(series))
                if not execute(matrix.derive(matrix.array[:, place]), column, rules):
                    try:
                        convert(column, target, rules=rules)  # which finds the bad value
                    except BadValueError as error:
                        error.column = () if name is None else (name,)
                        raise
            return matrix.derive(matrix.array[:, 0]) if is_series else matrix

        return PrivateCopy.made_by(fill, "columns to one array")

    def _column(self, series: Any) -> View:
        """View a series. One with nulls must be floating."""
        gaps = {"na_value": np.nan} if series.null_count else {}
        view = convert(super().read(series.to_cupy(copy=False, **gaps), None))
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
    """Return a series to copy from: of a NumPy dtype, and floating if it has nulls."""
    held = _numpy_dtype(series)
    held = with_missing(held) if series.null_count else held
    if not isinstance(series.dtype, np.dtype) or series.dtype != held:
        series = series.astype(held)
    # cuDF never again spills a column whose pointer it has handed out.
    cudf = sys.modules.get("cudf")
    return series.copy() if cudf is not None and cudf.get_option("spill") else series


def _decodes_exactly(series: Any, request: Any) -> bool:
    """Say whether `_decode` keeps the integers. If not, the host's reader judges each value."""
    is_decimal, held = hasattr(series.dtype, "scale"), _numpy_dtype(series)
    if not (is_decimal or (series.null_count and held.kind in "iu")):
        return True
    values = getattr(series.dtype, "categories", series)
    is_void = series.null_count == len(series)
    return is_void or passes_as_floats(request, lambda: (values.min(), values.max()))


def _numpy_dtype(series: Any) -> DType:
    """Return the dtype of a series' values, which for a categorical are not its codes."""
    dtype = getattr(series.dtype, "categories", series).dtype
    dtype = FLOAT64 if hasattr(dtype, "scale") else getattr(dtype, "numpy_dtype", dtype)
    return dtype if isinstance(dtype, np.dtype) else np.dtype(object)
