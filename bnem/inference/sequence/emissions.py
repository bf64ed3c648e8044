"""A short cut for numbers that depend on nothing hidden but the one latent chain.

Numbers make every step distinct, and each would need a link of its own. But such a link is that of the step without
its numbers, which many steps share, times an *emission*: the density of the numbers in each state of the chain.
"""

from typing import NamedTuple

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, Block
from bnem.inference.mixed.chunks import scale_to_peaks
from bnem.inference.mixed.layers import Layer, Unknowns
from bnem.inference.mixed.weighing import Weighing
from bnem.inference.sequence.linking import Linker, steps_by_kind
from bnem.inference.sequence.strides import LANES
from bnem.runtime.jit import kernel, unsigned

_BYTES_PER_CELL = 64  # of the emissions, with their logs, their posteriors and the densities behind them


class Emitted(NamedTuple):
    """The numbers of a batch of steps, ready for any point."""

    layers: list[tuple[int, Layer]]  # each after its kind of step. Its cases count all the batch's steps.
    log_jacobian: Floats  # [step]
    states: int  # of the chain

    @property
    def nbytes(self) -> int:
        return self.log_jacobian.nbytes + sum(layer.nbytes for _, layer in self.layers)

    @property
    def working_bytes(self) -> int:
        return _BYTES_PER_CELL * self.states * len(self.log_jacobian)


def plan_emitted(linker: Linker, block: Block, first: Ints) -> Emitted | None:
    """None if the short cut does not suit these sequences."""
    template = linker.template
    latent = [name for name in linker.chained if template.variables[name].latent]
    only_numbers = all(template.variables[name].numeric for name in template.by_case)
    if len(latent) != 1 or not template.by_case or not only_numbers:
        return None
    if not np.all((linker.hidden_sizes(block, linker.chained) > 1).sum(axis=0) == 1):
        return None
    linker.require_known_inputs(block, first)

    layers = []
    log_jacobian = np.zeros(block.size)
    for index, steps in steps_by_kind(first):
        kind = linker.kinds[index]
        lowering, cases = kind.lowering, kind.cases(block.select(steps))
        relevant = lowering.relevant(cases)
        numbers = lowering.measures.standardised(cases)
        log_jacobian[steps] = lowering.measures.log_jacobian(cases)
        for at, group in enumerate(lowering.groups):
            unknowns = Unknowns(group, cases.values, relevant)
            if unknowns.hidden[group.discrete != kind.step.network.position[latent[0]]].any():
                return None
            layers += [(index, layer._replace(cases=steps[layer.cases])) for layer in unknowns.layers(at, numbers)]
    return Emitted(layers, log_jacobian, template.cells(latent))


def without_numbers(linker: Linker, block: Block) -> Block:
    template = linker.template
    values = block.values.copy()
    values[[template.position[name] for name in template.numeric]] = BLANK
    return block._replace(values=values, numbers=np.full(block.measurements.shape, np.nan))


class Emissions:
    """A batch's numbers at one point."""

    def __init__(self, linker: Linker, emitted: Emitted, factors: Floats) -> None:
        self.linker = linker
        self.emitted = emitted
        steps = len(emitted.log_jacobian)
        width = emitted.states + -emitted.states % LANES
        self.values = np.zeros((steps, width))  # [step, state], scaled to peak at 1. The spare lanes do not count.
        self.weighings = []
        for index, layer in emitted.layers:
            kind = linker.kinds[index]
            numbers = factors[kind.factors_at[kind.cells :]]
            weighing = Weighing(kind.lowering.groups[layer.group], layer, numbers, np.log(numbers))
            _add_logs(weighing.logs, layer.completions.first, layer.cases, emitted.states, self.values)
            self.weighings.append(weighing)
        cells = self.values.ravel()
        self.log_scale = emitted.log_jacobian + scale_to_peaks(cells, np.arange(steps + 1) * width, cells)  # [step]
        np.exp(cells, out=cells)

    def add_sums(self, posteriors: Floats, counts: Floats) -> None:
        """`posteriors` is as `values`: the weighted probability of each state in each step."""
        for (index, layer), weighing in zip(self.emitted.layers, self.weighings):
            kind = self.linker.kinds[index]
            weights = np.zeros(len(weighing.logs))
            _take_weights(posteriors, layer.completions.first, layer.cases, self.emitted.states, weights)
            sums = np.zeros(len(kind.counts_at) - kind.cells)
            weighing.add_sums(weights, sums)
            counts[kind.counts_at[kind.cells :]] += sums


@kernel
def _add_logs(logs: Floats, first: Ints, steps: Ints, states: int, emissions: Floats) -> None:
    """A case has one completion for each state or, if its numbers do not depend on the chain, one for all."""
    for case in range(len(steps)):
        step, last = unsigned(steps[case]), first[case + 1] - 1
        for state in range(states):
            emissions[step, state] += logs[unsigned(min(first[case] + state, last))]
        for spare in range(states, emissions.shape[1]):
            emissions[step, spare] = emissions[step, 0]  # so that it is never the peak


@kernel
def _take_weights(posteriors: Floats, first: Ints, steps: Ints, states: int, weights: Floats) -> None:
    for case in range(len(steps)):
        step, last = unsigned(steps[case]), first[case + 1] - 1
        for state in range(states):
            weights[unsigned(min(first[case] + state, last))] += posteriors[step, state]
