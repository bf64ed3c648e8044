"""What one group has to sum and integrate over in each case, and the cases sorted into layers that are alike in it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of
from bnem.data.cases import distinct_cases
from bnem.inference.mixed.groups import DensityGroup
from bnem.inference.mixed.normals import DROPPED, OBSERVED, Completions
from bnem.inference.mixed.quadrature import MAX_DIMENSIONS, USUAL_NODES


class Layer(NamedTuple):
    """Cases that have the same number of blank numbers in a group, and need the same of its responses."""

    group: int
    cases: Ints  # their positions in the chunk
    completions: Completions
    blanks: int
    responses: tuple[int, ...]
    dimensions: int  # of the quadrature

    @property
    def nbytes(self) -> int:
        return self.cases.nbytes + sum(array.nbytes for array in self.completions)

    @property
    def case_of(self) -> Ints:
        """[completion]: its case within the layer."""
        return np.repeat(np.arange(len(self.cases)), np.diff(self.completions.first))


class Unknowns:
    """What each case leaves open in one group."""

    def __init__(self, group: DensityGroup, codes: Ints, relevant: Bools) -> None:
        """`codes` and `relevant`, which is false for what is barren, are [variable of the model, case]."""
        self.group = group
        self.codes = codes[group.discrete]
        self.blank = codes[group.numeric] < 0  # [numeric variable, case]
        self.integrated = self.blank & relevant[group.numeric]
        members = [group.discrete[response.member] for response in group.responses]
        self.responding = relevant[np.array(members, int)]  # [response, case]
        self.present = self.responding.any(axis=0) | relevant[group.numeric[group.modelled]].any(axis=0)  # [case]
        self.hidden = (self.codes < 0) & relevant[group.discrete] & self.present  # [discrete variable, case]
        self.completions = np.prod(np.where(self.hidden, group.sizes[:, None], 1), axis=0, dtype=float) * self.present
        self.blanks = self.integrated.sum(axis=0)
        self.dimensions = self._dimensions()

    def _dimensions(self) -> Ints:
        """[case]: the responses see the blanks only through their predictors, so whichever are fewer."""
        seen = np.zeros(self.integrated.shape, bool)
        predictors = np.zeros(len(self.present), int)
        for response, responding in zip(self.group.responses, self.responding):
            own = self.integrated[response.numeric_parents] & responding
            seen[response.numeric_parents] |= own
            predictors += np.minimum(own.sum(axis=0), len(response.family.weights))
        return np.minimum(seen.sum(axis=0), predictors)

    def work(self) -> Floats:
        """[case]: about how many numbers a pass holds for it."""
        nodes = USUAL_NODES[np.minimum(self.dimensions, MAX_DIMENSIONS)]
        return self.completions * (nodes + self.blanks**2 + len(self.group.discrete) / 4)

    def layers(self, index: int, numbers: Floats) -> Iterator[Layer]:
        """`numbers` is [numeric variable of the model, case], and `index` is the group's."""
        present = np.flatnonzero(self.present)
        if not len(present):
            return
        keys = np.vstack([self.blanks, self.dimensions, self.responding])[:, present].astype(np.int16)
        if (keys == keys[:, :1]).all():  # as with complete data, which need not be sorted
            kinds, kind_of = keys[:, :1], np.zeros(len(present), int)
        else:
            kinds, kind_of = distinct_cases(keys)
        for kind, (blanks, dimensions, *responding) in enumerate(kinds.T.tolist()):
            cases = present[kind_of == kind]
            responses = tuple(np.flatnonzero(responding).tolist())
            yield Layer(index, cases.astype(np.int32), self._completions(cases, numbers), blanks, responses, dimensions)

    def _completions(self, cases: Ints, numbers: Floats) -> Completions:
        blank, integrated = self.blank[:, cases], self.integrated[:, cases]
        slots = np.where(integrated, np.cumsum(integrated, axis=0) - 1, np.where(blank, DROPPED, OBSERVED))
        counts = self.completions[cases].astype(np.int64)
        first = starts_of(counts)
        return Completions(
            numbers=np.ascontiguousarray(np.where(blank, 0, numbers[np.ix_(self.group.measures, cases)]).T),
            slots=np.ascontiguousarray(slots.T, np.int16),
            first=first,
            states=self._states(np.repeat(cases, counts), np.arange(first[-1]) - np.repeat(first[:-1], counts)),
        )

    def _states(self, case_of: Ints, rank: Ints) -> Ints:
        """[completion, discrete variable]. Within a case the last hidden variable varies fastest."""
        states = np.empty((len(case_of), len(self.codes)), np.int16)
        for member in reversed(range(len(self.codes))):
            states[:, member] = np.maximum(self.codes[member], 0)[case_of]
            if self.hidden[member].any():
                rank, own = np.divmod(rank, np.where(self.hidden[member], self.group.sizes[member], 1)[case_of])
                states[:, member] += own
        return states
