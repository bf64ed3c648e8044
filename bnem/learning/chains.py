"""What sequences show of their chains before any fit: states that end them, and steps that go unseen.

Also the starts for a chain that is seen at uneven times.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, Block, SequenceCases, place_of
from bnem.data.times import Step
from bnem.errors import Notice, Place, counted
from bnem.families.base import Family, Term, Units
from bnem.families.regression import Design, StateRegression
from bnem.families.table import Table
from bnem.learning.parameters import NetworkParameters
from bnem.learning.starts import RANDOM_STREAM, Starts
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import lagged

_GAPS_TO_JUDGE = 10  # fewer may well share a factor by chance
_MOSTLY_LAST = 0.9  # of an end state's rows. The others repeat it, as a second record of a death does.
# The chance that any of a variable's states would be last so often, if endings had nothing to do with states.
_BEYOND_CHANCE = 0.001
_SUSPICIOUS = 0.05
_PERSISTENCES = (0.9, 0.6)  # of the starts that are inclined to stay: the share of a value that a step keeps
_LOG_ODDS_OF_STAYING = 3  # in a regression, at a persistence of 1


@dataclass
class Moves:
    """Each observed value of a variable with the next in its sequence. Arrays are [state], and weighted."""

    adjacent: int = 0  # pairs that are one step apart
    distant: int = 0
    seen: Floats = field(default_factory=lambda: np.zeros(1))
    last: Floats = field(default_factory=lambda: np.zeros(1))  # nothing is observed after it
    left: Floats = field(default_factory=lambda: np.zeros(1))  # something else is observed next
    places: dict[int, Place | None] = field(default_factory=dict)  # by state: a row in which it is last

    @classmethod
    def of(cls, template: BayesianNetwork, sequences: SequenceCases, name: str) -> "Moves":
        """The moves of one variable. Weights that average less than 1 are scaled up, since each row is evidence."""
        moves, size = cls(), len(template.variables[name].states)
        scale = max(1, 1 / sequences.weights().mean())
        for block, first in zip(sequences, sequences.firsts):
            codes = block.values[template.position[name]]
            steps = np.flatnonzero(codes != BLANK)
            if not len(steps):
                continue
            goes_on = _same_sequence(steps, first)
            moves.adjacent += int((goes_on & (np.diff(steps) == 1)).sum())
            moves.distant += int((goes_on & (np.diff(steps) > 1)).sum())
            if not size:
                continue
            states = codes[steps]
            weights = scale * block.weights[steps] * (states >= 0)  # a cell may be only partly known
            is_last = np.append(~goes_on, True)
            is_left = np.append(goes_on & (np.diff(states) != 0), False)
            states = np.maximum(states, 0)
            moves.seen = moves.seen + np.bincount(states, weights, size)
            moves.last = moves.last + np.bincount(states, weights * is_last, size)
            moves.left = moves.left + np.bincount(states, weights * is_left, size)
            for state in np.flatnonzero((moves.left == 0) & (moves.last > 0)).tolist():
                for step in steps[is_last & (states == state)][:1]:
                    moves.places.setdefault(state, place_of(block.origins[step], sequences.sources))
        return moves

    @property
    def uneven(self) -> bool:
        """Whether so many moves span unseen steps that the likelihood may have several peaks."""
        return 2 * self.distant > self.adjacent

    def end_states(self) -> Iterator[tuple[int, float]]:
        """The states that end the sequences that reach them, each with a bound on the chance of such a thing.

        If a share s of all rows are last, then k or more of a state's n rows are with at most C(n, k) s^k.
        """
        ending = (self.left == 0) & (self.last > 0) & (self.last >= _MOSTLY_LAST * self.seen)
        for state in np.flatnonzero(ending).tolist():
            n, k = self.seen[state], self.last[state]
            log_ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
            log_chance = log_ways + k * math.log(self.last.sum() / self.seen.sum()) + math.log(len(self.seen))
            yield state, math.exp(min(log_chance, 0))


def _same_sequence(steps: Ints, first: Ints) -> Ints:
    """For each of some rising steps but the last, whether the next is in its sequence."""
    return np.diff(np.repeat(np.arange(len(first) - 1), np.diff(first))[steps]) == 0


def moves_of(template: BayesianNetwork, sequences: SequenceCases) -> dict[str, Moves]:
    """The moves of each observed variable that is learned from its own last value."""
    chained = [own.name for own in template.declared if own.name in own.previous and not (own.latent or own.fixed)]
    return {name: Moves.of(template, sequences, name) for name in chained}


def with_end_states(template: BayesianNetwork, moves: dict[str, Moves]) -> tuple[BayesianNetwork, list[Notice]]:
    """The template in which a state that ends sequences is never left, and the warnings and doubts about such states.

    No data says what follows such a state. Across unseen steps, EM would use it as a hidden way between the others.
    """
    families, notices = dict(template.families), []
    tied = {name for own in template.declared if own.tie for name in (own.name, own.tie)}
    for name, own in moves.items():
        table = template.family(name)
        for state, chance in own.end_states():
            if isinstance(table, Table) and _is_spoken_for(table.shaped(), state):
                continue
            label = template.variables[name].states[state]
            found = (
                f"{name}={label} ends every sequence that reaches it ({counted(round(own.last[state]), 'sequence')})"
            )
            if chance < _BEYOND_CHANCE and isinstance(table, Table) and name not in tied:
                families[name] = table = _never_left(table.shaped(), state)
                advice = f"If it can be left, give its rows in {name}'s `cpt`."
                notices.append(Notice("end-state", f"{found}, so the model never leaves it.", name, advice=advice))
            elif chance < _SUSPICIOUS and own.distant:
                message = f"{found}, yet the fit would let it be left in the steps that are not seen."
                row = f"{{given: {{{lagged(name)}: {label}}}, p: {{{label}: 1}}, fixed: true}}"
                advice = f"If it is never left, give {name} a `cpt` with the row {row}."
                notices.append(Notice("end-state", message, name, own.places[state], advice, stops=True))
    return replace(template, families=families), notices


def _rows_after(table: Table, state: int) -> Ints:
    """The rows in which the variable had a state one step back."""
    return np.flatnonzero(table.node.every_row()[lagged(table.node.name)] == state)


def _is_spoken_for(table: Table, state: int) -> bool:
    """Whether a person has said what follows a state. What a fit wrote, with its `n`, is only a start."""
    written = (table.given & np.isnan(table.n)) | table.fixed | table.impossible.any(axis=1) | (table.row_weights() > 0)
    return bool(written[_rows_after(table, state)].any())


def _never_left(table: Table, state: int) -> Table:
    rows = _rows_after(table, state)
    p, fixed = table.p.copy(), table.fixed.copy()
    p[rows] = np.arange(p.shape[1]) == state
    fixed[rows] = True
    return replace(table, p=p, fixed=fixed, ci=None)


def skipped_steps(template: BayesianNetwork, sequences: SequenceCases) -> Iterator[Notice]:
    """A doubt if all rows lie a multiple of several steps apart, since many chains then fit equally well."""
    keys = template.sequence
    assert keys is not None
    if not any(own.previous and not own.fixed for own in template.declared):
        return
    spacing = count = 0
    for block, first in zip(sequences, sequences.firsts):
        gaps = _gaps(block, first)
        spacing, count = int(np.gcd.reduce(gaps, initial=spacing)), count + len(gaps)
        if spacing == 1:
            return
    if count >= _GAPS_TO_JUDGE:
        step = Step.of(keys)
        message = (
            f"In every sequence, rows lie a multiple of {spacing:,} steps apart in column {keys.time}, "
            "so the data does not decide what happens in one step."
        )
        advice = f"Put `every: {step._replace(length=step.length * spacing)}` in the model's `sequence`."
        yield Notice("skipped-steps", message, advice=advice, column=keys.time, stops=True)


def _gaps(block: Block, first: Ints) -> Ints:
    """The steps from each row to the next of its sequence. A skipped step has the origin of the row before it."""
    rows = np.flatnonzero(np.diff(block.origins, prepend=-1))
    return np.diff(rows)[_same_sequence(rows, first)]


def with_persistent_starts(starts: Starts, parameters: NetworkParameters, uneven: Collection[str], seed: int) -> Starts:
    """The recipe with more starts for chains that are seen at uneven times: some inclined to stay, and one at random.

    Over two steps, a chain that always moves looks like one that stays, and one with no memory is a saddle point.
    """
    network, tables = parameters.network, parameters.tables
    own = np.zeros(parameters.size, bool)
    own[np.concatenate([parameters.positions().get(name, np.zeros(0, int)) for name in uneven])] = True
    own &= starts.free
    others = []
    for persistence in _PERSISTENCES:
        families = {name: network.family(name) for name in network.variables}
        families |= {name: _persistent(families[name], persistence, parameters.units) for name in uneven}
        theta = parameters.theta_of(families)
        theta[: tables.size] = tables.rows.normalised(np.nan_to_num(theta[: tables.size]) * tables.allowed)
        others.append(theta)
    others.append(starts.draw(np.random.default_rng([seed, RANDOM_STREAM])))
    return starts._replace(others=[np.where(own, theta, np.nan) for theta in others])


def _persistent(family: Family, persistence: float, units: Units) -> Family:
    """The family with parameters under which its variable tends to keep its last value."""
    if isinstance(family, StateRegression):
        return _persistent_regression(family, _LOG_ODDS_OF_STAYING * persistence)
    name = family.node.name

    def value(term: Term) -> float:
        stays = term.state is not None and term.given.get(lagged(name)) == term.state
        if term.parameter == "p":
            return persistence * stays + (1 - persistence) / len(family.node.states)
        if term.parameter == "weight":
            return persistence * (term.parent == lagged(name))
        centre, scale = units[name]
        return (1 - persistence) * centre if term.parameter == "intercept" else (1 - persistence**2) * scale**2

    if isinstance(family, Table):
        family = family.shaped()
    elif name not in units:
        return family
    return family.with_parameters(np.array([value(term) for term in family.terms()]))


def _persistent_regression(family: StateRegression, log_odds: float) -> Family:
    """A logistic or ordinal family whose likeliest state is its last one, by about these log odds."""
    name, states = family.node.name, family.node.states
    # [input]: the rank of the last state that it stands for, or 0
    last = np.array(
        [states.index(own.state or "") if own.parent == lagged(name) else 0 for own in Design(family.node).inputs]
    )
    ranks = np.arange(1, len(states))
    if family.orders_states(name):
        intercepts, weights = ranks - 0.5, last
    else:
        intercepts, weights = -np.ones(len(ranks)), (last > 0) * (1 + (last == ranks[:, None]))
    return family.with_parameters(log_odds * np.concatenate([intercepts, weights.ravel()]))
