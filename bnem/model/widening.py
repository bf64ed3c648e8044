"""Giving variables more states, which no case has had yet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bnem.families.base import Family
from bnem.families.table import Table
from bnem.model.base import Model
from bnem.model.field import Clique, MarkovField
from bnem.model.network import BayesianNetwork


def objection_to_new_state(model: Model, name: str) -> str | None:
    """Why only the model's author can give a variable another state, if that is so."""
    group = _sharing_states(model, name)
    if any(model.variables[other].states != model.variables[name].states for other in group):
        return f"{name} is tied to a variable with other states"
    if isinstance(model, MarkovField):
        featured = [clique.label for clique in model.cliques if clique.features and name in clique.variables]
        return f"the features of {featured[0]} need a value for it" if featured else None
    assert isinstance(model, BayesianNetwork)
    for member in group:
        if model.family(member).orders_states(member):
            return f"the states of {name} have an order"
        for user in (member, *model.children[member]):
            variable = model.variables[user]
            if variable.fixed or (variable.prior_weight and user not in model.tables):
                return f"the parameters of {variable.stands_for or user} are an expert's"
    return None


def _sharing_states(model: Model, name: str) -> list[str]:
    return next(group for group in model.state_groups() if name in group)


def widened(model: Model, added: Mapping[str, Sequence[str]]) -> Model:
    """The model with these states after its own, which so keep their codes.

    Tables keep their counts, and have none for the new states. The parameters of other families and of cliques were
    only a start, and are dropped.
    """
    variables = dict(model.variables)
    for name, states in added.items():
        for member in _sharing_states(model, name):
            every_state = tuple(dict.fromkeys([*variables[member].states, *states]))
            variables[member] = replace(variables[member], states=every_state, numbered=False)
    changed = {name for name, variable in variables.items() if variable is not model.variables[name]}
    if isinstance(model, MarkovField):
        cliques = (own if changed.isdisjoint(own.variables) else Clique(own.variables) for own in model.cliques)
        return replace(model, variables=variables, cliques=tuple(cliques))
    assert isinstance(model, BayesianNetwork)

    def wider(name: str, family: Family) -> Family:
        if changed.isdisjoint(model.scope(name)):
            return family
        if isinstance(family, Table):
            return family.padded([len(variables[member].states) for member in model.scope(name)])
        return family.unlearned()

    families = {name: wider(name, family) for name, family in model.families.items()}
    return replace(model, variables=variables, families=families, replicates=None)
