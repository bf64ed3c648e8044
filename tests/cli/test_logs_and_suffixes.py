"""What a program reads from a command: its log, and a file of the format that the name promises."""

import json
import os
import pickle
from pathlib import Path

import pytest

import bnem
from bnem.cli.main import cli
from bnem.errors import DegenerateFit


def entries(result):
    return [json.loads(line) for line in result.stderr.splitlines()]


def without_message(entry):
    return {key: value for key, value in entry.items() if key != "message"}


@pytest.mark.parametrize("command", cli.commands)
def test_usage_errors_are_json(run, command):
    for arguments in (["--no-such-flag", "--log-format", "json"], ["--log-format=json"]):
        (entry,) = entries(run(command, *arguments, exit=2))
        assert without_message(entry) == {"level": "error", "code": "usage"}


def test_each_problem_is_a_line_with_its_place(run, write):
    write("bad.csv", "A,B\nodd,b0\na0,even\n")
    found = entries(run("check net.yaml bad.csv --log-format json", exit=2))
    assert [(entry["file"], entry["line"], entry["column"]) for entry in found] == [
        ("bad.csv", 2, "A"),
        ("bad.csv", 3, "B"),
    ]
    assert "odd" in found[0]["message"] and found[0]["code"] == "bad-input"


@pytest.mark.parametrize(
    ("name", "text", "command", "line"),
    [
        ("a:1.yaml", "variables:\n  A: {stats: 2}\n", "show a:1.yaml", 2),
        ("m.yaml", "variables:\n\t- x\n", "show m.yaml", 2),
        ("m.bif", "network n { }\nvariable {", "show m.bif", 2),
        ("d.csv", "A,B\na0,b0\na0,b0,x\n", "fit net.yaml d.csv", 3),
        ("d.csv", "A,B,w\na0,b0,-1\n", "fit net.yaml d.csv --weight w", 2),
        ("c.yaml", "quiet: true\nalpa: 1\n", "show model.yaml --config c.yaml", 2),
    ],
)
def test_places_are_data(run, write, name, text, command, line):
    write(name, text)
    (entry,) = entries(run(command + " --log-format json", exit=2))
    assert (entry["file"], entry["line"]) == (name, line)


def test_a_config_file_sets_the_format_for_its_own_errors(run, write):
    write("c.yaml", "alpa: 1\nlog-format: json\n")
    assert entries(run("show model.yaml --config c.yaml", exit=2))[0]["line"] == 1
    assert run("show model.yaml --config c.yaml --log-format text", exit=2).stderr.startswith("c.yaml:1: ")


def test_warnings_and_verdicts(run, write):
    write("odd.csv", Path("data.csv").read_text() + "odd,b0\n")
    assert entries(run("fit net.yaml data.csv --log-format json")) == []
    fit = "fit net.yaml odd.csv --unknown missing --log-format json"
    (warning,) = entries(run(fit))
    assert (warning["level"], warning["code"], warning["line"]) == ("warning", "unknown-value", 12)
    assert [entry["code"] for entry in entries(run(fit, "--strict", exit=3))] == ["unknown-value", "withheld"]
    assert entries(run(fit, "--max-iter", 1, exit=3))[-1]["code"] == "not-converged"


def test_errors_cross_to_other_processes():
    located = pickle.loads(pickle.dumps(bnem.BnemError("odd.", "d.csv", 3, "A")))
    assert (str(located), located.problems) == ("d.csv:3: odd.", [("odd.", "d.csv", 3, "A", ())])
    degenerate = pickle.loads(pickle.dumps(DegenerateFit("X", "It collapsed.")))
    assert (degenerate.variable, str(degenerate)) == ("X", "It collapsed.")


@pytest.mark.parametrize(
    "command",
    [
        "impute model.yaml data.csv -o out.json",
        "impute model.yaml data.csv -o out.parquet.gz",
        "sample model.yaml -n 3 -o out.BIF",
        "score model.yaml data.csv -o out.csv",
        "score model.yaml data.csv --per-row -o out.yaml",
        "report model.yaml -o out.csv",
        "report model.yaml -o out.pdf",
        "show model.yaml -o out.json.gz",
        "check model.yaml -o out.html",
        "init data.csv -o out.html",
        "fit net.yaml data.csv -o out.tsv",
        "fit net.yaml data.csv -o out.zip",
        "fit net.yaml data.csv --format yaml -o out.json",
    ],
)
def test_a_misleading_suffix_is_refused(run, command):
    output = command.split()[-1]
    assert output in run(command, exit=2).stderr
    assert not os.path.exists(output)


def test_save_refuses_a_misleading_suffix():
    for path, form in [("m.html", None), ("m.bif", "json"), ("m.json", "yaml"), ("m.xlsx", None)]:
        with pytest.raises(bnem.BnemError, match=path):
            bnem.save("model.yaml", path, format=form)
        assert not os.path.exists(path)


def test_a_suffix_that_promises_nothing_else_is_free(run):
    for output in ("m.yaml", "m.txt", "m.json.tmp", "m"):  # JSON is also YAML
        run("fit net.yaml data.csv --format json -o", output)
        record = json.loads(Path(output).read_text())["fit"]
        del record["options"]["checksum"]  # which is of the file, and no part of the model
        assert record == bnem.load(output).fit


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no full device")
def test_help_that_cannot_be_written_says_why(shell):
    assert "No space left" in shell("bnem --help > /dev/full", exit=1).stderr


def test_a_terminal_without_a_size_is_no_terminal(run, monkeypatch):
    def no_size(*_):
        raise OSError("The handle is invalid")

    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    monkeypatch.setattr(os, "get_terminal_size", no_size)
    assert run("fit net.yaml data.csv").document["fit"]["status"] == "converged"


def test_a_tsv_file_has_tabs(run):
    run("impute model.yaml data.csv -o out.tsv")
    assert Path("out.tsv").read_text() == run("impute model.yaml data.csv").stdout.replace(",", "\t")


@pytest.mark.parametrize(("data", "output"), [("*.csv", "data.csv"), (".", "data.csv"), (".", "new.csv")])
def test_output_neither_replaces_nor_joins_the_data(run, data, output):
    assert f"-o {output} would replace" in run("impute model.yaml", data, "-o", output, exit=2).stderr
