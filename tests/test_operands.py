"""Operands and written values that are not plain arrays, and results that others can share."""

import os
import pickle
from collections import UserList, deque, namedtuple
from decimal import Decimal

import numpy as np
import pytest
from support import assert_same, run_python

import mlarray as ml

WRITES = {
    "element": lambda x, value: x.__setitem__((0, 0), value),
    "slice": lambda x, value: x.__setitem__(slice(None), value),
    "indices": lambda x, value: x.__setitem__([0], value),
    "list": lambda x, value: x.__setitem__(0, [value, value]),
    "fill": ml.MLArray.fill,
    "put": lambda x, value: ml.put(x, [0], value),
    "np.put": lambda x, value: np.put(x, [0], value),
    "fill_diagonal": ml.fill_diagonal,
    "np.fill_diagonal": np.fill_diagonal,
    "copyto": lambda x, value: ml.copyto(x, value, "unsafe"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("number", [int, np.int64, np.uint16, np.float32, Decimal, ml.asarray])
def test_a_written_number_must_fit(device, write, number):
    x = ml.zeros((2, 2), dtype="i1")
    with pytest.raises(OverflowError):
        write(x, number(300))
    assert not x.any()
    write(x, number(100))
    assert x[0, 0] == 100


def test_fractions_are_dropped_and_arrays_are_cast_as_in_numpy(device):
    x = ml.zeros(2, dtype="i1")
    x[:] = [1.5, np.float32(-128.5)]
    assert x.tolist() == [1, -128]
    with pytest.raises(OverflowError):
        x[:] = [1.5, 300.5]
    with pytest.raises(ValueError, match="NaN"):
        x[0] = np.float64("nan")
    x[:] = np.array([300, 1])
    assert x.tolist() == [44, 1]


COLUMNS = {
    "objects": (None, lambda _, n: np.array([n, 1], object)),
    "pandas objects": ("pandas", lambda pd, n: pd.Series([n, 1], dtype=object)),
    "pandas decimals": ("pandas", lambda pd, n: pd.Series([Decimal(n), Decimal(1)])),
    "arrow decimals": ("pyarrow", lambda pa, n: pa.array([Decimal(n), Decimal(1)])),
    "polars decimals": ("polars", lambda pl, n: pl.Series([Decimal(n), Decimal(1)])),
    "polars Int128": ("polars", lambda pl, n: pl.Series([n, 1], dtype=pl.Int128)),
}


@pytest.mark.parametrize(("library", "column"), COLUMNS.values(), ids=COLUMNS)
def test_a_written_column_of_objects_is_exact(device, library, column):
    module = library and pytest.importorskip(library)
    if library == "polars" and not hasattr(module, "Int128"):
        pytest.skip("this polars has no Int128")
    x = ml.zeros(2, dtype="i8")
    x[:] = column(module, 2**53 + 1)
    for target, number in (x, 2**63), (x.astype("i1"), 300):
        with pytest.raises(OverflowError):
            target[:] = column(module, number)
    assert x.tolist() == [2**53 + 1, 1]


@pytest.mark.parametrize(
    "call",
    [
        "x.__iadd__(np.int64(300))",
        "x.__imul__([1, 300])",
        "ml.where(x > 1, x, 300)",
        "np.where(x > 1, -300, x)",
        "ml.clip(x, np.int64(300))",
        "ml.clip(x, ml.asarray([0, 300]))",
        "ml.full_like(x, np.int64(300))",
        "ml.arange(0, 300, 100, dtype='i1')",
        "ml.arange(2, -2, -1, dtype='u1')",
        "ml.linspace(0, 300, 4, dtype='i1')",
    ],
)
def test_an_operand_is_not_wrapped(device, call):
    x = ml.asarray([1, 2], dtype="i1")
    with pytest.raises((OverflowError, ValueError), match="out of bounds|outside the range"):
        eval(call, globals(), {"x": x})
    assert x.tolist() == [1, 2]


def test_operands_at_the_limits(device):
    x, bound = ml.asarray([1, 100], dtype="i1"), ml.asarray([300, 50])
    assert_same(ml.clip(x, np.int64(-300), bound), np.array([1, 50], "i1"))
    assert bound.tolist() == [300, 50]
    assert ml.clip(x, max=ml.broadcast_to(x[0], (2,))).tolist() == [1, 1]
    assert ml.where(x > 1, x, -128).tolist() == [-128, 100]
    assert ml.arange(0, 200, 127, dtype="i1").tolist() == [0, 127]
    assert ml.arange(256, dtype="u1")[-1] == 255
    assert ml.linspace(0, 128, 2, endpoint=False, dtype="i1").tolist() == [0, 64]


MASKS = {
    "list": (None, lambda _, last: [True, last]),
    "masked": (None, lambda _, last: np.ma.array([True, False], mask=[False, last is None])),
    "pandas": ("pandas", lambda pd, last: pd.Series([True, last], dtype="boolean")),
    "NaN": ("pandas", lambda pd, last: pd.Series([True, np.nan if last is None else last])),
    "arrow": ("pyarrow", lambda pa, last: pa.array([True, last])),
    "polars": ("polars", lambda pl, last: pl.Series([True, last])),
}
USES = """
    ml.where(m, x, 0); np.where(m, x, 0); x[m]; x.__setitem__(m, 7); ml.copyto(x, 7, where=m)
    np.copyto(x, 7, where=m); np.add(x, 1, out=x, where=m); np.sum(x, where=m); x.sum(where=m)
    ml.any(m); ml.all(m); ml.count_nonzero(m); ml.nonzero(m); ml.logical_not(m)
    ml.logical_and(b, m); ml.logical_or(m, b, out=b); np.logical_xor(b, m); b & m; b.__ior__(m)
    ml.astype(m, bool); np.putmask(x, m, x); np.extract(m, x); np.select([m], [x]); np.delete(x, m)
"""


@pytest.mark.parametrize(("library", "mask"), MASKS.values(), ids=MASKS)
def test_a_missing_boolean_is_neither_true_nor_false(device, library, mask):
    module = library and pytest.importorskip(library)
    for use in map(str.strip, USES.strip().replace("\n", ";").split(";")):
        names = {"x": ml.asarray([1, 2]), "b": ml.asarray([False, False])}
        with pytest.raises(ValueError, match="missing value"):
            eval(use, globals(), {**names, "m": mask(module, None)})
        assert (names["x"].tolist(), names["b"].any().item()) == ([1, 2], False)
        if "sum" in use and device.kind != "cpu":  # their libraries have no such keyword
            continue
        results = [
            eval(use, globals(), {**{k: v.copy() for k, v in names.items()}, "m": m})
            for m in (mask(module, False), ml.asarray([True, False]))
        ]
        assert repr(results[0]) == repr(results[1]), use


def test_nan_in_an_array_is_true_as_in_numpy(device):
    assert ml.all(np.array([np.nan])) and ml.asarray([np.nan]).any()


@pytest.mark.parametrize(
    "call",
    [
        "ml.sort(m, descending=True)",
        "ml.sort(m, axis=0, descending=True)",
        "ml.argsort(m, descending=True)",
        "m[::-1] + 1",
        "ml.sin(m[:, ::-1])",
        "m[::-1, ::-1][[1, 0]]",
        "m[::-1].astype('f4')",
        "np.sort(m[::-1])",
        "ml.linalg.svd(m).S",
    ],
)
def test_fresh_results_have_no_negative_strides(device, call):
    m = ml.asarray([[1.0, 3.0], [4.0, 2.0]])
    result = eval(call, globals(), {"m": m})
    assert min(result.strides) > 0
    assert ml.from_dlpack(result, copy=False).ptr == result.ptr
    assert ml.sort(m, descending=True).tolist() == [[3, 1], [4, 2]]
    assert ml.flip(m).strides == (-16, -8)


def objects(items):
    array = np.empty(len(items), object)
    for place, item in enumerate(items):
        array[place] = item
    return array


@pytest.mark.parametrize("sequence", [deque, UserList, namedtuple("Pair", "a b")._make, objects])
@pytest.mark.parametrize("join", [np.concatenate, np.hstack, ml.concat])
def test_any_sequence_of_arrays(device, sequence, join):
    joined = join(sequence([ml.arange(2), ml.arange(2)]))
    assert (joined.device, joined.tolist()) == (device, [0, 1, 0, 1])


def test_a_sequence_that_does_not_say_so():
    class Pair:
        def __len__(self):
            return 2

        def __getitem__(self, place):
            return [ml.arange(2), ml.arange(2)][place]

    assert np.concatenate(Pair()).tolist() == [0, 1, 0, 1]


class Metres:
    def __array__(self, dtype=None, copy=None):
        return np.ones(2)

    def __array_ufunc__(self, *arguments, **options):
        return "metres"

    __array_function__ = __radd__ = __gt__ = __array_ufunc__


class MetresArray(np.ndarray):
    __array_ufunc__ = __array_function__ = Metres.__array_ufunc__


@pytest.mark.parametrize(
    "other", [Metres(), np.ones(2).view(MetresArray)], ids=["duck", "subclass"]
)
def test_a_type_with_its_own_protocols_decides(device, other):
    x = ml.ones(2)
    assert x.__add__(other) is x.__radd__(other) is x.__eq__(other) is NotImplemented
    results = x + other, x < other, np.add(x, other), np.add(x, x, out=other), x.__iadd__(other)
    assert {*results, np.concatenate([x, other]), np.where(x > 0, other, x)} == {"metres"}


def test_xarray_keeps_its_labels():
    xr = pytest.importorskip("xarray")
    x, labelled = ml.ones(2), xr.DataArray([1.0, 2.0], coords={"place": ["a", "b"]})
    for result in (x + labelled, np.add(x, labelled)):
        assert float(result.sel(place="b")) == 3


@pytest.mark.parametrize(
    ("library", "make"), [("pandas", "Series"), ("polars", "Series"), ("torch", "tensor")]
)
def test_known_libraries_are_plain_operands(device, library, make):
    other = getattr(pytest.importorskip(library), make)([1, 2])
    for result in (ml.ones(2) + other, np.add(ml.ones(2), other)):
        assert (type(result), result.tolist()) == (ml.MLArray, [2, 3])


def test_flags(device):
    x = ml.zeros((3, 4))
    for view in (x, x.T, x[:, ::2], x[0], ml.broadcast_to(x, (2, 3, 4))):
        expected = (view.c_contiguous, view.f_contiguous, not view.readonly, True)
        names = "c_contiguous", "f_contiguous", "writeable", "aligned"
        assert tuple(getattr(view.flags, name) for name in names) == expected
        assert tuple(view.flags[name.upper()] for name in names) == expected
        assert tuple(view.flags[key] for key in "CFWA") == expected
    with pytest.raises(AttributeError):
        x.flags.writeable = False
    with pytest.raises(KeyError, match="C_CONTIGUOUS"):
        x.flags["c"]


@pytest.mark.parametrize("order", "CF")
def test_xgboost_reads_an_array(order):
    xgboost = pytest.importorskip("xgboost")
    values = np.arange(1, 7, dtype="f4").reshape(3, 2)
    x = ml.MLArray(values, order=order)
    matrix = xgboost.DMatrix(x, label=x[:, 1])
    assert_same(matrix.get_data().toarray(), values)
    assert_same(matrix.get_label(), values[:, 1])


def test_where_and_clip_broadcast_into_out(device):
    x, out = ml.arange(3.0), ml.zeros((2, 3))
    assert ml.where(x > 0, x, 9.0, out=out).tolist() == [[9, 1, 2]] * 2
    assert ml.clip(x, max=1, out=out).tolist() == [[0, 1, 1]] * 2


@pytest.mark.parametrize("total", [ml.sum, ml.MLArray.sum, np.sum])
def test_a_wider_out_is_the_accumulator(device, total):
    assert total(ml.full(4, 2**62), out=ml.zeros(())) == 2.0**64
    assert total(ml.asarray([2**24, 1], dtype="f4"), out=ml.zeros(())) == 2**24 + 1
    assert total(ml.full(3, 100, dtype="i1"), out=ml.zeros((), dtype="i2")) == 300


def test_named_results_are_ours_and_pickle(device):
    x = ml.eye(2)
    linalg = ml.linalg.svd, ml.linalg.qr, ml.linalg.eigh, ml.linalg.slogdet
    for function in (*linalg, ml.unique_all, ml.unique_counts, ml.unique_inverse):
        result = pickle.loads(pickle.dumps(function(x)))
        assert type(result) is function.__annotations__["return"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_draws_although_a_parent_thread_was_drawing():
    code = """
        import os, signal, threading, mlarray as ml

        class Stuck(type(ml.random.get_random_state())):
            def random_sample(self, size):
                drawing.set()
                forked.wait()
                return super().random_sample(size)

        drawing, forked = threading.Event(), threading.Event()
        ml.random.set_random_state(Stuck())
        threading.Thread(target=ml.random.uniform).start()
        drawing.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(ml.random.uniform(size=3).size)
        forked.set()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(code) == "3"
