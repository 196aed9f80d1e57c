"""The CUDA stand-in shows the faults that it is there to show."""

import numpy as np
import pytest
import test_ordering as ordering
from support import assert_same
from test_ordering import CudaStream

import mlarray as ml
from mlarray._core.device import backend_of

pytestmark = pytest.mark.usefixtures("stand_in")

REVERSE = """template <class T> __global__ void reverse(T* values, int shift) {
    __shared__ T tile[64];
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    T total = tile[63 - threadIdx.x] + shift;
    for (int by = 16; by; by /= 2) total += __shfl_down_sync(~0u, total, by);
    values[threadIdx.x] = total;
}"""


@pytest.mark.parametrize(
    ("waits", "name"),
    [
        ("wait", "import_waits_for_the_producer"),
        ("wait", "the_producer_does_not_run_ahead_of_us"),
        ("wait", "memory_is_not_reused_under_another_stream"),
        ("finish drain", "a_lane_is_not_refilled_while_on_the_wire"),
        ("finish drain", "host_memory_is_free_when_an_upload_returns"),
        ("is_idle", "a_foreign_owner_is_held_until_our_work_is_done"),
    ],
)
def test_ordering_tests_fail_without_the_waits(cuda, cupy, monkeypatch, waits, name):
    test = getattr(ordering, f"test_{name}")
    arguments = CudaStream(cupy.cuda.Stream.null), CudaStream(), ordering.READS["copy"]
    for method in waits.split():
        monkeypatch.setattr(backend_of(cuda), method, lambda *_: True)
    with pytest.raises(AssertionError):
        test(*arguments[: test.__code__.co_argcount])
    cuda.synchronize()


@pytest.mark.parametrize("non_blocking", [False, True])
def test_only_blocking_streams_take_turns_with_the_default_one(cupy, non_blocking):
    array = CudaStream().zeros()
    with cupy.cuda.Stream(non_blocking=non_blocking):
        array += 1
    assert float(array[0]) == (not non_blocking)


def test_fresh_and_freed_memory_is_poisoned(cupy):
    assert ml.empty(5, dtype="f4").min().item() > 1e30
    x = ml.ones(5, dtype="f4")
    dangling = cupy.ndarray(
        5, "f4", cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(x.ptr, 20, None), 0)
    )
    early = dangling + 0
    del x
    assert (float(early[0]), float(dangling[0]) > 1e30) == (1, True)


def test_cupys_differences_remain(cupy):
    array = cupy.arange(6.0).reshape(2, 3)
    assert (array.T + 1).flags.c_contiguous
    assert (type(array.sum()), array.sum().shape) == (cupy.ndarray, ())
    assert_same(array[:, [4]].get(), [[1.0], [4.0]])
    assert abs(float(cupy.linalg.inv(cupy.zeros((2, 2)))[0, 0])) > 1e30
    with pytest.raises(TypeError, match="Unsupported type"):
        array + np.ones(3)
    with pytest.raises(TypeError, match="initial"):
        cupy.sum(array, initial=1)


def test_waits_and_launches_are_counted(stand_in, cupy):
    array = cupy.arange(6.0)
    with stand_in.counting() as counts:
        mask = array > 2
    assert (counts["launches"], counts["waits"]) == (1, 0)
    with stand_in.counting() as counts:
        chosen = array[mask]
    assert counts["waits"] == 1
    assert_same(chosen.get(), [3.0, 4.0, 5.0])


def test_a_capture_refuses_outside_events_and_waits(cupy):
    stream, outside = cupy.cuda.Stream(), cupy.cuda.Stream.null.record()
    stream.begin_capture()
    try:
        for call in (
            stream.synchronize,
            lambda: stream.wait_event(outside),
            cupy.cuda.Stream.null.record,
        ):
            with pytest.raises(RuntimeError, match="StreamCapture"):
                call()
    finally:
        stream.end_capture()


def test_kernels_need_their_barriers_and_the_right_arguments(stand_in):
    def first_sum(source, shift):
        values = np.arange(64)
        stand_in.run_on_host(source, "reverse<long long>", 1, 64, values, shift)
        return values[0]

    assert first_sum(REVERSE, np.int32(1)) == sum(range(33, 65))
    assert first_sum(REVERSE.replace("__syncthreads();", ""), np.int32(1)) != sum(range(33, 65))
    for shift in 1, np.float32(1):
        with pytest.raises(TypeError, match="was given"):
            first_sum(REVERSE, shift)
