"""A plan for going along chains several steps at a time.

Two links in a row act as one, their matrix product. Where the same pairs come up again and again, as they do when
steps observe a few states, each product is made once and the chains become half as long. Then pairs of pairs are
tried. A *stride* is a link or such a product.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Ints, starts_of
from bnem.inference.compiled.records import Records
from bnem.inference.sequence.chains import AFTER, BEFORE, STATIC

LANES = 4  # states in a vector

_MOST_HALVINGS = 3  # products are not rescaled, so they must stay short
_STEPS_TO_PREPARE = 4  # a product costs as much as so many steps, and one more for each of its rows


class Strides(NamedTuple):
    """Whole sequences in strides. The links come first, and a product comes after both its halves."""

    sizes: Ints  # [stride, axis], with the states before and after rounded up to whole vectors
    cell_at: Ints  # [stride + 1]
    halves: Ints  # [product, 2]: the earlier stride and the later one
    path: Ints  # each sequence's strides, in order
    first: Ints  # [sequence + 1]: its range in `path`
    longest: int  # in strides
    most_messages: int  # the cells of one sequence's forward messages
    widest: int  # the cells of one message

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.sizes, self.cell_at, self.halves, self.path, self.first))

    @property
    def working_bytes(self) -> int:
        """What a pass takes: the tables, their transposes and their gradients, and one sequence's messages."""
        return 8 * (3 * int(self.cell_at[-1]) + self.most_messages + self.longest)


def plan_strides(link_sizes: Ints, link_of: Ints, first: Ints, in_pairs: bool = True) -> Strides:
    """Without `in_pairs`, each stride is one step."""
    sizes = link_sizes.copy()
    sizes[:, [BEFORE, AFTER]] += -sizes[:, [BEFORE, AFTER]] % LANES
    halves = np.zeros((0, 2), np.int32)
    path = link_of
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

    widest = int((sizes[:, STATIC] * np.maximum(sizes[:, BEFORE], sizes[:, AFTER])).max())
    most_messages = widest + int(np.add.reduceat((sizes[:, STATIC] * sizes[:, AFTER])[path], first[:-1]).max())
    longest = int(np.diff(first).max())
    return Strides(sizes, starts_of(sizes.prod(axis=1)), halves, path, first, longest, most_messages, widest)


def _pairs(first: Ints) -> tuple[Ints, Bools, Ints]:
    """Each sequence two by two: where each pair starts, whether it has its second half, and the new `first`."""
    lengths = np.diff(first)
    pairs = (lengths + 1) // 2
    shorter_first = starts_of(pairs)
    starts = 2 * np.arange(shorter_first[-1]) + np.repeat(first[:-1] - 2 * shorter_first[:-1], pairs)
    paired = np.ones(len(starts), bool)
    paired[shorter_first[1:] - 1] = lengths % 2 == 0
    return starts, paired, shorter_first
