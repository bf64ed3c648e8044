"""Which blanks the data does not decide: they are asked about again under other parameters that fit just as well."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.applicability import ADVICE, NotApplicable
from bnem.errors import Notice
from bnem.inference.posterior import Evidence, Moments, Posterior
from bnem.model.alternatives import (
    Alternatives,
    Unchecked,
    alternatives_of,
    probability_moves,
    unchecked_in,
    value_moves,
)
from bnem.model.base import Model
from bnem.model.keeping import kept_with_model

Answers = dict[str, Floats | Moments]  # by variable

_REACH = 4  # an empty row could narrow the lead of a state by this many times the change that is seen


class Doubts(NamedTuple):
    """Each array is [declared variable, row]. A cause counts from 1 in `Judge.causes`, and 0 is none."""

    of_distribution: Ints  # the cause for which the cell's posterior is undecided
    of_value: Ints  # the same for its likeliest state or its mean, which may hold although the posterior moves


@kept_with_model
def _prepared(
    model: Model, posterior: Posterior, allowed: tuple[str, ...]
) -> tuple[list[Alternatives], list[list[Posterior]], list[Unchecked]]:
    """A model's alternatives, the posterior under each of their sets, and what they do not cover."""
    alternatives = alternatives_of(model, allowed)
    posteriors = [[posterior.with_parameters(own) for own in some.sets()] for some in alternatives]
    return alternatives, posteriors, list(unchecked_in(model, allowed))


class Judge:
    """Compares the posteriors of blanks under each of a model's alternatives. Threads may share it."""

    def __init__(self, posterior: Posterior, allowed: Collection[str], groups: Sequence[NotApplicable] = ()) -> None:
        self.model = posterior.model
        alternatives, self._posteriors, self.unchecked = _prepared(self.model, posterior, tuple(allowed))
        self.causes: list[Notice] = []  # each message completes "they rest on"
        for some in alternatives:
            part = some.parts[0]
            cause = part.cause if len(some.parts) == 1 else "rows that had no data and no prior"
            self.causes.append(Notice(some.code, cause, advice=part.advice))
        self.causes += [Notice(own.code, own.cause, advice=own.advice) for own in self.unchecked]
        self._groups = dict(enumerate(groups, len(self.causes) + 1))
        for group in groups:
            cause = f"the group {group.by}={group.state}, in which no row had it"
            self.causes.append(Notice("not-applicable", cause, advice=ADVICE))

    def doubts(self, evidence: Evidence) -> Doubts:
        """Which blanks of some possible cases are undecided."""
        variables = self.model.declared
        blank = evidence.block.values[[self.model.position[own.name] for own in variables]] < 0
        doubts = Doubts(*np.zeros((2, *blank.shape), np.int16))
        asked = {own.name: at for at, own in enumerate(variables) if blank[at].any() and not own.covariate}
        for number, posteriors in enumerate(self._posteriors, 1):
            first, *others = (self._answers(posterior, evidence, list(asked)) for posterior in posteriors)
            # The alternatives of an empty row span its range. Those of a refit show only that there is a range.
            spans_range = self.causes[number - 1].code == "no-data"
            for name in _moved(first, others):
                at = asked[name]
                moved, overturned = _compared(first[name], [other[name] for other in others])
                doubts.of_distribution[at, moved & blank[at]] = number
                doubts.of_value[at, (overturned if spans_range else moved) & blank[at]] = number
        for number, own in enumerate(self.unchecked, len(self._posteriors) + 1):
            for causes in doubts:
                causes[[variable.name in own.hidden for variable in variables]] = number
        for number, group in reversed(self._groups.items()):  # so that the largest is named
            if group.variable in asked:
                at = asked[group.variable]
                for causes in doubts:
                    causes[at, blank[at] & group.holds(self.model, evidence.block)] = number
        return doubts

    def _answers(self, posterior: Posterior, evidence: Evidence, names: list[str]) -> Answers:
        continuous = [name for name in names if self.model.variables[name].continuous]
        discrete = [name for name in names if name not in continuous]
        return {**posterior.marginals(evidence, discrete), **posterior.moments(evidence, continuous)}


def _moved(first: Answers, others: Sequence[Answers]) -> list[str]:
    """The continuous variables, and those whose probabilities have moved in any row. One pass sifts them all."""
    names = [name for name, own in first.items() if not isinstance(own, Moments)]
    if not names:
        return list(first)
    before, *after = (np.concatenate([answers[name] for name in names]) for answers in (first, *others))
    moves = probability_moves(before, np.array(after)).max(axis=(0, 2))
    largest = dict(zip(names, np.maximum.reduceat(moves, starts_of([len(first[name]) for name in names])[:-1])))
    return [name for name in first if largest.get(name, np.inf) > 1]


def _compared(first: Floats | Moments, others: Sequence) -> tuple[Bools, Bools]:
    """[row]: whether the posterior has moved, and whether the value that is filled in could."""
    if isinstance(first, Moments):
        sd = np.sqrt(first.variance)
        of_mean = np.max([value_moves(first.mean, other.mean, sd) for other in others], axis=0) > 1
        of_sd = np.max([value_moves(sd, np.sqrt(other.variance), sd) for other in others], axis=0) > 1
        return of_mean | of_sd, of_mean
    moved = probability_moves(first, np.array(others)).max(axis=(0, 1)) > 1
    if not moved.any():
        return moved, moved
    lead = np.diff(np.sort(first, axis=0)[-2:], axis=0).sum(axis=0)
    return moved, moved & (_REACH * np.abs(np.array(others) - first).max(axis=(0, 1)) > lead)
