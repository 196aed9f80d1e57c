"""Turning a declared function into one that runs on its operands' device."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from mlarray._array.array import MLArray, wrap
from mlarray._operations.dispatch import run, run_into

P = ParamSpec("P")
R = TypeVar("R")

Operand: TypeAlias = MLArray | complex
Axes: TypeAlias = int | tuple[int, ...] | None


def delegated(
    name: str,
    *,
    operands: int = 1,
    elementwise: bool = False,
    truths: int = 0,
    accumulates: bool = False,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Supply a declared function's body: a call of the backend's function, and ``out=``.

    Parameters
    ----------
    name : str
        The function's place in the Array API, such as ``linalg.solve``.
    operands : int
        How many leading arguments are data, so that a list given for one is an array.
    elementwise : bool
        Whether the result broadcasts to a larger `out`.
    truths : int
        How many leading operands are read as true or false, and so may have no missing value.
    accumulates : bool
        Whether a wider `out` sets the dtype in which to compute.
    """

    def supply_body(declared: Callable[P, R]) -> Callable[P, R]:
        code = declared.__code__
        keywords = frozenset(
            code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        )

        @wraps(declared)
        def function(*arguments: Any, **options: Any) -> Any:
            if len(arguments) != code.co_posonlyargcount or not keywords.issuperset(options):
                declared(*arguments, **options)  # raises TypeError if the call is malformed
            if (out := options.pop("out", None)) is None:
                return run(wrap, name, arguments, options, operands, truths)
            return run_into(
                wrap,
                name,
                arguments,
                options,
                operands,
                out,
                truths=truths,
                elementwise=elementwise,
                accumulates=accumulates,
            )

        return function

    return supply_body


class Unary(Protocol):
    def __call__(self, x: MLArray, /, *, out: MLArray | None = None) -> MLArray: ...


class Binary(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /, *, out: MLArray | None = None) -> MLArray: ...


def unary(name: str, result: str, *, logical: bool = False) -> Unary:
    def declared(x: MLArray, /, *, out: MLArray | None = None) -> MLArray: ...

    return _elementwise(declared, name, result, 1, logical)


def binary(name: str, result: str, *, logical: bool = False) -> Binary:
    def declared(x1: Operand, x2: Operand, /, *, out: MLArray | None = None) -> MLArray: ...

    return _elementwise(declared, name, result, 2, logical)


def _elementwise(
    declared: Callable[P, R], name: str, result: str, operands: int, logical: bool
) -> Callable[P, R]:
    declared.__name__ = declared.__qualname__ = name
    declared.__doc__ = f"Return {result}, element by element."
    truths = operands if logical else 0
    function = delegated(name, operands=operands, elementwise=True, truths=truths)(declared)
    function.__module__ = "mlarray"
    return function
