"""Dask, on a real cluster of two worker processes."""

import os
import signal
import time

import cuda_stand_in
import numpy as np
import pytest
from support import assert_same, optional

import mlarray as ml

distributed = pytest.importorskip("distributed")

import dask
import dask.array as da
from dask.sizeof import sizeof
from dask_ridge import fit_ridge, predict_ridge

import mlarray.dask

pd, sp = optional("pandas"), optional("scipy.sparse")

X = np.random.default_rng(0).normal(size=(442, 10)) / 20
Y = 150 + X @ np.arange(10.0) + np.sin(np.arange(442))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    stand_in = ["import cuda_stand_in; cuda_stand_in.install()\n"]
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            preload=stand_in if cuda_stand_in.is_installed() else [],
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def from_pandas(frame, npartitions):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=npartitions)


def test_serializers_do_not_copy():
    x = ml.MLArray(X, order="F")
    sparse = ml.SparseMLArray(sp.csr_array(X))
    for value, address in (
        (x, lambda v: v.ptr),
        (ml.Buffer(x), lambda v: v.ptr),
        (sparse, lambda v: v.data.ptr),
    ):
        header, frames = distributed.protocol.serialize(value, ["cuda", "dask"])
        back = distributed.protocol.deserialize(header, frames)
        assert (header["serializer"], type(back), address(back)) == (
            "dask",
            type(value),
            address(value),
        )
        assert sizeof(value) == value.nbytes
    assert (
        dask.tokenize.tokenize(x)
        == dask.tokenize.tokenize(x.copy())
        != dask.tokenize.tokenize(x + 1)
    )


def test_workers_exchange_arrays(client, device):
    first, second = client.scheduler_info()["workers"]
    made = client.submit(ml.MLArray, X, order="F", device=str(device), workers=first, pure=False)
    doubled = client.submit(ml.multiply, made, 2, workers=second).result()
    assert (doubled.order, doubled.device) == ("F", device)
    assert_same(doubled, 2 * X)


def test_as_a_chunk_type(client):
    blocks = ml.dask.asarray(da.from_array(X, (100, 4)), dtype=("f8", "f4"), order="F")
    assert blocks.blocks[0, 0].compute().order == "F"
    for operation in (
        lambda a: a[5:300:7, ::-1],
        lambda a: (a + 1).mean(axis=0),
        lambda a: a.T @ a,
    ):
        result = operation(blocks).compute()
        assert type(result) is ml.MLArray
        np.testing.assert_allclose(np.asarray(result), operation(X), atol=1e-12)
    assert_same(ml.dask.to_output(blocks.rechunk(200), "numpy").compute(), X)


def test_frames_get_one_dtype(client):
    df = pd.DataFrame({"a": pd.array([1, 2, 3, None], "Int64"), "b": [True, False, True, True]})
    blocks = ml.dask.asarray(from_pandas(df, npartitions=2))
    assert [block.compute().dtype for block in blocks.to_delayed().flat] == ["f8", "f8"]
    back = ml.dask.to_output(blocks, "pandas", columns=["a", "b"]).compute()
    assert_same(back, [[1, 1], [2, 0], [3, 1], [np.nan, 1]])


def test_conversion_is_lazy_and_errors_name_the_row(client):
    values = np.zeros((10, 4))
    values[7, 3] = 0.5
    blocks = ml.dask.asarray(da.from_array(values, (3, 2)), dtype="i4")
    with pytest.raises(ValueError, match="row 7, column 3"):
        blocks.compute()
    with pytest.raises(TypeError, match="compute"):
        ml.MLArray(blocks)
    with pytest.raises(TypeError, match="not a dask array"):
        ml.dask.to_output(values, "numpy")


def assert_ridge_matches(features, target):
    pytest.importorskip("sklearn")
    from estimators import Ridge

    coef, intercept = fit_ridge(features, target)
    predicted = predict_ridge(features, coef, intercept).compute()
    np.testing.assert_allclose(predicted, Ridge().fit(X, Y).predict(X))


def test_ridge_from_arrays_and_frames(client):
    assert_ridge_matches(da.from_array(X, (50, 4)), da.from_array(Y, 70))
    df = from_pandas(pd.DataFrame(X).assign(y=Y), npartitions=4)
    assert_ridge_matches(df.drop(columns="y"), df["y"])


def test_ridge_after_blocks_spill_to_disk(client):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()
        return len(dask_worker.data.slow)

    blocks = ml.dask.asarray(da.from_array(X, (50, -1)), order="F").persist()
    distributed.wait(blocks)
    assert sum(client.run(spill).values()) >= blocks.npartitions
    assert_ridge_matches(blocks, da.from_array(Y, 50))


def test_ridge_when_a_worker_dies_midway(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (5, 0) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    blocks = ml.dask.asarray(da.from_array(X, (50, -1)))
    assert_ridge_matches(blocks.map_blocks(die_once, meta=blocks._meta), da.from_array(Y, 50))
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2, timeout=60)
