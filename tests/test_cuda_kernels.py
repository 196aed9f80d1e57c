"""The CUDA source, compiled by NVRTC and run on the CPU."""

import itertools
import mmap
import re

import numpy as np
import pytest
from cuda_stand_in import run_on_host
from support import assert_same
from test_values import edge_values

import mlarray as ml
from mlarray import stencil
from mlarray._backends.cuda import conversion
from mlarray._backends.cuda.conversion import C_TYPES, THREADS
from mlarray._core.dtypes import ALL
from mlarray._core.rules import EXACT, FINITE, applicable, violations
from mlarray.stencil._compiled import Program
from mlarray.testing import lay_out

RULES = (1, 2, 4, 8, 16, EXACT | FINITE)


def compile_for_gpu(source, names=()):
    """Compile with CuPy's options, and return the PTX."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [b"--gpu-architecture=sm_90", b"-std=c++17", b"-ftz=true"]
    options.append(b"--device-as-default-execution-space")
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    return ptx.decode()


def verdicts_source(source):
    """Return a kernel that casts one value to every dtype, and judges it by each of RULES."""
    lines = [
        f"{{ auto result = cast<{C_TYPES[target]}>(*x); "
        f"*(decltype(result)*)(results + 16 * {row}) = result; "
        + "".join(
            f"*verdicts++ = obeys<{applicable(rules, source, target)}>(result, *x); "
            for rules in RULES
        )
        + "}"
        for row, target in enumerate(ALL)
    ]
    head = f"__global__ void judge(const {C_TYPES[source]}* x, char* results, bool* verdicts) {{"
    return "\n".join([head, *lines, "}"])


def test_nvrtc_compiles_every_dtype():
    judges = "".join(map(verdicts_source, ALL))
    names = ["convert_scattered<float, double, 7>", "convert_line<Half, bool, 0, 16>"]
    names += [
        f"convert_tiled<{pair}, 7, 8, {turns}, {step}>"
        for pair in ("Complex<double>, Half", "bool, Complex<float>")
        for turns, step in (("true", "int"), ("false", "Index"))
    ]
    ptx = compile_for_gpu(conversion.source_code() + judges, names)
    assert ptx.count(".entry") == len(names) + len(ALL)
    assert ".local" not in ptx  # as when each thread makes its own copy of the plan
    assert not re.findall(r"cvt\S*ftz\S*f64", ptx)  # subnormal floats would become zero


def convert(target, source, rules=0, dtype=None):
    """Launch as the backend does. Returns the kernel's name and its verdict."""
    if target is None:
        dtype = np.dtype(dtype or source.dtype)
        launch = conversion.plan_check(source.shape, dtype, source.dtype, source.strides, rules)
    else:
        layouts = target.dtype, target.strides, source.dtype, source.strides
        launch = conversion.plan(source.shape, *layouts, rules)
    failed = np.zeros((), "i8")
    run_on_host(*launch, target, source, failed)
    return launch.name.partition("<")[0].removeprefix("convert_"), not failed


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        *[(shape, "tiled") for shape in [(97, 131), (5003, 2), (2, 5003), (3, 700), (40, 3, 50)]],
        *[(shape, "tiled") for shape in [(300, 64), (300, 65), (128, 200), (129, 200), (2, 2)]],
        *[(shape, "line") for shape in [(), (5000,), (1, 1), (1, 1025)]],
        *[(shape, "scattered") for shape in [(3, 300, 3), (2,) * 11]],
    ],
)
@pytest.mark.parametrize("layout", ["C", "stepped", "reversed"])
def test_reorder_cast_and_check(shape, kernel, layout):
    source = lay_out(np.arange(1.0, np.prod(shape) + 1).reshape(shape), layout)
    framed = np.zeros([length + 2 for length in shape], "f4", "F")
    target = framed[(*[slice(1, -1)] * len(shape), ...)]
    assert convert(target, source, EXACT | FINITE) == (kernel, True)
    assert_same(target, source.astype("f4"))
    assert np.count_nonzero(framed) == source.size  # nothing was written outside
    assert convert(None, source, EXACT | FINITE, "f4")[1]
    for corner in (0, -1):
        source[(corner,) * len(shape)] = 1e300
        assert not convert(target, source, EXACT | FINITE)[1]
        assert not convert(None, source, EXACT | FINITE, "f4")[1]
        source[(corner,) * len(shape)] = 1


@pytest.mark.parametrize("shape", [(700, 3), (50, 90), (5, 2048), (2, 9001), (4, 30, 40)])
def test_rows_with_gaps_need_no_turning(shape):
    padded = np.arange(1, np.prod(np.add(shape, 1)) + 1).reshape(np.add(shape, 1))
    source, framed = padded[tuple(map(slice, shape))], np.zeros(np.add(shape, 2), "i8")
    target = framed[(slice(1, -1),) * len(shape)]
    assert convert(target, source) == ("tiled", True)
    assert_same(target, source)
    assert np.count_nonzero(framed) == source.size


@pytest.mark.parametrize("size", [2048, 4096])
def test_every_tile_fits_its_shared_memory_and_keeps_threads_busy(size):
    for rows, columns in itertools.product([*range(2, 200), 10**6], repeat=2):
        high, wide = conversion._tile(rows, columns, size, True)
        assert size * 0.49 < high * wide <= size
        assert wide * (high | 1) <= size + 128


def test_a_plain_copy_needs_no_kernel_and_a_broadcast_is_checked_once():
    floats = np.dtype("f4")
    assert conversion.plan((5, 1, 7), floats, (4, 0, 20), floats, (4, 20, 20), 0) is None
    assert conversion.plan_check((2**40, 3), floats, floats, (0, 4), FINITE).blocks == 1


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4))))
def test_permutations_and_broadcasts(axes):
    source = np.broadcast_to(np.arange(33 * 17 * 20).reshape(33, 1, 17, 20), (33, 2, 17, 20))
    target = np.empty(source.transpose(axes).shape, "i8")
    convert(target, source.transpose(axes))
    assert_same(target, source.transpose(axes))


@pytest.mark.parametrize("shape", [(3, 600), (3,)])
def test_offsets_past_32_bits(shape):
    memory = mmap.mmap(-1, 2**33 + 4096)  # untouched pages cost nothing
    source = np.ndarray(shape, "i1", memory, 0, (2**32, 1)[: len(shape)])
    source[...] = np.arange(source.size).reshape(shape) % 100
    target = np.empty(shape, "i1", "F")
    convert(target, source)
    assert_same(target, source)


@pytest.mark.parametrize("source", ALL, ids=str)
@np.errstate(all="ignore")
def test_verdicts_match_the_definition(source):
    code = conversion.source_code() + verdicts_source(source)
    for value in edge_values(source)[:, None]:
        results, verdicts = np.zeros((len(ALL), 16), "u1"), np.zeros((len(ALL), len(RULES)), bool)
        run_on_host(code, "judge", 1, 1, value, results, verdicts)
        for dtype, result, found in zip(ALL, results, verdicts):
            faults = [violations(np, value, dtype, rules) for rules in RULES]
            assert found.tolist() == [not any(mask.any() for _, mask in each) for each in faults]
            if found[RULES.index(EXACT)]:
                expected = (value if dtype.kind == "c" else value.real).astype(dtype)
                assert_same(result.view(dtype)[:1], expected)


def test_stencil_kernel():
    values = np.arange(30 * 41, dtype="f4").reshape(30, 41)[::-1] ** 2
    u, out = stencil.field(values), ml.zeros((30, 41), dtype="f4", order="F")
    weights = np.arange(1, 29 * 39 + 1).reshape(29, 39)
    expression = (u[-1, 0] - 2 * u[0, 2]) / weights
    program = Program(out, (slice(1, 30), slice(0, 39)), expression.terms)
    assert "stencil_step" in compile_for_gpu(program.cuda_source(), ["stencil_step"])
    arrays = [view.array for view in program.arrays]
    run_on_host(program.cuda_source(), "stencil_step", 2, THREADS, *arrays, *program.factors)
    expected = (values[:-1, :-2] - 2 * values[1:, 2:]) / weights
    np.testing.assert_allclose(np.asarray(out)[1:, :-2], expected, rtol=1e-3)
