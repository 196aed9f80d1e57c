"""The dtypes that an MLArray holds, and how a request chooses among them."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

DType: TypeAlias = np.dtype[Any]
DTypeRequest: TypeAlias = DTypeLike | tuple[DTypeLike, ...] | list[DTypeLike] | None

ALL = tuple(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()))  # noqa: SIM905
SUPPORTED: frozenset[DType] = frozenset(ALL)
BYTE = np.dtype("uint8")
FLOAT32 = np.dtype("float32")
FLOAT64 = np.dtype("float64")

_STAND_INS: dict[DType, DType] = {
    np.dtype("float16"): FLOAT32,
    FLOAT64: FLOAT32,
    np.dtype("complex128"): np.dtype("complex64"),
}


class NotNumericError(TypeError, ValueError):
    """Data holds text or dates. NumPy raises TypeError for these and scikit-learn ValueError."""


def not_numeric(subject: str, found: object) -> NotNumericError:
    """Return the error for `subject` holding `found`: "text", "dates" or another type."""
    remedy = {
        "text": "Text is not parsed: convert or encode the strings first.",
        "dates": "Convert dates and durations to numbers, in a unit of your choice, first.",
    }.get(str(found), "Convert it to numbers first.")
    return NotNumericError(f"{subject} holds {found}, not numbers. {remedy}")


def holder_of(dtype: DType, subject: str = "The data") -> DType:
    """Return the supported dtype in which data of `dtype` is held."""
    if dtype in SUPPORTED:
        return dtype
    if dtype.kind in "SUT":
        raise not_numeric(subject, "text")
    if dtype.kind in "mM":
        raise not_numeric(subject, "dates")
    native = dtype.newbyteorder("=")
    if native in SUPPORTED:
        return native
    if np.can_cast(dtype, FLOAT32):  # bfloat16 and the 8-bit floats
        return FLOAT32
    if dtype.kind in "fc":  # long doubles
        return np.result_type(FLOAT64, np.complex64 if dtype.kind == "c" else FLOAT64)
    raise not_numeric(subject, dtype)


def parse(request: DTypeLike | None) -> DType:
    """Return the supported, native-endian dtype that a `dtype=` argument names."""
    dtype = np.dtype(request)
    if dtype in SUPPORTED:
        return dtype
    if dtype.kind in "iufc" and dtype.newbyteorder("=") in SUPPORTED:
        return dtype.newbyteorder("=")
    raise TypeError(
        f"dtype {dtype} is not supported. Use bool, an 8 to 64-bit integer, "
        "float16, float32, float64, complex64 or complex128."
    )


def choose(found: DType, request: Any, available: frozenset[DType] = SUPPORTED) -> DType:
    """Return the dtype that data of `found` takes, on a device that has `available`.

    `request` is None, one dtype, or a tuple of acceptable ones.
    """
    return _choose(found, tuple(request) if type(request) is list else request, available)


@lru_cache(maxsize=1024)
def _choose(found: DType, request: Any, available: frozenset[DType]) -> DType:
    held = holder_of(found)
    if request is None:
        if found.itemsize > held.itemsize:
            raise TypeError(f"dtype {found} is not supported. Pass dtype='{held}' to round it.")
        return held if held in available else _STAND_INS[held]
    asked = [parse(one) for one in (request if isinstance(request, tuple) else [request])]
    options = [dtype for dtype in asked if dtype in available]
    if not asked:
        raise ValueError("dtype=() allows nothing. List at least one dtype, or pass None.")
    if not options:
        raise TypeError(f"This device has no {asked[0]}. Use {_STAND_INS[asked[0]]} instead.")
    if held in options:
        return held
    return next((dtype for dtype in options if np.can_cast(held, dtype)), options[0])


def integer_target(request: Any) -> DType | None:
    """Return the integer dtype, if any, to which `request` would convert floats.

    Numbers bound for it must not pass through floats, which would round the large ones.
    """
    target = choose(FLOAT64, request)
    return target if target.kind in "iu" else None


def with_missing(dtype: DType) -> DType:
    """Return the dtype that data of `dtype` takes when some of its values are missing."""
    return dtype if dtype.kind in "fc" else FLOAT64
