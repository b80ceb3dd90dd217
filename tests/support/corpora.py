"""Data directories for tests. kaldiio writes the features, so they owe nothing to our writer."""

from pathlib import Path

import kaldiio
import numpy as np

CM, CM2, CM3 = 2, 3, 5
SMALL = {
    "min_frames_per_chunk": 20,
    "max_frames_per_chunk": 40,
    "frames_per_iter": 4000,
    "num_repeats": 5,
    "num_heldout_utts": 6,
    "num_diagnostic_archives": 2,
}
"""With `random_features()`: three training archives of 30 examples."""


def random_features(speakers=6, each=7, lengths=(45, 70), dim=4, seed=0):
    random = np.random.default_rng(seed)
    return {
        f"s{speaker}-u{take}": random.normal(speaker, 1, (random.integers(*lengths), dim)).astype(
            "f4"
        )
        for speaker in range(speakers)
        for take in range(each)
    }


def features_of_lengths(lengths, dim=3):
    random = np.random.default_rng(0)
    return {key: random.normal(size=(size, dim)).astype("f4") for key, size in lengths.items()}


def write_table(path, pairs):
    pairs = pairs.items() if isinstance(pairs, dict) else pairs
    Path(path).write_text("".join(f"{key} {value}\n" for key, value in pairs))


def read_table(path):
    return dict(line.split(" ", 1) for line in Path(path).read_text().splitlines())


def read_lines(path):
    return Path(path).read_text().splitlines()


def edit_table(path, **changes):
    """Set entries; None removes one."""
    table = read_table(path) | changes
    write_table(path, {key: value for key, value in table.items() if value is not None})


def write_data_dir(path, features, speakers=None, compression=CM, **kaldiio_options):
    """An utterance's speaker is its id up to the first hyphen, unless `speakers` says otherwise."""
    data = Path(path)
    data.mkdir(parents=True, exist_ok=True)
    features = dict(sorted(features.items()))
    speakers = speakers or {key: key.split("-")[0] for key in features}
    ark, scp = str(data / "feats.ark"), str(data / "feats.scp")
    kaldiio.save_ark(ark, features, scp=scp, compression_method=compression, **kaldiio_options)
    write_table(data / "utt2spk", {key: speakers[key] for key in features})
    write_table(data / "utt2num_frames", {key: len(matrix) for key, matrix in features.items()})
    spk2utt = {name: [] for name in sorted(speakers.values())}
    for key in features:
        spk2utt[speakers[key]].append(key)
    write_table(data / "spk2utt", {name: " ".join(keys) for name, keys in spk2utt.items()})
    return data


def write_tables_only(path, lengths):
    """A large corpus at little cost: ranges of one stored matrix."""
    data = write_data_dir(path, features_of_lengths({"a-a": max(lengths.values())}))
    entry = read_table(data / "feats.scp")["a-a"]
    write_table(
        data / "feats.scp", {key: f"{entry}[0:{size - 1}]" for key, size in lengths.items()}
    )
    write_table(data / "utt2num_frames", lengths)
    write_table(data / "utt2spk", {key: key.split("-")[0] for key in lengths})
    (data / "spk2utt").unlink()
    return data
