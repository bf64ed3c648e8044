"""Whether the data decides a query's answer: it is asked again under other parameters that fit just as well."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import Notice, listing
from bnem.model.alternatives import Alternatives, alternatives_of, probability_moves, unchecked_in, value_moves
from bnem.questions.bearing import reach
from bnem.questions.information import rank
from bnem.questions.question import Asked
from bnem.questions.solver import Solver


class Undecided(NamedTuple):
    """The scenarios of a question that have no answer, and why."""

    scenarios: Bools
    notices: list[Notice]


def undecided(asked: Asked, solver: Solver) -> Undecided:
    """The doubts stop the job, unless some group of --by has its whole answer."""
    question, allowed = solver.question, solver.question.job.policy.allow
    used = reach(asked.model, question, question.summed_over(asked.model)).distributions
    needed = {asked.parameters_of[name] for name in used}
    found = np.zeros(question.evidence.block.size, bool)
    notices = []
    for alternatives in alternatives_of(asked.template, allowed, needed):
        moved = _moves(asked, solver, alternatives) > 1
        if moved.any():
            found |= moved
            part = alternatives.culprit(lambda some: _moves(asked, solver, some).max())
            message = f"the answer{_in_groups(solver, moved)} rests on {part.cause}."
            notices.append(Notice(alternatives.code, message, part.variable, advice=part.advice))
    if found.any() and _by_group(solver, found | (solver.log_evidence() == -np.inf)).all():
        notices = [replace(notice, stops=True) for notice in notices]
    else:
        notices = [replace(notice, advice=f"Such a group has no figures. {notice.advice}") for notice in notices]
    return Undecided(found, [*notices, *_unchecked(asked, solver, needed)])


def _by_group(solver: Solver, scenarios: Bools) -> Bools:
    return scenarios.reshape(-1, len(solver.question.groups)).any(axis=0)


def _in_groups(solver: Solver, scenarios: Bools) -> str:
    by, groups = solver.question.by, solver.question.groups
    if not by:
        return ""
    labels = (" and ".join(map("=".join, zip(by, groups[at]))) for at in np.flatnonzero(_by_group(solver, scenarios)))
    return f" for {listing(labels, 4)}"


def _moves(asked: Asked, solver: Solver, alternatives: Alternatives) -> Floats:
    """[scenario]: the largest change in any of its figures, where more than 1 counts."""
    first, *others = (_Figures.of(solver.with_parameters(own[asked.positions])) for own in alternatives.sets())
    moves = []
    for other in others:
        moves.append(probability_moves(first.probabilities, other.probabilities))
        moves.append(value_moves(first.means, other.means, first.sds))
        moves.append(value_moves(first.sds, other.sds, first.sds))
    return np.hstack(moves).max(axis=1, initial=0)


class _Figures(NamedTuple):
    """Each array is [scenario, figure]."""

    probabilities: Floats
    means: Floats
    sds: Floats

    @classmethod
    def of(cls, solver: Solver) -> "_Figures":
        question = solver.question
        quantities = solver.quantities()
        probabilities, means = np.split(quantities, [quantities.shape[1] - len(question.continuous)], axis=1)
        sds = np.full(means.shape, np.nan)
        if len(possible := np.flatnonzero(~np.isnan(means).all(axis=1))):
            moments = solver.posterior.moments(question.evidence.select(possible), question.continuous)
            sds[possible] = np.sqrt([own.variance for own in moments.values()]).T
        more = [solver.most_probable()["p"]] if question.job.most_probable else []
        if question.job.rank:
            more += [entry["information"] for entry in sorted(rank(solver), key=lambda entry: entry["variable"])]
        return cls(np.hstack([probabilities, np.tile(more, (len(quantities), 1))]), means, sds)


def _unchecked(asked: Asked, solver: Solver, needed: set[str]) -> Iterator[Notice]:
    question = solver.question
    named = {asked.parameters_of[name] for name in (*question.summed_over(asked.model), *question.stated)}
    named |= {asked.template.variables[name].stands_for or name for name in named}
    for own in unchecked_in(asked.template, question.job.policy.allow):
        if needed.intersection(own.variables) or not asked.model.directed:
            yield own.notice(stops=bool(named.intersection(own.hidden)))
