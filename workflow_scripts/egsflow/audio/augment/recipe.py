"""The kinds of copy that are made with sounds, and the rules that fresh draws share with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

SOUND_OPTIONS = {"reverb": "rirs", "noise": "noises", "music": "music", "babble": "babble"}
"""Each kind, with the option by which a user names its sounds."""
LONGEST_RESPONSE = 30
"""In seconds."""
SILENCE = 1e-6
"""A mean power that is far below one step of 16 bits."""
MOST_DRAWS = 50
"""A sound that is silent is drawn again, so many times."""


def snr_gain(snr: Any, power: Any, noise_power: Any) -> Any:
    """The factor that puts a noise `snr` dB below a signal. It takes numbers or arrays."""
    return np.sqrt(10 ** (-snr / 10) * power / noise_power)


@dataclass(frozen=True)
class Recipe:
    seed: int
    snrs: Mapping[str, Sequence[float]]
    """In dB, for noise, music and babble."""
    counts: Mapping[str, Sequence[float]]
    """How many sounds are heard at once, for music and babble."""
    noise_interval: float
    """The seconds from one noise to the next."""
