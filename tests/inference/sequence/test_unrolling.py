import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.stats import norm

import bnem
from bnem.data.loading import load_here
from bnem.inference.dispatch import evidence_in, posterior_for
from bnem.inference.sequence.engine import sequence_engine
from bnem.options import ReadOptions
from bnem.threads import Resources
from tests import dynamic


def autoregression(intercept=2.0, weight=0.8, variance=1.5, latent=False):
    own = {"family": "gaussian", "previous": ["L"], "latent": latent, "initial": {"intercept": 9, "variance": 4}}
    variables = {"L": own | {"intercept": intercept, "weights": {"L@-1": weight}, "variance": variance}}
    if latent:
        variables["Y"] = {"family": "gaussian", "parents": ["L"], "intercept": 0, "weights": {"L": 1}, "variance": 0.5}
    return {"sequence": {"id": "id", "time": "t"}, "variables": variables}


def kalman(values, intercept=2.0, weight=0.8, variance=1.5, noise=0.0):
    """Each value's log-density given those before it."""
    mean, spread, shares = 9.0, 4.0, []
    for value in values:
        shares.append(0 if np.isnan(value) else norm.logpdf(value, mean, np.sqrt(spread + noise)))
        if not np.isnan(value):
            gain = spread / (spread + noise)
            mean, spread = mean + gain * (value - mean), (1 - gain) * spread
        mean, spread = intercept + weight * mean, weight**2 * spread + variance
    return np.array(shares)


@pytest.mark.parametrize(("latent", "column", "noise"), [(False, "L", 0), (True, "Y", 0.5)])
def test_shares_equal_the_kalman_filters(latent, column, noise):
    model = autoregression(latent=latent)
    rows = bnem.sample(model, 3, steps=8, blank=0.3)[["id", "t", column]][:-2]
    expected = np.concatenate([kalman(own[column], noise=noise) for _, own in rows.groupby("id")])
    assert list(bnem.score(model, rows, per_row=True)["log_likelihood"]) == approx(expected, abs=1e-8)


def test_one_series_with_blanks_is_fitted_to_the_maximum_and_keeps_its_first_step():
    rows = bnem.sample(autoregression(), 1, steps=40, blank=0.25)
    best = minimize(lambda x: -kalman(rows["L"], x[0], x[1], np.exp(x[2])).sum(), [2, 0.8, 0])
    record = bnem.fit(autoregression(), rows).fit
    assert record["log_likelihood"] == approx(-best.fun, abs=1e-3)
    assert (record["parameters"], record["warnings"]) == (3, [])


def test_a_forecast_of_values_widens():
    out = bnem.impute(autoregression(), pd.DataFrame({"id": [1], "t": [1], "L": [5.0]}), ahead=2, probabilities=True)
    assert list(out["L"]) == approx([5, 6, 6.8])
    assert list(out["SD(L)"] ** 2) == approx([0, 1.5, 1.5 + 0.8**2 * 1.5])


def test_after_a_long_run_of_hidden_values_the_stationary_distribution_holds():
    rows = pd.DataFrame({"id": 1, "t": [1, 1000], "L": [5.0, 6.0]})
    expected = norm.logpdf(5, 9, 2) + norm.logpdf(6, 2 / (1 - 0.8), np.sqrt(1.5 / (1 - 0.8**2)))
    assert bnem.score(autoregression(), rows)["log_likelihood"] == approx(expected)


def test_a_run_past_the_limit_is_refused():
    rows = pd.DataFrame({"id": 1, "t": [1, 10_001], "Y": [5.0, 6.0]})
    with pytest.raises(bnem.BnemError, match="link 10,001 steps. The limit is 10,000"):
        bnem.score(autoregression(latent=True), rows)


def test_a_series_past_that_limit_is_cut_where_it_is_observed():
    random = np.random.default_rng(0)
    values = np.where(random.random(20_500) < 0.1, np.nan, random.normal(10, size=20_500))
    rows = pd.DataFrame({"id": 1, "t": np.arange(len(values)), "L": values})
    assert list(bnem.score(autoregression(), rows, per_row=True)["log_likelihood"]) == approx(kalman(values), abs=1e-8)


def test_draws_of_a_cut_series_follow_the_posterior():
    rows = pd.DataFrame({"id": 1, "t": range(20), "L": [10.0] * 9 + [np.nan] + [12.0] * 10})
    drawn = bnem.impute(autoregression(), rows, draws=2000, known_tables=True).groupby("t")["L"]
    precision = (1 + 0.8**2) / 1.5
    mean = (2 + 0.8 * 10 + 0.8 * (12 - 2)) / 1.5 / precision
    assert list(drawn.mean()) == approx([10] * 9 + [mean] + [12] * 10, abs=0.08)
    assert list(drawn.var()) == approx([0] * 9 + [1 / precision] + [0] * 10, abs=0.1)


def panel():
    """A series that switches with a chain of states, and has a static parent. All may be blank."""
    by_state = [
        {"given": {"S": state}, "intercept": at, "weights": {"L@-1": 0.6, "Z": 0.3}, "variance": 1 + at}
        for at, state in enumerate("ab")
    ]
    at_first = [
        {"given": {"S": state}, "intercept": at, "weights": {"Z": 1}, "variance": 2} for at, state in enumerate("ab")
    ]
    moves = [{"given": {"S@-1": "a"}, "p": [0.7, 0.3]}, {"given": {"S@-1": "b"}, "p": [0.2, 0.8]}]
    variables = {
        "Unused": {"family": "table", "static": True, "states": ["u", "v"], "parents": [], "cpt": [0.3, 0.7]},
        "Z": {"family": "gaussian", "static": True, "parents": [], "intercept": 0, "variance": 1},
        "S": {
            "family": "table",
            "states": ["a", "b"],
            "parents": [],
            "previous": ["S"],
            "initial": [0.4, 0.6],
            "cpt": moves,
        },
        "L": {
            "family": "gaussian",
            "parents": ["S", "Z"],
            "previous": ["L"],
            "initial": {"regressions": at_first},
            "regressions": by_state,
        },
    }
    return {"sequence": {"id": "id", "time": "t"}, "variables": variables}


def test_segments_give_the_answers_of_whole_sequences(load):
    long, wide = dynamic.random_rows(panel(), 0, 12, 18, blank=0.2)
    model, whole = load(panel()), load(dynamic.unrolled(panel(), 18))
    assert bnem.score(model, long)["log_likelihood"] == approx(bnem.score(whole, wide)["log_likelihood"])
    ours = bnem.impute(model, long, probabilities=True)
    theirs = bnem.impute(whole, wide, probabilities=True)
    for column in ("L{}", "SD(L{})", "P(S{}=a)", "Z", "P(Unused=u)"):
        expected = [theirs[column.format(f"_{step + 1}")].iloc[case] for case, step in zip(long["id"], long["t"] - 1)]
        assert list(ours[column.format("")]) == approx(expected, abs=1e-5)


def test_each_segment_has_the_weight_of_its_sequence(load):
    long, _ = dynamic.random_rows(panel(), 1, 20, 18, blank=0.2)
    model = load(panel())
    cases = load_here(model, [long], ReadOptions(), Resources()).data.local
    engine = sequence_engine(model, {}, Resources(), cases)
    weights = np.random.default_rng(0).integers(3, size=20) / 2
    (evidence,) = evidence_in(model, cases)
    of_sequences = posterior_for(model, 10**9).log_evidence(evidence)
    assert engine.reweighted(weights).expect(model.factors()).log_likelihood == approx(weights @ of_sequences)
