"""learn, as users run it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.display.drawing import draw
from bnem.structure import completions, trials

TRUE_EDGES = "A>C B>C C>D"


def collider(cases=3000, blank=0.25, seed=0):
    """A -> C <- B and C -> D, with E apart."""
    random = np.random.default_rng(seed)
    a, b, e = random.random((3, cases)) < 0.5
    c = random.random(cases) < 0.1 + 0.4 * a + 0.4 * b
    d = random.random(cases) < 0.2 + 0.6 * c
    frame = pd.DataFrame(np.where([a, b, c, d, e], "y", "n").T, columns=list("ABCDE"))
    return frame.mask(random.random(frame.shape) < blank)


def arrows(model):
    """Such as "A>C C-D", where the ends of an undirected edge are sorted."""
    assert {(edge["from"], edge["to"]) for edge in model.fit["edges"]} == set(model.edges())
    ends = [((edge["from"], edge["to"]), edge["directed"]) for edge in model.fit["edges"]]
    return " ".join(sorted(">".join(pair) if directed else "-".join(sorted(pair)) for pair, directed in ends))


def structure(model, without=None):
    variables = {
        name: {"parents": [a for a, b in model.edges() if b == name and (a, b) != without]} for name in "ABCDE"
    }
    return {"variables": variables}


def test_the_result_is_a_fit_of_the_true_edges_and_each_gain_is_a_difference_in_bic():
    frame = collider()
    model = bnem.learn(frame)
    assert arrows(model) == TRUE_EDGES
    assert model.fit["bic"] == approx(bnem.fit(structure(model), frame, alpha=model.fit["options"]["alpha"]).fit["bic"])
    for edge in model.fit["edges"]:
        simpler = bnem.fit(
            structure(model, without=(edge["from"], edge["to"])), frame, alpha=model.fit["options"]["alpha"]
        )
        assert edge["gain"] == approx(simpler.fit["bic"] - model.fit["bic"], abs=0.5)


def test_blanks_that_depend_on_observed_values_make_no_false_edge():
    frame = collider(8000, blank=0)
    random = np.random.default_rng(1)
    frame.loc[(frame.D == "y") & (random.random(len(frame)) < 0.8), "C"] = None
    frame.loc[(frame.D != frame.E) & (random.random(len(frame)) < 0.7), "A"] = None
    assert arrows(bnem.learn(frame)) == TRUE_EDGES


def test_independent_columns_get_no_edges_and_no_warnings():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.choice(["a", "b", None], (1000, 12), p=[0.5, 0.3, 0.2])).add_prefix("v")
    model = bnem.learn(frame)
    assert (model.fit["edges"], model.fit["warnings"]) == ([], [])


def test_parents_that_matter_only_together_are_found():
    frame = collider(1000, blank=0)[["A", "B", "E"]]
    frame["X"] = np.where(frame.A == frame.B, "same", "apart")
    model = bnem.learn(frame.mask(np.random.default_rng(1).random(frame.shape) < 0.2), tier=["A,B,E", "X"])
    assert arrows(model) == "A>X B>X"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"only": "A,C,D"}, "A-C C-D"),
        ({"only": "A,C,D", "tier": [["D"], ["C"]]}, "C>A D>C"),
        ({"only": "A,C,D", "forbid": [("C", "A")]}, "A>C C>D"),
        ({"only": "C,D", "forbid": ["C,D", "D,C"]}, ""),
        ({"max_parents": 1}, "A-C B-C C-D"),
        ({"model": {"variables": {"A": {}, "C": {"parents": ["D"]}, "D": {}}}}, "C>A D>C"),
        ({"model": {"variables": {"A": {}, "C": {}, "D": {"covariate": True}}}}, "C>A D>C"),
        ({"model": {"variables": {"C": {}, "D": {"states": ["n", "y"], "cpt": [0.5, 0.5], "fixed": True}}}}, "D>C"),
        ({"model": {"variables": {"A": {"tie": "C"}, "C": {}, "D": {}}}}, "C>D"),
    ],
)
def test_constraints_bind_the_edges_and_direct_their_neighbours(options, expected):
    frame = collider(blank=0.1).dropna(subset="D")
    assert arrows(bnem.learn(frame, **options)) == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model net.yaml --forbid A,B", "edge A -> B, which learn keeps, but --forbid A,B"),
        ("--model net.yaml --tier B --tier A", "--tier puts B before A"),
        ("--model net.yaml --max-parents 0", "gives B 1 parent (A)"),
        ("--model net.yaml --no-numeric", "--model has its own"),
        ("--tier A,B --tier A", "A in both tier 1 and tier 2"),
        ("--tier A,Z", '--tier "Z" is not a variable'),
        ("--forbid A", "must name two variables"),
        ("--model field.yaml", "Markov field"),
    ],
)
def test_contradictions_are_refused_by_name(run, write, flags, message):
    write("field.yaml", "kind: markov\nvariables: {A: {}, B: {}}")
    assert message in run(f"learn data.csv {flags}", exit=2).stderr


def test_a_guessed_direction_stays_a_guess_until_the_user_turns_the_edge():
    frame = collider()
    model = bnem.learn(frame, only="C,D")
    assert arrows(model) == arrows(bnem.fit(model, frame)) == arrows(bnem.learn(frame, model)) == "C-D"
    assert draw(model).arrows == [False]
    ((parent, child),) = model.edges()
    turned = {"variables": {parent: {"parents": [child]}, child: {}}, "fit": model.fit}
    assert draw(bnem.fit(turned, frame)).arrows == [True]


def test_rows_that_stand_for_many_cases_give_the_edges_of_those_cases():
    frame = collider(6000).fillna("")
    counted = frame.value_counts().reset_index()
    model = bnem.learn(counted, weight="count")
    assert arrows(model) == TRUE_EDGES
    assert model.fit["bic"] == approx(bnem.fit(structure(model), frame, alpha=model.fit["options"]["alpha"]).fit["bic"])


def test_unequal_survey_weights_make_no_false_edges():
    frame = collider(6000)
    frame["w"] = np.random.default_rng(1).lognormal(0, 1.3, len(frame))
    assert arrows(bnem.learn(frame, survey_weight="w")) == TRUE_EDGES


def test_continuous_variables_are_regressions():
    random = np.random.default_rng(0)
    group = random.integers(2, size=1000)
    x, noise, other, apart = random.normal(size=(4, 1000))
    y = x + 2 * group + noise
    frame = pd.DataFrame({"G": np.where(group, "a", "b"), "X": 1e6 + x, "Y": y, "Z": 1e-6 * (y + other), "W": apart})
    frame = frame.mask(random.random(frame.shape) < 0.15)
    assert arrows(bnem.learn(frame)) == "G>Y X>Y Y>Z"
    gaussian = bnem.learn(frame, {"kind": "gaussian", "variables": {"X": {}, "Y": {}, "Z": {}}})
    assert (gaussian.spelling, arrows(gaussian)) == ("gaussian", "X-Y Y-Z")


def test_a_latent_variable_keeps_its_edges_and_items_that_it_does_not_explain_gain_one():
    random = np.random.default_rng(0)
    items = random.random((5, 2000)) < np.where(random.random(2000) < 0.5, 0.8, 0.2)
    items[4] = np.where(random.random(2000) < 0.5, items[3], items[4])
    frame = pd.DataFrame(np.where(items, "y", "n").T, columns=list("ABCDE"))
    variables = {"L": {"states": 2, "latent": True}} | {name: {"parents": ["L"]} for name in "ABCDE"}
    assert arrows(bnem.learn(frame, {"variables": variables}, restarts=2)) == "D-E L>A L>B L>C L>D L>E"


def test_the_bytes_do_not_depend_on_the_threads_or_on_a_pipe(run, monkeypatch):
    monkeypatch.setattr(completions, "_FIRST_SIZE", 500)  # so that there are two samples, in several blocks
    monkeypatch.setattr(completions, "_BLOCK_SIZE", 700)
    collider(1500).to_csv("rows.csv", index=False)
    alone = run("learn rows.csv --jobs 1 --bootstrap 2 --seed 3").stdout
    assert run("learn - --jobs 3 --bootstrap 2 --seed 3", stdin=Path("rows.csv").read_text()).stdout == alone


def test_every_resample_finds_a_strong_edge():
    frame = collider(400, blank=0)[["C", "D", "E"]]
    model = bnem.learn(frame, bootstrap=5)
    assert [edge["confidence"] for edge in model.fit["edges"]] == [1]
    assert model.fit["options"]["edge_bootstrap"] == 5


def test_a_graph_too_costly_to_fit_gives_way_to_a_simpler_one(monkeypatch):
    frame = collider(blank=0.4)
    planned = trials.Trials.next

    def only_forests(self, earlier, dag):
        return planned(self, earlier, dag) if max(map(len, dag)) <= 1 else None

    monkeypatch.setattr(trials.Trials, "next", only_forests)
    model = bnem.learn(frame)
    assert model.edges() and all(len(variable.parents) <= 1 for variable in model.variables.values())


def test_the_time_limit_gives_a_usable_model_and_says_so(run):
    collider().to_csv("rows.csv", index=False)
    assert "reached --time-limit" in run("learn rows.csv --time-limit 0 -o early.yaml", exit=3).stderr
    assert bnem.load("early.yaml").fit["status"] == "time_limit"
    assert bnem.score("early.yaml", "rows.csv")["log_likelihood"] < 0
    run("learn rows.csv --time-limit 0 --strict -o never.yaml", exit=3)
    assert not Path("never.yaml").exists()


def test_no_new_row_is_ruled_out_unless_smoothing_is_turned_off():
    frame = pd.DataFrame([("u", "x")] * 30 + [("v", "x")] * 5 + [("v", "y")] * 25, columns=["A", "B"])
    new = pd.DataFrame({"A": ["u"], "B": ["y"]})
    assert bnem.score(bnem.learn(frame), new)["impossible_cases"] == 0
    assert bnem.query(bnem.learn(frame, alpha=0), {"A": "u"})["posterior"]["B"]["y"] == 0


def test_a_copy_with_many_states_is_smoothed_so_little_that_it_stays_a_copy():
    names = np.random.default_rng(0).choice(list("abcdefghijklmnop"), 400)
    model = bnem.learn(pd.DataFrame({"A": names, "B": names}))
    assert bnem.query(model, {"A": "c"})["posterior"]["B"]["c"] > 0.95
