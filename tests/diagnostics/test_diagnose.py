import numpy as np
import pandas as pd
import pytest

import bnem
from bnem.display.diagnose import diagnosis_text
from bnem.display.terminal import Screen

TIED = "A,B\n" + "a0,b0\na1,b1\n" * 30


def test_a_misfit_exits_4_with_its_result_and_is_told_in_a_sentence(run, write):
    write("apart.yaml", "variables: {A: {}, B: {}}")
    run("fit apart.yaml - -o m.yaml", stdin=TIED)
    found = run("diagnose m.yaml - --fail-below 0.01", stdin=TIED, exit=4).document
    assert set(found) == {
        "cases",
        "in_sample",
        "pairs",
        "curves",
        "tables",
        "blank_shares",
        "overall",
        "classes",
        "blanks",
    }
    assert run("diagnose m.yaml -", stdin=TIED).document == found
    assert next(diagnosis_text(found, None, Screen())).endswith("add an edge?\n")
    with pytest.raises(bnem.BnemError, match="add an edge"):
        bnem.diagnose("m.yaml", write("tied.csv", TIED), fail_below=0.01)


def test_a_case_that_is_ruled_out_is_weighed_against_the_models_own_sample(load, write):
    exact = load("variables: {A: {states: [a0, a1, a2], cpt: [0.5, 0.5, 0]}, B: {states: [b0], cpt: [1]}}")
    batch = write("batch.csv", "A,B\na2,\n" + "a0,b0\na1,b0\n" * 20)
    table = bnem.diagnose(exact, batch)["tables"][0]
    assert (table["p"], table["impossible_cases"], table["worst"]["state"]) == (0, 1, "a2")
    for cases, is_strange in ((20, False), (10**7, True)):
        own = write("own.csv", f"A,B,n\na0,b0,{cases}\na1,b0,{cases}\n")
        table = bnem.diagnose(bnem.fit(exact, own, weight="n"), batch)["tables"][0]
        assert (0 < table["p"] < 0.01) == is_strange


def test_blanks_are_traced_to_any_column_but_an_identifier():
    random = np.random.default_rng(0)
    data = bnem.sample("model.yaml", 600).astype(object)
    data = data.assign(Row=range(600), Name=[f"n{at}" for at in range(600)], Age=random.normal(50, 10, 600))
    late = data.assign(A=data.A.mask(data.Row > 400))
    assert bnem.diagnose("model.yaml", late)["blanks"]["A"]["column"] is None
    for column, where, in_model in (("Age", data.Age > 55, False), ("B", data.B == "b0", True)):
        check = bnem.diagnose("model.yaml", data.assign(A=data.A.mask(where & (data.Row % 2 == 0))))["blanks"]["A"]
        assert (check["column"], check["in_model"]) == (column, in_model)


def test_files_with_other_columns_are_matched_by_name():
    first = pd.DataFrame({"A": ["a0", None] * 40, "B": "b1", "Site": ["here", "there"] * 40})
    assert bnem.diagnose("model.yaml", [first[["B", "A"]], first])["blanks"]["A"]["column"] == "Site"


@pytest.mark.parametrize("rows", ["a0,b0\n", ",b1\n", "a0|a1,b0\na0,\n"])
def test_very_little_data_raises_no_alarm(run, rows):
    run("diagnose model.yaml - --fail-below 0.05", stdin="A,B\n" + rows)


def test_what_cannot_be_checked_is_refused_by_name(run, samples):
    assert "bnem fit" in run("diagnose net.yaml data.csv", exit=2).stderr
    assert "Markov field" in run("diagnose", samples / "habits.true.yaml", samples / "habits.csv", exit=2).stderr
    assert "no cases" in run("diagnose model.yaml -", stdin="A,B\n,\n", exit=2).stderr
    run("fit net.yaml - --survey-weight w -o m.yaml", stdin="A,B,w\na0,b0,1\na1,b1,3\n")
    assert "--survey-weight" in run("diagnose m.yaml data.csv", exit=2).stderr


def test_a_column_that_goes_dead_is_drift_however_long_the_updates_go_on(run):
    def batch(rows, seed, blank=0.1):
        return bnem.sample("model.yaml", rows, blank=blank, seed=seed)

    model = bnem.fit("model.yaml", batch(1000, seed=0))
    bnem.save(bnem.fit(model, batch(4, seed=1, blank=0.5), update=True), "m.yaml")
    dead = batch(100, seed=2).assign(B=None).to_csv(index=False)
    worst = run("diagnose m.yaml - --fail-below 0.001", stdin=dead, exit=4).document["blank_shares"][0]
    assert (worst["variable"], worst["data"], worst["fit"]) == ("B", 1, pytest.approx(0.09, abs=0.03))
    with pytest.raises(bnem.BnemError, match=r"B is blank in 100\.0% of the cases"):
        bnem.diagnose("m.yaml", batch(100, seed=2).assign(B=None), fail_below=0.001)
    for blank in (0, 0.1, 0.2):
        bnem.diagnose("m.yaml", batch(2000, seed=3, blank=blank), fail_below=0.01)


def test_a_rise_in_blanks_is_not_hidden_by_columns_that_were_always_thin():
    def batch(seed, *shares):
        data = bnem.sample("model.yaml", 2000, seed=seed)
        return data.mask(np.random.default_rng(seed).random(data.shape) < shares)

    model = bnem.fit("model.yaml", batch(0, 0.3, 0.02))
    worst = bnem.diagnose(model, batch(1, 0.3, 0.2))["blank_shares"][0]
    assert worst["variable"] == "B" and worst["p"] < 1e-10


@pytest.mark.parametrize("log", ["false", "true"])
def test_a_derived_column_fits_until_it_is_derived_otherwise(load, log):
    def batch(seed, factor=2):
        x = np.random.default_rng(seed).lognormal(4, 0.2, 300).round()
        return pd.DataFrame({"X": x, "Y": factor * x})

    keys = f"family: gaussian, log: {log}, resolution: 1"
    model = bnem.fit(load(f"variables: {{X: {{{keys}}}, Y: {{{keys}, parents: [X]}}}}"), batch(0))
    for seed in (0, 1):
        bnem.diagnose(model, batch(seed), fail_below=0.01)
    assert bnem.diagnose(model, batch(1, factor=2.1))["tables"][0]["p"] < 1e-10


def test_a_record_with_only_the_total_of_its_blanks_still_finds_a_dead_column():
    model = bnem.fit("model.yaml", bnem.sample("model.yaml", 500, blank=0.1))
    del model.fit["blanks"]
    batch = bnem.sample("model.yaml", 200, blank=0.1, seed=1)
    assert all(share["p"] == 1 for share in bnem.diagnose(model, batch)["blank_shares"])
    assert bnem.diagnose(model, batch.assign(A=None))["blank_shares"][0]["p"] < 1e-10


@pytest.mark.parametrize("parents", ["[]", "[X]"])
@pytest.mark.parametrize("family", ["gaussian", "logistic"])
def test_a_u_shape_is_a_curve(load, family, parents):
    x = np.linspace(-3, 3, 300)
    y = x * x + np.random.default_rng(0).logistic(size=300)
    data = pd.DataFrame({"X": x, "Y": y if family == "gaussian" else 1 * (y > 3)})
    model = bnem.fit(load(f"variables: {{X: {{family: gaussian}}, Y: {{family: {family}, parents: {parents}}}}}"), data)
    worst = bnem.diagnose(model, data)["curves"][0]
    assert (worst["variable"], worst["against"], worst["is_parent"]) == ("Y", "X", parents == "[X]")
    with pytest.raises(bnem.BnemError, match="Y follows a curve in X"):
        bnem.diagnose(model, data, fail_below=1e-10)
