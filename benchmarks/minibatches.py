"""Minibatches against kaldi-python-io's Nnet3EgsReader, on one core, in batches of 64."""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections import defaultdict
from itertools import islice, product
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


def measured(reader: str, egs: Path, sweeps: float, target: str = "as it is") -> dict[str, float]:
    command = [sys.executable, __file__, "--read", reader, str(egs), str(sweeps)]
    with measure.compiled_for(target):
        return json.loads(subprocess.check_output(command))


def show(label: str, egs: Path, rounds: list[dict[str, float]], baselines: list[float]) -> None:
    rates = [each["rate"] for each in rounds]
    first = median(each["first"] for each in rounds)
    peak_mb = max(each["peak_mb"] for each in rounds)
    part = measured("egsflow", egs, 0.25)
    report(
        label,
        f"{median(rates):,.0f} examples/s, {measure.ratio(rates, baselines)}; "
        f"first batch {first:.2f} s; {part['peak_mb']:.0f} MB after a quarter of "
        f"the archives, {peak_mb:.0f} MB after all",
    )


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
    directories = {
        "archives": dumped,
        "virtual egs": corpus.egs_dir("virtual-egs", "--virtual", "true"),
    }
    for target in measure.TARGETS:
        measured("egsflow", dumped, 0.01, target)  # Fills the cache of compiled kernels.
    # The readers take turns, so that a slow minute of the machine falls on all of them.
    baselines = []
    ours = defaultdict(list)
    for _ in range(options.rounds):
        for directory in (dumped, corpus.data_dir()):
            measure.set_cache(directory, warm=True)
        baselines.append(measured("baseline", dumped, 1)["rate"])
        for kind, target in product(directories, measure.TARGETS):
            ours[kind, target].append(measured("egsflow", directories[kind], 1, target))
    report("Nnet3EgsReader", f"{median(baselines):,.0f} examples/s")
    for (kind, target), rounds in ours.items():
        show(f"{kind}, {target}", directories[kind], rounds, baselines)


if __name__ == "__main__":
    main()
