"""Files of other tools that are refused, each with its line."""

import pytest

import bnem
from tests.formats.tool_files import BIF, GENIE, GENIE_DYNAMIC, HUGIN, HUGIN_MIXED


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.net", "net {}\ndecision Go { }", "m.net:2: the variable Go has no states"),
        (
            "m.xmlbif",
            '<BIF><NETWORK><VARIABLE TYPE="utility"><NAME>U</NAME></VARIABLE></NETWORK></BIF>',
            "declares no variables",
        ),
        ("m.neta", "x", "saves .dne"),
        ("m.xmlbif", '<!DOCTYPE BIF [<!ENTITY x SYSTEM "data.csv">]><BIF>&x;</BIF>', "entity"),
        ("m.xdsl", '<!DOCTYPE smile [<!ENTITY x "y">]><smile>&x;</smile>', "entity"),
        ("m.bif", BIF % "((5-9]) 0.5, 0.6;", "m.bif:7: the row for C | B=(5-9] has probabilities that sum to 1.1"),
        ("m.bif", "edges: [[A, B]]", "m.bif:1: this file has no `variable` block"),
        ("m.bif", BIF[:150], "m.bif:4: expected"),
    ],
)
def test_refusals_give_the_cause(run, write, name, text, cause):
    assert cause in run("convert", write(name, text), exit=2).stderr


@pytest.mark.parametrize(
    ("name", "text", "causes"),
    [
        (
            "m.xdsl",
            '<smile><nodes>\n<equation id="A"/><noisyadder id="N"/><equation id="B"/></nodes></smile>',
            ["m.xdsl:2:", "equation and no table (A, B)", "noisy-adder definition (N)"],
        ),
        ("m.xdsl", GENIE_DYNAMIC.replace('order="1"', 'order="2"'), ["m.xdsl:10:", "more than one step back (Fog)"]),
        ("m.xdsl", GENIE_DYNAMIC.replace('"Coast">', '"Coast" dynamic="anchor">'), ["initial or terminal", "(Coast)"]),
        ("m.xdsl", GENIE.replace("2 0 1 0 1", "2 0 0 0 1"), ["m.xdsl:17:", "each state of Heat once"]),
        ("m.xdsl", GENIE.replace("0.7 0 0 1", "0.7 0 1 0"), ["m.xdsl:21:", "acts in the state"]),
        ("m.net", HUGIN.replace("data = (( 1 0 ) ( 0 1 ));", ""), ["m.net:14:", "`model_data` and no table (Urgent)"]),
        ("m.net", HUGIN.replace("0.25 0.75", "0.25 0.95"), ["m.net:9:", "sum to 1.2"]),
        ("m.oobn", "class C {\ninstance I : D (a = b; c = d) { }\ninstance J : D () { } }", [":2:", "class (I, J)"]),
        ("m.oobn", HUGIN_MIXED.replace("-1 + Heat", "-1 + Clay"), ["m.oobn:13:", "no continuous parent"]),
        ("m.oobn", HUGIN_MIXED.replace("} % class", "% class"), ["the end of the file"]),
        ("m.yaml", "variables:\n  A: {position: [1]}", ["m.yaml:2:", "[x, y]"]),
    ],
)
def test_refusals_name_the_line_and_every_node(run, write, name, text, causes):
    stderr = run("convert", write(name, text.encode("latin-1")), exit=2).stderr
    assert all(cause in stderr for cause in causes), stderr


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("m.bif", "variable A {\n}\nprobability ( A"), ("m.net", "net {\n}\nnode A"), ("m.dne", "bnet N {\n\nx = 1")],
)
def test_a_file_that_is_cut_short_is_refused_at_its_last_word(write, name, text, line_end):
    with pytest.raises(bnem.BnemError, match=f"{name}:3: expected .*, but found the end of the file"):
        bnem.load(write(name, (text + "\n\n").replace("\n", line_end)))
