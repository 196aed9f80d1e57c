"""The CUDA backend. These run under ``--devices cuda:0``, on a GPU or with ``--stand-in``."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, run_python
from test_ordering import SIZE, CudaStream

import mlarray as ml
from mlarray._interop.arrays import torch as adapter
from mlarray._interop.protocols import dlpack
from mlarray._interop.registry import BY_KIND

MATRIX = np.arange(6.0).reshape(2, 3)


def test_all_memory_is_rmms_and_the_callers_state_is_untouched(cupy):
    import rmm

    allocator, resource = cupy.cuda.get_allocator(), rmm.mr.get_current_device_resource()
    before = cupy.get_default_memory_pool().used_bytes()
    with cupy.cuda.Stream() as stream:
        x = ml.MLArray(MATRIX, order="F")
        results = x, ml.sort(x @ x.T), ml.zeros(3), x[[1]]
        with pytest.raises(ValueError, match="fraction"):
            ml.MLArray(x / 2, dtype="i4")
        assert cupy.cuda.get_current_stream() is stream
    assert all(isinstance(result.owner, rmm.DeviceBuffer) for result in results)
    assert cupy.get_default_memory_pool().used_bytes() == before
    assert (cupy.cuda.get_allocator(), rmm.mr.get_current_device_resource()) == (
        allocator,
        resource,
    )


def test_the_programs_resource_is_used(cuda):
    code = """
        import rmm, mlarray as ml
        counter = rmm.mr.StatisticsResourceAdaptor(rmm.mr.CudaMemoryResource())
        rmm.mr.set_current_device_resource(counter)
        x = ml.empty(1024, dtype="u1")
        print(counter.allocation_counts.current_bytes, ml.memory_info().used)
    """
    assert run_python(code, MLARRAY_DEVICE=None) == "1024 1024"


def test_the_pool_gives_memory_back(cuda):
    x = ml.empty(1 << 28, dtype="u1")
    assert ml.memory_info().used >= x.nbytes
    del x
    cuda.synchronize()
    assert ml.memory_info().cached >= 1 << 28
    ml.release_memory()
    assert ml.memory_info().cached < 1 << 28


@pytest.mark.parametrize("version", range(4))
def test_interface_versions(cupy, version):
    source = cupy.asarray(MATRIX)
    interface = {
        "shape": [2, 3],
        "typestr": "<f8",
        "data": (source.data.ptr, True),
        "version": version,
    }
    x = ml.MLArray(SimpleNamespace(__cuda_array_interface__=interface))
    assert (x.ptr, x.readonly) == (source.data.ptr, True)
    assert_same(x, MATRIX)
    exported = x.__cuda_array_interface__
    assert (exported["data"], exported["stream"], exported["strides"]) == ((x.ptr, True), 1, None)
    assert x.to_output("cupy").data.ptr != x.ptr


@pytest.mark.gpu
def test_device_buffer_is_raw_memory(cuda):
    import rmm

    block = rmm.DeviceBuffer.to_device(MATRIX.tobytes())
    x = ml.MLArray(block, dtype="f8", shape=(2, 3), order="C")
    assert (x.ptr, x.owner) == (block.ptr, block)
    assert_same(x, MATRIX)
    assert ml.MLArray(rmm.DeviceBuffer(size=0), dtype="f8", shape=0).size == 0


@pytest.mark.gpu
def test_numba_kernel_writes_to_our_memory(cuda):
    numba_cuda = pytest.importorskip("numba.cuda")

    @numba_cuda.jit
    def double(values):
        values[numba_cuda.grid(1)] *= 2

    x = ml.arange(4.0)
    double[1, 4](x)
    double[1, 4](x.to_output("numba"))
    assert x.tolist() == [0, 4, 8, 12]


def test_per_thread_default_stream(cupy):
    with cupy.cuda.Stream.ptds:
        assert_same(ml.MLArray(cupy.asarray(MATRIX) + 1, order="F"), MATRIX + 1)
        assert cupy.cuda.get_current_stream() == cupy.cuda.Stream.ptds
    cupy.cuda.Stream.ptds.use()
    try:
        ml.ones(3)
        assert cupy.cuda.get_current_stream() == cupy.cuda.Stream.ptds
    finally:
        cupy.cuda.Stream.null.use()


@pytest.mark.gpu
def test_torch_shares_memory_from_a_managed_resource(cuda):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("torch was built without CUDA")
    code = """
        import rmm, mlarray as ml
        rmm.mr.set_current_device_resource(rmm.mr.ManagedMemoryResource())
        x = ml.ones(3)
        print(x.memory, x.to_output("torch", copy=False).data_ptr() == x.ptr)
    """
    assert run_python(code, MLARRAY_DEVICE=None) == "shared True"


@pytest.mark.gpu
def test_cudf_stays_on_the_device(cuda):
    cudf = pytest.importorskip("cudf")
    df = cudf.DataFrame({"a": [1, None], "b": [0.5, 1.5]}, index=[7, 3])
    with ml.trace_copies() as copies:
        x = ml.MLArray(df)
        out = x.to_output(like=df)
    assert {copy.source for copy in copies} == {cuda}
    assert_same(x, [[1, 0.5], [np.nan, 1.5]])
    assert out.index.equals(df.index)


def test_allocations_are_device_buffers_that_exports_keep_alive(cupy):
    import rmm

    gc.collect()
    before = ml.memory_info().used
    x = ml.MLArray(MATRIX.T)
    assert isinstance(x.owner, rmm.DeviceBuffer)
    assert (x.ptr, x.order, x.memory) == (x.owner.ptr, "F", "device")
    out = x[::-1, 1].to_output()
    assert (type(out), out.strides, out.data.ptr) == (cupy.ndarray, (-8,), x.ptr + 40)
    del x
    assert_same(out.get(), MATRIX[1, ::-1])
    assert ml.memory_info().used > before
    del out
    ml.default_device().synchronize()
    assert ml.memory_info().used <= before


def test_running_out_of_memory_leaves_cupys_allocator_alone(cupy):
    outside = cupy.cuda.get_allocator()
    with pytest.raises(MemoryError):
        ml.empty(1 << 45, dtype="u1")
    assert cupy.cuda.get_allocator() == outside


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_default_streams_in_an_interface_need_no_events(stand_in, cupy, stream):
    source = cupy.asarray(MATRIX) + 1
    interface = {**source.__cuda_array_interface__, "stream": stream}
    with stand_in.counting() as counts:
        assert_same(ml.MLArray(SimpleNamespace(__cuda_array_interface__=interface)), MATRIX + 1)
    assert not counts["stream_waits"]


def test_interface_export(cupy):
    x = ml.MLArray(MATRIX)
    assert x.__cuda_array_interface__ == {
        "version": 3,
        "shape": (2, 3),
        "typestr": "<f8",
        "descr": [("", "<f8")],
        "data": (x.ptr, False),
        "strides": None,
        "stream": 1,
    }
    assert ml.broadcast_to(x[0], (2, 3)).__cuda_array_interface__["data"] == (x.ptr, True)
    assert x[:0].__cuda_array_interface__["data"][0] == 0
    assert ml.MLArray(ml.empty((0, 2)).to_output()).shape == (0, 2)


def test_an_interface_names_a_stream_that_follows_our_work(cupy):
    first, second = CudaStream(), CudaStream()
    with first.current():
        x = ml.zeros(SIZE, dtype="f4")
        first.stall()
        x += 1
    with second.current():
        assert x.__cuda_array_interface__["stream"] == second.stream.ptr
        assert second.total(cupy.asarray(x)) == SIZE


def test_cupy_arrays_and_device_buffers_are_shared(cuda):
    source = ml.MLArray(MATRIX)
    with ml.using_device("cpu"):
        wrapped = ml.MLArray(source.to_output("cupy").T)
        raw = ml.MLArray(source.owner, dtype="f8", shape=(3, 2), order="F")
    for x in (wrapped, raw):
        assert (x.ptr, x.device) == (source.ptr, cuda)
        assert_same(x, MATRIX.T)
    with pytest.raises(TypeError, match="Raw memory"):
        ml.MLArray(source.owner)


def test_an_empty_array_has_a_null_pointer_whatever_its_layout(cuda):
    interface = {"shape": (0, 2), "typestr": ">f8", "data": (0, False)}
    assert ml.MLArray(SimpleNamespace(__cuda_array_interface__=interface)).shape == (0, 2)


def test_an_interface_to_the_hosts_memory_is_refused(cuda):
    with pytest.raises(ValueError, match="not CUDA's memory"):
        ml.MLArray(SimpleNamespace(__cuda_array_interface__=MATRIX.__array_interface__))


def test_a_broadcast_numba_array_is_not_contiguous(cupy):
    source = cupy.asarray(MATRIX)
    interface = {**source.__cuda_array_interface__, "strides": None}  # as Numba describes it
    array = SimpleNamespace(__cuda_array_interface__=interface, strides=(0, 8))
    assert BY_KIND["numba"].read(array, None).array.strides == (0, 8)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_managed_memory_is_exported_as_plain_cuda_memory(cupy, max_version):
    x = ml.ones(3, memory="shared")
    assert x.__dlpack_device__() == (2, 0)
    capsule = x.__dlpack__(max_version=max_version)
    assert dlpack._tensor(capsule).device_type == 2
    assert cupy.from_dlpack(capsule).data.ptr == x.ptr


def test_cudfs_default_stream_is_ordered_with_ours(cupy):
    class Frame(dict):
        ndim, columns = 2, ("a",)

        def __len__(self):
            return SIZE

    theirs, ours = CudaStream(cupy.cuda.Stream.null), CudaStream()
    array = theirs.zeros()
    theirs.write_slowly(array, 1)
    frame = Frame(a=SimpleNamespace(dtype=array.dtype, null_count=0, to_cupy=lambda copy: array))
    with ours.current():
        ours.stall()
        matrix = BY_KIND["cudf"].read(frame, None).array
    array += 1
    cupy.cuda.Stream.null.synchronize()
    assert ours.total(matrix) == SIZE


def test_torchs_stream_stays_ordered_with_ours(cupy, monkeypatch):
    theirs = CudaStream()
    torch = SimpleNamespace(
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda index: theirs.stream.ptr),
        from_dlpack=cupy.from_dlpack,
    )
    monkeypatch.setattr(adapter, "imported", lambda name: torch)
    monkeypatch.setattr(adapter, "current_stream_of", adapter.current_stream_of.__wrapped__)
    x = ml.zeros(SIZE, dtype="f4")
    theirs.write_slowly(BY_KIND["torch"].write(x._view, None), 1)
    assert x.sum().item() == SIZE


def test_streams_take_turns_at_the_generator(stand_in, cupy):
    first, second = CudaStream(), CudaStream()
    with first.current():
        ml.random.permutation(3)
    with second.current(), stand_in.counting() as counts:
        ml.random.permutation(3)
    assert counts["stream_waits"] == 1


def test_linear_algebra_reports_failure(cuda):
    import cupyx

    with pytest.raises(np.linalg.LinAlgError):
        ml.linalg.inv(ml.zeros((2, 2)))
    assert cupyx.geterr()["linalg"] == "ignore"


def test_a_second_device_leaves_the_current_one_alone(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    x = ml.MLArray(ml.MLArray(MATRIX, device="cuda:0") + 1, device="cuda:1", order="F") * 2
    assert (x.device, x.to_output().device.id, cupy.cuda.Device().id) == ("cuda:1", 1, 0)
    assert_same(ml.MLArray(x, device="cuda:0", dtype="f4"), 2 * MATRIX.astype("f4") + 2)
