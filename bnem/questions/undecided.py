"""Whether the data decides a query's answer: it is asked again under other parameters that fit just as well."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.errors import Notice, listing
from bnem.inference.posterior import Posterior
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
from bnem.model.network import BayesianNetwork
from bnem.questions.asked import Asked
from bnem.questions.bearing import reach
from bnem.questions.information import rank
from bnem.questions.question import Question
from bnem.questions.solver import Solution, Solver, posterior_after


class Undecided(NamedTuple):
    """The scenarios of a question that have no answer, and why."""

    scenarios: Bools
    notices: list[Notice]


class _Doubt(NamedTuple):
    """Some alternatives, ready to be asked."""

    alternatives: Alternatives
    variables: set[str]  # those of the template whose parameters they change
    posteriors: list[Posterior]  # [set]


def undecided(asked: Asked, solver: Solver, solution: Solution) -> Undecided:
    """The doubts stop the job, unless some group of --by has its whole answer, or they only touch --explain."""
    question, job = solver.question, solver.question.job
    found = np.zeros(len(solution.log_evidence), bool)
    doubts, unchecked = _doubts(asked.model, asked, frozenset(job.do), job.machine.memory, job.policy.allow)
    if not (doubts or unchecked):
        return Undecided(found, [])
    model = asked.model
    used = reach(model, question, question.summed_over(model)).distributions if model.directed else model.variables
    needed = {asked.parameters_of[name] for name in used}
    notices = []
    for alternatives, variables, posteriors in doubts:
        if needed.isdisjoint(variables):
            continue
        moved = _moves(solver, solution, posteriors) > 1
        if moved.any():
            found |= moved
            part = alternatives.culprit(
                lambda some: _moves(solver, solution, _under(asked, solver.posterior, solver.kept, some)).max()
            )
            message = f"the answer{_in_groups(solver, moved)} rests on {part.cause}."
            notices.append(Notice(alternatives.code, message, part.variable, advice=part.advice))
    if notices and not question.left_out and _by_group(solver, found | (solution.log_evidence == -np.inf)).all():
        notices = [replace(notice, stops=True) for notice in notices]
    else:
        what = "finding" if question.left_out else "group"
        notices = [replace(notice, advice=f"Such a {what} has no figures. {notice.advice}") for notice in notices]
    return Undecided(found, [*notices, *_unchecked(asked, question, unchecked, needed)])


@kept_with_model
def _doubts(
    model: Model, asked: Asked, do: frozenset[str], memory: int, allowed: Collection[str]
) -> tuple[list[_Doubt], list[Unchecked]]:
    """All that could leave any answer of the model undecided."""
    posterior, kept = posterior_after(model, do, memory)
    doubts = [
        _Doubt(own, _changed_by(asked.template, own), _under(asked, posterior, kept, own))
        for own in alternatives_of(asked.template, allowed)
    ]
    return doubts, list(unchecked_in(asked.template, allowed))


def _changed_by(template: Model, alternatives: Alternatives) -> set[str]:
    """The variables whose distributions some alternatives change. In a field, all may."""
    if not isinstance(template, BayesianNetwork):
        return set(template.variables)
    changed = np.concatenate([part.at for part in alternatives.parts])
    names, starts = zip(*((name, span.start) for name, span in template.parameter_spans.items()))
    return {names[at] for at in np.unique(np.searchsorted(starts, changed, "right") - 1)}


def _under(asked: Asked, posterior: Posterior, kept: Ints | slice, alternatives: Alternatives) -> list[Posterior]:
    """[set]: the posterior under it. Under the model's own parameters, that is the same object."""
    return [
        posterior
        if np.array_equal(own, alternatives.fitted)
        else posterior.with_parameters(asked.parameters(own)[kept])
        for own in alternatives.sets()
    ]


def _by_group(solver: Solver, scenarios: Bools) -> Bools:
    return scenarios.reshape(-1, len(solver.question.groups)).any(axis=0)


def _in_groups(solver: Solver, scenarios: Bools) -> str:
    by, groups = solver.question.by, solver.question.groups
    if left_out := solver.question.left_out:
        return f" without {listing(compress(left_out, scenarios), 4)}"
    if not by:
        return ""
    labels = (" and ".join(map("=".join, zip(by, groups[at]))) for at in np.flatnonzero(_by_group(solver, scenarios)))
    return f" for {listing(labels, 4)}"


def _moves(solver: Solver, solution: Solution, posteriors: Sequence[Posterior]) -> Floats:
    """[scenario]: the largest change in any of its figures from the first posterior, where more than 1 counts."""
    first, *others = (
        _Figures.of(solver, solution) if own is solver.posterior else _Figures.of(solver.under(own))
        for own in posteriors
    )
    moves = [probability_moves(first.probabilities, np.array([other.probabilities for other in others]))]
    if first.means.size:
        moves.append(value_moves(first.means, np.array([other.means for other in others]), first.sds))
        moves.append(value_moves(first.sds, np.array([other.sds for other in others]), first.sds))
    return np.concatenate(moves, axis=2).max(axis=(0, 2), initial=0)


class _Figures(NamedTuple):
    """Each array is [scenario, figure]."""

    probabilities: Floats
    means: Floats
    sds: Floats

    @classmethod
    def of(cls, solver: Solver, solution: Solution | None = None) -> "_Figures":
        question = solver.question
        log_evidence, quantities = solution or solver.solve()
        first_mean = quantities.shape[1] - len(question.continuous)
        probabilities, means = quantities[:, :first_mean], quantities[:, first_mean:]
        sds = means.copy()
        if question.continuous and len(possible := np.flatnonzero(log_evidence > -np.inf)):
            moments = solver.posterior.moments(question.evidence.select(possible), question.continuous)
            sds[possible] = np.sqrt([own.variance for own in moments.values()]).T
        more = [solver.most_probable()["p"]] if question.job.most_probable else []
        if question.job.rank:
            more += [entry["information"] for entry in sorted(rank(solver), key=lambda entry: entry["variable"])]
        return cls(np.hstack([probabilities, [more]]) if more else probabilities, means, sds)


def _unchecked(asked: Asked, question: Question, unchecked: Iterable[Unchecked], needed: set[str]) -> Iterator[Notice]:
    for own in unchecked:
        if needed.intersection(own.variables):
            named = {asked.parameters_of[name] for name in (*question.summed_over(asked.model), *question.stated)}
            named |= {asked.template.variables[name].stands_for or name for name in named}
            if question.job.do or named.intersection(own.hidden):
                yield Notice(
                    own.code, f"the answer rests on {own.cause}.", own.variables[0], advice=own.advice, stops=True
                )
