import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import dynamic
from tests.dynamic import ALL_FAMILIES

STAY = 0.9


def sticky(emits=False, **keys):
    """A chain that keeps its state nine times in ten, and perhaps is seen only through Y."""
    rows = [{"given": {"X@-1": "u"}, "p": [STAY, 0.1]}, {"given": {"X@-1": "v"}, "p": [0.1, STAY]}]
    variables = {"X": {"states": ["u", "v"], "previous": ["X"], "initial": [0.7, 0.3], "cpt": rows, "latent": emits}}
    if emits:
        seen = [{"given": {"X": "u"}, "p": [0.85, 0.15]}, {"given": {"X": "v"}, "p": [0.2, 0.8]}]
        variables["Y"] = {"states": ["a", "b"], "parents": ["X"], "cpt": seen}
    return {"sequence": {"id": "id", "time": "t", **keys}, "variables": variables}


HIDDEN = {
    "sequence": {"id": "id", "time": "t"},
    "variables": {"X": {"states": 2, "latent": True, "previous": ["X"]}, "Y": {"parents": ["X"]}},
}


def frame(text):
    return pd.read_csv(io.StringIO(text))


def same_after(steps):
    return (1 + (2 * STAY - 1) ** steps) / 2


@pytest.mark.parametrize("scenario", list(dynamic.SCENARIOS)[:3])
def test_scores_and_probabilities_of_shuffled_rows_equal_the_unrolled_ones(load, scenario):
    document = dynamic.random_document(scenario, ALL_FAMILIES)
    long, wide = dynamic.random_rows(document, dynamic.SCENARIOS[scenario].seed, 6, 3)
    model, unrolled = load(document), load(dynamic.unrolled(document, 3))
    expected = bnem.score(unrolled, wide)["log_likelihood"]
    assert bnem.score(model, long)["log_likelihood"] == approx(expected, abs=1e-6)
    assert bnem.score(model, long, per_row=True)["log_likelihood"].sum() == approx(expected, abs=1e-6)

    ours, theirs = bnem.impute(model, long, probabilities=True), bnem.impute(unrolled, wide, probabilities=True)
    assert list(ours.index) == list(long.index)
    for _, row in ours.iterrows():
        assert row["P(X=x1)"] == approx(theirs.loc[row["id"], f"P(X_{row['t']}=x1)"], abs=1e-6)
        assert row["SD(N)"] == approx(theirs.loc[row["id"], f"SD(N_{row['t']})"], abs=1e-5)
        assert row["P(Sex=f)"] == approx(theirs.loc[row["id"], "P(Sex=f)"], abs=1e-6)
    assert (ours.groupby("id")["Sex"].nunique(dropna=False) == 1).all()


def test_a_rows_share_is_given_the_steps_before_it():
    rows = frame("id,t,X\np,4,v\nq,1,v\n,,\np,1,u\np,2,\n")
    shares = bnem.score(sticky(), rows, per_row=True)["log_likelihood"]
    assert list(shares) == approx([np.log(1 - same_after(3)), np.log(0.3), 0, np.log(0.7), 0])


def test_a_forecast_follows_each_sequences_last_row_and_leaves_other_columns_blank():
    rows = frame("id,t,X,note,dose\np,2,v,late,2\nq,7,u,only,3\n,,,stray,\np,1,u,early,1\n")
    out = bnem.impute(sticky(), rows, ahead=2, probabilities=True).dropna(subset="id")
    assert list(zip(out["id"], out["t"])) == [("p", 2), ("p", 3), ("p", 4), ("q", 7), ("q", 8), ("q", 9), ("p", 1)]
    assert list(out["P(X=v)"][:3]) == approx([1, STAY, same_after(2)])
    assert list(out["X"]) == list("vvvuuuu")
    assert list(out["note"].isna()) == list(out["dose"].isna()) == [False, True, True, False, True, True, False]


def test_a_row_that_is_no_step_is_written_as_it_was(run, tmp_path):
    bnem.save(bnem.load(sticky(emits=True)), tmp_path / "m.yaml")
    out = run("impute", tmp_path / "m.yaml", "-", stdin="id,t,Y,note\np,1,a,\n,,,stray\np,2,,\n").stdout
    assert out == "id,t,Y,note,X\np,1,a,,u\n,,,stray,\np,2,a,,u\n"


@pytest.mark.parametrize(
    ("every", "last", "following"),
    [
        ("day", "2024-02-28", ["2024-02-29", "2024-03-01"]),
        ("week", "2024-12-25", ["2025-01-01", "2025-01-08"]),
        ("month", "2024-01-30", ["2024-02-29", "2024-03-30"]),
        ("month", "2023-11-30", ["2023-12-31", "2024-01-31"]),
    ],
)
def test_a_forecast_goes_on_by_the_calendar(every, last, following):
    rows = frame(f"id,t,X\np,{last},u\n")
    assert list(bnem.impute(sticky(every=every), rows, ahead=2)["t"]) == [last, *following]
    typed = bnem.impute(sticky(every=every), rows.astype({"t": "datetime64[ns]"}), ahead=2)["t"]
    assert list(typed) == list(pd.to_datetime([last, *following]))


def test_draws_of_a_gap_follow_the_posterior():
    out = bnem.impute(sticky(), frame("id,t,X\np,1,u\np,2,\np,3,v\n"), draws=2000, known_tables=True)
    assert (out[out["t"] == 2]["X"] == "u").mean() == approx(0.5, abs=0.04)
    assert set(out[out["t"] == 3]["X"]) == {"v"}


def test_an_impossible_step_is_located():
    document = sticky()
    document["variables"]["X"]["cpt"][0]["p"] = [1, 0]
    rows = frame("id,t,X\np,1,u\np,2,v\np,3,v\nq,1,u\n")
    assert bnem.score(document, rows)["impossible_cases"] == 1
    with pytest.raises(bnem.BnemError, match=r"2: this row is impossible"):
        bnem.impute(document, rows)


def test_a_query_names_steps():
    assert bnem.query(sticky(), {"X@2": "u"}, "X@6")["posterior"]["X@6"]["u"] == approx(same_after(4))
    assert bnem.query(sticky(), target="X@1", do={"X@2": "v"})["posterior"]["X@1"]["u"] == approx(0.7)
    for name, message in [("X", "Name one, as in X@3"), ("X@0", "from 1"), ("X@99999999", "limit"), ("Z@1", "not a")]:
        with pytest.raises(bnem.BnemError, match=message):
            bnem.query(sticky(), target=name)


def test_a_sample_follows_the_chain_and_its_evidence():
    rows = bnem.sample(sticky(), 3000, steps=3, given={"X@3": "v"})
    paths = rows.pivot(index="id", columns="t", values="X")
    assert set(paths[3]) == {"v"}
    odds = 0.7 * (1 - same_after(2)) / (0.3 * same_after(2))
    assert (paths[1] == "u").mean() == approx(odds / (1 + odds), abs=0.03)
    with pytest.raises(bnem.BnemError, match="`steps`"):
        bnem.sample(sticky(), 1)


@pytest.fixture(scope="module")
def panel():
    return bnem.sample(sticky(emits=True), 300, steps=10, blank=0.2).drop(columns="X")


def test_the_sweep_finds_the_count_of_states_and_raises_no_alarm(panel):
    record = bnem.fit(HIDDEN, panel, states={"X": range(1, 4)}, restarts=4).fit
    assert min(record["sweep"], key=lambda row: row["bic"])["states"] == 2
    assert (record["cases"], record["steps"], record["warnings"]) == (300, 3000, [])


def test_two_steps_cannot_identify_a_hidden_chain(panel):
    with pytest.warns(UserWarning, match="unidentified"):
        bnem.fit(HIDDEN, panel[panel["t"] <= 2], restarts=2)


def test_the_bootstrap_draws_whole_sequences():
    rows = bnem.sample(sticky(), 400, steps=5)
    fitted = bnem.fit(sticky(), rows, bootstrap=200, keep_replicates=True)
    p = (rows[rows["t"] == 1]["X"] == "u").mean()
    low, high = bnem.query(fitted, target="X@1")["ci"]["X@1"]["u"]
    assert high - low == approx(2 * 1.96 * np.sqrt(p * (1 - p) / 400), rel=0.2)
    with pytest.raises(bnem.BnemError, match="at least 5"):
        bnem.fit(sticky(), rows[rows["id"] == 1], bootstrap=20)


def test_leaving_each_sequence_out_equals_refits_by_hand():
    rows = bnem.sample(sticky(), 5, steps=6, blank=0.2)
    fitted = bnem.fit(sticky(), rows, alpha=1)
    by_hand = [
        bnem.score(bnem.fit(sticky(), rows[rows["id"] != out], alpha=1), rows[rows["id"] == out])["log_likelihood"]
        for out in range(1, 6)
    ]
    assert bnem.score(fitted, rows, folds=5)["log_likelihood"] == approx(sum(by_hand), abs=1e-2)


def test_diff_sees_through_swapped_labels():
    swapped = sticky(emits=True)
    swapped["variables"]["X"]["initial"].reverse()
    first, second = swapped["variables"]["Y"]["cpt"]
    first["p"], second["p"] = second["p"], first["p"]
    assert bnem.diff(sticky(emits=True), swapped)["largest"] == 0
    swapped["variables"]["X"]["initial"] = [0.6, 0.4]
    assert bnem.diff(sticky(emits=True), swapped)["largest"] == approx(0.3)


def test_ids_that_look_alike_stop_score_too():
    rows = pd.DataFrame({"id": ["007", "7"], "t": [1, 2], "X": ["u", "v"]})
    with pytest.raises(bnem.BnemError, match="similar-ids"):
        bnem.score(sticky(), rows)
    assert bnem.score(sticky(), rows, allow="similar-ids")["cases"] == 2


def test_a_static_value_that_no_step_depends_on_is_drawn_once_for_a_sequence():
    model = sticky()
    model["variables"]["Age"] = {"static": True, "family": "gaussian", "intercept": 50, "variance": 100}
    ages = bnem.sample(model, 400, steps=3).groupby("id")["Age"]
    assert (ages.nunique() == 1).all()
    assert (ages.first().mean(), ages.first().std()) == approx((50, 10), abs=1.5)


def test_a_long_forecast_of_a_state_that_reflects_a_hidden_value_is_that_of_a_query():
    level = {"intercept": 0, "weights": {"X@-1": 0.5}, "variance": 1, "initial": {"intercept": 0, "variance": 1}}
    log_odds = {"b": {"intercept": -1.5, "weights": {"X": 1}}}
    variables = {
        "X": {"family": "gaussian", "previous": ["X"], **level},
        "A": {"family": "logistic", "states": ["a", "b"], "parents": ["X"], "log_odds": log_odds},
    }
    model = {"sequence": {}, "variables": variables}
    out = bnem.impute(model, frame("X,A\n0.5,a\n16,b\n"), ahead=8, probabilities=True)
    assert list(out["X"][1:]) == approx(16 * 0.5 ** np.arange(9))
    assert "".join(out["A"]) == "abbbbaaaaa"
    assert out["P(A=b)"].iloc[-1] == approx(bnem.query(model, {"X@2": 16}, "A@10")["posterior"]["A@10"]["b"])
