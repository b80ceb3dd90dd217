"""Packing audio in this process, and reading back what was packed."""

import tarfile
from pathlib import Path

import numpy as np

from egsflow.audio.packed import read_packed
from egsflow.workflow.request import plan_run
from support.running import run_in_process


def pack_stage(audio="wav", packed="packed", **settings):
    values = {"audio": str(audio), "packed_dir": str(packed)} | settings
    return plan_run(values, is_dry=False).stage


def pack(audio="wav", packed="packed", **settings):
    """Returns what the run would print last."""
    stage = pack_stage(audio, packed, **settings)
    run_in_process(stage)
    return stage.describe_result(set(), 0)


def packed_samples(packed="packed"):
    """By id, through the index."""
    corpus = read_packed(Path(packed))
    samples = {}
    for row, key in enumerate(corpus.ids):
        path = corpus.shards[corpus.shard_numbers[row]]
        own = np.fromfile(path, "<i2", corpus.lengths[row], offset=corpus.offsets[row])
        samples[key.decode()] = own
    return samples


def members(tar):
    """Each name with its content, in order."""
    with tarfile.open(tar) as archive:
        return [(each.name, archive.extractfile(each).read()) for each in archive]


def tar_bytes(packed="packed"):
    tars = {tar.name: tar.read_bytes() for tar in Path(packed).glob("shards/*.tar")}
    assert tars
    return tars


def tar_identities(packed="packed"):
    """Equal only while a file is neither replaced nor written to."""
    tars = Path(packed).glob("shards/*.tar")
    return {(tar.name, tar.stat().st_ino, tar.stat().st_ctime_ns) for tar in tars}
