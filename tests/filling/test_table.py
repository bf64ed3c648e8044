"""`impute` with no model: one value for each blank."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem import BnemError
from bnem.progress import listening


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def linked(random):
    """Y is 2 X with an error of 1, and Side is the sign of X."""
    x = random.normal(size=300).round(2)
    return pd.DataFrame({"X": x, "Y": random.normal(2 * x).round(1), "Side": np.where(x > 0, "right", "left")})


def _holed(frame, share=0.2):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def _rmse(filled, truth):
    return np.sqrt(np.mean(np.square(filled - truth)))


def _summary_of(filled, column):
    """Its cells filled and left, and its two errors."""
    line = next(line for line in filled.attrs["summary"].splitlines() if line.startswith(f"{column} "))
    return [float(word.strip("%")) for word in line.split()[1:]]


def test_a_raw_file_keeps_all_that_it_had(samples, run):
    result = run("impute", samples / "checkups.csv")
    before, after = (pd.read_csv(own, dtype=str) for own in (samples / "checkups.csv", io.StringIO(result.stdout)))
    assert after.where(before.notna()).equals(before)
    assert after.drop(columns="Births").notna().all(axis=None)
    assert after.Births.isna().equals(after.Sex == "male")
    for name in "Age", "Height", "Births":
        assert after[name].dropna().astype(int).between(*before[name].astype(float).agg(["min", "max"])).all()
    assert after.Weight.str.fullmatch(r"\d+\.\d").all()
    assert "id (looks like an identifier)" in result.stderr and "Births is left blank where Sex=male" in result.stderr


def test_blanks_that_depend_on_observed_values_leave_no_bias(linked, random):
    blank = random.random(300) < np.where(linked.X > 0, 0.7, 0.05)
    filled = bnem.impute(linked.assign(Y=linked.Y.mask(blank)))
    assert linked.Y[~blank].mean() < linked.Y.mean() - 0.6
    assert filled.Y.mean() == approx(linked.Y.mean(), abs=0.15)
    assert _rmse(filled.Y[blank], 2 * linked.X[blank]) < 0.35


def test_a_curve_and_an_interaction_are_followed(random):
    x, a, b = random.uniform(-3, 3, 500), *random.integers(2, size=(2, 500))
    whole = pd.DataFrame({"X": x, "Y": random.normal(x * x, 0.3), "A": a, "B": b, "C": np.where(a ^ b, "odd", "even")})
    filled = bnem.impute(whole.assign(Y=whole.Y[100:], C=whole.C[:400]))
    assert _rmse(filled.Y[:100], x[:100] ** 2) < 0.7  # a line errs by 2.7
    assert filled.C.equals(whole.C)


@pytest.mark.parametrize("slip", [1e5, -1e5])
def test_one_stray_number_does_not_sway_its_column(slip, linked):
    filled = bnem.impute(linked.assign(Y=linked.Y[50:].mask(lambda y: y.index == 99, slip)))
    assert _rmse(filled.Y[:50], 2 * linked.X[:50]) < 0.35
    assert filled.Y[99] == slip


def test_the_summary_and_the_uncertainty_tell_the_true_errors(linked, random):
    holed = linked.assign(Y=linked.Y[100:], Noise=_holed(pd.Series(random.normal(size=300))))
    filled = bnem.impute(holed, probabilities=True)
    assert _summary_of(filled, "Y") == approx([100, 0, 1, linked.Y.std()], rel=0.15)
    assert "Hardly better than a guess: Noise." in filled.attrs["summary"]
    assert filled["SD(Y)"][:100].mean() == approx(1, rel=0.15) and not filled["SD(Y)"][100:].any()
    assert filled["P(Side=left)"].equals((linked.Side == "left").astype(float))


def test_probabilities_are_calibrated(random):
    x = random.normal(size=1500)
    chance = 1 / (1 + np.exp(-1.5 * x))
    frame = pd.DataFrame({"X": x, "Ill": np.where(random.random(1500) < chance, "yes", "no")})
    filled = bnem.impute(frame.assign(Ill=frame.Ill[300:]), probabilities=True)[:300]
    assert _rmse(filled["P(Ill=yes)"], chance[:300]) < 0.05
    assert (filled.Ill == "yes").equals(filled["P(Ill=yes)"] > 0.5)


def test_columns_that_go_blank_together_promise_no_small_error(linked, random):
    frame = pd.DataFrame({"X": linked.X, "Near": random.normal(linked.X, 0.1)})[100:].reindex(linked.index)
    assert _summary_of(bnem.impute(frame.assign(Other=random.normal(size=300))), "X")[2] > 0.9


def test_one_empty_row_does_not_make_columns_go_blank_together(linked, random):
    frame = pd.DataFrame({"X": linked.X, "Near": random.normal(linked.X, 0.1)}).mask(lambda own: own == own.iloc[0])
    assert _summary_of(bnem.impute(frame.assign(Other=random.normal(size=300))), "X")[2] < 0.15


@pytest.mark.parametrize("draws", [None, 2])
def test_totals_and_copies_are_exact(draws, random):
    whole = pd.DataFrame(random.integers(0, 40, (200, 3)), columns=list("ABC"))
    whole["Total"] = whole.sum(axis=1)
    whole["Celsius"] = random.normal(15, 8, 200).round(1)
    whole["Fahrenheit"] = (1.8 * whole.Celsius + 32).round(2)
    whole["Town"] = random.choice(["Lyon", "Nice", "Turin", "Pisa"], 200)
    whole["Land"] = whole.Town.map({"Lyon": "FR", "Nice": "FR", "Turin": "IT", "Pisa": "IT"})
    holed = _holed(whole)
    filled = bnem.impute(holed, draws=draws)[:: draws or 1].set_axis(whole.index)
    assert filled.eval("A + B + C == Total").all()
    assert filled.Fahrenheit.to_numpy() == approx(1.8 * filled.Celsius.to_numpy() + 32)
    alone = holed[["A", "B", "C", "Total"]].count(axis=1) == 3
    assert (filled.A == whole.A)[alone].all()
    assert (filled.Land == whole.Land)[holed.Town.notna()].all()


def test_blanks_at_random_are_never_taken_for_cells_that_do_not_apply(random):
    frame = pd.DataFrame(random.choice(list("abcdefghij"), (300, 6))).add_prefix("Q")
    assert bnem.impute(_holed(frame, 0.7)).notna().all(axis=None)


def test_cells_that_do_not_apply(linked):
    holed = linked.assign(Y=linked.Y.where(linked.Side == "left"), Side=linked.Side[20:])
    with pytest.warns(UserWarning, match="Y is left blank where Side=right"):
        filled = bnem.impute(holed)
    assert filled.Y.isna().equals(filled.Side == "right")
    assert bnem.impute(holed, allow=["not-applicable"]).notna().all(axis=None)


AWKWARD = {
    "three rows": lambda frame: frame[:3].assign(X=[0.5, None, 1.5]),
    "twenty rows": lambda frame: _holed(frame[:20]),
    "one number": lambda frame: _holed(frame[["X"]]),
    "one column of states": lambda frame: _holed(frame[["Side"]]),
    "only constants": lambda frame: _holed(frame.assign(X=2.5, Y=7, Side="left")),
    "one value": lambda frame: frame.assign(Y=frame.Y[:1], Side=frame.Side[:1]),
    "never together": lambda frame: frame.assign(X=frame.X[:150], Y=frame.Y[150:]),
    "huge and tiny": lambda frame: _holed(frame.assign(X=frame.X * 1e140, Y=frame.Y * 1e-140)),
    "wider than long": lambda frame: _holed(pd.DataFrame(frame.Y.to_numpy().reshape(15, 20)).add_prefix("V")),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_table_is_filled_inside_its_ranges(name, linked):
    holed = AWKWARD[name](linked)
    for options in {}, {"draws": 2, "probabilities": True}:
        filled = bnem.impute(holed, **options)
        assert filled.notna().all(axis=None)
        for column, own in holed.items():
            assert filled[column].between(own.dropna().min(), own.dropna().max()).all()


def test_labels_of_rows_and_empty_columns_are_left_and_named(linked):
    others = {
        "id": np.arange(300),
        "Seen": pd.date_range("2024-01-01", periods=300),
        "Note": [f"rang on day {day} and left a message" for day in range(300)],
        "Empty": np.nan,
    }
    holed = _holed(linked.assign(**others))
    filled = bnem.impute(holed, exclude=["Y"])
    assert filled[[*others, "Y"]].equals(holed[[*others, "Y"]]) and filled.X.notna().all()
    assert all(f"{name} (" in filled.attrs["summary"] for name in others)
    assert bnem.impute(holed, only=["Y"]).notna().all().to_dict() == {name: name == "Y" for name in holed}


def test_a_column_of_a_thousand_states_predicts_the_others(random):
    towns, means = random.permutation(5000) % 1000, random.normal(size=1000)
    names = ["".join("abcdefghij"[int(digit)] for digit in f"{town:03}") for town in towns]
    frame = pd.DataFrame({"Town": names, "Rent": random.normal(means[towns], 0.2).round(2)})
    filled = bnem.impute(frame.assign(Town=frame.Town[:-20], Rent=frame.Rent[300:]))
    assert _rmse(filled.Rent[:300], means[towns[:300]]) < 0.3 and filled.Town.isin(names).all()


def test_ratings_that_are_nearly_all_blank(random):
    true = (3 + np.outer(random.normal(size=1000), random.normal(0, 0.8, 130))).round().clip(1, 5)
    holed = _holed(pd.DataFrame(true).add_prefix("Film"), 0.95)
    filled = bnem.impute(holed)
    assert filled.isin(range(1, 6)).all(axis=None)
    assert _rmse(filled.to_numpy(), true) < 0.7 * _rmse(holed.mean().to_numpy(), true)


def test_every_source_gives_the_same_values(linked, run):
    holed = _holed(linked[:60]).assign(Side=linked.Side)
    holed.to_csv("plain.csv", index=False)
    holed.to_csv("commas.csv", index=False, sep=";", decimal=",")
    holed.to_parquet("table.parquet")
    holed.to_excel("book.xlsx", index=False)
    shown = {"X": holed.X.map("{}%".format, "ignore"), "Y": holed.Y.map("{} €".format, "ignore")}
    holed.assign(**shown).to_csv("units.csv", index=False)
    os.mkdir("parts")
    holed[:25].to_csv("parts/1.csv", index=False)
    holed[25:].to_csv("parts/2.csv", index=False)
    expected = bnem.impute(holed)
    for source in "-", "commas.csv", "table.parquet", "book.xlsx", "units.csv", "parts", "parts/1.csv parts/2.csv":
        output = run(f"impute {source}", stdin=Path("plain.csv").read_bytes()).stdout
        assert pd.read_csv(io.StringIO(output)).equals(expected), source


@pytest.mark.parametrize("flags", ["--probabilities", "--draws 3"])
def test_the_seed_alone_decides_the_bytes(flags, linked, run, monkeypatch):
    monkeypatch.setattr("bnem.inference.posterior.CELLS_AT_ONCE", 2000)  # several batches
    _holed(linked).to_csv("holed.csv", index=False)
    one = run(f"impute holed.csv {flags} --jobs 1").stdout
    assert run(f"impute holed.csv {flags} --jobs 3 --memory 100MB").stdout == one
    assert run(f"impute holed.csv {flags} --seed 1").stdout != one


def test_a_long_table_is_learned_from_a_sample_that_has_its_rare_columns(random, monkeypatch):
    monkeypatch.setattr("bnem.filling.table.filling._SAMPLE_CELLS", 1)
    x = np.sort(random.normal(size=40_000)).round(2)
    frame = pd.DataFrame({"X": x, "Rare": random.normal(x, 0.1).round(2)})
    assert _rmse(bnem.impute(frame.assign(Rare=frame.Rare[::400])).Rare, x) < 0.1


def test_it_shows_progress(linked):
    heard = []
    with listening(lambda *words: heard.append(" ".join(words))):
        bnem.impute(_holed(linked), draws=2)
    assert {"fitting part 1 of 4", "fitting part 4 of 4", "fitting draw 2 of 2", "reading 300 rows"} <= set(heard)


@pytest.mark.parametrize(
    ("last", "words"),
    [("0.5,1.5,left,more\n", "holed.csv:302"), ("0.5,-999,left\n" * 9, "--missing -999"), ("0.5,1,Left\n", "alike")],
    ids=["a long row", "a code for a blank", "two spellings"],
)
def test_a_fault_writes_nothing(last, words, linked, run, write):
    write("holed.csv", _holed(linked).to_csv(index=False) + last)
    write("filled.csv", "kept")
    assert words in run("impute holed.csv -o filled.csv", exit=2).stderr
    assert Path("filled.csv").read_text() == "kept"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("model.yaml", "name the DATA"),
        ("data.csv --target A", "bnem learn --target"),
        ("data.csv --ahead 2", "--ahead needs a model"),
        ("data.csv --only C", "names no column"),
        ("model.yaml data.csv --only A", "where there is no model"),
    ],
)
def test_what_does_not_go_with_it_is_refused(arguments, words, run):
    assert words in run(f"impute {arguments}", exit=2).stderr


def test_a_model_alone_is_refused_in_python():
    with pytest.raises(BnemError, match="needs `data`"):
        bnem.impute(bnem.load("model.yaml"))
