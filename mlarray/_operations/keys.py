"""Reading a key, and reducing it to integer arrays over the leading axes of a view."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlarray._backends.base import Backend, Native
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._core.layout import Shape
from mlarray._interop.ingest import read
from mlarray._interop.registry import is_array
from mlarray._memory.view import View, on_device, own_view
from mlarray._operations.arguments import without_missing
from mlarray._operations.copying import broadcast, fit_shape

_BASIC = frozenset({int, slice, type(None), type(...)})
_LARGE_MASK = 1 << 16  # from here on, a mask is quicker to upload than to search on the host


def parse(key: Any, backend: Backend) -> tuple[tuple[Any, ...], list[View]]:
    """Return the key as a tuple with its arrays as Views, and those Views.

    An array that is on the host stays there, where it can be checked without a wait.
    """
    items = key if isinstance(key, tuple) else (key,)
    if _BASIC.issuperset(map(type, items)):
        return items, []
    items = tuple([_parse_item(item, backend) for item in items])
    return items, [item for item in items if isinstance(item, View)]


def _parse_item(item: Any, backend: Backend) -> Any:
    if type(item) in _BASIC:
        return item
    is_flag = isinstance(item, bool | np.bool_)
    if not is_flag and hasattr(item, "__index__") and not hasattr(item, "__len__"):
        return operator.index(item)
    index = as_index(item)
    if index.backend is backend or index.backend.is_host:
        return index
    return _wrapless(convert(index, backend=backend))


def as_index(item: Any) -> View:
    """Return a list or an array as integer or boolean indices, where it lies."""
    try:
        index = without_missing(read(item))
    except (TypeError, OverflowError) as error:
        raise IndexError(f"This {type(item).__name__} is not a valid index. {error}") from None
    if not index.array.size and not is_array(item):  # an empty list
        return convert(index, np.intp)
    if index.array.dtype.kind not in "biu":
        raise IndexError(f"Index arrays must be integer or boolean, not {index.array.dtype}.")
    return _wrapless(index)


def _wrapless(index: View) -> View:
    """Keep NumPy from wrapping the largest unsigned indices to negative ones."""
    if index.array.dtype != np.uint64 or not index.backend.is_host:
        return index
    try:
        return convert(index, np.intp)
    except ValueError:
        raise IndexError("An index is out of bounds: it is 2**63 or more.") from None


def natives(key: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([item.array if isinstance(item, View) else item for item in key])


def sliced(view: View, key: tuple[Any, ...]) -> View:
    """Apply a basic key, keeping a single element as a 0-d view."""
    return view.sliced(key if ... in key else (*key, ...))


def value_range(view: View) -> tuple[int, int]:
    """Return the least and the greatest of some integers, with one wait."""
    backend = view.backend
    if backend.is_host:
        return int(view.array.min()), int(view.array.max())
    view = convert(view, order="A")  # CuPy reduces any other layout a hundred times slower
    with on_device(backend, view):
        ends = own_view(backend.library.stack([view.array.min(), view.array.max()]), backend)
    low, high = convert(ends, backend=HOST).array.tolist()
    return low, high


def check_bounds(index: View, length: int, axis: int) -> None:
    """Raise NumPy's error for the first index that is out of range, in a pass of its own."""
    if not index.array.size:
        return
    low, high = value_range(index)
    if low < -length or high >= length:
        values: NDArray[Any] = convert(index, backend=HOST).array.reshape(-1)
        first = values[((values < -length) | (values >= length)).argmax()]
        raise IndexError(f"index {first} is out of bounds for axis {axis} with size {length}")


class Arrangement(NamedTuple):
    """A key with its integers and slices applied, and the axes that its arrays index put first."""

    base: View
    arrays: list[tuple[View, int]]
    """Each index or mask, with the caller's number for its first axis."""
    place: int
    """Where NumPy puts the indices' axes in the result."""


def arrange(view: View, key: Sequence[Any]) -> Arrangement:
    shape = view.array.shape
    if len(key) == 1 and shape and not _is_mask(key[0]):
        return Arrangement(view, [(key[0], 0)], 0)
    spare = len(shape) - sum(map(_axes_taken, key))
    if spare < 0 or sum(item is ... for item in key) > 1:
        raise IndexError(f"The key has too many indices or ellipses for shape {shape}.")
    basic: list[Any] = []
    indexed: list[int] = []  # axes of the view that `basic` makes
    others: list[int] = []
    positions: list[int] = []  # in the key, of its arrays and integers
    arrays, axis, place = [], 0, 0
    for position, item in enumerate(key):
        taken = spare if item is ... else _axes_taken(item)
        made = len(indexed) + len(others)
        if isinstance(item, View | int):
            place = place if positions else made
            positions.append(position)
        if isinstance(item, View):
            arrays.append((_fitted_mask(item, shape[axis:]) if _is_mask(item) else item, axis))
            basic += [slice(None)] * taken or [None]
            indexed += range(made, made + (taken or 1))
        elif item is ...:
            basic += [slice(None)] * spare
            others += range(made, made + spare)
        else:
            basic.append(item)
            others += [] if isinstance(item, int) else [made]
        axis += taken
    base = sliced(view, tuple(basic))
    if indexed[-1] >= len(indexed):
        others += range(len(indexed) + len(others), base.array.ndim)
        base = base.derive(base.array.transpose((*indexed, *others)))
    adjacent = positions[-1] - positions[0] == len(positions) - 1
    return Arrangement(base, arrays, place if adjacent else 0)


def _is_mask(item: View) -> bool:
    return bool(item.array.dtype.kind == "b")


def _axes_taken(item: Any) -> int:
    if isinstance(item, View) and _is_mask(item):
        return int(item.array.ndim)
    return 0 if item is None or item is ... else 1


def _fitted_mask(mask: View, lengths: Shape) -> View:
    """Return a mask for axes of `lengths`. A 0-d one indexes a new axis."""
    shape = mask.array.shape
    if any(n not in (0, length) for n, length in zip(shape, lengths)):  # NumPy allows 0
        raise IndexError(
            f"A boolean index of shape {shape} does not match the axes that it indexes, "
            f"of shape {lengths[: len(shape)]}."
        )
    return mask if shape else mask.sliced(None)


class Selection(NamedTuple):
    """Integer arrays over the leading axes of `base`, on its device."""

    base: View
    indices: Sequence[View]
    """Broadcast to `lead`, or to one element if that is 0-d."""
    lead: Shape
    place: int
    """Where NumPy puts the `lead` axes in the result."""
    unchecked: Sequence[tuple[View, int, int]]
    """The indices that may be out of range, each with its axis's length and number."""

    @property
    def shape(self) -> Shape:
        rest: Shape = self.base.array.shape[len(self.indices) :]
        return rest[: self.place] + self.lead + rest[self.place :]

    def lead_first(self, array: Native) -> Native:
        """View an array of the selection's `shape` as the kernels take it."""
        place, end = self.place, self.place + len(self.lead)
        if not self.lead:
            return array[None]
        if not place:
            return array
        return array.transpose((*range(place, end), *range(place), *range(end, array.ndim)))

    def check(self) -> None:
        """Raise for a bad index, once a kernel has met one or where it has no work."""
        for index, length, axis in self.unchecked:
            check_bounds(index, length, axis)


def resolve(view: View, key: Sequence[Any]) -> Selection:
    """Reduce a parsed key that has arrays, for an array on a device."""
    backend = view.backend
    base, arrays, place = arrange(view, key)
    if len(arrays) == 1 and _is_mask(mask := arrays[0][0]) and mask.array.ndim > 1:
        base, mask = _with_flat_mask(base, mask)
        arrays = [(mask, 0)]
    indices: list[View] = []
    given = []
    for item, axis in arrays:
        if _is_mask(item):
            indices += _nonzero(item, backend)
        else:
            given.append((item, base.array.shape[len(indices)], axis))
            indices.append(item)
    shapes = [index.array.shape for index in indices]
    try:
        lead = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes[0]
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(f"Index arrays of shapes {listed} do not broadcast together.") from None
    unchecked = []
    for index, length, axis in given:
        if 0 in lead and index.array.ndim:  # NumPy checks only the indices that it uses
            continue
        if index.backend.is_host:
            check_bounds(index, length, axis)
        else:
            unchecked.append((index, length, axis))
    indices = [stretched(convert(index, backend=backend), lead or (1,)) for index in indices]
    return Selection(base, indices, lead, place, unchecked)


def stretched(view: View, shape: Shape) -> View:
    """Broadcast `view` to `shape`, or raise ValueError."""
    found = view.array.shape
    return view if found == shape else broadcast(view, fit_shape(found, shape), shape)


def _with_flat_mask(base: View, mask: View) -> tuple[View, View]:
    """Join the axes of a mask where that needs no copy, so that one list of indices will do."""
    if not (mask.array.size and base.array.flags.c_contiguous and mask.array.flags.c_contiguous):
        return base, mask
    shape = math.prod(mask.array.shape), *base.array.shape[mask.array.ndim :]
    return base.derive(base.array.reshape(shape)), mask.derive(mask.array.reshape(-1))


def _nonzero(mask: View, backend: Backend) -> list[View]:
    if mask.array.size >= _LARGE_MASK:
        mask = convert(mask, backend=backend)
    home = mask.backend
    with on_device(home, mask):
        return [own_view(index, home) for index in home.library.nonzero(mask.array)]
