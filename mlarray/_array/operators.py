"""MLArray's operators and scalar conversions."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._interop.registry import is_array
from mlarray._memory.view import HasView, View
from mlarray._operations.arguments import SCALARS, overrides_ufuncs
from mlarray._operations.copying import as_value, store
from mlarray._operations.dispatch import run

if TYPE_CHECKING:
    from mlarray._array.array import MLArray

Unary: TypeAlias = Callable[[Any], "MLArray"]
Binary: TypeAlias = Callable[[Any, Any], "MLArray"]

_NO_OPTIONS: dict[str, Any] = {}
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


def _unary(function: Callable[[Any], Any]) -> Unary:
    def method(self: Operators) -> Any:
        return run(self._wrap, function, (self,))

    return method


def _binary(function: Callable[[Any, Any], Any], truths: int = 0) -> Binary:
    def method(self: Operators, other: Any) -> Any:
        if not _accepts(other):
            return NotImplemented
        return run(self._wrap, function, (self, other), _NO_OPTIONS, 2, truths)

    return method


def _arithmetic(
    name: str, ufunc: np.ufunc, *, logical: bool = False
) -> tuple[Binary, Binary, Binary]:
    """Return an operator's plain, reflected and in-place methods."""
    function, update = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    truths = 2 if logical else 0

    def reflected(self: Operators, other: Any) -> Any:
        if not _accepts(other):
            return NotImplemented
        return run(self._wrap, function, (other, self), _NO_OPTIONS, 2, truths)

    def in_place(self: Operators, other: Any) -> Any:
        if not _accepts(other):
            if getattr(type(other), "__array_ufunc__", None) is None:
                return NotImplemented
            return ufunc(self, other, out=self)  # Python's fallback would not write to this array
        view = self._view
        view.check_writable()
        if isinstance(other, _WIDE_INTEGERS) and view.array.dtype.kind in "iu":
            as_value(other, view.array.dtype)  # must fit, as a Python integer must
        backend = view.backend
        # A library with no `@=` would fall back on `@`, and the result would be lost.
        if backend.is_host or (name != "matmul" and backend.takes_out(backend.library.add)):
            run(_discard, update, (self, other), _NO_OPTIONS, 2, truths)
        else:  # for NumPy's casting and overlap rules
            result = run(self._wrap, function, (self, other), _NO_OPTIONS, 2, truths)
            store(self, result, broadcasts=False)
        return self

    return _binary(function, truths), reflected, in_place


def _discard(view: View) -> None:
    pass


class Operators(HasView):
    __slots__ = ()

    @staticmethod
    def _wrap(view: View, order: str | None = None) -> MLArray:
        raise NotImplementedError  # MLArray supplies it

    __add__, __radd__, __iadd__ = _arithmetic("add", np.add)
    __sub__, __rsub__, __isub__ = _arithmetic("sub", np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic("mul", np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("truediv", np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floordiv", np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic("mod", np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic("pow", np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul", np.matmul)
    __and__, __rand__, __iand__ = _arithmetic("and", np.bitwise_and, logical=True)
    __or__, __ror__, __ior__ = _arithmetic("or", np.bitwise_or, logical=True)
    __xor__, __rxor__, __ixor__ = _arithmetic("xor", np.bitwise_xor, logical=True)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("lshift", np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic("rshift", np.right_shift)

    __eq__ = _binary(operator.eq)  # type: ignore[assignment]
    __ne__ = _binary(operator.ne)  # type: ignore[assignment]
    __lt__ = _binary(operator.lt)
    __le__ = _binary(operator.le)
    __gt__ = _binary(operator.gt)
    __ge__ = _binary(operator.ge)

    __neg__ = _unary(operator.neg)
    __pos__ = _unary(operator.pos)
    __abs__ = _unary(operator.abs)
    __invert__ = _unary(operator.invert)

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
        return (view if view.backend.is_host else convert(view, backend=HOST)).array.item()

    def _scalar(self) -> Any:
        if self._view.array.ndim:
            raise TypeError(
                f"Only a 0-d array is a number, and this has shape {self._view.array.shape}. "
                "Index it, or use item()."
            )
        return self.item()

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
