"""MLArray's operators and scalar conversions."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View
from mlarray._operations.arguments import SCALARS, overrides_ufuncs
from mlarray._operations.copying import as_value, read_element
from mlarray._operations.dispatch import run
from mlarray._operations.table.lookup import OPERATORS

if TYPE_CHECKING:
    from mlarray._array.array import MLArray

Unary: TypeAlias = Callable[[Any], "MLArray"]
Binary: TypeAlias = Callable[[Any, Any], "MLArray"]

_SEQUENCES = (list, tuple, range, deque)
_OBJECTS = (*_SEQUENCES, int, float, complex)
_WIDE_INTEGERS = (*_SEQUENCES, np.integer)
"""Operands for which NumPy computes in a wider dtype, and then wraps the result."""


def _accepts(other: object) -> bool:
    if isinstance(other, HasView) or type(other) in SCALARS:
        return True
    if overrides_ufuncs(type(other)):
        return False
    return isinstance(other, _OBJECTS) or is_array(other)


def _unary(name: str) -> Unary:
    def method(self: Operators) -> Any:
        return run(self._wrap, name, (self,))

    return method


def _binary(name: str) -> Binary:
    def method(self: Operators, other: Any) -> Any:
        if type(other) is type(self) or type(other) in SCALARS or _accepts(other):
            return run(self._wrap, name, (self, other))
        return NotImplemented

    return method


def _arithmetic(name: str) -> tuple[Binary, Binary, Binary]:
    """Return an operator's plain, reflected and in-place methods."""
    update, ufunc = f"__i{name[2:]}", getattr(np, OPERATORS[name])

    def reflected(self: Operators, other: Any) -> Any:
        if type(other) in SCALARS or _accepts(other):
            return run(self._wrap, name, (other, self))
        return NotImplemented

    def in_place(self: Operators, other: Any) -> Any:
        if not _accepts(other):
            if getattr(type(other), "__array_ufunc__", None) is None:
                return NotImplemented
            return ufunc(self, other, out=self)  # Python's fallback would not write to this array
        view = self._view
        view.check_writable()
        if isinstance(other, _WIDE_INTEGERS) and view.array.dtype.kind in "iu":
            as_value(other, view.array.dtype)  # must fit, as a Python integer must
        if ufunc is np.matmul and not view.backend.is_host:
            return run(self._wrap, name, (self, other), out=self)
        run(_discard, update, (self, other))
        return self

    return _binary(name), reflected, in_place


def _discard(view: View) -> None:
    pass


class Operators(HasView):
    __slots__ = ()

    @staticmethod
    def _wrap(view: View, order: str | None = None) -> MLArray:
        raise NotImplementedError  # MLArray supplies it

    __add__, __radd__, __iadd__ = _arithmetic("__add__")
    __sub__, __rsub__, __isub__ = _arithmetic("__sub__")
    __mul__, __rmul__, __imul__ = _arithmetic("__mul__")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("__truediv__")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("__floordiv__")
    __mod__, __rmod__, __imod__ = _arithmetic("__mod__")
    __pow__, __rpow__, __ipow__ = _arithmetic("__pow__")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("__matmul__")
    __and__, __rand__, __iand__ = _arithmetic("__and__")
    __or__, __ror__, __ior__ = _arithmetic("__or__")
    __xor__, __rxor__, __ixor__ = _arithmetic("__xor__")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("__lshift__")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("__rshift__")

    __eq__ = _binary("__eq__")  # type: ignore[assignment]
    __ne__ = _binary("__ne__")  # type: ignore[assignment]
    __lt__ = _binary("__lt__")
    __le__ = _binary("__le__")
    __gt__ = _binary("__gt__")
    __ge__ = _binary("__ge__")

    __neg__ = _unary("__neg__")
    __pos__ = _unary("__pos__")
    __abs__ = _unary("__abs__")
    __invert__ = _unary("__invert__")

    def __divmod__(self, other: Any) -> tuple[MLArray, MLArray]:
        return (self // other, self % other) if _accepts(other) else NotImplemented

    def __rdivmod__(self, other: Any) -> tuple[MLArray, MLArray]:
        return (
            (self.__rfloordiv__(other), self.__rmod__(other)) if _accepts(other) else NotImplemented
        )

    def item(self) -> Any:
        """Return the only element as a Python number, waiting for pending work."""
        view = self._view
        if view.array.size != 1:
            raise ValueError(f"item() needs exactly one element, but there are {view.array.size}.")
        return view.array.item() if view.backend.is_host else read_element(view)

    def _scalar(self) -> Any:
        view = self._view
        if view.array.ndim:
            raise TypeError(
                f"Only a 0-d array is a number, and this has shape {view.array.shape}. "
                "Index it, or use item()."
            )
        return view.array.item() if view.backend.is_host else read_element(view)

    def __bool__(self) -> bool:
        if (size := self._view.array.size) != 1:
            raise ValueError(f"The truth of {size} elements is ambiguous. Use any() or all().")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __index__(self) -> int:
        if self._view.array.dtype.kind not in "iu":
            raise TypeError(f"Only an integer array is an index, not {self._view.array.dtype}.")
        return int(self._scalar())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._scalar(), ndigits)

    def __format__(self, spec: str) -> str:
        return format(self._scalar(), spec) if spec else str(self)
