"""Kernels are kept between processes, but never past an edit of what was compiled into them."""

import os
import shutil
import sys

import pytest

from support.running import ROOT, run

KERNELS = """
import numpy as np
from egsflow.compute.compiled import kernel
from egsflow.compute.lanes import LANES, spread, store
from egsflow.toy.neighbour import second_operand

@kernel
def combine():
    out = np.empty(LANES, np.float32)
    store(out, 0, spread(6) + spread(second_operand()))
    return int(out[0])
"""
NEIGHBOUR = """
from egsflow.compute.compiled import helper

@helper
def second_operand():
    return 2
"""


@pytest.fixture
def package(tmp_path):
    """A copy of egsflow, with a kernel that adds 6 and 2."""
    package = tmp_path / "site/egsflow"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "workflow_scripts/egsflow", package, ignore=ignored)
    (package / "toy").mkdir()
    (package / "toy/kernels.py").write_text(KERNELS)
    (package / "toy/neighbour.py").write_text(NEIGHBOUR)
    return package


def result_and_origin(package):
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment["HOME"] = str(package.parent / "home")
    environment["PYTHONPATH"] = str(package.parent)
    environment["PYTHONDONTWRITEBYTECODE"] = "1"
    environment["NUMBA_DEBUG_CACHE"] = "1"
    code = "from egsflow.toy.kernels import combine; print(combine())"
    output = run(sys.executable, "-c", code, env=environment)
    origin = "cache" if "data loaded" in output else "compiler"
    return int(output.split()[-1]), origin


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_an_edit_of_another_file_outdates_the_cache(package):
    assert result_and_origin(package) == (8, "compiler")
    assert result_and_origin(package) == (8, "cache")
    edit(package / "compute/lanes.py", '"fadd"', '"fmul"')
    assert result_and_origin(package) == (12, "compiler")
    edit(package / "toy/neighbour.py", "return 2", "return 3")
    assert result_and_origin(package) == (18, "compiler")


def test_kernels_run_where_no_cache_is_writable(package):
    """A file where each cache's folder would be stops even root."""
    for folder in ("toy/__pycache__", "compute/__pycache__", "../home"):
        (package / folder).touch()
    assert result_and_origin(package) == (8, "compiler")
    assert not list(package.parent.rglob("*.nbi"))
