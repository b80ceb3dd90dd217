"""Processors with and without AVX-512 give the same results. A copy stands in for the other."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from support.audio import shard_bytes, write_folder, write_sound
from support.chunks import hiss
from support.running import ROOT, run

PROGRAM = """
import sys
import numpy as np
import egsflow
from egsflow.compute.lanes import LANES
from support.audio import make_feats

name = sys.argv[1]
make_feats("wav", name)
stored = egsflow.CorpusSource(name, 37)
augment = egsflow.Augment(speeds=(0.9, 1.1), rirs="rirs", noises="wav", reverb_prob=0.5)
fbank = egsflow.FrontEnd(num_mel_bins=30, subtract_mean=True)
fresh = egsflow.AudioSource("wav", 37, features=fbank, augment=augment)
[stored], [fresh] = egsflow.Minibatches(stored, 6), egsflow.Minibatches(fresh, 6)
np.savez(name, lanes=LANES, stored=stored.features, fresh=fresh.features, keys=fresh.keys)
"""


def results(name, package_folder):
    paths = os.pathsep.join(map(str, [package_folder, ROOT / "tests", ROOT / "example"]))
    run(sys.executable, "-c", PROGRAM, name, env=os.environ | {"PYTHONPATH": paths})
    return np.load(f"{name}.npz")


@pytest.mark.long
def test_the_other_width_stores_the_same_bytes_and_draws_the_same_chunks():
    write_folder()
    write_sound("rirs/1.wav", hiss(1, 1500))
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "workflow_scripts/egsflow", "site/egsflow", ignore=ignored)
    lanes = Path("site/egsflow/compute/lanes.py")
    lanes.write_text(lanes.read_text().replace("if has_wide", "if not has_wide"))

    ours = results("ours", ROOT / "workflow_scripts")
    other = results("other", Path("site").absolute())
    assert {int(ours["lanes"]), int(other["lanes"])} == {8, 16}
    assert shard_bytes("ours") == shard_bytes("other")
    assert np.array_equal(ours["stored"], other["stored"])
    assert np.array_equal(ours["keys"], other["keys"])
    assert abs(ours["fresh"] - other["fresh"]).max() < 0.01
