"""What a fitted model says of cases, given what they observe. Every job asks through this one interface."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from bnem.arrays import Bools, Floats, Ints, Random
from bnem.data.cases import Block, Subset, place_of
from bnem.errors import BnemError
from bnem.model.base import Model

Plan = TypeVar("Plan")

CELLS_AT_ONCE = 2_000_000  # of the rows that one thread works on


@dataclass(frozen=True, eq=False)
class Evidence:
    """What some cases observe. A case is one row or, if there are boundaries, a sequence with a row for each step."""

    block: Block
    subsets: Sequence[Subset] = ()  # the meaning of its partly known cells
    sources: Sequence[str] = ()  # the names of its files
    boundaries: Ints | None = None  # [sequence + 1]: the range of its rows
    plans: dict[Hashable, Any] | None = None  # if it will be asked about again: where a posterior may keep its plans

    @property
    def weights(self) -> Floats:
        """[case]: how many times it counts."""
        return self.block.weights if self.boundaries is None else self.block.weights[self.boundaries[:-1]]

    def log_totals(self, by_row: Floats) -> Floats:
        """[case]: the sum of its rows' log-probabilities."""
        if self.boundaries is None:
            return by_row
        return np.add.reduceat(np.where(np.isnan(by_row), -np.inf, by_row), self.boundaries[:-1])

    def planned(self, purpose: Hashable, plan: Callable[[], Plan]) -> Plan:
        """What `plan` makes of these rows. If there are `plans`, it is made once for each purpose, or refused once."""
        if self.plans is None:
            return plan()
        key = (self.block.values.tobytes(), self.block.continuous.tobytes(), purpose)
        if key not in self.plans:
            try:
                self.plans[key] = plan()
            except BnemError as too_wide:
                self.plans[key] = too_wide
        if isinstance(self.plans[key], BnemError):
            raise self.plans[key].with_traceback(None)
        return self.plans[key]

    def with_block(self, block: Block) -> "Evidence":
        """Other rows from the same files."""
        return replace(self, block=block)

    def with_values(self, values: Ints) -> "Evidence":
        """The same rows with other states."""
        return self.with_block(self.block._replace(values=values))

    def select(self, rows: slice | Ints | Bools) -> "Evidence":
        """Some of the cases, which must be single rows."""
        assert self.boundaries is None
        return self.with_block(self.block.select(rows))

    def slices(self, cells_per_row: int) -> Iterator["Evidence"]:
        """The cases in parts that are small enough to work on at once. Sequences come in such parts already."""
        if self.boundaries is not None:
            yield self
            return
        size = max(1, CELLS_AT_ONCE // cells_per_row)
        if self.block.size == 1 and self.block.values.flags.c_contiguous:
            yield self
            return
        for start in range(0, self.block.size, size):
            part = self.select(slice(start, start + size))
            yield part.with_values(np.ascontiguousarray(part.block.values))


class Moments(NamedTuple):
    """The posterior of a continuous variable in each row. A value that is observed has the variance 0."""

    mean: Floats
    variance: Floats


class ImpossibleCase(BnemError):
    """A case has probability 0, so there is no posterior to fill it from."""


class Posterior(ABC):
    """A model's answers about the cases in some evidence. `dispatch.posterior_for` makes one, and threads may share it.

    A block that it returns has a row of `values` for each of `model.variables`.
    """

    model: Model
    cells_per_case = 1  # about how many numbers it holds for a row while it works
    random_numbers_per_draw = 10**12 + 39  # of one row: exactly so many if that is known, and otherwise plenty

    @abstractmethod
    def log_evidence(self, evidence: Evidence) -> Floats:
        """[case]: the log of the probability, or density, of what it observes. It is -inf for an impossible case."""

    def log_evidence_by_row(self, evidence: Evidence) -> Floats:
        """[row]: its share of that, given its case's earlier rows. It is NaN after a row that is impossible."""
        return self.log_evidence(evidence)

    @abstractmethod
    def marginals(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Floats]:
        """For each of some discrete variables, [state, row]: its probabilities. They are NaN in an impossible case."""

    def beliefs(self, evidence: Evidence, names: Sequence[str]) -> tuple[Floats, dict[str, Floats]]:
        """The `log_evidence`, but for rounding, and the `marginals`. One pass may give both."""
        return self.log_evidence(evidence), self.marginals(evidence, names)

    @abstractmethod
    def moments(self, evidence: Evidence, names: Sequence[str]) -> dict[str, Moments]:
        """The mean and variance of each of some continuous variables, in cases that are all possible."""

    @abstractmethod
    def joint(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """[cell]: the joint probabilities of some discrete variables in one row, the last varying fastest."""

    @abstractmethod
    def covariance(self, evidence: Evidence, names: Sequence[str]) -> Floats:
        """[variable, variable]: the covariances of some continuous variables in one row."""

    @abstractmethod
    def most_probable(self, evidence: Evidence, alone: Collection[str] = (), exact: bool = False) -> Block:
        """The cases with their likeliest joint states. Blank continuous values are integrated out, and stay blank.

        A discrete variable in `alone` first gets its own likeliest state, unless that would break up a sequence's
        path. With `exact`, a case is refused where it could only be answered approximately. Raises ImpossibleCase.
        """

    @abstractmethod
    def sample(self, evidence: Evidence, draws: int, random: Random, stratified: bool = False) -> Block:
        """The cases completed by drawing. Draw d of row r is row r * draws + d. Raises ImpossibleCase.

        With `stratified`, a case's draws may spread more evenly than independent ones would, for less noise in a mean.
        """

    @abstractmethod
    def with_parameters(self, parameters: Floats) -> Self:
        """The posterior of the same model with other parameters, such as those of a bootstrap replicate."""


def continuous_cells(model: Model, block: Block) -> dict[str, Floats]:
    """Each continuous variable's values in a block. They are views, and NaN is a blank."""
    return dict(zip(model.continuous, block.continuous))


def cells_by_name(model: Model, block: Block) -> dict[str, Ints | Floats]:
    """Each variable's cells in a block: its states or, if it is continuous, its values."""
    return dict(zip(model.variables, block.values)) | continuous_cells(model, block)


def subset_weights(subset: Subset, states: int) -> list[float]:
    """[state]: the weight that a partly known cell gives it, in a variable with so many states."""
    weights = dict(zip(subset.states, subset.weights or itertools.repeat(1.0)))
    return [weights.get(state, 0.0) for state in range(states)]


def require_possible(evidence: Evidence, log_evidence_by_row: Floats) -> None:
    """Raise ImpossibleCase for the first row that the model rules out."""
    impossible = log_evidence_by_row == -np.inf
    if not impossible.any():
        return
    outcome = ", so it has" if evidence.boundaries is None else ", given the steps before it, so its sequence has"
    raise ImpossibleCase(
        f"this row is impossible under the model{outcome} no posterior. "
        "Fit the model with --alpha 1, or find such rows with `bnem score --per-row`.",
        place_of(evidence.block.origins[impossible].min(), evidence.sources),
    )
