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


def delegated(declared: Callable[P, R]) -> Callable[P, R]:
    """Supply the body: the backend's Array API function of the same name, and ``out=``."""
    module = declared.__module__.rpartition(".")[2]
    name = f"{module}.{declared.__name__}" if module in ("linalg", "fft") else declared.__name__
    code = declared.__code__
    positional = code.co_varnames[: code.co_argcount]
    keywords = frozenset(
        code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
    )
    arity = sum(parameter in ("x", "x1", "x2", "condition") for parameter in positional)
    elementwise = module == "delegation"

    @wraps(declared)
    def function(*arguments: Any, **options: Any) -> Any:
        if len(arguments) != code.co_posonlyargcount or not keywords.issuperset(options):
            declared(*arguments, **options)  # raises TypeError if the call is malformed
        if (out := options.pop("out", None)) is None:
            return run(wrap, name, arguments, options, arity)
        return run_into(wrap, name, arguments, options, arity, out, broadcasts=elementwise)

    return function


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
    function = delegated(declared)
    function.__module__ = "mlarray"
    return function
