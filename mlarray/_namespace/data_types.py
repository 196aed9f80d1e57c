"""Dtypes, constants and the inspection API."""

import builtins
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mlarray._array.array import MLArray, wrap
from mlarray._core.device import Device, DeviceLike, backend_of, default_device, devices
from mlarray._core.dtypes import ALL, DType, choose, parse
from mlarray._core.layout import MAX_DIMENSIONS
from mlarray._interop.ingest import convert_input, read
from mlarray._namespace.creation import as_mlarray
from mlarray._operations.arguments import without_missing
from mlarray._operations.copying import Casting, CopyOrder

bool = np.bool
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
complex64, complex128 = np.complex64, np.complex128

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None


class FloatLimits(NamedTuple):
    """What `finfo` returns. The standard asks for Python numbers, which NumPy's are not."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, MLArray) else value


def astype(
    x: MLArray,
    dtype: DTypeLike,
    /,
    *,
    copy: builtins.bool = True,
    device: DeviceLike | None = None,
    order: CopyOrder = "K",
    casting: Casting = "unsafe",
) -> MLArray:
    """Cast under NumPy's rules. See `MLArray.astype`."""
    if not isinstance(x, MLArray) and parse(dtype).kind in "biu":
        x = wrap(convert_input(x, without_missing(read(x))))
    return as_mlarray(x).astype(dtype, order, casting, copy=copy, device=device)


def can_cast(from_: DTypeLike | MLArray, to: DTypeLike, /) -> builtins.bool:
    """Say whether one dtype casts safely to another."""
    return np.can_cast(_dtype_of(from_), to)


def finfo(type: DTypeLike | MLArray, /) -> FloatLimits:
    """Return the limits of a floating dtype."""
    limits = np.finfo(_dtype_of(type))
    floats = limits.eps, limits.max, limits.min, limits.smallest_normal
    return FloatLimits(limits.bits, *map(float, floats), limits.dtype)  # type: ignore[call-arg, arg-type]


def iinfo(type: DTypeLike | MLArray, /) -> "np.iinfo[Any]":
    """Return the limits of an integer dtype."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Say whether `dtype` is of a kind, such as "real floating", or of one in a tuple."""
    return np.isdtype(np.dtype(dtype), kind)


def result_type(*arrays_and_dtypes: MLArray | DTypeLike | complex) -> DType:
    """Return the dtype to which the arguments promote."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


class __array_namespace_info__:
    """The Array API's inspection namespace."""

    def capabilities(self) -> dict[str, Any]:
        """Return what arrays can do, on every device."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": MAX_DIMENSIONS,
        }

    def default_device(self) -> Device:
        """Return `mlarray.default_device`."""
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        """Return `mlarray.devices`."""
        return tuple(devices())

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """Return the dtype that each kind of data takes on a device."""
        available = backend_of(device).dtypes
        return {
            "real floating": choose(np.dtype(float64), None, available),
            "complex floating": choose(np.dtype(complex128), None, available),
            "integral": np.dtype(int64),
            "indexing": np.dtype(int64),
        }

    def dtypes(self, *, device: DeviceLike | None = None, kind: Any = None) -> dict[str, DType]:
        """Return the standard's dtypes that a device has, by name. float16 is not among them."""
        available = backend_of(device).dtypes - {np.dtype(float16)}
        return {
            dtype.name: dtype
            for dtype in ALL
            if dtype in available and (kind is None or np.isdtype(dtype, kind))
        }
