"""Reasons to doubt a fitted network."""

import math
from collections.abc import Iterator

import numpy as np

from bnem.errors import counted, quoted
from bnem.inference.structure import Structure
from bnem.learning.bayesian.labels import twin_states
from bnem.learning.bayesian.parameters import Parameters
from bnem.learning.outcome import too_many_parameters
from bnem.model.bayesian import BayesianNetwork
from bnem.model.record import Notice
from bnem.runtime.arrays import Floats

_NO_DATA = 0.01
_IDENTICAL = 1e-3


def rows_without_data(network: BayesianNetwork, parameters: Parameters, counts: Floats) -> Iterator[Notice]:
    empty = (parameters.row_sums(parameters.pooled(counts)) < _NO_DATA) & (parameters.row_sums(parameters.prior) == 0)
    empty &= parameters.row_sums(parameters.free) > 1
    for name, variable in network.variables.items():
        rows = empty[parameters.spans[name]][:: len(variable.states)]
        if rows.any():
            example = f", such as {network.row_label(name, int(rows.argmax()))}" if variable.parents else ""
            message = f"{name} has no data for {rows.sum():,} of its {counted(len(rows), 'row')}{example}."
            yield Notice("no-data", message, name, advice="Such rows are not estimates. Smooth them with --alpha 1.")


def unidentified(
    network: BayesianNetwork, structure: Structure, tables: Floats, parameters: Parameters, hidden: list[str]
) -> list[Notice]:
    joint_cells = math.prod(network.shape(name for name in network.variables if name not in hidden))
    if notices := too_many_parameters(hidden, parameters.count, joint_cells - 1):
        return notices
    for name in hidden:
        learned = any(parameters.learned[parameters.spans[member]].any() for member in (name, *network.children[name]))
        if learned and (twins := twin_states(network, structure, tables, name, _IDENTICAL)):
            first, second = (quoted(network.variables[name].states[state]) for state in twins)
            message = f"the states {first} and {second} of {name} came out identical, so they are not identified."
            notices.append(Notice("unidentified", message, name, advice="Use fewer states, or more --restarts."))
    return notices


def has_expert_rows(network: BayesianNetwork, parameters: Parameters, name: str) -> bool:
    """Whether anything in the variable's table, or a child's, tells its states apart."""
    for member in (name, *network.children[name]):
        span = parameters.spans[member]
        if not parameters.free[span].all() or np.ptp(parameters.pseudo_counts[span]) > 0:
            return True
    return False
