"""`egsflow make-feats` with the recipe's four copies, against its wav-reverberate pipes."""

import argparse
import json
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

import audio
import measure
from audio import RATE
from measure import WORK, remove, report

# The number of files and their mean seconds. MUSAN's music and speech last minutes, which would
# slow Kaldi further: it reads each file whole.
SOUNDS = {"rirs": (200, 0.75), "noises": (100, 24), "music": (50, 60), "babble": (50, 60)}


def sound_folder(name: str, count: int, seconds: float) -> Path:
    """Made once, and kept."""
    folder = WORK / f"sounds/{name}-{count}"
    random = np.random.default_rng(count)
    if not (folder / f"{count - 1}.wav").exists():
        folder.mkdir(parents=True, exist_ok=True)
        hiss = random.normal(0, 2000, int(2 * seconds * RATE))
        for number in range(count):
            samples = np.roll(hiss, number)[: int(seconds * RATE * random.uniform(0.6, 1.4))]
            if name == "rirs":
                samples = samples * np.exp(-np.arange(len(samples)) / 2000)
            soundfile.write(folder / f"{number}.wav", samples.astype(np.int16), RATE)
    return folder


def recipe_pipes(folder: Path, data: Path) -> list[str]:
    """The lines that the recipe's scripts write for the sounds and SNRs that egsflow drew."""
    clean = dict(map(str.split, (folder / "wav.scp").read_text().splitlines()))
    lines = []
    for line in (data / "utt2augmentation").read_text().splitlines():
        key, text = line.split(" ", 1)
        wav = clean[key.rpartition("-")[0]]
        kind, sounds = json.loads(text).values()
        files = [sound["file"] for sound in sounds]
        if kind == "reverb":
            lines.append(f"{key} cat {wav} | wav-reverberate --impulse-response={files[0]} - - |")
            continue
        if kind != "noise":
            seconds = soundfile.info(wav).duration
            files = [f'wav-reverberate --duration={seconds} "{file}" - |' for file in files]
        starts = ",".join(str(sound.get("start", 0)) for sound in sounds)
        snrs = ",".join(str(sound.get("snr", 0)) for sound in sounds)
        options = f"--additive-signals='{','.join(files)}' --start-times={starts} --snrs={snrs}"
        lines.append(f"{key} wav-reverberate {options} {wav} - |")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=1, help="The median of these is reported.")
    options = parser.parse_args()
    measure.prepare("wav-reverberate")
    folder = audio.audio_dir(options.hours)
    flags: list[str | Path] = ["--mfcc-config", audio.conf("mfcc.conf", audio.MFCC)]
    for name, size in SOUNDS.items():
        flags += [f"--{name}", sound_folder(name, *size)]
    audio.time_egsflow(audio.audio_dir(0.1), *flags)  # Fills the cache of compiled kernels.
    kaldi = []
    ours = []
    for _ in range(options.rounds):
        measure.set_cache(folder, warm=True)
        measure.set_cache(WORK / "sounds", warm=True)
        ours.append(audio.time_egsflow(folder, *flags)[0])
        copies = recipe_pipes(folder, WORK / "feats")
        kaldi.append(audio.time_recipe((folder / "wav.scp").read_text().splitlines(), copies))
    if options.rounds:
        report("Kaldi", measure.spread(kaldi))
        report("egsflow", f"{measure.spread(ours)}, {median(kaldi) / median(ours):.1f} x")
    much = sound_folder("long", 600, 600)
    for name in ("noises", "music", "babble"):
        flags += [f"--{name}", much]
    seconds, peak_mb = audio.time_egsflow(folder, *flags)
    report("with 100 hours of noise", f"{seconds:.1f} s, {peak_mb} MB")
    remove(much)


if __name__ == "__main__":
    main()
