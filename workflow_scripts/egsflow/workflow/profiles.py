"""Finding a Snakemake profile, and refusing what its executor would get wrong."""

import os
import re
from pathlib import Path

import yaml

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.text_tables import require_text
from egsflow.workflow.stage import Stage

_UNSAFE_FOR_EXECUTORS = re.compile(r"""['"$`\\{}<>%]""")


def workflow_root() -> Path:
    """Where the Snakefile is: inside the package in a wheel, above it in a checkout."""
    bundled = Path(__file__).parent / "bundled"
    return bundled if bundled.is_dir() else Path(__file__).parents[3]


def find_profile(name: str) -> Path | None:
    """By its path, among ours, or where Snakemake's manual has users keep theirs."""
    own_config = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    root = workflow_root()
    folders = [
        Path(),
        root / "profiles",
        root,
        own_config / "snakemake",
        Path("/etc/xdg/snakemake"),
    ]
    found = (folder / name for folder in folders if any((folder / name).glob("*.yaml")))
    return next(found, None)


def executor_of(profile: Path) -> str:
    executor = "local"
    for path in sorted(profile.glob("*.yaml")):
        require_text(path)
        try:
            content = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError:  # Snakemake says what is wrong with it.
            continue
        if isinstance(content, dict):
            executor = content.get("executor", executor)
    return executor


def check_executor(executor: str, stage: Stage) -> None:
    if executor in ("local", "dryrun", "touch"):
        return
    if stage.settings.wrapper():
        raise EgsflowError("both cmd and a cluster profile would submit the jobs; give only one")
    for path in (stage.directory, stage.launch_dir):
        if odd := _UNSAFE_FOR_EXECUTORS.search(str(path)):
            raise EgsflowError(
                f"Snakemake's cluster executors cannot quote the {odd[0]} in {path}; "
                "use another directory, or submit through cmd (queue.pl, slurm.pl)"
            )
