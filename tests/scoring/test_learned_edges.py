"""Nothing takes learned edges for known ones."""

import numpy as np
import pandas as pd
import pytest

import bnem
from bnem import BnemError

# The search drops this link, though the data puts it at 0.12, give or take 0.14.
WEAK = pd.DataFrame([("n", "n")] * 60 + [("n", "y")] * 40 + [("y", "n")] * 48 + [("y", "y")] * 52, columns=["X", "Y"])


def noise(rows, columns):
    return pd.DataFrame(np.random.default_rng(2).choice(["n", "y"], (rows, columns))).add_prefix("c")


def test_folds_search_again_so_that_noise_stays_noise():
    rows = noise(60, 12)
    model = bnem.learn(rows)
    honest = bnem.score(model, rows, folds=3)
    vouched = bnem.score(bnem.fit(model, rows, known_edges=True), rows, folds=3)
    assert honest["searched_again"] and "searched_again" not in vouched
    assert honest["log_likelihood"] < min(rows.size * np.log(0.5), vouched["log_likelihood"] - 5)


def test_folds_keep_to_the_search_that_was_asked_for_even_after_a_refit():
    rows = noise(90, 1).assign(Copy=lambda own: own.c0)
    apart = bnem.fit(bnem.learn(rows, forbid=[["c0", "Copy"], ["Copy", "c0"]]), rows, fresh=True)
    assert bnem.score(apart, rows, target="Copy", folds=3)["prediction"]["log_loss"] > 0.6
    assert bnem.score(bnem.learn(rows), rows, target="Copy", folds=3)["prediction"]["log_loss"] < 0.1


def test_folds_learn_a_network_for_a_target_again():
    rows = noise(90, 30).assign(T=lambda own: own.c0.mask(own.index % 10 == 0, "y"))
    model = bnem.learn(rows, target="T")
    seen, held_out = (bnem.score(model, rows, target="T", **more)["prediction"] for more in ({}, {"folds": 3}))
    assert seen["log_loss"] < held_out["log_loss"] < 0.45


@pytest.mark.parametrize("more", [{}, {"target": "Y"}])
def test_intervals_are_withheld_after_a_search_and_a_refit(more):
    model = bnem.fit(bnem.learn(WEAK, **more), WEAK, fresh=True)
    with pytest.raises(BnemError, match=r"(?s)learned-edges.*`known_edges`"):
        bnem.fit(model, WEAK, bootstrap=20)


def test_the_way_round_covers_the_link_that_the_search_dropped(run, write):
    WEAK.to_csv("weak.csv", index=False)
    document = run("learn weak.csv --format json").document
    assert document["fit"]["edges"] == []
    document["variables"] = {"X": {}, "Y": {"parents": ["X"]}}
    model = bnem.fit(document, WEAK, known_edges=True, bootstrap=200, keep_replicates=True)
    assert "edges" not in model.fit
    low, high = bnem.query(model, given={"X": "y"}, versus={"X": "n"}, target="Y")["versus"]["ci"]["difference"]["Y"][
        "y"
    ]
    assert (low, high) == pytest.approx((0.12 - 0.137, 0.12 + 0.137), abs=0.04)


def test_stored_replicates_of_learned_edges_give_no_interval():
    model = bnem.fit(bnem.learn(WEAK), WEAK, bootstrap=20, keep_replicates=True, allow="learned-edges")
    with pytest.raises(BnemError, match="learned-edges"):
        bnem.query(model, given={"X": "y"}, target="Y")


def test_draws_for_other_rows_are_withheld():
    model, new = bnem.learn(WEAK), pd.DataFrame({"X": ["y"], "Y": [None]})
    with pytest.raises(BnemError, match="learned-edges"):
        bnem.impute(model, new, draws=3)
    assert len(bnem.impute(model, new, draws=3, known_tables=True)) == 3


@pytest.mark.parametrize("suffix", ["bif", "xml", "xdsl", "net", "dne"])
def test_another_tools_file_remembers_the_search(suffix):
    rows = WEAK.assign(**{"A copy": WEAK.X})
    bnem.save(bnem.learn(rows, max_parents=1, forbid=[["X", "Y"]]), f"learned.{suffix}")
    bnem.save(bnem.fit(f"learned.{suffix}", rows), f"learned.{suffix}")
    model = bnem.load(f"learned.{suffix}")
    assert [{edge["from"], edge["to"]} for edge in model.fit["edges"]] == [{"X", "A copy"}]
    assert (model.fit["options"]["forbid"], model.fit["options"]["max_parents"]) == (["X,Y"], 1)
    assert bnem.score(model, rows, folds=2)["searched_again"]
    with pytest.raises(BnemError, match="learned-edges"):
        bnem.fit(model, rows, bootstrap=20)
    bnem.save(bnem.fit(model, rows, known_edges=True), f"learned.{suffix}")
    assert "edges" not in bnem.load(f"learned.{suffix}").fit


def test_another_tools_file_remembers_its_target():
    bnem.save(bnem.learn(WEAK, target="Y"), "target.xdsl")
    assert bnem.fit("target.xdsl", WEAK).fit["method"] == "discriminative"
