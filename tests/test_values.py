"""What a conversion does with values that do not fit."""

import datetime
import pickle
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from support import assert_same

import mlarray as ml
from mlarray._core.dtypes import ALL
from mlarray._core.rules import EXACT, integer_violation, violations

FLOATS = ("float32", "float64")


@pytest.fixture(params=["upload", "on device", "download"])
def convert(request, device):
    """Convert with `dtype=` along each route that data can take."""

    def through(values, dtype):
        if request.param != "upload":
            values = ml.MLArray(values)
        return ml.MLArray(
            values, dtype=dtype, device="cpu" if request.param == "download" else None
        )

    return through


@pytest.mark.parametrize(
    ("bad", "dtype", "problem"),
    [
        (2**31, "int32", "outside the range of int32"),
        (1.9, "int32", "a fraction"),
        (np.nan, "int32", "NaN"),
        (np.inf, "int64", "infinity"),
        (2.0**63, "int64", "outside the range"),
        (2.0**64, "uint64", "outside the range"),
        (-1, "uint8", "outside the range"),
        (-1, "uint64", "outside the range"),
        (np.uint64(2**63), "int64", "outside the range"),
        (1e300, "float32", "outside the range"),
        (70_000, "float16", "outside the range"),
        (1e300j, "complex64", "outside the range"),
        (1 + 1j, "float64", "imaginary"),
        (2, "bool", "outside the range"),
    ],
)
def test_lossy_casts_name_the_first_position(convert, bad, dtype, problem):
    values = np.zeros((4, 3), np.asarray(bad).dtype, "F")
    values[2, 1] = values[3, 0] = bad
    with pytest.raises(ValueError, match=problem) as raised:
        convert(values, dtype)
    assert "row 2, column 1" in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_bad_value_error_holds_its_message_and_pickles_whole():
    with pytest.raises(ValueError, match="Input X contains NaN at row 1, column 'b'") as raised:
        ml.check_array({"a": [1, 2], "b": [1, np.nan]}, input_name="X")
    error = raised.value
    error.first_row = 10
    error.add_note("while scoring")
    for one in (error, pickle.loads(pickle.dumps(error))):
        assert one.args == (str(error),)
        assert "X contains NaN at row 11, column 'b'" in one.args[0]
        assert (one.name, one.column, one.__notes__) == ("X", ("b",), ["while scoring"])


def fits(value, dtype):
    """An independent definition of an allowed cast, in Python's exact arithmetic."""
    value = value.item()
    if value.imag and dtype.kind != "c":
        return False
    if dtype.kind in "fc":
        with np.errstate(all="ignore"):
            parts = value.real, value.imag
            return all(np.isinf(np.finfo(dtype).dtype.type(p)) == np.isinf(float(p)) for p in parts)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= value.real <= high and value.real == int(value.real)


def edge_values(dtype):
    edges = [
        sign * 2**bits + step
        for bits in (0, 7, 8, 16, 31, 32, 63, 64)
        for sign in (1, -1)
        for step in (-1, 0)
    ]
    if dtype.kind in "fc":
        with np.errstate(all="ignore"):
            extra = [
                3.0 * 2**30,
                3.0 * 2**62,
                200,
                50_000,
                0.5,
                -0.5,
                65519,
                65520,
                1e39,
                np.inf,
                np.nan,
                *[1j] * (dtype.kind == "c"),
            ]
            return np.array([*map(float, edges), *extra]).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array([edge for edge in edges if low <= edge <= high], dtype)


@pytest.mark.parametrize("source", ALL, ids=str)
def test_every_dtype_pair_at_its_edges(device, source):
    values = edge_values(source)
    x = ml.MLArray(values)
    for target in ALL:
        good = np.array([fits(value, target) for value in values])
        allowed = values[good] if target.kind == "c" else values[good].real
        with np.errstate(all="ignore"):
            assert_same(ml.MLArray(x[good], dtype=target), allowed.astype(target))
        for place in np.flatnonzero(~good):
            with pytest.raises(ValueError, match="row 0"):
                ml.MLArray(x[place : place + 1], dtype=target)


@pytest.mark.parametrize(
    ("found", "chosen"),
    [
        ("f4", "f4"),
        ("f8", "f8"),
        ("f2", "f4"),
        ("i2", "f4"),
        ("?", "f4"),
        ("i4", "f8"),
        (">f8", "f8"),
    ],
)
def test_tuple_of_dtypes(found, chosen):
    assert ml.MLArray(np.ones(2, found), dtype=FLOATS).dtype == chosen
    assert ml.MLArray(np.ones(2, "f8"), dtype=("int8", "int16")).dtype == "int8"


def test_large_integers_stay_exact():
    assert ml.MLArray(np.array([2**24 + 1]), dtype=FLOATS).tolist() == [2**24 + 1]
    assert ml.MLArray([2**53 + 1, 1.0], dtype="int64").tolist() == [2**53 + 1, 1]
    assert ml.MLArray([2**53 + 1, 1.0], dtype=("int64", "int32")).tolist() == [2**53 + 1, 1]
    assert ml.MLArray([Decimal(2**53 + 1)], dtype="int64").tolist() == [2**53 + 1]
    assert ml.MLArray([2**70], dtype="float64").tolist() == [2.0**70]
    with pytest.raises(OverflowError):
        ml.MLArray([2**70])
    with pytest.raises(ValueError, match="outside the range of uint64 at row 1"):
        ml.MLArray([2**63, -1], dtype="uint64")
    with pytest.raises(ValueError, match="outside the range of float64"):
        ml.MLArray([Decimal("1e400")])


def test_long_doubles_are_rounded_only_on_request():
    values = np.ones(2, np.longdouble)
    assert_same(ml.MLArray(values, dtype="f8"), [1.0, 1.0])
    if values.itemsize > 8:
        with pytest.raises(TypeError, match="float64"):
            ml.MLArray(values)


def test_masked_values_are_missing(device):
    masked = np.ma.masked_equal([1, -999, 3], -999)
    assert_same(ml.MLArray(masked), [1, np.nan, 3])
    assert_same(ml.MLArray([masked, masked])[1], [1, np.nan, 3])
    assert_same(ml.MLArray(np.ma.array([1, 2], mask=False)), [1, 2])
    assert_same(ml.MLArray(np.ma.masked), np.nan)
    with pytest.raises(ValueError, match="missing value at row 1, which int32"):
        ml.MLArray(masked, dtype="int32")
    with pytest.raises(ValueError, match="NaN: a missing value at row 1"):
        ml.check_array(masked[:, None])


def test_what_lies_under_a_mask_does_not_count(device, small_blocks):
    values = np.arange(3000.0).reshape(10, 30, 10).T
    values[::2] = 1e300
    masked = np.ma.masked_greater(values, 1e200)
    assert_same(ml.MLArray(masked, dtype="f4", order="C"), masked.filled(np.nan).astype("f4"))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ([[1, None], [3, 4]], [[1, np.nan], [3, 4]]),
        ([[1, 2], None], [[1, 2], [np.nan, np.nan]]),
        ([Decimal("0.1"), Fraction(1, 2), True], [0.1, 0.5, 1]),
        (np.array([1, 2], object), [1, 2]),
        (range(2), [0, 1]),
        ([ml.asarray(1.0, device="cpu"), 2], [1.0, 2.0]),
        ([], np.empty(0)),
    ],
)
def test_python_objects(device, data, expected):
    assert_same(ml.MLArray(data), expected)


@pytest.mark.parametrize(
    ("data", "found"),
    [
        (["02139"], "text"),
        ("02139", "text"),
        ([1, "02139"], "text"),
        (np.array(["02139"]), "text"),
        (np.array(["02139"], np.dtypes.StringDType()), "text"),
        (np.array([None, b"02139"], object), "text"),
        (np.array(["NaT"], "M8[s]"), "dates"),
        (np.array([1], "m8[s]"), "dates"),
        ([1, np.timedelta64(1, "ns")], "dates"),
        ([datetime.date(2020, 1, 1)], "dates"),
    ],
)
def test_text_and_dates_are_refused(data, found):
    with pytest.raises(TypeError, match=found) as raised:
        ml.MLArray(data, dtype="float64")
    assert "02139" not in str(raised.value)


@pytest.mark.parametrize("holder", [list, *[partial(np.array, dtype="O", order=o) for o in "CF"]])
def test_long_lists_of_floats(holder):
    values = np.arange(40_000.0).reshape(-1, 2)
    rows = values.tolist()
    assert_same(ml.MLArray(holder(rows)), values)
    assert_same(ml.MLArray(holder(values[:, 1].tolist())), values[:, 1])
    for odd, number in ((None, np.nan), (7, 7), (Decimal(7), 7), (np.float32(7), 7)):
        rows[-2][0], values[-2, 0] = odd, number
        assert_same(ml.MLArray(holder(rows)), values)
    rows[-2][0] = "1234"  # as many bytes as a float, when marshalled
    with pytest.raises(TypeError, match="text"):
        ml.MLArray(holder(rows))
    with pytest.raises(ValueError, match="ragged"):
        ml.MLArray([*rows[:-2], [1.0], [1.0, 2.0, 3.0]])


@pytest.mark.parametrize("holder", [list, partial(np.array, dtype="O")])
def test_long_lists_of_integers(holder):
    values = np.arange(-20_000, 20_000).reshape(-1, 2) * 100_000
    rows = values.tolist()
    assert_same(ml.MLArray(holder(rows)), values)
    for odd in (2**31, -(2**62), True, np.int8(7), 0.5):
        rows[-2][0] = odd
        assert_same(ml.MLArray(holder(rows)), np.array(rows))
    rows[-2][0] = ""  # as many bytes as an integer, when marshalled
    with pytest.raises(TypeError, match="text"):
        ml.MLArray(holder(rows))


def test_ragged_lists():
    with pytest.raises(ValueError, match="row 2 has length 1, but row 0 has length 2"):
        ml.MLArray([[1, 2], [3, 4], [5]])
    with pytest.raises(ValueError, match="an item of row 1 has length 2"):
        ml.MLArray([[[1]], [[2, 3]]])
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested too deeply"):
        ml.MLArray(endless)


def test_arrays_inside_lists_are_read_like_any_other(device):
    torch = pytest.importorskip("torch")
    native = ml.asarray([1.0, 2], dtype="f4").to_output()
    for row in (
        torch.tensor([1.0, 2], requires_grad=True),
        torch.tensor([1, 2]).bfloat16(),
        native,
    ):
        assert_same(ml.MLArray([row, row]), np.array([[1, 2], [1, 2]], "f4"))
        assert_same(ml.MLArray([[0.0, 0.0], row, None]), [[0, 0], [1, 2], [np.nan] * 2])
        assert_same(ml.MLArray([None, row[1]]), np.array([np.nan, 2], "f4"))
    assert_same(ml.MLArray([1, np.ma.array(5, mask=True)]), [1, np.nan])


def test_errors_in_lists_name_the_first_row():
    with pytest.raises(ValueError, match="range of float64 at row 1"):
        ml.MLArray([np.inf, 10**400], dtype=FLOATS)
    for rows in ([[1], ["a"], ["b"]], [[None], ["a"], [{}], [b"b"]]):
        with pytest.raises(TypeError, match="at row 1, holds text"):
            ml.MLArray(rows)


@pytest.mark.parametrize("source", ALL, ids=str)
@np.errstate(all="ignore")
def test_one_number_is_judged_as_an_array_of_it_is(source):
    for value in edge_values(source)[:, None]:
        for target in (dtype for dtype in ALL if dtype.kind in "iu"):
            found = any(mask.any() for _, mask in violations(np, value, target, EXACT))
            assert (integer_violation(value[0], target) is not None) == found


@pytest.mark.parametrize("code", "qQ")
@pytest.mark.parametrize("kind", ["torch", "jax", "pandas", "polars", "pyarrow"])
def test_either_name_of_a_64_bit_integer_goes_out(kind, code):
    pytest.importorskip(kind)
    assert np.asarray(ml.MLArray(np.ones(2, code)).to_output(kind)).dtype == np.dtype(code)


@pytest.mark.parametrize("row", [list, tuple])
@pytest.mark.parametrize("kind", [int, float])
def test_long_lists_of_rows(row, kind):
    values = np.arange(6000).reshape(-1, 3).astype(kind)
    rows = list(map(row, values.tolist()))
    assert_same(ml.MLArray(rows), values)
    rows[-1] = row([1, "2", 3])
    with pytest.raises(TypeError, match="text"):
        ml.MLArray(rows)


@pytest.mark.parametrize(("bad", "dtype"), [(-1, "u4"), (2**31, "i4"), (-(2**31) - 1, "i4")])
def test_an_integer_out_of_range_is_seen_behind_many_that_fit(bad, dtype):
    values = np.arange(100)
    values[-1] = bad
    with pytest.raises(ValueError, match="outside the range"):
        ml.MLArray(values, dtype=dtype)
