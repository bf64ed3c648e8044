"""From cases to the network that predicts one of their variables: `with_profile`, and then `predicting_network`."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import BLANK, Block, Cases, SpillFile
from bnem.data.dataset import Dataset
from bnem.errors import BnemError
from bnem.families.gaussian import Gaussian
from bnem.families.table import Table
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import given_edges, recorded_target
from bnem.structure.graphs import known_tables
from bnem.structure.target.bands import Bands
from bnem.structure.target.continuous import for_continuous
from bnem.structure.target.mixture import Mixture, learn_mixture
from bnem.structure.target.ridge import Tuned, normalised
from bnem.structure.target.sample import Part, Sample, latent_variable
from bnem.text import unused_name

_MOST_TRIALS = 5  # of numbers as bands
_WORTH_A_TRIAL = 2.0  # the z of a number's misfit
_WORTH_BANDS = 3.0  # in the held-out log-likelihood
_WORTH_BANDS_PER_CASE = 0.001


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
    variables[name] = latent_variable(name, 2)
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
    sample = Sample.of(model, data, target, seed)
    network, mixture = for_continuous(sample) if continuous else _for_discrete(sample)
    return Predictor(network, float(sample.columns.weights.sum()), mixture.steps)


def with_band_cells(cases: Cases, network: Model, memory: int) -> Cases:
    """Cases that were read with the model from `with_profile`, as the finished network would have read them."""
    blocks: SpillFile[Block] = SpillFile(memory // 4)
    for block in cases.blocks:
        added = len(network.variables) - len(block.values)
        wider = block._replace(values=np.pad(block.values, ((0, added), (0, 0)), constant_values=BLANK))
        blocks.append(wider, wider.nbytes)
    return replace(cases, blocks=blocks)


def _for_discrete(sample: Sample) -> tuple[BayesianNetwork, Mixture]:
    """The target is the parent of the profile, and both are parents of every column."""
    classes = len(sample.model.variables[sample.target].states)
    profiles = sample.most_profiles(classes)
    indicators = sample.indicators(sample.truth, classes)
    sample, rough = _with_curves(sample, indicators)
    mixture = learn_mixture(sample.columns, indicators, rough.regression, profiles, sample.random)
    by_class, profile_shares = normalised(mixture.evaluated()[0][:, :, -1], 1)
    parts = [
        Part(sample.target, (), Table.of(normalised(by_class)[1][None])),
        Part(sample.profile, (sample.target,), Table.of(profile_shares)),
        *sample.children(mixture, (sample.target, sample.profile)),
    ]
    return sample.network(parts, profiles), mixture


def _with_curves(sample: Sample, indicators: Floats) -> tuple[Sample, Tuned]:
    """The sample with bands for the numbers that predict held-out cases better so, and its regression."""
    weights, known = sample.columns.weights, sample.known
    rough = sample.logistic(indicators, sample.columns.prior_root)
    cut = {name: Bands.of(values, weights) for name, values in zip(sample.numbers, sample.columns.numbers.T)}
    untried = {name: bands for name, bands in cut.items() if bands and len(indicators) > 1}
    least_gain = max(_WORTH_BANDS / weights[known].sum(), _WORTH_BANDS_PER_CASE)
    for _ in range(min(_MOST_TRIALS, len(untried))):
        misfits = {name: own.misfit(rough.errors, weights, known) for name, own in untried.items()}
        name = max(misfits, key=misfits.__getitem__)
        if misfits[name] < _WORTH_A_TRIAL:
            break
        banded = sample.with_bands(name, untried.pop(name))
        trial = banded.logistic(indicators, banded.columns.prior_root)
        if trial.loss < rough.loss - least_gain:
            sample, rough = banded, trial
    return sample, rough
