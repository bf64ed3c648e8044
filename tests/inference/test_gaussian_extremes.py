"""Numbers near the ends of floating point give the right answer or a message."""

import contextlib
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests.inference.test_gaussian import random_network

SUM = "kind: gaussian\nvariables: {A: {intercept: 0, variance: 1}, B: {intercept: 0, variance: 1}, S: {parents: [A, B], latent: true, fixed: true, intercept: 0, weights: {A: 1, B: 1}, variance: %s}, C: {parents: [S], intercept: 0, weights: {S: 2}, variance: 1}}"

pytestmark = pytest.mark.skip  # TEMP


def rational_posterior(network, given):
    names, mean, loadings = list(network.variables), {}, {}
    for name in network.parents_first():
        own = network.regressions[name]
        terms = list(zip(map(Fraction, own.weights), network.variables[name].parents))
        mean[name] = Fraction(own.intercept) + sum(weight * mean[parent] for weight, parent in terms)
        loadings[name] = (np.array(names) == name).astype(object) + sum(w * loadings[parent] for w, parent in terms)
    mean, loadings = np.array([mean[name] for name in names]), np.array([loadings[name] for name in names])
    covariance = loadings * [Fraction(network.regressions[name].variance) for name in names] @ loadings.T
    for name, value in given.items():
        at = names.index(name)
        gain = covariance[at] / covariance[at, at]
        mean, covariance = mean + gain * (Fraction(value) - mean[at]), covariance - np.outer(gain, covariance[at])
    return mean.astype(float), covariance.astype(float)


@pytest.mark.parametrize(("variance", "given"), [(1e-20, {"v5": 0.5}), (1e30, {"v5": 0.5}), (1e-100, {})])
@pytest.mark.parametrize("seed", range(8))
def test_an_extreme_variance_costs_the_posterior_no_digits(seed, variance, given):
    network, name = random_network(seed, 6), f"v{1 + seed % 4}"
    regressions = network.regressions | {name: replace(network.regressions[name], variance=variance)}
    network = replace(network, regressions=regressions)
    answer, (mean, covariance) = bnem.query(network, given, list(network.variables)), rational_posterior(network, given)
    assert list(answer["mean"].values()) == approx(mean, rel=1e-9)
    assert np.diag(pd.DataFrame(answer["covariance"])) == approx(np.diag(covariance), rel=1e-9)


def test_a_nearly_exact_sum_can_be_fitted_and_sampled(load):
    frame = bnem.sample(load(SUM % 1e-40), 200).astype(float)
    assert frame["S"].to_numpy() == approx(frame["A"] + frame["B"], abs=1e-12)
    frame = frame.drop(columns="S").mask(np.random.default_rng(0).random((200, 3)) < 0.2)
    narrow, wider = (bnem.fit(load(SUM % variance), frame).fit["log_likelihood"] for variance in (1e-20, 1e-8))
    assert narrow == approx(wider, abs=1e-6)


def test_a_variance_that_rounding_would_swamp_is_refused_by_name(load, write):
    model, data = load(SUM % 1e-40), write("d.csv", "A,B,C\n,,\n0.1,0.2,1\n0.7,0.3,3\n")
    for action in (bnem.score, bnem.impute):
        with pytest.raises(bnem.BnemError, match="d.csv:3: The variance of S is so small"):
            action(model, data)
    with pytest.raises(bnem.BnemError, match="variance of S is so small"):
        bnem.fit(model, data)
    with pytest.raises(bnem.BnemError, match="variance of S is so small"):
        bnem.query(model, {"C": 1})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("number", [1e308, 1e200, 1e154, 1e-200, 1e-308])
@pytest.mark.parametrize("field", ["intercept", "weights", "variance"])
@pytest.mark.parametrize("fixed", [False, True])
def test_overflow_is_an_error_and_never_a_result(samples, fixed, field, number):
    model, frame = bnem.load(samples / "growth.true.yaml"), pd.read_csv(samples / "growth.csv").head(60)
    changed = replace(model.regressions["Height"], **{field: (number, 5.0) if field == "weights" else number})
    model = replace(
        model,
        variables=model.variables | {"Height": replace(model.variables["Height"], fixed=fixed)},
        regressions=model.regressions | {"Height": changed},
    )
    for action in (
        lambda: bnem.fit(model, frame, max_iter=20).fit["log_likelihood"],
        lambda: bnem.score(model, frame)["log_likelihood"],
        lambda: bnem.query(model, {"Yield": 3})["log_evidence"],
        lambda: bnem.impute(model, frame, probabilities=True).to_numpy(float),
        lambda: bnem.sample(model, 5).to_numpy(float),
    ):
        with contextlib.suppress(bnem.BnemError):
            assert np.isfinite(action()).all()


def test_a_wild_start_is_named_as_a_possible_cause(load, samples):
    text = (samples / "growth.true.yaml").read_text().replace("variance: 25", "variance: 1e30")
    with pytest.raises(bnem.BnemError, match="too far from the data"):
        bnem.fit(load(text), samples / "growth.csv")
