"""NumPy's reductions, with NumPy's signatures after a leading `wrap`.

Each returns NotImplemented, having done nothing, for a call that is left to the library.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from mlarray._operations.dispatch import Wrap
from mlarray._operations.reduce.calls import reduce


def _total(name: str, wrap: Wrap, a: Any, axis: Any = None, *more: Any, **others: Any) -> Any:
    return NotImplemented if more or others else reduce(wrap, name, a, axis)


NUMPY_REDUCTIONS: dict[str, Callable[..., Any]] = {
    name: partial(_total, name) for name in ("sum", "prod", "mean")
}
