"""The parameters that multiple imputation draws with. Draws that all shared the fitted ones would vary too little."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats
from bnem.data.dataset import Dataset
from bnem.data.loading import load_here
from bnem.errors import BnemError, Notice, counted
from bnem.learning.fitting import fresh_replicates
from bnem.learning.record import SAMPLING_DESIGN, as_recorded, is_fitted_on
from bnem.learning.resampling import Sampling
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import has_learned_edges, learned_edges
from bnem.options import ImputeJob

_MOST_REFITS = 1000  # further draws use them again, which loses nothing that could be measured
_ENOUGH_REPLICATES = 10  # draws that share B of them lack 1/B of the parameters' variance
_OR_ACCEPT = "To take the numbers as known, pass --known-tables."


class DrawModels(NamedTuple):
    """The models that the draws take in turn."""

    models: list[Model]
    origin: str | None  # for people: where their parameters come from. None if they are the model's own.
    notices: list[Notice]


def may_refit(model: Model, job: ImputeJob) -> bool:
    """Whether `draw_models` will read DATA."""
    wants_parameters = bool(job.draws) and not job.known_tables and model.replicates is None
    return wants_parameters and model.fit is not None and model.directed


def draw_models(model: Model, data: Sequence[object], job: ImputeJob) -> DrawModels:
    """The model's replicates if it has any, else refits to resamples of its data, else the model itself."""
    if not job.draws or job.known_tables:
        return DrawModels([model], None, [])
    if has_learned_edges(model.fit):
        job.policy.judge([learned_edges("the draws", "`bnem impute DATA --draws M`, with no model, keeps every link.")])
    if model.replicates is not None:
        return _from_replicates(model, model.replicates, job.draws)
    cases = _fitted_cases(model, data, job) if may_refit(model, job) else None
    if cases is None:
        return DrawModels([model], None, [_known_tables(model)])

    if model.has_sequences and not Sampling.of(cases).has_enough_draws:
        return DrawModels([model], None, [_known_tables(model, too_few_sequences=True)])
    count = min(job.draws, _MOST_REFITS)
    parameters = fresh_replicates(model, cases, count, job.seed)
    return DrawModels(_models(model, parameters), f"{counted(count, 'refit')} to resamples of the data", [])


def _from_replicates(model: Model, replicates: Floats, draws: int) -> DrawModels:
    used = replicates[:draws]
    notices = []
    if draws > len(used):
        message = f"there are {draws:,} draws and only {counted(len(used), 'replicate')}, so some draws share one."
        too_few = len(used) < _ENOUGH_REPLICATES
        advice = f"They vary {'' if too_few else 'a little '}less than they should. "
        advice += f"Fit with --bootstrap {draws} --keep-replicates."
        notices.append(Notice("few-replicates", message, advice=advice, stops=too_few))
    return DrawModels(_models(model, used), f"{len(used):,} of the model's replicates", notices)


def _models(model: Model, replicates: Floats) -> list[Model]:
    bare = replace(model, replicates=None)
    return [bare.with_parameters(own) for own in replicates]


def _fitted_cases(model: Model, data: Sequence[object], job: ImputeJob) -> Dataset | None:
    """DATA, weighted and clustered as in the fit, if it is what the model was fitted on."""
    reading = as_recorded(job.reading, model, only=SAMPLING_DESIGN)
    try:
        loaded = load_here(model, data, reading, job.machine.resources)
    except BnemError:  # it lacks a column that the fit had. Any fault that matters is met again when rows are filled.
        return None
    return loaded.data if is_fitted_on(model, loaded.data.summary) else None


def _was_learned(model: Model) -> bool:
    """Whether some parameters are estimates. Those that a person wrote, or fixed, are known by their word."""
    if not isinstance(model, BayesianNetwork):
        return model.fit is not None
    free = [model.family(name) for name in model.lowered if not model.variables[name].fixed]
    return any(np.nansum(family.cases_behind()) for family in free)


def _known_tables(model: Model, too_few_sequences: bool = False) -> Notice:
    replicate = "Fit with --bootstrap 200 --keep-replicates."
    if not model.directed:
        reason = "a Markov field has no bootstrap"
        fix = "For proper draws, use a Bayesian network."
    elif too_few_sequences:
        reason = "there are too few sequences to resample"
        fix = "Cut a long one into parts by an `id` column, such as the year."
    elif model.fit is None:
        reason = "the model has no record of a fit"
        fix = replicate
    else:
        reason = "the model has no replicates, and DATA is not all that it was fitted on"
        fix = replicate
    message = f"the draws take the tables as known, since {reason}. Intervals pooled from them will be too narrow."
    return Notice("known-tables", message, advice=f"{fix} {_OR_ACCEPT}", stops=_was_learned(model))
