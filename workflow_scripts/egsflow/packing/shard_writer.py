"""The pack_shard step: a shard's tar and its index."""

from collections import Counter
from functools import partial
from pathlib import Path

from egsflow.compute.read_ahead import read_ahead
from egsflow.features.from_audio.decode import prefetched
from egsflow.features.from_audio.sharding import load_entries
from egsflow.features.index import Skipped, Written, save_index
from egsflow.features.shards import Shard
from egsflow.packing.order import wavs_of_tar
from egsflow.packing.pipeline import Packer
from egsflow.packing.plan import PackPlan
from egsflow.packing.tar_file import TarWriter
from egsflow.store.files import atomic_write


def pack_shard(plan: PackPlan, shard: Shard, directory: Path, threads: int) -> str:
    """Returns the checksum of the tar."""
    packer = Packer(plan)
    wavs = wavs_of_tar(load_entries(shard, directory))
    work = (partial(packer.pack, entries) for entries in prefetched(wavs, plan.launch_dir))
    ahead = 2 * threads if threads > 1 else 0
    written: list[Written] = []
    skipped: list[Skipped] = []
    counts = Counter[str]()
    with atomic_write(directory / shard.tar) as file:
        tar = TarWriter(file)
        for packed in read_ahead(work, ahead, threads):
            for utterance in packed.utterances:
                row = utterance.row
                offset = tar.add_utterance(row.id, row.speaker, utterance.wav(), utterance.size)
                written.append(row._replace(offset=b"%d" % offset))
            skipped += packed.skipped
            counts.update(packed.notes)
        checksum = tar.finish()
    save_index(directory / shard.index, written, skipped, counts)
    return checksum
