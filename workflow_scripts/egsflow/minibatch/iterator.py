"""An epoch of a source, minibatch by minibatch."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from egsflow.errors import EgsflowError
from egsflow.minibatch.batch import Batch
from egsflow.minibatch.source import Source
from egsflow.minibatch.timeline import Step, Timeline
from egsflow.read_ahead import read_ahead

logger = logging.getLogger("egsflow")
STATE_VERSION = 1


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


def _whole(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise EgsflowError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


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
    ) -> None:
        if (batch_size is None) == (batch_frames is None):
            raise EgsflowError("give exactly one of batch_size and batch_frames")
        if not hasattr(source, "blocks"):
            raise EgsflowError(f"{source!r} is not a source, such as ChunkSource(egs_dir)")
        self._source = source
        self._rank, self._world_size = _whole("rank", rank, 0), _whole("world_size", world_size, 1)
        if rank >= world_size:
            raise EgsflowError(f"rank ({rank}) must be below world_size ({world_size})")
        self._step_limits = [
            None if size is None else _whole(name, size, 1) * self._world_size
            for name, size in (("batch_size", batch_size), ("batch_frames", batch_frames))
        ]
        self._read_ahead = _whole("read_ahead", read_ahead, 0)

        total, epoch = (
            _whole("the source's total_frames", source.total_frames, 1),
            _whole("epoch", epoch, 0),
        )
        if start_frame is None and end_frame is None:
            span = total if epoch_frames is None else _whole("epoch_frames", epoch_frames, 1)
            start, end = epoch * span, (epoch + 1) * span
        elif epoch_frames is not None:
            raise EgsflowError("give epoch_frames, or start_frame and end_frame, not both")
        else:
            start = _whole("start_frame", start_frame or 0, 0)
            end = _whole("end_frame", end_frame, start)
        identity = f"{total} frames {getattr(source, 'fingerprint', '')}".strip()
        seed, passes = _whole("seed", seed, 0), _whole("passes", passes, 1)
        self._origin = self._state = _State(
            STATE_VERSION, identity, seed, epoch, start, end, passes, 0, start
        )

    @property
    def epoch(self) -> int:
        return self._origin.epoch

    @property
    def frame_range(self) -> tuple[int, int]:
        return self._origin.start_frame, self._origin.end_frame

    def set_epoch(self, epoch: int) -> None:
        """Move to the start of another epoch. A state loaded for this very epoch stays."""
        origin = self._origin
        if _whole("epoch", epoch, 0) != origin.epoch:
            shift = (epoch - origin.epoch) * (origin.end_frame - origin.start_frame)
            start, end = (
                _whole("start_frame", origin.start_frame + shift, 0),
                int(origin.end_frame + shift),
            )
            moved = replace(origin, epoch=int(epoch), start_frame=start, end_frame=end)
            self._origin = self._state = replace(moved, data_pass=0, position=start)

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
        if state["source"] != self._origin.source:
            raise EgsflowError(
                f"the state is of another source: {state['source']}, not {self._origin.source}"
            )
        numbers = {name: _whole(name, state[name], 0) for name in state if name != "source"}
        loaded = _State(source=state["source"], **numbers)
        if loaded.position < loaded.start_frame or loaded.data_pass >= loaded.passes:
            raise EgsflowError("the state's position or pass lies outside its epoch")
        self._origin = self._state = loaded

    def __len__(self) -> int:
        """The batches that iterating gives. They are counted one by one, but not read."""
        return sum(1 for _ in self._steps(Timeline(self._source, self._origin.seed), self._origin))

    def __bool__(self) -> bool:
        return any(self._steps(Timeline(self._source, self._origin.seed), self._origin))

    def __iter__(self) -> Iterator[Batch[np.ndarray]]:
        self._state = self._origin
        for batch in every_nth_batch(self, 0, 1):
            self._state = _State(**batch.state)
            yield batch

    def _readings(self) -> Iterator[Callable[[], Batch[np.ndarray]]]:
        origin = self._origin
        timeline = Timeline(self._source, origin.seed)
        first = timeline.boundary_from(origin.start_frame)
        logger.info(
            "epoch %d: frames [%d, %d), first example at %d; rank %d of %d; %d passes",
            *(origin.epoch, *self.frame_range, first, self._rank, self._world_size, origin.passes),
        )
        for data_pass, step in self._steps(timeline, origin):
            if data_pass and step.position == first:
                logger.info("epoch %d: pass %d of %d", origin.epoch, data_pass + 1, origin.passes)
            after = replace(origin, data_pass=data_pass, position=step.position + step.frames)
            yield partial(self._read, step, after, first)

    def _steps(self, timeline: Timeline, origin: _State) -> Iterator[tuple[int, Step]]:
        for data_pass in range(origin.data_pass, origin.passes):
            start = origin.position if data_pass == origin.data_pass else origin.start_frame
            for step in timeline.steps(start, origin.end_frame, *self._step_limits):
                yield data_pass, step

    def _read(self, step: Step, after: _State, first: int) -> Batch[np.ndarray]:
        started = time.perf_counter()
        share = step.share(self._rank, self._world_size)
        indexes = share if len(share) else np.array([step.indexes[self._rank % len(step.indexes)]])
        examples = step.block.read(indexes)
        streams: dict[str, np.ndarray] = {**examples.features, **examples.labels}
        sizes = {len(examples.keys), *map(len, streams.values())}
        if sizes != {len(indexes)} or not examples.features:
            raise EgsflowError(
                f"the source must return features for the {len(indexes)} examples asked for"
            )
        features = next(iter(examples.features.values()))
        lengths = examples.lengths
        done = (min(after.position, after.end_frame) - first) / (after.end_frame - first)
        return Batch(
            features=features,
            labels=next(iter(examples.labels.values()), None),
            keys=examples.keys,
            streams=streams,
            lengths=np.full(len(indexes), features.shape[1]) if lengths is None else lengths,
            mask=np.full(len(indexes), len(share) > 0),
            sentence_ends=examples.sentence_ends,
            phone_boundaries=examples.phone_boundaries,
            transcripts=examples.transcripts,
            lattices=examples.lattices,
            position=step.position,
            frames_advanced=step.frames,
            data_pass=after.data_pass,
            is_first=step.position == first and after.data_pass == 0,
            progress=(after.data_pass + done) / after.passes,
            read_seconds=time.perf_counter() - started,
            state=dict(vars(after)),
        )


def every_nth_batch(batches: Minibatches, first: int, stride: int) -> Iterator[Batch[np.ndarray]]:
    """A DataLoader worker's batches. The others are counted off, not read."""
    return read_ahead(islice(batches._readings(), first, None, stride), batches._read_ahead)
