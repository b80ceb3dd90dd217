"""The one model behind config.yaml, `--config` and the flags of `egsflow get-egs`."""

import difflib
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Literal

from egsflow.errors import EgsflowError

MAX_CHUNK_FRAMES = 1_000_000
MAX_ARCHIVES = 100_000
# The usage text of get_egs.sh names these, though the script itself rejects them.
ALIASES = {"min_frames_per_eg": "min_frames_per_chunk", "max_frames_per_eg": "max_frames_per_chunk"}


def _setting(default: Any, description: str, **limits: float) -> Any:
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True)
class Settings:
    """A plain dataclass, so that jobs need not import the validator."""

    min_frames_per_chunk: int = _setting(50, "Shortest chunk.", ge=2, le=MAX_CHUNK_FRAMES)
    max_frames_per_chunk: int = _setting(300, "Longest chunk.", ge=2, le=MAX_CHUNK_FRAMES)
    frames_per_iter: int = _setting(10_000_000, "Target frames per training archive.", ge=1)
    num_repeats: int = _setting(1, "Examples per speaker in a full archive.", ge=1)
    num_heldout_utts: int = _setting(100, "Utterances held out for validation.", ge=0)
    num_diagnostic_archives: int = _setting(3, "Archives per diagnostic set.", ge=1, le=1000)
    frames_per_iter_diagnostic: int = _setting(100_000, "Target frames in each of those.", ge=1)
    num_archives: int | None = _setting(
        None, "Training archives, in place of the formula.", ge=1, le=MAX_ARCHIVES
    )
    num_heldout_speakers: int = _setting(0, "Speakers kept out of training, in heldout/.", ge=0)
    group_copies: bool = _setting(True, "Without utt2uniq, tell augmented copies by their names.")
    min_frames_per_utt: int = _setting(0, "Remove shorter utterances.", ge=0, lt=2**31)
    min_utts_per_speaker: int = _setting(0, "Then remove speakers with fewer.", ge=0, lt=2**31)
    label_map: str | None = _setting(None, "A spk2int file to take the labels from.")
    utterance_weighting: Literal["uniform", "length"] = _setting(
        "uniform", "How a speaker's utterance is chosen: uniform or length."
    )
    speaker_balance: float = _setting(
        1.0, "From 1, all speakers alike, to 0, by their speech.", ge=0, le=1
    )
    seed: int = _setting(123, "The same seed gives the same bytes.", ge=0, lt=2**63)
    compress: bool = _setting(True, "Store a byte per value instead of a float.")
    requantize: bool = _setting(False, "Compress every chunk afresh, for Kaldi's exact bytes.")
    virtual: bool = _setting(False, "Stop at the plan; ChunkSource reads the features directly.")
    nj: int = _setting(6, "Most archives dumped at once.", ge=1, le=MAX_ARCHIVES)
    buffer_mb: float = _setting(256.0, "Memory for a dump job's output, in MB.", gt=0, le=1e6)
    cmd: str = _setting("run.pl", "How to run jobs: run.pl, or a wrapper such as queue.pl.")
    stage: int = _setting(0, "Ignored: whatever is missing or outdated is rebuilt.")

    def content_only(self) -> "Settings":
        """With defaults for the settings that have no bearing on the output."""
        usual = Settings()
        return replace(
            self, nj=usual.nj, buffer_mb=usual.buffer_mb, cmd=usual.cmd, stage=usual.stage
        )

    def wrapper(self) -> list[str]:
        """The words of `cmd`; none if it means local."""
        try:
            words = shlex.split(self.cmd)
        except ValueError as error:
            raise EgsflowError(f"cmd: {error}") from None
        if not words:
            raise EgsflowError("cmd is empty; use run.pl to run jobs on this machine")
        return [] if os.path.basename(words[0]) == "run.pl" else words


def setting_fields() -> dict[str, Field[Any]]:
    return {setting.name: setting for setting in fields(Settings)}


def unknown_setting(name: str, other_names: Iterable[str] = ()) -> EgsflowError:
    nearest = difflib.get_close_matches(name, [*setting_fields(), *other_names], n=1, cutoff=0.4)
    hint = f"did you mean {nearest[0]}?" if nearest else "`egsflow get-egs --help` lists them"
    return EgsflowError(f"{name} is not a setting; {hint}")


def canonical_name(name: str) -> str:
    name = name.replace("-", "_")
    return ALIASES.get(name, name)


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Validate settings as YAML, Snakemake or the shell delivers them."""
    from pydantic import TypeAdapter, ValidationError

    known = setting_fields()
    given = {}
    for spelling, value in values.items():
        name = canonical_name(str(spelling))
        if name not in known:
            raise unknown_setting(name, ("data", "egs_dir"))
        is_whole = known[name].type in (int, int | None)
        if (is_whole or known[name].type is float) and isinstance(value, bool):
            raise EgsflowError(f"{name}: expected a number, not {value}")
        if known[name].default is None and value in ("", "null", "None", "none"):
            value = None
        if is_whole and isinstance(value, str) and "e" in value.lower():
            with suppress(ValueError):
                value = float(value)
        if is_whole and isinstance(value, float) and abs(value) >= 2**63:
            raise EgsflowError(f"{name} is {value:g}, which is far too large")
        given[name] = value
    try:
        settings = TypeAdapter(Settings).validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        rule = problem["msg"].replace("Input ", "it ", 1).partition(", unable to")[0]
        rule = "it is far too large" if problem["type"] == "int_parsing_size" else rule
        raise EgsflowError(f"{problem['loc'][0]} is {problem['input']!r}, but {rule}") from None
    if settings.min_frames_per_chunk > settings.max_frames_per_chunk:
        raise EgsflowError(
            f"min_frames_per_chunk ({settings.min_frames_per_chunk}) is above "
            f"max_frames_per_chunk ({settings.max_frames_per_chunk})"
        )
    if settings.num_heldout_speakers == 1:
        raise EgsflowError("num_heldout_speakers is 1, but nontarget trials need 2 or more")
    settings.wrapper()
    return settings
