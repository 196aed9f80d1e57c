"""A classifier's labels: integer codes on the device, and their classes on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlarray._array.array import MLArray
from mlarray._convert.cast import Array
from mlarray._estimator.context import arguments_of, state
from mlarray._estimator.encoding import is_per_column, places_in
from mlarray._estimator.factorize import (
    discrete,
    factorize,
    label_columns,
    narrowed,
    one_column,
    side_by_side,
)
from mlarray._interop.row_labels import check_row_labels
from mlarray._namespace.creation import as_mlarray
from mlarray._namespace.manipulation import stack
from mlarray._operations.keys import value_range


class Labels:
    """Predictions as codes into `classes`. `reflect` decodes them to the labels' own type.

    Parameters
    ----------
    codes : integer array
        One code per sample, or with several outputs one column for each.
    classes : array, or list of arrays
        Usually the estimator's ``classes_``.

    Examples
    --------
    >>> Labels([1, 0, 1], ["cat", "dog"]).decode().tolist()
    ['dog', 'cat', 'dog']
    """

    __module__ = "mlarray"
    __slots__ = ("classes", "codes")

    def __init__(self, codes: object, classes: Any) -> None:
        self.codes: MLArray = as_mlarray(codes)
        if self.codes.dtype.kind not in "biu":
            raise TypeError(f"codes must be integers or booleans, not {self.codes.dtype}.")
        if self.codes.dtype == bool:
            self.codes = self.codes.astype("uint8")
        several = is_per_column(classes)
        if several and self.codes.shape[1:] != (len(classes),):
            raise ValueError(
                f"There are classes for {len(classes)} outputs, but codes has shape "
                f"{self.codes.shape}. Give one column of codes for each."
            )
        self.classes: Array | list[Array]
        self.classes = list(map(_as_classes, classes)) if several else _as_classes(classes)

    def decode(self) -> NDArray[Any]:
        """Return the labels as a NumPy array."""
        codes = self.codes.to_output("numpy")
        if not isinstance(self.classes, list):
            return _look_up(self.classes, codes)
        columns = list(map(_look_up, self.classes, codes.T))
        kinds = {column.dtype.kind for column in columns}
        if len(kinds) > 1 and not kinds <= set("biuf"):  # NumPy would turn numbers into text
            columns = [column.astype(object) for column in columns]
        return np.column_stack(columns)

    def equals(self, y: object) -> MLArray:
        """Return whether each prediction equals the label in `y`, on the codes' device.

        A label that is not among the classes equals no prediction. Inside a reflected call, `y`
        may not have an argument's row labels in another order.
        """
        for argument in arguments_of(state.get()[0]):
            check_row_labels([("X", argument), ("y", y)])
        columns, _ = label_columns(y)
        known = self.classes if isinstance(self.classes, list) else [self.classes] * len(columns)
        found = (discrete(*factorize(column)) for column in columns)
        truth = side_by_side([places_in(own, *each, "y", -1) for each, own in zip(found, known)])
        if len(truth) != len(self.codes) or truth.size != self.codes.size:
            raise ValueError(f"y has shape {truth.shape}, but the predictions {self.codes.shape}.")
        if isinstance(truth, MLArray):
            truth = truth.to_device(self.codes.device)
        return self.codes == truth.reshape(self.codes.shape)

    def __repr__(self) -> str:
        return f"Labels(codes={self.codes!r}, classes={self.classes!r})"


def decode_on_device(labels: Labels) -> MLArray | None:
    """Return the labels where their codes lie; None if that device cannot hold the classes."""
    codes, several = labels.codes, isinstance(labels.classes, list)
    known = labels.classes if isinstance(labels.classes, list) else [labels.classes]
    if not all(classes.dtype in codes._view.backend.dtypes for classes in known):
        return None
    dtype, columns = np.result_type(*known), []
    for classes, own in zip(known, codes.T if several else [codes]):
        if own.size:
            check_codes(*value_range(own._view), len(classes))
        columns.append(MLArray(classes.astype(dtype, copy=False), device=codes.device)[own])
    return stack(columns, axis=1) if several else columns[0]


def _as_classes(classes: Any) -> Array:
    if type(classes) is np.ndarray and classes.ndim == 1:
        return classes
    return narrowed(np.asarray(one_column(classes, "classes")))


def check_codes(low: int, high: int, count: int) -> None:
    if low < 0 or high >= count:
        raise IndexError(f"Label code {low if low < 0 else high} names none of {count} classes.")


def _look_up(classes: Array, codes: Array) -> Array:
    if codes.size:
        check_codes(int(codes.min()), int(codes.max()), len(classes))
    return classes[codes]
