"""Hypothesis strategies for arrays as users really have them.

Examples
--------
>>> from hypothesis import given, settings
>>> import mlarray as ml
>>> @settings(max_examples=5, deadline=None, database=None)
... @given(numpy_arrays())
... def test_keeps_shape(array):
...     assert ml.MLArray(array).shape == array.shape
>>> test_keeps_shape()
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

from mlarray._core.device import DeviceLike
from mlarray._core.dtypes import ALL, DType
from mlarray._core.layout import Shape
from mlarray.testing._containers import Container, containers
from mlarray.testing._layouts import LAYOUTS, lay_out

__all__ = ["Example", "distinct_values", "dtypes", "layouts", "numpy_arrays", "shapes", "sources"]


class Example(NamedTuple):
    """Some `data` in a `container`, and the `values` that it holds, in NumPy."""

    data: Any
    values: NDArray[Any]
    container: Container


def dtypes() -> st.SearchStrategy[DType]:
    """Draw any dtype that an MLArray holds."""
    return st.sampled_from(ALL)


def shapes(
    *, min_dims: int = 0, max_dims: int = 5, min_side: int = 0, max_side: int = 4
) -> st.SearchStrategy[Shape]:
    """Draw shapes, some of them empty."""
    # Left to chance, most shapes with several axes would be empty.
    full, any_side = st.integers(max(min_side, 1), max_side), st.integers(min_side, max_side)
    return st.sampled_from([full, full, full, any_side]).flatmap(
        lambda sides: st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)
    )


def layouts() -> st.SearchStrategy[str]:
    """Draw one of `mlarray.testing.LAYOUTS`, or "broadcast"."""
    return st.sampled_from([*LAYOUTS, "broadcast"])


def distinct_values(shape: Shape, dtype: Any) -> NDArray[Any]:
    """Return values that differ as far as `dtype` allows, so that none can move unnoticed."""
    dtype, counts = np.dtype(dtype), np.arange(1, math.prod(shape) + 1).reshape(shape)
    if dtype.kind == "b":
        return np.asarray(np.bitwise_count(counts) % 2 == 1)  # a sequence with no period
    if dtype.itemsize < 4:
        counts = counts % (127 if dtype.itemsize == 1 else 2039)
    return np.asarray(counts - 0.5j * counts if dtype.kind == "c" else counts).astype(dtype)


@st.composite
def numpy_arrays(
    draw: st.DrawFn,
    dtype: st.SearchStrategy[Any] | None = None,
    shape: st.SearchStrategy[Shape] | None = None,
    layout: st.SearchStrategy[str] | None = None,
) -> NDArray[Any]:
    """Draw NumPy arrays of distinct values; by default in any dtype, shape and layout."""
    lengths = draw(shapes() if shape is None else shape)
    values = distinct_values(lengths, draw(dtypes() if dtype is None else dtype))
    name = draw(layouts() if layout is None else layout)
    if name == "broadcast":
        kept: Any = [draw(st.sampled_from([slice(1), slice(None)])) for _ in lengths]
        return np.broadcast_to(values[(*kept, ...)], lengths)
    if name == "permuted":
        axes = draw(st.permutations(range(len(lengths))))
        return values.transpose(axes).copy().transpose(np.argsort(axes))
    return lay_out(values, name)


@st.composite
def sources(draw: st.DrawFn, devices: Iterable[DeviceLike] = ("cpu",)) -> Example:
    """Draw an `Example` in any installed container on one of `devices`."""
    container = draw(st.sampled_from(containers(devices)))
    if container.is_frame:
        real = dtypes().filter(lambda dtype: dtype.char not in "eFD")
        array = draw(numpy_arrays(real, shapes(min_dims=1, max_dims=2, min_side=1)))
    else:
        array = draw(numpy_arrays())
    return Example(container.wrap(array), array.astype(array.dtype.newbyteorder("=")), container)
