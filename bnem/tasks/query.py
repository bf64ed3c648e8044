"""The job of query: the posterior of some variables, given others."""

from collections.abc import Iterator

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.errors import BnemError, Notice, listing
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options.query import QueryJob
from bnem.questions.answer import Answer, answer_of
from bnem.questions.bearing import deciding_edges, reach, undirected_edges
from bnem.questions.empty_rows import rests_on_no_data
from bnem.questions.explanation import JointCell, most_probable
from bnem.questions.findings import Contrast, QueryFindings, Side
from bnem.questions.information import rank
from bnem.questions.intervals import ratio, replicated, with_intervals
from bnem.questions.question import Question, question_of
from bnem.questions.solvers import Solver, StateSolver, solver_for

__all__ = ["Answer", "JointCell", "findings_of", "query"]


def query(model: Model, job: QueryJob) -> Answer:
    """The answer's keys, without its warnings."""
    return answer_of(findings_of(model, job))


def findings_of(model: Model, job: QueryJob) -> QueryFindings:
    model.require_parameters()
    if model.sequence is not None:
        from bnem.tasks.sequences.query import unrolled_for

        model = unrolled_for(model, job)
    question = question_of(model, job)
    solver = solver_for(model, question)
    log_evidence = solver.log_evidence()
    _require_possible(question, log_evidence)
    values = solver.quantities()
    explanation = most_probable(solver) if job.most_probable else None
    ranking = rank(solver) if job.rank else None

    samples = None
    if model.replicates is not None:
        samples = replicated(solver, model.replicates, values.size)
        samples[:, :, _unidentified_quantities(model, question)] = np.nan

    def side(scenarios: slice) -> Side:
        estimates = with_intervals(values[scenarios], None if samples is None else samples[:, scenarios])
        return Side(log_evidence[scenarios], estimates, _covariances(solver, question, log_evidence, scenarios))

    groups = len(question.groups)
    versus = _comparison(side(slice(groups, None)), values, samples) if job.versus else None
    notices = [*_unidentified(model, question), *_no_data(model, solver), *_undirected_edges(model, question)]
    return QueryFindings(model, question, side(slice(groups)), versus, explanation, ranking, notices)


def _require_possible(question: Question, log_evidence: Floats) -> None:
    """Some groups of --by may be impossible, but not all."""
    job = question.job
    stated = {**job.given, **job.do}
    for values, logs in zip((stated, {**stated, **job.versus}), log_evidence.reshape(-1, len(question.groups))):
        if (logs == -np.inf).all():
            evidence = listing(f"{name}={value}" for name, value in values.items())
            raise BnemError(f"The evidence {evidence} is impossible under this model, so there is no posterior.")


def _covariances(solver: Solver, question: Question, log_evidence: Floats, scenarios: slice) -> Floats:
    names = question.numeric
    covariances = np.full((len(question.groups), len(names), len(names)), np.nan)
    for group, scenario in enumerate(range(len(log_evidence))[scenarios]):
        if names and log_evidence[scenario] > -np.inf:
            covariances[group] = solver.covariance(scenario, names)
    return covariances


def _comparison(other: Side, values: Floats, samples: Floats | None) -> Contrast:
    """The first half of the scenarios against the second."""
    first, second = np.split(values, 2)
    differences = ratios = None
    if samples is not None:
        firsts, seconds = np.split(samples, 2, axis=1)
        differences = firsts - seconds
        ratios = ratio(firsts, seconds)
    quotient = with_intervals(ratio(first, second), ratios)
    if quotient.ends is not None and other.estimates.ends is not None:
        low, high = np.moveaxis(other.estimates.ends, -1, 0)
        quotient.ends[(low < 0) & (high > 0)] = np.nan  # the ratio to a mean that may be 0 has no bounds
    return Contrast(other, with_intervals(first - second, differences), quotient)


def _unidentified_quantities(model: Model, question: Question) -> Bools:
    """[quantity]: whether it needs numbers that the data does not determine. Replicates do not vary in those."""
    arbitrary = model.unidentified_variables()

    def rests_on_them(names: list[str]) -> bool:
        return bool(arbitrary and arbitrary & reach(model, question, names).distributions)

    if question.job.joint:
        return np.full(model.cells(question.discrete), rests_on_them(question.discrete))
    sizes = [size or 1 for size in model.shape(question.targets)]
    return np.repeat(np.array([rests_on_them([name]) for name in question.targets], bool), sizes)


def _unidentified(model: Model, question: Question) -> Iterator[Notice]:
    if model.replicates is None:
        return
    arbitrary = model.unidentified_variables() & reach(model, question, question.targets).distributions
    if names := [name for name in model.variables if name in arbitrary]:
        message = f"the answer uses the numbers of {listing(names)}, and others fit the data just as well."
        yield Notice("unidentified", message, names[0], advice="What rests on them has no interval.")


def _no_data(model: Model, solver: StateSolver) -> Iterator[Notice]:
    if not isinstance(model, BayesianNetwork):
        return
    question = solver.question

    def figures_under(numbers: Floats) -> Floats:
        other = solver.with_numbers(numbers)
        figures = other.quantities().ravel().tolist()
        if question.job.most_probable:
            figures.append(most_probable(other)["p"])
        if question.job.rank:
            figures += [entry["information"] for entry in rank(other)]
        return np.array(figures)

    needed = reach(model, question, question.summed_over(model)).distributions
    yield from rests_on_no_data(model, needed, figures_under)


def _undirected_edges(model: Model, question: Question) -> Iterator[Notice]:
    if not question.job.do:
        return
    advice = "Settle the direction with --tier or --forbid in `bnem learn`, or write the edge in its --model."
    undirected = undirected_edges(model)
    for parent, child in deciding_edges(model, question, undirected):
        message = f"the answer turns on the edge {parent} -> {child}, and the data fits as well with it reversed."
        yield Notice("undirected-edge", message, child, advice=advice)
