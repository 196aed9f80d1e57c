"""What a type checker makes of batches and sparse matrices. mypy checks this; nothing runs it."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any, Literal, assert_type

from numpy.typing import NDArray

import mlarray as ml
from mlarray import MLArray, SparseMLArray

Targets = MLArray | NDArray[Any]


def batches(data: Path, labels: list[str], matrix: SparseMLArray) -> None:
    assert_type(len(ml.iter_batches(data, 4)), int)
    assert_type(ml.iter_batches(data, 4).columns, list[Hashable] | None)
    assert_type(next(iter(ml.iter_batches(data, 4, order="F", shuffle=True))), MLArray)
    assert_type(next(iter(ml.iter_batches(data, 4, y=labels))), tuple[MLArray, Targets])
    assert_type(next(iter(ml.iter_batches(data, 4, sample_weight="w"))), tuple[MLArray, MLArray])
    for item in ml.iter_batches(matrix, 4, y=labels, sample_weight=[1.0]):
        assert_type(item, tuple[SparseMLArray, Targets, MLArray])
    ml.iter_batches(data, 4, order="K")  # type: ignore[call-overload]
    ml.iter_batches(data, 4, shufle=True)  # type: ignore[call-overload]


def sparse(matrix: SparseMLArray, dense: MLArray) -> None:
    assert_type(matrix.format, Literal["csr", "csc", "coo"])
    assert_type(matrix @ dense, MLArray)
    assert_type(matrix @ matrix.T, SparseMLArray)
    assert_type(2 * matrix / dense, SparseMLArray)
    assert_type(matrix.sum(axis=0), MLArray)
    assert_type(matrix.to_output("mlarray"), SparseMLArray)
    assert_type(matrix.to_output(like=dense), SparseMLArray)
    matrix.data *= 2
    matrix.asformat("lil")  # type: ignore[arg-type]
    matrix.to_output("numpy")  # type: ignore[call-overload]
