"""The HTML report: one file that loads nothing and runs no script. templates/report.html lays it out."""

import html
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jinja2
import numpy as np

from bnem.data.state_order import meant_order
from bnem.diagnostics.blanks import Missingness
from bnem.diagnostics.classes import ContinuousItem, DiscreteItem, Profile, profiles
from bnem.diagnostics.diagnosis import Diagnosis
from bnem.diagnostics.links import Link, links, predictors
from bnem.display import diagnose, drawing, plots, sensitivity
from bnem.display.figures import Listing, amount, percent, real, rough
from bnem.display.grids import THIN, Cell, Grid, Row, grids
from bnem.display.score import prediction_findings, prediction_listings
from bnem.errors import BnemError, Notice, counted, listing
from bnem.families.regression import StateRegression
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord, has_learned_edges, recorded_target
from bnem.questions.sensitivity import Sensitivity
from bnem.scoring.totals import Score

_MEMORY = 10**8  # bytes, for the profiles and the links
_MOST_LINKED = 200  # variables of a model whose links are measured
_MOST_LINKS = 15
_MOST_BLANK_ROWS = 30
_LEAST_PATTERN = 0.01  # of the cases
_MOST_ROWS = 2000  # of one table
_MOST_OPEN_CELLS = 1500  # with more in all, the tables start folded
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
_KINDS = {"bayesian": "Bayesian network", "markov": "Markov random field", "gaussian": "Linear-Gaussian network"}
_UNSHOWN_SETTINGS = ("batches", "files")  # fingerprints

_LEAST_LABELLED = 0.16  # a narrower part of a bar has no room for its figure
_LIGHTEST = 92  # of the first state's blue, in percent
_DARKEST = 32  # of the last state's
_DARK = 58  # under this lightness, text is white


@dataclass(frozen=True)
class ReportContents:
    """What the page shows."""

    model: Model
    files: Sequence[str] = ()  # the names of the data
    missing: Missingness | None = None  # None without data
    diagnosis: Diagnosis | None = None
    score: Score | None = None  # in place of that, for a model that is made for a target
    unchecked: str = "Pass the data to `bnem report` for that."  # why there is no diagnosis
    notices: list[Notice] = field(default_factory=list)
    sensitivity: Sensitivity | None = None


def sensitivity_page(found: Sensitivity) -> str:
    """The report on the model as it was fitted at risk 1, with a section on the risks."""
    return report_page(ReportContents(found.model, sensitivity=found))


def report_page(contents: ReportContents) -> str:
    """The text of the page."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bnem.display"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"amount": amount, "percent": percent, "rough": rough, "with_code": _with_code}
    model = contents.model
    missing = contents.missing
    record: FitRecord = model.fit or {}
    tables = [_in_meant_order(_pivoted(grid), model) for grid in grids(model, most_rows=_MOST_ROWS)]
    target = recorded_target(record)  # if so, the edges and the classes are machinery, and mean nothing
    classes = [] if target else _profiles(model)
    strongest = _links(model)
    return environment.get_template("report.html").render(
        model=model,
        title=_title(contents),
        subtitle=_subtitle(model),
        record=record,
        target=target,
        prediction=list(prediction_listings(contents.score)) if contents.score else [],
        findings=_findings(contents, classes, strongest),
        links=strongest[:_MOST_LINKS],
        assumptions=_assumptions(model),
        drawing=None if target else drawing.draw(model),
        node_height=drawing.HEIGHT,
        profiles=[(own, _class_shares(own, contents.diagnosis), _item_rows(own)) for own in classes],
        checks=_Checks.of(contents.diagnosis) if contents.diagnosis else None,
        missing=missing,
        blanks=_Blanks.of(missing) if missing and missing.shares.any() else None,
        sensitivity=contents.sensitivity and sensitivity.sensitivity_section(contents.sensitivity),
        tables=tables,
        anchors=_anchors(tables),
        unfolded=not target and sum(len(grid.rows) * len(grid.columns) for grid in tables) <= _MOST_OPEN_CELLS,
        thin=THIN if any(row.thin for grid in tables for row in grid.rows) else None,
        rows="steps" if model.has_sequences else "rows",
        sweep=plots.sweep(record["sweep"]) if record.get("sweep") else None,
        figures=_headline_figures(record),
        settings=_settings(record),
        convergence=plots.convergence(record) if record.get("trace") else None,
        restarts=plots.restarts(record) if len(record.get("restarts", ())) > 1 else None,
    )


def _title(contents: ReportContents) -> str:
    """The model's name, or else what it is a model of. A file is named without its folder."""
    if contents.model.name:
        return contents.model.name
    files = [os.path.basename(name) for name in contents.files if "." in name]  # not <stdin> or DataFrame
    if target := recorded_target(contents.model.fit):
        return f"Predicting {target} in {listing(files, 3)}" if files else f"Predicting {target}"
    return f"A model of {listing(files or [variable.name for variable in contents.model.declared], 3)}"


def _subtitle(model: Model) -> str:
    text = f"{_KINDS[model.file_kind]} of {counted(len(model.declared), 'variable')}"
    if not model.fit:
        return f"{text}, with no record of a fit."
    if has_learned_edges(model.fit) and not recorded_target(model.fit):
        text += f" and {counted(len(model.edges()), 'edge')} that a search chose"
    if cases := model.fit.get("cases"):
        text += f", fitted to {counted(round(cases, 1), 'sequence' if model.has_sequences else 'case')}"
    return f"{text}."


class _LinkRow(NamedTuple):
    """A link in words."""

    outcome: str  # such as P(Cough=yes)
    parent: str
    ends: list[tuple[str, str]]  # each is a value of the parent, and the outcome there


def _links(model: Model) -> list[_LinkRow]:
    if not isinstance(model, BayesianNetwork) or len(model.variables) > _MOST_LINKED:
        return []
    target = recorded_target(model.fit)
    try:
        return [_link_row(link) for link in (predictors(model, target, _MEMORY) if target else links(model, _MEMORY))]
    except BnemError:  # too costly to work out; the tables still show each edge
        return []


def _link_row(link: Link) -> _LinkRow:
    settings = link.settings if isinstance(link.settings[0], str) else _told_apart(link.settings)
    if link.state is None:
        return _LinkRow(f"mean {link.child}", link.parent, list(zip(settings, _told_apart(link.margins))))
    shares = [f"{p:.0%}" if 0.01 < p < 0.99 else "<1%" if p < 0.5 else ">99%" for p in link.margins]
    return _LinkRow(f"P({link.child}={link.state})", link.parent, list(zip(settings, shares)))


def _told_apart(pair: Sequence[float]) -> list[str]:
    """Two numbers, with just the decimals that give their difference two digits."""
    decimals = max(0, 1 - math.floor(math.log10(abs(pair[1] - pair[0]))))
    return [f"{number:,.{decimals}f}" for number in pair]


class _Blanks(NamedTuple):
    """The variables with most blanks, against the commonest patterns."""

    rows: list[tuple[str, float, list[bool]]]  # a variable, its share of blanks, and whether each pattern has it
    patterns: list[float]  # the share of the cases in each
    omitted: int  # variables with blanks

    @classmethod
    def of(cls, missing: Missingness) -> "_Blanks":
        patterns = [pattern for pattern in missing.patterns if pattern.weight >= _LEAST_PATTERN * missing.cases]
        patterns = [pattern for pattern in patterns if pattern.blank]
        shares = sorted(zip(missing.names, missing.shares.tolist()), key=lambda pair: -pair[1])
        rows = [(name, share, [name in pattern.blank for pattern in patterns]) for name, share in shares if share]
        weights = [pattern.weight / missing.cases for pattern in patterns]
        return cls(rows[:_MOST_BLANK_ROWS], weights, omitted=len(rows[_MOST_BLANK_ROWS:]))


class _Checks(NamedTuple):
    """A diagnosis, as the page lays it out."""

    tests: list[Listing]
    classes: list[Listing]
    blanks: list[Listing]
    failures: list[str]
    notes: list[str]
    suspects: set[str]  # the variables of the worst check, if it fails

    @classmethod
    def of(cls, found: Diagnosis) -> "_Checks":
        failed = [(own["p"], {own["variable"]}) for own in diagnose.failing(found["blank_shares"])]
        failed += [(own["p"], {own["variable"]}) for own in diagnose.failing(found["tables"])]
        failed += [(own["p"], set(own["variables"])) for own in diagnose.failing(found["pairs"])]
        failed += [(own["p"], {own["variable"], own["against"]}) for own in diagnose.failing(found["curves"])]
        _, suspects = min(failed, key=lambda check: check[0], default=(1, set()))
        return cls(
            tests=list(diagnose.worst_listings(found)),
            classes=list(diagnose.class_listings(found)),
            blanks=list(diagnose.blank_listings(found)),
            failures=diagnose.worst_findings(found),
            notes=diagnose.notes(found),
            suspects=suspects,
        )


def _with_code(text: str) -> str:
    """The text as HTML, with arrows, and with what stands between backticks marked as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text.replace(" -> ", " → ")))


def _pivoted(grid: Grid) -> Grid:
    """The grid, but a regression with estimates for each of several states gets a column for each state."""
    if list(grid.labels) != [grid.variable, "term"] or grid.omitted or "estimate" not in grid.columns:
        return grid
    by_term: dict[str, list[Cell]] = {}
    for row in grid.rows:
        by_term.setdefault(row.labels[1], []).append(row.cells[0])
    states = list(dict.fromkeys(row.labels[0] for row in grid.rows))
    return replace(grid, labels=["term"], columns=states, rows=[Row([term], cells) for term, cells in by_term.items()])


def _shown_order(states: Sequence[str]) -> Sequence[str]:
    """The states, from the lowest to the highest if a fit took them from the data in alphabetical order."""
    return (meant_order(states) if list(states) == sorted(states) else None) or states


def _in_meant_order(grid: Grid, model: Model) -> Grid:
    """The grid, with its rows and columns in `_shown_order`."""

    def ranks(name: str) -> dict[str, int]:
        states = model.variables[name].states if name in model.variables else ()
        return {state: rank for rank, state in enumerate(_shown_order(states))}

    of_labels, of_columns = [ranks(name) for name in grid.labels], ranks(grid.variable or "")
    rows = sorted(grid.rows, key=lambda row: [own.get(label, 0) for own, label in zip(of_labels, row.labels)])
    if list(grid.columns[: len(of_columns)]) != sorted(of_columns):
        return replace(grid, rows=rows)
    order = [*map(grid.columns.index, of_columns), *range(len(of_columns), len(grid.columns))]
    rows = [row._replace(cells=[row.cells[at] for at in order]) for row in rows]
    return replace(grid, columns=[grid.columns[at] for at in order], rows=rows)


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
            shown[label] = amount(value) if is_amount else real(value)
    return shown


def _settings(record: FitRecord) -> dict[str, str]:
    """The options that the fit used."""
    used = {name: value for name, value in record.get("options", {}).items() if value and name not in _UNSHOWN_SETTINGS}
    return {name: listing(value) if isinstance(value, list) else str(value) for name, value in used.items()}


# The findings.

_FLATTERED = "It learned from these rows, so it will do less well on new ones. `bnem score --folds` says how well."


class _Finding(NamedTuple):
    """A sentence at the top of the page."""

    text: str
    section: str  # the id of the heading under which the page says more
    doubt: bool = False


def _findings(contents: ReportContents, profiles: Sequence[Profile], strongest: Sequence[_LinkRow]) -> list[_Finding]:
    """What a reader must know, the doubts first."""
    found = [
        *_about_checks(contents),
        *_about_the_fit(contents.model),
        *(_about_classes(profile, contents.diagnosis) for profile in profiles),
        *map(_about_link, strongest[:1]),
        *_about_blanks(contents),
    ]
    if contents.sensitivity is not None:
        found.append(_Finding(sensitivity.finding(contents.sensitivity), "sensitivity"))
        if shortfall := contents.sensitivity.shortfall:
            found.append(_Finding(shortfall, "sensitivity", doubt=True))
    if contents.diagnosis is None and contents.score is None:
        reason = re.sub("^diagnose", "`bnem diagnose`", contents.unchecked)
        found.append(_Finding(f"The model was not checked against data. {reason}", ""))
    return sorted(found, key=lambda finding: not finding.doubt)


def _about_checks(contents: ReportContents) -> Iterator[_Finding]:
    diagnosis = contents.diagnosis
    if contents.score is not None:
        yield _Finding(" ".join(prediction_findings(contents.score)), "")
        if "in_sample" in contents.score:
            yield _Finding(_FLATTERED, "")
    if diagnosis is None:
        return
    if failed := diagnose.misfits(diagnosis):
        worst = diagnose.worst_findings(diagnosis)[0]
        yield _Finding(f"The checks found misfit in {diagnose.how_many(failed)}. {worst}", "checks", doubt=True)
    else:
        yield _Finding(diagnose.findings(diagnosis)[0], "checks", doubt=diagnose.overall_fails(diagnosis))


def _about_the_fit(model: Model) -> Iterator[_Finding]:
    record = model.fit or {}
    if record.get("status", "converged") != "converged":
        yield _Finding("The fit did not converge, so these numbers may still be moving.", "fit", doubt=True)
    if warnings := record.get("warnings"):
        count = f" {len(warnings):,} times, first" if len(warnings) > 1 else ""
        yield _Finding(f"The fit warned{count}: {warnings[0]['message']}", "warnings", doubt=True)
    if sweep := record.get("sweep"):
        best = min(sweep, key=lambda row: row["bic"])["states"]
        tried = f"{sweep[0]['states']} to {sweep[-1]['states']}"
        yield _Finding(f"Of {tried} classes, BIC chooses {best}.", "sweep")


def _about_classes(profile: Profile, diagnosis: Diagnosis | None) -> _Finding:
    sentence = f"{profile.name} has {len(profile.classes)} classes"
    if shares := _class_shares(profile, diagnosis):
        sentence += f", with {listing(shares, most=len(shares))} of the cases"
    if diagnosis is not None and (entropy := diagnosis["classes"][profile.name]["entropy"]) is not None:
        sentence += f". Their entropy is {entropy:.2f}, where 1 means that every case's class is certain"
    return _Finding(f"{sentence}.", "classes")


def _about_link(link: _LinkRow) -> _Finding:
    first, second = (f"{outcome} with {link.parent}={setting}" for setting, outcome in link.ends)
    return _Finding(f"The strongest link: {link.outcome} is {first}, and {second}.", "network")


def _about_blanks(contents: ReportContents) -> Iterator[_Finding]:
    missing, diagnosis = contents.missing, contents.diagnosis
    if missing is None or not missing.shares.any():
        return
    most = int(missing.shares.argmax())
    incomplete = percent(missing.incomplete_rows / missing.rows)
    sentence = f"{incomplete} of the {'steps' if contents.model.has_sequences else 'rows'} are incomplete. "
    sentence += f"{missing.names[most]} is blank most often ({percent(missing.shares[most])})."
    check = None if diagnosis is None else diagnosis["blanks"].get(missing.names[most])
    if check is not None and check["in_model"]:
        sentence += f" Its blanks depend on {check['column']}, which the model has."
    yield _Finding(sentence, "blanks")
    if diagnosis is not None:
        for sentence in diagnose.blank_findings(diagnosis):
            yield _Finding(sentence, "blanks", doubt=True)


# The assumptions.


def _assumptions(model: Model) -> dict[str, str]:
    """What was assumed, by heading."""
    assumed = {"The edges": _edges(model), "The blanks": _blanks(model), "The families": _families(model)}
    if not model.unset() and not recorded_target(model.fit):
        assumed["The prior"] = _prior(model)
        assumed["The intervals"] = _intervals(model)
    return {heading: text for heading, text in assumed.items() if text}


def _edges(model: Model) -> str:
    if target := recorded_target(model.fit):
        return f"The edges and the numbers were chosen only to predict {target}. They say nothing of causes."
    if not model.directed:
        return "Each variable depends on the others only through its neighbours."
    sentence = "Given its parents, each variable is independent of all that does not descend from it."
    if has_learned_edges(model.fit):
        sentence += " The edges were learned from the data, which may allow others."
    else:
        sentence += " The edges were given, not learned."
    return f"{sentence} An arrow need not be a cause."


def _families(model: Model) -> str:
    by_family: dict[str, list[str]] = {}
    if isinstance(model, BayesianNetwork):
        for name in model.lowered[len(model.table_names) :]:
            by_family.setdefault(model.family(name).key, []).append(name)
    return " ".join(f"{key.capitalize()}: {listing(names, 8)}." for key, names in by_family.items())


def _blanks(model: Model) -> str:
    risks = [
        f"{name}={state} is {real(risk)} times as likely to be blank"
        for name, variable in model.variables.items()
        for state, risk in variable.blank_risk.items()
    ]
    at_random = (
        "missing at random: given the rest of its row, the chance of a blank does not depend on the value that it "
        "hides. The data cannot confirm this."
    )
    if not recorded_target(model.fit):
        at_random += " `bnem sensitivity` shows how much rests on it."
    if risks:
        return f"Beside that variable's other states, {listing(risks, 8)}. All else is {at_random}"
    return f"Values are {at_random}"


def _prior(model: Model) -> str:
    if not model.fit:
        return "The numbers were given, with no record of a fit."
    options = model.fit.get("options", {})
    parts = []
    if alpha := options.get("alpha"):
        chosen = ", as chosen by cross-validation" if options.get("alpha_auto") else ""
        parts.append(f"Each cell's count had {real(alpha)} added{chosen}.")
    if ess := options.get("ess"):
        parts.append(f"Each table had a prior count of {real(ess)} spread over it.")
    if smoothed := [name for name, variable in model.variables.items() if variable.alpha]:
        parts.append(f"The model sets its own smoothing for {listing(smoothed, 8)}.")
    families = model.families if isinstance(model, BayesianNetwork) else {}
    if ridged := [name for name, family in families.items() if isinstance(family, StateRegression) and family.ridge]:
        parts.append(f"A ridge shrank the weights of {listing(ridged, 8)}.")
    if weighed := [name for name, family in families.items() if family.has_prior and name not in ridged]:
        parts.append(f"Prior beliefs were weighed against the data for {listing(weighed, 8)}.")
    if fixed := _with_fixed_parameters(model):
        parts.append(f"Some or all numbers were fixed, not learned, for {listing(fixed, 8)}.")
    return " ".join(parts) or "None: the numbers are maximum-likelihood estimates."


def _with_fixed_parameters(model: Model) -> list[str]:
    tables = model.tables if isinstance(model, BayesianNetwork) else {}
    return [name for name, own in model.variables.items() if own.fixed or (name in tables and tables[name].fixed.any())]


def _intervals(model: Model) -> str:
    options = (model.fit or {}).get("options", {})
    if not (resamples := options.get("bootstrap")):
        if has_learned_edges(model.fit):
            return "There are none, since they would have to allow for the search. A missing edge may hide a weak link."
        return "There are none. `bnem fit --bootstrap 200` gives them."
    unit = f"the groups in {options['cluster']}" if "cluster" in options else "the cases"
    return f"They are 95% intervals, from {amount(resamples)} resamples of {unit}, and take all the above as true."


# Class profiles, which the page draws in plain HTML. Lengths are percentages of a cell's width.


def _profiles(model: Model) -> list[Profile]:
    try:
        return list(profiles(model, _MEMORY))
    except BnemError:  # too costly to work out; the tables still show each item
        return []


def _class_shares(profile: Profile, diagnosis: Diagnosis | None) -> list[str]:
    """The classes' shares: in the data if there is any, and otherwise in the model, which may not say."""
    if diagnosis is not None:
        return [percent(share) for share in diagnosis["classes"][profile.name]["shares"].values()]
    return [] if profile.shares is None else [percent(share) for share in profile.shares]


class _BarPart(NamedTuple):
    """One state's part of a bar."""

    state: str
    width: float
    lightness: int
    text: str
    figure: str

    @property
    def dark(self) -> bool:
        return self.lightness < _DARK


class _Whisker(NamedTuple):
    """A mean, with one standard deviation on each side."""

    left: float
    width: float
    text: str


class _ItemRow(NamedTuple):
    """An item, with either a bar or a whisker for each class."""

    name: str
    bars: list[list[_BarPart]]
    whiskers: list[_Whisker]


def _item_rows(profile: Profile) -> list[_ItemRow]:
    return [_bars(item) if isinstance(item, DiscreteItem) else _whiskers(item) for item in profile.items]


def _bars(item: DiscreteItem) -> _ItemRow:
    lightness = np.linspace(_LIGHTEST, _DARKEST, len(item.states)).round().astype(int).tolist()
    states = _shown_order(item.states)
    bars = [
        [
            _BarPart(state, round(100 * p, 1), shade, f"{p:.0%}" if p >= _LEAST_LABELLED else "", percent(p))
            for state, p, shade in zip(states, of_class, lightness)
        ]
        for of_class in np.nan_to_num(item.p[list(map(item.states.index, states))].T).tolist()
    ]
    return _ItemRow(item.name, bars, whiskers=[])


def _whiskers(item: ContinuousItem) -> _ItemRow:
    """A whisker for each class, all on one axis."""
    low = float(np.nanmin(item.means - item.deviations))
    length = float(np.nanmax(item.means + item.deviations)) - low or 1.0
    whiskers = [
        _Whisker(
            left=round(100 * (mean - deviation - low) / length, 1),
            width=round(200 * deviation / length, 1),
            text=f"{rough(mean)} ± {rough(deviation)}",
        )
        for mean, deviation in zip(item.means.tolist(), item.deviations.tolist())
    ]
    return _ItemRow(item.name, bars=[], whiskers=whiskers)
