"""Latent classes: how sharply the data sorts the cases into them, and what the model says of each."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from bnem.arrays import Floats, weighted_log_sum
from bnem.data.cases import BLANK, Block
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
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
    entropies = dict.fromkeys(latent, 0.0)
    tables = {name: np.zeros(network.shape([name, name])) for name in latent}  # [likeliest class, class]
    for part in evidence.slices(sum(size or 1 for size in network.shape(network.variables))):
        weights = part.block.weights
        for name, p in posterior.marginals(part, latent).items():
            expected = p * weights
            entropies[name] -= weighted_log_sum(expected, p)
            np.add.at(tables[name], p.argmax(axis=0), expected.T)

    found = {}
    for name, table in tables.items():
        states = network.variables[name].states
        cases = float(table.sum())
        found[name] = Classes(
            shares=dict(zip(states, (table.sum(axis=0) / cases).tolist())),
            entropy=max(0.0, 1 - entropies[name] / (cases * math.log(len(states)))) if len(states) > 1 else None,
            classification={
                state: dict(zip(states, (row / row.sum()).tolist())) for state, row in zip(states, table) if row.any()
            },
        )
    return found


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
    codes = np.full((len(network.variables), count), BLANK, np.int16)
    codes[network.position[latent]] = np.arange(count)
    evidence = Evidence(Block.unweighted(codes, np.full((len(network.continuous), count), np.nan)))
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
