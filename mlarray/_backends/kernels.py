"""The kernels that a backend may supply. Each has a portable twin that defines its result."""

from typing import Protocol


class Kernels(Protocol):
    """Called inside `on_device`, on native arrays."""
