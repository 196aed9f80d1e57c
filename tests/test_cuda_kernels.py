"""The CUDA source, compiled by NVRTC and run on the CPU."""

import ctypes
import itertools
import mmap
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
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

PAIRS = [f"<{C_TYPES[target]}, {C_TYPES[source]}>" for target in ALL for source in ALL]
TILED_PAIRS = ["<float, double>", "<long long, long long>", "<signed char, signed char>"]


def compile_for_gpu(source, names=()):
    """Compile with CuPy's options, and return the PTX."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    options = [b"--gpu-architecture=sm_90", b"-std=c++17", b"-ftz=true"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    return ptx.decode()


def compile_for_cpu(source, folder):
    if shutil.which("g++") is None:
        pytest.skip("g++ is not installed")
    (folder / "kernel.cpp").write_text(source)
    shim = Path(__file__).with_name("cuda_shim.h")
    command = ["g++", "-std=c++20", "-pthread", "-shared", "-fPIC", "-include", shim]
    subprocess.run([*command, "kernel.cpp", "-o", "kernel.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "kernel.so"))


def test_nvrtc_compiles_every_dtype():
    # Each dtype as source and as target, against an integer, a float and a complex partner.
    pairs = {
        pair for pair in PAIRS if {"int", "Half", "Complex<float>"} & set(pair[1:-1].split(", "))
    }
    names = [f"convert_flat{pair}" for pair in pairs]
    names += [f"convert_tiled<{name}, double>" for name in C_TYPES.values()]
    ptx = compile_for_gpu(conversion.source_code(), names)
    assert ptx.count(".entry") == len(names)
    assert ".local" not in ptx  # as when each thread makes its own copy of the plan
    assert not re.findall(r"cvt\S*ftz\S*f64", ptx)  # subnormal floats would become zero


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    """Launch as the backend does. Returns the kernel's name and its verdict."""
    names = [f"convert_flat{pair}" for pair in PAIRS] + [f"convert_tiled{p}" for p in TILED_PAIRS]
    source = (
        conversion.source_code()
        + """
        template <class T, class S>
        void call(void (*kernel)(T*, const S*, Plan, int, Index*), void** a, int rules) {
            kernel((T*)a[0], (S*)a[1], *(Plan*)a[2], rules, (Index*)a[3]);
        }"""
    )
    for number, name in enumerate(names):
        source += f"""
        extern "C" void run{number}(int blocks, void** a, int rules) {{
            {"launch" if "tiled" in name else "launch_in_turn"}(
                blocks, THREADS, [&] {{ call({name}, a, rules); }});
        }}"""
    library = compile_for_cpu(source, tmp_path_factory.mktemp("convert"))

    def run(target, source, rules=0):
        like = source if target is None else target
        plan = conversion.plan_launch(
            source.shape, like.dtype, like.strides, source.dtype, source.strides
        )
        failed = np.zeros((), "i8")
        arrays = target, source, plan.plan, failed
        addresses = (ctypes.c_void_p * 4)(*[None if a is None else a.ctypes.data for a in arrays])
        # Fewer blocks than steps, as for an array that is past the grid's limit.
        getattr(library, f"run{names.index(plan.name)}")(min(plan.blocks, 3), addresses, rules)
        return plan.name.partition("<")[0], not failed

    return run


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        *[(shape, "tiled") for shape in [(97, 131), (5003, 2), (2, 5003), (3, 700), (40, 3, 50)]],
        *[(shape, "flat") for shape in [(), (5000,), (1, 1), (3, 300, 3), (2,) * 11]],
    ],
)
@pytest.mark.parametrize("layout", ["C", "stepped", "reversed"])
def test_reorder_cast_and_check(convert, shape, kernel, layout):
    source = lay_out(np.arange(1.0, np.prod(shape) + 1).reshape(shape), layout)
    framed = np.zeros([length + 2 for length in shape], "f4", "F")
    target = framed[(*[slice(1, -1)] * len(shape), ...)]
    everything = EXACT | FINITE
    assert convert(target, source, everything) == (f"convert_{kernel}", True)
    assert_same(target, source.astype("f4"))
    assert np.count_nonzero(framed) == source.size  # nothing was written outside
    source[(-1,) * len(shape)] = np.nan
    assert not convert(target, source, everything)[1]
    assert not convert(None, source, everything)[1]


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4))))
def test_permutations_and_broadcasts(convert, axes):
    source = np.broadcast_to(np.arange(33 * 17 * 20).reshape(33, 1, 17, 20), (33, 2, 17, 20))
    target = np.empty(source.transpose(axes).shape, "i8")
    convert(target, source.transpose(axes))
    assert_same(target, source.transpose(axes))


@pytest.mark.parametrize("shape", [(3, 600), (3,)])
def test_offsets_past_32_bits(convert, shape):
    memory = mmap.mmap(-1, 2**33 + 4096)  # untouched pages cost nothing
    source = np.ndarray(shape, "i1", memory, 0, (2**32, 1)[: len(shape)])
    source[...] = np.arange(source.size).reshape(shape) % 100
    target = np.empty(shape, "i1", "F")
    convert(target, source)
    assert_same(target, source)


@pytest.mark.parametrize("source", ALL, ids=str)
@np.errstate(all="ignore")
def test_verdicts_match_the_definition(convert, source):
    for dtype, value, rules in itertools.product(
        ALL, edge_values(source)[:, None], (1, 2, 4, 8, 16)
    ):
        target = np.empty(1, dtype)
        obeys = not any(mask.any() for _, mask in violations(np, value, dtype, rules))
        assert convert(target, value, applicable(rules, source, dtype))[1] == obeys
        if obeys and rules == EXACT:
            assert_same(target, (value if dtype.kind == "c" else value.real).astype(dtype))


def test_stencil_kernel(tmp_path):
    values = np.arange(30 * 41, dtype="f4").reshape(30, 41)[::-1] ** 2
    u, out = stencil.field(values), ml.zeros((30, 41), dtype="f4", order="F")
    weights = np.arange(1, 29 * 39 + 1).reshape(29, 39)
    expression = (u[-1, 0] - 2 * u[0, 2]) / weights
    program = Program(out, (slice(1, 30), slice(0, 39)), expression.terms)
    assert "stencil_step" in compile_for_gpu(program.cuda_source())
    runner = f"""extern "C" void run(float* a, long long* w, float* out, float f0, float f1) {{
        launch_in_turn(2, {THREADS}, [&] {{ stencil_step(a, w, out, f0, f1); }});
    }}"""
    library = compile_for_cpu(program.cuda_source() + runner, tmp_path)
    pointers = [ctypes.c_void_p(view.address) for view in program.arrays]
    library.run(*pointers, *map(ctypes.c_float, program.factors))
    expected = (values[:-1, :-2] - 2 * values[1:, 2:]) / weights
    np.testing.assert_allclose(np.asarray(out)[1:, :-2], expected, rtol=1e-3)
