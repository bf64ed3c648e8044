"""`impute --draws` with no model. The benchmark `pooled-slopes` measures the coverage."""

import numpy as np
import pandas as pd
from pytest import approx

import bnem


def _slopes(frame):
    """Those of the last column on the others."""
    values = pd.get_dummies(frame.iloc[:, :-1], drop_first=True).assign(one=1).to_numpy(float)
    return np.linalg.lstsq(values, frame.iloc[:, -1])[0][:-1]


def _draws(holed, count):
    return [own.drop(columns="draw") for _, own in bnem.impute(holed, draws=count).groupby("draw")]


def test_weak_slopes_keep_their_size():
    random = np.random.default_rng(0)
    whole = pd.DataFrame(random.normal(size=(2000, 5))).add_prefix("X")
    holed = whole.assign(Y=random.normal(0.15 * whole.sum(axis=1)))
    holed.loc[::2, "Y"] = np.nan
    pooled = np.mean([_slopes(own) for own in _draws(holed, 20)], axis=0)
    assert pooled.mean() == approx(_slopes(holed.dropna()).mean(), rel=0.05)  # the maximum-likelihood estimate


def test_blanks_that_depend_on_the_outcome_leave_the_slopes_and_the_shapes():
    random, rows = np.random.default_rng(0), 3000
    x, group = random.lognormal(0, 0.6, rows).round(2), random.integers(3, size=rows)
    whole = pd.DataFrame({"X": x, "Group": np.array(list("abc"))[group], "Y": random.normal(x + group)})
    hidden = random.random((rows, 3)) < np.where(whole.Y > 2, 0.6, 0.05)[:, None] * [1, 1, 0]
    holed = whole.mask(hidden)
    draws = _draws(holed, 5)
    assert _slopes(holed.dropna()) != approx(_slopes(whole), abs=0.1)
    assert np.mean([_slopes(own) for own in draws], axis=0) == approx(_slopes(whole), abs=0.1)
    assert draws[0].X.isin(holed.X).all()
    assert draws[0].X.quantile([0.1, 0.5, 0.9]).tolist() == approx(whole.X.quantile([0.1, 0.5, 0.9]).tolist(), rel=0.05)


def test_the_draws_vary_as_much_as_the_estimate_is_uncertain():
    """Nothing predicts Y, so its mean is known only as well as from its observed third."""
    random = np.random.default_rng(0)
    holed = pd.DataFrame(random.normal(size=(300, 2)), columns=["X", "Y"])
    holed.loc[100:, "Y"] = np.nan
    draws = _draws(holed, 100)
    pooled = bnem.pool([own.Y.mean() for own in draws], [own.Y.sem() ** 2 for own in draws]).iloc[0]
    assert pooled.se == approx(holed.Y.sem(), rel=0.15)
    assert pooled.missing_information == approx(2 / 3, abs=0.1)


def test_draws_keep_a_curve():
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, 500)
    holed = pd.DataFrame({"X": x, "Y": np.where(np.arange(500) < 150, np.nan, random.normal(x * x, 0.5))})
    assert 0.4 < _draws(holed, 1)[0][:150].eval("Y - X * X").std() < 0.9
