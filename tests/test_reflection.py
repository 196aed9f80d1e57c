"""reflect, ReflectedAttribute and using_output_type."""

import asyncio
import pickle
import threading
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same

import mlarray as ml
from mlarray.testing import containers

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
sp = pytest.importorskip("scipy.sparse")

X = np.arange(6.0).reshape(3, 2)
DF = pd.DataFrame(X, index=[9, 2, 5], columns=["a", "b"])


class Memory:
    """Keeps and returns its input, which invites every kind of alias."""

    seen_ = ml.ReflectedAttribute()

    @ml.reflect
    def fit(self, X):
        self.seen_ = ml.validate_data(self, X, accept_sparse=True)
        return self

    @ml.reflect
    def transform(self, X):
        return ml.validate_data(self, X, reset=False, accept_sparse=True)

    @ml.reflect
    def predict(self, X):
        return self.seen_[:, 0]

    @ml.reflect
    def run(self, X, action):
        return action(self)


def test_results_take_the_inputs_type(device):
    for container in containers(["cpu", device]):
        data = container.wrap(X)
        model = Memory().fit(data)
        assert isinstance(data, type(model.transform(X=data)))
        assert_same(container.unwrap(model.transform(data)), X)
        expected = np.ndarray if container.is_frame else type(data)
        assert type(model.predict(data)) is type(model.seen_) is expected


def test_frames_keep_index_and_names(device):
    first = ml.reflect(lambda X: ml.check_array(X)[:, :1])(DF)
    assert (first.shape, list(first.index)) == ((3, 1), [9, 2, 5])
    pd.testing.assert_frame_equal(ml.reflect(lambda X: ml.check_array(X) * 1)(DF), DF)
    with ml.using_output_type("input"):
        assert Memory().fit(DF).predict(DF).to_dict() == {9: 0, 2: 2, 5: 4}


def test_containers_of_results(device):
    Pair = namedtuple("Pair", "low high")

    @ml.reflect
    def summary(scale, X):
        X = ml.check_array(X)
        return {
            "range": Pair(X.min(axis=0), [X.max() * scale]),
            "name": "text",
            "own": X.to_output(),
        }

    result = summary(2, X.tolist())
    assert (type(result["range"].low), type(result["own"])) == (np.ndarray, np.ndarray)
    assert (result["range"].high, type(result["range"].high[0])) == ([10], np.float64)
    assert result["name"] == "text"


def test_labels_are_decoded(device):
    def decoded(data, classes):
        return ml.reflect(lambda X: ml.Labels(ml.asarray([1, 0, 1]), classes))(data)

    for container in containers(["cpu", device]):
        data = container.wrap(X)
        assert ml.asnumpy(decoded(data, [5, 7])).tolist() == [7, 5, 7]
        text = decoded(data, np.array(["a", "b"], object))
        assert isinstance(text, np.ndarray) != container.is_frame
        assert np.asarray(text).tolist() == ["b", "a", "b"]


def test_precedence():
    from estimators import Standardizer

    model = Standardizer().fit(DF)
    model.output_type = "polars"
    assert type(model.transform(DF)) is pl.DataFrame
    with ml.using_output_type("mlarray"):
        assert type(model.transform(DF)) is type(model.mean_) is ml.MLArray
        out = model.set_output(transform="pandas").transform(DF)
    assert (list(out.index), list(out.columns)) == ([9, 2, 5], ["a", "b"])
    with pytest.raises(ValueError, match="Unknown output type"), ml.using_output_type("array"):
        pass


def test_nesting():
    seen = []

    def action(model):
        seen.extend([model.transform(X), model.seen_, other.transform(X), other.seen_])
        with ml.using_output_type("pandas"):
            seen.append(model.transform(X))

    other = Memory().fit(X)
    with ml.using_output_type("polars"):
        Memory().fit(X).run(X, action)
    assert list(map(type, seen)) == [ml.MLArray, ml.MLArray, np.ndarray, np.ndarray, pd.DataFrame]


def test_threads_and_tasks_do_not_see_each_other():
    model, inside = Memory().fit(X), threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(model.run, X, lambda model: (inside.wait(), inside.wait()))
        inside.wait()
        assert type(model.seen_) is type(model.transform(X)) is np.ndarray
        inside.wait()
        running.result()

    @ml.reflect
    async def later(X):
        await asyncio.sleep(0)
        return ml.check_array(X)

    async def ask(kind):
        with ml.using_output_type(kind):
            return type(await later(X))

    async def both():
        return await asyncio.gather(ask("pandas"), ask("polars"))

    assert asyncio.run(both()) == [pd.DataFrame, pl.DataFrame]


def test_generators():
    stages = ml.reflect(lambda X: (yield from [ml.check_array(X)] * 2))(DF)
    assert list(map(type, stages)) == [pd.DataFrame] * 2


def test_generators_can_be_sent_to_and_closed():
    closed = []

    @ml.reflect
    def scaled(X):
        try:
            return ml.check_array(X) * (yield)
        finally:
            closed.append(True)

    steps, abandoned = scaled(DF), scaled(DF)
    next(steps), next(abandoned)
    with pytest.raises(StopIteration) as end:
        steps.send(2)
    assert end.value.value.equals(DF * 2)
    abandoned.close()
    assert len(closed) == 2

    @ml.reflect
    async def stages(X):
        yield ml.check_array(X)

    async def collect():
        return [type(stage) async for stage in stages(DF)]

    assert asyncio.run(collect()) == [pd.DataFrame]


def test_descriptors_and_dict_subclasses():
    class Model(Memory):
        doubled = ml.reflect(property(lambda self: self.seen_ * 2))
        static = ml.reflect(staticmethod(lambda X: ml.check_array(X)))
        named = ml.reflect(classmethod(lambda cls, X: OrderedDict(X=ml.check_array(X))))

    model = Model().fit(X)
    assert (type(model.doubled), type(model.static(DF))) == (np.ndarray, pd.DataFrame)
    assert (type(named := model.named(DF)), type(named["X"])) == (OrderedDict, pd.DataFrame)


def test_lists_of_arrays_as_attributes(device):
    model, data = Memory().fit(X), X.copy()
    model.run(data, lambda model: setattr(model, "seen_", [ml.check_array(data), None]))
    data[...] = -1
    assert (type(model.seen_), type(model.seen_[0])) == (tuple, np.ndarray)
    assert_same(model.seen_[0], X)
    assert model.run(X, lambda model: type(model.seen_[0])) is ml.MLArray


def test_text_is_kept_but_not_shared():
    model, text = Memory().fit(X), np.array(["a", "b"])
    model.seen_ = ["a", "b"]
    assert model.seen_ == ["a", "b"]
    model.seen_ = text
    text[0] = model.run(X, lambda model: model.seen_)[1] = "z"
    assert model.seen_.tolist() == ["a", "b"]


def test_no_accidental_aliases(device):
    for container in containers(["cpu", device]):
        if container.is_frame or container.kind == "jax":
            continue
        data = container.wrap(X.copy())
        model = Memory().fit(data)
        before = dict(vars(model))
        model.transform(data)[...] = -1
        model.predict(data)[...] = -1
        assert_same(container.unwrap(data), X)
        data[...] = -1
        assert_same(ml.asnumpy(model.seen_), X)
        assert vars(model) == before


def test_copy_false_allows_aliases():
    model = Memory().fit(X)
    model.copy = False
    assert np.shares_memory(model.transform(X), X)


def test_only_borrowed_and_partial_memory_is_copied(device):
    def action(model):
        model.seen_ = whole = ml.zeros(1000)
        assert model.seen_.ptr == whole.ptr
        model.seen_ = whole[:2]
        assert model.seen_.ptr != whole.ptr
        model.seen_ = None

    model = Memory()
    assert not hasattr(model, "seen_")
    model.run(X, action)
    assert model.seen_ is None


def test_an_edit_takes_effect_or_raises(device):
    for container in containers(["cpu", device]):
        model = Memory().fit(container.wrap(X))
        try:
            model.seen_[1, 0] = 50
        except (ValueError, TypeError, RuntimeError):
            assert container.kind == "jax" or container.device != device
        else:
            assert ml.asnumpy(model.predict(X))[1] == 50
        model.seen_ = X + 1
        assert_same(model.predict(X), X[:, 0] + 1)


def test_sparse():
    source = sp.csr_matrix(X)
    model = Memory().fit(source)
    out = model.transform(source)
    assert type(out) is sp.csr_matrix
    assert not np.shares_memory(out.data, source.data)
    source.data[:] = 0
    assert_same(model.seen_.toarray(), X)
    assert type(ml.reflect(lambda X: ml.check_array(X, True) @ [1, 1])(source)) is np.ndarray


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("cls", [sp.csr_array, sp.csc_array, sp.coo_array])
def test_a_sparse_edit_takes_effect_or_raises(cls):
    model = Memory().fit(cls(X))
    model.seen_.data *= 2
    for edit in (lambda a: a.setdiag(9), lambda a: setattr(a, "data", a.data + 1)):
        with pytest.raises(ValueError, match="Edit a copy"):
            edit(Memory().fit(cls(X)).seen_)
    for derived in (model.seen_.copy(), abs(model.seen_), pickle.loads(pickle.dumps(model.seen_))):
        assert type(derived) is cls
        assert_same(derived.toarray(), X * 2)


def test_a_sparse_tensor_attribute_refuses_edits():
    model = Memory().fit(pytest.importorskip("torch").tensor(X).to_sparse())
    with pytest.raises(RuntimeError, match="Inplace"):
        model.seen_.mul_(2)
