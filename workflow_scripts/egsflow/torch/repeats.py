"""Noticing a second pass over an epoch, which would train on the very same batches again."""

import logging

from egsflow.errors import EgsflowError
from egsflow.torch.shared_state import NO_EPOCH, NO_WORKER, SharedState

logger = logging.getLogger("egsflow")

# `next(iter(dataset))` at every step of a loop would train on one batch for ever.
_MOST_PEEKS = 10
# A DataLoader asks each worker for `prefetch_factor` batches, which the worker cannot know.
_LONGEST_PEEK_OF_A_WORKER = 20


class RepeatGuard:
    """Watches the runs through a dataset until `set_epoch` is called. A loaded state starts anew.

    A run is a peek if it takes one batch, and a pass if it takes more or finds the epoch's end.
    """

    def __init__(self, is_validation: bool, has_epoch_argument: bool) -> None:
        self._is_validation = is_validation
        self._has_epoch_argument = has_epoch_argument

    def check_start(self, shared: SharedState, worker: int, workers: int) -> None:
        if self._is_validation or shared.chosen_epoch != NO_EPOCH:
            return
        if not _is_repeat(shared, worker, workers):
            return
        advice = (
            "call dataset.set_epoch(epoch) before each epoch (Lightning does, if it is given the "
            "dataset without a DataLoader), or set_epoch(0) once if you want the same batches"
        )
        if not self._has_epoch_argument:
            raise EgsflowError(f"the dataset would repeat the batches of its last pass; {advice}")
        logger.warning(f"the dataset repeats the batches of the epoch it was made with; {advice}")


def _is_repeat(shared: SharedState, worker: int, workers: int) -> bool:
    if worker == 0:
        shared.runs.add_(1)
    witness = int(shared.pass_witness)
    if witness == NO_WORKER:
        return worker == 0 and int(shared.runs) > _MOST_PEEKS + 1
    # Any other worker may be starting late, on the very pass that the witness has seen.
    return worker == witness % workers


def longest_peek(is_worker: bool) -> int:
    """The most batches that one process gives when the caller looks at the first."""
    return _LONGEST_PEEK_OF_A_WORKER if is_worker else 1


def note_pass(shared: SharedState, worker: int) -> None:
    if shared.pass_witness == NO_WORKER:
        shared.pass_witness.fill_(worker)
