"""VoxCeleb's size: planning 2.2 M utterances, a tenth of that, and one full archive."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np

import corpus
import measure
from egsflow.workflow.wrapper import LAUNCHER
from measure import EGSFLOW, WORK, remove, report

UTTERANCES = 2_200_000
SPEAKERS = 7323
ARK_FILES = 2000
DISTINCT_MATRICES = 220_000
# Leaving out longer matrices makes the mean 760 frames and so, as with VoxCeleb, 84 archives.
LONGEST = 1860
SETTINGS = [
    *("--nj", "8", "--frames-per-iter", "1000000000", "--num-repeats", "50"),
    *("--min-frames-per-chunk", "200", "--max-frames-per-chunk", "400"),
]
ROUNDS = 3
HOME = WORK / "scale"


def store_matrices() -> list[tuple[str, int]]:
    """Entries and lengths of 5 GB of matrices: the benchmark corpus's headers, with new codes."""
    listing = HOME / "features/list.json"
    if not listing.exists():
        listing.parent.mkdir(parents=True, exist_ok=True)
        data = corpus.data_dir()
        random = np.random.default_rng(0)
        script = (data / "feats.scp").read_text().splitlines()
        offsets = [int(line.rpartition(":")[2]) for line in script]
        utt2num_frames = (data / "utt2num_frames").read_text().splitlines()
        lengths = [int(line.split()[1]) for line in utt2num_frames]
        pairs = zip(offsets, lengths, strict=True)
        usable = [(offset, length) for offset, length in pairs if length <= LONGEST]
        source = (data / "feats.ark").read_bytes()
        entries = []
        for number in range(ARK_FILES):
            with open(HOME / f"features/feats.{number}.ark", "wb") as ark:
                for choice in random.integers(len(usable), size=DISTINCT_MATRICES // ARK_FILES):
                    offset, length = usable[choice]
                    entries.append((f"{ark.name}:{ark.tell() + 2}", length))
                    header = source[offset : offset + len(b"\0BCM ") + 16 + 8 * corpus.DIM]
                    ark.write(b"x " + header + random.bytes(length * corpus.DIM))
        listing.write_text(json.dumps(entries))
    return json.loads(listing.read_text())


def make_tables(share: int) -> Path:
    """One `share`th of the utterances, of the same speakers. Ids share the stored matrices."""
    data = HOME / f"data-{share}"
    matrices = store_matrices()
    if not (data / "spk2utt").exists():
        data.mkdir(exist_ok=True)
        numbers = range(UTTERANCES // share)
        speakers = [f"id{number * SPEAKERS // len(numbers):05}" for number in numbers]
        ids = [f"{name}-{n // 50:011}-{n % 50:05}-noise" for n, name in enumerate(speakers)]
        for column, name in enumerate(("feats.scp", "utt2num_frames")):
            lines = (f"{ids[n]} {matrices[n % DISTINCT_MATRICES][column]}" for n in numbers)
            corpus.write_table(data / name, lines)
        corpus.write_speakers(data, ids, speakers)
    return data


def show(label: str, usage: measure.Usage, more: str = "") -> None:
    report(label, f"{usage.seconds:.1f} s, largest process {usage.peak_mb:,.0f} MB{more}")


def get_egs(data: Path, *options: str) -> list[str | Path]:
    return [*EGSFLOW, "get-egs", *SETTINGS, *options, data, HOME / "egs"]


def show_rounds(label: str, usages: list[measure.Usage], more: str = "") -> None:
    seconds = measure.spread([usage.seconds for usage in usages])
    peak_mb = max(usage.peak_mb for usage in usages)
    report(label, f"{seconds}, largest process {peak_mb:,.0f} MB{more}")


def time_planning(label: str, data: Path) -> None:
    """It runs no compiled kernel, so one target of Numba's stands for all."""
    egs = HOME / "egs"
    dry_runs = []
    plans = []
    for _ in range(ROUNDS):
        remove(egs)
        measure.set_cache(data, warm=True)
        dry_runs.append(measure.run(get_egs(data, "--dry-run"), HOME))
        plans.append(measure.run(get_egs(data, "--virtual", "true"), HOME))
    show_rounds(f"{label}: dry run", dry_runs)
    manifest = json.loads((egs / "manifest.json").read_text())
    archives = [each for each in manifest["archives"] if each["set"] == "train"]
    examples = sum(each["count"] for each in archives)
    size = f"{measure.directory_size(egs) / 1e9:.1f} GB"
    contents = f"; {len(archives)} archives, {examples:,} examples, {size}"
    show_rounds(f"{label}: virtual egs", plans, contents)
    show(f"{label}: nothing to do", measure.run(get_egs(data, "--virtual", "true"), HOME))


def time_one_archive(data: Path) -> None:
    """The dump is timed alone, by deleting its archive and running the job's command again."""
    egs = remove(HOME / "egs")
    measure.run(get_egs(data, "--num-archives", "1"), HOME)
    job = shlex.join([EGSFLOW[0], "-P", LAUNCHER, "step", "dump-archive", "1"])
    remove(egs / "egs.1.ark")
    measure.set_cache(HOME, warm=False)
    usage = measure.run(["bash", "-c", f"ulimit -n 256 && {job}"], egs)
    features_gb = measure.directory_size(HOME / "features") / 1e9
    archive_gb = (egs / "egs.1.ark").stat().st_size / 1e9
    show(
        "one archive, cold, ulimit -n 256",
        usage,
        f"; wrote {archive_gb:.2f} GB, read {usage.read_mb / 1e3:.2f} GB "
        f"of {features_gb:.2f} GB of features",
    )


def main() -> None:
    measure.prepare("copy-feats")
    tenth = make_tables(10)
    whole = make_tables(1)
    time_planning("a tenth", tenth)
    time_planning("2.2 M utterances", whole)
    remove(HOME / "egs")
    usage = measure.run(get_egs(whole, "--dry-run", "--num-archives", "2000"), HOME)
    show("2,000 archives: dry run", usage)
    time_one_archive(whole)
    shutil.rmtree(HOME / "egs")


if __name__ == "__main__":
    main()
