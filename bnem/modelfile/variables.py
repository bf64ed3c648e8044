"""The `variables` and `edges` of a model document."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from bnem.errors import KeyPath, Problem, invalid
from bnem.modelfile import fields
from bnem.modelfile.fields import Fields
from bnem.variable import MAX_POSITION, MAX_STATES, Variable, interval_names, numbered_states

DATA_KEYS = ("latent", "column", "missing", "label", "description", "position")  # any variable may have these
DISCRETE_KEYS = ("states", *DATA_KEYS, "values", "bins", "blank_risk")

MAX_NUMBERED_STATES = 1_000_000
_COUNT = re.compile(r"[0-9]{1,8}")

KeysOfVariable = Callable[[Fields, KeyPath], Collection[str]]  # for a model in which they differ by variable


def read_variables(
    document: Fields, keys: Collection[str] | KeysOfVariable, faults: list[Problem]
) -> tuple[dict[str, Variable], dict[str, Fields]]:
    """The variables, and the mapping that each sound one was read from. A faulty one stands in with no settings."""
    variables: dict[str, Variable] = {}
    settings: dict[str, Fields] = {}
    numbered = 0
    for name, value in fields.mapping(document.get("variables"), ("variables",)).items():
        path = ("variables", fields.text(name, ("variables",)))
        variables[name] = Variable(name)
        with fields.gathering(faults):
            given = fields.mapping(value, path)
            fields.mapping(given, path, keys(given, path) if callable(keys) else keys)
            variables[name] = _variable(name, given, path)
            settings[name] = given
        if variables[name].numbered:
            numbered += len(variables[name].states)
        if numbered > MAX_NUMBERED_STATES:
            raise invalid(path, f"the counts of states add up to more than the limit of {MAX_NUMBERED_STATES:,}.")
    for name, parents in parents_from_edges(document, faults).items():
        variable = variables.get(name) or Variable(name)
        extra = [parent for parent in dict.fromkeys(parents) if parent not in variable.parents]
        variables[name] = replace(variable, parents=(*variable.parents, *extra))
    return variables, settings


def parents_from_edges(document: Fields, faults: list[Problem]) -> dict[str, list[str]]:
    """Every name in `edges`, in order of appearance, with the parents that they give it."""
    parents: dict[str, list[str]] = {}
    for index, edge in enumerate(fields.items(document.get("edges"), ("edges",))):
        with fields.gathering(faults):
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
    parents = given.get("parents")
    previous = given.get("previous")
    states = given.get("states")
    return Variable(
        name=name,
        states=_declared_states(states, (*path, "states")) or _implied_states(given, bins, path),
        parents=() if fields.is_nothing(parents) else fields.texts(parents, (*path, "parents")),
        latent=fields.flag(given, "latent", path),
        numeric=given.get("family") == "gaussian" or fields.flag(given, "numeric", path),
        log=fields.flag(given, "log", path),
        static=fields.flag(given, "static", path),
        previous=()
        if fields.is_nothing(previous)
        else tuple(dict.fromkeys(fields.texts(previous, (*path, "previous")))),
        covariate=fields.flag(given, "covariate", path),
        numbered=isinstance(states, str) and not fields.is_nothing(states),
        column=fields.text(given["column"], (*path, "column")) if "column" in given else None,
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
