"""A model as a document: the mappings and lists of its file."""

from collections.abc import Mapping

import numpy as np

from bnem.errors import Notice, listing
from bnem.model.base import Model
from bnem.model.field import Clique, MarkovField
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial
from bnem.modelfile.gaussian import without_implied_keys
from bnem.modelfile.network import NOT_UNDER_INITIAL
from bnem.modelfile.replicates import written_replicates
from bnem.text import tidy
from bnem.variable import Variable

FORMAT = 3
_MOST_EXTRAS_SHOWN = 6

Entries = dict[str, object]


def model_document(model: Model) -> Entries:
    """The document for `emit` to write. Long lists are iterators, so that a large model is never held twice."""
    document: Entries = {"format": FORMAT}
    if model.name is not None:
        document["name"] = model.name
    if model.file_kind != "bayesian":
        document["kind"] = model.file_kind
    variables = {name: _variable(model, variable) for name, variable in model.variables.items()}
    if model.sequence is not None:
        document["sequence"] = _present(model.sequence._asdict())
        variables = _as_declared(model.variables, variables)
    document["variables"] = variables
    if isinstance(model, MarkovField):
        document["cliques"] = [_clique(model, clique) for clique in model.cliques]
    if model.fit:
        document["fit"] = model.fit
    if model.replicates is not None:
        document["replicates"] = written_replicates(model)
    return document


def lost_extras(model: Model) -> list[Notice]:
    """A warning for what the model's original file has and no new file keeps, such as utility nodes."""
    if model.original is None or not model.original.extras:
        return []
    message = f"the output leaves out {listing(dict.fromkeys(model.original.extras), _MOST_EXTRAS_SHOWN)}."
    return [Notice("lost", message, advice="`bnem fit` keeps all that if -o has the same format as MODEL.")]


def _variable(model: Model, variable: Variable) -> Entries:
    entries = _settings(model, variable)
    if isinstance(model, BayesianNetwork):
        entries |= model.family(variable.name).written()
    return without_implied_keys(entries, model.fit) if model.spelling == "gaussian" else entries


def _family_name(model: Model, variable: Variable) -> str | None:
    """The value of `family`, which a table needs only where the kind implies another family."""
    if not isinstance(model, BayesianNetwork) or variable.covariate:
        return None
    key = model.family(variable.name).key
    return None if key == "table" and model.spelling is None else key


def _settings(model: Model, variable: Variable) -> Entries:
    return _present(
        {
            "label": variable.label,
            "description": variable.description,
            "position": None if variable.position is None else list(map(tidy, variable.position)),
            "family": _family_name(model, variable),
            "covariate": variable.covariate or None,
            "numeric": (variable.covariate and variable.continuous) or None,
            "log": variable.log or None,
            "states": _states(model, variable),
            "parents": None if model.kind == "markov" or variable.covariate else list(variable.parents),
            "latent": variable.latent or None,
            "column": variable.header if len(variable.columns) == 1 else list(variable.columns) or None,
            "values": {state: list(texts) for state, texts in variable.values.items()} or None,
            "missing": list(variable.missing) or None,
            "bins": list(map(tidy, variable.bins)) or None,
            "blank_risk": {state: tidy(risk) for state, risk in variable.blank_risk.items()} or None,
            "alpha": None if variable.alpha is None else tidy(variable.alpha),
            "fixed": variable.fixed or None,
            "prior_weight": None if variable.prior_weight is None else tidy(variable.prior_weight),
            "tie": variable.tie,
        }
    )


def _states(model: Model, variable: Variable) -> int | list[str] | None:
    """States that were given as a count stay a count until they have parameters, so that a fit may order them."""
    has_parameters = isinstance(model, BayesianNetwork) and not np.isnan(model.family(variable.name).parameters()).all()
    if variable.numbered and not model.fit and not has_parameters:
        return len(variable.states)
    return list(variable.states) or None


def _as_declared(variables: Mapping[str, Variable], written: dict[str, Entries]) -> dict[str, Entries]:
    """The keys of the declared variables of a model of sequences, from those of its template's variables."""
    declared = {}
    for name, variable in variables.items():
        if variable.stands_for is not None:
            continue
        entries: Entries = {}
        for key, value in written[name].items():
            entries[key] = value
            if key == "parents" and variable.previous:
                entries["parents"] = list(variables[initial(name)].parents)
                entries["previous"] = list(variable.previous)
        if variable.static:
            entries = {"static": True} | entries
        if variable.previous:
            parameters = {key: value for key, value in written[initial(name)].items() if key not in NOT_UNDER_INITIAL}
            if parameters:
                entries["initial"] = parameters.get("cpt", parameters)
        declared[name] = entries
    return declared


def _clique(field: MarkovField, clique: Clique) -> Entries:
    entries: Entries = {"variables": list(clique.variables)}
    shape = field.shape(clique.variables)
    if clique.features:
        entries["features"] = (
            _present({"name": feature.name, "values": feature.values.reshape(shape).tolist(), "weight": feature.weight})
            for feature in clique.features
        )
    if clique.potential is not None:
        marginal = [None] * len(clique.potential) if clique.p is None else clique.p.tolist()
        entries["table"] = (
            _present({"at": dict(zip(clique.variables, states)), "potential": potential, "p": p})
            for states, potential, p in zip(field.combinations(clique.variables), clique.potential.tolist(), marginal)
        )
    return entries


def _present(entries: Entries) -> Entries:
    return {key: value for key, value in entries.items() if value is not None}
