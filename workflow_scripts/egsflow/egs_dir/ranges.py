"""Kaldi's ranges files: `utterance relative-archive absolute-archive start length label`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import Strings, string_array
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import open_input
from egsflow.kaldi.io.text_tables import numbered_lines
from egsflow.plan.chunks import Chunks
from egsflow.wording import excerpt

_LINES_AT_ONCE = 1024


class Range(NamedTuple):
    output: int
    start: int
    length: int
    label: int


def ranges_text(chunks: Chunks, archive_number: int) -> Iterator[bytes]:
    """Joining ready pieces is several times faster than formatting lines."""
    starts, start_places = _formatted(b" 0 %d %%d" % archive_number, chunks.starts)
    labels, label_places = _formatted(b" %d %%d\n" % chunks.length, chunks.labels)
    for first in range(0, len(chunks), _LINES_AT_ONCE):
        own = slice(first, first + _LINES_AT_ONCE)
        ids = chunks.utterances.ids[chunks.rows[own]].tolist()
        pieces = [b""] * (3 * len(ids))
        pieces[0::3] = ids
        pieces[1::3] = starts[start_places[own]].tolist()
        pieces[2::3] = labels[label_places[own]].tolist()
        yield b"".join(pieces)


def _formatted(template: bytes, values: NDArray[np.int32]) -> tuple[Strings, NDArray[np.integer]]:
    """Texts, and the place of each value's among them."""
    if values.max() < len(values):
        return string_array([template % value for value in range(values.max() + 1)]), values
    return string_array([template % value for value in values.tolist()]), np.arange(len(values))


def read_ranges(name: str, num_outputs: int, num_labels: int) -> dict[bytes, list[Range]]:
    """Each utterance's chunks, in the file's order."""
    ranges = defaultdict(list)
    with open_input(name) as file:
        for number, line in numbered_lines(file, name):
            if words := line.split():
                try:
                    ranges[words[0]].append(_parse_range(words, num_outputs, num_labels))
                except EgsflowError as error:
                    raise EgsflowError(f"{name}, line {number}: {error}") from None
    if not ranges:
        raise EgsflowError(f"{name} holds no ranges")
    return dict(ranges)


def _parse_range(words: list[bytes], num_outputs: int, num_labels: int) -> Range:
    if len(words) != 6 or not all(word.isdigit() and len(word) < 10 for word in words[1:]):
        raise EgsflowError(
            f"expected an utterance and five whole numbers, found {excerpt(b' '.join(words))}"
        )
    output, _, start, length, label = map(int, words[1:])
    if output >= num_outputs:
        raise EgsflowError(f"it names output {output}, but the last one given is {num_outputs - 1}")
    if label >= num_labels:
        raise EgsflowError(f"the label {label} is not below --num-pdfs ({num_labels})")
    if not length:
        raise EgsflowError("the chunk has no frames")
    return Range(output, start, length, label)
