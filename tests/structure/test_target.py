"""learn --target, held against the true posterior of simulated data and against scikit-learn."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegressionCV
from sklearn.preprocessing import scale

import bnem
from bnem import BnemError


def related(rows, numbers, states, classes, seed=0):
    """Columns with a common factor, a target that is linear in them, and its true mean or probabilities."""
    random = np.random.default_rng(seed)
    values = (random.normal(size=(rows, 1)) + random.normal(size=(rows, numbers + states))).round(2)
    values[:, numbers:] = np.sign(values[:, numbers:] + 0.001)
    frame = pd.DataFrame(values).add_prefix("x")
    for name in frame.columns[numbers:]:
        frame[name] = np.where(frame[name] > 0, "yes", "no")
    effects = values @ random.uniform(-0.5, 1, (numbers + states, max(classes, 1)))
    if not classes:
        return frame.assign(T=effects[:, 0] + random.normal(size=rows)), effects[:, 0]
    drawn = (effects + random.gumbel(size=effects.shape)).argmax(axis=1)
    return frame.assign(T=np.array(list("abcdefgh"))[drawn]), softmax(effects, axis=1)


def blanked(frame, share):
    hidden = np.random.default_rng(1).random(frame.shape) < share
    return frame.mask(hidden & (frame.columns != "T"))


def prediction(model, rows):
    score = bnem.score(model, rows, target="T")
    assert score["impossible_cases"] == 0
    return score["prediction"]


@pytest.mark.parametrize(("numbers", "states", "classes"), [(4, 3, 2), (0, 6, 2), (6, 2, 6)])
def test_the_posterior_is_near_the_true_one(numbers, states, classes):
    frame, truth = related(2000, numbers, states, classes)
    model = bnem.learn(blanked(frame[:1500], 0.1), target="T")
    rows = bnem.impute(model, frame[1500:], target="T", probabilities=True)
    found = rows[[f"P(T={state})" for state in "abcdefgh"[:classes]]].to_numpy()
    assert (truth[1500:] * np.log(truth[1500:] / found)).sum(axis=1).mean() < 0.006 * classes


def test_it_predicts_a_real_table_as_well_as_a_tuned_logistic_regression():
    frame = load_wine(as_frame=True).frame.rename(columns={"target": "T"})
    inputs, truth = scale(frame.drop(columns="T")), frame["T"].to_numpy()
    peer = LogisticRegressionCV(scoring="neg_log_loss", cv=3, l1_ratios=[0], use_legacy_attributes=False)
    chances = peer.fit(inputs[::2], truth[::2]).predict_proba(inputs[1::2])
    peer_loss = -np.log(chances[np.arange(len(chances)), truth[1::2]]).mean()
    assert prediction(bnem.learn(frame[::2], target="T"), frame[1::2])["log_loss"] < peer_loss + 0.02


def test_a_column_stands_in_for_a_blank_one_though_no_training_row_had_blanks():
    random = np.random.default_rng(2)
    cause = random.random(1500) < 0.5
    frame = pd.DataFrame({"Cause": cause, **{name: cause ^ (random.random(1500) < 0.05) for name in "AB"}})
    frame["T"] = np.where(random.random(1500) < np.where(cause, 0.9, 0.2), "yes", "no")
    model = bnem.learn(frame, target="T")
    assert bnem.query(model, given={"A": True}, target="T")["posterior"]["T"]["yes"] == pytest.approx(0.865, abs=0.04)
    assert bnem.query(model, target="T")["posterior"]["T"]["yes"] == pytest.approx(
        frame["T"].eq("yes").mean(), abs=0.01
    )


def test_rows_whose_target_is_blank_keep_its_share_right():
    random = np.random.default_rng(0)
    ill = np.arange(2000) % 2
    age = random.normal(42 + 16 * ill, 9).round(1)
    asked = (age >= 50) | (random.random(2000) < 0.15)
    model = bnem.learn(pd.DataFrame({"Age": age, "T": np.where(asked, np.where(ill, "yes", "no"), None)}), target="T")
    assert bnem.query(model, target="T")["posterior"]["T"]["yes"] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("classes", [0, 8])
def test_rows_with_many_blanks_are_never_too_wide(classes):
    frame, _ = related(260, 10, 40, classes)
    model = bnem.learn(blanked(frame[:200], 0.3), target="T")
    losses = [prediction(model, blanked(frame[200:], share))["log_loss"] for share in (0.2, 1 - 1 / 25)]
    assert losses[0] < losses[1] < np.inf


@pytest.mark.parametrize(("numbers", "states"), [(4, 3), (1, 14)])
def test_a_number_is_predicted_with_the_true_noise(numbers, states):
    frame, means = related(1500, numbers, states, classes=0)
    model = bnem.learn(blanked(frame[:1000], 0.1), target="T")
    rows = bnem.impute(model, frame[1000:], target="T", probabilities=True)
    assert np.sqrt(np.square(rows["T"] - means[1000:]).mean()) < 0.3
    assert rows["SD(T)"].mean() == pytest.approx(1, abs=0.15)


def test_a_total_of_many_ratings_is_found_exactly():
    ratings = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 10))).add_prefix("q")
    model = bnem.learn(ratings.assign(T=ratings.sum(axis=1)), target="T")
    assert bnem.query(model, given=dict.fromkeys(ratings, 4), target="T")["mean"]["T"] == pytest.approx(40, abs=0.01)


@pytest.fixture(scope="module")
def money():
    """A class that is likeliest at middling sums, of which some are very large."""
    random = np.random.default_rng(0)
    sums = np.exp(random.normal(7, 1.5, 800)).round()
    chances = 0.9 - 0.8 * np.tanh(np.abs(np.log(sums) - 7) / 2)
    frame = pd.DataFrame({"Sum": sums, "x": random.normal(size=800).round(1)})
    frame["T"] = np.where(random.random(800) < chances, "yes", "no")
    return blanked(frame, 0.05), bnem.learn(blanked(frame, 0.05), target="T")


def test_the_effect_of_a_number_may_bend_and_levels_off(money):
    _, model = money
    assert set(model.latent) == {"Profile", "Sum band"}
    found = [bnem.query(model, given={"Sum": own}, target="T")["posterior"]["T"]["yes"] for own in (50, 1100, 3e4, 1e8)]
    assert found == pytest.approx([0.2, 0.85, 0.2, 0.2], abs=0.12)


def test_a_value_under_all_the_others_is_not_taken_for_one_of_the_long_upper_tail():
    random = np.random.default_rng(0)
    logs = random.normal(size=600)
    frame = pd.DataFrame({"Pay": 20_000 + np.exp(9 + 2 * logs).round(), "T": random.logistic(size=600) < 2 * logs})
    model = bnem.learn(frame, target="T")
    found = [bnem.query(model, given={"Pay": own}, target="T")["posterior"]["T"]["True"] for own in (-1e7, 5000, 1e8)]
    assert "Pay band" in model.latent and found == pytest.approx([0, 0, 1], abs=0.12)


def test_a_model_with_bands_scores_fills_and_fits(money):
    frame, model = money
    seen, held_out = bnem.score(model, frame, target="T"), bnem.score(model, frame, target="T", folds=2)
    assert seen["in_sample"] and seen["log_likelihood"] == pytest.approx(model.fit["log_likelihood"])
    assert seen["prediction"]["log_loss"] < held_out["prediction"]["log_loss"] < 0.66
    assert bnem.impute(model, frame)["Sum"].between(frame.Sum.min(), frame.Sum.max()).all()
    assert bnem.fit(model, frame).parameters() == pytest.approx(model.parameters())


def test_grades_that_are_cut_from_a_score_are_told_apart_sharply():
    score = np.random.default_rng(0).normal(50, 10, 600).round(1)
    frame = pd.DataFrame({"Score": score, "T": np.array(list("abcd"))[np.digitize(score, [38, 50, 58])]})
    model = bnem.learn(frame[:400], target="T")
    assert prediction(model, frame[400:])["log_loss"] < 0.06
    shares = frame["T"][:400].value_counts(normalize=True).to_dict()
    assert bnem.query(model, target="T")["posterior"]["T"] == pytest.approx(shares, abs=0.03)


def test_neither_the_order_of_rows_nor_copies_of_them_mislead_it():
    frame, _ = related(460, 20, 0, 2)
    train, test = frame[:60], frame[60:]
    once = bnem.learn(train, target="T")
    assert bnem.learn(train[::-1], target="T").parameters() == pytest.approx(once.parameters())
    copied = bnem.learn(pd.concat([train] * 5), target="T")
    assert prediction(copied, test)["log_loss"] == pytest.approx(prediction(once, test)["log_loss"], abs=0.05)


def test_copied_and_constant_columns_and_a_class_with_no_case_do_no_harm():
    frame, _ = related(300, 2, 0, 2)
    awkward = frame.assign(Copy=frame.x0 * 10, Profile="same", T=pd.Categorical(frame["T"], ["a", "b", "never"]))
    model = bnem.learn(awkward, target="T")
    plain = prediction(bnem.learn(frame, target="T"), frame)["log_loss"]
    assert prediction(model, awkward)["log_loss"] == pytest.approx(plain, abs=0.01)
    assert 0 < bnem.query(model, target="T")["posterior"]["T"]["never"] < 0.01


def test_rows_past_a_limit_of_the_fit_are_predicted():
    frame, _ = related(200, 1, 0, 2)
    model = bnem.learn(frame.assign(Sum=(frame.x0 + 1).clip(0)), target="T")
    rows = pd.DataFrame({"x0": [-9, 0], "Sum": [None, -1]})
    with pytest.raises(BnemError, match="out-of-range"):
        bnem.impute(model, rows.assign(T=None))
    assert bnem.impute(model, rows, target="T")["T"].notna().all()


def test_a_table_of_counts_is_its_cases():
    counts = pd.DataFrame({"A": list("uuvv"), "T": list("xyxy"), "n": [900, 100, 300, 700]})
    model = bnem.learn(counts, target="T", weight="n")
    assert bnem.query(model, given={"A": "v"}, target="T")["posterior"]["T"]["y"] == pytest.approx(0.7, abs=0.01)


def test_a_sample_keeps_a_rare_class_and_its_share():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=20_000).round(2), "T": "common"})
    frame.loc[:99, ["x", "T"]] = frame.loc[:99].assign(x=frame.x + 2, T="rare")
    model = bnem.learn(frame, target="T", memory="4MB")
    odds = 100 / 19_900 * np.exp(2 * 3 - 2)
    assert bnem.query(model, target="T")["posterior"]["T"]["rare"] == pytest.approx(0.005, abs=0.001)
    at_three = bnem.query(model, given={"x": 3}, target="T")["posterior"]["T"]["rare"]
    assert at_three == pytest.approx(odds / (1 + odds), abs=0.07)


@pytest.fixture
def learned(run):
    blanked(related(150, 2, 2, 2)[0], 0.1).to_csv("rows.csv", index=False)
    return run("learn rows.csv --target T --seed 3 -o learned.yaml")


def test_fit_and_any_number_of_jobs_give_the_same_model(run, learned):
    assert "predict T from 4 other variables" in learned.stderr
    run("learn rows.csv --target T --seed 3 --jobs 1 -o one.yaml")
    run("fit learned.yaml rows.csv -o again.yaml")
    assert Path("one.yaml").read_text() == Path("again.yaml").read_text() == Path("learned.yaml").read_text()
    score = run("score learned.yaml rows.csv --target T").document
    assert score["in_sample"]
    assert score["log_likelihood"] == pytest.approx(bnem.load("learned.yaml").fit["log_likelihood"])


def test_a_refit_can_take_in_a_new_state(learned):
    rows = pd.read_csv("rows.csv")
    rows.loc[:29, ["x2", "T"]] = "new", "b"
    model = bnem.fit("learned.yaml", rows, unknown="add")
    assert bnem.query(model, given={"x2": "new"}, target="T")["posterior"]["T"]["b"] > 0.8


def test_what_would_misuse_the_model_is_refused(run, learned):
    assert "--alpha does not apply" in run("fit learned.yaml rows.csv --alpha 1", exit=2).stderr
    assert "--update does not apply" in run("fit learned.yaml rows.csv --update", exit=2).stderr
    assert "score --target" in run("diagnose learned.yaml rows.csv", exit=2).stderr
    assert "undirected-edge" in run("query learned.yaml --do x2=yes --target T", exit=2).stderr
    assert "--known-edges" in run("sensitivity learned.yaml rows.csv --vary x2=yes --target T", exit=2).stderr


@pytest.mark.parametrize("flag", ["--tier A", "--max-parents 1", "--bootstrap 5", "--alpha 1", "--time-limit 9"])
def test_a_flag_of_the_search_is_refused_by_name(run, flag):
    assert flag.split()[0] in run(f"learn data.csv --target B {flag}", exit=2).stderr


def test_a_model_says_how_to_read_the_columns_and_no_more():
    frame, _ = related(100, 1, 1, 2)
    model = bnem.learn(frame, {"variables": {"x0": {"bins": [-1, 1]}, "T": {}}}, target="T")
    assert list(model.variables) == ["x0", "T", "Profile"] and len(model.variables["x0"].states) == 3
    with pytest.raises(BnemError, match="T has parents of its own"):
        bnem.learn(frame, {"edges": [["x1", "T"]]}, target="T")
    with pytest.raises(BnemError, match="nothing to predict it from"):
        bnem.learn(frame[["T"]], target="T")
