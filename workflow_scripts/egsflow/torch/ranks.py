"""The processes that share a job, of which none may wait for one that has failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from egsflow.arguments import whole
from egsflow.errors import EgsflowError
from egsflow.torch.iteration import process_group_ranks

T = TypeVar("T")
# Ranks exchange their results after this many tasks each, well within a process group's timeout.
_TASKS_IN_A_ROUND = 64


@dataclass(frozen=True)
class Ranks:
    own: int
    count: int
    are_a_group: bool
    """Otherwise they are separate jobs, which exchange nothing."""

    @staticmethod
    def of(rank: int | None, world_size: int | None) -> "Ranks":
        """Without either, they are those of the process group, if there is one."""
        if rank is None and world_size is None and (group := process_group_ranks()):
            return Ranks(group["rank"], group["world_size"], are_a_group=group["world_size"] > 1)
        count = 1 if world_size is None else whole("world_size", world_size, 1)
        if rank is None and count > 1:
            raise EgsflowError("world_size needs a rank")
        own = whole("rank", rank or 0, 0)
        if own >= count:
            raise EgsflowError(f"rank is {own}, so it needs a world_size above that")
        return Ranks(own, count, are_a_group=False)

    @property
    def leads(self) -> bool:
        """Whether this process writes, and shows the progress."""
        return self.own == 0 or not self.are_a_group

    def rounds(self, num_tasks: int) -> Iterator[range]:
        """This rank's tasks. Every rank has as many rounds, though its last may be empty."""
        step = _TASKS_IN_A_ROUND * self.count
        for first in range(0, num_tasks, step):
            yield range(first + self.own, min(first + step, num_tasks), self.count)

    def gather(self, value: T) -> list[T]:
        """The value of each rank in the group."""
        if not self.are_a_group:
            return [value]
        values: list[Any] = [None] * self.count
        # Lightning validates in inference mode, whose tensors Gloo's threads may not write to.
        with torch.inference_mode(False):
            torch.distributed.all_gather_object(values, value)
        return values

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails on one rank, it raises an error on all."""
        try:
            yield
        except Exception as error:
            self.gather(str(error))
            raise
        for rank, message in enumerate(self.gather(None)):
            if message is not None:
                raise EgsflowError(f"on rank {rank}: {message}")
