"""The Array API's linear algebra. Functions of matrices take stacks of them too."""

from typing import Any, Literal

from numpy.typing import DTypeLike

from mlarray._array.array import MLArray
from mlarray._namespace.delegation import Axes, delegated
from mlarray._namespace.manipulation import matrix_transpose
from mlarray._namespace.products import matmul, tensordot, vecdot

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


@delegated
def cholesky(x: MLArray, /, *, upper: bool = False) -> MLArray:
    """Return the Cholesky factor of a positive-definite matrix."""


@delegated
def cross(x1: MLArray, x2: MLArray, /, *, axis: int = -1) -> MLArray:
    """Return the cross products of 3-vectors."""


@delegated
def det(x: MLArray, /) -> MLArray:
    """Return the determinant."""


@delegated
def diagonal(x: MLArray, /, *, offset: int = 0) -> MLArray:
    """Return a diagonal of the last two axes."""


@delegated
def eig(x: MLArray, /) -> Any:
    """Return the complex `eigenvalues` and `eigenvectors` of a general matrix."""


@delegated
def eigh(x: MLArray, /) -> Any:
    """Return the `eigenvalues` and `eigenvectors` of a Hermitian matrix."""


@delegated
def eigvals(x: MLArray, /) -> MLArray:
    """Return the complex eigenvalues of a general matrix."""


@delegated
def eigvalsh(x: MLArray, /) -> MLArray:
    """Return the eigenvalues of a Hermitian matrix."""


@delegated
def inv(x: MLArray, /) -> MLArray:
    """Return the inverse."""


@delegated
def matrix_norm(
    x: MLArray, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> MLArray:
    """Return a norm of the matrix."""


@delegated
def matrix_power(x: MLArray, n: int, /) -> MLArray:
    """Return the matrix raised to an integer power."""


@delegated
def matrix_rank(x: MLArray, /, *, rtol: float | MLArray | None = None) -> MLArray:
    """Return the number of singular values above `rtol` times the largest."""


@delegated
def outer(x1: MLArray, x2: MLArray, /) -> MLArray:
    """Return the outer product of two vectors."""


@delegated
def pinv(x: MLArray, /, *, rtol: float | MLArray | None = None) -> MLArray:
    """Return the pseudo-inverse."""


@delegated
def qr(x: MLArray, /, *, mode: Literal["reduced", "complete"] = "reduced") -> Any:
    """Return the factors `Q` and `R`."""


@delegated
def slogdet(x: MLArray, /) -> Any:
    """Return the determinant's `sign` and `logabsdet`."""


@delegated
def solve(x1: MLArray, x2: MLArray, /) -> MLArray:
    """Return the solution of ``x1 @ solution == x2``."""


@delegated
def svd(x: MLArray, /, *, full_matrices: bool = True) -> Any:
    """Return the factors `U`, `S` and `Vh`."""


@delegated
def svdvals(x: MLArray, /) -> MLArray:
    """Return the singular values, largest first."""


@delegated
def trace(x: MLArray, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> MLArray:
    """Return the sum of a diagonal of the last two axes."""


@delegated
def vector_norm(
    x: MLArray, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> MLArray:
    """Return a norm of the vectors along `axis`."""
