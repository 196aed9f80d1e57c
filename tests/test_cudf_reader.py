"""The cuDF reader, on a pandas-backed stand-in that refuses what cuDF refuses."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same

import mlarray as ml

pd = pytest.importorskip("pandas")

ODD = 2**53 + 1


class Series:
    ndim = 1

    def __init__(self, values):
        self.values, self.exposed = values, False
        self.name, self.dtype, self.index = values.name, values.dtype, values.index
        self.null_count = 0 if isinstance(self.dtype, np.dtype) else int(values.isna().sum())
        self.min, self.max = values.min, values.max

    def __len__(self):
        return len(self.values)

    def copy(self):
        return Series(self.values)

    def astype(self, dtype):
        return Series(self.values.astype(dtype))  # which refuses integers for nulls

    def to_cupy(self, copy):
        if not isinstance(self.dtype, np.dtype):
            raise TypeError("CuPy takes only NumPy's dtypes.")
        self.exposed = True
        return ml.MLArray(self.values.to_numpy(), device="cuda").to_output()

    def to_arrow(self):
        return pytest.importorskip("pyarrow").array(self.values)


class DataFrame:
    ndim = 2

    def __init__(self, **columns):
        self.frame = pd.DataFrame(columns)
        self.columns = {name: Series(values) for name, values in self.frame.items()}

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, name):
        return self.columns[name]

    def to_arrow(self, preserve_index):
        return pytest.importorskip("pyarrow").Table.from_pandas(self.frame, None, preserve_index)


@pytest.fixture
def options(stand_in, monkeypatch):
    options = {"spill": False}
    module = SimpleNamespace(DataFrame=DataFrame, Series=Series, get_option=options.get)
    monkeypatch.setitem(sys.modules, "cudf", module)
    return options


def test_nullable_and_categorical_columns(options):
    frame = DataFrame(
        whole=pd.array([1, 2], "Int64"),
        gappy=pd.array([None, 4], "Int8"),
        category=pd.Categorical([50, None]),
    )
    x = ml.MLArray(frame)
    assert x.device.kind == "cuda"
    assert_same(x, [[1, np.nan, 50], [2, 4, np.nan]])
    assert_same(ml.MLArray(frame["whole"]), [1, 2])
    assert_same(ml.MLArray(frame, dtype="f4"), np.asarray(x, "f4"))


@pytest.mark.parametrize(
    "column", [[1, ODD], pd.array([None, ODD], "Int64"), pd.Categorical.from_codes([-1, 0], [ODD])]
)
def test_integers_round_only_into_a_named_dtype(options, column):
    frame = DataFrame(a=[0.5, 0.5], b=column)
    with pytest.raises(ValueError, match="row 1, column 'b' that float64 would round"):
        ml.check_array(frame, ensure_all_finite=False)
    assert ml.MLArray(frame, dtype="f8")[1, 1].item() == 2**53


def test_integers_beside_floats_reach_an_integer_dtype(options):
    assert ml.MLArray(DataFrame(a=[2.0], b=[ODD]), dtype="i8").tolist() == [[2, ODD]]


def test_copied_columns_stay_spillable(options):
    options["spill"] = True
    frame = DataFrame(a=[1.0], b=[2.0])
    assert ml.MLArray(frame).tolist() == [[1, 2]]
    assert not any(series.exposed for series in frame.columns.values())
