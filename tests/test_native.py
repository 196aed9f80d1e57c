"""Handing arrays to kernels: `ml.native`, `ptr`, and CuPy's own functions."""

import gc
import inspect
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same
from test_ordering import SIZE, CudaStream, SyclStream

import mlarray as ml

ADD_ONE = """extern "C" __global__ void add_one(const float* x, float* out) {
    out[threadIdx.x] = x[threadIdx.x] + 1;
}"""


def test_shares_memory_and_layout(device):
    x, out = ml.arange(12.0).reshape(3, 4).T[::-1], ml.zeros((4, 3))
    with ml.trace_copies() as copies, ml.native(x, None, writes=[out]) as (values, none, target):
        assert type(values) is type(target) is type(out.to_output())
        assert (values.strides, ml.MLArray(values, copy=False).ptr, none) == (
            x.strides,
            x.ptr,
            None,
        )
        target[...] = values
    assert not list(copies)
    assert_same(out, x)


def test_the_arrays_device_is_the_default(accelerator):
    x = ml.zeros(3)
    with ml.using_device("cpu"):
        with pytest.raises(KeyError), ml.native(x):
            raise KeyError
        with ml.native(x):
            assert ml.default_device() == accelerator
        assert ml.default_device() == "cpu"


def test_read_only(device):
    x = ml.zeros(3)
    frozen = ml.broadcast_to(x, (2, 3))
    with pytest.raises(ValueError, match="read-only"), ml.native(writes=[x, frozen]):
        pass
    with ml.native(x, frozen, writes=[x]) as (values, _, target):
        if device.kind != "cuda":
            with pytest.raises(ValueError, match="read-only"):
                values[0] = 1
        target[1] = 2
    x[2] = 3
    assert x.tolist() == [0, 2, 3]


def test_refusals(accelerator):
    x = ml.zeros((2, 2))
    with pytest.raises(ValueError, match="different devices"), ml.native(x, x.to_device("cpu")):
        pass
    with pytest.raises(TypeError, match="list of arrays"), ml.native(writes=x):
        pass
    with pytest.raises(ValueError, match="only be copied"), ml.native(writes=[[1, 2]]):
        pass


def test_arrays_may_outlive_the_block(device):
    with ml.native(ml.full(100, 7.0)) as (kept,):
        pass
    gc.collect()
    ml.zeros(100)
    assert float(kept.sum()) == 700


def test_makes_the_device_and_rmm_current(stand_in, cupy):
    x = ml.zeros(3, device="cuda:1")
    with ml.native(x) as (values,):
        made = values + 1
    assert (made.device.id, cupy.cuda.Device().id) == (1, 0)
    assert type(ml.MLArray(made)._view.backend.owner(made)) is type(x.owner)


def written_on_another_stream():
    producer = CudaStream()
    with producer.current():
        x, out = ml.zeros(32, dtype="f4"), ml.zeros(32, dtype="f4")
        producer.stall()
        x += 1
    return x, out, producer


@pytest.mark.parametrize("launcher", ["cupy", "numba", "torch"])
@pytest.mark.parametrize("finishes_first", [True, False])
def test_orders_the_stream_of_the_launch(cupy, launcher, finishes_first, monkeypatch):
    current = CudaStream()
    theirs = {"cupy": current, "numba": CudaStream(cupy.cuda.Stream.null), "torch": CudaStream()}
    launching = theirs[launcher]
    if launcher == "numba":
        monkeypatch.setitem(sys.modules, "numba.cuda", SimpleNamespace())
    if launcher == "torch":
        cuda = SimpleNamespace(is_available=lambda: True)
        torch = SimpleNamespace(cuda=cuda, Tensor=type("Tensor", (), {}))
        monkeypatch.setitem(sys.modules, "torch", torch)
        monkeypatch.setattr(
            "mlarray._namespace.native.current_stream_of", lambda _: lambda: launching.stream
        )
    x, out, producer = written_on_another_stream()
    with current.current(), ml.native(x, writes=[out]) as arrays:
        launching.stall()
        cupy.RawKernel(ADD_ONE, "add_one")((1,), (32,), arrays, stream=launching.stream)
        if finishes_first:  # before the producer, unless it was made to wait
            launching.stream.synchronize()
    with producer.current():
        assert out.tolist() == [2] * 32


def test_one_stream_needs_no_events(stand_in):
    x = ml.zeros(3)
    with stand_in.counting() as counts, ml.native(x, writes=[x]):
        assert x.ptr
    assert not +counts


def test_ptr_orders_the_current_stream(cupy):
    current = CudaStream()
    x, out, producer = written_on_another_stream()
    with current.current():
        addresses = np.uintp(x.ptr), np.uintp(out.ptr)
    with producer.current():
        out.fill(0)  # use in between does not make the array forget the stream
    with current.current():
        current.stall()
        cupy.RawKernel(ADD_ONE, "add_one")((1,), (32,), addresses)
    with producer.current():
        assert out.tolist() == [2] * 32


def test_ptr_waits_on_sycl(sycl):
    other = SyclStream()
    array = other.zeros("shared")
    x = ml.MLArray(array)
    other.write_slowly(array, 1)
    seen = ml.Buffer.from_pointer(x.ptr, x.nbytes, device="cpu", owner=x)
    assert np.frombuffer(bytes(seen), "f4").sum() == SIZE


def test_cupys_conversions_and_ufuncs(cupy):
    x, out, _ = written_on_another_stream()
    assert cupy.asarray(x).data.ptr == x.ptr
    assert cupy.add(x, x).tolist() == (cupy.ones(32) + x).tolist() == [2] * 32
    cupy.negative(x, out=out)
    assert out.tolist() == [-1] * 32


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin"]
)
def test_cupys_reductions(cupy, name):
    values = np.array([[1.0, 5, 2], [4, 3, 6]])
    function = inspect.unwrap(getattr(cupy, name))  # CuPy's own, even on the stand-in
    for options in ({}, {"axis": 1}, {"axis": 0, "keepdims": True}):
        result = function(ml.asarray(values), **options)
        expected = getattr(np, name)(values, **options)
        np.testing.assert_allclose(np.asarray(result), expected, strict=True)
