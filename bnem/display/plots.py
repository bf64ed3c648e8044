"""The report's plots, as inline SVG. matplotlib is imported only when one is drawn."""

import io
import logging
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bnem.model.record import FitRecord, SweepRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#2563a8"
_MOST_MARKERS = 59  # a longer trace is a bare line
_RANGE_PER_MARGIN = 20  # the restarts' axis extends past their range by one such part of it, plus 1
_PLOT_SIZE = (5.2, 2.8)  # inches

_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}


def svg(name: str, size: tuple[float, float], plot: Callable[["Axes"], None]) -> str:
    """What `plot` draws, as an <svg> element. `name` seeds its ids, so they repeat and differ between plots."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it complains of a read-only home, and copes
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of glyphs that its font lacks; the browser's font draws them
        figure = Figure(size, layout="constrained")
        plot(figure.add_subplot())
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    drawn = text.getvalue()
    # Inside HTML, an <svg> needs neither the XML prologue nor its namespaces.
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", drawn[drawn.index("<svg") :], count=2)


def convergence(record: FitRecord) -> str:
    """The objective at each accepted step of the fit."""

    def plot(axes: "Axes") -> None:
        trace = record["trace"]
        axes.plot(trace, color=BLUE, marker="o" if len(trace) <= _MOST_MARKERS else None, markersize=3)
        axes.set(xlabel="accepted step", ylabel="objective")
        axes.locator_params(axis="x", integer=True)

    return svg("convergence", _PLOT_SIZE, plot)


def restarts(record: FitRecord) -> str:
    """The final objective of each start."""

    def plot(axes: "Axes") -> None:
        values = np.array(record["restarts"], float)
        axes.plot(np.arange(1, len(values) + 1), values, "o", color=BLUE)
        margin = np.ptp(values) / _RANGE_PER_MARGIN
        axes.set(xlabel="start", ylabel="final objective", ylim=(values.min() - 1 - margin, values.max() + 1 + margin))
        axes.locator_params(axis="x", integer=True)

    return svg("restarts", _PLOT_SIZE, plot)


def sweep(rows: list[SweepRow]) -> str:
    """BIC and AIC for each count of classes."""

    def plot(axes: "Axes") -> None:
        counts = [row["states"] for row in rows]
        axes.plot(counts, [row["bic"] for row in rows], "o-", color=BLUE, label="BIC")
        axes.plot(counts, [row["aic"] for row in rows], "o--", color="grey", markersize=4, label="AIC")
        axes.set(xlabel="classes", ylabel="lower is better")
        axes.locator_params(axis="x", integer=True)
        axes.legend(frameon=False)

    return svg("sweep", _PLOT_SIZE, plot)
