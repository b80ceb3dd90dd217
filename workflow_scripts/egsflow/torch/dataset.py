"""The dataset, and how its epoch and state reach workers, torchdata and Lightning."""

import logging
from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from functools import partial
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from egsflow.errors import EgsflowError
from egsflow.minibatch.arguments import whole
from egsflow.minibatch.iterator import Minibatches, every_nth_batch, steps_of_whole_epoch
from egsflow.minibatch.source import Source
from egsflow.torch.shared import SharedState
from egsflow.torch.tensors import TensorBatch, read_pinned, read_tensors

logger = logging.getLogger("egsflow")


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
        self._shared = SharedState(self._latest)
        self._pins = pin_memory and torch.cuda.is_available()
        if pin_memory and not self._pins:
            logger.warning("pin_memory has no effect without a GPU")

    @property
    def sampler(self) -> "MinibatchDataset":
        """Lightning calls `sampler.set_epoch` on whatever it iterates over."""
        return self

    def __copy__(self) -> "MinibatchDataset":
        twin: MinibatchDataset = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        twin._batches, twin._shared = copy(self._batches), deepcopy(self._shared)
        return twin

    def _publish(self) -> None:
        self._latest = self._batches.state_dict()
        self._shared.publish(self._latest)

    def _follow(self, restored_workers: int) -> None:
        """Take over the origin that any process has set, or that torchdata has restored.

        After an epoch's last batch, a restored one is in the next epoch, unless the user has set
        that very epoch: Lightning cannot set any before the workers start.
        """
        shared, batches = self._shared, self._batches
        origin = shared.furthest(restored_workers)[1] if restored_workers else shared.origin()
        batches.load_state_dict(batches.state_dict() | origin)
        if (
            restored_workers
            and (chosen := int(shared.chosen_epoch)) != batches.epoch
            and not batches
        ):
            batches.set_epoch(max(chosen, batches.epoch + 1))

    def set_epoch(self, epoch: int) -> None:
        self._shared.chosen_epoch.fill_(whole("epoch", epoch, 0))
        self._follow(int(self._shared.restored_workers))
        self._batches.set_epoch(epoch)
        self._publish()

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
        self._publish()

    def __len__(self) -> int:
        """The steps of the whole epoch, wherever a state stands: trainers ask only once."""
        return steps_of_whole_epoch(self._batches)

    def __bool__(self) -> bool:
        return bool(self._batches)

    def __iter__(self) -> Iterator[TensorBatch]:
        return _Iteration(self)


class _Iteration(Iterator[TensorBatch]):
    """Starts at its first batch, since Lightning sets the epoch after it has asked for this."""

    def __init__(self, dataset: MinibatchDataset) -> None:
        self._dataset, self._shared, self._worker = dataset, dataset._shared, get_worker_info()
        self._id: int = self._worker.id if self._worker else 0
        self._stride: int = self._worker.num_workers if self._worker else 1
        self._is_restored = False
        self._has_started_untold = bool(self._worker) and int(self._shared.chosen_epoch) < 0
        self._batches: Iterator[TensorBatch] | None = None

    def state_dict(self) -> dict[str, int]:
        """torchdata stores this beside the dataset's state, for each worker."""
        if not self._batches and not self._is_restored:
            self._dataset._follow(int(self._shared.restored_workers))
            self._dataset._latest = self._dataset._batches.state_dict()
        return {"version": 1}

    def load_state_dict(self, _: Mapping[str, int]) -> None:
        """The dataset has its state already. torchdata reads only when all workers have theirs."""
        self._shared.restore(self._id, self._stride, self._dataset._latest)
        self._is_restored = True

    def _start(self) -> Iterator[TensorBatch]:
        dataset, shared, first = self._dataset, self._shared, self._id
        if not dataset._has_rank and _process_group().get("world_size", 1) > 1:
            raise EgsflowError(
                "make the dataset after init_process_group, or give it rank and world_size"
            )
        dataset._follow(self._stride if self._is_restored else int(shared.restored_workers))
        if self._is_restored:  # torchdata goes on with the worker whose turn it was.
            first = (self._id - shared.furthest(self._stride)[0] - 1) % self._stride
        if not self._id and shared.has_ended and shared.chosen_epoch < 0:
            logger.warning(
                "the dataset repeats the batches of its last run; call set_epoch before each "
                "epoch, or set_epoch(0) once if that is intended"
            )
        shared.has_workers.fill_(bool(self._worker))
        run = read_tensors
        if dataset._pins and not self._worker:
            run = partial(read_pinned, torch.cuda.current_device())
        return every_nth_batch(copy(dataset._batches), first, self._stride, run)

    def __next__(self) -> TensorBatch:
        self._batches = self._batches or self._start()
        batch = next(self._batches)
        chosen = int(self._shared.chosen_epoch) if self._has_started_untold else -1
        if chosen not in (-1, batch.state["epoch"]):
            raise EgsflowError(
                f"set_epoch({chosen}) came after the workers had started on epoch "
                f"{batch.state['epoch']}; under Lightning, give it the dataset itself, with threads"
            )
        if batch.progress == 1:
            self._shared.has_ended.fill_(1)
        self._dataset._latest = dict(batch.state)
        return batch


def _process_group() -> dict[str, int]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return {}
    return {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}
