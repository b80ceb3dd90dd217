"""example/recipe.py, from audio to an error rate."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import make_audio
import make_sounds
from support.halting import started, wait_until
from support.running import ROOT, run

pytestmark = pytest.mark.kaldi


def kaldis_eer(scores_file):
    return float(re.search(r"Equal error rate is (\S+)%", run("compute-eer", scores_file))[1]) / 100


@pytest.mark.parametrize(
    ("targets", "others", "gap"), [(50, 999, 1), (300, 77, 2), (9, 9, 20), (7, 5, -20)]
)
def test_the_error_rates(targets, others, gap):
    pytest.importorskip("torch")
    from recipe import error_rates

    random = np.random.default_rng(0)
    targets, others = random.normal(gap, 1, targets).round(1), random.normal(0, 1, others).round(1)
    lines = [f"{each} target\n" for each in targets] + [f"{each} nontarget\n" for each in others]
    Path("scores").write_text("".join(lines))
    thresholds = [*targets, *others, np.inf]
    cost = min((targets < each).mean() + 99 * (others >= each).mean() for each in thresholds)
    assert error_rates(targets, others) == pytest.approx((kaldis_eer("scores"), cost), abs=1e-5)


@pytest.mark.long
def test_it_learns_and_ends_with_the_same_weights_after_a_kill():
    torch = pytest.importorskip("torch")
    make_audio.main("train", "24", "4")
    make_sounds.main("sounds")
    Path("test").mkdir()
    for speaker in sorted(Path("train").iterdir())[:6]:
        speaker.rename(f"test/{speaker.name}")
    command = [sys.executable, ROOT / "example/recipe.py", "train", "test", "work"]
    command += ["--noises=sounds/noises", "--steps=100", "--batch-size=16", "--frames", "50", "80"]
    run(*command)
    checkpoint = Path("work/seed-0.pt")
    undisturbed = torch.load(checkpoint.rename("whole.pt"))["network"]
    with started(command) as process:
        wait_until(lambda: checkpoint.exists() or process.poll() is not None)
    assert (step := torch.load(checkpoint)["step"]) < 100
    assert f"resuming after step {step}" in run(*command)
    resumed = torch.load(checkpoint)["network"]
    assert all(torch.equal(resumed[name], undisturbed[name]) for name in resumed)
    eer = json.loads(Path("work/seed-0.json").read_text())["trained, clean"]["eer"]
    assert eer == pytest.approx(kaldis_eer("work/seed-0.trained.clean.scores"), abs=1e-5)
    assert eer < 0.15
