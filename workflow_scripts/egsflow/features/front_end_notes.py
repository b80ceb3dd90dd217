"""How a data directory's features were made, as far as it tells, so that two can be compared."""

from dataclasses import asdict
from pathlib import Path

from egsflow.corpus.data_dir import frame_seconds
from egsflow.corpus.own_shards import SHARDS, data_manifest
from egsflow.errors import EgsflowError
from egsflow.features.conf_files import read_feature_options
from egsflow.features.plan import load_feature_plan
from egsflow.features.signal.conf_options import NOT_FOR, FeatureOptions

Notes = dict[str, object]
# These choose the audio, and change nothing in how it is analysed.
_WITHOUT_BEARING = ("channel", "min_duration")


def front_end_notes(data_dir: Path, feature_files: list[str]) -> Notes:
    """Options by name. A subset that Kaldi's scripts made is known by the folder of its shards."""
    folders = {Path(path).parent for path in feature_files}
    makers = sorted(folder.parent for folder in folders if folder.name == SHARDS)
    ours = [directory for directory in (data_dir, *makers) if data_manifest(directory)]
    notes = _of_ours(ours[0]) if ours else _of_kaldis(data_dir)
    if (data_dir / "frame_shift").exists():
        notes.setdefault("frame_shift", round(1000 * frame_seconds(data_dir), 6))
    return notes


def differences(one: Notes, other: Notes) -> list[str]:
    """Among the options that both know."""
    names = [name for name in one if name in other and one[name] != other[name]]
    if "kind" in names:  # Most defaults differ with it.
        names = names[: names.index("kind") + 1]
    return [f"{name} is {one[name]} and {other[name]}" for name in names]


def _of_ours(data_dir: Path) -> Notes:
    plan = load_feature_plan(data_dir)
    if plan.options:
        notes = _of_options(plan.options)
    else:
        source = Path(plan.source)
        notes = _of_ours(source) if data_manifest(source) else _of_kaldis(source)
    settings = plan.settings
    if settings.cmn_window or plan.options:
        notes["cmn_window"] = settings.cmn_window
    if settings.cmn_window:
        notes |= {"norm_vars": settings.norm_vars, "center": settings.center}
    return notes


def _of_kaldis(data_dir: Path) -> Notes:
    """make_mfcc.sh and make_fbank.sh leave their conf file in the directory."""
    paths = {kind: data_dir / "conf" / f"{kind}.conf" for kind in NOT_FOR}
    kinds = [kind for kind, path in paths.items() if path.is_file()]
    if len(kinds) != 1:
        return {}
    try:
        return _of_options(read_feature_options(str(paths[kinds[0]]), kinds[0]))
    except EgsflowError:  # Kaldi has options that we lack, and its features are good all the same.
        return {"kind": kinds[0]}


def _of_options(options: FeatureOptions) -> Notes:
    notes = asdict(options) | {"high_freq": options.top_frequency}
    unused = (*_WITHOUT_BEARING, *NOT_FOR[options.kind])
    return {name: value for name, value in notes.items() if name not in unused}
