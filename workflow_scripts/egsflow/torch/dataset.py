"""The dataset, and how its epoch and state reach workers, torchdata and Lightning."""

import logging
from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from egsflow.errors import EgsflowError
from egsflow.minibatch.iterator import Minibatches, every_nth_batch, steps_of_whole_epoch
from egsflow.minibatch.source import Source
from egsflow.torch.tensors import TensorBatch, read_pinned, read_tensors

logger = logging.getLogger("egsflow")
_MOST_WORKERS = 1024


def _numbers(count: int) -> torch.Tensor:
    return torch.zeros(count, dtype=torch.int64, device="cpu").share_memory_()


class _Shared:
    """What a dataset and its workers tell each other, persistent ones too."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._names = [name for name, value in state.items() if isinstance(value, int)]
        self._origin, self.has_workers = _numbers(len(self._names)), _numbers(1)
        self.chosen_epoch = _numbers(1).fill_(-1)
        self.ended = _numbers(_MOST_WORKERS)
        """For each worker, whether the state that torchdata gave it is at an epoch's end."""
        self.publish(state)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        """A copy's tensors are in plain memory, and a spawned worker's are shared already."""
        vars(self).update(fields)
        for tensor in filter(torch.is_tensor, fields.values()):
            tensor.share_memory_()

    def publish(self, state: Mapping[str, Any]) -> None:
        self._origin.numpy()[:] = [state[name] for name in self._names]
        self.has_workers[0] = 0

    def origin(self) -> dict[str, int]:
        return dict(zip(self._names, self._origin.tolist(), strict=True))


class MinibatchDataset(IterableDataset):
    """`Minibatches` with tensors. Iterate over it, or over `DataLoader(it, batch_size=None)`.

    It takes the same arguments, and `pin_memory`. `rank` and `world_size` default to the process
    group's. The batches and their order are the same for any number of workers.
    """

    batch_sampler = None
    """Lightning expects this beside `sampler`."""

    def __init__(
        self,
        source: Source,
        batch_size: int | None = None,
        *,
        pin_memory: bool = False,
        **options: Any,
    ) -> None:
        options = _process_group() | options
        self._has_rank = "rank" in options
        self._batches = Minibatches(source, batch_size, **options)
        self._latest = self._batches.state_dict()
        self._shared, self._has_own_origin = _Shared(self._latest), False
        self._pins = pin_memory and torch.cuda.is_available()
        if pin_memory and not self._pins:
            logger.warning("pin_memory has no effect without a GPU")

    @property
    def sampler(self) -> "MinibatchDataset":
        """Lightning calls `sampler.set_epoch` on whatever it iterates over."""
        return self

    def _moved(self) -> None:
        self._latest = self._batches.state_dict()
        self._has_own_origin = get_worker_info() is not None
        if not self._has_own_origin:
            self._shared.publish(self._latest)

    def set_epoch(self, epoch: int) -> None:
        self._batches.set_epoch(epoch)
        self._shared.chosen_epoch[0] = int(epoch)
        self._moved()

    def state_dict(self) -> dict[str, Any]:
        """The state after the last batch that was delivered."""
        if self._shared.has_workers and not get_worker_info():
            raise EgsflowError(
                "the dataset cannot know which of its workers' batches were used; "
                "save batch.state, or use torchdata's StatefulDataLoader"
            )
        return dict(self._latest)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from `state_dict()`, or the `state` of the last batch that was trained on."""
        self._batches.load_state_dict(state)
        self._moved()

    def __len__(self) -> int:
        """The steps of the whole epoch, wherever a state stands: trainers ask only once."""
        return steps_of_whole_epoch(self._batches)

    def __bool__(self) -> bool:
        return bool(self._batches)

    def __iter__(self) -> Iterator[TensorBatch]:
        has_own_origin, self._has_own_origin = self._has_own_origin, False
        if get_worker_info() and not has_own_origin:
            self._follow_shared()  # torchdata asks for the state before the first batch too.
        return _Iteration(self, has_own_origin)

    def _follow_shared(self) -> None:
        self._latest = self._latest | self._shared.origin()
        self._batches.load_state_dict(self._latest)


class _Iteration(Iterator[TensorBatch]):
    """Starts at its first batch, since Lightning sets the epoch after it has asked for this.

    torchdata stores the state of each worker's iteration, and resumes the workers in turn. After
    an epoch's last batch it goes on with the next epoch, unless the user has set that very one:
    Lightning cannot set any before the workers start.
    """

    def __init__(self, dataset: MinibatchDataset, has_own_origin: bool) -> None:
        self._dataset, self._worker = dataset, get_worker_info()
        self._has_own_origin, self._is_restored = has_own_origin, False
        self._id: int = self._worker.id if self._worker else 0
        self._stride: int = self._worker.num_workers if self._worker else 1
        self._others_first = self._id
        """The batches of other workers between the dataset's state and this one's next."""
        self._batches: Iterator[TensorBatch] | None = None
        self._has_started_untold = bool(self._worker) and int(dataset._shared.chosen_epoch) < 0

    def state_dict(self) -> dict[str, int]:
        return {"version": 1, "others_first": self._others_first}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """The dataset has its state already. torchdata reads only when all workers have theirs."""
        dataset, shared = self._dataset, self._dataset._shared
        self._others_first, self._is_restored = state["others_first"], True
        shared.ended[self._id] = has_ended = not dataset
        if has_ended and (following := self._following_epoch()):
            # For all to see, since torchdata may start over with new workers.
            shared.publish(following.state_dict())

    def _following_epoch(self) -> Minibatches | None:
        batches, chosen = copy(self._dataset._batches), int(self._dataset._shared.chosen_epoch)
        if chosen == batches.epoch:
            return None
        batches.set_epoch(max(chosen, batches.epoch + 1))
        return batches

    def _start(self) -> Iterator[TensorBatch]:
        dataset, shared = self._dataset, self._dataset._shared
        if not dataset._has_rank and _process_group().get("world_size", 1) > 1:
            raise EgsflowError(
                "make the dataset after init_process_group, or give it rank and world_size"
            )
        ended = shared.ended[: self._stride].nonzero().ravel().tolist() * self._is_restored
        if not self._has_own_origin:
            dataset._follow_shared()
        elif ended and (following := self._following_epoch()):
            dataset._batches, dataset._latest = following, following.state_dict()
            self._others_first = (self._id - ended[-1] - 1) % self._stride
        shared.has_workers[0], run = bool(self._worker), read_tensors
        if dataset._pins and not self._worker:
            run = partial(read_pinned, torch.cuda.current_device())
        return every_nth_batch(copy(dataset._batches), self._others_first, self._stride, run)

    def __next__(self) -> TensorBatch:
        self._batches = self._batches or self._start()
        batch = next(self._batches)
        chosen = int(self._dataset._shared.chosen_epoch) if self._has_started_untold else -1
        if chosen not in (-1, batch.state["epoch"]):
            raise EgsflowError(
                f"set_epoch({chosen}) came after the workers had started on epoch "
                f"{batch.state['epoch']}; under Lightning, give it the dataset itself, with threads"
            )
        self._dataset._latest, self._others_first = dict(batch.state), self._stride - 1
        return batch


def _process_group() -> dict[str, int]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return {}
    return {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}
