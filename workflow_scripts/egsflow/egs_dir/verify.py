"""Checking an egs or data directory against its manifest."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egsflow.digests import file_checksum
from egsflow.egs_dir import layout
from egsflow.egs_dir.pipe_cache import damaged_outputs
from egsflow.egs_dir.verify_kaldi import KaldiDirectory
from egsflow.errors import EgsflowError, describe
from egsflow.files import size_of
from egsflow.plan.split_corpus import require_unchanged_features
from egsflow.store.layout import MANIFEST, STATE
from egsflow.store.manifests import read_any_manifest
from egsflow.store.records import is_damaged
from egsflow.store.sealed_page import is_unaltered
from egsflow.wording import counted

_READERS = 4
_ALTERED = "has a wrong checksum"


@dataclass(frozen=True)
class Verdict:
    problems: list[str]
    conclusion: str


def verify(egs_dir: Path) -> Verdict:
    if not egs_dir.is_dir():
        raise EgsflowError(f"{egs_dir} is not a directory")
    if (egs_dir / MANIFEST).exists():
        return _verify_manifest(egs_dir)
    if (egs_dir / STATE).exists() and (egs_dir / "plan").exists():
        raise EgsflowError(
            f"{egs_dir / MANIFEST} is missing, so the directory is unfinished; "
            "run the workflow again"
        )
    if (egs_dir / "utt2spk").exists() and not (egs_dir / "info").exists():
        raise EgsflowError(f"{egs_dir} has no manifest; `egsflow inspect` spot-checks its features")
    directory = KaldiDirectory(egs_dir)
    problems = directory.problems()
    if problems:
        return Verdict(problems, f"{counted(len(problems), 'problem')}; make the egs again")
    return Verdict(
        [],
        f"{counted(directory.num_examples, 'example')} are whole and agree with the lists; "
        "without a manifest, a changed feature value cannot be seen",
    )


def _verify_manifest(egs_dir: Path) -> Verdict:
    manifest = read_any_manifest(egs_dir)
    files = manifest.files
    with ThreadPoolExecutor(_READERS) as pool:
        findings = pool.map(_check_file, (egs_dir / name for name in files), files.values())
        problems = [finding for finding in findings if finding]
    problems += [f"{path} is missing or {_ALTERED}" for path in damaged_outputs(egs_dir)]
    if (report := egs_dir / layout.REPORT).exists() and not is_unaltered(report):
        problems.append(f"{report} {_ALTERED}")
    problems += [f"{path} {_ALTERED}" for path in _damaged_records(egs_dir)]
    home = manifest.home
    if manifest.content["settings"].get("virtual"):
        try:
            require_unchanged_features(egs_dir)
        except EgsflowError as error:
            problems.append(str(error))
    elif not (home.exists() and egs_dir.samefile(home)):
        problems.append(f"the scp files point into {home}, where the directory was written")
    if problems:
        fix = "run the workflow again"
        if any(problem.endswith(_ALTERED) for problem in problems):
            fix = f"delete each file that {_ALTERED}, then {fix}"
        return Verdict(problems, f"{counted(len(problems), 'problem')}; {fix}")
    return Verdict([], f"all {counted(len(files), 'file')} match the manifest")


def _damaged_records(egs_dir: Path) -> list[Path]:
    return list(filter(is_damaged, sorted((egs_dir / STATE).rglob("*.json"))))


def _check_file(path: Path, expected: dict[str, Any]) -> str | None:
    size = size_of(path)
    if size is None:
        return f"{path} is missing"
    if size != expected["size"]:
        return f"{path} has {size:,} bytes, not {expected['size']:,}"
    try:
        return None if file_checksum(path) == expected["checksum"] else f"{path} {_ALTERED}"
    except OSError as error:
        return f"cannot read {path}: {describe(error)}"
