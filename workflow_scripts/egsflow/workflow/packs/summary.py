"""What the terminal says of a packed directory's plan, and of a finished run."""

from pathlib import Path

from egsflow.packing.plan import PackPlan
from egsflow.store.files import size_of
from egsflow.wording import counted, duration_text, size_text
from egsflow.workflow.features.summary import audio_remarks, data_text, plan_text


def describe_plan(plan: PackPlan, directory: Path, disk: list[str]) -> str:
    size = sum(map(plan.tar_bytes, plan.shards))
    facts = [
        ("data", data_text(plan.shards, plan.num_speakers)),
        *(("note", note) for note in plan.notes),
        ("audio", f"16-bit wav at {plan.rate} Hz"),
        ("shards", f"{len(plan.shards):,}, about {size_text(size)} in all"),
        *(("disk", need) for need in disk),
    ]
    return plan_text(directory, facts, plan.warnings)


def describe_result(plan: PackPlan, directory: Path, done: set[str], seconds: float) -> str:
    with open(directory / "utt2dur", "rb") as lines:
        durations = [float(line.split()[1]) for line in lines]
    speakers = (directory / "spk2utt").read_bytes().count(b"\n")
    written = sum(shard.name in done for shard in plan.shards)
    size = sum(size_of(directory / shard.tar) or 0 for shard in plan.shards)
    result = (
        f"done in {seconds:.1f} s: {counted(written, 'shard')} written, "
        f"{len(plan.shards) - written:,} kept; {counted(len(durations), 'utterance')} of "
        f"{counted(speakers, 'speaker')}, {duration_text(sum(durations))}, {size_text(size)}, "
        f"in {directory}"
    )
    return "\n".join([*audio_remarks(plan.shards, directory), result])
