"""Where every reduction starts."""

from typing import Any

from numpy.typing import DTypeLike

from mlarray._operations.dispatch import Wrap, run


def reduce(
    wrap: Wrap,
    name: str,
    x: Any,
    axis: Any = None,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    correction: float = 0,
) -> Any:
    """Return the reduction that NumPy calls `name`."""
    options: dict[str, Any] = {"axis": axis, "keepdims": keepdims}
    if dtype is not None:
        options["dtype"] = dtype
    if correction:
        options["correction"] = correction
    return run(wrap, name, (x,), options)


def vector_norm(wrap: Wrap, x: Any, axis: Any, keepdims: bool, ord: float) -> Any:
    return run(wrap, "linalg.vector_norm", (x,), {"axis": axis, "keepdims": keepdims, "ord": ord})


def matrix_norm(wrap: Wrap, x: Any, keepdims: bool, ord: float | str | None) -> Any:
    return run(wrap, "linalg.matrix_norm", (x,), {"keepdims": keepdims, "ord": ord})
