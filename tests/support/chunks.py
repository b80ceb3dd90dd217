"""Looking at the chunks of an AudioSource."""

from pathlib import Path

import numpy as np
import soundfile

from egsflow import Minibatches
from support.audio import write_sound


def hiss(seed, count, level=3000):
    """16-bit samples, of which no span is like another."""
    return np.random.default_rng(seed).normal(0, level, count).astype(np.int16)


def write_hiss(folder="wav", speakers=4, each=3, count=9000):
    for speaker in range(speakers):
        for take in range(each):
            samples = hiss([speaker, take], count + 100 * take)
            write_sound(f"{folder}/s{speaker}/u{take}.wav", samples)
    return Path(folder)


def parts_of(key):
    """The utterance, start, length and label."""
    utterance, *numbers = key.rsplit("-", 3)
    return utterance, *map(int, numbers)


def stored_samples(utterance, folder="wav"):
    return soundfile.read(f"{folder}/{utterance.replace('-', '/')}.wav", dtype="float32")[0]


def clean_chunk(key, count, folder="wav"):
    utterance, start, _, _ = parts_of(key)
    return np.resize(stored_samples(utterance, folder)[start:], count)


def examples(source, sweeps=1, batch_size=8, **options):
    """Each key with its features, in order."""
    batches = Minibatches(source, batch_size, epoch_frames=sweeps * source.total_frames, **options)
    return [pair for batch in batches for pair in zip(batch.keys, batch.features, strict=True)]


def content(batches):
    """Equal only for batches that are the same to the bit."""
    return [
        (batch.keys, {name: np.asarray(each).tobytes() for name, each in batch.streams.items()})
        for batch in batches
    ]


def decibels(signal, noise):
    return 10 * np.log10(np.mean(np.square(signal, dtype="f8")) / np.mean(np.square(noise)))
