"""The tiled, threaded path, and tracing."""

import itertools
import os
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, peak_bytes, run_python

import mlarray as ml
from mlarray._convert import engine, threads, tiles
from mlarray.testing import lay_out, strategies


def numbered(*shape):
    return np.arange(np.prod(shape), dtype="f8").reshape(shape)


@pytest.mark.parametrize(
    "shape", [(70_001, 32), (32, 70_001), (1024, 1024), (1501, 1499), (700_001, 2), (3, 400_001)]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_large_reorders(device, shape, dtype):
    values = numbered(*shape)
    x = ml.MLArray(values, dtype=dtype, order="F")
    assert x.order == "F"
    assert_same(x, values.astype(dtype))
    assert_same(ml.MLArray(x, order="C"), values.astype(dtype))


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4)))[::5])
def test_large_permutations(device, axes):
    values = numbered(32, 3, 129, 64).transpose(axes)[::-1]
    assert_same(ml.MLArray(values, order="C"), values)
    assert_same(ml.MLArray(values).transpose(axes).copy("F"), values.transpose(axes))


@given(
    strategies.numpy_arrays(
        shape=strategies.shapes(min_dims=1, max_dims=4, min_side=2, max_side=20)
    ),
    st.sampled_from([None, "C", "F"]),
)
def test_tiling_with_tiny_tiles(array, order):
    with pytest.MonkeyPatch.context() as patch:
        for module in (engine, tiles):
            patch.setattr(module, "SMALL", 1)
        patch.setattr(tiles, "_TILE_BYTES", 512)
        patch.setattr(tiles, "_TILE_SIZE", 32)
        patch.setattr(tiles, "_RUN", 10)
        patch.setattr(tiles, "_CONFLICT", 16)
        patch.setattr(threads, "_BYTES_PER_THREAD", 64)
        assert_same(ml.MLArray(array, dtype="c16", order=order, copy=True), array.astype("c16"))


@pytest.mark.parametrize("shape", [(40_000, 32), (400_000, 2), (1000, 1001)])
@pytest.mark.parametrize(
    ("layout", "order"), [("C", "F"), ("F", "C"), ("C", "C"), ("stepped", "A")]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_bad_value_is_found_in_any_tile(device, shape, layout, order, dtype):
    values = lay_out(np.ones(shape), layout)
    values[-2, -1] = np.nan
    values[-1, 0] = np.inf
    with pytest.raises(ValueError, match=f"NaN at row {shape[0] - 2}, column {shape[1] - 1}"):
        ml.check_array(values, dtype=dtype, order=order)


def test_a_tiny_negative_is_seen_before_it_rounds_to_zero(device):
    with pytest.raises(ValueError, match="Negative values in data"):
        ml.check_array([[-1e-300]], dtype="f4", ensure_non_negative=True)


def test_peak_memory_is_the_result():
    values = np.ones((4096, 2048))
    x, peak = peak_bytes(lambda: ml.check_array(values, dtype="f4", order="F"))
    assert peak < x.nbytes + 8 * 2**20
    assert peak_bytes(lambda: ml.check_array(values))[1] < values.size // 2


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("5", "1", 5), ("", "1", 1), ("", "1,4", 1), ("", "999", None)]
)
def test_thread_count(monkeypatch, ours, openmp, expected):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert threads.thread_count() == (expected or len(os.sched_getaffinity(0)))


def test_thread_count_follows_affinity_and_refuses_nonsense(monkeypatch):
    code = """
        import os
        from mlarray._convert.threads import thread_count
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(thread_count())
    """
    assert run_python(code, MLARRAY_NUM_THREADS=None) == "1"
    monkeypatch.setenv("MLARRAY_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="MLARRAY_NUM_THREADS"):
        threads.thread_count()


def test_an_interrupt_stops_every_thread(monkeypatch):
    monkeypatch.setenv("MLARRAY_NUM_THREADS", "3")
    done, helping = [], threading.Event()

    def work(share):
        for tile in share:
            if threading.current_thread() is threading.main_thread():
                assert helping.wait(30)
                raise KeyboardInterrupt
            helping.set()
            threading.Event().wait(0.01)
            done.append(tile)
        return True

    with pytest.raises(KeyboardInterrupt):
        threads.share_out(work, range(10_000), 1 << 30)
    count = len(done)
    threading.Event().wait(0.05)
    assert len(done) == count < 1000


def test_threads_survive_fork_and_exit():
    code = """
        import atexit, os, threading
        import numpy as np, mlarray as ml

        def convert():
            return ml.MLArray(np.ones((2000, 2000)), order="F").sum().item()

        convert()
        if not os.fork():
            print(convert(), threading.active_count(), flush=True)
            os._exit(0)
        os.wait()
        atexit.register(lambda: print(convert()))
    """
    assert run_python(code, MLARRAY_NUM_THREADS=2).split() == ["4000000.0", "2", "4000000.0"]


def test_trace(device):
    values = numbered(5, 2)
    with ml.trace_copies() as outer:
        x = ml.MLArray(values, dtype="f4", order="F")
        line = sys._getframe().f_lineno - 1
        with ml.trace_copies() as inner:
            ml.MLArray(x[1:])
            x.copy()
    x.copy()
    first, second = outer
    assert inner == [second]
    assert (first.nbytes, first.source, first.target) == (40, "cpu", device)
    assert first.reason.endswith("float64 to float32, to F order")
    assert (first.filename, first.lineno) == (__file__, line)
    assert first.seconds > 0
    assert outer.nbytes == 80
    header, *rows = str(outer).splitlines()
    assert header.split() == ["bytes", "ms", "from", "to", "reason", "line"]
    assert rows[0].endswith(f"test_engine.py:{line}")
