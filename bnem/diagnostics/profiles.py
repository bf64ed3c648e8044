"""Class profiles: what the model says of each item in each state of a latent variable."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import ASKED, BLANK, Block
from bnem.inference.mixed.posterior import MixedPosterior
from bnem.inference.posterior import Evidence, Posterior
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
    codes[[network.position[name] for name in names]] = ASKED
    codes[network.position[latent]] = np.arange(count)
    numbers = np.full((len(network.numeric), count), np.nan) if network.numeric else None
    evidence = Evidence(Block.unweighted(codes, numbers))
    posterior = Posterior.of(network, memory)
    marginals, log_shares = posterior.marginals(evidence)
    moments = {}
    if network.numeric:
        assert isinstance(posterior, MixedPosterior)
        moments = dict(zip(network.numeric, zip(*posterior.means_and_deviations(evidence))))

    items: list[StateItem | NumberItem] = []
    for name in names:
        states = network.variables[name].states
        first = posterior.state_at[network.position[name]]
        if name in moments:
            items.append(NumberItem(name, *moments[name]))
        else:
            items.append(StateItem(name, states, marginals[first : first + len(states)]))
    return np.exp(log_shares), items
