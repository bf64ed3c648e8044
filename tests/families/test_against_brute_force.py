import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import brute_force


@pytest.mark.parametrize("seed", range(12))
def test_each_rows_density(seed, load):
    document = brute_force.random_document(seed)
    frame = brute_force.random_rows(document, seed, 8, blank=0.35)
    expected = [brute_force.log_density(document, row) for row in frame.to_dict("records")]
    assert bnem.score(load(document), frame, per_row=True)["log_likelihood"].tolist() == approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_posteriors_means_and_covariances(seed, load):
    document = brute_force.random_document(seed)
    variables = document["variables"]
    numeric = [name for name, own in variables.items() if own.get("family") == "gaussian"]
    discrete = [name for name, own in variables.items() if "states" in own and "family" in own]
    row = brute_force.random_rows(document, seed, 1, blank=0).iloc[0].drop([*numeric, *discrete[:2]]).to_dict()
    answer, total = bnem.query(load(document), row), brute_force.expectation(document, row, lambda values: 1)

    def mean(function):
        return brute_force.expectation(document, row, function) / total

    for name in discrete[:2]:
        assert answer["posterior"][name]["s1"] == approx(mean(lambda values, name=name: values[name] == "s1"), abs=1e-6)
    x, y = (brute_force.number(document, name) for name in numeric)
    assert list(answer["mean"].values()) == approx([mean(x), mean(y)], rel=1e-4, abs=1e-6)
    covariance = mean(lambda values: x(values) * y(values)) - mean(x) * mean(y)
    assert answer["covariance"][numeric[0]][numeric[1]] == approx(covariance, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_draws_follow_the_posterior(seed, load):
    document = brute_force.random_document(seed)
    model, row = load(document), brute_force.random_rows(document, seed, 1, blank=0.6)
    answer = bnem.query(model, row.iloc[0].dropna().to_dict())
    drawn = bnem.impute(model, row, draws=20_000, known_tables=True)
    for name, p in answer.get("posterior", {}).items():
        assert (drawn[name] == "s1").mean() == approx(p["s1"], abs=0.015)
    for name, mean in answer.get("mean", {}).items():
        assert drawn[name].mean() == approx(mean, abs=4 * np.sqrt(answer["covariance"][name][name] / 20_000))


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_fit_ends_where_no_number_can_be_improved(seed, plain, load):
    """`score` is checked above, and shares neither the sums nor the M-step with `fit`."""
    document = brute_force.random_document(seed)
    model, random = load(document), np.random.default_rng(seed)
    covariates = pd.DataFrame({"K": random.choice(["k0", "k1"], 1200), "Z": random.normal(size=1200)})
    blank = covariates.assign(**dict.fromkeys(list(document["variables"])[2:]))
    frame = bnem.impute(model, blank, draws=1, known_tables=True).drop(columns="draw").reset_index(drop=True)
    frame.iloc[:, 2:] = frame.iloc[:, 2:].mask(random.random((1200, 7)) < 0.15)
    fitted = bnem.fit(model, frame, plain=plain, max_iter=15 if plain else 1000)
    best = fitted.fit["log_likelihood"]
    assert bnem.score(fitted, frame)["log_likelihood"] == approx(best, abs=1e-6)
    assert np.diff(fitted.fit["trace"]).min() > -1e-6
    regressions = np.concatenate(
        [
            np.full(len(own.parameters()), own.key in ("gaussian", "logistic", "ordinal"))
            for own in fitted.families.values()
        ]
    )
    for _ in range(0 if plain else 3):
        nudge = 1e-4 * random.normal(size=len(regressions)) * regressions
        up, down = (
            bnem.score(fitted.with_parameters(fitted.parameters() + s * nudge), frame)["log_likelihood"]
            for s in (1, -1)
        )
        assert abs(up - down) < 2e-5 and max(up, down) < best + 1e-6


@pytest.mark.parametrize("slope", [0.5, 8, 40])
def test_a_steep_logistic_curve_is_integrated_accurately(slope, load):
    from scipy import integrate, special, stats

    odds = {"y": {"intercept": 1, "weights": {"X": slope}}}
    x = {"family": "gaussian", "intercept": 0.3, "variance": 1}
    model = load(
        {"variables": {"X": x, "Y": {"family": "logistic", "states": ["n", "y"], "parents": ["X"], "log_odds": odds}}}
    )
    exact, _ = integrate.quad(
        lambda x: special.expit(1 + slope * x) * stats.norm.pdf(x, 0.3), -12, 12, points=[-1 / slope]
    )
    assert bnem.query(model, target="Y")["posterior"]["Y"]["y"] == approx(exact, abs=1e-9)


def test_a_wide_logistic_sums_only_over_the_parents_that_a_case_hides(load):
    random, names = np.random.default_rng(0), [f"p{index}" for index in range(40)]
    weights = dict(zip(names, random.normal(size=40).tolist()))
    variables = {name: {"states": ["0", "1"], "cpt": [0.7, 0.3]} for name in names}
    odds = {"1": {"intercept": -1, "weights": {name: {"1": weight} for name, weight in weights.items()}}}
    document = {
        "variables": variables | {"Y": {"family": "logistic", "states": ["0", "1"], "parents": names, "log_odds": odds}}
    }
    model = load(document)
    for own in variables.values():
        own |= {"family": "table", "cpt": [{"given": {}, "p": own["cpt"]}]}
    frame = brute_force.random_rows(document, 0, 10, blank=0.1)
    expected = [brute_force.log_density(document, row) for row in frame.to_dict("records")]
    assert bnem.score(model, frame, per_row=True)["log_likelihood"].tolist() == approx(expected)
    with pytest.raises(bnem.BnemError, match="DataFrame:1: this case is too wide"):
        bnem.score(model, frame.assign(**dict.fromkeys(names), Y="1"))


@pytest.mark.parametrize("seed", range(6))
def test_the_most_probable_causes_of_a_noisy_or(seed, load):
    """It is the sum over which of them acted that counts, and not the likeliest one."""
    random, names = np.random.default_rng(seed), list("ABCDE")
    present, strengths = random.uniform(0.3, 0.5, 5), random.uniform(0.1, 0.4, 5)
    variables = {name: {"states": ["0", "1"], "cpt": [1 - p, p]} for name, p in zip(names, present.tolist())}
    effect = {"family": "noisy-or", "states": ["0", "1"], "parents": names, "leak": 0.01}
    model = load({"variables": variables | {"Y": effect | {"strengths": dict(zip(names, strengths.tolist()))}}})

    def probability(causes):
        return np.where(causes, present, 1 - present).prod() * (1 - 0.99 * np.where(causes, 1 - strengths, 1).prod())

    best = dict(zip(names, map(str, max(np.ndindex(*[2] * 5), key=probability))))
    assert bnem.query(model, {"Y": "1"}, most_probable=True)["most_probable"]["at"] == best
    filled = bnem.impute(model, pd.DataFrame([dict.fromkeys(names) | {"Y": "1"}]))
    assert filled[names].astype(str).iloc[0].to_dict() == best
