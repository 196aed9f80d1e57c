"""What crosses between dask and mlarray keeps its values, columns and flags."""

import numpy as np
import pytest
from support import assert_same, optional, run_python

import mlarray as ml

distributed = pytest.importorskip("distributed")

import dask.array as da
import dask.dataframe as dd
import pandas as pd
from distributed.protocol import deserialize_bytes, serialize_bytes

sp = optional("scipy.sparse")


def partitioned(*frames):
    return dd.from_map(
        frames.__getitem__, range(len(frames)), meta=frames[0][:0], enforce_metadata=False
    )


def test_partitions_are_aligned_by_column_name():
    first = pd.DataFrame({"a": [1.0], "b": [2.0]})
    assert_same(ml.dask.asarray(partitioned(first, first[["b", "a"]])).compute(), [[1.0, 2]] * 2)
    with pytest.raises(ValueError, match="Partition 1 has other columns"):
        ml.dask.asarray(partitioned(first, first.rename(columns={"a": "c"}))).compute()


def test_integers_round_only_to_a_named_dtype():
    large = np.array([1, 2**53 + 1])
    for collection in (
        partitioned(pd.DataFrame({"a": pd.array(large, "Int64")})),
        da.ma.masked_equal(da.from_array(large, 1), 0),
    ):
        for dtype in (None, ("f4", "f8")):
            with pytest.raises(ValueError, match="row 1.* would round"):
                ml.dask.asarray(collection, dtype=dtype).compute()
        assert ml.dask.asarray(collection, dtype="f8").compute().ravel().tolist() == [1, 2**53]


def test_what_was_writable_arrives_writable():
    for value in (ml.ones(3), ml.ones(3, dtype="u1"), ml.Buffer(ml.ones(3))):
        assert not deserialize_bytes(serialize_bytes(value)).readonly
    matrix = deserialize_bytes(serialize_bytes(ml.SparseMLArray(sp.eye_array(2))))
    matrix.data *= 2
    assert matrix.toarray().tolist() == [[2, 0], [0, 2]]
    frozen = ml.MLArray(bytes(8), dtype="u1", shape=8)
    assert deserialize_bytes(serialize_bytes(frozen)).readonly


@pytest.mark.parametrize("imports", ["mlarray, distributed", "distributed, mlarray"])
def test_messages_are_understood_in_any_import_order(imports):
    message = serialize_bytes(ml.arange(1000))
    code = f"""
        import {imports}, dask.sizeof
        x = distributed.protocol.deserialize_bytes({message!r})
        print(int(x[7]), dask.sizeof.sizeof(x), type(distributed.protocol.__loader__).__name__)
    """
    assert run_python(code) == "7 8000 SourceFileLoader"


def test_dask_cuda_learns_where_a_sparse_matrix_is(device, tmp_path, monkeypatch):
    from mlarray import _dask_protocols

    (tmp_path / "spiller.py").write_text(
        "import dask.utils\nis_device_object = dask.utils.Dispatch()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_dask_protocols, "_DASK_CUDA", "spiller")
    _dask_protocols._register_with_dask_cuda()
    from spiller import is_device_object

    assert is_device_object(ml.SparseMLArray(sp.eye_array(2))) == (device.kind == "cuda")
