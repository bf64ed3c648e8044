"""The settings of learning. None means that the setting was not given."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from bnem.errors import BnemError
from bnem.settings import (
    Options,
    as_number,
    as_whole_number,
    choice,
    flag_name,
    labels,
    mapping,
    number,
    option,
    switch,
    whole_number,
)
from bnem.variable import MAX_PSEUDO_COUNT, MAX_STATES

DEFAULT_TOL = 1e-10
DEFAULT_MOMENT_TOL = 1e-7
DEFAULT_MAX_ITER = 10_000
ENGINES = ("auto", "pgmpy", "compiled")
FIELD_METHODS = ("ipf", "lbfgs")
MOST_COUNTS_TRIED = 100

_LARGEST_TOL = 1e18
_ONLY_FOR = {  # the kinds of model that an option applies to, unless it applies to all
    "alpha": ("bayesian",),
    "update": ("bayesian",),
    "fade": ("bayesian",),
    "bootstrap": ("bayesian",),
    "prior_weight": ("bayesian",),
    "fixed": ("bayesian",),
    "method": ("markov",),
}
_WAY_ROUND = {
    ("markov", "alpha"): "A field is smoothed by --ess.",
    ("markov", "bootstrap"): "For intervals, write the model as a Bayesian network.",
    ("markov", "update"): "Fit all the files together instead.",
}


def _as_alpha(flag: str, value: object) -> float | str:
    if isinstance(value, str) and value == "auto":
        return "auto"
    return as_number(flag, value, 0, MAX_PSEUDO_COUNT)


def _as_state_counts(flag: str, value: object) -> int | tuple[int, ...]:
    """A count, or several to try."""
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        return as_whole_number(flag, value, 1, MAX_STATES)
    counts = [as_whole_number(flag, count, 1, MAX_STATES) for count in islice(value, MOST_COUNTS_TRIED + 1)]
    if not 1 <= len(counts) <= MOST_COUNTS_TRIED:
        raise BnemError(f"{flag} tries from 1 to {MOST_COUNTS_TRIED} counts, lowest first, as in Class=1..8.")
    return tuple(sorted(set(counts)))


class Sweep(NamedTuple):
    """A latent variable, and the counts of its states to try."""

    variable: str
    counts: tuple[int, ...]


@dataclass(frozen=True)
class FitOptions(Options):
    alpha: float | str | None = option(_as_alpha)
    ess: float | None = number(high=MAX_PSEUDO_COUNT)
    engine: str | None = choice(*ENGINES)
    method: str | None = choice(*FIELD_METHODS)
    plain: bool = switch()
    tol: float | None = number(high=_LARGEST_TOL)
    max_iter: int = whole_number(low=1, default=DEFAULT_MAX_ITER)
    time_limit: float | None = number()
    restarts: int | None = whole_number(low=1)
    seed: int = whole_number(default=0)
    update: bool = switch()
    fade: float | None = number(high=1)
    bootstrap: int | None = whole_number(low=2)
    keep_replicates: bool = switch()
    latent: tuple[str, ...] = labels()
    fixed: tuple[str, ...] = labels()
    prior_weight: float | None = number(high=MAX_PSEUDO_COUNT)
    states: dict[str, int | tuple[int, ...]] = mapping(_as_state_counts, example='{"Class": 3}')

    def check_together(self) -> None:
        if self.alpha and self.ess:
            raise BnemError("--alpha and --ess are two ways to set the same prior. Pass one.")
        if self.fade is not None and not self.update:
            raise BnemError("--fade weighs the counts that --update starts from. Pass both, or neither.")
        if self.keep_replicates and not self.bootstrap:
            raise BnemError("--keep-replicates stores the replicates of --bootstrap. Add --bootstrap 200.")
        if self.update and (self.bootstrap or self.alpha == "auto"):
            other = "--bootstrap" if self.bootstrap else "--alpha auto"
            raise BnemError(
                f"{other} needs all the cases, and --update has only the new batch. Fit all the files instead."
            )
        if len(self.states) - len(self.state_counts) > 1:
            raise BnemError("--states takes a range for one variable only. Give each of the others one count.")
        if self.sweep and self.update:
            raise BnemError("A range of --states needs all the cases, and --update has only the new batch.")

    @property
    def state_counts(self) -> dict[str, int]:
        """The variables that --states gives a single count."""
        return {name: count for name, count in self.states.items() if isinstance(count, int)}

    @property
    def sweep(self) -> Sweep | None:
        """The variable that --states gives a range, if there is one."""
        for name, counts in self.states.items():
            if isinstance(counts, tuple):
                return Sweep(name, counts)
        return None

    def tolerance(self, kind: str) -> float:
        """--tol, whose default and meaning depend on the kind of model."""
        if self.tol is not None:
            return self.tol
        return DEFAULT_MOMENT_TOL if kind == "markov" else DEFAULT_TOL

    def require_kind(self, kind: str) -> None:
        """Refuse an option that was given, and means nothing to this kind of model."""
        defaults = vars(FitOptions())
        for name, value in vars(self).items():
            applies = name not in _ONLY_FOR or kind in _ONLY_FOR[name]
            asks_nothing = value == defaults[name] or (name == "engine" and value == "auto")
            if applies or asks_nothing:
                continue
            hint = _WAY_ROUND.get((kind, name), "")
            raise BnemError(f"{flag_name(name)} does not apply to a {kind} model. Leave it out. {hint}".rstrip())
