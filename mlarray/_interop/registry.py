"""Finding the library or protocol through which an object is read."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from mlarray._backends.base import Backend
from mlarray._interop.arrays.devices import Cupy, Dpnp, Numba
from mlarray._interop.arrays.jax import Jax
from mlarray._interop.arrays.numpy import Numpy
from mlarray._interop.arrays.objects import Objects
from mlarray._interop.arrays.torch import Torch
from mlarray._interop.frames.arrow import Arrow
from mlarray._interop.frames.cudf import Cudf
from mlarray._interop.frames.mappings import Mappings
from mlarray._interop.frames.narwhals import Narwhals
from mlarray._interop.frames.pandas import Pandas
from mlarray._interop.frames.polars import Polars
from mlarray._interop.library import Library, OutputLabels
from mlarray._interop.protocols.unknown import ARRAY_PROTOCOLS, Protocols
from mlarray._memory.view import HasView, View


class Own(Library):
    """Buffers and MLArrays. Writing gives the View, for the layer above to wrap."""

    kind = "mlarray"
    types = ("mlarray._memory.view:HasView",)

    def read(self, data: HasView, dtype: Any) -> View:
        return data._view

    def backend_of(self, data: HasView) -> Backend:
        return data._view.backend

    def place(self, backend: Backend) -> Backend:
        return backend

    def write(self, view: View, labels: OutputLabels) -> View:
        return view


@lru_cache(maxsize=512)
def _library_of(cls: type) -> Library:
    for library in _LIBRARIES:
        for path in library.types:
            module, _, name = path.partition(":")
            if issubclass(cls, getattr(sys.modules.get(module), name, ())):
                return library
    return PROTOCOLS


library_of: Callable[[type], Library] = _library_of
"""Return the library of a class. One that is not imported cannot have made an object."""

NUMPY, OWN, OBJECTS = Numpy(), Own(), Objects()
NARWHALS, PROTOCOLS, _MAPPINGS = Narwhals(library_of), Protocols(library_of), Mappings(library_of)
_FRAMES = (Pandas(), Polars(), Arrow(), Cudf())
_WRITERS = (NUMPY, Cupy(), Numba(), Torch(), Jax(), Dpnp(), *_FRAMES, OWN)
BY_KIND: dict[str, Library] = {library.kind: library for library in _WRITERS}
_LIBRARIES = (*_WRITERS, NARWHALS, OBJECTS, _MAPPINGS)


def is_array(value: object) -> bool:
    """Say whether `value` is an array or a frame, rather than a parameter or a Python object."""
    library = library_of(type(value))
    if library is PROTOCOLS:
        return not isinstance(value, type) and any(hasattr(value, name) for name in ARRAY_PROTOCOLS)
    return library is not OBJECTS and library is not _MAPPINGS
