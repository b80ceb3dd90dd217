"""A table such as utt2lang or spk2gender, as a value for each utterance."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.copies import originals_of
from egsflow.corpus.tables import read_text_table
from egsflow.errors import EgsflowError
from egsflow.wording import counted, first_few

GIVEN_IDS = "utt2given"
"""The table of each utterance's id or path in the list that it came from."""
_SPEED_PREFIX = re.compile(rb"\A(sp\d+\.\d+-)+")

Table = Mapping[bytes, bytes]
Values = list[bytes | None]


@dataclass(frozen=True)
class Labelled:
    """The utterances that need a value each."""

    ids: list[bytes]
    speakers: list[bytes]
    speaker_numbers: NDArray[np.int32]
    """For each utterance, an index in `speakers`."""
    given_ids: Callable[[], Table]
    originals: Callable[[], list[bytes]]
    """Like `given_ids`, it is called only if a table lacks an utterance."""

    def other_ids(self) -> Iterator[list[bytes]]:
        """The names that the utterances came with, and those of their originals."""
        given = self.given_ids()
        yield [given.get(each, each) for each in self.ids]
        # Names come first: by utt2uniq, the copy of a duplicate would get the value of its twin.
        by_name = originals_of(self.ids, uniqs=None) or self.ids
        for copied in (by_name, self.originals()):
            yield copied
            yield [given.get(each, each) for each in copied]


def without_speed(speaker: bytes) -> bytes:
    """The person behind a speed copy's speaker, such as `sp0.9-S`."""
    return _SPEED_PREFIX.sub(b"", speaker)


def table_path(name: str, folder: Path) -> Path:
    """A bare name is looked for in the corpus's folder first."""
    given = Path(name).expanduser()
    places = [folder / name, given] if "/" not in name else [given]
    for path in places:
        if path.is_file():
            return path
    tried = dict.fromkeys(str(path.absolute()) for path in places)
    raise EgsflowError(f"there is no table {' or '.join(tried)}")


def read_label_table(path: Path) -> Table:
    table = read_text_table(path)
    return dict(zip(table.keys, table.values, strict=True))


def values_of(utterances: Labelled, table: Table, name: str) -> list[bytes]:
    """`name` is the table's, or its path. It tells whether the keys are utterances or speakers."""
    prefix = Path(name).name[:4]
    readings = []
    if prefix != "spk2":
        readings.append(_by_utterance(utterances, table))
    if prefix != "utt2":
        readings.append(_by_speaker(utterances, table))
    values = min(readings, key=lambda reading: reading.count(None))
    if None in values:
        pairs = zip(utterances.ids, values, strict=True)
        missing = [utterance for utterance, value in pairs if value is None]
        raise EgsflowError(
            f"{name} has no value for {counted(len(missing), 'utterance')}: {first_few(missing)}; "
            "add lines for them, with a value such as `unknown` if need be"
        )
    if any(None not in reading and reading != values for reading in readings):
        raise EgsflowError(
            f"the keys of {name} may be utterances or speakers; start its name with utt2 or spk2"
        )
    return [value for value in values if value is not None]


def _by_utterance(utterances: Labelled, table: Table) -> Values:
    values: Values = list(map(table.get, utterances.ids))
    if None in values:
        for others in utterances.other_ids():
            pairs = zip(values, others, strict=True)
            values = [value or table.get(other) for value, other in pairs]
    return values


def _by_speaker(utterances: Labelled, table: Table) -> Values:
    own = [table.get(name) or table.get(without_speed(name)) for name in utterances.speakers]
    return [own[number] for number in utterances.speaker_numbers.tolist()]
