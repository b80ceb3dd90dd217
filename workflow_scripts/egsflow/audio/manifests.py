"""Lhotse's recordings, supervisions and cuts, and WeSpeaker's raw.list."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from egsflow.audio.listing import (
    Entry,
    Listing,
    checked_part,
    is_in_kaldis_order,
    require_distinct_ids,
)
from egsflow.audio.naming import as_word, speaker_ids
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.text_tables import numbered_lines
from egsflow.wording import as_bytes, counted

T = TypeVar("T")
Item = dict[str, Any]
_PAIRED = ("recordings", "supervisions")
_FAULTS = (EgsflowError, ValueError, TypeError, AttributeError, IndexError, ArithmeticError)


def _items(path: Path, convert: Callable[[Item], T]) -> Iterator[T]:
    where = str(path)
    try:
        with gzip.open(path) if path.suffix == ".gz" else open(path, "rb") as file:
            if ".json" in path.suffixes[-2:]:
                yield from map(convert, json.load(file))
            for number, line in numbered_lines(cast(BinaryIO, file), "it"):
                where = f"{path}, line {number}"
                if line.strip():
                    yield convert(json.loads(line))
    except KeyError as error:
        raise EgsflowError(f"{where}: it has no {error}") from None
    except json.JSONDecodeError as error:
        raise EgsflowError(f"{where}: it is not JSON, as a manifest is ({error.msg})") from None
    except (*_FAULTS, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise EgsflowError(f"{where}: {error}") from None


def _word(value: object) -> bytes:
    if not isinstance(value, str | int) or value == "":
        raise EgsflowError(f"{value!r} is not an id")
    return as_word(as_bytes(str(value)))


def _source(text: str) -> bytes:
    if not text.strip() or not {"\n", "\r", "\0"}.isdisjoint(text):
        raise EgsflowError(f"{text!r} cannot be a line of wav.scp")
    return as_bytes(text.strip())


def _wespeaker(item: Item) -> Entry:
    key, times = _word(item["key"]), [float(time) for span in item.get("vad", []) for time in span]
    return Entry(key, _word(item["spk"]), key, _source(item["wav"]), checked_part(times))


def _lhotse_entry(recording: Item, supervision: Item, start: float, end: float) -> Entry:
    if changes := {each["name"] for each in recording.get("transforms") or []} - {"Resample"}:
        raise EgsflowError(f"the transform {min(changes)} is not supported; give the originals")
    given = supervision.get("channel", 0)
    channel = given[0] if isinstance(given, list) else given
    sources = [each for each in recording["sources"] if channel in each["channels"]]
    if not sources or sources[0]["type"] not in ("file", "command"):
        raise EgsflowError(f"no file or command holds channel {channel} of {recording['id']}")
    source, name = sources[0], _word(recording["id"])
    is_whole = start == 0 and abs(end - recording["duration"]) < 0.5 / recording["sampling_rate"]
    is_chosen = len(source["channels"]) > 1 and given != source["channels"]
    return Entry(
        _word(supervision["id"]),
        _word(supervision["speaker"]),
        name if len(recording["sources"]) == 1 else b"%b-%d" % (name, source["channels"][0]),
        _source(source["source"] + " |" * (source["type"] == "command")),
        b"" if is_whole else checked_part([start, end]),
        b"%d" % source["channels"].index(channel) if is_chosen else b"",
    )


def _cut(cut: Item) -> list[Entry]:
    if "recording" not in cut:
        raise EgsflowError(f"a {cut.get('type', 'cut')} without a recording is not supported")
    entries = []
    for each in cut["supervisions"]:
        start, end = max(each["start"], 0), min(each["start"] + each["duration"], cut["duration"])
        entry = _lhotse_entry(cut["recording"], each, cut["start"] + start, cut["start"] + end)
        if end - start < each["duration"] - 1e-3:
            entry = entry._replace(id=b"%b %b" % (entry.id, _word(cut["id"])))
        entries.append(entry)
    return entries


def _cuts(path: Path) -> Listing:
    """Windows and overlaps leave parts of a supervision, which count unless it is whole too."""
    cuts = list(_items(path, _cut))
    ids = {entry.id for cut in cuts for entry in cut}
    entries = [
        entry._replace(id=entry.id.replace(b" ", b"-"))
        for cut in cuts
        for entry in cut
        if b" " not in entry.id or entry.id.split()[0] not in ids
    ]
    notes = [f"passed over {counted(cuts.count([]), 'cut')} without a supervision"] * ([] in cuts)
    return Listing(entries, [path], notes=notes)


def _paired(path: Path) -> Listing:
    kind = next((kind for kind in _PAIRED if kind in path.name), None)
    paths = [path.with_name(path.name.replace(kind or "/", other)) for other in _PAIRED]
    if not kind or not all(map(Path.is_file, paths)):
        raise EgsflowError(f"{path} needs its partner, named with `recordings` or `supervisions`")
    recordings = dict(_items(paths[0], lambda item: (item["id"], item)))

    def entry(item: Item) -> Entry:
        if item["recording_id"] not in recordings:
            raise EgsflowError(f"{paths[0].name} lacks the recording {item['recording_id']}")
        start, end = item["start"], item["start"] + item["duration"]
        return _lhotse_entry(recordings[item["recording_id"]], item, start, end)

    return Listing(list(_items(paths[1], entry)), paths)


def read_manifest(path: Path) -> Listing:
    keys: Any = next(_items(path, lambda item: item.keys()), ())
    if "sources" in keys or "recording_id" in keys:
        listing = _paired(path)
    elif "supervisions" in keys or "tracks" in keys:
        listing = _cuts(path)
    else:
        listing = Listing(list(_items(path, _wespeaker)), [path])
    if not listing.entries:
        raise EgsflowError(f"{path} lists no utterance")
    listing.entries = entries = list(dict.fromkeys(listing.entries))
    require_distinct_ids([entry.id for entry in entries], path)
    require_distinct_ids([name for name, _ in {(e.recording, e.source) for e in entries}], path)
    if not is_in_kaldis_order(entries):
        ids = speaker_ids({entry.speaker for entry in entries})
        listing.entries = [
            Entry(b"%b-%b" % (ids[speaker], name), ids[speaker], *rest)
            for name, speaker, *rest in entries
        ]
        listing.notes.append("each id gets its speaker as a prefix, to sort as Kaldi needs")
    return listing


def find_manifest(folder: Path) -> Path | None:
    for pattern in ("raw.list", "*supervisions*.json*", "cuts*.json*", "*[-_.]cuts*.json*"):
        if len(found := sorted(folder.glob(pattern))) > 1:
            raise EgsflowError(f"{folder} has several manifests; name one, such as {found[0]}")
        if found:
            return found[0]
    return None
