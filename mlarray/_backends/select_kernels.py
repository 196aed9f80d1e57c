"""The kernels that a backend may supply to select. Each has a portable twin that defines its result."""

from typing import Protocol


class SelectKernels(Protocol):
    """Called inside `on_device`, on native arrays."""
