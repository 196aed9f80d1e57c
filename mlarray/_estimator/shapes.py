"""The rows, width and device of data that has not been converted, and may hold text."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._core.device import default_backend
from mlarray._core.layout import Shape
from mlarray._interop.ingest import read, shape_of
from mlarray._interop.registry import library_of
from mlarray._interop.row_labels import check_row_labels
from mlarray._memory.view import HasView
from mlarray._sparse.matrix import SparseMLArray, dense_stand_in


def check_consistent_length(*arrays: object) -> None:
    """Raise ValueError unless the rows of `arrays` can be paired by position.

    They must be equally many, and no two inputs may have the same row labels in another order.
    None is skipped, and nothing is converted.

    Examples
    --------
    >>> check_consistent_length([[1, 2], [3, 4]], ["cat", "dog"], None)
    """
    named = [(f"input {place}", data) for place, data in enumerate(arrays, 1) if data is not None]
    check_lengths([(name, length_of(data)) for name, data in named])
    check_row_labels(named)


def check_lengths(lengths: Sequence[tuple[str, int]]) -> None:
    """Raise unless the named inputs have one number of rows."""
    if any(length != lengths[0][1] for _, length in lengths):
        counts = ", ".join(f"{name} has {length}" for name, length in lengths)
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {counts}. Give each the "
            "same number of rows."
        )


def length_of(data: Any) -> int:
    shape = outline_of(data)
    if not shape:
        raise TypeError("A single value is not a collection of samples. Put it in a list.")
    return shape[0]


def width_of(data: Any, names: Sequence[object] | None) -> int | None:
    """Return the number of columns in `data`, which has these `names`; None if it is flat."""
    if names is not None:
        return len(names)
    shape = outline_of(data)
    return shape[1] if len(shape) > 1 else None


def home_of(data: Any) -> Backend:
    """Return where `data` is, if it is ours or on a device, and else where it would be put."""
    if isinstance(data, HasView):
        return data._view.backend
    if isinstance(data, SparseMLArray):
        return data._backend
    data = dense_stand_in(data)
    backend = library_of(type(data)).backend_of(data)
    return default_backend() if backend.is_host else backend


def outline_of(data: Any) -> Shape:
    """Return the first two lengths at least, judging a list's width by its first row."""
    if isinstance(shape := getattr(data, "shape", None), tuple):
        return shape
    if isinstance(data, str | bytes):
        return ()
    if isinstance(data, Mapping):
        return length_of(next(iter(data.values()), ())), len(data)
    if isinstance(data, Sequence):
        row = data[0] if data else None
        return (len(data), *(outline_of(row) if isinstance(row, Sized) else ()))
    if isinstance(data, Sized) and hasattr(data, "__arrow_c_array__"):
        return (len(data),)
    if hasattr(data, "__array__"):
        return tuple(np.shape(data.__array__()))
    if isinstance(data, Iterator) or hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            f"The rows of a {type(data).__name__} cannot be counted without using them up. "
            "Read it into a table or an array first."
        )
    return shape_of(read(data))
