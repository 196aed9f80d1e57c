"""Element-wise functions. Each takes ``out=`` and returns it."""

import math
from typing import Any

import numpy as np

from mlarray._array.array import MLArray
from mlarray._core.dtypes import FLOAT64, choose
from mlarray._core.rules import integer_range
from mlarray._namespace.creation import as_mlarray
from mlarray._namespace.delegation import Operand, binary, delegated, unary
from mlarray._operations.arguments import check_alternatives

_PLAIN_BOUNDS = frozenset({int, float, type(None)})

abs = unary("abs", "the absolute value")
acos = unary("acos", "the inverse cosine")
acosh = unary("acosh", "the inverse hyperbolic cosine")
asin = unary("asin", "the inverse sine")
asinh = unary("asinh", "the inverse hyperbolic sine")
atan = unary("atan", "the inverse tangent")
atanh = unary("atanh", "the inverse hyperbolic tangent")
bitwise_invert = unary("bitwise_invert", "``~x``")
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
logical_not = unary("logical_not", "``not x``")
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
bitwise_and = binary("bitwise_and", "``x1 & x2``")
bitwise_left_shift = binary("bitwise_left_shift", "``x1 << x2``")
bitwise_or = binary("bitwise_or", "``x1 | x2``")
bitwise_right_shift = binary("bitwise_right_shift", "``x1 >> x2``")
bitwise_xor = binary("bitwise_xor", "``x1 ^ x2``")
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
logical_and = binary("logical_and", "``x1 and x2``")
logical_or = binary("logical_or", "``x1 or x2``")
logical_xor = binary("logical_xor", "whether exactly one is true")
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
    x = as_mlarray(x)
    return _clip(x, _fit_bound(min, x, 0), _fit_bound(max, x, 1), out=out)


def _fit_bound(bound: Any, x: MLArray, side: int) -> Any:
    """Return a lower (0) or upper (1) bound as a Python number, or as an array of `x`'s dtype."""
    if isinstance(bound, np.generic):
        bound = bound.item()
    is_integer = x.dtype.kind in "iu"
    if is_integer and type(bound) is float:
        return None if bound == (-math.inf, math.inf)[side] else int(bound)
    if type(bound) in _PLAIN_BOUNDS:
        return bound
    if not isinstance(bound, MLArray):
        bound = MLArray(bound, device=x.device)
    if bound.dtype == x.dtype or not is_integer:
        return bound.astype(x.dtype, copy=False)
    if bound.dtype.kind == "f":
        bound = trunc(bound.astype(choose(FLOAT64, None, bound._view.backend.dtypes)))
    limit = integer_range(x.dtype)[side]
    # A bound past its own end of the range limits nothing. One past the other end is an error.
    idle = (less_equal, greater_equal)[side](bound, limit)
    return where(idle, limit, MLArray(where(idle, False, bound), dtype=x.dtype))


def where(
    condition: MLArray, x1: Operand, x2: Operand, /, *, out: MLArray | None = None
) -> MLArray:
    """Return `x1` where `condition` holds, and `x2` elsewhere."""
    check_alternatives(x1, x2)
    return _where(condition, x1, x2, out=out)


@delegated("numpy.clip")
def _clip(
    x: MLArray, min: Operand | None, max: Operand | None, /, *, out: MLArray | None
) -> MLArray: ...


@delegated("where")
def _where(condition: MLArray, x1: Operand, x2: Operand, /, *, out: MLArray | None) -> MLArray: ...
