"""The `variables` and `edges` of a model document."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from bnem.files.models import fields
from bnem.model.faults import Fault, KeyPath, invalid
from bnem.model.variable import MAX_STATES, Variable, interval_names, numbered_states

DATA_KEYS = ("latent", "column", "missing")
DISCRETE_KEYS = ("states", *DATA_KEYS, "values", "bins")

MAX_NUMBERED_STATES = 1_000_000

Settings = dict[str, dict[str, Any]]


def read_variables(
    document: dict[str, Any], keys: Collection[str], faults: list[Fault]
) -> tuple[dict[str, Variable], Settings]:
    """The variables, and the mapping that each sound one was read from. A faulty one stands in with no settings."""
    variables: dict[str, Variable] = {}
    settings: Settings = {}
    numbered = 0
    for name, value in fields.mapping(document.get("variables"), ("variables",)).items():
        path = ("variables", fields.text(name, ("variables",)))
        variables[name] = Variable(name)
        with fields.gathering(faults):
            given = fields.mapping(value, path, keys)
            variables[name], settings[name] = _variable(name, given, path), given
        numbered += len(variables[name].states) * variables[name].numbered
        if numbered > MAX_NUMBERED_STATES:
            raise invalid(path, f"the counts of states add up to more than the limit of {MAX_NUMBERED_STATES:,}.")
    added: dict[str, dict[str, None]] = {}
    for index, edge in enumerate(fields.items(document.get("edges"), ("edges",))):
        with fields.gathering(faults):
            if not isinstance(edge, list) or len(edge) != 2:
                raise fields.wrong(edge, ("edges", index), "a pair of names, [parent, child]")
            parent, child = fields.texts(edge, ("edges", index))
            added.setdefault(parent, {})
            added.setdefault(child, {})[parent] = None
    for name, parents in added.items():
        variable = variables.get(name) or Variable(name)
        extra = [parent for parent in parents if parent not in variable.parents]
        variables[name] = replace(variable, parents=(*variable.parents, *extra))
    return variables, settings


def _variable(name: str, given: dict[str, Any], path: KeyPath) -> Variable:
    edges = fields.items(given.get("bins"), (*path, "bins"))
    bins = tuple(fields.number(edge, (*path, "bins", index)) for index, edge in enumerate(edges))
    values = fields.mapping(given.get("values"), (*path, "values"))
    parents = given.get("parents")
    states = given.get("states")
    return Variable(
        name=name,
        states=_states(states, (*path, "states")) or (interval_names(bins) if bins else _table_states(given, path)),
        parents=() if fields.is_nothing(parents) else fields.texts(parents, (*path, "parents")),
        latent=fields.flag(given, "latent", path),
        numbered=isinstance(states, str) and not fields.is_nothing(states),
        column=fields.text(given["column"], (*path, "column")) if "column" in given else None,
        values={state: fields.texts(texts, (*path, "values", state)) for state, texts in values.items()},
        missing=fields.texts(given.get("missing"), (*path, "missing")),
        bins=bins,
        alpha=fields.optional_number(given, "alpha", path),
        fixed=fields.flag(given, "fixed", path),
        prior_weight=fields.optional_number(given, "prior_weight", path),
        tie=fields.text(given["tie"], (*path, "tie")) if "tie" in given else None,
    )


def _states(value: Any, path: KeyPath) -> tuple[str, ...]:
    if value == []:
        raise invalid(
            path, f"{fields.label(path)} is empty. List the states, or leave the key out to take them from the data."
        )
    if isinstance(value, list):
        return fields.texts(value, path)
    if fields.is_nothing(value):
        return ()
    if not (
        isinstance(value, str)
        and value.isascii()
        and value.isdigit()
        and len(value) < 9
        and 0 < int(value) <= MAX_STATES
    ):
        raise fields.wrong(value, path, f"a list of states such as [no, yes], or a count from 1 to {MAX_STATES:,}")
    return numbered_states(int(value))


def _table_states(given: dict[str, Any], path: KeyPath) -> tuple[str, ...]:
    """The states that a table written as `cpt: {no: 0.8, yes: 0.2}` names."""
    table = given.get("cpt")
    return fields.texts(list(table), (*path, "cpt")) if isinstance(table, dict) else ()
