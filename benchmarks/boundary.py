"""What an estimator pays on its way in and out."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse
import torch
from harness import Row, named, peak_bytes, race, seconds, values
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_array

import mlarray as ml

FLOATS = ("float32", "float64")


def checked(work, data, **options):
    options = {"dtype": FLOATS, **options}
    return race(
        work,
        lambda: ml.check_array(data, **options),
        **{"scikit-learn": lambda: check_array(data, **options)},
    )


class Model:
    @ml.reflect
    def fit(self, X):
        ml.validate_data(self, X)
        self.result_ = None
        return self

    @ml.reflect
    def predict(self, X):
        return ml.validate_data(self, X, reset=False).copy()


def one_row():
    """check_array on one row of 32 floats"""
    row = values(1, 32)
    frame = pd.DataFrame(row).add_prefix("x")
    for name, data in {
        "NumPy": row,
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "Arrow": pa.table(frame),
        "torch": torch.from_numpy(row),
        "list": row.tolist(),
    }.items():
        yield checked(name, data)
    model = Model().fit(row)
    ours, alone = seconds(lambda: model.predict(row), lambda: ml.check_array(row).copy())
    note = f"{(ours - alone) * 1e6:+.1f} us"
    yield Row("reflect and validate_data", ours, "our check_array alone", alone, note)


def checked_reorder():
    """check_array on large arrays, to the other order and float32"""
    for shape in [(1_000_000, 32), (100_000, 300), (5000, 5000), (3_000_000, 6)]:
        for start, end in ("CF", "FC"):
            array = values(*shape).copy(start)
            yield checked(f"{named(shape)}, {start} to {end}", array, dtype="float32", order=end)


def other_inputs():
    """check_array on other large inputs"""
    for dtype in FLOATS:
        array = values(1_000_000, 32, dtype=dtype)
        note = f"{peak_bytes(lambda: ml.check_array(array)) / 1e6:.1f} MB of temporaries"
        yield checked(f"1,000,000 x 32 {dtype}, no copy needed", array)._replace(note=note)
    yield checked("100,000 lists of 32 floats", values(100_000, 32).tolist())
    yield checked("100,000 x 32 objects", values(100_000, 32).astype(object))
    matrix = scipy.sparse.random_array((200_000, 5000), density=0.01, format="csr", rng=0)
    note = "ours also checks the indices and their order"
    yield checked("CSR, 10,000,000 values", matrix, accept_sparse=True)._replace(note=note)
    yield checked("CSR to float32", matrix, accept_sparse=True, dtype="float32")._replace(note=note)
    yield checked("CSR to CSC", matrix, accept_sparse="csc")._replace(note=note)


def own_converter(frame, order):
    """Each library's quickest way to a float32 matrix."""
    if isinstance(frame, pd.DataFrame):
        return np.asarray(frame.to_numpy("float32", na_value=np.nan), order=order)
    if isinstance(frame, pl.DataFrame):
        return frame.cast(pl.Float32).to_numpy(order="c" if order == "C" else "fortran")
    narrow = pa.schema([(name, pa.float32()) for name in frame.schema.names])
    (batch,) = frame.cast(narrow, safe=False).combine_chunks().to_batches()
    return batch.to_tensor(null_to_nan=True, row_major=order == "C").to_numpy()


def frames():
    """check_array on frames, to float32, beside the faster of scikit-learn and the library's own"""
    kinds = ["float64", "int64", "float32", "bool", "int32", "float64", "int8", "float64"]
    columns = {f"x{place}": values(1_000_000, dtype=kinds[place % 8]) for place in range(32)}
    table, gaps = pa.table(columns), values(1_000_000) < 10
    nullable = pa.table({name: pa.array(column, mask=gaps) for name, column in columns.items()})
    chunked = pa.Table.from_batches(table.to_batches(10_000))
    wide = pd.DataFrame(values(1000, 50_000)).astype({7: "int64"})
    for name, frame in {
        "pandas, mixed": pd.DataFrame(columns),
        "polars, mixed": pl.from_arrow(table),
        "Arrow, mixed": table,
        "pandas, nullable": pd.DataFrame(columns).convert_dtypes().mask(pd.Series(gaps), axis=0),
        "polars, nullable": pl.from_arrow(nullable),
        "Arrow, nullable": nullable,
        "Arrow, 100 chunks": chunked,
        "pandas, 1,000 x 50,000": wide,
        "polars, 1,000 x 50,000": pl.from_numpy(wide.to_numpy()).rechunk().cast({"column_7": int}),
    }.items():
        for order in "CF":
            options = {"dtype": "float32", "order": order, "ensure_all_finite": "allow-nan"}
            if "nullable" not in name:
                del options["ensure_all_finite"]
            ours = partial(ml.check_array, frame, **options)
            own, learn, library = seconds(
                ours,
                lambda: check_array(frame, **options),
                lambda: np.isinf(own_converter(frame, order)).any(),
            )
            peak = peak_bytes(ours) / ours().nbytes
            note = f"{learn / own:.1f}x scikit-learn; peak {peak:.2f}x the result"
            theirs, peer = min((learn, "scikit-learn"), (library, "own converter"))
            yield Row(f"{name}, {order}", own, peer, theirs, note)


def labels():
    """Encoding labels, beside LabelEncoder"""
    codes = np.random.default_rng(0).integers(0, 10, 10_000_000)
    words = np.array([f"class {number}" for number in range(10)])[codes[:1_000_000]]
    for name, y in {
        "10,000,000 integers": codes,
        "10,000,000 scattered integers": codes * 10**12,
        "10,000,000 floats": codes.astype(float),
        "1,000,000 strings, objects": np.array(list(map(str, range(10))), object)[
            codes[:1_000_000]
        ],
        "1,000,000 strings, dtype U": words,
        "1,000,000 strings, pandas": pd.Series(words),
        "1,000,000 strings, polars": pl.Series(words),
    }.items():
        X = np.zeros((len(y), 1), "int8")
        yield race(
            name,
            lambda: ml.validate_data(Model(), X, y, labels=True, dtype=None),
            **{"scikit-learn": lambda: LabelEncoder().fit_transform(y)},
        )


SUITES = [one_row, checked_reorder, other_inputs, frames, labels]
