"""What init makes of the columns, the doubtful and the numeric ones too."""

import pandas as pd
import pytest

import bnem

ANSWERS = "yes,no\nno,no\nno,yes\n" * 10


@pytest.mark.parametrize(
    ("row", "code"),
    [("Do you smoke,Do you drink", "stray-row"), ("-99,no", "missing-code"), ("yes.,no", "similar-states")],
)
def test_a_doubt_is_a_warning_on_which_the_fit_stops(run, write, row, code):
    write("q.csv", f"Q1,Q2\n{row}\n{ANSWERS}")
    assert f"[{code}]: q.csv:2" in run("init q.csv -o m.yaml").stderr
    assert f"[{code}]: q.csv:2" in run("fit m.yaml q.csv", exit=2).stderr
    run("init q.csv --strict", exit=3)
    assert len(run(f"init q.csv --strict --allow {code}").document["variables"]["Q1"]["states"]) == 3


def test_states_that_differ_in_case_are_left_to_the_user(run):
    result = run("init -", stdin=f"Q1,Q2\n{ANSWERS}Yes,no\n")
    assert "<stdin>:32" in result.stderr and result.document["variables"]["Q1"] == {}


def test_missing_is_written_where_it_was_met(run):
    variables = run("init - --missing -99 --strict", stdin=f"Q1,Q2\n-99,no\n{ANSWERS}").document["variables"]
    assert variables == {"Q1": {"states": ["no", "yes"], "missing": ["-99"]}, "Q2": {"states": ["no", "yes"]}}


def test_several_files_give_their_columns_and_states(run, write):
    result = run("init data.csv", write("more.csv", "b,C,A\nb2,c,a0\nb2,d,a1\nb0,c,a1\nb0,d,a1\n"))
    states = {name: entry["states"] for name, entry in result.document["variables"].items()}
    assert states == {"A": ["a0", "a1"], "B": ["b0", "b1", "b2"], "C": ["c", "d"]}
    assert "absent-column" in result.stderr


@pytest.fixture
def people(write):
    rows = "".join(f"{row},{20 + row * 7 % 41},{1.5 + row % 5 / 10},{row % 3}\n" for row in range(60))
    return write("people.csv", "id,Age,Height,Children\n" + rows)


def test_numeric_columns_become_gaussian(run, people):
    assert run("init people.csv --strict").document["variables"] == {
        "Age": {"family": "gaussian"},
        "Height": {"family": "gaussian"},
        "Children": {"states": ["0", "1", "2"]},
    }
    variables = run("init people.csv --target Age -o - ").document["variables"]
    assert variables["Children"]["family"] == "logistic" and variables["Height"]["parents"] == ["Age"]
    assert bnem.init(people, classes=2).variables["Age"].parents == ("Class",)


def test_a_number_with_one_value_in_a_class_can_be_fitted():
    frame = pd.DataFrame({"Smoker": ["no", "yes"] * 30, "Cigarettes": [n % 2 * (5 + n) for n in range(60)]})
    model = bnem.fit(bnem.init(frame, target="Smoker"), frame)
    assert bnem.score(model, frame, target="Smoker")["prediction"]["accuracy"] == 1


def test_a_word_among_numbers_is_located(run):
    result = run("init -", stdin="Age\n(years)\n" + "".join(f"{age}\n" for age in range(20, 40)) + ".\n")
    assert result.document == {"variables": {"Age": {"family": "gaussian"}}}
    assert "[unknown-value]: <stdin>:2" in result.stderr and "[missing-code]: <stdin>:23" in result.stderr


def test_numbers_with_separators_are_not_left_out_in_silence(run):
    text = "Pay,Site\n" + "".join(f'"{pay:,}",x\n' for pay in range(900, 5000, 100))
    assert "[ambiguous-number]: <stdin>:3" in run("init -", stdin=text).stderr
    assert run("init - --decimal .", stdin=text).document["variables"]["Pay"] == {"family": "gaussian"}


def test_a_model_of_no_variables_is_not_written_in_silence(run, people):
    assert "choose bins" in run("init people.csv --only Age --no-numeric -q").stderr


def test_levels_are_kept_in_order():
    column = pd.Categorical(["low", "high", "low"], ["low", "medium", "high"])
    assert bnem.init(pd.DataFrame({"A": column})).variables["A"].states == ("low", "medium", "high")


@pytest.mark.parametrize("name", ["clinic", "growth", "habits", "lawn", "shoppers"])
def test_the_samples_raise_no_doubt(run, samples, name):
    run("init --strict", samples / f"{name}.csv")


def test_init_comments_out_what_is_no_variable(run, write):
    rows = "".join(
        f"{row};{row * 1.5 % 37:.1f};{['no', 'yes', 'NA'][row % 3]};{row % 2}.0;;x{row}\n" for row in range(60)
    )
    write("raw.csv", "Survey;;;;;\n\nid;Age;on;Group;Empty;Name\n" + rows)
    result = run("init raw.csv --no-numeric --target Group")
    assert result.document == {
        "variables": {"on": {"states": ["no", "yes"], "parents": ["Group"]}, "Group": {"states": ["0", "1"]}}
    }
    write("edited.yaml", result.stdout.replace("# Age", "Age"))
    assert len(bnem.fit("edited.yaml", "raw.csv").variables["Age"].states) == 4
    classes = run("init raw.csv --classes 3 --only on,Group --exclude group").document["variables"]
    assert classes == {"Class": {"states": 3, "latent": True}, "on": {"states": ["no", "yes"], "parents": ["Class"]}}


@pytest.mark.parametrize("text", ["1,2\n3,4\n", "a0,b1\na0,b0\na1,b1\n"])
def test_init_refuses_a_first_line_of_data(run, text):
    assert "--columns" in run("init -", stdin=text, exit=2).stderr
    assert list(run("init - --columns A,B", stdin=text).document["variables"]) == ["A", "B"]


def test_quartiles_are_those_of_the_whole_column(run):
    pay = "Pay\n" + "".join(f"{2 * n + 2}\n" * 2 for n in range(4000))
    assert "bins: [2000, 4000, 6000]" in run("init - --no-numeric", stdin=pay).stdout


@pytest.mark.parametrize("form", ["${:,}", "{:,.2f}", "{}%"])
def test_printed_numbers_are_numbers(run, form):
    text = "Pay,Site\n" + "".join(f'"{form.format(pay)}",x\n' for pay in range(900, 5000, 100))
    assert run("init - --strict", stdin=text).document["variables"]["Pay"] == {"family": "gaussian"}


def test_a_censored_column_is_offered_bins(run):
    result = run("init -", stdin="Lead,Site\n" + "<5,x\n" * 9 + "".join(f"{n}.5,x\n" for n in range(5, 45)))
    assert "# Lead: {bins: [14.5, 24.5, 34.5]}" in result.stdout and "[censored-value]: <stdin>:2" in result.stderr


@pytest.mark.parametrize("cells", [["*", "**", "***"], ["1.10", "1.1", "1.2"]])
def test_a_draft_does_not_declare_a_misreading(run, write, cells):
    write("d.csv", "X\n" + "\n".join(cells * 5))
    assert "d.csv:2" in run("init d.csv -o m.yaml").stderr
    assert "d.csv:2" in run("fit m.yaml d.csv", exit=2).stderr
