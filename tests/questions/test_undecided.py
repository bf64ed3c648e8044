"""Answers that no data decides: `query` refuses them, `impute` leaves them blank, and all others are given."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem

TWO_ITEMS = {"variables": {"H": {"states": 2, "latent": True}}, "edges": [["H", "A"], ["H", "B"]]}
PAIRS = pd.DataFrame({"A": list("uuvv"), "B": list("uvuv"), "w": [400, 100, 120, 380]})
SEPARATED = {"variables": {"X": {"covariate": True, "numeric": True}, "Y": {"family": "logistic", "parents": ["X"]}}}


def saved(*arguments, **options):
    """A fit, after a trip through its file."""
    bnem.save(bnem.fit(*arguments, **options), "saved.yaml")
    return bnem.load("saved.yaml")


def refusal(*arguments, **options):
    with pytest.raises(bnem.BnemError) as error:
        bnem.query(*arguments, **options)
    return str(error.value)


@pytest.fixture
def empty_row():
    rows = ["uuy"] * 20 + ["uun"] * 2 + ["uvy"] * 20 + ["vuy"] * 20
    return saved({"edges": [["A", "C"], ["B", "C"]]}, pd.DataFrame(map(list, rows), columns=list("ABC")))


def test_one_undecided_group_does_not_cost_the_others_their_answers(empty_row):
    with pytest.warns(UserWarning, match="for A=v and B=v"):
        *others, last = bnem.query(empty_row, target="C", by="A,B")["by"]
    assert [group["posterior"]["C"]["y"] for group in others] == approx([20 / 22, 1, 1])
    assert last["undecided"] and "posterior" not in last
    assert bnem.query(empty_row, {"A": "v", "B": "v"}, "C", allow="no-data")["posterior"]["C"]["y"] == 0.5


def test_only_the_cells_that_an_empty_row_could_change_stay_blank(empty_row):
    frame = pd.DataFrame({"A": ["v", "v", "u", None], "B": ["v", "v", "v", None], "C": None})
    with pytest.warns(UserWarning, match="C is left blank in 2 rows"):
        assert bnem.impute(empty_row, frame)["C"].fillna("").tolist() == ["", "", "y", "y"]
    drawn = bnem.impute(empty_row, frame, draws=1, known_tables=True, probabilities=True)
    assert drawn["C"].isna().tolist() == drawn["P(C=y)"].isna().tolist() == [True, True, False, True]
    assert bnem.impute(empty_row, frame, allow="no-data", strict=True)["C"].notna().all()


def test_sample_refuses_evidence_that_leads_to_an_empty_row(empty_row):
    with pytest.raises(bnem.BnemError, match="no-data"):
        bnem.sample(empty_row, 5, given={"A": "v", "B": "v"})
    assert set(bnem.sample(empty_row, 5, given={"A": "v", "B": "u"})["C"]) == {"y"}


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({"states": ["died", "lived"]}, {}),
        ({"states": ["died", "lived"], "parents": ["G"]}, {"alpha": 1}),
        ({"family": "gaussian"}, {}),
        ({"family": "logistic", "states": ["died", "lived"], "parents": ["G"], "ridge": 1}, {}),
        ({"family": "ordinal", "states": ["low", "medium", "high"], "parents": ["G"]}, {}),
        ({"family": "noisy-or", "states": ["no", "yes"], "parents": ["G"]}, {}),
    ],
)
def test_a_column_that_is_always_blank_stays_blank(keys, options):
    frame = pd.DataFrame({"G": ["no", "yes", "yes"] * 10, "S": None})
    fitted = saved({"variables": {"G": {}, "S": keys}}, frame, **options)
    assert bnem.impute(fitted, frame)["S"].isna().all()
    assert "[no-data]" in refusal(fitted, target="S")


def test_a_column_that_is_always_blank_stays_blank_in_a_field():
    frame = pd.DataFrame({"G": ["no", "yes", "yes"] * 10, "S": None})
    fitted = saved({"kind": "markov", "variables": {"S": {"states": 2}}, "cliques": [["G", "S"]]}, frame)
    assert bnem.impute(fitted, frame)["S"].isna().all()
    assert "[unidentified]" in refusal(fitted, target="S")


@pytest.mark.parametrize("alpha", [0, 1])
def test_an_unidentified_model_still_gives_its_identified_answers(alpha):
    fitted = saved(TWO_ITEMS, PAIRS, weight="w", alpha=alpha)
    assert "[unidentified]" in refusal(fitted, {"A": "u", "B": "v"}, "H")
    assert bnem.query(fitted, {"A": "u"}, "B", strict=True)["posterior"]["B"]["u"] == approx(0.8, abs=0.005)
    filled = bnem.impute(fitted, pd.DataFrame({"A": ["u", "v"], "B": None}))
    assert filled["B"].tolist() == ["u", "v"] and filled["H"].isna().all()


def test_a_model_without_alternatives_is_judged_by_its_graph():
    fitted = saved(TWO_ITEMS, PAIRS, weight="w")
    del fitted.fit["alternatives"]
    assert "[unidentified]" in refusal(fitted, target="H")
    assert bnem.query(fitted, {"A": "u"}, "B", strict=True)["posterior"]["B"]["u"] == approx(0.8, abs=1e-4)


def test_classes_whose_labels_merely_swap_are_answered():
    random = np.random.default_rng(0)
    hidden = random.random(1000) < 0.3
    frame = pd.DataFrame({name: hidden ^ (random.random(1000) < 0.1) for name in "ABC"})
    fitted = saved({**TWO_ITEMS, "edges": [["H", name] for name in "ABC"]}, frame)
    assert bnem.query(fitted, target="H", strict=True)["posterior"]["H"]["2"] == approx(0.3, abs=0.04)


def test_a_factor_with_no_scale_predicts_its_indicators():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 1)) + random.normal(size=(300, 3)), columns=list("ABC"))
    variables = {"F": {"latent": True}} | {name: {"parents": ["F"]} for name in "ABC"}
    fitted = saved({"kind": "gaussian", "variables": variables}, frame)
    assert "[unidentified]" in refusal(fitted, target="F")
    expected = np.polyval(np.polyfit(frame["A"], frame["B"], 1), 1)
    assert bnem.query(fitted, {"A": 1}, "B", strict=True)["mean"]["B"] == approx(expected, abs=1e-3)


def test_two_steps_do_not_identify_a_hidden_chain():
    steps = ["aa"] * 40 + ["ab"] * 10 + ["ba"] * 15 + ["bb"] * 35
    frame = pd.DataFrame({"id": np.repeat(range(100), 2), "O": list("".join(steps))})
    variables = {"H": {"states": 2, "latent": True, "previous": ["H"]}, "O": {"parents": ["H"]}}
    fitted = saved({"sequence": {"id": "id"}, "variables": variables}, frame)
    assert "[unidentified]" in refusal(fitted, {"O@1": "a"}, "H@2")
    assert bnem.query(fitted, {"O@1": "a"}, "O@2", strict=True)["posterior"]["O@2"]["a"] == approx(0.8, abs=1e-3)
    filled = bnem.impute(fitted, pd.DataFrame({"id": 1, "O": ["b", None]}))
    assert filled["O"].tolist() == ["b", "b"] and filled["H"].isna().all()


def test_separated_states_are_undecided_only_in_the_gap_between_them():
    fitted = saved(SEPARATED, pd.DataFrame({"X": [1, 2, 3, 4], "Y": list("nnyy")}))
    for x in (2.1, 2.5, 2.9):
        assert "[no-finite-maximum]" in refusal(fitted, {"X": x}, "Y")
    filled = bnem.impute(fitted, pd.DataFrame({"X": [1, 2.3, 5], "Y": None}))
    assert filled["Y"].fillna("").tolist() == ["n", "", "y"]


def test_sensitivity_refuses_a_question_that_no_data_decides(run, write):
    write("m.yaml", "edges: [[A, C], [B, C]]")
    write("d.csv", "A,B,C\nu,u,y\nu,v,n\nv,u,y\nu,u,\n")
    command = "sensitivity m.yaml d.csv --vary C=y --target C --given B=v --given"
    assert "[no-data]" in run(command, "A=v", exit=2).stderr
    run(command, "A=u")


def test_do_across_an_undirected_edge_is_refused():
    fitted = bnem.learn(PAIRS, weight="w")
    assert "[undirected-edge]" in refusal(fitted, target="B", do={"A": "u"})


def test_a_misspelt_field_of_a_row_is_refused():
    fitted = saved(
        {"edges": [["Smoker", "Cough"], ["Age", "Cough"]]}, PAIRS.set_axis(["Smoker", "Age", "Cough"], axis=1)
    )
    assert '"Smokr"' in refusal(fitted, pd.Series({"Smokr": "u", "Age": "u", "id": 7}), "Cough")


def test_an_interval_does_not_vanish_when_a_parent_is_in_large_units():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    y = np.where(random.logistic(size=200) < x, "yes", "no")
    small, large = (
        bnem.fit(SEPARATED, pd.DataFrame({"X": x * unit, "Y": y}), bootstrap=20).cpt("Y", details=True).ci_low.iloc[-1]
        for unit in (1, 1e15)
    )
    assert large * 1e15 == approx(small)


def test_the_cell_of_an_undecided_target_does_not_pass_for_a_prediction(empty_row, run, write):
    write("d.csv", "A,B,C\nv,v,y\nu,v,n\n")
    assert run("impute saved.yaml d.csv --target C").stdout == "A,B,C\nv,v,\nu,v,y\n"
    assert bnem.impute(empty_row, pd.read_csv("d.csv"), target="C")["C"].isna().tolist() == [True, False]


def test_a_forecast_from_a_state_with_no_case_stays_blank():
    frame = pd.DataFrame({"id": np.repeat(range(10), 3), "X": list("aab" * 5 + "baa" * 5)})
    fitted = saved({"sequence": {"id": "id"}, "variables": {"X": {"states": list("abc"), "previous": ["X"]}}}, frame)
    fitted = fitted.with_parameters(np.where(fitted.parameters() == 0, 1e-9, fitted.parameters()))
    filled = bnem.impute(fitted, pd.DataFrame({"id": [1, 2], "X": ["b", "c"]}), ahead=1)
    assert filled["X"].fillna("").tolist() == ["b", "a", "c", ""]


def test_a_given_number_is_read_as_a_cell_is(load):
    model = load("variables: {Pay: {family: gaussian, intercept: 1000, variance: 1e6}}")
    assert bnem.query(model, {"Pay": "$1,200.50"}) == bnem.query(model, {"Pay": 1200.5})


@pytest.mark.parametrize("alpha", [0, 1])
def test_do_past_a_latent_confounder_is_answered_only_where_the_data_decides_it(alpha):
    random = np.random.default_rng(0)
    hidden = random.random(5000) < 0.4
    x = random.random(5000) < 0.3 + 0.4 * hidden
    m = random.random(5000) < 0.2 + 0.6 * x
    frame = pd.DataFrame({"X": x, "M": m, "Y": random.random(5000) < 0.1 + 0.4 * m + 0.4 * hidden})

    def confounded(*edges):
        return saved({**TWO_ITEMS, "edges": [["H", "X"], ["H", "Y"], *edges]}, frame, alpha=alpha)

    direct = confounded(["X", "Y"])
    assert "[unidentified]" in refusal(direct, target="Y", do={"X": True})
    assert bnem.query(direct, {"X": True}, "Y")["posterior"]["Y"]["True"] == approx(frame.Y[x].mean(), abs=0.002)

    by_x_and_m = frame.groupby(["X", "M"]).Y.mean().unstack().to_numpy()
    front_door = [1 - x.mean(), x.mean()] @ by_x_and_m @ [1 - m[x].mean(), m[x].mean()]
    answer = bnem.query(confounded(["X", "M"], ["M", "Y"]), target="Y", do={"X": True}, strict=True)
    assert answer["posterior"]["Y"]["True"] == approx(front_door, abs=0.002)


@pytest.mark.parametrize("why", ["too long", "not converged"])
def test_without_refits_a_latent_variable_is_still_withheld(run, write, monkeypatch, why):
    write("latent.yaml", "variables: {L: {states: 2, latent: true}, A: {parents: [L]}, B: {parents: [L]}}")
    write("whole.csv", "A,B\n" + "a0,b0\n" * 30 + "a0,b1\n" * 10 + "a1,b0\n" * 15 + "a1,b1\n" * 25)
    assert "alternatives" in bnem.fit("latent.yaml", "whole.csv").fit
    if why == "too long":
        monkeypatch.setattr("bnem.learning.alternatives._MOST_WORK", 100)
    fitted = bnem.fit("latent.yaml", "whole.csv", max_iter=2 if why == "not converged" else None)
    assert "alternatives" not in fitted.fit
    bnem.save(fitted, "fitted.yaml")
    assert "[unidentified]" in run("query fitted.yaml --target L", exit=2).stderr
    assert run("query fitted.yaml --given A=a0 --target B").stderr == ""
