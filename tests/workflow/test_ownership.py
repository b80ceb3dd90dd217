"""Only egsflow's own files are ever replaced or removed, and its records heal."""

import shutil
from pathlib import Path

import kaldiio
import pytest

from egsflow import EgsflowError
from egsflow.egs_dir.verify import verify
from support import corpora
from support.running import (
    ark_identities,
    build,
    plan_for,
    tool,
)


@pytest.mark.parametrize("name", ["temp/spk2int", "info/num_archives", "pdf2num", "manifest.json"])
def test_any_foreign_file_in_the_way_is_refused(data, name):
    Path("egs", name).parent.mkdir(parents=True)
    Path("egs", name).write_text("mine")
    with pytest.raises(EgsflowError, match=f"did not write: {name};"):
        build()


def test_a_foreign_archive_under_a_name_once_ours_is_kept(data):
    build()
    Path("egs/egs.3.ark").write_text("mine")
    with pytest.raises(EgsflowError, match=r"did not write: egs\.3\.ark"):
        build(frames_per_iter=10**6)


def test_a_copy_does_not_write_into_the_originals_storage(data):
    Path("disk").mkdir()
    Path("egs/storage").mkdir(parents=True)
    Path("egs/storage/1").symlink_to(Path("disk").absolute())
    shutil.copytree(build(), "copy", symlinks=True)
    with pytest.raises(EgsflowError, match="is a copy of"):
        build(egs="copy", seed=2)
    assert verify(Path("egs")).problems == []


def test_damaged_records_are_made_afresh(data):
    before = ark_identities(build())
    plan = Path("egs/plan/plan.json")
    plan.write_text(plan.read_text().replace('"num_labels": 6', '"num_labels": 7'))
    Path("egs/.egsflow/owned.json").write_text("{")
    build()
    assert ark_identities("egs") == before
    assert verify(Path("egs")).problems == []
    assert '"num_labels": 6' in plan.read_text()


def test_a_mended_pipe_gets_another_chance(data, features):
    Path("path.sh").write_text("fetch() { cat hidden.mat; }\n")
    corpora.edit_table(data / "feats.scp", **dict.fromkeys(list(features)[-7:], "fetch |"))
    corpora.edit_table(data / "utt2num_frames", **dict.fromkeys(list(features)[-7:], 45))
    kaldiio.save_mat("hidden.mat", features["s0-u0"][:30])
    with pytest.raises(EgsflowError, match=r"output of `fetch \|`: the matrix has 30 frames"):
        build()
    kaldiio.save_mat("hidden.mat", features["s0-u0"][:45])
    assert verify(build()).problems == []


def test_a_pipe_follows_the_files_of_an_scp_that_it_names(data, features):
    Path("path.sh").write_text("fetch() { cat hidden.mat; }\n")
    Path("raw.scp").write_text("k hidden.mat\n")
    corpora.edit_table(data / "feats.scp", **{"s0-u0": "fetch scp:raw.scp |"})
    kaldiio.save_mat("hidden.mat", features["s0-u0"])
    before = plan_for()[0].features_digest
    kaldiio.save_mat("hidden.mat", features["s0-u0"] + 1)
    assert plan_for()[0].features_digest != before


def test_an_understated_length_is_found_though_never_drawn():
    data = corpora.write_tables_only("data", {f"s{n % 9}-u{n:04}": 50 for n in range(3000)})
    corpora.edit_table(data / "utt2num_frames", **{"s0-u0009": 5})
    with pytest.raises(EgsflowError, match=r"s0-u0009 .* 50 frames, but utt2num_frames says 5"):
        plan_for()


def test_a_tool_does_not_replace_its_features_with_egs(data):
    ranges = build() / "temp/ranges.1"
    said = tool(
        "dump-egs", "--num-pdfs=6", ranges, "ark:data/feats.ark", "ark:./data/feats.ark", fails=True
    )
    assert "is an input, and would be lost" in said


def test_a_run_does_not_remove_its_own_input(data):
    corpora.edit_table(data / "feats.scp", **{"s0-u0": "tail -c +7 data/feats.ark |"})
    egs = build(num_heldout_speakers=3)
    Path("link").symlink_to("egs/heldout")
    shutil.copytree(data, "cached")
    corpora.edit_table("cached/feats.scp", **{"s0-u0": next(egs.glob("plan/pipes/*.mat"))})
    for source in ("egs/heldout", "link", "cached"):
        with pytest.raises(EgsflowError, match="is an input, but a run in"):
            build(source)
    assert verify(egs).problems == []
