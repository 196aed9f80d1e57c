"""The table. A function that is not here does not run on a device.

Every row is tested against NumPy on every device, by ``tests/test_table.py``.
"""

from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlarray._core.layout import MAX_DIMENSIONS
from mlarray._operations.table import function_guards as guard
from mlarray._operations.table import order_statistics
from mlarray._operations.table import ufunc_guards as ufuncs
from mlarray._operations.table.step import Guard


class Row(NamedTuple):
    """What a function does with its arguments, and what its library's version needs."""

    operands: int = 1
    """How many leading arguments are data, so that a list given for one is an array."""
    truths: tuple[int, ...] = ()
    """The positions of conditions, masks and indices, in which no value may be missing."""
    elementwise: bool = False
    """Whether the result broadcasts to a larger `out`."""
    accumulates: bool = False
    """Whether a wider `out` sets the dtype in which to compute."""
    writes: Callable[[Mapping[str, Any]], object] | None = None
    """Says, from a call's arguments by name, whether it writes to the first."""
    reads_no_values: bool = False
    only: str | None = None
    """The one kind of device whose library has the function."""
    guards: tuple[Guard, ...] = ()
    """What the call passes through on every device, outermost first."""
    cuda: tuple[Guard, ...] = ()
    sycl: tuple[Guard, ...] = (guard.unreversed,)
    """What it then passes through on one kind of device."""


_Guards: TypeAlias = tuple[Guard, ...]


def _ufunc(operands: int, cuda: _Guards | None = None, sycl: _Guards = ()) -> Row:
    """Its guards follow `numpy_loop`. With None, CuPy's own choice of dtypes is NumPy's."""
    return Row(
        operands,
        elementwise=True,
        guards=(ufuncs.keep_layout,),
        cuda=() if cuda is None else (ufuncs.numpy_loop, *cuda),
        sycl=(ufuncs.numpy_loop, *sycl, ufuncs.distinct_out),
    )


def _always(given: Mapping[str, Any]) -> bool:
    return True


def _overwrites(given: Mapping[str, Any]) -> object:
    return given.get("overwrite_input")


_VIEW = Row(sycl=())  # the result may share the operand's memory
_BLAS = guard.single_precision, guard.contiguous
_LAPACK = guard.numpy_errors, guard.private_copies
_GROUPS: dict[str, Row] = {
    # Element by element
    """absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_count cbrt ceil conjugate cos
    cosh deg2rad degrees exp exp2 expm1 fabs floor frexp isfinite isinf isnan log log10 log1p log2
    modf negative positive rad2deg radians rint signbit sin sinh sqrt square tan tanh
    trunc""": _ufunc(1),
    """add divide equal fmax fmin gcd greater greater_equal heaviside lcm ldexp left_shift less
    less_equal logaddexp logaddexp2 maximum minimum multiply not_equal subtract""": _ufunc(2),
    "sign": _ufunc(1, cuda=()),
    "arctan2 copysign float_power hypot nextafter": _ufunc(2, cuda=()),
    "spacing": _ufunc(1)._replace(only="sycl"),
    "invert": _ufunc(1)._replace(truths=(0,)),
    "bitwise_and bitwise_or bitwise_xor": _ufunc(2)._replace(truths=(0, 1)),
    "logical_not": _ufunc(1)._replace(truths=(0,), cuda=(ufuncs.plain_truth,)),
    "logical_and logical_or logical_xor": _ufunc(2)._replace(
        truths=(0, 1), cuda=(ufuncs.plain_truth,)
    ),
    "reciprocal": _ufunc(1, sycl=(ufuncs.integer_reciprocal,)),
    "right_shift": _ufunc(2, sycl=(ufuncs.right_shift,)),
    "power": _ufunc(2)._replace(guards=(ufuncs.power, ufuncs.keep_layout)),
    "floor_divide": _ufunc(2, cuda=(ufuncs.floor_divide,), sycl=(ufuncs.floor_divide,)),
    "remainder": _ufunc(2, cuda=(ufuncs.remainder,)),
    "fmod": _ufunc(2, cuda=(ufuncs.integer_fmod,)),
    "divmod": Row(2, elementwise=True, guards=(ufuncs.divmod_in_parts,)),
    "clip": Row(elementwise=True, guards=(ufuncs.clip,), sycl=()),
    "where": Row(3, (0,), elementwise=True, guards=(ufuncs.where, ufuncs.keep_layout)),
    "round around angle fix i0 sinc": Row(
        elementwise=True, guards=(ufuncs.keep_layout, ufuncs.numpy_dtype)
    ),
    "real imag real_if_close": Row(elementwise=True, sycl=()),
    "iscomplex isreal isneginf isposinf": Row(),
    "nan_to_num": Row(writes=lambda given: not given.get("copy", True), sycl=()),
    "isclose allclose": Row(2),
    "array_equal array_equiv": Row(2, guards=(guard.two_arrays,)),
    # Reductions
    "all any count_nonzero nonzero argwhere flatnonzero": Row(truths=(0,)),
    "sum prod mean cumsum cumprod cumulative_sum cumulative_prod": Row(accumulates=True),
    """max min amax amin std var ptp average nanmax nanmin nansum nanprod nanmean nanstd nanvar
    nancumsum nancumprod linalg.vector_norm add.reduce multiply.reduce maximum.reduce
    minimum.reduce logical_and.reduce logical_or.reduce""": Row(),
    "argmax argmin": Row(sycl=(guard.unreversed, guard.first_nan)),
    "nanargmax nanargmin": Row(cuda=(guard.some_number,)),
    "add.accumulate multiply.accumulate": Row(guards=(guard.accumulate,)),
    "add.reduceat": Row(2, only="cuda", guards=(guard.reduceat,)),
    # Order
    "median nanmedian": Row(writes=_overwrites, guards=(order_statistics.median,)),
    "quantile nanquantile percentile nanpercentile": Row(
        writes=_overwrites, guards=(order_statistics.quantile,)
    ),
    "partition argpartition": Row(guards=(order_statistics.partition,)),
    "sort argsort sort_complex unique unique_all unique_counts unique_inverse unique_values": Row(),
    "lexsort": Row(only="cuda"),
    "searchsorted": Row(2, guards=(guard.searchsorted,)),
    "isin": Row(2, guards=(guard.two_arrays,)),
    "digitize": Row(2, guards=(guard.two_arrays, guard.real_only, guard.digitize)),
    "intersect1d setdiff1d setxor1d union1d": Row(2, only="cuda"),
    "histogram": Row(),
    "histogramdd": Row(0, sycl=(guard.histogramdd, guard.unreversed)),
    "histogram2d": Row(2),
    "histogram_bin_edges": Row(only="sycl"),
    # Indices and masks
    "take take_along_axis choose bincount": Row(),
    "put put_along_axis fill_diagonal copyto add.at maximum.at minimum.at": Row(writes=_always),
    "place putmask": Row(3, (1,), writes=_always, sycl=(guard.through_a_copy,)),
    "compress": Row(0, (0,)),
    "select": Row(0, (0,), guards=(guard.select,)),
    "extract": Row(2, (0,), guards=(guard.extract,)),
    "piecewise": Row(truths=(1,), guards=(guard.piecewise,)),
    "delete": Row(truths=(1,), guards=(guard.delete,)),
    "insert": Row(only="sycl", guards=(guard.insert,)),
    "unravel_index diag_indices_from tril_indices_from triu_indices_from": Row(),
    "ravel_multi_index": Row(0, cuda=(guard.ravel_multi_index,)),
    # Shapes
    """array_split astype broadcast_to diag diagonal dsplit expand_dims flip fliplr flipud hsplit
    matrix_transpose moveaxis ravel reshape rollaxis rot90 split squeeze swapaxes transpose
    trim_zeros unstack vsplit linalg.diagonal linalg.matrix_transpose""": _VIEW,
    "atleast_1d atleast_2d atleast_3d broadcast_arrays ix_ meshgrid": Row(MAX_DIMENSIONS, sycl=()),
    "copy empty_like full_like ones_like zeros_like": Row(sycl=()),
    "diagflat pad repeat resize roll tile tril triu": Row(),
    "column_stack concatenate dstack hstack stack vstack": Row(0),
    "append": Row(2, guards=(guard.two_arrays,)),
    "lib.stride_tricks.sliding_window_view packbits unpackbits": Row(only="cuda"),
    """array2string array_repr array_str save savetxt savez savez_compressed frombuffer fromfile
    fromfunction fromiter fromstring genfromtxt loadtxt""": Row(0, guards=(guard.by_numpy,)),
    "may_share_memory shares_memory": Row(2, only="cuda"),
    """shape ndim size result_type can_cast common_type iscomplexobj
    isrealobj""": Row(reads_no_values=True),
    "min_scalar_type": Row(only="cuda"),
    "array asarray asanyarray ascontiguousarray asfortranarray require": _VIEW,
    "arange empty eye full identity ones tri zeros": Row(0, guards=(guard.placed,)),
    # Calculus and polynomials
    "diff": Row(sycl=(guard.diff, guard.unreversed)),
    "ediff1d gradient trapezoid vander cov corrcoef": Row(),
    "linspace logspace": Row(0),
    "unwrap": Row(guards=(guard.real_only,)),
    "geomspace": Row(0, only="sycl"),
    "interp": Row(3, guards=(guard.two_arrays, guard.real_only, guard.interp)),
    "convolve correlate": Row(2),
    "apply_along_axis apply_over_axes": Row(0),
    "poly roots": Row(only="cuda"),
    "polyadd polysub polymul polyval polyfit": Row(2, only="cuda"),
    # Linear algebra
    """matmul dot inner outer kron cross tensordot vdot linalg.matmul linalg.outer
    linalg.cross linalg.tensordot""": Row(2, sycl=_BLAS),
    "vecdot linalg.vecdot": Row(2, cuda=(guard.boolean_product,), sycl=_BLAS),
    "matvec": Row(2, guards=(guard.matvec,)),
    "vecmat": Row(2, guards=(guard.vecmat,)),
    "einsum": Row(0, sycl=_BLAS),
    "einsum_path": Row(0, only="sycl"),
    "linalg.multi_dot": Row(0, only="sycl", sycl=_BLAS),
    "trace linalg.trace": Row(),
    """linalg.cholesky linalg.cond linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh
    linalg.inv linalg.pinv linalg.qr linalg.slogdet linalg.svd linalg.svdvals
    linalg.tensorinv""": Row(guards=(guard.matrices,), sycl=_LAPACK),
    "linalg.matrix_power": Row(guards=(guard.matrix_power,), sycl=_LAPACK),
    "linalg.matrix_rank linalg.norm linalg.matrix_norm": Row(sycl=_LAPACK),
    "linalg.solve linalg.lstsq linalg.tensorsolve": Row(2, guards=(guard.matrices,), sycl=_LAPACK),
    """fft.fft fft.ifft fft.rfft fft.ihfft fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn
    fft.ifftn fft.rfftn fft.irfftn""": Row(sycl=(guard.contiguous,)),
    "fft.irfft fft.hfft": Row(guards=(guard.real_transform,), sycl=(guard.contiguous,)),
    "fft.fftshift fft.ifftshift": Row(),
}
OUTER = Row(2, elementwise=True, guards=(ufuncs.outer,), sycl=())
"""The `outer` method of every ufunc in the table."""
TABLE = {name: row for names, row in _GROUPS.items() for name in names.split()}
"""By NumPy's dotted names."""


def find(module: object, name: str) -> Any:
    """Return what a dotted name means in `module`, or None."""
    return reduce(lambda found, part: getattr(found, part, None), name.split("."), module)


@cache
def row_of(name: str) -> Row:
    """Return the row of a function, named as NumPy or as the Array API names it."""
    if name.endswith(".outer") and name not in TABLE:
        return OUTER
    return TABLE.get(name) or TABLE.get(find(np, name).__name__) or Row()
