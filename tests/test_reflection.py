"""reflect, ReflectedAttribute and using_output_type."""

import asyncio
import cProfile
import pickle
import pstats
import threading
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import numpy as np
import pytest
from support import assert_same, optional

import mlarray as ml
from mlarray.testing import containers

pa = optional("pyarrow")
pd = optional("pandas")
pl = optional("polars")
sp = optional("scipy.sparse")

X = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def frame():
    return pd.DataFrame(X, index=[9, 2, 5], columns=["a", "b"])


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
        assert type(model.predict(data)) is expected
        assert isinstance(model.seen_, expected)


def test_frames_keep_index_and_names(device, frame):
    first = ml.reflect(lambda X: ml.check_array(X)[:, :1])(frame)
    assert (first.shape, list(first.index)) == ((3, 1), [9, 2, 5])
    pd.testing.assert_frame_equal(ml.reflect(lambda X: ml.check_array(X) * 1)(frame), frame)
    with ml.using_output_type("input"):
        assert Memory().fit(frame).predict(frame).to_dict() == {9: 0, 2: 2, 5: 4}


def test_containers_of_results(device):
    Range = namedtuple("Range", "low high")

    @ml.reflect
    def summary(scale, X):
        X = ml.check_array(X)
        return {
            "range": Range(X.min(axis=0), [X.max() * scale]),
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


def test_precedence(frame):
    pytest.importorskip("sklearn")
    from estimators import Standardizer

    model = Standardizer().fit(frame)
    model.output_type = "polars"
    assert type(model.transform(frame)) is pl.DataFrame
    with ml.using_output_type("mlarray"):
        assert type(model.transform(frame)) is type(model.mean_) is ml.MLArray
        out = model.set_output(transform="pandas").transform(frame)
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


def test_generators(frame):
    stages = ml.reflect(lambda X: (yield from [ml.check_array(X)] * 2))(frame)
    assert list(map(type, stages)) == [pd.DataFrame] * 2


def test_generators_can_be_sent_to_and_closed(frame):
    closed = []

    @ml.reflect
    def scaled(X):
        try:
            return ml.check_array(X) * (yield)
        finally:
            closed.append(True)

    steps, abandoned = scaled(frame), scaled(frame)
    next(steps), next(abandoned)
    with pytest.raises(StopIteration) as end:
        steps.send(2)
    assert end.value.value.equals(frame * 2)
    abandoned.close()
    assert len(closed) == 2

    @ml.reflect
    async def stages(X):
        yield ml.check_array(X)

    async def collect():
        return [type(stage) async for stage in stages(frame)]

    assert asyncio.run(collect()) == [pd.DataFrame]


def test_descriptors_and_dict_subclasses(frame):
    class Model(Memory):
        doubled = ml.reflect(property(lambda self: self.seen_ * 2))
        static = ml.reflect(staticmethod(lambda X: ml.check_array(X)))
        named = ml.reflect(classmethod(lambda cls, X: OrderedDict(X=ml.check_array(X))))

    model = Model().fit(X)
    assert (type(model.doubled), type(model.static(frame))) == (np.ndarray, pd.DataFrame)
    assert (type(named := model.named(frame)), type(named["X"])) == (OrderedDict, pd.DataFrame)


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
        model.transform(data)[:] = -1
        model.predict(data)[:] = -1
        assert_same(container.unwrap(data), X)
        data[:] = -1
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
@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_a_sparse_edit_takes_effect_or_raises(format):
    cls = getattr(sp, f"{format}_array")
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
    with pytest.raises(RuntimeError, match="Edit a clone"):
        model.seen_.mul_(2)
    with pytest.raises(ValueError, match="read-only"):
        model.seen_.values().numpy()[0] = 2


@pytest.mark.parametrize("in_inference_mode", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda tensor: tensor.mul_(2),
        lambda tensor: tensor.T[0].zero_(),
        lambda tensor: tensor.data.zero_(),
        lambda tensor: setattr(tensor, "data", tensor * 2),
        lambda tensor: tensor.numpy().fill(0),
        lambda tensor: np.from_dlpack(tensor).fill(0),
        lambda tensor: ml.copyto(tensor, 0),
    ],
)
def test_a_tensor_that_is_a_copy_refuses_edits(edit, in_inference_mode):
    torch = pytest.importorskip("torch")
    model = Memory().fit(torch.tensor(X))
    # torch cannot share negative strides, any more than another device's memory.
    model.run(X, lambda model: setattr(model, "seen_", model.seen_[::-1]))
    with torch.inference_mode(in_inference_mode):
        with pytest.raises((RuntimeError, ValueError), match="Edit a clone|read-only"):
            edit(model.seen_)
        for derived in (
            model.seen_ * 1,
            model.seen_.clone(),
            pickle.loads(pickle.dumps(model.seen_)),
        ):
            assert type(derived) is torch.Tensor
            assert_same(derived, X[::-1])


def test_a_square_frame_gives_no_labels_by_luck(frame):
    def means(X):
        return ml.check_array(X).mean(axis=0)

    def doubled(X):
        return ml.check_array(X) * 2

    square = frame[:2]
    assert list(ml.reflect(means)(square).index) == [0, 1]
    gram = ml.reflect(lambda X: ml.check_array(X).T @ ml.check_array(X))(square)
    assert list(gram.index) == [0, 1]
    pd.testing.assert_frame_equal(ml.reflect(labels=True)(doubled)(square), square * 2)
    assert list(Memory().fit(square).transform(square).index) == [9, 2]
    with ml.using_output_type("input"):
        assert list(Memory().fit(square).predict(square).index) == [9, 2]


def test_declared_behaviour(frame):
    class Model(Memory):
        @ml.reflect(data="X")
        def select(self, rows, X=None):
            return self.seen_[rows]

        @ml.reflect(fit=True)
        def train(self, X):
            self.seen_ = ml.check_array(X)
            return 0.5

        @ml.reflect(fit=False)
        def configure(self, X):
            return self

        @ml.reflect(labels=True)
        def embed(self, X):
            return ml.check_array(X)

        @ml.reflect(labels=False)
        def transform(self, X):
            return ml.check_array(X)[::-1]

    model, ours = Model(), ml.asarray(X)
    assert (model.train(ours), type(model.seen_)) == (0.5, ml.MLArray)
    assert type(model.configure(X).seen_) is ml.MLArray
    rows = np.array([0, 1])
    assert type(model.select(rows, ours)) is type(model.select(X=ours, rows=rows)) is ml.MLArray
    assert (type(model.select(rows)), type(model.select(ml.asarray(rows), X))) == (
        ml.MLArray,
        np.ndarray,
    )
    pd.testing.assert_frame_equal(model.embed(frame), frame)
    pd.testing.assert_frame_equal(model.transform(frame), pd.DataFrame(X[::-1]))
    with pytest.raises(TypeError, match="data='Z' must name a parameter"):
        ml.reflect(data="Z")(lambda X: X)
    with pytest.raises(TypeError, match="needs a method"):
        ml.reflect(fit=True)(lambda X: X)


def test_validated_data_sets_the_default_device(accelerator):
    class Model:
        @ml.reflect
        def fit(self, X, fails=False):
            X = ml.validate_data(self, X)
            self.device_ = (X @ ml.zeros(2)).device, ml.zeros(2).device
            if fails:
                raise RuntimeError("failed")
            return self

        @ml.reflect
        def stages(self, X):
            ml.validate_data(self, X, reset=False)
            yield ml.default_device()
            yield ml.default_device()

    data = ml.asarray(X)
    with ml.using_device("cpu"):
        model = Model().fit(data)
        assert model.device_ == (accelerator, accelerator)
        with pytest.raises(RuntimeError, match="failed"):
            Model().fit(data, fails=True)
        ml.validate_data(Model(), data)
        assert [(inside, ml.default_device()) for inside in model.stages(X)] == [
            (accelerator, "cpu")
        ] * 2


def test_an_arrow_stream_is_data(frame):
    class Relation:  # as DuckDB's
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.table(frame.reset_index(drop=True)).__arrow_c_stream__(requested_schema)

    model = Memory().fit(ml.asarray(X))
    assert type(model.transform(Relation())) is np.ndarray


@pytest.mark.filterwarnings("error")
def test_dok_is_a_sparse_matrix_and_not_a_dict():
    model = Memory().fit(sp.dok_array(X))
    assert not any("names" in name or "columns" in name for name in vars(model))
    assert_same(model.transform(sp.dok_array(X[::-1])).toarray(), X[::-1])
    assert_same(ml.reflect(lambda X: sp.dok_array(X))(X).toarray(), X)


Pair = namedtuple("Pair", "count values")
NESTS = {
    "tuple": (lambda array: (2, array), lambda nest: nest[1]),
    "namedtuple": (lambda array: Pair(2, array), lambda nest: nest.values),
    "dict": (lambda array: {"count": 2, "values": array}, lambda nest: nest["values"]),
    "subclass": (lambda array: OrderedDict(values=array), lambda nest: nest["values"]),
    "deep": (lambda array: {"a": [(0, array)]}, lambda nest: nest["a"][0][1]),
    "long": (lambda array: [0] * 1000 + [array], lambda nest: nest[-1]),
}


@pytest.mark.parametrize(("pack", "unpack"), NESTS.values(), ids=NESTS)
def test_nests_alias_nothing(device, pack, unpack):
    def keep(model):
        model.seen_ = pack(ml.check_array(data))
        model.plain_ = pack(ml.check_array(X, copy=True))

    model, data = Memory().fit(X), X.copy()
    model.run(data, keep)
    data[...] = -1
    for name in ("seen_", "plain_"):
        for action in (attrgetter(name), lambda model, name=name: unpack(getattr(model, name))):
            result = model.run(X, action)
            (result if isinstance(result, np.ndarray) else unpack(result))[...] = -1
    assert type(unpack(model.seen_)) is np.ndarray
    assert_same(unpack(model.seen_), X)
    assert_same(ml.asnumpy(unpack(model.plain_)), X)
    assert type(model.run(X, attrgetter("seen_"))) is type(pack(X))


def test_a_dict_of_arrays_refuses_changes_that_would_be_lost():
    model = Memory().fit(X)
    model.seen_ = {"values": X, "names": ["a"]}
    for change in (lambda held: held.update(values=0), lambda held: held.pop("values")):
        with pytest.raises(TypeError, match="Edit a copy"):
            change(model.seen_)
    model.seen_["names"].append("b")
    model.seen_["values"][0, 0] = 7
    model.seen_ = model.seen_ | {"more": 1}
    restored = pickle.loads(pickle.dumps(model.seen_))
    assert (type(restored), restored["names"], restored["values"][0, 0]) == (dict, ["a", "b"], 7)


@pytest.mark.parametrize("value", [[], (), [[], []], [None, None], [[1], [1, 2]], [1, "a"], {}])
def test_a_list_that_is_no_array_stays_a_list(value):
    model = Memory()
    model.seen_ = value
    assert model.seen_ is value
    model.seen_ = [1, 2]
    assert_same(model.seen_, [1, 2])


def test_what_a_fit_appends_is_not_the_callers(device):
    class Model(Memory):
        @ml.reflect
        def fit(self, X):
            self.seen_ = []
            self.seen_.extend([ml.check_array(X), X])
            return self

    model = Model().fit(data := X.copy())
    data[...] = -1
    assert_same(model.seen_, [X, X])


def test_a_nest_may_hold_itself():
    model, ring = Memory().fit(X), [X]
    ring.append(ring)
    model.ring_ = model.seen_ = ring
    assert_same(model.transform(X), X)
    assert_same(model.seen_[0], X)


def test_a_vocabulary_is_not_read_at_each_call():
    class Counted(list):
        reads = 0

        def __iter__(self):
            for item in super().__iter__():
                Counted.reads += 1
                yield item

    model = Memory().fit(X)
    model.words_, model.pairs_ = Counted(["word"] * 10_000), Counted([("word", 1)] * 10_000)
    model.run(X, lambda model: model.seen_ * 2)
    assert Counted.reads < 10


@pytest.mark.parametrize("shares", [False, True])
def test_many_results_against_many_attributes_take_linear_work(device, shares):
    def calls(count):
        model = Memory().fit(X)
        model.parts_ = [ml.full(2, float(place)) for place in range(count)]
        with cProfile.Profile() as profile:
            results = model.run(X, lambda model: [p[:] if shares else p + 0 for p in model.parts_])
        for result in results:
            result[...] = -1
        assert [float(part[0]) for part in model.parts_] == list(range(count))
        return pstats.Stats(profile).total_calls

    assert calls(400) < 5 * calls(100)


def test_a_cupyx_attribute_keeps_its_structure(cuda):
    matrix = ml.SparseMLArray(sp.csr_array(X)).to_output("cupyx")
    model = Memory().fit(matrix)
    model.seen_.data[...] = 7
    with pytest.raises(ValueError, match="Edit a copy"):
        model.seen_.indices = model.seen_.indices * 0
    with ml.using_output_type("numpy"):
        assert_same(model.seen_.toarray(), 7.0 * (X != 0))
    assert type(model.seen_.copy()) is type(matrix)
