"""On complete data the statistics are the textbook ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline

import bnem
from bnem.diagnostics.statistics import Statistic, mean_g2


def g2(table):
    return stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic


def counted(names, counts):
    cells = itertools.product(*(map(str, range(size)) for size in np.shape(counts)))
    return pd.DataFrame(cells, columns=list(names)).assign(n=np.ravel(counts))


def test_a_pair_is_g2_within_the_states_of_the_parents(load):
    counts = np.random.default_rng(0).integers(20, 90, (2, 3, 2))
    data = counted("BAC", counts)
    found = bnem.diagnose(bnem.fit(load("edges: [[A, B], [B, C]]"), data, weight="n"), data, weight="n")
    (pair,) = found["pairs"]
    assert (pair["variables"], pair["given"], pair["df"]) == (["A", "C"], ["B"], 4)
    assert pair["statistic"] == pytest.approx(g2(counts[0]) + g2(counts[1]))
    assert (found["overall"]["g2"], found["overall"]["df"]) == (pytest.approx(pair["statistic"]), 4)
    assert pair["p"] == pytest.approx(4 * stats.chi2.sf(pair["statistic"], 4), rel=0.2)


def test_a_table_is_compared_as_two_samples_or_else_as_exact(load):
    old, new = [30, 50, 20], [400, 350, 250]
    fitted = bnem.fit(load("variables: {A: {}}"), counted("A", old), weight="n", alpha=5)
    exact = load("variables: {A: {states: [0, 1, 2], cpt: [0.3, 0.5, 0.2]}}")
    one_sample = stats.power_divergence(new, [300, 500, 200], lambda_="log-likelihood").statistic
    for model, expected in ((fitted, g2([old, new])), (exact, one_sample)):
        (table,) = bnem.diagnose(model, counted("A", new), weight="n")["tables"]
        assert (table["statistic"], table["df"]) == (pytest.approx(expected, rel=1e-4), 2)
        assert table["worst"]["state"] == "1"


@pytest.mark.parametrize("table", [[[1, 0], [0, 1]], [[1, 0, 2], [0, 40, 3]], [[30, 25], [20, 60]]])
def test_the_mean_of_g2_is_that_over_all_tables_with_the_same_margins(table):
    table = np.array(table, float)
    first, columns = table[0].sum(), table.sum(axis=0)
    rows = [np.array(row) for row in itertools.product(*(range(int(n) + 1) for n in columns)) if sum(row) == first]
    chance = stats.multivariate_hypergeom(columns.astype(int), int(first)).pmf
    expected = sum(chance(row) * g2([row, columns - row]) for row in rows)
    assert mean_g2(table[None]) == pytest.approx(expected, rel=0.03)


def test_p_values_that_round_to_zero_are_still_ordered():
    assert Statistic.chi_squared(1300, 3).log_p == pytest.approx(stats.chi2.logsf(1300, 3))
    assert Statistic.chi_squared(5000, 1).worst_first < Statistic.chi_squared(5100, 300).worst_first


def test_a_continuous_pair_is_the_t_test_of_their_partial_correlation(load):
    x, noise, other = np.random.default_rng(1).normal(size=(3, 40))
    data = pd.DataFrame({"X": x + 1e9, "Y": x + noise, "Z": x + 0.5 * noise + other})
    found = bnem.diagnose(bnem.fit(load("kind: gaussian\nedges: [[X, Y], [X, Z]]"), data), data)
    y, z = (data[name] - np.polyval(np.polyfit(x, data[name], 1), x) for name in "YZ")
    r = stats.pearsonr(y, z).statistic
    t_test = 2 * stats.t.sf(abs(r) * np.sqrt(37 / (1 - r**2)), 37)
    assert found["pairs"][0]["p"] == pytest.approx((4 + len(found["curves"])) * t_test, rel=0.02)


@pytest.mark.parametrize("family", ["logistic", "ordinal"])
def test_a_pair_with_a_regression_is_the_fall_in_deviance(load, family):
    data = counted("ABY", np.random.default_rng(2).integers(100, 400, (2, 3, 3)))
    text = "variables: {A: {covariate: true}, B: {covariate: true}, Y: {family: %s, states: [0, 1, 2], parents: %s}}"
    small, large = (bnem.fit(load(text % (family, parents)), data, weight="n") for parents in ("[A]", "[A, B]"))
    (pair,) = bnem.diagnose(small, data, weight="n")["pairs"]
    assert pair["statistic"] == pytest.approx(2 * (large.fit["log_likelihood"] - small.fit["log_likelihood"]), rel=0.01)
    assert pair["df"] == large.fit["parameters"] - small.fit["parameters"]


def test_with_blanks_overall_is_the_likelihood_ratio_against_all_edges(load, samples):
    data = pd.read_csv(samples / "shoppers.csv")
    small = bnem.fit(load("edges: [[Online, Bulk], [Bulk, Organic]]"), data)
    full = bnem.fit(load("edges: [[Online, Bulk], [Bulk, Organic], [Online, Organic]]"), data)
    overall = bnem.diagnose(small, data)["overall"]
    assert overall["g2"] == pytest.approx(2 * (full.fit["log_likelihood"] - small.fit["log_likelihood"]), abs=0.01)
    assert overall["df"] == 12


def test_classes_follow_from_each_cases_posterior(load):
    model = load(
        "variables:\n  L: {states: [a, b], latent: true, cpt: [0.5, 0.5]}\n"
        "  X: {states: [0, 1], parents: [L], cpt: [{given: {L: a}, p: [0.9, 0.1]}, {given: {L: b}, p: [0.1, 0.9]}]}"
    )
    classes = bnem.diagnose(model, counted("X", [3, 1]), weight="n")["classes"]["L"]
    assert classes["shares"] == pytest.approx({"a": 0.7, "b": 0.3})
    assert classes["entropy"] == pytest.approx(1 - stats.entropy([0.9, 0.1], base=2))
    assert classes["classification"]["b"] == pytest.approx({"a": 0.1, "b": 0.9})


def test_a_curve_is_the_f_test_of_a_natural_spline(load):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    y = x + 0.1 * x * x + random.normal(size=400)
    data = pd.DataFrame({"X": x, "Y": y})
    model = bnem.fit(load("variables: {X: {family: gaussian}, Y: {family: gaussian, parents: [X]}}"), data)
    (curve,) = bnem.diagnose(model, data)["curves"]
    knots = np.quantile(x, [0.05, 0.275, 0.5, 0.725, 0.95], method="lower")
    spline, inside = CubicSpline(knots, np.eye(5), bc_type="natural"), np.clip(x, knots[0], knots[-1])
    bent = np.linalg.lstsq(spline(inside) + (x - inside)[:, None] * spline(inside, 1), y)[1][0]
    straight = np.linalg.lstsq(np.vander(x, 2), y)[1][0]
    exact = stats.f.sf((straight - bent) / 3 / (bent / 395), 3, 395)
    assert stats.chi2.sf(curve["statistic"], curve["df"]) == pytest.approx(exact, rel=1e-3)
