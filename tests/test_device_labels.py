"""Numeric labels on a device are encoded there, with the host's results and errors."""

import numpy as np
import pytest
from support import assert_same

import mlarray as ml
from mlarray._convert import staging
from mlarray._estimator.labels import decode_on_device

CLASSES = [
    np.array([True, False]),
    np.array([0, 3, 9], "i4"),
    np.array([0, 1, 2], "u8"),
    np.array([-128, 127, 0], "i1"),
    np.array([250, 255], "u1"),
    np.array([2**64 - 1, 2**64 - 5], "u8"),
    np.array([2**64 - 1, 0], "u8"),
    np.array([-(2**63), 2**63 - 1, 5]),
    np.array([-1, 1], "f2"),
    np.array([7, 2**30, -4], "f4"),
    np.array([1e300, -1e300, 2.0]),
]


def drawn(classes, shape=700):
    return np.random.default_rng(0).choice(classes, shape)


def assert_encoded_alike(y, **options):
    try:
        expected, classes = ml.encode_labels(y, device="cpu", **options)
    except ValueError as error:
        with pytest.raises(ValueError, match="row|Complex") as raised:
            ml.encode_labels(ml.asarray(y), **options)
        assert str(raised.value) == str(error)
        return
    codes, found = ml.encode_labels(ml.asarray(y), **options)
    assert codes.device == ml.default_device()
    assert_same(codes, expected)
    assert_same(found, classes)


@pytest.mark.parametrize("classes", CLASSES, ids=str)
def test_the_same_as_on_the_host(accelerator, classes):
    y = drawn(classes)
    assert_encoded_alike(y)
    assert_encoded_alike(y[:0])
    assert_encoded_alike(drawn(classes, (300, 2)))
    assert_encoded_alike(y, classes=classes)
    assert_encoded_alike(y, classes=classes[1:])
    assert_encoded_alike(y, classes=classes[1:], unknown=-7)


@pytest.mark.parametrize("odd", [np.nan, np.inf, 0.5, 1e-40, 1j])
@pytest.mark.parametrize("unknown", [None, -1, 9])
def test_missing_and_bad_labels(accelerator, odd, unknown):
    y = np.array([2, 0, odd, 1, odd, 2], "c8" if odd == 1j else "f4")
    assert_encoded_alike(y, unknown=unknown)
    assert_encoded_alike(y, unknown=unknown, classes=[2, 1])


class Classifier:
    @ml.reflect
    def fit(self, X, y):
        _, self.codes = ml.validate_data(self, X, y, labels=True)
        return self


@pytest.mark.parametrize("classes", [[0, 3, 9], [-1.0, 1.0], [5, 2**40]], ids=str)
def test_the_labels_are_not_downloaded(accelerator, classes, monkeypatch):
    def download(into, *arguments):
        sizes.append(into.size)
        return real(into, *arguments)

    sizes, real = [], staging.download
    values = drawn(classes)
    y, X = ml.asarray(values), ml.zeros((len(values), 1))
    monkeypatch.setattr(staging, "download", download)
    model = Classifier().fit(X, y)
    labels = ml.Labels(ml.encode_labels(y, classes=classes[::-1])[0], classes[::-1])
    right, decoded = labels.equals(y), decode_on_device(labels)
    assert 0 < max(sizes) <= 10
    assert_same(model.classes_, classes)
    assert_same(right, np.ones(len(values), bool))
    assert_same(decoded, values)
    assert_same(ml.Labels(labels.codes.to_device("cpu"), labels.classes).equals(y), right)


@pytest.mark.parametrize("classes", [[1, 5, 9], [9, 1, 5], [1, 5, 7, 9]], ids=str)
def test_known_classes_in_any_order(device, classes):
    y = ml.asarray([9, 1, 1, 5])
    assert ml.encode_labels(y, classes=classes)[0].tolist() == list(map(classes.index, y.tolist()))
    assert ml.encode_labels(y + 1, classes=classes, unknown=-3)[0].tolist() == [-3] * 4


def test_decoding_several_outputs(accelerator):
    labels = ml.Labels([[0, 1], [1, 0]], [np.array([3, 4], "i1"), np.array([5.0, 6.0], "f4")])
    assert_same(decode_on_device(labels), labels.decode())
    assert decode_on_device(ml.Labels([0], ["cat"])) is None
    for code in -1, 2:
        with pytest.raises(IndexError, match=f"code {code} names none"):
            decode_on_device(ml.Labels([0, code], [5, 6]))


def test_integer_labels_take_two_waits(stand_in):
    y = ml.asarray(drawn([0, 3, 9]))
    with stand_in.counting() as counts:
        ml.encode_labels(y)
    assert (counts["waits"], counts["mark"], counts["gather<unsigned>"]) == (2, 1, 1)


def test_labels_that_are_codes_take_one_wait(stand_in):
    y = ml.asarray(drawn([0, 1, 2]))
    with stand_in.counting() as counts:
        ml.encode_labels(y, classes=range(5))
    assert counts["waits"] == 1
