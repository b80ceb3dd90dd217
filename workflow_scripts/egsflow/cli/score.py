"""`egsflow score`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import STANDARD_IO, open_output
from egsflow.scoring import rates
from egsflow.scoring.cosine import TOP_N
from egsflow.scoring.embeddings import as_rspecifier, is_specifier
from egsflow.scoring.evaluation import JSON_VERSION, Backend, Evaluation, scored, speakers_of
from egsflow.scoring.evaluation_set import EvaluationSet
from egsflow.scoring.outputs import require_free
from egsflow.scoring.trial_files import read_scores, read_trials, write_scores
from egsflow.wording import counted

_PATH = click.Path(path_type=Path)


@click.command("score")
@click.option("--mean", metavar="E", help="Subtract the mean of these embeddings, or this vector.")
@click.option("--cohort", metavar="E", help="Normalize the scores against these embeddings.")
@click.option(
    "--cohort-speakers", metavar="SPK2UTT", type=_PATH, help="Average the cohort by speaker first."
)
@click.option(
    "--top-n",
    type=click.IntRange(2),
    help=f"The highest cohort scores that count.  [default: {TOP_N}]",
)
@click.option(
    "--enroll", metavar="SPK2UTT", type=_PATH, help="The utterances of each trial's first id."
)
@click.option(
    "--data", metavar="DIR", type=_PATH, help="The test set, for its speakers, paths and ids."
)
@click.option("--speaker-level", type=click.IntRange(1), help="For --data, as for make-feats.")
@click.option(
    "--p-target",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=rates.P_TARGET,
    help="The prior of a target, for the minDCF.",
)
@click.option(
    "--resamples",
    type=click.IntRange(rates.FEWEST_RESAMPLES, rates.MOST_RESAMPLES),
    default=rates.RESAMPLES,
    help="How often the speakers are drawn anew, for the intervals.",
)
@click.option("--seed", type=int, default=0, help="That of those draws.")
@click.option("--compare", metavar="SCORES", help="Another system's scores of the same trials.")
@click.option("--json", "json_file", metavar="FILE", help="Write the results for a program.")
@click.option(
    "--report", metavar="FILE", help="Write an HTML page with plots and the worst errors."
)
@click.argument("trials")
@click.argument("embeddings")
@click.argument("scores")
def command(**options: Any) -> None:
    """Score trials by cosine, and give the EER and minDCF with 95% intervals.

    EMBEDDINGS and each E are an rspecifier, or a path that ends in .ark or .scp.
    """
    backend = _backend(options)
    embeddings = as_rspecifier(options["embeddings"])
    data = options["data"] and EvaluationSet.read(options["data"], options["speaker_level"])
    outputs = [options[name] for name in ("scores", "json_file", "report") if options[name]]
    _guard(outputs, embeddings, backend, data, options)

    trials = read_trials(options["trials"])
    if trials.is_target is None and (options["compare"] or options["report"]):
        raise EgsflowError(f"--compare and --report need labels, which {trials.source} lacks")
    other_scores = read_scores(options["compare"], trials) if options["compare"] else None
    scores, ids, pairs = scored(trials, embeddings, backend, data)
    write_scores(options["scores"], trials, scores)

    labels = trials.is_target
    if labels is None:
        lines = [f"scored {counted(len(scores), 'trial')}, which have no labels"]
        facts: dict[str, Any] = {"version": JSON_VERSION, "trials": len(scores)}
    else:
        settings = {name: options[name] for name in ("p_target", "resamples", "seed")}
        speakers = speakers_of(ids, pairs, labels, data)
        evaluation = Evaluation.of(trials, speakers, scores, other_scores, **settings)
        lines = evaluation.lines()
        facts = evaluation.facts()
        if options["report"]:
            from egsflow.report.scores import score_report

            _write(options["report"], score_report(evaluation, embeddings))
    if options["json_file"]:
        _write(options["json_file"], json.dumps(facts, indent=2).encode() + b"\n")
    is_output_taken = any(name in (*STANDARD_IO, "/dev/stdout") for name in outputs)
    print(*lines, sep="\n", file=sys.stderr if is_output_taken else sys.stdout)


def _backend(options: dict[str, Any]) -> Backend:
    needs = {"top_n": "cohort", "cohort_speakers": "cohort", "speaker_level": "data"}
    for name, needed in needs.items():
        if options[name] and not options[needed]:
            raise EgsflowError(f"--{name.replace('_', '-')} does nothing without --{needed}")
    for name in ("mean", "cohort", "compare", "json_file", "report", "trials", "scores"):
        if options[name] == "":
            raise EgsflowError(f"the name of the {name.replace('_', ' ')} is empty")
    return Backend(
        mean=options["mean"] and as_rspecifier(options["mean"]),
        cohort=options["cohort"] and as_rspecifier(options["cohort"]),
        cohort_speakers=options["cohort_speakers"],
        top_n=options["top_n"] or TOP_N,
        enroll=options["enroll"],
    )


def _guard(
    outputs: list[str],
    embeddings: str,
    backend: Backend,
    data: EvaluationSet | None,
    options: dict[str, Any],
) -> None:
    names = [backend.mean, backend.cohort, options["trials"], options["compare"]]
    tables = [name if is_specifier(name) else f"ark:{name}" for name in names if name]
    files = [path for path in (backend.enroll, backend.cohort_speakers) if path]
    require_free(outputs, [embeddings, *tables], files + (data.files() if data else []))


def _write(name: str, content: bytes) -> None:
    with open_output(name) as file:
        file.write(content)
