"""Minibatches for PyTorch. This module needs the `torch` extra."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from egsflow.errors import EgsflowError
from egsflow.minibatch.batch import Batch
from egsflow.minibatch.iterator import Minibatches, every_nth_batch
from egsflow.minibatch.source import Source

__all__ = ["MinibatchDataset"]

_ARRAY_FIELDS = ("features", "labels", "lengths", "mask", "sentence_ends", "phone_boundaries")


class _TensorBatch(Batch[torch.Tensor]):
    def to(self, device: Any, non_blocking: bool = False) -> "_TensorBatch":
        return _converted(self, lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "_TensorBatch":
        """DataLoader(pin_memory=True) calls this."""
        return _converted(self, torch.Tensor.pin_memory)


def _converted(batch: Batch[Any], convert: Callable[[Any], torch.Tensor]) -> _TensorBatch:
    # `features` and `labels` are streams too. Converting each once sends it between processes once.
    arrays = [*batch.streams.values(), *(getattr(batch, name) for name in _ARRAY_FIELDS)]
    distinct = {id(array): array for array in arrays if array is not None}
    tensors = {identity: convert(array) for identity, array in distinct.items()}
    fields: dict[str, Any] = dict(vars(batch))
    fields.update((name, tensors.get(id(fields[name]))) for name in _ARRAY_FIELDS)
    fields["streams"] = {name: tensors[id(array)] for name, array in batch.streams.items()}
    return _TensorBatch(**fields)


class MinibatchDataset(IterableDataset):
    """`Minibatches` with tensors, for `DataLoader(dataset, batch_size=None, num_workers=...)`.

    It takes the same arguments. `rank` and `world_size` default to the process group's. The
    batches and their order are the same for any number of workers.
    """

    def __init__(self, source: Source, batch_size: int | None = None, **options: Any) -> None:
        options = _process_group() | options
        self._has_rank = "rank" in options
        self._batches = Minibatches(source, batch_size, **options)
        # Shared, so that a new epoch or state reaches persistent workers too.
        self._numbers = torch.tensor(list(self._own_numbers().values())).share_memory_()

    def _own_numbers(self) -> dict[str, int]:
        return {
            name: each for name, each in self._batches.state_dict().items() if isinstance(each, int)
        }

    def _share(self) -> None:
        self._numbers.copy_(torch.tensor(list(self._own_numbers().values())))

    def set_epoch(self, epoch: int) -> None:
        self._batches.set_epoch(epoch)
        self._share()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from the `state` of the last batch that was trained on."""
        self._batches.load_state_dict(state)
        self._share()

    def __len__(self) -> int:
        return len(self._batches)

    def __bool__(self) -> bool:
        return bool(self._batches)

    def __iter__(self) -> Iterator[Batch[torch.Tensor]]:
        if not self._has_rank and _process_group().get("world_size", 1) > 1:
            raise EgsflowError(
                "make the dataset after init_process_group, or give it rank and world_size"
            )
        shared = dict(zip(self._own_numbers(), self._numbers.tolist(), strict=True))
        self._batches.load_state_dict(self._batches.state_dict() | shared)
        worker = get_worker_info()
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        for batch in every_nth_batch(self._batches, first, stride):
            yield _converted(batch, torch.as_tensor)


def _process_group() -> dict[str, int]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return {}
    return {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}
