"""How long CUDA memory and streams live, and what may happen while a graph is captured."""

import gc
import threading
import time
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same
from test_ordering import SIZE, CudaStream

import mlarray as ml
from mlarray._convert import staging
from mlarray._core.device import backend_of
from mlarray._interop.arrays import torch as torch_library
from mlarray._interop.registry import BY_KIND
from mlarray._memory import reaper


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


@pytest.fixture
def torch(cupy, monkeypatch):
    """torch on the GPU or, where it has none, what mlarray asks of a CUDA tensor, on CuPy."""
    real = pytest.importorskip("torch")
    if real.cuda.is_available():
        return SimpleNamespace(
            tensor=real.from_dlpack,
            stream=lambda other: real.cuda.stream(real.cuda.ExternalStream(other.stream.ptr)),
            total=lambda tensor, other: float(tensor.sum()),
        )
    handles = [0]

    class Tensor:
        is_cuda, is_cpu, is_quantized, is_nested, layout = True, False, False, False, real.strided
        _is_zerotensor = is_conj = is_neg = staticmethod(bool)

        def __init__(self, array):
            self.array, self.shape, self.dtype = array, array.shape, getattr(real, array.dtype.name)
            self.data_ptr, self.get_device = lambda: array.data.ptr, lambda: array.device.id
            self.stride = lambda: [step // array.itemsize for step in array.strides]

        def detach(self):
            return self

    @contextmanager
    def stream(other):
        handles.append(other.stream.ptr)
        yield
        handles.pop()

    fake = SimpleNamespace(**vars(real))
    fake.Tensor, fake.from_dlpack = Tensor, lambda capsule: Tensor(cupy.from_dlpack(capsule))
    fake._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda index: handles[-1])
    fake.cuda = SimpleNamespace(is_available=lambda: True)
    monkeypatch.setattr(torch_library, "imported", lambda name: fake)
    monkeypatch.setattr(
        torch_library, "current_stream_of", torch_library.current_stream_of.__wrapped__
    )
    return SimpleNamespace(
        tensor=Tensor, stream=stream, total=lambda tensor, other: other.total(tensor.array)
    )


def test_torchs_current_stream_is_followed_at_each_use(torch):
    other = CudaStream()
    array = other.zeros()
    x = ml.MLArray._wrap(BY_KIND["torch"].read(torch.tensor(array.reshape(4, -1).T[1:]), None))
    assert (x.ptr, x.strides) == (array.data.ptr + 4, (4, SIZE))
    with torch.stream(other):
        other.write_slowly(array, 1)
        assert x.sum().item() == SIZE - 4


def test_a_tensor_made_under_a_side_stream_waits_for_that_stream_alone(torch, monkeypatch):
    other, ours, calls = CudaStream(), CudaStream(), []
    monkeypatch.setattr(reaper, "hold", lambda *held: calls.append(held))
    with ours.current():
        x = ml.zeros(SIZE, dtype="f4")
        ours.stall()
        x += 1
        with torch.stream(other):
            tensor = x.to_output("torch")
            assert torch.total(tensor, other) == SIZE
    del x, tensor
    assert [events for *_, events in calls if events is None] == []


@pytest.mark.parametrize("used_on", [0, 1])
def test_streams_outlive_an_array_in_the_same_garbage_cycle(cupy, used_on):
    cycle = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    with cycle[0]:
        cycle.append(ml.ones(10))
    with cycle[used_on]:
        cycle[2] += 1
    alive = list(map(weakref.ref, cycle[:2]))
    ml.empty(1)  # the backend remembers the stream of its last allocation
    cycle.append(cycle)
    del cycle
    gc.collect()  # a destroyed stream would raise in a destructor, and fail this test
    assert [stream() for stream in alive] == [None, None]


def test_lanes_leave_other_devices_alone(stand_in, cupy, monkeypatch):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", "4")
    monkeypatch.setattr(staging, "DIRECT_BYTES", 1024)
    runtime, chosen = cupy.cuda.runtime, []
    with cupy.cuda.Device(1), monkeypatch.context() as patch:
        set_device = runtime.setDevice
        patch.setattr(runtime, "setDevice", lambda index: chosen.append(index) or set_device(index))
        for _ in range(20):  # enough for another thread to take a chunk
            ml.MLArray(np.ones(100_000), device="cuda:1")
    assert 0 not in chosen
