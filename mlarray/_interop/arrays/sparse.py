"""Sparse matrices, which are told apart here and read by `mlarray._sparse`."""

from typing import Any

from mlarray._convert.engine import Source
from mlarray._interop.library import Library, sparse_refusal


class Sparse(Library):
    """Known by class, since a DOK matrix is also a dict and pydata's arrays have ``__array__``."""

    types = (
        *("scipy.sparse:sparray", "scipy.sparse:spmatrix"),
        *("cupyx.scipy.sparse:sparray", "cupyx.scipy.sparse:spmatrix", "sparse:SparseArray"),
    )
    is_writer = False

    def read(self, data: Any, dtype: Any) -> Source:
        raise sparse_refusal()
