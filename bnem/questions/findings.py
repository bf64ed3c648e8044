"""Answering a query: the posterior of its targets, with intervals and warnings.

An interval is the middle 95% of the answers that the model's replicates give.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import BnemError, Notice, listing
from bnem.model.base import Model
from bnem.model.record import has_learned_edges, learned_edges, undirected_edges
from bnem.options import QueryJob
from bnem.progress import announce
from bnem.questions.asked import Asked
from bnem.questions.bearing import deciding_edges, reach
from bnem.questions.explanation import LeftOut, finding, moves, without_each, without_one
from bnem.questions.information import Ranked, rank
from bnem.questions.question import Question, question_of
from bnem.questions.solver import JointCell, Solution, Solver
from bnem.questions.undecided import undecided

_ENDS = (0.025, 0.975)
_MOST_FIGURES = 20_000_000  # replicates * scenarios * quantities
_LEAST_USABLE = 0.5  # the share of the replicates that must have an answer
_ANNOUNCE_EVERY = 50
_ROUNDING = 1e-13  # evidence whose log-probability is nearer 0 is certain


class Estimates(NamedTuple):
    """Some figures with their intervals. NaN stands for what is not defined."""

    values: Floats  # [group, quantity]
    ends: Floats | None  # [group, quantity, low and high]; None if the model has no replicates


class Side(NamedTuple):
    """The answer to the query itself, or to the one that --versus makes of it."""

    log_evidence: Floats  # [group]: -inf if it is impossible
    estimates: Estimates
    covariance: Floats  # [group, numeric target, numeric target]
    undecided: Bools  # [group]: the data does not decide its answer, so it has no figures


class Contrast(NamedTuple):
    """The query against the one of --versus."""

    side: Side
    difference: Estimates
    ratio: Estimates


class Explanation(NamedTuple):
    """The answer without each finding, from the one that moves it most. Each is a group of `without`."""

    left_out: list[LeftOut]
    without: Estimates
    moves: Floats  # [finding, quantity]: see `explanation.moves`
    undecided: Bools  # [finding]: the data does not decide the answer without it. Those come last.


@dataclass(frozen=True)
class QueryFindings:
    """All that a query finds."""

    model: Model
    question: Question
    side: Side
    versus: Contrast | None
    most_probable: JointCell | None
    rank: list[Ranked] | None
    explanation: Explanation | None
    notices: list[Notice]

    def quantities(self) -> Iterator[dict[str, str | None]]:
        """What each quantity is of: the states of one or more targets, or with the state None, a target's mean."""
        question = self.question
        if question.job.joint:
            for states in self.model.combinations(question.discrete):
                yield dict(zip(question.discrete, states))
            return
        for name in question.targets:
            for state in self.model.variables[name].states or (None,):
                yield {name: state}


def findings_of(asked: Asked, job: QueryJob) -> QueryFindings:
    """Answer a query. What the data does not decide is NaN."""
    model = asked.model
    question = question_of(model, job)
    solver = Solver.of(model, question)
    solution = solver.solve()
    _require_possible(question, solution.log_evidence)
    likeliest = solver.most_probable() if job.most_probable else None
    ranking = rank(solver) if job.rank else None
    values, samples, blank, notices = _vetted(asked, solver, solution)

    def side(scenarios: slice) -> Side:
        estimates = _with_intervals(values[scenarios], None if samples is None else samples[:, scenarios])
        covariances = _covariances(solver, solution, blank, scenarios)
        logs = [own + question.log_scale for own in solution.log_evidence[scenarios].tolist()]
        log_evidence = np.array([own if abs(own) > _ROUNDING else 0.0 for own in logs])
        return Side(log_evidence, estimates, covariances, blank[scenarios])

    groups = len(question.groups)
    answer = side(slice(groups))
    versus = _comparison(side(slice(groups, None)), values, samples) if job.versus else None
    explanation = None
    if job.explain and not blank.any():
        explanation, more = _explanation(asked, solver, answer)
        notices = list(dict.fromkeys([*notices, *more]))
    if job.do:
        notices += _undirected_edges(model, question, explanation.left_out if explanation else [])
    return QueryFindings(model, question, answer, versus, likeliest, ranking, explanation, notices)


def _vetted(asked: Asked, solver: Solver, solution: Solution) -> tuple[Floats, Floats | None, Bools, list[Notice]]:
    """The quantities, those of each replicate, the scenarios that are undecided and so NaN, and the warnings."""
    model, question, values = asked.model, solver.question, solution.quantities
    blank, notices = undecided(asked, solver, solution)
    if notices:
        values = np.where(blank[:, None], np.nan, values)
    samples = None
    if model.replicates is not None:
        samples = _replicated(solver, model.replicates, values.size)
        samples[:, :, _unidentified_quantities(model, question)] = np.nan
        notices += _doubts_of_intervals(model, question)
    return values, samples, blank, notices


def _explanation(asked: Asked, solver: Solver, answer: Side) -> tuple[Explanation, list[Notice]]:
    (own,) = answer.estimates.values
    again = replace(solver, question=without_each(asked.model, solver.question, len(own)))
    if not again.question.left_out:
        nothing = np.zeros((0, len(own)))
        return Explanation([], Estimates(nothing, None), nothing, np.zeros(0, bool)), []
    values, samples, blank, notices = _vetted(asked, again, again.solve())
    sizes = moves(own, values, answer.covariance[0])
    order = np.lexsort((-sizes.max(axis=1), blank))
    left_out = [finding(asked.model, solver.question, again.question.left_out[at]) for at in order]
    without = _with_intervals(values[order], None if samples is None else samples[:, order])
    return Explanation(left_out, without, sizes[order], blank[order]), notices


def _require_possible(question: Question, log_evidence: Floats) -> None:
    """Some groups of --by may be impossible, but not all."""
    job, groups = question.job, len(question.groups)
    logs = log_evidence.tolist()
    for first, changes in zip(range(0, len(logs), groups), ({}, job.versus)):
        if max(logs[first : first + groups]) == -np.inf:
            stated = [f"{name}={value}" for name, value in {**job.given, **job.do, **changes}.items()]
            evidence = listing([*stated, *(f"with the likelihood of {name}" for name in job.likelihood)])
            raise BnemError(f"The evidence {evidence} is impossible under this model, so there is no posterior.")


def _covariances(solver: Solver, solution: Solution, blank: Bools, scenarios: slice) -> Floats:
    names = solver.question.continuous
    covariances = np.empty((len(solver.question.groups), len(names), len(names)))
    if names:
        for group, scenario in enumerate(range(len(blank))[scenarios]):
            answered = solution.log_evidence[scenario] > -np.inf and not blank[scenario]
            covariances[group] = solver.posterior.covariance(solver.scenario(scenario), names) if answered else np.nan
    return covariances


def _comparison(other: Side, values: Floats, samples: Floats | None) -> Contrast:
    """The first half of the scenarios against the second."""
    first, second = np.split(values, 2)
    differences = ratios = None
    if samples is not None:
        firsts, seconds = np.split(samples, 2, axis=1)
        differences = firsts - seconds
        ratios = _ratio(firsts, seconds)
    quotient = _with_intervals(_ratio(first, second), ratios)
    if quotient.ends is not None and other.estimates.ends is not None:
        low, high = np.moveaxis(other.estimates.ends, -1, 0)
        quotient.ends[(low < 0) & (high > 0)] = np.nan  # the ratio to a mean that may be 0 has no bounds
    return Contrast(other, _with_intervals(first - second, differences), quotient)


def _replicated(solver: Solver, replicates: Floats, size: int) -> Floats:
    """[replicate, scenario, quantity]. `size` is the number of figures in one answer."""
    if len(replicates) * size > _MOST_FIGURES:
        raise BnemError(
            f"Intervals for {size:,} figures from {len(replicates):,} replicates would take more than "
            f"{_MOST_FIGURES:,} numbers. Name fewer variables with --target, or fewer with --by."
        )
    answers = []
    for index, parameters in enumerate(replicates):
        if index % _ANNOUNCE_EVERY == 0:
            announce("intervals", f"replicate {index + 1:,} of {len(replicates):,}")
        answers.append(solver.with_parameters(parameters.astype(float)).solve().quantities)
    return np.array(answers)


def _with_intervals(values: Floats, samples: Floats | None) -> Estimates:
    """`samples` has one more axis in front, for the replicates.

    Each interval is widened to hold its estimate, since one of 0 or 1 lies just outside all its replicates.
    """
    if samples is None:
        return Estimates(values, None)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of figures that no replicate has
        # Of B values, those of rank 0.025 (B + 1) and 0.975 (B + 1) hold a further one with probability 0.95.
        low, high = np.nanquantile(samples, _ENDS, axis=0, method="weibull")
    ends = np.stack([np.minimum(low, values), np.maximum(high, values)], axis=-1)
    ends[np.isnan(samples).mean(axis=0) > 1 - _LEAST_USABLE] = np.nan
    return Estimates(values, ends)


def _ratio(first: Floats, second: Floats) -> Floats:
    """NaN where the second is 0, or so small that the ratio overflows."""
    with np.errstate(all="ignore"):
        ratios = first / second
    return np.where(np.isfinite(ratios), ratios, np.nan)


def _unidentified_quantities(model: Model, question: Question) -> Bools:
    """[quantity]: whether it needs parameters that the data does not determine. Replicates do not vary in those."""
    arbitrary = model.unidentified_variables()

    def rests_on_them(names: list[str]) -> bool:
        return bool(arbitrary and arbitrary & reach(model, question, names).distributions)

    if question.job.joint:
        return np.full(model.cells(question.discrete), rests_on_them(question.discrete))
    sizes = [size or 1 for size in model.shape(question.targets)]
    return np.repeat(np.array([rests_on_them([name]) for name in question.targets], bool), sizes)


def _doubts_of_intervals(model: Model, question: Question) -> Iterator[Notice]:
    if has_learned_edges(model.fit):
        yield learned_edges("the intervals")
    arbitrary = model.unidentified_variables() & reach(model, question, question.targets).distributions
    if names := [name for name in model.variables if name in arbitrary]:
        message = f"the answer uses the numbers of {listing(names)}, and others fit the data just as well."
        yield Notice("unidentified", message, names[0], advice="What rests on them has no interval.")


def _undirected_edges(model: Model, question: Question, left_out: list[LeftOut]) -> Iterator[Notice]:
    advice = "Settle the direction with --tier or --forbid in `bnem learn`, or write the edge in its --model."
    undirected = set(undirected_edges(model.fit, model.edges()))
    if not undirected:
        return
    questions = [question, *(without_one(question, name) for name, _ in left_out)]
    for parent, child in dict.fromkeys(edge for own in questions for edge in deciding_edges(model, own, undirected)):
        message = f"the answer turns on the edge {parent} -> {child}, and the data fits as well with it reversed."
        yield Notice("undirected-edge", message, child, advice=advice, stops=True)
