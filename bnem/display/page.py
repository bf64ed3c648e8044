"""The HTML report: one file that loads nothing and runs no script."""

import html
import re
from typing import NamedTuple

import jinja2

from bnem.diagnostics.missingness import Missingness
from bnem.diagnostics.profiles import Profile, profiles
from bnem.diagnostics.results import Diagnosis
from bnem.display import diagnose, drawing, figures, plots
from bnem.display.diagnose import Listing
from bnem.display.grids import THIN, Grid, grids
from bnem.display.profiles import item_rows
from bnem.display.report import ReportContents, assumptions, class_shares, lead
from bnem.display.sensitivity import sensitivity_section
from bnem.errors import BnemError
from bnem.model.base import Model
from bnem.model.record import FitRecord
from bnem.questions.sensitivity import Sensitivity

_PROFILE_MEMORY = 10**8  # bytes
MOST_ROWS = 2000  # of one table
_MOST_OPEN_CELLS = 5000  # with more in all, the tables start folded
# Between these sizes, a figure is written with commas and one decimal.
_LEAST_AMOUNT = 100
_MOST_AMOUNT = 1e12
# The keys of the fit record that the page shows, and their labels.
_FIGURES = {
    "status": "Status",
    "method": "Method",
    "engine": "Engine",
    "iterations": "Iterations",
    "cases": "Cases",
    "steps": "Steps",
    "missing_cells": "Missing cells",
    "parameters": "Parameters",
    "log_likelihood": "Log-likelihood",
    "bic": "BIC",
    "deviance": "Deviance",
    "df": "Degrees of freedom",
}


def page(model: Model, missing: Missingness | None, sensitivity: str | None = None) -> str:
    """The report on a model that was not checked against data."""
    return report_page(ReportContents(model, missing), sensitivity)


def sensitivity_page(found: Sensitivity) -> str:
    """The report on the model as it was fitted at risk 1, with a section on the risks."""
    return page(found.model, None, sensitivity=sensitivity_section(found))


def report_page(contents: ReportContents, sensitivity: str | None = None) -> str:
    """The whole page. `sensitivity` is one more section, as HTML in which users' text is escaped."""
    if contents.sensitivity is not None:
        sensitivity = sensitivity_section(contents.sensitivity)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bnem.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"amount": figures.amount, "percent": figures.percent, "with_code": _with_code}
    model = contents.model
    missing = contents.missing
    record: FitRecord = model.fit or {}
    tables = list(grids(model, most_rows=MOST_ROWS))
    classes = _profiles(model)
    return environment.get_template("report.html").render(
        model=model,
        record=record,
        findings=lead(contents, classes),
        assumptions=assumptions(model),
        drawing=drawing.draw(model),
        node_height=drawing.HEIGHT,
        profiles=[(own, class_shares(own, contents.diagnosis), item_rows(own)) for own in classes],
        checks=_Checks.of(contents.diagnosis) if contents.diagnosis else None,
        missing=missing,
        missing_map=plots.missing_map(missing) if missing and missing.shares.any() else None,
        sensitivity=sensitivity,
        tables=tables,
        anchors=_anchors(tables),
        unfolded=sum(len(grid.rows) * len(grid.columns) for grid in tables) <= _MOST_OPEN_CELLS,
        thin=THIN,
        sweep=plots.sweep(record["sweep"]) if record.get("sweep") else None,
        figures=_headline_figures(record),
        convergence=plots.convergence(record) if record.get("trace") else None,
        restarts=plots.restarts(record) if len(record.get("restarts", ())) > 1 else None,
    )


class _Checks(NamedTuple):
    """A diagnosis, as the page lays it out."""

    tests: list[Listing]
    classes: list[Listing]
    blanks: list[Listing]
    notes: list[str]
    suspects: set[str]  # the variables of the worst pair and the worst table, if those fail

    @classmethod
    def of(cls, found: Diagnosis) -> "_Checks":
        pairs, tables = diagnose.misfits(found)
        suspects = {name for pair in pairs[:1] for name in pair["variables"]} | {own["variable"] for own in tables[:1]}
        return cls(
            tests=list(diagnose.worst_listings(found)),
            classes=list(diagnose.class_listings(found)),
            blanks=list(diagnose.blank_listings(found)),
            notes=diagnose.notes(found),
            suspects=suspects,
        )


def _profiles(model: Model) -> list[Profile]:
    try:
        return list(profiles(model, _PROFILE_MEMORY))
    except BnemError:  # too costly to work out; the tables still show each item
        return []


def _with_code(text: str) -> str:
    """The text as HTML, with what stands between backticks marked as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text))


def _anchors(tables: list[Grid]) -> dict[str, int]:
    """For each variable, the position of its first grid, to which its box in the graph links."""
    anchors: dict[str, int] = {}
    for index, grid in enumerate(tables):
        if grid.variable is not None:
            anchors.setdefault(grid.variable, index)
    return anchors


def _headline_figures(record: FitRecord) -> dict[str, str]:
    shown = {}
    for key, label in _FIGURES.items():
        value = record.get(key)
        if isinstance(value, str):
            shown[label] = value
        elif isinstance(value, int | float):
            is_amount = _LEAST_AMOUNT < abs(value) < _MOST_AMOUNT
            shown[label] = figures.amount(value) if is_amount else figures.real(value)
    return shown
