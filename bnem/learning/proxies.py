"""Proxies: made-up cases that take the place of a model's earlier cases in an update.

One fit of everything would infer the earlier blanks again under the new parameters, but a model keeps only counts.
So cases are drawn from it, with as many blanks as the earlier ones had, and are weighted until they give exactly its
counts. Their likelihood then has the slope of the earlier cases', and nearly its curvature.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from bnem.arrays import Floats, Ints, starts_of
from bnem.data.cases import BLANK, Block, Cases, distinct_cases
from bnem.inference.blank_risks import weighing_blanks
from bnem.inference.structure import Structure
from bnem.learning.sketch import Groups, Sample, counts_by_sweeping
from bnem.model.network import BayesianNetwork

_MOST_PROXIES = 10_000
_MOST_CELLS = 200_000_000  # proxies times the cells of the tables, since each proxy's counts are looked at whole
_SWEPT_AT_ONCE = 250
_SLACK = 1e-5  # of a cell's count, up to `_MANY_CASES`: where the part starts that no proxy accounts for
_MANY_CASES = 1000
_RULED_OUT = 1e-4  # a weight that raking multiplies by less is on its way to 0
_LARGEST_LOG = 30  # of the factor by which a weight may grow
_MOST_STEPS = 1000
_MATCHED = 1e-5  # in standard errors


class Proxies(NamedTuple):
    """Weighted cases, and what they add to each table at the network's own parameters."""

    block: Block
    counts: dict[str, Floats]  # [row, state]
    n_observed: dict[str, Floats]  # [row]


def draw_cases(network: BayesianNetwork, seed: int) -> Block:
    """Distinct cases of a fitted network of tables, whose blanks fall as its counts say that the data's did."""
    random = np.random.default_rng(seed)
    size = max(1, min(_MOST_PROXIES, _MOST_CELLS // len(network.parameters())))
    cases = max(table.counts.sum() for table in network.tables.values())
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
        # `n_observed` says how often it was seen beside its parents. The other cases make up the rest of its values.
        has_parents = (codes[[network.position[parent] for parent in variable.parents]] >= 0).all(axis=0)
        in_row = np.bincount(rows, has_parents, len(table.p))
        of_row = np.minimum(table.n_observed / cases * size / np.maximum(in_row, 1), 1)
        seen = size * min(table.counts.sum() / cases, 1 - share_of_blanks(network, name))
        otherwise = (seen - of_row @ in_row) / max(size - in_row.sum(), 1)
        blank = 1 - np.where(has_parents, of_row[rows], otherwise)
        risks = np.array([variable.blank_risk.get(state, 1) for state in variable.states])[states[name]]
        is_blank = random.random(size) * risks.mean() < blank * risks
        codes[network.position[name]] = np.where(is_blank, BLANK, states[name])
    distinct, which = distinct_cases(codes)
    return Block.unweighted(distinct)._replace(weights=np.bincount(which) * cases / size)


def share_of_blanks(network: BayesianNetwork, name: str) -> float:
    """That of one variable in the earlier cases or, from a record that has only their sum, the mean of all."""
    record = network.fit or {}
    cases = record.get("cases_in_all") or record.get("cases") or 1
    if network.variables[name].latent:
        return 1
    if "blanks" in record:
        return record["blanks"].get(name, 0) / cases
    return record.get("missing_cells", 0) / (cases * (len(network.variables) - len(network.latent)))


def calibrated(network: BayesianNetwork, block: Block, memory: int) -> Proxies:
    """The cases under the weights that give the network's `counts` and `n_observed`, and are nearest their own.

    There always are such weights, since each cell also has a slack, observed or not, for what no case can give.
    """
    structure = Structure.of_network(network)
    tables = [network.tables[name] for name in network.lowered]
    row_starts = starts_of([len(table.p) for table in tables])
    to_rows = sparse.block_diag(
        [sparse.kron(sparse.eye_array(len(own.p)), np.ones((own.p.shape[1], 1))) for own in tables]
    )
    counts = sparse.vstack(list(_counts_by_case(network, structure, block, memory)))  # [case, cell]
    observed = _observed_by_case(structure, block) @ to_rows  # [case, row]
    each_cell = sparse.eye_array(structure.cells)
    features = sparse.block_array([[counts, observed], [each_cell, to_rows], [each_cell, None]], format="csr")
    targets = np.concatenate([*(table.counts.ravel() for table in tables), *(table.n_observed for table in tables)])
    slack = _SLACK * np.minimum(targets[: structure.cells], _MANY_CASES)
    unit = min(1, block.weights.sum() / _MANY_CASES)  # so that a few light cases are matched as closely
    weights = unit * _raked(features, np.concatenate([block.weights, slack, slack]) / unit, targets / unit)
    weights = np.where(weights[: block.size] > _RULED_OUT * block.weights, weights[: block.size], 0)
    by_table = (own.reshape(table.p.shape) for own, table in zip(structure.split(weights @ counts), tables))
    return Proxies(
        block=Block.joined([block._replace(weights=weights).select(weights > 0)]),
        counts=dict(zip(network.lowered, by_table)),
        n_observed=dict(zip(network.lowered, np.split(weights @ observed, row_starts[1:-1]))),
    )


def _counts_by_case(
    network: BayesianNetwork, structure: Structure, block: Block, memory: int
) -> Iterator[sparse.csr_array]:
    """[case, cell]: the expected counts of each case alone, for a few cases at a time."""
    factors = network.factors()
    for start in range(0, block.size, _SWEPT_AT_ONCE):
        cases = weighing_blanks(Cases.of(block.select(slice(start, start + _SWEPT_AT_ONCE))), structure.blank_risks)
        sample = Sample(cases[0], cases.subsets, (), whole=False)
        alone = Groups(np.arange(sample.block.size)[:, None], np.ones((sample.block.size, 1)))
        yield sparse.csr_array(np.array(list(counts_by_sweeping(structure, sample, factors, alone, memory))))


def _observed_by_case(structure: Structure, block: Block) -> sparse.csr_array:
    """[case, cell]: 1 where the case shows that it is in the cell."""
    found = [
        (np.flatnonzero(whole), span.start + cells[whole])
        for span, whole, cells in structure.observed_cells(block.values)
    ]
    cases, cells = np.hstack(found)
    return sparse.csr_array((np.ones(len(cases)), (cases, cells)), shape=(block.size, structure.cells))


def _raked(features: sparse.csr_array, weights: Floats, targets: Floats) -> Floats:
    """Raking: the weights w exp(features · λ) under which the features sum to the targets. The dual is convex in λ."""
    scales = np.sqrt(np.maximum(weights @ features.power(2), targets) + _MATCHED)

    def tilted(scaled: Floats) -> Floats:
        return weights * np.exp(np.minimum(features @ (scaled / scales), _LARGEST_LOG))

    def dual(scaled: Floats) -> tuple[float, Floats]:
        own = tilted(scaled)
        return (own - weights).sum() - (targets * scaled / scales).sum(), (own @ features - targets) / scales

    limits = {"maxiter": _MOST_STEPS, "ftol": 0, "gtol": _MATCHED}
    return tilted(optimize.minimize(dual, np.zeros(len(targets)), jac=True, method="L-BFGS-B", options=limits).x)
