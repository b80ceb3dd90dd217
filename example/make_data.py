"""Regenerates example/data, a small synthetic corpus. Run it from the project's root."""

from pathlib import Path

import kaldiio
import numpy as np

SPEAKERS = 20
UTTERANCES_EACH = 10
DIM = 5
SPEECH_FEATURE_COMPRESSION = 2


def main() -> None:
    data = Path("example/data")
    random = np.random.default_rng(0)
    data.mkdir(exist_ok=True)
    features = {}
    spk2utt = {}
    for number in range(SPEAKERS):
        speaker = f"spk{number:02}"
        voice = random.normal(size=DIM)
        spk2utt[speaker] = [f"{speaker}-utt{take}" for take in range(UTTERANCES_EACH)]
        for utterance in spk2utt[speaker]:
            noise = random.normal(size=(random.integers(300, 400), DIM))
            features[utterance] = (voice + noise).astype(np.float32)
    ark = str(data / "feats.ark")
    scp = str(data / "feats.scp")
    kaldiio.save_ark(ark, features, scp=scp, compression_method=SPEECH_FEATURE_COMPRESSION)
    tables = {
        "spk2utt": [f"{speaker} {' '.join(ids)}" for speaker, ids in spk2utt.items()],
        "utt2spk": [f"{each} {speaker}" for speaker, ids in spk2utt.items() for each in ids],
        "utt2num_frames": [f"{each} {len(matrix)}" for each, matrix in features.items()],
    }
    for name, lines in tables.items():
        (data / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
