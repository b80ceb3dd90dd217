"""The draw_report step: all that the plan alone decides, worked out while the dumps run."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from egsflow.files import write_json
from egsflow.plan import layout
from egsflow.plan.arrays import load_arrays, unpack_strings
from egsflow.plan.model import Plan
from egsflow.report import plots
from egsflow.report.coverage import coverage_curve
from egsflow.report.page import MOST_ROWS
from egsflow.wording import as_text, counted

_SPEAKERS_NAMED = 3


def draw_report(plan: Plan, egs_dir: Path) -> None:
    corpus = load_arrays(egs_dir / layout.CORPUS, ["frames", "speakers", layout.TRAIN.name])
    frames, train_rows = corpus["frames"], corpus[layout.TRAIN.name]
    examples = np.array((egs_dir / layout.TRAIN.pdf2num).read_bytes().split(), np.int64)
    speakers, order = unpack_strings(corpus["speakers"]), np.argsort(examples, kind="stable")
    curve = coverage_curve(plan, frames, len(train_rows), egs_dir)
    left_out = list(_left_out(plan, egs_dir))

    def named(labels: np.ndarray) -> list[tuple[str, int]]:
        return [
            (as_text(speakers[label]), int(examples[label])) for label in labels[:_SPEAKERS_NAMED]
        ]

    chunk_lengths = [archive.length for archive in plan.archives_of(layout.TRAIN)]
    parts: dict[str, Any] = {
        "lengths_plot": plots.lengths_plot(frames[train_rows], chunk_lengths),
        "speakers_plot": plots.speakers_plot(examples),
        "coverage_plot": plots.coverage_plot(curve),
        "frames_seen": curve[-1].frames,
        "utterances_seen": curve[-1].utterances,
        "median_length": int(np.median(frames[train_rows])),
        "fewest": named(order),
        "most": named(order[::-1]),
        "left_out": left_out[:MOST_ROWS],
        "num_left_out": len(left_out),
    }
    write_json(egs_dir / layout.REPORT_PARTS, parts)


def _rows(path: Path) -> Iterator[list[str]]:
    with open(path, "rb") as lines:
        yield from (list(map(as_text, line.split())) for line in lines)


def _left_out(plan: Plan, egs_dir: Path) -> Iterator[tuple[str, str, str]]:
    """A speaker, what is left out, and why."""
    for speaker, set_name, longest, missed in _rows(egs_dir / layout.LEFT_OUT):
        what = f"from {counted(int(missed), set_name + ' archive')}"
        yield speaker, what, f"its longest utterance there has {longest} frames"
    if plan.num_removed:
        removed = Counter(
            (speaker, setting) for _, speaker, setting in _rows(egs_dir / layout.REMOVED)
        )
        for (speaker, setting), count in removed.items():
            yield (
                speaker,
                counted(count, "utterance"),
                f"{setting} is {getattr(plan.settings, setting)}",
            )
    if plan.heldout_files:
        for speaker, *utterances in _rows(egs_dir / layout.HELD_OUT / "spk2utt"):
            yield speaker, counted(len(utterances), "utterance"), "held out, in heldout/"
