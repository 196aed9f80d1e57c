"""Turning a column of labels into codes and its sorted, distinct values."""

import numbers
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._convert.cast import Array
from mlarray._convert.engine import convert
from mlarray._convert.threads import share_out
from mlarray._estimator.device_labels import (
    TABLE_LIMIT,
    factorize_on_device,
    numbers_on_device,
)
from mlarray._interop.arrays.numpy import mask_of
from mlarray._interop.arrays.objects import gap_types, is_array_type, stack
from mlarray._interop.ingest import read
from mlarray._interop.library import Library
from mlarray._interop.registry import NUMPY, OBJECTS, PROTOCOLS, library_of
from mlarray._namespace.manipulation import stack as stack_arrays

CODE = np.dtype(np.int32)
Codes: TypeAlias = Array | MLArray
"""An MLArray where the labels were numbers on a device."""

_RUN = 1 << 16  # labels handled at a time, so that temporaries stay in cache
_SAMPLE = 4096


def label_columns(y: Any, name: str = "y") -> tuple[list[Any], bool]:
    """Split labels into columns, and say whether they had two dimensions."""
    if type(y) is MLArray and y._view.backend.is_host:
        y = y._view.array
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.names is None:
        return [y], False
    library = library_of(type(y))
    if (inner := _unwrapped(library, y)) is not y:
        return label_columns(inner, name)
    if (columns := library.split(y)) is not None:
        return [one_column(column, f"Each column of {name}") for column in columns], True
    if library.is_frame:
        return [y], False
    values: Array | MLArray
    if library is OBJECTS:
        values = _from_objects(y)
    elif library is NUMPY:
        values = y if mask_of(y) is None else np.where(mask_of(y), None, np.asarray(y))  # type: ignore[call-overload]
        values = np.asarray(values)
    else:
        view = convert(read(y, None, name))
        values = view.array if view.backend.is_host else wrap(view)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} should be a 1d array of labels, but has shape {values.shape}.")
    return ([values], False) if values.ndim == 1 else (list(values.T), True)


def _unwrapped(library: Library, y: Any) -> Any:
    """Return what holds host labels. They may be text, which `read` refuses."""
    return y if library is PROTOCOLS and not library.backend_of(y).is_host else library.unwrap(y)


def one_column(labels: Any, name: str = "Each column of y") -> Any:
    columns, is_matrix = label_columns(labels, name)
    if is_matrix and len(columns) != 1:
        raise ValueError(f"{name} must be flat, but has {len(columns)} columns.")
    return columns[0]


def _from_objects(y: Any) -> Array:
    """Keep a list's items as they are: NumPy would turn ``[1, "1"]`` into equal strings."""
    cells = stack(y, object)
    kinds = set(map(type, cells.flat))
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return cells if "\0" in "".join(cells.flat) else cells.astype(str)  # which trims NULs
    is_plain = len(kinds) == 1 and issubclass(kinds.pop(), np.generic)
    return np.array(cells.tolist()) if is_plain else cells


def factorize(column: Any, name: str = "y", allow_missing: bool = False) -> tuple[Codes, Array]:
    """Return the codes of one column of labels, and its classes in their own dtype.

    A missing label raises, or with `allow_missing` has the code -1.
    """
    found = _by_library(column)
    if found is None:
        values = np.asarray(column)
        if values.ndim != 1:
            raise _not_single_values(name)
        if values.dtype.kind in "biu" and (found := _by_table(values)) is not None:
            return found  # sorted, and integers can be neither missing nor unfit
        found = _by_hashing(values, name) if values.dtype.kind in "OT" else _by_value(values)
    codes, distinct = found
    absent = _absent(distinct)
    if absent.any() or (isinstance(codes, np.ndarray) and codes.min(initial=0) < 0):
        if not allow_missing:
            row = first_row(codes, absent, missing=True)
            raise ValueError(
                f"Input {name} contains NaN: a missing label at row {row}. Drop such rows."
            )
        codes = recode(codes, np.append(np.where(absent, -1, np.cumsum(~absent) - 1), -1))
        distinct = distinct[~absent]
    distinct = _checked(distinct, codes, name)
    try:
        ranking = np.argsort(distinct, kind="stable")
    except TypeError:
        raise ValueError(
            f"Unknown label type: {name} holds {family(distinct[0])} objects, which cannot be "
            "sorted. Give integers or strings as labels."
        ) from None
    if (ranking != np.arange(len(ranking))).any():
        codes = recode(codes, np.append(np.argsort(ranking), -1))
    return codes.astype(CODE, copy=False), distinct[ranking]


def discrete(codes: Codes, distinct: Array, name: str = "y") -> tuple[Codes, Array]:
    """Return factorized labels, unless a fraction shows them to be no classifier's."""
    if distinct.dtype.kind == "f":
        fractions = distinct != np.trunc(distinct)
    elif distinct.dtype == object and families(distinct[:1]) == {"numbers"}:
        fractions = distinct % 1 != 0
    else:
        return codes, distinct
    if fractions.any():
        raise ValueError(
            f"Unknown label type: continuous. {name} has a fraction at row "
            f"{first_row(codes, fractions)}. Labels are integers or strings; for a continuous "
            "target, use a regressor."
        )
    return codes, distinct


def _by_library(column: Any) -> tuple[Codes, Array] | None:
    """Return codes and distinct labels in any order, if the column's device or library can."""
    if isinstance(column, np.ndarray):
        return None
    if (view := numbers_on_device(column)) is not None:
        return factorize_on_device(view)
    return library_of(type(column)).factorize(column)


def first_row(codes: Codes, chosen: Array, missing: bool = False) -> int:
    """Return the first row whose class is among the `chosen`, or whose label is `missing`."""
    return int(np.append(chosen, missing)[np.asarray(codes)].argmax())


def side_by_side(columns: list[Codes]) -> Codes:
    """Return columns of codes as a matrix in F order, on a device if any of them is."""
    if any(isinstance(column, MLArray) for column in columns):
        return stack_arrays(columns).T  # type: ignore[arg-type]
    return np.array(columns).T


def recode(codes: Codes, table: Array) -> Codes:
    """Return ``table[codes]``, for codes that are in range or are -1."""
    if isinstance(codes, MLArray):
        return MLArray(table.astype(CODE), device=codes.device)[codes]
    result, table = np.empty(len(codes), CODE), table.astype(CODE)
    _for_runs(codes, lambda run: table.take(codes[run], out=result[run], mode="wrap"))
    return result


def _for_runs(values: Array, work: Callable[[slice], object]) -> None:
    def work_through(share: Iterator[slice]) -> bool:
        for run in share:
            work(run)
        return True

    if len(values) <= _RUN:
        work(slice(None))
    else:
        runs = [slice(start, start + _RUN) for start in range(0, len(values), _RUN)]
        share_out(work_through, runs, values.nbytes)


def _by_value(values: Array) -> tuple[Array, Array]:
    if len(values) > 4 * _SAMPLE and (found := _by_search(values)) is not None:
        return found
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, distinct


def _by_table(labels: Array) -> tuple[Array, Array] | None:
    """Look integers up in a table over their range. None if that is too wide to repay it."""
    if not len(labels):
        return None
    values = labels.astype(np.uint8) if labels.dtype == bool else labels
    low, high = int(np.minimum.reduce(values)), int(np.maximum.reduce(values))
    limit = min(TABLE_LIMIT, 16 * len(values) + _SAMPLE, 1 << (8 * values.itemsize - 1))
    if high - low >= limit:
        return None
    low = 0 if low >= 0 and high < limit else low  # which spares a subtraction
    present = np.zeros(high - low + 1, bool)

    def offsets(run: slice) -> Array:
        return (values[run] - low if low else values[run]).astype(np.intp, copy=False)

    _for_runs(values, lambda run: present.__setitem__(offsets(run), True))
    (places,) = present.nonzero()
    table, codes = np.empty(len(present), CODE), np.empty(len(values), CODE)
    table[places] = np.arange(len(places), dtype=CODE)
    _for_runs(values, lambda run: table.take(offsets(run), out=codes[run], mode="wrap"))
    distinct = places.astype(values.dtype) + low
    return codes, distinct.view(bool) if labels.dtype == bool else distinct


def _by_search(values: Array) -> tuple[Array, Array] | None:
    """Look labels up among a sample's, which spares sorting them all. None if that finds few."""
    known = np.unique(values[:: len(values) // _SAMPLE])
    if len(known) > _SAMPLE // 4:
        return None
    codes, strays = np.empty(len(values), CODE), np.empty(len(values), bool)

    def look_up(run: slice) -> None:
        codes[run] = places = known.searchsorted(values[run])
        strays[run] = known.take(places, mode="clip") != values[run]

    _for_runs(values, look_up)
    rare, rare_codes = np.unique(values[strays], return_inverse=True)
    codes[strays] = rare_codes + len(known)
    return codes, np.concatenate([known, rare])


def _by_hashing(values: Array, name: str) -> tuple[Array, Array]:
    table = _Numbering()
    codes = np.empty(len(values), CODE)
    try:
        for start in range(0, len(values), _SAMPLE):
            items = values[start : start + _SAMPLE].tolist()
            found = itemgetter(*items)(table) if len(items) > 1 else [table[items[0]]]
            # Bytes are by far the quickest way from Python integers to an array.
            few = len(table) <= 256
            codes[start : start + _SAMPLE] = np.frombuffer(bytes(found), "u1") if few else found
    except TypeError:
        raise _not_single_values(name) from None
    if any(map(is_array_type, set(map(type, table)))):  # equal tensors hash apart
        raise _not_single_values(name)
    distinct = np.fromiter(table, object, len(table))
    return codes, distinct if _absent(distinct).any() else distinct.astype(values.dtype)


def _not_single_values(name: str) -> ValueError:
    return ValueError(
        f"Unknown label type: {name} holds lists, arrays or other unhashable objects. Give one "
        "label per row, or for several outputs a matrix."
    )


class _Numbering(dict[Any, int]):
    def __missing__(self, label: Any) -> int:
        self[label] = number = len(self)
        return number


def _absent(distinct: Array) -> Array:
    if distinct.dtype != object:
        return np.asarray(distinct != distinct)
    if is_text(distinct):
        return np.zeros(len(distinct), bool)
    gaps = gap_types()
    return np.array([type(label) in gaps or label != label for label in distinct], bool)


def is_text(labels: Array) -> bool:
    """Say whether flat `labels` are all Python's plain strings, which need no further check."""
    return labels.dtype == object and set(map(type, labels.tolist())) == {str}


def _checked(distinct: Array, codes: Codes, name: str) -> Array:
    """Refuse what cannot be classes, and give Python numbers a numeric dtype."""
    if is_text(distinct):
        return distinct
    distinct = narrowed(distinct)
    if distinct.dtype == object and len(kinds := families(distinct)) > 1:
        raise ValueError(
            f"Unknown label type: {name} mixes {' and '.join(sorted(kinds))}. Give them one type."
        )
    if distinct.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}. Labels are integers or strings.")
    if distinct.dtype.kind == "f" and (infinite := np.isinf(distinct)).any():
        row = first_row(codes, infinite)
        raise ValueError(f"Input {name} contains infinity at row {row}. Drop such rows.")
    return distinct if distinct.dtype.isnative else distinct.astype(distinct.dtype.newbyteorder())


def narrowed(objects: Array) -> Array:
    """Give Python numbers a dtype that keeps them apart, and return any other labels as is."""
    if objects.dtype != object or families(objects) != {"numbers"}:
        return objects
    labels = objects.tolist()
    values = np.array(labels)
    if values.dtype.kind in "biuc":
        return values
    if all(isinstance(label, numbers.Integral) for label in labels):  # too far apart for one dtype
        return np.array(labels, object)
    floats = np.array(labels, float)
    if floats.tolist() == labels or not np.isfinite(floats).all():
        return floats
    return np.array([label if label % 1 else int(label) for label in labels], object)


def families(labels: Iterable[object]) -> set[str]:
    return {family(label) for label in {type(label): label for label in labels}.values()}


def family(label: object) -> str:
    """Name the kind of a label. Labels of different kinds are never equal."""
    if isinstance(label, str):
        return "strings"
    if isinstance(label, date):
        return "dates"
    return "numbers" if isinstance(label, numbers.Number | np.bool_) else type(label).__name__
