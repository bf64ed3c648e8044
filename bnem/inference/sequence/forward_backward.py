"""Messages along chains of links: forward-backward, the Viterbi path, and drawn paths.

A step's *link* is a table over the hidden interface, as [static, before, after]: the static variables, those of the
step before, and its own. Only hidden variables count, so any of the three may have one state. Up to a constant,

    link[s, a, b] = P(after = b, the step's evidence | before = a, static = s).

`Chains` works in logarithms, which is always safe (kernels/chains.cpp). Learning first tries `Strides`, which is many
times faster, and knows when it cannot be trusted (kernels/strides.cpp).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnem import kernels
from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.inference.compiled.records import Records

STATIC, BEFORE, AFTER = range(3)
STATES_PER_VECTOR = 4

_LARGEST_SQUARE = 8  # states, for which there is a kernel with constant sizes
_MOST_HALVINGS = 3  # products are not rescaled, so they must stay short
_STEPS_TO_PREPARE = 4  # a product costs as much as so many steps, and one more for each of its rows


class Chains(NamedTuple):
    """Whole sequences, as the link of each step. The methods take `links`, which has all the links' cells."""

    sizes: Ints  # [link, axis]
    cell_at: Ints  # [link + 1]
    link_of: Ints  # [step]
    first: Ints  # [sequence + 1]: the range of its steps
    message_cells: int  # the most in one sequence's forward messages

    @classmethod
    def of(cls, sizes: Ints, link_of: Ints, first: Ints) -> "Chains":
        """The chains whose links have these sizes."""
        return cls(sizes, starts_of(sizes.prod(axis=1)), link_of, first, _message_cells(sizes, link_of, first))

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in (self.sizes, self.cell_at, self.link_of, self.first))

    def log_scales(self, links: Floats) -> Floats:
        """[step]: log P(its evidence | that before it), less its link's constant. NaN after an impossible step."""
        scales = np.full(len(self.link_of), np.nan)
        kernels.forward_scales(*self._in_logs(links), scales)
        return scales

    def smooth(self, links: Floats, weights: Floats) -> tuple[float, Floats]:
        """The sequences' weighted log-probability, less the links' constants, and each link's weighted posterior."""
        posteriors = np.zeros(len(links))
        pooled = self.cell_at[self.link_of]
        return kernels.forward_backward_in_logs(*self._in_logs(links), weights, posteriors, pooled), posteriors

    def incoming_messages(self, links: Floats, groups: Sequence[Ints]) -> list[Floats]:
        """For each group of steps, their `incoming_message`s end to end. Every step is in one group."""
        steps = np.concatenate(groups)
        sizes = np.diff(self.cell_at)[self.link_of[steps]]
        bounds = starts_of(sizes)
        posterior_at = np.empty(len(steps), np.int64)
        posterior_at[steps] = bounds[:-1]
        posteriors = np.zeros(bounds[-1])
        kernels.forward_backward_in_logs(*self._in_logs(links), np.ones(len(self.first) - 1), posteriors, posterior_at)
        cells = np.repeat(self.cell_at[self.link_of[steps]] - bounds[:-1], sizes) + np.arange(bounds[-1])
        ends = bounds[np.cumsum([len(group) for group in groups])]
        return np.split(incoming_message(posteriors, links[cells]), ends[:-1])

    def viterbi(self, links: Floats) -> Ints:
        """[step]: its [static, after] cell on the most probable path."""
        path = np.zeros(len(self.link_of), np.int64)
        kernels.viterbi(*self._in_logs(links), path)
        return path

    def draw_paths(self, links: Floats, count: int, random: Random) -> Ints:
        """[draw, step]: its [static, after] cell on paths that are drawn from the posterior."""
        paths = np.zeros((count, len(self.link_of)), np.int64)
        kernels.draw_paths(*self._in_logs(links), random.random(paths.shape), paths)
        return paths

    @np.errstate(divide="ignore")
    def _in_logs(self, links: Floats) -> tuple[tuple[Floats | Ints, ...], tuple[Floats, ...]]:
        """The kernels' `Chains` and `Messages`."""
        messages = np.empty(self.message_cells), np.empty(np.diff(self.first).max()), np.empty(_widest(self.sizes))
        return (self.sizes, self.cell_at, np.log(links), self.link_of, self.first), messages


@np.errstate(all="ignore")
def incoming_message(posteriors: Floats, links: Floats) -> Floats:
    """The log of what the other steps say of a step's interface: its posterior, with its own link divided out."""
    return np.where(posteriors > 0, np.log(posteriors) - np.log(links), -np.inf)


def _widest(sizes: Ints) -> int:
    """The most cells in one message."""
    return int((sizes[:, STATIC] * np.maximum(sizes[:, BEFORE], sizes[:, AFTER])).max())


def _message_cells(sizes: Ints, link_of: Ints, first: Ints) -> int:
    after_steps = np.add.reduceat((sizes[:, STATIC] * sizes[:, AFTER])[link_of], first[:-1])
    return _widest(sizes) + int(after_steps.max())


class Strides(NamedTuple):
    """A plan for going along chains several steps at a time.

    Two links in a row act as one, their matrix product. Where the same pairs come up again and again, as they do when
    steps observe a few states, each product is made once and the chains become half as long. Then pairs of pairs are
    tried. A *stride* is a link or such a product. The links come first, and a product comes after both its halves.
    """

    link_sizes: Ints  # [link, axis]
    sizes: Ints  # [stride, axis], with the states before and after rounded up to whole vectors
    cell_at: Ints  # [stride + 1]
    halves: Ints  # [product, 2]: the earlier stride and the later one
    path: Ints  # each sequence's strides, in order
    first: Ints  # [sequence + 1]: its range in `path`
    square: int  # the states before and after, if they are few and alike in all strides; otherwise 0
    longest: int  # sequence, in strides
    message_cells: int  # the most in one sequence's forward messages
    widest: int  # the most cells in one message

    @classmethod
    def of(cls, chains: Chains, in_pairs: bool = True) -> "Strides":
        """The plan for some chains. Without `in_pairs`, each stride is one step."""
        sizes, path, first = chains.sizes.copy(), chains.link_of, chains.first
        sizes[:, [BEFORE, AFTER]] += -sizes[:, [BEFORE, AFTER]] % STATES_PER_VECTOR
        square = _widest(sizes) if _widest(sizes) <= _LARGEST_SQUARE and (sizes[:, STATIC] == 1).all() else 0
        if square:
            sizes[:, [BEFORE, AFTER]] = square
        halves = np.zeros((0, 2), np.int32)
        for _ in range(_MOST_HALVINGS if in_pairs else 0):
            if len(sizes) * _STEPS_TO_PREPARE > len(path):  # strides hardly repeat, so pairs will not
                break
            starts, paired, shorter_first = _pairs(first)
            pair_at = starts[paired]
            distinct, which = Records(path, pair_at, pair_at + 2).distinct()
            earlier, later = path[pair_at[distinct]], path[pair_at[distinct] + 1]
            if (sizes[earlier, BEFORE] + _STEPS_TO_PREPARE).sum() >= len(pair_at):
                break
            path, first = path[starts], shorter_first
            path[paired] = len(sizes) + which
            products = np.column_stack([sizes[earlier, STATIC], sizes[earlier, BEFORE], sizes[later, AFTER]])
            sizes = np.vstack([sizes, products])
            halves = np.vstack([halves, np.column_stack([earlier, later])])
        room = int(np.diff(first).max()), _message_cells(sizes, path, first), _widest(sizes)
        return cls(chains.sizes, sizes, starts_of(sizes.prod(axis=1)), halves, path, first, square, *room)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in (self.sizes, self.cell_at, self.halves, self.path, self.first))

    @property
    def sequences_at_once(self) -> int:
        """One goes forward while another goes backward."""
        return min(2, len(self.first) - 1)

    @property
    def working_bytes(self) -> int:
        """What a pass takes: the tables and their gradients, and the messages."""
        return 8 * (2 * int(self.cell_at[-1]) + self.sequences_at_once * (self.message_cells + self.longest))

    def smooth(self, links: Floats, weights: Floats, emissions: Floats | None = None) -> tuple[float, Floats] | None:
        """As `Chains.smooth`. None if a sequence is impossible, or so unlikely that underflow could have mattered.

        `emissions`, as [step, state after], multiply the links. They are replaced by the states' weighted posteriors.
        """
        plan = (self.link_sizes, self.sizes, self.cell_at, self.halves, self.path, self.first)
        rooms = self.sequences_at_once
        tables, gradients = kernels.aligned_zeros(2, self.cell_at[-1])
        forward, backward = kernels.aligned_empty(rooms * self.message_cells), kernels.aligned_zeros(2 * self.widest)
        workspace = (tables, gradients, forward, np.empty(rooms * self.longest), backward)
        posteriors = np.empty(len(links))
        kernel = getattr(kernels, f"forward_backward_of_{self.square}_states" if self.square else "forward_backward")
        log_probability = kernel(plan, workspace, links, weights, emissions, posteriors)
        return None if math.isnan(log_probability) else (log_probability, posteriors)


def _pairs(first: Ints) -> tuple[Ints, Bools, Ints]:
    """Each sequence two by two: where each pair starts, whether it has its second half, and the new `first`."""
    lengths = np.diff(first)
    pairs = (lengths + 1) // 2
    shorter_first = starts_of(pairs)
    starts = 2 * np.arange(shorter_first[-1]) + np.repeat(first[:-1] - 2 * shorter_first[:-1], pairs)
    paired = np.ones(len(starts), bool)
    paired[shorter_first[1:] - 1] = lengths % 2 == 0
    return starts, paired, shorter_first
