"""Numbers near the ends of floating point give the right answer or a message."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import yaml
from pytest import approx

import bnem
from tests.linear_gaussian import document, random_variables, rational_posterior, regression

SUM = "kind: gaussian\nvariables: {A: {intercept: 0, variance: 1}, B: {intercept: 0, variance: 1}, S: {parents: [A, B], latent: true, fixed: true, intercept: 0, weights: {A: 1, B: 1}, variance: %s}, C: {parents: [S], intercept: 0, weights: {S: 2}, variance: 1}}"


def _assert_exact(model, variables, given):
    """By `query`, which finds a covariance, and by `impute`, which finds only variances."""
    names, (mean, covariance) = list(variables), rational_posterior(variables, given)
    answer = bnem.query(model, given, names)
    assert list(answer["mean"].values()) == approx(mean, rel=1e-9)
    assert np.diag(pd.DataFrame(answer["covariance"])) == approx(np.diag(covariance), rel=1e-9, abs=0)
    filled = bnem.impute(model, pd.DataFrame([given], columns=names), probabilities=True).to_numpy(float)[0]
    assert filled[: len(names)] == approx(mean, rel=1e-9)
    assert filled[len(names) :] ** 2 == approx(np.diag(covariance), rel=1e-9, abs=0)


@pytest.mark.parametrize(("variance", "given"), [(1e-20, {"v5": 0.5}), (1e30, {"v5": 0.5}), (1e-100, {})])
@pytest.mark.parametrize("name", ["v1", "v2", "v3", "v4"])
@pytest.mark.parametrize("seed", range(3))
def test_an_extreme_variance_costs_the_posterior_no_digits(seed, name, variance, given, load):
    variables = random_variables(seed, 6)
    variables[name]["variance"] = variance
    _assert_exact(load(document(variables)), variables, given)


CANCELLING = {
    "the difference of two near copies": (
        {"X": regression(0, 1e4), "Y": regression(0, 1e-14, X=1), "D": regression(0, 1e-14, X=1, Y=-1)},
        {},
    ),
    "a small part of an exact total": (
        {
            "A": regression(),
            "B": regression(),
            "Small": regression(0, 1e-10),
            "Total": regression(0, 1e-22, A=1, B=1, Small=1),
        },
        {"Total": 0.0},
    ),
    "a faint weight in an exact total": (
        {"A": regression(), "B": regression(), "C": regression(), "Total": regression(0, 1e-22, A=1, B=1, C=1e-5)},
        {"Total": 1.0},
    ),
    "a weight whose square underflows": (
        {"A": regression(1), "B": regression(1), "Y": regression(A=1, B=1e-200)},
        {"Y": 3.0},
    ),
}


@pytest.mark.parametrize("scenario", CANCELLING)
def test_terms_that_cancel_cost_the_posterior_no_digits(scenario, load):
    variables, given = CANCELLING[scenario]
    _assert_exact(load(document(variables)), variables, given)


def test_a_long_explosive_chain_is_held_by_its_readings(load):
    """Its prior means overflow. The likelihood is that of the Kalman filter."""
    steps, readings = 1500, np.random.default_rng(0).normal(size=1500)
    variables = {"x0": regression(1)} | {f"x{at}": regression(1, **{f"x{at - 1}": 2}) for at in range(1, steps)}
    variables |= {f"y{at}": regression(**{f"x{at}": 1}) for at in range(steps)}
    mean, variance, expected = 1, 1, 0
    for reading in readings:
        expected -= (np.log(2 * np.pi * (variance + 1)) + (reading - mean) ** 2 / (variance + 1)) / 2
        gain = variance / (variance + 1)
        mean, variance = 1 + 2 * (mean + gain * (reading - mean)), 1 + 4 * gain
    frame = pd.DataFrame([[*[np.nan] * steps, *readings]], columns=list(variables))
    assert bnem.score(load(document(variables)), frame)["log_likelihood"] == approx(expected, rel=1e-12)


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
def test_overflow_is_an_error_and_never_a_result(load, samples, fixed, field, number):
    growth = yaml.safe_load((samples / "growth.true.yaml").read_text())
    marker = 123.0  # a file could not hold the largest numbers
    marked = {"Rainfall": marker, "Sunshine": 5.0} if field == "weights" else marker
    growth["variables"]["Height"] |= {field: marked, "fixed": fixed}
    model, frame = load(growth), pd.read_csv(samples / "growth.csv").head(60)
    model = model.with_parameters(np.where(model.parameters() == marker, number, model.parameters()))
    for action in (
        lambda: bnem.fit(model, frame, max_iter=20).fit["log_likelihood"],
        lambda: bnem.score(model, frame)["log_likelihood"],
        lambda: bnem.query(model, {"Yield": 3})["log_evidence"],
        lambda: bnem.impute(model, frame, probabilities=True).to_numpy(float),
        lambda: bnem.sample(model, 5).to_numpy(float),
    ):
        with contextlib.suppress(bnem.BnemError):
            assert np.isfinite(action()).all()


def test_a_row_whose_density_overflows_is_named(load, write):
    model = load(document({"X": regression(), "Y": regression(0, 1e-20, X=1)}))
    with pytest.raises(bnem.BnemError, match="d.csv:3: The model's numbers are so far from the data"):
        bnem.score(model, write("d.csv", "X,Y\n1,2\n1,1e150\n"))


def test_a_wild_start_is_named_as_a_possible_cause(load, samples):
    text = (samples / "growth.true.yaml").read_text().replace("variance: 25", "variance: 1e30")
    with pytest.raises(bnem.BnemError, match="too far from the data"):
        bnem.fit(load(text), samples / "growth.csv", plain=True)


def test_a_wild_variance_at_the_start_is_outgrown(load, samples):
    text = (samples / "growth.true.yaml").read_text()
    wild, tame = (bnem.fit(load(own), samples / "growth.csv") for own in (text.replace(": 25", ": 1e30"), text))
    assert wild.fit["log_likelihood"] == approx(tame.fit["log_likelihood"], abs=1e-6)
