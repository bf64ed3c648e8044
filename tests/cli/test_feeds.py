"""A feed that changes: a new state, a renamed column, an empty day."""

import os
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import bnem

MONDAY = "A,B\na0,b0\na0,b1\na1,b1\na1,b1\n"
TUESDAY = "A,B\na2,b0\na0,b2\n"


@pytest.fixture(autouse=True)
def monday(folder, write, run):
    write("tue.csv", TUESDAY)
    run("fit net.yaml", write("mon.csv", MONDAY), "-o", "m.yaml")


# A new state.


@pytest.mark.parametrize("path", ["m.yaml", "m.json", "m.net", "m.dne"])
def test_the_advice_about_a_new_state_leads_to_one_fit_of_everything(run, path):
    run("fit net.yaml mon.csv -o", path)
    assert "--unknown add" in run("fit", path, "tue.csv", "--update", "-o", path, exit=2).stderr
    added = run("fit", path, "-", "--update", "--unknown", "add", "--strict", "-o", path, stdin=TUESDAY).stderr
    assert 'Added to the states of A: "a2".' in added
    model = bnem.load(path)
    assert model.variables["B"].states == ("b0", "b1", "b2")
    assert model.parameters() == approx([3 / 6, 2 / 6, 1 / 6, 1 / 3, 1 / 3, 1 / 3, 0, 1, 0, 1, 0, 0])
    assert "repeated-batch" in run("fit", path, "mon.csv", "--update", exit=2).stderr


def test_earlier_blanks_may_have_hidden_the_new_state(write):
    earlier = write("earlier.csv", MONDAY + ",b0\n,b0\n,b1\n")
    options = {"alpha": 1, "engine": "compiled", "unknown": "add"}
    updated = bnem.fit(bnem.fit("net.yaml", earlier, **options), "tue.csv", update=True, **options)
    assert updated.parameters() == approx(bnem.fit("net.yaml", [earlier, "tue.csv"], **options).parameters(), abs=0.01)


def test_a_new_row_has_no_data_and_no_experts_prior():
    model = bnem.fit("model.yaml", "mon.csv", prior_weight=10)
    model = bnem.fit(model, [{"A": "a2", "B": None}, {"A": "a0", "B": "b0"}], update=True, unknown="add")
    assert model.tables["A"].p[0] == approx([8 / 16, 7 / 16, 1 / 16])
    with pytest.raises(bnem.BnemError, match=r"no-data.*A=a2"):
        bnem.query(model, {"A": "a2"}, "B")


def test_spellings_of_one_new_state_are_one():
    rows = [{"A": cell, "B": "b0"} for cell in ("new", " NEW", "a0|new", "A1", "7", "7.0")]
    assert bnem.fit("m.yaml", rows, unknown="add", engine="compiled").variables["A"].states == ("a0", "a1", "7", "new")


@pytest.mark.parametrize(("cell", "code"), [(".", "missing-code"), ("a0.", "similar-states"), ("Total", "stray-row")])
def test_a_new_value_that_is_hardly_a_state_stops_the_fit(cell, code):
    rows = [{"A": cell, "B": "b0"}, {"A": "a1", "B": "b0"}]
    with pytest.raises(bnem.BnemError, match=code):
        bnem.fit("m.yaml", rows, update=True, unknown="add")


def test_every_other_family_takes_a_new_state_or_says_why_not(samples):
    truth = bnem.load(samples / "members.true.yaml")
    rows = bnem.sample(truth, n=300)

    def with_new(name):
        return rows.assign(**{name: rows[name].mask(rows.index % 5 == 0, "other")})

    for name in ("Plan", "Outage", "Renewed"):  # a parent of Gaussians and of an ordinal; a cause; a logistic variable
        model = bnem.fit(truth, with_new(name), unknown="add")
        assert (bnem.sample(model, n=3000)[name] == "other").mean() == approx(0.2, abs=0.03)
    for name in ("Rating", "Complained"):
        for unknown in ("error", "add"):
            with pytest.raises(bnem.BnemError, match=f"the states of {name} have an order"):
                bnem.fit(truth, with_new(name), unknown=unknown)
    with pytest.raises(bnem.BnemError, match="not a finite number"):
        bnem.fit(truth, rows.assign(Age="old"), unknown="add")


def test_a_fixed_child_is_named():
    with pytest.raises(bnem.BnemError, match="the parameters of B are an expert's"):
        bnem.fit("model.yaml", "tue.csv", fixed="B", unknown="add")


def test_fields_and_sequences_take_new_states():
    field = bnem.fit({"kind": "markov", "cliques": [["A", "B"]]}, "mon.csv", ess=1)
    field = bnem.fit(field, ["mon.csv", "tue.csv"], unknown="add", ess=0)
    assert bnem.query(field, target="A")["posterior"]["A"]["a2"] == approx(1 / 6)
    chain = bnem.fit(
        {"sequence": {"id": "id"}, "variables": {"X": {"previous": "X"}}}, pd.DataFrame({"id": 1, "X": list("abba")})
    )
    chain = bnem.fit(chain, pd.DataFrame({"id": 2, "X": list("cac")}), update=True, unknown="add")
    assert chain.tables["X"].counts.tolist() == [[0, 1, 1], [1, 1, 0], [1, 0, 0]]


def test_jobs_that_do_not_fit_refuse_to_add(run):
    assert "--unknown add" in run("score m.yaml tue.csv --unknown add", exit=2).stderr
    run("check m.yaml tue.csv --unknown add")


# A renamed column.


RENAMED = "variables:\n  A: {states: [a0, a1], column: [old, new]}\n  B: {states: [b0, b1], parents: [A]}\n"


@pytest.mark.parametrize("path", ["r.yaml", "r.json", "r.net", "r.bif", "r.xdsl", "r.dne", "r.xmlbif"])
def test_either_header_is_read_by_a_model_in_any_format(run, write, path):
    old, new = write("old.csv", MONDAY.replace("A", "old")), write("new.csv", "new,B\na0,\n")
    run("fit", write("renamed.yaml", RENAMED), old, new, "--strict", "-o", path)
    assert bnem.load(path).tables["A"].p[0] == approx([0.6, 0.4])
    assert bnem.impute(path, [old, new]).columns.tolist() == ["old", "B"]
    assert bnem.sample(path, n=1).columns.tolist() == ["new", "B"]
    for header in ("old", "new"):
        assert bnem.query(path, pd.Series({header: "a1"}), "B")["posterior"]["B"]["b1"] == approx(1)


def test_a_file_with_both_headers_is_refused(run, write):
    both = write("both.csv", "old,new,B\na0,a1,b0\n")
    assert 'both "old" and "new"' in run("fit", write("renamed.yaml", RENAMED), both, exit=2).stderr


def test_the_advice_about_a_renamed_column_keeps_the_history(run, write):
    wednesday = write("wed.csv", "A,b_\na0,b0\n")
    assert "column: [old, new]" in run("fit m.yaml wed.csv --update -o m.yaml", exit=2).stderr
    write("m.yaml", Path("m.yaml").read_text().replace("  B:\n", "  B:\n    column: [B, b_]\n"))
    run("fit m.yaml", wednesday, "--update", "-o", "m.yaml")
    assert bnem.load("m.yaml").tables["B"].n.sum() == 5


def test_a_target_is_predicted_from_the_columns_that_there_are(samples):
    model = bnem.load(samples / "clinic.true.yaml")
    filled = bnem.impute(model, [{"Xray": "shadow"}], target="Pneumonia", probabilities=True, strict=True)
    exact = bnem.query(model, {"Xray": "shadow"}, "Pneumonia")["posterior"]["Pneumonia"]["yes"]
    assert filled["P(Pneumonia=yes)"].item() == approx(exact, abs=1e-5)
    with pytest.warns(UserWarning, match="absent-column"):
        bnem.impute(model, [{"Xray": "shadow", "temperature": "high"}], target="Pneumonia")
    with pytest.raises(bnem.BnemError, match='"Fevr"'):
        bnem.impute(model, [{"Xray": "shadow", "Fevr": "high"}], target="Pneumonia")


# An empty day.


@pytest.fixture(
    params=["A,B\n", "", "\n", "A,B\n,\nNA,\n", None], ids=["header", "no bytes", "line", "blanks", "folder"]
)
def empty(request, write):
    if request.param is not None:
        return write("empty.csv", request.param)
    os.mkdir("empty")
    write("empty/_SUCCESS", "")
    return "empty"


def test_an_empty_day_is_refused_unless_it_is_allowed(run, empty):
    before = Path("m.yaml").read_bytes()
    error = run("fit m.yaml", empty, *["--update", "-o", "m.yaml", "--log-format", "json"], exit=2).stderr
    assert '"code": "no-cases"' in error and "--allow no-cases" in error
    for output in ("m.yaml", "copy.yaml"):
        assert not run("fit m.yaml --update --fade 0.5 --allow no-cases --strict -q", empty, "-o", output).stderr
        assert Path(output).read_bytes() == before
    assert run("diagnose m.yaml --allow no-cases --fail-below 0.001", empty).document == {"cases": 0}
    run("fit m.yaml --allow no-cases", empty, exit=2)


def test_an_empty_file_does_not_take_the_rest_of_its_batch_with_it(run, write, empty):
    write("wed.csv", "A,B\na0,b0\n")
    run("fit m.yaml --update --allow no-cases -o m.yaml", empty, "wed.csv")
    assert bnem.load("m.yaml").tables["A"].n == 5


def test_what_is_not_known_to_be_empty_is_never_allowed(run, write):
    os.mkdir("texts")
    write("texts/day.txt", MONDAY)
    for data in ("texts", "absent.csv", write("other.csv", "X,Y\n")):
        run("fit m.yaml --update --allow no-cases", data, exit=2)
    assert (
        "no-cases"
        in run("fit m.yaml --update", write("empty.csv", ""), write("wed.csv", "A,B\na0,b0\n"), exit=2).stderr
    )


@pytest.mark.parametrize("data", [[], pd.DataFrame(), pd.DataFrame(columns=["A", "B"])])
def test_an_empty_batch_in_python_gives_the_model_back(data):
    model = bnem.load("m.yaml")
    assert bnem.fit(model, data, update=True, allow="no-cases") is model
    assert bnem.diagnose(model, data, allow="no-cases", fail_below=0.001) == {"cases": 0}
    with pytest.raises(bnem.BnemError, match='allow="no-cases"'):
        bnem.fit(model, data, update=True)
