"""Moving fitted models between devices."""

import functools
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from support import assert_same, optional

import mlarray as ml

sparse = optional("scipy.sparse")

X = np.random.default_rng(0).random((40, 3))


class Centerer:
    mean_ = ml.ReflectedAttribute()

    def __init__(self, offset=0.0):
        self.offset = offset

    @ml.reflect
    def fit(self, X):
        self.mean_ = ml.validate_data(self, X).mean(axis=0)
        return self

    @ml.reflect
    def transform(self, X):
        return ml.validate_data(self, X, reset=False) - self.mean_ + self.offset


def fitted_on(device, data=X, **parameters):
    with ml.using_device(device):
        return Centerer(**parameters).fit(data)


def routes(copies):
    return [(copy.nbytes, copy.source, copy.target) for copy in copies]


def test_a_moved_model_computes_on_its_new_device(accelerator):
    model, data = fitted_on("cpu"), ml.asarray(X)
    with ml.trace_copies() as copies:
        result = ml.to_device(model, accelerator).transform(data)
    assert routes(copies) == [(24, "cpu", accelerator)]
    np.testing.assert_allclose(np.asarray(result), X - X.mean(axis=0))
    with ml.trace_copies() as copies:
        model.transform(X)
    assert not copies, "the original is still on the host"


def test_the_way_back(accelerator):
    model = fitted_on(accelerator)
    with ml.trace_copies() as copies:
        ml.to_device(model, "cpu").transform(X)
    assert routes(copies) == [(24, accelerator, "cpu")]


def test_the_copy_shares_nothing(device):
    model = fitted_on(device, ml.asarray(X))
    ml.to_device(model, device).mean_[...] = 0
    np.testing.assert_allclose(np.asarray(model.mean_), X.mean(axis=0))


@dataclass(slots=True)
class Node:
    value: object


def test_arrays_are_found_at_any_depth_and_move_once(device):
    def new(*shape, order="C"):
        return ml.MLArray(np.ones(shape), order=order, device="cpu")

    model, shared = fitted_on("cpu"), new(2, 3, order="F")
    cells = np.empty(1, object)
    cells[0] = fitted_on("cpu")
    model.parts_ = {"twice": (shared, [shared]), "node": Node(new(5)), "cells": cells}
    model.hook_, model.self_ = functools.partial(lambda x: x, new(7)), model
    model.bytes_ = ml.Buffer(b"four")
    with ml.trace_copies() as copies:
        moved = ml.to_device([model], device)[0]
    assert sorted(routes(copies)) == [(n, "cpu", device) for n in (4, 24, 24, 40, 48, 56)]
    first, (second,) = moved.parts_["twice"]
    assert first is second
    assert moved.self_ is moved
    assert first.order == "F"
    assert bytes(moved.bytes_) == b"four"
    arrays = [first, moved.parts_["node"].value, moved.hook_(), moved.bytes_]
    with ml.using_output_type("mlarray"):
        arrays.append(moved.parts_["cells"][0].transform(X))
    assert [array.device for array in arrays] == [device] * 5


def test_hyper_parameters(device):
    ours = fitted_on("cpu", offset=ml.ones(3, device="cpu"))
    theirs = fitted_on("cpu", offset=np.ones(3))
    moved_ours, moved_theirs = ml.to_device((ours, theirs), device)
    assert (ours.offset.device, moved_ours.offset.device) == ("cpu", device)
    assert type(moved_theirs.offset) is np.ndarray
    assert not np.shares_memory(moved_theirs.offset, theirs.offset)
    for moved in (moved_ours, moved_theirs):
        np.testing.assert_allclose(moved.transform(X), X - X.mean(axis=0) + 1)


def test_attributes_keep_the_callers_type_or_follow_the_model(accelerator):
    assert type(ml.to_device(fitted_on("cpu"), accelerator).mean_) is np.ndarray
    model = fitted_on(accelerator, native := ml.asarray(X).to_output())
    model.rows_ = native
    on_host = ml.to_device(model, "cpu")
    assert type(on_host.mean_) is type(on_host.rows_) is np.ndarray
    assert_same(on_host.rows_, X)
    assert type(model.mean_) is type(ml.to_device(model, accelerator).rows_) is type(native)


def test_between_two_gpus(stand_in):
    model = ml.to_device(fitted_on("cuda:0", ml.asarray(X, device="cuda:0").to_output()), "cuda:1")
    assert model.mean_.device.id == 1
    with ml.using_output_type("mlarray"):
        assert model.transform(X).device == "cuda:1"


def test_sparse_attributes(device):
    model = fitted_on("cpu")
    model.graph_ = ml.SparseMLArray(sparse.csc_array(X), device="cpu")
    if device.kind == "sycl":
        with pytest.raises((TypeError, ValueError, NotImplementedError), match="[Ss]parse"):
            ml.to_device(model, device)
        return
    moved = ml.to_device(model, device)
    assert (moved.graph_.device, moved.graph_.format) == (device, "csc")
    assert_same(moved.graph_.toarray(), X)
    moved.graph_.data[...] = 0
    assert_same(model.graph_.toarray(), X)
    moved.native_ = ml.SparseMLArray(sparse.csr_array(X), device=device).to_output()
    assert_same(ml.to_device(moved, "cpu").native_.toarray(), X)


def test_a_moved_model_pickles_with_its_new_device(device):
    model = pickle.loads(pickle.dumps(ml.to_device(fitted_on("cpu"), device)))
    with ml.using_output_type("mlarray"):
        assert model.transform(X).device == device


def test_a_search_over_a_pipeline_with_a_plain_step(device):
    pytest.importorskip("sklearn")
    from estimators import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 9]}, cv=2)
    with ml.using_device("cpu"):
        search.fit(X, X[:, 0])
    moved = ml.to_device(search, device)
    assert type(moved.best_estimator_[0].mean_) is np.ndarray
    with ml.using_output_type("mlarray"):
        assert (moved.predict(X).device, search.predict(X).device) == (device, "cpu")
    np.testing.assert_allclose(moved.predict(X), search.predict(X))


def test_a_model_with_nothing_to_move_is_refused(accelerator):
    plain = optional("sklearn.preprocessing").StandardScaler().fit(X)
    for model in (Centerer(), plain):
        with pytest.raises(ValueError, match="No part of this .* would run on.*OnDevice"):
            ml.to_device(model, accelerator)
    assert_same(ml.to_device(plain, "cpu").mean_, plain.mean_)


def test_an_absent_device():
    with pytest.raises(RuntimeError, match="cuda:99 is not available"):
        ml.to_device(fitted_on("cpu"), "cuda:99")
