"""Allocating and filling arrays."""

import math
import numbers
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import Any, get_args

import numpy as np

from mlarray._backends.base import Backend, MemoryKind
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert, fill
from mlarray._core.dtypes import FLOAT64, DType, choose
from mlarray._core.layout import Shape, axes_of, check_order, dense_strides, parse_shape
from mlarray._interop.ingest import ingest
from mlarray._interop.registry import is_array
from mlarray._memory.view import View, host_view, own_view

MEMORY_KINDS = get_args(MemoryKind)
_NUMPY_MAKERS: dict[object, Any] = {None: np.empty, 0: np.zeros, 1: np.ones}
_FEW = 1 << 16


class Fill(Enum):
    """Contents that suit every dtype, and imply none."""

    NOTHING = None
    ZERO = 0
    ONE = 1


def check_memory(memory: object) -> None:
    if memory not in MEMORY_KINDS:
        raise ValueError(f"memory must be 'device', 'shared' or 'pinned'; got {memory!r}.")


def create(
    backend: Backend,
    shape: Any,
    dtype: Any,
    order: str | Sequence[int],
    memory: MemoryKind,
    value: Any = Fill.NOTHING,
) -> View:
    """Return a new array in C or F `order`, or in that of the given axes, slowest first.

    With no `dtype` it takes `value`'s, and float64 if there is no value.
    """
    if memory != "device":
        check_memory(memory)
    number = None if type(value) is Fill else as_number(value, dtype)
    if type(shape) is not tuple:
        shape = (shape,) if type(shape) is int else parse_shape(shape)
    found = FLOAT64 if number is None else number.array.dtype
    question: Any = backend.dtypes, found, dtype, order, *shape
    try:
        shape, dtype, strides = _remembered_layout(*question)
    except TypeError:  # an argument may be unhashable
        shape, dtype, strides = _layout(*question)
    filling = None
    if number is not None:
        filling = convert(number, dtype).array
    elif (
        # NumPy is quicker for a small array, and gets large zeroed ones from the system for free.
        backend.is_host and type(order) is str and (value is Fill.ZERO or math.prod(shape) < _FEW)
    ):
        return host_view(_NUMPY_MAKERS[value._value_](shape, dtype, order))
    elif value is not Fill.NOTHING:
        filling = np.array(value._value_, dtype)
    stream, saved = backend.enter()
    try:
        view = own_view(backend.empty(shape, dtype, strides, memory), backend, stream)
        if filling is not None and 0 not in shape:
            if backend.is_host:
                fill(view, filling)
            else:
                backend.fill(view.array, filling)
        return view
    finally:
        backend.leave(saved)


def _layout(
    available: frozenset[DType],
    found: DType,
    request: Any,
    order: str | Sequence[int],
    *lengths: Any,
) -> tuple[Shape, DType, Shape]:
    dtype = choose(found, request, available)
    shape = parse_shape(lengths, dtype.itemsize)
    if isinstance(order, str) or order is None:
        check_order(order, ("C", "F"))
        order = axes_of(order, len(shape))
    return shape, dtype, dense_strides(shape, dtype.itemsize, order)


_remembered_layout = lru_cache(maxsize=1024, typed=True)(_layout)


def as_number(value: Any, dtype: Any) -> View:
    if isinstance(value, numbers.Number | np.bool_) or is_array(value):
        number = ingest(value, dtype, backend=HOST)
        if not number.array.ndim:
            return number
    raise TypeError(
        f"The fill value must be a number or a 0-d array, not this {type(value).__name__}. "
        "To fill with several values, assign them to an empty array."
    )
