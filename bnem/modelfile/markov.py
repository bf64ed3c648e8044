"""Reading a document of `kind: markov`: the cliques of a Markov random field, with their features and potentials."""

import math
from dataclasses import replace

import numpy as np

from bnem import fields
from bnem.arrays import Floats
from bnem.errors import KeyPath, Problem, counted, invalid, refuse
from bnem.fields import Fields, RowIndex
from bnem.model.field import Clique, Feature, MarkovField
from bnem.modelfile.network import DISCRETE_KEYS, read_variables
from bnem.variable import Variable

KEYS = ("variables", "cliques")
_LARGEST = 1e100  # for features and their weights, so that products stay finite
_NARROWEST = 1e-50  # so that a fitted weight stays under that


def read_field(document: Fields, problems: list[Problem]) -> MarkovField:
    """The field that a document describes. Any `problems` found so far are raised together with its own."""
    variables, _ = read_variables(document, DISCRETE_KEYS, problems)
    entries = []
    scopes = []
    for index, value in enumerate(fields.items(document.get("cliques"), ("cliques",))):
        path = ("cliques", index)
        entry = _clique_fields(value, path)
        scope = fields.texts(fields.required(entry, "variables", path), (*path, "variables"))
        entries.append(entry)
        scopes.append(scope)
        variables |= {name: Variable(name) for name in scope if name not in variables}

    # The structure is checked first, because the cliques' parameters are read against its states.
    with fields.gathering(problems):
        field = MarkovField(variables=variables, cliques=tuple(map(Clique, scopes)))
    refuse(problems)
    cliques: list[Clique] = []
    for index, (scope, entry) in enumerate(zip(scopes, entries)):
        with fields.gathering(problems):
            cliques.append(_clique(field, scope, entry, ("cliques", index)))
    refuse(problems)
    return replace(field, cliques=tuple(cliques))


def _clique_fields(value: object, path: KeyPath) -> Fields:
    """A clique's keys. A bare list is short for `variables: [...]`."""
    if isinstance(value, list):
        return {"variables": value}
    if isinstance(value, dict):
        return fields.mapping(value, path, ("variables", "features", "table"))
    raise fields.wrong(value, path, "a list of variables, such as [A, B]")


def _clique(field: MarkovField, scope: tuple[str, ...], entry: Fields, path: KeyPath) -> Clique:
    listed = fields.items(entry.get("features"), (*path, "features"))
    rows = fields.items(entry.get("table"), (*path, "table"))
    if not listed and not rows:
        return Clique(scope)
    index = RowIndex([field.variables[name] for name in scope], (*path, "table"), "at")
    shape = field.shape(scope)
    features = tuple(_feature(value, shape, (*path, "features", position)) for position, value in enumerate(listed))
    if not rows:
        return Clique(scope, features)
    potential, p = _table(rows, index, math.prod(shape))
    return Clique(scope, features, potential, p)


def _feature(value: object, shape: tuple[int, ...], path: KeyPath) -> Feature:
    given = fields.mapping(value, path, ("name", "values", "weight"))
    values = np.array(fields.nested_numbers(fields.required(given, "values", path), (*path, "values"), shape))
    weight = fields.optional_number(given, "weight", path)
    if max(np.abs(values).max(), abs(weight or 0)) > _LARGEST:
        raise invalid(path, f"{fields.label(path)} has a number beyond {_LARGEST:g}. Scale the feature.")
    if 0 < np.ptp(values) < _NARROWEST:
        raise invalid(path, f"{fields.label(path)} has values within {_NARROWEST:g} of each other. Scale the feature.")
    return Feature(fields.text(fields.required(given, "name", path), (*path, "name")), values, weight)


def _table(rows: list[object], index: RowIndex, cells: int) -> tuple[Floats, Floats | None]:
    """A clique's potential, and its marginal probabilities if every row gives one."""
    if len(rows) != cells:
        sizes = f"has {counted(len(rows), 'row')}, but the clique has {counted(cells, 'cell')}"
        raise invalid(index.path, f"{fields.label(index.path)} {sizes}.")
    potential = np.empty(cells)
    p = np.empty(cells)
    for position, value in enumerate(rows):
        path = (*index.path, position)
        row = fields.mapping(value, path, ("at", "potential", "p"))
        cell = index.find(row, position)
        potential[cell] = fields.number(fields.required(row, "potential", path), (*path, "potential"), least=0)
        p[cell] = fields.optional_number(row, "p", path, least=0)  # None becomes NaN
    if not potential.any():
        raise invalid(index.path, f"{fields.label(index.path)} is 0 everywhere, which rules out every case.")
    if np.isnan(p).any():
        return potential, None
    return potential, p
