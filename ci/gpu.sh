#!/usr/bin/env bash
# Run the whole suite and the device benchmarks on CUDA, with no network.
#
#   ci/gpu.sh fetch    where there is a network: download about 60 MiB of wheels into .whl/
#   ci/gpu.sh [ARGS]   on the GPU machine: test and benchmark. ARGS go to pytest.
#
# The GPU machine brings Python (TARGET_PYTHON, 3.12 by default), CUDA 13, g++, CuPy, numba-cuda,
# torch, JAX, pandas, pyarrow, scikit-learn, xarray, h5py, Pillow, narwhals, hypothesis,
# pytest-xdist and dask's common dependencies. A test that skips for want of one fails the run.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

if [[ ${1:-} == fetch ]]; then
    rm -rf .whl  # two versions of one package would stop the installation
    exec "$python" -m pip download --no-deps --only-binary=:all: --dest .whl \
        --python-version "${TARGET_PYTHON:-3.12}" \
        --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
        rmm-cu13==26.10.0 librmm-cu13==26.10.0 rapids-logger==0.3.0 \
        array-api-compat array-api-extra array-api-strict polars polars-runtime-32 sparse \
        dask distributed locket partd tblib tornado zict
fi

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
if [[ -d .whl ]]; then
    "$python" -m pip install --quiet --no-index --no-deps --target "$site" .whl/*.whl
fi
export PYTHONPATH=$PWD:$site${PYTHONPATH:+:$PYTHONPATH}

"$python" -m mlarray
# Tests pass over a library that cannot reach the GPU, so first insist that each one can.
"$python" - <<'PYTHON'
from mlarray.testing import containers

absent = {"cupy", "numba", "torch", "jax"} - {each.kind for each in containers(["cuda:0"])}
raise SystemExit(f"These cannot reach the GPU: {sorted(absent)}" if absent else 0)
PYTHON

expected_skips="empty parameter set.*sycl|needs the CUDA stand-in|needs two GPUs"
expected_skips+="|could not import '(cudf|xgboost|zarr|dpnp|dpctl)"  # too large to bring along
status=0
"$python" -m pytest --quiet --numprocesses=8 --devices cpu,cuda:0 --only-skip "$expected_skips" \
    "$@" || status=$?
"$python" benchmarks/run.py devices.cuda
exit "$status"
