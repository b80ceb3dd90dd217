"""`egsflow get-egs` against nnet3-xvector-get-egs and nnet3-shuffle-egs on the same ranges."""

import argparse
import json
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import corpus
import measure
from measure import EGSFLOW, WORK, Command, remove, report

JOBS = 2
SETS = {"": "egs", "train_subset_": "train_diagnostic_egs", "valid_": "valid_egs"}


def kaldi_commands(data: Path, temp: Path, out: Path) -> list[list[Command]]:
    """The two stages of get_egs.sh that do the work, with their inputs made beforehand."""
    out.mkdir()
    num_pdfs = len((temp / "spk2int").read_text().splitlines())
    entries = (data / "feats.scp").read_text().splitlines()
    dumps: list[Command] = []
    shuffles: list[Command] = []
    for prefix, stem in SETS.items():
        count = len((temp / f"{prefix}archive_chunk_lengths").read_text().splitlines())
        jobs = 1 if prefix else JOBS
        for job in range(jobs):
            numbers = range(job + 1, count + 1, jobs)
            lines = sorted(
                line.replace(" 0 ", f" {place} ", 1)
                for place, number in enumerate(numbers)
                for line in (temp / f"{prefix}ranges.{number}").read_text().splitlines()
            )
            used = {line.split()[0] for line in lines}
            ranges = out / f"{prefix}ranges.{job}"
            script = out / f"{prefix}feats.{job}.scp"
            corpus.write_table(ranges, lines)
            corpus.write_table(script, (entry for entry in entries if entry.split()[0] in used))
            unshuffled = [f"ark:{out}/{stem}_temp.{number}.ark" for number in numbers]
            program = ["nnet3-xvector-get-egs", f"--num-pdfs={num_pdfs}"]
            dumps.append([*program, ranges, f"scp,s,cs:{script}", *unshuffled])
            for number, source in zip(numbers, unshuffled, strict=True):
                table = f"ark,scp:{out}/{stem}.{number}.ark,{out}/{stem}.{number}.scp"
                shuffles.append(["nnet3-shuffle-egs", f"--srand={number}", source, table])
    return [dumps, shuffles]


def time_kaldi(data: Path, temp: Path, warm: bool) -> float:
    """Kaldi's output is left unsynced, as Kaldi leaves it; egsflow's time includes its syncs."""
    stages = kaldi_commands(data, temp, remove(WORK / "kaldi"))
    measure.set_cache(data, warm)
    with ThreadPoolExecutor(JOBS) as pool:
        seconds = measure.seconds_for(lambda: [list(pool.map(measure.run, s)) for s in stages])
    remove(WORK / "kaldi")
    return seconds


def time_egsflow(data: Path, options: list[str], warm: bool) -> tuple[float, int, float]:
    """Seconds, the peak MB of a dump job, and peak disk over final disk."""
    egs = remove(WORK / "egs")
    measure.set_cache(data, warm)
    with measure.watching_size(egs) as sizes:
        usage = measure.run([*EGSFLOW, "get-egs", *corpus.SETTINGS, *options, data, egs], WORK)
    receipts = (egs / ".egsflow/receipts").glob("egs.*.json")
    peak_mb = max(json.loads(path.read_text())["peak_mb"] for path in receipts)
    return usage.seconds, peak_mb, max(sizes) / sizes[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", type=int, default=500)
    parser.add_argument("--cold", action="store_true", help="Drop the features from the cache.")
    parser.add_argument("--uncompressed", action="store_true", help="Read float features.")
    parser.add_argument("--dim", type=int, default=corpus.DIM)
    parser.add_argument("--rounds", type=int, default=3, help="The median of these is reported.")
    options = parser.parse_args()
    measure.prepare("copy-feats", "nnet3-xvector-get-egs", "nnet3-shuffle-egs")
    data = corpus.data_dir(options.speakers, not options.uncompressed, options.dim)
    warm = not options.cold
    requantize = ["--requantize", "true"]
    modes: dict[str, list[str]] = {"egsflow": []}
    if not options.uncompressed:  # Float features are compressed afresh in any case.
        modes["egsflow, requantize"] = requantize

    # Untimed: it gives Kaldi its ranges, and fills the cache of compiled kernels.
    for target in measure.TARGETS:
        with measure.compiled_for(target):
            time_egsflow(data, requantize, warm=True)
    size = measure.directory_size(WORK / "egs")
    temp = Path(shutil.move(WORK / "egs/temp", remove(WORK / "temp")))
    remove(WORK / "egs")
    kaldi = []
    floor = []
    results = defaultdict(list)
    for _ in range(options.rounds):
        kaldi.append(time_kaldi(data, temp, warm))
        floor.append(measure.write_and_sync(size))
        for name, target in product(modes, measure.TARGETS):
            with measure.compiled_for(target):
                results[f"{name}, {target}"].append(time_egsflow(data, modes[name], warm))
        remove(WORK / "egs")

    report("egs", f"{size / 1e9:.2f} GB")
    report("Kaldi", measure.spread(kaldi))
    report("writing and syncing the bytes", measure.spread(floor))
    for name, rounds in results.items():
        seconds, memory, disk = zip(*rounds, strict=True)
        report(
            name,
            f"{measure.spread(seconds)}; {measure.ratio(kaldi, seconds)} as fast as Kaldi; "
            f"{measure.ratio(seconds, floor)} the writing; "
            f"dump job {max(memory)} MB; peak disk {max(disk):.3f} x final",
        )


if __name__ == "__main__":
    main()
