"""The sparse container."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from mlarray._array.array import MLArray, wrap
from mlarray._array.buffer import Buffer, wrap_bytes
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._convert.faults import BadValueError
from mlarray._core.device import Device, DeviceLike, backend_of
from mlarray._core.dtypes import DType, DTypeRequest, parse
from mlarray._core.layout import Order, Shape, ShapeLike, check_order, parse_integers, parse_shape
from mlarray._core.rules import EXACT, rules_for
from mlarray._interop import output
from mlarray._interop.ingest import in_place, place
from mlarray._interop.library import SparseKind
from mlarray._interop.registry import array_library, native_library
from mlarray._memory.view import View
from mlarray._namespace.creation import arange
from mlarray._operations import serialization
from mlarray._operations.arguments import SCALARS
from mlarray._operations.dispatch import same_backend
from mlarray._sparse import arithmetic, foreign
from mlarray._sparse.canonical import held_dtype, prepare
from mlarray._sparse.frames import is_sparse_frame, read_frame
from mlarray._sparse.parts import (
    FORMATS,
    Format,
    Parts,
    compute_dense,
    compute_sparse,
    parse_format,
)


class SparseMLArray:
    """A CSR, CSC or COO matrix made of MLArrays, with checked, sorted and distinct indices.

    Memory is shared where it can be. Duplicates are summed on a copy, and the source never
    changes.

    Parameters
    ----------
    data : sparse matrix
        From SciPy, cupyx, torch or pydata/sparse; a pandas frame whose columns are all sparse
        with fill value 0; or a SparseMLArray.
    format : {"csr", "csc", "coo"}, optional
        By default the data's own, and CSR for any other.
    dtype, device, copy
        As for `MLArray`. If no device is named and the default has no sparse support, the matrix
        is on the host.

    Examples
    --------
    >>> import scipy.sparse
    >>> matrix = SparseMLArray(scipy.sparse.csr_array([[0.0, 2.0], [3.0, 0.0]]), device="cpu")
    >>> (matrix @ [1.0, 10.0]).tolist()
    [20.0, 3.0]
    """

    __module__ = "mlarray"
    __slots__ = ("__weakref__", "_parts")
    __array_ufunc__ = None  # so that ``dense @ sparse`` comes to us

    ndim = 2

    def __init__(
        self,
        data: object,
        *,
        format: Format | None = None,
        dtype: DTypeRequest = None,
        device: DeviceLike | None = None,
        copy: bool | None = None,
    ) -> None:
        backend = None if device is None else backend_of(device)
        self._parts = ingest_sparse(data, format, dtype, backend, copy)

    @classmethod
    def from_parts(
        cls, format: Format, shape: ShapeLike, data: object, first: object, second: object
    ) -> SparseMLArray:
        """Make a matrix from `data` with `indices` and `indptr`, or in COO with rows and columns.

        It goes where ``MLArray(data)`` would, or to the host if that has no sparse support.
        """
        format = parse_format(format)
        parts = Parts(format, _parse_lengths(shape), *map(in_place, (data, first, second)))
        return wrap_sparse(prepare(parts, None, None, place_sparse(data, parts), None))

    @property
    def format(self) -> Format:
        """``"csr"``, ``"csc"`` or ``"coo"``."""
        return self._parts.format

    @property
    def shape(self) -> Shape:
        """The numbers of rows and columns."""
        return self._parts.shape

    @property
    def dtype(self) -> DType:
        """The values' dtype."""
        return self._parts.data.array.dtype  # type: ignore[no-any-return]

    @property
    def device(self) -> Device:
        """Where all three arrays are."""
        return self._backend.device

    @property
    def nnz(self) -> int:
        """The number of stored values."""
        return self.data.size

    @property
    def nbytes(self) -> int:
        """The bytes in all three arrays."""
        return sum(view.array.nbytes for view in self._parts.views)

    @property
    def data(self) -> MLArray:
        """The stored values. They can be edited in place, or replaced by as many others."""
        return wrap(self._parts.data)

    @data.setter
    def data(self, values: object) -> None:
        self._parts = self.with_data(values)._parts

    @property
    def indices(self) -> MLArray:
        """In CSR each value's column, and in CSC its row. Read-only, as are all indices."""
        return self._index(self._parts.first, "indices", "csr", "csc")

    @property
    def indptr(self) -> MLArray:
        """In CSR where each row's values start, and in CSC each column's."""
        return self._index(self._parts.second, "indptr", "csr", "csc")

    @property
    def row(self) -> MLArray:
        """In COO, each value's row."""
        return self._index(self._parts.first, "row", "coo")

    @property
    def col(self) -> MLArray:
        """In COO, each value's column."""
        return self._index(self._parts.second, "col", "coo")

    @property
    def coords(self) -> tuple[MLArray, MLArray]:
        """In COO, `row` and `col`."""
        return self.row, self.col

    def _index(self, view: View, name: str, *formats: Format) -> MLArray:
        if self.format not in formats:
            raise AttributeError(f"{self.format} has no {name}. Use asformat('{formats[0]}').")
        return wrap(view.frozen())

    @property
    def T(self) -> SparseMLArray:
        """The transpose: a view of CSR as CSC or the reverse, and a sorted copy of COO."""
        parts = self._parts.transposed()
        return self._tidied(parts) if self.format == "coo" else wrap_sparse(parts)

    def asformat(self, format: Format) -> SparseMLArray:
        """Return the matrix in a format, sharing memory if it is in that one already."""
        return self if format == self.format else SparseMLArray(self, format=format)

    def to_device(self, device: DeviceLike, /) -> SparseMLArray:
        """Return the matrix on `device`: itself if it is there, else a copy."""
        return self if backend_of(device) is self._backend else SparseMLArray(self, device=device)

    def copy(self) -> SparseMLArray:
        """Return a writable copy on the same device."""
        return wrap_sparse(self._parts.changed(lambda view: convert(view, copy=True)))

    def with_data(self, values: object) -> SparseMLArray:
        """Return a matrix that shares this one's indices, with other stored values.

        Examples
        --------
        >>> matrix = SparseMLArray.from_parts("coo", (1, 3), [2.0, 3.0], [0, 0], [0, 2])
        >>> matrix.with_data(matrix.data**2).toarray().tolist()
        [[4.0, 0.0, 9.0]]
        """
        view = arithmetic.dense_operand(self._parts, values)
        if view.array.shape != (self.nnz,):
            raise ValueError(
                f"The matrix stores {self.nnz} values, but the new ones have shape "
                f"{view.array.shape}. Give a flat array with one for each."
            )
        held = held_dtype(view.array.dtype, None, self._backend)
        data = convert(view, held, "C", rules=rules_for(None))
        return wrap_sparse(self._parts._replace(data=data))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> SparseMLArray:
        """Cast the values as `MLArray.astype` does, unchecked. The indices are shared."""
        held = held_dtype(self.dtype, parse(dtype), self._backend)
        if held == self.dtype and not copy:
            return self
        return self.with_data(self.data.astype(held))

    def toarray(self, order: Order = "C") -> MLArray:
        """Return the dense matrix, on the same device."""
        check_order(order, ("C", "F"))
        return wrap(compute_dense(lambda matrix: matrix.toarray(order=order), self._parts), order)

    def sum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> MLArray:
        """Return the dense sum of all values, or along an axis, in NumPy's dtype."""
        if axis is None:
            total = self.data.sum(dtype=dtype)
            return total.reshape((1, 1)) if keepdims else total
        axis = normalize_axis_index(axis, 2)
        sums = arithmetic.sum_along(self._parts, axis, None if dtype is None else parse(dtype))
        return sums.reshape((len(sums), 1) if axis else (1, len(sums))) if keepdims else sums

    def __mul__(self, other: object) -> SparseMLArray:
        """Multiply element-wise, by a scalar, a row, a column, or a dense or sparse matrix.

        A zero that is not stored stays zero, whatever it meets.
        """
        if is_sparse(other):
            return wrap_sparse(arithmetic.elementwise_product(self._parts, self._operand(other)))
        return self._scaled(operator.mul, other)

    __rmul__ = __mul__

    def __truediv__(self, other: object) -> SparseMLArray:
        """Divide the stored values by a scalar, a row, a column or a dense matrix."""
        return self._scaled(operator.truediv, other)

    def __neg__(self) -> SparseMLArray:
        return self.with_data(-self.data)

    def _scaled(self, operation: Callable[[Any, Any], MLArray], other: object) -> SparseMLArray:
        if type(other) not in SCALARS:
            dense = arithmetic.dense_operand(self._parts, other)
            other = arithmetic.at_stored_positions(self._parts, dense)
        return self.with_data(operation(self.data, other))

    @overload
    def __matmul__(self, other: foreign.SparseMatrix) -> SparseMLArray: ...  # type: ignore[overload-overlap]
    @overload
    def __matmul__(self, other: object) -> MLArray: ...
    def __matmul__(self, other: object) -> SparseMLArray | MLArray:
        """Return the matrix product: dense with a dense operand, and else in this format."""
        if is_sparse(other):
            return wrap_sparse(arithmetic.matrix_product(self._parts, self._operand(other)))
        dense = arithmetic.dense_operand(self._parts, other)
        return arithmetic.dense_product(self._parts, dense, dense_first=False)

    @overload
    def __rmatmul__(self, other: foreign.SparseMatrix) -> SparseMLArray: ...  # type: ignore[overload-overlap]
    @overload
    def __rmatmul__(self, other: object) -> MLArray: ...
    def __rmatmul__(self, other: object) -> SparseMLArray | MLArray:
        if is_sparse(other):
            return wrap_sparse(arithmetic.matrix_product(self._operand(other), self._parts))
        dense = arithmetic.dense_operand(self._parts, other)
        return arithmetic.dense_product(self._parts, dense, dense_first=True)

    def _operand(self, other: object) -> Parts:
        """Return another sparse matrix on this device, to which only foreign host data moves."""
        source = read_sparse(other)
        if isinstance(other, SparseMLArray) or not source.parts.backend.is_host:
            same_backend(self._backend, source.parts.data)
        if isinstance(other, SparseMLArray):
            return other._parts
        return ingest_sparse(other, None, None, self._backend, None, source=source)

    def __getitem__(self, rows: Any) -> SparseMLArray:
        """Select rows by an integer, a slice, indices or a mask. The result is a 2-D copy."""
        if isinstance(rows, tuple):
            if len(rows) != 2 or not (
                rows[1] is ... or (isinstance(rows[1], slice) and rows[1] == slice(None))
            ):
                raise IndexError("Only rows can be selected. For columns, use x.T[columns].T.")
            rows = rows[0]
        if isinstance(rows, slice):
            chosen = arange(*rows.indices(self.shape[0]), device=self.device)
        else:
            chosen = arange(self.shape[0], device=self.device)[rows]
        if chosen.ndim > 1:
            raise IndexError("Rows are selected by an integer, a slice or a flat array.")
        index = chosen.ravel()._view
        return self._tidied(compute_sparse(lambda x, rows: x.tocsr()[rows], self._parts, index))

    @property
    def _backend(self) -> Backend:
        return self._parts.backend

    def _tidied(self, parts: Parts) -> SparseMLArray:
        return wrap_sparse(prepare(parts, self.format, None, self._backend, None))

    @overload
    def to_output(
        self, kind: Literal["mlarray"], *, dtype: DTypeRequest = ..., copy: bool | None = ...
    ) -> SparseMLArray: ...
    @overload
    def to_output(
        self, *, like: SparseMLArray | MLArray, dtype: DTypeRequest = ..., copy: bool | None = ...
    ) -> SparseMLArray: ...
    @overload
    def to_output(
        self,
        kind: SparseKind | None = ...,
        *,
        like: object = ...,
        dtype: DTypeRequest = ...,
        copy: bool | None = ...,
    ) -> Any: ...
    def to_output(
        self,
        kind: SparseKind | None = None,
        *,
        like: object = None,
        dtype: DTypeRequest = None,
        copy: bool | None = None,
    ) -> Any:
        """Return the matrix in another library's sparse type, in the same format.

        `kind` is scipy, cupyx, torch or mlarray; by default, the library of this device. With
        `like`, it is the library and device of that object, sparse or dense.
        """
        backend = None
        if like is not None:
            if kind is not None:
                raise TypeError("Pass kind or like, not both.")
            dense, backend = output.library_like(dense_stand_in(like))
            kind = array_library(dense).sparse_kind
            backend = backend if foreign.DENSE_KINDS[kind] == dense.kind else None
        kind = kind or native_library(self._backend).sparse_kind
        if kind not in foreign.DENSE_KINDS:
            kinds = ", ".join(foreign.DENSE_KINDS)
            raise ValueError(f"Unknown sparse output kind {kind!r}. Use one of: {kinds}.")
        if kind == "mlarray":
            if backend is None or not backend.has_sparse:
                backend = self._backend
            return wrap_sparse(prepare(self._parts, None, dtype, backend, copy))
        return foreign.write(self._parts, kind, backend, like, dtype, copy)

    def __array__(self, dtype: object = None, copy: object = None) -> Any:
        raise TypeError("A SparseMLArray is not made dense implicitly. Call toarray().")

    def _dump(self) -> tuple[serialization.Header, list[View]]:
        headers, frames = zip(*[serialization.dump(view, "C") for view in self._parts.views])
        header = {
            "format": serialization.FORMAT,
            "layout": self.format,
            "shape": list(self.shape),
            "parts": list(headers),
        }
        return header, list(frames)

    def serialize(self) -> tuple[dict[str, Any], list[Buffer]]:
        """Return a header of plain JSON data, and the three arrays as Buffers on this device."""
        header, frames = self._dump()
        return header, list(map(wrap_bytes, frames))

    @classmethod
    def deserialize(cls, header: dict[str, Any], frames: Sequence[Any]) -> SparseMLArray:
        """Rebuild what `serialize` returned, as `MLArray.deserialize` does, checking indices."""
        serialization.check_header(header, frames, 3)
        layout, shape, headers = map(header.get, ("layout", "shape", "parts"))
        if not (
            isinstance(layout, str)
            and layout in FORMATS
            and serialization.is_shape(shape)
            and isinstance(headers, list | tuple)
            and len(headers) == 3
        ):
            raise serialization.damaged("it needs a valid 'layout', 'shape' and 'parts'")
        views = [serialization.load(part, [frame])[0] for part, frame in zip(headers, frames)]
        parts = Parts(layout, _parse_lengths(shape), *views)
        return wrap_sparse(prepare(parts, None, None, views[0].backend, None))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        header, frames = self._dump()
        return self.deserialize, (
            header,
            [serialization.for_pickle(frame, protocol) for frame in frames],
        )

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> SparseMLArray:
        return self.copy()

    def __repr__(self) -> str:
        return (
            f"SparseMLArray(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}, "
            f"format='{self.format}', device='{self.device}')"
        )


def _parse_lengths(shape: Any) -> Shape:
    """Parse each length alone: unlike a dense array's, their product may be any size."""
    return tuple(parse_shape(length)[0] for length in parse_integers(shape, "shape"))


def wrap_sparse(parts: Parts) -> SparseMLArray:
    matrix = object.__new__(SparseMLArray)
    matrix._parts = parts
    return matrix


def is_sparse(data: object) -> bool:
    return isinstance(data, SparseMLArray) or foreign.kind_of(data) is not None


def dense_stand_in(data: Any) -> Any:
    """Return an object with the library and device of `data`'s dense counterpart."""
    if isinstance(data, SparseMLArray):
        return data.data
    kind = foreign.kind_of(data)
    return np.empty(0) if kind in ("scipy", "pydata") else data.data if kind == "cupyx" else data


class SparseSource(NamedTuple):
    """A sparse matrix as it was read: unchecked, and where it lies."""

    parts: Parts
    copied: bool
    """True if the data is in none of our formats, so that reading it made a copy."""

    @property
    def format(self) -> Format | None:
        """The data's own format, if it is one of ours."""
        return None if self.copied else self.parts.format


def read_sparse(data: Any, dtype: DTypeRequest = None) -> SparseSource:
    """Recognise any sparse matrix, or a frame of sparse columns, which alone needs `dtype`."""
    if isinstance(data, SparseMLArray):
        return SparseSource(data._parts, False)
    if (kind := foreign.kind_of(data)) is not None:
        return SparseSource(*foreign.read(data, kind))
    if is_sparse_frame(data):
        return SparseSource(read_frame(data, dtype), True)
    raise TypeError(
        f"A {type(data).__name__} is not a sparse matrix of SciPy, cupyx, torch or pydata/sparse, "
        "nor a frame of sparse columns with fill value 0. For dense data use MLArray, and for "
        "separate arrays SparseMLArray.from_parts."
    )


def sparse_in_place(data: Any) -> SparseMLArray:
    """Return any sparse matrix as ours, on the device where it lies."""
    if isinstance(data, SparseMLArray):
        return data
    source = read_sparse(data)
    return wrap_sparse(ingest_sparse(data, None, None, source.parts.backend, None, source=source))


def place_sparse(data: object, parts: Parts, copy: bool | None = None) -> Backend:
    """Return where the `parts` of `data` go when no device is named."""
    backend = place(data.data if isinstance(data, SparseMLArray) else data, parts.data, copy)
    return backend if backend.has_sparse else HOST


def ingest_sparse(
    data: Any,
    format: str | None,
    dtype: DTypeRequest,
    backend: Backend | None,
    copy: bool | None,
    rules: int = EXACT,
    narrow: bool = False,
    source: SparseSource | None = None,
) -> Parts:
    """Return `data` checked, canonical and placed. `source` spares reading it again."""
    parts, copied = source or read_sparse(data, dtype)
    if copied and copy is False:
        raise ValueError("This sparse format needs a copy, but copy=False. Pass copy=None.")
    backend = backend or place_sparse(data, parts, copy)
    format = format or ("csr" if copied else None)
    try:
        return prepare(parts, format, dtype, backend, copy, rules, narrow)
    except BadValueError as error:
        if is_sparse_frame(data):
            error.column = (data.columns[error.position[1]],)
        raise
