"""Starts a job: `python -P launch.py step <arguments>`.

It loads the package that this file is in, so a job runs the workflow's own code in any
environment. PYTHONPATH would do that too, but would shadow the environment's other packages.
"""

import gc
import importlib.util
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Collecting garbage as often as usual costs a tenth of a short job, mostly in imports.
    gc.set_threshold(1_000_000)
    # Once glibc has freed a block this large, it reuses smaller ones without page faults.
    bytes(30 << 20)
    # A job has threads of its own, as many as it has asked for.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    spec = importlib.util.spec_from_file_location(
        "egsflow", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    sys.modules["egsflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["egsflow"])

    if sys.argv[1:2] != ["step"]:  # The rules of a workflow that imports ours may call anything.
        importlib.import_module("egsflow.cli.main").main(prog_name="egsflow")
    importlib.import_module("egsflow.workflow.job").main(sys.argv[2:])
    gc.freeze()
