"""What a guard is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, TypeAlias

from mlarray._backends.base import Backend


@dataclass(frozen=True, slots=True)
class Step:
    """A guard's place in a call. The device is current, and arrays are its library's."""

    backend: Backend
    xp: Any
    """The backend's library, unguarded."""
    numpy: Any
    """NumPy's function, whose answer is the right one."""
    call: Callable[..., Any]
    """The next guard, or else the library's function."""
    guarded: Callable[[str], Callable[..., Any]]
    """Finds another function of the table, with its guards."""

    def is_array(self, value: object) -> bool:
        return type(value) is self.backend.array_type

    def asarray(self, value: Any, dtype: Any = None) -> Any:
        return self.xp.asarray(value, dtype=dtype, **self.backend.placement)


Guard: TypeAlias = Callable[Concatenate[Step, ...], Any]
"""Takes a `Step`, and then a call's arguments as NumPy names them."""
