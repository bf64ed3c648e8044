"""A model's parameters as grids, which the terminal and the HTML page both draw."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.display.figures import amount, probability, real
from bnem.errors import listing
from bnem.families.base import Family, Figure, Summary
from bnem.model.base import Model
from bnem.model.field import Clique, MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.record import undirected_edges
from bnem.variable import Variable

THIN = 10  # a learned row with fewer cases than this is marked
_INTERVAL_DIGITS = 4


class Cell(NamedTuple):
    """One figure, as text."""

    text: str
    p: float | None = None  # for a heat map
    interval: str = ""
    value: float | None = None  # of a figure that may be shown with fewer digits


class Row(NamedTuple):
    """One line of a grid: the texts that name it, and then its figures."""

    labels: Sequence[str]
    cells: list[Cell]
    thin: bool = False


@dataclass
class Grid:
    """The parameters of one variable or clique, under a title."""

    title: str
    variable: str | None = None
    notes: list[str] = field(default_factory=list)
    labels: Sequence[str] = ()  # the headings of the rows' labels
    columns: Sequence[str] = ()  # the headings of the rows' cells
    rows: list[Row] = field(default_factory=list)
    omitted: int = 0  # rows past the limit


def grids(model: Model, names: Sequence[str] = (), most_rows: int | None = None) -> Iterator[Grid]:
    """The grids of the named variables, or of all if none is named."""
    names = _with_first_steps(model, names or [variable.name for variable in model.declared])
    if isinstance(model, MarkovField):
        yield from _field_grids(model, names, most_rows)
        return
    assert isinstance(model, BayesianNetwork)
    guessed = undirected_edges(model.fit, model.edges())
    for name in names:
        family = model.family(name)
        grid = Grid(_title(family.node.variable), name, _notes(family.node.variable))
        if unknown := [f"{parent} -- {name}" for parent, child in guessed if child == name]:
            grid.notes.append(f"direction unknown: {', '.join(unknown)}")
        if name in model.tables:
            _fill(grid, family.summary(), family.node.variable.fixed, most_rows)
        elif name in model.families:
            _describe(grid, family, most_rows)
        else:
            grid.notes.append(f"no table yet; {_states_note(family.node.variable)}")
        yield grid


def _with_first_steps(model: Model, names: Sequence[str]) -> list[str]:
    """The names, each after the variable that holds its parameters for a sequence's first step, if it has one."""
    firsts = {own.stands_for: name for name, own in model.variables.items() if own.stands_for and not own.covariate}
    return [shown for name in names for shown in (firsts.get(name), name) if shown is not None]


def _title(variable: Variable) -> str:
    if variable.covariate:
        return variable.name
    return f"P({variable.name} | {', '.join(variable.parents)})" if variable.parents else f"P({variable.name})"


def _states_note(variable: Variable) -> str:
    return "a number" if variable.continuous else f"states: {listing(variable.states) or 'from the data'}"


def _notes(variable: Variable) -> list[str]:
    notes = []
    if variable.stands_for and not variable.covariate:
        notes.append("first step")
    if variable.static:
        notes.append("static")
    if variable.latent:
        notes.append("latent")
    if variable.fixed:
        notes.append("fixed")
    if variable.tie:
        notes.append(f"tied to {variable.tie}")
    return notes


def _describe(grid: Grid, family: Family, most_rows: int | None) -> None:
    """Name a family other than the table, and show whatever it has."""
    variable = family.node.variable
    grid.notes.insert(0, family.key)
    if variable.log:
        grid.notes.append("on the log scale")
    if variable.covariate:
        grid.notes.append(_states_note(variable))
    elif np.isnan(family.parameters()).all():
        grid.notes.append("no numbers yet")
    else:
        _fill(grid, family.summary(), variable.fixed, most_rows)


def _fill(grid: Grid, summary: Summary, fixed: bool, most_rows: int | None) -> None:
    grid.notes += summary.notes
    if summary.n is not None:
        grid.notes.append(f"n = {amount(summary.n)}")
    grid.labels = summary.labels
    grid.columns = [*summary.columns, "n"] if summary.shows_n else summary.columns
    for line in itertools.islice(summary.lines, most_rows):
        cells = [Cell(cell) if isinstance(cell, str) else _figure_cell(cell) for cell in line.cells]
        if summary.shows_n:
            cells.append(Cell(amount(line.n)))
        grid.rows.append(Row(line.labels, cells, thin=bool(line.n < THIN) and not (fixed or line.fixed)))
    grid.omitted = summary.length - len(grid.rows)


def _figure_cell(figure: Figure) -> Cell:
    value, low, high, is_probability = figure
    has_interval = not (math.isnan(low) or math.isnan(high))
    if math.isnan(value):
        return Cell(real(None))
    if is_probability:
        return Cell(probability(value), value, f"{low:.3f}-{high:.3f}" if has_interval else "")
    if not has_interval:
        return Cell(real(value), value=value)
    digits = _INTERVAL_DIGITS
    if high > low and value:  # a large value with a narrow interval needs more
        digits = max(digits, 2 + math.ceil(math.log10(abs(value) / (high - low))))
    return Cell(f"{value:.{digits}g}", interval=f"{low:.{digits}g} to {high:.{digits}g}")


def _field_grids(markov: MarkovField, names: Sequence[str], most_rows: int | None) -> Iterator[Grid]:
    """The grids of the cliques that hold any of the names, and then a note for each name that is in no clique."""
    wanted = set(names)
    for clique in markov.cliques:
        if wanted.intersection(clique.variables):
            yield _clique_grid(markov, clique, most_rows)
            if clique.features:
                yield _feature_grid(clique)
    in_cliques = {name for clique in markov.cliques for name in clique.variables}
    for name in names:
        if name not in in_cliques:
            yield Grid(name, name, ["in no clique, so uniform"])


def _clique_grid(markov: MarkovField, clique: Clique, most_rows: int | None) -> Grid:
    grid = Grid(clique.label.replace("clique", "Clique", 1), clique.variables[0])
    if clique.potential is None:
        if clique.log_potential() is None:
            grid.notes.append("no table yet")
        return grid
    grid.labels = clique.variables
    grid.columns = ["potential"] if clique.p is None else ["potential", "p"]
    for index, states in enumerate(itertools.islice(markov.combinations(clique.variables), most_rows)):
        cells = [Cell(real(clique.potential[index]))]
        if clique.p is not None:
            cells.append(Cell(probability(clique.p[index]), float(clique.p[index])))
        grid.rows.append(Row(states, cells))
    grid.omitted = len(clique.potential) - len(grid.rows)
    return grid


def _feature_grid(clique: Clique) -> Grid:
    rows = [Row([feature.name], [Cell(real(feature.weight))]) for feature in clique.features]
    return Grid(f"Features of {clique.label}", labels=["feature"], columns=["weight"], rows=rows)
