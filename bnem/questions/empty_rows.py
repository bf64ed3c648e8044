"""Whether an answer rests on a row that had neither data nor a prior.

The test is direct: put other numbers in such rows, and see whether the answer moves.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import Notice
from bnem.families.base import Prior
from bnem.families.gaussian import INTERCEPT, VARIANCE, Gaussian
from bnem.families.noisy_max import NoisyMax
from bnem.families.regression import StateRegression
from bnem.families.table import TableParameters
from bnem.model.network import BayesianNetwork
from bnem.questions.solvers import number_spans

_NO_DATA = 0.01  # cases
# A figure has moved if it has changed by this share of itself, and this much more.
_RELATIVE_MOVE = 1e-3
_LEAST_MOVE = 1e-6


class EmptyRow(NamedTuple):
    variable: str
    row: int
    others: Floats  # numbers that fit the data just as well as its own


def rests_on_no_data(
    network: BayesianNetwork, needed: Collection[str], figures_under: Callable[[Floats], Floats]
) -> Iterator[Notice]:
    """`needed` are the variables whose numbers the answer uses, and `figures_under` gives it for any numbers."""
    rows = [*_of_tables(network, needed), *_of_other_families(network, needed), *_of_regressions(network, needed)]
    if not rows:
        return
    own = network.numbers()
    spans = number_spans(network)
    figures = figures_under(own)

    def move(some: Sequence[EmptyRow]) -> float:
        """The largest change in a figure when these rows change, where more than 1 counts."""
        numbers = own.copy()
        for name, row, others in some:
            numbers[spans[name]].reshape(-1, len(others))[row] = others
        change = np.abs(figures_under(numbers) - figures) / (_RELATIVE_MOVE * np.abs(figures) + _LEAST_MOVE)
        return float(np.nan_to_num(change).max(initial=0))

    if move(rows) <= 1:
        return
    while len(rows) > 1:  # to find one that matters
        middle = len(rows) // 2
        rows = max(rows[:middle], rows[middle:], key=move)
    name, row, _ = rows[0]
    message = f"the answer rests on a row that had no data and no prior: {_label(network, name, row)}."
    smoothed = network.family(name).takes_pseudo_counts
    fix = "Fit with more data, or with --alpha 1." if smoothed else "Fit with more data, or with fewer parents."
    yield Notice("no-data", message, name, advice=f"Such a row is no estimate. {fix}")


def _prior(network: BayesianNetwork) -> Prior:
    options = (network.fit or {}).get("options", {})
    return Prior(options.get("alpha") or 0, options.get("ess") or 0)


def _of_tables(network: BayesianNetwork, needed: Collection[str]) -> Iterator[EmptyRow]:
    names = [name for name in network.table_names if name in needed and (network.tables[name].n < _NO_DATA).any()]
    if not names:
        return
    tables = TableParameters(network, network.table_names, _prior(network))
    tied_with = {name: group for group in network.tie_groups() for name in group}
    random = np.random.default_rng(0)
    for name in names:
        table = network.tables[name]
        free = tables.free[tables.spans[name]].reshape(table.p.shape)
        prior = tables.prior[tables.spans[name]].reshape(table.p.shape)
        cases = sum(network.tables[member].n for member in tied_with[name])
        for row in np.flatnonzero((cases < _NO_DATA) & (prior.sum(axis=1) == 0) & (free.sum(axis=1) > 1)):
            yield EmptyRow(name, int(row), _unlike(table.p[row], free[row], random))


def _of_other_families(network: BayesianNetwork, needed: Collection[str]) -> Iterator[EmptyRow]:
    random = np.random.default_rng(0)
    for name, family in network.families.items():
        variable = network.variables[name]
        if name not in needed or variable.fixed or not isinstance(family, Gaussian | NoisyMax) or family.n is None:
            continue
        for row in np.flatnonzero(family.n < _NO_DATA).tolist():
            own = family.rows[row]
            if isinstance(family, Gaussian):
                others = own.copy()
                others[INTERCEPT] += math.sqrt(own[VARIANCE]) + abs(own[INTERCEPT])
                yield EmptyRow(name, row, others)
            elif not (variable.alpha or _prior(network).alpha or _prior(network).ess):
                yield EmptyRow(name, row, _unlike(own, np.ones(len(own), bool), random))


def _of_regressions(network: BayesianNetwork, needed: Collection[str]) -> Iterator[EmptyRow]:
    """Here a row is one number: the weight of a parent's state that no case had."""
    for name, family in network.families.items():
        if name in needed and isinstance(family, StateRegression):
            for at in np.flatnonzero(family.without_data()).tolist():
                yield EmptyRow(name, at, family.numbers()[at : at + 1] + 1)


def _unlike(p: Floats, free: Bools, random: np.random.Generator) -> Floats:
    """Probabilities that differ from `p` in every free state: half goes to its rarest, and the rest at random."""
    others = random.random(len(p)) * free
    others /= 2 * others.sum()
    others[np.where(free, p, np.inf).argmin()] += 0.5
    return others


def _label(network: BayesianNetwork, name: str, row: int) -> str:
    family = network.family(name)
    if isinstance(family, NoisyMax):
        return f"{name} | {family.causes(network, name)[row - 1]}" if row else f"the leak of {name}"
    if isinstance(family, StateRegression):
        ((parent, state),) = family.terms(network, name)[row].given.items()
        return f"{name} | {parent}={state}"
    given = network.assignment(network.discrete_parents(name), row)
    return f"{name} | {given}" if given else name
