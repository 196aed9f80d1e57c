"""The sparse matrices of SciPy, cupyx, torch and pydata/sparse, in and out."""

import sys
from importlib import import_module
from typing import Any, Protocol

from mlarray._backends.base import Backend
from mlarray._core.dtypes import DTypeRequest
from mlarray._interop import output
from mlarray._interop.ingest import in_place
from mlarray._interop.library import ArrayKind, SparseKind
from mlarray._interop.versions import require
from mlarray._sparse.parts import FORMATS, SCIPY_FLOOR, Parts, arrays_of, build

_MODULES = {"scipy": "scipy.sparse", "cupyx": "cupyx.scipy.sparse"}
_FLOORS = {"scipy": ("scipy", SCIPY_FLOOR), "pydata": ("sparse", "0.16"), "cupyx": ("cupy", "14")}
DENSE_KINDS: dict[SparseKind, ArrayKind] = {
    "scipy": "numpy",
    "cupyx": "cupy",
    "torch": "torch",
    "mlarray": "mlarray",
}
"""Each kind of sparse output, and the kind of dense array that goes with it."""


class SparseMatrix(Protocol):
    """How a type checker tells a sparse matrix from a dense array."""

    @property
    def nnz(self) -> int: ...


def kind_of(data: Any) -> str | None:
    """Return the library of a foreign sparse matrix, or None if `data` is not one."""
    if hasattr(type(data), "is_sparse_csr"):
        return "torch" if "sparse" in str(data.layout) else None
    if hasattr(type(data), "nnz"):
        for kind, name in _MODULES.items():
            if name in sys.modules and sys.modules[name].issparse(data):
                return kind
        if isinstance(data, getattr(sys.modules.get("sparse"), "SparseArray", ())):
            return "pydata"
    return None


def read(data: Any, kind: str) -> tuple[Parts, bool]:
    """Return the unchecked parts of a foreign matrix, and whether they had to be copied."""
    if kind in _FLOORS:
        require(*_FLOORS[kind])
    if len(data.shape) != 2:
        raise ValueError(
            f"Sparse data must have two dimensions, not {len(data.shape)}. Reshape your data."
        )
    format: Any
    if kind == "torch":
        if data.dense_dim():
            raise ValueError(
                "The sparse tensor has a dense dimension. Convert it with to_dense().to_sparse()."
            )
        matrix = data.detach()
        if (format := str(matrix.layout).removeprefix("torch.sparse_")) not in FORMATS:
            matrix, format = matrix.to_sparse_coo(), "coo"
        if format == "coo":  # the public accessors refuse duplicates
            arrays = (matrix._values(), *matrix._indices())
        elif format == "csr":
            arrays = matrix.values(), matrix.col_indices(), matrix.crow_indices()
        else:
            arrays = matrix.values(), matrix.row_indices(), matrix.ccol_indices()
        copied = matrix.layout != data.layout
    elif kind == "pydata":
        if data.fill_value != 0:
            raise ValueError(
                "The sparse array's fill value is not zero. Convert it with todense()."
            )
        copied = not hasattr(data, "coords") and not hasattr(data, "indptr")
        matrix = data.asformat("coo") if copied else data
        if hasattr(matrix, "coords"):
            format, arrays = "coo", (matrix.data, *matrix.coords)
        else:
            format = "csr" if 0 in matrix.compressed_axes else "csc"
            arrays = matrix.data, matrix.indices, matrix.indptr
    else:
        copied = data.format not in FORMATS
        matrix = data.tocoo() if copied else data
        format, arrays = matrix.format, arrays_of(matrix)
    return Parts(format, tuple(map(int, data.shape)), *map(in_place, arrays)), copied


def write(
    parts: Parts,
    kind: SparseKind,
    backend: Backend | None,
    like: object,
    dtype: DTypeRequest,
    copy: bool | None,
) -> Any:
    library = output.library_named(DENSE_KINDS[kind])
    backend = backend or library.place(parts.data.backend)
    index = "int64" if kind == "torch" and parts.format == "coo" else None
    data, first, second = [
        output.write(view, library, backend, dtype=wanted, copy=copy)
        for view, wanted in zip(parts.views, (dtype, index, index))
    ]
    if kind_of(like) == "pydata":
        pydata = import_module("sparse")
        matrix = build(backend.sparse, parts, (data, first, second))
        return (pydata.COO if parts.format == "coo" else pydata.GCXS).from_scipy_sparse(matrix)
    if kind != "torch":
        is_matrix = type(like).__name__.endswith("_matrix")
        with backend.activate():
            module = import_module(_MODULES[kind])
            return build(module, parts, (data, first, second), "matrix" if is_matrix else "array")
    torch = import_module("torch")
    if parts.format == "coo":
        where = torch.stack([first, second])
        return torch.sparse_coo_tensor(
            where, data, parts.shape, is_coalesced=True, check_invariants=False
        )
    make = torch.sparse_csr_tensor if parts.format == "csr" else torch.sparse_csc_tensor
    return make(second, first, data, parts.shape, check_invariants=False)
