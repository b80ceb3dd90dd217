"""Which of the corpus's speakers can be heard in the sounds that copies are made with."""

import json
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable

from egsflow.audio.augment.sounds import ListedSound
from egsflow.audio.listing.entries import Listing
from egsflow.audio.listing.naming import as_word, person
from egsflow.audio.sources import file_and_offset
from egsflow.corpus.side_tables import Lines
from egsflow.features.index import Written
from egsflow.wording import as_bytes


def _identity(source: bytes, launch_dir: str) -> Hashable:
    """The same for all paths and links that lead to one file."""
    place = file_and_offset(source, launch_dir)
    if place is None:
        return tuple(source[:-1].split())
    path, offset = place
    try:
        status = os.stat(path)
    except OSError:
        return place
    return status.st_dev, status.st_ino, offset


def with_voices(sounds: list[ListedSound], listing: Listing, launch_dir: str) -> list[ListedSound]:
    """Each sound's `speaker` becomes the ids of all the corpus's speakers who are in it."""
    if not sounds:
        return []
    identities = [_identity(sound.source, launch_dir) for sound in sounds]
    heard: dict[Hashable, set[bytes]] = {identity: set() for identity in identities}
    for source, speaker in {(entry.source, entry.speaker) for entry in listing.entries}:
        identity = _identity(source, launch_dir)
        if identity in heard:
            heard[identity].add(speaker)

    # A Kaldi directory has only ids, which may have been made of the names of these folders.
    ids = defaultdict(set)
    for name, speaker in listing.speaker_ids.items():
        ids[name].add(speaker)
    if not listing.speaker_ids:
        for speaker in {entry.speaker for entry in listing.entries}:
            ids[person(speaker)].add(speaker)
    for sound, identity in zip(sounds, identities, strict=True):
        for name in map(person, sound.speaker.split(b"\t")):
            heard[identity] |= ids.get(name) or ids.get(as_word(name), set())
    return [
        sound._replace(speaker=b"\t".join(sorted(heard[identity])))
        for sound, identity in zip(sounds, identities, strict=True)
    ]


def voices_table(rows: Iterable[Written], sounds: list[ListedSound], inherited: Lines) -> Lines:
    """utt2voices. `inherited` has what the source's own table says of each row's original."""
    speakers = {sound.source: sound.speaker.split() for sound in sounds if sound.speaker}
    table = {}
    for row in rows:
        voices = set(inherited.get(row.id, b"").split())
        if speakers and row.additions:
            for sound in json.loads(row.additions).get("sounds", []):
                voices.update(speakers.get(as_bytes(sound["file"]), []))
        if voices:
            table[row.id] = b" ".join(sorted(voices))
    return table
