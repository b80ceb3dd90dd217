"""Two small corpora, of features or of audio, for the tests that both sources take."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from egsflow import CorpusSource, Minibatches
from support.audio import write_sound
from support.corpora import write_data_dir, write_table

BOTH = {"vox": "vox", "cn": "cn"}
LANGUAGES = {"s0": "en", "s1": "en", "s2": "en", "s3": "fr"}


@dataclass
class Corpora:
    """Each utterance holds one number throughout, so that a chunk shows whose it is."""

    kind: type
    numbers: dict = field(default_factory=dict)

    def write(self, folder, counts, frames=30):
        """`counts` are the utterances of each speaker."""
        speakers = {f"{name}-u{n}": name for name, count in counts.items() for n in range(count)}
        numbers = {each: len(self.numbers) + n + 1 for n, each in enumerate(speakers)}
        self.numbers |= {f"{folder}-{each}": number for each, number in numbers.items()}
        if self.kind is CorpusSource:
            values = {each: np.full((frames, 3), n, np.float32) for each, n in numbers.items()}
            write_data_dir(folder, values, speakers, compression=None)
            return
        for each, number in numbers.items():
            write_sound(f"{folder}/{each}.wav", np.full(160 * frames, number, np.int16))
        write_table(f"{folder}/wav.scp", sorted((each, f"{folder}/{each}.wav") for each in numbers))
        write_table(f"{folder}/utt2spk", sorted(speakers.items()))

    def source(self, paths=BOTH, **arguments):
        return self.kind(paths, 10, **arguments)

    def number_in(self, chunk):
        [value] = np.unique(chunk)
        return round(value * (1 if self.kind is CorpusSource else 32768))


def two_corpora(kind):
    made = Corpora(kind)
    made.write("vox", {"s0": 12, "s1": 6, "s2": 4, "s3": 2})
    made.write("cn", {"s0": 4, "z": 4}, frames=60)
    write_table("vox/spk2lang", LANGUAGES.items())
    write_table("cn/spk2lang", [("s0", "zh"), ("z", "zh")])
    return made


def drawn(source, sweeps=1, batch_size=2, stream="output"):
    """The id and the label of each example."""
    return [
        (key.rsplit("-", 3)[0], label)
        for epoch in range(sweeps)
        for batch in Minibatches(source, batch_size, epoch=epoch)
        for key, label in zip(batch.keys, batch.streams[stream].tolist(), strict=True)
    ]


def speaker_of(utterance):
    return utterance.rpartition("-")[0]


def corpus_counts(source, **options):
    return Counter(each.partition("-")[0] for each, _ in drawn(source, **options))
