"""SparseMLArray."""

import pickle

import numpy as np
import pytest
from support import assert_same

import mlarray as ml

sp = pytest.importorskip("scipy.sparse")

DENSE = np.array([[0, 2.0, 0, 1], [0, 0, 0, 0], [3, 0, 4, 0]])
FORMATS = ["csr", "csc", "coo"]


@pytest.fixture
def capable(device):
    if device.kind == "sycl":
        pytest.skip("SYCL has no sparse support")
    return device


def test_a_device_without_sparse_support_says_so(sycl):
    with pytest.raises(TypeError, match="no support for sparse data"):
        ml.check_array(sp.csr_array(DENSE), accept_sparse=True)


@pytest.mark.parametrize("format", FORMATS)
def test_operations(capable, format):
    matrix = ml.SparseMLArray(sp.coo_array(DENSE).asformat(format))
    assert (matrix.format, matrix.shape, matrix.nnz, matrix.device) == (format, (3, 4), 4, capable)
    assert_same(matrix.toarray(), DENSE)
    assert_same(matrix.T.toarray("F"), DENSE.T)
    assert_same(matrix @ ml.asarray(DENSE.T), DENSE @ DENSE.T)
    assert_same(matrix @ DENSE[0], DENSE @ DENSE[0])
    for left in (DENSE.T, ml.asarray(DENSE.T), ml.asarray(DENSE[:, 0])):
        assert_same(left @ matrix, np.asarray(left) @ DENSE)
    for rows in (slice(None, None, -2), [2, 2, 0], np.array([True, False, True]), []):
        assert matrix[rows].format == format
        assert_same(matrix[rows].toarray(), DENSE[rows])
    assert_same(matrix[-1, :].toarray(), DENSE[-1:])
    for bad in ([3], (0, 1)):
        with pytest.raises(IndexError):
            matrix[bad]


@pytest.mark.parametrize("format", [*FORMATS, "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("flavour", ["array", "matrix"])
def test_scipy_round_trip(capable, format, flavour):
    source = getattr(sp, f"{format}_{flavour}")(DENSE)
    out = ml.SparseMLArray(source).to_output(like=source)
    assert type(out).__name__ == f"{format if format in FORMATS else 'csr'}_{flavour}"
    assert_same(out.toarray(), DENSE)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("format", FORMATS)
def test_torch_round_trip(capable, format):
    torch = pytest.importorskip("torch")
    source = getattr(torch.tensor(DENSE), f"to_sparse_{format}")()
    matrix = ml.check_array(source, accept_sparse=FORMATS)
    out = matrix.to_output(like=source)
    assert (matrix.format, out.layout) == (format, source.layout)
    assert out.to_dense().tolist() == DENSE.tolist()


def test_canonical_memory_is_shared_even_if_read_only():
    source = sp.csr_array(DENSE)
    for array in (source.data, source.indices, source.indptr):
        array.flags.writeable = False
    matrix = ml.SparseMLArray(source, copy=False)
    assert (matrix.data.ptr, matrix.indices.ptr) == (
        source.data.ctypes.data,
        source.indices.ctypes.data,
    )
    assert_same(matrix @ DENSE[0], DENSE @ DENSE[0])
    assert not ml.check_array(source, "csr", force_writeable=True).data.readonly


@pytest.mark.parametrize("format", FORMATS)
def test_duplicates_are_summed_on_a_copy(capable, format):
    data, minor = np.array([1.0, 2, 4]), np.array([1, 0, 1])
    layout = (data, (minor, minor)) if format == "coo" else (data, minor, [0, 3, 3])
    source = getattr(sp, f"{format}_array")(layout, shape=(2, 2))
    source.has_canonical_format = True  # a stale flag, as after editing the indices
    matrix = ml.SparseMLArray(source)
    assert matrix.data.tolist() == [2, 5]
    assert (source.data.tolist(), minor.tolist()) == ([1, 2, 4], [1, 0, 1])
    with pytest.raises(ValueError, match="copy=False"):
        ml.SparseMLArray(source, copy=False)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (("csr", [1.0], [2], [0, 1, 1]), "column index 2, outside"),
        (("csc", [1.0], [-1], [0, 1, 1]), "row index -1, outside"),
        (("coo", [1.0], [0], [2**32]), "column index 4294967296"),
        (("csr", [1.0], [0], [0, 2, 1]), "indptr"),
        (("csr", [1.0], [0], [0, 1, 9]), "indptr"),
        (("csr", [1.0], [0], [0, 1]), "indptr"),
        (("csr", [1.0, 2.0], [0], [0, 1, 1]), "as many indices"),
        (("csr", [1.0], [0.5], [0, 1, 1]), "integers"),
    ],
)
def test_bad_indices(capable, parts, message):
    with pytest.raises(ValueError, match=message):
        ml.SparseMLArray.from_parts(parts[0], (2, 2), *parts[1:])


@pytest.mark.parametrize("format", [*FORMATS, "lil", "dok"])
def test_bad_values_are_located(capable, format):
    source = sp.coo_array(np.where(DENSE == 4, np.nan, DENSE)[:, ::-1]).asformat(format)
    with pytest.raises(ValueError, match="Input X contains NaN at row 2, column 1"):
        ml.check_array(source, accept_sparse=True, input_name="X")


def test_check_array_options(capable):
    source = sp.csr_array(DENSE.astype(int))
    source.indices, source.indptr = source.indices.astype("i8"), source.indptr.astype("i8")
    matrix = ml.check_array(source, ["csc", "coo"], accept_large_sparse=False)
    assert (matrix.format, matrix.dtype, matrix.indices.dtype) == ("csc", "f8", "i4")
    assert ml.check_array(sp.csr_matrix((2, 3)), True).nnz == 0
    for dense_only in (ml.check_array, ml.MLArray):
        for sparse in (source, matrix):
            with pytest.raises(TypeError, match="dense data is required"):
                dense_only(sparse)
    with pytest.raises(ValueError, match="32-bit"):
        ml.check_array(sp.coo_array((1, 2**32)), True, accept_large_sparse=False)


def test_a_sum_of_duplicates_cannot_wrap_round():
    source = sp.coo_array(([100, 100], ([1, 1], [0, 0])))
    with pytest.raises(ValueError, match="range of int8 at row 1, column 0"):
        ml.SparseMLArray(source, dtype="int8")


def test_coordinates_need_no_memory_for_each_row():
    matrix = ml.SparseMLArray.from_parts("coo", (2**40, 2**40), [1.0, 2], [5, 1], [0, 7])
    matrix = pickle.loads(pickle.dumps(matrix))
    assert (matrix.row.tolist(), matrix.T.row.tolist()) == ([1, 5], [0, 7])
    assert ml.SparseMLArray.from_parts("coo", (2, 2), [], [], []).nnz == 0


def test_hybrid_tensors_are_refused():
    with pytest.raises(ValueError, match="dense dimension"):
        ml.SparseMLArray(pytest.importorskip("torch").tensor(DENSE).to_sparse(1))


@pytest.mark.parametrize("format", [*FORMATS, "dok"])
def test_pydata_round_trip(capable, format):
    pydata = pytest.importorskip("sparse")
    cls = {"coo": pydata.COO, "dok": pydata.DOK}.get(format, pydata.GCXS)
    source = cls.from_scipy_sparse(sp.coo_array(DENSE).asformat(format))
    matrix = ml.SparseMLArray(source)
    assert matrix.format == format.replace("dok", "csr")
    out = matrix.to_output(like=source)
    assert type(out) is (pydata.COO if format == "coo" else pydata.GCXS)
    assert_same(out.todense(), DENSE)
    assert type(ml.reflect(lambda X: ml.SparseMLArray(X) @ DENSE[0])(source)) is np.ndarray


def test_gaps_must_stand_for_zero():
    pydata, pd = pytest.importorskip("sparse"), pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="fill value"):
        ml.SparseMLArray(pydata.COO.from_numpy(DENSE, fill_value=2))
    frame = pd.DataFrame(DENSE)
    for dtype in (float, pd.SparseDtype(float), {0: pd.SparseDtype(float, 0)}):
        with pytest.raises(TypeError, match="fill value 0"):
            ml.SparseMLArray(frame.astype(dtype))


def test_a_frame_of_sparse_columns(capable):
    pd = pytest.importorskip("pandas")

    def frame(**columns):
        return pd.DataFrame({k: pd.arrays.SparseArray(v, fill_value=0) for k, v in columns.items()})

    mixed = frame(a=np.array([0, 2, 0], "i1"), b=np.array([1.5, 0, 3], "f4"))
    assert_same(ml.SparseMLArray(mixed).toarray(), np.array([[0, 1.5], [2, 0], [0, 3]], "f4"))
    large = frame(a=[1.0, 0], b=[0, 2**53 + 1])
    with pytest.raises(ValueError, match="row 1, column 'b' that float64 would round"):
        ml.SparseMLArray(large)
    assert ml.SparseMLArray(large, dtype="i8", device="cpu").data.tolist() == [1, 2**53 + 1]
