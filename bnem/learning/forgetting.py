"""A fitted model as it was before the fit, so that a refit owes nothing to the rows that it is to be tested on."""

from dataclasses import replace

import numpy as np

from bnem.families.base import Family
from bnem.families.table import Table, row_weights
from bnem.model.base import Model
from bnem.model.field import Clique, MarkovField
from bnem.model.network import BayesianNetwork


def without_learned_numbers(model: Model) -> Model:
    """Only what an expert said is left: fixed numbers, impossible states, and rows with the weight of a prior.

    Learned numbers would not do even as a start. A row with no data stays at its start, and EM stays near it.
    """
    model = replace(model, replicates=None)
    if isinstance(model, BayesianNetwork):
        return replace(model, families={name: _unlearned(model, name) for name in model.families})
    assert isinstance(model, MarkovField)
    cliques = [
        Clique(clique.variables, tuple(replace(feature, weight=None) for feature in clique.features))
        for clique in model.cliques
    ]
    return replace(model, cliques=tuple(cliques))


def _unlearned(network: BayesianNetwork, name: str) -> Family:
    family = network.family(name)
    if network.variables[name].fixed:
        return family
    if not isinstance(family, Table):
        return family.unlearned()
    experts = np.where(np.isnan(family.prior), family.p, family.prior)
    p = np.where((row_weights(network, name) > 0)[:, None], experts, np.nan)
    p[family.fixed] = family.p[family.fixed]
    return replace(
        family.unlearned(), p=p, fixed=family.fixed, impossible=family.impossible, prior_weight=family.prior_weight
    )
