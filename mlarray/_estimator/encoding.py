"""Turning labels into integer codes, against classes that are found or given."""

import numbers
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, TypeVar

import numpy as np

from mlarray._array.array import MLArray
from mlarray._convert.cast import Array
from mlarray._convert.threads import share_out
from mlarray._core.device import DeviceLike
from mlarray._estimator.device_labels import codes_on_device
from mlarray._estimator.factorize import (
    CODE,
    Codes,
    factorize,
    families,
    family,
    first_row,
    is_text,
    label_columns,
    one_column,
    recode,
    side_by_side,
)
from mlarray._estimator.shapes import home_of
from mlarray._interop.arrays.objects import is_array_type
from mlarray._interop.registry import library_of

T = TypeVar("T")

_LONG = 1 << 15  # labels in a column that repay a thread
_BATCH = 4096  # so few labels are quicker to look up one by one than to factorize


def encode_labels(
    y: object,
    *,
    classes: Any = None,
    unknown: int | None = None,
    device: DeviceLike | None = None,
    input_name: str = "y",
) -> tuple[MLArray, Any]:
    """Return labels of any type as int32 codes, and the NumPy array of classes that they index.

    A matrix or a frame gives a column of codes for each of its own, and a list of their classes.

    Parameters
    ----------
    classes : array, or list with an array for each column, optional
        The distinct labels, in the order that the codes should follow. By default, those in `y`,
        sorted.
    unknown : int, optional
        The code for a label that is missing or not among `classes`. By default one raises
        ValueError, as labels of another type than the classes always do.
    device : Device or str, optional
        By default where `MLArray` would put `y`.
    input_name : str
        Names `y` in errors.

    Examples
    --------
    >>> codes, classes = encode_labels(["dog", "cat", "dog"])
    >>> codes.tolist(), classes.tolist()
    ([1, 0, 1], ['cat', 'dog'])
    >>> encode_labels(["cat", "owl", None], classes=classes, unknown=-1)[0].tolist()
    [0, -1, -1]
    """
    if unknown is not None and not (
        isinstance(unknown, numbers.Integral) and -(2**31) <= unknown < 2**31
    ):
        raise ValueError(f"unknown must be None or an integer that fits int32, not {unknown!r}.")
    columns, is_matrix = label_columns(y, input_name)
    if not columns:
        raise ValueError(f"{input_name} has no columns. Give it at least one.")
    known = None
    if is_per_column(classes):
        known = list(map(_distinct, classes))
    elif classes is not None:
        known = [_distinct(classes)] * len(columns)
    codes, known = encode_columns(columns, known, input_name, unknown)
    device = home_of(y).device if device is None else device
    encoded = MLArray(side_by_side(codes) if is_matrix else codes[0], device=device)
    return encoded, known if is_matrix else known[0]


def _distinct(classes: Any) -> Array:
    """Return `classes` in their own order and dtype."""
    is_flat = type(classes) is np.ndarray and classes.ndim == 1 and classes.dtype.isnative
    is_plain = is_flat and (classes.dtype.kind in "iu" or is_text(classes))
    if is_plain and (classes[1:] > classes[:-1]).all():
        return np.array(classes)
    codes, distinct = factorize(one_column(classes, "classes"), "classes")
    if len(distinct) < len(codes):
        raise ValueError("classes names a label more than once. List each class once.")
    return distinct.take(np.asarray(codes))


def is_per_column(classes: object) -> bool:
    """Say whether `classes` lists those of each column, rather than being flat."""
    return (
        isinstance(classes, list)
        and bool(classes)
        and all(
            isinstance(item, list | tuple) or (is_array_type(type(item)) and np.ndim(item) > 0)
            for item in classes
        )
    )


def encode_columns(
    columns: Sequence[Any], classes: list[Array] | None, name: str = "y", unknown: int | None = None
) -> tuple[list[Codes], list[Array]]:
    """Return each column's codes and its classes: those given, or else its sorted labels."""
    if classes is not None and len(classes) != len(columns):
        raise ValueError(
            f"{name} has {len(columns)} column(s), but there are classes for {len(classes)}."
        )

    def encode(place: int) -> tuple[Codes, Array]:
        if classes is not None:
            return _codes_in(classes[place], columns[place], name, unknown), classes[place]
        codes, distinct = factorize(columns[place], name, allow_missing=unknown is not None)
        if unknown not in (None, -1):
            codes[codes < 0] = unknown
        return codes, distinct

    early = _in_threads(encode, columns) if len(columns) > 1 else {}
    pairs = [early.get(place) or encode(place) for place in range(len(columns))]
    return [codes for codes, _ in pairs], [distinct for _, distinct in pairs]


def _in_threads(encode: Callable[[int], T], columns: Sequence[Any]) -> dict[int, T]:
    """Encode long columns on the host side by side: Arrow and polars hash without the GIL.

    A column that fails is left out, so that the caller meets the first error and not the quickest.
    """
    done: dict[int, T] = {}

    def work(places: Iterator[int]) -> bool:
        with suppress(TypeError, ValueError):
            done.update((place, encode(place)) for place in places)
            return True
        return False

    if len(columns[0]) >= _LONG and not any(
        isinstance(column, np.ndarray) or not library_of(type(column)).backend_of(column).is_host
        for column in columns
    ):
        share_out(work, range(len(columns)), threads=len(columns))
    return done


def _codes_in(classes: Array, column: Any, name: str, unknown: int | None) -> Codes:
    are_codes = _counts_from_zero(classes)
    is_batch = type(column) is np.ndarray and len(column) <= _BATCH
    if is_batch and len(classes) and column.dtype == classes.dtype and column.dtype.kind in "biuf":
        places: Array = (column if are_codes else classes.searchsorted(column)).astype(CODE)
        if classes.take(places, mode="clip").tobytes() == column.tobytes():
            return places
    elif are_codes and (codes := codes_on_device(column, len(classes))) is not None:
        return codes
    return places_in(classes, *factorize(column, name, unknown is not None), name, unknown)


def _counts_from_zero(classes: Array) -> bool:
    """Say whether the classes are 0, 1, 2 and so on, so that each is its own code."""
    return classes.dtype.kind in "iu" and not np.count_nonzero(classes != np.arange(len(classes)))


def places_in(
    classes: Array, codes: Codes, distinct: Array, name: str, unknown: int | None
) -> Codes:
    """Return each factorized label's place in `classes`. One with none is `unknown`, or raises."""
    labels, known = comparable(distinct), comparable(classes)
    places = {label: place for place, label in enumerate(known)}
    table = np.array([*(places.get(label, -1) for label in labels), -1])
    # Labels of another type are a mistake, which a score of zero would hide.
    if (is_unseen := table[:-1] < 0).any() and (
        unknown is None or (known and family(labels[0]) not in families(known))
    ):
        raise ValueError(
            f"{name} has {is_unseen.sum()} unseen label(s), not among the {len(classes)} known "
            f"classes; the first is at row {first_row(codes, is_unseen)}. Give "
            "labels of the classes' type, and name every class when fitting."
        )
    if labels == known and unknown in (None, -1):
        return codes
    return recode(codes, table if unknown is None else np.where(table < 0, unknown, table))


def comparable(labels: Array) -> list[Hashable]:
    """Return `labels` as objects that are equal, and hash alike, where they mean the same."""
    is_timed = labels.dtype.kind in "mM" or (
        labels.dtype == object and len(labels) > 0 and not isinstance(labels[0], str)
    )
    return list(map(_without_unit, labels)) if is_timed else labels.tolist()


def _without_unit(label: Any) -> Any:
    """Return a date or a duration as whole seconds and nanoseconds, which no unit overflows."""
    if isinstance(label, date | timedelta) and getattr(label, "tzinfo", None) is None:
        if hasattr(label, "to_numpy"):  # pandas' subclasses, which have nanoseconds
            label = label.to_numpy()
        else:
            label = np.datetime64(label) if isinstance(label, date) else np.timedelta64(label)
    if not isinstance(label, np.datetime64 | np.timedelta64):
        return label
    seconds = label.astype(f"{label.dtype.kind}8[s]")
    return label.dtype.kind, int(seconds.astype("i8")), (label - seconds) / np.timedelta64(1, "ns")
