"""Recording the width and column names of X at fit, and holding later data to them."""

import numbers
import warnings
from collections.abc import Sequence, Sized
from typing import Any, TypeAlias

import numpy as np

from mlarray._estimator.checking import check_minimums, check_rank
from mlarray._estimator.conventions import name_of
from mlarray._estimator.fitted import PRIVATE_NAMES, record
from mlarray._estimator.shapes import length_of, outline_of
from mlarray._interop.registry import library_of
from mlarray._memory.view import HasView
from mlarray._sparse.matrix import SparseMLArray

Names: TypeAlias = Sequence[object]

_SHOWN = 5


class NamedColumns:
    """A source of arrays that has no values of its own, but may know their columns' names."""

    @property
    def columns(self) -> Names | None:
        raise NotImplementedError


def check_features(estimator: object, X: object, *, reset: bool, ensure_2d: bool = True) -> None:
    """Record the width and column names of `X`, or check them. `X` is not converted.

    So it may hold text, as for an encoder. For numbers, `validate_data` does this and more.

    Parameters
    ----------
    X : object
        Any data; or what `iter_batches` returns, which has the names that its batches lack.
    reset : bool
        True, in ``fit``, sets ``n_features_in_`` and ``feature_names_in_``. False raises
        ValueError if `X` differs from them.
    ensure_2d : bool
        Refuse anything but a table with at least one row and one column.

    Examples
    --------
    >>> class Encoder: ...
    >>> check_features(encoder := Encoder(), {"city": ["Oslo"], "size": [7]}, reset=True)
    >>> encoder.feature_names_in_.tolist()
    ['city', 'size']
    """
    if isinstance(X, NamedColumns):
        if (names := X.columns) is None:
            return
        shape: tuple[int, ...] = (1, len(names))
    elif (names := library_of(type(X)).columns(X)) is None:
        shape = outline_of(X)
    else:  # counting a stream's rows would use them up
        shape = (length_of(X) if isinstance(X, Sized) else 1, len(names))
    if not reset:
        check_names(estimator, X, names)
    if ensure_2d:
        check_rank(shape, True, False, "X", estimator)
        check_minimums(shape, 1, 1, estimator)
    width = shape[1] if len(shape) > 1 else None
    if reset:
        record_features(estimator, names, width)
    else:
        check_width(estimator, width, getattr(estimator, "n_features_in_", None))


def record_features(estimator: object, names: Names | None, width: int | None) -> None:
    record(estimator, "n_features_in_", width)
    is_public = names is not None and len(names) == width and _are_text(names)
    is_public = record(
        estimator, "feature_names_in_", np.array(names, object) if is_public else None
    )
    record(estimator, PRIVATE_NAMES, None if is_public or names is None else list(names))


def fitted_names(estimator: object) -> list[object] | None:
    public = getattr(estimator, "feature_names_in_", None)
    return getattr(estimator, PRIVATE_NAMES, None) if public is None else list(public)


def names_out(estimator: Any) -> list[object] | None:
    """Return the names of the columns that `estimator` transforms its input into, if it says."""
    has_them = hasattr(estimator, "get_feature_names_out")
    return list(estimator.get_feature_names_out()) if has_them else None


def check_width(estimator: object, width: int | None, expected: int | None) -> None:
    if width != expected and width is not None and expected is not None:
        raise ValueError(
            f"X has {width} features, but {name_of(estimator)} is expecting {expected} features "
            "as input."
        )


def check_names(estimator: object, X: object, names: Names | None) -> None:
    """Hold the column `names` of `X` to those seen at fit.

    Names must match, except that a default range (0, 1, 2...) is no names at all. It is held
    against others only where they show that its columns have moved.
    """
    if names is None and isinstance(X, HasView | SparseMLArray):
        return  # it has been through here before, and has lost its names
    if names is not None and (fitted := fitted_names(estimator)) is not None:
        if _are_same(given := list(names), fitted):
            return
        if _is_default(given):
            differs = set(_as_text(given)) == set(_as_text(fitted))
        else:
            differs = not _is_default(fitted) or _have_moved(given, fitted)
        if differs:
            raise _mismatch(given, fitted)
    if names is not None and _are_text(names):
        _warn(f"X has feature names, but {name_of(estimator)} was fitted without")
    elif getattr(estimator, "feature_names_in_", None) is not None:
        _warn(f"X does not have valid feature names, but {name_of(estimator)} was fitted with")


def check_names_out(estimator: object, names: Names | None) -> None:
    """Refuse transformed data whose columns have moved. Its owner is free to rename them."""
    if names is None or _is_default(given := list(names)):
        return
    # Without names of its own, a transformer's frame is numbered, or is given the input's names.
    for expected in (names_out(estimator), fitted_names(estimator), list(range(len(given)))):
        if expected is not None and not set(_as_text(expected)).isdisjoint(_as_text(given)):
            if _have_moved(given, expected):
                raise ValueError(
                    f"The columns of X are not in the order in which {name_of(estimator)} "
                    "transforms them. Feature names must be in the same order: reorder them, or "
                    "pass an array to take them by position."
                )
            return


def _warn(start: str) -> None:
    warnings.warn(f"{start} feature names", UserWarning, stacklevel=4)


def _are_text(names: Names) -> bool:
    return all(isinstance(name, str) for name in names)


def _is_default(names: Names) -> bool:
    return all(
        isinstance(name, numbers.Integral) and name == place for place, name in enumerate(names)
    )


def _as_text(names: Names) -> list[str]:
    """Return names as a file would hold them: 2019 is "2019", and one missing name is another."""
    return [str(tuple(_as_text(name))) if isinstance(name, tuple) else str(name) for name in names]


def _are_same(given: list[object], fitted: list[object]) -> bool:
    try:
        if given == fitted:
            return True
    except TypeError:  # pandas' NA is neither equal nor unequal
        pass
    text = _as_text(given)
    if text != _as_text(fitted):
        return False
    # The text does not tell 1 from "1", which matters if one frame has both.
    return len(set(text)) == len(text) or list(map(type, given)) == list(map(type, fitted))


def _have_moved(given: Names, expected: Names) -> bool:
    """Say whether an expected name stands in another's place."""
    known = set(old_text := _as_text(expected))
    return any(new != old and new in known for new, old in zip(_as_text(given), old_text))


def _mismatch(given: Names, fitted: Names) -> ValueError:
    # The wording is scikit-learn's contract: its estimator checks match on it.
    message = "The feature names should match those that were passed during fit.\n"
    new, old = set(_as_text(given)), set(_as_text(fitted))
    for title, names in (
        ("unseen at fit time", new - old),
        ("seen at fit time, yet now missing", old - new),
    ):
        if names:
            shown = sorted(names)[:_SHOWN] + ["..."] * (len(names) > _SHOWN)
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if new == old:
        message += "Feature names must be in the same order as they were in fit.\n"
    return ValueError(message)
