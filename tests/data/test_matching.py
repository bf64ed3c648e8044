"""What a cell or a header is taken to mean."""

import numpy as np
import pandas as pd
import pytest

import bnem


@pytest.fixture
def counts(load, write):
    """The count of each state of X, given its settings and its cells."""

    def counts(settings, cells, separator=",", **options):
        data = write("x.csv", "".join(f"{cell}{separator}1\n" for cell in ["X", *cells]))
        fitted = bnem.fit(load(f"variables: {{X: {settings}}}"), data, engine="compiled", **options)
        return dict(zip(fitted.variables["X"].states, fitted.tables["X"].counts[0].round(4).tolist()))

    return counts


@pytest.mark.parametrize(
    ("settings", "cells", "expected"),
    [
        ("{states: [yes, no]}", ["yes", " YES\u00a0", "No\t", "\u200bno"], {"yes": 2, "no": 2}),
        ("{states: [0, 1]}", ["0.0", "1e0", "+1", "01"], {"0": 1, "1": 3}),
        ("{states: [01, 1, 1.10]}", ["01", "1", " 1", "1.1"], {"01": 1, "1": 2, "1.10": 1}),
        ("{states: [AA, Aa, aa]}", ["AA", "Aa", " Aa", "aa"], {"AA": 1, "Aa": 2, "aa": 1}),
        ("{states: [Forlì, ß]}", ["Forli\u0300", "SS"], {"Forlì": 1, "ß": 1}),
        ("{states: [NA, EU]}", ["NA", "na", "EU", "null", "", "\\N", "#n/a", "*", "?", "nan"], {"NA": 2, "EU": 1}),
        ("{states: ['=x', '-1']}", ["'=x", "=x", "-1", "\u22121"], {"=x": 2, "-1": 2}),
        ("{states: ['a|b', a, b]}", ["a|b", "a"], {"a|b": 1, "a": 1, "b": 0}),
        ("{states: [a, b, c]}", ["a", "b", "b", "b", "A | b", "c|c", "a|b|c"], {"a": 1.25, "b": 3.75, "c": 1}),
        ("{states: [lo, hi], values: {hi: [4, H]}, missing: [99]}", ["4.0", "h", "lo", "99.0"], {"lo": 1, "hi": 2}),
        ("{bins: [18, 65.5]}", ["17.9", "18", "65.5", "1e3", "18-65.5", "NA"], {"<18": 1, "18-65.5": 2, ">=65.5": 2}),
        ("{bins: [18], states: [1, 2]}", ["1", "2", "30"], {"1": 2, "2": 1}),
        ("{}", ["10", "2.0", " 2", "2.50", "+2.50", "-0.0", "NA"], {"0": 1, "2": 2, "2.5": 2, "10": 1}),
        ("{}", ["None", "007", "c", "a|b", "'=1"], {"007": 1, "=1": 1, "None": 1, "a|b": 1, "c": 1}),
        ("{}", ["9007199254740993", "9007199254740992"], {"9007199254740992": 1, "9007199254740993": 1}),
    ],
)
def test_cells(counts, settings, cells, expected):
    found = counts(settings, cells)
    assert found == expected and list(found) == list(expected)


@pytest.mark.parametrize(
    ("settings", "cells", "cause"),
    [
        ("{states: [no, yes]}", ["no", "maybe"], 'x.csv:3: column X has "maybe", which is not one of: no, yes'),
        ("{states: [AA, Aa]}", ["aa"], "could be any of: AA, Aa"),
        ("{states: [01, 1]}", ["1.0"], "could be any of"),
        ("{states: [a, b]}", ["a|z"], "not one of"),
        ("{states: [a, b]}", ["None"], "not one of"),
        ("{bins: [1]}", ["inf"], "neither a number"),
        ("{}", ["Yes", "yes"], "declare the `states`"),
        ("{}", ["1", "01"], "declare the `states`"),
        ("{}", [f"id{number}" for number in range(1500)], "x.csv:1002: .* 1,000 states"),
        ("{}", ["", "NA"], "no cases"),
    ],
)
def test_refused_cells(counts, settings, cells, cause):
    with pytest.raises(bnem.BnemError, match=cause):
        counts(settings, cells)


def test_tokens_can_be_added_or_switched_off(counts, run):
    assert counts("{}", ["NA", "-99.0", "x"], missing=[-99], no_default_missing=True) == {"NA": 1, "x": 1}
    summary = run("fit net.yaml -", stdin="A,B\na0,NA\na1,na\na0,?\na1,b0\n").stderr
    assert "? (1), NA (2)" in summary


def test_decimal_commas_but_not_thousands(counts):
    assert counts("{}", ["1,5", "2,0", "2"], ";") == {"1.5": 1, "2": 2}
    assert counts("{bins: [2]}", ["1,5", "1,250", "2.5"], ";") == {"<2": 2, ">=2": 1}
    with pytest.raises(bnem.BnemError, match='"1.250" may be a fraction or thousands'):
        counts("{bins: [2]}", ["1,5", "1.250"], ";")


def test_unknown_values_as_missing_are_counted_without_a_path(write):
    fitted = bnem.fit("net.yaml", write("d.csv", "A,B\na0,b0\na1,oops\na1,oops\na1,b1\n"), unknown="missing")
    (warning,) = fitted.fit["warnings"]
    assert warning["message"] == 'data file 1, line 3: B has 2 unknown values read as missing, such as "oops".'


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([0, 1, 1, None], dtype=object),
        pd.Series(["0", "1", "1", None], dtype="string"),
        pd.Series(["0", " 1", "1.0", "NA"]),
        pd.Series([0, 1, 1, None], dtype="category"),
        pd.Series([0, 1, 1, None], dtype="Int64"),
        pd.Series([0, 1, 1, np.nan], dtype="float32"),
        pd.Series([0.0, 1, "1", pd.NA]),
    ],
)
@pytest.mark.parametrize("settings", ["{}", "{states: [0, 1]}"])
def test_frame_columns_are_matched_like_text(load, column, settings):
    fitted = bnem.fit(load(f"variables: {{X: {settings}}}"), pd.DataFrame({" x": column}))
    assert fitted.variables["X"].states == ("0", "1") and fitted.tables["X"].counts.tolist() == [[1, 2]]


@pytest.mark.parametrize("parquet", [False, True])
def test_booleans_and_short_floats(load, parquet):
    frame = pd.DataFrame({"X": pd.Series([True, False, None], dtype="boolean"), "Y": np.float32([0.1, 1.1, 0.1])})
    frame.to_parquet("d.parquet")
    fitted = bnem.fit(load("variables: {X: {states: [false, true]}, Y: {}}"), "d.parquet" if parquet else frame)
    assert fitted.tables["X"].counts.tolist() == [[1, 1]] and fitted.variables["Y"].states == ("0.1", "1.1")


@pytest.mark.parametrize("other", ["mild.", "ｍｉｌｄ", "mild\0", "**mild**"])
def test_a_state_that_looks_like_a_slip_is_refused(load, other):
    model = load("variables: {X: {}}")
    with pytest.raises(bnem.BnemError, match="similar-states"):
        bnem.fit(model, pd.DataFrame({"X": ["mild", other] * 2}))
    assert not bnem.fit(model, pd.DataFrame({"X": ["mild", "mild+"] * 2})).fit["warnings"]


@pytest.mark.parametrize("stray", ["Total,,", "(unit),kg,m"])
def test_a_footer_or_a_row_of_units_is_refused(load, write, stray):
    model, rows = load("variables: {A: {}, B: {}, C: {}}"), "A,B,C\n" + "x,1,u\ny,2,v\n" * 3
    with pytest.raises(bnem.BnemError, match="stray-row.: d.csv:8"):
        bnem.fit(model, write("d.csv", rows + stray))
    assert not bnem.fit(model, write("d.csv", rows + "rare,1,u")).fit["warnings"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["Smokr,Cough\ny,n\n"], 'Did you mean "Smokr"'),
        (
            ["Smoker,Cough\ny,n\n", "Smokers,Cough\nn,y\n"],
            '1.csv:1: this file has no column "Smoker", but it has "Smokers"',
        ),
        (["Smoker,Cough,Smoker\ny,n,y\n"], "0.csv:1: columns 1 and 3"),
        (["smoker,Cough,SMOKER\ny,n,y\n"], "columns 1 and 3"),
        (["y,n\nn,y\n"], "`columns`"),
        (["Smoker,Cough\ny,n\nSmoker,Cough\nn,y\n"], "0.csv:3: this row repeats the header"),
        (["Smoker,Cough\n,n\n"], "no value to take states from"),
    ],
)
def test_refused_columns(load, write, files, cause):
    with pytest.raises(bnem.BnemError, match=cause):
        bnem.fit(load("edges: [[Smoker, Cough]]"), [write(f"{at}.csv", text) for at, text in enumerate(files)])


def test_a_column_that_only_some_files_lack_is_blank_there(write):
    record = bnem.fit("net.yaml", ["data.csv", write("b.csv", "id,b\n1,b1\n")], engine="compiled").fit
    assert (record["missing_cells"], [warning["code"] for warning in record["warnings"]]) == (4, ["absent-column"])


@pytest.mark.parametrize("weight", ["-1", "", "NA", "inf", "many"])
def test_a_bad_weight_is_located(run, weight):
    assert (
        "<stdin>:4: column w"
        in run("fit net.yaml - --weight w", stdin=f"A,B,w\na0,b1,2\n,,\na1,b0,{weight}\n", exit=2).stderr
    )
