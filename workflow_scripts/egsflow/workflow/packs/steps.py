"""Each step of packing, declared once. A function's name is its rule's."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from egsflow.audio.packed import PACK_PLAN, PACKED_INDEX
from egsflow.corpus.own_shards import SHARDS
from egsflow.errors import EgsflowError
from egsflow.features.shard_stamps import STAMPS
from egsflow.features.shards import COLUMNS, Shard
from egsflow.store.layout import MANIFEST
from egsflow.workflow.packs.stage import PackStage as PackStage
from egsflow.workflow.stage import Needs, Task
from egsflow.workflow.tasks import earlier_receipts, files_of

_MOST_THREADS = 4


@PackStage.step
def store_shards(stage: PackStage) -> Iterator[Task]:
    plan = stage.plan

    def work(_: int) -> None:
        if not stage.new_plan:
            raise EgsflowError("only a run of the workflow can store the shards")
        stage.new_plan.store(stage.directory)

    files = [PACK_PLAN, STAMPS, *(shard.entries for shard in plan.shards)]
    if plan.listed_tables:
        files.append(COLUMNS)
    yield Task(
        "store_shards", work, files, [asdict(plan)], checksummed=[PACK_PLAN], is_in_planner=True
    )


def _pack(stage: PackStage, shard: Shard, threads: int) -> dict[str, Any]:
    from egsflow.packing import shard_writer

    checksum = shard_writer.pack_shard(stage.plan, shard, stage.directory, threads)
    return {"checksums": {shard.tar: checksum}}


@PackStage.step
def pack_shard(stage: PackStage, name: str | None = None) -> Iterator[Task]:
    plan = stage.plan
    method = plan.method_digest
    # A small corpus has fewer shards than it may use cores.
    threads = min(math.ceil(stage.settings.nj / len(plan.shards)), _MOST_THREADS)
    for shard in plan.shards:
        if name in (None, shard.name):
            yield Task(
                shard.name,
                partial(_pack, stage, shard),
                [shard.tar, shard.index],
                made_from=[shard.digest, method],
                needs=Needs(150 + 100 * threads, shard.seconds / 3600, threads, is_tiny=False),
                wildcards=(shard.name,),
                disk={SHARDS: plan.tar_bytes(shard)},
            )


@PackStage.step
def write_tables(stage: PackStage) -> Iterator[Task]:
    plan = stage.plan

    def work(_: int) -> dict[str, list[str]]:
        from egsflow.packing import tables

        files = files_of(earlier_receipts(stage).values())
        return {"optional_files": tables.write_tables(plan, stage.directory, files)}

    utterances = sum(shard.num_utterances for shard in plan.shards)
    yield Task(
        "write_tables",
        work,
        plan.last_files,
        made_from=[asdict(plan), str(stage.directory)],
        needs=Needs(utterances / 1000, utterances / 1e6),
        checksummed=[MANIFEST, PACKED_INDEX],
        optional_files=[] if "utt2uniq" in plan.tables else ["utt2uniq"],
    )
