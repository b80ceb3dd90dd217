"""The egs tools against Kaldi's programs. Both sides' times include syncing the output."""

import argparse
import shlex
from pathlib import Path
from statistics import median

import numpy as np

import corpus
import measure
from measure import EGSFLOW, WORK, remove, report

FRAMES = 1_000_000
LABELS = 2000
CONTEXT = "--left-context=4 --right-context=4"
OURS = shlex.join(EGSFLOW)


def shell(command: str) -> measure.Usage:
    return measure.run(["bash", "-o", "pipefail", "-c", command], cwd=WORK / "tools")


def joined_archive(egs: Path, name: str, size: float) -> None:
    """The first examples of the benchmark's egs, up to that many bytes, in one archive."""
    with open(WORK / "tools" / name, "wb") as out:
        for number in range(1, 13):
            lines = (egs / f"egs.{number}.scp").read_text().splitlines()
            entries = [line.rsplit(":", 1) for line in lines]
            starts = [int(offset) - entry.index(" ") - 1 for entry, offset in entries]
            content = (egs / f"egs.{number}.ark").read_bytes()
            room = size - out.tell()
            last_end = max(end for end in [*starts, len(content)] if end <= room)
            out.write(content[:last_end])


def make_frame_inputs(data: Path) -> None:
    lengths = [line.split() for line in (data / "utt2num_frames").read_text().splitlines()]
    count = int(np.searchsorted(np.cumsum([int(size) for _, size in lengths]), FRAMES)) + 1
    random = np.random.default_rng(0)
    posteriors = []
    for key, size in lengths[:count]:
        labels = random.integers(LABELS, size=int(size))
        posteriors.append(key + "".join(f" [ {label} 1 ]" for label in labels))
    corpus.write_table(WORK / "tools/post.txt", posteriors)
    entries = (data / "feats.scp").read_text().splitlines()
    corpus.write_table(WORK / "tools/feats.scp", entries[:count])
    shell("copy-post ark:post.txt ark:post")
    shell(f"nnet-get-egs {CONTEXT} scp:feats.scp ark:post ark:frames")


def compare(label: str, kaldi: str, ours: str, rounds: int) -> None:
    usages: dict[str, list[measure.Usage]] = {kaldi: [], ours: []}
    for _ in range(rounds):
        for command, results in usages.items():
            remove(WORK / "tools/out")
            measure.set_cache(WORK / "tools", warm=True)
            results.append(shell(f"{command} ark:out && sync out"))
    seconds = [[usage.seconds for usage in results] for results in usages.values()]
    memory = [max(usage.peak_mb for usage in results) for results in usages.values()]
    report(
        label,
        f"Kaldi {measure.spread(seconds[0])}, {memory[0]:.0f} MB; "
        f"egsflow {measure.spread(seconds[1])}, {memory[1]:.0f} MB; "
        f"{median(seconds[0]) / median(seconds[1]):.2f} x",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="The median of these is reported.")
    parser.add_argument("--only-randomize", action="store_true")
    options = parser.parse_args()
    rounds = options.rounds
    measure.prepare("nnet3-copy-egs", "nnet-get-egs")
    remove(WORK / "tools").mkdir(parents=True)
    make_frame_inputs(corpus.data_dir())
    randomize = f"{OURS} randomize-frames {CONTEXT} --num-epochs=1 scp:feats.scp ark:post"
    shell(f"{randomize} ark:/dev/null")  # Fills the cache of compiled kernels.

    kaldi = f"nnet-get-egs {CONTEXT} scp:feats.scp ark:post ark:- | nnet-shuffle-egs ark:-"
    compare("randomize a million frames", kaldi, randomize, rounds)
    if not options.only_randomize:
        copy_and_shuffle(rounds)
    remove(WORK / "tools")


def copy_and_shuffle(rounds: int) -> None:
    egs = corpus.egs_dir()
    joined_archive(egs, "large", 2.4e9)
    joined_archive(egs, "small", 240e6)
    for label, name, program in (
        ("2.4 GB", "large", "nnet3"),
        ("240 MB", "small", "nnet3"),
        ("a million nnet2 frames", "frames", "nnet"),
    ):
        for verb in ("copy", "shuffle"):
            kaldi = f"{program}-{verb}-egs ark:{name}"
            ours = f"{OURS} {verb}-egs ark:{name}"
            compare(f"{verb}, {label}", kaldi, ours, rounds)


if __name__ == "__main__":
    main()
