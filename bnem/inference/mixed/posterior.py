"""TEMP. Applying a network that has other families than tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints
from bnem.data.cases import ASKED, BLANK, Block
from bnem.errors import BnemError
from bnem.inference.compiled.per_case import Explained, explain_planned
from bnem.inference.measures import Measures
from bnem.inference.mixed.chunks import Chunk, Lowering, Weighed
from bnem.inference.mixed.weighing import Weighing
from bnem.inference.old_posterior import NOT_FOR_SEQUENCES, Posterior
from bnem.inference.posterior import Evidence
from bnem.inference.structure import NO_FACTOR, Structure
from bnem.model.network import BayesianNetwork

_MOST_CELLS_WRITTEN_OUT = 2**17  # a noisy-OR of 16 causes


class Applied(NamedTuple):
    cases: slice
    lowering: Lowering
    chunk: Chunk
    weighed: Weighed


class MixedPosterior(Posterior):
    """As in `Posterior`, where a numeric variable counts as having one state. It also answers about the numbers.

    Blank numbers are always integrated out, so the most probable states are those of the discrete variables alone.
    """

    interface: Sequence[str] | None = None  # the variables of a probe

    def __init__(self, network: BayesianNetwork, memory: int) -> None:
        if network.sequence is not None:
            raise BnemError(NOT_FOR_SEQUENCES)
        super().__init__(Structure.of_network(network), network.factors(), memory)
        self.network = network
        self.variables = len(network.variables)
        self.logged = np.array([network.variables[name].log for name in network.numeric], bool)
        self.numeric = np.array([network.position[name] for name in network.numeric], int)

    def _applied(
        self, evidence: Evidence, structure: Structure, factors: Floats, together: Sequence[str] = ()
    ) -> Iterator[Applied]:
        lowering = Lowering(self.network, structure, {}, evidence.subsets, evidence.sources, together, self.interface)
        for cases in lowering.split(evidence.block):
            chunk = lowering.chunk(evidence.block.select(cases), self.memory)
            yield Applied(cases, lowering, chunk, lowering.weigh(chunk, factors))

    def _explain(
        self, task: str, evidence: Evidence, uniforms: Floats | None = None, structure: Structure | None = None
    ) -> Explained:
        structure = structure or self.structure
        if not structure.parents_first:
            discrete = np.ones((self.variables, 1), bool)
            discrete[self.numeric] = False
            evidence = asking(evidence, discrete)
        draws = 0 if uniforms is None else uniforms.shape[1] // evidence.block.size
        parts = []
        for cases, lowering, chunk, weighed in self._applied(evidence, structure, self.tables):
            own = None if uniforms is None else uniforms[:, cases.start * draws : cases.stop * draws].copy()
            part = explain_planned(task, lowering.graph, chunk.planned, chunk.codes, weighed.values, weighed.logs, own)
            part.log_evidence[:] += weighed.log_scale + sum(self._logs_of_observed(chunk.codes))
            parts.append(part)
        log_evidence, marginals, states = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts))
        return Explained(log_evidence, marginals[: self.state_at[self.variables]], states[: self.variables])

    def most_probable(self, evidence: Evidence) -> tuple[Ints, Floats]:
        """A family's helpers must be summed over and the engine would maximise over them, so it gets a table instead.

        Where that table would be too large, the helpers do take their most probable states too.
        """
        if self._without_helpers is None:
            return super().most_probable(evidence)
        return self._without_helpers.most_probable(evidence)

    @cached_property
    def _without_helpers(self) -> "MixedPosterior | None":
        network = self.network
        names = [
            name
            for name in with_helpers(network)
            if not network.too_large(network.scope(name), _MOST_CELLS_WRITTEN_OUT)
        ]
        return MixedPosterior(written_out(network, names), self.memory) if names else None

    def joint(self, evidence: Evidence, variables: tuple[int, ...]) -> Floats:
        cells = self.structure.cells
        structure = replace(self.structure, scopes=(*self.structure.scopes, variables))
        factors = np.insert(self.tables, cells, np.ones(structure.cells - cells))
        ((_, lowering, chunk, weighed),) = self._applied(evidence, structure, factors)
        _, counts = lowering.sweep(chunk, weighed, np.ones(1))
        return (counts[: structure.cells] + lowering.observed(chunk.codes, np.ones(1)))[cells:]

    def means_and_deviations(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Both [numeric variable, case], for cases that are possible. NaN for a blank that is barren and not ASKED."""
        means = evidence.block.measurements.copy()
        deviations = np.where(np.isnan(means), np.nan, 0.0)
        for cases, rows, mean, covariance in self._moments(evidence):
            means[rows, cases[:, None]] = mean
            deviations[rows, cases[:, None]] = np.sqrt(np.einsum("cbb->cb", covariance))
        return means, deviations

    def mean_and_covariance(self, evidence: Evidence, names: Sequence[str]) -> tuple[Floats, Floats]:
        """Of some numeric variables, ASKED or observed, in one case."""
        means = evidence.block.measurements[:, 0].copy()
        covariances = np.zeros((len(means), len(means)))
        modelled = [name for name in names if name not in self.network.covariates]
        for _, rows, mean, covariance in self._moments(evidence, together=modelled):
            means[rows[0]] = mean[0]
            covariances[np.ix_(rows[0], rows[0])] = covariance[0]
        wanted = [self.network.numeric.index(name) for name in names]
        return means[wanted], covariances[np.ix_(wanted, wanted)]

    def _moments(self, evidence: Evidence, together: Sequence[str] = ()) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """For each layer with blanks: its cases, their blanks' rows among the numbers, and those blanks' moments."""
        for cases, lowering, chunk, weighed in self._applied(evidence, self.structure, self.tables, together):
            _, posterior = lowering.sweep(chunk, weighed, np.ones(cases.stop - cases.start))
            for weighing, span in zip(weighed.weighings, weighed.spans):
                if weighing.layer.blanks:
                    rows = weighing.group.measures[weighing.blank_variables()]
                    mean, covariance = _mixture_moments(weighing, posterior[span], self.logged[rows])
                    yield cases.start + weighing.layer.cases, rows, _finite(mean), _finite(covariance)

    def draws(self, evidence: Evidence, uniforms: Floats) -> tuple[Ints, Floats]:
        """The states of `completed`, whose random numbers are seeded from `uniforms`."""
        random = np.random.default_rng(np.ascontiguousarray(uniforms[:, 0]).view(np.uint64))
        block, log_evidence = self.completed(evidence, uniforms.shape[1] // evidence.block.size, random)
        return block.values, log_evidence

    def completed(self, evidence: Evidence, draws: int, random: np.random.Generator) -> tuple[Block, Floats]:
        """Each case so many times over, with all that it hides drawn from the posterior; and its log-evidence.

        First come the states that the evidence bears on, then such numbers given those, and then the barren variables.
        """
        block = evidence.block.select(np.repeat(np.arange(evidence.block.size), draws))
        uniforms = random.random((len(self.structure.sizes), block.size))
        log_evidence, _, codes = self._explain("draws", evidence, uniforms)
        if (log_evidence == -np.inf).any():
            return block, log_evidence
        codes[self.numeric] = block.values[self.numeric]
        block = block._replace(values=codes)
        numbers = self._drawn_numbers(evidence._replace(block=block), random)
        codes = block.padded(len(self.structure.sizes)).values
        self._draw_from_parents(codes, numbers, uniforms, random)
        with np.errstate(over="ignore"):
            numbers[self.logged] = np.exp(numbers[self.logged])
        numbers = _finite(np.where(np.isnan(block.measurements), numbers, block.measurements))
        return block._replace(values=codes[: self.variables], numbers=numbers), log_evidence

    def _drawn_numbers(self, evidence: Evidence, random: np.random.Generator) -> Floats:
        """[numeric variable, case], logarithms where the model has them, for cases that hide no state that matters."""
        numbers = Measures.of(self.network).standardised(evidence.block)
        for cases, _, _, weighed in self._applied(evidence, self.structure, self.tables):
            for weighing in weighed.weighings:
                if weighing.layer.blanks:
                    rows = weighing.group.measures[weighing.blank_variables()]
                    numbers[rows, cases.start + weighing.layer.cases[:, None]] = weighing.drawn(random)
        return numbers

    def _draw_from_parents(self, codes: Ints, numbers: Floats, uniforms: Floats, random: np.random.Generator) -> None:
        """Fill in the barren variables, parents first."""
        network = self.network
        names = list(network.variables)
        factors = self.structure.split(self.tables)
        values = dict(zip(names, codes)) | dict(zip(network.numeric, numbers))
        for variable in self.structure.parents_first:
            if self.structure.own_factor[variable] != NO_FACTOR:
                self._draw_from_factor(variable, factors, codes, uniforms)
                continue
            name = names[variable]
            barren = np.flatnonzero(np.isnan(values[name]) if name in network.numeric else codes[variable] == BLANK)
            if not len(barren):
                continue
            parents = {parent: values[parent][barren] for parent in network.variables[name].parents}
            distribution = network.family(name).distribution(network, name, parents, len(barren))
            if network.variables[name].numeric:
                means, variances = distribution
                values[name][barren] = means + np.sqrt(variances) * random.standard_normal(len(barren))
                codes[variable] = 0
            else:
                bounds = np.cumsum(distribution[:-1], axis=0)
                codes[variable, barren] = (bounds <= uniforms[variable, barren]).sum(axis=0)


def with_helpers(network: BayesianNetwork) -> list[str]:
    """The variables whose families have helpers."""
    return [name for name in network.variables if network.family(name).helpers(network, name)]


def written_out(network: BayesianNetwork, names: Sequence[str]) -> BayesianNetwork:
    """The same distribution, with tables for these variables."""
    tables = {name: network.as_table(name) for name in names}
    return replace(network, families={**network.families, **tables}, replicates=None)


def asking(evidence: Evidence, variables: Bools) -> Evidence:
    """The evidence with some of its blanks, given as [variable, case] or [variable, 1], marked as asked for."""
    values = evidence.block.values
    marked = np.where(variables & (values == BLANK), np.int16(ASKED), values)
    return evidence._replace(block=evidence.block._replace(values=marked))


@np.errstate(all="ignore")
def _mixture_moments(weighing: Weighing, posterior: Floats, logged: Bools) -> tuple[Floats, Floats]:
    """The mean, [case, slot], and the covariance of a layer's blanks: a mixture of normals over completions and nodes.

    Where a blank x is a logarithm they are those of exp(x). If Cov(x, y) = c, then Cov(exp x, y) = c E[exp x], and
    Cov(exp x, exp y) = (exp c − 1) E[exp x] E[exp y].
    """
    layer = weighing.layer
    case_of = layer.case_of
    logged = logged[case_of]
    normal = weighing.rest_covariances()
    both_logged = logged[:, :, None] & logged[:, None, :]
    means, covariances = np.empty(weighing.means.shape), np.empty(normal.shape)  # of each completion
    for part, values, shares, _, _ in weighing.at_nodes():
        is_log = logged[part, None, :]
        at_node = np.where(is_log, np.exp(values + np.einsum("cbb->cb", normal[part])[:, None, :] / 2), values)
        scales = np.where(is_log, at_node, 1)
        within = np.where(both_logged[part], np.expm1(normal[part]), normal[part])
        means[part] = np.einsum("cn,cnb->cb", shares, at_node)
        apart = at_node - means[part, None, :]
        covariances[part] = within * np.einsum("cn,cna,cnb->cab", shares, scales, scales)
        covariances[part] += np.einsum("cn,cna,cnb->cab", shares, apart, apart)
    impossible = posterior == 0  # and so perhaps not finite
    means[impossible] = covariances[impossible] = 0
    first = layer.completions.first[:-1]
    mean = np.add.reduceat(posterior[:, None] * means, first)
    apart = means - mean[case_of]
    total = covariances + apart[:, :, None] * apart[:, None, :]
    return mean, np.add.reduceat(posterior[:, None, None] * total, first)


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise BnemError("The model's means or variances are beyond the range of floating point. Change the units.")
    return values
