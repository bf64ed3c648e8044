from pathlib import Path

import pytest

import bnem

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))
ONE_ROW = "A,B\na0,b1\n"


def test_flags_beat_the_config_file(run, write):
    write(
        "c.yaml",
        "alpha: 5\nmax_iter: 500\nformat: json\nmissing: [-99, no]\nthreshold: 0.1\nplain: yes\nengine: compiled\n",
    )
    result = run("fit net.yaml data.csv --config c.yaml --alpha 1")
    options = result.document["fit"]["options"]
    assert result.stdout.startswith("{")
    assert [options[key] for key in ("alpha", "max_iter", "missing", "plain")] == [1, 500, ["-99", "no"], True]
    assert run("fit net.yaml data.csv --config c.yaml --ess 2").document["fit"]["options"]["alpha"] == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nalhpa: 1", 'c.yaml:2: no command has the option "alhpa". Did you mean "alpha"'),
        ("max-iter: many", "c.yaml:1"),
        ("seed: [1]", "single value"),
        ("- x", "mapping"),
    ],
)
def test_a_bad_config_file(run, write, text, cause):
    assert cause in run("fit net.yaml data.csv --config", write("c.yaml", text), exit=2).stderr


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_the_shipped_config_files(run, samples, config):
    record = run("fit", samples / "clinic.yaml", samples / "clinic.csv", "--config", config).document["fit"]
    assert record["method"] == ("em" if config.stem == "em" else "map-em")


def test_strict_writes_nothing_until_the_warning_is_allowed(run, write):
    assert (
        "--allow no-data" in run("fit net.yaml - --strict -o", write("out.yaml", "old"), stdin=ONE_ROW, exit=3).stderr
    )
    assert Path("out.yaml").read_text() == "old"
    assert not run("fit net.yaml - --strict --allow no-data -q -o out.yaml", stdin=ONE_ROW).stderr
    assert bnem.load("out.yaml").fit["warnings"] == []


def test_an_unconverged_fit_is_written_except_under_strict_or_update(run):
    unfinished = "data.csv --engine compiled --max-iter 1"
    assert "--max-iter" in run(f"fit net.yaml {unfinished} -q -o first.yaml", exit=3).stderr
    assert not run(f"fit net.yaml {unfinished} --strict", exit=3).stdout
    assert not run(f"fit first.yaml {unfinished} --update --allow repeated-batch", exit=3).stdout
    assert run("fit first.yaml data.csv --engine compiled").document["fit"]["status"] == "converged"


def test_the_suffix_beats_a_config_files_format_and_may_not_contradict_the_flag(run, write):
    run("convert model.yaml -o m.bif --config", write("c.yaml", "format: json"))
    assert Path("m.bif").read_text().startswith("network")
    assert "contradicts" in run("convert model.yaml -o m.bif --format json", exit=2).stderr
    assert "would replace" in run("score model.yaml data.csv -o model.yaml", exit=2).stderr


def test_mistakes_in_paths(run):
    assert "No such file" in run("fit net.yaml absent.csv", exit=2).stderr
    assert "MODEL comes first" in run("fit data.csv net.yaml", exit=2).stderr
    assert "does not exist" in run("fit net.yaml data.csv -o absent/m.yaml", exit=1).stderr


def test_an_unexpected_error_is_one_line(run, monkeypatch):
    monkeypatch.setattr("bnem.cli.session.read_model", lambda path: 1 / 0)
    assert run("show model.yaml", exit=1).stderr.startswith("bnem failed unexpectedly (ZeroDivisionError")
