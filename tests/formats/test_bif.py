"""Reading BIF in its several dialects, and Weka's XMLBIF."""

import gzip

import numpy as np
import pytest
from pytest import approx

import bnem
from tests.formats.tool_files import BIF, WEKA


def test_bif_dialects_and_omitted_rows(run, write):
    result = run("convert", write("m.bif", BIF % ""))
    assert "unset-rows" in result.stderr and "1 of the 3 rows of C" in result.stderr
    assert [row["given"]["B"] for row in result.document["variables"]["C"]["cpt"]] == ["[0-5)", "very high"]
    model = bnem.load(write("m.bif.gz", gzip.compress((BIF % "default 0.5 0.5;").encode())))
    assert model.tables["B"].p.tolist() == [[0.1, 0.3, 0.6], [0.2, 0.3, 0.5]]
    assert model.tables["C"].p[:, 0].tolist() == [1, 0.5, 0.4]


PLACES = """{between}
network n {{ {inside}
}}
{between}
variable A {{
  {inside}
  type discrete [ 2 ] {{ u, v }};
}}
variable B {{ type discrete [ 2 ] {{ u, v }}; }} {between}
probability ( A ) {{
  {inside}
  table 0.1, 0.9;
  {inside}
}}
{between}
probability ( B | A ) {{
  default 0.5, 0.5;
  {inside}
  (u) 0.2, 0.8;
  {inside}
}}
{between}
"""
PROPERTIES = [
    "property source = http://example.org/a ;",
    "property files = data/*.csv;",
    "property note = a // b;",
    'property size = 5" disk;',
    'property "never closed;',
    'property folder = "C:\\nets\\";',
    'property "a; }\n table 0.5 0.5; // b";',
    "property meta = {'a': {'b': 1}} ;",
    "property mood = :} or :{ ;",
    "property position =\n (1, 2);",
    "property note = from the\n table of results;",
    'property Source = "no semicolon"',
    "property source = http://example.org/no-semicolon",
]
PROSE = [
    ";",
    "A network from http://example.org/*, with table 3 (revised).",
    'variable names are in 12" letters',
    "network drawn by hand",
    "# probability tables follow",
    "an old table: /*\nprobability ( A ) { table 0.5 0.5; }\n*/",
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("inside", "between"), [(text, "") for text in PROPERTIES] + [("", text) for text in PROSE])
def test_free_text_in_bif_hides_nothing(write, inside, between, newline):
    text = PLACES.format(inside=inside, between=between).replace("\n", newline)
    model = bnem.load(write("m.bif", text.encode()))
    assert model.name == "n"
    assert {name: table.p.tolist() for name, table in model.tables.items()} == {
        "A": [[0.1, 0.9]],
        "B": [[0.2, 0.8], [0.5, 0.5]],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("probabilty ( A ) { table 0.1, 0.9; }", 'but found "probabilty ( A ) {'),
        ("see http://example.org probability ( A ) { table 0.1, 0.9; }", 'but found "see http'),
        ("probability ( A ) { } table 0.1, 0.9;", 'but found "table 0.1, 0.9;"'),
        ("/* old\nprobability ( A ) { table 0.1, 0.9; }", "a comment opens here"),
        ("variable B { type discrete [ 1 ] { u }; probability ( A ) { table 0.1, 0.9; }", "inside the one before"),
        ("variable B", "the end of the file"),
        ("variable B { property cut", "the end of the file"),
        ('probability ( "A ) {', "never closed"),
    ],
)
def test_bif_text_that_could_hide_a_table_is_refused(run, write, text, cause):
    start = "network n { property a =\n http://example.org; }\nvariable A { type discrete [ 2 ] { u, v }; }\n"
    stderr = run("convert", write("m.bif", start + text), exit=2).stderr
    assert "m.bif:4: " in stderr and cause in stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.arff", r"@relation r/@attribute size {'\'(-inf-5.5]\'','\'(5.5-inf)\''}/@data/'\'(-inf-5.5]\''"),
        ("d.csv", r"size/'\'(-inf-5.5]\''"),
        ("d.csv", "size/'(-inf-5.5]'"),
        ("d.csv", "size/(-inf-5.5]"),
    ],
)
def test_wekas_quoted_states_match_its_data(run, write, name, text):
    result = run("score --format json", write("m.xml", WEKA), write(name, text.replace("/", "\n") + "\n"))
    assert result.document["log_likelihood"] == approx(np.log(0.25))
