import re

import pytest

import bnem
from bnem.display.figures import difference, p_value, probability
from bnem.display.summaries import model_text
from bnem.display.terminal import Screen, display_width


def test_show_off_a_terminal_is_plain_and_aligned(run):
    assert run("show model.yaml B").stdout == "P(B | A)\nA      b0     b1\na0  0.200  0.800\na1  0.600  0.400\n"


@pytest.mark.parametrize("width", [30, 50, 80])
@pytest.mark.parametrize("name", ["hepar2", "munin1"])
def test_tables_fit_the_terminal_and_lose_no_number(standard, name, width):
    model = bnem.load(standard(name))
    narrow, wide = ("".join(model_text(model, [], Screen(own))) for own in (width, 0))
    assert max(map(display_width, narrow.splitlines())) <= width
    assert set(re.findall(r"\d\.\d{3}\b", wide)) <= set(re.findall(r"\d\.\d{3}\b", narrow))


@pytest.mark.parametrize("width", [0, 80])
def test_a_table_of_30000_states_shows_each_once(width):
    states = [f"s{number}" for number in range(30_000)]
    lines = list(Screen(width).table(["A", *states], [["a", *("0.001" for _ in states)]], 1))
    assert re.findall(r"s\d+", "".join(lines)) == states
    if width:
        assert max(len(line.rstrip()) for line in lines) <= width
    else:
        assert len(lines) == 2


def test_wide_letters_line_up_and_control_characters_are_spelled_out():
    lines = list(Screen(80).table(["name", "p"], [["東京", "1"], ["e\u0301", "2"], ["\x1b[2J", "3"]], 1))
    assert len({display_width(line.rstrip("\n")) for line in lines}) == 1 and lines[3].startswith("\\x1b[2J")


@pytest.mark.parametrize(("name", "expected"), [("habits", "trend"), ("growth", "intercept  Rainfall  residual sd")])
def test_show_serves_the_other_kinds(run, samples, name, expected):
    assert expected in run("show", samples / f"{name}.true.yaml").stdout


@pytest.mark.parametrize("width", range(10, 40))
def test_a_number_is_never_wrapped_in_two(width):
    lines = (
        Screen(width).paragraph("P(東京のながいなまえ=a_rather_long_state)=1.5e-07, of 1,234,567.5 cases").splitlines()
    )
    assert max(map(display_width, lines)) <= max(width, len("1,234,567.5"))
    assert any("1.5e-07" in line for line in lines) and any("1,234,567.5" in line for line in lines)


def test_tiny_probabilities_and_p_values_look_alike_and_are_never_zero():
    assert [probability(p) for p in (2e-5, 0.0123, 0.99999, 0)] == ["2e-05", "0.012", ">0.999", "0.000"]
    assert [p_value(p) for p in (2e-5, 0.0123, 0)] == ["2e-05", "0.012", "<1e-300"]
    assert [difference(change) for change in (-2e-5, 0.25, 0)] == ["-2e-05", "+0.250", "0.000"]
