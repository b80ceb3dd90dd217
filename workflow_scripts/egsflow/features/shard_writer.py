"""The compute_shard step: a shard's ark and its index."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import zip_longest
from pathlib import Path

from egsflow.audio.decode import prefetch
from egsflow.audio.listing import Entry
from egsflow.compute.read_ahead import read_ahead
from egsflow.features.extract import AudioExtractor, prepare
from egsflow.features.index import Note, Skipped, Written
from egsflow.features.plan import FeaturePlan
from egsflow.features.results import Results
from egsflow.features.shards import Shard, by_recording
from egsflow.features.stored import StoredFeatures
from egsflow.store.bundles import load_rows, save_rows
from egsflow.store.files import WriteBehind, atomic_write

_RECORDINGS_AHEAD = 8


def _prefetching(recordings: list[list[Entry]], launch_dir: str) -> Iterator[list[Entry]]:
    for entries, later in zip_longest(recordings, recordings[_RECORDINGS_AHEAD:]):
        if later:
            prefetch(later[0].source, launch_dir)
        yield entries


def compute_shard(plan: FeaturePlan, shard: Shard, data_dir: Path, threads: int) -> None:
    compute: Callable[[list[Entry]], Results] = (
        AudioExtractor(plan, plan.options, data_dir).extract
        if plan.options
        else partial(prepare, plan, StoredFeatures(plan.launch_dir))
    )
    recordings = list(by_recording(load_rows(data_dir / shard.entries, "entries", Entry)))
    work = (partial(compute, entries) for entries in _prefetching(recordings, plan.launch_dir))
    written: list[Written] = []
    skipped: list[Skipped] = []
    counts, write_behind, has_vad = Counter[str](), WriteBehind(), not plan.settings.remove_silence
    with (
        atomic_write(data_dir / shard.ark) as ark,
        atomic_write(data_dir / shard.vad_ark) if has_vad else nullcontext() as vad,
    ):
        for results in read_ahead(work, 2 * threads if threads > 1 else 0, threads):
            for row in results.written:
                offset = b"%d" % (ark.tell() + int(row.offset))
                vad_offset = b"%d" % ((vad.tell() if vad else 0) + int(row.vad_offset))
                written.append(row._replace(offset=offset, vad_offset=vad_offset))
            skipped += results.skipped
            counts.update(results.notes)
            ark.writelines(block.data for block in results.records.blocks())
            write_behind.note(ark, len(results.records))
            if vad:
                vad.writelines(block.data for block in results.vad_records.blocks())
    notes = [Note(text.encode(), b"%d" % count) for text, count in sorted(counts.items())]
    save_rows(data_dir / shard.index, written=written, skipped=skipped, notes=notes)
