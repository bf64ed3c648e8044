"""What learning hands back, and the warnings that all kinds of model share."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from bnem.errors import Notice
from bnem.inference.shards import Dataset
from bnem.learning.starts import Climbs
from bnem.model.base import Model

# Two starts reached the same value if they differ by no more than this much a case, plus this much in all.
_SAME_PER_CASE = 1e-6
_SAME_IN_ALL = 1e-4


@dataclass(frozen=True)
class FieldFigures:
    """What only a Markov field reports. The last two need complete data."""

    log_z: float
    deviance: float | None = None
    df: int | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A finished fit."""

    model: Model  # with the learned numbers, and as yet no record
    method: str
    engine: str
    climbs: Climbs
    parameters: int
    notices: list[Notice] = field(default_factory=list)
    alpha: float = 0  # as given, or as cross-validation chose it
    field_figures: FieldFigures | None = None
    identifiability: str | None = None  # the check that stood in for the full one: "local", "counts" or "none"


def never_seen(model: Model, data: Dataset) -> list[str]:
    """The variables that no case observes, whether or not they are marked latent."""
    return [name for name, seen in zip(model.variables, data.summary.seen) if not seen]


def observable_scopes(model: Model) -> list[list[int]]:
    """For each variable, the positions of itself and of its parents that are not latent."""
    scopes = []
    for name, variable in model.variables.items():
        parents = [parent for parent in variable.parents if not model.variables[parent].latent]
        scopes.append([model.position[member] for member in (*parents, name)])
    return scopes


def never_observed(model: Model, data: Dataset) -> Iterator[Notice]:
    advice = "Check the column, or mark a variable `latent: true` if that is meant."
    for variable, seen, together in zip(model.variables.values(), data.summary.seen, data.summary.together):
        if not variable.latent and not together and variable.stands_for is None:
            what = "is never observed together with its parents" if seen else "has no value in the data"
            yield Notice("never-observed", f"{variable.name} {what}.", variable.name, advice=advice)


def reached_best(objectives: list[float], cases: float) -> int:
    """How many starts ended at the best value."""
    lowest_tie = max(objectives) - _SAME_PER_CASE * cases - _SAME_IN_ALL
    return sum(value >= lowest_tie for value in objectives)


def local_optimum(objectives: list[float], cases: float) -> Iterator[Notice]:
    if len(objectives) > 1 and reached_best(objectives, cases) == 1:
        message = f"only one of {len(objectives)} starts reached the best value, so a better one may exist."
        yield Notice("local-optimum", message, advice="Raise --restarts.")


def too_many_parameters(hidden: list[str], parameters: int, identifiable: int) -> list[Notice]:
    if parameters <= identifiable:
        return []
    message = (
        f"the model has {parameters:,} parameters, but the observed variables can identify at most {identifiable:,}."
    )
    advice = "Other numbers fit just as well. Use fewer latent states, observe more, or fix some parameters."
    return [Notice("unidentified", f"with {name} hidden, {message}", name, advice=advice) for name in hidden]
