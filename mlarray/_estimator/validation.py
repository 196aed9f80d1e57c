"""Converting and checking an estimator's inputs together."""

import numbers
import warnings
from typing import Any

import numpy as np

from mlarray._array.array import MLArray
from mlarray._core.device import Device, DeviceLike, backend_of
from mlarray._core.dtypes import FLOAT64, DType, DTypeRequest, choose
from mlarray._estimator import conventions
from mlarray._estimator.checking import check_array
from mlarray._estimator.factorize import factorize, label_columns, one_column
from mlarray._estimator.features import check_names, record_names
from mlarray._estimator.labels import encode
from mlarray._interop.registry import library_of
from mlarray._memory.view import HasView
from mlarray._sparse.matrix import SparseMLArray

DEVICE = "_mlarray_device"
"""The attribute that holds the device on which an estimator was fitted."""

_ABSENT: Any = ...


def validate_data(
    estimator: Any,
    X: Any,
    y: Any = _ABSENT,
    *,
    sample_weight: Any = _ABSENT,
    reset: bool = True,
    labels: bool = False,
    classes: Any = None,
    multi_output: bool = False,
    y_dtype: DTypeRequest = None,
    device: DeviceLike | None = None,
    **options: Any,
) -> Any:
    """Convert and check an estimator's inputs, all to one device.

    Bad input raises before anything is recorded on the estimator.

    Parameters
    ----------
    estimator : object
    X : object
        Goes through `check_array`.
    y, sample_weight : optional
        One for each row of X. They take X's dtype if that is floating, and else float64. None
        comes back as None, but a `y` of None raises if the estimator needs a target.
    reset : bool
        True, in ``fit``, records ``n_features_in_``, ``feature_names_in_`` and the device.
        False checks that the estimator is fitted and that X matches, and uses that device.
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
        For `check_array`, on X.

    Returns
    -------
    X, or a tuple of each of X, y and sample_weight that was passed.
    """
    is_plain = type(X) is np.ndarray and X.dtype.names is None
    names = None if is_plain else library_of(type(X)).columns(X)
    if not reset:
        if (recorded := getattr(estimator, DEVICE, None)) is None:
            _check_fitted(estimator)
        device = recorded if device is None else device
        # An MLArray has been through here before, and has lost its names.
        if (names is not None or hasattr(estimator, "feature_names_in_")) and not isinstance(
            X, HasView | SparseMLArray
        ):
            check_names(estimator, names)
    if y is None and (labels or conventions.needs_target(estimator)):
        raise ValueError(
            f"This {conventions.name_of(estimator)} estimator requires y to be passed, but the "
            "target y is None."
        )
    if options:
        X = check_array(X, device=device, estimator=estimator, **{"input_name": "X", **options})
    else:
        X = check_array(X, device=device, estimator=estimator, input_name="X")
    shape = X.shape
    width = shape[1] if len(shape) > 1 else None
    if not reset:
        if width is not None and width != getattr(estimator, "n_features_in_", width):
            raise ValueError(
                f"X has {width} features, but {conventions.name_of(estimator)} is expecting "
                f"{estimator.n_features_in_} features as input."
            )
        if y is _ABSENT and sample_weight is _ABSENT:
            return X

    results = [X]
    has_labels = labels and y is not _ABSENT
    if has_labels:
        y, classes = _encode(
            y, classes, None if reset else _fitted_classes(estimator), multi_output
        )
    if y is not _ABSENT:
        dtype = y_dtype if y_dtype is not None or labels else _companion_dtype(X)
        results.append(None if y is None else _check_target(y, X, dtype, multi_output))
    if sample_weight is not _ABSENT:
        results.append(None if sample_weight is None else _check_weights(sample_weight, X))
    if reset:
        _record(estimator, names, width, X.device)
        if has_labels:
            estimator.classes_ = classes
    return tuple(results) if len(results) > 1 else X


def _check_fitted(estimator: Any) -> None:
    if not hasattr(estimator, "n_features_in_") and conventions.needs_fit(estimator):
        raise conventions.counterpart(conventions.NotFittedError)(
            f"This {conventions.name_of(estimator)} instance is not fitted yet. Call 'fit' first."
        )


def _fitted_classes(estimator: Any) -> Any:
    if not hasattr(estimator, "classes_"):
        raise conventions.counterpart(conventions.NotFittedError)(
            f"This {conventions.name_of(estimator)} instance has no classes_ to encode y against. "
            "Fit it with labels=True first."
        )
    return estimator.classes_


def _record(estimator: Any, names: Any, width: int | None, device: Device) -> None:
    vars(estimator).pop("n_features_in_", None)
    if width is not None:
        estimator.n_features_in_ = width
    record_names(estimator, names, width)
    setattr(estimator, DEVICE, device)


def _companion_dtype(X: MLArray) -> DType:
    return X.dtype if X.dtype.kind == "f" else choose(FLOAT64, None, backend_of(X.device).dtypes)


def _encode(y: Any, classes: Any, fitted: Any, multi_output: bool) -> tuple[Any, Any]:
    """Return the codes of `y`, in its own shape, and its classes."""
    columns, is_matrix = label_columns(y)
    several = is_matrix and multi_output
    if len(columns) != 1 and not several:
        raise _not_one_column((len(columns[0]) if columns else 0, len(columns)))
    known = None if fitted is None else fitted if isinstance(fitted, list) else [fitted]
    if classes is not None:
        given = classes if several else [classes]
        named = [factorize(one_column(one, "classes"))[1] for one in given]
        if known is not None and [one.tolist() for one in named] != [one.tolist() for one in known]:
            raise ValueError("classes differs from the fitted classes_. Pass the same, or omit it.")
        known = named
    if known is None:
        codes, known = map(list, zip(*map(factorize, columns)))
    elif len(known) == len(columns):
        codes = list(map(encode, columns, known))
    else:
        raise ValueError(f"y has {len(columns)} column(s), but there are classes for {len(known)}.")
    return np.column_stack(codes) if is_matrix else codes[0], known if several else known[0]


def _check_target(y: Any, X: MLArray, dtype: Any, multi_output: bool) -> MLArray:
    target: MLArray = _check_companion(y, X, dtype, "y")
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


def _not_one_column(shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"y should be a 1d array, but has shape {shape}. Pass one column.")


def _check_weights(weights: Any, X: MLArray) -> MLArray:
    if isinstance(weights, numbers.Number):
        weights = np.full(X.shape[0], weights)
    checked = _check_companion(weights, X, _companion_dtype(X), "sample_weight")
    if checked.ndim != 1:
        raise ValueError(f"sample_weight must have one dimension, but has shape {checked.shape}.")
    if checked.size and not checked.any():
        raise ValueError("Every sample weight is zero. At least one must not be.")
    return checked


def _check_companion(values: Any, X: MLArray, dtype: Any, name: str) -> MLArray:
    checked: MLArray = check_array(
        values, dtype=dtype, device=X.device, ensure_2d=False, ensure_min_samples=0, input_name=name
    )
    if checked.shape[:1] != X.shape[:1]:
        raise ValueError(
            f"Found inputs with inconsistent numbers of samples: X has shape {X.shape} and {name} "
            f"has {checked.shape}. Give one for each row of X."
        )
    return checked
