"""The kinds of copy that are made with sounds, and the numbers that they draw from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SOUND_OPTIONS = {"reverb": "rirs", "noise": "noises", "music": "music", "babble": "babble"}
"""Each kind, with the option by which a user names its sounds."""


@dataclass(frozen=True)
class Recipe:
    seed: int
    snrs: Mapping[str, Sequence[float]]
    """In dB, for noise, music and babble."""
    counts: Mapping[str, Sequence[float]]
    """How many sounds are heard at once, for music and babble."""
    noise_interval: float
    """The seconds from one noise to the next."""
