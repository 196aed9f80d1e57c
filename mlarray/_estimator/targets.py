"""The inputs that go with X, one value for each row: the target and the sample weights."""

import numbers
import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._convert.engine import Source
from mlarray._core.dtypes import ALL, FLOAT32, FLOAT64, DType, DTypeRequest, choose
from mlarray._core.layout import Shape
from mlarray._core.rules import EXACT, FINITE, KEEP_INTEGERS, NO_NEGATIVE
from mlarray._estimator import conventions
from mlarray._estimator.checking import check_complex, check_rank, dtypes_in
from mlarray._estimator.encoding import comparable, encode_columns
from mlarray._estimator.factorize import (
    Codes,
    discrete,
    factorize,
    label_columns,
    one_column,
    side_by_side,
)
from mlarray._estimator.shapes import check_lengths, home_of, length_of
from mlarray._interop.ingest import convert_input, read, shape_of
from mlarray._interop.row_labels import check_row_labels
from mlarray._memory.view import View

FLOATS = (FLOAT32, FLOAT64)
_REAL = tuple(dtype for dtype in ALL if dtype.kind != "c")


class PerRow(NamedTuple):
    """A target or weights, read but not yet converted, since X's dtype may depend on theirs."""

    name: str
    data: object
    source: Source
    request: DTypeRequest
    """The dtype that was asked for; None to follow X."""

    @classmethod
    def read(cls, name: str, data: object, request: DTypeRequest = None) -> "PerRow":
        if type(request) is str and request == "numeric":  # its own, as for `check_array`
            request = _REAL
        return cls(name, data, read(data, FLOATS if request is None else request, name), request)

    @property
    def dtype(self) -> DType:
        return self.source.array.dtype if isinstance(self.source, View) else self.source.dtype

    def beside(self, X: Any, order: str = "A", rules: int = EXACT) -> MLArray:
        """Return the checked values on the device of `X`, by default in its dtype."""
        name, dtype, backend = self.name, self.request, home_of(X)
        if self.dtype.kind == "c":
            check_complex(dtype, name)
        shape = shape_of(self.source)
        if len(shape) > 2:
            check_rank(shape, False, False, name, None)
        if not shape:
            raise ValueError(f"{name} is a single value. Give one for each row of X.")
        if (rows := length_of(X)) != shape[0]:
            check_lengths([("X", rows), (name, shape[0])])
        if 0 in shape[1:]:
            raise ValueError(f"{name} has shape {shape}, with no columns. Give it at least one.")
        if dtype is None:  # nobody named the dtype, so it may not round an integer
            dtype, rules = _float_beside(X, backend), rules | KEEP_INTEGERS
        if self.dtype.kind in "fc" and not conventions.assumes_finite():
            rules |= FINITE
        view = convert_input(self.data, self.source, dtype, order, backend, None, rules, name)
        return wrap(view, order)


def _float_beside(X: Any, backend: Backend) -> DType:
    dtype = getattr(X, "dtype", None)
    is_float = isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype in backend.dtypes
    return dtype if is_float else choose(FLOAT64, None, backend.dtypes)  # type: ignore[return-value]


def dtypes_holding(request: DTypeRequest, others: list[PerRow | None]) -> DTypeRequest:
    """Return X's dtype `request`, with the floats that cannot hold the `others` put last.

    X that is already in one of the floats keeps it. Any other X takes the first that is safe, and
    that now suits the inputs which will follow it: uint8 pixels do not round a float64 target.
    """
    found = [one.dtype for one in others if one is not None and one.request is None]
    if not isinstance(request, tuple | list):
        return request
    options: tuple[Any, ...] = tuple(request)
    return _reordered(options, tuple(found))


@lru_cache(maxsize=256)
def _reordered(request: tuple[Any, ...], found: tuple[DType, ...]) -> tuple[DType, ...]:
    options = dtypes_in(request)

    def rank(option: DType) -> int:
        holds = all(np.can_cast(dtype, option) for dtype in found)
        return 0 if holds else 16 - option.itemsize  # failing that, the widest

    floats = iter(sorted((option for option in options if option.kind == "f"), key=rank))
    return tuple(next(floats) if option.kind == "f" else option for option in options)


def check_target(y: PerRow, X: Any, order: str, multi_output: bool) -> MLArray:
    target = y.beside(X, order)
    if target.ndim == 1 or multi_output:
        return target
    if target.shape[1] != 1:
        raise _not_one_column(target.shape)
    warnings.warn(
        "A column-vector y was passed when a 1d array was expected. Pass it with shape "
        "(n_samples,), for example with ravel().",
        conventions.counterpart(conventions.DataConversionWarning),
        stacklevel=3,
    )
    return target.ravel()


def encode_target(y: object, classes: Any, fitted: Any, multi_output: bool) -> tuple[Codes, Any]:
    """Return the codes of `y`, in its own shape, and what ``classes_`` should hold."""
    columns, is_matrix = label_columns(y)
    several = is_matrix and multi_output
    if not columns or (len(columns) > 1 and not several):
        raise _not_one_column((len(columns[0]) if columns else 0, len(columns)))
    known = None if fitted is None else fitted if isinstance(fitted, list) else [fitted]
    if classes is not None and not _are_alike(classes, fitted):
        given = classes if several else [classes]
        named = [discrete(*factorize(one_column(one, "classes")), "classes")[1] for one in given]
        if known is not None and list(map(comparable, named)) != list(map(comparable, known)):
            raise ValueError("classes differs from the fitted classes_. Pass the same, or omit it.")
        known = named
    is_new = known is None
    codes, known = encode_columns(columns, known)
    for encoded in zip(codes, known) if is_new else ():
        discrete(*encoded)
    return side_by_side(codes) if is_matrix else codes[0], known if several else known[0]


def _are_alike(classes: object, fitted: object) -> bool:
    """Say at a glance whether `classes` are the fitted ones, as each ``partial_fit`` passes."""
    return (
        type(classes) is np.ndarray
        and type(fitted) is np.ndarray
        and (classes.dtype, classes.shape) == (fitted.dtype, fitted.shape)
        and classes.tobytes() == fitted.tobytes()
    )


def _not_one_column(shape: Shape) -> ValueError:
    return ValueError(f"y should be a 1d array, but has shape {shape}. Pass one column.")


def check_sample_weight(
    weights: object, X: object, *, dtype: DTypeRequest = None, ensure_non_negative: bool = False
) -> MLArray | None:
    """Return one finite weight for each row of `X`, on its device. They may not all be zero.

    Parameters
    ----------
    weights : array, number or None
        A number is repeated, and None comes back as None.
    X : object
        It is not converted. Its row labels may not be those of `weights` in another order.
    dtype : dtype or tuple of dtypes, optional
        By default that of `X` if it is an array of floats, and else float64.
    ensure_non_negative : bool
        Refuse negative weights.

    Examples
    --------
    >>> check_sample_weight(2, [["cat"], ["dog"]]).tolist()
    [2.0, 2.0]
    """
    if weights is None:
        return None
    check_row_labels([("X", X), ("sample_weight", weights)])
    if isinstance(weights, numbers.Number):
        weights = np.full(length_of(X), weights)
    return check_weights(PerRow.read("sample_weight", weights, dtype), X, ensure_non_negative)


def check_weights(weights: PerRow, X: Any, ensure_non_negative: bool = False) -> MLArray:
    checked = weights.beside(X, rules=EXACT | NO_NEGATIVE if ensure_non_negative else EXACT)
    if checked.ndim != 1:
        raise ValueError(f"sample_weight must have one dimension, but has shape {checked.shape}.")
    if checked.size and not checked.any():
        raise ValueError("Every sample weight is zero. At least one must not be.")
    return checked
