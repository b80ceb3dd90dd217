"""Bringing the ranks' embeddings together, in the order of their ids."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from egsflow.compute.array_types import Floats
from egsflow.compute.spool import Spool
from egsflow.errors import EgsflowError
from egsflow.wording import as_text

Embedded = list[tuple[bytes, Floats]]


class Collection:
    """Past 16 MB, the vectors wait in TMPDIR."""

    def __init__(self) -> None:
        self._ids: list[bytes] = []
        self._vectors = Spool()
        self._dim = 0

    def add(self, embedded: Embedded) -> None:
        for utterance, vector in embedded:
            if self._ids and len(vector) != self._dim:
                raise EgsflowError(
                    f"the embedding of {as_text(utterance)} has {len(vector)} dimensions, and "
                    f"others {self._dim}; the model must pool over time"
                )
            self._dim = len(vector)
            self._ids.append(utterance)
        self._vectors.append(np.array([vector for _, vector in embedded]))

    def in_order(self) -> Iterator[tuple[bytes, Floats]]:
        for row in sorted(range(len(self._ids)), key=self._ids.__getitem__):
            yield self._ids[row], self._vectors[row : row + 1][0]


def from_all_ranks(work: Callable[[], Any]) -> list[Any]:
    """Each rank's result. If one fails, all raise an error, so that none waits for ever."""
    failure = None
    result = None
    try:
        result = work()
    except Exception as error:
        failure = error
    outcomes: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(outcomes, (result, failure and f"{failure}"))
    if failure:
        raise failure
    for rank, (_, message) in enumerate(outcomes):
        if message is not None:
            raise EgsflowError(f"on rank {rank}: {message}")
    return [each for each, _ in outcomes]


def from_this_rank(work: Callable[[], Any]) -> list[Any]:
    return [work()]
