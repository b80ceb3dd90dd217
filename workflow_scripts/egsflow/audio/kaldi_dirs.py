"""A Kaldi directory's wav.scp and the tables around it; or its feats.scp and vad.scp."""

from pathlib import Path

from egsflow.audio.listing import SIDES, Entry, Listing, checked_part, is_in_kaldis_order
from egsflow.corpus.grouping_tables import RECORDING_TABLES
from egsflow.corpus.tables import (
    TextTable,
    check_ids,
    fault,
    read_matching_table,
    read_text_table,
    single_words,
)
from egsflow.errors import EgsflowError


def _listing(entries: list[Entry], *tables: TextTable) -> Listing:
    folder = tables[0].path.parent
    listing = Listing(entries, [*(each.path for each in tables), folder / "utt2spk"], folder)
    others = [folder / name for name in RECORDING_TABLES]
    listing.files += [path for path in others if path.exists() and path not in listing.files]
    if not is_in_kaldis_order(entries):
        listing.warnings.append(
            "the ids do not sort as their speakers do; egsflow copes, but Kaldi's scripts "
            "need each id to start with its speaker"
        )
    return listing


def _speakers(table: TextTable) -> list[bytes]:
    check_ids(table.path, table.keys)
    return single_words(
        read_matching_table(table.path.with_name("utt2spk"), table.path, table.keys)
    )


def _segment(key: bytes, speaker: bytes, line: bytes, sources: dict[bytes, bytes]) -> Entry:
    recording, *words = line.split()
    if len(words) not in (2, 3) or not b"".join(words[2:] or [b"0"]).isdigit():
        raise EgsflowError("a field is missing, or is no channel")
    if recording not in sources:
        raise EgsflowError("wav.scp lacks its recording")
    try:
        times = list(map(float, words[:2]))
    except ValueError:
        raise EgsflowError("a time is not a number like 1.25") from None
    return Entry(key, speaker, recording, sources[recording], checked_part(times), *words[2:])


def _sides(path: Path) -> dict[bytes, bytes]:
    """Recipes without calls put A for every recording, which then says nothing."""
    if not path.exists() or not path.stat().st_size:
        return {}
    table = read_text_table(path)
    sides = {}
    for key, line in zip(table.keys, table.values, strict=True):
        words = line.split()
        if len(words) != 2:
            fix = "a line is `recording file side`, where the side is A or B"
            raise fault(path, [key], "a line does not have three fields", fix)
        sides[key] = words[1].upper()
    is_all_first = all(SIDES.get(side) == 0 for side in sides.values())
    return {} if is_all_first else sides


def read_audio_dir(folder: Path) -> Listing:
    listing = _read_utterances(folder)
    if sides := _sides(folder / "reco2file_and_channel"):
        listing.entries = [
            entry if entry.channel else entry._replace(side=sides.get(entry.recording, b""))
            for entry in listing.entries
        ]
    return listing


def _read_utterances(folder: Path) -> Listing:
    wav = read_text_table(folder / "wav.scp")
    if not (folder / "segments").exists():
        return _listing(list(map(Entry, wav.keys, _speakers(wav), wav.keys, wav.values)), wav)
    segments, entries = read_text_table(folder / "segments"), []
    sources = dict(zip(wav.keys, wav.values, strict=True))
    for key, speaker, line in zip(segments.keys, _speakers(segments), segments.values, strict=True):
        try:
            entries.append(_segment(key, speaker, line, sources))
        except EgsflowError as error:
            fix = "a line is `id recording start end [channel]`"
            raise fault(segments.path, [key], str(error), fix) from None
    return _listing(entries, segments, wav)


def read_features_dir(folder: Path) -> Listing:
    """As in Kaldi, an utterance that vad.scp lacks is left out later, with a warning."""
    feats, vad = read_text_table(folder / "feats.scp"), read_text_table(folder / "vad.scp")
    decisions = dict(zip(vad.keys, vad.values, strict=True))
    parts = [decisions.get(key, b"") for key in feats.keys]
    entries = list(map(Entry, feats.keys, _speakers(feats), feats.keys, feats.values, parts))
    return _listing(entries, feats, vad)
