"""`ml.random.default_rng`."""

import copy
import itertools
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same
from test_ordering import CudaStream

import mlarray as ml
from mlarray._backends import registry
from mlarray.random import _generator, _sources, default_rng

P = np.array([0.5, 0, 0.3, 0.2])
TABLE = np.arange(24.0).reshape(2, 4, 3)
CHOICES = [
    {"a": 4},
    {"a": 4, "size": (2, 3)},
    {"a": 4, "size": 3, "replace": False},
    {"a": 4, "size": 9, "p": P},
    {"a": 4, "size": 2, "p": P, "replace": False},
]


def draw_all(rng, integers="integers"):
    return [
        rng.uniform(-1, 3, (2, 5)),
        rng.normal(5, 2, 7),
        getattr(rng, integers)(-2, 1000, 9),
        rng.permutation(20),
        rng.permutation(TABLE[0]),
        *(rng.choice(**options) for options in CHOICES),
    ]


def assert_all_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(ours, theirs)


def test_a_seed_repeats_whatever_else_is_drawn(device):
    first, second = default_rng(2**70), default_rng(2**70)
    drawn = draw_all(first)
    ml.random.uniform()
    assert_all_same(draw_all(second), drawn)
    assert {x.device for x in drawn} == {first.device} == {device}
    others = first, default_rng(np.int8(1)), default_rng(), default_rng()
    assert len({drawn[0][0, 0].item(), *(rng.uniform(-1, 3).item() for rng in others)}) == 5


def test_the_host_draws_numpys_values():
    assert_all_same(draw_all(default_rng(3)), draw_all(np.random.default_rng(3)))
    legacy = draw_all(np.random.RandomState(3), "randint")
    assert_all_same(draw_all(default_rng(np.random.RandomState(3))), legacy)
    assert_same(
        default_rng(3).integers(2**40, size=3), np.random.default_rng(3).integers(2**40, size=3)
    )


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_numpys_generators_seed_it_and_advance(device, make):
    theirs = make(0)
    first, second = default_rng(theirs).uniform(size=3), default_rng(theirs).uniform(size=3)
    assert first.device == device
    assert (first != second).all()
    assert_same(default_rng(make(0)).uniform(size=3), first)


def test_our_generator_as_a_seed(accelerator):
    rng = default_rng(0, "cpu")
    assert default_rng(rng) is default_rng(rng, "cpu") is rng
    assert default_rng(rng, accelerator).normal().device == accelerator
    assert rng.choice(ml.arange(5), 2).device == accelerator
    assert rng.choice([1, 2, 3], 2, p=ml.asarray([0, 1, 0])).device == "cpu"


@pytest.mark.parametrize("draws", [0, 3, 4, 9])
def test_copies_go_on_as_the_original_does(device, draws, monkeypatch):
    monkeypatch.setattr(_sources, "_RUN_DRAWS", 4)
    rng, never_copied = default_rng(0), default_rng(0)
    seen = [rng.normal(size=3)[0].item() for _ in range(draws)]
    assert [never_copied.normal(size=3)[0].item() for _ in range(draws)] == seen
    assert len(set(seen)) == draws
    copies = [copy.copy(rng), copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))]
    expected = draw_all(never_copied)
    for each in (rng, *copies):
        assert_all_same(draw_all(each), expected)


def test_a_pickle_opens_without_its_device(accelerator, monkeypatch):
    rng = default_rng(0)
    stored = [pickle.dumps(rng), rng.normal(), pickle.dumps(rng)][::2]
    absent = registry.probe(accelerator.kind)._replace(count=0)
    monkeypatch.setattr(registry, "probe", lambda kind: absent)
    early, again, late = [pickle.loads(stored[i]).uniform() for i in (0, 0, 1)]
    assert early.device == "cpu"
    assert early == again != late


def test_threads_share_one_stream_of_values(device):
    rng, alone = default_rng(0), default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: rng.uniform(size=64).tolist(), range(40)))
    assert sorted(drawn) == sorted(alone.uniform(size=64).tolist() for _ in range(40))


def test_streams_take_turns(stand_in):
    rng, first, second = default_rng(0), CudaStream(), CudaStream()
    with first.current():
        rng.permutation(3)
    with second.current(), stand_in.counting() as counts:
        rng.permutation(3)
    assert counts["stream_waits"] == 1


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("size", [None, 0, 3, (2, 1)])
def test_choice_along_an_axis(device, size, replace):
    chosen = np.asarray(default_rng(0).choice(TABLE, size, replace, P, axis=-2))
    indices = np.asarray(default_rng(0).choice(4, size, replace, P))
    assert_same(chosen, np.take(TABLE, indices, axis=1))
    assert chosen.shape == np.random.default_rng().choice(TABLE, size, replace, P, 1).shape
    assert_same(np.sort(np.asarray(default_rng(0).permutation(TABLE, 2)), 2), TABLE)


@pytest.mark.parametrize("p", [None, P, P.astype("f2"), [0, 0, 0, 1]], ids=str)
def test_frequencies_with_replacement(device, p):
    shares = np.bincount(np.asarray(default_rng(0).choice(4, 40_000, p=p)), minlength=4) / 40_000
    expected = np.full(4, 0.25) if p is None else np.asarray(p, "f8")
    np.testing.assert_allclose(shares, expected, rtol=0.04)


def test_frequencies_without_replacement(device):
    rng, p = default_rng(0), ml.asarray(P)
    pairs = Counter(tuple(rng.choice(4, 2, False, p).tolist()) for _ in range(400))
    expected = {(i, j): P[i] * P[j] / (1 - P[i]) for i, j in itertools.permutations([0, 2, 3], 2)}
    assert {pair: n / 400 for pair, n in pairs.items()} == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(("items", "count"), [(5000, 5000), (40_000, 4000), (2**40, 4000)])
def test_distinct_items_are_even_and_unordered(device, items, count, monkeypatch):
    monkeypatch.setattr(_generator, "_SORTABLE", 0)
    chosen = np.asarray(default_rng(0).choice(items, count, replace=False))
    assert (len(set(chosen)), chosen.dtype) == (count, "i8")
    assert 0 <= chosen.min() <= chosen.max() < items
    for half in np.split(chosen / items, 2):
        assert (half.mean(), half.std()) == pytest.approx((0.5, 12**-0.5), abs=0.025)


def test_samples_stay_on_the_device(accelerator):
    rng, p = default_rng(0), ml.full(100_000, 1e-5)
    with ml.trace_copies() as copies:
        for count, replace, weights in itertools.product([500, 50_000], [True, False], [None, p]):
            rng.choice(len(p), count, replace, weights)
    assert max(c.nbytes for c in copies if c.source != c.target) <= 32


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"a": 0}, ValueError, "something to choose"),
        ({"a": 2.5}, TypeError, "an integer"),
        ({"a": [1], "axis": 1}, ValueError, "out of bounds"),
        ({"a": 2, "size": -1}, ValueError, "negative"),
        ({"a": 2, "size": 3, "replace": False}, ValueError, "only 2"),
        ({"a": 4, "size": 4, "replace": False, "p": P}, ValueError, "only 3"),
        ({"a": 3, "p": P}, ValueError, "each of 3"),
        ({"a": 2, "p": [1, 1]}, ValueError, "sum to one"),
        ({"a": 2, "p": [2, -1]}, ValueError, "negative"),
        ({"a": 2, "p": [1, np.nan]}, ValueError, "NaN"),
    ],
)
def test_a_bad_choice_draws_nothing(device, options, error, message):
    rng = default_rng(0)
    with pytest.raises(error, match=message):
        rng.choice(**options)
    assert rng.uniform() == default_rng(0).uniform()


def test_bad_seeds():
    with pytest.raises(ValueError, match="negative"):
        default_rng(-1)
    with pytest.raises(TypeError, match="not float"):
        default_rng(1.0)
    with pytest.raises(TypeError, match="default_rng"):
        ml.random.Generator(0)
