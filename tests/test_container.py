"""Buffer and MLArray: attributes, creation, raw memory and placement."""

import gc
import mmap
import weakref

import numpy as np
import pytest
from support import assert_same, run_python, through_pointer

import mlarray as ml

MATRIX = np.arange(12.0).reshape(3, 4)


def test_attributes(device):
    x = ml.MLArray(MATRIX, dtype="float32", order="F")
    assert isinstance(x, ml.Buffer)
    assert (x.shape, x.strides, x.ndim, x.size, x.nbytes, len(x)) == ((3, 4), (4, 12), 2, 12, 48, 3)
    assert (x.dtype, x.order, x.c_contiguous, x.f_contiguous) == (np.float32, "F", False, True)
    assert (x.device, x.readonly, x.memory) == (device, False, "device")
    assert x[1:].owner is x.owner
    assert x[1:].order is None


@pytest.mark.parametrize(
    "name", ["shape", "dtype", "strides", "ptr", "device", "owner", "readonly"]
)
def test_attributes_are_immutable(name):
    x = ml.MLArray(MATRIX)
    with pytest.raises(AttributeError):
        setattr(x, name, getattr(x, name))


@pytest.mark.parametrize(("asked", "reported"), [("F", "F"), ("C", "C"), ("A", "C"), (None, "C")])
def test_order_where_both_hold(device, asked, reported):
    assert ml.MLArray(np.ones((3, 1)), order=asked).order == reported


def test_class_methods_default_to_f_order(device):
    assert ml.MLArray.empty((2, 3), "int8").strides == (1, 2)
    assert_same(ml.MLArray.zeros((2, 3), "int8"), np.zeros((2, 3), "int8"))
    assert_same(ml.MLArray.ones(3, bool), np.ones(3, bool))
    assert_same(ml.MLArray.full((2, 3), 7, "f4", "C"), np.full((2, 3), 7, "f4"))
    assert_same(ml.MLArray.full(2, 2**64 - 1, "u8"), np.full(2, 2**64 - 1, "u8"))
    assert np.signbit(np.asarray(ml.MLArray.full(2, -0.0, "f8"))).all()


def test_repr_shows_values_and_layout(device):
    text = repr(ml.MLArray([1, 2], dtype="int8"))
    assert text == f"MLArray([1, 2], shape=(2,), dtype=int8, order='C', device='{device}')"
    large = np.arange(60_000).reshape(20, 3, 1000)
    assert str(ml.MLArray(large)) == str(large)
    assert "strides=(16,)" in repr(ml.arange(4)[::2])


def test_strided_vector_is_not_contiguous(device):
    x = ml.MLArray(MATRIX[:, 1], order="C")
    assert x.strides == (8,)
    assert through_pointer(x).tolist() == [1, 5, 9]


def test_reshaping_the_source_or_an_output_changes_nothing():
    source = np.arange(6)
    x = ml.MLArray(source)
    source.resize((2, 3), refcheck=False)
    x.to_output("numpy").resize((3, 2))
    assert x.shape == (6,)
    assert x.owner is source


@pytest.mark.parametrize("raw", [bytes, bytearray, memoryview, ml.Buffer])
def test_raw_memory(device, raw):
    data = raw(MATRIX.tobytes())
    assert_same(ml.MLArray(data, dtype="f8", shape=(3, 4), order="C"), MATRIX)
    assert_same(ml.MLArray(data, dtype="f8", shape=(4, 3), order="F"), MATRIX.T)
    assert_same(ml.MLArray(data, dtype="f8", shape=(2, 2), strides=(64, 16)), MATRIX[::2, ::2])
    for missing in ({"dtype": "f8"}, {"dtype": "f8", "shape": (3, 4)}):
        with pytest.raises(TypeError, match="Raw memory"):
            ml.MLArray(data, **missing)
    for layout in ({"shape": 11}, {"shape": 13}, {"shape": 3, "strides": [48]}):
        with pytest.raises(ValueError, match="the memory has 96"):
            ml.MLArray(data, dtype="f8", **layout)
    with pytest.raises(ValueError, match="spans bytes -8"):
        ml.MLArray(data, dtype="f8", shape=2, strides=[-8])
    with pytest.raises(TypeError, match="object"):
        ml.MLArray(data, dtype=object, shape=12)


@pytest.mark.parametrize("dtype", [">i4", ">c16", "<f8"])
def test_swapped_and_unaligned_device_bytes(device, dtype):
    values = (np.arange(1, 7) * (1 + 2j if "c" in dtype else 1)).astype(dtype)
    block = ml.MLArray(memoryview(b"?" + values.tobytes()))[1:]
    x = ml.MLArray(ml.Buffer(block), dtype=dtype, shape=(2, 3), order="C")
    assert_same(x, values.reshape(2, 3))
    assert x.ptr % 4 == 0


def test_memoryviews():
    assert_same(ml.MLArray(memoryview(np.array([1.0, 2.0]))), [1.0, 2.0])
    assert_same(ml.MLArray(memoryview(b"ab")), np.array([97, 98], "u1"))
    with pytest.raises(TypeError, match="Raw memory"):
        ml.MLArray(b"ab")


def test_an_mmap_cannot_be_closed_under_a_view():
    block = mmap.mmap(-1, 8)
    x = ml.MLArray(block, dtype="u1", shape=8)[2:]
    with pytest.raises(BufferError):
        block.close()
    x[0] = 5
    assert block[2] == 5


def test_buffer(device):
    x = ml.MLArray(MATRIX, order="F")
    buffer = ml.Buffer(x)
    assert (buffer.ptr, buffer.nbytes, buffer.device) == (x.ptr, 96, device)
    assert bytes(buffer) == MATRIX.tobytes("F")
    assert ml.Buffer.empty(0).nbytes == 0
    assert ml.Buffer(b"stays").device == "cpu"
    with pytest.raises(ValueError, match="contiguous"):
        ml.Buffer(x[::2])
    with pytest.raises(ValueError, match="copied"):
        ml.Buffer([1, 2])


def test_from_pointer_holds_its_owner_through_exports(device):
    x = ml.MLArray(MATRIX, copy=True)
    device.synchronize()
    buffer = ml.MLArray.from_pointer(x.ptr, 96, device=device, owner=x)
    assert type(buffer) is ml.Buffer
    alive = weakref.ref(x)
    native = ml.MLArray(buffer, dtype="f8", shape=12).to_output()
    del x, buffer
    gc.collect()
    assert alive() is not None
    assert_same(ml.asnumpy(native), MATRIX.ravel())
    with pytest.raises(ValueError, match="null"):
        ml.Buffer.from_pointer(0, 8, device=device, owner=None)


def test_an_extra_owner_lives_as_long_as_exports():
    class Lease:
        pass

    lease = Lease()
    alive = weakref.ref(lease)
    x = ml.MLArray(MATRIX[::-1], owner=lease)
    assert x.owner is lease
    out = x.to_output("numpy")
    del x, lease
    assert alive() is not None
    assert_same(out, MATRIX[::-1])
    del out
    assert alive() is None


def test_placement(device):
    on_host = ml.MLArray(MATRIX, device="cpu")
    assert ml.MLArray(MATRIX).device == ml.zeros(1).device == ml.default_device() == device
    assert ml.MLArray(on_host).device == "cpu"
    assert ml.MLArray(MATRIX, copy=False).device == ml.from_dlpack(MATRIX).device == "cpu"
    native = ml.MLArray(MATRIX).to_output()
    with ml.using_device("cpu"):
        assert ml.MLArray(native).device == device


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (None, {}, TypeError, "MLArray.empty"),
        (MATRIX, {"shape": (4, 3)}, ValueError, r"\(3, 4\), not \(4, 3\)"),
        (MATRIX, {"strides": (8, 8)}, TypeError, "raw memory only"),
        (MATRIX, {"order": "X"}, ValueError, "order must be"),
        (MATRIX, {"dtype": "U3"}, TypeError, "not supported"),
        (MATRIX, {"device": "gpu"}, ValueError, "Unknown device"),
        (MATRIX, {"device": 0}, TypeError, "device must be"),
        (MATRIX, {"device": "cuda:99"}, RuntimeError, "cuda:99 is not available"),
        (MATRIX, {"order": "F", "copy": False}, ValueError, "to F order"),
        (MATRIX, {"dtype": "f4", "copy": False}, ValueError, "float64 to float32"),
        ([1, 2], {"copy": False}, ValueError, "Python objects"),
        ((n for n in [1]), {}, TypeError, r"list\("),
        ({1, 2}, {}, TypeError, "set is not an array"),
    ],
)
def test_bad_arguments(data, options, error, message):
    with pytest.raises(error, match=message):
        ml.MLArray(data, **options)


def test_an_int_is_a_scalar():
    assert_same(ml.MLArray(4096), np.array(4096))


def test_import_loads_numpy_alone():
    loaded = run_python("""
        import sys, numpy
        before = set(sys.modules)
        import mlarray
        mlarray.check_array([[1.0]]).to_output()
        roots = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(roots - set(sys.stdlib_module_names) - {"numpy"}))
    """)
    assert loaded == "['mlarray']"


def test_environment_chooses_the_default_device(device):
    code = "import mlarray as ml; print(ml.zeros(1).device)"
    assert run_python(code, MLARRAY_DEVICE=device) == device


def test_main_reports_every_kind_of_device():
    report = run_python("import runpy; runpy.run_module('mlarray', run_name='__main__')")
    for part in ("cpu: host memory", "cuda", "sycl", "default device", "threads: "):
        assert part in report
