"""What a user's type checker makes of arrays. mypy checks this file, and nothing calls it.

Each ignored error must occur: under --strict, an ignore that is not needed is itself an error.
"""

from typing import Any, Literal, assert_type

from numpy.typing import NDArray

import mlarray as ml
from mlarray import MLArray


def outputs(x: MLArray) -> None:
    assert_type(x.to_output("numpy"), NDArray[Any])
    assert_type(x.to_output("numpy", dtype="float32", copy=True), NDArray[Any])
    assert_type(x.to_output("mlarray"), MLArray)
    assert_type(ml.asnumpy(x), NDArray[Any])
    x.to_output("pandas", columns=["a"], index=[0])
    x.to_output(like=[0])
    x.to_output("nunpy")  # type: ignore[call-overload]
    x.to_output("numpy", cpy=True)  # type: ignore[call-overload]


def literals(x: MLArray) -> None:
    assert_type(x.order, Literal["C", "F"] | None)
    assert_type(x.memory, Literal["device", "shared", "pinned"])
    assert_type(x.astype("int8", "K", "same_kind").copy("A"), MLArray)
    assert_type(x.flags.writeable, bool)
    assert_type(x.flags["C_CONTIGUOUS"], bool)
    x.flags.writeable = False  # type: ignore[misc]
    MLArray(x, order="K")  # type: ignore[arg-type]
    x.copy("c")  # type: ignore[arg-type]
    x.ravel("X")  # type: ignore[arg-type]
    x.reshape(-1, order="K")  # type: ignore[arg-type]
    x.astype("int8", casting="any")  # type: ignore[arg-type]
    ml.asarray(x, order="X")  # type: ignore[arg-type]
    ml.copyto(x, 0, casting="any")  # type: ignore[arg-type]
    ml.zeros(2, memory="fast")  # type: ignore[arg-type]
    ml.zeros_like(x, order="X")  # type: ignore[arg-type]


def reductions(x: MLArray) -> None:
    assert_type(x.sum(0, dtype="float64", keepdims=True), MLArray)
    assert_type(x.std(axis=(0, 1), ddof=1), MLArray)
    assert_type(x.argmax(axis=0), MLArray)
    assert_type(ml.var(x, correction=1), MLArray)
    x.sum(axes=0)  # type: ignore[call-arg]
    x.mean(ddof=1)  # type: ignore[call-arg]
    x.max(dtype="float64")  # type: ignore[call-arg]
    x.argmax((0, 1))  # type: ignore[arg-type]
    ml.sum(x, keepdim=True)  # type: ignore[call-arg]


def operators(x: MLArray, y: MLArray) -> None:
    assert_type(x + 1, MLArray)
    assert_type(1 + x, MLArray)
    assert_type(2.0**x, MLArray)
    assert_type(x == y, MLArray)
    assert_type(x != 0, MLArray)
    assert_type(0 < x, MLArray)  # noqa: SIM300
    assert_type(x @ y, MLArray)
    assert_type(-x & ~y, MLArray)
    assert_type(abs(x), MLArray)
    assert_type(divmod(x, 2), tuple[MLArray, MLArray])
    x += 1
    assert_type(x[0], MLArray)


def named_results(x: MLArray) -> None:
    u, s, vh = ml.linalg.svd(x)
    assert_type((u, s, vh), tuple[MLArray, MLArray, MLArray])
    assert_type(ml.linalg.qr(x).R, MLArray)
    assert_type(ml.linalg.eigh(x).eigenvalues, MLArray)
    assert_type(ml.linalg.slogdet(x).logabsdet, MLArray)
    assert_type(ml.unique_all(x).indices, MLArray)
    assert_type(ml.unique_counts(x).counts, MLArray)
    assert_type(ml.unique_inverse(x).inverse_indices, MLArray)
    print(ml.linalg.svd(x).V)  # type: ignore[attr-defined]


def kernels(x: MLArray, weights: MLArray | None) -> None:
    with ml.native(x, weights, writes=[x]) as arrays:
        assert_type(arrays, tuple[Any, ...])
    ml.native(writes=x)  # type: ignore[arg-type]
    ml.native([1, 2])  # type: ignore[arg-type]


def probabilities(x: MLArray) -> None:
    assert_type(ml.special.logsumexp(x, (0, 1), keepdims=True), MLArray)
    ml.special.softmax(x, keepdims=True)  # type: ignore[call-arg]
    rng = ml.random.default_rng(0, device=x.device)
    assert_type(ml.random.default_rng(rng), ml.random.Generator)
    assert_type(rng.choice(x, 2, replace=False, p=x[0]), MLArray)
    ml.random.default_rng("0")  # type: ignore[arg-type]


def names(x: MLArray) -> None:
    assert_type(ml.stencil.padded(x), MLArray)
    print(ml.dask.asarray, ml.profiling.__all__, ml.testing.__all__)
    ml.zeroes(2)  # type: ignore[attr-defined]
    ml.stencil.paded(x)  # type: ignore[attr-defined]
