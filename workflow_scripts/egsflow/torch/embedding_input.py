"""Telling whether `embed` was given audio or stored features, and opening them."""

import os
from pathlib import Path

from egsflow.arguments import whole
from egsflow.errors import EgsflowError
from egsflow.features.front_end import FrontEnd
from egsflow.minibatch.sources.audio_opening import channel_for, existing_path, rate_for
from egsflow.minibatch.sources.mixing import ALONE, Folder, named_paths
from egsflow.minibatch.windows import AudioWindows, FeatureWindows, Windowing, Windows
from egsflow.scoring.embeddings import as_rspecifier, is_specifier


def open_windows(
    data: Folder,
    features: FrontEnd | None,
    frames: Windowing,
    sample_rate: int | None,
    channel: int | None,
    speaker_level: int | None,
) -> Windows:
    if rspecifier := _feature_table(data, features):
        if (sample_rate, channel, speaker_level) != (None, None, None):
            raise EgsflowError(
                f"sample_rate, channel and speaker_level are for audio, but {data} has features; "
                "for its waveforms, name its wav.scp"
            )
        windows = FeatureWindows(rspecifier, frames)
        if not windows.sizes:
            raise EgsflowError(f"{rspecifier} holds no utterance")
        return windows
    path = existing_path(named_paths("data", data)[ALONE])
    level = None if speaker_level is None else whole("speaker_level", speaker_level, 1)
    rate = rate_for(sample_rate, features)
    return AudioWindows(path, features, frames, rate, channel_for(channel, features), level)


def _feature_table(data: Folder, features: FrontEnd | None) -> str | None:
    """The rspecifier, if `data` stands for stored features."""
    name = os.fsdecode(data)
    if os.path.basename(name) != "wav.scp" and is_specifier(as_rspecifier(name)):
        if features:
            raise EgsflowError(f"{name} is a table of features, which takes no front end")
        return as_rspecifier(name)
    script = Path(name).expanduser() / "feats.scp"
    return f"scp:{script}" if name and not features and script.exists() else None
