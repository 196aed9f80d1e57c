"""Converting and checking an estimator's inputs together."""

import numbers
from collections.abc import Sized
from typing import Any, TypeAlias, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from mlarray._array.array import MLArray
from mlarray._core.device import DeviceLike, chosen_backend, default_backend
from mlarray._core.dtypes import DTypeRequest
from mlarray._estimator import conventions, features
from mlarray._estimator.checking import check_array
from mlarray._estimator.context import state
from mlarray._estimator.factorize import CODE
from mlarray._estimator.fitted import DEVICE, check_is_fitted, not_fitted, record
from mlarray._estimator.options import DenseOptions, SparseOptions
from mlarray._estimator.targets import (
    FLOATS,
    PerRow,
    check_sample_weight,
    check_target,
    check_weights,
    dtypes_holding,
    encode_target,
)
from mlarray._interop.registry import library_of
from mlarray._interop.row_labels import check_row_labels
from mlarray._sparse.matrix import SparseMLArray

_ABSENT: Any = ...

_Matrix: TypeAlias = MLArray | SparseMLArray
# Type variables, because with plain types a `y` of type Any would make the result Any.
_Given = TypeVar("_Given", bound=ArrayLike | Sized)
_Optional = TypeVar("_Optional")


@overload
def validate_data(estimator: object, X: object, **options: Unpack[DenseOptions]) -> MLArray: ...
@overload
def validate_data(
    estimator: object, X: object, *, sample_weight: object, **options: Unpack[DenseOptions]
) -> tuple[MLArray, MLArray | None]: ...
@overload
def validate_data(
    estimator: object, X: object, y: _Given, **options: Unpack[DenseOptions]
) -> tuple[MLArray, MLArray]: ...
@overload
def validate_data(
    estimator: object,
    X: object,
    y: _Given,
    *,
    sample_weight: object,
    **options: Unpack[DenseOptions],
) -> tuple[MLArray, MLArray, MLArray | None]: ...
@overload
def validate_data(
    estimator: object, X: object, y: _Optional, **options: Unpack[DenseOptions]
) -> tuple[MLArray, MLArray | None]: ...
@overload
def validate_data(
    estimator: object,
    X: object,
    y: _Optional,
    *,
    sample_weight: object,
    **options: Unpack[DenseOptions],
) -> tuple[MLArray, MLArray | None, MLArray | None]: ...
@overload
def validate_data(estimator: object, X: object, **options: Unpack[SparseOptions]) -> _Matrix: ...
@overload
def validate_data(
    estimator: object, X: object, *, sample_weight: object, **options: Unpack[SparseOptions]
) -> tuple[_Matrix, MLArray | None]: ...
@overload
def validate_data(
    estimator: object, X: object, y: _Given, **options: Unpack[SparseOptions]
) -> tuple[_Matrix, MLArray]: ...
@overload
def validate_data(
    estimator: object,
    X: object,
    y: _Given,
    *,
    sample_weight: object,
    **options: Unpack[SparseOptions],
) -> tuple[_Matrix, MLArray, MLArray | None]: ...
@overload
def validate_data(
    estimator: object, X: object, y: _Optional, **options: Unpack[SparseOptions]
) -> tuple[_Matrix, MLArray | None]: ...
@overload
def validate_data(
    estimator: object,
    X: object,
    y: _Optional,
    *,
    sample_weight: object,
    **options: Unpack[SparseOptions],
) -> tuple[_Matrix, MLArray | None, MLArray | None]: ...
def validate_data(
    estimator: Any,
    X: Any,
    y: Any = _ABSENT,
    *,
    sample_weight: Any = _ABSENT,
    reset: bool = True,
    inverse: bool = False,
    labels: bool = False,
    classes: Any = None,
    multi_output: bool = False,
    y_dtype: DTypeRequest = None,
    device: DeviceLike | None = None,
    **options: Any,
) -> Any:
    """Convert and check an estimator's inputs, all to one device.

    Bad input raises before anything is recorded on the estimator. In a reflected method, that
    device is the default until the method returns.

    Parameters
    ----------
    estimator : object
    X : object
        Goes through `check_array`.
    y, sample_weight : optional
        One for each row of X, and not with its row labels in another order. They take X's dtype
        if that is floating, and else float64; an integer that this would round raises. X that
        has to become floating takes a dtype that holds them too. None comes back as None, but a
        `y` of None raises if the estimator needs a target.
    reset : bool
        True, in ``fit``, records ``n_features_in_``, ``feature_names_in_`` and the device.
        False checks that the estimator is fitted and that X matches, and uses that device.
    inverse : bool
        In ``inverse_transform``, where nothing is reset: X must match the estimator's output,
        as ``get_feature_names_out`` gives it, rather than its input.
    labels : bool
        Return `y` as int32 codes into ``classes_``, which `reset` sets: the sorted labels, in
        NumPy and their own dtype. Without `reset`, an unseen label raises.
    classes : array, optional
        Every label that may occur, for ``partial_fit``.
    multi_output : bool
        Allow `y` two dimensions. With `labels`, ``classes_`` then has an array for each column.
    y_dtype : dtype or tuple of dtypes, optional
        Another dtype for `y` or its codes.
    device : Device or str, optional
        By default where `MLArray` would put X or, without `reset`, the recorded device.
    **options
        For `check_array`, on X. An `order` applies to `y` too.

    Returns
    -------
    X, or a tuple of each of X, y and sample_weight that was passed.
    """
    is_plain = type(X) is np.ndarray and X.dtype.names is None
    names = None if is_plain else library_of(type(X)).columns(X)
    if inverse or not reset:
        if (recorded := getattr(estimator, DEVICE, None)) is None:
            check_is_fitted(estimator)
        device = recorded if device is None else device
        if inverse:
            reset = False
            features.check_names_out(estimator, names)
        elif names is not None or hasattr(estimator, "feature_names_in_"):
            features.check_names(estimator, X, names)

    is_alone = y is _ABSENT and sample_weight is _ABSENT
    if not is_alone:
        if y is None and (labels or conventions.needs_target(estimator)):
            raise ValueError(
                f"This {conventions.name_of(estimator)} estimator requires y to be passed, but "
                "the target y is None."
            )
        check_row_labels([("X", X), ("y", y), ("sample_weight", sample_weight)])
        has_y = y is not _ABSENT and y is not None
        target = PerRow.read("y", y, y_dtype) if has_y and not labels else None
        is_one_weight = sample_weight is None or isinstance(sample_weight, numbers.Number)
        has_weights = sample_weight is not _ABSENT and not is_one_weight
        weights = PerRow.read("sample_weight", sample_weight) if has_weights else None
        options["dtype"] = dtypes_holding(options.get("dtype", FLOATS), [target, weights])

    if options:
        options.setdefault("input_name", "X")
        X = check_array(X, device=device, estimator=estimator, **options)
    else:
        X = check_array(X, device=device, estimator=estimator, input_name="X")
    if type(X) is MLArray:  # without its properties, which would slow a one-row prediction
        shape, backend = X._view.array.shape, X._view.backend
    else:
        shape, backend = X.shape, X._backend
    width = shape[1] if len(shape) > 1 else None
    if inverse:
        names_out = features.names_out(estimator)
        features.check_width(estimator, width, None if names_out is None else len(names_out))
    elif not reset and width != (expected := getattr(estimator, "n_features_in_", width)):
        features.check_width(estimator, width, expected)

    results = X
    if not is_alone:
        if has_y and labels:
            fitted = None if reset else _fitted_classes(estimator)
            codes, classes = encode_target(y, classes, fitted, multi_output)
            target = PerRow.read("y", codes, CODE if y_dtype is None else y_dtype)
        results = (X,)
        if y is not _ABSENT:
            order = options.get("order") or "A"
            results += (target and check_target(target, X, order, multi_output),)
        if weights is not None:
            results += (check_weights(weights, X),)
        elif sample_weight is not _ABSENT:
            results += (check_sample_weight(sample_weight, X),)

    if reset:
        features.record_features(estimator, names, width)
        setattr(estimator, DEVICE, backend.device)
        if labels and y is not _ABSENT:
            record(estimator, "classes_", classes)
    if backend is not default_backend() and (calls := state.get()[0]) and calls[-1][0] is estimator:
        chosen_backend.set(backend)  # which the reflected call undoes
    return results


def _fitted_classes(estimator: Any) -> Any:
    if not hasattr(estimator, "classes_"):
        raise not_fitted(
            estimator, "has no classes_ to encode y against. Fit it with labels=True first."
        )
    return estimator.classes_
