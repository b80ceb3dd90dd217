"""Putting report.html together, once the jobs' times are known."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from egsflow.egs_dir import layout
from egsflow.plan.sets import TRAIN
from egsflow.plan.settings import Settings
from egsflow.plan.store import Plan
from egsflow.report.templates import render
from egsflow.store import schemas
from egsflow.store.records import read_record
from egsflow.store.sealed_page import write_sealed

# It keeps the page small with any corpus.
MOST_ROWS = 1000


def write_report(
    plan: Plan, settings: Settings, warnings: list[str], receipts: dict[str, Any], egs_dir: Path
) -> None:
    """`settings` includes those, such as nj, that the plan leaves out."""
    page = render(
        "report.html.j2",
        plan=plan,
        settings=asdict(settings),
        defaults=asdict(Settings()),
        warnings=warnings,
        training=plan.archives_of(TRAIN),
        jobs=list(receipts.items())[:MOST_ROWS],
        num_jobs=len(receipts),
        most_rows=MOST_ROWS,
        **read_record(egs_dir / layout.REPORT_PARTS, schemas.REPORT_PARTS),
    )
    write_sealed(egs_dir / layout.REPORT, page)
