"""The ways in to learning: a learner for a model and its data, the same cases under other weights, and resamples."""

import math
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.data.cases import Block, Cases, SequenceCases, SpillFile
from bnem.data.dataset import Dataset
from bnem.errors import BnemError
from bnem.learning.learner import Learner
from bnem.learning.network import NetworkLearner
from bnem.learning.record import as_recorded
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.model.network import BayesianNetwork
from bnem.options import FitOptions

_MEMORY_SHARE = 0.25  # for reweighted cases; further blocks go to a spill file
_TRIES_PER_REPLICATE = 3  # since some resamples may not be fitted


def learner_for(model: Model, data: Dataset, options: FitOptions, deadline: float = math.inf) -> Learner:
    """The learner for a model's kind, with its work planned. The deadline is on the clock of `time.monotonic`."""
    if isinstance(model, BayesianNetwork):
        return NetworkLearner(model, data, options, deadline)
    from bnem.learning.field import FieldLearner

    assert isinstance(model, MarkovField)
    return FieldLearner(model, data, options, deadline)


def reweighted(cases: Cases, weights: Floats, memory: int) -> Cases:
    """The same rows or sequences under other weights, less those of weight 0."""
    kept = replace(cases, blocks=SpillFile(int(memory * _MEMORY_SHARE)), recoding={}, weight_scale=1.0)
    firsts = []
    done = 0
    for index, block in enumerate(cases):
        lengths = np.diff(cases.firsts[index]) if isinstance(cases, SequenceCases) else np.ones(block.size, int)
        own = weights[done : done + len(lengths)]
        done += len(lengths)
        if (own > 0).any():
            of_rows = np.repeat(own, lengths)
            rows = Block.joined([block._replace(weights=of_rows).select(of_rows > 0)])  # laid out as engines need
            kept.blocks.append(rows, rows.nbytes)
            if isinstance(cases, SequenceCases):
                firsts.append(starts_of(lengths[own > 0]))
    return replace(kept, firsts=firsts) if isinstance(kept, SequenceCases) else kept


def fresh_replicates(model: Model, data: Dataset, count: int, seed: int) -> Floats:
    """[replicate, parameter]: what --keep-replicates would have kept, for a network and the data it was fitted on."""
    assert isinstance(model, BayesianNetwork)
    options = as_recorded(FitOptions(bootstrap=max(count, 2), seed=seed), model, only=("alpha", "ess"))
    learner = NetworkLearner(model, data, options, math.inf)
    bootstrap = learner.bootstrap(learner.parameters.theta_of(model.families))
    found = []
    for replicate in bootstrap.replicates(_TRIES_PER_REPLICATE * count, learner.threads):
        if replicate is not None:
            found.append(bootstrap.drawn_parameters(replicate))
        if len(found) == count:
            return np.array(found)
    raise BnemError(
        "The model cannot be fitted to most resamples of the data: a variance collapses, or parents become collinear. "
        "Simplify it, or pass --known-tables."
    )
