"""The record of a fit: how it is put together, and what later jobs read back from it.

They read the options, to fit the same way again, and the fingerprints of the batches of data, to know them again.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from bnem.data.dataset import Dataset, Summary
from bnem.errors import BnemError, Notice
from bnem.learning.learner import FieldFigures, Outcome
from bnem.model.base import Model
from bnem.model.record import FitRecord, RecordedOptions, recorded_warning
from bnem.options import FitOptions, ReadOptions
from bnem.text import tidy
from bnem.version import __version__

SomeOptions = TypeVar("SomeOptions", FitOptions, ReadOptions)

REMEMBERED_BATCHES = 1000
SAMPLING_DESIGN = ("weight", "survey_weight", "cluster")
_REPEATED_IN_A_REFIT = (
    *("alpha", "ess", "method", "engine", "plain", "tol", "max_iter", "restarts", "seed"),
    *SAMPLING_DESIGN,
    *("missing", "no_default_missing", "unknown", "pad_short_rows"),
)
_RIVAL_OPTIONS = ({"alpha", "ess"}, {"weight", "survey_weight"})  # giving one replaces the record of both


def fit_record(
    outcome: Outcome, data: Dataset, rows: int, options: RecordedOptions, warnings: Iterable[Notice]
) -> FitRecord:
    """The `fit` of a model file."""
    run, summary = outcome.runs.best, data.summary
    observable = [not variable.latent for variable in outcome.model.variables.values()]
    record = FitRecord(
        method=outcome.method,
        engine=outcome.engine,
        options=options,
        status=run.status,
        iterations=run.iterations,
        log_likelihood=run.final.log_likelihood,
        objective=run.final.objective,
        rows=rows,
        cases=tidy(summary.weight),
        missing_cells=tidy(float(summary.blanks[observable].sum())),
        parameters=outcome.parameters,
        aic=aic(outcome),
        bic=bic(outcome, data.observations),
    )
    if data.steps is not None:
        record["steps"] = tidy(data.steps)
    if outcome.field_figures is not None:
        record.update(_field_keys(outcome.field_figures))
    record["batch"] = summary.fingerprint
    record["trace"] = [value for value in run.trace if math.isfinite(value)]
    record["restarts"] = outcome.runs.objectives
    record["warnings"] = [recorded_warning(notice) for notice in warnings]
    return record


def aic(outcome: Outcome) -> float:
    """Akaike's information criterion."""
    return -2 * outcome.runs.best.final.log_likelihood + 2 * outcome.parameters


def bic(outcome: Outcome, cases: float) -> float:
    """The Bayesian information criterion, for so many cases."""
    return -2 * outcome.runs.best.final.log_likelihood + outcome.parameters * math.log(cases)


def _field_keys(figures: FieldFigures) -> FitRecord:
    keys = FitRecord(log_z=figures.log_z)
    if figures.deviance is not None:
        keys["deviance"] = figures.deviance
    if figures.df is not None:
        keys["df"] = figures.df
    return keys


def recorded_options(outcome: Outcome, options: FitOptions, reading: ReadOptions) -> RecordedOptions:
    """Every setting that shapes the answer. How a file is laid out, and how much of the machine is used, do not."""
    recorded = _options_of_kind(outcome, options)
    if options.bootstrap:
        recorded["bootstrap"] = options.bootstrap
    if options.keep_replicates:
        recorded["keep_replicates"] = True
    recorded["plain"] = options.plain
    recorded["tol"] = options.tolerance(outcome.model.kind)
    recorded["max_iter"] = int(options.max_iter)
    recorded["time_limit"] = None if options.time_limit in (None, math.inf) else float(options.time_limit or 0)
    recorded["restarts"] = int(options.restarts or len(outcome.runs.objectives))
    recorded["seed"] = int(options.seed)
    recorded["weight"] = reading.weight
    if reading.survey_weight is not None:
        recorded["survey_weight"] = reading.survey_weight
    if reading.cluster is not None:
        recorded["cluster"] = reading.cluster
    recorded["missing"] = list(reading.missing)
    recorded["no_default_missing"] = reading.no_default_missing
    recorded["unknown"] = reading.unknown
    recorded["pad_short_rows"] = reading.pad_short_rows
    if outcome.identifiability is not None:
        recorded["identifiability"] = outcome.identifiability
    recorded["version"] = __version__
    return recorded


def _options_of_kind(outcome: Outcome, options: FitOptions) -> RecordedOptions:
    kind, engine = outcome.model.kind, options.engine or "auto"
    if kind == "markov":
        return RecordedOptions(
            ess=tidy(options.ess or 0), method=outcome.method, engine=engine, tol=options.tolerance(kind)
        )
    return RecordedOptions(
        alpha=tidy(outcome.alpha),
        alpha_auto=options.alpha == "auto",
        ess=tidy(options.ess or 0),
        prior_weight=None if options.prior_weight is None else tidy(options.prior_weight),
        engine=engine,
        update=options.update,
        fade=1 if options.fade is None else tidy(options.fade),
        bootstrap=None if options.bootstrap is None else int(options.bootstrap),
    )


def as_recorded(options: SomeOptions, model: Model, only: Collection[str] = _REPEATED_IN_A_REFIT) -> SomeOptions:
    """Some options, with those that the model was fitted with wherever they have their defaults.

    `only` names the options to take from the record. An alpha that --alpha auto chose is taken as its value.
    """
    defaults = vars(type(options)())
    given = {name: value for name, value in vars(options).items() if value != defaults[name]}
    wanted = defaults.keys() & only
    for rivals in _RIVAL_OPTIONS:
        if rivals & given.keys():
            wanted -= rivals
    recorded = {name: value for name, value in _options_of(model).items() if name in wanted and value is not None}
    return replace(options, **(recorded | given))


def options_for_folds(model: Model) -> FitOptions:
    """The options for fitting a model from scratch to a part of its data, as it was fitted to the whole."""
    options = as_recorded(FitOptions(), model)
    if _options_of(model).get("alpha_auto"):
        options = replace(options, alpha="auto")  # the value that was chosen has seen every fold
    if options.restarts == 1:
        options = replace(options, restarts=None)  # one was enough from a given start, which is gone
    return options


def _options_of(model: Model) -> Mapping[str, Any]:
    return (model.fit or {}).get("options", {})


class RepeatedBatch(BnemError):
    """--update was given cases that the model has already counted."""

    code = "repeated-batch"


def known_batches(model: Model) -> list[str]:
    """The fingerprints of the batches behind a model, oldest first."""
    record = model.fit or {}
    listed = _options_of(model).get("batches")
    if isinstance(listed, list) and listed:
        return listed
    return [record["batch"]] if "batch" in record else []  # this one depends on the order of the rows


def was_updated(model: Model) -> bool:
    """Whether --update made the model."""
    return bool(_options_of(model).get("update"))


def is_fitted_on(model: Model, data: Summary) -> bool:
    """Whether the model was fitted on these cases and no others."""
    return not was_updated(model) and any(data.matches(batch) for batch in known_batches(model))


def require_new_batch(model: Model, data: Summary) -> None:
    """Refuse cases that the model has already counted."""
    newest_first = known_batches(model)[::-1]
    for age, batch in enumerate(newest_first):
        if data.matches(batch):
            when = "last learned from" if age == 0 else f"learned from {age + 1:,} batches ago"
            raise RepeatedBatch(
                f"This batch is the one that the model {when}, and --update would count it twice. "
                "If the cases really are new, pass --allow repeated-batch."
            )


def batches_after(model: Model, data: Summary, update: bool) -> list[str]:
    """The fingerprints to record once the model has learned from the data."""
    earlier = known_batches(model) if update else []
    return [*earlier, data.unordered_fingerprint][-REMEMBERED_BATCHES:]
