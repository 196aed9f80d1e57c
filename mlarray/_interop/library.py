"""What mlarray needs to know of a library, to take its objects and hand them back."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array
from mlarray._convert.engine import Source
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape
from mlarray._interop.versions import require
from mlarray._memory.view import View, host_view

ArrayKind: TypeAlias = Literal["numpy", "cupy", "numba", "torch", "jax", "dpnp", "mlarray"]
FrameKind: TypeAlias = Literal["pandas", "polars", "pyarrow", "cudf"]
OutputKind: TypeAlias = Literal[ArrayKind, FrameKind]
"""What `MLArray.to_output` takes."""
SparseKind: TypeAlias = Literal["scipy", "cupyx", "torch", "mlarray"]
"""What `SparseMLArray.to_output` takes."""

imported: Callable[[str], Any] = cache(import_module)
"""Return a module, importing it on first use."""

READ_ONLY = "read-only data for a consumer that writes"


class OutputLabels(NamedTuple):
    """What an output carries besides its values."""

    like: Any = None
    index: Any = None
    columns: Any = None


class Library:
    """One family of objects. The defaults suit a library of host arrays."""

    kind = "numpy"
    """The `to_output` kind that goes with these objects."""
    types: tuple[str, ...] = ()
    """Their classes, as ``module:attribute``."""
    floor: tuple[str, str] | None = None
    """The module, and the oldest version of it that we read and write."""
    is_writer = True
    """False for lists, bare protocols and the like, whose outputs are the device's own arrays."""
    is_frame = False
    has_row_index = False
    is_immutable = False
    """Whether its arrays must never change, and so cannot share memory that may."""
    needs_device = False
    """Whether its objects exist only on an accelerator."""
    native_on: str | None = None
    """The kind of device whose backend computes with this library."""
    array_kind: ArrayKind = "numpy"
    """For a library of frames, the kind of array that goes with them."""
    sparse_kind: SparseKind = "scipy"
    """The kind of sparse output that goes with these objects."""
    order: str | None = None
    """The order that outputs need."""

    def checked(self) -> Self:
        """Return the library, unless the installed version is too old."""
        if self.floor is not None:
            require(*self.floor)
        return self

    def read(self, data: Any, dtype: Any) -> Source:
        """Recognise `data`, without copying where possible.

        `dtype` is the caller's request. The engine applies it; a reader needs it only to parse
        values that no single dtype holds exactly.
        """
        raise NotImplementedError

    def unwrap(self, data: Any) -> Any:
        """Return the object that holds `data`'s values with their masks, names and dtype.

        That is `data` itself, unless it only wraps or produces an object of another library.
        """
        return data

    def columns(self, data: Any) -> Sequence[object] | None:
        """Return the names of a frame's columns, or of the fields of records."""
        return None

    def split(self, data: Any) -> list[Any] | None:
        """Return a frame's columns, each in its own type; None for a series or an array."""
        names = self.columns(data)
        return None if names is None else [data[name] for name in names]

    def index(self, data: Any) -> Any:
        """Return the row index, in a library that has one."""
        return None

    def backend_of(self, data: Any) -> Backend:
        """Return where `data` lives."""
        return HOST

    def place(self, backend: Backend) -> Backend:
        """Return where an output goes when the values are on `backend`."""
        return HOST

    def holds(self, dtype: DType, shape: Shape) -> bool:
        return True

    def copy_reason(self, view: View) -> str:
        """Say why an output cannot share `view`'s memory; empty if it can."""
        return ""

    def write(self, view: View, labels: OutputLabels) -> Any:
        """Wrap `view`'s memory."""
        raise NotImplementedError

    def write_locked(self, view: View) -> Any:
        """Wrap `view`'s memory so that editing it raises; None if the library has no such way."""
        return None

    def factorize(self, data: Any) -> tuple[Array, Array] | None:
        """Return a series' codes, negative where it is missing, and its distinct values.

        None leaves the work to NumPy.
        """
        return None


LIBRARIES: list[Library] = []
"""Filled by `registry`, so that a library can find the others without importing them.

The first that claims a class reads it, and the last reads what none claims.
"""


@lru_cache(maxsize=512)
def _library_of(cls: type) -> Library:
    for library in LIBRARIES:
        for path in library.types:
            module, _, name = path.partition(":")
            if issubclass(cls, getattr(sys.modules.get(module), name, ())):
                return library.checked()
    return LIBRARIES[-1]


library_of: Callable[[type], Library] = _library_of
"""Return the library of a class. One that is not imported cannot have made an object."""


def read_any(data: object, dtype: Any = None) -> Source:
    """Read an object that another one holds or makes."""
    return library_of(type(data)).read(data, dtype)


def is_dask_collection(value: object) -> bool:
    """Say whether `value` is lazy. xarray and pint have the method whatever they hold."""
    graph = getattr(type(value), "__dask_graph__", None)
    if graph is None:
        return False
    # Building the graph of dask's own collections would optimise it, only to throw it away.
    return type(value).__module__.startswith("dask.") or graph(value) is not None


def strides_copy_reason(view: View) -> str:
    """Object to strides that DLPack cannot count or torch cannot take."""
    array = view.array
    if min(array.strides, default=0) < 0:
        return "negative strides"
    return "odd strides" if any(step % array.itemsize for step in array.strides) else ""


def booleans_copy_reason(view: View) -> str:
    """Object to host booleans whose true byte is not 1, which NumPy takes and others misread."""
    array = view.array
    is_odd = (
        array.dtype.kind == "b" and view.backend.is_host and array.view("u1").max(initial=0) > 1
    )
    return "booleans stored as other bytes than 0 and 1" if is_odd else ""


def with_plain_booleans(view: View) -> View:
    """Return `view`, or a mended copy if `booleans_copy_reason` objects to it."""
    return host_view(view.array.view("u1").astype(bool)) if booleans_copy_reason(view) else view


def sparse_refusal() -> TypeError:
    return TypeError(
        "Sparse data was passed, but dense data is required. Convert it with its toarray() or "
        "to_dense() method, or use SparseMLArray."
    )
