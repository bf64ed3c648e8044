"""A model's numbers as grids, which the terminal and the HTML page both draw."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.display.figures import amount, probability, real
from bnem.errors import listing
from bnem.families.table import Table
from bnem.model.base import Model
from bnem.model.field import Clique, MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.record import undirected_edges
from bnem.variable import Variable

THIN = 10  # a learned row with fewer cases than this is marked
_INTERVAL_DIGITS = 4


class Cell(NamedTuple):
    """One number, as text."""

    text: str
    p: float | None = None  # for a heat map
    interval: str = ""


class Row(NamedTuple):
    """One line of a grid: the texts that name it, and then its numbers."""

    labels: Sequence[str]
    cells: list[Cell]
    thin: bool = False


@dataclass
class Grid:
    """The numbers of one variable or clique, under a title."""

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
    guessed = undirected_edges(model.fit, model.edges())
    for name in names:
        variable = model.variables[name]
        title = f"P({name} | {', '.join(variable.parents)})" if variable.parents else f"P({name})"
        grid = Grid(title, name, _notes(variable))
        if unknown := [f"{parent} -- {name}" for parent, child in guessed if child == name]:
            grid.notes.append(f"direction unknown: {', '.join(unknown)}")
        if isinstance(model, BayesianNetwork) and name in model.tables:
            _fill_table(model.tables[name], grid, model, variable, most_rows)
        elif isinstance(model, BayesianNetwork) and name in model.families:
            from bnem.display.family_grids import fill_family

            fill_family(grid, model, name, most_rows)
        else:
            grid.notes.append(f"no table yet; states: {listing(variable.states) or 'from the data'}")
        yield grid


def _with_first_steps(model: Model, names: Sequence[str]) -> list[str]:
    """The names, each after the variable that holds its numbers for a sequence's first step, if it has one."""
    firsts = {own.stands_for: name for name, own in model.variables.items() if own.stands_for and not own.covariate}
    return [shown for name in names for shown in (firsts.get(name), name) if shown is not None]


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


def _fill_table(table: Table, grid: Grid, model: Model, variable: Variable, most_rows: int | None) -> None:
    has_counts = not np.isnan(table.n).all()
    grid.labels = variable.parents
    grid.columns = [*variable.states, "n"] if has_counts else variable.states
    for row, given in enumerate(itertools.islice(model.combinations(variable.parents), most_rows)):
        cells = _probability_cells(table, row)
        if has_counts:
            cells.append(Cell(amount(table.n[row])))
        learned = not (variable.fixed or table.fixed[row])
        grid.rows.append(Row(given, cells, thin=learned and bool(table.n[row] < THIN)))
    grid.omitted = len(table.p) - len(grid.rows)


def _probability_cells(table: Table, row: int) -> list[Cell]:
    cells = []
    for state, p in enumerate(table.p[row].tolist()):
        interval = "" if table.ci is None else _interval(*table.ci[row, state].tolist())
        cells.append(Cell(probability(p), None if math.isnan(p) else p, interval))
    return cells


def _interval(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{low:.3f}-{high:.3f}"


def estimate(value: float | None, ends: Floats) -> Cell:
    """A number that is no probability, with its interval unless that is NaN."""
    if value is None or math.isnan(value):
        return Cell(real(None))
    if np.isnan(ends).any():
        return Cell(real(value))
    digits = _INTERVAL_DIGITS
    if ends[1] > ends[0] and value:  # a large number with a narrow interval needs more
        digits = max(digits, 2 + math.ceil(math.log10(abs(value) / (ends[1] - ends[0]))))
    return Cell(f"{value:.{digits}g}", interval=f"{ends[0]:.{digits}g} to {ends[1]:.{digits}g}")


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
