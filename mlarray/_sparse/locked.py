"""Handing out a fitted sparse matrix, so that an edit reaches it or raises."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from mlarray._backends.host import HOST
from mlarray._convert.engine import convert
from mlarray._interop.arrays.locked_tensor import locked_copy
from mlarray._interop.library import Library
from mlarray._sparse.matrix import SparseMLArray, wrap_sparse

_CONTENTS = frozenset({"data", "indices", "indptr", "coords", "row", "col", "_shape"})


def share_or_lock(matrix: SparseMLArray, library: Library) -> Any:
    """Share the values with the sparse library of their device, or else return a locked copy."""
    kind = library.sparse_kind
    if kind == "torch":  # whose in-place operations may replace the arrays
        return locked_copy(matrix.to_output(kind))
    if kind == "cupyx" and library.place(matrix._backend) is matrix._backend:
        with suppress(ValueError):
            return lock(matrix.to_output(kind, copy=False))
    parts = matrix._parts.changed(lambda view: convert(view, backend=HOST).frozen())
    if matrix._backend.is_host:
        parts = parts._replace(data=matrix._parts.data)
    return lock(wrap_sparse(parts).to_output("scipy"))


def lock(matrix: Any) -> Any:
    """Make a canonical matrix refuse the edits that would not reach its arrays' other holders.

    SciPy inserts a value by replacing all three arrays, which read-only flags cannot prevent.
    """
    matrix.has_canonical_format = True
    matrix.__class__ = _locked(matrix.__class__)
    return matrix


@cache
def _locked(plain: Any) -> type:
    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        # Copies and results are ordinary matrices. cupyx makes them blank, and then fills them.
        return plain(*args, **kwargs) if args or kwargs else object.__new__(plain)

    def set_attribute(self: Any, name: str, value: Any) -> None:
        if name not in _CONTENTS:
            plain.__setattr__(self, name, value)
        elif not np.array_equal(value, getattr(self, name), equal_nan=True):
            raise ValueError(
                "Only the stored values of a fitted sparse matrix can be edited in place. "
                "Edit a copy, and assign it to the attribute."
            )

    def reduce(self: Any, protocol: int) -> Any:
        return plain, (self.copy(),)

    methods = {"__new__": new, "__setattr__": set_attribute, "__reduce_ex__": reduce}
    return type(plain.__name__, (plain,), {"__module__": __name__, **methods})
