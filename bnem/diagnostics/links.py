"""How much each edge matters, in its variables' own units, whatever the family.

A parent is set to each of a few values in cases drawn from the model, and the child's prediction is averaged over
them. These are predictive margins: the other parents keep the values that they were drawn with.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.diagnostics.completions import Completion, simulated
from bnem.diagnostics.support import cases_behind
from bnem.model.network import BayesianNetwork

_CASES = 5000
_LEAST_SHARE = 0.05  # of the cases, in a parent's state that is compared
_LEAST_BEHIND = 5  # cases, behind each row that a margin uses
_USUAL_RANGE = (0.01, 0.99)  # quantiles
_LEAST_COVERED = 0.5  # the share of the cases that a margin must be able to use
_SD_OF_A_COIN = 0.5


class Link(NamedTuple):
    """A child's margins at the two values of a parent that differ most: two states, or its quartiles."""

    parent: str
    child: str
    state: str | None  # whose probability the margins are; None if they are means
    settings: list[str] | list[float]  # of the parent, in their order
    margins: list[float]
    strength: float  # the margins' difference, in standard deviations of the child or of a fair coin


def links(network: BayesianNetwork, memory: int) -> list[Link]:
    """The edges between variables that are observed and identified, the strongest first."""
    unsure = network.unidentified_variables() | {name for name, own in network.variables.items() if own.latent}
    edges = [edge for edge in network.edges() if unsure.isdisjoint(edge)]
    if not edges or network.covariates or network.has_sequences or network.unset():
        return []
    cases = simulated(network, _CASES, memory)
    found = (_link(cases, *edge) for edge in edges)
    return sorted((link for link in found if link is not None), key=lambda link: -link.strength)


def _link(cases: Completion, parent: str, child: str) -> Link | None:
    cause, effect = cases.network.variables[parent], cases.network.variables[child]
    settings = _settings(cases, parent)
    inputs = [cases.values | {parent: np.full(_CASES, setting)} for setting in settings]
    covered = np.ones(_CASES, bool)
    for values in inputs:
        covered &= _is_supported(cases.network, child, values)
    if not cause.continuous:
        covered &= _is_overlapping(cases, parent, settings, cases.network.continuous_parents(child))
    if len(settings) < 2 or covered.mean() < _LEAST_COVERED:
        return None
    family = cases.network.family(child)
    predictions = np.array([family.distribution(values, _CASES)[:, covered] for values in inputs])

    if effect.continuous:
        means, variances = predictions[:, 0], predictions[:, 1]
        margins = (np.exp(means + variances / 2) if effect.log else means).mean(axis=1)
        state, strength = None, np.ptp(means.mean(axis=1)) / cases.values[child].std()
    else:
        by_state = predictions.mean(axis=2).T
        spreads = np.ptp(by_state, axis=1).round(12)
        at = len(spreads) - 1 - int(spreads[::-1].argmax())  # of two states, "yes" is usually last
        margins, state, strength = by_state[at], effect.states[at], spreads[at] / _SD_OF_A_COIN
    if not strength > 0:
        return None
    ends = sorted([margins.argmin(), margins.argmax()])
    compared = np.exp(settings[ends]) if cause.log else settings[ends]
    shown = compared.tolist() if cause.continuous else [cause.states[index] for index in compared]
    return Link(parent, child, state, shown, margins[ends].tolist(), float(strength))


def _settings(cases: Completion, name: str) -> Floats:
    """The values of a parent to compare: its common states, or its quartiles within the range that the fit saw."""
    variable = cases.network.variables[name]
    if not variable.continuous:
        return np.flatnonzero(cases.states(name).totals(cases.weights) >= _LEAST_SHARE * _CASES)
    quartiles = np.quantile(cases.values[name], [0.25, 0.75])
    for seen in (cases.network.fit or {}).get("ranges", []):
        if seen["variable"] == name and not variable.log:
            return quartiles.clip(seen["least"], seen["greatest"])
    return quartiles


def _is_overlapping(cases: Completion, parent: str, states: Floats, others: Sequence[str]) -> Bools:
    """[case]: whether the `others` have values that occur in each of the states, so that no line is extrapolated."""
    values = cases.continuous(others)
    inside = np.ones(_CASES, bool)
    for state in states if others else ():
        low, high = np.quantile(values[:, cases.values[parent] == state], _USUAL_RANGE, axis=1, keepdims=True)
        inside &= ((low <= values) & (values <= high)).all(axis=0)
    return inside


def _is_supported(network: BayesianNetwork, name: str, values: dict[str, Floats]) -> Bools:
    """[case]: whether enough data stands behind its row."""
    behind = cases_behind(network, name)
    rows = network.family(name).node.row_of(values, _CASES) if len(behind) > 1 else np.zeros(_CASES, int)
    return behind[rows] >= _LEAST_BEHIND
