"""From cases to the network that predicts one of their variables: `with_profile`, and then `predicting_network`."""

import itertools
from dataclasses import replace
from typing import NamedTuple

from bnem.data.dataset import Dataset
from bnem.errors import BnemError
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.model.network import BayesianNetwork
from bnem.model.record import given_edges, recorded_target
from bnem.structure.graphs import known_tables
from bnem.structure.target.continuous import for_continuous
from bnem.structure.target.mixture import Mixture
from bnem.structure.target.ridge import normalised
from bnem.structure.target.sample import Part, Sample
from bnem.text import unused_name
from bnem.variable import Variable, numbered_states


class Predictor(NamedTuple):
    """A network that has been made for a target."""

    network: BayesianNetwork
    cases: float  # that it was learned from
    steps: int  # of the optimiser


def with_profile(model: BayesianNetwork) -> BayesianNetwork:
    """The model to read the cases with: the variables that have columns, with no edges, and then the latent profile."""
    _require_no_knowledge(model)
    variables = {name: replace(own, parents=()) for name, own in model.variables.items() if not own.latent}
    families = {name: Gaussian() for name, own in variables.items() if own.continuous}
    name = unused_name("Profile", (text for own in variables.values() for text in (own.name, *own.headers)))
    variables[name] = Variable(name, numbered_states(2), latent=True, numbered=True)
    return BayesianNetwork(variables=variables, families=families, name=model.name, fit=model.fit)


def _require_no_knowledge(network: BayesianNetwork) -> None:
    """Refuse a model that says more than how to read its columns, since the rest would be lost."""
    with_edges = {child for _, child in given_edges(network.fit, network.edges())}
    known = known_tables(network)
    for name, variable in network.variables.items():
        settings = {
            "has parents of its own": name in with_edges,
            "has numbers to keep": name in known,
            "has its own `alpha`": variable.alpha is not None,
            "has a `blank_risk`": bool(variable.blank_risk),
            "is a covariate": variable.covariate,
            "is latent": variable.latent and recorded_target(network.fit) is None,
        }
        for setting in itertools.compress(settings, settings.values()):
            raise BnemError(
                f"`learn --target` chooses every edge and number itself, and {name} {setting}. "
                "Remove that from the model, or fit the model as it stands with `bnem fit --known-edges`."
            )


def predicting_network(model: BayesianNetwork, data: Dataset, target: str, seed: int) -> Predictor:
    """The network that predicts the target best. The model is from `with_profile`, with the states of the data."""
    if len(model.variables) == len(model.latent) + 1:
        raise BnemError(f"--target {target} is the only variable, so there is nothing to predict it from.")
    continuous = model.variable(target, "--target").continuous
    sample = Sample(model, data, target, seed)
    network, mixture = for_continuous(sample) if continuous else _for_discrete(sample)
    return Predictor(network, float(sample.columns.weights.sum()), mixture.steps)


def _for_discrete(sample: Sample) -> tuple[BayesianNetwork, Mixture]:
    """The target is the parent of the profile, and both are parents of every column."""
    classes = len(sample.model.variables[sample.target].states)
    profiles = sample.most_profiles(classes)
    mixture = sample.mixture(sample.truth, classes, profiles, sample.columns.prior_root)
    by_class, profile_shares = normalised(mixture.evaluated()[0][:, :, -1], 1)
    parts = [
        Part(sample.target, (), Table.of(normalised(by_class)[1][None])),
        Part(sample.profile, (sample.target,), Table.of(profile_shares)),
        *sample.children(mixture, (sample.target, sample.profile)),
    ]
    return sample.network(parts, profiles), mixture
