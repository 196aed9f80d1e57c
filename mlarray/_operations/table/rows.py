"""The table. A function that is not here does not run on a device.

Every row is tested against NumPy on every device, by ``tests/test_table.py``.
"""

from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from mlarray._operations.table import ufunc_guards as ufuncs
from mlarray._operations.table.step import Guard


class Row(NamedTuple):
    """What a function does with its arguments, and what its library's version needs."""

    operands: int = 1
    """How many leading arguments are data, so that a list given for one is an array."""
    truths: tuple[int, ...] = ()
    """The positions of conditions, masks and indices, in which no value may be missing."""
    elementwise: bool = False
    """Whether the result is a new array, which broadcasts to a larger `out`."""
    accumulates: bool = False
    """Whether a wider `out` sets the dtype in which to compute."""
    guards: tuple[Guard, ...] = ()
    """What the call passes through on every device, outermost first."""
    cuda: tuple[Guard, ...] = ()
    sycl: tuple[Guard, ...] = ()
    """What it then passes through on one kind of device."""


def _ufunc(
    operands: int, *guards: Guard, cuda: tuple[Guard, ...] = (), logical: bool = False
) -> Row:
    """A guard may count on `numpy_loop`. Without one, CuPy's own choice of dtypes is NumPy's."""
    return Row(
        operands,
        truths=tuple(range(operands)) if logical else (),
        elementwise=True,
        guards=(ufuncs.keep_layout,),
        cuda=(ufuncs.numpy_loop, *guards, *cuda) if guards or cuda else (),
        sycl=(ufuncs.numpy_loop, *guards, ufuncs.distinct_out),
    )


_GROUPS: dict[str, Row] = {
    """absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_count cbrt ceil conjugate cos
    cosh deg2rad degrees exp exp2 expm1 fabs floor frexp isfinite isinf isnan log log10 log1p log2
    modf negative positive rad2deg radians reciprocal rint sign signbit sin sinh spacing sqrt square
    tan tanh trunc""": _ufunc(1),
    """add arctan2 copysign divide equal float_power fmax fmin gcd greater greater_equal heaviside
    hypot lcm ldexp left_shift less less_equal logaddexp logaddexp2 maximum minimum multiply
    nextafter not_equal right_shift subtract""": _ufunc(2),
    "invert logical_not": _ufunc(1, logical=True),
    "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor": _ufunc(
        2, logical=True
    ),
    "power": _ufunc(2)._replace(guards=(ufuncs.power, ufuncs.keep_layout)),
    "floor_divide": _ufunc(2, ufuncs.floor_divide),
    "remainder": _ufunc(2, cuda=(ufuncs.remainder,)),
    "fmod": _ufunc(2, cuda=(ufuncs.integer_fmod,)),
    "divmod": Row(2, elementwise=True, guards=(ufuncs.divmod_in_parts,)),
    "clip": Row(elementwise=True, guards=(ufuncs.clip,)),
    "where": Row(3, (0,), elementwise=True, guards=(ufuncs.keep_layout,)),
    "round real imag": Row(elementwise=True),
    "all any count_nonzero nonzero": Row(truths=(0,)),
    "sum prod mean cumulative_sum cumulative_prod": Row(accumulates=True),
    "concatenate stack": Row(0),
    "meshgrid": Row(64),
    "matmul tensordot vecdot isin searchsorted linalg.cross linalg.outer linalg.solve": Row(2),
}
TABLE = {name: row for names, row in _GROUPS.items() for name in names.split()}
"""By NumPy's dotted names."""


def find(module: object, name: str) -> Any:
    """Return what a dotted name means in `module`, or None."""
    return reduce(lambda found, part: getattr(found, part, None), name.split("."), module)


@cache
def row_of(name: str) -> Row:
    """Return the row of a function, named as NumPy or as the Array API names it."""
    return TABLE.get(name) or TABLE.get(find(np, name).__name__) or Row()
