"""Filling in the hidden values of whole sequences."""

from collections.abc import Sequence

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import place_of
from bnem.data.writing import NewCells
from bnem.inference.sequence.methods import SequencePosterior
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import Cells
from bnem.tasks.completion import ImpossibleCase, state_cells


def require_possible_steps(posterior: SequencePosterior) -> None:
    if (posterior.log_likelihoods() == -np.inf).any():
        impossible = posterior.log_shares() == -np.inf
        raise ImpossibleCase(
            "this row is impossible under the model, given the steps before it, so its sequence has no posterior. "
            "Fit the model with --alpha 1, or find such rows with `bnem score --per-row`.",
            place_of(posterior.block.origins[impossible].min(), posterior.sources),
        )


def uncertainty(posterior: SequencePosterior) -> Floats:
    """[column that --probabilities adds, step]"""
    marginals = posterior.marginals()
    _, deviations = posterior.means_and_deviations()
    found = marginals | deviations
    return np.vstack([found[own.name] for own in posterior.template.declared if not own.covariate])


def as_new_cells(template: BayesianNetwork, draws: Sequence[Cells]) -> list[NewCells]:
    """By declared variable: its cells, for each step and draw."""
    columns: list[NewCells] = []
    for variable in template.declared:
        values = np.stack([cells[variable.name] for cells in draws], axis=1).ravel()
        columns.append(values if variable.numeric else state_cells(variable, values))
    return columns
