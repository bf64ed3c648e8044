"""bnem impute."""

import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem.cases.amended import Amended, Fill, NewCells, RowStream
from bnem.cases.block import ASKED, BLANK, place_of
from bnem.errors import BnemError
from bnem.inference.gaussian import LinearSystem, conditional
from bnem.inference.posterior import Evidence, Posterior
from bnem.learning.options import require_range
from bnem.model.base import Model
from bnem.model.gaussian import GaussianNetwork
from bnem.runtime.arrays import Bools, Floats
from bnem.tasks.rowwise import OutputColumns, RowReader, Slice, state_cells

MAX_DRAWS = 100_000


class Completion(NamedTuple):
    cells: Sequence[NewCells]  # by variable, for each case and draw
    unknown: Bools  # [variable, case]
    uncertainty: Floats  # [column that --probabilities adds, case]


class DiscreteCompleter:
    def __init__(self, model: Model, memory: int) -> None:
        self.variables, self.posterior = list(model.variables.values()), Posterior.of(model, memory)
        self.uncertainty_names = [f"P({v.name}={state})" for v in self.variables for state in v.states]

    def noise(self, random: np.random.Generator, count: int) -> Floats:
        return random.random((count, len(self.variables))).T

    def complete(self, evidence: Evidence, noise: Floats | None, uncertainty: bool = False) -> Completion:
        posterior, block = self.posterior, evidence.block
        states, log_p = posterior.most_probable(evidence) if noise is None else posterior.draws(evidence, noise)
        for case in np.flatnonzero(log_p == -np.inf)[:1]:
            raise BnemError(
                f"{place_of(block.origins[case], evidence.sources)}: this row is impossible under the model, "
                "so it has no posterior. Fit the model with --alpha 1, or find such rows with `bnem score --per-row`."
            )
        marginals: Floats = np.zeros((0, block.size))
        if uncertainty:
            asked = block._replace(values=np.where(block.values == BLANK, np.int16(ASKED), block.values))
            marginals, _ = posterior.marginals(evidence._replace(block=asked))
        return Completion(list(map(state_cells, self.variables, states)), block.values < 0, marginals)


class GaussianCompleter:
    def __init__(self, model: GaussianNetwork) -> None:
        model.require_parameters()
        self.system = LinearSystem.of(model).require_finite()
        self.uncertainty_names = [f"SD({name})" for name in model.variables]

    def noise(self, random: np.random.Generator, count: int) -> Floats:
        return random.standard_normal((count, len(self.system.variances))).T

    def complete(self, evidence: Evidence, noise: Floats | None, uncertainty: bool = False) -> Completion:
        found = conditional(self.system, evidence.block, evidence.sources, noise)
        return Completion(list(found.values), evidence.block.blank, found.deviations)


def completer_for(model: Model, memory: int) -> DiscreteCompleter | GaussianCompleter:
    return GaussianCompleter(model) if isinstance(model, GaussianNetwork) else DiscreteCompleter(model, memory)


def impute(reader: RowReader, probabilities: bool, draws: int | None, seed: int) -> RowStream:
    require_range("seed", seed, numbers.Integral, 0)
    if draws is not None:
        require_range("draws", draws, numbers.Integral, 1, MAX_DRAWS)
    model, repeats, random = reader.model, draws or 1, np.random.default_rng(seed)
    completer, columns = completer_for(model, reader.resources.memory), OutputColumns(reader)
    own = dict(columns.of_variable)
    places = [
        own[name] if name in own else columns.add(name if v.header in columns.names else v.header)
        for name, v in model.variables.items()
    ]
    added = [columns.add(name) for name in completer.uncertainty_names] if probabilities else []
    draw_at = columns.add("draw") if draws else None

    def amend(job: tuple[Slice, Floats | None]) -> Amended:
        part, noise = job
        cells, unknown, uncertainty = completer.complete(part.evidence, noise, probabilities)
        fills = {
            at: Fill(new, np.repeat(where, repeats) if name in own else None)
            for name, at, new, where in zip(model.variables, places, cells, unknown)
        }
        fills |= {at: Fill(np.repeat(values, repeats)) for at, values in zip(added, uncertainty)}
        if draw_at is not None:
            fills[draw_at] = Fill(np.tile(np.arange(1, repeats + 1), part.evidence.block.size))
        return columns.amended(part, fills, repeats)

    # Random numbers are drawn here, in the order of the rows, so that threads cannot change them.
    slices = reader.slices(True, len(columns.names) * repeats * (4 if probabilities else 1))
    jobs = ((part, completer.noise(random, part.evidence.block.size * draws) if draws else None) for part in slices)
    return RowStream(columns.names, reader.map(amend, jobs))
