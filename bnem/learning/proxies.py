"""Proxies: made-up cases that take the place of a model's earlier cases in an update.

One fit of everything would infer the earlier blanks again under the new parameters, but a model keeps only counts.
So cases are drawn from it, with as many blanks as the earlier ones had, and are weighted until they give exactly its
counts. Their likelihood then has the slope of the earlier cases', and nearly its curvature.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.data.cases import BLANK, Block, Cases, SequenceCases, distinct_cases
from bnem.data.dataset import Dataset
from bnem.data.sequences import with_template_cells
from bnem.inference.blank_risks import weighing_blanks
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.inference.sequence.engine import sequence_engine
from bnem.inference.structure import Structure
from bnem.learning.fitting import reweighted
from bnem.learning.sketch import Groups, Sample, counts_by_sweeping
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import initial
from bnem.threads import Resources, check_time

_MOST_ROWS = 10_000
_MOST_SEQUENCES = 300
_MOST_STEPS = 50_000  # in all the sequences, unless one is longer
_MOST_CELLS = 200_000_000  # proxies times the cells of the tables, since each proxy's counts are looked at whole
_SWEPT_AT_ONCE = 250
_SLACK = 1e-5  # of a cell's count, up to `_MANY_CASES`: where the part starts that no proxy accounts for
_MANY_CASES = 1000
_COMMON_CELL = 5  # cases. Rarer cells are matched more loosely, and would scale all the proxies down.
_RULED_OUT = 1e-4  # a weight that raking multiplies by less is on its way to 0
_LARGEST_LOG = 30  # of the factor by which a weight may grow
_MOST_ITERATIONS = 300  # of raking. Three times as many gain little, and take most of a large update's time.
_MATCHED = 1e-5  # in standard errors


class Proxies(NamedTuple):
    """Weighted cases, and what they add to each table at the network's own parameters."""

    cases: Cases
    counts: dict[str, Floats]  # [row, state]
    n_observed: dict[str, Floats]  # [row]


def draw_cases(network: BayesianNetwork, batch: Dataset, seed: int) -> Cases:
    """Cases of a fitted network of tables, which weigh about as much as those behind its counts."""
    random = np.random.default_rng(seed)
    if isinstance(batch.local, SequenceCases):
        return _draw_sequences(network, batch.local[0], batch.resources.memory, random)
    return Cases.of(_draw_rows(network, random))


def _draw_rows(network: BayesianNetwork, random: Random) -> Block:
    """Distinct rows, whose blanks fall as the counts say that the data's did."""
    size = max(1, min(_MOST_ROWS, _MOST_CELLS // len(network.parameters())))
    states: dict[str, Ints] = {}
    codes = np.full((len(network.variables), size), BLANK, np.int16)
    for name in network.parents_first():
        variable = network.variables[name]
        if variable.covariate:
            states[name] = codes[network.position[name]] = random.integers(len(variable.states), size=size)
            continue
        table = network.tables[name]
        rows = table.node.row_of(states, size)
        states[name] = (np.cumsum(table.p, axis=1)[rows, :-1] <= random.random((size, 1))).sum(axis=1)
        if variable.latent:
            continue
        has_parents = (codes[[network.position[parent] for parent in variable.parents]] >= 0).all(axis=0)
        risks = np.array([variable.blank_risk.get(state, 1) for state in variable.states])[states[name]]
        is_blank = random.random(size) * risks.mean() < risks * (1 - _chance_seen(network, name, rows, has_parents))
        codes[network.position[name]] = np.where(is_blank, BLANK, states[name])
    distinct, which = distinct_cases(codes)
    return Block.unweighted(distinct)._replace(weights=np.bincount(which) * cases_behind(network) / size)


def _chance_seen(network: BayesianNetwork, name: str, rows: Ints, has_parents: Bools) -> Floats:
    """[case]: that it shows a variable, given its row of the table and whether it shows the parents.

    `n_observed` says how often the variable was seen beside its parents. The other cases make up the rest.
    """
    table, cases, size = network.tables[name], cases_behind(network), len(rows)
    in_row = np.bincount(rows, has_parents, len(table.p))
    beside_parents = np.minimum(table.n_observed / cases * size / np.maximum(in_row, 1), 1)
    seen = size * min(table.counts.sum() / cases, 1 - share_of_blanks(network, name))
    otherwise = (seen - beside_parents @ in_row) / max(size - in_row.sum(), 1)
    return np.where(has_parents, beside_parents[rows], otherwise)


def share_of_blanks(network: BayesianNetwork, name: str) -> float:
    """That of one variable in the earlier cases or, from a record that has only their sum, the mean of all."""
    record = network.fit or {}
    cases = record.get("cases_in_all") or record.get("cases") or 1
    if network.variables[name].latent:
        return 1
    if "blanks" in record:
        return record["blanks"].get(name, 0) / cases
    return record.get("missing_cells", 0) / (cases * (len(network.variables) - len(network.latent)))


def cases_behind(network: BayesianNetwork) -> float:
    """About how many rows or steps the network has learned from: those of its fullest table."""
    return max(float(table.counts.sum()) for table in network.tables.values())


def _draw_sequences(template: BayesianNetwork, like: Block, memory: int, random: Random) -> SequenceCases:
    """Sequences about as long as the earlier ones, with the blanks and the covariates of the steps in `like`."""
    once = [name for name, own in template.variables.items() if own.static or name == initial(own.stands_for or "")]
    sequences = max((template.tables[name].counts.sum() for name in once if name in template.tables), default=0) or 1
    length = 1 + cases_behind(template) / sequences
    count = int(np.clip(_MOST_STEPS / length, 1, _MOST_SEQUENCES))
    lengths = np.ceil(length * (np.arange(count) + count / 2) / count).astype(int)  # which raking can choose among
    first = starts_of(lengths)
    steps = Block.unweighted(like.values[:, np.arange(first[-1]) % like.size])
    steps = steps._replace(weights=steps.weights * sequences / count)
    cells = {}
    for variable in template.declared:
        own = steps.values[template.position[variable.name]]
        cells[variable.name] = np.repeat(own[first[:-1]], lengths) if variable.static else own
    given = {
        name: own if template.variables[name].covariate else np.full_like(own, BLANK) for name, own in cells.items()
    }
    evidence = Evidence(with_template_cells(template, steps, first, given), boundaries=first)
    drawn = posterior_for(template, memory).sample(evidence, 1, random).values
    shown = {name: np.where(own < 0, BLANK, drawn[template.position[name]]) for name, own in cells.items()}
    return _sequences(with_template_cells(template, steps, first, shown), first)


def _sequences(steps: Block, first: Ints) -> SequenceCases:
    return SequenceCases(Cases.of(steps).blocks, firsts=[first])


def calibrated(network: BayesianNetwork, cases: Cases, possible: Bools, resources: Resources) -> Proxies:
    """The `possible` cases under the weights that give the network's `counts` and `n_observed`, and are nearest theirs.

    There always are such weights, since each cell also has a slack, observed or not, for what no case can give.
    """
    tables = [network.tables[name] for name in network.lowered]
    first_cell, first_row = starts_of([own.p.size for own in tables]), starts_of([len(own.p) for own in tables])
    row_of_cell = np.repeat(np.arange(first_row[-1]), np.concatenate([np.full(*own.p.shape) for own in tables]))
    to_rows = sparse.eye_array(first_row[-1], format="csr")[row_of_cell]  # [cell, row]
    if isinstance(cases, SequenceCases):
        counts, observed = map(sparse.vstack, zip(*_of_sequences(network, cases, resources)))
    else:
        counts, observed = map(sparse.vstack, zip(*_of_rows(network, cases, resources)))
    observed = observed @ to_rows

    # A line for each case, then for each cell's observed slack, then for its inferred slack.
    each_cell = sparse.eye_array(first_cell[-1])
    features = sparse.block_array([[counts, observed], [each_cell, to_rows], [each_cell, None]], format="csr")
    every_count = np.concatenate([table.counts.ravel() for table in tables])
    targets = np.concatenate([every_count, *(table.n_observed for table in tables)])
    start, slack = cases.weights() * possible, _SLACK * np.minimum(every_count, _MANY_CASES)
    unit = min(1, cases_behind(network) / _MANY_CASES)  # so that a few light cases are matched as closely
    weights = unit * _raked(features, np.concatenate([start, slack, slack]) / unit, targets / unit)[: len(start)]
    weights[weights < _RULED_OUT * start] = 0
    # Where raking was cut short, an excess would be counted anew in every update. A shortfall stays as pseudo-counts.
    is_common = every_count >= _COMMON_CELL * unit
    weights /= np.max((weights @ counts)[is_common] / every_count[is_common], initial=1)

    by_table = zip(tables, np.split(weights @ counts, first_cell[1:-1]))
    return Proxies(
        cases=reweighted(cases, weights, resources.memory),
        counts={table.node.name: own.reshape(table.p.shape) for table, own in by_table},
        n_observed=dict(zip(network.lowered, np.split(weights @ observed, first_row[1:-1]))),
    )


ByCase = Iterator[tuple[sparse.csr_array, sparse.csr_array]]  # [case, cell]: its expected counts, and those observed


def _of_rows(network: BayesianNetwork, cases: Cases, resources: Resources) -> ByCase:
    structure, factors, rows = Structure.of_network(network), network.factors(), cases[0]
    for start in range(0, rows.size, _SWEPT_AT_ONCE):
        some = weighing_blanks(Cases.of(rows.select(slice(start, start + _SWEPT_AT_ONCE))), structure.blank_risks)
        block = some[0]
        alone = Groups(np.arange(block.size)[:, None], np.ones((block.size, 1)))
        counts = counts_by_sweeping(structure, Sample(block, some.subsets, (), False), factors, alone, resources.memory)
        observed = np.zeros((block.size, structure.cells))
        for span, whole, cell in structure.observed_cells(block.values):
            observed[np.arange(block.size), span.start + cell] = whole
        yield sparse.csr_array(np.array(list(counts))), sparse.csr_array(observed)


def _of_sequences(template: BayesianNetwork, cases: SequenceCases, resources: Resources) -> ByCase:
    steps, factors = cases[0], template.factors()
    for start, stop in itertools.pairwise(cases.firsts[0]):
        check_time()
        alone = Block.unweighted(steps.values[:, start:stop])
        engine = sequence_engine(template, {}, resources, _sequences(alone, np.array([0, alone.size])))
        yield sparse.csr_array(engine.expect(factors).counts[None]), sparse.csr_array(engine.observed[None])


def _raked(features: sparse.csr_array, weights: Floats, targets: Floats) -> Floats:
    """Raking: the weights w exp(features · λ) under which the features sum to the targets. The dual is convex in λ."""
    scales = np.sqrt(np.maximum(weights @ features.power(2), targets) + _MATCHED)

    def tilted(scaled: Floats) -> Floats:
        return weights * np.exp(np.minimum(features @ (scaled / scales), _LARGEST_LOG))

    def dual(scaled: Floats) -> tuple[float, Floats]:
        own = tilted(scaled)
        return (own - weights).sum() - (targets * scaled / scales).sum(), (own @ features - targets) / scales

    limits = {"maxiter": _MOST_ITERATIONS, "ftol": 0, "gtol": _MATCHED}
    return tilted(optimize.minimize(dual, np.zeros(len(targets)), jac=True, method="L-BFGS-B", options=limits).x)
