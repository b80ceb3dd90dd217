"""What a plan says about the effect of its settings."""

import math
from dataclasses import asdict, replace

import numpy as np

from egsflow.plan.archives import training_lengths
from egsflow.plan.settings import MAX_ARCHIVES, Settings
from egsflow.plan.store import Archive

_LITTLE_USE = 0.2


def little_use(
    settings: Settings, archives: list[Archive], frames: int, labels: np.ndarray
) -> list[str]:
    share = sum(archive.count * archive.length for archive in archives) / frames
    if share >= _LITTLE_USE:
        return []
    speakers = int(np.count_nonzero(np.bincount(labels)))
    length = (settings.min_frames_per_chunk + settings.max_frames_per_chunk) / 2
    rounds = frames / (speakers * length)
    # Ten archives or more give a spread of chunk lengths. Kaldi's recipes stop at 50 repeats.
    repeats = math.ceil(rounds / 10)
    if settings.class_table:  # A few classes need far more to fill an archive.
        fitting = settings.frames_per_iter // (speakers * settings.max_frames_per_chunk)
        repeats = min(repeats, max(fitting, 50))
    else:
        repeats = min(repeats, 50)
    enough = min(3 * math.ceil(rounds / repeats), MAX_ARCHIVES)
    drawn = np.cumsum(training_lengths(replace(settings, num_archives=enough), frames))
    count = min(np.searchsorted(drawn * speakers * repeats, frames) + 1, enough)
    advice = f"num_repeats {repeats} and num_archives {count}"
    full_archive = speakers * repeats * settings.max_frames_per_chunk
    if full_archive > settings.frames_per_iter:
        advice = f"frames_per_iter {full_archive}, {advice}"
    return [f"the examples use only {share:.1%} of the training frames; {advice} would cover them"]


def sampling_notes(settings: Settings) -> list[str]:
    power = 1 - settings.speaker_balance
    noun = settings.label_noun
    nouns = "classes" if settings.class_table else "speakers"
    effects = {
        "num_archives": "replaces the formula",
        "utterance_weighting": f"picks a {noun}'s utterances in proportion to their frames",
        "speaker_balance": f"draws {nouns} by their speech to the power {power:g}",
    }
    values = asdict(settings)
    usual = asdict(Settings())
    return [
        f"{name} {values[name]} {effect}"
        for name, effect in effects.items()
        if values[name] != usual[name]
    ]
