"""`help()` is enough to use each public name: it has every argument, and an example that runs."""

import doctest
import importlib.util
import inspect
import re
import shutil

import numpy as np
import pytest

import egsflow
from support.running import ROOT, build


def documented_objects():
    """The public classes of egsflow.minibatch and egsflow.torch, and their public methods."""
    classes = [getattr(egsflow, name) for name in egsflow.__all__]
    classes = [each for each in classes if each.__module__.startswith("egsflow.minibatch.")]
    if importlib.util.find_spec("torch"):
        classes += [getattr(egsflow.torch, name) for name in egsflow.torch.__all__]
    for public_class in classes:
        yield public_class
        for name, member in vars(public_class).items():
            if inspect.isfunction(member) and not name.startswith("_"):
                yield member


DOCUMENTED = list(documented_objects())


@pytest.mark.parametrize("public", DOCUMENTED, ids=lambda each: each.__qualname__)
def test_each_argument_is_described_and_there_is_an_example(public):
    text = inspect.cleandoc(public.__doc__)
    arguments = set(inspect.signature(public).parameters) - {"self"}
    if public is egsflow.Source:  # Nobody calls a protocol.
        arguments = set()
    described = set(re.findall(r"^    \**(\w+): \S", text, re.MULTILINE))
    assert arguments <= described
    assert doctest.DocTestParser().get_examples(text)


def test_the_examples_run():
    """As in a clone, after `make run`."""
    for folder in ("example/data", "tests/samples/inputs"):
        shutil.copytree(ROOT / folder, folder)
    build("example/data", "example/egs", num_heldout_utts=20)
    runner = doctest.DocTestRunner()
    for public in DOCUMENTED:
        names = {"egsflow": egsflow, "np": np}
        test = doctest.DocTestParser().get_doctest(
            public.__doc__, names, public.__qualname__, None, None
        )
        runner.run(test)
    assert runner.tries > len(DOCUMENTED) > 20
    assert runner.failures == 0
