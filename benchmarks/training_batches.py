"""Batches of 256 chunks of 300 x 80: sources, threads and tensors; and a large corpus's start."""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from subprocess import check_output
from typing import Any

import corpus
import measure
import scale
from measure import EGSFLOW, WORK, report

BATCH_SIZE = 256
FRAMES = 300
DIM = 80
BATCHES = 150
FIRST_BATCH = (
    "import egsflow, sys; next(iter(egsflow.Minibatches(egsflow.CorpusSource(sys.argv[1]), 256)))"
)


def rate(folder: str, threads: int = 0, tensors: bool = False) -> float:
    """Examples per second, in a process of its own. Without `threads`, on one core."""
    if not threads:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import egsflow

    is_egs = Path(folder, "info").exists()
    source = egsflow.ChunkSource(folder) if is_egs else egsflow.CorpusSource(folder, FRAMES)
    kind = egsflow.torch.MinibatchDataset if tensors else egsflow.Minibatches
    options = {"threads": threads} if threads else {}
    batches = iter(kind(source, BATCH_SIZE, epoch_frames=BATCHES * BATCH_SIZE * FRAMES, **options))
    next(batches)
    started = time.perf_counter()
    return sum(len(batch.keys) for batch in batches) / (time.perf_counter() - started)


def measured(folder: Path, release: Path | None = None, **options: Any) -> float:
    measure.set_cache(folder, warm=True)
    path = {"PYTHONPATH": str(release / "workflow_scripts")} if release else {}
    command = [sys.executable, __file__, "--read", json.dumps({"folder": str(folder), **options})]
    return float(check_output(command, env=os.environ | path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="The median of these is reported.")
    parser.add_argument("--release", type=Path, help="Another checkout, to read the archives too.")
    parser.add_argument("--read", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        print(rate(**json.loads(options.read)))
        return
    measure.prepare("copy-feats")
    cm = corpus.data_dir(compress=True, dim=DIM)
    floats = corpus.data_dir(compress=False, dim=DIM)
    lengths = [f"--{end}-frames-per-chunk={FRAMES}" for end in ("min", "max")]
    egs = WORK / "egs-80"
    measure.run([*EGSFLOW, "get-egs", *corpus.SETTINGS, *lengths, "--num-archives=2", cm, egs])
    cases: dict[str, Any] = {}
    if options.release:
        cases["archives, other checkout"] = egs, {"release": options.release}
    for name, folder in {"archives": egs, "CM features": cm, "float features": floats}.items():
        cases[f"{name}, one core"] = folder, {}
        for count in (1, 2):
            cases[f"{name}, threads={count}"] = folder, {"threads": count}
    cases["CM features, threads=2, tensors"] = cm, {"threads": 2, "tensors": True}
    rounds = [
        {name: measured(folder, **more) for name, (folder, more) in cases.items()}
        for _ in range(options.rounds)
    ]
    for name in cases:
        report(name, f"{median(each[name] for each in rounds):,.0f} examples/s")
    large = scale.make_tables(1)
    measure.set_cache(large, warm=True)
    usage = measure.run([sys.executable, "-c", FIRST_BATCH, large])
    report("first batch of 2.2 M utterances", f"{usage.seconds:.1f} s, {usage.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
