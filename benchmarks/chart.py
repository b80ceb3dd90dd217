"""Redraws docs/performance.svg from the table on making egs in docs/performance.md."""

import re
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = ("#9aa5b1", "#d9822b", "#3b6ea5", "#d5dbe1")


def main() -> None:
    section = (DOCS / "performance.md").read_text().partition("## Making egs")[2]
    table = re.search(r"(?:^\|.*\n)+", section, re.MULTILINE)[0]
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds; shorter is better")
    for column, colour in enumerate(COLOURS, 1):
        seconds = [float(row[column].split()[0]) for row in rows]
        places = np.arange(len(rows)) + 0.2 * (column - 2.5)
        bars = axes.barh(places, seconds, 0.2, color=colour, label=header[column])
        axes.bar_label(bars, fmt="%.0f", padding=2, size=8)
    axes.set_yticks(range(len(rows)), [row[0].replace(", ", ",\n") for row in rows])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
