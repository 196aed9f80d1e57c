"""Turning a declared function into one that runs on its operands' device."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from mlarray._array.array import MLArray, wrap
from mlarray._operations.dispatch import run

P = ParamSpec("P")
R = TypeVar("R")

Operand: TypeAlias = MLArray | complex
Axes: TypeAlias = int | tuple[int, ...] | None


def delegated(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Supply a declared function's body: a call of the backend's function, and ``out=``.

    `name` is the function's place in the Array API, such as ``linalg.solve``.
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
            out = options.pop("out", None)
            return run(wrap, name, arguments, options, 1, 0, out)

        return function

    return supply_body


class Unary(Protocol):
    def __call__(self, x: MLArray, /, *, out: MLArray | None = None) -> MLArray: ...


class Binary(Protocol):
    def __call__(self, x1: Operand, x2: Operand, /, *, out: MLArray | None = None) -> MLArray: ...


def unary(name: str, result: str) -> Unary:
    def declared(x: MLArray, /, *, out: MLArray | None = None) -> MLArray: ...

    return _elementwise(declared, name, result)


def binary(name: str, result: str) -> Binary:
    def declared(x1: Operand, x2: Operand, /, *, out: MLArray | None = None) -> MLArray: ...

    return _elementwise(declared, name, result)


def _elementwise(declared: Callable[P, R], name: str, result: str) -> Callable[P, R]:
    declared.__name__ = declared.__qualname__ = name
    declared.__doc__ = f"Return {result}, element by element."
    function = delegated(name)(declared)
    function.__module__ = "mlarray"
    return function
