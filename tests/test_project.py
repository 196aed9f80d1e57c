"""The documentation's examples, the example scripts, and the package as it is installed."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import ROOT, run_python

import mlarray as ml

PAGES = [
    page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if "```py" in page.read_text()
]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_documentation_examples(page):
    """Run a page's blocks in order: `python` ones as they are, and `pycon` ones as doctests."""
    blocks = re.findall(r"^```(python|pycon)\n(.*?)^```", page.read_text(), re.M | re.S)
    imported = re.findall(r"^(?:>>> )?(?:import|from) (\w+)", "".join(t for _, t in blocks), re.M)
    for library in imported:
        if find_spec(library) is None:
            pytest.skip(f"could not import {library!r}")
    code = f"""
        import doctest
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        for language, text in {blocks!r}:
            if language == "python":
                exec(text, globals())
            else:
                test = doctest.DocTestParser().get_doctest(text, {{}}, {page.name!r}, None, 0)
                test.globs = globals()
                runner.run(test, clear_globs=False)
    """
    assert run_python(code) == ""


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert ".. automodule:: mlarray\n" in reference
    for module in (
        "linalg",
        "fft",
        "random",
        "special",
        "sklearn",
        "profiling",
        "dask",
        "stencil",
        "testing",
    ):
        assert f".. automodule:: mlarray.{module}\n" in reference
        assert all(hasattr(getattr(ml, module), name) for name in getattr(ml, module).__all__)


@pytest.mark.parametrize(
    ("script", "needs", "expected"),
    [
        (
            "quickstart.py",
            ["sklearn", "pandas"],
            r"(?s)(mean pixel 4\.8842.*){5}to F order.*unseen digits: 0\.8",
        ),
        ("heat.py", [], r"settles at 25\.0 degrees"),
    ],
)
def test_examples(device, script, needs, expected):
    for library in needs:
        pytest.importorskip(library)
    code = f"""
        import runpy, sys
        sys.path.insert(0, {str(ROOT / "examples")!r})
        runpy.run_path({str(ROOT / "examples" / script)!r}, run_name="__main__")
    """
    assert re.search(expected, run_python(code, MLARRAY_DEVICE=device))


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installs_outside_the_checkout(route, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*-info")
    )
    if route == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", "source")
        (package,) = tmp_path.glob("dist/*.whl")
    else:
        git = "git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.com"
        for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "Snapshot"]):
            run(*git, *step)
        package = f"git+file://{tmp_path}/source"
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/python", "-m", "pip", "install", "--quiet", package)
    code = """if True:
        import importlib.resources as resources, mlarray as ml
        from mlarray._backends.cuda.conversion import source_code
        assert "convert_tiled" in source_code() and (resources.files(ml) / "py.typed").is_file()
        print(ml.__file__, ml.sum(ml.check_array([[1, 2]], order="F")))
    """
    path, total = run("venv/bin/python", "-I", "-c", code).split()
    assert (path.startswith(str(tmp_path / "venv")), total) == (True, "3.0")
