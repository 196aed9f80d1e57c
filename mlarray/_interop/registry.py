"""Finding the library or protocol through which an object is read."""

from typing import Any

import numpy as np

from mlarray._backends.base import Backend
from mlarray._interop.arrays.annotated import Awkward, Pint, Xarray
from mlarray._interop.arrays.cupy import Cupy
from mlarray._interop.arrays.dpnp import Dpnp
from mlarray._interop.arrays.jax import Jax
from mlarray._interop.arrays.numba import Numba, NumbaManaged
from mlarray._interop.arrays.numpy import Numpy
from mlarray._interop.arrays.objects import Objects, is_sequence
from mlarray._interop.arrays.sparse import Sparse
from mlarray._interop.arrays.torch import Torch
from mlarray._interop.frames.arrow import Arrow
from mlarray._interop.frames.cudf import Cudf
from mlarray._interop.frames.mappings import Mappings
from mlarray._interop.frames.narwhals import Narwhals
from mlarray._interop.frames.pandas import Pandas
from mlarray._interop.frames.polars import Polars
from mlarray._interop.library import LIBRARIES, Library, OutputLabels
from mlarray._interop.library import library_of as library_of
from mlarray._interop.unknown import ARRAY_PROTOCOLS, DATA_PROTOCOLS, Protocols
from mlarray._memory.view import HasView, View


class Own(Library):
    """Buffers and MLArrays. Writing gives the View, for the layer above to wrap."""

    kind = "mlarray"
    types = ("mlarray._memory.view:HasView",)
    sparse_kind = "mlarray"

    def read(self, data: HasView, dtype: Any) -> View:
        return data._view

    def backend_of(self, data: HasView) -> Backend:
        return data._view.backend

    def place(self, backend: Backend) -> Backend:
        return backend

    def write(self, view: View, labels: OutputLabels) -> View:
        return view


NUMPY, OWN, OBJECTS, SPARSE = Numpy(), Own(), Objects(), Sparse()
NARWHALS, PROTOCOLS, _MAPPINGS = Narwhals(), Protocols(), Mappings()
_FRAMES = (Pandas(), Polars(), Arrow(), Cudf())
_WRITERS = (NUMPY, Cupy(), Numba(), Torch(), Jax(), Dpnp(), *_FRAMES, OWN)
_WRAPPERS = (Xarray(), Awkward(), Pint())
BY_KIND: dict[str, Library] = {library.kind: library for library in _WRITERS}
_READERS = (NARWHALS, *_WRAPPERS, OBJECTS, SPARSE, _MAPPINGS, PROTOCOLS)
LIBRARIES[:] = (NumbaManaged(), *_WRITERS, *_READERS)
_NATIVE = {library.native_on: library for library in _WRITERS}


def native_library(backend: Backend) -> Library:
    """Return the library with which `backend` computes: NumPy, CuPy or dpnp."""
    return _NATIVE[backend.device.kind]


def array_library(library: Library) -> Library:
    """Return the library of arrays that goes with one of frames, and any other as it is."""
    return BY_KIND[library.array_kind] if library.is_frame else library


def is_array(value: object) -> bool:
    """Say whether `value` is a dense array or a frame, not a parameter or a Python object."""
    library = library_of(type(value))
    if library is PROTOCOLS:
        return _has_any(value, ARRAY_PROTOCOLS)
    return library is not OBJECTS and library is not _MAPPINGS and library is not SPARSE


def is_data(value: object) -> bool:
    """Say whether an argument is data in any form, rather than a scalar or another parameter."""
    library = library_of(type(value))
    if library is PROTOCOLS:
        return _has_any(value, DATA_PROTOCOLS) or is_sequence(value)
    if library is OBJECTS:
        return isinstance(value, list | tuple)
    return not isinstance(value, np.generic)


def _has_any(value: object, names: tuple[str, ...]) -> bool:
    return not isinstance(value, type) and any(hasattr(value, name) for name in names)
