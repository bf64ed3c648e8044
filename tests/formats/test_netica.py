"""Netica's .dne files: reading, editing and writing them."""

import contextlib
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from tests import fuzz, oracle

# Laid out as Netica 5 saves a file. The beliefs were worked out by hand.
FARM = r"""// ~->[DNET-1]->~

bnet Farm {
AutoCompile = TRUE;
comment = "A made-up farm";
visual V1 {
    nodefont = font {shape= "Arial"; size= 9;};
    NodeSet Node {BuiltIn = 1; Color = 0x00E1E1E1;};
    };

node Rain {
    kind = NATURE;
    discrete = FALSE;
    chance = CHANCE;
    states = (dry, mild, wet);
    levels = (0, 10, 20, INFINITY);
    parents = ();
    probs =
        // dry          mild         wet
          (0.2,         0.5,         0.3);
    numcases = 10;
    title = "Rainfall (mm)";
    comment = "Says \"how much\"; // not a comment\n\
        \|  in a long \
        week";
    belief = (0.2, 0.5, 0.3);
    visual V1 {
        center = (120, 48);
        };
    };

node Spray {
    kind = DECISION;
    discrete = TRUE;
    states = (yes, no);
    parents = (Rain);
    functable = (no, no, yes);
    };

node Crop {
    kind = NATURE;
    discrete = TRUE;
    chance = CHANCE;
    states = (poor, very_good);
    statetitles = ("", "Very good");
    levels = (-1, 2.5);
    inputs = (, Spray);
    parents = (Rain, Spray);
    probs =
        // poor         Very good     // Rain Spray
          (0.7,         0.3,          // dry  yes
           0.8,         0.2,          // dry  no
           0.1,         0.9,          // mild yes
           0.25,        0.75,         // mild no
           0.4,         0.6,          // wet  yes
           0.5,         0.5);         // wet  no    ;
    equation = "p (Crop | Rain, Spray) = K";
    belief = (0.435, 0.565); /* if not sprayed */
    visual V1 {
        center = (120, 200);
        link 1 {
            path = ((120, 80), (120, 170));
            };
        };
    };

node Flood {
    kind = NATURE;
    discrete = TRUE;
    chance = DETERMIN;
    states = (yes, no);
    parents = (Rain);
    functable = (no, #1, yes);
    belief = (0.3, 0.7);
    };

node Profit {
    kind = UTILITY;
    discrete = FALSE;
    parents = (Crop);
    functable = (-5, 20);
    };

node K {
    kind = CONSTANT;
    discrete = FALSE;
    levels = (0, 1);
    evidence = #0;
    value = 0.5;
    };
ElimOrder = (Flood, Crop, Rain);
};
"""
HARVESTS = "Rain,Spray,Crop,Flood\n0,yes,poor,no\n10,yes,Very good,no\n19.9,no,2.5,\n20,no,-1,yes\n"
ROOT_A = "node A {states = (a0, a1); probs = (0.25, 0.75);};"


@pytest.fixture
def dne(write):
    """Reads a network that has these statements, each on a line of its own from line 2."""
    return lambda *lines: bnem.load(write("m.dne", "\n".join(["bnet N {", *lines, "};"])))


def test_a_file_as_netica_saves_it(write, run):
    model = bnem.load(write("farm.dne", FARM))
    rain = model.variables["Rain"]
    assert list(model.variables) == ["Rain", "Spray", "Crop", "Flood"]
    assert (rain.bins, rain.label, rain.position) == ((10, 20), "Rainfall (mm)", (120, 48))
    assert rain.description == 'Says "how much"; // not a comment\n  in a long week'
    assert model.variables["Spray"].covariate and model.variables["Flood"].fixed
    posterior = run("query farm.dne --given Spray=no --format json").document["posterior"]
    assert posterior["Crop"]["poor"] == approx(0.435)
    assert posterior["Flood"]["yes"] == approx(0.3)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_fit_changes_only_the_numbers_and_drops_the_beliefs(write, run, line_end):
    original = FARM.replace("made-up", "café").replace("\n", line_end).encode("latin-1")
    write("farm.dne", original)
    write("d.csv", HARVESTS)
    run("convert farm.dne -o same.dne")
    assert Path("same.dne").read_bytes() == original

    run("fit farm.dne d.csv --alpha 1 -o out.dne")
    without_beliefs = re.sub(rb"    belief = [^;]*;(\r\n?|\n)|belief = [^;]*;", b"", original)
    without_new_experience = re.sub(rb"(\r\n|\n)\tnumcases = \([^;]*;", b"", Path("out.dne").read_bytes())
    without_record = re.sub(rb'user U1 \{bnem = "fit\.[^"]*";\};', b"", without_new_experience)
    assert re.sub(rb"[0-9.]+", b"", without_record) == re.sub(rb"[0-9.]+", b"", without_beliefs)
    back = bnem.load("out.dne")
    assert back.tables["Rain"].p[0] == approx([2 / 7, 3 / 7, 2 / 7])
    assert back.tables["Crop"].p[:, 0] == approx([2 / 3, 1 / 2, 1 / 3, 1 / 3, 1 / 2, 2 / 3])
    assert back.tables["Flood"].p[:, 0].tolist() == [0, 0, 1]
    assert back.tables["Crop"].n.tolist() == [1, 0, 1, 1, 0, 1]


def test_update_continues_from_the_experience(dne, write, run):
    dne(
        "node A {states = (a0, a1); probs = (0.25, 0.75); numcases = 8;};",
        "node B {states = (b0, b1); parents = (A); probs = (0.5, 0.5, 1, 0); numcases = 2;};",
    )
    run("fit m.dne", write("monday.csv", "A,B\na0,b0\na0,b0\n"), "--update", "-o", "m.dne")
    run("fit m.dne", write("tuesday.cas", "NumCases A B\n2 a1 b1\n"), "--update", "-o", "m.dne")
    tables = bnem.load("m.dne").tables
    assert tables["A"].p[0] == approx([4 / 12, 8 / 12]) and tables["A"].n == approx([12])
    assert tables["B"].p[:, 0] == approx([3 / 4, 2 / 4]) and tables["B"].n == approx([4, 4])


def test_classes_are_inherited_and_a_fit_leaves_them_alone(dne, run):
    lines = [
        "define node Chance {kind = NATURE; discrete = TRUE;};",
        "define node Coin (Chance) {states = (a0, a1); probs = (0.5, 0.5);};",
        "node A (Coin) {};",
        "node B (Coin, Chance) {states = (b0, b1); parents = (A); functable = (*, @undef);};",
    ]
    model = dne(*lines)
    assert model.tables["A"].p.tolist() == [[0.5, 0.5]] and model.unset() == ["B"]
    run("fit m.dne data.csv -o out.dne")
    assert lines[1] in Path("out.dne").read_text()
    assert bnem.load("out.dne").tables["B"].p[:, 1] == approx([0.8, 0.4], abs=1e-3)


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ("discrete = TRUE; numstates = 2;", ("0", "1")),
        ("discrete = TRUE; levels = (5, 1.5);", ("5", "1.5")),
        ('discrete = TRUE; numstates = 3; statetitles = ("Year 1", , "Year 9");', ("Year 1", "1", "Year 9")),
        ("discrete = FALSE; levels = (-INFINITY, 0, 0, 2.5, INFINITY);", ("<0", "0", "0 to 2.5", ">=2.5")),
        ("discrete = FALSE; states = (high, low); levels = (9, 5, 0);", ("low", "high")),
    ],
)
def test_the_names_of_states(dne, fields, states):
    assert dne(f"node A {{{fields}}};").variables["A"].states == states


def test_an_interval_holds_its_lower_end_and_a_point_holds_itself(dne):
    model = dne("node A {discrete = FALSE; levels = (0, 0, 5, 9, 9);};")
    values = [0, 1e-9, 4.99, 5, 6, 8.99, 9, 9, 9, 9]
    assert bnem.fit(model, pd.DataFrame({"A": values})).tables["A"].p[0] == approx([0.1, 0.2, 0.3, 0.4])


def test_falling_intervals_keep_the_order_of_the_file(dne, write, run):
    model = dne(
        "node A {discrete = FALSE; states = (high, low); levels = (9, 5, 0); probs = (0.9, 0.1);};",
        "node B {states = (b0, b1); parents = (A); probs = ((0.3, 0.7), (0.6, 0.4)); numcases = (1, 2);};",
    )
    assert model.cpt("A")["high"].item() == 0.9
    assert model.cpt("B", details=True).loc["high"].tolist() == [0.3, 0.7, 1]
    run("fit m.dne", write("d.csv", "A,B\n5,b0\n4,b1\n3,b1\n0,b1\n"), "-o", "out.dne")
    text = Path("out.dne").read_text()
    assert "probs = (0.25, 0.75);\n\tnumcases = 4.0;" in text
    assert "probs = ((1.0, 0.0), (0.0, 1.0)); numcases = (1, 3.0);" in text


@pytest.mark.parametrize(
    ("fields", "first_state"),
    [
        ("states = (u, v); probs = ((0.1, 0.9), (.2, 8e-1));", [0.1, 0.2]),
        ("states = (u, v); probs = ((#1), (0.2, 0.8));", [0, 0.2]),
        ("states = (u, v); probs = (@imposs, @imposs, 0.2, 0.8);", [np.nan, 0.2]),
        ("states = (u, v); probs = ((0.1, 0.9), *);", [0.1, np.nan]),
        ("states = (u, v); functable = (v, #0);", [0, 1]),
        ("states = (u, v); functable = (u, @undef);", [1, np.nan]),
        ("states = (u, v); levels = (1, 0); functable = (0, 1);", [0, 1]),
        ("discrete = FALSE; levels = (0, 5, 10); functable = (5, 4.9);", [0, 1]),
        ("discrete = FALSE; levels = (10, 5, 0); functable = (#0, 0);", [0, 1]),
    ],
)
def test_the_ways_to_write_a_table(dne, fields, first_state):
    model = dne(ROOT_A, f"node B {{parents = (A); {fields}}};")
    assert model.tables["B"].p[:, 0] == approx(first_state, nan_ok=True)


def test_only_the_undefined_rows_of_a_function_are_learned(dne, run):
    dne(ROOT_A, "node B {chance = DETERMIN; states = (b0, b1); parents = (A); functable = (b1, *);};")
    run("fit m.dne", "-", "--alpha", 1, "-o", "out.dne", stdin="A,B\na0,b1\na1,b0\n")
    assert "DETERMIN" not in Path("out.dne").read_text()
    assert bnem.load("out.dne").tables["B"].p[:, 0] == approx([0, 2 / 3])


def test_the_cut_links_of_a_fragment_are_covariates(dne, run):
    model = dne(
        *(f"param X_A_{copy} {{kind = DISCONNECTED; states = (a0, a1);}};" for copy in (1, 2)),
        "node B {states = (b0, b1); inputs = (A); parents = (X_A_1);};",
        "node C {states = (c0, c1); inputs = (, A); parents = (B, X_A_2);};",
    )
    assert model.covariates == ["A"] and model.variables["C"].parents == ("B", "A")
    run("fit m.dne - --alpha 1 -o out.dne", stdin="A,B,C\na1,b0,c0\n")
    assert bnem.load("out.dne").tables["C"].p[:, 0] == approx([1 / 2, 2 / 3, 1 / 2, 1 / 2])


@pytest.mark.parametrize("seed", range(3))
def test_a_new_file_keeps_every_bit(seed):
    model = oracle.random_network(seed, size=6)
    bnem.save(model, "m.dne")
    back = bnem.load("m.dne")
    assert back.edges() == model.edges()
    assert all((back.tables[name].p == table.p).all() for name, table in model.tables.items())


def test_a_new_file_has_legal_names_and_accepts_its_own_data(write, run):
    first, second = (f"How satisfied were you with the {part} of your last visit?" for part in ("start", "end"))
    write("m.yaml", f'variables:\n  "{first}": {{}}\n  "{second}": {{parents: [Größe]}}\n  Größe: {{bins: [5]}}\n')
    write("d.csv", f'{first},{second},Größe\n1-2 years,"a ""b""\\",4\n<1,no,5\n<1,,7\n')
    fitted = run("fit m.yaml d.csv --alpha 1").document
    run("fit m.yaml d.csv --alpha 1 -o out.dne")
    score = run("score out.dne d.csv --format json").document
    assert score["log_likelihood"] == approx(fitted["fit"]["log_likelihood"])
    text = Path("out.dne").read_text()
    lists = re.findall(r"node (.*) \{|\tstates = \((.*)\)", text)
    names = [name for node, states in lists for name in (node or states).split(", ")]
    assert len(names) == 9 and all(re.fullmatch(r"[A-Za-z]\w{0,29}", name, re.ASCII) for name in names)
    assert f'title = "{first}";' in text and '"1-2 years"' in text and "levels = (-INFINITY, 5.0, INFINITY);" in text


def test_a_new_file_keeps_decisions_functions_intervals_and_experience(write, run):
    original = bnem.load(write("farm.dne", FARM))
    warned = run("convert farm.dne -o farm.yaml").stderr
    assert "Profit" in warned and "the equation of Crop" in warned
    run("convert farm.yaml -o new.dne")
    new = bnem.load("new.dne")
    assert new.variables["Rain"] == original.variables["Rain"] and new.tables["Rain"].n.tolist() == [10]
    assert new.variables["Flood"].fixed and new.covariates == ["Spray"]
    assert (new.parameters() == original.parameters()).all()


def test_every_node_that_cannot_be_read_is_named_at_once(dne):
    with pytest.raises(bnem.BnemError, match=r"m.dne:3: .*equation and no table \(B, C\).*time-delay link \(D\)"):
        dne(
            ROOT_A,
            'node B {states = (u, v); equation = "B (A) = A";};',
            'node C {discrete = FALSE; levels = (0, 1, 2); equation = "C (A) = A";};',
            "node D {states = (u, v); parents = (D, A); delays = ((1), (0));};",
        )


WIDE = ", ".join(f"P{index}" for index in range(3))
WIDE_PARENTS = " ".join(f"node P{index} {{numstates = 1000;}};" for index in range(3))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("node B {states = (u, v); probs = (0.5, 0.5, 0);};", "needs 2 numbers here, but has 3"),
        ("node B {states = (u, v); probs = (0.5, 0.6);};", "sum to 1.1"),
        ("node B {states = (u, v); probs = (0.5, half);};", "not a number"),
        ("node B {states = (u, v); probs = (0.5 0.5);};", "expected a comma"),
        ("node B {states = (u, v) probs = (0.5, 0.5);};", "; to end `states`"),
        ("node B {states = (u, v); probs = (1, 0); probs = (0, 1);};", "twice"),
        ("node B {states = (u, v); probs = (1, 0); numcases = -1;};", "not a number of cases"),
        ("node B {states = (u, v); functable = (#2);};", "none of the states"),
        ("node B {states = (u, v); parents = (AA);};", "not declared"),
        ("node B {states = (u, v); parents = (B);};", "cycle"),
        ("node B {states = (u, v); numstates = 3;};", "Make them agree"),
        ("node B {discrete = FALSE; levels = (0, 2, 1);};", "rise or fall"),
        ("node B {discrete = FALSE;};", r"no states or intervals \(B\)"),
        ("node B {kind = NATUR;};", "not one of"),
        ("node B (Coin) {};", "not defined"),
        ("define node S {numstates = 2;}; define node T {numstates = 3;}; node B (S, T) {};", "two different values"),
        (ROOT_A, "declared twice"),
        ('node B {title = "open;};', "quote opens here"),
        ("/* open", "comment opens here"),
        ("}; bnet M {", "second network"),
        ("node B {numstates = 999999999;};", "limit"),
        (f"{WIDE_PARENTS} node B {{states = (u, v); parents = ({WIDE}); probs = *;}};", "limit"),
        pytest.param("x = " + "(" * 100_000, "nested past the limit", id="brackets"),
        pytest.param("x {" * 100_000, "nested past the limit", id="braces"),
    ],
)
def test_a_fault_is_given_its_line(dne, statement, message):
    with pytest.raises(bnem.BnemError, match=f"m.dne:3: .*{message}"):
        dne(ROOT_A, statement)


@pytest.mark.parametrize("typed", ["O.75", "0.95"])
def test_a_fault_in_a_table_is_given_the_line_of_its_row(write, typed):
    line = FARM[: FARM.index("0.75")].count("\n") + 1
    with pytest.raises(bnem.BnemError, match=f"m.dne:{line}: "):
        bnem.load(write("m.dne", FARM.replace("0.75", typed)))


def test_blanks_that_a_fit_was_told_of_stay_blanks(dne, write, run):
    dne(ROOT_A)
    write("d.csv", "A\na0\nrefused\nabsent\n")
    run("fit m.dne d.csv --missing refused --missing absent -o m.dne")
    run("fit m.dne d.csv --missing other -o m.dne")
    assert Path("m.dne").read_text().count("user") == 1
    assert bnem.load("m.dne").variables["A"].missing == ("refused", "absent", "other")


@pytest.mark.parametrize(("name", "advice"), [("m.neta", "saves .dne"), ("m.dne", "Save As")])
def test_a_binary_file_is_refused_with_the_way_round(write, run, name, advice):
    assert advice in run("show", write(name, b"\x00\x9f\x01Neta\xff"), exit=2).stderr


def test_a_mutated_file_is_read_or_refused(write):
    choose = random.Random(0)
    opened = 0
    for _ in range(250):
        write("m.dne", fuzz.mutated(FARM, choose))
        with contextlib.suppress(bnem.BnemError):
            bnem.save(bnem.load("m.dne"), "out.json")
            opened += 1
    assert 25 < opened < 225
