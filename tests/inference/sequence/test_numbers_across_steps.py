import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.stats import norm

import bnem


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


def test_a_forecast_of_numbers_widens():
    out = bnem.impute(autoregression(), pd.DataFrame({"id": [1], "t": [1], "L": [5.0]}), ahead=2, probabilities=True)
    assert list(out["L"]) == approx([5, 6, 6.8])
    assert list(out["SD(L)"] ** 2) == approx([0, 1.5, 1.5 + 0.8**2 * 1.5])


def test_a_long_run_of_hidden_numbers_is_refused():
    rows = pd.DataFrame({"id": 1, "t": [1, 1000], "L": [5.0, 6.0]})
    with pytest.raises(bnem.BnemError, match="the limit is 500"):
        bnem.score(autoregression(), rows)
