"""A folder of audio whose first level is the speaker."""

import os
from collections.abc import Iterator
from pathlib import Path

from egsflow.audio.listing import Entry, Listing
from egsflow.audio.naming import (
    as_word,
    distinct_words,
    made_distinct,
    person,
    speaker_ids,
    usual_spellings,
)
from egsflow.errors import EgsflowError
from egsflow.wording import as_text, counted, excerpt, first_few

SUFFIXES = tuple(b".wav .flac .sph .nist .mp3 .ogg .oga .opus .m4a .aac .aif .aiff".split())


class AudioFolder:
    def __init__(self, root: Path, avoided: Path | None = None) -> None:
        """`avoided` is a folder that egsflow writes. Both are real paths."""
        self.root, self._avoided = os.fsencode(root), os.fsencode(avoided or "")
        self.num_others = 0
        self.files = sorted(self._walk(self.root, b"", {self.root}))
        """Relative to the root."""

    def _walk(self, folder: bytes, prefix: bytes, above: set[bytes]) -> Iterator[bytes]:
        for each in list(os.scandir(folder)):
            if each.name.startswith(b"."):
                self.num_others += 1
            elif each.is_dir():
                real = os.path.realpath(each.path) if each.is_symlink() else each.path
                if real == self._avoided:
                    self._require_no_audio(real)
                elif real not in above:
                    yield from self._walk(real, b"%b%b/" % (prefix, each.name), above | {real})
            elif each.name.lower().endswith(SUFFIXES):
                yield prefix + each.name
            elif not prefix and not os.path.exists(each.path):
                raise EgsflowError(
                    f"the link {as_text(each.path)} leads nowhere; mend or remove it"
                )
            else:
                self.num_others += 1

    def _require_no_audio(self, folder: bytes) -> None:
        for name in AudioFolder(Path(os.fsdecode(folder))).files:
            if not name.startswith(b"listen/"):
                raise EgsflowError(f"{as_text(folder)} has audio, so it cannot be the output")

    def sources(self, names: list[bytes]) -> list[bytes]:
        if odd := [name for name in names if b"\n" in name or b"\r" in name]:
            raise EgsflowError(f"the name {excerpt(odd[0])} holds a line break; rename the file")
        return [b"%b/%b" % (self.root, name) for name in names]


def _utterance_name(speaker: bytes, path: bytes) -> bytes:
    *folders, stem = as_word(path).rpartition(b".")[0].split(b"/")
    prefix = b"-".join([speaker, *folders[1:], b""])
    # LibriSpeech's file names repeat their folders.
    return stem if stem.startswith(prefix) else prefix + stem


def _sessions(speakers: list[bytes], paths: list[bytes]) -> list[bytes]:
    """The subfolder that each file is in, as `speaker/video`, or nothing.

    Where no speaker has two, they are just a layout, as in `speaker/wav/clip.wav`.
    """
    subfolders = []
    for speaker, path in zip(speakers, paths, strict=True):
        _, subfolder, *below = path.split(b"/", 2)
        subfolders.append(b"%b/%b" % (speaker, subfolder) if below else b"")
    distinct = set(subfolders) - {b""}
    if len(distinct) == len({name.partition(b"/")[0] for name in distinct}):
        return [b""] * len(paths)
    words = distinct_words(distinct)
    return [words.get(name, b"") for name in subfolders]


def read_folder(root: Path, avoided: Path) -> Listing:
    folder = AudioFolder(root, avoided)
    paths = [path for path in folder.files if b"/" in path]
    loose = [path for path in folder.files if b"/" not in path]
    if not paths:
        found = f"only {counted(len(loose), 'audio file')} at its top" if loose else "no audio file"
        raise EgsflowError(
            f"{root} has {found}, and no wav.scp or manifest; it needs a folder for each speaker"
        )
    folders = [path.partition(b"/")[0] for path in paths]
    spellings = usual_spellings(set(folders))
    words = speaker_ids(set(spellings.values()))
    speakers = [words[spellings[name]] for name in folders]
    ids = made_distinct(list(map(_utterance_name, speakers, paths)), paths)
    columns = zip(ids, speakers, folder.sources(paths), _sessions(speakers, paths), strict=True)
    listing = Listing(
        [Entry(key, speaker, key, source, origin=own) for key, speaker, source, own in columns],
        speaker_ids={person(name): word for name, word in words.items()},
    )
    if folder.num_others:
        others = counted(folder.num_others, "file")
        listing.notes.append(f"passed over {others}, hidden or not audio")
    if loose:
        found = counted(len(loose), "audio file")
        listing.warnings.append(f"passed over {found} in no speaker's folder: {first_few(loose)}")
    if len(words) == 1:
        listing.warnings.append(
            f"there is only one speaker, {first_few(folders[:1])}; speakers are the top folders"
        )
    return listing
