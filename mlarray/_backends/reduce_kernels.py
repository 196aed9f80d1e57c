"""The kernel that a backend may supply to reduce. Its portable twin defines its result."""

from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from mlarray._core.dtypes import DType

Combine: TypeAlias = Literal["add", "multiply", "minimum", "maximum", "fmin", "fmax"]
Term: TypeAlias = Literal[
    "value",  # x
    "nonzero",  # x != 0
    "present",  # x is not NaN
    "magnitude",  # abs(x) ** degree
    "deviation",  # abs(x - y) ** 2, where y is constant along the reduced axes
    "product",  # conj(x) * y
    "position",  # for kernels only: the position of x, if it equals the constant y or is NaN
]


class Fold(NamedTuple):
    """A pass over x, and perhaps y, that gives ``(combine(terms) / divisor) ** (1 / degree)``."""

    combine: Combine
    term: Term
    accumulator: DType
    result: DType
    skips_nan: bool = False
    """Whether a sum or a product leaves out the terms at which x is NaN."""
    divisor: float = 1
    degree: float = 1


class Axis(NamedTuple):
    """An axis of a fold's operands, or several that are adjacent in all. Strides count elements."""

    length: int
    is_reduced: bool
    x_stride: int
    y_stride: int
    position_stride: int


class ReduceKernels(Protocol):
    """Called inside `on_device`, on native arrays."""

    def fold(self, fold: Fold, axes: tuple[Axis, ...], out: Any, x: Any, y: Any) -> bool:
        """Queue a fold of non-empty operands; or do nothing, and return False.

        The `axes` run from slowest to fastest, and some are reduced. `out` is dense in the order
        of the others.
        """
