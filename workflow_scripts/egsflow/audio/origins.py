"""The real recording that each utterance is from, where the paths of its audio tell."""

import re
from pathlib import Path

from egsflow.audio.listing import Entry
from egsflow.corpus.recordings import listed_recordings
from egsflow.kaldi.io.filenames import open_for_reading
from egsflow.kaldi.io.text_tables import table_entries

_VOXCELEB_CLIP = re.compile(rb"(id\d+/[^/\s]{11})/\d+\.\w")


def _video(source: bytes, speaker: bytes) -> bytes:
    """Such as `id10001/1zcIwhmdeo4`, or nothing. A pipe may add other speakers' clips as babble."""
    videos: list[bytes] = _VOXCELEB_CLIP.findall(source)
    if len(videos) > 1:
        videos.sort(key=lambda video: not video.startswith(speaker + b"/"))
    return videos[0] if videos else b""


def _with_origin(entry: Entry, origin: bytes | None) -> Entry:
    if not origin or origin == entry.real_recording:
        return entry
    return entry._replace(origin=origin)


def _optional_table(path: Path) -> dict[bytes, bytes]:
    if not path.is_file():
        return {}
    with open_for_reading(path) as file:
        return dict(table_entries(file, str(path)))


def with_videos(entries: list[Entry]) -> list[Entry]:
    return [_with_origin(entry, _video(entry.source, entry.speaker)) for entry in entries]


def with_listed_origins(entries: list[Entry], folder: Path, is_audio: bool) -> list[Entry]:
    """Of a Kaldi directory, whose own utt2reco has the last word."""
    listed = listed_recordings(folder)
    stated = _optional_table(folder / "utt2reco").keys()
    wavs = {} if is_audio else _optional_table(folder / "wav.scp")
    segments = _optional_table(folder / "segments") if wavs else {}

    def origin(entry: Entry) -> bytes | None:
        if entry.id in stated:
            return listed[entry.id]
        wav_id = segments.get(entry.id, entry.id).split()[0]
        source = entry.source if is_audio else wavs.get(wav_id, b"")
        return _video(source, entry.speaker) or listed.get(entry.id)

    return [_with_origin(entry, origin(entry)) for entry in entries]
