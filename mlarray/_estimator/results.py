"""Converting what a reflected call returns."""

import copy
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._core.device import backend_of
from mlarray._core.dtypes import SUPPORTED
from mlarray._estimator import conventions
from mlarray._estimator.aliasing import is_aliased
from mlarray._estimator.context import check_output_type
from mlarray._estimator.features import fitted_names
from mlarray._estimator.labels import Labels, check_codes
from mlarray._interop import output
from mlarray._interop.frames.columns import Frames
from mlarray._interop.ingest import in_place
from mlarray._interop.library import Library, OutputLabels
from mlarray._interop.registry import BY_KIND, NUMPY, library_of
from mlarray._memory.view import View, host_view
from mlarray._sparse.matrix import (
    dense_stand_in,
    is_sparse,
    sparse_in_place,
    sparse_kind,
)

FITTED_KIND, FITTED_DEVICE = "_mlarray_input_kind", "_mlarray_input_device"
"""The attributes that say what data was given to ``fit``."""

_TRANSFORMS = ("transform", "fit_transform")
_FRAME_METHODS = (*_TRANSFORMS, "inverse_transform")


def array_library(library: Library) -> Library:
    """Return the library of arrays that goes with one of frames."""
    if not library.is_frame:
        return library
    return BY_KIND["cupy"] if library.kind == "cudf" else NUMPY


def array_type_of(data: Any) -> tuple[Library, Backend]:
    library, backend = output.library_like(dense_stand_in(data))
    return array_library(library), backend


def fitted_type(estimator: Any) -> tuple[Library, Backend | None]:
    """Return the array type of the data given to ``fit``, or NumPy if this machine lacks it."""
    kind = getattr(estimator, FITTED_KIND, "numpy")
    backend = backend_of(getattr(estimator, FITTED_DEVICE, "cpu"))
    if kind in ("cupy", "dpnp", "numba") and backend.is_host:
        return NUMPY, HOST
    return (BY_KIND[kind], backend) if kind in sys.modules or find_spec(kind) else (NUMPY, HOST)


class Reflection:
    """How the results of one call go back to its caller.

    Parameters
    ----------
    estimator : object or None
        None for a plain function.
    method : str
    data : object or None
        The first data argument.
    asked : str or None
        The output type in force.
    holders : sequence
        The objects with which no result may share memory.
    """

    __slots__ = ("_backend", "_data", "_estimator", "_holders", "_library", "_like", "_method")

    def __init__(
        self, estimator: Any, method: str, data: Any, asked: str | None, holders: Sequence[Any]
    ) -> None:
        self._estimator, self._method, self._data, self._holders = estimator, method, data, holders
        self._like = None
        self._library: Library
        self._backend: Backend | None
        check_output_type(asked)
        if method in _TRANSFORMS and conventions.wraps_output(estimator):
            self._library, self._backend = NUMPY, HOST  # from which set_output makes its frame
        elif asked not in (None, "input"):
            self._library, self._backend = BY_KIND[asked], None
        elif data is None:
            self._library, self._backend = fitted_type(estimator)
        else:
            like = dense_stand_in(data)
            library, self._backend = output.library_like(like)
            keeps_frames = asked == "input" or estimator is None or method in _FRAME_METHODS
            self._library = library if keeps_frames else array_library(library)
            self._like = like if self._library is library else None

    def convert(self, result: Any) -> Any:
        """Convert the arrays in `result`, and leave all else as it is."""
        if isinstance(result, MLArray):
            return self._dense(result._view)
        if isinstance(result, Labels):
            return self._labels(result)
        if isinstance(result, dict):
            converted = copy.copy(result)  # which keeps a subclass, such as Bunch
            for key, value in result.items():
                if (item := self.convert(value)) is not value:
                    converted[key] = item
            return converted
        if type(result) in (list, tuple) or hasattr(result, "_make"):
            return getattr(result, "_make", type(result))(map(self.convert, result))
        if is_sparse(result):
            return self._sparse(result) if len(result.shape) == 2 else result
        library = library_of(type(result))
        if library is NUMPY:
            is_plain = isinstance(result, np.ndarray) and result.dtype in SUPPORTED
            if not is_plain and type(result) is np.ndarray:  # text, say, which stays in NumPy
                is_shared = is_aliased(host_view(result, result), self._holders)
                return result.copy() if is_shared else result
        else:
            is_plain = library.kind not in ("numpy", "mlarray") and not library.is_frame
        return self._dense(in_place(result)) if is_plain else result

    def _dense(self, view: View) -> Any:
        library = self._library
        backend = self._backend or library.place(view.backend)
        output_labels = self._output_labels(view.array.shape)
        copies = (backend is view.backend and is_aliased(view, self._holders)) or None
        result = output.write(view, library, backend, output_labels, None, copies)
        if isinstance(result, View):
            return wrap(result)
        return result[()] if type(result) is np.ndarray and not result.ndim else result

    def _labels(self, labels: Labels) -> Any:
        codes, classes = labels.codes, labels.classes
        stays = not codes._view.backend.is_host and not (self._backend and self._backend.is_host)
        if stays and getattr(classes, "dtype", None) in codes._view.backend.dtypes:
            if codes.size:
                check_codes(int(codes.min()), int(codes.max()), len(classes))
            return self._dense(MLArray(classes, device=codes.device)[codes]._view)
        values = labels.decode()
        if values.dtype in SUPPORTED:
            return self._dense(in_place(values))
        if isinstance(self._library, Frames) and values.ndim:
            return self._library.wrap(values, self._output_labels(values.shape))
        return values

    def _sparse(self, result: Any) -> Any:
        matrix = sparse_in_place(result)
        copies = any(is_aliased(view, self._holders) for view in matrix._parts.views) or None
        if self._like is not None:
            return matrix.to_output(like=self._data, copy=copies)
        return matrix.to_output(sparse_kind(self._library.kind), copy=copies)

    def _output_labels(self, shape: tuple[int, ...]) -> OutputLabels:
        if not self._library.is_frame:
            return OutputLabels(self._like)
        names = self._names() if len(shape) == 2 else None
        fits = names is not None and len(names) == shape[1]
        index = None if self._data is None else output.index_for(shape, self._data)
        return OutputLabels(self._like, index, names if fits else None)

    def _names(self) -> Any:
        estimator = self._estimator
        if estimator is None:
            return library_of(type(self._data)).columns(self._data)
        if self._method == "inverse_transform":
            return fitted_names(estimator)
        if self._method in _TRANSFORMS and hasattr(estimator, "get_feature_names_out"):
            return list(estimator.get_feature_names_out())
        return None
