"""The one rule for walking nests: lists, tuples and dicts, of any subclass and depth."""

import copy
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any, NoReturn

import numpy as np

from mlarray._interop.registry import is_array
from mlarray._sparse.matrix import is_sparse

NESTS = (list, tuple, dict)
SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None)})

_LONG = 64  # items


def is_nest(value: object) -> bool:
    # SciPy's DOK matrix is a dict.
    return type(value) in NESTS or (isinstance(value, NESTS) and not is_sparse(value))


def items_of(nest: Any) -> Collection[Any]:
    return nest.values() if isinstance(nest, dict) else nest


def is_flat(nest: Any) -> bool:
    """Say whether a nest holds only Python's scalars. This is far quicker than walking it."""
    return SCALARS.issuperset(map(type, items_of(nest)))


def leaves(value: Any) -> Iterator[Any]:
    """Yield all that may be an array: a nest's items at any depth, or any other value itself."""
    pending, seen = [value], set()
    while pending:
        if not is_nest(item := pending.pop()):
            yield item
        elif id(item) not in seen and not is_flat(item):
            seen.add(id(item))
            pending.extend(items_of(item))


def likely_leaves(nest: Any, depth: int = 4) -> Iterator[Any]:
    """As `leaves`, for a search that runs at every call and must not read a whole vocabulary.

    It goes `depth` levels down, and skips a long nest that has no array at either end.
    """
    items: Any = items_of(nest)
    is_long = len(items) > _LONG
    sample = (next(iter(items)), next(reversed(items))) if is_long else items
    if SCALARS.issuperset(map(type, sample)):
        return
    if is_long and not any(map(has_memory, likely_leaves(sample, depth))):
        return
    for item in items:
        if not is_nest(item):
            yield item
        elif depth > 1:
            yield from likely_leaves(item, depth - 1)


def has_memory(value: object) -> bool:
    """Say whether `value` is an array, a frame or a sparse matrix, and not a scalar."""
    return not isinstance(value, np.generic) and (is_array(value) or is_sparse(value))


def map_leaves(
    change: Callable[[Any], Any],
    value: Any,
    rebuild: Callable[[Any, list[Any] | None], Any],
    parents: tuple[int, ...] = (),
) -> Any:
    """Return `value` with `change` applied to each leaf, and each nest put together by `rebuild`.

    That gets the nest and its new items, or None if none of them changed.
    `parents` are the nests that are being walked, since one may hold itself.
    """
    if not is_nest(value):
        return change(value)
    if id(value) in parents:
        return value
    if is_flat(value):
        return rebuild(value, None)
    parents += (id(value),)
    items = [map_leaves(change, item, rebuild, parents) for item in items_of(value)]
    return rebuild(value, None if all(map(operator.is_, items, items_of(value))) else items)


def refilled(nest: Any, items: list[Any] | None) -> Any:
    """Return a nest with the class, keys and attributes of `nest`, and these `items`."""
    if items is None:
        return nest if isinstance(nest, tuple) else copy.copy(nest)
    if isinstance(nest, tuple):
        if type(nest) is tuple or hasattr(nest, "n_sequence_fields"):  # a record written in C
            return type(nest)(items)
        record = tuple.__new__(type(nest), items)  # its own constructor may take anything
        getattr(record, "__dict__", {}).update(getattr(nest, "__dict__", {}))
        return record
    result = copy.copy(nest)
    for key, item in zip(nest if isinstance(nest, dict) else range(len(nest)), items):
        result[key] = item
    return result


def refilled_if_changed(nest: Any, items: list[Any] | None) -> Any:
    return nest if items is None else refilled(nest, items)


def refilled_read_only(nest: Any, items: list[Any] | None) -> Any:
    """Return an unchanged nest itself, and any other in a class whose items cannot be replaced."""
    if items is None:
        return nest
    if isinstance(nest, dict):
        return ReadOnlyDict(zip(nest, items))
    return tuple(items) if isinstance(nest, list) else refilled(nest, items)


class ReadOnlyDict(dict[Any, Any]):
    """A dict of fitted arrays, as others see it. Its copies are ordinary dicts."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            "This dict is a view of a fitted attribute, so the change would not reach the model. "
            "Edit a copy(), and assign it to the attribute."
        )

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __getattr__(self, name: str) -> Any:  # as scikit-learn's Bunch allows
        if name not in self:
            raise AttributeError(f"The dict has no attribute or key {name!r}.")
        return self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)
