"""Converting and checking one input."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack, overload

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._convert.faults import BadValueError
from mlarray._core.device import DeviceLike, backend_of
from mlarray._core.dtypes import SUPPORTED, DType, DTypeRequest, parse
from mlarray._core.layout import ORDERS, Shape, check_order
from mlarray._core.rules import EXACT, FINITE, NO_INFINITY, NO_NEGATIVE
from mlarray._estimator.conventions import assumes_finite, name_of
from mlarray._estimator.options import ArrayOptions, FiniteRule, OrderRequest, SparseFormats
from mlarray._interop.ingest import convert_input, read
from mlarray._interop.library import sparse_refusal
from mlarray._memory.view import View, host_view
from mlarray._sparse.frames import is_sparse_frame
from mlarray._sparse.matrix import SparseMLArray, ingest_sparse, is_sparse, read_sparse, wrap_sparse
from mlarray._sparse.parts import FORMATS

_FINITE_RULES = {True: EXACT | FINITE, False: EXACT, "allow-nan": EXACT | NO_INFINITY}
_QUICK_SCAN = 4096  # elements; scanning fewer costs less than asking scikit-learn whether to


@overload
def check_array(
    X: object, accept_sparse: Literal[False] = False, **options: Unpack[ArrayOptions]
) -> MLArray: ...
@overload
def check_array(
    X: object, accept_sparse: SparseFormats, **options: Unpack[ArrayOptions]
) -> MLArray | SparseMLArray: ...
def check_array(
    X: Any,
    accept_sparse: SparseFormats = False,
    *,
    dtype: DTypeRequest = ("float32", "float64"),
    order: OrderRequest = "A",
    device: DeviceLike | None = None,
    accept_large_sparse: bool = True,
    copy: bool = False,
    force_writeable: bool = False,
    ensure_all_finite: FiniteRule = True,
    ensure_non_negative: bool = False,
    ensure_2d: bool = True,
    allow_nd: bool = False,
    ensure_min_samples: int = 1,
    ensure_min_features: int = 1,
    estimator: object = None,
    input_name: str = "",
) -> MLArray | SparseMLArray:
    """Return any input as a checked MLArray or SparseMLArray, in one pass and at most one copy.

    Parameters
    ----------
    X : object
        Any typed data that `MLArray` takes, or a sparse matrix.
    accept_sparse : bool, str or list of str
        The sparse formats allowed, of "csr", "csc" and "coo". Any other becomes the first.
        A frame of sparse columns stays sparse if this allows it.
    dtype : dtype, tuple of dtypes, "numeric" or None
        As for `MLArray`. "numeric" and None keep the data's. Complex data is refused unless a
        complex dtype is named.
    order : {"A", "C", "F", None}
        "A" takes either contiguous order, and None any strides.
    device : Device or str, optional
        As for `MLArray`.
    accept_large_sparse : bool
        If False, sparse indices are int32, and a matrix too large for that is refused.
    copy : bool
        True always copies. False copies only if needed.
    force_writeable : bool
        Copy read-only data.
    ensure_all_finite : bool or "allow-nan"
        Refuse infinity, NaN and missing values; or only infinity. scikit-learn's
        ``assume_finite`` setting turns this off.
    ensure_non_negative : bool
        Refuse negative values.
    ensure_2d, allow_nd : bool
        Refuse fewer than two dimensions; allow more.
    ensure_min_samples, ensure_min_features : int
        The fewest rows, and for a matrix the fewest columns.
    estimator, input_name : optional
        Name the estimator and the argument in errors.

    Examples
    --------
    >>> check_array([[1, 2], [3, 4]]).dtype
    dtype('float64')
    >>> check_array([[1, None]], ensure_all_finite="allow-nan").tolist()
    [[1.0, nan]]
    """
    if (rules := _FINITE_RULES.get(ensure_all_finite)) is None:
        raise ValueError(
            f"ensure_all_finite must be a bool or 'allow-nan', not {ensure_all_finite!r}."
        )
    if ensure_non_negative:
        rules |= NO_NEGATIVE
    if order != "A":
        check_order(order, ORDERS)
    if type(dtype) is str and dtype == "numeric":
        dtype = None
    backend = None if device is None else backend_of(device)

    source: Any = None
    values: Any
    if type(X) is np.ndarray and X.dtype in SUPPORTED:
        source = host_view(X.view(), X)
        shape, values, readonly = X.shape, X, source.readonly
    elif type(X) is MLArray:
        source = X._view
        shape, values, readonly = source.array.shape, source.array, source.readonly
    elif is_sparse(X) or (accept_sparse and is_sparse_frame(X)):
        formats = _sparse_formats(accept_sparse)
        try:
            sparse = read_sparse(X, dtype)
        except BadValueError as error:
            error.name = input_name
            raise
        format = sparse.format if sparse.format in formats else formats[0]
        parts = sparse.parts
        shape, values, readonly = parts.shape, parts.data.array, parts.data.readonly
    else:
        source = read(X, dtype, input_name)
        values = source.array if isinstance(source, View) else source
        shape, readonly = values.shape, values is not source and source.readonly
    if values.dtype.kind == "c":
        check_complex(dtype, input_name)
    if len(shape) != 2 or shape[0] < ensure_min_samples or shape[1] < ensure_min_features:
        check_rank(shape, ensure_2d, allow_nd, input_name, estimator)
        check_minimums(shape, ensure_min_samples, ensure_min_features, estimator)

    copies = copy or (force_writeable and readonly) or None
    if rules & FINITE and values.size > _QUICK_SCAN and assumes_finite():
        rules &= ~FINITE
    while True:
        try:
            if source is not None:
                return wrap(
                    convert_input(X, source, dtype, order, backend, copies, rules, input_name),
                    order,
                )
            narrow = not accept_large_sparse
            return wrap_sparse(
                ingest_sparse(X, format, dtype, backend, copies, rules, narrow, sparse)
            )
        except BadValueError as error:
            if not (rules & FINITE and assumes_finite()):
                error.name = input_name
                raise
            rules &= ~FINITE


def dtypes_in(request: Any) -> list[DType]:
    """Return the dtypes that a ``dtype=`` request names."""
    if request is None or (type(request) is str and request == "numeric"):
        return []
    return list(map(parse, request if isinstance(request, tuple | list) else [request]))


def _sparse_formats(accepted: object) -> list[Any]:
    """Return the formats that `accept_sparse` allows. Any other is converted to the first."""
    if accepted is None or isinstance(accepted, bool | np.bool_):
        if not accepted:
            raise sparse_refusal()
        return list(FORMATS)
    named = [accepted] if isinstance(accepted, str) else accepted
    if not isinstance(named, Iterable) or not (formats := [one for one in named if one in FORMATS]):
        raise ValueError(
            f"accept_sparse must be a bool, or name one or more of {', '.join(FORMATS)}; "
            f"got {accepted!r}."
        )
    return formats


def check_complex(dtype: DTypeRequest, name: str) -> None:
    """Refuse complex data, unless `dtype` asks for it."""
    if not any(option.kind == "c" for option in dtypes_in(dtype)):
        raise ValueError(
            f"Complex data not supported in {name or 'the input'}. Pass its real and imaginary "
            "parts as separate features."
        )


def check_rank(shape: Shape, ensure_2d: bool, allow_nd: bool, name: str, estimator: object) -> None:
    subject = name or "the input"
    if ensure_2d and len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {'1D' if shape else 'scalar'} array instead: {subject} has "
            f"shape {shape}. Reshape your data with reshape(-1, 1) if it is one feature, or with "
            "reshape(1, -1) if it is one sample."
        )
    if len(shape) > 2 and not allow_nd:
        raise ValueError(
            f"Found array with dim {len(shape)}: {subject} has shape {shape}, but at most 2 "
            f"dimensions are allowed{_by(estimator)}. Flatten each sample to one row."
        )


def check_minimums(shape: Shape, samples: int, features: int, estimator: object) -> None:
    if not shape and samples:
        raise TypeError("A single value is not a collection of samples. Put it in a list.")
    minimums = [("sample", samples), ("feature", features if len(shape) == 2 else 0)]
    for length, (noun, minimum) in zip(shape, minimums):
        if length < minimum:
            raise ValueError(
                f"Found array with {length} {noun}(s) (shape={shape}) while a minimum of "
                f"{minimum} is required{_by(estimator)}."
            )


def _by(estimator: object) -> str:
    return "" if estimator is None else f" by {name_of(estimator)}"
