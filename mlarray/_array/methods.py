"""NumPy's everyday methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from mlarray._array.operators import Operators
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.device import DeviceLike, backend_of
from mlarray._core.layout import ShapeLike
from mlarray._operations import copying, select
from mlarray._operations.copying import Casting, CopyOrder
from mlarray._operations.dispatch import run
from mlarray._operations.reduce.calls import reduce

if TYPE_CHECKING:
    from mlarray._array.array import MLArray

Axes = int | tuple[int, ...] | None

_MATRIX_TRANSPOSE, _REAL, _IMAG = attrgetter("mT"), attrgetter("real"), attrgetter("imag")


class _Reduction(Protocol):
    def __call__(
        self, axis: Axes = None, out: MLArray | None = None, keepdims: bool = False
    ) -> MLArray: ...


class _Search(Protocol):
    def __call__(
        self, axis: int | None = None, out: MLArray | None = None, *, keepdims: bool = False
    ) -> MLArray: ...


class _Total(Protocol):
    def __call__(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: MLArray | None = None,
        keepdims: bool = False,
    ) -> MLArray: ...


class _Spread(Protocol):
    def __call__(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: MLArray | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float = 0,
    ) -> MLArray: ...


def _named(name: str, method: Callable[..., Any]) -> Callable[..., MLArray]:
    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"Return `mlarray.{name}` of this array, over `axis` or over all of it."
    return method


def _reduction(name: str) -> Callable[..., MLArray]:
    def method(
        self: Methods,
        axis: Axes = None,
        out: MLArray | None = None,
        keepdims: bool = False,
        *,
        dtype: None = None,  # CuPy's argmin and argmax pass it
        **others: Any,
    ) -> Any:
        if dtype is not None:
            raise TypeError(f"{name} takes no dtype. Cast the array or the result with astype.")
        if others:  # where= and initial= are NumPy's, and go the way of its functions
            return getattr(np, name)(self, axis, out, keepdims=keepdims, **others)
        return reduce(self._wrap, name, self, axis, keepdims, out)

    return _named(name, method)


def _total(name: str) -> Callable[..., MLArray]:
    def method(
        self: Methods,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: MLArray | None = None,
        keepdims: bool = False,
        **others: Any,
    ) -> Any:
        if others:
            return getattr(np, name)(self, axis, dtype, out, keepdims, **others)
        return reduce(self._wrap, name, self, axis, keepdims, out, dtype)

    return _named(name, method)


def _spread(name: str) -> Callable[..., MLArray]:
    def method(
        self: Methods,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: MLArray | None = None,
        ddof: float | None = None,
        keepdims: bool = False,
        *,
        correction: float | None = None,
        **others: Any,
    ) -> Any:
        if ddof is not None and correction is not None:
            raise TypeError("ddof and correction mean the same. Pass only one of them.")
        ddof = ddof or correction or 0
        if others:
            return getattr(np, name)(self, axis, dtype, out, ddof, keepdims, **others)
        return reduce(self._wrap, name, self, axis, keepdims, out, dtype, ddof)

    return _named(name, method)


class Methods(Operators):
    __slots__ = ()

    all: _Reduction = _reduction("all")
    any: _Reduction = _reduction("any")
    argmax: _Search = _reduction("argmax")
    argmin: _Search = _reduction("argmin")
    max: _Reduction = _reduction("max")
    mean: _Total = _total("mean")
    min: _Reduction = _reduction("min")
    prod: _Total = _total("prod")
    std: _Spread = _spread("std")
    sum: _Total = _total("sum")
    var: _Spread = _spread("var")

    def __len__(self) -> int:
        if not (shape := self._view.array.shape):
            raise TypeError("A 0-d array has no length.")
        return shape[0]  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[MLArray]:
        return (self._wrap(select.get(self._view, row)) for row in range(len(self)))

    def __contains__(self, value: object) -> bool:
        equal: Any = self == value
        return equal is not False and bool(equal.any())

    def __setitem__(self, key: Any, value: Any) -> None:
        select.assign(self._view, key, value)

    @property
    def T(self) -> MLArray:
        """A view with the axes reversed."""
        return self._wrap(self._view.derive(self._view.array.transpose()))

    @property
    def mT(self) -> MLArray:
        """A view with the last two axes swapped."""
        return self._wrap(self._view.follow(_MATRIX_TRANSPOSE))

    @property
    def real(self) -> MLArray:
        """A view of the real part."""
        return self._wrap(self._view.follow(_REAL))

    @property
    def imag(self) -> MLArray:
        """A view of the imaginary part. Of real data, read-only zeros."""
        if self._view.array.dtype.kind == "c":
            return self._wrap(self._view.follow(_IMAG))
        return self._wrap(run(self._wrap, "imag", (self,))._view.frozen())

    def transpose(self, *axes: ShapeLike | None) -> MLArray:
        """Return a view with the axes in the given order, by default reversed."""
        return self._wrap(self._view.follow(np.ndarray.transpose, *axes))

    def squeeze(self, axis: Axes = None) -> MLArray:
        """Return a view without axes of length one."""
        return self._wrap(self._view.follow(np.ndarray.squeeze, axis))

    def reshape(
        self, *shape: ShapeLike, order: Literal["C", "F", "A"] = "C", copy: bool | None = None
    ) -> MLArray:
        """Return the elements in a new shape, read and placed in C or F `order`.

        This is a view where the strides allow one. ``copy=False`` raises ValueError otherwise.
        """
        lengths = shape[0] if len(shape) == 1 else shape
        return self._wrap(copying.reshape(self._view, lengths, order, copy))

    def ravel(self, order: CopyOrder = "C") -> MLArray:
        """Return the elements as a contiguous vector, which is a view where possible."""
        return self._wrap(copying.flatten(self._view, order, None))

    def flatten(self, order: CopyOrder = "C") -> MLArray:
        """Return a copy of the elements as a vector."""
        return self._wrap(copying.flatten(self._view, order, True))

    def copy(self, order: CopyOrder = "K") -> MLArray:
        """Return a writable copy on the same device.

        `order` is "C" or "F"; "A", which is F for an F-contiguous array and else C; or "K",
        which keeps the order of the axes in memory.
        """
        view = self._view
        return self._wrap(
            convert(view, None, copying.resolve_order(view, order), None, True), order
        )

    def astype(
        self,
        dtype: DTypeLike,
        order: CopyOrder = "K",
        casting: Casting = "unsafe",
        *,
        copy: bool = True,
        device: DeviceLike | None = None,
    ) -> MLArray:
        """Cast under NumPy's `casting` rule. Unlike ``dtype=``, this does not check values.

        With ``copy=False``, this array itself is returned if nothing needs to change.
        """
        backend = None if device is None else backend_of(device)
        view = copying.cast_to(self._view, dtype, order, casting, copy, backend)
        return self if view is self._view else self._wrap(view, order)  # type: ignore[return-value]

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> MLArray:
        """Return the array on `device`: itself if it is there, else a copy."""
        if stream is not None:
            raise ValueError("Work goes on the current stream. Make yours current, and omit it.")
        view = convert(self._view, backend=backend_of(device))
        return self if view is self._view else self._wrap(view)  # type: ignore[return-value]

    def fill(self, value: Any) -> None:
        """Set every element to one value."""
        number = copying.as_value(value, self._view.array.dtype)
        if number.array.ndim:
            raise ValueError("fill takes one value. To write several, assign to x[...].")
        copying.copy_to(self._view, self._wrap(number))

    def tolist(self) -> Any:
        """Return the values as nested lists of Python numbers."""
        return convert(self._view, backend=HOST).array.tolist()
