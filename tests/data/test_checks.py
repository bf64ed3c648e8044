"""Cells that could be misread in silence: marks in numbers, codes for blanks, and rows that are no cases."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.checks import ColumnTotal, SentinelCodes
from bnem.data.loading import load_here
from bnem.errors import Place
from bnem.options import MachineOptions, ReadOptions

NUMBER = "{family: gaussian}"
BINS = "{bins: [1000]}"


@pytest.fixture
def read(load, write):
    """Loads X, given its settings and the cells of each file."""

    def read(settings, *files, separator=";", **options):
        paths = [
            write(f"{number}.csv", "".join(f'"{cell}"{separator}z\n' for cell in ["X", *cells]))
            for number, cells in enumerate(files)
        ]
        model = load(f"variables: {{X: {settings}}}")
        return load_here(model, paths, ReadOptions(**options), MachineOptions().resources)

    return read


def numbers(loaded):
    return loaded.data.local[0].continuous[0].tolist()


def warned(loaded):
    return [(notice.code, str(notice.place)) for notice in loaded.notices]


@pytest.mark.parametrize("settings", [NUMBER, BINS, "{}"])
@pytest.mark.parametrize("cells", [["850", "1,200"], ["850", "1.200"], ["980,5", "1.050"], ["2.5", "12,500"]])
def test_a_mark_that_may_group_thousands_is_refused(read, settings, cells):
    with pytest.raises(bnem.BnemError, match=r"(?s)0.csv:3: .*--decimal"):
        read(settings, cells)


@pytest.mark.parametrize("settings", [NUMBER, BINS, "{states: [850, 1250]}"])
def test_thousands_are_never_read_as_missing(read, settings):
    with pytest.raises(bnem.BnemError, match="--decimal") as caught:
        read(settings, ["850", "1,250"], separator=",", unknown="missing")
    assert "--unknown" not in str(caught.value)


def test_thousands_do_not_match_a_smaller_state(read):
    with pytest.raises(bnem.BnemError, match="--decimal"):
        read("{states: [1, 1000]}", ["1", "1,000"])


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("decimal", "cells"),
    [(".", ["1,200", "-12,500.5", "1.125", "1,23,456"]), (",", ["1.200", "-12.500,5", "1,125", "123\u00a0456"])],
)
def test_the_named_mark_settles_it(read, separator, decimal, cells):
    assert numbers(read(NUMBER, cells, separator=separator, decimal=decimal)) == [1200, -12500.5, 1.125, 123456]
    states = read("{}", cells, separator=separator, decimal=decimal).model.variables["X"].states
    assert states == ("-12500.5", "1.125", "1200", "123456")


def test_a_wrongly_named_mark_is_refused(read):
    with pytest.raises(bnem.BnemError, match='0.csv:3: .*"2.5", which is no number under'):
        read(NUMBER, ["1.125", "2.5"], decimal=",")


def test_the_file_may_prove_the_mark(read, load, write):
    assert warned(read(NUMBER, ["1,250", "2,500"])) == [("ambiguous-number", "0.csv:2")]
    assert numbers(read(NUMBER, ["3", "1,250", "0,125"])) == [3, 1.25, 0.125]
    model = load("kind: gaussian\nvariables: {X: {}, Y: {}}")
    assert bnem.fit(model, write("d.csv", "X;Y\n3;0,5\n1,250;2\n")).fit["warnings"] == []
    assert bnem.fit(model, pd.DataFrame({"X": [3, 1.125], "Y": [1, 2]})).fit["warnings"] == []


def test_weights_and_streamed_rows_have_marks_too(run, write):
    write("w.csv", "A;B;n\na0;b0;500\na1;b1;1.500\n")
    assert "--decimal" in run("fit net.yaml w.csv --weight n", exit=2).stderr
    assert run("fit net.yaml w.csv --weight n --decimal ,").document["fit"]["cases"] == 2000
    write("g.yaml", "kind: gaussian\nvariables: {n: {intercept: 0, variance: 1}}")
    assert "--decimal" in run("impute g.yaml w.csv", exit=2).stderr
    assert run("impute g.yaml w.csv --decimal ,").stdout.endswith("a1,b1,1500\n")


@pytest.mark.parametrize("code", [".", ".a", "#DIV/0!", "-", "None", "-99", "-999.0", "8888", "99", "9"])
def test_a_code_among_states_draws_a_warning(read, code):
    cells = ["1", "2", "3", "1", "2", code, code]
    assert warned(read("{}", cells)) == [("missing-code", "0.csv:7")]
    assert warned(read("{}", cells, missing=[code])) == []


@pytest.mark.parametrize("settings", [NUMBER, BINS])
@pytest.mark.parametrize("code", ["-999", "-99.9", "8888", "99"])
def test_a_code_among_measurements_draws_a_warning(read, settings, code):
    loaded = read(settings, [36 + day % 7 / 4 for day in range(40)], [code] * 3)
    assert warned(loaded) == [("missing-code", "1.csv:2")]
    assert f"--missing {code}" in loaded.notices[0].advice


@pytest.mark.parametrize(
    "cells",
    [[-1, 1], [-1, 0, 1], [49, 59, 99], [95, 96, 99], [3, 6, 9], ["+", "-"], ["None", "Mild"], ["f", "n", "t", "y"]],
)
def test_ordinary_states_draw_none(read, cells):
    assert warned(read("{}", cells * 20)) == []


def test_long_tails_are_seldom_taken_for_codes_or_totals():
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(1000):
        values = random.lognormal(random.uniform(0, 6), random.uniform(0.5, 2), random.integers(20, 500)).round()
        column = (values, np.arange(len(values)), Place(0, "d.csv"))
        alarms += any(SentinelCodes.of(*column).far_codes()) or ColumnTotal.of(*column).ends_in_total
    assert alarms <= 3


def test_the_sentinel_codes_of_parts_add_up():
    values = np.array([-999, 3, 99, np.nan, 150, 99, -999, 9999, 20])
    lines = np.arange(len(values))
    for cut in range(len(values)):
        parts = [SentinelCodes.of(values[rows], lines[rows], Place(0, "d")) for rows in (slice(cut), slice(cut, None))]
        found = [(code, seen.place.line, seen.cells) for code, seen in (parts[0] + parts[1]).far_codes()]
        assert found == [(-999, 0, 2), (9999, 7, 1)]


@pytest.mark.parametrize("other", [["1.0", "0.0"], ["T", "F"]])
def test_two_spellings_of_true_draw_a_warning(read, other):
    assert warned(read("{}", ["True", "False"] * 3, other * 2)) == [("similar-states", "1.csv:2")]


def test_a_measurement_taken_as_states_draws_a_warning(read):
    assert warned(read("{}", list(range(18, 80)) * 2)) == [("many-states", "0.csv:2")]
    assert warned(read("{}", list(range(1, 32)) * 2)) == []


@pytest.mark.parametrize("settings", [NUMBER, BINS])
def test_a_row_of_totals_draws_a_warning(read, settings):
    assert warned(read(settings, [4, 8, 15, 16, 23, 42, 108])) == [("stray-row", "0.csv:8")]


def test_a_second_header_in_every_file_draws_a_warning(read):
    cells = ["Do you smoke?", *["yes", "no"] * 5]
    assert warned(read("{}", cells, cells)) == [("stray-row", "0.csv:2"), ("stray-row", "1.csv:2")]


def test_a_model_remembers_what_is_missing(run, write):
    run("fit net.yaml - --missing -99 -o m.yaml", stdin="A,B\na0,b0\na1,b1\na1,-99\n")
    run("fit m.yaml - --update --missing x -o m.yaml", stdin="A,B\na0,-99\na1,x\n")
    run("fit m.yaml - --update -o m.yaml", stdin="A,B\na0,b0\n")
    assert run("impute m.yaml -", stdin="A,B\na0,-99\na1,x\n").stdout == "A,B\na0,b0\na1,b1\n"


def test_missing_that_names_a_state_draws_a_warning(read):
    loaded = read("{states: [1, -99]}", ["1", "-99"], missing=["-99.0"])
    assert [notice.code for notice in loaded.notices] == ["missing-is-state"]


def test_survey_weights_and_clusters(load, write):
    paths = [write("1.csv", "A,w,c\na,10,7\nb,30,x\n,,\n"), write("2.csv", "c,A,w\n 7.0,b,20\n")]
    options = ReadOptions(survey_weight="w", cluster="c")
    cases = load_here(load("variables: {A: {}}"), paths, options, MachineOptions().resources).data.local
    assert cases.weights() == approx([0.5, 1.5, 1]) and cases[0].weights == approx(cases.weights())
    first, second, third = cases.clusters()
    assert first == third != second
    with pytest.raises(bnem.BnemError, match="3.csv:2: column c .* cluster is not known"):
        load_here(load("variables: {A: {}}"), [write("3.csv", "A,w,c\na,1,\n")], options, MachineOptions().resources)


def test_check_lists_a_blank_covariate_among_other_problems(run, write):
    write("m.yaml", "variables: {X: {covariate: true, numeric: true}, Z: {covariate: true}, Y: {states: [u, v]}}")
    report = run("check m.yaml -", stdin="X,Z,Y\n1,,u\nodd,z,v\n2,z,w\n", exit=2).stderr
    assert [f"<stdin>:{line}:" in report for line in (2, 3, 4)] == [True] * 3
    assert report.count("the covariate") == 1
