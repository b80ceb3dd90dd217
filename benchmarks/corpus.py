"""The synthetic corpus of the benchmarks. Kaldi's copy-feats stores it."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

import kaldiio
import numpy as np

from measure import EGSFLOW, WORK, run

UTTERANCES = 20_000
DIM = 30
# An utterance has SHORTEST frames, and on average MEAN_TAIL more.
SHORTEST = 401
MEAN_TAIL = 400
SETTINGS = [
    *("--nj", "2", "--num-repeats", "50", "--frames-per-iter", "70000000"),
    *("--min-frames-per-chunk", "200", "--max-frames-per-chunk", "400"),
]


def write_table(path: Path, lines: Iterable[str]) -> None:
    with open(path, "w") as stream:
        stream.writelines(f"{line}\n" for line in lines)


def write_speakers(data: Path, ids: list[str], speakers: list[str]) -> None:
    spk2utt: dict[str, list[str]] = {}
    for utterance, speaker in zip(ids, speakers, strict=True):
        spk2utt.setdefault(speaker, []).append(utterance)
    write_table(data / "utt2spk", map(" ".join, zip(ids, speakers, strict=True)))
    write_table(data / "spk2utt", (" ".join([name, *own]) for name, own in spk2utt.items()))


def _features(compress: bool, dim: int) -> Path:
    folder = WORK / f"features-{'cm' if compress else 'float'}-{dim}"
    if (folder / "utt2num_frames").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    lengths = SHORTEST + random.exponential(MEAN_TAIL, UTTERANCES).astype(int)
    scales = (20 / np.arange(1, dim + 1) ** 0.7).astype(np.float32)
    table = f"ark,scp:{folder}/feats.ark,{folder}/feats.scp"
    command = ["copy-feats", f"--compress={str(compress).lower()}", "ark:-", table]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as kaldi:
        for number, length in enumerate(lengths):
            matrix = random.standard_normal((length, dim), np.float32) * scales
            kaldiio.save_ark(kaldi.stdin, {f"utt{number:05}": matrix})
    if kaldi.returncode:
        raise SystemExit("copy-feats failed")
    write_table(folder / "utt2num_frames", (f"utt{n:05} {size}" for n, size in enumerate(lengths)))
    return folder


def data_dir(num_speakers: int = 500, compress: bool = True, dim: int = DIM) -> Path:
    """Made once, and kept in the work directory with its features."""
    data = _features(compress, dim)
    ids = [f"utt{number:05}" for number in range(UTTERANCES)]
    speakers = [f"spk{number * num_speakers // UTTERANCES:04}" for number in range(UTTERANCES)]
    write_speakers(data, ids, speakers)
    return data


def egs_dir(name: str = "kept-egs", *options: str) -> Path:
    """The benchmark corpus as egs, which the workflow keeps up to date."""
    run([*EGSFLOW, "get-egs", *SETTINGS, *options, data_dir(), WORK / name], WORK)
    return WORK / name
