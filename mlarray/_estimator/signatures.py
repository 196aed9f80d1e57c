"""What `reflect` does to a signature, as type checkers see it.

They cannot see `using_output_type` or ``output_type``, so these types are those of the default.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeAlias, TypeVar, overload

from numpy.typing import NDArray

from mlarray._array.array import MLArray
from mlarray._estimator.labels import Labels
from mlarray._sparse.matrix import SparseMLArray

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R", bound=MLArray | Labels, covariant=True)
F = TypeVar("F", bound=Callable[..., Any])

Converted: TypeAlias = (
    MLArray
    | Labels
    | SparseMLArray
    | NDArray[Any]
    | tuple[Any, ...]
    | list[Any]
    | dict[Any, Any]
    | Iterator[Any]
    | AsyncIterator[Any]
    | Awaitable[Any]
)
"""Results whose type depends on the caller's. Any other, such as a score or ``self``, is kept."""


class Reflected(Protocol[P, R]):
    """A function or method that returns one array: NumPy for NumPy, and an MLArray for one."""

    __name__: str

    @overload
    def __call__(
        self: "Reflected[Concatenate[Any, Rest], R]",
        data: NDArray[Any],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> NDArray[Any]: ...
    @overload
    def __call__(
        self: "Reflected[Concatenate[Any, Rest], MLArray]",
        data: MLArray,
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> MLArray: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "Reflected[Concatenate[Any, Rest], R]", instance: object, owner: type | None = None, /
    ) -> "Reflected[Rest, R]": ...


class Decorator(Protocol):
    """`reflect`, once it has been given its keywords."""

    @overload
    def __call__(self, function: Callable[P, R], /) -> Reflected[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Converted], /) -> Callable[P, Any]: ...
    @overload
    def __call__(self, function: F, /) -> F: ...
