"""Recording a frame's column names at fit, and holding later frames to them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._estimator.conventions import name_of

PRIVATE_NAMES = "_mlarray_columns"
"""The attribute for names that ``feature_names_in_`` cannot hold."""

_SHOWN = 5


def record_names(estimator: Any, names: Sequence[object] | None, width: int | None) -> None:
    for attribute in ("feature_names_in_", PRIVATE_NAMES):
        vars(estimator).pop(attribute, None)
    if names is not None and len(names) == width and _are_text(names):
        estimator.feature_names_in_ = np.array(names, object)
    elif names is not None:
        setattr(estimator, PRIVATE_NAMES, list(names))


def fitted_names(estimator: Any) -> list[object] | None:
    public = getattr(estimator, "feature_names_in_", None)
    return getattr(estimator, PRIVATE_NAMES, None) if public is None else list(public)


def check_names(estimator: Any, names: Sequence[object] | None) -> None:
    fitted = fitted_names(estimator)
    if names is None or fitted is None:
        if names is None and hasattr(estimator, "feature_names_in_"):
            _warn(f"X does not have valid feature names, but {name_of(estimator)} was fitted with")
        elif names is not None and _are_text(names):
            _warn(f"X has feature names, but {name_of(estimator)} was fitted without")
    elif (given := list(names)) != fitted:
        if (_are_text(given) and _are_text(fitted)) or _have_moved(given, fitted):
            raise _mismatch(given, fitted)
        check_names(estimator, None)


def _warn(start: str) -> None:
    warnings.warn(f"{start} feature names", UserWarning, stacklevel=4)


def _are_text(names: Sequence[object]) -> bool:
    return all(isinstance(name, str) for name in names)


def _have_moved(given: list[object], fitted: list[object]) -> bool:
    """Say whether a name that is not all text stands in another place than it did."""
    # A frame made from an array is numbered from 0, which says nothing of other names.
    if set(given) != set(fitted) and any(
        names == list(range(len(names))) for names in (given, fitted)
    ):
        return False
    known = set(fitted)
    return any(new != old and new in known for new, old in zip(given, fitted))


def _mismatch(given: list[object], fitted: list[object]) -> ValueError:
    # The wording is scikit-learn's contract: its estimator checks match on it.
    message = "The feature names should match those that were passed during fit.\n"
    unseen, missing = set(given) - set(fitted), set(fitted) - set(given)
    for title, names in (
        ("unseen at fit time", unseen),
        ("seen at fit time, yet now missing", missing),
    ):
        if names:
            shown = sorted(map(str, names))[:_SHOWN] + ["..."] * (len(names) > _SHOWN)
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if not unseen and not missing:
        message += "Feature names must be in the same order as they were in fit.\n"
    return ValueError(message)
