"""A document of kind bayesian."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bnem.data.states import share_declared_states
from bnem.errors import InvalidModel, KeyPath, Problem, invalid, listing, quoted, refuse, with_article
from bnem.families.base import Family
from bnem.families.covariate import Covariate
from bnem.model.network import BayesianNetwork
from bnem.modelfile import fields
from bnem.modelfile.families import FAMILY_NAMES, family_file
from bnem.modelfile.fields import Fields
from bnem.modelfile.variables import DATA_KEYS, DISCRETE_KEYS, read_variables
from bnem.variable import Variable

KEYS = ("variables", "edges", "sequence")


def read_network(document: Fields, faults: list[Problem]) -> BayesianNetwork:
    """The structure is read and checked first, since the shape of each variable's numbers follows from it."""
    variables, settings = read_variables(document, _variable_keys, faults)
    for name, given in settings.items():
        if "initial" in given and not variables[name].previous:
            message = f"variable {name} has `initial`, but no `previous`, so its first step is like the others."
            faults.append(Problem(f"{message} Keep only its own numbers.", path=("variables", name, "initial")))
    if "sequence" in document or any(variable.static or variable.previous for variable in variables.values()):
        return _read_template(document, variables, settings, faults)
    return _network(variables, settings, {}, faults)


def _read_template(
    document: Fields, declared: dict[str, Variable], settings: dict[str, Fields], faults: list[Problem]
) -> BayesianNetwork:
    """A model of sequences, in which each variable's first step is read as a variable of its own."""
    from bnem.model.sequence import Carried, initial, sequence_faults, with_stand_ins
    from bnem.modelfile.sequence_keys import initial_settings, placed_under_initial, read_keys

    keys = read_keys(document) if "sequence" in document else None
    refuse([*faults, *sequence_faults(declared, keys)])
    variables = with_stand_ins(declared)
    for name, given in list(settings.items()):
        if declared[name].previous:
            family = _family_key(given, ("variables", name))
            settings[initial(name)] = initial_settings(declared[name], given, family_file(family).keys(family))
    carried: dict[str, Family] = {
        name: Carried() for name, own in variables.items() if own.covariate and own.stands_for
    }
    with placed_under_initial(declared):
        return replace(_network(variables, settings, carried, faults), sequence=keys)


def _network(
    variables: dict[str, Variable], settings: dict[str, Fields], families: dict[str, Family], faults: list[Problem]
) -> BayesianNetwork:
    for name, given in settings.items():
        path = ("variables", name)
        with fields.gathering(faults):
            key = _family_key(given, path)
            if declared := family_file(key).declare(key, given, path):
                families[name] = declared
    with fields.gathering(faults):
        network = BayesianNetwork(variables=variables, families=dict(families))
    for name, given in settings.items():
        context = _sound_part(variables, families, settings, name) if faults else network
        if context is None:
            continue
        with fields.gathering(faults):
            if family := family_file(context.family(name).key).read(context, name, given):
                families[name] = family
    refuse(faults)
    network = _with_tied_rows(replace(network, families=families))
    refuse(network.unbacked_knowledge())
    return network


def _with_tied_rows(network: BayesianNetwork) -> BayesianNetwork:
    """The network in which each tied variable has the rows that any of its partners gives."""
    groups = [group for group in network.tie_groups() if len(group) > 1 and network.tables.keys() & group]
    if not groups:
        return network
    network = share_declared_states(network)
    families = dict(network.families)
    for group in groups:
        givers = [network.tables[name] for name in group if name in network.tables]
        givers.sort(key=lambda table: not table.fixed.any())
        for name in group:
            table = network.table(name)
            p = table.p.copy()
            for giver in givers:
                unset = np.isnan(p[:, 0]) & ~(table.impossible & (giver.p > 0)).any(axis=1)
                p[unset] = giver.p[unset]
            families[name] = replace(table, p=p)
    return replace(network, families=families)


def _family_key(given: Fields, path: KeyPath) -> str:
    family = fields.text(given.get("family", "table"), (*path, "family"))
    if family not in FAMILY_NAMES:
        message = f"variable {path[-1]} has the unknown family {quoted(family)}. Use one of: {listing(FAMILY_NAMES)}."
        raise invalid((*path, "family"), message)
    if not fields.flag(given, "covariate", path):
        return family
    if "family" in given:
        message = f"variable {path[-1]} is a covariate, which has no distribution and so no `family`. Keep one."
        raise invalid((*path, "family"), f"{message} A covariate is a number if it has `numeric: true`.")
    return "covariate"


def _variable_keys(given: Fields, path: KeyPath) -> tuple[str, ...]:
    """The keys that a variable may have depend on its family."""
    family = _family_key(given, path)
    numeric = family == "gaussian" or (family == "covariate" and fields.flag(given, "numeric", path))
    legal = (*(DATA_KEYS if numeric else DISCRETE_KEYS), "parents", *family_file(family).keys(family))
    legal = (*legal, "family", "covariate", "static", "previous", "initial")
    for key in given:
        if key not in legal:
            _refuse_key_of_another_family(
                key, "numeric covariate" if numeric and family == "covariate" else family, path
            )
    return legal


def _refuse_key_of_another_family(key: str, family: str, path: KeyPath) -> None:
    owners = [other for other in FAMILY_NAMES if key in family_file(other).keys(other)]
    if key == "numeric":
        advice = "A number is `family: gaussian`, or `covariate: true` with `numeric: true`."
    elif key in DISCRETE_KEYS:
        advice = "It is for a variable with states."
    elif owners:
        advice = f"It goes with `family: {owners[0]}`."
    else:
        return
    raise invalid(
        (*path, key), f"variable {path[-1]} has `{key}`, which {with_article(family)} variable does not take. {advice}"
    )


def _sound_part(
    variables: dict[str, Variable], families: dict[str, Family], sound: Collection[str], name: str
) -> BayesianNetwork | None:
    """Enough of a faulty network to check one variable's numbers, so that their faults are reported with the others."""
    variable = variables[name]
    if not all(parent in sound for parent in variable.parents):
        return None
    parents = {
        parent: Variable(parent, variables[parent].states, numeric=variables[parent].numeric, covariate=True)
        for parent in variable.parents
    }
    own: dict[str, Family] = dict.fromkeys(parents, Covariate())
    if name in families:
        own[name] = families[name]
    try:
        return BayesianNetwork(variables=parents | {name: replace(variable, tie=None)}, families=own)
    except InvalidModel:
        return None
