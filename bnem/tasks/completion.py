"""Filling in the hidden values of cases, which impute and sample share."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import ASKED, BLANK, place_of
from bnem.data.text import TextColumn, numeral
from bnem.data.writing import NewCells
from bnem.errors import BnemError
from bnem.inference.posterior import Evidence, Posterior
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable


class ImpossibleCase(BnemError):
    """A case has probability 0, so there is no posterior to fill it from."""


class Completion(NamedTuple):
    cells: Sequence[NewCells]  # by variable, for each case and draw
    hidden: Bools  # [variable, case]: what was filled in
    uncertainty: Floats  # [column that --probabilities adds, case]


class Completer(Protocol):
    def noise(self, random: np.random.Generator, count: int) -> Floats:
        """[variable, draw]: the random numbers for some draws."""

    def complete(self, evidence: Evidence, noise: Floats | None, uncertainty: bool = False) -> Completion:
        """With noise, draws from each case's posterior. Without, its most probable values."""


def completer_for(model: Model, memory: int, predicted: Sequence[str] = ()) -> Completer:
    """`predicted` is as in `most_probable_states`."""
    positions = [model.position[name] for name in predicted]
    if isinstance(model, BayesianNetwork) and not model.only_tables:
        from bnem.tasks.mixed_completion import MixedCompleter

        return MixedCompleter(model, memory, positions)
    return DiscreteCompleter(model, memory, positions)


class DiscreteCompleter:
    def __init__(self, model: Model, memory: int, predicted: Sequence[int]) -> None:
        self.predicted = predicted
        self.variables = list(model.variables.values())
        self.posterior = Posterior.of(model, memory)

    def noise(self, random: np.random.Generator, count: int) -> Floats:
        return random.random((count, len(self.variables))).T

    def complete(self, evidence: Evidence, noise: Floats | None, uncertainty: bool = False) -> Completion:
        block = evidence.block
        if noise is None:
            codes, log_p = most_probable_states(self.posterior, evidence, self.predicted)
        else:
            codes, log_p = self.posterior.draws(evidence, noise)
        require_possible(log_p, evidence)
        marginals: Floats = np.zeros((0, block.size))
        if uncertainty:
            asked = block._replace(values=np.where(block.values == BLANK, np.int16(ASKED), block.values))
            marginals, _ = self.posterior.marginals(evidence._replace(block=asked))
        cells = [state_cells(variable, own_codes) for variable, own_codes in zip(self.variables, codes)]
        return Completion(cells, block.values < 0, marginals)


class RotatingCompleter:
    """Makes each draw with the next of several completers. The uncertainty columns are those of the fitted model."""

    def __init__(self, fitted: Completer, completers: Sequence[Completer]) -> None:
        self.fitted = fitted
        self.completers = completers

    def noise(self, random: np.random.Generator, count: int) -> Floats:
        return self.fitted.noise(random, count)

    def complete(self, evidence: Evidence, noise: Floats | None, uncertainty: bool = False) -> Completion:
        assert noise is not None
        by_draw = noise.reshape(len(noise), evidence.block.size, -1)  # [variable, case, draw]
        parts = []
        for turn, completer in enumerate(self.completers):
            own = by_draw[:, :, turn :: len(self.completers)]
            parts.append(completer.complete(evidence, own.reshape(len(noise), -1)))
        cells = [_interleaved(of_variable, evidence.block.size) for of_variable in zip(*(part.cells for part in parts))]
        columns = parts[0].uncertainty
        if uncertainty:
            columns = self.fitted.complete(evidence, by_draw[:, :, 0], uncertainty).uncertainty
        return Completion(cells, parts[0].hidden, columns)


def _interleaved(parts: Sequence[NewCells], cases: int) -> NewCells:
    """One variable's cells in order of case and draw, from the parts that took turns."""
    arrays = [part.which if isinstance(part, TextColumn) else part for part in parts]
    merged = np.empty((cases, sum(map(len, arrays)) // cases), arrays[0].dtype)
    for turn, array in enumerate(arrays):
        merged[:, turn :: len(arrays)] = array.reshape(cases, -1)
    if isinstance(parts[0], TextColumn):
        return TextColumn(parts[0].texts, merged.ravel())
    return merged.ravel()


def most_probable_states(posterior: Posterior, evidence: Evidence, predicted: Sequence[int]) -> tuple[Ints, Floats]:
    """Like `Posterior.most_probable`, but each `predicted` variable first gets its own most probable state.

    Where those states cannot occur together, each is chosen given the ones before it.
    """
    if not predicted:
        return posterior.most_probable(evidence)
    codes, log_p = posterior.most_probable(_with_own_modes(posterior, evidence, predicted))
    clash = log_p == -np.inf
    if clash.any() and len(predicted) > 1:
        in_turn = evidence._replace(block=evidence.block.select(clash))
        for variable in predicted:
            in_turn = _with_own_modes(posterior, in_turn, [variable])
        codes[:, clash], log_p[clash] = posterior.most_probable(in_turn)
    return codes, log_p


def _with_own_modes(posterior: Posterior, evidence: Evidence, variables: Sequence[int]) -> Evidence:
    """The evidence, with each of the variables at the state that is most probable given that evidence."""
    values = evidence.block.values.copy()
    for variable in variables:
        values[variable, values[variable] == BLANK] = ASKED
    marked = evidence._replace(block=evidence.block._replace(values=values))
    marginals, log_p = posterior.marginals(marked)
    require_possible(log_p, evidence)
    for variable in variables:
        values[variable] = marginals[posterior.state_at[variable] : posterior.state_at[variable + 1]].argmax(axis=0)
    return marked


def require_possible(log_p: Floats, evidence: Evidence) -> None:
    impossible = log_p == -np.inf
    if impossible.any():
        place = place_of(evidence.block.origins[impossible.argmax()], evidence.sources)
        raise ImpossibleCase(
            "this row is impossible under the model, so it has no posterior. "
            "Fit the model with --alpha 1, or find such rows with `bnem score --per-row`.",
            place,
        )


def state_cells(variable: Variable, codes: Ints) -> TextColumn:
    """Some states of a variable, as cells that read back as those states.

    In a column with bins a number is a measurement, so a state that is named like one is written as a value in its bin.
    """
    texts = list(variable.states)
    if variable.bins:
        below_first_edge = variable.bins[0] - max(1, abs(variable.bins[0]))
        for code, value in enumerate([below_first_edge, *variable.bins]):
            if numeral(texts[code]) is not None:
                texts[code] = repr(value)
    return TextColumn(texts, codes)
