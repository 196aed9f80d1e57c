"""What mlarray needs to know of a library, to take its objects and hand them back."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._convert.cast import Array
from mlarray._convert.engine import Source
from mlarray._core.dtypes import DType
from mlarray._core.layout import Shape
from mlarray._memory.view import View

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
    is_frame = False
    order: str | None = None
    """The order that outputs need."""

    def read(self, data: Any, dtype: Any) -> Source:
        """Recognise `data`, without copying where possible.

        `dtype` is the caller's request. The engine applies it; a reader needs it only to parse
        values that no single dtype holds exactly.
        """
        raise NotImplementedError

    def columns(self, data: Any) -> Sequence[object] | None:
        """Return a frame's column names."""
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


class Delegating(Library):
    """Objects that hold, or can make, those of other libraries."""

    def __init__(self, library_of: Callable[[type], Library]) -> None:
        self._library_of = library_of

    def _delegate(self, inner: Any, dtype: Any) -> Source:
        return self._library_of(type(inner)).read(inner, dtype)


def strides_copy_reason(view: View) -> str:
    """Object to strides that DLPack cannot count or torch cannot take."""
    array = view.array
    if min(array.strides, default=0) < 0:
        return "negative strides"
    return "odd strides" if any(step % array.itemsize for step in array.strides) else ""


def sparse_refusal() -> TypeError:
    return TypeError(
        "Sparse data was passed, but dense data is required. Convert it with its toarray() or "
        "to_dense() method, or use SparseMLArray."
    )
