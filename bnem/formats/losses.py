"""The warnings for what a written file does not keep."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from bnem.errors import Notice, listing
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork

_MOST_NAMES_SHOWN = 6
_HAVE_EXPERIENCE = ("hugin", "oobn", "netica")
_KEEP_YAML = "YAML and JSON keep everything."


def lost_extras(model: Model) -> list[Notice]:
    """What the file that the model was read from has, beyond the model."""
    if model.original is None or not model.original.extras:
        return []
    message = f"the output leaves out {listing(dict.fromkeys(model.original.extras), _MOST_NAMES_SHOWN)}."
    return [Notice("lost", message, advice="`bnem fit` keeps all that if -o has the same format as MODEL.")]


def lost_from_the_fit(network: BayesianNetwork, form: str) -> Iterator[Notice]:
    """What --bootstrap and --update have built up, and even the model's own file cannot hold."""
    if form not in _HAVE_EXPERIENCE and (network.fit or {}).get("options", {}).get("update"):
        yield Notice("lost", "this format has no place for the counts that --update goes on from.", advice=_KEEP_YAML)
    yield from _no_place_for("intervals", (name for name, own in network.families.items() if own.ci is not None))
    if network.replicates is not None:
        yield Notice("lost", "this format has no place for the replicates.", advice=_KEEP_YAML)


def lost_settings(network: BayesianNetwork, holds: Collection[str]) -> Iterator[Notice]:
    """What a model file says of its variables, and a new file in a format that `holds` these things does not."""
    variables = {name: own for name, own in network.variables.items() if own.stands_for is None}
    yield from _no_place_for("`blank_risk`", (name for name, own in variables.items() if own.blank_risk))
    yield from _no_place_for("`tie`", (name for name, own in variables.items() if own.tie))
    yield from _no_place_for("priors", (name for name in variables if _has_prior(network, name)))
    constrained = [name for name, table in network.tables.items() if table.fixed.any() or table.impossible.any()]
    yield from _no_place_for("fixed rows and impossible states", constrained)
    yield from _no_place_for("`shared`", (name for name in network.numeric if _shares_numbers(network, name)))
    shown_nowhere = [
        name
        for name, own in variables.items()
        if (own.label and "label" not in holds) or (own.description and "description" not in holds)
    ]
    advice = "They are in a property that only bnem reads."
    yield from _no_place_for("labels and descriptions", shown_nowhere, advice)


def _has_prior(network: BayesianNetwork, name: str) -> bool:
    variable = network.variables[name]
    table = network.tables.get(name)
    return bool(variable.alpha or variable.prior_weight or (table is not None and np.nansum(table.prior_weight)))


def _shares_numbers(network: BayesianNetwork, name: str) -> bool:
    from bnem.families.gaussian import Gaussian

    family = network.family(name)
    return isinstance(family, Gaussian) and (family.shared_weights or family.shared_variance)


def _no_place_for(what: str, names: Iterable[str], advice: str = _KEEP_YAML) -> Iterator[Notice]:
    if listed := listing(names, _MOST_NAMES_SHOWN):
        yield Notice("lost", f"this format has no place for the {what} of {listed}.", advice=advice)
