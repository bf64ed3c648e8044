"""Steps of sequences as the cases of an ordinary network, which takes its parameters from the template.

Chains need only networks of one step. But they pass only states from step to step, so sequences that hide a
continuous variable of the interface need more. Those are cut into *segments*, wherever the whole interface is
observed, and each segment is one case. So the work follows the runs of hidden values.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Ints, starts_of
from bnem.data.cases import BLANK, Block, Subset, place_of
from bnem.errors import BnemError
from bnem.families.base import Units
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import MAX_UNROLLED_VARIABLES, taken_from_earlier, unrolled

CELLS_PER_BLOCK = 1_000_000  # of the cases of an unrolled network
_LONGEST_UNCUT = 16  # steps. Each length of segment needs a network, which costs more than cutting these would save.


class StepsNetwork:
    """The network of some steps, and where its cells, its factors and its counts lie among the template's."""

    def __init__(self, template: BayesianNetwork, length: int, continued: bool, numbered: bool = True) -> None:
        """The arguments are those of `unrolled`."""
        self.template = template
        self.length = length
        self.network, self.parameters_of, self.origins = unrolled(template, length, continued, numbered)
        self.factors_at = self._positions({name: template.family(name).factors_size for name in template.lowered})
        self.counts_at = self._positions({name: template.family(name).statistics_size for name in template.lowered})

    def _positions(self, sizes: dict[str, int]) -> Ints:
        """Where this network's entries lie, when each variable of the template has so many, end to end."""
        starts = dict(zip(sizes, starts_of(list(sizes.values()))))
        sources = [self.parameters_of[name] for name in self.network.lowered]
        return np.concatenate([np.zeros(0, int), *(starts[name] + np.arange(sizes[name]) for name in sources)])

    def copies_of(self, names: Collection[str]) -> list[str]:
        """This network's variables for some declared ones, in all its steps, less those that are carried in."""
        return [name for name in self.parameters_of if self.origins[name][0] in names]

    def units(self, units: Units) -> Units:
        """The template's units, under this network's names."""
        return {name: units[own] for name, (own, _) in self.origins.items() if own in units}

    def subsets(self, subsets: Sequence[Subset]) -> list[Subset]:
        """The meanings of partly known cells. They name a declared variable, for which its first step stands here."""
        first_of = {own: at for at, (own, step) in enumerate(self.origins.values()) if step == 0}
        return [subset._replace(variable=first_of[self.template.declared[subset.variable].name]) for subset in subsets]

    def cases(self, block: Block, starts: Ints, lengths: Ints | None = None) -> Block:
        """The cases that begin at some of a block's steps. If they have `lengths`, the steps past those are barren."""
        template, network = self.template, self.network
        lengths = np.full(len(starts), self.length) if lengths is None else lengths
        codes = np.empty((len(network.variables), len(starts)), np.int16)
        values = np.empty((len(network.continuous), len(starts)))
        values_of = dict(zip(network.continuous, values))
        for own_codes, (name, (own, step)) in zip(codes, self.origins.items()):
            at = starts + np.minimum(step, lengths - 1) if step else starts
            own_codes[:] = block.values[template.position[own]][at]
            if name in values_of:
                values_of[name][:] = block.continuous[template.continuous.index(own)][at]
            if step and not network.variables[name].covariate:
                own_codes[step >= lengths] = BLANK
                if name in values_of:
                    values_of[name][step >= lengths] = np.nan
        return Block(codes, block.weights[starts], block.origins[starts], values)

    def with_unused_known(self, cases: Block) -> Block:
        """The cases with a state or a value for each covariate that has no child here, such as a static variable's."""
        network = self.network
        unused = [name for name in network.covariates if not network.children[name]]
        codes, values = cases.values.copy(), cases.continuous.copy()
        codes[[network.position[name] for name in unused]] = 0
        for name, own in zip(network.continuous, values):
            if name in unused:
                own[np.isnan(own)] = 1  # which has a logarithm
        return cases._replace(values=codes, continuous=values)


def first_steps(first: Ints) -> Bools:
    """[step]: whether it begins a sequence. `first` has the range of each sequence's steps."""
    begins = np.zeros(first[-1], bool)
    begins[first[:-1]] = True
    return begins


class Segments(NamedTuple):
    """Runs of steps that are independent of each other, given what is observed. Each array is [segment]."""

    starts: Ints
    lengths: Ints
    continued: Bools  # it does not begin its sequence
    sequences: Ints

    @classmethod
    def of(cls, template: BayesianNetwork, block: Block, first: Ints) -> "Segments":
        """Cut some sequences before each step that takes only observed values from the earlier ones."""
        begins = first_steps(first)
        taken = [template.position[name] for name in taken_from_earlier(template).values()]
        lengths = np.diff(first)
        cuts = (block.values[taken] >= 0).all(axis=0) & np.repeat(lengths > _LONGEST_UNCUT, lengths)
        starts = np.flatnonzero(begins | cuts)
        return cls(starts, np.diff(starts, append=block.size), ~begins[starts], np.cumsum(begins[starts]) - 1)

    def select(self, which: slice | Bools) -> "Segments":
        """Some of the segments."""
        return Segments(*(array[which] for array in self))

    def grouped(self, keys: Ints) -> Iterator[tuple[tuple[int, bool], "Segments"]]:
        """For each key, the segments that begin a sequence and those that continue one. `keys` is [segment]."""
        for key in np.unique(keys).tolist():
            for continued in (False, True):
                chosen = (keys == key) & (self.continued == continued)
                if chosen.any():
                    yield (key, continued), self.select(chosen)


def needs_unrolling(template: BayesianNetwork, block: Block, first: Ints) -> str | None:
    """A continuous variable that is hidden in some step of these sequences, and that other steps depend on."""
    for name, carrier in taken_from_earlier(template).items():
        variable = template.variables[name]
        if variable.continuous and not variable.covariate:
            blank = block.values[template.position[carrier]] == BLANK
            if (blank if variable.static else blank & ~first_steps(first)).any():
                return name
    return None


def require_unrollable(
    template: BayesianNetwork, block: Block, first: Ints, sources: Sequence[str], hidden: str
) -> None:
    """Refuse sequences that are past the limits of unrolling. `hidden` is the variable that calls for it."""
    segments = Segments.of(template, block, first)
    most_steps = MAX_UNROLLED_VARIABLES // len(template.declared)
    if segments.lengths.max() > most_steps:
        raise BnemError(
            f"from this row on, hidden values link {segments.lengths.max():,} steps. The limit is {most_steps:,} when "
            f"a number that other steps depend on is hidden, as {hidden} is. Cut the sequence into parts by an `id` "
            "column, or let a latent chain of states carry the dependence.",
            place_of(block.origins[segments.starts[segments.lengths.argmax()]], sources),
        )
    for variable in template.declared:
        unknown = block.values[template.position[variable.name]] < 0
        if variable.covariate and unknown.any():
            place = place_of(block.origins[unknown.argmax()], sources)
            raise BnemError(unknown_covariate(template, variable.name), place)


def unknown_covariate(template: BayesianNetwork, name: str) -> str:
    """The message for a step that needs a blank covariate. `name` may be that of the covariate one step back."""
    original = template.variables[name].stands_for
    where = (
        "in the step before this row, or in one that is skipped next to it"
        if original
        else "in this row, or in a step that is skipped after it"
    )
    return (
        f"the covariate {original or name} is not known {where}, and it has no distribution to fill it from. "
        "Add its value, or give it a distribution by removing `covariate`."
    )
