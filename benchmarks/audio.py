"""The synthetic audio of the benchmarks, and the recipe's programs on it."""

import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

import corpus
import measure
from measure import EGSFLOW, WORK, remove

sys.path.append(str(Path(__file__).parents[1] / "example"))
from make_audio import RATE, utterance

JOBS = 2
FILES_PER_SPEAKER = 100
MFCC = "--low-freq=20 --high-freq=7600 --num-mel-bins=30 --num-ceps=30 --snip-edges=false"
VAD = "--vad-energy-threshold=5.5 --vad-frames-context=2 --vad-proportion-threshold=0.12"


def conf(name: str, options: str) -> Path:
    corpus.write_table(WORK / name, options.split())
    return WORK / name


def audio_dir(hours: float) -> Path:
    """A Kaldi directory of wav files of about 8 s. Made once, and kept."""
    folder = WORK / f"audio-{hours:g}h"
    count = round(hours * 3600 / 8)
    if (folder / "wav.scp").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    voices = [(utterance(speaker, 0, 12) * 32767).astype(np.int16) for speaker in range(50)]
    speakers = [f"spk{number // FILES_PER_SPEAKER:04}" for number in range(count)]
    ids = [f"{speaker}-{number:06}" for number, speaker in enumerate(speakers)]
    for number, key in enumerate(ids):
        samples = np.roll(voices[number % len(voices)], random.integers(RATE * 12))
        length = random.integers(4 * RATE, 12 * RATE)
        soundfile.write(folder / f"{key}.wav", samples[:length], RATE)
    corpus.write_speakers(folder, ids, speakers)
    corpus.write_table(folder / "wav.scp", (f"{key} {folder}/{key}.wav" for key in ids))
    return folder


def in_jobs(scripts: list[str]) -> float:
    commands = (["bash", "-eo", "pipefail", "-c", script] for script in scripts)
    with ThreadPoolExecutor(JOBS) as pool:
        return measure.seconds_for(lambda: list(pool.map(measure.run, commands)))


def time_recipe(wav_scp: list[str], copies: Sequence[str] = ()) -> float:
    """make_mfcc.sh, compute_vad_decision.sh and prepare_feats_for_egs.sh, without their checks.

    `copies` has four lines for each of `wav_scp`. They take the VAD of their source.
    """
    out = remove(WORK / "kaldi")
    out.mkdir()
    mfcc = conf("mfcc.conf", MFCC)
    suffixes = "-babble -music -noise -reverb" if copies else ""
    scripts = []
    for job in range(JOBS):
        own = wav_scp[job::JOBS]
        clean = {line.split()[0] for line in own}
        own += [line for line in copies if line.split()[0].rpartition("-")[0] in clean]
        corpus.write_table(out / f"wav.{job}", sorted(own))
        scripts.append(f"""cd {out}; export LC_ALL=C
        compute-mfcc-feats --config={mfcc} scp:wav.{job} ark:- |
          copy-feats --compress ark:- ark,scp:raw.{job}.ark,raw.{job}
        compute-vad {VAD} "scp:grep -v -e '-[a-z]* ' raw.{job} |" ark,scp:vad.{job}.ark,clean.{job}
        for kind in "" {suffixes}; do
          sed "s/ /$kind /" clean.{job}
        done | sort >vad.{job}
        apply-cmvn-sliding --center --cmn-window=300 scp:raw.{job} ark:- |
          select-voiced-frames ark:- scp,s,cs:vad.{job} ark:- |
          copy-feats --compress ark:- ark,scp:feats.{job}.ark,feats.{job}
        test $(wc -l <feats.{job}) = {len(own)}""")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    seconds = in_jobs(scripts)
    del os.environ["OPENBLAS_NUM_THREADS"]
    remove(out)
    return seconds


def time_egsflow(audio: Path, *options: str | Path) -> tuple[float, int]:
    """Seconds, and the peak MB of a job."""
    data = remove(WORK / "feats")
    measure.set_cache(audio, warm=True)
    usage = measure.run([*EGSFLOW, "make-feats", "--nj", str(JOBS), *options, audio, data], WORK)
    receipts = (data / ".egsflow/receipts").glob(f"{'?' * 12}.json")
    jobs = (path for path in receipts if "_" not in path.name)
    return usage.seconds, max(json.loads(path.read_text())["peak_mb"] for path in jobs)
