"""Listing the impulse responses and noises that the settings name."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from egsflow.audio.decode import require_decoders
from egsflow.audio.folders import AudioFolder
from egsflow.audio.stamps import Stamper
from egsflow.corpus.tables import read_text_table
from egsflow.digests import digest_of
from egsflow.errors import EgsflowError
from egsflow.features.augment.kinds import SOUND_SETTINGS, sound_kinds
from egsflow.features.settings import FeatureSettings

SOUNDS = "plan/sounds.npz"


class ListedSound(NamedTuple):
    kind: bytes
    group: bytes
    """Which of the setting's folders it is in."""
    source: bytes


def list_sounds(settings: FeatureSettings, data_dir: Path) -> Iterator[ListedSound]:
    for kind in sound_kinds(settings):
        given = getattr(settings, name := SOUND_SETTINGS[kind])
        for group, path in enumerate([given] if os.path.exists(given) else given.split(",")):
            try:
                sources = _sources(path.strip(), kind, data_dir)
            except EgsflowError as error:
                raise EgsflowError(f"{name}: {error}") from None
            require_decoders(sources)
            yield from (ListedSound(kind.encode(), b"%d" % group, each) for each in sources)


def _sources(given: str, kind: str, data_dir: Path) -> list[bytes]:
    path = Path(os.path.realpath(os.path.expanduser(given)))
    if not given or not path.exists():
        raise EgsflowError(f"{given or repr(given)} does not exist")
    if path.is_file() and path.suffix != ".scp":
        raise EgsflowError(f"{given} is neither a folder nor a wav.scp")
    if path.is_file() or (path / "wav.scp").exists():
        return read_text_table(path if path.is_file() else path / "wav.scp").values
    names = (folder := AudioFolder(path, data_dir)).files
    # RIRS_NOISES keeps responses and noises side by side, and lists which is which.
    if lists := list(path.rglob("rir_list" if kind == "reverb" else "noise_list")):
        listed = {os.path.basename(word) for each in lists for word in each.read_bytes().split()}
        names = [name for name in names if os.path.basename(name) in listed]
    if not names:
        raise EgsflowError(f"{given} has no audio file{f' that {lists[0]} lists' if lists else ''}")
    return folder.sources(names)


def sounds_digest(sounds: list[ListedSound], launch_dir: str) -> str:
    stamp = Stamper(launch_dir).stamp
    return digest_of(b"\0".join(map(b"\0".join, sounds)), [stamp(each.source) for each in sounds])
