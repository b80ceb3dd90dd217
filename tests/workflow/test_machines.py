"""File systems and limits that are less kind than a workstation's."""

import errno
import os
import shlex
import shutil
import stat
import sys
from pathlib import Path

import pytest

from support import corpora
from support.running import ROOT, assert_as_if_undisturbed, build, get_egs_command, run


@pytest.mark.syncs
def test_a_file_system_that_cannot_sync_a_directory(data, monkeypatch):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync)
    build()
    assert_as_if_undisturbed()


@pytest.mark.long
def test_few_open_files_are_enough():
    features = corpora.random_features(speakers=20, each=10)
    corpora.write_data_dir("data", features)
    entries = corpora.read_table("data/feats.scp")
    for key in entries:
        os.link("data/feats.ark", f"data/{key}.ark")
    corpora.write_table("data/feats.scp", {k: v.replace("feats", k) for k, v in entries.items()})
    run("bash", "-c", f"ulimit -n 64; {shlex.join(get_egs_command(num_archives=2))}")
    assert_as_if_undisturbed(num_archives=2)


@pytest.mark.long
def test_no_cache_needs_to_be_writable(data):
    """A file where each cache's folder would be stops even root."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "workflow_scripts", "site/workflow_scripts", ignore=ignored)
    for folder in ("kaldi/matrix/kernels", "kaldi/io", "compute"):
        Path(f"site/workflow_scripts/egsflow/{folder}/__pycache__").touch()
    for name in ("Snakefile", "config.yaml", "rules", "envs", "profiles"):
        Path("site", name).symlink_to(ROOT / name)
    Path("home").touch()
    environment = {k: v for k, v in os.environ.items() if "CACHE" not in k}
    environment |= {"HOME": os.path.abspath("home"), "PYTHONPATH": "site/workflow_scripts"}
    run(*get_egs_command(dry_run=True), env=environment)
    run(*get_egs_command(), env=environment)
    code = (
        "import egsflow as e; print(e.__file__, len(list(e.Minibatches(e.ChunkSource('egs'), 30))))"
    )
    assert run(sys.executable, "-c", code, env=environment).endswith(
        "site/workflow_scripts/egsflow/__init__.py 3\n"
    )
