"""The example estimator that has kernels of its own."""

from importlib import import_module

import numpy as np
import pytest
from test_cuda_kernels import compile_for_gpu

from mlarray.testing import check_interchange


@pytest.fixture
def example():
    pytest.importorskip("numba")
    pytest.importorskip("sklearn")
    return import_module("kernel_neighbors")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equals_scikit_learn(device, example, dtype):
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(90, 5)).astype(dtype), rng.normal(size=(300, 5))
    y = rng.choice(["ash", "elm", "oak"], len(X))
    ours = example.NearestNeighbor().fit(X, y)
    expected = KNeighborsClassifier(1, metric="manhattan").fit(X, y).predict(queries)
    assert ours.predict(queries).tolist() == expected.tolist()
    assert ours.predict(queries[:1]).tolist() == expected[:1].tolist()
    assert ours.score(X, y) == 1


def test_takes_every_container(device, example):
    check_interchange(example.NearestNeighbor(), devices=[device])


@pytest.mark.parametrize("real", ["float", "double"])
def test_nvrtc_compiles_the_kernel(example, real):
    assert ".local" not in compile_for_gpu(f"#define REAL {real}\n{example.SOURCE}")
