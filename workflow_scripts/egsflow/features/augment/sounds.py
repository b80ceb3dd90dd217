"""Listing the impulse responses and noises that the settings name."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from egsflow.audio.decode import open_sound, read_channels, require_decoders
from egsflow.audio.folders import AudioFolder
from egsflow.audio.stamps import Stamper
from egsflow.corpus.tables import read_text_table
from egsflow.digests import digest_of
from egsflow.errors import EgsflowError
from egsflow.features.augment.kinds import sound_kinds
from egsflow.features.settings import SOUND_SETTINGS, FeatureSettings
from egsflow.kaldi.io.locations import split_entry
from egsflow.wording import as_text

SOUNDS = "plan/sounds.npz"
_LISTS = ("rir_list", "noise_list")
_HEADERS_CHECKED = 1000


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
                _require_readable(sources := _sources(path.strip(), kind, data_dir))
            except EgsflowError as error:
                raise EgsflowError(f"{name}: {error}") from None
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
    lists = [each for name in _LISTS for each in path.rglob(name)]
    sorted_out = tuple(os.fsencode(f"{each.parent}/") for each in lists)
    wanted = (each.read_bytes() for each in lists if each.name == _LISTS[kind != "reverb"])
    listed = {os.path.basename(word) for text in wanted for word in text.split()}
    sources = [
        source
        for source in folder.sources(names)
        if not source.startswith(sorted_out) or os.path.basename(source) in listed
    ]
    if not sources:
        but = f" but those that {lists[0].name} or the like rules out" if names else ""
        raise EgsflowError(f"{given} has no audio file{but}")
    return sources


def _require_readable(sources: list[bytes]) -> None:
    """Mending a sound outdates every shard, so a fault should show before the work."""
    require_decoders(sources)
    files = [source for source in sources if not source.endswith(b"|")]
    missing = (each for each in files if not os.path.exists(split_entry(each)[0]))
    for source in chain(missing, files[:: len(files) // _HEADERS_CHECKED + 1]):
        try:
            with open_sound(source, os.getcwd()) as sound:
                read_channels(sound, [0], sound.rate, 0, 1)
        except EgsflowError as error:
            raise EgsflowError(f"{as_text(source)}: {error}; mend or remove it") from None


def sounds_digest(sounds: list[ListedSound], stamper: Stamper) -> str:
    stamps = [stamper.stamp(each.source) for each in sounds]
    return digest_of(b"\0".join(map(b"\0".join, sounds)), stamps)
