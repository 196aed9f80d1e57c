"""The array container."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack, overload

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike, NDArray

from mlarray._array.buffer import Buffer, with_owner
from mlarray._array.flags import Flags, flags_of
from mlarray._array.numpy_protocols import NumpyProtocols
from mlarray._array.text import describe, values_text
from mlarray._backends.base import MemoryKind
from mlarray._convert.engine import Source, convert
from mlarray._core.device import DeviceLike, backend_of, default_backend
from mlarray._core.dtypes import SUPPORTED, DType, DTypeRequest
from mlarray._core.layout import ORDERS, Order, Shape, ShapeLike, check_order
from mlarray._interop import output
from mlarray._interop.ingest import convert_input, read_described
from mlarray._interop.library import OutputKind
from mlarray._interop.protocols import dlpack
from mlarray._memory.view import View, host_view
from mlarray._operations import select, serialization
from mlarray._operations.allocate import Fill, create

if TYPE_CHECKING:
    import jax
    import torch

_new = object.__new__


class _ArrayOptions(TypedDict, total=False):
    """The keywords of `to_output` that suit an array, which has no labels."""

    dtype: DTypeRequest
    copy: bool | None


class MLArray(NumpyProtocols, Buffer):
    """An array on the host or a device, made from any array, frame, list or raw memory.

    Memory is shared where it can be. Otherwise the data is moved, reordered, cast and checked
    in one pass.

    Parameters
    ----------
    data : object
        Typed data: any array protocol, a frame, a typed memoryview, a list or a number. Or raw
        memory (bytes, bytearray, mmap, Buffer, rmm.DeviceBuffer, a flat byte memoryview), which
        needs `dtype`, `shape` and, above one dimension, `order` or `strides`.
    dtype : dtype or tuple of dtypes, optional
        Values are checked: a cast may round a float and lose nothing else. A tuple keeps the
        data's dtype if it is listed, else takes the first that holds it safely, else the first.
    shape : int or tuple of int, optional
        Describes raw memory. Typed data must already have it.
    order : {"C", "F", "A"}, optional
        "A" takes either. By default any strides will do.
    strides : tuple of int, optional
        Describes raw memory, in bytes.
    device : Device or str, optional
        By default device arrays, Buffers and MLArrays stay where they are, as does anything
        with ``copy=False``. Other host data goes to the default device.
    copy : bool, optional
        True always copies. False raises ValueError rather than copy.
    owner : object, optional
        Kept alive as long as shared memory is in use, in addition to `data`.

    Examples
    --------
    >>> x = MLArray([[1, 2], [3, 4]], dtype="float32", order="F", device="cpu")
    >>> x.strides, x.order
    ((4, 8), 'F')
    >>> x[1].to_output("numpy")
    array([3., 4.], dtype=float32)
    """

    __module__ = "mlarray"
    __slots__ = ("_order",)
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 100  # so that SciPy's sparse types and masked arrays defer to us
    _is_raw = False
    _order: str | None
    """The order that was asked for, which decides `order` where both hold."""

    def __init__(
        self,
        data: Any,
        *,
        dtype: DTypeRequest = None,
        shape: ShapeLike | None = None,
        order: Literal["C", "F", "A"] | None = None,
        strides: Sequence[int] | None = None,
        device: DeviceLike | None = None,
        copy: bool | None = None,
        owner: object = None,
    ) -> None:
        self._order = order
        as_it_is = dtype is order is device is copy is owner is None  # type: ignore[comparison-overlap]
        if type(data) is ndarray and shape is strides is None and data.dtype in SUPPORTED:
            view = host_view(data.view(), data)
            if as_it_is and default_backend().is_host and data.flags.aligned:
                self._view = view
                return
            source: Source = view
        else:
            source, dtype = read_described(data, dtype, shape, order, strides)
            if as_it_is and type(source) is View and not source.backend.is_host:
                self._view = source
                return
        if order not in ORDERS:
            check_order(order, ORDERS)
        backend = None if device is None else backend_of(device)
        view = convert_input(data, source, dtype, order, backend, copy)
        self._view = view if owner is None or view is not source else with_owner(view, owner)

    @staticmethod
    def _wrap(view: View, order: str | None = None) -> MLArray:
        array = _new(MLArray)
        array._view = view
        array._order = order
        return array

    @classmethod
    def empty(  # type: ignore[override]
        cls,
        shape: ShapeLike,
        dtype: DTypeLike,
        order: Order = "F",
        *,
        device: DeviceLike | None = None,
        memory: MemoryKind = "device",
    ) -> MLArray:
        """Allocate an uninitialised array, in F order unless told otherwise."""
        return cls._wrap(create(backend_of(device), shape, dtype, order, memory), order)

    @classmethod
    def full(
        cls,
        shape: ShapeLike,
        value: Any,
        dtype: DTypeLike,
        order: Order = "F",
        *,
        device: DeviceLike | None = None,
        memory: MemoryKind = "device",
    ) -> MLArray:
        """Allocate an array of one value, which must fit `dtype`."""
        return cls._wrap(create(backend_of(device), shape, dtype, order, memory, value), order)

    @classmethod
    def zeros(
        cls,
        shape: ShapeLike,
        dtype: DTypeLike,
        order: Order = "F",
        *,
        device: DeviceLike | None = None,
        memory: MemoryKind = "device",
    ) -> MLArray:
        """Allocate an array of zeros."""
        return cls.full(shape, Fill.ZERO, dtype, order, device=device, memory=memory)

    @classmethod
    def ones(
        cls,
        shape: ShapeLike,
        dtype: DTypeLike,
        order: Order = "F",
        *,
        device: DeviceLike | None = None,
        memory: MemoryKind = "device",
    ) -> MLArray:
        """Allocate an array of ones."""
        return cls.full(shape, Fill.ONE, dtype, order, device=device, memory=memory)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._view.array.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> DType:
        """The elements' NumPy dtype, always native-endian."""
        return self._view.array.dtype  # type: ignore[no-any-return]

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next along each axis."""
        return self._view.array.strides  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._view.array.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._view.array.size  # type: ignore[no-any-return]

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def c_contiguous(self) -> bool:
        """Whether the elements lie without gaps, last axis fastest."""
        return self._view.array.flags.c_contiguous  # type: ignore[no-any-return]

    @property
    def f_contiguous(self) -> bool:
        """Whether the elements lie without gaps, first axis fastest."""
        return self._view.array.flags.f_contiguous  # type: ignore[no-any-return]

    @property
    def flags(self) -> Flags:
        """NumPy's `c_contiguous`, `f_contiguous`, `writeable` and `aligned`, to read only."""
        return flags_of(self._view)

    @property
    def order(self) -> Order | None:
        """ "C", "F" or None, from the strides. Where both hold: the one asked for, else "C"."""
        flags = self._view.array.flags
        if flags.f_contiguous and (self._order == "F" or not flags.c_contiguous):
            return "F"
        return "C" if flags.c_contiguous else None

    def __getitem__(self, key: Any) -> MLArray:
        view = self._view
        part = _new(MLArray)
        if type(key) is slice and view.backend.is_host:
            part._view = view.derive(view.array[key])
        else:
            part._view = select.get(view, key)
        part._order = self._order
        return part

    @overload
    def to_output(
        self, kind: Literal["numpy"], **options: Unpack[_ArrayOptions]
    ) -> NDArray[Any]: ...
    @overload
    def to_output(self, kind: Literal["mlarray"], **options: Unpack[_ArrayOptions]) -> MLArray: ...
    @overload
    def to_output(
        self, kind: Literal["torch"], **options: Unpack[_ArrayOptions]
    ) -> torch.Tensor: ...
    @overload
    def to_output(self, kind: Literal["jax"], **options: Unpack[_ArrayOptions]) -> jax.Array: ...
    @overload
    def to_output(
        self,
        kind: OutputKind | None = None,
        *,
        like: object = None,
        dtype: DTypeRequest = None,
        copy: bool | None = None,
        index: object = None,
        columns: object = None,
    ) -> Any: ...  # a frame, a series or, where neither holds the values, a NumPy array
    def to_output(
        self,
        kind: OutputKind | None = None,
        *,
        like: Any = None,
        dtype: DTypeRequest = None,
        copy: bool | None = None,
        index: Any = None,
        columns: Any = None,
    ) -> Any:
        """Return the values in another library's type, sharing memory where that is safe.

        Read-only data is copied for a consumer that would write to it, and any data for one that
        cannot take its strides. A type that cannot hold the values gives way to NumPy.

        Parameters
        ----------
        kind : str, optional
            numpy, cupy, numba, torch, jax, dpnp, pandas, polars, pyarrow, cudf or mlarray.
            By default, the array type of this device.
        like : object, optional
            Instead of `kind`: give this object's type, device and row index.
        dtype : dtype or tuple of dtypes, optional
            As for `MLArray`.
        copy : bool, optional
            True always copies. False raises ValueError rather than copy.
        index, columns : sequence, optional
            A frame's row index and column names.
        """
        view = self._view
        as_it_is = like is dtype is copy is index is columns is None  # type: ignore[comparison-overlap]
        if as_it_is and kind == "numpy" and view.backend.is_host:
            return view.array.view()
        result = output.to_output(view, kind, like, dtype, copy, index, columns)
        return self._wrap(result, self._order) if isinstance(result, View) else result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self.to_output("numpy", copy=copy)
        return np.asarray(values, dtype, copy=False if copy is False else None)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return dlpack.write(self._view, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._view)

    def _dump(self) -> tuple[serialization.Header, View]:
        return serialization.dump(self._view, self.order)

    @classmethod
    def deserialize(cls, header: dict[str, Any], frames: Sequence[Any]) -> Self:
        array = _new(cls)
        array._view, array._order = serialization.load(header, frames)
        return array

    def __copy__(self) -> MLArray:
        return self._wrap(convert(self._view, copy=True), self._order)

    def __str__(self) -> str:
        # Reductions give 0-d arrays, which print in full as NumPy's scalars do.
        return values_text(self._view) if self.ndim else str(self.to_output("numpy"))

    def __repr__(self) -> str:
        return describe(self._view, self.order)


wrap = MLArray._wrap
