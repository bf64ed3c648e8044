"""Putting the record of a fit together."""

import math
from collections.abc import Iterable

from bnem.data.options import ReadOptions
from bnem.errors import Notice
from bnem.inference.shards import Dataset
from bnem.learning.options import FitOptions
from bnem.learning.outcome import FieldFigures, Outcome
from bnem.model.record import FitRecord, RecordedOptions, recorded_warning, tidy
from bnem.version import __version__

_REPEATED_IN_A_REFIT = (
    *("alpha", "ess", "method", "engine", "plain", "tol", "max_iter", "restarts", "seed"),
    *("weight", "survey_weight", "cluster", "missing", "no_default_missing", "unknown", "pad_short_rows"),
)


def fit_record(
    outcome: Outcome, data: Dataset, rows: int, options: RecordedOptions, warnings: Iterable[Notice]
) -> FitRecord:
    run, summary = outcome.climbs.best, data.summary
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
    record["restarts"] = outcome.climbs.objectives
    record["warnings"] = [recorded_warning(notice) for notice in warnings]
    return record


def aic(outcome: Outcome) -> float:
    return -2 * outcome.climbs.best.final.log_likelihood + 2 * outcome.parameters


def bic(outcome: Outcome, cases: float) -> float:
    return -2 * outcome.climbs.best.final.log_likelihood + outcome.parameters * math.log(cases)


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
    recorded["restarts"] = int(options.restarts or len(outcome.climbs.objectives))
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


def recorded_keywords(record: FitRecord | None) -> dict[str, object]:
    """The keywords of `fit` that would learn the same numbers again. A chosen alpha is given as its value."""
    recorded: dict[str, object] = dict((record or {}).get("options", {}))
    return {key: recorded[key] for key in _REPEATED_IN_A_REFIT if recorded.get(key) is not None}
