"""Holding what an estimator's methods return to the right types and values."""

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlarray._core.dtypes import NotNumericError
from mlarray._estimator import nests
from mlarray._estimator.behaviour import PREDICTS, TRANSFORMS
from mlarray._interop.registry import BY_KIND, array_library, library_of
from mlarray._namespace.creation import asnumpy
from mlarray._sparse import foreign
from mlarray._sparse.matrix import SparseMLArray, is_sparse
from mlarray.testing._containers import Container


def require(holds: object, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


def values_of(data: Any) -> NDArray[Any]:
    """Return any dense or sparse data in NumPy, with labels that are not numbers as objects."""
    if is_sparse(data):
        data = SparseMLArray(data, device="cpu").toarray()
    try:
        return asnumpy(data)
    except NotNumericError:
        return np.asarray(data.to_numpy() if library_of(type(data)).kind == "cudf" else data, "O")


def parts_of(result: Any) -> Iterator[Any]:
    """Yield the items of a tuple, list or dict in order, at any depth, or else the result."""
    if not nests.is_nest(result):
        yield result
        return
    for item in nests.items_of(result):
        yield from parts_of(item)


def check_types(method: str, result: Any, X: Any, container: Container) -> None:
    for part in parts_of(result):
        if is_sparse(part):
            kind = "mlarray" if isinstance(part, SparseMLArray) else foreign.kind_of(part)
            wanted = array_library(BY_KIND[container.kind]).sparse_kind
            require(kind == wanted, _wrong_type(method, part, wanted))
        elif not isinstance(part, numbers.Number | np.generic | str | None):
            _check_dense_type(method, part, X, container)


def _check_dense_type(method: str, result: Any, X: Any, container: Container) -> None:
    own, library = BY_KIND[container.kind], library_of(type(result))
    values = values_of(result)
    # Any other method may have declared that it gives frames.
    gives_frames = method in TRANSFORMS or (method not in PREDICTS and library.is_frame)
    wanted, device = own if gives_frames else array_library(own), container.device
    is_held = (
        wanted.is_frame if values.dtype == object else wanted.holds(values.dtype, values.shape)
    )
    if not is_held:
        wanted = BY_KIND["numpy"]
    is_right = library.kind == wanted.kind and (
        wanted.kind != "numpy" or type(result) is np.ndarray
    )
    require(is_right, _wrong_type(method, result, wanted.kind))
    found = library.backend_of(result).device
    require(found == device or not is_held, f"{method} returned data on the wrong device, {found}")
    if (index := library.index(result)) is not None and len(index) == len(X):
        require(index.equals(X.index), f"{method} lost the row index")


def _wrong_type(method: str, result: object, wanted: str) -> str:
    return f"{method} returned the wrong type, {type(result).__name__}, not {wanted}"


def check_values(results: dict[str, Any], expected: dict[str, Any], rtol: float, when: str) -> None:
    for method, result in results.items():
        parts, references = list(parts_of(result)), list(parts_of(expected[method]))
        require(len(parts) == len(references), f"{method} gave another number of results{when}")
        for got, wanted in zip(map(values_of, parts), map(values_of, references)):
            if object in (got.dtype, wanted.dtype):
                require(got.tolist() == wanted.tolist(), f"{method} gave different labels{when}")
            else:
                require(_are_close(got, wanted, rtol), f"{method} gave different numbers{when}")


def _are_close(got: NDArray[Any], wanted: NDArray[Any], rtol: float) -> bool:
    if wanted.dtype.kind in "biu":  # labels or indices, where a near miss is a miss
        return np.array_equal(got, wanted)
    margin = rtol * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return got.shape == wanted.shape and np.allclose(got, wanted, 0, margin, equal_nan=True)
