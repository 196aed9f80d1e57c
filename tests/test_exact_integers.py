"""No reader rounds an integer unless one float dtype was named."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from support import assert_same

import mlarray as ml
from mlarray._estimator.factorize import factorize

ODD = 2**53 + 1
need = pytest.importorskip


def sparse_column(values, fill):
    return need("pandas").arrays.SparseArray(values, fill_value=fill)


def int128(values):
    pl = need("polars")
    if not hasattr(pl, "Int128"):
        pytest.skip("this polars has no Int128")
    return pl.DataFrame({"a": pl.Series(values, dtype=pl.Int128), "b": [0.5, 0.5]})


def beside_floats(make, rows=2):
    return lambda n: make({"a": np.array([1, n] + [0] * (rows - 2)), "b": np.full(rows, 0.5)})


HOLDERS = {
    "list": lambda n: [[1, 0.5], [n, 0.5]],
    "list with None": lambda n: [[1, None], [n, 2]],
    "list with a complex": lambda n: [[1, 0j], [n, 2]],
    "list of NumPy scalars": lambda n: [[1, 0.5], [np.int64(n), 0.5]],
    "list of arrays": lambda n: [np.array([1, 0.5]), np.array([n, 2])],
    "list of series": lambda n: [need("pandas").Series([v, None], dtype="Int64") for v in (1, n)],
    "signs": lambda n: [[-1, 2**63], [n, 2]],
    "objects": lambda n: np.array([[1, 0.5], [n, 0.5]], object),
    "decimals": lambda n: [[Decimal(1)], [Decimal(n)]],
    "fractions": lambda n: [[Fraction(1, 3)], [Fraction(n)]],
    "masked": lambda n: np.ma.masked_equal([[1, -9], [n, 2]], -9),
    "records": lambda n: np.array([(1, 1), (n, 2)], ">i8,u8"),
    "dict": beside_floats(dict),
    "dict of lists": lambda n: {"a": [None, n]},
    "pandas": beside_floats(lambda columns: need("pandas").DataFrame(columns)),
    "long pandas": beside_floats(lambda columns: need("pandas").DataFrame(columns), 40_000),
    "pandas blocks": lambda n: need("pandas").DataFrame([[1, 1, 0.5], [n, 1, 0.5]]),
    "nullable pandas": lambda n: need("pandas").DataFrame({"a": [None, n]}, dtype="Int64"),
    "categorical": lambda n: need("pandas").DataFrame(
        {"a": need("pandas").Categorical.from_codes([-1, 0], [n])}
    ),
    "sparse pandas": lambda n: need("pandas").DataFrame(
        {"a": sparse_column(np.array([0, n]), 0), "b": [0.5, 0.5]}
    ),
    "polars": beside_floats(lambda columns: need("polars").DataFrame(columns)),
    "polars nulls": lambda n: need("polars").DataFrame({"a": [None, n]}),
    "polars decimals": lambda n: need("polars").DataFrame({"a": [Decimal(1), Decimal(n)]}),
    "polars Int128": lambda n: int128([1, n]),
    "few Arrow rows": beside_floats(lambda columns: need("pyarrow").table(columns)),
    "Arrow": beside_floats(lambda columns: need("pyarrow").table(columns), 100),
    "Arrow decimals": lambda n: need("pyarrow").table({"a": [Decimal(1), Decimal(n)]}),
    "Arrow vectors": lambda n: need("pyarrow").array([[1, None], [n, 2]]),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_only_a_named_dtype_rounds(device, name):
    holder = HOLDERS[name]
    named = "complex128" if "complex" in name else "float64"
    for dtype in (None, ("float32", named)):
        for n in (ODD, -ODD):
            with pytest.raises(ValueError, match="an integer.* would round.*dtype="):
                ml.MLArray(holder(n), dtype=dtype)
        for n in (2**53, 2**53 + 2, -(2**62), 7):
            assert ml.MLArray(holder(n), dtype=dtype)[1, 0].item() == n
    assert ml.MLArray(holder(ODD), dtype=named)[1, 0].item() == 2**53


@pytest.mark.parametrize("name", ["list", "pandas", "polars", "few Arrow rows", "Arrow decimals"])
def test_narrow_choices_round_no_integer_either(name):
    with pytest.raises(ValueError, match="at row 1, column .* float32 would round|at row 1 that"):
        ml.MLArray(HOLDERS[name](2**24 + 1), dtype=("float32", "float16"))


@pytest.mark.filterwarnings("error")
def test_large_floats_are_no_integers():
    values = [1e300, -np.inf, np.nan, 2.0**70, 1]
    assert_same(ml.MLArray(values), values)
    assert_same(ml.MLArray([np.full(2, 1e30, "f4")]), np.full((1, 2), 1e30, "f4"))
    assert ml.MLArray([Decimal("9007199254740993.5")]).tolist() == [2**53 + 2]
    assert_same(ml.MLArray([2**63 + 1, 1]), np.array([2**63 + 1, 1], "u8"))


@pytest.mark.parametrize("dtype", ["u8", "i8", "f4", "i1", "?"])
def test_sparse_pandas_columns_keep_their_dtype(dtype):
    pd = need("pandas")
    values = np.array([0, ODD, 0, 1]).astype(dtype)
    series = pd.Series(sparse_column(values, values[0].item()))
    assert_same(ml.MLArray(series), values)
    assert_same(ml.MLArray(series[1:].to_frame()), values[1:, None])


def test_sparse_pandas_gaps_and_labels():
    pd = need("pandas")
    gappy = pd.array([np.nan, 5], pd.SparseDtype("int64", np.nan))
    assert_same(ml.MLArray(gappy), [np.nan, 5])
    labels = sparse_column(np.array([ODD, 0, ODD - 1], "u8"), 0)
    assert factorize(pd.Series(labels))[1].tolist() == [0, ODD - 1, ODD]


def test_polars_and_arrow_keep_single_precision():
    values = np.full((2, 2), 1234.567, "f4")
    assert_same(ml.MLArray(need("polars").DataFrame(values.copy("C"))), values)
    mixed = need("pyarrow").table({"a": np.array([2**24 + 1], "i4"), "b": values[0, :1]})
    assert ml.MLArray(mixed)[0, 0].item() == 2**24 + 1
