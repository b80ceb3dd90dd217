"""The compute_shard step: a shard's ark and its index."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from egsflow.compute.read_ahead import read_ahead
from egsflow.features.from_audio.pipeline import audio_work
from egsflow.features.from_features.pipeline import preparation_work
from egsflow.features.index import Skipped, Written, save_index
from egsflow.features.plan import AudioPlan, FeaturePlan
from egsflow.features.select import select
from egsflow.features.shards import Shard
from egsflow.features.signal.analyzer import Analyzer
from egsflow.features.signal.vad import voiced_frames
from egsflow.kaldi.matrix import compression
from egsflow.store.files import WriteBehind, atomic_write


def warm_up(plan: FeaturePlan) -> None:
    """Loads the usual kernels, by running them on a second of silence."""
    compression.warm_up()
    if isinstance(plan, AudioPlan):
        silence = np.zeros(plan.options.rate, np.int16)
        features, levels = Analyzer(plan.options, plan.settings.seed).compute(silence, b"")
        voiced_frames(levels, plan.vad)
        select(features, np.ones(len(levels), bool), plan.settings)


def compute_shard(plan: FeaturePlan, shard: Shard, data_dir: Path, threads: int) -> None:
    if isinstance(plan, AudioPlan):
        work = audio_work(plan, shard, data_dir)
    else:
        work = preparation_work(plan, shard, data_dir)
    written: list[Written] = []
    skipped: list[Skipped] = []
    counts = Counter[str]()
    write_behind = WriteBehind()
    has_vad = not plan.settings.remove_silence
    ahead = 2 * threads if threads > 1 else 0
    with (
        atomic_write(data_dir / shard.ark) as ark,
        atomic_write(data_dir / shard.vad_ark) if has_vad else nullcontext() as vad,
    ):
        for results in read_ahead(work, ahead, threads):
            ark_start = ark.tell()
            vad_start = vad.tell() if vad else 0
            for row in results.written:
                offset = b"%d" % (ark_start + int(row.offset))
                vad_offset = b"%d" % (vad_start + int(row.vad_offset))
                written.append(row._replace(offset=offset, vad_offset=vad_offset))
            skipped += results.skipped
            counts.update(results.notes)
            ark.writelines(block.data for block in results.records.blocks())
            write_behind.note(ark, len(results.records))
            if vad:
                vad.writelines(block.data for block in results.vad_records.blocks())
    save_index(data_dir / shard.index, written, skipped, counts)
