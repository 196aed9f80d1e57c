"""Finding X, y and the weights among the columns of each chunk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from operator import index
from typing import Any

from mlarray._interop.registry import library_of
from mlarray._interop.row_labels import check_row_labels


def is_name(value: object) -> bool:
    return isinstance(value, str | Integral)


def names_of(data: object) -> list[Any] | None:
    names = library_of(type(data)).columns(data)
    return None if names is None else list(names)


class Selection:
    """The columns that the caller chose, as the first chunk has them.

    Parameters
    ----------
    columns : sequence or None
        Those of X. By default, all that are not in `others`.
    others : sequence
        The names of the columns that are y or the weights.
    """

    features: list[Any] | None = None
    """The names of X's columns."""
    positions: list[int] | None = None
    """The chosen columns of data that has no names."""
    needed: list[Any] | None = None
    """The names of the columns to read, unless that is all of them."""

    def __init__(
        self, sample: object, columns: Sequence[object] | None, others: Sequence[object]
    ) -> None:
        if isinstance(columns, str):
            raise TypeError("columns takes a sequence of names. Put a single name in a list.")
        self._names, self._others = names_of(sample), others
        self._takes_all = columns is None
        if self._names is not None:
            rest = (name for name in self._names if name not in others)
            self.features = list(rest if columns is None else columns)
            if columns is not None or others:
                if not self.features:
                    raise ValueError("No column is left for the features. Name at least one.")
                self.needed = list(dict.fromkeys([*self.features, *others]))
        elif others or (columns is not None and not all(isinstance(c, Integral) for c in columns)):
            raise ValueError(
                "The data has no column names. Give columns as positions, and y and "
                "sample_weight as arrays."
            )
        elif columns is not None:
            self.positions = [index(column) for column in columns]  # type: ignore[arg-type]

    def split(self, chunk: Any) -> list[Any]:
        """Return X, and then each of the other columns, without copying them."""
        names = names_of(chunk)
        if self.needed is None and names == self._names:
            return [chunk]
        if names is None or self.features is None or self._has_extra(names):
            raise ValueError("The columns differ from those of the first rows. Pass columns=.")
        counts = Counter(names)
        for name in self.needed or self.features:
            if counts[name] != 1:
                found = "several columns" if counts[name] else "no column"
                raise ValueError(f"The data has {found} named {name!r}.")
        if len(set(self.features)) < len(self.features):
            raise ValueError("columns names a column twice. Name each once.")
        if library_of(
            type(chunk)
        ).needs_device:  # a dict of its columns would be joined on the host
            return [chunk[self.features], *[chunk[name] for name in self._others]]
        columns = dict(zip(names, _columns_of(chunk, names)))
        if isinstance(chunk, Mapping):
            check_row_labels((f"column {name!r}", columns[name]) for name in self.needed or ())
        features = {name: columns[name] for name in self.features}
        return [features, *[columns[name] for name in self._others]]

    def _has_extra(self, names: list[Any]) -> bool:
        return self._takes_all and not set(names) <= set(self._names or ())


def _columns_of(chunk: Any, names: list[Any]) -> list[Any]:
    """Split a frame, a matrix with named columns, or records."""
    library = library_of(type(chunk))
    if not library.is_frame and getattr(chunk, "ndim", 1) == 2:
        return [chunk[:, place] for place in range(len(names))]
    return library.split(chunk) or [chunk[name] for name in names]
