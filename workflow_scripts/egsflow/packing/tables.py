"""The write_tables step: the shards' indexes become Kaldi's tables, shard.list and one index."""

import os
from dataclasses import asdict
from pathlib import Path

import numpy as np

from egsflow.audio.packed import PACKED_INDEX, PackedCorpus, write_index
from egsflow.audio.pcm import HEADER_BYTES
from egsflow.corpus.arrays import factorize, string_array
from egsflow.corpus.copies import originals_of
from egsflow.corpus.recordings import recording_numbers
from egsflow.corpus.side_tables import table_text
from egsflow.features.duplicates import UNIQ
from egsflow.features.outcomes import require_good_audio
from egsflow.features.utterance_tables import UtteranceTables
from egsflow.packing.plan import SHARD_LIST, PackPlan
from egsflow.store.files import describe_file
from egsflow.store.layout import PACKED_DIRECTORY
from egsflow.store.manifests import Listed, finish_directory, write_listed
from egsflow.store.versions import AUDIO_LIBRARIES, versions_of
from egsflow.store.zips import joined


def write_tables(plan: PackPlan, directory: Path, files: Listed) -> list[str]:
    """`files` are those that earlier steps have written. Returns the tables that the plan lacks."""
    require_good_audio(plan.shards, directory, plan.settings.skip_bad_audio)
    tables = UtteranceTables(plan, directory)
    unplanned = tables.unplanned_names()
    names = plan.tables + unplanned
    written = write_listed(directory, ((name, table_text(tables.lines(name))) for name in names))
    corpus = _corpus(plan, directory, tables, has_uniqs=UNIQ in names)
    _publish(directory, corpus, plan, files | written)
    return unplanned


def _publish(directory: Path, corpus: PackedCorpus, plan: PackPlan, files: Listed) -> None:
    """Write the index, the manifest, shard.list and wav.scp. `files` has the shards and tables."""
    write_index(directory, corpus)
    files = files | {PACKED_INDEX: describe_file(directory / PACKED_INDEX)}
    header = {
        "kind": PACKED_DIRECTORY,
        "directory": str(directory),
        "versions": versions_of(AUDIO_LIBRARIES),
        "settings": asdict(plan.settings),
        "inputs": {"source": plan.source, "launch_dir": plan.launch_dir},
    }
    paths = list(map(os.fsencode, corpus.shards))
    starts = corpus.offsets - HEADER_BYTES
    places = zip(corpus.ids.tolist(), corpus.shard_numbers.tolist(), starts.tolist(), strict=True)
    lines = (b"%b %b:%d\n" % (key, paths[number], start) for key, number, start in places)
    ready = {SHARD_LIST: b"".join(path + b"\n" for path in paths), "wav.scp": joined(b"", lines)}
    finish_directory(directory, PACKED_DIRECTORY, header, files, ready)


def _corpus(
    plan: PackPlan, directory: Path, tables: UtteranceTables, has_uniqs: bool
) -> PackedCorpus:
    """A tar whose audio was all left out is not among its shards."""
    paths: list[str] = []
    rows = []
    shard_numbers = []
    for shard, own in zip(plan.shards, tables.indexes, strict=True):
        if own:
            shard_numbers += [len(paths)] * len(own)
            paths.append(str(directory / shard.tar))
            rows += own
    order = sorted(range(len(rows)), key=lambda index: rows[index].id)
    rows = [rows[index] for index in order]

    ids = [row.id for row in rows]
    speakers, labels = factorize([row.speaker for row in rows])
    originals = originals_of(ids, tables.lines(UNIQ) if has_uniqs else None)
    return PackedCorpus(
        ids=string_array(ids),
        speakers=speakers,
        labels=labels,
        recordings=recording_numbers(ids, labels, originals, tables.lines("utt2reco")),
        shards=paths,
        shard_numbers=np.array(shard_numbers, np.int32)[order],
        offsets=np.array([int(row.offset) + HEADER_BYTES for row in rows], np.int64),
        lengths=np.array([int(row.frames) for row in rows], np.int64),
        rate=plan.rate,
    )
