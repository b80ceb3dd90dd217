"""Seeded soaks, too long for CI: `python tests/soak.py kills|flips <work-dir> [count] [seed]`."""

import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import redirect_stderr, suppress
from pathlib import Path

import psutil

from egsflow.report import plots
from support import corpora
from support.damage import check_flip, lasting_content, stored_files
from support.halting import is_unlocked, started, wait_until, with_hook
from support.running import build, get_egs_command, tool

SETTINGS = [
    {},
    {"seed": 2, "num_archives": 1},
    {"num_archives": 6, "num_heldout_speakers": 2},
    {"num_archives": 4, "compress": False},
    {"num_archives": 12, "virtual": True},
]
# Half of the jobs dawdle before they publish, and do not notice their command's end, as on a node.
SLOW_JOBS = """
import os, random, sys, time

if "step" in sys.orig_argv:
    chance = random.Random(os.environ["SOAK_SEED"] + " ".join(sys.orig_argv[3:]))
    if chance.random() < 0.5:
        del os.environ["EGSFLOW_PARENT"]
        renames = iter([0] * chance.randrange(3) + [chance.uniform(0, 2.5)])
        sys.addaudithook(lambda event, _: event == "os.rename" and time.sleep(next(renames, 0)))
"""


def members(group):
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                yield process


def kill_once(chance, settings, later):
    """Returns what was killed, or None if the run had ended first."""
    number = chance.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
    victim = chance.choice(["group", "command", "job"])
    environment = with_hook(SLOW_JOBS, SOAK_SEED=str(chance.random()))
    with started(get_egs_command(**settings), env=environment) as command:
        wait_until(lambda: command.poll() is not None or Path("started.log").stat().st_size)
        time.sleep(chance.uniform(0, 2.5))
        jobs = [each.pid for each in members(command.pid) if each.pid != command.pid]
        is_hit = command.poll() is None and (jobs or victim != "job")
        if is_hit:
            with suppress(ProcessLookupError):
                pid = {"group": -command.pid, "command": command.pid}.get(victim)
                os.kill(pid or chance.choice(jobs), number)
        command.wait(120)
        wait_until(lambda: not Path("egs/.egsflow/lock").exists() or is_unlocked("egs"))
        if Path("egs/info/num_archives").exists():
            tool("verify", "egs")
        build(**later)  # Beside the jobs that are left.
        wait_until(lambda: not any(members(command.pid)))
    assert "Traceback" not in Path("started.log").read_text()
    return (victim, number.name) if is_hit else None


def kills(chance, count):
    def clean(settings):
        shutil.rmtree("egs", ignore_errors=True)
        return lasting_content(build(**settings))

    expected, done = list(map(clean, SETTINGS)), Counter()
    while done.total() < count:
        settings, index = chance.choice(SETTINGS), chance.randrange(len(SETTINGS))
        if kind := kill_once(chance, settings, SETTINGS[index]):
            done[kind] += 1
        assert lasting_content("egs") == expected[index]
        tool("verify", "egs")
    return done


def flips(chance, count):
    done = Counter()
    for settings in ({"num_heldout_speakers": 2, "min_frames_per_utt": 46}, {"virtual": True}):
        files = stored_files(build(**settings))
        for number in range(count // 2):
            path = files[number % len(files)]
            check_flip(path, chance.getrandbits(30), "egs", **settings)
            done[path.suffix.strip(".0123456789") or "text"] += 1
    return done


if __name__ == "__main__":
    kind, work, *numbers = sys.argv[1:]
    count, seed = map(int, numbers + [{"kills": 300, "flips": 1000}[kind], 0][len(numbers) :])
    os.makedirs(work)
    os.chdir(work)
    data = corpora.write_data_dir("data", corpora.random_features())
    corpora.edit_table(data / "feats.scp", **{"s0-u0": "tail -c +7 data/feats.ark |"})
    plots.lengths_plot = plots.speakers_plot = plots.coverage_plot = lambda *_: ""
    with open("soak.log", "w") as log, redirect_stderr(log):
        result = {"kills": kills, "flips": flips}[kind](random.Random(seed), count)
    print(f"all {result.total()} {kind} ended in a clean run's bytes: {dict(result)}")
