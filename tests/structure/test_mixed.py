"""learn on tables that have numbers as well as states."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem


def links(model, same=lambda name: name):
    """Such as "A-B B-C", where `same` gives the column that a name stands for."""
    pairs = {tuple(sorted({same(parent), same(child)})) for parent, child in model.edges()}
    return " ".join(sorted("-".join(pair) for pair in pairs if len(pair) == 2))


def yes_or_no(log_odds, random):
    return np.where(random.logistic(size=len(log_odds)) < log_odds, "yes", "no")


def test_a_number_in_an_earlier_tier_has_its_true_effect_on_a_state():
    random = np.random.default_rng(0)
    age = random.normal(55, 12, 2000).round(1)
    model = bnem.learn(pd.DataFrame({"Age": age, "Ill": yes_or_no(0.1 * (age - 60), random)}), tier=["Age", "Ill"])
    for years, true in [(40, 0.119), (80, 0.881)]:
        assert bnem.query(model, {"Age": years})["posterior"]["Ill"]["yes"] == approx(true, abs=0.03)


def test_a_number_that_explains_the_blanks_corrects_the_share():
    random = np.random.default_rng(0)
    ill = np.arange(3000) % 2
    frame = pd.DataFrame({"Age": random.normal(42 + 16 * ill, 9).round(1), "Ill": np.where(ill, "yes", "no")})
    frame.loc[(frame.Age < 50) & (random.random(3000) < 0.85), "Ill"] = None
    assert (frame.Ill.dropna() == "yes").mean() > 0.7
    assert bnem.query(bnem.learn(frame))["posterior"]["Ill"]["yes"] == approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    "more",
    [
        pytest.param(lambda frame: {"Cm2": frame.Cm, "Cm3": frame.Cm, "Sex2": frame.Sex}, id="copies"),
        pytest.param(lambda frame: {"Cm2": (frame.Cm / 2.54).round(1), "Kg2": frame.Kg * 2.20462}, id="other units"),
        pytest.param(lambda frame: {"Level": 3.5, "Site": "north"}, id="constants"),
    ],
)
def test_columns_that_add_nothing_cost_no_other_link(more):
    random = np.random.default_rng(0)
    male = random.random(400) < 0.5
    cm = (165 + 12 * male + random.normal(0, 7, 400)).round(1)
    frame = pd.DataFrame({"Sex": np.where(male, "m", "f"), "Cm": cm, "Kg": random.normal(cm - 100, 8).round(1)})
    frame = frame.assign(**more(frame))
    model = bnem.learn(frame.mask(random.random(frame.shape) < 0.1), allow=["left-out"])
    assert links(model, same=lambda name: name.rstrip("23")) == "Cm-Kg Cm-Sex"


@pytest.mark.parametrize(("combine", "logged"), [(np.add, False), (np.multiply, True)])
def test_a_sum_or_a_product_is_exact_on_the_scale_that_is_chosen(combine, logged):
    a, b = np.random.default_rng(0).lognormal(3, 0.4, (2, 300)).round(1)
    model = bnem.learn(pd.DataFrame({"A": a, "B": b, "C": combine(a, b).round(2)}))
    assert [variable.log for variable in model.variables.values()] == [logged] * 3
    assert bnem.query(model, {"A": 12, "B": 30})["mean"]["C"] == approx(combine(12, 30), rel=1e-3)


@pytest.mark.parametrize(
    ("slope", "spread", "shared"),
    [(1, 1, ["weights", "variance"]), (1, 3, ["weights"]), (-1, 1, ["variance"]), (-1, 3, [])],
)
def test_groups_share_what_is_truly_the_same(slope, spread, shared):
    random = np.random.default_rng(0)
    other, (x, noise) = random.random(600) < 0.5, random.normal(size=(2, 600))
    y = np.where(other, 2 + slope * x + spread * noise, x + noise)
    model = bnem.learn(pd.DataFrame({"G": np.where(other, "b", "a"), "X": x, "Y": y}), tier=["G,X", "Y"])
    assert (links(model), model.family("Y").shared) == ("G-Y X-Y", shared)


def test_independent_columns_get_no_edges_whatever_their_tails():
    random = np.random.default_rng(0)
    columns = {
        "Normal": random.normal(size=800),
        "Skewed": random.exponential(size=800),
        "Wild": random.standard_t(3, 800),
        "Flat": random.random(800),
        "Two": random.choice(["a", "b"], 800),
        "Five": random.choice(list("abcde"), 800, p=[0.5, 0.3, 0.1, 0.07, 0.03]),
    }
    assert bnem.learn(pd.DataFrame(columns).mask(random.random((800, 6)) < 0.1)).edges() == []


def test_many_causes_that_add_up_make_a_logistic_variable_where_a_table_would_be_thin():
    random = np.random.default_rng(0)
    causes = random.random((1000, 7)) < 0.5
    frame = pd.DataFrame(np.where(causes, "y", "n")).add_prefix("X")
    model = bnem.learn(frame.assign(Y=yes_or_no(1.2 * (causes.sum(axis=1) - 3.5), random)))
    assert (model.family("Y").key, model.variables["Y"].parents) == ("logistic", tuple(frame.columns))
    assert all(edge["gain"] > 0 for edge in model.fit["edges"])


def test_links_that_no_query_could_integrate_are_named_and_covariates_bring_them_back():
    random = np.random.default_rng(0)
    causes = pd.DataFrame(random.normal(size=(500, 6)).cumsum(axis=1) / 2).add_prefix("X")
    effects = pd.DataFrame({f"Y{name}": yes_or_no(causes[name] / causes[name].std() * 1.5, random) for name in causes})
    frame, tiers = causes.join(effects), [list(causes), list(effects)]
    with pytest.warns(UserWarning, match="too wide for exact inference with X"):
        model = bnem.learn(frame, tier=tiers)
    assert set(bnem.query(model, {"YX0": "yes"}, target=list(effects)[1:])["posterior"]) == set(list(effects)[1:])

    variables = dict.fromkeys(causes, {"covariate": True, "numeric": True}) | {name: {} for name in effects}
    assert bnem.learn(frame, {"variables": variables}).edges() == list(zip(causes, effects))


def test_no_numeric_leaves_the_numbers_out_and_goes_with_no_model():
    frame = pd.DataFrame({"X": np.random.default_rng(0).normal(size=60), "G": ["a", "b"] * 30})
    assert list(bnem.learn(frame, numeric=False, allow=["left-out"]).variables) == ["G"]
    assert list(bnem.learn(frame, {"variables": {"G": {}}}, numeric=True).variables) == ["G"]
    with pytest.raises(bnem.BnemError, match="numeric=False"):
        bnem.learn(frame, {"variables": {"G": {}}}, numeric=False)


def test_a_question_that_one_group_is_never_asked_is_not_answered_for_them():
    random = np.random.default_rng(0)
    smoker = random.random(300) < 0.3
    frame = pd.DataFrame({"Smoker": smoker.astype(int), "Daily": np.where(smoker, random.uniform(5, 40, 300), np.nan)})
    bnem.save(bnem.fit(bnem.learn(frame), frame), "learned.yaml")
    new = pd.DataFrame({"Smoker": [0, 1], "Daily": np.nan})
    with pytest.warns(UserWarning, match="Daily is left blank in 1 row.*Smoker=0"):
        assert bnem.impute("learned.yaml", new).Daily.isna().tolist() == [True, False]
    assert bnem.impute("learned.yaml", new, allow=["not-applicable"]).Daily.notna().all()
