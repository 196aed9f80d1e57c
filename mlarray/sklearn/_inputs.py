"""Putting X, y and the weights where an estimator computes, in the form that it takes."""

import numbers
from typing import Any

from mlarray._array.array import MLArray
from mlarray._backends.base import Backend
from mlarray._convert.cast import Array
from mlarray._core.dtypes import NotNumericError
from mlarray._estimator.checking import check_array
from mlarray._estimator.encoding import encode_labels
from mlarray._estimator.factorize import one_column
from mlarray._interop.registry import library_of
from mlarray._interop.row_labels import check_row_labels
from mlarray._sparse.matrix import SparseMLArray
from mlarray.sklearn._steps import reads_any_container


def as_taken(array: MLArray | SparseMLArray) -> Any:
    """Return an array as estimators take it: from NumPy or SciPy on the host."""
    return array.to_output() if array.device == "cpu" else array


def is_named_frame(X: object) -> bool:
    """Say whether scikit-learn reads X's names and column types for itself."""
    library = library_of(type(X))
    names = library.columns(X) if library.kind in ("pandas", "polars") else None
    return names is not None and all(isinstance(name, str) for name in names)


def matrix_on(backend: Backend, X: object, estimator: object) -> Any:
    """Keep the dtype and any NaN, so that the estimator decides as it would without us."""
    checked = check_array(
        X,
        accept_sparse=backend.is_host or reads_any_container(estimator),
        dtype=None,
        order=None,
        device=backend.device,
        ensure_all_finite=False,
        allow_nd=True,
        input_name="X",
    )
    return as_taken(checked)


def numbers_on(backend: Backend, values: object, name: str) -> Any:
    checked = check_array(
        values,
        dtype=None,
        device=backend.device,
        ensure_all_finite=False,
        ensure_2d=False,
        input_name=name,
    )
    return as_taken(checked)


def target_on(backend: Backend, y: object) -> tuple[Any, Array | None]:
    """Return numbers as they are, with None; and other labels as codes, with their classes.

    Numbers are not encoded, since parameters such as a scorer's ``pos_label`` refer to them.
    """
    try:
        return numbers_on(backend, y, "y"), None
    except NotNumericError:
        codes, classes = encode_labels(one_column(y, "y"), device=backend.device)
        return as_taken(codes), classes


def target_like(
    backend: Backend, y: object, classes: Array | None, unknown: int | None = None
) -> Any:
    """Return `y` in the form for which `target_on` gave `classes`.

    An unseen label has the code `unknown`, or raises. A missing one always raises.
    """
    if y is None:
        return None
    if classes is None:
        return numbers_on(backend, y, "y")
    device = backend.device
    if unknown is None:
        return as_taken(encode_labels(one_column(y, "y"), classes=classes, device=device)[0])
    codes, distinct = encode_labels(one_column(y, "y"), device=device)
    table, _ = encode_labels(distinct, classes=classes, unknown=unknown, device=device)
    return as_taken(table[codes])


def params_on(backend: Backend, X: object, y: object, params: dict[str, Any]) -> dict[str, Any]:
    """Move the weights among a call's `params`, once all rows are known to pair by position."""
    weights = {
        name: value
        for name, value in params.items()
        if name.endswith("sample_weight") and not isinstance(value, numbers.Number | None)
    }
    check_row_labels([("X", X), ("y", y), *weights.items()])
    return params | {name: numbers_on(backend, value, name) for name, value in weights.items()}


def encode_class_weights(estimator: Any, classes: Array) -> None:
    """Restate each step's ``class_weight`` in the codes that it will see."""
    codes = {label: code for code, label in enumerate(classes.tolist())}
    for name, weights in getattr(estimator, "get_params", dict)().items():
        if name.endswith("class_weight") and isinstance(weights, dict):
            # A key that is no label stays one that is no code, for the step to judge.
            encoded = {codes.get(label, repr(label)): weight for label, weight in weights.items()}
            estimator.set_params(**{name: encoded})
