"""Minibatches against kaldi-python-io's Nnet3EgsReader, on one core, in batches of 64."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import median

import corpus
import measure
from measure import report

BATCH_SIZE = 64
BASELINE_EXAMPLES = 10_000


def read(reader: str, egs: Path, sweeps: float) -> dict[str, float]:
    """Runs in a process of its own, so that imports count towards the first batch."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    started = time.perf_counter()
    if reader == "egsflow":
        import egsflow

        source = egsflow.ChunkSource(egs)
        frames = int(sweeps * source.total_frames)
        batches = egsflow.Minibatches(source, BATCH_SIZE, epoch_frames=frames)
        sizes = (len(batch.keys) for batch in batches)
    else:
        from kaldi_python_io import Nnet3EgsReader

        # The chunks of the first archive are of the average length.
        sizes = (1 for _ in islice(Nnet3EgsReader(str(egs / "egs.1.ark")), BASELINE_EXAMPLES))
    next(sizes)
    first = time.perf_counter()
    rate = sum(sizes) / (time.perf_counter() - first)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return {"first": first - started, "rate": rate, "peak_mb": peak_mb}


def measured(reader: str, egs: Path, sweeps: float) -> dict[str, float]:
    command = [sys.executable, __file__, "--read", reader, str(egs), str(sweeps)]
    return json.loads(subprocess.check_output(command))


def medians(rounds: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: median(each[name] for each in rounds) for name in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="The median of these is reported.")
    parser.add_argument("--read", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        reader, egs, sweeps = options.read
        print(json.dumps(read(reader, Path(egs), float(sweeps))))
        return
    measure.prepare("copy-feats")
    dumped = corpus.egs_dir()
    virtual = corpus.egs_dir("virtual-egs", "--virtual", "true")
    measured("egsflow", dumped, 0.01)  # Fills the cache of compiled kernels.
    # The readers take turns, so that a slow minute of the machine falls on all of them.
    readers = [("baseline", dumped), ("egsflow", dumped), ("egsflow", virtual)]
    rounds = []
    for _ in range(options.rounds):
        for directory in (dumped, corpus.data_dir()):
            measure.set_cache(directory, warm=True)
        rounds.append([measured(reader, egs, 1) for reader, egs in readers])
    theirs, *ours = map(medians, zip(*rounds, strict=True))
    baseline = theirs["rate"]
    report("Nnet3EgsReader", f"{baseline:,.0f} examples/s")
    for label, egs, whole in zip(("archives", "virtual egs"), (dumped, virtual), ours, strict=True):
        part = measured("egsflow", egs, 0.25)
        report(
            label,
            f"{whole['rate']:,.0f} examples/s, {whole['rate'] / baseline:.1f} x; "
            f"first batch {whole['first']:.2f} s; {part['peak_mb']:.0f} MB after a quarter of "
            f"the archives, {whole['peak_mb']:.0f} MB after all",
        )


if __name__ == "__main__":
    main()
