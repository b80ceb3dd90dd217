"""An epoch of a source, minibatch by minibatch."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

import numpy as np

from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.compute.read_ahead import read_ahead
from egsflow.errors import EgsflowError
from egsflow.minibatch.arguments import whole
from egsflow.minibatch.batch import Batch, Transform, transformed
from egsflow.minibatch.source import Source
from egsflow.minibatch.timeline import Step, Timeline
from egsflow.store import migration

logger = logging.getLogger("egsflow")
STATE_VERSION = 1
T = TypeVar("T")
Reading = Callable[[], Batch[np.ndarray]]


@dataclass(frozen=True)
class _State:
    """Nothing here depends on the batch size or the number of ranks."""

    version: int
    source: str
    seed: int
    epoch: int
    start_frame: int
    end_frame: int
    passes: int
    data_pass: int
    position: int


def _identity(total_frames: int, fingerprint: str) -> str:
    return f"{total_frames} frames {fingerprint}".strip()


def _at_its_start(state: _State) -> _State:
    return replace(state, data_pass=0, position=state.start_frame)


class Minibatches:
    """Iterating gives the batches of one epoch, from its start or from a loaded state.

    Give one of `batch_size` and `batch_frames`; both are per rank. The epoch is frames
    [epoch * epoch_frames, (epoch + 1) * epoch_frames) of the source's endless timeline, or
    [start_frame, end_frame), and holds the examples that start there.
    """

    def __init__(
        self,
        source: Source,
        batch_size: int | None = None,
        *,
        batch_frames: int | None = None,
        epoch: int = 0,
        epoch_frames: int | None = None,
        start_frame: int | None = None,
        end_frame: int | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        passes: int = 1,
        read_ahead: int = 2,
        drop_last: bool = False,
        threads: int = 1,
        transform: Transform | None = None,
    ) -> None:
        if (batch_size is None) == (batch_frames is None):
            raise EgsflowError("give exactly one of batch_size and batch_frames")
        if not hasattr(source, "blocks"):
            raise EgsflowError(f"{source!r} is not a source, such as ChunkSource(egs_dir)")
        self._source = source
        self._rank, self._world_size = whole("rank", rank, 0), whole("world_size", world_size, 1)
        if rank >= world_size:
            raise EgsflowError(f"rank ({rank}) must be below world_size ({world_size})")
        self._step_limits = [
            None if size is None else whole(name, size, 1) * self._world_size
            for name, size in (("batch_size", batch_size), ("batch_frames", batch_frames))
        ]
        self._read_ahead, self._threads = (
            whole("read_ahead", read_ahead, 0),
            whole("threads", threads, 1),
        )
        if drop_last and batch_size is None:
            raise EgsflowError("drop_last needs batch_size; with batch_frames no size is full")
        if not (transform is None or callable(transform)):
            raise EgsflowError(f"transform must be a function (batch, rng), not {transform!r}")
        self._least_size = (batch_size or 0) * self._world_size if drop_last else 0
        self._transform = transform
        if batch_size and (check := getattr(source, "_check_batch_size", None)):
            check(batch_size, self._world_size)

        total, epoch = (
            whole("the source's total_frames", source.total_frames, 1),
            whole("epoch", epoch, 0),
        )
        if start_frame is None and end_frame is None:
            span = total if epoch_frames is None else whole("epoch_frames", epoch_frames, 1)
            start, end = epoch * span, (epoch + 1) * span
        elif epoch_frames is not None:
            raise EgsflowError("give epoch_frames, or start_frame and end_frame, not both")
        else:
            start = whole("start_frame", start_frame or 0, 0)
            end = whole("end_frame", end_frame, start)
        identity = _identity(total, getattr(source, "fingerprint", ""))
        seed, passes = whole("seed", seed, 0), whole("passes", passes, 1)
        self._origin = self._state = _State(
            STATE_VERSION, identity, seed, epoch, start, end, passes, 0, start
        )
        if drop_last:
            self._first_position(Timeline(source, seed), self._origin)

    @property
    def epoch(self) -> int:
        return self._origin.epoch

    @property
    def frame_range(self) -> tuple[int, int]:
        return self._origin.start_frame, self._origin.end_frame

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of another epoch. A state loaded for this very epoch stays."""
        origin = self._origin
        if whole("epoch", epoch, 0) != origin.epoch:
            shift = (epoch - origin.epoch) * (origin.end_frame - origin.start_frame)
            start, end = (
                whole("start_frame", origin.start_frame + shift, 0),
                int(origin.end_frame + shift),
            )
            moved = replace(origin, epoch=int(epoch), start_frame=start, end_frame=end)
            self._origin = self._state = _at_its_start(moved)

    def state_dict(self) -> dict[str, Any]:
        """The state after the last batch that was delivered."""
        return asdict(self._state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over a state's epoch, seed and passes, and start where it stands."""
        if (
            not isinstance(state, Mapping)
            or state.get("version") != STATE_VERSION
            or state.keys() != asdict(self._state).keys()
        ):
            raise EgsflowError("this is not a state of Minibatches, or it is from a newer egsflow")
        numbers = {name: whole(name, state[name], 0) for name in state if name != "source"}
        if state["source"] != self._origin.source:
            numbers = self._from_earlier_release(state["source"], numbers)
        loaded = _State(source=self._origin.source, **numbers)
        if loaded.position < loaded.start_frame or loaded.data_pass >= loaded.passes:
            raise EgsflowError("the state's position or pass lies outside its epoch")
        self._origin = self._state = loaded

    def _from_earlier_release(self, identity: str, numbers: dict[str, int]) -> dict[str, int]:
        if earlier_identity := getattr(self._source, "earlier_identity", None):
            total, fingerprint = earlier_identity()
            if identity == _identity(total, fingerprint):
                return migration.moved_state(numbers, total, self._source.total_frames)
        raise EgsflowError(f"the state is of another source: {identity}, not {self._origin.source}")

    def __len__(self) -> int:
        """The batches that iterating gives. They are counted one by one, but not read."""
        return sum(1 for _ in self._steps(Timeline(self._source, self._origin.seed), self._origin))

    def __bool__(self) -> bool:
        return any(self._steps(Timeline(self._source, self._origin.seed), self._origin))

    def __iter__(self) -> Iterator[Batch[np.ndarray]]:
        self._state = self._origin
        for batch in every_nth_batch(self, 0, 1, lambda read: read()):
            self._state = _State(**batch.state)
            yield batch

    def _first_position(self, timeline: Timeline, origin: _State) -> int:
        if not self._least_size:
            return timeline.boundary_from(origin.start_frame)
        for _, step in self._steps(timeline, _at_its_start(origin)):
            return step.position
        raise EgsflowError(
            f"drop_last leaves no batch: epoch {origin.epoch} never has {self._least_size:,} "
            "examples in one archive or sweep; lower batch_size"
        )

    def _readings(self) -> Iterator[Reading]:
        origin = self._origin
        timeline = Timeline(self._source, origin.seed)
        first = self._first_position(timeline, origin)
        logger.info(
            "epoch %d: frames [%d, %d), first example at %d; rank %d of %d; %d passes",
            *(origin.epoch, *self.frame_range, first, self._rank, self._world_size, origin.passes),
        )
        for (data_pass, step), is_last in self._marking_the_last(self._steps(timeline, origin)):
            if data_pass and step.position == first:
                logger.info("epoch %d: pass %d of %d", origin.epoch, data_pass + 1, origin.passes)
            after = replace(origin, data_pass=data_pass, position=step.position + step.frames)
            yield partial(self._read, step, after, first, is_last)

    def _marking_the_last(self, steps: Iterator[T]) -> Iterator[tuple[T, bool]]:
        """Only where its position cannot tell: looking ahead may lay out the next sweep."""
        if not self._least_size:
            return ((step, False) for step in steps)
        return ((step, later is None) for step, later in pairwise(chain(steps, [None])) if step)

    def _steps(self, timeline: Timeline, origin: _State) -> Iterator[tuple[int, Step]]:
        for data_pass in range(origin.data_pass, origin.passes):
            start = origin.position if data_pass == origin.data_pass else origin.start_frame
            for step in timeline.steps(start, origin.end_frame, *self._step_limits):
                if step.size >= self._least_size:
                    yield data_pass, step

    def _read(self, step: Step, after: _State, first: int, is_last: bool) -> Batch[np.ndarray]:
        started = time.perf_counter()
        examples, count, is_own = step.read(self._rank, self._world_size)
        streams: dict[str, np.ndarray] = {**examples.features, **examples.labels}
        sizes = {len(examples.keys), *map(len, streams.values())}
        if sizes != {count} or not examples.features:
            raise EgsflowError(
                f"the source must return features for the {count} examples asked for"
            )
        features = next(iter(examples.features.values()))
        lengths = examples.lengths
        done = (min(after.position, after.end_frame) - first) / (after.end_frame - first)
        batch = Batch(
            features=features,
            labels=next(iter(examples.labels.values()), None),
            keys=examples.keys,
            streams=streams,
            lengths=np.full(count, features.shape[1]) if lengths is None else lengths,
            mask=np.full(count, is_own),
            sentence_ends=examples.sentence_ends,
            phone_boundaries=examples.phone_boundaries,
            transcripts=examples.transcripts,
            lattices=examples.lattices,
            position=step.position,
            frames_advanced=step.frames,
            data_pass=after.data_pass,
            is_first=step.position == first and after.data_pass == 0,
            progress=1.0 if is_last else (after.data_pass + done) / after.passes,
            read_seconds=time.perf_counter() - started,
            state=dict(vars(after)),
        )
        if self._transform is None:
            return batch
        random = SeededRandom(after.seed, Purpose.TRANSFORM, self._rank, step.position)
        return transformed(batch, self._transform, random.generator())


def every_nth_batch(
    batches: Minibatches, first: int, stride: int, run: Callable[[Reading], T]
) -> Iterator[T]:
    """A DataLoader worker's batches. The others are counted off, not read.

    `run` does each reading, in the reader's threads.
    """
    readings = (partial(run, read) for read in islice(batches._readings(), first, None, stride))
    threads = batches._threads
    return read_ahead(readings, batches._read_ahead + (threads if threads > 1 else 0), threads)


def steps_of_whole_epoch(batches: Minibatches) -> int:
    origin = _at_its_start(batches._origin)
    return sum(1 for _ in batches._steps(Timeline(batches._source, origin.seed), origin))
