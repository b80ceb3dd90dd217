"""Each step of the feature workflow, declared once. A function's name is its rule's."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial

from egsflow.corpus.own_shards import FEATURE_PLAN, SHARDS
from egsflow.errors import EgsflowError
from egsflow.features.plan import SOUNDS, AudioPlan
from egsflow.features.shard_stamps import STAMPS
from egsflow.features.shards import COLUMNS, Shard
from egsflow.store.layout import MANIFEST
from egsflow.store.manifests import finish_directory, write_listed
from egsflow.store.versions import AUDIO_LIBRARIES, versions_of
from egsflow.workflow.features.stage import FeatureStage as FeatureStage
from egsflow.workflow.stage import Needs, Task
from egsflow.workflow.tasks import earlier_receipts, files_of

_MOST_THREADS = 4


@FeatureStage.step
def store_shards(stage: FeatureStage) -> Iterator[Task]:
    plan = stage.plan

    def work(_: int) -> None:
        if not stage.new_plan:
            raise EgsflowError("only a run of the workflow can store the shards")
        stage.new_plan.store(stage.directory)

    files = [FEATURE_PLAN, SOUNDS, STAMPS, *(shard.entries for shard in plan.shards)]
    if plan.listed_tables:
        files.append(COLUMNS)
    yield Task(
        "store_shards",
        work,
        files,
        [asdict(plan)],
        checksummed=[FEATURE_PLAN, SOUNDS],
        is_in_planner=True,
    )


def _compute(stage: FeatureStage, shard: Shard, threads: int) -> None:
    from egsflow.features import shard_writer  # Numba and SciPy take a second to import.

    shard_writer.compute_shard(stage.plan, shard, stage.directory, threads)


@FeatureStage.step
def compute_shard(stage: FeatureStage, name: str | None = None) -> Iterator[Task]:
    plan = stage.plan
    method = plan.method_digest
    # A small corpus has fewer shards than it may use cores.
    threads = min(math.ceil(stage.settings.nj / len(plan.shards)), _MOST_THREADS)
    megabytes = 150 + (200 if plan.copies else 100) * threads
    for shard in plan.shards:
        if name in (None, shard.name):
            files = [shard.ark, shard.index]
            if not stage.settings.remove_silence:
                files.append(shard.vad_ark)
            yield Task(
                shard.name,
                partial(_compute, stage, shard),
                files,
                made_from=[shard.digest, method],
                needs=Needs(megabytes, shard.seconds / 3600, threads, is_tiny=False),
                wildcards=(shard.name,),
                disk={SHARDS: plan.ark_bytes(shard)},
            )


@FeatureStage.step
def write_wavs(stage: FeatureStage) -> Iterator[Task]:
    def work(_: int) -> None:
        from egsflow.features import listening

        listening.write_wavs(stage.plan, stage.directory)

    if files := stage.plan.listening_files:
        yield Task("write_wavs", work, files, [asdict(stage.plan)], Needs(350))


@FeatureStage.step
def write_tables(stage: FeatureStage) -> Iterator[Task]:
    plan = stage.plan
    directory = stage.directory

    def work(_: int) -> dict[str, list[str]]:
        from egsflow.features import data_dir, outcomes

        files = files_of(earlier_receipts(stage).values())
        outcomes.require_good_audio(plan.shards, directory, plan.settings.skip_bad_audio)
        tables = data_dir.Tables(plan, directory)
        *others, feats_scp = plan.tables
        unplanned = tables.unplanned_names()
        files |= write_listed(directory, ((name, tables.text(name)) for name in others + unplanned))
        header = {
            "kind": stage.kind,
            "directory": str(directory),
            "versions": versions_of(AUDIO_LIBRARIES),
            "settings": asdict(plan.settings),
            "conf_files": plan.conf_files,
            "inputs": {
                "source": plan.source,
                "launch_dir": plan.launch_dir,
                "feat_dir": plan.feat_dir,
            },
        }
        finish_directory(directory, stage.kind, header, files, {feats_scp: tables.text(feats_scp)})
        return {"optional_files": unplanned}

    utterances = sum(shard.num_utterances for shard in plan.shards)
    needs = Needs(utterances / 1000, utterances / 1e6)
    made_from = [asdict(plan), str(directory)]
    files = [MANIFEST, *plan.tables]
    may_tie_duplicates = isinstance(plan, AudioPlan) and "utt2uniq" not in files
    yield Task(
        "write_tables",
        work,
        files,
        made_from,
        needs,
        checksummed=[MANIFEST],
        optional_files=["utt2uniq"] if may_tie_duplicates else [],
    )
