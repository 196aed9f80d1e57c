"""scikit-learn's conventions, followed whether or not it is installed."""

import sys
from functools import cache
from importlib import import_module
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's."""


class DataConversionWarning(UserWarning):
    """Stands in for scikit-learn's."""


@cache
def counterpart(ours: type) -> Any:
    """Return scikit-learn's class of the same name if it is installed, and else ours."""
    try:
        return getattr(import_module("sklearn.exceptions"), ours.__name__)
    except ImportError:
        return ours


def _setting(name: str) -> Any:
    # Nobody can have configured a library that is not imported.
    get_config = getattr(sys.modules.get("sklearn"), "get_config", None)
    return get_config and get_config()[name]


def assumes_finite() -> bool:
    return bool(_setting("assume_finite"))


def wraps_output(estimator: Any) -> bool:
    """Say whether ``set_output`` will turn what the estimator transforms into a frame."""
    if not getattr(estimator, "_sklearn_auto_wrap_output_keys", None):
        return False
    own = getattr(estimator, "_sklearn_output_config", {}).get("transform")
    container = own or _setting("transform_output")
    return container != "default" and hasattr(estimator, "get_feature_names_out")


def tags_of(estimator: Any) -> Any:
    return estimator.__sklearn_tags__() if hasattr(estimator, "__sklearn_tags__") else None


def needs_target(estimator: Any) -> bool:
    if (tags := tags_of(estimator)) is not None:
        return bool(tags.target_tags.required)
    return getattr(estimator, "_estimator_type", None) in ("classifier", "regressor")


def needs_fit(estimator: Any) -> bool:
    return bool(getattr(tags_of(estimator), "requires_fit", True))


def name_of(estimator: object) -> str:
    return estimator if isinstance(estimator, str) else type(estimator).__name__
