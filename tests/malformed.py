"""Generated interface dicts and headers. test_stress.py runs this under memory and time limits."""

from contextlib import suppress
from types import SimpleNamespace

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mlarray as ml

NUMBERS = st.integers(-3, 9) | st.sampled_from([2**31, 2**62, 2**63, 2**64, -(2**63), 10**30])
JUNK = st.one_of(
    NUMBERS,
    st.none(),
    st.floats(),
    st.text(max_size=3),
    st.sampled_from(
        ["|O", "<f8", ">c16", "|u1", "<U2", "|V0", "i4,i4", "(2,)f4", "F", "csc", {}, b"x"]
    ),
    st.lists(NUMBERS, max_size=3),
    st.lists(NUMBERS, max_size=3).map(tuple),
    st.sampled_from([(1,) * 65, [[1]], (1.5,), range(10**12)]),
)
SETTINGS = settings(
    max_examples=1500,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def damaged(record):
    changes = st.dictionaries(st.sampled_from(sorted(record)), JUNK, max_size=3)
    return changes.map(lambda change: {**record, **change})


def touch(x):
    """Read the corners, which is where an unchecked extent would crash."""
    if x.size:
        x[(0,) * x.ndim], x[(-1,) * x.ndim]


INTERFACE = {"shape": (2, 3), "typestr": "<i4", "strides": None, "offset": 0, "mask": None}


@SETTINGS
@given(damaged(INTERFACE), st.sampled_from([bytes(24), bytes(24), None, 5, (0, False), (1, 2, 3)]))
def interfaces(interface, data):
    with suppress(TypeError, ValueError, MemoryError):
        touch(ml.MLArray(SimpleNamespace(__array_interface__={**interface, "data": data})))


HEADER, FRAMES = ml.MLArray(np.ones((2, 3))).serialize()


@SETTINGS
@given(damaged(HEADER) | JUNK)
def headers(header):
    with suppress(ValueError):
        touch(ml.MLArray.deserialize(header, FRAMES))


PARTS = [ml.asarray(values).serialize() for values in ([1.0, 2.0], [0, 1], [0, 1, 2])]
SPARSE = {"format": 1, "layout": "csr", "shape": [2, 2], "parts": [header for header, _ in PARTS]}


@SETTINGS
@given(damaged(SPARSE), damaged(PARTS[1][0]))
def sparse_headers(header, indices):
    if header["parts"] is SPARSE["parts"]:
        header["parts"] = [PARTS[0][0], indices, PARTS[2][0]]
    with suppress(ValueError):
        touch(ml.SparseMLArray.deserialize(header, [frames[0] for _, frames in PARTS]).data)


if __name__ == "__main__":
    interfaces()
    headers()
    sparse_headers()
    print("survived")
