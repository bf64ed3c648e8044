"""Reasons to doubt a fitted network."""

import math
from collections.abc import Collection, Iterator, Sequence

from bnem.arrays import Floats
from bnem.errors import DegenerateFit, Notice, counted, listing, quoted
from bnem.families.table import TableParameters
from bnem.inference.structure import Structure
from bnem.learning.bayesian.labels import twin_states
from bnem.learning.bayesian.problem import NetworkProblem
from bnem.learning.outcome import too_many_parameters
from bnem.model.network import BayesianNetwork

_NO_DATA = 0.01  # cases
_SAME_FIT = 1e-3  # in the objective
_IDENTICAL = 1e-3  # in probability


def rows_without_data(network: BayesianNetwork, tables: TableParameters, counts: Floats) -> Iterator[Notice]:
    """Warnings of rows that had something to learn, and neither cases nor a prior to learn it from."""
    no_cases = tables.rows.sums(tables.pooled(counts) + tables.pooled(tables.past_counts())) < _NO_DATA
    no_prior = tables.rows.sums(tables.prior) == 0
    has_a_choice = tables.rows.sums(tables.free) > 1
    empty_cells = no_cases & no_prior & has_a_choice
    for name in tables.names:
        variable = network.variables[name]
        empty = empty_cells[tables.spans[name]][:: len(variable.states)]
        if empty.any():
            example = f", such as {network.row_label(name, int(empty.argmax()))}" if variable.parents else ""
            message = f"{name} has no data for {empty.sum():,} of its {counted(len(empty), 'row')}{example}."
            yield Notice("no-data", message, name, advice="Such rows are not estimates. Smooth them with --alpha 1.")


def unidentified(network: BayesianNetwork, names: Collection[str], hidden: Collection[str]) -> Iterator[Notice]:
    """A warning for each of the named variables, whose numbers others could replace."""
    for name in names:
        causes = [member for member in network.scope(name) if member in hidden]
        if not causes:
            message = f"other numbers for {name} fit just as well, because of what is blank."
            advice = "Observe the variables together in some cases, remove an edge, or fix some numbers."
        else:
            message = f"with {listing(causes)} hidden, other numbers for {name} fit just as well."
            advice = "Use fewer latent states, observe more, or fix some numbers."
            if any(network.variables[cause].numeric for cause in causes):
                advice = (
                    "A latent number needs three indicators, and a scale: `intercept: 0, variance: 1, fixed: true`."
                )
        yield Notice("unidentified", message, name, advice=advice)


def more_parameters_than_cells(network: BayesianNetwork, parameters: int, hidden: list[str]) -> list[Notice]:
    """The check for a model that is too large for any other."""
    observed = [name for name in network.variables if name not in hidden]
    if len(network.numeric) == len(network.variables):
        means_and_covariances = len(observed) * (len(observed) + 3) // 2
        return too_many_parameters(hidden, parameters, means_and_covariances)
    if network.numeric:
        return []
    return too_many_parameters(hidden, parameters, math.prod(network.shape(observed)) - 1)


def identical_states(
    network: BayesianNetwork, structure: Structure, factors: Floats, tables: TableParameters, hidden: list[str]
) -> Iterator[Notice]:
    for name in hidden:
        if tables.near([name]).any() and (twins := twin_states(network, structure, factors, name, _IDENTICAL)):
            first, second = (quoted(network.variables[name].states[state]) for state in twins)
            message = f"the states {first} and {second} of {name} came out identical, so they are not identified."
            yield Notice("unidentified", message, name, advice="Use fewer states, or more --restarts.")


def confirmed_suspicions(problem: NetworkProblem, point: Floats, counts: Floats, objective: float) -> Iterator[Notice]:
    """Warnings of numbers that are heading for an edge, each checked by a pass at a point further out."""
    for probe, notice in problem.parameters.suspicions(point, counts):
        if problem.e_step(probe).objective > objective - _SAME_FIT:
            yield notice


def abandoned_starts(failures: Sequence[DegenerateFit], finished: int) -> Iterator[Notice]:
    if failures:
        name = failures[0].variable
        message = (
            f"{len(failures):,} of {len(failures) + finished:,} starts were given up, because a class shrank onto a "
            f"few values of {name}. The result is the best of the others."
        )
        advice = "Fewer classes, or `shared: [variance]`, would be safer."
        yield Notice("zero-variance", message, name, advice=advice)
