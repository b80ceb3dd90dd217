"""The program behind every job. Its working directory is the egs directory."""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from egsflow.corpus.pipes import cache_pipes, cached_outputs
from egsflow.egs_dir import layout, tasks
from egsflow.egs_dir.allocate import allocate_ranges
from egsflow.egs_dir.dump import dump_archive
from egsflow.egs_dir.lists import write_lists
from egsflow.egs_dir.merge import merge_scp
from egsflow.plan.chunks import save_order
from egsflow.plan.settings import Settings
from egsflow.plan.split_corpus import load_corpus
from egsflow.plan.store import Plan, load_plan
from egsflow.report.page import write_report
from egsflow.workflow.messages import exit_on_error, say
from egsflow.workflow.state import load_record
from egsflow.workflow.summary import dump_warnings
from egsflow.workflow.wrapper import submit


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--run", required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--submit", action="store_true", help="Run through the `cmd` wrapper.")
    parser.add_argument("tasks", nargs="+")
    options = parser.parse_args(arguments)
    with exit_on_error():
        egs_dir = Path.cwd()
        settings = load_record(egs_dir, options.run).settings
        plan = load_plan(egs_dir)
        if options.submit:
            own_arguments = [word for word in arguments if word != "--submit"]
            raise SystemExit(submit(plan, settings.wrapper(), options.tasks[0], own_arguments))
        for name in options.tasks:
            still_current = partial(load_record, egs_dir, options.run)
            run_task(name, plan, egs_dir, max(options.threads, 1), settings, still_current)


def run_task(
    name: str,
    plan: Plan,
    egs_dir: Path,
    threads: int,
    settings: Settings,
    may_finish: Callable[[], object],
) -> None:
    """Do a task and write its receipt. `may_finish` raises if a later run has taken over."""
    started = time.monotonic()
    checksums, moved = {}, 0
    match name:
        case tasks.SPLIT_LISTS:
            write_lists(plan, egs_dir)
        case tasks.ALLOCATE_RANGES:
            allocate_ranges(plan, egs_dir, threads)
        case tasks.SHUFFLE:
            with ThreadPoolExecutor(threads) as pool:
                list(
                    pool.map(
                        lambda each: save_order(each, plan.settings.seed, egs_dir), plan.archives
                    )
                )
        case tasks.CACHE_PIPES:
            _fill_pipe_cache(plan, egs_dir, threads)
        case tasks.DRAW_REPORT:
            from egsflow.report.draw import draw_report  # Matplotlib takes a second to import.

            draw_report(plan, egs_dir)
        case tasks.MERGE_SCP:
            write_report(plan, settings, plan.warnings + dump_warnings(plan, egs_dir), egs_dir)
            merge_scp(plan, egs_dir)
        case _:
            archive = next(archive for archive in plan.archives if archive.name == name)
            checksums[archive.ark], moved = dump_archive(
                plan, archive, egs_dir, settings.buffer_mb, may_finish
            )
    may_finish()
    seconds, peak_mb = round(time.monotonic() - started, 2), _peak_mb()
    task = tasks.plan_tasks(plan)[name]
    tasks.write_receipt(
        task, egs_dir, checksums, seconds=seconds, peak_mb=peak_mb, moved_chunks=moved
    )
    say(f"{name} done in {seconds} s, with at most {peak_mb} MB")


def _fill_pipe_cache(plan: Plan, egs_dir: Path, threads: int) -> None:
    cache = egs_dir / layout.PIPE_CACHE
    pipes = list(load_corpus(egs_dir).utterances.pipes(cache))
    for outdated in cached_outputs(cache) - {path for _, _, path in pipes}:
        outdated.unlink()
    cache_pipes(pipes, plan.launch_dir, threads)


def _peak_mb() -> int:
    """The largest resident size of this process or a worker of it."""
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return round(max(each.ru_maxrss for each in usage) * 1024 / 1e6)
