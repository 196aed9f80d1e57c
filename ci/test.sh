#!/usr/bin/env bash
# Run the tests in a virtual environment of their own. Arguments go to pytest.
#   PYTHON  the interpreter (python3)     VENV  where the environment goes (.venv-test)
#   EXTRAS  what to install (test)
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv-test}

"${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --editable ".[${EXTRAS:-test}]"
"$venv/bin/python" -m pytest --quiet --numprocesses=auto --maxprocesses=4 "$@"
