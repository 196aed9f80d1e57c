"""The Array API's linear algebra. Functions of matrices take stacks of them too."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mlarray._array.array import MLArray, wrap
from mlarray._namespace.creation import as_mlarray
from mlarray._namespace.delegation import Axes, delegated
from mlarray._namespace.manipulation import matrix_transpose
from mlarray._namespace.products import matmul, tensordot, vecdot
from mlarray._operations.dispatch import run
from mlarray._operations.reduce import calls

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    """What `eig` returns."""

    eigenvalues: MLArray
    eigenvectors: MLArray


class EighResult(NamedTuple):
    """What `eigh` returns."""

    eigenvalues: MLArray
    eigenvectors: MLArray


class QRResult(NamedTuple):
    """What `qr` returns."""

    Q: MLArray
    R: MLArray


class SlogdetResult(NamedTuple):
    """What `slogdet` returns."""

    sign: MLArray
    logabsdet: MLArray


class SVDResult(NamedTuple):
    """What `svd` returns."""

    U: MLArray
    S: MLArray
    Vh: MLArray


def _as_complex(x: MLArray) -> MLArray:
    """Device libraries choose a real or a complex dtype by the values."""
    return x.astype(np.result_type(x.dtype, np.complex64), copy=False)


@delegated("linalg.cholesky")
def cholesky(x: MLArray, /, *, upper: bool = False) -> MLArray:
    """Return the Cholesky factor of a positive-definite matrix."""


@delegated("linalg.cross")
def cross(x1: MLArray, x2: MLArray, /, *, axis: int = -1) -> MLArray:
    """Return the cross products of 3-vectors."""


@delegated("linalg.det")
def det(x: MLArray, /) -> MLArray:
    """Return the determinant."""


def diagonal(x: MLArray, /, *, offset: int = 0) -> MLArray:
    """Return a read-only view of a diagonal of the last two axes."""
    return wrap(as_mlarray(x)._view.follow(np.ndarray.diagonal, offset, -2, -1).frozen())


def eig(x: MLArray, /) -> EigResult:
    """Return the complex `eigenvalues` and `eigenvectors` of a general matrix."""
    return EigResult(*map(_as_complex, run(wrap, "linalg.eig", (x,))))


def eigh(x: MLArray, /) -> EighResult:
    """Return the `eigenvalues` and `eigenvectors` of a Hermitian matrix."""
    return EighResult(*run(wrap, "linalg.eigh", (x,)))


def eigvals(x: MLArray, /) -> MLArray:
    """Return the complex eigenvalues of a general matrix."""
    return _as_complex(run(wrap, "linalg.eigvals", (x,)))


@delegated("linalg.eigvalsh")
def eigvalsh(x: MLArray, /) -> MLArray:
    """Return the eigenvalues of a Hermitian matrix."""


@delegated("linalg.inv")
def inv(x: MLArray, /) -> MLArray:
    """Return the inverse."""


def matrix_norm(
    x: MLArray, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> MLArray:
    """Return a norm of the matrix."""
    return calls.matrix_norm(wrap, x, keepdims, ord)


@delegated("linalg.matrix_power")
def matrix_power(x: MLArray, n: int, /) -> MLArray:
    """Return the matrix raised to an integer power."""


@delegated("linalg.matrix_rank")
def matrix_rank(x: MLArray, /, *, rtol: float | MLArray | None = None) -> MLArray:
    """Return the number of singular values above `rtol` times the largest."""


@delegated("linalg.outer")
def outer(x1: MLArray, x2: MLArray, /) -> MLArray:
    """Return the outer product of two vectors."""


@delegated("linalg.pinv")
def pinv(x: MLArray, /, *, rtol: float | MLArray | None = None) -> MLArray:
    """Return the pseudo-inverse."""


def qr(x: MLArray, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Return the factors `Q` and `R`."""
    return QRResult(*run(wrap, "linalg.qr", (x,), {"mode": mode}))


def slogdet(x: MLArray, /) -> SlogdetResult:
    """Return the determinant's `sign` and `logabsdet`."""
    return SlogdetResult(*run(wrap, "linalg.slogdet", (x,)))


@delegated("linalg.solve")
def solve(x1: MLArray, x2: MLArray, /) -> MLArray:
    """Return the solution of ``x1 @ solution == x2``."""


def svd(x: MLArray, /, *, full_matrices: bool = True) -> SVDResult:
    """Return the factors `U`, `S` and `Vh`."""
    return SVDResult(*run(wrap, "linalg.svd", (x,), {"full_matrices": full_matrices}))


@delegated("linalg.svdvals")
def svdvals(x: MLArray, /) -> MLArray:
    """Return the singular values, largest first."""


@delegated("linalg.trace")
def trace(x: MLArray, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> MLArray:
    """Return the sum of a diagonal of the last two axes."""


def vector_norm(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> MLArray:
    """Return a norm of the vectors along `axis`."""
    return calls.vector_norm(wrap, x, axis, keepdims, ord)
