"""Whatever happened to a run or its directory, the same command finishes the job."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import corpora
from support.running import (
    FRONT_ENDS,
    ark_digests,
    ark_identities,
    build,
    egsflow,
    rebuilt_since,
    run,
)

pytestmark = pytest.mark.parametrize("command", FRONT_ENDS.values(), ids=FRONT_ENDS)
READY = ("info/num_archives", "valid_diagnostic.scp", "manifest.json")
DIAGNOSTICS = {f"{stem}.{n}.ark" for stem in ("valid_egs", "train_diagnostic_egs") for n in (1, 2)}

# Loaded by every Python process of a run. It halts the one that is about to finish a named file,
# with half of that file written.
HALT = """
import os, sys, time

def halt(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).endswith(os.environ["HALT_AT"]):
        os.truncate(arguments[0], os.path.getsize(arguments[0]) // 2)
        open(os.environ["HALTED"], "w").close()
        time.sleep(600)

sys.addaudithook(halt)
"""


def with_hook(code, **variables):
    Path("hook").mkdir(exist_ok=True)
    Path("hook/sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": os.path.abspath("hook")} | variables


@contextmanager
def halted(command, at):
    """A run that stands still in the block, and whose whole process group is then killed."""
    mark = Path("halted").absolute()
    mark.unlink(missing_ok=True)
    environment = with_hook(HALT, HALT_AT=at, HALTED=str(mark))
    with open("halted.log", "wb") as log:
        process = subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        while not mark.exists():
            assert process.poll() is None, Path("halted.log").read_text()
            time.sleep(0.05)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        time.sleep(0.3)  # The lock goes when the last of the group has died.


def finished_archives():
    receipts = {path.stem for path in Path("egs/.egsflow/receipts").glob("*.json")}
    return {
        name: identity for name, identity in ark_identities("egs").items() if name[:-4] in receipts
    }


def assert_as_if_undisturbed(**settings):
    shutil.rmtree("clean", ignore_errors=True)
    clean = build(egs="clean", **settings)
    assert ark_digests("egs") == ark_digests(clean)
    assert not list(Path("egs").rglob("*partial"))
    egsflow("verify", "egs")


def test_a_kill_in_each_rule_loses_nothing(data, command):
    kept = {}
    for file in (
        "plan/corpus.npz",
        "temp/utt2int.train",
        "temp/ranges.2",
        "plan/egs.3.order.npz",
        "/egs.2.ark",
        "valid_egs.1.scp",
        "manifest.json",
    ):
        # Its job may have ended while another stood still in the round before.
        Path(f"egs/{file}").unlink(missing_ok=True)
        kept.pop(file.replace(".scp", ".ark"), None)
        with halted(command(), at=file):
            pass
        assert not [name for name in READY if Path("egs", name).exists()]
        assert kept.items() <= finished_archives().items()
        kept = finished_archives()
    assert len(kept) == 7
    run(*command())
    assert ark_identities("egs") == kept
    assert_as_if_undisturbed()


@pytest.mark.parametrize("final_seed", [1, 2])
def test_a_kill_during_a_rebuild_mixes_nothing(data, command, final_seed):
    build(seed=1)
    with halted(command(seed=2, nj=2), at="/egs.2.ark"):
        while not finished_archives():
            time.sleep(0.05)
    assert not [name for name in READY if Path("egs", name).exists()]
    run(*command(seed=final_seed))
    assert_as_if_undisturbed(seed=final_seed)


def test_a_damaged_file_is_rebuilt_alone(data, command):
    build(frames_per_iter=2000)
    before = ark_identities("egs")
    os.unlink("egs/egs.1.ark")
    os.truncate("egs/egs.2.ark", 999)
    os.unlink("egs/egs.3.scp")
    os.truncate("egs/valid_egs.2.scp", 10)
    os.unlink("egs/temp/ranges.4")
    os.unlink("egs/combine.scp")
    assert "removed by a real run: egs.2.ark egs.3.ark valid_egs.2.ark" in run(
        *command(frames_per_iter=2000, dry_run=True)
    )
    assert Path("egs/egs.2.ark").stat().st_size == 999
    run(*command(frames_per_iter=2000))
    assert rebuilt_since(before, "egs") == {
        "egs.1.ark",
        "egs.2.ark",
        "egs.3.ark",
        "valid_egs.2.ark",
    }
    assert_as_if_undisturbed(frames_per_iter=2000)


def test_what_changes_no_byte_rebuilds_nothing(data, command):
    run(*command())
    before, ready = ark_identities("egs"), Path("egs/info/num_archives").stat()
    for table in ("feats.scp", "utt2spk", "spk2utt", "utt2num_frames"):
        (data / table).touch()
    assert "nothing to do" in run(*command(nj=1, buffer_mb=3, stage=4))
    assert Path("egs/info/num_archives").stat().st_ino == ready.st_ino
    (data / "utt2spk").write_bytes((data / "utt2spk").read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree("egs/.snakemake")
    run(*command())
    assert ark_identities("egs") == before


def test_changes_rebuild_what_they_affect_without_snakemakes_records(data, features, command):
    def rebuilt(**settings):
        before = ark_identities("egs")
        shutil.rmtree("egs/.snakemake", ignore_errors=True)
        run(*command(**settings))
        assert_as_if_undisturbed(**settings)
        return rebuilt_since(before, "egs")

    everything = set(ark_identities(build()))
    assert rebuilt(seed=7) == everything
    assert rebuilt() == everything
    assert rebuilt(frames_per_iter_diagnostic=30) == DIAGNOSTICS

    build()
    held_out = corpora.read_lines("egs/temp/valid_uttlist")[0]
    other = corpora.write_data_dir("other", {held_out: features[held_out] + 1})
    corpora.edit_table(data / "feats.scp", **corpora.read_table(other / "feats.scp"))
    assert rebuilt() == {"valid_egs.1.ark", "valid_egs.2.ark"}
    corpora.write_data_dir("other", {held_out: features[held_out] + 2})
    assert rebuilt() == {"valid_egs.1.ark", "valid_egs.2.ark"}


def test_a_smaller_plan_removes_only_its_own_leftovers(data, command):
    build(frames_per_iter=2000)
    own = ["notes.txt", "egs.old.ark", "egs.5.ark.bak", "temp/ranges.77"]
    for name in own:
        Path("egs", name).write_text("mine")
    before = ark_identities("egs")
    run(*command())
    assert not rebuilt_since(before, "egs")
    assert sorted(path.name for path in Path("egs").glob("egs.?.*")) == [
        *(f"egs.{number}.{kind}" for number in (1, 2, 3) for kind in ("ark", "scp")),
        "egs.5.ark.bak",
    ]
    assert not Path("egs/temp/ranges.4").exists()
    assert [Path("egs", name).read_text() for name in own] == ["mine"] * 4


def test_someone_elses_archives_are_refused_and_kept(data, command):
    Path("egs").mkdir()
    Path("egs/egs.9.ark").write_text("Kaldi's")
    assert "did not write: egs.9.ark; move or delete" in run(*command(), fails=True)
    assert Path("egs/egs.9.ark").read_text() == "Kaldi's"


def test_a_second_run_is_refused_on_the_same_directory_only(data, command):
    with halted(command(), at="/egs.1.ark"):
        assert "another run is writing" in run(*command(), fails=True)
        run(*command(egs="beside"))
    assert ark_digests("beside") == ark_digests(build(egs="clean"))


def test_too_little_disk_is_refused_before_anything_is_lost(command):
    corpora.write_tables_only("data", {f"s{n}-u{k}": 5000 for n in range(20) for k in range(20)})
    before = ark_identities(build(frames_per_iter=10**8))
    huge = {"num_repeats": 2_000_000, "frames_per_iter": 10**12, "compress": False}
    output = run(*command(min_frames_per_chunk=5000, max_frames_per_chunk=5000, **huge), fails=True)
    assert "free, and the run needs" in output
    assert ark_identities("egs") == before
    assert Path("egs/info/num_archives").exists()


DISK_FILLS = """
import errno, os, sys

if sys.argv and "egs.2" in sys.orig_argv:
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    os.fsync = os.fdatasync = fail
"""


def test_a_disk_that_fills_leaves_no_partial_file(data, command):
    output = run(*command(), env=with_hook(DISK_FILLS), fails=True)
    assert "egs.2.ark: No space left on device" in output
    assert not [*Path("egs").glob("*egs.2.ark*partial"), *Path("egs").glob("egs.2.*")]
    assert not Path("egs/info/num_archives").exists()
    run(*command())
    assert_as_if_undisturbed()


def test_storage_spreads_archives_and_keeps_no_leftovers(data, command):
    Path("egs/storage").mkdir(parents=True)
    for number in (1, 2):
        Path(f"disk{number}").mkdir()
        Path(f"egs/storage/{number}").symlink_to(Path(f"disk{number}").absolute())

    def stored():
        return sorted(map(str, Path().glob("disk?/*")))

    run(*command(frames_per_iter=3000))
    assert stored() == ["disk1/egs.2.ark", "disk1/egs.4.ark", "disk2/egs.1.ark", "disk2/egs.3.ark"]
    assert os.readlink("egs/egs.1.ark") == "storage/2/egs.1.ark"
    os.unlink("egs/egs.4.ark")
    os.unlink("egs/storage/2/egs.1.ark")
    Path("egs/storage/3").symlink_to(Path("disk3").absolute())
    Path("disk3").mkdir()
    run(*command(seed=2))
    assert stored() == ["disk1/egs.3.ark", "disk2/egs.1.ark", "disk3/egs.2.ark"]
    assert_as_if_undisturbed(seed=2)
