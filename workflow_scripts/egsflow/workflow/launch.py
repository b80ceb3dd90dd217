"""Starts a job: `python -P launch.py step <arguments>`.

It loads the package that this file is in, so a job runs the workflow's own code in any
environment. PYTHONPATH would do that too, but would shadow the environment's other packages.
"""

import gc
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    # Jobs make next to no cycles, and collecting costs a tenth of a short one, mostly in imports.
    gc.disable()
    # Numba imports SciPy, if it is installed, only to look for a BLAS that the kernels never use.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    spec = importlib.util.spec_from_file_location(
        "egsflow", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    sys.modules["egsflow"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["egsflow"])

    from egsflow.workflow.job import main

    main(sys.argv[2:])
    gc.freeze()
