"""What `egsflow score` does, from its files to scores and error rates."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.array_types import Floats, Numbers
from egsflow.errors import EgsflowError
from egsflow.scoring.cosine import Vectors, score_pairs
from egsflow.scoring.embeddings import Embeddings, read_embeddings, read_groups, read_mean
from egsflow.scoring.evaluation_set import EvaluationSet
from egsflow.scoring.matching import our_ids
from egsflow.scoring.rates import Difference, ErrorRates, compare_scores, error_rates
from egsflow.scoring.trial_files import Trials
from egsflow.scoring.trial_speakers import GUESSED, TrialSpeakers, trial_speakers
from egsflow.wording import as_text, counted, first_few

logger = logging.getLogger("egsflow")
JSON_VERSION = 1


@dataclass(frozen=True)
class Backend:
    """How embeddings become scores. The fields are the options of the same names."""

    mean: str | None
    cohort: str | None
    cohort_speakers: Path | None
    top_n: int
    enroll: Path | None


@dataclass(frozen=True)
class Sides:
    """The utterances and the enrolled models that the trials name."""

    vectors: Vectors
    ids: list[bytes]
    """For each row of `vectors`, its utterance, or the first of those that it was enrolled from."""
    pairs: Numbers


def scored(
    trials: Trials, rspecifier: str, backend: Backend, data: EvaluationSet | None
) -> tuple[Floats, list[bytes], Numbers]:
    """The scores; the id of each side; and the trials as indexes in those."""
    mean = None if backend.mean is None else read_mean(backend.mean)
    sides = _sides(trials, read_embeddings(rspecifier), backend.enroll, data)
    cohort = _cohort(backend, sides.ids)
    scores = score_pairs(sides.vectors, sides.pairs, mean, cohort, backend.top_n)
    return scores, sides.ids, sides.pairs


def _sides(
    trials: Trials, embeddings: Embeddings, enroll: Path | None, data: EvaluationSet | None
) -> Sides:
    def keys_of(names: list[bytes]) -> list[bytes]:
        keys = our_ids(names, embeddings.by_key, data) if data else names
        embeddings.require(keys, "" if data else "; for paths or original ids, give --data")
        return keys

    if enroll is None:
        keys = keys_of(trials.names)
        return Sides(embeddings.vectors(keys), keys, trials.pairs.astype(np.int64))

    model_names, model_rows = _column(trials, 0)
    test_names, test_rows = _column(trials, 1)
    groups = read_groups(enroll)
    if missing := [name for name in model_names if name not in groups]:
        raise EgsflowError(f"{enroll} lacks the trials' first ids {first_few(missing)}")
    utterances = list(dict.fromkeys(each for name in model_names for each in groups[name]))
    key_of = dict(zip(utterances, keys_of(utterances), strict=True))
    groups = {name: [key_of[each] for each in groups[name]] for name in model_names}
    test_keys = keys_of(test_names)

    models = embeddings.means(groups, str(enroll)).vectors()
    rows = np.concatenate([models.rows, embeddings.vectors(test_keys).rows])
    names = model_names + test_keys
    return Sides(
        Vectors(rows, embeddings.source, lambda row: as_text(names[row])),
        [keys[0] for keys in groups.values()] + test_keys,
        np.column_stack([model_rows, len(model_names) + test_rows]),
    )


def _column(trials: Trials, column: int) -> tuple[list[bytes], Numbers]:
    indexes, rows = np.unique(trials.pairs[:, column], return_inverse=True)
    return [trials.names[index] for index in indexes], rows


def _cohort(backend: Backend, test_ids: list[bytes]) -> Vectors | None:
    if backend.cohort is None:
        return None
    cohort = read_embeddings(backend.cohort)
    if shared := sorted(cohort.by_key.keys() & set(test_ids)):
        logger.warning(
            f"the cohort has {counted(len(shared), 'id')} of the trials, such as "
            f"{as_text(shared[0])}; it should be of other speakers"
        )
    if backend.cohort_speakers:
        cohort = cohort.means(read_groups(backend.cohort_speakers), backend.cohort)
    return cohort.vectors()


def speakers_of(
    ids: list[bytes], pairs: Numbers, is_target: NDArray[np.bool_], data: EvaluationSet | None
) -> TrialSpeakers:
    listed = None
    if data:
        numbers = dict(zip(data.ids, data.speaker_numbers.tolist(), strict=True))
        if all(each in numbers for each in ids):
            listed = [data.speakers[numbers[each]] for each in ids]
    speakers = trial_speakers(ids, listed, pairs, is_target)
    if speakers.origin == GUESSED:
        logger.warning(
            "the speakers are not known, so one may count as several and narrow the intervals; "
            "give --data with the speakers of all utterances"
        )
    return speakers


@dataclass(frozen=True)
class Evaluation:
    trials: Trials
    is_target: NDArray[np.bool_]
    speakers: TrialSpeakers
    scores: Floats
    rates: ErrorRates
    other_scores: np.ndarray | None
    other_rates: ErrorRates | None
    differences: dict[str, Difference]
    """Empty without another system."""

    @staticmethod
    def of(
        trials: Trials,
        speakers: TrialSpeakers,
        scores: Floats,
        other_scores: np.ndarray | None,
        **settings: Any,
    ) -> "Evaluation":
        """`settings` are those of `error_rates`."""
        labels = trials.is_target
        assert labels is not None
        sides = speakers.sides if len(speakers.names) > 1 else None
        rates = error_rates(scores, labels, sides, **settings)
        other_rates = None
        differences = {}
        if other_scores is not None:
            other_rates = error_rates(other_scores, labels, sides, **settings)
            differences = compare_scores(scores, other_scores, labels, speakers.sides, **settings)
        return Evaluation(
            trials, labels, speakers, scores, rates, other_scores, other_rates, differences
        )

    def lines(self) -> list[str]:
        rates = self.rates
        speakers = counted(len(self.speakers.names), "speaker")
        lines = [
            f"{counted(rates.trials, 'trial')}, of which {rates.targets:,} are targets; "
            f"{speakers}, {self.speakers.origin}",
            *str(rates).splitlines(),
        ]
        if self.other_rates:
            lines += [f"The other system: {line}" for line in str(self.other_rates).splitlines()]
            lines.append(_verdict("EER", self.differences["eer"], 100, " points"))
            lines.append(_verdict("minDCF", self.differences["min_dcf"], 1, ""))
        return lines

    def facts(self) -> dict[str, Any]:
        facts = {"version": JSON_VERSION, **asdict(self.rates)}
        if self.other_rates:
            facts["other"] = asdict(self.other_rates)
            facts["differences"] = {name: asdict(each) for name, each in self.differences.items()}
        return facts


def _verdict(name: str, difference: Difference, scale: float, unit: str) -> str:
    low, high = (scale * each for each in difference.interval)
    verdict = "chance can explain that"
    if difference.is_significant:
        better = "this" if difference.value < 0 else "the other"
        verdict = f"that is more than chance, and {better} system is better"
    return (
        f"This system's {name} less the other's is {scale * difference.value:+.3g}{unit} "
        f"(95% interval {low:+.3g} to {high:+.3g}): {verdict}"
    )
