"""A fitted model's recorded prior and columns hold in the jobs that follow."""

import math

import pandas as pd
import pytest

import bnem

COUNTS = "A,B,n\na0,b0,90\na0,b1,10\na1,b0,5\na1,b1,15\n"
CASES = "A,B\na0,b1\na1,b0\n"
LOG_LIKELIHOOD = sum(n * math.log(n / 120) for n in (90, 10, 5, 15))


@pytest.fixture(autouse=True)
def files(folder, write):
    write("counts.csv", COUNTS)
    write("cases.csv", CASES)


def share(model):
    return model.tables["A"].p[0, 0]


def test_the_weight_holds_in_every_job(run):
    model = bnem.fit("net.yaml", "counts.csv", weight="n")
    assert share(bnem.fit(model, "counts.csv")) == pytest.approx(100 / 120)
    assert bnem.learn("counts.csv", model).fit["cases"] == 120
    assert bnem.score(model, "counts.csv")["log_likelihood"] == pytest.approx(LOG_LIKELIHOOD)
    assert "120" in bnem.report(model, "counts.csv").split("<body")[1]
    for job in (bnem.score, bnem.check, bnem.diagnose):
        assert job(model, "counts.csv")["cases"] == 120
        assert job(model, "counts.csv", fresh=True)["cases"] == 4
        assert job(model, "cases.csv")["cases"] == 2
    assert share(bnem.fit(model, "counts.csv", fresh=True)) == 0.5


def test_diagnose_finds_drift_in_a_weighted_file(run, write):
    write("before.csv", "A,B,n\na0,b0,250\na0,b1,250\na1,b0,250\na1,b1,250\n")
    write("after.csv", "A,B,n\na0,b0,450\na0,b1,450\na1,b0,50\na1,b1,50\n")
    run("fit net.yaml before.csv --weight n -o m.yaml")
    run("diagnose m.yaml before.csv --fail-below 0.001")
    assert run("diagnose m.yaml after.csv --fail-below 0.001", exit=4).document["tables"][0]["variable"] == "A"


def test_an_update_keeps_the_weight_through_a_batch_that_lacks_it(write):
    model = bnem.fit(bnem.fit("net.yaml", "counts.csv", weight="n"), "cases.csv", update=True)
    assert bnem.fit(model, write("more.csv", "A,B,n\na1,b1,78\n"), update=True).tables["A"].n == [200]
    assert bnem.fit(model, "cases.csv").fit["options"]["weight"] is None


def test_a_survey_weight_is_scaled_in_score_as_in_the_fit():
    model = bnem.fit("net.yaml", "counts.csv", survey_weight="n")
    score = bnem.score(model, "counts.csv")
    assert (score["cases"], score["log_likelihood"]) == pytest.approx((4, LOG_LIKELIHOOD * 4 / 120))
    assert bnem.score(model, "counts.csv", weight="n")["cases"] == 120


def test_the_cluster_holds_where_the_data_has_it():
    homes = pd.DataFrame({"A": ["a0"] * 60 + ["a1"] * 140, "B": "b0", "home": [row // 10 for row in range(200)]})
    model = bnem.fit("net.yaml", homes, cluster="home")
    held, named = (bnem.fit(model, homes, bootstrap=50, **more) for more in ({}, {"cluster": "home", "fresh": True}))
    assert held.tables["A"].ci == pytest.approx(named.tables["A"].ci)
    assert "cluster" not in bnem.fit(model, "cases.csv").fit["options"]
    with pytest.raises(bnem.BnemError, match=r"recorded-column.*cases\.csv.*other files have it"):
        bnem.fit(model, [homes, "cases.csv"])


def test_a_column_that_was_renamed_is_a_doubt(write):
    model = bnem.fit("net.yaml", write("old.csv", COUNTS.replace(",n", ",count")), weight="count")
    with pytest.raises(bnem.BnemError, match=r'(?s)recorded-column.*pass `weight="counts"`'):
        bnem.score(model, write("new.csv", COUNTS.replace(",n", ",counts")))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"alpha": 1}, {}, 1 / 3),
        ({"ess": 8}, {}, 2 / 5),
        ({"alpha": 1}, {"alpha": 0}, 0),
        ({"ess": 8}, {"alpha": 1}, 1 / 3),
        ({"alpha": 1}, {"ess": 8}, 2 / 5),
        ({"alpha": 1}, {"fresh": True}, 0),
        ({"alpha": 1}, {"update": True, "allow": "repeated-batch"}, 1 / 4),
        ({"prior_weight": 4}, {}, 0.8 / 5),
        ({"prior_weight": 4}, {"fresh": True}, 0),
    ],
)
def test_the_prior_holds_unless_an_option_replaces_it(first, second, expected):
    model = bnem.fit(bnem.fit("model.yaml", "cases.csv", **first), "cases.csv", strict=True, **second)
    assert model.tables["B"].p[0, 0] == pytest.approx(expected)


def test_alpha_auto_chooses_again_in_a_refit_and_keeps_its_choice_in_an_update():
    model = bnem.fit("net.yaml", "counts.csv", weight="n", alpha="auto")
    assert bnem.fit(model, "counts.csv").fit["options"]["alpha_auto"]
    assert bnem.fit(model, "cases.csv", update=True).fit["options"]["alpha"] == model.fit["options"]["alpha"]


def test_a_flag_beats_a_config_file_and_that_beats_the_record(run, write):
    run("fit net.yaml counts.csv --ess 8 --weight n -o m.yaml")
    write("config.yaml", "alpha: 2\nweight: n\n")
    options = run("fit m.yaml counts.csv --config config.yaml --survey-weight n").document["fit"]["options"]
    assert [options[key] for key in ("alpha", "ess", "weight", "survey_weight")] == [2, 0, None, "n"]


def test_fresh_still_knows_the_batches(run):
    run("fit net.yaml cases.csv -o m.yaml")
    assert "repeated-batch" in run("fit m.yaml cases.csv --update --fresh", exit=2).stderr


def test_a_prediction_of_the_rows_of_the_fit_says_so(run):
    run("fit net.yaml counts.csv --weight n --alpha 1 -o m.yaml")
    result = run("score m.yaml counts.csv --target B")
    assert next(iter(result.document.items())) == ("in_sample", True)
    assert "--folds" in result.stderr.splitlines()[0]
    assert bnem.score("m.yaml", [pd.read_csv("counts.csv")[::-1], "cases.csv"], target="B")["in_sample"]
    for others in ("cases.csv --target B", "counts.csv --target B --folds 2", "counts.csv"):
        assert "in_sample" not in run(f"score m.yaml {others}").document


def test_python_messages_spell_examples_as_python(write):
    write("latin.csv", "A,B\né,b0\n".encode("cp1252"))
    with pytest.raises(bnem.BnemError, match='`encoding="cp1252"`'):
        bnem.fit("net.yaml", "latin.csv")
    with pytest.raises(bnem.BnemError, match='`vary={"Smoker": "yes"}`'):
        bnem.sensitivity("net.yaml", "data.csv", vary={})
