"""The recording that each utterance is from, where the paths of its audio tell."""

from pathlib import Path

from egsflow.audio.listing.entries import Entry
from egsflow.corpus.grouping_tables import listed_recordings
from egsflow.corpus.recordings import video_in
from egsflow.corpus.tables import optional_table


def _with_origin(entry: Entry, origin: bytes | None) -> Entry:
    if not origin or origin == entry.recording:
        return entry
    return entry._replace(origin=origin)


def with_shared_wavs(entries: list[Entry]) -> list[Entry]:
    """Ids that share a source are one recording, which is named after the first in byte order."""
    wav_ids: dict[bytes, bytes] = {}
    shared = set()
    for entry in entries:
        first = wav_ids.setdefault(entry.source, entry.wav_id)
        if first != entry.wav_id:
            wav_ids[entry.source] = min(first, entry.wav_id)
            shared.add(entry.source)
    return [
        entry._replace(origin=wav_ids[entry.source])
        if entry.source in shared and not entry.origin
        else entry
        for entry in entries
    ]


def with_videos(entries: list[Entry]) -> list[Entry]:
    return [_with_origin(entry, video_in(entry.source, entry.speaker)) for entry in entries]


def with_listed_origins(entries: list[Entry], folder: Path) -> list[Entry]:
    """Of a Kaldi directory, whose own utt2reco has the last word."""
    listed = listed_recordings(folder)
    stated = optional_table(folder / "utt2reco").keys()

    def origin(entry: Entry) -> bytes | None:
        if entry.id in stated:
            return listed[entry.id]
        name = listed.get(entry.id)
        is_wider = name != entry.wav_id
        return video_in(entry.source, entry.speaker) or (name if is_wider else None)

    return [_with_origin(entry, origin(entry)) for entry in entries]
