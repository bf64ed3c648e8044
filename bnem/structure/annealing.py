"""The kernel that searches over orders of the variables.

Given an order, each variable simply takes its best parent set among those before it, and there can be no cycle. A
step takes one variable out of the order and puts it back at a place drawn with probability ∝ exp(score / temperature).
"""

import math
from typing import NamedTuple

from bnem.arrays import Bools, Floats, Ints
from bnem.runtime.jit import int64, kernel, subkernel

_NEGLIGIBLE = -30.0  # the log of a probability that is not worth working out


class ParentSets(NamedTuple):
    """Every variable's candidate sets, best first, one variable after another."""

    at: Ints  # [variable + 1]: where its sets start
    members: Ints  # [set, place], ending in at least one negative number
    scores: Floats  # [set]
    offered: Bools  # [parent, child]: some set of the child has that parent


class Walk(NamedTuple):
    """An order that is being changed, and room to work."""

    order: Ints  # [position]: its variable
    position: Ints  # [variable]
    chosen: Ints  # [variable]: its best set under the order
    with_mover: Ints  # [variable]: its best set if the variable that moves comes before it
    without_mover: Ints  # [variable]: and if that comes after it
    own: Ints  # [position]: the best set of the variable that moves, if it goes there
    odds: Floats  # [position]


@kernel
def anneal(sets: ParentSets, walk: Walk, movers: Ints, temperatures: Floats, uniforms: Floats, best: Ints) -> float:
    """Move each of the `movers` in turn. Returns the highest score met, and leaves its order in `best`.

    The first order must give every variable some set. A step never leads to one that does not.
    """
    count = len(walk.order)
    for place in range(count):
        walk.position[walk.order[place]] = place
    for variable in range(count):
        walk.chosen[variable] = _first_that_fits(sets, walk.position, variable, sets.at[variable])

    highest = -math.inf
    for step in range(len(movers) + 1):
        score = 0.0
        for variable in range(count):
            score += sets.scores[walk.chosen[variable]]
        if score > highest:
            highest = score
            for place in range(count):
                best[place] = walk.order[place]
        if step < len(movers):
            mover = movers[step]
            _take_out(sets, walk, mover)
            _rate_places(sets, walk, mover)
            _put_back(walk, mover, _drawn_place(walk.odds, temperatures[step], uniforms[step]))
    return highest


@subkernel
def _first_that_fits(sets: ParentSets, position: Ints, child: int, start: int) -> int:
    """The child's best set, from `start` on, whose members all come before it. -1 if there is none."""
    for index in range(start, sets.at[child + 1]):
        place = 0
        while sets.members[index, place] >= 0 and position[sets.members[index, place]] < position[child]:
            place += 1
        if sets.members[index, place] < 0:
            return index
    return -1


@subkernel
def _take_out(sets: ParentSets, walk: Walk, mover: int) -> None:
    """Close the gap in the order, and find the others' best sets with the mover before them and after them."""
    count = len(walk.order)
    gap = walk.position[mover]
    for place in range(gap, count - 1):
        walk.order[place] = walk.order[place + 1]
        walk.position[walk.order[place]] = place
    for place in range(count - 1):
        other = walk.order[place]
        walk.with_mover[other] = walk.without_mover[other] = walk.chosen[other]
        if sets.offered[mover, other] and place < gap:
            walk.position[mover] = -1
            walk.with_mover[other] = _first_that_fits(sets, walk.position, int64(other), sets.at[other])
        elif sets.offered[mover, other]:
            walk.position[mover] = count
            walk.without_mover[other] = _first_that_fits(sets, walk.position, int64(other), walk.chosen[other])


@subkernel
def _rate_places(sets: ParentSets, walk: Walk, mover: int) -> None:
    """Set `odds` to the score of the whole order, less a constant, with the mover at each position."""
    count = len(walk.order)
    unserved = count  # the positions below this have no set yet
    for index in range(sets.at[mover], sets.at[mover + 1]):
        earliest = 0
        place = 0
        while sets.members[index, place] >= 0:
            earliest = max(earliest, walk.position[sets.members[index, place]] + 1)
            place += 1
        while unserved > earliest:
            unserved -= 1
            walk.own[unserved] = index

    lost = 0.0  # by the variables that the mover has passed
    for place in range(count):
        walk.odds[place] = -math.inf if place < unserved else sets.scores[walk.own[place]] - lost
        passed = walk.order[place]
        if place == count - 1 or walk.without_mover[passed] < 0:
            lost = math.inf
        else:
            lost += sets.scores[walk.with_mover[passed]] - sets.scores[walk.without_mover[passed]]


@subkernel
def _drawn_place(odds: Floats, temperature: float, uniform: float) -> int:
    peak = -math.inf
    for place in range(len(odds)):
        peak = max(peak, odds[place])
    total = 0.0
    for place in range(len(odds)):
        exponent = (odds[place] - peak) / temperature
        if exponent > _NEGLIGIBLE:
            total += math.exp(exponent)
        odds[place] = total
    place = 0
    while odds[place] <= uniform * total and odds[place] < total:
        place += 1
    return place


@subkernel
def _put_back(walk: Walk, mover: int, target: int) -> None:
    for place in range(target):
        walk.chosen[walk.order[place]] = walk.without_mover[walk.order[place]]
    for place in range(len(walk.order) - 1, target, -1):
        other = walk.order[place - 1]
        walk.order[place] = other
        walk.position[other] = place
        walk.chosen[other] = walk.with_mover[other]
    walk.order[target] = mover
    walk.position[mover] = target
    walk.chosen[mover] = walk.own[target]
