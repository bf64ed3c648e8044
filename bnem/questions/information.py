"""--rank: how much each variable would tell about the target, as mutual information in nats."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import FIRST_SUBSET, Block
from bnem.errors import BnemError, listing
from bnem.inference.posterior import continuous_cells, subset_weights
from bnem.model.base import Model
from bnem.questions.solver import Solver

_MOST_TARGET_CELLS = 1000
_ROUNDING = 1e-14  # nats; less than this is no information
# A continuous variable is put on a grid, which is made finer and wider until the result stands still.
_FIRST_POINTS = 32
_FIRST_REACH = 6.0  # standard deviations each way
_WIDENING = 1.2  # each time that the points double
_MOST_GRID_CELLS = 300_000
_SETTLED = 1e-5  # in the information, and in the probability that the grid holds


class Ranked(TypedDict):
    """A variable, and its mutual information with the targets."""

    variable: str
    information: float


def rank(solver: Solver) -> list[Ranked]:
    """Every variable that is neither known nor a target, the most informative first."""
    question = solver.question
    candidates = [name for name in question.open_variables(solver.posterior.model) if name not in question.targets]
    if not candidates:
        raise BnemError("--rank has nothing to rank, since every variable is given or is a target.")
    if all(variable.continuous and not variable.log for variable in solver.posterior.model.variables.values()):
        information = _of_gaussians(solver, candidates)
    elif question.continuous and len(question.targets) > 1:
        raise BnemError(
            f"--rank takes the number {question.continuous[0]} only as its one --target. Ask for each in turn."
        )
    else:
        on_grid = [
            name for name in candidates if question.continuous or solver.posterior.model.variables[name].continuous
        ]
        information = _of_states(solver, [name for name in candidates if name not in on_grid])
        information |= {name: _on_a_grid(solver, name) for name in on_grid}
    found = [
        Ranked(variable=name, information=information[name] if information[name] > _ROUNDING else 0.0)
        for name in candidates
    ]
    return sorted(found, key=lambda entry: -entry["information"])


def mutual_information(joint: Floats) -> float:
    """Between the rows and the columns of a table that sums to 1: Σ p(x, t) log p(x, t) / (p(x) p(t))."""
    rows, columns = np.nonzero(joint > 0)
    cells = joint[rows, columns]
    return float(cells @ (np.log(cells) - np.log(joint.sum(axis=1)[rows]) - np.log(joint.sum(axis=0)[columns])))


def _of_states(solver: Solver, candidates: Sequence[str]) -> dict[str, float]:
    """One case for each joint state t of the targets gives P(x | t) for all the candidates at once."""
    if not candidates:
        return {}
    model, evidence, targets = solver.posterior.model, solver.question.evidence, solver.question.targets
    prior = _target_table(solver)
    cells = np.flatnonzero(prior > 0)
    block = evidence.block.select(np.zeros(len(cells), int))
    block.values[[model.position[name] for name in targets]] = np.unravel_index(cells, model.shape(targets))
    given_targets = solver.posterior.marginals(evidence.with_block(block), candidates)
    return {name: mutual_information(table * prior[cells]) for name, table in given_targets.items()}


def _target_table(solver: Solver) -> Floats:
    targets = solver.question.targets
    if solver.posterior.model.cells(targets) > _MOST_TARGET_CELLS:
        raise BnemError(
            f"--rank takes targets with at most {_MOST_TARGET_CELLS:,} joint states, and {listing(targets)} have more."
        )
    return solver.posterior.joint(solver.question.evidence, targets)


def _of_gaussians(solver: Solver, candidates: Sequence[str]) -> dict[str, float]:
    """−½ log(1 − R²), where R² is the share of a candidate's variance that the targets explain."""
    targets = [name for name in solver.question.targets if name not in solver.question.known]
    covariance = solver.posterior.covariance(solver.question.evidence, [*targets, *candidates])
    deviations = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(deviations, deviations)
    among_targets = correlation[: len(targets), : len(targets)]
    between = correlation[: len(targets), len(targets) :]
    explained = np.einsum("tc,tc->c", between, np.linalg.lstsq(among_targets, between)[0])
    return dict(zip(candidates, (-np.log1p(-np.minimum(explained, 1 - np.finfo(float).eps)) / 2).tolist()))


def _on_a_grid(solver: Solver, candidate: str) -> float:
    """The information between a candidate and the targets, where one of them or both are continuous."""
    network, question = solver.posterior.model, solver.question
    names = [candidate, *(name for name in question.targets if name not in question.known)]
    points = _FIRST_POINTS
    reach = _FIRST_REACH
    last = math.inf
    while True:
        shape = [points if network.variables[name].continuous else network.cells([name]) for name in names]
        if math.prod(shape) > _MOST_GRID_CELLS:
            raise BnemError(
                f"--rank cannot work out what {candidate} tells about {listing(question.targets)}: its integral "
                f"does not settle on {_MOST_GRID_CELLS:,} points. Give {candidate} a value with --given, or `bins`."
            )
        block, log_sizes = _grid(solver, network, names, shape, reach)
        grid = replace(question.evidence, block=block, plans=None)  # its plans are too large to keep
        logs = solver.posterior.log_evidence(grid) - solver.log_evidence()[0]
        joint = np.exp(logs + log_sizes).reshape(shape[0], -1)
        if abs(joint.sum() - 1) < _SETTLED:
            information = mutual_information(joint / joint.sum())
            if abs(information - last) < _SETTLED:
                return information
            last = information
        points *= 2
        reach *= _WIDENING


def _grid(
    solver: Solver, network: Model, names: Sequence[str], shape: Sequence[int], reach: float
) -> tuple[Block, Floats]:
    """The evidence with each combination of the variables' states or points, and the log of the volume of each."""
    evidence = solver.question.evidence
    block = evidence.block.select(np.zeros(math.prod(shape), int))
    log_sizes = np.zeros(block.size)
    for name, size, at in zip(names, shape, np.unravel_index(np.arange(block.size), shape)):
        position = network.position[name]
        if not network.variables[name].continuous:
            block.values[position] = at
            code = evidence.block.values[position, 0]
            if code <= FIRST_SUBSET:  # partly known, so its states keep their weights
                with np.errstate(divide="ignore"):
                    log_sizes += np.log(subset_weights(evidence.subsets[FIRST_SUBSET - code], size))[at]
            continue
        (mean,), (variance,) = solver.posterior.moments(evidence, [name])[name]
        if network.variables[name].log:  # the grid is over the logarithm, whose moments are taken as a lognormal's
            variance = math.log1p(variance / mean**2)
            mean = math.log(mean) - variance / 2
        points, step = np.linspace(-reach, reach, size, retstep=True)
        values = mean + math.sqrt(variance) * points[at]
        log_sizes += math.log(math.sqrt(variance) * step)
        if network.variables[name].log:
            log_sizes += values
            values = np.exp(values)
        block.values[position] = 0
        continuous_cells(network, block)[name][:] = values
    return block, log_sizes
