"""What learning hands back, and the parts of the record and the warnings that all kinds share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bnem.inference.shards import Dataset
from bnem.learning.em import Limits, Run
from bnem.learning.options import DEFAULT_TOL, LATENT_RESTARTS, FitOptions
from bnem.model.base import Model
from bnem.model.record import FitRecord, Notice, tidy


@dataclass
class Outcome:
    model: Model
    method: str
    engine: str
    run: Run
    restarts: list[float]
    parameters: int
    settings: dict[str, Any]  # the options that only this kind has, or that it resolved
    notices: list[Notice] = field(default_factory=list)
    extras: FitRecord = field(default_factory=FitRecord)

    def record(self, data: Dataset, rows: int, options: dict[str, Any]) -> FitRecord:
        final, summary = self.run.final, data.summary
        observable = [not variable.latent for variable in self.model.variables.values()]
        return {
            "method": self.method,
            "engine": self.engine,
            "options": self.settings | options,
            "status": self.run.status,
            "iterations": self.run.iterations,
            "log_likelihood": final.log_likelihood,
            "objective": final.objective,
            "rows": rows,
            "cases": tidy(summary.weight),
            "missing_cells": tidy(float(summary.blanks[observable].sum())),
            "parameters": self.parameters,
            "aic": -2 * final.log_likelihood + 2 * self.parameters,
            "bic": -2 * final.log_likelihood + self.parameters * math.log(summary.weight),
            **self.extras,
            "batch": summary.fingerprint,
            "trace": [value for value in self.run.trace if math.isfinite(value)],
            "restarts": self.restarts,
        }


def limits_for(options: FitOptions, data: Dataset, deadline: float) -> Limits:
    tolerance = DEFAULT_TOL if options.tol is None else options.tol
    return Limits(tolerance * data.summary.weight, options.max_iter, deadline, options.plain, label="")


def start_count(options: FitOptions, unguided_latent: bool) -> int:
    return options.restarts or (LATENT_RESTARTS if unguided_latent else 1)


def never_seen(model: Model, data: Dataset) -> list[str]:
    return [name for name, seen in zip(model.variables, data.summary.seen) if not seen]


def observable_families(model: Model) -> list[list[int]]:
    """For each variable, itself and its parents that are not latent."""
    return [
        [
            model.position[member]
            for member in model.family(name)
            if member == name or not model.variables[member].latent
        ]
        for name in model.variables
    ]


def shared_notices(model: Model, data: Dataset, restarts: list[float]) -> Iterator[Notice]:
    summary = data.summary
    for variable, seen, together in zip(model.variables.values(), summary.seen, summary.together):
        if not variable.latent and not together:
            what = "is never observed together with its parents" if seen else "has no value in the data"
            advice = "Check the column, or mark a variable `latent: true` if that is meant."
            yield Notice("never-observed", f"{variable.name} {what}.", variable.name, advice=advice)
    best = max(restarts)
    if len(restarts) > 1 and sum(value >= best - 1e-6 * summary.weight - 1e-4 for value in restarts) == 1:
        message = f"only one of {len(restarts)} starts reached the best value, so a better one may exist."
        yield Notice("local-optimum", message, advice="Raise --restarts.")


def too_many_parameters(hidden: list[str], parameters: int, identifiable: int) -> list[Notice]:
    if parameters <= identifiable:
        return []
    message = (
        f"the model has {parameters:,} parameters, but the observed variables can identify at most {identifiable:,}."
    )
    advice = "Other numbers fit just as well. Use fewer latent states, observe more, or fix some parameters."
    return [Notice("unidentified", f"with {name} hidden, {message}", name, advice=advice) for name in hidden]
