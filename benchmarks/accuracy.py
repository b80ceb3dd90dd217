"""The recipe's error rates without augmentation, with stored copies and with fresh draws.

PYTHONPATH=example python benchmarks/accuracy.py <corpus>
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import scipy.stats
import torch

import egsflow
import measure
import recipe
from egsflow.torch import embed
from measure import EGSFLOW, WORK, report

EXAMPLE = Path(recipe.__file__).parent
HOME = WORK / "accuracy"
FRAMES = (50, 150)
SPEEDS = (0.9, 1.1)
# The features of `recipe.FBANK`, before a chunk's mean is removed.
AS_FRONT_END = ["--cmn-window", "0", "--remove-silence", "false"]
ARMS = ("no augmentation", "stored copies", "fresh draws")


class Centred:
    """A source of stored features, with each chunk's mean removed as the front end does it."""

    def __init__(self, source: egsflow.CorpusSource) -> None:
        self.source = source

    def __getattr__(self, name: str) -> object:
        return getattr(self.source, name)

    def blocks(self, seed: int, sweep: int) -> list[egsflow.Block]:
        [block] = self.source.blocks(seed, sweep)

        def read(indexes: np.ndarray) -> egsflow.Examples:
            examples = block.read(indexes)
            features = examples.features["input"]
            features -= features.mean(axis=1, keepdims=True)
            return examples

        return [egsflow.Block(block.lengths, read)]


def prepare(corpus: Path) -> None:
    for seed in "01":  # The test's noises are not those of training.
        if not (HOME / f"sounds{seed}").exists():
            measure.run([sys.executable, EXAMPLE / "make_sounds.py", HOME / f"sounds{seed}", seed])
    measure.run([*EGSFLOW, "pack-audio", corpus / "train", HOME / "train"])
    copies = [f"--{kind}={path}" for kind, path in sounds().items()]
    copies.append(f"--speeds={','.join(map(str, SPEEDS))}")
    measure.run([*EGSFLOW, "make-feats", *AS_FRONT_END, *copies, HOME / "train", HOME / "stored"])
    noises = ["--noises", HOME / "sounds1/noises"]
    measure.run([*EGSFLOW, "make-feats", *AS_FRONT_END, *noises, corpus / "test", HOME / "test"])


def sounds() -> dict[str, Path]:
    made = HOME / "sounds0"
    return {"rirs": made / "rirs", "noises": made / "noises", "babble": HOME / "train"}


def source_of(arm: str) -> egsflow.Source:
    if arm == "stored copies":
        return Centred(egsflow.CorpusSource(HOME / "stored", FRAMES))
    augment = None
    if arm == "fresh draws":
        augment = egsflow.Augment(speeds=(1, *SPEEDS), speed_labels=True, **sounds())
    return egsflow.AudioSource(HOME / "train", FRAMES, features=recipe.FBANK, augment=augment)


def trained_embeddings(arm: str, seed: int, steps: int) -> dict[str, np.ndarray]:
    """Of the test utterances and their noisy copies. A finished run is kept, and not repeated."""
    source = source_of(arm)
    torch.manual_seed(seed)
    network = recipe.Network(source.dim, len(source.speakers)).to(recipe.DEVICE)
    work = HOME / f"{arm.replace(' ', '-')}-{steps}"
    work.mkdir(exist_ok=True)
    recipe.train(
        network, source, argparse.Namespace(work=work, seed=seed, steps=steps, batch_size=64)
    )
    network.eval()
    return embed(
        lambda x: network(x - x.mean(1, keepdim=True)), HOME / "test", device=recipe.DEVICE
    )


class Test:
    """All pairs of the test's utterances, clean or noisy."""

    def __init__(self, suffix: str) -> None:
        speaker_of = dict(map(str.split, (HOME / "test/utt2spk").read_text().splitlines()))
        self.ids = [each + suffix for each in speaker_of if each + "-noise" in speaker_of]
        self.pairs = np.column_stack(np.triu_indices(len(self.ids), 1))
        self.speakers = np.array([speaker_of[each] for each in self.ids])[self.pairs]
        self.is_target = self.speakers[:, 0] == self.speakers[:, 1]

    def scores(self, embeddings: dict[str, np.ndarray]) -> np.ndarray:
        return egsflow.cosine_scores([embeddings[each] for each in self.ids], self.pairs)


def mean_with_interval(values: np.ndarray) -> str:
    """Over the seeds, by Student's t."""
    half = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return f"{100 * values.mean():.1f} ± {100 * half:.1f}"


def report_test(name: str, test: Test, runs: dict[str, list[dict[str, np.ndarray]]]) -> None:
    scores = {arm: list(map(test.scores, own)) for arm, own in runs.items()}
    eers = {}
    for arm, own in scores.items():
        rates = [egsflow.error_rates(each, test.is_target, test.speakers) for each in own]
        eers[arm] = np.array([each.eer for each in rates])
        low, high = 100 * np.mean([each.eer_interval for each in rates], axis=0)
        cost = np.mean([each.min_dcf for each in rates])
        text = f"EER {mean_with_interval(eers[arm])}%; by speakers {low:.1f} to {high:.1f}%"
        report(f"{name}, {arm}", f"{text}; minDCF {cost:.2f}")
    for arm in ARMS[:2]:
        pairs = zip(scores["fresh draws"], scores[arm], strict=True)
        verdicts = [egsflow.compare_scores(*pair, test.is_target, test.speakers) for pair in pairs]
        beyond_chance = sum(each["eer"].is_significant for each in verdicts)
        gain = mean_with_interval(eers["fresh draws"] - eers[arm])
        report(
            f"{name}, fresh less {arm}", f"{gain} points; beyond chance for {beyond_chance} seeds"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="With the folders train/ and test/, as AN4.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    measure.prepare()
    prepare(options.corpus.absolute())
    seeds = range(options.seeds)
    runs = {arm: [trained_embeddings(arm, seed, options.steps) for seed in seeds] for arm in ARMS}
    for name, suffix in (("clean", ""), ("noisy", "-noise")):
        report_test(name, Test(suffix), runs)


if __name__ == "__main__":
    main()
