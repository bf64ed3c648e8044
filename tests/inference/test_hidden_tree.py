"""The short cut for hidden trees gives what the general engine gives."""

import numpy as np
import pytest
from pytest import approx

from bnem.data.cases import Block
from bnem.families.table import Table
from bnem.inference.dispatch import posterior_for
from bnem.inference.hidden_tree import STATES, Edges, HiddenTreeEngine, HiddenTreeLayout
from bnem.inference.posterior import Evidence
from bnem.model.network import BayesianNetwork
from bnem.variable import Variable

SHAPES = {"one node": [None], "a fork, out of order": [None, 3, 3, 0], "two trees": [None, 0, None, 2, 2]}


def _network(parents, random, sharpness=1):
    """Children of 2, 3 or 4 states, and then their latent variables."""

    def variable(name, states, parent, latent):
        return Variable(name, tuple(map(str, range(states))), () if parent is None else (f"h{parent}",), latent)

    variables = [variable(f"x{at}", 2 + at % 3, at, False) for at in range(len(parents))]
    variables += [variable(f"h{at}", STATES, parent, True) for at, parent in enumerate(parents)]
    rows = {own.name: random.random((STATES if own.parents else 1, len(own.states))) ** sharpness for own in variables}
    tables = {name: Table.of(own / own.sum(axis=1, keepdims=True)) for name, own in rows.items()}
    return BayesianNetwork(variables={own.name: own for own in variables}, families=tables)


def _both(parents, cases, sharpness=1):
    """The short cut's engine, and the general posterior with the same cases."""
    random, size = np.random.default_rng(0), len(parents)
    network = _network(parents, random, sharpness)
    codes = np.array([random.integers(-1, 2 + at % 3, cases) for at in range(size)], np.int16)
    order = [int(name[1:]) for name in network.parents_first() if name[0] == "h"]
    edges = Edges(np.array(order), np.array([size if parent is None else parent for parent in parents]))
    chain = _network([None if parent is None else at - 1 for at, parent in enumerate(parents)], random)
    engine = HiddenTreeEngine(HiddenTreeLayout(chain), edges, codes)  # a layout serves any edges
    block = Block.unweighted(np.vstack([codes, np.full_like(codes, -1)]), np.zeros((0, cases)))
    return network, engine, posterior_for(network, 10**8), Evidence(block)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_likelihood_and_the_expected_counts(shape):
    network, engine, posterior, evidence = _both(SHAPES[shape], cases=19)
    log_likelihood, counts = engine.expect(network.parameters())
    assert log_likelihood == approx(posterior.log_evidence(evidence).sum())
    for at, name in enumerate(network.variables):
        informed = np.flatnonzero(engine.codes[at] >= 0) if name[0] == "x" else range(19)
        expected = sum(posterior.joint(evidence.select([row]), network.scope(name)) for row in informed)
        assert counts[network.parameter_spans[name]] == approx(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_predictions_for_blanks(shape):
    network, engine, posterior, evidence = _both(SHAPES[shape], cases=40)
    tree = engine.layout.tree(engine.edges, network.parameters())
    found = np.zeros((len(tree.emissions), 40))
    tree.add_means(engine.codes, tree.emissions_at, tree.emissions, found)
    marginals = posterior.marginals(evidence, [f"x{at}" for at in range(len(engine.codes))])
    assert found == approx(np.vstack([marginals[f"x{at}"] * (own < 0) for at, own in enumerate(engine.codes)]))


def test_a_long_chain_does_not_underflow():
    network, engine, posterior, evidence = _both([None, *range(999)], cases=2, sharpness=4)
    expected = posterior.log_evidence(evidence)
    assert expected.max() < np.log(1e-308)
    assert engine.expect(network.parameters()).log_likelihood == approx(expected.sum())
