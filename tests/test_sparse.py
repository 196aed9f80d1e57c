"""SparseMLArray."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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


def test_a_device_without_sparse_support_leaves_it_on_the_host(sycl):
    source = sp.csr_array(DENSE)
    assert ml.check_array(source, accept_sparse=True).device.kind == "cpu"
    made = ml.SparseMLArray.from_parts("coo", (2, 2), ml.ones(2), ml.arange(2), ml.arange(2))
    assert (made.device.kind, made.toarray().tolist()) == ("cpu", [[1, 0], [0, 1]])
    with pytest.raises(TypeError, match="no support for sparse data"):
        ml.SparseMLArray(source, device=sycl)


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
    unsigned = frame(a=np.array([0, 2], "u1"), b=np.array([1, 0], "u2"))
    wrapped = pytest.importorskip("narwhals").from_native(unsigned)
    assert ml.check_array(wrapped, True, dtype=None, device="cpu").data.dtype == "u2"
    large = frame(a=[1.0, 0], b=[0, 2**53 + 1])
    with pytest.raises(ValueError, match="row 1, column 'b' that float64 would round"):
        ml.SparseMLArray(large)
    assert ml.SparseMLArray(large, dtype="i8", device="cpu").data.tolist() == [1, 2**53 + 1]


def duplicates(values, dtype):
    return sp.coo_array((np.array(values, dtype), ([1] * len(values), [2] * len(values))))


@pytest.mark.parametrize("format", FORMATS)
def test_duplicates_are_summed_before_the_cast(capable, format):
    def total(values, own, dtype=None):
        return ml.SparseMLArray(duplicates(values, own), format=format, dtype=dtype).data.tolist()

    assert total([True, True], bool, "f4") == total([1e8 + 1, -1e8], "f8", "f4") == [1]
    assert total([2**53 + 1, -(2**53)], "i8", "f8") == [1]
    assert total([2**62, 2**62, -(2**62)], "i8") == [2**62]
    assert total([np.inf, 1], "f4") == [np.inf]
    for values, own in (([3e38] * 2, "f4"), ([1e308] * 2, "f8"), ([2**62] * 2, "i8")):
        with pytest.raises(ValueError, match=f"range of {np.dtype(own)} at row 1, column 2"):
            total(values, own)


def test_integers_round_only_to_a_named_dtype(capable):
    source = duplicates([2**53 + 1], "i8")
    assert ml.SparseMLArray(source, dtype="f8").data.tolist() == [2**53]
    for dtype in [("f4", "f8"), *([None, ("i8", "f8")] if capable.kind == "cuda" else [])]:
        with pytest.raises(ValueError, match="row 1, column 2 that float64 would round"):
            ml.SparseMLArray(source, dtype=dtype)


@given(st.sampled_from(FORMATS), st.data())
def test_indices_are_refused_or_give_the_right_matrix(capable, format, data):
    size = data.draw(st.integers(0, 4))
    index = st.sampled_from([-1, 0, 0, 1, 1, 2, 2, 2, 3])
    first, second = [data.draw(st.lists(index, min_size=n, max_size=n)) for n in (size, size)]
    values, expected = 2.0 ** np.arange(size), np.zeros((3, 3))
    entries, is_valid = list(zip(first, second, values)), True
    if format != "coo":
        second = data.draw(st.lists(st.integers(-1, 5), min_size=4, max_size=4))
        if data.draw(st.booleans()):
            second = [0, *sorted(min(abs(end), size) for end in second[1:])]
        is_valid = second[0] == 0 and second == sorted(second) and second[-1] <= size
        lines = np.repeat(range(3), np.diff(second)) if is_valid else []
        entries = list(zip(lines, first, values))
    if not is_valid or any(not (0 <= i < 3 and 0 <= j < 3) for i, j, _ in entries):
        with pytest.raises(ValueError, match="indptr|outside"):
            ml.SparseMLArray.from_parts(format, (3, 3), values, first, second)
        return
    for i, j, value in entries:
        expected[(j, i) if format == "csc" else (i, j)] += value
    matrix = ml.SparseMLArray.from_parts(format, (3, 3), values, first, second)
    assert matrix.data.tolist() == [x for x in expected.ravel("CF"[format == "csc"]) if x]
    assert_same(matrix.toarray(), expected)


def test_new_values_on_the_same_structure(capable):
    matrix = ml.SparseMLArray(sp.csr_array(DENSE))
    address = matrix.data.ptr
    matrix.data *= 2
    assert matrix.data.ptr == address
    assert_same(matrix.toarray(), 2 * DENSE)
    halved = matrix.with_data(matrix.data / 2)
    single = halved.astype("f4")
    assert halved.indices.ptr == single.indices.ptr == matrix.indices.ptr
    assert_same(single.toarray(), DENSE.astype("f4"))
    assert single.astype("f4", copy=False) is single
    assert single.astype("f4").data.ptr != single.data.ptr
    with pytest.raises(ValueError, match="stores 4 values"):
        matrix.data = [1.0]
    with pytest.raises(TypeError, match="cannot be float16"):
        matrix.astype("f2")
    assert_same(matrix.toarray(), 2 * DENSE)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dense", [DENSE.astype("f4"), DENSE > 1, DENSE * 1j, DENSE[:0], DENSE * 0])
def test_sums(capable, format, dense):
    matrix = ml.SparseMLArray(sp.coo_array(dense), format=format)
    for axis in (None, 0, 1, -2):
        for options in ({}, {"keepdims": True, "dtype": "c16"}):
            assert_same(matrix.sum(axis, **options), dense.sum(axis, **options))
    with pytest.raises(ValueError, match="axis 2"):
        matrix.sum(2)


def test_sums_keep_their_digits(capable):
    tenths = ml.SparseMLArray(sp.csr_array(np.full((200_000, 2), 0.1, "f4")))
    np.testing.assert_allclose(tenths.sum(0).tolist(), 20_000, rtol=1e-6)
    small = ml.SparseMLArray(sp.csr_array(np.full((3, 1), 100, "i1")), device="cpu")
    assert_same(small.sum(0), np.array([300]))


@pytest.mark.parametrize("format", FORMATS)
def test_products_with_dense_factors(capable, format):
    dense = DENSE.astype("f4")
    matrix = ml.SparseMLArray(sp.coo_array(dense), format=format)
    full = 2.0 ** np.arange(12).reshape(3, 4)
    for factor in (2, 0.5, np.float64(2), full[0], full[:1], full[:, :1], full, full[1:2, :1]):
        for result in (matrix * factor, factor * matrix):
            assert (result.format, result.nnz) == (format, 4)
            assert_same(result.toarray(), dense * factor)
        assert_same((matrix / factor).toarray(), dense / factor)
    assert_same((ml.asarray(full[0]) * -matrix).toarray(), full[0] * -dense + 0)
    for misfit in (full[:, 0], full[None]):
        with pytest.raises(ValueError, match="a column of shape"):
            matrix * misfit


@pytest.mark.parametrize("left", FORMATS)
@pytest.mark.parametrize("right", FORMATS)
def test_products_of_sparse_matrices(capable, left, right):
    matrix = ml.SparseMLArray(sp.coo_array(DENSE), format=left, dtype="f4")
    other = sp.coo_array(DENSE[::-1] + np.eye(3, 4)).asformat(right)
    for operand in (other, ml.SparseMLArray(other)):
        assert (matrix * operand).format == (matrix @ operand.T).format == left
        assert_same((matrix * operand).toarray(), DENSE * other.toarray())
        assert_same((matrix @ operand.T).toarray(), DENSE @ other.toarray().T)
    assert_same((matrix * matrix[0]).toarray(), (DENSE * DENSE[0]).astype("f4"))
    with pytest.raises(ValueError, match="as many columns"):
        matrix @ other
    with pytest.raises(ValueError, match="does not fit"):
        matrix * other.T


@pytest.mark.parametrize("format", FORMATS)
def test_checking_indices_on_a_device_waits_once(stand_in, format):
    source = ml.SparseMLArray(sp.coo_array(DENSE), format=format)
    with stand_in.counting() as count:
        ml.SparseMLArray(source)
    assert count["waits"] == 1
