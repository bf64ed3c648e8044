"""The numbers of the families other than tables, as statisticians read them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from bnem.arrays import Floats
from bnem.display.figures import amount, probability
from bnem.display.grids import THIN, Cell, Grid, Row, estimate
from bnem.errors import listing
from bnem.families.base import Family, Term
from bnem.families.covariate import Covariate
from bnem.families.gaussian import INTERCEPT, VARIANCE, Gaussian
from bnem.families.noisy_max import NoisyMax, NoisyOr
from bnem.families.regression import StateRegression
from bnem.model.network import BayesianNetwork

_LARGEST_LOG = 700  # whose exponential is finite


def fill_family(grid: Grid, network: BayesianNetwork, name: str, most_rows: int | None) -> None:
    """Put a variable's numbers in its grid."""
    family = network.family(name)
    variable = network.variables[name]
    grid.notes.insert(0, family.key)
    if variable.log:
        grid.notes.append("on the log scale")
    if isinstance(family, Covariate):
        grid.title = name
        grid.notes.append("a number" if variable.numeric else f"states: {listing(variable.states) or 'from the data'}")
        return
    if np.isnan(family.numbers()).all():
        grid.notes.append("no numbers yet")
        return
    if isinstance(family, Gaussian):
        rows = _gaussian_rows(grid, network, name, family)
    elif isinstance(family, StateRegression):
        rows = _regression_rows(grid, network, name, family)
    elif isinstance(family, NoisyMax):
        rows = _cause_rows(grid, network, name, family)
    else:
        rows = _term_rows(grid, network, name, family)
    grid.rows = list(itertools.islice(rows, most_rows))
    grid.omitted = sum(1 for _ in rows)


def _intervals(family: Family) -> Floats:
    """[number, low and high], NaN where there is none."""
    return np.full((len(family.numbers()), 2), np.nan) if family.ci is None else family.ci.reshape(-1, 2)


def _count(n: Floats | None, row: int) -> tuple[list[Cell], bool]:
    """The cell of a row's n if there is one, and whether the row is thinly supported."""
    if n is None:
        return [], False
    return [Cell(amount(n[row]))], bool(n[row] < THIN)


def _gaussian_rows(grid: Grid, network: BayesianNetwork, name: str, family: Gaussian) -> Iterator[Row]:
    """A line for each combination of the discrete parents."""
    numeric = network.numeric_parents(name)
    grid.labels = network.discrete_parents(name)
    slopes = [f"log {parent}" if network.variables[parent].log else parent for parent in numeric]
    grid.columns = ["intercept" if numeric else "mean", *slopes, "residual sd" if numeric else "sd"]
    if family.n is not None:
        grid.columns.append("n")
    if family.shared_weights:
        grid.notes.append("shared weights")
    if family.shared_variance:
        grid.notes.append("shared variance")
    intervals = _intervals(family).reshape(*family.rows.shape, 2)
    for at, states in enumerate(network.combinations(grid.labels)):
        row, ends = family.rows[at], intervals[at]
        cells = [estimate(row[number], ends[number]) for number in (INTERCEPT, *range(len(numeric)))]
        cells.append(estimate(math.sqrt(row[VARIANCE]), np.sqrt(np.maximum(ends[VARIANCE], 0))))
        count, thin = _count(family.n, at)
        yield Row(states, cells + count, thin and not network.variables[name].fixed)


def _regression_rows(grid: Grid, network: BayesianNetwork, name: str, family: StateRegression) -> Iterator[Row]:
    """A line for each term, with the odds ratio of each weight."""
    states = network.variables[name].states
    several = family.key == "logistic" and len(states) > 2
    if family.key == "ordinal":
        grid.notes.append("log odds of a higher state")
    else:
        grid.notes.append(f"log odds of {'each state' if several else states[-1]} against {states[0]}")
    if family.ridge:
        grid.notes.append(f"ridge {family.ridge:g}")
    if family.counts is not None:
        grid.notes.append(f"n = {amount(float(family.counts.sum()))}")
    grid.labels = [name, "term"] if several else ["term"]
    grid.columns = ["estimate", "odds ratio"]
    lines = list(zip(family.terms(network, name), family.numbers().tolist(), _intervals(family), family.without_data()))
    if several:
        lines.sort(key=lambda line: states.index(str(line[0].state)))
    for term, value, ends, without_data in lines:
        ratio = Cell("")
        if term.parameter == "weight":
            ratio = estimate(math.exp(min(value, _LARGEST_LOG)), np.exp(np.minimum(ends, _LARGEST_LOG)))
        label = _term_label(network, name, term)
        cells = [Cell("no data"), Cell("")] if without_data else [estimate(value, ends), ratio]
        yield Row([str(term.state), label] if several else [label], cells)


def _term_label(network: BayesianNetwork, name: str, term: Term) -> str:
    if term.parameter == "cutpoint":
        states = network.variables[name].states
        return f"cutpoint {term.state} | {states[states.index(str(term.state)) + 1]}"
    if term.parent is None:
        return term.parameter
    parent = network.variables[term.parent]
    if parent.numeric:
        return f"log {parent.name}" if parent.log else parent.name
    return f"{parent.name}={term.given[parent.name]} (vs {parent.states[0]})"


def _cause_rows(grid: Grid, network: BayesianNetwork, name: str, family: NoisyMax) -> Iterator[Row]:
    """A line for the leak and for each cause: where it alone would take the variable."""
    states = network.variables[name].states
    shown = list(range(len(states)))
    if isinstance(family, NoisyOr):
        shown.remove(family.absent_state(network, name))
    grid.notes.append("what each cause does alone")
    grid.labels = ["cause"]
    grid.columns = [states[at] for at in shown]
    if family.n is not None:
        grid.columns.append("n")
    intervals = _intervals(family).reshape(*family.rows.shape, 2)
    for row, label in enumerate(["leak", *map(str, family.causes(network, name))]):
        cells = []
        for p, (low, high) in zip(family.rows[row, shown].tolist(), intervals[row, shown].tolist()):
            interval = "" if math.isnan(low) else f"{low:.3f}-{high:.3f}"
            cells.append(Cell(probability(p), None if math.isnan(p) else p, interval))
        count, thin = _count(family.n, row)
        yield Row([label], cells + count, thin and not network.variables[name].fixed)


def _term_rows(grid: Grid, network: BayesianNetwork, name: str, family: Family) -> Iterator[Row]:
    """For a family with no layout of its own: a line for each number."""
    grid.labels, grid.columns = ["term"], ["estimate"]
    for term, value, ends in zip(family.terms(network, name), family.numbers().tolist(), _intervals(family)):
        words = [term.parameter, term.state, term.parent, *(f"{key}={state}" for key, state in term.given.items())]
        yield Row([" ".join(filter(None, words))], [estimate(value, ends)])
