"""Converting what a reflected call returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlarray._array.array import MLArray, wrap
from mlarray._backends.base import Backend
from mlarray._backends.host import HOST
from mlarray._core.dtypes import SUPPORTED
from mlarray._core.layout import Shape
from mlarray._estimator import conventions
from mlarray._estimator.aliasing import Footprint
from mlarray._estimator.behaviour import Behaviour, Columns
from mlarray._estimator.context import check_output_type
from mlarray._estimator.features import Names, fitted_names, names_out
from mlarray._estimator.fitted import input_type
from mlarray._estimator.labels import Labels, decode_on_device
from mlarray._estimator.nests import map_leaves, refilled
from mlarray._interop import output
from mlarray._interop.frames.columns import Frames
from mlarray._interop.ingest import in_place
from mlarray._interop.library import Library, OutputLabels
from mlarray._interop.registry import NUMPY, OWN, array_library, library_of
from mlarray._memory.view import View, host_view
from mlarray._sparse.matrix import dense_stand_in, is_sparse, sparse_in_place


class Reflection:
    """How the results of one call go back to its caller.

    Parameters
    ----------
    estimator : object or None
        None for a plain function.
    behaviour : Behaviour
    data : object or None
        The argument that sets the type.
    asked : str or None
        The output type in force.
    holders : sequence
        The objects with which no result may share memory.
    """

    __slots__ = ("_backend", "_behaviour", "_data", "_estimator", "_held", "_library", "_like")

    def __init__(
        self,
        estimator: object,
        behaviour: Behaviour,
        data: Any,
        asked: str | None,
        holders: Sequence[Any],
    ) -> None:
        self._estimator, self._behaviour, self._data = estimator, behaviour, data
        self._held = Footprint(holders)
        self._like = None
        self._library: Library
        self._backend: Backend | None
        check_output_type(asked)
        if behaviour.columns is Columns.FEATURES_OUT and conventions.wraps_output(estimator):
            self._library, self._backend = NUMPY, HOST  # from which set_output makes its frame
        elif asked is not None and asked != "input":
            self._library, self._backend = output.library_named(asked), None
        elif data is None:
            self._library, self._backend = input_type(estimator)
        else:
            like = dense_stand_in(data)
            library, self._backend = output.library_like(like)
            gives_frames = behaviour.gives_frames or asked == "input"
            self._library = library if gives_frames else array_library(library)
            self._like = like if self._library is library else None

    def convert(self, result: Any) -> Any:
        """Convert the arrays in `result`, and leave all else as it is."""
        if type(result) is MLArray:
            return self._dense(result._view)
        return map_leaves(self._leaf, result, refilled)

    def _leaf(self, result: Any) -> Any:
        if isinstance(result, MLArray):
            return self._dense(result._view)
        if isinstance(result, Labels):
            return self._labels(result)
        if is_sparse(result):
            return self._sparse(result) if len(result.shape) == 2 else result
        library = library_of(type(result))
        if library is NUMPY:
            is_numeric = isinstance(result, np.ndarray) and result.dtype in SUPPORTED
            if not is_numeric and type(result) is np.ndarray:  # text, say, which stays in NumPy
                return result.copy() if self._held.overlaps(host_view(result, result)) else result
        else:
            is_numeric = library.is_writer and not library.is_frame and library is not OWN
        return self._dense(in_place(result)) if is_numeric else result

    def _dense(self, view: View) -> Any:
        library = self._library
        backend = self._backend or library.place(view.backend)
        output_labels = self._output_labels(view.array.shape)
        copies = (backend is view.backend and self._held.overlaps(view)) or None
        result = output.write(view, library, backend, output_labels, None, copies)
        if isinstance(result, View):
            return wrap(result)
        return result[()] if type(result) is np.ndarray and not result.ndim else result

    def _labels(self, labels: Labels) -> Any:
        is_on_device = not labels.codes._view.backend.is_host
        stays = is_on_device and not (self._backend and self._backend.is_host)
        if stays and (decoded := decode_on_device(labels)) is not None:
            return self._dense(decoded._view)
        values = labels.decode()
        if values.dtype in SUPPORTED:
            return self._dense(in_place(values))
        if isinstance(self._library, Frames) and values.ndim:
            return self._library.wrap(values, self._output_labels(values.shape))
        return values

    def _sparse(self, result: Any) -> Any:
        matrix = sparse_in_place(result)
        copies = any(map(self._held.overlaps, matrix._parts.views)) or None
        if self._like is not None:
            return matrix.to_output(like=self._data, copy=copies)
        return matrix.to_output(array_library(self._library).sparse_kind, copy=copies)

    def _output_labels(self, shape: Shape) -> OutputLabels:
        behaviour, data = self._behaviour, self._data
        if not (self._library.is_frame and behaviour.keeps_labels):
            return OutputLabels(self._like)
        # A square frame's column means are as long as its row sums, and either may be the result.
        if not behaviour.is_per_row and _is_square(data):
            return OutputLabels(self._like)
        names = self._names() if len(shape) == 2 else None
        fits = names is not None and len(names) == shape[1]
        index = None if data is None else output.index_for(shape, data)
        return OutputLabels(self._like, index, names if fits else None)

    def _names(self) -> Names | None:
        match self._behaviour.columns:
            case Columns.DATA:
                return library_of(type(self._data)).columns(self._data)
            case Columns.FEATURES_IN:
                return fitted_names(self._estimator)
            case Columns.FEATURES_OUT:
                return names_out(self._estimator)
        return None


def _is_square(data: Any) -> bool:
    if not library_of(type(data)).is_frame:
        return False
    shape: Shape = getattr(data, "shape", ())
    return len(shape) == 2 and shape[0] == shape[1]
