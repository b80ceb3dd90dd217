"""One endless line of frames: a source's sweeps, end to end."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from egsflow.errors import EgsflowError
from egsflow.minibatch.source import Block, DrawnBlock, Examples, Indexes, Source


class _Ruler:
    """Between the examples of a block and its frames."""

    def __init__(self, block: Block) -> None:
        self.block = block
        lengths = np.asarray(block.lengths)
        self.count = len(lengths)
        distinct = lengths[:1] if lengths.strides == (0,) else lengths
        if not self.count or lengths.dtype.kind not in "iu" or distinct.min() < 1:
            raise EgsflowError("a block needs examples, each with a whole length of 1 or more")
        self.common_length = int(lengths[0]) if distinct.min() == distinct.max() else 0
        self._starts = (
            None if self.common_length else np.cumsum(np.append(0, lengths), dtype=np.int64)
        )

    def start_of(self, index: int) -> int:
        return index * self.common_length if self._starts is None else int(self._starts[index])

    def first_from(self, frame: int) -> int:
        """The first example that starts at or after a frame; `count` if there is none."""
        frame = min(frame, self.start_of(self.count))
        if self._starts is None:
            return -(-frame // self.common_length)
        return int(np.searchsorted(self._starts, frame))

    def ending_by(self, frame: int) -> int:
        """How many examples end at or before a frame."""
        index = self.first_from(frame)
        return index - (self.start_of(index) > frame)


def _group_size(block: Block) -> int:
    return block.group_size if isinstance(block, DrawnBlock) else 1


@dataclass(frozen=True)
class Step:
    """The examples that all ranks together take at once."""

    block: Block
    indexes: range
    position: int
    frames: int

    @property
    def size(self) -> int:
        return len(self.indexes) * _group_size(self.block)

    def read(self, rank: int, world_size: int) -> tuple[Examples, int, bool]:
        """A rank's examples, how many they should be, and whether they are its own."""
        share = self._share(rank, world_size)
        indexes = share if len(share) else np.array([self.indexes[rank % len(self.indexes)]])
        if isinstance(self.block, DrawnBlock):
            examples = self.block.read_share(self.indexes, indexes)
        else:
            examples = self.block.read(indexes)
        return examples, len(indexes) * _group_size(self.block), len(share) > 0

    def _share(self, rank: int, world_size: int) -> Indexes:
        indexes = np.arange(self.indexes.start, self.indexes.stop)
        if world_size == 1 or isinstance(self.block, DrawnBlock):
            return np.array_split(indexes, world_size)[rank]
        lengths = np.asarray(self.block.lengths)[indexes]
        if lengths.min() == lengths.max():
            return indexes[rank::world_size]
        # Longest first, each to the rank with the fewest frames.
        loads, own = [(0, each) for each in range(world_size)], []
        for index in np.argsort(-lengths.astype(np.int64), kind="stable").tolist():
            load, taker = loads[0]
            heapq.heapreplace(loads, (load + int(lengths[index]), taker))
            own += [index] if taker == rank else []
        return indexes[sorted(own)]


class Timeline:
    def __init__(self, source: Source, seed: int) -> None:
        self._source, self._seed = source, seed
        self._sweep = -1
        self._rulers: list[_Ruler] = []
        self._starts: list[int] = []

    def _ruler_at(self, position: int) -> tuple[_Ruler, int]:
        """The block that holds a frame, and the frame at which it starts."""
        total = int(self._source.total_frames)
        sweep, within = divmod(position, total)
        if sweep != self._sweep:
            self._rulers = list(map(_Ruler, self._source.blocks(self._seed, sweep)))
            self._starts = [0, *accumulate(ruler.start_of(ruler.count) for ruler in self._rulers)]
            if self._starts[-1] != total:
                raise EgsflowError(
                    f"the source's blocks hold {self._starts[-1]:,} frames, "
                    f"but its total_frames is {total:,}"
                )
            self._sweep = sweep
        index = bisect_right(self._starts, within) - 1
        return self._rulers[index], sweep * total + self._starts[index]

    def boundary_from(self, position: int) -> int:
        ruler, base = self._ruler_at(position)
        return base + ruler.start_of(ruler.first_from(position - base))

    def steps(
        self, start: int, end: int, examples: int | None, frames: int | None
    ) -> Iterator[Step]:
        """All examples that start in [start, end), up to that many examples or frames at a time."""
        position = self.boundary_from(start)
        while position < end:
            ruler, base = self._ruler_at(position)
            first = ruler.first_from(position - base)
            if examples:
                stop = first + examples // _group_size(ruler.block)
            elif isinstance(block := ruler.block, DrawnBlock):
                stop = first + (frames or 0) // (block.group_size * block.length_at(first))
            else:
                stop = ruler.ending_by(position - base + (frames or 0))
            stop = min(max(stop, first + 1), ruler.first_from(end - base))
            advance = base + ruler.start_of(stop) - position
            yield Step(ruler.block, range(first, stop), position, advance)
            position += advance
