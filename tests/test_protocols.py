"""The array protocols, and the quirks of the libraries that speak them."""

import array
import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, exporter

import mlarray as ml
from mlarray._interop.registry import BY_KIND

MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def read_only(values):
    return np.broadcast_to(values.copy(), values.shape)


@pytest.mark.parametrize("strides", [{}, {"strides": None}])
def test_interface_without_strides_is_c_order(strides):
    data = exporter(shape=(2, 3), typestr="<f8", data=(MATRIX.ctypes.data, True), **strides)
    x = ml.MLArray(data)
    assert_same(x, MATRIX)
    assert x.readonly
    assert x.owner is data


def test_interface_with_a_buffer_and_an_offset():
    assert ml.MLArray(exporter(shape=(2,), typestr="|u1", data=b"abcd", offset=2)).tolist() == [
        99,
        100,
    ]
    with pytest.raises(ValueError, match="the memory has 4"):
        ml.MLArray(exporter(shape=(200,), typestr="|u1", data=b"abcd"))


def test_interface_with_a_null_pointer():
    assert ml.MLArray(exporter(shape=(0, 3), typestr="<f4", data=(0, False))).shape == (0, 3)
    with pytest.raises(ValueError, match="null"):
        ml.MLArray(exporter(shape=(1,), typestr="<f4", data=(0, False)))


def test_interface_mask():
    interface = MATRIX.__array_interface__
    x = ml.MLArray(exporter(**{**interface, "mask": np.array([True, False, True])}))
    assert_same(x, [[0, np.nan, 2], [3, np.nan, 5]])
    for mask in (np.ones(5, bool), "mask"):
        with pytest.raises(ValueError, match="mask"):
            ml.MLArray(exporter(**{**interface, "mask": mask}))


def test_other_buffers():
    assert_same(ml.MLArray(array.array("h", [1, 2])), np.array([1, 2], "i2"))
    assert_same(ml.MLArray((ctypes.c_float * 2)(1, 2)), np.array([1, 2], "f4"))


def test_packed_field_and_matrix_become_plain_arrays():
    records = np.array([(1, 2.5), (3, 4.5)], "u1,f8")
    x = ml.MLArray(records["f1"])
    assert (x.tolist(), x.strides) == ([2.5, 4.5], (8,))
    assert ml.MLArray(MATRIX.view(np.matrix))[0].shape == (3,)


def test_copy_is_private_whatever_the_producer_does():
    class Careless:
        def __array__(self, dtype=None, copy=None):
            return MATRIX

    x = ml.MLArray(Careless(), copy=True)
    assert_same(x, MATRIX)
    assert not np.shares_memory(np.asarray(x), MATRIX)


class Producer:
    def __init__(self, source):
        self.source = source
        self.__dlpack_device__ = source.__dlpack_device__

    def __dlpack__(self, **options):
        return self.source.__dlpack__(**options)


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__(stream=stream)


@pytest.mark.parametrize("producer", [Producer, LegacyProducer])
def test_dlpack_shares_an_offset_view(device, producer):
    x = ml.MLArray(MATRIX)[1:, 1:]
    for source in (x, x.to_output()):
        imported = ml.from_dlpack(producer(source))
        assert_same(imported, MATRIX[1:, 1:])
        assert (imported.ptr, imported.device) == (x.ptr, device)
        assert imported.readonly == (producer is LegacyProducer)


def test_dlpack_byte_offset():
    class Shifted(LegacyProducer):
        def __dlpack__(self, stream=None):
            capsule = self.source.__dlpack__()
            signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_uint64.from_address(tensor + 40).value = 24  # DLTensor.byte_offset
            return capsule

    assert ml.MLArray(Shifted(MATRIX[0])).tolist() == [3, 4, 5]


def test_dlpack_copies_read_only_data_which_torch_would_write_to(device):
    x = ml.MLArray(MATRIX)
    view = ml.broadcast_to(x[0, ::-1], (2, 3))
    imported = ml.from_dlpack(Producer(view))
    assert_same(imported, MATRIX[[0, 0], ::-1])
    assert imported.ptr != view.ptr
    with pytest.raises(BufferError, match="copy=False"):
        view.__dlpack__(copy=False)
    assert_same(np.from_dlpack(x, device="cpu"), MATRIX)


def test_dlpack_never_hides_a_copy_of_writable_data(device):
    x = ml.MLArray(MATRIX.copy())
    for copy in (None, False):
        with pytest.raises(BufferError, match="negative strides.*copy=True"):
            x[::-1].__dlpack__(copy=copy)
    assert_same(np.from_dlpack(x[::-1], device="cpu", copy=True), MATRIX[::-1])
    ml.from_dlpack(Producer(x[:1][::-1]))[0, 1] = 9  # a stride that is never taken does no harm
    assert x[0].tolist() == [0, 9, 2]
    assert ml.from_dlpack(Producer(x[:0, ::-1])).shape == (0, 3)


def test_dlpack_download_takes_a_stream(accelerator):
    x = ml.MLArray(MATRIX)[::-1]

    class Downloading:
        def __dlpack__(self, **options):
            return x.__dlpack__(stream=1, dl_device=(1, 0))

    assert_same(np.from_dlpack(Downloading()), MATRIX[::-1])


def test_only_the_devices_own_interface_exists(device):
    x = ml.MLArray(MATRIX)
    names = {"cpu": "__array", "cuda": "__cuda_array", "sycl": "__sycl_usm_array"}
    assert [kind for kind in names if hasattr(x, names[kind] + "_interface__")] == [device.kind]
    assert not hasattr(x, "__buffer__")


def test_array_protocol_downloads(accelerator):
    x = ml.MLArray(MATRIX, order="F")
    assert np.asarray(x).flags.f_contiguous
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(x, copy=False)


def test_torch_shares_and_never_writes_to_read_only_data(torch, tmp_path):
    source = MATRIX.copy()
    assert ml.MLArray(source).to_output("torch").data_ptr() == source.ctypes.data
    np.save(tmp_path / "m.npy", MATRIX)
    mapped = np.load(tmp_path / "m.npy", mmap_mode="r")
    x = ml.MLArray(mapped)
    takers = [torch.from_dlpack, *[torch.asarray] * (torch.__version__ >= "2.13")]
    for tensor in (x.to_output("torch"), *(take(x) for take in takers)):
        assert tensor.add_(1).tolist() == (MATRIX + 1).tolist()
    assert_same(mapped, MATRIX)
    with pytest.raises(ValueError, match="read-only"):
        x.to_output("torch", copy=False)


def test_reversed_array_to_torch(torch):
    x = ml.MLArray(MATRIX)[::-1]
    assert x.to_output("torch").tolist() == MATRIX[::-1].tolist()
    with pytest.raises(BufferError, match="copy=True"):
        torch.from_dlpack(x)


def test_torchs_lazy_zeros(torch):
    x = torch.ones(3, requires_grad=True)
    (gradient,) = torch.autograd.grad(x.sgn().sum(), x)
    assert_same(ml.MLArray(gradient), np.zeros(3, "f4"))


@pytest.mark.parametrize("kind", ["jax", "torch"])
def test_booleans_whose_true_byte_is_not_one(kind):
    pytest.importorskip(kind)
    image = pytest.importorskip("PIL.Image").new("1", (4, 1))
    image.putpixel((1, 0), 255)
    x = ml.MLArray(np.array(image), device="cpu")
    assert np.asarray(x).view("u1").tolist() == [[0, 255, 0, 0]]
    assert np.asarray(x.to_output(kind)).view("u1").tolist() == [[0, 1, 0, 0]]
    with pytest.raises(ValueError, match="copy=False"):
        x.to_output(kind, copy=False)


def test_torch_views_are_resolved(torch, device):
    place = str(device) if device.kind == "cuda" and torch.cuda.is_available() else "cpu"
    z = torch.tensor([1 + 2j], device=place)
    assert ml.MLArray(z.conj()).tolist() == [1 - 2j]
    assert ml.MLArray(z.conj().imag).tolist() == [-2]
    assert ml.MLArray(torch.ones(1, requires_grad=True, device=place)).tolist() == [1]
    narrow = torch.tensor([1.5], dtype=torch.bfloat16, device=place)
    assert_same(ml.MLArray(narrow), np.array([1.5], "f4"))
    with pytest.raises(ValueError, match="bfloat16"):
        ml.MLArray(narrow, copy=False)


def test_jax(device):
    jnp = pytest.importorskip("jax.numpy")
    assert_same(ml.MLArray(jnp.array([1.5], jnp.bfloat16)), np.array([1.5], "f4"))
    assert ml.MLArray(jnp.ones(3), copy=False).readonly
    assert_same(ml.MLArray([1 + 2**-40]).to_output("jax"), [1 + 2**-40])


def test_numba_on_the_host_takes_numpy():
    numba = pytest.importorskip("numba")
    assert numba.njit(lambda a: a.sum())(ml.MLArray(MATRIX).to_output("numba")) == 15


def test_read_only_survives_views_and_exports():
    x = ml.MLArray(read_only(MATRIX))
    for view in (x[1:], x.T, x.reshape(6), ml.flip(x), ml.Buffer(x), np.transpose(x)):
        assert view.readonly
        assert not np.asarray(view).flags.writeable


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"kind": "tensor"}, ValueError),
        ({"kind": "numpy", "like": MATRIX}, TypeError),
        ({"kind": "numpy", "index": [0, 1]}, TypeError),
        ({"kind": "numpy", "dtype": "f4", "copy": False}, ValueError),
    ],
)
def test_bad_output_requests(options, error):
    with pytest.raises(error):
        ml.MLArray(MATRIX).to_output(**options)


def test_sycl_interface(sycl):
    import dpnp.tensor

    x = ml.MLArray(MATRIX)[:, 1:]
    tensor = dpnp.tensor.asarray(x)
    assert_same(dpnp.asnumpy(tensor), MATRIX[:, 1:])
    bare = SimpleNamespace(__sycl_usm_array_interface__=x[::-1].__sycl_usm_array_interface__)
    assert ml.MLArray(bare).ptr == x[::-1].ptr
    assert_same(ml.MLArray(bare), MATRIX[::-1, 1:])
    assert type(x.to_output(like=bare)) is dpnp.ndarray
    assert dpnp.from_dlpack(x).data.ptr == x.ptr
    assert type(x.to_output(like=tensor)) is type(tensor)


def test_sycl_output_joins_the_callers_queue(sycl):
    import dpctl
    import dpnp

    theirs = dpnp.asarray(MATRIX, sycl_queue=dpctl.SyclQueue())
    assert_same(
        ((ml.MLArray(theirs) + 1).to_output(like=theirs) - theirs).asnumpy(), np.ones((2, 3))
    )


def test_sycl_sub_device_has_its_own_context(sycl):
    import dpctl
    import dpnp

    x = ml.MLArray(MATRIX)
    try:
        queue = dpctl.SyclQueue(x.to_output().sycl_device.create_sub_devices(partition=1)[0])
    except dpctl.SyclSubDeviceCreationError:
        pytest.skip("the device cannot be partitioned")
    theirs = dpnp.ones(3, sycl_queue=queue)
    with pytest.raises(ValueError, match="another SYCL context"):
        ml.MLArray(theirs)
    assert_same((x[1].to_output(like=theirs) + theirs).asnumpy(), MATRIX[1] + 1)
    for stream, error in ((queue, ValueError), (5, TypeError)):
        with pytest.raises(error, match="[Qq]ueue"):
            x.__dlpack__(stream=stream)
    assert_same(x + 1, MATRIX + 1)  # the refusals left it usable


def test_numbas_managed_array_is_shared(stand_in, monkeypatch):
    x = ml.MLArray(MATRIX, device="cuda")

    class ManagedNDArray(np.ndarray):
        __cuda_array_interface__ = x.__cuda_array_interface__

    module = SimpleNamespace(ManagedNDArray=ManagedNDArray)
    pytest.importorskip("numba")
    monkeypatch.setitem(sys.modules, "numba.cuda.cudadrv.devicearray", module)
    managed = MATRIX.view(ManagedNDArray)
    managed.gpu_data = x
    assert ml.MLArray(managed, copy=False).ptr == x.ptr
    assert_same(ml.MLArray(managed + 1), MATRIX + 1)  # of the same class, in ordinary memory


def test_jax_widens_its_8_bit_floats_on_a_gpu(monkeypatch):
    jnp = pytest.importorskip("jax.numpy")
    # Its host arrays go through DLPack as those on a GPU do.
    monkeypatch.setattr(BY_KIND["jax"], "backend_of", lambda data: SimpleNamespace(is_host=False))
    x = ml.MLArray(jnp.array([1.5], jnp.float8_e4m3fn))
    assert_same(x, np.array([1.5], "f4"))
    assert not x.readonly
