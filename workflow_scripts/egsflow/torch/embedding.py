"""From a model and a test set to a table of embeddings."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from egsflow.compute.array_types import Floats
from egsflow.errors import EgsflowError, describe
from egsflow.features.front_end import FrontEnd
from egsflow.kaldi.io.specifiers import parse_wspecifier
from egsflow.kaldi.io.table_writer import TableWriter, make_record, open_tables
from egsflow.kaldi.io.token_readers import as_float32
from egsflow.kaldi.io.token_writers import object_writer
from egsflow.minibatch.arguments import require_type, whole
from egsflow.minibatch.sources.audio_opening import channel_for, existing_path, rate_for
from egsflow.minibatch.sources.mixing import ALONE, Folder, named_paths
from egsflow.minibatch.windows import AudioWindows, FeatureWindows, Window, Windowing
from egsflow.scoring.embeddings import as_rspecifier, is_specifier
from egsflow.scoring.outputs import require_free
from egsflow.torch.gathering import Collection, Embedded, from_all_ranks, from_this_rank
from egsflow.torch.iteration import process_group_ranks
from egsflow.torch.running import Runner
from egsflow.wording import as_text

Windows = AudioWindows | FeatureWindows
_RANK_MARK = "{rank}"
# Ranks exchange their results after this many tasks each, well within a process group's timeout.
_TASKS_IN_A_ROUND = 64


def embed(
    model: Callable[..., Any],
    data: Folder,
    output: str | None = None,
    *,
    features: FrontEnd | None = None,
    max_frames: int = 10_000,
    min_frames: int = 25,
    threads: int = 2,
    device: Any = None,
    rank: int | None = None,
    world_size: int | None = None,
    progress: bool = True,
    sample_rate: int | None = None,
    channel: int | None = None,
    speaker_level: int | None = None,
) -> dict[str, Floats] | None:
    """An embedding of every utterance, as Kaldi's vectors or as a dict, in the order of the ids.

    The model gets each utterance alone and unpadded, so no embedding depends on another utterance.
    It runs in evaluation mode, and gets its own mode back. The files appear only when all is done.
    In a process group, call it on every rank: they share the work, and rank 0 writes.

    Args:
        model: A module, one of its methods or a function. It takes a batch as in training, of
            shape (1, frames, dim) or (1, samples), and returns (1, dimensions).
        data: Any audio that `AudioSource` takes; or stored features, as a data directory with a
            feats.scp or as an rspecifier.
        output: A wspecifier, such as "ark,scp:x.ark,x.scp". Without one, a dict is returned.
        features: The `FrontEnd` of training. Without one, the model gets the stored features if
            there are any, and otherwise waveforms.
        max_frames: A longer utterance is cut into equal windows, whose embeddings are averaged.
        min_frames: A shorter utterance is repeated to this length.
        threads: How many read ahead of the model.
        device: Where the input goes; by default, where the model's parameters are.
        rank: With `world_size`, for processes without a process group. Each writes its own share,
            so `output` must hold "{rank}", which stands for the number.
        world_size: The number of those. 1 has this process do everything, even in a group.
        progress: Show a bar.
        sample_rate: As for `AudioSource`.
        channel: As for `AudioSource`.
        speaker_level: As for `AudioSource`. It decides the ids of a folder's files.

    Example:
        >>> fbank = egsflow.FrontEnd("fbank", num_mel_bins=40)
        >>> vectors = egsflow.torch.embed(lambda x: x.mean(1), "example/audio", features=fbank)
        >>> {vector.shape for vector in vectors.values()}
        {(40,)}
    """
    require_type("data", data, str | os.PathLike, "a path or an rspecifier")
    require_type("output", output, str | None, 'a wspecifier, such as "ark,scp:x.ark,x.scp"')
    require_type("features", features, FrontEnd | None, "a FrontEnd or None")
    shortest = whole("min_frames", min_frames, 1)
    frames = Windowing(shortest, whole("max_frames", max_frames, shortest))
    threads = whole("threads", threads, 1)
    runner = Runner(model, device)
    group = process_group_ranks() if rank is None and world_size is None else {}
    rank, world_size = _share(group.get("rank", rank), group.get("world_size", world_size))
    gather = from_all_ranks if group and world_size > 1 else from_this_rank
    writes = output is not None and (rank == 0 or not group)
    if output is not None and not group:
        output = _own_output(output, rank, world_size)

    try:
        windows = _open(data, features, frames, sample_rate, channel, speaker_level)
        with ExitStack() as stack:
            tables: list[TableWriter] = []
            own_output = output if writes else None
            gather(partial(_open_output, own_output, data, windows, stack, tables))
            collection = Collection()
            shows_bar = progress and (rank == 0 or not group)
            total = sum(windows.sizes if group else windows.sizes[rank::world_size])
            bar = tqdm(desc="egsflow: embedding", total=total, delay=2, disable=not shows_bar)
            with bar, runner.evaluating():
                for tasks in _rounds(len(windows.sizes), rank, world_size):
                    work = partial(_embed_all, runner, windows.read(tasks, threads))
                    for embedded in gather(work):
                        bar.update(len(embedded))
                        if writes or output is None:
                            collection.add(embedded)
            gather(partial(_finish, collection, tables, stack))
    except OSError as error:
        raise EgsflowError(describe(error)) from None
    if output is None:
        return {as_text(utterance): vector for utterance, vector in collection.in_order()}
    return None


def _share(rank: int | None, world_size: int | None) -> tuple[int, int]:
    size = 1 if world_size is None else whole("world_size", world_size, 1)
    if rank is None and size > 1:
        raise EgsflowError("world_size needs a rank")
    own = whole("rank", rank or 0, 0)
    if own >= size:
        raise EgsflowError(f"rank is {own}, so it needs a world_size above that")
    return own, size


def _own_output(output: str, rank: int, world_size: int) -> str:
    specifier = parse_wspecifier(output)
    names = [name for name in (specifier.archive, specifier.script) if name]
    if world_size > 1 and not all(_RANK_MARK in name for name in names):
        raise EgsflowError(
            f"each rank would replace the others' output; put {_RANK_MARK} in the names, as in "
            "ark,scp:x.{rank}.ark,x.{rank}.scp"
        )
    return output.replace(_RANK_MARK, str(rank))


def _rounds(num_tasks: int, rank: int, world_size: int) -> Iterator[range]:
    """Every rank has as many, though its last may be empty."""
    step = _TASKS_IN_A_ROUND * world_size
    for first in range(0, num_tasks, step):
        yield range(first + rank, min(first + step, num_tasks), world_size)


def _feature_table(data: Folder, features: FrontEnd | None) -> str | None:
    """The rspecifier, if `data` stands for stored features."""
    name = os.fsdecode(data)
    if os.path.basename(name) != "wav.scp" and is_specifier(as_rspecifier(name)):
        if features:
            raise EgsflowError(f"{name} is a table of features, which takes no front end")
        return as_rspecifier(name)
    script = Path(name).expanduser() / "feats.scp"
    return f"scp:{script}" if name and not features and script.exists() else None


def _open(
    data: Folder,
    features: FrontEnd | None,
    frames: Windowing,
    sample_rate: int | None,
    channel: int | None,
    speaker_level: int | None,
) -> Windows:
    if rspecifier := _feature_table(data, features):
        if (sample_rate, channel, speaker_level) != (None, None, None):
            raise EgsflowError(
                f"sample_rate, channel and speaker_level are for audio, but {data} has features; "
                "for its waveforms, name its wav.scp"
            )
        windows = FeatureWindows(rspecifier, frames)
        if not windows.sizes:
            raise EgsflowError(f"{rspecifier} holds no utterance")
        return windows
    path = existing_path(named_paths("data", data)[ALONE])
    level = None if speaker_level is None else whole("speaker_level", speaker_level, 1)
    rate = rate_for(sample_rate, features)
    return AudioWindows(path, features, frames, rate, channel_for(channel, features), level)


def _open_output(
    output: str | None, data: Folder, windows: Windows, stack: ExitStack, tables: list[TableWriter]
) -> None:
    """Before any work, so that a wrong name costs none. The writer goes into `tables`."""
    if output is None:
        return
    specifier = parse_wspecifier(output)
    names = [name for name in (specifier.archive, specifier.script) if name]
    table = _feature_table(data, None) if isinstance(windows, FeatureWindows) else None
    if specifier.archive:
        require_free(names, [table] if table else [], windows.files())
    writers, _ = stack.enter_context(open_tables([output]))
    tables += writers


def _embed_all(runner: Runner, windows: Iterator[Window]) -> Embedded:
    embedded = []
    for utterance, own in groupby(windows, attrgetter("utterance")):
        vectors = [runner.embedding_of(window.values) for window in own]
        if len({len(vector) for vector in vectors}) > 1:
            raise EgsflowError("the embeddings differ in dimension; the model must pool over time")
        mean = as_float32(np.mean(vectors, 0))
        if not np.isfinite(mean).all():
            raise EgsflowError(f"the model gave NaN or Inf for {as_text(utterance)}")
        embedded.append((utterance, mean))
    return embedded


def _finish(collection: Collection, tables: list[TableWriter], stack: ExitStack) -> None:
    """Closing the stack gives the files their names."""
    with stack.pop_all():
        for table in tables:
            for utterance, vector in collection.in_order():
                writer = object_writer(table.text)
                writer.vector(vector)
                table.write([make_record(utterance, writer.value())])
