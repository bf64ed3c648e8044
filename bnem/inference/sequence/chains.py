"""Kernels that run along chains: forward-backward, the most probable path, and a drawn one.

A step's *link* is a table over the hidden interface, as [static, before, after]: the static variables, those of the
step before, and its own. Only hidden variables count, so any of the three may have one state. Up to a constant,

    link[s, a, b] = P(after = b, the step's evidence | before = a, static = s).

The forward message is P(static, after | the evidence so far). All is in logarithms, so a state that has long seemed
most unlikely is still there if later steps call for it. Learning takes the faster way of `smoothing` when it can.
"""

import math
from typing import NamedTuple

from bnem.arrays import Floats, Ints
from bnem.runtime.jit import boolean, int64, kernel, subkernel, unsigned

STATIC, BEFORE, AFTER = range(3)


class Links(NamedTuple):
    """The links of some distinct steps."""

    sizes: Ints  # [link, axis]
    cell_at: Ints  # [link]: where its cells start
    logs: Floats


class Messages(NamedTuple):
    """Room for the longest sequence, for logarithms."""

    forward: Floats  # the message before the first step, and then each step's
    scales: Floats  # [step]: P(its evidence | the evidence before it), up to the link's constant
    terms: Floats  # of one sum


@subkernel
def _log_sum(logs: Floats, start: int, count: int, maximise: bool) -> float:
    """The log of the sum of some terms, or of the largest, from their logs."""
    peak = -math.inf
    for at in range(start, start + count):
        peak = max(peak, logs[unsigned(at)])
    if maximise or count == 1 or peak == -math.inf:
        return peak
    total = 0.0
    for at in range(start, start + count):
        total += math.exp(logs[unsigned(at)] - peak)
    return peak + math.log(total)


@subkernel
def _forward(links: Links, link_of: Ints, messages: Messages, maximise: bool) -> int:
    """Fill in one sequence's messages and scales. Returns where the last message starts, or -1 if it is impossible."""
    forward, terms = messages.forward, messages.terms
    statics = links.sizes[link_of[0], STATIC]
    for static in range(statics):
        forward[static] = 0.0
    source = 0
    for step in range(len(link_of)):
        link = link_of[step]
        befores, afters = links.sizes[link, BEFORE], links.sizes[link, AFTER]
        target = source + statics * befores
        for static in range(statics):
            for after in range(afters):
                for before in range(befores):
                    row = static * befores + before
                    terms[before] = forward[source + row] + links.logs[links.cell_at[link] + row * afters + after]
                forward[target + static * afters + after] = _log_sum(terms, int64(0), befores, maximise)
        scale = _log_sum(forward, target, statics * afters, maximise)
        messages.scales[step] = scale
        if scale == -math.inf:
            return -1
        for at in range(target, target + statics * afters):
            forward[at] -= scale
        source = target
    return source


@subkernel
def _backward(
    links: Links, link_of: Ints, messages: Messages, last: int, weight: float, posteriors: Floats, at_step: Ints
) -> None:
    """Add weight * P(static, before, after | all the evidence) to the posteriors, each step's from `at_step` on.

    Each backward message takes the place of the forward one, which is then no longer needed.
    """
    message, terms = messages.forward, messages.terms
    statics = links.sizes[link_of[0], STATIC]
    for at in range(statics * links.sizes[link_of[len(link_of) - 1], AFTER]):
        message[last + at] = 0.0
    later = last
    for step in range(len(link_of) - 1, -1, -1):
        link = link_of[step]
        befores, afters = links.sizes[link, BEFORE], links.sizes[link, AFTER]
        earlier = later - statics * befores
        for static in range(statics):
            for row in range(static * befores, (static + 1) * befores):
                for after in range(afters):
                    cell = row * afters + after
                    onward = links.logs[links.cell_at[link] + cell] + message[later + static * afters + after]
                    terms[after] = onward - messages.scales[step]
                    posteriors[at_step[step] + cell] += weight * math.exp(message[earlier + row] + terms[after])
                message[earlier + row] = _log_sum(terms, int64(0), afters, boolean(False))
        later = earlier


@kernel
def smooth(
    links: Links, link_of: Ints, first: Ints, weights: Floats, messages: Messages, posteriors: Floats, at_step: Ints
) -> float:
    """Add up the steps' posteriors, and return the sequences' weighted log-probability, less the links' constants."""
    total = 0.0
    for sequence in range(len(weights)):
        if weights[sequence] == 0:
            continue
        low, high = first[sequence], first[sequence + 1]
        last = _forward(links, link_of[low:high], messages, boolean(False))
        if last < 0:
            return -math.inf
        for step in range(high - low):
            total += weights[sequence] * messages.scales[step]
        _backward(links, link_of[low:high], messages, last, weights[sequence], posteriors, at_step[low:high])
    return total


@kernel
def log_scales(links: Links, link_of: Ints, first: Ints, messages: Messages, scales: Floats) -> None:
    """The log of each step's scale. It is -inf at the first step that is impossible, and NaN after that."""
    for sequence in range(len(first) - 1):
        low, high = first[sequence], first[sequence + 1]
        _forward(links, link_of[low:high], messages, boolean(False))
        possible = True
        for step in range(high - low):
            scales[low + step] = messages.scales[step] if possible else math.nan
            possible = possible and messages.scales[step] > -math.inf


@subkernel
def _choose(logs: Floats, count: int, uniform: float) -> int:
    """The likeliest of the first `count` if `uniform` is negative, and otherwise one drawn by it."""
    chosen = 0
    for at in range(count):
        if logs[at] > logs[chosen]:
            chosen = at
    if uniform >= 0:
        log_total = _log_sum(logs, int64(0), count, boolean(False))
        for at in range(count):
            chance = math.exp(logs[at] - log_total)
            if uniform >= 0 and chance > 0:
                chosen = at
            uniform -= chance
    return chosen


@kernel
def trace_paths(links: Links, link_of: Ints, first: Ints, messages: Messages, uniforms: Floats, chosen: Ints) -> None:
    """Set `chosen`, as [draw, step], to each step's [static, after] cell in paths of sequences that are possible.

    `uniforms` has the same shape. If they are negative, the one path is the most probable.
    """
    maximise = uniforms[0, 0] < 0
    chances = messages.terms
    for sequence in range(len(first) - 1):
        low, high = first[sequence], first[sequence + 1]
        last = _forward(links, link_of[low:high], messages, maximise)
        statics, afters = links.sizes[link_of[high - 1], STATIC], links.sizes[link_of[high - 1], AFTER]
        for draw in range(len(chosen)):
            cell = _choose(messages.forward[last:], statics * afters, uniforms[draw, high - 1])
            chosen[draw, high - 1] = cell
            static, after, source = cell // afters, cell % afters, last
            for step in range(high - 1, low, -1):
                link = link_of[step]
                befores, width = links.sizes[link, BEFORE], links.sizes[link, AFTER]
                source -= statics * befores
                for before in range(befores):
                    row = static * befores + before
                    chances[before] = (
                        messages.forward[source + row] + links.logs[links.cell_at[link] + row * width + after]
                    )
                after = _choose(chances, befores, uniforms[draw, step - 1])
                chosen[draw, step - 1] = static * befores + after
