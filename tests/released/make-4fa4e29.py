"""How 4fa4e29.tar.gz was made, with that release installed, in an empty folder named /recipe."""

import json
import os
import subprocess
from pathlib import Path

import kaldiio
import numpy as np
import soundfile

import egsflow

MTIME = 1_700_000_000
FEATURES = {"fbank_config": "fbank.conf", "babble": "babble.scp", "speeds": "0.9", "shard_mb": 0.3}
EGS = {
    "min_frames_per_chunk": 20,
    "max_frames_per_chunk": 25,
    "num_archives": 1,
    "num_repeats": 3,
    "num_heldout_utts": 4,
    "num_diagnostic_archives": 1,
}


def run(command, settings, *paths):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    subprocess.run(["python", "-m", "egsflow", command, *flags, *paths], check=True)


def write(path, table):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{key} {value}\n" for key, value in sorted(table.items())))


def saved(source):
    batches = list(egsflow.Minibatches(source, 4, epoch=1, seed=2))
    sums = [[batch.keys, batch.features.sum(dtype="f8")] for batch in batches]
    return {"batches": sums, "state_after_two": batches[1].state}


# Four speakers with three calls each, and two segments to a call. The babble is their own speech.
random = np.random.default_rng(0)
calls = {f"s{s}-c{c}": f"wav/s{s}-c{c}.wav" for s in range(4) for c in range(3)}
Path("wav").mkdir()
for path in calls.values():
    soundfile.write(path, random.integers(-4, 4, 6400).astype(np.int16) * 1024, 8000)
    os.utime(path, (MTIME, MTIME))
segments = {f"{call}-{n}": f"{call} {0.4 * n} {0.4 * n + 0.4}" for call in calls for n in range(2)}
speakers = {name: name[:2] for name in segments}
write("calls/wav.scp", calls)
write("calls/segments", segments)
write("calls/utt2spk", speakers)
write("babble.scp", calls)
Path("fbank.conf").write_text("--sample-frequency=8000\n--num-mel-bins=4\n")
run("make-feats", FEATURES, "calls", "data")
run("get-egs", EGS | {"num_heldout_speakers": 2}, "data", "leaky")

# Features of Kaldi's. By the `segments` of `apart`, only two that both train share a call.
Path("start").mkdir()
os.chdir("start")
matrices = {name: random.normal(size=(30, 3)).astype("f4") for name in segments}
kaldiio.save_ark("../feats.ark", matrices, scp="../feats.scp")
os.utime("../feats.ark", (MTIME, MTIME))
scp = dict(line.split() for line in Path("../feats.scp").read_text().splitlines())
os.unlink("../feats.scp")
for folder in ("apart", "together"):
    write(f"../{folder}/feats.scp", {key: f"/proc/self/cwd/{scp[key]}" for key in scp})
    write(f"../{folder}/utt2spk", speakers)
write("../together/segments", segments)
write("../apart/segments", {name: f"{name.replace('s1-c0-1', 's1-c0-0')} 0 1" for name in segments})
run("get-egs", EGS, "../apart", "../sound")

states = {
    "data": saved(egsflow.CorpusSource("../data", (20, 30))),
    "data in pairs": saved(egsflow.CorpusSource("../data", (20, 30), chunks_per_speaker=2)),
    "together in pairs": saved(egsflow.CorpusSource("../together", 20, chunks_per_speaker=2)),
    "sound": saved(egsflow.CorpusSource("../sound", 20)),
}
leaky = saved(egsflow.ChunkSource("../leaky"))
made = {"features": FEATURES, "egs": EGS, "states": states, "leaky": leaky}
Path("../made.json").write_text(json.dumps(made))
os.chdir("..")
excluded = ["--exclude=log", "--exclude=.snakemake"]
subprocess.run(["tar", "czf", "../4fa4e29.tar.gz", *excluded, *sorted(os.listdir())], check=True)
