"""Properties of every source, to MLArray, to every output."""

import gc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, through_pointer

import mlarray as ml
from mlarray.testing import containers, strategies


@given(st.data())
def test_every_source_to_every_output(device, data):
    source = data.draw(strategies.sources(["cpu", device]))
    x = ml.MLArray(source.data, order=data.draw(st.sampled_from([None, "C", "F", "A"])))
    assert_same(x, source.values)
    assert_same(through_pointer(x), source.values)
    for container in containers(["cpu", device]):
        out = x.to_output(container.kind)
        if isinstance(out, np.ndarray):
            assert container.kind in ("numpy", "numba") or container.is_frame
        if container.kind == "pandas" and x.shape[1:] == (0,):
            assert out.shape == x.shape  # a frame with no columns has no dtype
        else:
            assert_same(ml.asnumpy(out), source.values)


@given(st.data())
def test_like_gives_the_sources_own_type(device, data):
    source = data.draw(strategies.sources(["cpu", device]))
    out = ml.MLArray(source.data).to_output(like=source.data)
    assert isinstance(source.data, type(out))
    assert_same(source.container.unwrap(out), source.values)


@given(strategies.numpy_arrays(), st.sampled_from([None, "C", "F", "A"]), st.booleans())
def test_sharing_happens_exactly_when_promised(array, order, copy):
    flags = array.flags
    laid_out = {None: True, "C": flags.c_contiguous, "F": flags.f_contiguous, "A": flags.forc}
    shares = laid_out[order] and flags.aligned and array.dtype.isnative and not copy
    with ml.trace_copies() as copies:
        x = ml.MLArray(array, order=order, copy=copy or None)
    assert len(copies) == (not shares)
    assert np.shares_memory(np.asarray(x), array) == bool(shares and array.size)
    assert x.readonly == (shares and not flags.writeable)
    assert order in (None, "A") or x.order == order


@given(st.data())
def test_views_and_exports_outlive_their_source(device, data):
    source = data.draw(strategies.sources(["cpu", device]))
    kind = data.draw(st.sampled_from(containers(["cpu", device]))).kind
    expected = source.values[..., ::-1] if source.values.ndim else source.values
    x = ml.MLArray(source.data)
    view = x[..., ::-1] if x.ndim else x[...]
    out = view.to_output(kind)
    del source, x
    gc.collect(1)
    ml.full(expected.shape, 1, dtype=expected.dtype)  # would reuse a block that was freed
    assert_same(view, expected)
    del view
    ml.full(expected.shape, 1, dtype=expected.dtype)
    assert_same(ml.asnumpy(out), expected)


@given(strategies.numpy_arrays(), strategies.dtypes(), st.sampled_from([None, "C", "F"]))
def test_transfers_through_the_ring(device, small_blocks, array, dtype, order):
    if array.dtype.kind == "c" and dtype.kind != "c":
        array = array.real
    expected = (array % 100 if array.dtype.kind in "iuf" else array).astype(dtype)
    source = array if np.array_equal(array, expected) else expected
    assert_same(ml.MLArray(source, dtype=dtype, order=order), expected)
    assert_same(ml.MLArray(ml.MLArray(source), dtype=dtype, order=order, device="cpu"), expected)
