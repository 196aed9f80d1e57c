"""iter_batches."""

import os
import threading
import weakref

import numpy as np
import pytest
from support import assert_same, optional, peak_bytes, run_python

import mlarray as ml
from mlarray._batches import blocks

pa, pd, pl, sp = map(optional, ["pyarrow", "pandas", "polars", "scipy.sparse"])
pq, ds, h5py, zarr = map(optional, ["pyarrow.parquet", "pyarrow.dataset", "h5py", "zarr"])

VALUES = np.arange(20.0).reshape(10, 2)


@pytest.fixture
def block_values(monkeypatch):
    def set_to(values):
        for name in ("HOST_VALUES", "DEVICE_VALUES", "MIXED_VALUES"):
            monkeypatch.setattr(blocks, name, values)

    return set_to


def reader(values):
    table = pa.table({"a": values[:, 0], "b": values[:, 1]})
    pieces = [table[:1], table[1:1], table[1:8], table[8:]]
    return pa.RecordBatchReader.from_batches(
        table.schema, (b for p in pieces for b in p.to_batches())
    )


SOURCES = {
    "array": np.asarray,
    "masked": lambda values: np.ma.masked_equal(values, np.inf),
    "device": ml.asarray,
    "frame": lambda values: pd.DataFrame({"a": values[:, 0].astype(int), "b": values[:, 1]}),
    "reader": reader,
}
sources = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


@sources
def test_kept_batches_hold_consecutive_rows(device, source):
    batches = list(ml.iter_batches(source(VALUES), 4, dtype="f4", order="F"))
    assert [(len(b), b.order, b.device) for b in batches] == [(n, "F", device) for n in (4, 4, 2)]
    assert_same(ml.concat(batches), VALUES.astype("f4"))


@sources
def test_an_error_names_the_row_in_the_whole(device, source):
    values, seen = VALUES.copy(), []
    values[9, 1] = 0.5
    with pytest.raises(ValueError, match="fraction at row 9, column (1|'b')"):
        seen.extend(ml.iter_batches(source(values), 4, dtype="i4"))
    assert len(seen) == 2


def test_late_nulls_do_not_change_the_dtype():
    table = pa.table({"a": [1, 2, 3, None]})
    for data in (table, table.to_reader(2)):
        assert [batch.dtype for batch in ml.iter_batches(data, 2)] == ["f8", "f8"]


def test_a_broken_stream_first_yields_what_it_read():
    def record_batches():
        yield from table.to_batches()
        raise OSError("cut off")

    table, seen = pa.table({"a": [1.0, 2.0]}), []
    stream = pa.RecordBatchReader.from_batches(table.schema, record_batches())
    with pytest.raises(OSError, match="cut off"):
        seen.extend(ml.iter_batches(stream, 1))
    assert len(seen) == 2


def test_a_streams_rows_keep_one_width():
    stream = pa.table({"a": [[1.0], [2.0], [3.0, 4.0]]}).to_reader()
    with pytest.raises(ValueError, match="from row 2"):
        list(ml.iter_batches(stream, 2))


def test_length():
    batches = ml.iter_batches(VALUES, 3)
    assert len(batches) == len(list(batches)) == len(list(batches)) == 4
    assert list(ml.iter_batches(VALUES[:0], 3)) == []
    stream = ml.iter_batches(reader(VALUES), 3)
    assert not hasattr(stream, "__len__")
    list(stream)
    with pytest.raises(RuntimeError, match="only once"):
        list(stream)
    with pytest.raises(ValueError, match="batch_size"):
        ml.iter_batches(VALUES, 0)


def test_the_next_block_is_made_while_the_caller_works(block_values):
    block_values(4)
    with ml.trace_copies() as copies:
        for _ in ml.iter_batches(VALUES, 2, dtype="f4"):
            for _ in range(3000):
                if len(copies) == 2:
                    break
                threading.Event().wait(0.01)
            break
    assert len(copies) == 2


def test_leaving_early_leaves_nothing_behind(device):
    for batch in ml.iter_batches(VALUES, 2, dtype="f4"):
        alive = weakref.ref(batch)
        break
    del batch
    assert alive() is None
    assert not [thread for thread in threading.enumerate() if "batches" in thread.name]


def test_a_memmap_is_held_three_batches_at_a_time(tmp_path):
    mapped = np.memmap(tmp_path / "rows", "f8", "w+", shape=(1_000_000, 8))
    batches = ml.iter_batches(mapped, 100_000, dtype="f4")
    rows, peak = peak_bytes(lambda: sum(len(batch) for batch in batches))
    assert rows == 1_000_000
    assert peak < 3.2 * 100_000 * 8 * 4


@pytest.mark.parametrize("order", ["C", "F", "A", None])
@pytest.mark.parametrize("layout", ["C", "F", "stepped", "masked"])
@pytest.mark.parametrize("row", [(), (3,), (2, 3)])
def test_small_batches_are_cut_from_one_block_each_in_its_order(device, order, layout, row):
    values = np.arange(11.0 * np.prod(row)).reshape(11, *row)
    data = {
        "C": values,
        "F": np.asfortranarray(values),
        "stepped": np.repeat(values, 2, axis=0)[::2],
        "masked": np.ma.masked_equal(values, 1),
    }[layout]
    with ml.trace_copies() as copies:
        batches = list(ml.iter_batches(data, 2, dtype="f4", order=order))
    assert len(copies) <= 3  # the whole batches, which may then be turned, and the last
    assert all(batch.order in (["C", "F"] if order in ("A", None) else order) for batch in batches)
    assert_same(ml.concat(batches), np.ma.filled(data, np.nan).astype("f4"))


def test_batches_that_need_no_conversion_are_views():
    addresses = [batch.ptr for batch in ml.iter_batches(VALUES, 3, order="C")]
    assert addresses == [VALUES[start:].ctypes.data for start in range(0, 10, 3)]


def numbered_table(length=103):
    rows = np.arange(length)
    return {"a": rows * 1.0, "y": rows, "b": rows * -1.0, "w": rows / 2}


def to_parquet(columns, path):
    pq.write_table(pa.table(columns), path / "data.parquet", row_group_size=17)
    return path / "data.parquet"


def to_folder(columns, path):
    table = pa.table(columns)
    for number, part in enumerate([table[:40], table[40:]]):
        pq.write_table(part, path / f"{number}.parquet", row_group_size=17)
    return path


def to_csv(columns, path):
    pd.DataFrame(columns).to_csv(path / "data.csv", index=False)
    return pd.read_csv(path / "data.csv", chunksize=9)


def to_records(columns):
    return np.rec.fromarrays(columns.values(), names=list(columns)).view(np.ndarray)


def to_hdf5(values, path):
    with h5py.File(path / "data.h5", "w") as file:
        file.create_dataset("data", data=values, chunks=(5, *values.shape[1:]))
    return h5py.File(path / "data.h5")["data"]


def to_zarr(values, path):
    stored = zarr.create_array(path, shape=values.shape, dtype=values.dtype, chunks=(5, 1))
    stored[:] = values
    return stored


def to_memmap(values, path):
    np.save(path / "data.npy", values)
    return np.load(path / "data.npy", mmap_mode="r")


NAMED = {
    "dict": lambda columns, path: columns,
    "pandas": lambda columns, path: pd.DataFrame(columns, index=columns["y"][::-1]),
    "polars": lambda columns, path: pl.DataFrame(columns),
    "arrow": lambda columns, path: pa.table(columns),
    "records": lambda columns, path: to_records(columns),
    "hdf5 records": lambda columns, path: to_hdf5(to_records(columns), path),
    "reader": lambda columns, path: pa.table(columns).to_reader(5),
    "list": lambda columns, path: pa.table(columns).to_batches(11),
    "generator": lambda columns, path: pl.DataFrame(columns).iter_slices(3),
    "xarray": lambda columns, path: pytest.importorskip("xarray").DataArray(pd.DataFrame(columns)),
    "scanner": lambda columns, path: ds.dataset(pa.table(columns)).scanner(),
    "csv": to_csv,
    "parquet path": to_parquet,
    "parquet file": lambda columns, path: pq.ParquetFile(to_parquet(columns, path)),
    "folder": lambda columns, path: str(to_folder(columns, path)),
    "dataset": lambda columns, path: pq.ParquetDataset(to_folder(columns, path)),
    "filtered": lambda columns, path: ds.dataset(to_folder(columns, path)).filter(
        ds.field("y") >= 0
    ),
}
UNNAMED = {
    "array": lambda values, path: values,
    "mlarray": lambda values, path: ml.asarray(values),
    "lists": lambda values, path: values.tolist(),
    "memoryview": lambda values, path: memoryview(values),
    "memmap": to_memmap,
    "hdf5": to_hdf5,
    "zarr": to_zarr,
    "matrices": lambda values, path: iter(np.array_split(values, 9)),
    "csr": lambda values, path: sp.csr_array(values),
    "coo": lambda values, path: sp.coo_matrix(values),
    "sparse matrices": lambda values, path: map(sp.csc_array, np.array_split(values, 9)),
}


def joined(batches):
    dense = [b.toarray() if isinstance(b, ml.SparseMLArray) else b for b in batches]
    return np.concatenate(list(map(np.asarray, dense)))


def assert_in_step(batches, shuffle):
    X, y, weights = zip(*batches)
    assert [batch.shape[0] for batch in X] == [4] * 25 + [3]
    assert {batch.device for batch in (*X, *y, *weights)} == {X[0].device}
    rows = joined(y).astype(int)
    assert_same(np.sort(rows), np.arange(103))
    assert (np.diff(rows) != 1).mean() > 0.7 if shuffle else (np.diff(rows) == 1).all()
    assert_same(joined(X), np.stack([-rows, rows], 1).astype("f4"))
    assert_same(joined(weights), (rows / 2).astype("f4"))
    return X


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("make", NAMED.values(), ids=NAMED)
def test_columns_by_name(device, make, shuffle, tmp_path, block_values):
    block_values(48)
    options = {"shuffle": shuffle, "random_state": 0, "dtype": "f4", "order": "F"}
    data = make(numbered_table(), tmp_path)
    batches = ml.iter_batches(data, 4, y="y", sample_weight="w", columns=["b", "a"], **options)
    assert batches.columns == ["b", "a"]
    assert {(X.order, X.device) for X in assert_in_step(batches, shuffle)} == {("F", device)}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("make", UNNAMED.values(), ids=UNNAMED)
def test_columns_by_position_with_arrays(device, make, shuffle, tmp_path, block_values):
    block_values(96)
    columns = numbered_table()
    data = make(np.stack(list(columns.values()), 1), tmp_path)
    options = {"shuffle": shuffle, "random_state": 0, "dtype": "f4"}
    batches = ml.iter_batches(
        data, 4, y=columns["y"], sample_weight=list(columns["w"]), columns=[2, 0], **options
    )
    assert batches.columns is None
    assert_in_step(batches, shuffle)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["pandas", "parquet path", "csv", "hdf5", "csr", "array"])
def test_a_bad_value_is_located_wherever_it_was_read(kind, shuffle, tmp_path, block_values):
    block_values(48)
    columns = numbered_table()
    columns["b"][77] = 0.5
    if kind in NAMED:
        data, chosen = NAMED[kind](columns, tmp_path), ["b", "a"]
    else:
        data, chosen = UNNAMED[kind](np.stack(list(columns.values()), 1), tmp_path), [2, 0]
    with pytest.raises(ValueError, match=f"fraction at row 77, column {chosen[0]!r}"):
        list(ml.iter_batches(data, 4, columns=chosen, dtype="i4", shuffle=shuffle))


@pytest.mark.parametrize("kind", ["array", "hdf5"])
def test_a_seed_fixes_each_pass_on_every_device(device, kind, tmp_path, block_values):
    def passes(seed, **options):
        batches = ml.iter_batches(data, 8, shuffle=True, random_state=seed, **options)
        return [joined(batches).tolist() for _ in range(2)]

    block_values(64)
    data = UNNAMED[kind](np.arange(1000), tmp_path)
    first, second = passes(3)
    assert first != second
    assert [first, second] == passes(3, device="cpu", dtype="f4") != passes(4)
    assert passes(np.random.RandomState(1)) == passes(np.random.RandomState(1))
    assert np.median(np.ptp(np.reshape(first, (-1, 8)), axis=1)) > 400  # from all over the data


def test_the_features_are_the_other_columns(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 2, 3], "kind": ["x", "y", None], "w": [1, 2, 3]}, [7, 2, 5])
    frame.astype({"kind": "category"}).to_parquet(tmp_path / "data.parquet")
    for data in (frame, tmp_path / "data.parquet"):
        batches = ml.iter_batches(data, 2, y="kind", sample_weight="w")
        X, y, weights = map(joined, zip(*batches))
        assert (batches.columns, len(batches), X.tolist()) == (["a"], 2, [[1], [2], [3]])
        assert (y[:2].tolist(), bool(pd.isna(y[2]))) == (["x", "y"], True)
        assert_same(weights, [1.0, 2, 3])
    _, y = next(iter(ml.iter_batches(pa.table({"a": [1], "y": [1]}).to_reader(), 1, y="y")))
    assert y.dtype == "i8"
    assert [len(item) for item in ml.iter_batches(VALUES, 5, sample_weight=VALUES[:, 0])] == [2, 2]


def test_a_dataset_keeps_its_filter_and_its_partitions(tmp_path):
    pq.write_to_dataset(pa.table({"a": [1, 2, 3], "year": [7, 7, 8]}), tmp_path, ["year"])
    assert joined(ml.iter_batches(tmp_path, 2)).tolist() == [[1, 7], [2, 7], [3, 8]]
    filtered = pq.ParquetDataset(tmp_path, filters=[("a", ">", 1)])
    assert joined(ml.iter_batches(filtered, 2)).tolist() == [[2, 7], [3, 8]]


def test_y_may_be_on_disk_too(tmp_path, block_values):
    block_values(8)
    options = {"y": to_hdf5(VALUES[:, 0], tmp_path), "shuffle": True}
    X, y = map(joined, zip(*ml.iter_batches(to_memmap(VALUES, tmp_path), 3, **options)))
    assert_same(X[:, 0], y)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (lambda: VALUES, {"y": VALUES[1:]}, "y has 9 rows, but the data has 10"),
        (lambda: reader(VALUES), {"y": VALUES[1:]}, "y has 9 rows, but the data has more"),
        (lambda: reader(VALUES), {"sample_weight": np.ones(11)}, "11 rows, but the data has 10"),
        (lambda: {"a": [1, 2], "y": [1]}, {"y": "y"}, "y has 1 rows, but the data has 2"),
        (lambda: {"a": pd.Series([1, 2]), "y": pd.Series([1, 2], [1, 0])}, {"y": "y"}, "labels"),
        (lambda: {"y": [1]}, {"y": "y"}, "No column is left"),
        (lambda: VALUES, {"y": "a"}, "no column names"),
        (lambda: VALUES, {"columns": [2]}, "beyond the data's 2 columns"),
        (lambda: {"a": [1]}, {"columns": "a"}, "in a list"),
        (lambda: {"a": [1]}, {"columns": ["a", "a"]}, "twice"),
        (lambda: {"a": [1]}, {"y": "b"}, "no column named 'b'"),
        (lambda: {"a": [1], "w": ["x"]}, {"sample_weight": "w"}, "sample_weight.*text"),
        (lambda: pd.DataFrame([[1, 2, 3]], columns=[*"aab"]), {"y": "b"}, "several columns"),
        (lambda: pd.DataFrame({"a": [1, 2]}), {"y": lambda: pd.Series([1, 2], [1, 0])}, "labels"),
        (lambda: pa.table({"a": [1, 2], "y": [1, None]}).to_reader(), {"y": "y"}, "y .*row 1"),
        (lambda: iter([[1, 2], [3, 4]]), {}, "single rows"),
        (lambda: iter(VALUES), {}, "single rows"),
        (lambda: iter([VALUES.astype("f4"), VALUES]), {}, "float64 from row 10"),
        (lambda: iter([VALUES, sp.csr_array(VALUES)]), {}, "sparse in some chunks"),
        (lambda: [pa.table({"a": [1]}), pa.table({"a": [1], "b": [2]})], {}, "columns differ"),
    ],
)
def test_refusals(data, options, message):
    options = {key: value() if callable(value) else value for key, value in options.items()}
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        list(ml.iter_batches(data(), 3, **options))


def test_chunks_are_aligned_by_name_and_get_one_dtype():
    chunks = [pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [0.5], "a": [3]})]
    for data in (chunks, iter(chunks)):
        assert_same(joined(ml.iter_batches(data, 1)), [[1, 2], [3, 0.5]])
    assert_same(joined(ml.iter_batches(chunks[:1] * 2, 1)), [[1, 2], [1, 2]])


def test_a_streams_integers_round_only_to_a_named_dtype(device):
    table = pa.table({"a": [1, 2, 2**53 + 1]})
    for dtype in (None, ("f4", "f8")):
        with pytest.raises(ValueError, match="row 2, column 'a' that float.. would round"):
            list(ml.iter_batches(table.to_reader(), 2, dtype=dtype))
    for dtype, last in (("i8", 2**53 + 1), ("f4", 2**53)):
        assert joined(ml.iter_batches(table.to_reader(), 2, dtype=dtype))[2].tolist() == [last]


def test_a_stream_of_one_plain_column():
    class Column:
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.chunked_array([[1, 2], [3]]).__arrow_c_stream__(requested_schema)

    assert [batch.tolist() for batch in ml.iter_batches(Column(), 2)] == [[1, 2], [3]]


def test_a_consumed_stream_is_not_taken_for_an_empty_one():
    for stream in (reader(VALUES), iter([VALUES])):
        list(stream)
        with pytest.raises(ValueError, match="only once"):
            list(ml.iter_batches(stream, 2))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", ["hdf5", "parquet", "frames", "csr"])
def test_memory_does_not_grow_with_the_data(kind, shuffle, tmp_path, block_values):
    def peak(length):
        values = np.random.default_rng(0).random((length, 16))
        path = tmp_path / str(length)
        if kind == "hdf5":
            data = h5py.File(path, "w").create_dataset("data", data=values)
        elif kind == "parquet":
            table = pa.table(list(values.T), list("abcdefghijklmnop"))
            pq.write_table(table, data := path, use_dictionary=False, data_page_size=1 << 16)
        elif kind == "frames":
            data = (pd.DataFrame(values[i : i + 700], copy=True) for i in range(0, length, 700))
        else:
            data = sp.csr_array(values)
        in_arrow = pa.total_allocated_bytes if kind == "parquet" else int
        before = in_arrow()

        def consume():
            batches = ml.iter_batches(data, 256, dtype="f4", shuffle=shuffle)
            return max(in_arrow() - before for _ in batches)

        return sum(peak_bytes(consume))

    block_values(1 << 17)
    peak(300)  # which imports what is needed
    assert peak(400_000) < max(1.5 * peak(40_000), 8 * 2**17 * 8)  # eight blocks of fifty


def test_exit_is_silent_with_a_loop_half_done():
    code = """
        import numpy as np, mlarray as ml
        batches = iter(ml.iter_batches(np.ones((3_000_000, 2)), 10, dtype="f4"))
        np.kept = batches  # until the modules themselves are torn down
        print(len(next(batches)))
    """
    assert run_python(code) == "10"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_starts_its_own_loop():
    code = """
        import os, signal, numpy as np, mlarray as ml
        batches = ml.iter_batches(np.ones((3_000_000, 2)), 500_000, dtype="f4")
        loop = iter(batches)
        next(loop)
        if not os.fork():
            signal.alarm(60)
            try:
                list(loop)
            except RuntimeError as error:
                print("Start a new loop" in str(error), len(list(batches)), flush=True)
            os._exit(0)
        os.wait()
        print(len(list(loop)))
    """
    assert run_python(code).split() == ["True", "6", "5"]


def test_only_a_file_that_we_opened_is_read_on_another_thread(tmp_path, monkeypatch):
    pq.write_table(pa.table({"a": [1.0, 2.0]}), path := tmp_path / "a.parquet")
    threads, iter_batches = [], pq.ParquetFile.iter_batches

    def read(*arguments):
        threads.append(threading.current_thread())
        return iter_batches(*arguments)

    def is_read_here(data, **options):
        assert len(list(ml.iter_batches(data, 1, **options))) == 2
        return threads[-1] is threading.current_thread()

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", read)
    assert not is_read_here(path)
    assert is_read_here(pq.ParquetFile(path))
    assert is_read_here(path, y=np.memmap(tmp_path / "y", "i4", "w+", shape=2))


def write_parts(path, *parts):
    for number, columns in enumerate(parts):
        pq.write_table(pa.table(columns), path / f"{number}.parquet")


@pytest.mark.parametrize("opened", [str, ds.dataset, pq.ParquetDataset])
@pytest.mark.parametrize("first", ["?", "i1", "i8", "f4"])
def test_a_folder_is_read_in_types_that_hold_every_file(tmp_path, first, opened):
    write_parts(tmp_path, {"a": np.ones(1, first), "b": [2.0]}, {"b": [3.0], "a": [1000.1]})
    (batch,) = ml.iter_batches(opened(tmp_path), 2, device="cpu")
    assert batch.tolist() == [[1, 2], [1000.1, 3]]


def test_a_filtered_dataset_rounds_no_file(tmp_path):
    write_parts(tmp_path, {"a": np.ones(1, "f4")}, {"a": [0.1]})
    with pytest.raises(ValueError, match="1.parquet needs double for the column 'a'"):
        ml.iter_batches(ds.dataset(tmp_path).filter(ds.field("a") > 0), 2)
    wide = ds.dataset(tmp_path, pa.schema({"a": pa.float64()})).filter(ds.field("a") > 0)
    assert [batch.tolist() for batch in ml.iter_batches(wide, 2, device="cpu")] == [[[1], [0.1]]]


@pytest.mark.parametrize("step", [1, -1])
def test_the_files_of_a_folder_have_the_same_columns(tmp_path, step):
    write_parts(tmp_path, *[{"a": [1.0]}, {"a": [2.0], "b": [3.0]}][::step])
    with pytest.raises(ValueError, match="has the column 'b'"):
        ml.iter_batches(tmp_path, 2)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_row_index_is_no_column_of_a_folder(tmp_path, name, step):
    indexes = [None, pd.Index([9, 4, 7], name=name)][::step]
    for number, index in enumerate(indexes):
        pd.DataFrame({"a": [number] * 3}, index).to_parquet(tmp_path / f"{number}.parquet")
    (batch,) = ml.iter_batches(tmp_path, 6, device="cpu")
    assert batch.tolist() == [[0]] * 3 + [[1]] * 3


def test_row_labels_are_checked_across_a_list_of_frames():
    frame = pd.DataFrame(numbered_table(6))
    parts = [frame[:4], frame[4:]]
    with pytest.raises(ValueError, match="same row labels in another order"):
        ml.iter_batches(parts, 6, y=frame["y"][::-1])
    ((_, y),) = ml.iter_batches(parts, 6, y=frame["y"])
    assert y.tolist() == list(range(6))
