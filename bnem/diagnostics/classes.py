"""Latent classes: how sharply the data sorts the cases into them, and what the model says of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import BLANK
from bnem.diagnostics.completions import blank_cases
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.learning.selection import ClassTotals
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork

_MOST_CLASSES = 12
_MOST_ITEMS = 100
_MOST_PROFILES = 6


class Classes(TypedDict):
    """How the cases fall into the states of one latent variable."""

    shares: dict[str, float]
    entropy: float | None  # None for one state
    classification: dict[str, dict[str, float]]  # by likeliest class: the mean probability of each class


def classes(network: BayesianNetwork, evidence: Evidence, memory: int) -> dict[str, Classes]:
    """The classes of each discrete variable that is latent, or that has children and is never observed.

    All the cases must be possible.
    """
    unseen = (evidence.block.values == BLANK).all(axis=1)
    latent = [
        name
        for (name, variable), is_unseen in zip(network.variables.items(), unseen)
        if variable.states and (variable.latent or (is_unseen and network.children[name]))
    ]
    if not latent:
        return {}
    posterior = posterior_for(network, memory)
    parts: dict[str, list[ClassTotals]] = {name: [] for name in latent}
    for part in evidence.slices(sum(size or 1 for size in network.shape(network.variables))):
        for name, p in posterior.marginals(part, latent).items():
            parts[name].append(ClassTotals.of(p, part.block.weights))
    return {name: _classes(network.variables[name].states, ClassTotals.joined(own)) for name, own in parts.items()}


def _classes(states: Sequence[str], totals: ClassTotals) -> Classes:
    rows = {state: row / row.sum() for state, row in zip(states, totals.table) if row.any()}
    return Classes(
        shares=dict(zip(states, totals.shares.tolist())),
        entropy=totals.relative_entropy,
        classification={state: dict(zip(states, row.tolist())) for state, row in rows.items()},
    )


class DiscreteItem(NamedTuple):
    """A discrete child of a latent variable, with its distribution in each class."""

    name: str
    states: tuple[str, ...]
    p: Floats  # [state, class]


class ContinuousItem(NamedTuple):
    """A continuous child of a latent variable, with its mean and standard deviation in each class."""

    name: str
    means: Floats  # [class]
    deviations: Floats  # [class]


class Profile(NamedTuple):
    """What the model says of each item in each state of a latent variable."""

    name: str  # of the latent variable
    classes: tuple[str, ...]
    shares: Floats | None  # [class]. None if they depend on covariates.
    items: list[DiscreteItem | ContinuousItem]
    left_out: list[str]  # items past the limit, or that depend on a covariate too


def profiles(model: Model, memory: int) -> Iterator[Profile]:
    """The profiles of the first few latent variables that have a few states, and children that are observed."""
    if not isinstance(model, BayesianNetwork) or model.unset():
        return
    latent = [name for name, own in model.variables.items() if own.latent and 1 < len(own.states) <= _MOST_CLASSES]
    for name in latent[:_MOST_PROFILES]:
        children = [child for child in model.children[name] if not model.variables[child].latent]
        if model.covariates:
            shares = None
            items = [
                _item_of_one_parent(model, name, child)
                for child in children
                if model.variables[child].parents == (name,)
            ]
        else:
            shares, items = _averaged_items(model, name, children, memory)
        shown = {item.name for item in items[:_MOST_ITEMS]}
        if shown:
            left_out = [child for child in children if child not in shown]
            yield Profile(name, model.variables[name].states, shares, items[:_MOST_ITEMS], left_out)


def _item_of_one_parent(network: BayesianNetwork, latent: str, name: str) -> DiscreteItem | ContinuousItem:
    """An item whose only parent is the latent variable, read from its family."""
    count = len(network.variables[latent].states)
    variable = network.variables[name]
    found = network.family(name).distribution({latent: np.arange(count)}, count)
    if not variable.continuous:
        return DiscreteItem(name, variable.states, found)
    means, variances = found
    if variable.log:
        means = np.exp(means + variances / 2)
        variances = np.expm1(variances) * means**2
    return ContinuousItem(name, means, np.sqrt(variances))


def _averaged_items(
    network: BayesianNetwork, latent: str, names: list[str], memory: int
) -> tuple[Floats, list[DiscreteItem | ContinuousItem]]:
    """The classes' shares, and the items averaged over their other parents."""
    count = len(network.variables[latent].states)
    evidence = Evidence(blank_cases(network, count))
    evidence.block.values[network.position[latent]] = np.arange(count)
    posterior = posterior_for(network, memory)
    log_shares = posterior.log_evidence(evidence)
    marginals = posterior.marginals(evidence, [name for name in names if not network.variables[name].continuous])
    moments = posterior.moments(evidence, [name for name in names if network.variables[name].continuous])
    items: list[DiscreteItem | ContinuousItem] = [
        ContinuousItem(name, moments[name].mean, np.sqrt(moments[name].variance))
        if name in moments
        else DiscreteItem(name, network.variables[name].states, np.nan_to_num(marginals[name]))
        for name in names
    ]
    return np.exp(log_shares), items
