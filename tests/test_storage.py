"""Pickles and `serialize`."""

import copy
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, optional

import mlarray as ml
from mlarray.testing import strategies

joblib = optional("joblib")
sp = optional("scipy.sparse")

SAMPLES = Path(__file__).with_name("stored")
MATRIX = np.arange(6.0).reshape(2, 3)


def out_of_band(value):
    buffers = []
    stream = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(stream, buffers=buffers)


def through_json(value):
    header, frames = value.serialize()
    return type(value).deserialize(json.loads(json.dumps(header)), list(map(bytes, frames)))


TRIPS = {
    "protocol 4": lambda value: pickle.loads(pickle.dumps(value, 4)),
    "protocol 5": lambda value: pickle.loads(pickle.dumps(value, 5)),
    "out of band": out_of_band,
    "deepcopy": copy.deepcopy,
    "serialize": lambda value: type(value).deserialize(*value.serialize()),
    "json": through_json,
}
trips = pytest.mark.parametrize("trip", TRIPS.values(), ids=TRIPS)


@trips
@given(strategies.numpy_arrays(), st.sampled_from([None, "C", "F"]))
def test_arrays(device, trip, values, order):
    x = ml.MLArray(values, order=order)
    back = trip(x)
    assert_same(back, values)
    assert back.device == device
    assert x.order in (None, back.order)


@trips
def test_buffers_and_sparse_arrays(device, trip):
    buffer = trip(ml.Buffer(ml.asarray([1, 2], dtype="u1")))
    assert (type(buffer), bytes(buffer), buffer.device) == (ml.Buffer, b"\1\2", device)
    for format in ("csr", "csc", "coo") if device.kind != "sycl" else ():
        matrix = trip(ml.SparseMLArray(sp.csr_array(MATRIX), format=format))
        assert (matrix.format, matrix.device) == (format, device)
        assert_same(matrix.toarray(), MATRIX)


def test_frames_stay_put_and_copies_are_private(device):
    x = ml.MLArray(MATRIX, order="F")
    header, (frame,) = x.serialize()
    assert (frame.device, frame.ptr, ml.MLArray.deserialize(header, [frame]).ptr) == (
        device,
        x.ptr,
        x.ptr,
    )
    assert x.ptr not in (copy.copy(x).ptr, copy.deepcopy(x).ptr)
    assert pickle.loads(pickle.dumps(device)) == device


def test_out_of_band_never_copies_on_the_host():
    for values in (MATRIX, MATRIX.T, np.broadcast_to(MATRIX, MATRIX.shape)):
        back = out_of_band(ml.MLArray(values))
        assert (back.ptr, back.readonly) == (MATRIX.ctypes.data, not values.flags.writeable)


def test_only_visible_elements_are_stored(device):
    assert len(pickle.dumps(ml.zeros(1_000_000)[::500_000])) < 500


def test_joblib_maps_a_fitted_estimator(device, tmp_path):
    from estimators import Ridge

    model = Ridge().fit(MATRIX, [1, 2])
    joblib.dump([model, ml.MLArray(MATRIX, order="F")], tmp_path / "model")
    loaded, x = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same(loaded.predict(MATRIX), model.predict(MATRIX))
    assert_same(x, MATRIX)
    assert (x.order, x.readonly) == ("F", device == "cpu")


def test_pickles_name_public_paths_only(device):
    from estimators import Ridge

    sparse = ml.SparseMLArray(sp.csr_array(MATRIX), device="cpu")
    stream = pickle.dumps(
        [Ridge().fit(MATRIX, [1, 2]), sparse, ml.Buffer(b"x"), ml.Labels([0], [1])]
    )
    words = {word for _, word, _ in pickletools.genops(stream) if isinstance(word, str)}
    assert {word for word in words if word.startswith("mlarray")} == {"mlarray"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format version 2, newer"),
        ({"format": None}, "damaged"),
        ({"dtype": "|O"}, "damaged"),
        ({"shape": [2, -3]}, "damaged"),
        ({"shape": "23"}, "damaged"),
        ({"shape": [2, 4]}, "wrong size"),
        ({"order": None}, "damaged"),
        ({"device": "abacus"}, "damaged"),
    ],
)
def test_bad_headers(change, message):
    header, frames = ml.MLArray(MATRIX).serialize()
    with pytest.raises(ValueError, match=message):
        ml.MLArray.deserialize({**header, **change}, frames)


def test_bad_frames():
    header, frames = ml.MLArray(MATRIX).serialize()
    for wrong, message in (([bytes(47)], "wrong size"), (frames * 2, "1 frame"), ([None], "bytes")):
        with pytest.raises(ValueError, match=message):
            ml.MLArray.deserialize(header, wrong)
    header, (data, indices, indptr) = ml.SparseMLArray(sp.csr_array(MATRIX)).serialize()
    with pytest.raises(ValueError, match="outside its shape"):
        ml.SparseMLArray.deserialize(header, [data, b"\x7f" * indices.nbytes, indptr])


def test_a_big_endian_writer():
    header = {"format": 1, "device": "cpu", "dtype": ">i2", "shape": [1], "order": "C"}
    assert_same(ml.MLArray.deserialize(header, [b"\1\2"]), np.array([258], "i2"))


@pytest.mark.parametrize("origin", ["cpu", "cuda"])
def test_format_1_samples_still_open(origin):
    """These files must never change: they stand for what users have stored."""
    stored = pickle.loads((SAMPLES / f"format1-{origin}.pickle").read_bytes())
    home = ml.Device.restore("cpu" if origin == "cpu" else "cuda:0")
    assert home.kind == (origin if origin in {device.kind for device in ml.devices()} else "cpu")
    assert stored["device"] == stored["array"].device == stored["sparse"].device == home
    assert_same(stored["array"], MATRIX.astype("f4"))
    assert stored["array"].order == "F"
    assert bytes(stored["buffer"]) == b"bytes"
    assert_same(stored["sparse"].toarray(), MATRIX)
    assert_same(ml.MLArray.deserialize(*stored["serialized"]), MATRIX.astype("f4"))

    from estimators import Ridge

    model = Ridge()
    vars(model).update(stored["ridge attributes"])
    np.testing.assert_allclose(model.predict(MATRIX), [1 + 1 / 29, 2 - 1 / 29])
    assert ml.asnumpy(model.coef_).shape == (3,)
