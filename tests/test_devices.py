"""Devices, memory kinds, the transfer pipeline and per-device resources."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, peak_bytes, run_python

import mlarray as ml
from mlarray._convert import lanes, staging
from mlarray._core.device import backend_of
from mlarray._core.dtypes import SUPPORTED


def test_device_is_a_value(device):
    assert {ml.Device(str(device)): 1}[str(device)] == 1
    assert device in ml.devices()
    assert ml.devices()[0] == ml.Device("cpu:0") == "cpu"


def test_using_device_is_local_and_restored(device):
    seen = []
    with pytest.raises(KeyError), ml.using_device("cpu"):
        raise KeyError
    thread = threading.Thread(target=lambda: seen.append(ml.default_device()))
    thread.start()
    thread.join()
    assert (ml.default_device(), seen) == (device, ["cpu"])


@pytest.mark.parametrize("memory", ["device", "shared", "pinned"])
def test_memory_kinds(device, memory):
    x = ml.full((2, 3), 2.0, memory=memory)
    made = x, x[1:], ml.Buffer.empty(4, memory=memory), ml.eye(2, memory=memory)
    assert {item.memory for item in made} == {"device" if device == "cpu" else memory}
    assert_same(x + ml.ones(3), np.full((2, 3), 3.0))
    if memory != "device":
        x.to_output("numpy", copy=False)[0, 0] = 7
        assert x.sum().item() == 17


@pytest.fixture
def wire(monkeypatch, accelerator):
    """List the (target, source, nbytes) of every transfer."""
    backend, copies = backend_of(accelerator), []
    copy_bytes = backend.copy_bytes
    monkeypatch.setattr(backend, "copy_bytes", lambda *a: copies.append(a[:3]) or copy_bytes(*a))
    return copies


def test_pinned_data_goes_direct(wire):
    host = ml.ones(1_000_000, memory="pinned").to_output("numpy", copy=False)
    x = ml.MLArray(host)
    assert wire == [(x.ptr, host.ctypes.data, host.nbytes)]
    host[...] = 0  # safe once the call has returned
    assert x.sum().item() == 1_000_000


@pytest.mark.parametrize(("source", "target"), [("f8", "f4"), ("f4", "f8")])
def test_only_the_narrower_dtype_crosses(wire, source, target):
    values = np.ones((1000, 100), source)
    ml.MLArray(values, dtype=target, order="F").to_output("numpy", dtype=source)
    assert sum(nbytes for *_, nbytes in wire) == 2 * 4 * values.size


@pytest.mark.parametrize("threads", [1, 3, 40])
def test_lanes_are_few_and_reused(wire, fresh_lanes, monkeypatch, accelerator, threads):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", str(threads))
    monkeypatch.setattr(staging, "BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(staging, "DIRECT_BYTES", 1 << 14)
    values = np.arange(400_000.0).reshape(-1, 20)
    x = ml.MLArray(values, dtype="f4", order="F")
    sent = len(wire)
    back = ml.MLArray(x, order="C", device="cpu")
    assert_same(back, values.astype("f4"))
    slots = {source for _, source, _ in wire[:sent]} | {target for target, *_ in wire[sent:]}
    assert 2 <= len(slots) <= 2 * min(threads, lanes.MAX_LANES) < sent
    pool = lanes.lanes_of(backend_of(accelerator))
    pinned = [weakref.ref(slot.memory) for lane in pool._idle for slot in lane.slots]
    ml.release_memory()
    assert [memory() for memory in pinned] == [None] * len(slots)


def test_a_thread_that_found_no_work_does_not_hide_a_pinned_lane(accelerator):
    pool = lanes.Lanes(backend_of(accelerator))
    with pool.borrow(None), pool.borrow(None) as busy:
        pinned = busy.slot(0, 1024)
    with pool.borrow(None) as lane:
        assert lane.slots == [pinned]


def test_a_large_transfer_makes_no_temporary(accelerator):
    values = np.arange(8_000_000.0).reshape(-1, 20)
    ml.MLArray(values, dtype="f4", order="F")  # makes the lanes
    x, peak = peak_bytes(lambda: ml.MLArray(values, dtype="f4", order="F"))
    assert peak < x.nbytes * (accelerator.kind == "cuda") + 2**24  # a stand-in's are on the host
    back, peak = peak_bytes(lambda: ml.MLArray(x, device="cpu"))
    assert peak < back.nbytes + 2**24
    assert_same(back, values.astype("f4"))


def test_a_small_transfer_is_one_copy_and_pins_nothing(wire, accelerator):
    ml.release_memory()
    values = np.arange(6.0).reshape(2, 3)
    x = ml.MLArray(values)
    assert wire == [(x.ptr, values.ctypes.data, values.nbytes)]
    assert_same(ml.MLArray(values[::-1], dtype="i1", order="F")[::-1], values.astype("i1"))
    assert len(wire) == 3
    assert not lanes.lanes_of(backend_of(accelerator))._idle


@pytest.mark.parametrize("dtype", ["?", "f4"])
@pytest.mark.parametrize("count", [3, 5_000_000])
def test_any_byte_but_zero_arrives_as_true(accelerator, dtype, count):
    flags = np.resize(np.array([255, 0, 2], "u1"), count).view(bool)
    x = ml.MLArray(flags, dtype=dtype)
    assert x.astype("f8").sum().item() == np.count_nonzero(flags)
    assert (~x.astype(bool)).sum().item() == count - np.count_nonzero(flags)


def test_device_to_other_device(accelerator, monkeypatch):
    # A second backend on the same hardware shares nothing with the first, as another would.
    other = type(backend_of(accelerator))(accelerator.index)
    monkeypatch.setattr(staging, "BLOCK_BYTES", 256)
    monkeypatch.setattr("mlarray._array.array.backend_of", lambda device: other)
    values = np.arange(600.0).reshape(20, 30)
    moved = ml.MLArray(ml.MLArray(values)[::-1], dtype="i2", order="F", device="other")
    assert moved._view.backend is other
    assert_same(moved, values[::-1].astype("i2"))
    with pytest.raises(ValueError, match="row 4, column 8"):
        ml.MLArray(ml.MLArray(values), dtype="i1", device="other")


def test_a_device_without_float64_or_float16(accelerator, monkeypatch):
    absent = {np.dtype(name) for name in ("f2", "f8", "c16")}
    monkeypatch.setattr(backend_of(accelerator), "dtypes", SUPPORTED - absent)
    inferred = ml.MLArray([1.5]), ml.zeros(1), ml.MLArray(np.ones(1, "f2")), ml.check_array([[1]])
    assert {x.dtype.name for x in inferred} == {"float32"}
    assert ml.MLArray([1j]).dtype == "complex64"
    for explicit in (ml.MLArray, ml.zeros, ml.eye):
        with pytest.raises(TypeError, match="no float64"):
            explicit(1, dtype="f8")
    with pytest.raises(ValueError, match="range of float32"):
        ml.MLArray([1e300])


def test_allocation_failure(device):
    gc.collect()
    ml.release_memory(device)
    before = ml.memory_info(device).used
    with pytest.raises(MemoryError):
        ml.empty(2**50, dtype="u1")
    with pytest.raises(MemoryError):
        ml.MLArray(np.broadcast_to(1.0, 2**47), order="C")
    assert ml.memory_info(device).used == before
    assert ml.ones(3).sum().item() == 3


def test_a_forked_child_gets_a_clear_error(accelerator):
    code = """
        import os, signal
        import mlarray as ml
        x = ml.ones(3)
        x.tolist()
        if not os.fork():
            signal.alarm(30)
            for use in (lambda: ml.ones(3), x.tolist, lambda: x + 1, x.copy):
                try:
                    use()
                except RuntimeError as error:
                    print("spawn" in str(error), flush=True)
            del x, use
            print(ml.ones(3, device="cpu").sum().item(), flush=True)
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(code, MLARRAY_DEVICE=accelerator).split() == ["True"] * 4 + ["3.0", "0"]


@pytest.mark.parametrize("work", ["upload_in_a_short_lived_thread", "add_and_download"])
def test_repeated_work_leaks_nothing_on_sycl(sycl, work):
    """This counts malloc's bytes in use, as resident pages come and go by whole buffers."""
    code = f"""
        import ctypes, threading
        import numpy as np, mlarray as ml

        class Heap(ctypes.Structure):
            size = ctypes.c_size_t
            _fields_ = [("before", size * 7), ("in_use", size), ("after", size * 2)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap
        host = np.ones((200, 200))
        x = ml.MLArray(host)

        def upload_in_a_short_lived_thread():
            thread = threading.Thread(target=lambda: ml.MLArray(host, order="F"))
            thread.start()
            thread.join()

        def add_and_download():
            (x + x).to_output("numpy")

        def bytes_after_work():
            {work}()
            return mallinfo().in_use

        lows = [min(bytes_after_work() for _ in range(1000)) for _ in range(6)]
        print(np.median(np.diff(lows)) / 1000)
    """
    # The runtime itself loses some 60 bytes a call. The least of the leaks in question is 330.
    assert float(run_python(code, MLARRAY_DEVICE=sycl)) < 200


def test_threads_may_be_the_first_to_use_each_kind_of_operation(sycl):
    code = """
        import signal, threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, mlarray as ml
        signal.alarm(120)
        together = threading.Barrier(4)

        def work(values):
            together.wait()
            x = ml.MLArray(values)
            for operation in (np.copy, np.negative, np.max, np.cumsum, np.sort, np.fft.fft):
                together.wait()
                result = operation(x)
            return result[0].item().real

        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(work, np.arange(8.0).reshape(4, 2)))
    """
    assert run_python(code, MLARRAY_DEVICE=sycl) == "1.0 5.0 9.0 13.0"


def test_exit_with_work_pending(accelerator):
    code = """
        import mlarray as ml
        kept = ml.ones(1 << 22)
        for _ in range(10):
            kept = ml.sin(ml.MLArray(kept.to_output()))
    """
    run_python(code, MLARRAY_DEVICE=accelerator)


def test_subnormal_floats_survive_a_conversion(device):
    tiny = np.array([1e-40, -1e-40], "f4")
    assert_same(ml.MLArray(tiny).astype("f8").astype("f4"), tiny)
    with pytest.raises(ValueError, match="fraction"):
        ml.MLArray(ml.MLArray(tiny), dtype="i4")


def test_per_device_runs_once_with_the_device_current(device):
    calls = []

    @ml.per_device
    def handle():
        calls.append(ml.default_device())
        time.sleep(0.05)
        return object()

    with ThreadPoolExecutor(4) as pool:
        handles = set(pool.map(handle, [device] * 4))
    assert (handles, calls) == ({handle()}, [device])
    assert (handle("cpu") in handles) == (device == "cpu")


def draw_all():
    return [
        ml.random.uniform(-1, 3, (50, 100), dtype="f4"),
        ml.random.normal(5, 2, 5001),
        ml.random.integers(-2, 3, 5000, dtype="i1"),
        ml.random.integers(2**40, size=50),
        ml.random.permutation(50),
    ]


def test_random(device):
    ml.random.seed(7)
    first = draw_all()
    ml.random.seed(7)
    for ours, again, later in zip(first, draw_all(), draw_all()):
        assert ours.device == device
        assert_same(ours, again)
        assert (ours != later).any()
    uniform, normal, small, large, order = map(np.asarray, first)
    assert (uniform.dtype, uniform.shape, small.dtype) == ("f4", (50, 100), "i1")
    assert -1 <= uniform.min() < -0.9 < 2.9 < uniform.max() < 3
    assert (normal.mean(), normal.std()) == pytest.approx((5, 2), abs=0.15)
    assert set(small) == {-2, -1, 0, 1, 2}
    assert large.max() > 2**32
    assert sorted(order) == list(range(50)) != order.tolist()
    assert sorted(ml.random.permutation([[1, 2], [3, 4]]).tolist()) == [[1, 2], [3, 4]]
    assert ml.random.uniform(size=100_000, dtype="f2").max().item() < 1
    assert ml.random.normal(size=(0, 2)).shape == (0, 2)


def test_random_state(device):
    ml.random.seed(1)
    state = ml.random.get_random_state()
    ml.random.seed(2)
    ml.random.set_random_state(state)
    drawn = ml.random.normal()
    ml.random.seed(1)
    assert drawn == ml.random.normal()
    with pytest.raises(TypeError, match="RandomState"):
        ml.random.set_random_state(np.random.default_rng())


def test_random_state_of_another_queue(sycl):
    import dpctl
    import dpnp

    with pytest.raises(ValueError, match="another queue"):
        ml.random.set_random_state(dpnp.random.RandomState(1, sycl_queue=dpctl.SyclQueue()))


def test_benchmark(device):
    calls = []

    def step(x, *, scale):
        calls.append(x)
        return x * scale

    timings = ml.profiling.benchmark(step, (ml.ones(1000),), {"scale": 2}, n_repeat=4, n_warmup=2)
    assert len(calls) == 6
    assert timings.host_times.shape == timings.device_times[device].shape == (4,)
    assert (timings.device_times[device] > 0).all()
    assert str(timings).startswith("step, 4 repeats\n  host")
    assert len(ml.profiling.benchmark(list, max_duration=0).host_times) == 1
