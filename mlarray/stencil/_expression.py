"""Immutable linear expressions over shifted arrays."""

from __future__ import annotations

import numbers
import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._interop.registry import is_array
from mlarray._operations.copying import borrow

_NOT_LINEAR = "A stencil is linear: add expressions, and multiply or divide them only by weights."
_NUMBERS = (numbers.Real, np.bool_)


class Term(NamedTuple):
    """``factor * array[cell + offsets] * multipliers / divisors``."""

    array: MLArray
    offsets: tuple[int, ...]
    factor: float = 1.0
    multipliers: tuple[MLArray, ...] = ()
    divisors: tuple[MLArray, ...] = ()


def bind(data: object) -> MLArray:
    """Return `data`'s own memory. A kernel bound to a copy would miss later changes."""
    return data if isinstance(data, MLArray) else wrap(borrow(data, "A stencil's array"))


@dataclass(frozen=True, eq=False)
class Field:
    """An array whose cells are named by their offsets from the current one. See `field`."""

    array: MLArray

    def __getitem__(self, key: Any) -> Expression:
        items = list(key) if isinstance(key, tuple) else [key]
        for place, item in enumerate(items):
            if item is ...:
                items[place : place + 1] = [0] * (self.array.ndim - len(items) + 1)
                break
        if len(items) != self.array.ndim:
            raise IndexError(f"Give {self.array.ndim} offset(s), or use ... for the rest.")
        return Expression((Term(self.array, tuple(map(_offset, items))),))

    __iter__ = None  # or Python would index it without end


def _offset(item: Any) -> int:
    if isinstance(item, slice) and item == slice(None):
        return 0
    try:
        return operator.index(item)
    except TypeError:
        raise IndexError("An offset is an integer, or : or one ... for zero.") from None


def field(array: object) -> Field:
    """Make a field of a float32 or float64 array with 1 to 4 dimensions, in any layout.

    Index it with offsets from the current cell to get an `Expression`; ``:`` and ``...`` mean
    zero. The array is not copied.
    """
    bound = bind(array)
    if bound.dtype.char not in "fd":
        raise TypeError(f"A field is float32 or float64, not {bound.dtype}. Use astype.")
    if not 1 <= bound.ndim <= 4:
        raise ValueError(f"A field has 1 to 4 dimensions, not {bound.ndim}.")
    return Field(bound)


@dataclass(frozen=True, eq=False)
class Expression:
    """A weighted sum of shifted fields. Build it with ``+``, ``-``, ``sum``, ``*`` and ``/``.

    A weight is a number, or an array with one value or one for each computed cell. An array is
    read at each call of the kernel, so it must be on the fields' device. Dividing by a number
    multiplies by its reciprocal.
    """

    terms: tuple[Term, ...]

    __array_ufunc__ = None  # so that ``array * expression`` comes to us

    def __add__(self, other: Expression | int) -> Expression:
        if isinstance(other, Expression):
            return Expression(self.terms + other.terms)
        if isinstance(other, numbers.Real) and other == 0:  # where sum() starts
            return self
        raise TypeError(_NOT_LINEAR)

    __radd__ = __add__

    def __neg__(self) -> Expression:
        return self * -1

    def __pos__(self) -> Expression:
        return self

    def __sub__(self, other: Expression) -> Expression:
        return self + -other

    def __rsub__(self, other: int) -> Expression:
        return -self + other

    def __mul__(self, weight: Any) -> Expression:
        if isinstance(weight, _NUMBERS):
            return Expression(
                tuple(t._replace(factor=t.factor * float(weight)) for t in self.terms)
            )
        array = _weight(weight)
        return Expression(
            tuple(t._replace(multipliers=(*t.multipliers, array)) for t in self.terms)
        )

    __rmul__ = __mul__

    def __truediv__(self, weight: Any) -> Expression:
        if isinstance(weight, _NUMBERS):
            return self * (1 / float(weight))
        array = _weight(weight)
        return Expression(tuple(t._replace(divisors=(*t.divisors, array)) for t in self.terms))

    def _refuse(self, *other: object) -> Expression:
        raise TypeError(_NOT_LINEAR)

    __rtruediv__ = __pow__ = __rpow__ = __abs__ = __floordiv__ = __mod__ = _refuse


def _weight(weight: object) -> MLArray:
    if isinstance(weight, numbers.Number) or not is_array(weight):
        raise TypeError(f"{_NOT_LINEAR} A weight is a real number or an array.")
    array = bind(weight)
    if array.dtype.char in "eFD":
        raise TypeError(f"A weight cannot be {array.dtype}. Use float32 or float64.")
    return array
