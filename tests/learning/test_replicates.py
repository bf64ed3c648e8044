import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import bnem
from bnem.data.loading import load_here
from bnem.learning.fitting import fresh_replicates
from bnem.learning.resampling import Sampling
from bnem.options import ReadOptions
from bnem.threads import Resources

ONE = "variables: {X: {states: [yes, no]}}"
EVERY_FAMILY = """
variables:
  A: {}
  X: {family: gaussian, parents: [A], shared: [variance]}
  L: {family: logistic, parents: [X]}
  O: {family: ordinal, parents: [A]}
  N: {family: noisy-or, parents: [A]}
"""


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(0)
    a = random.integers(2, size=300)
    x = a + random.normal(size=300)
    logistic = (x + random.logistic(size=300) > 0).astype(int)
    ordinal = np.digitize(a + random.logistic(size=300), [0, 1])
    noisy = (random.random(300) < 0.2 + 0.5 * a).astype(int)
    return pd.DataFrame({"A": a, "X": x, "L": logistic, "O": ordinal, "N": noisy})


def test_every_family_has_intervals_and_replicates_that_read_back(load, mixed):
    fitted = bnem.fit(load(EVERY_FAMILY), mixed, bootstrap=30, keep_replicates=True)
    for name in fitted.variables:
        numbers, ends = fitted.family(name).parameters(), fitted.family(name).ci.reshape(-1, 2)
        assert (ends[:, 0] < numbers).all() and (numbers < ends[:, 1]).all()
    assert fitted.replicates.mean(axis=0) == approx(fitted.parameters(), abs=0.1)
    for path in ("fitted.yaml", "fitted.json"):
        bnem.save(fitted, path)
        assert (bnem.load(path).replicates == fitted.replicates).all()


def test_a_gaussian_networks_intervals_are_near_the_textbooks(load, mixed):
    bnem.save(bnem.fit(load("kind: gaussian\nedges: [[A, X]]"), mixed, bootstrap=300), "fitted.yaml")
    weight, _, variance = bnem.load("fitted.yaml").family("X").ci.reshape(-1, 2)
    line = stats.linregress(mixed.A, mixed.X)
    assert weight == approx(line.slope + np.array([-1.97, 1.97]) * line.stderr, abs=0.03)
    squares = np.square(mixed.X - line.intercept - line.slope * mixed.A).sum()
    assert variance == approx(squares / stats.chi2.ppf([0.975, 0.025], 298), abs=0.04)


@pytest.mark.parametrize("old, new", [("0.25, ", "0.251, "), ('["yes", "no"]', '["no", "yes"]')])
def test_replicates_do_not_outlive_an_edit(run, write, old, new):
    write("m.yaml", ONE)
    text = run("fit m.yaml - --bootstrap 5 --keep-replicates", stdin="X\nyes\nno\nno\nno\n").stdout
    assert "format: 3" in text and old in text
    write("kept.yaml", text)
    write("edited.yaml", text.replace(old, new))
    assert bnem.load("kept.yaml").replicates.shape == (5, 2)
    assert bnem.fit("kept.yaml", pd.DataFrame({"X": ["no"]}), update=True, strict=True).replicates is None
    assert "checksum:" not in run("convert edited.yaml").stdout


def test_a_replicate_rules_nothing_out_and_varies_like_jeffreys_posterior(load):
    frame = pd.DataFrame({"X": ["yes"] + ["no"] * 49})
    fitted = bnem.fit(load(ONE), frame)
    drawn = fresh_replicates(fitted, load_here(fitted, [frame], ReadOptions(), Resources()).data, 600, seed=0)[:, 0]
    posterior = stats.beta(1.5, 49.5)
    assert drawn.min() > 0
    assert (drawn.mean(), drawn.std()) == approx((posterior.mean(), posterior.std()), rel=0.1)


@pytest.mark.parametrize("design", [{"survey_weight": "w"}, {"cluster": "home"}])
@pytest.mark.parametrize("hits", [0, 30])
def test_weights_and_copies_are_no_new_evidence(load, design, hits):
    people = pd.DataFrame({"X": ["yes"] * hits + ["no"] * (100 - hits), "w": 1000, "home": range(100)})
    frame = people.loc[people.index.repeat(10)] if "cluster" in design else people
    ends = bnem.fit(load(ONE), frame, bootstrap=400, **design).tables["X"].ci[0, 0]
    assert ends == approx(stats.binomtest(hits, 100).proportion_ci(method="wilson"), abs=0.012)


def test_unequal_weights_widen_an_interval(load):
    frame = pd.DataFrame({"X": ["yes", "no"] * 100, "w": [1] * 150 + [12] * 50})
    kish = frame.w.sum() ** 2 / np.square(frame.w).sum()
    ends = bnem.fit(load(ONE), frame, bootstrap=400, survey_weight="w").tables["X"].ci[0, 0]
    assert np.ptp(ends) == approx(2 * 1.96 * np.sqrt(0.25 / kish), rel=0.1)


def test_few_clusters_are_warned_of_or_refused(load):
    frame = pd.DataFrame({"X": ["yes", "no", "no"] * 8, "six": np.arange(24) // 4, "three": np.arange(24) // 8})
    assert bnem.fit(load(ONE), frame, bootstrap=5, cluster="six").fit["warnings"][0]["code"] == "few-clusters"
    with pytest.raises(bnem.BnemError, match="3 independent groups"):
        bnem.fit(load(ONE), frame, bootstrap=5, cluster="three")


def test_a_cluster_is_held_out_whole():
    clusters = np.arange(60) // 6
    held_out = np.array(list(Sampling(np.full(60, 3.0), clusters).folds(5, seed=0)))
    assert (held_out.sum(axis=0) == 3).all() and set(held_out.reshape(5, 10, 6).sum(axis=2).ravel()) == {0, 18}
