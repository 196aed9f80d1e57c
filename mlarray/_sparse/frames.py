"""pandas frames whose columns are all sparse."""

import sys
from numbers import Number
from typing import Any

import numpy as np

from mlarray._convert.engine import convert
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import SUPPORTED, DTypeRequest, choose
from mlarray._core.rules import rules_for
from mlarray._interop.registry import NARWHALS, library_of
from mlarray._memory.view import host_view
from mlarray._sparse.parts import Parts


def _unwrapped(data: Any) -> Any:
    """Return the frame under a narwhals wrapper, and anything else as it is."""
    return data.to_native() if library_of(type(data)) is NARWHALS else data


def is_sparse_frame(data: Any) -> bool:
    """Say whether `data` is a frame of sparse columns alone, whose gaps all stand for zero."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data := _unwrapped(data), pandas.DataFrame):
        return False
    blocks = data._mgr.blocks  # the public `dtypes` costs more than converting a short frame
    return len(blocks) > 0 and all(
        isinstance(dtype := block.dtype, pandas.SparseDtype)
        and dtype.subtype in SUPPORTED
        and isinstance(dtype.fill_value, Number | np.bool_)
        and dtype.fill_value == 0
        for block in blocks
    )


def read_frame(frame: Any, dtype: DTypeRequest) -> Parts:
    """Return a sparse frame as CSC. Each column is cast straight to what `dtype` asks for."""
    frame = _unwrapped(frame)
    columns = [series.array for _, series in frame.items()]
    held = choose(np.result_type(*{column.dtype.subtype for column in columns}), dtype)
    values = [column.sp_values for column in columns]
    rows = [column.sp_index.indices for column in columns]
    for place, stored in enumerate(values):
        if stored.dtype != held:
            try:
                values[place] = convert(host_view(stored), held, rules=rules_for(dtype)).array
            except BadValueError as error:
                error.position = int(rows[place][error.position[0]]), place
                error.column = (frame.columns[place],)
                raise
    arrays = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return Parts("csc", frame.shape, *map(host_view, arrays))
