"""Running Snakemake for `egsflow get-egs`, and showing only what matters of its output."""

import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

from egsflow.errors import EgsflowError
from egsflow.workflow.messages import ERROR_PREFIX, PREFIX, say
from egsflow.workflow.packing import pack_config

_PROGRESS = re.compile(r"(\d+) of (\d+) steps \(")
_LINES_OF_LAST_RESORT = 15


def workflow_root() -> Path:
    """Where the Snakefile is: inside the package in a wheel, above it in a checkout."""
    bundled = Path(__file__).parent / "bundled"
    return bundled if bundled.is_dir() else Path(__file__).parents[3]


def _profile_path(profile: str) -> str:
    for path in (Path(profile), workflow_root() / "profiles" / profile, workflow_root() / profile):
        if path.is_dir() and any(path.glob("*.yaml")):
            return str(path.absolute())
    if os.sep in profile:
        raise EgsflowError(f"the profile {profile} is not a directory with a YAML file")
    return profile


def run_workflow(values: Mapping[str, object], dry_run: bool, profile: str | None) -> int:
    root = workflow_root()
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(root / "Snakefile")]
    command += ["--workflow-profile", str(root / "profiles" / "default"), "--nocolor"]
    command += ["--profile", _profile_path(profile)] if profile else ["--cores", "all"]
    command += ["--dry-run", "--quiet", "rules"] if dry_run else []
    command += ["--config", pack_config(values)]
    environment = {name: value for name, value in os.environ.items() if name != "SNAKEMAKE_PROFILE"}
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        text=True,
        errors="backslashreplace",
    ) as snakemake:
        # Ctrl-C reaches Snakemake too; it needs this process to go on reading while it cleans up.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.send_signal(signal.SIGINT))
        assert snakemake.stdout is not None
        has_cause, last_lines = _relay(snakemake.stdout)
    if snakemake.returncode and not has_cause:
        say(
            "\n  ".join(
                [
                    "error: Snakemake stopped; the same command again continues. It said:",
                    *last_lines,
                ]
            )
        )
    return 1 if snakemake.returncode else 0


def _relay(lines: Iterable[str]) -> tuple[bool, deque[str]]:
    """Returns whether a cause of failure was shown, and Snakemake's last lines."""
    from tqdm import tqdm

    has_cause, last_lines = False, deque[str](maxlen=_LINES_OF_LAST_RESORT)
    bar, tenths_shown = None, 0
    for line in lines:
        if line.startswith(PREFIX):
            if bar is not None:
                bar.close()
            has_cause |= line.startswith(ERROR_PREFIX)
            sys.stderr.write(line)
        elif progress := _PROGRESS.match(line):
            # Snakemake counts `rule all`, which is no job.
            done, total = int(progress[1]), int(progress[2]) - 1
            if done <= total and sys.stderr.isatty():
                bar = bar or tqdm(total=total, desc=PREFIX.strip(": "), unit="job", leave=False)
                bar.update(done - bar.n)
            elif done <= total and 10 * done // total > tenths_shown:
                tenths_shown = 10 * done // total
                say(f"{done} of {total} jobs done")
        elif line.strip():
            last_lines.append(line.rstrip())
    return has_cause, last_lines
