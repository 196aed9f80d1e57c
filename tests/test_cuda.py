"""What only a GPU can show. These run under ``--devices cuda:0``."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, run_python

import mlarray as ml

MATRIX = np.arange(6.0).reshape(2, 3)


def test_all_memory_is_rmms_and_the_callers_state_is_untouched(cuda):
    import cupy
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
def test_interface_versions(cuda, version):
    import cupy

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


def test_per_thread_default_stream(cuda):
    import cupy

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
