"""How much each edge matters, in its variables' own units, whatever the family.

A parent is set to each of a few values in cases drawn from the model, and the child's prediction is averaged over
them. These are predictive margins: the other parents keep the values that they were drawn with.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.diagnostics.completions import Completion, blank_cases, simulated
from bnem.diagnostics.statistics import orthonormal_basis, residuals
from bnem.diagnostics.support import cases_behind
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork

_CASES = 5000
_LEAST_SHARE = 0.05  # of the cases, in a parent's state that is compared
_LEAST_BEHIND = 5  # cases, behind each row that a margin uses
_USUAL_RANGE = (0.01, 0.99)  # quantiles
_LEAST_COVERED = 0.5  # the share of the cases that a margin must be able to use
_SD_OF_A_COIN = 0.5
_LEAST_STRENGTH = 1e-6  # less is only rounding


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
    return _strongest_first(_link(cases, *edge) for edge in edges)


def predictors(network: BayesianNetwork, target: str, memory: int) -> list[Link]:
    """What each variable says of the target where nothing else is known, the strongest first."""
    cases = simulated(network, _CASES, memory)
    posterior = posterior_for(network, memory)
    found = []
    for name, variable in network.variables.items():
        if name == target or variable.latent or len(settings := _settings(cases, name)) < 2:
            continue
        block = blank_cases(network, len(settings))
        block.values[network.position[name]] = 0 if variable.continuous else settings
        if variable.continuous:
            block.continuous[network.continuous.index(name)] = np.exp(settings) if variable.log else settings
        if network.variables[target].continuous:
            margins = posterior.moments(Evidence(block), [target])[target].mean[None]
        else:
            margins = posterior.marginals(Evidence(block), [target])[target]
        found.append(_widest(cases, name, target, settings, margins))
    return _strongest_first(found)


def _strongest_first(found: Iterable[Link | None]) -> list[Link]:
    return sorted((link for link in found if link is not None), key=lambda link: -link.strength)


def _link(cases: Completion, parent: str, child: str) -> Link | None:
    network = cases.network
    settings = _settings(cases, parent)
    inputs = [cases.values | {parent: np.full(_CASES, setting)} for setting in settings]
    covered = np.ones(_CASES, bool)
    for values in inputs:
        covered &= _is_supported(network, child, values)
    others = [name for name in network.continuous_parents(child) if name != parent]
    if others:
        is_usual = _is_near if network.variables[parent].continuous else _is_overlapping
        covered &= is_usual(cases, parent, settings, others)
    if len(settings) < 2 or covered.mean() < _LEAST_COVERED:
        return None
    predictions = np.stack([network.family(child).distribution(values, _CASES)[:, covered] for values in inputs], 1)
    if network.variables[child].continuous:
        means, variances = predictions
        predictions = (np.exp(means + variances / 2) if network.variables[child].log else means)[None]
    return _widest(cases, parent, child, settings, predictions.mean(axis=2))


def _widest(cases: Completion, parent: str, child: str, settings: Floats, margins: Floats) -> Link | None:
    """The two settings that differ most. `margins` is [state, setting], or for a continuous child one row of means."""
    cause, effect = cases.network.variables[parent], cases.network.variables[child]
    if effect.continuous:
        at, strength = 0, np.ptp(np.log(margins) if effect.log else margins) / cases.values[child].std()
    else:
        spreads = np.ptp(margins, axis=1).round(12)
        at = len(spreads) - 1 - int(spreads[::-1].argmax())  # of two states, "yes" is usually last
        strength = spreads[at] / _SD_OF_A_COIN
    if not strength > _LEAST_STRENGTH:
        return None
    ends = sorted([margins[at].argmin(), margins[at].argmax()])
    compared = np.exp(settings[ends]) if cause.log else settings[ends]
    shown = compared.tolist() if cause.continuous else [cause.states[index] for index in compared]
    state = None if effect.continuous else effect.states[at]
    return Link(parent, child, state, shown, margins[at, ends].tolist(), float(strength))


def _settings(cases: Completion, name: str) -> Floats:
    """The values of a parent to compare: its common states, or its quartiles within the range that the fit saw."""
    variable = cases.network.variables[name]
    if not variable.continuous:
        return np.flatnonzero(cases.states(name).totals(cases.weights) >= _LEAST_SHARE * _CASES)
    quartiles = np.quantile(cases.values[name], [0.25, 0.75])
    for seen in (cases.network.fit or {}).get("ranges", []):
        if seen["variable"] == name and not variable.log:
            return np.unique(quartiles.clip(seen["least"], seen["greatest"]))
    return quartiles


def _is_overlapping(cases: Completion, parent: str, states: Floats, others: Sequence[str]) -> Bools:
    """[case]: whether the `others` have values that occur in each of the states, so that no line is extrapolated."""
    values = cases.continuous(others)
    inside = np.ones(_CASES, bool)
    for state in states:
        low, high = np.quantile(values[:, cases.values[parent] == state], _USUAL_RANGE, axis=1, keepdims=True)
        inside &= ((low <= values) & (values <= high)).all(axis=0)
    return inside


def _is_near(cases: Completion, parent: str, settings: Floats, others: Sequence[str]) -> Bools:
    """[case]: whether each setting could occur beside the `others`, which it cannot if they nearly determine it."""
    own = cases.values[parent]
    noise = residuals(own, orthonormal_basis(cases.continuous(others), cases.weights), cases.weights)
    low, high = np.quantile(noise, _USUAL_RANGE)
    return (own - noise + low <= settings.min()) & (settings.max() <= own - noise + high)


def _is_supported(network: BayesianNetwork, name: str, values: dict[str, Floats]) -> Bools:
    """[case]: whether enough data stands behind its row."""
    behind = cases_behind(network, name)
    rows = network.family(name).node.row_of(values, _CASES) if len(behind) > 1 else np.zeros(_CASES, int)
    return behind[rows] >= _LEAST_BEHIND
