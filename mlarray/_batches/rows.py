"""Rows of one input (X, y or the weights), and how each kind becomes batches."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import Source, convert
from mlarray._convert.faults import BadValueError
from mlarray._core.dtypes import DType, DTypeRequest
from mlarray._core.layout import Order, Shape, nearest_order
from mlarray._core.rules import rules_for
from mlarray._interop.ingest import convert_input, place, read, shape_of
from mlarray._interop.registry import library_of
from mlarray._memory.view import View, host_view
from mlarray._namespace.manipulation import concat
from mlarray._sparse.canonical import prepare
from mlarray._sparse.matrix import (
    SparseMLArray,
    ingest_sparse,
    place_sparse,
    read_sparse,
    wrap_sparse,
)
from mlarray._sparse.parts import Parts, compute_sparse

Indices: TypeAlias = NDArray[np.integer[Any]]
Batch: TypeAlias = MLArray | SparseMLArray | NDArray[Any]


class Target(NamedTuple):
    """What all batches of one input are converted to."""

    name: str
    request: DTypeRequest
    """The caller's ``dtype=``, which decides whether integers may round."""
    dtype: DType
    order: Order | Literal["A"] | None
    backend: Backend
    positions: Sequence[int] | None = None
    """The columns to keep of data that has no names."""


class Rows(ABC):
    """Rows that have been recognised where they lie."""

    shape: Shape
    dtype: DType

    @property
    def row_size(self) -> int:
        """The values that a row stores, on average."""
        return math.prod(self.shape[1:])

    def home(self) -> Backend:
        """Return where the batches go when no device is named."""
        return HOST

    @abstractmethod
    def window(self, start: int, stop: int) -> Self:
        """Return consecutive rows, without copying them."""

    @abstractmethod
    def take(self, indices: Indices) -> Self:
        """Return a copy of some rows."""

    def selected(self, positions: Sequence[int]) -> Self:
        """Return a copy of some columns."""
        raise NotImplementedError

    @abstractmethod
    def cast(self, target: Target) -> Self:
        """Return the rows in the target's dtype, ready to be joined to others."""

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the results of `cast`, one after the other."""

    @abstractmethod
    def batches(self, target: Target, size: int) -> Iterable[Batch]:
        """Convert all the rows now, and return views of `size` rows that are made as they go."""


class DenseRows(Rows):
    def __init__(self, data: Any, source: Source, request: DTypeRequest = None) -> None:
        self.data, self.source, self._request = data, source, request
        self.shape = shape_of(source)
        self.dtype = source.array.dtype if isinstance(source, View) else source.dtype
        if not self.shape:
            raise ValueError("A single value has no rows to batch. Pass an array or a frame.")

    def home(self) -> Backend:
        return place(self.data, self.source)

    def window(self, start: int, stop: int) -> Self:
        source, rows = self.source, slice(start, stop)
        if isinstance(source, View):
            return type(self)(self.data, source.sliced(rows), self._request)
        region = (rows, *[slice(None)] * (len(self.shape) - 1))
        return type(self)(self.data, source[region], self._request)

    def take(self, indices: Indices) -> Self:
        """As `Rows.take`. Of a frame it takes from the whole, so not from a window."""
        if isinstance(self.source, View):
            return type(self)(self.data, wrap(self.source)[indices]._view)
        part = _take(self.data, indices)
        return type(self)(part, read(part, self._request), self._request)

    def selected(self, positions: Sequence[int]) -> Self:
        view = self.source if isinstance(self.source, View) else convert(self.source)
        return type(self)(None, wrap(view)[:, list(positions)]._view)

    def cast(self, target: Target) -> Self:
        source = self.source
        is_on_host = not isinstance(source, View) or source.backend.is_host
        backend = HOST if is_on_host else target.backend  # one upload for the whole block
        return type(self)(None, self._convert(source, target._replace(backend=backend), None))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        views = [convert(part.source) for part in parts]
        backend = next((view.backend for view in views if not view.backend.is_host), HOST)
        return cls(None, concat([wrap(convert(view, backend=backend)) for view in views])._view)

    def batches(self, target: Target, size: int) -> Iterable[MLArray]:
        length, order = self.shape[0], target.order
        if length <= size:
            return [wrap(self._convert(self.source, target, order), order)]
        whole = length - length % size
        tiles = self.window(0, whole)._tiles(target, size)
        rest = self.window(whole, length).batches(target, size) if whole < length else ()
        return chain(map(wrap, _each(tiles), repeat(order)), rest)

    def _tiles(self, target: Target, size: int) -> View:
        """Return the converted rows with a new first axis, along which each batch has its order."""
        source, order = self.source, target.order
        if not isinstance(source, View):
            order = "F" if order == "F" else "C"
            source = self._convert(source, target, order)
        elif order == "A" or (
            order is None and (self.dtype != target.dtype or source.backend is not target.backend)
        ):
            order = nearest_order(self.shape, source.array.strides)
        tiles = source.follow(_split_rows, size)
        if order != "F":
            return self._convert(tiles, target, order)
        return self._convert(tiles.follow(_turn_each), target, "C").follow(_turn_each)

    def _convert(self, source: Source, target: Target, order: str | None) -> View:
        rules = rules_for(target.request)
        return convert_input(
            self.data, source, target.dtype, order, target.backend, None, rules, target.name
        )


class SparseRows(Rows):
    def __init__(self, parts: Parts, data: object = None) -> None:
        """Take checked CSR, and the object that it was read from."""
        self._data = data
        self.parts, self.shape, self.dtype = parts, parts.shape, parts.data.array.dtype

    @classmethod
    def of(cls, data: object) -> Self:
        source = read_sparse(data)
        home = source.parts.backend
        return cls(ingest_sparse(data, "csr", None, home, None, source=source), data)

    def home(self) -> Backend:
        return place_sparse(self._data, self.parts)

    @property
    def row_size(self) -> int:
        return int(self.parts.data.array.size) // max(self.shape[0], 1) + 1

    def window(self, start: int, stop: int) -> Self:
        indptr = wrap(self.parts.second)
        return type(self)(_rows_of(self.parts, start, stop, int(indptr[start]), int(indptr[stop])))

    def take(self, indices: Indices) -> Self:
        chosen = convert(host_view(indices), backend=self.parts.backend)
        return type(self)(compute_sparse(operator.getitem, self.parts, chosen))

    def selected(self, positions: Sequence[int]) -> Self:
        return type(self)(wrap_sparse(self.parts).T[list(positions)].T._parts)

    def cast(self, target: Target) -> Self:
        return type(self)(self._convert(target))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        matrices = [wrap_sparse(part.parts) for part in parts]
        ends = np.cumsum([matrix.nnz for matrix in matrices]).tolist()
        indptr = [matrices[0].indptr]
        indptr += [matrix.indptr[1:] + start for matrix, start in zip(matrices[1:], ends)]
        arrays = [matrix.data for matrix in matrices], [matrix.indices for matrix in matrices]
        shape = sum(matrix.shape[0] for matrix in matrices), matrices[0].shape[1]
        return cls(Parts("csr", shape, *[concat(each)._view for each in (*arrays, indptr)]))

    def batches(self, target: Target, size: int) -> Iterable[SparseMLArray]:
        parts, length = self._convert(target), self.shape[0]
        rows = [*range(0, length, size), length]
        entries = [*wrap(self.parts.second)[:length:size].tolist(), parts.data.array.size]
        return map(wrap_sparse, map(_rows_of, repeat(parts), rows, rows[1:], entries, entries[1:]))

    def _convert(self, target: Target) -> Parts:
        try:
            rules = rules_for(target.request)
            return prepare(self.parts, None, target.dtype, target.backend, None, rules)
        except BadValueError as error:
            error.name = target.name
            raise


class LabelRows(Rows):
    """Labels that are not numbers, which stay in NumPy for the estimator to encode."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    @classmethod
    def of(cls, data: Any) -> Self:
        if hasattr(data, "to_pylist"):  # Arrow, whose dictionaries lose their nulls in NumPy
            data = data.to_pylist()
        elif isinstance(data, np.ma.MaskedArray):
            data = data.tolist()
        return cls(np.array(data, object) if isinstance(data, list | tuple) else np.asarray(data))

    def window(self, start: int, stop: int) -> Self:
        return type(self)(self.values[start:stop])

    def take(self, indices: Indices) -> Self:
        return type(self)(self.values[indices])

    def cast(self, target: Target) -> Self:
        return self

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.values for part in parts]))

    def batches(self, target: Target, size: int) -> Iterable[NDArray[Any]]:
        return (self.values[start : start + size] for start in range(0, self.shape[0], size))


def _take(data: Any, indices: Indices) -> Any:
    """Have the library of a frame, or of masked values, copy some of its rows."""
    if isinstance(data, Mapping):
        return {name: _take(column, indices) for name, column in data.items()}
    if isinstance(data, Sequence):
        return [data[index] for index in indices.tolist()]
    if library_of(type(data)).is_frame and hasattr(data, "take"):
        return data.take(indices)
    return data[indices]


def _split_rows(array: NDArray[Any], size: int) -> NDArray[Any]:
    return array.reshape(len(array) // size, size, *array.shape[1:])


def _turn_each(tiles: NDArray[Any]) -> NDArray[Any]:
    return tiles.transpose(0, *range(tiles.ndim - 1, 0, -1))


def _each(tiles: View) -> Iterator[View]:
    """Yield the views along the first axis."""
    if tiles.backend.is_host:
        return map(tiles.derive, tiles.array)
    return map(tiles.sliced, range(len(tiles.array)))


def _rows_of(parts: Parts, start: int, stop: int, first_entry: int, end_entry: int) -> Parts:
    """Return rows of a CSR matrix, which share its values and indices."""
    entries = slice(first_entry, end_entry)
    indptr = wrap(parts.second)[start : stop + 1] - first_entry
    views = parts.data.sliced(entries), parts.first.sliced(entries), indptr._view
    return Parts("csr", (stop - start, parts.shape[1]), *views)
