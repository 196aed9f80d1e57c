"""The three arrays of a sparse matrix, and lending them to SciPy or cupyx."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from mlarray._backends.base import Backend, Native
from mlarray._convert.engine import convert
from mlarray._core.layout import Shape
from mlarray._interop.versions import require
from mlarray._memory.view import View, on_device
from mlarray._operations.dispatch import view_of

Format: TypeAlias = Literal["csr", "csc", "coo"]
NativeMatrix: TypeAlias = Any
"""A sparse matrix of SciPy or cupyx."""

FORMATS: tuple[Format, ...] = get_args(Format)
SCIPY_FLOOR = "1.13"


class Parts(NamedTuple):
    format: Format
    shape: Shape
    data: View
    first: View
    """`indices`, or in COO the rows."""
    second: View
    """`indptr`, or in COO the columns."""

    @property
    def views(self) -> tuple[View, View, View]:
        return self.data, self.first, self.second

    @property
    def backend(self) -> Backend:
        return self.data.backend

    def changed(self, change: Callable[[View], View]) -> Parts:
        return Parts(self.format, self.shape, *map(change, self.views))

    def cast(self, dtype: Any) -> Parts:
        return self._replace(data=convert(self.data, dtype))

    def transposed(self) -> Parts:
        """Return a view of the transpose. In COO it is no longer sorted."""
        format, shape, data, first, second = self
        if format == "coo":
            return Parts(format, shape[::-1], data, second, first)
        return Parts("csc" if format == "csr" else "csr", shape[::-1], data, first, second)


def parse_format(format: str) -> Format:
    if format not in FORMATS:
        raise ValueError(f"format must be one of {', '.join(FORMATS)}; got {format!r}.")
    return format


def build(
    module: ModuleType, parts: Parts, arrays: Sequence[Native], suffix: str = "array"
) -> NativeMatrix:
    """Make the matrix of a SciPy-like `module` from native `arrays`, which it shares."""
    if module.__name__ == "scipy.sparse":
        require("scipy", SCIPY_FLOOR)
    data, first, second = arrays
    cls = getattr(module, f"{parts.format}_{suffix}", None) or getattr(
        module, f"{parts.format}_matrix"
    )
    layout = (data, (first, second)) if parts.format == "coo" else (data, first, second)
    return cls(layout, shape=parts.shape)


def arrays_of(matrix: NativeMatrix) -> tuple[Native, Native, Native]:
    if matrix.format == "coo":
        return matrix.data, matrix.row, matrix.col
    return matrix.data, matrix.indices, matrix.indptr


def _native(parts: Parts) -> NativeMatrix:
    return build(parts.backend.sparse, parts, [view.array for view in parts.views])


def compute_dense(operation: Callable[..., Native], parts: Parts, *others: View) -> View:
    """Return the array that `operation` makes of the native forms of the arguments."""
    backend, views = parts.backend, (*parts.views, *others)
    with on_device(backend, *views):
        result = operation(_native(parts), *[view.array for view in others])
        return view_of(backend.library.asarray(result), backend, views)


def compute_sparse(
    operation: Callable[..., NativeMatrix], parts: Parts, *others: Parts | View
) -> Parts:
    """Return the matrix, not yet canonical, that `operation` makes of the native arguments."""
    backend, operands = parts.backend, (parts, *others)
    views = [view for one in operands for view in (one.views if isinstance(one, Parts) else [one])]
    with on_device(backend, *views):
        result = operation(
            *[_native(one) if isinstance(one, Parts) else one.array for one in operands]
        )
        arrays = [view_of(array, backend, views) for array in arrays_of(result)]
        return Parts(result.format, result.shape, *arrays)
