"""Making the plan, or finding that the stored one still holds."""

from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from egsflow.corpus.arrays import load_arrays, unpack_paths
from egsflow.corpus.data_dir import DataDir, read_data_dir, table_paths
from egsflow.corpus.pipes import PipeCache
from egsflow.corpus.probe import probe_features
from egsflow.corpus.stamps import stamp_sources
from egsflow.digests import digest_of, file_checksum
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.locations import is_pipe
from egsflow.plan import estimate
from egsflow.plan.heldout import heldout_files
from egsflow.plan.sample import Pool
from egsflow.plan.select import Selector
from egsflow.plan.sets import SETS, TRAIN, VALID, ArchiveSet
from egsflow.plan.settings import MAX_ARCHIVES, Settings
from egsflow.plan.split import diagnostic_lengths, split_utterances
from egsflow.plan.split_corpus import CORPUS, SplitCorpus
from egsflow.plan.store import FORMAT_VERSION, Archive, NewerFormatError, Plan, load_plan
from egsflow.randomness import Purpose, SeededRandom
from egsflow.wording import counted, first_few

MAX_DECK_SIZE = 50_000_000


@dataclass(frozen=True)
class Request:
    """Relative paths in the tables resolve against `launch_dir`. All three are absolute."""

    data_dir: Path
    egs_dir: Path
    launch_dir: Path
    settings: Settings

    @cached_property
    def table_checksums(self) -> dict[str, str]:
        paths = table_paths(self.data_dir)
        if label_map := self.settings.label_map:
            paths["label_map"] = Path(label_map)
            if not paths["label_map"].is_file():
                raise EgsflowError(f"label_map: {label_map} is not a file")
        return {name: file_checksum(path) for name, path in paths.items()}

    @property
    def key(self) -> str:
        directories = [str(self.data_dir), str(self.egs_dir), str(self.launch_dir)]
        settings = asdict(self.settings.content_only())
        return digest_of(FORMAT_VERSION, settings, directories, self.table_checksums)


def make_plan(request: Request, pipe_cache: PipeCache) -> tuple[Plan, SplitCorpus | None]:
    """The corpus is None when the stored plan holds, and the stored corpus with it."""
    stored = _stored_plan(request.egs_dir, request.key)
    return (stored, None) if stored else plan_afresh(request, pipe_cache)


def plan_afresh(request: Request, pipe_cache: PipeCache) -> tuple[Plan, SplitCorpus]:
    settings, launch_dir = request.settings, str(request.launch_dir)
    data = read_data_dir(request.data_dir, launch_dir)
    feat_dim = probe_features(data, pipe_cache, launch_dir, settings.nj)
    notes: list[str] = _sampling_notes(settings)
    warnings: list[str] = []
    corpus = _make_corpus(data, settings, notes, warnings)
    utterances = corpus.utterances
    train_frames = int(utterances.frames[corpus.rows[TRAIN.name]].sum(dtype=np.int64))

    archives = []
    for archive_set in SETS.values():
        is_train = archive_set is TRAIN
        lengths = (
            _training_lengths(settings, train_frames) if is_train else diagnostic_lengths(settings)
        )
        archives += _plan_set(request, corpus, archive_set, lengths, feat_dim, warnings)
    if too_short := int((utterances.frames < settings.min_frames_per_chunk).sum()):
        warnings.append(
            f"{counted(too_short, 'utterance')} below min_frames_per_chunk will never be used"
        )
    plan = Plan(
        key=request.key,
        settings=settings.content_only(),
        data_dir=str(request.data_dir),
        egs_dir=str(request.egs_dir),
        launch_dir=launch_dir,
        table_checksums=request.table_checksums,
        features_digest=_features_digest(
            utterances.sources, utterances.stamps, corpus.unused_sources, launch_dir
        ),
        corpus_digest=corpus.digest(),
        feat_dim=feat_dim,
        num_labels=len(corpus.speakers),
        num_speakers=int(np.count_nonzero(np.bincount(utterances.labels))),
        num_utterances=len(utterances),
        num_train_frames=train_frames,
        num_pipes=sum(map(is_pipe, utterances.sources)),
        table_bytes=estimate.table_bytes(corpus, archives, str(request.egs_dir), settings.virtual),
        num_removed=corpus.removed.count(b"\n"),
        heldout_files=heldout_files(corpus.held_out) if corpus.held_out else [],
        archives=[archive for archive, _ in archives],
        notes=notes,
        warnings=warnings,
    )
    return plan, corpus


def _sampling_notes(settings: Settings) -> list[str]:
    power = 1 - settings.speaker_balance
    effects = {
        "num_archives": "replaces the formula",
        "utterance_weighting": "picks a speaker's utterances in proportion to their frames",
        "speaker_balance": f"draws speakers by their speech to the power {power:g}",
    }
    values, usual = asdict(settings), asdict(Settings())
    return [
        f"{name} {values[name]} {effect}"
        for name, effect in effects.items()
        if values[name] != usual[name]
    ]


def _make_corpus(
    data: DataDir, settings: Settings, notes: list[str], warnings: list[str]
) -> SplitCorpus:
    chosen = Selector(data, settings, notes, warnings).select()
    rows = split_utterances(chosen.utterances, chosen.recordings, settings, warnings)
    if chosen.recordings:
        valid = rows[VALID.name].tolist()
        recordings = counted(len({chosen.recordings[row] for row in valid}), "recording")
        notes.append(
            f"utt2uniq keeps copies together: {len(valid):,} held-out utterances of {recordings}"
        )
    unused = sorted(set(data.utterances.sources) - set(chosen.utterances.sources))
    return SplitCorpus(
        chosen.utterances, chosen.speakers, rows, chosen.held_out, chosen.removed, unused
    )


def _stored_plan(egs_dir: Path, key: str) -> Plan | None:
    try:
        plan = load_plan(egs_dir)
        if plan.key != key:
            return None
        arrays = load_arrays(egs_dir / CORPUS)
    except NewerFormatError:
        raise
    except (EgsflowError, FileNotFoundError, NotADirectoryError):
        return None
    sources, unused = unpack_paths(arrays["sources"]), unpack_paths(arrays["unused_sources"])
    digest = _features_digest(
        sources, stamp_sources(sources, plan.launch_dir), unused, plan.launch_dir
    )
    return plan if digest == plan.features_digest else None


def _features_digest(
    sources: list[str], stamps: np.ndarray, unused: list[str], launch_dir: str
) -> str:
    return digest_of(sources, stamps.tobytes(), stamp_sources(unused, launch_dir).tobytes())


def _training_lengths(settings: Settings, train_frames: int) -> list[int]:
    count = (
        settings.num_archives or train_frames * settings.num_repeats // settings.frames_per_iter + 1
    )
    if count > MAX_ARCHIVES:
        raise EgsflowError(
            f"these settings make {count:,} archives, and the limit is {MAX_ARCHIVES:,}; "
            "raise frames_per_iter or lower num_repeats"
        )
    # The Nth draw is archive N's, however many archives there are.
    choices = settings.max_frames_per_chunk - settings.min_frames_per_chunk + 1
    draws = SeededRandom(settings.seed, Purpose.CHUNK_LENGTH).below(choices, count)
    return [settings.min_frames_per_chunk + draw for draw in draws.tolist()]


def _plan_set(
    request: Request,
    corpus: SplitCorpus,
    archive_set: ArchiveSet,
    lengths: list[int],
    feat_dim: int,
    warnings: list[str],
) -> list[tuple[Archive, estimate.RecordSize]]:
    settings = request.settings
    pool = Pool(corpus, archive_set, settings)
    if len(pool.labels) * pool.repeats > MAX_DECK_SIZE:
        raise EgsflowError(
            f"{counted(len(pool.labels), 'speaker')} times num_repeats ({pool.repeats:,}) is above "
            f"the limit of {MAX_DECK_SIZE:,}; lower num_repeats"
        )
    left_out = [corpus.speakers[label] for label in pool.labels[pool.longest < max(lengths)]]
    if left_out:
        warnings.append(
            f"{counted(len(left_out), 'speaker')} left out of {archive_set.stem}.* archives whose "
            f"chunks are longer than any of their utterances there: {first_few(left_out)} "
            "(all are in temp/speakers_left_out)"
        )
    is_train = archive_set is TRAIN
    target_frames = settings.frames_per_iter if is_train else settings.frames_per_iter_diagnostic
    pool_digest = corpus.utterances.take(corpus.rows[archive_set.name]).digest()

    @cache
    def count_and_size(length: int) -> tuple[int, estimate.RecordSize]:
        count = min(target_frames // length + 1, len(pool.speakers_for(length)) * pool.repeats)
        return count, estimate.record_size(corpus, pool, length, count, feat_dim, settings.compress)

    archives = []
    for number, length in enumerate(lengths, 1):
        count, record = count_and_size(length)
        ark_path = f"{request.egs_dir}/{archive_set.stem}.{number}.ark"
        drawn_from = [pool_digest, settings.seed, archive_set.number, number, pool.rules()]
        size = record.ark_bytes(count), record.scp_bytes(count, ark_path)
        digest = digest_of(FORMAT_VERSION, drawn_from, length, count)
        archives.append((Archive(archive_set.name, number, length, count, *size, digest), record))
    return archives
