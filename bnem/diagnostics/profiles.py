"""Class profiles: what the model says of each item in each state of a latent variable."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import BLANK, Block
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork

MOST_CLASSES = 12
MOST_ITEMS = 100
_MOST_PROFILES = 6


class StateItem(NamedTuple):
    name: str
    states: tuple[str, ...]
    p: Floats  # [state, class]


class NumberItem(NamedTuple):
    name: str
    means: Floats  # [class]
    deviations: Floats  # [class]


class Profile(NamedTuple):
    name: str  # of the latent variable
    classes: tuple[str, ...]
    shares: Floats | None  # [class]. None if they depend on covariates.
    items: list[StateItem | NumberItem]
    left_out: list[str]  # items past the limit, or that depend on a covariate too


def profiles(model: Model, memory: int) -> Iterator[Profile]:
    """Of the first few latent variables that have a few states, and children that are observed."""
    if not isinstance(model, BayesianNetwork) or model.unset():
        return
    latent = [name for name, own in model.variables.items() if own.latent and 1 < len(own.states) <= MOST_CLASSES]
    for name in latent[:_MOST_PROFILES]:
        children = [child for child in model.children[name] if not model.variables[child].latent]
        if model.covariates:
            shares = None
            items = [_own_item(model, name, child) for child in children if model.variables[child].parents == (name,)]
        else:
            shares, items = _averaged_items(model, name, children, memory)
        shown = {item.name for item in items[:MOST_ITEMS]}
        if shown:
            left_out = [child for child in children if child not in shown]
            yield Profile(name, model.variables[name].states, shares, items[:MOST_ITEMS], left_out)


def _own_item(network: BayesianNetwork, latent: str, name: str) -> StateItem | NumberItem:
    """An item that has no other parent."""
    count = len(network.variables[latent].states)
    variable = network.variables[name]
    found = network.family(name).distribution(network, name, {latent: np.arange(count)}, count)
    if not variable.numeric:
        return StateItem(name, variable.states, found)
    means, variances = found
    if variable.log:
        means = np.exp(means + variances / 2)
        variances = np.expm1(variances) * means**2
    return NumberItem(name, means, np.sqrt(variances))


def _averaged_items(
    network: BayesianNetwork, latent: str, names: list[str], memory: int
) -> tuple[Floats, list[StateItem | NumberItem]]:
    """The classes' shares, and the items averaged over their other parents."""
    count = len(network.variables[latent].states)
    codes = np.full((len(network.variables), count), BLANK, np.int16)
    codes[network.position[latent]] = np.arange(count)
    numbers = np.full((len(network.numeric), count), np.nan) if network.numeric else None
    evidence = Evidence(Block.unweighted(codes, numbers))
    posterior = posterior_for(network, memory)
    log_shares = posterior.log_evidence(evidence)
    marginals = posterior.marginals(evidence, [name for name in names if not network.variables[name].numeric])
    moments = posterior.moments(evidence, [name for name in names if network.variables[name].numeric])
    items: list[StateItem | NumberItem] = [
        NumberItem(name, moments[name].mean, np.sqrt(moments[name].variance))
        if name in moments
        else StateItem(name, network.variables[name].states, np.nan_to_num(marginals[name]))
        for name in names
    ]
    return np.exp(log_shares), items
