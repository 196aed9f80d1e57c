"""Which reflected calls are running, and which output type is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias

from mlarray._interop.library import OutputKind
from mlarray._interop.registry import BY_KIND

OutputType: TypeAlias = Literal[OutputKind, "input"]
Call: TypeAlias = tuple[object, tuple[Any, ...], dict[str, Any]]
"""A running call's estimator (None for a plain function), arguments and keywords."""

state: ContextVar[tuple[tuple[Call, ...], str | None]] = ContextVar(
    "mlarray_reflection", default=((), None)
)
"""The running calls, and the output type asked for since the innermost began."""


def check_output_type(output_type: object) -> None:
    if output_type is not None and output_type not in ("input", *BY_KIND):
        raise ValueError(
            f"Unknown output type {output_type!r}. Use 'input' or one of: {', '.join(BY_KIND)}."
        )


@contextmanager
def using_output_type(output_type: OutputType | None) -> Iterator[None]:
    """Choose the type of reflected results inside a ``with`` block, for this thread or task.

    It does not reach the estimators that a reflected method itself uses.

    Parameters
    ----------
    output_type : str or None
        A kind of `MLArray.to_output`. "input" gives the input's type from every method, frames
        included. None leaves the choice to each estimator.
    """
    check_output_type(output_type)
    token = state.set((state.get()[0], output_type))
    try:
        yield
    finally:
        state.reset(token)


def is_running(estimator: object, calls: tuple[Call, ...]) -> bool:
    return any(call[0] is estimator for call in calls)


def arguments_of(calls: tuple[Call, ...]) -> list[Any]:
    return [value for _, args, kwargs in calls for value in (*args, *kwargs.values())]
