"""The kernels that a backend may supply to reduce. Each has a portable twin that defines its result."""

from typing import Protocol


class ReduceKernels(Protocol):
    """Called inside `on_device`, on native arrays."""
