"""How long CUDA memory and streams live, and what may happen while a graph is captured."""

import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same
from test_ordering import SIZE, CudaStream

import mlarray as ml
from mlarray._convert import staging
from mlarray._core.device import backend_of


@pytest.fixture
def cupy(cuda):
    import cupy

    return cupy


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.01)
    return holds()


class Recycler:
    """Owns device memory, and overwrites it when dropped, as a library's allocator may."""

    def __init__(self):
        self.block = ml.ones(SIZE, dtype="f4", memory="pinned")
        self.host = self.block.to_output("numpy", copy=False)

    def array(self):
        raw = ml.Buffer.from_pointer(self.block.ptr, 4 * SIZE, device=self.block.device, owner=self)
        return ml.MLArray(raw, dtype="f4", shape=SIZE)

    def __del__(self):
        self.host[...] = 0


def test_one_stream_needs_no_ordering(stand_in):
    x = ml.ones(10)
    with stand_in.counting() as counts:
        y = (x + x)[2:].copy().to_output()
        del x, y
    assert counts["records"] == counts["stream_waits"] == counts["waits"] == 0


def test_foreign_memory_is_held_for_the_streams_that_we_lent_it_to(cupy):
    owner, other = Recycler(), CudaStream()
    alive = weakref.ref(owner)
    lent = other.take(owner.array())
    other.stall()
    with other.current():
        copied = lent.copy()
    del owner, lent
    assert other.total(copied) == SIZE
    assert eventually(lambda: alive() is None)


def test_a_destructor_does_not_wait_for_an_unknown_consumer(stand_in, cupy, monkeypatch):
    backend, waiters = backend_of("cuda:0"), []
    synchronize = backend.synchronize
    monkeypatch.setattr(
        backend, "synchronize", lambda: waiters.append(threading.current_thread()) or synchronize()
    )
    x, stranger = ml.ones(SIZE, dtype="f4"), CudaStream()
    lent = cupy.from_dlpack(x.__dlpack__(stream=stranger.stream.ptr))
    with stranger.current():
        copied = lent.copy()
    del x, lent
    reused = ml.zeros(SIZE, dtype="f4")
    assert (reused.sum().item(), stranger.total(copied)) == (0, SIZE)
    assert eventually(lambda: waiters)
    assert threading.current_thread() not in waiters


def test_a_thread_that_takes_an_array_over_does_not_hide_anothers_work(cupy):
    x, first, second = ml.zeros(SIZE, dtype="f4"), CudaStream(), CudaStream()
    allocation, array = x._view.allocation, x._view.array
    allocation.acquire(first.stream)
    allocation.acquire(second.stream)  # by another thread, before the first has queued its work
    first.write_slowly(array, 1)
    allocation.release(first.stream)
    allocation.release(second.stream)
    assert x.sum().item() == SIZE


def test_work_is_captured_whatever_stream_came_before(cupy):
    x, stream = ml.ones(100), cupy.cuda.Stream(non_blocking=True)
    foreign = cupy.full(100, 2.0)
    x += foreign  # compiles the kernel
    x.device.synchronize()
    with stream:
        stream.begin_capture()
        x += foreign
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
    assert x.sum().item() == 700


def test_streams_that_exports_name_outlive_them(cupy):
    x, streams, handles = ml.ones(10), {}, []
    for _ in range(20):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            handles.append(x.__cuda_array_interface__["stream"])
            streams[stream.ptr] = weakref.ref(stream)
    del stream
    assert all(streams[handle]() is not None for handle in handles if handle != 1)
    assert sum(alive() is not None for alive in streams.values()) < 20


def test_streams_do_not_share_a_transforms_plan(cupy):
    cache = cupy.fft.config.get_plan_cache()
    x, plans = ml.MLArray(np.arange(64.0)), []
    for stream in [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]:
        with stream:
            for _ in range(2):
                np.testing.assert_allclose(ml.fft.fft(x), np.fft.fft(np.arange(64.0)), atol=1e-9)
                plans.append(cache.get(("mine",)))
                cache[("mine",)] = SimpleNamespace(gpus=None, work_area=None)
    assert [plan is not None for plan in plans] == [False, True, False, True]
    cache.clear()


@pytest.mark.parametrize("count", [300_000, 3_000_000])
def test_partly_registered_host_memory(cupy, count):
    values, back = np.arange(float(count)), np.zeros(count)
    runtime = cupy.cuda.runtime
    for array in (values, back):
        runtime.hostRegister(array.ctypes.data, 1 << 20, 0)
    try:
        x = ml.MLArray(values)
        ml.copyto(back, x)
    finally:
        for array in (values, back):
            runtime.hostUnregister(array.ctypes.data)
    assert_same(back, values)


def test_lanes_work_on_the_callers_stream(cupy, monkeypatch):
    monkeypatch.setattr(staging, "DIRECT_BYTES", 1024)
    monkeypatch.setenv("MLARRAY_NUM_THREADS", "4")
    values, other = np.arange(5000.0).reshape(50, 100), CudaStream()
    with other.current():
        x = ml.zeros(values.shape, order="F")
        other.stall()
        x += 1
        x[...] = values
        other.stall()
        x += 1
        assert_same(ml.MLArray(x, order="C", device="cpu"), values + 1)
