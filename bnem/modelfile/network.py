"""Reading a document of `kind: bayesian`: its variables and edges, their families, and the keys of sequences."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bnem import fields
from bnem.data.matching import share_declared_states
from bnem.errors import InvalidModel, KeyPath, Problem, invalid, listing, quoted, refuse, with_article
from bnem.families import FAMILY_NAMES, family_named
from bnem.families.base import Family
from bnem.families.covariate import Covariate
from bnem.fields import Fields
from bnem.limits import MAX_POSITION, MAX_STATES
from bnem.model.base import SequenceKeys
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Carried, initial, lagged, sequence_faults, with_stand_ins
from bnem.variable import Variable, interval_names, numbered_states

KEYS = ("variables", "edges", "sequence")
DATA_KEYS = ("latent", "column", "missing", "label", "description", "position")  # any variable may have these
DISCRETE_KEYS = ("states", *DATA_KEYS, "values", "bins", "blank_risk")
_SETTINGS = ("family", "shared", "ridge", "absent")  # hold for a variable's first step as for the others
NOT_UNDER_INITIAL = (*_SETTINGS, "states", "parents", "latent", "log", "fixed", "alpha", "prior_weight", "tie")

_MAX_NUMBERED_STATES = 1_000_000
_COUNT = re.compile(r"[0-9]{1,8}")

KeysOfVariable = Callable[[Fields, KeyPath], Collection[str]]  # for a model in which they differ by variable


def read_network(document: Fields, problems: list[Problem]) -> BayesianNetwork:
    """The network that a document describes. Any `problems` found so far are raised together with its own.

    The structure is read and checked first, since the shape of each variable's parameters follows from it.
    """
    variables, settings = read_variables(document, _variable_keys, problems)
    for name, given in settings.items():
        if "initial" in given and not variables[name].previous:
            message = f"variable {name} has `initial`, but no `previous`, so its first step is like the others."
            problems.append(Problem(f"{message} Keep only its own numbers.", path=("variables", name, "initial")))
    if "sequence" in document or any(variable.static or variable.previous for variable in variables.values()):
        return _read_template(document, variables, settings, problems)
    return _network(variables, settings, {}, problems)


def _network(
    variables: dict[str, Variable], settings: dict[str, Fields], families: dict[str, Family], problems: list[Problem]
) -> BayesianNetwork:
    """The network in which each variable has the family and the parameters that its settings give."""
    for name, given in settings.items():
        path = ("variables", name)
        with fields.gathering(problems):
            key = _family_key(given, path)
            if declared := family_named(key).declared(given, path):
                families[name] = declared
    with fields.gathering(problems):
        network = BayesianNetwork(variables=variables, families=dict(families))
    for name, given in settings.items():
        context = _local_network(variables, families, settings, name) if problems else network
        if context is None:
            continue
        with fields.gathering(problems):
            if family := context.family(name).read(given):
                families[name] = family
    refuse(problems)
    network = _with_tied_rows(replace(network, families=families))
    refuse(network.unbacked_knowledge())
    return network


def _local_network(
    variables: dict[str, Variable], families: dict[str, Family], sound: Collection[str], name: str
) -> BayesianNetwork | None:
    """One variable of a faulty network with its parents, so that its parameters can be checked all the same."""
    variable = variables[name]
    if not all(parent in sound for parent in variable.parents):
        return None
    parents = {
        parent: Variable(parent, variables[parent].states, continuous=variables[parent].continuous, covariate=True)
        for parent in variable.parents
    }
    own: dict[str, Family] = dict.fromkeys(parents, Covariate())
    if name in families:
        own[name] = families[name]
    try:
        return BayesianNetwork(variables=parents | {name: replace(variable, tie=None)}, families=own)
    except InvalidModel:
        return None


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


def read_variables(
    document: Fields, keys: Collection[str] | KeysOfVariable, problems: list[Problem]
) -> tuple[dict[str, Variable], dict[str, Fields]]:
    """The variables, and the mapping that each sound one was read from. A faulty one stands in with no settings."""
    variables: dict[str, Variable] = {}
    settings: dict[str, Fields] = {}
    numbered = 0
    for name, value in fields.mapping(document.get("variables"), ("variables",)).items():
        path = ("variables", fields.text(name, ("variables",)))
        variables[name] = Variable(name)
        with fields.gathering(problems):
            given = fields.mapping(value, path)
            fields.mapping(given, path, keys(given, path) if callable(keys) else keys)
            variables[name] = _variable(name, given, path)
            settings[name] = given
        if variables[name].numbered:
            numbered += len(variables[name].states)
        if numbered > _MAX_NUMBERED_STATES:
            raise invalid(path, f"the counts of states add up to more than the limit of {_MAX_NUMBERED_STATES:,}.")
    for name, parents in parents_from_edges(document, problems).items():
        variable = variables.get(name) or Variable(name)
        extra = [parent for parent in dict.fromkeys(parents) if parent not in variable.parents]
        variables[name] = replace(variable, parents=(*variable.parents, *extra))
    return variables, settings


def parents_from_edges(document: Fields, problems: list[Problem]) -> dict[str, list[str]]:
    """Every name in `edges`, in order of appearance, with the parents that they give it."""
    parents: dict[str, list[str]] = {}
    for index, edge in enumerate(fields.items(document.get("edges"), ("edges",))):
        with fields.gathering(problems):
            if not isinstance(edge, list) or len(edge) != 2:
                raise fields.wrong(edge, ("edges", index), "a pair of names, [parent, child]")
            parent, child = fields.texts(edge, ("edges", index))
            parents.setdefault(parent, [])
            parents.setdefault(child, []).append(parent)
    return parents


def _variable(name: str, given: Fields, path: KeyPath) -> Variable:
    edges = fields.items(given.get("bins"), (*path, "bins"))
    bins = tuple(fields.number(edge, (*path, "bins", index)) for index, edge in enumerate(edges))
    values = fields.mapping(given.get("values"), (*path, "values"))
    risks = fields.mapping(given.get("blank_risk"), (*path, "blank_risk"))
    states = given.get("states")
    return Variable(
        name=name,
        states=_declared_states(states, (*path, "states")) or _implied_states(given, bins, path),
        parents=_names(given, "parents", path),
        latent=fields.flag(given, "latent", path),
        continuous=_is_continuous(given, path),
        log=fields.flag(given, "log", path),
        static=fields.flag(given, "static", path),
        previous=tuple(dict.fromkeys(_names(given, "previous", path))),
        covariate=fields.flag(given, "covariate", path),
        numbered=isinstance(states, str) and not fields.is_nothing(states),
        columns=(fields.texts(given["column"], (*path, "column")) or ("",)) if "column" in given else (),
        values={state: fields.texts(texts, (*path, "values", state)) for state, texts in values.items()},
        missing=fields.texts(given.get("missing"), (*path, "missing")),
        bins=bins,
        blank_risk={state: fields.number(risk, (*path, "blank_risk", state)) for state, risk in risks.items()},
        alpha=fields.optional_number(given, "alpha", path),
        fixed=fields.flag(given, "fixed", path),
        prior_weight=fields.optional_number(given, "prior_weight", path),
        tie=fields.text(given["tie"], (*path, "tie")) if "tie" in given else None,
        label=_free_text(given, "label", path),
        description=_free_text(given, "description", path),
        position=_position(given.get("position"), (*path, "position")),
    )


def _names(given: Fields, key: str, path: KeyPath) -> tuple[str, ...]:
    return () if fields.is_nothing(given.get(key)) else fields.texts(given[key], (*path, key))


def _free_text(given: Fields, key: str, path: KeyPath) -> str | None:
    return None if given.get(key) in (None, "") else fields.text(given[key], (*path, key))


def _position(value: Any, path: KeyPath) -> tuple[float, float] | None:
    if fields.is_nothing(value):
        return None
    if not isinstance(value, list) or len(value) != 2:
        raise fields.wrong(value, path, "two numbers, [x, y]")
    x, y = (fields.number(number, path) for number in value)
    if max(abs(x), abs(y)) > MAX_POSITION:
        raise invalid(path, f"{fields.label(path)} is past the limit of {MAX_POSITION:,.0f} pixels.")
    return x, y


def _declared_states(value: Any, path: KeyPath) -> tuple[str, ...]:
    if value == []:
        advice = "List the states, or leave the key out to take them from the data."
        raise invalid(path, f"{fields.label(path)} is empty. {advice}")
    if isinstance(value, list):
        return fields.texts(value, path)
    if fields.is_nothing(value):
        return ()
    if isinstance(value, str) and _COUNT.fullmatch(value) and 0 < int(value) <= MAX_STATES:
        return numbered_states(int(value))
    raise fields.wrong(value, path, f"a list of states such as [no, yes], or a count from 1 to {MAX_STATES:,}")


def _implied_states(given: Fields, bins: tuple[float, ...], path: KeyPath) -> tuple[str, ...]:
    """The states that bins make, or that a table written as `cpt: {no: 0.8, yes: 0.2}` names."""
    if bins:
        return interval_names(bins)
    if isinstance(given.get("cpt"), dict):
        return fields.texts(list(given["cpt"]), (*path, "cpt"))
    return ()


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


def _is_continuous(given: Fields, path: KeyPath) -> bool:
    family = _family_key(given, path)
    return fields.flag(given, "numeric", path) if family == "covariate" else family_named(family).continuous


def _variable_keys(given: Fields, path: KeyPath) -> tuple[str, ...]:
    """The keys that a variable may have depend on its family."""
    family = _family_key(given, path)
    continuous = _is_continuous(given, path)
    legal = (*(DATA_KEYS if continuous else DISCRETE_KEYS), "parents", *family_named(family).file_keys)
    legal = (*legal, "family", "covariate", "static", "previous", "initial")
    for key in given:
        if key not in legal:
            described = "numeric covariate" if continuous and family == "covariate" else family
            _refuse_key_of_another_family(key, described, path)
    return legal


def _refuse_key_of_another_family(key: str, family: str, path: KeyPath) -> None:
    owners = [other for other in FAMILY_NAMES if key in family_named(other).file_keys]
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


def _read_template(
    document: Fields, declared: dict[str, Variable], settings: dict[str, Fields], problems: list[Problem]
) -> BayesianNetwork:
    """A model of sequences, in which each variable's first step is read as a variable of its own."""
    keys = _sequence_keys(document) if "sequence" in document else None
    refuse([*problems, *sequence_faults(declared, keys)])
    variables = with_stand_ins(declared)
    for name, given in list(settings.items()):
        if declared[name].previous:
            family = _family_key(given, ("variables", name))
            settings[initial(name)] = _initial_settings(declared[name], given, family_named(family).file_keys)
    carried: dict[str, Family] = {
        name: Carried() for name, own in variables.items() if own.covariate and own.stands_for
    }
    with _placed_under_initial(declared):
        return replace(_network(variables, settings, carried, problems), sequence=keys)


def _sequence_keys(document: Fields) -> SequenceKeys:
    from bnem.data.times import DATE_ORDERS, LEGAL_STEPS, Step

    given = fields.mapping(document["sequence"], ("sequence",), SequenceKeys._fields)
    texts = {key: fields.text(value, ("sequence", key)) for key, value in given.items() if not fields.is_nothing(value)}
    keys = SequenceKeys(**texts)
    if keys.every is not None:
        step = Step.parsed(keys.every)
        if step is None:
            raise invalid(("sequence", "every"), f"sequence.every is {quoted(keys.every)}. {LEGAL_STEPS}")
        if keys.time is None:
            raise invalid(("sequence", "every"), "sequence.every says how far apart times are, so it needs `time`.")
        keys = keys._replace(every=str(step))
    if keys.dates is not None and keys.dates not in DATE_ORDERS:
        message = f"sequence.dates is {quoted(keys.dates)}. Use one of: {listing(DATE_ORDERS)}."
        raise invalid(("sequence", "dates"), message)
    if keys.dates is not None and Step.of(keys).unit is None:
        raise invalid(("sequence", "dates"), "sequence.dates is for dates, so it needs a step such as `every: day`.")
    if keys.id is not None and keys.id == keys.time:
        raise invalid(("sequence", "time"), "sequence.id and sequence.time name the same column.")
    return keys


def _initial_settings(variable: Variable, given: Fields, family_keys: tuple[str, ...]) -> Fields:
    """The keys of a variable's first step, as if that were a variable of its own."""
    path = ("variables", variable.name, "initial")
    settings = {key: given[key] for key in _SETTINGS if key in given}
    if isinstance(settings.get("absent"), dict):
        from_before = set(map(lagged, variable.previous))
        settings["absent"] = {
            initial(name) if name == variable.name else name: state
            for name, state in settings["absent"].items()
            if name not in from_before
        }
    if given.get("family", "table") == "table":
        return settings | {"cpt": given.get("initial")}
    legal = [key for key in family_keys if key not in NOT_UNDER_INITIAL]
    return settings | fields.mapping(given.get("initial"), path, legal)


@contextmanager
def _placed_under_initial(variables: Mapping[str, Variable]) -> Iterator[None]:
    """Move the problems of a variable's first step to `initial`, where the user wrote its parameters."""
    try:
        yield
    except InvalidModel as error:
        raise InvalidModel.of([_under_initial(problem, variables) for problem in error.problems]) from None


def _under_initial(problem: Problem, variables: Mapping[str, Variable]) -> Problem:
    for name, variable in variables.items():
        if variable.previous and problem.path[:2] == ("variables", initial(name)):
            rest = problem.path[3:] if problem.path[2:3] == ("cpt",) else problem.path[2:]
            message = problem.message.replace(f"variables.{initial(name)}.cpt", f"variables.{name}.initial")
            message = message.replace(f"variables.{initial(name)}", f"variables.{name}.initial")
            return Problem(
                message.replace("its `cpt`", f"the `initial` of {name}"), path=("variables", name, "initial", *rest)
            )
    return problem
