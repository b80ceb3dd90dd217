"""From two folders of audio to an error rate on unseen speakers. Run it again to resume.

python example/recipe.py <train-audio> <test-audio> <work-dir> [options of make-feats]

Options that this script does not know, such as --noises, apply to the training audio.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize, one_hot

import egsflow
from egsflow.torch import MinibatchDataset

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
MARGIN = 0.2
SCALE = 30
LEARNING_RATE = 3e-3
STEPS_PER_CHECKPOINT = 20
TARGET_PRIOR = 0.01
MOST_PARTNERS = 200


class Network(nn.Module):
    """A small TDNN with statistics pooling, and a direction for each training speaker."""

    def __init__(self, dim: int, speakers: int, width: int = 128) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, size, dilation in [(dim, 5, 1), (width, 3, 2), (width, 3, 3), (width, 1, 1)]:
            convolution = nn.Conv1d(inputs, width, size, padding="same", dilation=dilation)
            layers += [convolution, nn.ReLU(), nn.BatchNorm1d(width)]
        self.frames = nn.Sequential(*layers)
        self.embedding = nn.Sequential(nn.BatchNorm1d(2 * width), nn.Linear(2 * width, width))
        self.speakers = nn.Parameter(torch.randn(speakers, width) / width**0.5)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        centred = features - features.mean(1, keepdim=True)
        hidden = self.frames(centred.transpose(1, 2))
        variance, mean = torch.var_mean(hidden, 2, correction=0)
        statistics = torch.cat([mean, (variance + 1e-5).sqrt()], 1)
        return normalize(self.embedding(statistics))

    def loss(self, features: torch.Tensor, labels: torch.Tensor, margin: float) -> torch.Tensor:
        """Additive angular margin."""
        cosines = self(features) @ normalize(self.speakers).T
        angles = cosines.clamp(-0.9999, 0.9999).acos() + margin * one_hot(labels, cosines.shape[1])
        return cross_entropy(SCALE * angles.clamp(max=np.pi).cos(), labels)


def random_stretch(size: int, rng: np.random.Generator) -> slice:
    """Up to a tenth of an axis."""
    start = rng.integers(size)
    width = rng.integers(size // 10 + 1)
    return slice(start, start + width)


def spec_augment(batch: egsflow.Batch, rng: np.random.Generator) -> egsflow.Batch:
    """Hides a stretch of frames and a band of bins in each example."""
    for chunk in batch.features:
        mean = chunk.mean(0)
        chunk[random_stretch(len(chunk), rng)] = mean
        band = random_stretch(len(mean), rng)
        chunk[:, band] = mean[band]
    return batch


def train(network: Network, source: egsflow.CorpusSource, options: argparse.Namespace) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    dataset = MinibatchDataset(
        source,
        options.batch_size,
        seed=options.seed,
        drop_last=True,
        transform=spec_augment,
        pin_memory=DEVICE.type == "cuda",
    )
    checkpoint = options.work / f"seed-{options.seed}.pt"
    manifest = (options.work / "train/manifest.json").read_text()
    settings = [options.steps, options.batch_size, manifest]
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, DEVICE)
        if saved["settings"] != settings:
            raise egsflow.EgsflowError(f"{checkpoint} is of other settings or data; delete it")
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        dataset.load_state_dict(saved["reader"])
        step = saved["step"]
        print(f"resuming after step {step}", flush=True)

    network.train()
    while step < options.steps:
        for batch in dataset:
            step += 1
            done = step / options.steps
            batch = batch.to(DEVICE, non_blocking=True)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(10 * done, 1.01 - done)
            loss = network.loss(batch.features, batch.labels, MARGIN * min(3 * done, 1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % STEPS_PER_CHECKPOINT == 0 or step == options.steps:
                saved = {
                    "network": network.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "reader": batch.state,
                    "step": step,
                    "settings": settings,
                }
                torch.save(saved, checkpoint.with_suffix(".new"))
                checkpoint.with_suffix(".new").replace(checkpoint)
                print(f"step {step} of {options.steps}: loss {loss.item():.2f}", flush=True)
            if step == options.steps:
                break
        # Each epoch has chunks of its own. The dataset knows which one a checkpoint was in.
        dataset.set_epoch(dataset.state_dict()["epoch"] + 1)


@torch.no_grad()
def embed(network: Network, data: Path) -> dict[str, np.ndarray]:
    network.eval()
    utterances = MinibatchDataset(egsflow.UtteranceSource(f"scp:{data}/feats.scp"), 1)
    embeddings = {}
    for batch in utterances:
        vectors = network(batch.features.to(DEVICE))
        embeddings[batch.keys[0]] = vectors[0].cpu().numpy()
    return embeddings


def error_rates(targets: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """The EER, as Kaldi's compute-eer rounds it, and the least normalized detection cost."""
    targets = np.sort(targets)
    others = np.sort(others)
    misses = np.arange(len(targets))  # With each target's score as the threshold.
    false_alarms = len(others) - np.searchsorted(others, targets)
    is_past = false_alarms <= misses * len(others) // len(targets)
    eer = np.append(is_past[:-1], True).argmax() / len(targets)
    miss_rates = np.searchsorted(targets, targets) / len(targets)
    costs = miss_rates + (1 / TARGET_PRIOR - 1) * false_alarms / len(others)
    return float(eer), float(min(costs.min(), 1))


def evaluate(network: Network, data: Path, suffix: str, scores_file: Path) -> dict[str, float]:
    """Cosine scores of all pairs or, in a large test set, of a sample."""
    embeddings = embed(network, data)
    speakers = dict(map(str.split, (data / "utt2spk").read_text().splitlines()))
    ids = sorted(key + suffix for key in speakers if key + suffix in speakers)
    vectors = np.array([embeddings[key] for key in ids])
    owners = np.array([speakers[key] for key in ids])
    scores: dict[str, list[float]] = {"target": [], "nontarget": []}
    random = np.random.default_rng(0)
    for row, vector in enumerate(vectors):
        is_same_speaker = owners[:row] == owners[row]
        for kind, is_wanted in (("target", is_same_speaker), ("nontarget", ~is_same_speaker)):
            partners = random.permutation(np.flatnonzero(is_wanted))[:MOST_PARTNERS]
            scores[kind] += (vectors[partners] @ vector).tolist()
    if not all(scores.values()):
        raise egsflow.EgsflowError("the test audio needs two speakers, and two utterances of one")
    with scores_file.open("w") as lines:
        for kind, values in scores.items():
            lines.writelines(f"{value} {kind}\n" for value in values)
    eer, min_dcf = error_rates(np.array(scores["target"]), np.array(scores["nontarget"]))
    return {"eer": eer, "min_dcf": min_dcf}


def make_feats(*arguments: object) -> None:
    command = [sys.executable, "-m", "egsflow", "make-feats", "--cmn-window=0"]
    command += map(str, arguments)
    if status := subprocess.call(command):
        sys.exit(status)


def main(options: argparse.Namespace, augmentation: list[str]) -> None:
    if options.batch_size < 2:
        raise egsflow.EgsflowError("batch normalization needs a --batch-size of 2 or more")
    work = options.work
    noises = options.test_noises
    make_feats(*augmentation, options.train_audio, work / "train")
    make_feats(options.test_audio, work / "test")
    tests = {"clean": (work / "test", "")}
    if noises:
        make_feats("--noises", noises, options.test_audio, work / "noisy")
        tests["noisy"] = work / "noisy", "-noise"

    source = egsflow.CorpusSource(work / "train", frames=tuple(options.frames))
    torch.manual_seed(options.seed)
    network = Network(source.dim, len(source.speakers)).to(DEVICE)
    results = {}
    for stage in ("untrained", "trained"):
        if stage == "trained":
            train(network, source, options)
        for test, (data, suffix) in tests.items():
            scores_file = work / f"seed-{options.seed}.{stage}.{test}.scores"
            results[f"{stage}, {test}"] = evaluate(network, data, suffix, scores_file)
    (work / f"seed-{options.seed}.json").write_text(json.dumps(results))
    for name, rates in results.items():
        print(f"{name}: EER {rates['eer']:.2%}, minDCF {rates['min_dcf']:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("train_audio", "test_audio", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--test-noises", help="Also score the test audio with these added.")
    parser.add_argument("--frames", type=int, nargs=2, default=[200, 400], help="Of a chunk.")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    try:
        main(*parser.parse_known_args())
    except egsflow.EgsflowError as error:
        sys.exit(f"error: {error}")
