"""What the terminal says of a data directory's plan, and of a finished run."""

from pathlib import Path

from egsflow.features.outcomes import remarks
from egsflow.features.plan import FeaturePlan
from egsflow.features.shards import Shard
from egsflow.plan.settings import Settings
from egsflow.store.files import size_of
from egsflow.wording import counted, duration_text, size_text
from egsflow.workflow.stage import Job, Needs, Task


def _method(plan: FeaturePlan) -> str:
    settings = plan.settings
    options = plan.options
    kind = f"{options.kind} at {options.rate} Hz, " if options else ""
    cmn = f"CMN over {settings.cmn_window} frames" if settings.cmn_window else "no CMN"
    silence = "silence removed" if settings.remove_silence else "silence kept"
    form = "CM" if settings.compress else "floats"
    return f"{kind}{plan.dim} dimensions, {cmn}, {silence}, {form}"


def _egs_estimate(plan: FeaturePlan, frames: float, given: Settings | None) -> str:
    egs = given or Settings()
    length = (egs.min_frames_per_chunk + egs.max_frames_per_chunk) / 2
    repeated_frames = frames * egs.num_repeats
    archives = egs.num_archives or int(repeated_frames // egs.frames_per_iter) + 1
    wanted_per_archive = int(egs.frames_per_iter // length) + 1
    most_per_archive = plan.num_speakers * egs.num_repeats
    examples = archives * min(wanted_per_archive, most_per_archive)

    value_bytes = 1 if egs.compress else 4
    frame_bytes = plan.dim * value_bytes + 1  # With its index.
    column_header_bytes = 8 * plan.dim
    example_bytes = length * frame_bytes + column_header_bytes + 200
    size = size_text(examples * example_bytes)

    basis = "" if given else ", by the defaults of get-egs"
    return f"about {counted(archives, 'archive')}, {counted(examples, 'example')}, {size}{basis}"


def describe_plan(plan: FeaturePlan, data_dir: Path, disk: list[str], egs: Settings | None) -> str:
    seconds = sum(shard.seconds for shard in plan.shards)
    size = sum(map(plan.ark_bytes, plan.shards))
    copies = ", ".join(f"{count:,} {kind}" for kind, count in plan.copies.items())
    facts = [("data", data_text(plan.shards, plan.num_speakers))]
    if copies:
        facts.append(("copies", f"{copies}, included above"))
    facts += [
        *(("note", note) for note in plan.notes),
        ("features", _method(plan)),
        ("shards", f"{len(plan.shards):,}, about {size_text(size)} with all silence"),
        *(("disk", need) for need in disk),
        ("egs", _egs_estimate(plan, seconds / plan.frame_seconds, egs)),
    ]
    return plan_text(data_dir, facts, plan.warnings)


def data_text(shards: list[Shard], num_speakers: int) -> str:
    utterances = counted(sum(shard.num_utterances for shard in shards), "utterance")
    duration = duration_text(sum(shard.seconds for shard in shards))
    return f"{utterances}, {counted(num_speakers, 'speaker')}, about {duration}"


def plan_text(data_dir: Path, facts: list[tuple[str, str]], warnings: list[str]) -> str:
    lines = [f"plan for {data_dir}", *(f"  {name + ':':14}{text}" for name, text in facts)]
    return "\n".join(lines + [f"warning: {warning}" for warning in warnings])


def describe_jobs(planned: list[Shard], jobs: dict[Job, list[Task]]) -> str:
    shards = {shard.name: shard for shard in planned}
    lines = [f"{counted(len(jobs), 'job')} to run:"]
    lines.append(f"  {'rule':18}{'memory':>9}  {'shard':12}{'utterances':>12}{'length':>15}")
    for (rule, *names), tasks in jobs.items():
        line = f"  {rule:18}{Needs.of(tasks).mem_mb:>6,} MB"
        for name in names:
            shard = shards[name]
            length = duration_text(shard.seconds)
            line += f"  {shard.name}{shard.num_utterances:>12,}{length:>15}"
        lines.append(line)
    return "\n".join(lines)


def describe_result(plan: FeaturePlan, data_dir: Path, done: set[str], seconds: float) -> str:
    with open(data_dir / "utt2num_frames", "rb") as lines:
        frames = [int(line.split()[1]) for line in lines]
    speakers = (data_dir / "spk2utt").read_bytes().count(b"\n")
    written = sum(shard.name in done for shard in plan.shards)
    size = sum(size_of(data_dir / shard.ark) or 0 for shard in plan.shards)
    result = (
        f"done in {seconds:.1f} s: {counted(written, 'shard')} written, "
        f"{len(plan.shards) - written:,} kept; {counted(len(frames), 'utterance')} of "
        f"{counted(speakers, 'speaker')}, {duration_text(sum(frames) * plan.frame_seconds)} of "
        f"frames, {size_text(size)}, in {data_dir}"
    )
    if not plan.options:
        return "\n".join([*remarks(plan.shards, data_dir), result])
    return "\n".join([*audio_remarks(plan.shards, data_dir), result])


def audio_remarks(shards: list[Shard], directory: Path) -> list[str]:
    from egsflow.features.duplicates import find_duplicates  # A run with nothing to do needs none.

    return [*remarks(shards, directory), *find_duplicates(shards, directory).remarks()]
