"""learn --target: from data to the network that predicts one variable best. `fit` of such a network comes here too."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnem.api.init import chosen_columns
from bnem.api.refusals import as_network
from bnem.data.column_choice import ColumnChoice
from bnem.data.dataset import Dataset, LocalParts, summarise
from bnem.data.loading import load_here
from bnem.data.survey import FEW_STATES
from bnem.errors import BnemError, Notice
from bnem.families.base import Prior
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.learning.em import Estimate, Run
from bnem.learning.learner import Outcome
from bnem.learning.parameters import NetworkParameters
from bnem.learning.record import as_recorded, under_fresh, with_recorded_columns
from bnem.learning.starts import Runs
from bnem.learning.whole_fit import Fitted, Learned, with_record
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord, RecordedEdge, RecordedOptions
from bnem.options import FitJob, FitOptions, InitJob, LearnJob, flag_name
from bnem.scoring.totals import require_predictable
from bnem.structure.target.continuous import MOST_ROWS
from bnem.structure.target.network import Predictor, predicting_network, with_band_cells, with_profile
from bnem.variable import Variable


def learn_predictor(model: Model | None, data: Sequence[object], job: LearnJob, notices: Sequence[Notice]) -> Learned:
    """The network that predicts `job.target` best. With no model, the variables are those that `init` would write."""
    assert job.target is not None
    left_out = []
    if model is None:
        columns = InitJob(
            policy=job.policy,
            target=job.target,
            only=job.only,
            exclude=job.exclude,
            numeric=job.numeric,
            reading=job.reading,
        )
        choice, data = chosen_columns(data, columns)
        model, left_out, notices = choice.model(), list(choice.left_out), [*notices, *choice.notices]
        if job.target not in model.variables and job.target in (column.name for column in choice.roles):
            raise BnemError(f"--target {job.target} holds numbers that need `bins`. Choose them in --model.")
        if job.target in model.continuous:
            model = _with_ratings_as_numbers(choice)
    fit_job = FitJob(
        policy=job.policy,
        learning=FitOptions(seed=job.learning.seed),
        fresh=job.fresh,
        reading=job.reading,
        machine=job.machine,
    )
    return _learned(model, job.target, data, fit_job, notices, left_out)


def _with_ratings_as_numbers(choice: ColumnChoice) -> BayesianNetwork:
    """The variables for a continuous target, which adds up any count of numbers exactly, but only a few states.

    So if the states are too many, each column of a few numbers, such as a rating from 1 to 5, is continuous.
    """
    model = choice.model()
    discrete = [own for own in choice.roles if own.name in model.variables and own.name not in model.continuous]
    if math.prod(len(column.counts) or 1 for column in discrete) <= MOST_ROWS:
        return model
    ratings = [own.name for own in discrete if own.is_numeric and 2 <= len(own.numeric_values) <= FEW_STATES]
    return BayesianNetwork(
        variables=dict(model.variables) | {name: Variable(name, continuous=True) for name in ratings}
    )


def refit_predictor(
    model: Model, target: str, data: Sequence[object], job: FitJob, notices: Sequence[Notice]
) -> Fitted:
    """Learn a network for its target again. Maximum likelihood on the same edges would predict far worse."""
    defaults = vars(FitOptions(seed=job.learning.seed)) | {"scheduler": None}
    for name, value in (vars(job.learning) | {"scheduler": job.scheduler}).items():
        if value != defaults[name]:
            raise BnemError(
                f"{flag_name(name)} does not apply to a model from `learn --target`, which is learned again for "
                f"{target} from all of DATA. Leave it out, or pass --known-edges for maximum likelihood on these edges."
            )
    job = replace(job, learning=as_recorded(job.learning, under_fresh(model, job.fresh), only=("seed",)))
    return _learned(model, target, data, job, notices, []).fitted


def _learned(
    model: Model, target: str, data: Sequence[object], job: FitJob, notices: Sequence[Notice], left_out: list[str]
) -> Learned:
    model = under_fresh(model, job.fresh)
    require_predictable(model, target)
    loaded = load_here(
        with_profile(as_network(model)), data, with_recorded_columns(job.reading, model), job.machine.resources
    )
    job.policy.judge([*notices, *loaded.notices])
    predictor = predicting_network(as_network(loaded.model), loaded.data, target, job.learning.seed)

    # No edge says what causes what, so none counts as directed.
    edges: list[RecordedEdge] = [
        {"from": parent, "to": child, "gain": None, "directed": False} for parent, child in predictor.network.edges()
    ]
    network = replace(predictor.network, fit=FitRecord(edges=edges, options=RecordedOptions(target=target)))
    loaded = loaded._replace(model=network, data=_as_read_by(network, loaded.data))
    fitted = with_record(_outcome(predictor, loaded.data), loaded, job, notices, {})
    return Learned(fitted, searched=predictor.cases, kept=0, left_out=left_out, unsearched=[])


def _as_read_by(network: Model, data: Dataset) -> Dataset:
    """The data with cells for the bands. They change its fingerprint, by which `score` knows the rows of the fit."""
    assert data.local is not None
    cases, variables = with_band_cells(data.local, network, data.resources.memory), len(network.variables)
    summary = summarise(cases, variables, [[at] for at in range(variables)], data.resources.block_threads)
    return replace(data, parts=LocalParts([cases]), summaries=[summary])


def _outcome(predictor: Predictor, data: Dataset) -> Outcome:
    assert data.local is not None
    network = predictor.network
    posterior = posterior_for(network, data.resources.memory)
    log_likelihood = sum(float(own.weights @ posterior.log_evidence(own)) for own in evidence_in(network, data.local))
    final = Estimate(network.parameters(), log_likelihood, log_likelihood, np.zeros(0))
    run = Run(final, trace=[], status="converged", iterations=predictor.steps)
    parameters = NetworkParameters(network, Prior()).count
    return Outcome(
        model=network,
        method="discriminative",
        engine="compiled",
        runs=Runs(run, [log_likelihood], []),
        parameters=parameters,
    )
