"""One archive of 2.7 GB on one core and on two, where chunks must be compressed."""

import argparse
import json
import os
from statistics import median

import corpus
import measure
from measure import EGSFLOW, WORK, remove, report

ONE_ARCHIVE = ["--num-archives=1", "--num-repeats=500", "--frames-per-iter=1000000000"]


def time_on(cores: int, is_compressed: bool) -> tuple[float, float]:
    """Seconds of the whole command, and of its dump."""
    data = corpus.data_dir(compress=is_compressed)
    egs = remove(WORK / "egs")
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    options = [*corpus.SETTINGS, *ONE_ARCHIVE, f"--nj={cores}", "--requantize=true"]
    measure.set_cache(data, warm=True)
    usage = measure.run(["taskset", "-c", allowed, *EGSFLOW, "get-egs", *options, data, egs], WORK)
    receipt = json.loads((egs / ".egsflow/receipts/egs.1.json").read_text())
    return usage.seconds, receipt["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="The median of these is reported.")
    rounds = parser.parse_args().rounds
    measure.prepare("copy-feats", "taskset")
    for name, is_compressed in (("requantize", True), ("float features", False)):
        times = [time_on(1, is_compressed) + time_on(2, is_compressed) for _ in range(rounds)]
        medians = list(map(median, zip(*times, strict=True)))
        for part, one, two in zip(("command", "dump"), medians[:2], medians[2:], strict=True):
            report(f"{name}, {part}", f"{one:.1f} s, {two:.1f} s on two cores, {one / two:.2f} x")
    remove(WORK / "egs")


if __name__ == "__main__":
    main()
