"""A diarization corpus: an utterance for each stretch in which one speaker is heard alone."""

from pathlib import Path

from egsflow.audio.listing.entries import Listing, segment
from egsflow.audio.listing.naming import JOINT, distinct_words
from egsflow.audio.listing.rows import Rows, listing_of
from egsflow.audio.listing.rttm_places import find_recordings
from egsflow.audio.listing.turns import NOT_GIVEN, TICKS_PER_SECOND, Turn, read_turns, spoken_alone
from egsflow.errors import EgsflowError
from egsflow.wording import as_bytes, as_text, counted, duration_text, first_few

# make-feats leaves shorter segments out, and an AudioSource would repeat one to fill a chunk.
_SHORTEST = TICKS_PER_SECOND // 10
_FIRST_CHANNEL_NAMES = {"0", "1", "A", NOT_GIVEN}
_CHANNELS_BY_LETTER = {"A": b"0", "B": b"1"}


class NoRecordingsError(EgsflowError):
    """None of the recordings of some RTTM files is there."""


def read_rttm(
    files: list[Path], folder: Path, avoided: Path, global_speakers: bool, looks_around: bool
) -> Listing:
    """The recordings are looked for in `folder`, and with `looks_around` then next to it."""
    turns = {as_bytes(name): own for name, own in read_turns(files).items()}
    if not turns:
        raise EgsflowError(f"{files[0]} has no SPEAKER line")
    sources = find_recordings(turns.keys(), folder, avoided, looks_around)
    missing = sorted(turns.keys() - sources.keys())
    if not sources:
        raise NoRecordingsError(
            f"found no audio for {first_few(missing)}, which {files[0]} names; put the files or "
            f"a wav.scp in {folder}, or the files in a folder such as audio/ or wav/ next to it"
        )

    rows = Rows()
    all_ticks = 0
    kept_ticks = 0
    for recording, wav_id in sorted(distinct_words(set(sources)).items()):
        own = turns.pop(recording)
        channels = _channels(own, recording)
        prefix = b"" if global_speakers else recording + JOINT
        speakers = {name: prefix + as_bytes(name) for name in {voice[0] for _, _, voice in own}}
        all_ticks += sum(end - start for start, end, _ in own)
        for start, end, (name, channel) in spoken_alone(own):
            if end - start < _SHORTEST or name == NOT_GIVEN:
                continue
            kept_ticks += end - start
            rows.names.append(recording)
            rows.speakers.append(speakers[name])
            rows.wav_ids.append(wav_id)
            rows.sources.append(sources[recording])
            rows.parts.append(segment(start / TICKS_PER_SECOND, end / TICKS_PER_SECOND))
            rows.channels.append(channels[channel])
    if not rows.names:
        raise EgsflowError(f"in {files[0]}, no named speaker is ever heard alone for 0.1 s")

    listing = listing_of(rows, files)
    if lost := all_ticks - kept_ticks:
        amount = duration_text(lost / TICKS_PER_SECOND)
        listing.notes.append(f"left out {amount} of turns: overlapped, unnamed or under 0.1 s")
    if not global_speakers:
        listing.notes.append(
            "a speaker's name counts within its recording; give --global-speakers true "
            "if equal names are one person"
        )
    if missing:
        recordings = counted(len(missing), "recording")
        listing.warnings.append(f"passed over {recordings} without audio: {first_few(missing)}")
    return listing


def _channels(turns: list[Turn], recording: bytes) -> dict[str, bytes]:
    """Ours for each of the RTTM's. Corpora put 1 or 0 on every line, which then says nothing."""
    given = {channel for _, _, (_, channel) in turns}
    if len(given) == 1 and given <= _FIRST_CHANNEL_NAMES:
        return dict.fromkeys(given, b"")
    if given <= _CHANNELS_BY_LETTER.keys():
        return _CHANNELS_BY_LETTER
    if not all(name.isdecimal() and len(name) < 3 for name in given):
        names = first_few(sorted(given))
        raise EgsflowError(f"the turns of {as_text(recording)} have the channels {names}")
    first = 0 if 0 in map(int, given) else 1
    return {name: b"%d" % (int(name) - first) for name in given}
