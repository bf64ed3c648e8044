"""From a model and its data to a posterior and evidence. Jobs come through here, and need not know the model's kind."""

from collections.abc import Iterator

import numpy as np

from bnem.data.cases import Cases, SequenceCases, place_of
from bnem.errors import Place
from bnem.inference.blank_risks import blank_risks, weighing_blanks
from bnem.inference.mixed.posterior import MixedPosterior
from bnem.inference.posterior import Evidence, Posterior
from bnem.inference.row_posteriors import DiscretePosterior
from bnem.inference.sequence.posterior import SequencePosterior
from bnem.model.base import Model
from bnem.model.keeping import kept_with_model
from bnem.model.network import BayesianNetwork


@kept_with_model
def posterior_for(model: Model, memory: int, for_query: bool = False) -> Posterior:
    """The posterior of a model that has all its parameters. It refuses a case that needs over `memory` bytes.

    With `for_query` it suits a few cases that are asked about many times, and not a file of them.
    """
    model.require_parameters()
    if not isinstance(model, BayesianNetwork):
        return DiscretePosterior(model, memory)
    if model.sequence is not None:
        return SequencePosterior(model, memory)
    return (DiscretePosterior if model.only_tables else MixedPosterior)(model, memory, few_cases=for_query)


def evidence_in(model: Model, cases: Cases) -> Iterator[Evidence]:
    """The evidence of each block of some cases. A blank that has a risk counts as evidence too."""
    cases = weighing_blanks(cases, blank_risks(model))
    for index, block in enumerate(cases):
        boundaries = cases.firsts[index] if isinstance(cases, SequenceCases) else None
        yield Evidence(block, cases.subsets, cases.sources, boundaries)


def first_impossible(model: Model, memory: int, cases: Cases) -> Place | None:
    """Where the first row stands that a model rules out, if any does."""
    posterior = posterior_for(model, memory)
    origins = []
    for evidence in evidence_in(model, cases):
        origins += evidence.block.origins[posterior.log_evidence_by_row(evidence) == -np.inf].tolist()
    return place_of(min(origins), cases.sources) if origins else None
