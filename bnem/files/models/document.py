"""A model as the mappings and lists of its file."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bnem.files.models.reader import FORMAT
from bnem.model.base import Model
from bnem.model.bayesian import BayesianNetwork
from bnem.model.gaussian import GaussianNetwork
from bnem.model.markov import Clique, MarkovField
from bnem.model.record import tidy
from bnem.model.variable import Variable


def model_document(model: Model) -> dict[str, Any]:
    """Table rows are iterators, so that a large model is never held twice."""
    document: dict[str, Any] = {"format": FORMAT}
    if model.name is not None:
        document["name"] = model.name
    if model.kind != "bayesian":
        document["kind"] = model.kind
    variables = document["variables"] = {name: _settings(model, v) for name, v in model.variables.items()}
    if isinstance(model, BayesianNetwork):
        for name in model.tables:
            variables[name]["cpt"] = _rows(model, name)
    elif isinstance(model, MarkovField):
        document["cliques"] = [_clique(model, clique) for clique in model.cliques]
    elif isinstance(model, GaussianNetwork):
        for name in model.variables:
            variables[name] |= _regression(model, name)
    if model.fit:
        document["fit"] = model.fit
    return document


def _settings(model: Model, variable: Variable) -> dict[str, Any]:
    unlearned = variable.numbered and not model.fit and variable.name not in getattr(model, "tables", ())
    settings = {
        "states": len(variable.states) if unlearned else list(variable.states) or None,
        "parents": None if model.kind == "markov" else list(variable.parents),
        "latent": variable.latent or None,
        "column": variable.column,
        "values": {state: list(texts) for state, texts in variable.values.items()} or None,
        "missing": list(variable.missing) or None,
        "bins": list(map(tidy, variable.bins)) or None,
        "alpha": None if variable.alpha is None else tidy(variable.alpha),
        "fixed": variable.fixed or None,
        "prior_weight": None if variable.prior_weight is None else tidy(variable.prior_weight),
        "tie": variable.tie,
    }
    return _present(settings)


def _present(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _rows(network: BayesianNetwork, name: str) -> Iterator[dict[str, Any]]:
    table, variable = network.tables[name], network.variables[name]
    states, parents = variable.states, variable.parents
    expert = table.fixed | table.impossible.any(axis=1) | ~np.isnan(table.prior_weight) | ~np.isnan(table.prior[:, 0])
    columns = (table.p, table.n, table.n_observed, table.counts, expert)
    lists = (row for at in range(0, len(expert), 4096) for row in zip(*(c[at : at + 4096].tolist() for c in columns)))
    for index, (given, (p, n, n_observed, counts, is_expert)) in enumerate(zip(network.combinations(parents), lists)):
        row: dict[str, Any] = {"given": dict(zip(parents, given))}
        if not math.isnan(p[0]):
            row["p"] = dict(zip(states, p))
        elif not is_expert:
            continue
        if not math.isnan(n):
            row["n"] = n
        if not math.isnan(n_observed):
            row["n_observed"] = tidy(n_observed)
        if not math.isnan(counts[0]):
            row["counts"] = counts
        if table.ci is not None:
            row["ci"] = {s: None if math.isnan(ends[0]) else ends for s, ends in zip(states, table.ci[index].tolist())}
        yield row | _expert_keys(network, name, index) if is_expert else row


def _expert_keys(network: BayesianNetwork, name: str, row: int) -> dict[str, Any]:
    table, states = network.tables[name], network.variables[name].states
    weight, prior = float(table.prior_weight[row]), table.prior[row].tolist()
    keys = {
        "fixed": bool(table.fixed[row]) or None,
        "prior_weight": None if math.isnan(weight) else tidy(weight),
        "prior": None if math.isnan(prior[0]) else dict(zip(states, prior)),
        "impossible": [state for state, ruled_out in zip(states, table.impossible[row]) if ruled_out] or None,
    }
    return _present(keys)


def _clique(field: MarkovField, clique: Clique) -> dict[str, Any]:
    entry: dict[str, Any] = {"variables": list(clique.variables)}
    shape = field.shape(clique.variables)
    if clique.features:
        entry["features"] = (
            _present({"name": feature.name, "values": feature.values.reshape(shape).tolist(), "weight": feature.weight})
            for feature in clique.features
        )
    if clique.potential is not None:
        marginal = [None] * len(clique.potential) if clique.p is None else clique.p.tolist()
        entry["table"] = (
            _present({"at": dict(zip(clique.variables, at)), "potential": potential, "p": p})
            for at, potential, p in zip(field.combinations(clique.variables), clique.potential.tolist(), marginal)
        )
    return entry


def _regression(network: GaussianNetwork, name: str) -> dict[str, Any]:
    regression = network.regression(name)
    weights = _present(dict(zip(network.variables[name].parents, regression.weights)))
    return _present({"intercept": regression.intercept, "weights": weights, "variance": regression.variance})
