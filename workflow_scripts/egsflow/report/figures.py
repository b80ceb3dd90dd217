"""What all plots of the reports share."""

import io

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

BLUE = "#3b6ea5"
ORANGE = "#d9822b"
MOST_POINTS = 1000


def new_axes(x_label: str, y_label: str) -> Axes:
    # Fixed margins: an automatic layout would draw everything twice.
    axes = Figure(figsize=(4.2, 3)).add_axes((0.18, 0.16, 0.78, 0.8))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))
    return axes


def as_svg(axes: Axes) -> str:
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        axes.figure.canvas.print_figure(text, format="svg", metadata=metadata)
    document = text.getvalue()
    return document[document.index("<svg") :]
