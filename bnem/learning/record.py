"""The record of a fit: how it is put together, and what later jobs read back from it.

They read the options, to fit the same way again, and the fingerprints of the batches of data, to know them again.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from bnem.data.dataset import Dataset, Summary
from bnem.errors import Notice
from bnem.learning.learner import FieldFigures, Outcome
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord, RecordedOptions, has_learned_edges, recorded_warning
from bnem.options import RIVALS, FitOptions, ReadOptions
from bnem.text import tidy
from bnem.version import __version__

SomeOptions = TypeVar("SomeOptions", FitOptions, ReadOptions)

REMEMBERED_BATCHES = 1000
PRIOR = ("alpha", "ess")
SAMPLING_DESIGN = ("weight", "survey_weight", "cluster")
_REPEATED_IN_A_REFIT = (
    *PRIOR,
    *("method", "engine", "plain", "tol", "max_iter", "restarts", "seed"),
    *SAMPLING_DESIGN,
    *("missing", "no_default_missing", "unknown", "pad_short_rows"),
)
_SEARCH = ("target", "forbid", "tier", "max_parents", "chosen_families", "edge_bootstrap")
_HISTORY = ("update", "batches", "files", *_SEARCH)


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


def recorded_blanks(model: Model, data: Summary, options: FitOptions) -> FitRecord:
    """The keys with which `diagnose` compares a batch's blanks. `model` is the one that the fit started from."""
    if model.has_sequences:
        return FitRecord()
    blanks = {own.name: float(data.blanks[model.position[own.name]]) for own in model.declared if not own.latent}
    keys = FitRecord()
    earlier = model.fit or {}
    if options.update and ("blanks" in earlier or earlier.get("missing_cells") == 0):
        fade = 1 if options.fade is None else options.fade
        keys["cases_in_all"] = tidy(data.weight + fade * earlier.get("cases_in_all", earlier.get("cases", 0)))
        blanks = {name: count + fade * earlier.get("blanks", {}).get(name, 0) for name, count in blanks.items()}
    if any(blanks.values()):
        keys["blanks"] = {name: tidy(round(count, 6)) for name, count in blanks.items() if count}
    return keys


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
    given: dict[str, Any] = {name: value for name, value in vars(options).items() if value != defaults[name]}
    wanted = (defaults.keys() & only) - given.keys()
    for rivals in RIVALS:
        if rivals & given.keys():
            wanted -= rivals
    recorded = {name: value for name, value in _options_of(model).items() if name in wanted and value is not None}
    columns: list[str] = [name for name in SAMPLING_DESIGN if name in recorded]
    if columns:
        recorded["recorded"] = (*given.get("recorded", ()), *columns)
    return replace(options, **recorded)


def with_recorded_prior(options: FitOptions, model: Model) -> FitOptions:
    """The options, with the prior that the model was fitted with unless they have their own."""
    if options.alpha is not None or options.ess is not None:
        return options
    if isinstance(model, BayesianNetwork) and not any(model.family(name).takes_pseudo_counts for name in model.lowered):
        return options  # it has been edited, and has nothing left to smooth
    if _options_of(model).get("alpha_auto") and not options.update:  # an update keeps the value that was chosen
        return replace(options, alpha="auto")
    return as_recorded(options, model, only=PRIOR)


def with_recorded_columns(reading: ReadOptions, model: Model) -> ReadOptions:
    """The options, with the weight and the cluster that the model was fitted with unless they name their own."""
    return as_recorded(reading, model, only=SAMPLING_DESIGN)


def under_fresh(model: Model, fresh: bool) -> Model:
    """The model, whose record under --fresh no longer says how it was fitted. It keeps its batches and its search."""
    if not fresh or not model.fit:
        return model
    options = _options_of(model)
    variables = dict(model.variables)
    if weight := options.get("prior_weight"):  # the flag has left it on the variables
        weighted = [name for name, own in variables.items() if own.prior_weight == weight]
        variables |= {name: replace(variables[name], prior_weight=None) for name in weighted}
    record = model.fit.copy()
    record["options"] = cast(RecordedOptions, {name: options[name] for name in _HISTORY if name in options})
    return replace(model, variables=variables, fit=record)


def with_search(record: FitRecord, model: Model) -> FitRecord:
    """A new record of the model, with what its old one says of a search, for the edges that are left."""
    if model.fit is None or not has_learned_edges(model.fit):
        return record
    edges, options = set(model.edges()), _options_of(model)
    record = record.copy()
    record["edges"] = [edge for edge in model.fit["edges"] if (edge["from"], edge["to"]) in edges]
    record["options"] = record["options"] | cast(
        RecordedOptions, {key: options[key] for key in _SEARCH if key in options}
    )
    return record


def without_search(model: Model) -> Model:
    """The model under --known-edges, whose record no longer says that the data chose them."""
    if model.fit is None:
        return model
    record = model.fit.copy()
    record.pop("edges", None)
    record["options"] = cast(
        RecordedOptions, {key: own for key, own in _options_of(model).items() if key not in _SEARCH}
    )
    return replace(model, fit=record)


def options_for_folds(model: Model) -> FitOptions:
    """The options for fitting a model from scratch to a part of its data, as it was fitted to the whole."""
    options = as_recorded(with_recorded_prior(FitOptions(), model), model)  # a chosen alpha has seen every fold
    if options.restarts == 1:
        options = replace(options, restarts=None)  # one was enough from a given start, which is gone
    return options


def _options_of(model: Model) -> Mapping[str, Any]:
    return (model.fit or {}).get("options", {})


def known_batches(model: Model) -> list[str]:
    """The fingerprints of the batches behind a model, oldest first."""
    record = model.fit or {}
    listed = _options_of(model).get("batches")
    if isinstance(listed, list) and listed:
        return listed
    return [record["batch"]] if "batch" in record else []  # this one depends on the order of the rows


def known_files(model: Model) -> list[str]:
    """The fingerprints of the files in those batches that had several."""
    listed = _options_of(model).get("files")
    return listed if isinstance(listed, list) else []


def was_updated(model: Model) -> bool:
    """Whether --update made the model."""
    return bool(_options_of(model).get("update"))


def is_fitted_on(model: Model, data: Summary) -> bool:
    """Whether the model was fitted on these cases and no others."""
    return not was_updated(model) and any(data.matches(batch) for batch in known_batches(model))


def has_seen(model: Model, data: Summary) -> bool:
    """Whether the model has learned from these cases, or from all of one of their files."""
    known = {*known_batches(model), *known_files(model)}
    return any(map(data.matches, known)) or not known.isdisjoint(data.file_fingerprints)


def fingerprints_after(model: Model, data: Summary, update: bool) -> RecordedOptions:
    """The fingerprints to record once the model has learned from the data."""
    batches, files = (known_batches(model), known_files(model)) if update else ([], [])
    recorded = RecordedOptions(batches=[*batches, data.unordered_fingerprint][-REMEMBERED_BATCHES:])
    if len(data.file_fingerprints) > 1:
        files = [*files, *data.file_fingerprints]
    if files:
        recorded["files"] = files[-REMEMBERED_BATCHES:]
    return recorded
