"""Which columns init and learn take, and the order in which they list states."""

import functools
import itertools
import re

import numpy as np
import pandas as pd
import pytest

import bnem

PEOPLE = range(40)
NAMES = [f"{given} {family}" for given in ("Anna", "Omar", "Ngozi", "Peter") for family in ("Aaa", "Bbb", "Ccc")]
WORDS = ["".join(letters).title() for letters in itertools.product("bdgk", "aeiou", "lmn")]


def drafted(run, name, values, repeats=6, flags=""):
    """The result of init, on a column of these values in a random order, beside one of states."""
    cells = np.random.default_rng(0).permutation(list(values) * repeats)
    frame = pd.DataFrame({name: cells, "Test": np.resize(["neg", "pos", "neg"], len(cells))})
    return run(f"init - {flags}", stdin=frame.to_csv(index=False))


@pytest.mark.parametrize(
    ("name", "values", "repeats"),
    [
        ("X", [f"person{n}@example.org" for n in range(3)], 6),
        ("X", ["none", "unknown", "refused", "write to a@example.org"], 6),
        ("X", [f"P{n:03}" for n in PEOPLE], 6),
        ("X", [f"{n * 7919 % 9973:04x}q{n % 7}z" for n in PEOPLE], 6),
        ("X", [f"(555) 010-{n * 37:04}" for n in range(8)], 6),
        ("X", [f"+44 20 7946 0{n + 100}" for n in PEOPLE], 6),
        ("X", [f"07700900{n + 100}" for n in PEOPLE], 6),
        ("X", [5550100000 + n * 7919 for n in PEOPLE], 6),
        ("X", [f"192.0.2.{n}" for n in range(9)], 6),
        ("X", [f"+49(0){n}85 56139x{n}" for n in range(4)], 60),
        ("X", [f"555-{n * 37 + 1001}" for n in range(8)], 6),
        ("X", [4111111111111 * 10 ** (n % 4) + n * 7919 for n in range(8)], 6),
        ("X", [f"GB29 NWBK 6016 1331 92{n:04}" for n in range(4)], 6),
        ("X", [f"S5743{n * 37:04}" for n in range(4)], 6),
        ("X", [f"00:00:5e:00:53:a{n}" for n in range(4)], 6),
        ("X", [f"{word[0]}. {word}son" for word in WORDS[:4]], 6),
        ("X", [f"{given} {family}".upper() for given, family in itertools.pairwise(WORDS)], 30),
        ("X", WORDS, 6),
        ("doctor", WORDS[:7], 30),
        ("Nachname", WORDS[:4], 30),
        ("Subject", ["BR", "WJ", "KK", "AB", "CD", "EF"], 6),
        ("childid", range(1, 400, 7), 6),
        ("visit_date", range(45000, 45900, 7), 6),
        ("created_at", [1.7e9 + n * 999.5 for n in PEOPLE], 1),
        ("X", NAMES, 6),
        ("X", [f"{given} {family}" for given, family in itertools.pairwise(WORDS)], 6),
        ("X", [f"{n} {word} Road" for n, word in enumerate(WORDS)], 6),
        ("X", [f"https://example.org/{word}" for word in WORDS], 6),
        ("X", [f"{site:02}-{n:03}" for site in (1, 2) for n in PEOPLE], 6),
        ("X", [5550101 + n * 71 for n in PEOPLE], 6),
        ("X", [f"Monday, March {day}, 2026" for day in range(1, 9)], 6),
        ("X", ["Jan-26", "Feb-26"], 6),
        ("X", [f"{word} rang about the bill" for word in WORDS], 6),
        ("X", range(1, 201), 1),
        ("X", range(5000, 5900, 2), 1),
        ("PatientID", [f"A{n}" for n in range(4)], 6),
        ("ticket", [48000 + n * 13 for n in PEOPLE], 6),
        ("Order.No", [48000 + n * 13 for n in PEOPLE], 6),
        ("surname", WORDS[:9], 6),
        ("customer", WORDS, 6),
        ("class_teacher", NAMES, 6),
        ("product_review", [f"{word} rang about the bill" for word in WORDS[:8]], 6),
        ("X", [f"2026-01-{day:02}" for day in range(1, 9)], 6),
        ("X", [f"1/{day}/26" for day in range(10, 19)], 6),
        ("X", range(20260101, 20260128), 6),
        ("X", [f"09:{minute}" for minute in range(10, 30)], 6),
        ("X", [f"{word} rang about the bill" for word in WORDS[:8]], 1),
        ("notes", [f"{word} rang about the bill" for word in WORDS[:8]], 6),
    ],
)
def test_labels_are_left_out_with_all_their_values(run, name, values, repeats):
    result = drafted(run, name, values, repeats)
    assert list(result.document["variables"]) == ["Test"] and name in result.stdout
    assert not any(str(value) in result.stdout for value in values if len(str(value)) > 3)
    assert name in drafted(run, name, values, repeats, f"--only={name}").document["variables"]


@pytest.mark.parametrize(
    ("name", "values", "repeats"),
    [
        ("X", WORDS, 12),
        ("X", ["2009-2010", "2011-2012"], 6),
        ("X", ["10 000 - 19 999", "20 000 - 49 999"], 6),
        ("X", ["(17.123, 28.456]", "(28.456, 41.789]"], 6),
        ("X", ["E. coli", "S. aureus"], 6),
        ("X", [-0.0446, 0.0507], 30),
        ("date", ["april", "may", "june"], 6),
        ("Country", WORDS, 2),
        ("country_of_birth", WORDS, 2),
        ("X", ["2 wheel drive", "4 wheel drive"], 6),
        ("country_name", ["Jordan", "San Marino", *WORDS], 6),
        ("X", [f"{letter}{n}.9" for letter in "EIJK" for n in range(10, 20)], 12),
        ("diagnosis_code", range(250, 450, 5), 6),
        ("diagnosis", [f"D{n:03}" for n in PEOPLE], 6),
        ("X", [f"{n * 10_000}-{n * 10_000 + 9999}" for n in range(1, 20)], 6),
        ("X", ["Yes, all of the time", "Yes, some of the time", "No, none of the time"], 6),
        ("X", ["San Jose", "St Paul", "Reno"], 6),
        ("X", [f"T{t}N{n}M0" for t in range(1, 5) for n in range(4)], 6),
        ("X", ["100-1000", "1000-2000"], 6),
        ("Name", ["setosa", "versicolor", "virginica"], 6),
        ("student", ["no", "yes"], 6),
        ("phone", [0, 1], 6),
        ("store_id", [1, 2, 3], 6),
        ("PID", range(7), 6),
        ("PID", WORDS[:7], 6),
    ],
)
def test_categories_are_kept(run, name, values, repeats):
    states = drafted(run, name, values, repeats).document["variables"][name]["states"]
    assert set(states) == set(map(str, values))


@pytest.mark.parametrize(
    ("name", "values", "repeats"),
    [
        ("Age", range(20, 50), 1),
        ("age", range(10, 70), 1),
        ("Index", range(5, 80, 3), 3),
        ("Rank", range(1, 60), 1),
        ("doctor", [0] * 20 + [*range(1, 18)], 6),
        ("Revenue", [319034126 + n * 7919111 for n in PEOPLE], 1),
        ("COVID", range(20, 50), 6),
        ("index", [n / 4 for n in PEOPLE], 1),
        ("Income", [21_000 + n * n * 71 for n in PEOPLE], 1),
        ("Months", range(6, 66, 6), 6),
    ],
)
def test_amounts_are_numbers(run, name, values, repeats):
    assert drafted(run, name, values, repeats).document["variables"][name] == {"family": "gaussian"}


@pytest.mark.parametrize(
    "states",
    [
        "Poor,Fair,Good,Very good,Excellent",
        "low,medium,high,Unknown",
        "none,mild,moderate,severe",
        "Strongly disagree,Disagree,Neither agree nor disagree,Agree,Strongly agree",
        "0-4999,5000-9999,10000-14999,more 14999",
        "<5,5-9,10-14,15+",
        "Under $25k,$25k-$50k,$50-100k,$100k+",
        "-10 to -5,-5 to 0,0 to 5",
        "0_hrs,0_to_1_hr,1_hr,More_1_hr",
        "Mon,Tue,Wed,Thu",
        "blue,good,low",
    ],
)
def test_states_come_in_their_order(run, states):
    assert drafted(run, "X", states.split(",")).document["variables"]["X"]["states"] == states.split(",")


@pytest.fixture
def table():
    cells = pd.DataFrame(itertools.product(["no", "yes"], ["f", "m"], "ABC"), columns=["Admit", "Sex", "Dept"])
    return cells.assign(Freq=[31, 20, 20, 7, 19, 8, 51, 35, 12, 89, 17, 20])


@pytest.mark.parametrize("command", ["init -", "learn -", "learn - --only Admit,Sex"])
def test_a_table_of_counts_needs_its_weight(run, table, command):
    assert '--weight "Freq"' in run(command, stdin=table.to_csv(index=False), exit=2).stderr
    assert "Freq" not in run(f"{command} --weight Freq", stdin=table.to_csv(index=False)).document["variables"]


def test_a_sparse_table_of_counts_is_found():
    votes = pd.DataFrame(np.random.default_rng(0).choice(["n", "y"], (300, 12), p=[0.6, 0.4])).add_prefix("vote")
    with pytest.raises(bnem.BnemError, match="count-column"):
        bnem.init(votes.value_counts().reset_index())
    assert (
        "n_visits" in bnem.init(votes.head(20).drop_duplicates().assign(n_visits=lambda d: 1 + d.index // 15)).variables
    )


def test_a_histogram_needs_its_weight():
    boys = pd.DataFrame({"nMales": range(13), "Freq": [3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7]})
    with pytest.raises(bnem.BnemError, match="count-column"):
        bnem.init(boys)


@pytest.mark.parametrize("header", ["1990,1995,2000", "0,1,2"])
def test_years_and_positions_may_name_columns(run, header):
    cells = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3))).to_csv(index=False, header=False)
    assert len(run("init -", stdin=f"{header}\n{cells}").document["variables"]) == 3
    assert "looks like data" in run("init -", stdin=cells, exit=2).stderr


def test_a_count_may_be_a_variable(table):
    replicated = pd.concat([table, table.assign(Freq=table.Freq + 1)])
    for frame in (replicated, table.assign(Dose=np.arange(12) * 1.5), table.rename(columns={"Freq": "Yield"})):
        assert list(bnem.init(frame).variables) == list(frame)
    assert "Freq" in bnem.init(table, only=["Sex", "Freq"]).variables
    assert "Freq" in bnem.init(table, allow=["count-column"]).variables


def test_a_count_of_groups_is_an_id_and_sorted_ages_are_not():
    runs = np.repeat(np.arange(1, 61), 3)
    assert list(bnem.init(pd.DataFrame({"animal": runs, "age": runs})).variables) == ["age"]


@pytest.mark.parametrize(
    "job", [bnem.init, bnem.learn, functools.partial(bnem.learn, target="Test")], ids=["init", "learn", "target"]
)
def test_python_names_what_it_leaves_out_and_no_value_reaches_the_model(job, folder):
    data = pd.DataFrame(
        {"who": NAMES * 5, "mail": "x@example.org", "Test": ["neg", "pos"] * 30, "Age": np.arange(60) % 23}
    )
    with pytest.warns(UserWarning, match="left out: who, mail"):
        model = job(data, strict=True)
    bnem.save(model, "m.yaml")
    assert not re.search("Aaa|Bbb|Ccc|example", (folder / "m.yaml").read_text())


def test_an_id_that_repeats_beside_a_time_points_to_sequences(run):
    visits = pd.DataFrame(itertools.product([f"P{n:03}" for n in PEOPLE], [1, 2, 3]), columns=["who", "visit"])
    assert 'sequence: {id: "who", time: "visit"}' in run("init -", stdin=visits.to_csv(index=False)).stderr
    run("init - --strict", stdin=visits.rename(columns={"visit": "grade"}).to_csv(index=False))


def test_init_learn_and_fit_all_ask_about_joined_states(run, write):
    write("d.csv", "X\n" + "mild\nsevere\nnone\nmild|severe\n" * 5)
    assert "[joined-states]: d.csv:5" in run("init d.csv -o m.yaml").stderr
    for command in ("fit m.yaml d.csv", "learn d.csv"):
        assert "[joined-states]: d.csv:5" in run(command, exit=2).stderr
        assert "mild|severe" in run(f"{command} --allow joined-states").document["variables"]["X"]["states"]
    assert "if partly known, write states: [none, mild, severe]" in run("init d.csv").stdout
