"""Element-wise functions. Each takes ``out=`` and returns it."""

from typing import Any

import numpy as np

from mlarray._array.array import MLArray
from mlarray._core.rules import integer_range
from mlarray._namespace.delegation import Binary, Operand, binary, delegated, unary
from mlarray._operations.arguments import check_alternatives

_PLAIN_BOUNDS = frozenset({int, float, type(None)})

abs = unary("abs", "the absolute value")
acos = unary("acos", "the inverse cosine")
acosh = unary("acosh", "the inverse hyperbolic cosine")
asin = unary("asin", "the inverse sine")
asinh = unary("asinh", "the inverse hyperbolic sine")
atan = unary("atan", "the inverse tangent")
atanh = unary("atanh", "the inverse hyperbolic tangent")
bitwise_invert = unary("bitwise_invert", "``~x``", logical=True)
ceil = unary("ceil", "the least integer that is not below `x`")
conj = unary("conj", "the complex conjugate")
cos = unary("cos", "the cosine")
cosh = unary("cosh", "the hyperbolic cosine")
exp = unary("exp", "e to the power `x`")
expm1 = unary("expm1", "``exp(x) - 1``, accurately near zero")
floor = unary("floor", "the greatest integer that is not above `x`")
imag = unary("imag", "the imaginary part")
isfinite = unary("isfinite", "whether `x` is neither NaN nor infinite")
isinf = unary("isinf", "whether `x` is infinite")
isnan = unary("isnan", "whether `x` is NaN")
log = unary("log", "the natural logarithm")
log10 = unary("log10", "the base-10 logarithm")
log1p = unary("log1p", "``log(1 + x)``, accurately near zero")
log2 = unary("log2", "the base-2 logarithm")
logical_not = unary("logical_not", "``not x``", logical=True)
negative = unary("negative", "``-x``")
positive = unary("positive", "``+x``")
real = unary("real", "the real part")
reciprocal = unary("reciprocal", "``1 / x``")
round = unary("round", "the nearest integer, with ties to even")
sign = unary("sign", "``x / abs(x)``, or 0 for 0")
signbit = unary("signbit", "whether the sign bit is set")
sin = unary("sin", "the sine")
sinh = unary("sinh", "the hyperbolic sine")
sqrt = unary("sqrt", "the square root")
square = unary("square", "``x * x``")
tan = unary("tan", "the tangent")
tanh = unary("tanh", "the hyperbolic tangent")
trunc = unary("trunc", "the integer part")

add = binary("add", "``x1 + x2``")
atan2 = binary("atan2", "the angle of the point (x2, x1)")
bitwise_and = binary("bitwise_and", "``x1 & x2``", logical=True)
bitwise_left_shift = binary("bitwise_left_shift", "``x1 << x2``")
bitwise_or = binary("bitwise_or", "``x1 | x2``", logical=True)
bitwise_right_shift = binary("bitwise_right_shift", "``x1 >> x2``")
bitwise_xor = binary("bitwise_xor", "``x1 ^ x2``", logical=True)
copysign = binary("copysign", "the size of `x1` with the sign of `x2`")
divide = binary("divide", "``x1 / x2``")
equal = binary("equal", "``x1 == x2``")
floor_divide = binary("floor_divide", "``x1 // x2``")
greater = binary("greater", "``x1 > x2``")
greater_equal = binary("greater_equal", "``x1 >= x2``")
hypot = binary("hypot", "``sqrt(x1**2 + x2**2)``, without overflow")
less = binary("less", "``x1 < x2``")
less_equal = binary("less_equal", "``x1 <= x2``")
logaddexp = binary("logaddexp", "``log(exp(x1) + exp(x2))``, without overflow")
logical_and = binary("logical_and", "``x1 and x2``", logical=True)
logical_or = binary("logical_or", "``x1 or x2``", logical=True)
logical_xor = binary("logical_xor", "whether exactly one is true", logical=True)
maximum = binary("maximum", "the larger, or NaN if either is")
minimum = binary("minimum", "the smaller, or NaN if either is")
multiply = binary("multiply", "``x1 * x2``")
nextafter = binary("nextafter", "the next float after `x1` toward `x2`")
not_equal = binary("not_equal", "``x1 != x2``")
pow = binary("pow", "``x1 ** x2``")
remainder = binary("remainder", "``x1 % x2``")
subtract = binary("subtract", "``x1 - x2``")


def clip(
    x: MLArray,
    /,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: MLArray | None = None,
) -> MLArray:
    """Return `x` limited to the range from `min` to `max`, in its own dtype."""
    if not _PLAIN_BOUNDS.issuperset((type(min), type(max))):
        dtype = getattr(x, "dtype", None)
        if isinstance(dtype, np.dtype) and dtype.kind in "iu":
            low, high = integer_range(dtype)
            min, max = _fit_bound(min, x, maximum, low), _fit_bound(max, x, minimum, high)
    return _clip(x, min, max, out=out)


def _fit_bound(bound: Any, x: MLArray, tighten: Binary, limit: int) -> Any:
    """Return a bound for the integers `x`, as a Python number or as a new array.

    The libraries cast a bound to `x`'s dtype unchecked, and the host's also writes to it.
    """
    if type(bound) in _PLAIN_BOUNDS:
        return bound
    if isinstance(bound, np.generic):
        return bound.item()
    if not isinstance(bound, MLArray):
        bound = MLArray(bound, device=x.device if isinstance(x, MLArray) else None)
    if bound.dtype.kind not in "iu":
        return bound.copy()
    least, most = integer_range(bound.dtype)
    tightened = tighten(bound, limit) if least < limit < most else bound
    return MLArray(tightened, dtype=x.dtype, copy=True)


def where(
    condition: MLArray, x1: Operand, x2: Operand, /, *, out: MLArray | None = None
) -> MLArray:
    """Return `x1` where `condition` holds, and `x2` elsewhere."""
    check_alternatives(x1, x2)
    return _where(condition, x1, x2, out=out)


@delegated("clip", elementwise=True)
def _clip(
    x: MLArray, min: Operand | None, max: Operand | None, /, *, out: MLArray | None
) -> MLArray: ...


@delegated("where", operands=3, elementwise=True, truths=1)
def _where(condition: MLArray, x1: Operand, x2: Operand, /, *, out: MLArray | None) -> MLArray: ...
