"""Refusing a library that is older than those we are tested with."""

import re
from functools import cache
from importlib import import_module


@cache
def require(module: str, floor: str) -> None:
    """Raise if the version of `module` is below `floor`, a release such as ``"2.2.2"``."""
    found = str(getattr(import_module(module), "__version__", ""))
    # A build from source may have no version, or one of zeros.
    if any(_release(found)) and _release(found) < _release(floor):
        raise ImportError(
            f"mlarray needs {module} {floor} or later, but {found} is installed. Upgrade it.",
            name=module,
        )


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", re.split(r"[^\d.]", version)[0])))
