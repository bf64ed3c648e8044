"""How sharply the data sorts the cases into the states of each latent variable."""

import math

import numpy as np
from scipy.special import entr

from bnem.data.cases import BLANK
from bnem.diagnostics.results import Classes
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork


def classes(network: BayesianNetwork, evidence: Evidence, memory: int) -> dict[str, Classes]:
    """By discrete variable that is latent, or that has children and no case observes. All cases must be possible."""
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
            entropies[name] += float(entr(p).sum(axis=0) @ weights)
            np.add.at(tables[name], p.argmax(axis=0), (p * weights).T)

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
