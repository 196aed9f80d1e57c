"""Every function of the table, on every device, against NumPy."""

import re
import warnings
import zlib
from tempfile import TemporaryFile

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import ROOT
from table_cases import CASES, draw_operands, lay_out

import mlarray as ml
from mlarray._operations.table.functions import TABLE, find

ERRORS = np.linalg.LinAlgError, IndexError, OverflowError, TypeError, ValueError
EXAMPLES = settings.default.max_examples
# SYCL compiles a kernel for each dtype and layout.
ROUNDS = {"cpu": EXAMPLES // 20, "cuda": EXAMPLES // 10, "sycl": EXAMPLES // 30}


def outcome(xp, function, call, operands):
    """Return what `call` gives or raises, and all the memory that it was given."""
    names, memories = {"f": function, "np": np}, []
    for letter, (values, layout) in operands.items():
        names[letter] = values
        if isinstance(values, np.ndarray):
            memory, names[letter] = lay_out(xp, values, layout)
            memories.append(memory)
    try:
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore"),
            TemporaryFile() as file,
        ):
            return eval(call, {**names, "file": file}), memories
    except Exception as error:
        return error, memories


def assert_matches(actual, expected, device, precision):
    if isinstance(expected, Exception):
        kinds = [kind for kind in ERRORS if isinstance(expected, kind)] or [Exception]
        kind = kinds[0] if kinds[0] is np.linalg.LinAlgError else tuple(kinds)
        assert isinstance(actual, kind), f"NumPy raises {expected!r}, but we gave {actual!r}"
    elif isinstance(actual, Exception):
        raise actual
    elif isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, device, precision)
    elif not isinstance(expected, np.ndarray | np.generic):
        assert actual == expected
    else:
        assert actual.device == device if isinstance(actual, ml.MLArray) else not expected.ndim
        actual = np.asarray(actual)
        found, wanted = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
        assert found == wanted, f"{found} is not {wanted}"
        if expected.dtype.kind not in "fc":
            np.testing.assert_array_equal(actual, expected)
        else:
            error = min(max(precision, np.finfo(expected.dtype).eps) * 100, 0.02)
            np.testing.assert_allclose(actual, expected, rtol=error, atol=error)


def check(device, name, call, operands):
    function = find(np, name)
    expected, wanted = outcome(np, function, call, operands)
    actual, memories = outcome(ml, function, call, operands)
    # Small integers are computed as narrow floats, which a wider `out` would disguise.
    dtypes = [np.result_type(m, "f2") for m in wanted if m.dtype.kind in "fc" or "out=" in call]
    precision = max([np.finfo(dtype).eps for dtype in dtypes], default=0)
    errors = [str(each) for each in (actual, expected) if isinstance(each, Exception)]
    if len(errors) == 2 and "read-only" in "".join(errors):
        expected = actual  # of two faults, either may be reported
    assert_matches(actual, expected, device, precision)
    for pair in zip(memories, wanted):
        assert_matches(*pair, device, precision)


def draw(name, seed):
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    call = CASES[name][rng.integers(len(CASES[name]))]
    return call, draw_operands(rng, call)


def test_every_row_has_a_case():
    assert CASES.keys() == TABLE.keys()


def test_the_docs_list_the_table():
    sections = (ROOT / "docs" / "functions.md").read_text().split("\n## ")
    listed = {part.partition("\n")[0]: set(re.findall(r"`([\w.]+)`", part)) for part in sections}
    for heading, only in ("Every device", None), ("CUDA only", "cuda"), ("SYCL only", "sycl"):
        assert listed[heading] == {name for name, row in TABLE.items() if row.only == only}


# Older versions of NumPy lack a few.
@pytest.mark.parametrize("name", [name for name in sorted(TABLE) if find(np, name)])
def test_a_function_answers_as_numpy_does(device, name):
    if device.kind != "cpu" and TABLE[name].only not in (None, device.kind):
        call, operands = draw(name, 0)
        error = outcome(ml, find(np, name), call, operands)[0]
        assert isinstance(error, TypeError) and "to_device" in str(error)
        return

    @settings(max_examples=ROUNDS[device.kind], phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def agrees(seed):
        check(device, name, *draw(name, seed))

    agrees()
