"""Refusing inputs whose rows would be paired by position against their labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mlarray._interop.library import library_of


def check_row_labels(inputs: Iterable[tuple[str, object]]) -> None:
    """Raise if two of the named inputs have the same row labels in another order.

    Inputs without labels are skipped, and those with other labels are paired by position.
    """
    earlier: list[tuple[str, Any]] = []
    for name, data in inputs:
        if (index := library_of(type(data)).index(data)) is None:
            continue
        for other_name, other in earlier:
            if _is_reordered(index, other):
                raise ValueError(
                    f"{other_name} and {name} have the same row labels in another order, but rows "
                    f"are paired by position. Align {name} with .reindex(...) or .loc[...], or "
                    "drop its labels with .to_numpy() to pair by position."
                )
        earlier[1:] = [(name, index)]  # the first and the latest: a dict may hold thousands


def _is_reordered(index: Any, other: Any) -> bool:
    if index is other or len(index) != len(other):
        return False
    if type(index) is type(other) and index.equals(other):
        return False
    index, other = (one.to_pandas() if hasattr(one, "to_pandas") else one for one in (index, other))
    if index.equals(other):
        return False
    if index.nlevels == other.nlevels == 1 and not other.isin(index[:1]).any():  # spares hashing
        return False
    codes = index.append(other).factorize(use_na_sentinel=False)[0].reshape(2, -1)
    return not np.array_equal(*codes) and np.array_equal(*np.sort(codes))
