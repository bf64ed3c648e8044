"""New parameters go into another tool's file, and the rest of it stays."""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import bnem
from tests.formats.tool_files import FILES, parameters, saved

DATA = {
    "garden.xdsl": "Water,Heat,Pests,Wilt,Worry\ndaily,3,yes,mild,yes\nnever,30,no,,no\nnever,12,,severe,\n",
    "weather.xdsl": "Coast,Fog,Late\nyes,yes,no\nyes,,yes\nyes,no,no\n",
    "wait.net": "Wait,Age,Urgent\n1-2 years,70,true\n1-2 years,20,\n> 2 years,,false\n",
    "kiln.oobn": "Fuel,Clay,Heat,Loss\n"
    + "".join(f"{['gas', 'wood'][n % 2]},{['red', 'white'][n // 8]},{n * 7 % 11},{n * n % 13}\n" for n in range(16)),
    "sizes.xml": "size\n(-inf-5.5]\n",
    "pets.bif": "Out,Bark\nyes,loud\nyes,not at all\nno,\nyes,loud\n",
}


def without_numbers(data):
    data = re.sub(rb'bnem = "fit\.[^"]*";', b"", data)  # a file with counts gains the record of its batches
    return re.sub(rb"normal \([^)]*\)|[0-9.]+", b"#", data)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_comes_back_with_only_new_numbers(run, write, name, line_end):
    source = saved(name, line_end)
    write(name, source)
    assert run(f"convert {name} -o same.{name} --strict") and Path(f"same.{name}").read_bytes() == source
    write("d.csv", DATA[name])
    run(f"fit {name} d.csv --alpha 1 -o fitted.json")
    assert "lost" not in run(f"fit {name} d.csv --alpha 1 -o {name}").stderr
    assert without_numbers(Path(name).read_bytes()) == without_numbers(source)
    assert Path(name).read_bytes() != source
    assert parameters(bnem.load(name)) == parameters(bnem.load("fitted.json"))
    run(f"score {name} d.csv")


def test_bytes_that_are_not_utf8_stay_in_comments_and_are_refused_in_states(run, write):
    write("d.csv", DATA["wait.net"])
    write("m.net", b"\xef\xbb\xbf% K\xf8ge\n" + saved("wait.net").replace(b"In years", b"\xe5r"))
    run("fit m.net d.csv -o out.net")
    assert without_numbers(Path("out.net").read_bytes()) == without_numbers(Path("m.net").read_bytes())
    assert "not UTF-8" in run("convert m.net -o out.yaml").stderr
    write("m.net", saved("wait.net").replace(b"> 2 years", b"2 \xe5r"))
    assert "m.net:3: a name or a state here is not UTF-8" in run("convert m.net", exit=2).stderr


SKELETONS = {
    "m.net": 'node A { states = ("u" "v"); }\nnode B { states = ("x y" "z"); }\npotential (B | A) { }',
    "m.oobn": 'class C { node A { states = ("u" "v"); } node B { states = ("x y" "z"); } potential (B | A) { } }',
    "m.bif": 'variable A { type discrete[2] {u v}; }\nvariable B { type discrete[2] {"x y" z}; }\n'
    "probability (B | A) { (v) 0.5 0.5; default 0.1 0.9; }",
    "m.xml": "<BIF><NETWORK><VARIABLE><NAME>A</NAME><OUTCOME>u</OUTCOME><OUTCOME>v</OUTCOME></VARIABLE>"
    "<VARIABLE><NAME>B</NAME><OUTCOME>x y</OUTCOME><OUTCOME>z</OUTCOME></VARIABLE>"
    "<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE/></DEFINITION></NETWORK></BIF>",
    "m.xdsl": '<smile><nodes><cpt id="A"><state id="u"/><state id="v"/></cpt>'
    '<cpt id="B"><state id="x y"/><state id="z"/><parents>A</parents></cpt></nodes></smile>',
}


@pytest.mark.parametrize("name", SKELETONS)
def test_a_file_gains_the_tables_that_it_omits_and_remembers_missing_codes(run, write, name):
    write(name, SKELETONS[name])
    write("d.csv", "A,B\nu,x y\nu,x y\nu,z\nv,z\n-9,-9\n")
    assert "lost" not in run(f"fit {name} d.csv --missing -9 -o {name}").stderr
    assert parameters(bnem.load(name)) == {"A": [0.75, 0.25], "B": approx([2 / 3, 1 / 3, 0, 1])}
    run(f"fit {name} d.csv --missing -8 -o {name}")
    assert bnem.load(name).variables["A"].missing == ("-9", "-8")


def test_a_file_whose_edges_have_changed_is_written_afresh(run, write):
    write("m.net", 'node A { states = ("u" "v"); label = "Ay"; }\nnode B { states = ("u" "v"); }')
    write("d.csv", "A,B\n" + "u,u\nv,v\n" * 20)
    assert "written afresh" in run("learn d.csv --model m.net -o out.net").stderr
    assert len(bnem.load("out.net").edges()) == 1 and bnem.load("out.net").variables["A"].label == "Ay"


def nudged(model):
    """The model with other parameters wherever a fit could change them."""
    families = dict(model.families)
    for name in model.lowered:
        variable = model.variables[name]
        if variable.continuous and model.family(name).complete:
            families[name] = model.family(name).with_parameters(model.family(name).parameters() + 0.25)
        elif not variable.continuous and not variable.fixed:
            family = model.table(name) if model.family(name).key == "table" else model.family(name)
            rows = np.random.default_rng(0).dirichlet(
                np.ones(len(variable.states)), len(family.parameters()) // len(variable.states)
            )
            families[name] = family.with_parameters(rows.ravel())
    return replace(model, families=families)


def damaged(data, generator):
    words = re.findall(rb"[\w.]+|\W", data)
    for _ in range(generator.choice([1, 1, 2, 4])):
        at = generator.randrange(len(words))
        strange = generator.choice([b"-1", b"1e999", b"0", b"nan", b"\xff", b"\0", b'""', b"@-1", b"9" * 30])
        words[at : at + generator.choice([0, 1, 1, 1, 9])] = [generator.choice([b"", strange, generator.choice(words)])]
    return b"".join(words)


def check_damaged(path):
    """It is refused with its line, or else it takes new parameters and gives them back."""
    try:
        model = bnem.load(path)
    except bnem.BnemError as error:
        assert re.match(rf"{path}:[0-9]+: ", str(error))
        return
    changed = nudged(model)
    bnem.save(changed, path)
    np.testing.assert_array_equal(bnem.load(path).parameters(), changed.parameters())


@pytest.mark.parametrize("name", FILES)
def test_damaged_files(write, name):
    generator = random.Random(0)
    for _ in range(150):
        check_damaged(write(name, damaged(saved(name), generator)))
