"""Cells that could be misread in silence: marks in numbers, codes for blanks, and rows that are no cases."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.loading import load_here
from bnem.data.sentinels import SentinelCodes
from bnem.data.stray_rows import ColumnTotal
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


def doubts(loaded):
    assert all(notice.stops for notice in loaded.notices)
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
    assert doubts(read(NUMBER, ["1,250", "2,500"])) == [("ambiguous-number", "0.csv:2")]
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


@pytest.mark.parametrize("code", [".", ".a", "#WERT!", "-", "None", "-99", "-999.0", "8888", "99", "9"])
def test_a_code_among_states_is_a_doubt(read, code):
    cells = ["1", "2", "3", "1", "2", code, code]
    assert doubts(read("{}", cells)) == [("missing-code", "0.csv:7")]
    assert doubts(read("{}", cells, missing=[code])) == []


@pytest.mark.parametrize("settings", [NUMBER, BINS])
@pytest.mark.parametrize("code", ["-999", "-99.9", "8888", "99"])
def test_a_code_among_measurements_is_a_doubt(read, settings, code):
    loaded = read(settings, [36 + day % 7 / 4 for day in range(40)], [code] * 3)
    assert doubts(loaded) == [("missing-code", "1.csv:2")]
    assert f"--missing {code}" in loaded.notices[0].advice


@pytest.mark.parametrize(
    "cells",
    [[-1, 1], [-1, 0, 1], [49, 59, 99], [95, 96, 99], [3, 6, 9], ["+", "-"], ["None", "Mild"], ["f", "n", "t", "y"]],
)
def test_ordinary_states_raise_none(read, cells):
    assert doubts(read("{}", cells * 20)) == []


def test_long_tails_are_seldom_taken_for_codes_or_totals():
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(1000):
        values = random.lognormal(random.uniform(0, 6), random.uniform(0.5, 2), random.integers(20, 500)).round()
        column = (values, np.arange(len(values)), Place(0, "d.csv"))
        alarms += any(SentinelCodes.of(*column).far_codes()) or ColumnTotal.of(*column).place_of_total() is not None
    assert alarms <= 3


def test_the_sentinel_codes_of_parts_add_up():
    values = np.array([-999, 3, 99, np.nan, 150, 99, -999, 9999, 20])
    lines = np.arange(len(values))
    for cut in range(len(values)):
        parts = [SentinelCodes.of(values[rows], lines[rows], Place(0, "d")) for rows in (slice(cut), slice(cut, None))]
        found = [(code, seen.place.line, seen.cells) for code, seen in (parts[0] + parts[1]).far_codes()]
        assert found == [(-999, 0, 2), (9999, 7, 1)]


@pytest.mark.parametrize("other", [["1.0", "0.0"], ["T", "F"]])
def test_two_spellings_of_true_are_a_doubt(read, other):
    assert doubts(read("{}", ["True", "False"] * 3, other * 2)) == [("similar-states", "1.csv:2")]


def test_a_measurement_taken_as_states_is_a_doubt(read):
    assert doubts(read("{}", list(range(18, 80)) * 2)) == [("many-states", "0.csv:2")]
    assert doubts(read("{}", list(range(1, 32)) * 2)) == []


@pytest.mark.parametrize("settings", [NUMBER, BINS])
def test_a_row_of_totals_is_a_doubt(read, settings):
    assert doubts(read(settings, [4, 8, 15, 16, 23, 42, 108])) == [("stray-row", "0.csv:8")]


def test_a_second_header_in_every_file_is_a_doubt(read):
    cells = ["Do you smoke?", *["yes", "no"] * 5]
    assert doubts(read("{}", cells, cells)) == [("stray-row", "0.csv:2"), ("stray-row", "1.csv:2")]


def test_a_model_remembers_what_is_missing(run, write):
    run("fit net.yaml - --missing -99 -o m.yaml", stdin="A,B\na0,b0\na1,b1\na1,-99\n")
    run("fit m.yaml - --update --missing x -o m.yaml", stdin="A,B\na0,-99\na1,x\n")
    run("fit m.yaml - --update -o m.yaml", stdin="A,B\na0,b0\n")
    assert run("impute m.yaml -", stdin="A,B\na0,-99\na1,x\n").stdout == "A,B\na0,b0\na1,b1\n"


def test_missing_that_names_a_state_is_a_doubt_where_a_cell_has_it(read):
    assert doubts(read("{states: [1, -99]}", ["1", "-99"], missing=["-99.0"])) == [("missing-is-state", "0.csv:3")]
    assert doubts(read("{states: [1, -99]}", ["1", "1"], missing=["-99.0"])) == []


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


def states(loaded):
    return loaded.model.variables["X"].states


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200", "1,200.50", "850.25", "1.125"], [1200, 1200.5, 850.25, 1.125]),
        (["1,200", "1,234,567", "12"], [1200, 1234567, 12]),
        (["$1,200", "-$5.50", "($7.00)", "$ 12", "0"], [1200, -5.5, -7, 12, 0]),
        (["12%", "-0.5 %", "100%"], [12, -0.5, 100]),
        (["1 200", "12\u00a0500.5", "1'000"], [1200, 12500.5, 1000]),
    ],
)
def test_numbers_are_read_as_they_are_printed(read, separator, cells, values):
    loaded = read(NUMBER, cells, separator=separator)
    assert numbers(loaded) == values and doubts(loaded) == []
    binned = read(BINS, cells, separator=separator).data.local[0].values[0]
    assert binned.tolist() == [value >= 1000 for value in values]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_continental_money(read, options):
    assert numbers(read(NUMBER, ["1.200 €", "1.200,50 €", "2,5 €"], **options)) == [1200, 1200.5, 2.5]


@pytest.mark.parametrize("other", ["2,5", "1.200,50"])
@pytest.mark.parametrize("separator", ",;")
def test_a_column_must_agree_on_its_marks(read, separator, other):
    with pytest.raises(bnem.BnemError, match="0.csv:"):
        read(NUMBER, ["1,200.50", other], separator=separator)


def test_a_mark_proved_in_a_large_file_never_turns_thousands_into_fractions(load, write):
    data = write("d.csv", "X;Y\n1.200,50;a\n" + "".join(f"1.{row % 900 + 100};a\n" for row in range(400_000)))
    try:
        loaded = load_here(load(f"variables: {{X: {NUMBER}}}"), [data], ReadOptions(), MachineOptions().resources)
    except bnem.BnemError as error:
        assert "--decimal" in str(error)
    else:
        assert min(block.continuous.min() for block in loaded.data.local) == 1100


@pytest.mark.parametrize("cells", [["$5", "€6"], ["12%", "0.15"], ["40", "$5"]])
def test_a_column_must_agree_on_its_unit(read, cells):
    assert doubts(read(NUMBER, cells)) == [("ambiguous-number", "0.csv:3")]
    assert doubts(read(NUMBER, cells[:1], cells[1:])) == [("ambiguous-number", "1.csv:2")]


def test_a_blank_needs_no_unit(read):
    assert doubts(read(NUMBER, ["12%", "-99", "NA", "15%"], missing=["-99"])) == []


def test_impute_writes_a_column_of_money_as_plain_numbers(run, write):
    write("m.yaml", f"variables: {{Pay: {NUMBER}}}")
    write("d.csv", 'Pay,Site\n"$1,200.50",a\n$799.50,b\n,c\n')
    run("fit m.yaml d.csv -o f.yaml")
    rows = run("impute f.yaml d.csv").stdout.splitlines()[1:]
    assert [float(row.split(",")[0]) for row in rows] == approx([1200.5, 799.5, 1000])


@pytest.mark.parametrize("cell", ["<5", "< 0.5", "≥100", "90+", "<LOD", "ND"])
def test_a_censored_value_is_never_advised_to_be_a_blank(read, cell):
    with pytest.raises(bnem.BnemError, match="(?s)0.csv:3: .*censored.*`bins`") as caught:
        read(NUMBER, ["7", cell])
    assert "missing" not in str(caught.value)
    assert doubts(read(NUMBER, ["7", cell], unknown="missing")) == [("censored-value", "0.csv:3")]


def test_a_censored_value_falls_in_the_bin_that_holds_all_it_allows(read):
    loaded = read("{bins: [5, 10]}", ["< 5", "<0.5", "<=4", "7", ">10", "90+"])
    assert loaded.data.local[0].values[0].tolist() == [0, 0, 0, 1, 2, 2]
    for cell in ("<6", "<=5", ">9"):
        with pytest.raises(bnem.BnemError, match="censored"):
            read("{bins: [5, 10]}", [cell])


@pytest.mark.parametrize("code", ["999.9", "-999.25", "65535", "9.96921e36"])
def test_a_code_among_a_few_measurements_is_a_doubt_only_if_it_is_very_far(read, code):
    assert doubts(read(NUMBER, [code, "36.5", "-2"])) == [("missing-code", "0.csv:2")]
    assert doubts(read(NUMBER, ["999", "80", "12"])) == doubts(read(NUMBER, ["99", "1", "2"])) == []


def test_a_code_that_fills_a_batch_is_a_doubt(read):
    assert doubts(read(NUMBER, ["-999", "-999"])) == [("missing-code", "0.csv:2")]


@pytest.mark.parametrize("cells", [["*", "**", "***"], ["NA", "EU", "AS"], ["Na", "K", "Cl"]])
def test_a_token_among_its_own_kind_is_a_doubt(read, cells):
    assert doubts(read("{}", cells * 2)) == [("missing-is-state", "0.csv:2")]
    assert doubts(read("{}", cells * 2, missing=cells[:1])) == []
    kept = read("{}", cells * 2, no_default_missing=True)
    assert doubts(kept) == [] and set(states(kept)) == set(cells)


@pytest.mark.parametrize(
    "cells", [["1.1", "1.10"], ["1.9", "1.10"], ["250.5", "250.50"], ["250.0", "250.00"], ["1,1", "1,10"]]
)
def test_a_zero_that_may_have_a_meaning_is_a_doubt(read, cells):
    assert doubts(read("{}", cells * 2)) == [("similar-states", "0.csv:3")]
    assert doubts(read("{}", cells[:1] * 2, cells[1:] * 2)) == []  # two programs wrote them


def test_declared_states_keep_versions_apart_only_if_they_list_both(read):
    assert doubts(read("{states: ['1.1', '1.10']}", ["1.1", "1.10"])) == []
    assert doubts(read("{states: ['1.1', '1.2']}", ["1.10", "1.20"])) == []
    assert doubts(read("{states: ['1.1', '1.2']}", ["1.1", "1.10"])) == [("similar-states", "0.csv:3")]


def test_rounding_noise_makes_no_state(read):
    cells = ["0.7", "0.7000000000000001", "0.6999999999999999", "0.30000000000000004"]
    assert states(read("{}", cells)) == ("0.3", "0.7")
    assert read("{states: [0.3, 0.7]}", cells).data.local[0].values[0].tolist() == [1, 1, 1, 0]
    assert doubts(read("{}", ["0.7", "0.7", "0.699999988079071"])) == [("similar-states", "0.csv:4")]


def test_a_bar_between_states_from_the_data_is_a_doubt(read):
    assert doubts(read("{}", ["mild", "severe", "mild|severe"] * 2)) == [("joined-states", "0.csv:4")]


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ([10, 20, 30, 40, 100], 6),
        ([100, 10, 20, 30, 40], 2),
        ([120, -35, 60, 41.5, 186.5], 6),
        ([10, 20, 31, 61, 5, 6, 7, 18, 11, 12, 13, 36, 115], 14),
    ],
    ids=["below", "above", "with a loss", "with subtotals"],
)
def test_a_total_is_found(read, values, line):
    assert doubts(read(NUMBER, values)) == [("stray-row", f"0.csv:{line}")]


@pytest.mark.parametrize("values", [[1, 2, 3, 6], [1, 1, 1, 1, 1, 5], [1, -1] * 10 + [1, 1]])
def test_small_counts_may_add_up_by_chance(read, values):
    assert doubts(read(NUMBER, values)) == []


def test_the_margins_of_a_table_are_no_cases(run, write):
    table = "A,B,n\nu,x,10\nu,y,20\nv,x,30\nv,y,5\nAll,x,40\nAll,y,25\n"
    write("m.yaml", "edges: [[A, B]]")
    assert "[stray-row]: <stdin>:6" in run("fit m.yaml - --weight n", stdin=table, exit=2).stderr
    run("fit m.yaml - --weight n --strict", stdin=table.replace("40", "4"))


@pytest.mark.parametrize(
    "cells",
    [
        ["widowed", *["married", "single"] * 10],
        [*["married", "single"] * 10, "widowed"],
        [*["yes", "no"] * 5, "I would rather not say", *["yes", "no"] * 5],
        [*["1", "2"] * 10, "5 or more"],
        ["total", "partial"] * 10,
    ],
)
def test_a_rare_row_is_a_case(read, cells):
    assert doubts(read("{}", cells)) == []


@pytest.mark.parametrize("footer", ["Total", "Mean", "(20 rows)", "Source: the ward's own survey"])
def test_a_footer_is_a_doubt(read, footer):
    assert doubts(read("{}", [*["yes", "no"] * 10, footer])) == [("stray-row", "0.csv:22")]


def test_a_doubt_stops_every_job_that_reads_it(run, write):
    write("m.yaml", f"variables: {{T: {NUMBER}}}")
    write("d.csv", "T\n36.6\n37.1\n-999\n36.9\n38.2\n")
    fitted = run("fit m.yaml d.csv --missing -999").document
    assert fitted["variables"]["T"]["intercept"] == approx(37.2)
    run("fit m.yaml d.csv --allow missing-code -o f.yaml")
    for job in ("fit m.yaml", "check m.yaml", "learn --numeric", "score f.yaml", "impute f.yaml", "diagnose f.yaml"):
        refusal = run(f"{job} d.csv", exit=2)
        assert "[missing-code]: d.csv:4" in refusal.stderr and not refusal.stdout


RANKS = pd.DataFrame({"G": list("aaabbb"), "R": ["low", "medium", "high"] * 2, "n": [50, 30, 20, 20, 30, 50]})
ORDINAL = {"variables": {"G": {}, "R": {"family": "ordinal", "parents": ["G"]}}}


def test_words_have_no_order_unless_the_file_gives_one():
    with pytest.raises(bnem.BnemError, match="unordered-states.*R is ranked"):
        bnem.fit(ORDINAL, RANKS, weight="n")
    levels = RANKS.assign(R=pd.Categorical(RANKS.R, ["low", "medium", "high"]))
    assert bnem.query(bnem.fit(ORDINAL, levels, weight="n"), {"G": "b"}, "R")["posterior"]["R"]["high"] == approx(0.5)
    assert bnem.fit(ORDINAL, RANKS.assign(R=[2, 9, 10] * 2), weight="n").variables["R"].states == ("2", "9", "10")


def test_the_order_of_states_is_asked_for_in_sequences_too():
    model = {"sequence": {"id": "G"}, "variables": {"R": {"family": "ordinal", "previous": ["R"]}}}
    with pytest.raises(bnem.BnemError, match="unordered-states"):
        bnem.check(model, RANKS)


def test_a_noisy_or_asks_which_state_is_harmless():
    rows = pd.DataFrame({"Pump": ["ok", "ok", "failed", "failed"], "Alarm": ["yes", "no"] * 2, "n": [10, 90, 55, 45]})
    alarm = {"family": "noisy-or", "parents": ["Pump"]}
    with pytest.raises(bnem.BnemError, match="(?s)unordered-states.*Pump.*`absent`"):
        bnem.fit({"variables": {"Pump": {}, "Alarm": alarm}}, rows, weight="n")
    fitted = bnem.fit({"variables": {"Pump": {}, "Alarm": alarm | {"absent": {"Pump": "ok"}}}}, rows, weight="n")
    assert bnem.query(fitted, {"Pump": "ok"}, "Alarm")["posterior"]["Alarm"]["yes"] == approx(0.1, abs=1e-4)
