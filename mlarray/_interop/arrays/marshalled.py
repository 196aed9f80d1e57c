"""A fast route for long lists and object arrays that hold only Python floats, or only integers.

`marshal` writes each float as a tag and eight bytes, and each 32-bit integer as a tag and four,
faster than NumPy parses them. The tags prove that nothing else, such as text, was among them.
"""

import marshal
from typing import Any

import numpy as np

from mlarray._convert.cast import Array

_FEW = 2000
_RUN = 1 << 14  # values written at a time, which stay in cache
_HEADER = [("tag", "u1"), ("length", "<i4")]
_ROWS: dict[type, int] = {list: ord("["), tuple: ord("(")}
_CELLS = {float: (ord("g"), "<f8"), int: (ord("i"), "<i4")}


def plain_numbers(data: Any) -> Array | None:
    """Return a list, a list of rows or an object array as numbers, or None if it is not one."""
    items: Any
    if type(data) is np.ndarray:
        if data.flags.f_contiguous and not data.flags.c_contiguous:
            return None if (turned := plain_numbers(data.T)) is None else turned.T
        items, shape = data.reshape(-1), data.shape
    elif type(data) is list and data:
        items, shape = data, (len(data), len(data[0])) if type(data[0]) in _ROWS else (len(data),)
    else:
        return None
    has_rows = type(items) is list and len(shape) == 2
    width = shape[1] if has_rows else 1
    if (
        len(items) * width < _FEW
        or (kind := type(items[0][0] if has_rows else items[0])) not in _CELLS
    ):
        return None
    tag, stored = _CELLS[kind]
    result = np.empty((len(items), width), kind)
    item = np.dtype([*_HEADER * has_rows, ("cells", [("tag", "u1"), ("value", stored)], (width,))])
    step = max(1, _RUN // width)
    for start in range(0, len(items), step):
        run = items[start : start + step]
        try:
            written = marshal.dumps(run if type(run) is list else run.tolist(), 2)
            parsed = np.frombuffer(written, item, offset=np.dtype(_HEADER).itemsize)
        except ValueError:
            return None
        if len(parsed) != len(run) or (parsed["cells"]["tag"] != tag).any():
            return None
        if (
            has_rows
            and ((parsed["tag"] != _ROWS[type(items[0])]) | (parsed["length"] != width)).any()
        ):
            return None
        result[start : start + step] = parsed["cells"]["value"]
    return result.reshape(shape)
