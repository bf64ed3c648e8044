"""The short cut for dense normals gives what the general engine gives."""

import numpy as np
import pytest
from pytest import approx

from bnem.data.cases import Block
from bnem.families.base import Prior
from bnem.filling.table.normals import dense_normals
from bnem.inference.dispatch import posterior_for
from bnem.inference.mixed.dense import DenseEngine, DenseLayout
from bnem.inference.posterior import Evidence
from bnem.learning.parameters import NetworkParameters

CASES = 14


@pytest.fixture(params=[(1, 4), (3, 4), (8, 11)], ids=["one class", "spare lanes", "every lane, and many blanks"])
def both(request):
    """The short cut's engine and factors, and the general posterior with the same cases."""
    classes, size = request.param
    random, network = np.random.default_rng(0), dense_normals(size, classes)
    layout, parameters = DenseLayout(network), NetworkParameters(network, Prior())
    theta = layout.parameters(random.dirichlet(np.ones(classes)), random.normal(0, 0.4, (classes, size, size + 2)))
    values = random.choice([np.nan, 0, 1], (CASES, size)) * random.normal(size=(CASES, size))
    values[0], values[1], values[2, 1:] = np.nan, random.normal(size=size), np.nan
    codes = np.vstack([np.full(CASES, -1), -1 * np.isnan(values.T)]).astype(np.int16)
    evidence = Evidence(Block.unweighted(codes, values.T.copy()))
    engine = DenseEngine(layout, values, random.exponential(size=CASES))
    return engine, parameters.factors(theta), posterior_for(parameters.network_at(theta), 10**8), evidence


def _moments(posterior, evidence):
    """[variable, case]: the means and the variances."""
    names = posterior.model.continuous
    return map(np.array, zip(*map(posterior.moments(evidence, names).get, names)))


def test_the_likelihood_and_the_sufficient_statistics(both):
    engine, factors, posterior, evidence = both
    classes, size = engine.layout.classes, engine.layout.size
    log_likelihood, statistics = engine.expect(factors)
    assert log_likelihood == approx(engine.weights @ posterior.log_evidence(evidence))
    shares = posterior.marginals(evidence, ["class"])["class"] * engine.weights
    assert statistics[:classes] == approx(shares.sum(axis=1))

    codes = evidence.block.values.copy()
    codes[0] = last = classes - 1
    given = evidence.with_values(codes)
    means = np.vstack([next(_moments(posterior, given)), np.ones(CASES)])
    products = shares[last] * means @ means.T
    for case, share in enumerate(shares[last]):
        products[:-1, :-1] += share * posterior.covariance(given.select([case]), posterior.model.continuous)
    assert statistics[classes:].reshape(classes, size + 1, size + 1)[last] == approx(products)


def test_the_moments_of_blanks_and_of_their_draws(both):
    engine, factors, posterior, evidence = both
    normals, blank = engine.layout.normals(factors), np.isnan(engine.values.T)
    expected, variances = _moments(posterior, evidence)
    means, squares = np.zeros((2, *blank.shape))
    normals.add_moments(engine.values, means, squares)
    assert means[blank] == approx(expected[blank])
    assert (squares - means**2)[blank] == approx(variances[blank])

    drawn, _ = normals.drawn(engine.values[[2] * 20_000], np.random.default_rng(0))
    assert drawn.mean(axis=0) == approx(expected[:, 2], abs=0.05)
    assert drawn.var(axis=0) == approx(variances[:, 2], rel=0.08)
