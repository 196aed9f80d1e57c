"""Work on other streams. Each test fails if the wait that it names is removed.

dpnp itself holds the memory of its pending kernels, so on SYCL nothing is freed too early even
without our waits. The CUDA stand-in covers those waits where there is no GPU.
"""

import ctypes
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import mlarray as ml

SIZE = 1 << 20


class SyclStream:
    """Another queue. Every write first waits for a long chain of kernels."""

    def __init__(self, queue=None):
        import dpctl
        import dpnp.tensor

        self.xp, self.stream = dpnp.tensor, queue or dpctl.SyclQueue()
        self.ballast = self.xp.ones(1 << 22, sycl_queue=self.stream)
        # dpnp would upload a Python number, and wait for the queue to do so.
        self.numbers = self.xp.arange(3, dtype="f4", sycl_queue=self.stream)
        self.write_slowly(self.zeros(), 0)  # compiles the kernels
        self.stream.wait()

    def zeros(self, usm_type="device"):
        array = self.xp.zeros(SIZE, dtype="f4", usm_type=usm_type, sycl_queue=self.stream)
        self.stream.wait()
        return array

    def stall(self):
        for _ in range(12):
            self.xp.sin(self.ballast, out=self.ballast)

    def write_slowly(self, array, value):
        self.stall()
        self.xp.add(array, self.numbers[value], out=array)

    def bare(self, array):
        return array  # reading the SYCL interface waits by itself

    def take(self, x):
        capsule = x.__dlpack__(stream=self.stream, max_version=(1, 0))
        return self.xp._dlpack.from_dlpack_capsule(capsule).to_device(self.stream)

    def total(self, array):
        return float(self.xp.sum(array))

    @contextmanager
    def current(self):
        yield


class CudaStream:
    """Another stream, which the default one does not wait for."""

    SPIN = """extern "C" __global__ void spin() {
        for (long long start = clock64(); clock64() - start < 300000000LL;) {}
    }"""

    def __init__(self, stream=None):
        import cupy

        self.xp, self.stream = cupy, stream or cupy.cuda.Stream(non_blocking=True)
        self.spin = cupy.RawKernel(self.SPIN, "spin")
        self.write_slowly(self.zeros(), 0)  # compiles the kernels
        self.stream.synchronize()

    def zeros(self):
        array = self.xp.zeros(SIZE, "f4")
        self.xp.cuda.Device().synchronize()
        return array

    def stall(self):
        with self.stream:
            self.spin((1,), (1,), ())

    def write_slowly(self, array, value):
        self.stall()
        with self.stream:
            array += value

    def bare(self, array):
        with self.stream:
            interface = array.__cuda_array_interface__
        return SimpleNamespace(__cuda_array_interface__=interface, keep=(array, self.stream))

    def take(self, x):
        with self.stream:
            return self.xp.from_dlpack(x)

    def total(self, array):
        with self.stream:
            return float(array.sum())

    def current(self):
        return self.stream


@pytest.fixture
def other(accelerator):
    return CudaStream() if accelerator.kind == "cuda" else SyclStream()


@pytest.fixture
def ours(accelerator):
    """The stream that mlarray works on, with its kernels compiled."""
    x = ml.zeros(SIZE, dtype="f4")
    (x.copy() + 1).sum().item()
    if accelerator.kind == "sycl":
        return SyclStream(x.to_output().sycl_queue)
    import cupy

    return CudaStream(cupy.cuda.Stream.null)


READS = {
    "compute": lambda x: x.sum().item(),
    "download": lambda x: np.asarray(x).sum(),
    "copy": lambda x: x.copy().sum().item(),
    "export": lambda x: float(x.to_output().sum()),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_import_waits_for_the_producer(ours, other, read):
    array = other.zeros()
    other.write_slowly(array, 1)
    x = ml.MLArray(other.bare(array))
    assert read(x) == SIZE
    other.write_slowly(array, 1)  # and for what it writes later
    assert read(x) == 2 * SIZE


def test_dlpack_import_waits_for_the_producer(ours, other):
    array = other.zeros()
    other.write_slowly(array, 1)

    def export(**options):
        with other.current():
            return array.__dlpack__(**options)

    producer = SimpleNamespace(__dlpack__=export, __dlpack_device__=array.__dlpack_device__)
    assert ml.from_dlpack(producer).sum().item() == SIZE


def test_the_host_waits_for_a_dlpack_producer(sycl):
    other = SyclStream()
    array = other.zeros("shared")
    other.write_slowly(array, 1)
    producer = SimpleNamespace(
        __dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__
    )
    assert ml.from_dlpack(producer).to_output("numpy", copy=False).sum() == SIZE


@pytest.mark.parametrize(
    "export", [ml.MLArray.__dlpack__, ml.Buffer.__sycl_usm_array_interface__.fget]
)
def test_a_consumer_that_names_no_queue_finds_the_work_done(sycl, export):
    x = ml.zeros(SIZE, dtype="f4", memory="shared")
    array = x.to_output().get_array()
    address = x.ptr  # which would wait by itself
    SyclStream(array.sycl_queue).write_slowly(array, 1)
    export(x)
    assert ctypes.c_float.from_address(address).value == 1


def test_the_producer_does_not_run_ahead_of_us(ours, other):
    array = other.zeros()
    x = ml.MLArray(other.bare(array))
    ours.stall()
    copied = x.copy()
    with other.current():
        array += 1
    other.total(array)
    assert copied.sum().item() == 0


def test_export_orders_the_consumer(ours, other):
    x = ml.zeros(SIZE, dtype="f4")
    ours.write_slowly(x.to_output() if x.device.kind == "cuda" else x.to_output().get_array(), 1)
    assert other.total(other.take(x)) == SIZE


def test_download_waits_for_our_own_work(ours):
    ones, x = ml.ones(SIZE, dtype="f4"), ml.zeros(SIZE, dtype="f4")
    ours.stall()
    x[...] = ones
    assert np.asarray(x).sum() == SIZE


def test_a_download_is_checked_once_it_has_arrived(ours):
    gaps = ml.full((10, 10), np.nan, dtype="f4")
    ml.ones((10, 10), dtype="f4").tolist()  # leaves finite values in the block that NumPy reuses
    ours.stall()
    with pytest.raises(ValueError, match="NaN"):
        ml.check_array(gaps, device="cpu")


def test_a_lane_is_not_passed_on_while_on_the_wire(accelerator, ours):
    def upload(value):
        return ml.MLArray(np.full(SIZE, value, "f4"), device=accelerator)

    upload(0)  # pinning a lane's memory may wait for the device
    ours.stall()
    with ThreadPoolExecutor(2) as pool:
        uploads = list(pool.map(upload, (1, 2)))
    assert [x.sum().item() for x in uploads] == [SIZE, 2 * SIZE]


def test_a_lane_is_not_refilled_while_on_the_wire(ours):
    values = np.arange(20_000_000, dtype="i4")
    ml.MLArray(-values)  # pinning a lane's memory may wait for the device
    ours.stall()
    assert np.array_equal(np.asarray(ml.MLArray(values)), values)


def test_host_memory_is_free_when_an_upload_returns(ours):
    # Pinned, since CUDA itself would set pageable data aside before it returned.
    values = ml.ones(1000, memory="pinned").to_output("numpy", copy=False)
    ml.default_device().synchronize()
    ours.stall()
    x = ml.MLArray(values)
    values[...] = 0
    assert x.sum().item() == 1000


def test_a_foreign_owner_is_held_until_our_work_is_done(ours):
    class Pool:
        """Recycles its block as soon as it is dropped, as a library's allocator may."""

        def __init__(self):
            self.block = ml.ones(SIZE, dtype="f4", memory="pinned")
            self.host = self.block.to_output("numpy", copy=False)

        def __del__(self):
            self.host[...] = 0

    pool = Pool()
    pool.block.device.synchronize()
    alive = weakref.ref(pool)
    raw = ml.Buffer.from_pointer(pool.block.ptr, 4 * SIZE, device=pool.block.device, owner=pool)
    x = ml.MLArray(raw, dtype="f4", shape=SIZE)
    ours.stall()
    copied = x.copy()
    del pool, raw, x
    assert copied.sum().item() == SIZE
    deadline = time.monotonic() + 30
    while alive() is not None and time.monotonic() < deadline:
        time.sleep(0.01)
    assert alive() is None


def test_memory_is_not_reused_under_another_stream(ours, other):
    x = ml.zeros(SIZE, dtype="f4")
    other.write_slowly(other.take(x), 1)
    del x
    reused = ml.zeros(SIZE, dtype="f4")
    reused.device.synchronize()
    other.total(other.zeros())
    assert reused.sum().item() == 0


def test_two_threads_on_two_streams(accelerator, other):
    streams, totals = [other, type(other)()], [None, None]
    shared = ml.ones(SIZE, dtype="f4")

    def work(place):
        array = streams[place].zeros()
        streams[place].write_slowly(array, place + 1)
        with streams[place].current():
            totals[place] = ml.MLArray(array) + shared

    threads = [threading.Thread(target=work, args=(place,)) for place in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [total.sum().item() for total in totals] == [2 * SIZE, 3 * SIZE]
