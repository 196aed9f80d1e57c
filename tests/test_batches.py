"""iter_batches."""

import threading
import weakref

import numpy as np
import pytest
from support import assert_same, peak_bytes

import mlarray as ml

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")

VALUES = np.arange(20.0).reshape(10, 2)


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


def test_the_next_batch_is_made_while_the_caller_works():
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
