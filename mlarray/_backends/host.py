"""The host: NumPy arrays in ordinary memory."""

import math
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from mlarray._backends.base import MemoryKind, Native, SyncBackend
from mlarray._core.device import Device
from mlarray._core.dtypes import BYTE, DType
from mlarray._core.layout import Shape, extent

_METHODS = ("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum")
_FUNCTIONS = ("arange", "eye", "vecdot")
_ALIGNMENT = 64  # a cache line, and what JAX needs to share memory
_WORTH_ALIGNING = 1 << 16  # bytes


class _Memory:
    """Shows NumPy a range of bytes, and holds their owner."""

    def __init__(self, address: int, nbytes: int, owner: object, readonly: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (address or _ALIGNMENT, readonly),  # NumPy refuses null, even for no bytes
        }


class HostBackend(SyncBackend):
    device = Device("cpu")
    library = np
    array_type = np.ndarray
    has_sparse = True
    description = "host memory, allocated by NumPy"

    @property
    def namespace(self) -> ModuleType:
        return import_module("array_api_compat.numpy")

    @property
    def sparse(self) -> ModuleType:
        return import_module("scipy.sparse")

    def function(self, name: str) -> Callable[..., Any]:
        # NumPy's functions take a microsecond to reach these methods, and the namespace's
        # wrappers as long to reach these functions.
        home = np.ndarray if name in _METHODS else np if name in _FUNCTIONS else None
        return super().function(name) if home is None else getattr(home, name)

    def allocate(self, nbytes: int, memory: MemoryKind) -> Native:
        block = np.empty(nbytes + _ALIGNMENT, BYTE)
        start = -self.address(block) % _ALIGNMENT
        return block[start : start + nbytes]

    def empty(self, shape: Shape, dtype: DType, strides: Shape, memory: MemoryKind) -> Native:
        if math.prod(shape) * dtype.itemsize < _WORTH_ALIGNING:
            return np.ndarray(shape, dtype, strides=strides)
        return super().empty(shape, dtype, strides, memory)

    def from_pointer(
        self, address: int, nbytes: int, owner: object, readonly: bool = False
    ) -> Native:
        return np.asarray(_Memory(address, nbytes, owner, readonly))

    def restride(
        self, array: Native, shape: Shape, dtype: DType, strides: Shape, offset: int = 0
    ) -> Native:
        if not array.flags.forc:  # NumPy takes only contiguous memory as a buffer
            low, high = extent(array.shape, array.strides, array.itemsize)
            start = self.address(array) + low
            array = self.from_pointer(start, high - low, array, not array.flags.writeable)
            offset -= low
        return np.ndarray(shape, dtype, array, offset, strides)

    def address(self, array: Native) -> int:
        return int(array.ctypes.data)

    def owner(self, array: Native) -> object:
        base = array.base
        return base if isinstance(base, np.ndarray) else array

    def block_size(self, array: Native) -> int:
        block: Any = self.owner(array)
        return int(block.nbytes) - (_ALIGNMENT if block.dtype == BYTE else 0)

    def random_state(self, seed: int | None) -> Any:
        return np.random.RandomState(seed)


HOST = HostBackend()
