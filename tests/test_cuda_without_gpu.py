"""The CUDA backend on the real RMM and CuPy packages, with host memory in place of a GPU's."""

import gc
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import assert_same

import mlarray as ml
from mlarray._backends import registry
from mlarray._backends.host import HOST
from mlarray._core.device import backend_at, backend_of
from mlarray._interop.protocols import dlpack
from mlarray._interop.registry import BY_KIND

cupy = pytest.importorskip("cupy")
rmm = pytest.importorskip("rmm")

MATRIX = np.arange(12.0).reshape(3, 4)


def on_host(array):
    return as_strided(
        HOST.from_pointer(array.data.ptr, array.itemsize, array).view(array.dtype),
        array.shape,
        array.strides,
    )


@pytest.fixture
def gpu(monkeypatch):
    """Replace the driver's calls, and nothing else. Yields the live blocks and the stream calls."""
    from mlarray._backends.cuda import backend as cuda

    state = SimpleNamespace(blocks={}, waits=[], frees=[], stream=cupy.cuda.Stream.null)

    def allocate(nbytes, stream):
        block = HOST.allocate(nbytes, "device")
        state.blocks[block.ctypes.data] = block
        return block.ctypes.data

    def free(address, nbytes, stream):
        del state.blocks[address]
        state.frees.append(stream.__cuda_stream__()[1])

    def memcpy(target, source, nbytes, kind, stream):
        HOST.from_pointer(target, nbytes, None)[...] = HOST.from_pointer(source, nbytes, None)

    def convert(target, source, rules):
        on_host(target)[...] = on_host(source)
        return True

    resource = rmm.mr.LimitingResourceAdaptor(
        rmm.mr.CallbackMemoryResource(allocate, free), 1 << 20
    )
    backend = cuda.CudaBackend(0)
    monkeypatch.setattr(rmm.mr, "get_per_device_resource", lambda index: resource)
    monkeypatch.setattr(cupy.cuda, "Device", lambda index: nullcontext())
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda index=0: state.stream)
    monkeypatch.setattr(cuda.runtime, "memcpyAsync", memcpy)
    monkeypatch.setattr(
        cuda.runtime, "pointerGetAttributes", lambda address: SimpleNamespace(type=2)
    )
    monkeypatch.setattr(backend, "index_at", lambda address, named: 0)
    monkeypatch.setattr(backend, "convert", convert)
    monkeypatch.setattr(backend, "synchronize", lambda: None)
    monkeypatch.setattr(backend, "record", lambda stream: stream.ptr)
    monkeypatch.setattr(
        backend, "wait", lambda stream, event: state.waits.append((stream.ptr, event))
    )
    monkeypatch.setattr(backend, "finish", lambda event: None)
    monkeypatch.setattr(backend, "is_idle", lambda stream: True)
    monkeypatch.setattr(registry, "current_index", lambda kind: 0)
    monkeypatch.setitem(registry._loaded, ("cuda", 0), backend)
    backend_at.cache_clear()
    with ml.using_device("cuda:0"):
        yield state
    gc.collect()
    backend_at.cache_clear()


def stream_at(handle):
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def test_allocations_are_device_buffers_that_exports_keep_alive(gpu):
    x = ml.MLArray(MATRIX.T)
    assert isinstance(x.owner, rmm.DeviceBuffer)
    assert (x.ptr, x.order, x.device, x.memory) == (x.owner.ptr, "F", "cuda:0", "device")
    assert_same(x, MATRIX.T)
    out = x[::-1, 1].to_output()
    assert (type(out), out.strides, out.data.ptr) == (cupy.ndarray, (-8,), x.ptr + 56)
    del x
    assert len(gpu.blocks) == 1
    del out
    assert not gpu.blocks


def test_cupys_own_allocations_go_through_rmm_only_inside_our_calls(gpu):
    outside = cupy.cuda.get_allocator()
    with backend_of("cuda:0").activate():
        temporary = cupy.ndarray(10)
    assert list(gpu.blocks) == [temporary.data.ptr]
    with pytest.raises(MemoryError):
        ml.empty(1 << 20)
    assert cupy.cuda.get_allocator() == outside


def test_streams_are_ordered_before_use_and_before_the_free(gpu):
    gpu.stream = stream_at(100)
    x = ml.MLArray(MATRIX)
    gpu.stream = stream_at(200)
    assert x.__cuda_array_interface__["stream"] == 200
    assert gpu.waits == [(200, 100)]
    del x
    assert (set(gpu.waits[1:]), gpu.frees) == ({(100, 200)}, [100])


@pytest.mark.parametrize(
    ("stream", "waits"), [(None, []), (1, []), (2, []), (77, [(0, 77), (77, 0)])]
)
def test_interface_import_honours_its_stream(gpu, stream, waits):
    interface = {**MATRIX.__array_interface__, "stream": stream}
    x = ml.MLArray(SimpleNamespace(__cuda_array_interface__=interface))
    assert (x.ptr, x.device) == (MATRIX.ctypes.data, "cuda:0")
    assert_same(x, MATRIX)
    assert gpu.waits == waits


def test_interface_export(gpu):
    x = ml.MLArray(MATRIX)
    assert x.__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<f8",
        "descr": [("", "<f8")],
        "data": (x.ptr, False),
        "strides": None,
        "stream": 1,
    }
    assert ml.broadcast_to(x[0], (2, 4)).__cuda_array_interface__["data"] == (x.ptr, True)
    assert x[:0].__cuda_array_interface__["data"][0] == 0
    assert ml.MLArray(ml.empty((0, 2)).to_output()).shape == (0, 2)


def test_cupy_arrays_and_device_buffers_are_shared(gpu):
    source = ml.MLArray(MATRIX)
    with ml.using_device("cpu"):
        wrapped = ml.MLArray(source.to_output("cupy").T)
        raw = ml.MLArray(source.owner, dtype="f8", shape=(4, 3), order="F")
    for x in (wrapped, raw):
        assert (x.ptr, x.device) == (source.ptr, "cuda:0")
        assert_same(x, MATRIX.T)
    with pytest.raises(TypeError, match="Raw memory"):
        ml.MLArray(source.owner)


def test_an_empty_array_has_a_null_pointer_whatever_its_layout(gpu):
    interface = {"shape": (0, 2), "typestr": ">f8", "data": (0, False)}
    assert ml.MLArray(SimpleNamespace(__cuda_array_interface__=interface)).shape == (0, 2)


def test_a_broadcast_numba_array_is_not_contiguous(gpu):
    interface = {**MATRIX.__array_interface__, "strides": None}  # as Numba describes it
    array = SimpleNamespace(__cuda_array_interface__=interface, strides=(0, 8))
    assert BY_KIND["numba"].read(array, None).array.strides == (0, 8)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_managed_memory_is_exported_as_plain_cuda_memory(gpu, monkeypatch, max_version):
    def to_capsule(array, stream, max_version):
        capsule = on_host(array).__dlpack__(max_version=max_version)
        dlpack._tensor(capsule).device_type = 13  # as CuPy labels it
        return capsule

    x = ml.MLArray(MATRIX)
    monkeypatch.setattr(x._view.backend, "to_capsule", to_capsule)
    assert x.__dlpack_device__() == (2, 0)
    imported = cupy.from_dlpack(x.__dlpack__(max_version=max_version))  # 13 would need a driver
    assert (imported.data.ptr, imported.shape) == (x.ptr, x.shape)


def test_cudfs_default_stream_is_ordered_with_ours(gpu):
    def series(values):
        array = ml.MLArray(values).to_output()
        return SimpleNamespace(dtype=array.dtype, null_count=0, to_cupy=lambda copy: array)

    class Frame(dict):
        ndim, columns = 2, ("a", "b")

        def __len__(self):
            return 3

    frame = Frame(a=series([1, 2, 3]), b=series([0.5, 1.5, 2.5]))
    gpu.stream = stream_at(100)
    matrix = BY_KIND["cudf"].read(frame, None)
    assert gpu.waits == [(100, 0), (0, 100)] * 2
    assert_same(on_host(matrix.array), [[1, 0.5], [2, 1.5], [3, 2.5]])


def test_torchs_stream_stays_ordered_with_ours(gpu, monkeypatch):
    def current_stream(index):
        return SimpleNamespace(cuda_stream=77)

    torch = SimpleNamespace(cuda=SimpleNamespace(current_stream=current_stream), from_dlpack=id)
    monkeypatch.setattr("mlarray._interop.arrays.torch.imported", lambda name: torch)
    x = ml.MLArray(MATRIX)
    BY_KIND["torch"].write(x._view, None)
    x.copy()
    assert gpu.waits == [(0, 77), (77, 0)]


def test_streams_take_turns_at_the_generator(gpu, monkeypatch):
    state = SimpleNamespace(permutation=lambda count: cupy.ndarray(count, "i8"))
    monkeypatch.setattr(backend_of("cuda:0"), "random_state", lambda seed: state)
    monkeypatch.setattr(ml.random, "_generator", ml.per_device(ml.random._Generator))
    for handle in (100, 200):
        gpu.stream = stream_at(handle)
        ml.random.permutation(3)
    assert gpu.waits == [(200, 100)]


def test_linear_algebra_reports_failure(gpu, monkeypatch):
    import array_api_compat.cupy
    import cupyx

    monkeypatch.setattr(array_api_compat.cupy.linalg, "inv", lambda x: cupyx.geterr()["linalg"])
    assert ml.linalg.inv(ml.MLArray(MATRIX)) == "raise"
    assert cupyx.geterr()["linalg"] == "ignore"
