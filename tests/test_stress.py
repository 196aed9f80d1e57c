"""Long random histories, malformed metadata, and hard conditions."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    invariant,
    rule,
    run_state_machine_as_test,
)
from support import ROOT, assert_same, run_python

import mlarray as ml
from mlarray.testing import strategies


class Lifetimes(RuleBasedStateMachine):
    """Every array, view and export must always equal its NumPy model."""

    arrays, exports = Bundle("arrays"), Bundle("exports")

    def __init__(self):
        super().__init__()
        self.live, self.count = {}, 0

    def add(self, ours, model):
        self.count += 1
        self.live[self.count] = ours, model
        return self.count

    @rule(target=arrays, shape=strategies.shapes(max_dims=3), order=st.sampled_from("CF"))
    def create(self, shape, order):
        model = strategies.distinct_values(shape, "i8").copy(order)
        return self.add(ml.MLArray(model, copy=True), model)

    @rule(target=arrays, key=arrays, data=st.data())
    def view(self, key, data):
        ours, model = self.live[key]
        index = data.draw(npst.basic_indices(model.shape, allow_ellipsis=False))
        index = (*index, ...) if isinstance(index, tuple) else (index, ...)
        return self.add(ours[index].T, model[index].T)

    @rule(target=arrays, key=arrays)
    def copy(self, key):
        ours, model = self.live[key]
        return self.add(ours.copy("F"), model.copy())

    @rule(target=exports, key=arrays)
    def export(self, key):
        ours, model = self.live[key]
        return self.add(ours.to_output(), model)

    @rule(target=arrays, key=exports)
    def take_back(self, key):
        native, model = self.live[key]
        return self.add(ml.MLArray(native), model)

    @rule(key=arrays | exports, amount=st.integers(1, 99))
    def write(self, key, amount):
        ours, model = self.live[key]
        ours += amount
        model += amount

    @rule(key=consumes(arrays) | consumes(exports))
    def drop(self, key):
        del self.live[key]

    @rule()
    def collect(self):
        gc.collect(0)

    @invariant()
    def all_match(self):
        for ours, model in self.live.values():
            assert_same(ml.asnumpy(ours), model)


def test_lifetimes(device):
    run_state_machine_as_test(Lifetimes, settings=settings(max_examples=25, stateful_step_count=25))


def test_malformed_metadata_is_refused_within_limits():
    code = f"""
        import resource, runpy
        import mlarray
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
        runpy.run_path({str(ROOT / "tests" / "malformed.py")!r}, run_name="__main__")
    """
    assert run_python(code, OPENBLAS_NUM_THREADS=1) == "survived"


def test_many_threads_at_once(device):
    def round_trip(seed):
        values = np.random.default_rng(seed).random((700, 600))
        x = ml.check_array(values, dtype="f4", order="F", device=device)
        return np.array_equal(np.asarray(x), values.astype("f4"))

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(round_trip, range(64)))


def test_exit_with_exports_and_work_alive(device):
    code = """
        import threading
        import numpy as np, mlarray as ml
        x = ml.ones((1000, 1000))
        alive = x.to_output(), x.__dlpack__(), ml.MLArray(x.to_output()) + 1
        batches = iter(ml.iter_batches(np.ones((9, 2)), 2, dtype="f4"))
        print(len(next(batches)))
    """
    assert run_python(code, MLARRAY_DEVICE=device) == "2"


def test_ctrl_c_in_mid_copy():
    code = """
        import signal, time
        import numpy as np, mlarray as ml
        from numpy.lib.stride_tricks import as_strided
        target = ml.MLArray(as_strided(np.zeros(1 << 20), (1 << 17, 1 << 20), (0, 8)))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            target[:20_000] = np.arange(1 << 20)  # 160 GB of writes
        except KeyboardInterrupt:
            target[0] = 0
            time.sleep(0.1)
            print(target[0].any())  # no thread is still writing
    """
    assert run_python(code) == "False"


@pytest.mark.slow
def test_more_than_2_to_the_31_elements(device):
    rows = 2**31 // 64 + 1000
    values = np.zeros((rows, 64), "i1")
    values[:, 0], values[-1], values[rows // 2, 5] = 1, np.arange(64), 9
    x = ml.MLArray(values, dtype="u1", order="F")
    assert x.size > 2**31
    assert np.array_equal(ml.MLArray(x, order="C", device="cpu").to_output(), values)
    values[-1, -1] = -1
    with pytest.raises(ValueError, match=f"row {rows - 1}, column 63"):
        ml.MLArray(values, dtype="u1", order="F")


@pytest.mark.slow
def test_round_trips_keep_memory_flat(device):
    code = """
        import pickle, resource
        import numpy as np, mlarray as ml

        def peak_after(count):
            for _ in range(count):
                x = ml.MLArray(np.ones((16, 16)), dtype="f4", order="F")
                pickle.loads(pickle.dumps(ml.from_dlpack(x[1:].to_output())))
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        warm = peak_after(5_000)
        print(peak_after(100_000) - warm)
    """
    assert int(run_python(code, MLARRAY_DEVICE=device)) < 4096  # kB


@pytest.mark.parametrize("name", ["__cuda_array_interface__", "__sycl_usm_array_interface__"])
@pytest.mark.parametrize(
    "change",
    [
        {"shape": (-1,)},
        {"shape": (2**62, 4)},
        {"typestr": "|O"},
        {"data": "0"},
        {"strides": (1, 1)},
    ],
)
def test_bad_device_interfaces_are_refused_before_any_device_is_touched(name, change):
    interface = {"shape": (1,), "typestr": "<f4", "data": (64, False), "version": 3, **change}
    with pytest.raises((TypeError, ValueError)):
        ml.MLArray(type("Exporter", (), {name: interface})())
