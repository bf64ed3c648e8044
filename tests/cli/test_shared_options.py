"""A command and its Python function take the same options, and check them alike."""

import dataclasses
import inspect
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
import bnem.options
from bnem.cli.main import cli
from bnem.options import FitJob, OutputOptions

WRONG_FOR_EVERY_OPTION = [object(), b"bytes", [[1]], [None], {"A": [1]}.items(), np.eye(2), pd.NA]


def job_of(command):
    return vars(bnem.options)[f"{command.title()}Job"]


@pytest.mark.parametrize("command", cli.commands)
def test_every_flag_is_an_option_of_the_job_and_the_reverse(command):
    flags = {parameter.name for parameter in cli.commands[command].params}
    keywords = set(job_of(command).declared())
    about_files = {"model", "data", "old", "new", "config", "log_format", "output", "quiet", *OutputOptions.declared()}
    assert flags - keywords <= about_files
    assert keywords <= flags


@pytest.mark.parametrize("command", cli.commands)
def test_a_value_of_the_wrong_type_is_refused_by_name(command):
    job = job_of(command)
    needed = {"n": 1} if command == "sample" else {}
    for keyword in job.declared():
        for value in WRONG_FOR_EVERY_OPTION:
            with pytest.raises(bnem.BnemError, match=f"^--?{keyword.replace('_', '-')} is"):
                job.of(needed | {keyword: value})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": pd.Series([1, 2])}, "`weight` is of type Series.*Put the values in a column"),
        ({"states": 3}, '`states` is 3, but must be a dict such as {"Class": 3}'),
        ({"states": {"A": 2.5}}, "`states` is 2.5, but must be a whole number"),
        ({"plain": "no"}, "`plain` is 'no', but must be True or False"),
        ({"strict": "false"}, "`strict` is 'false', but must be True or False"),
        ({"jobs": True}, "`jobs` is True, but must be a whole number"),
        ({"tol": float("nan")}, "`tol` is nan"),
        ({"delimiter": 9}, "`delimiter` is 9, but must be text"),
    ],
)
def test_the_message_says_what_is_legal(options, message):
    with pytest.raises(bnem.BnemError, match=message):
        bnem.fit("net.yaml", "data.csv", **options)


def test_numpy_scalars_become_plain_values():
    plain = {"jobs": 2, "alpha": 0.5, "plain": True, "engine": "compiled", "memory": 5000, "seed": 3}
    scalars = {name: np.array(value)[()] for name, value in plain.items()}
    job = FitJob.of(scalars | {"states": {np.str_("A"): np.int8(2)}, "missing": np.array([-9, 99])})
    expected = FitJob.of(plain | {"states": {"A": 2}, "missing": ["-9", "99"]})
    assert repr(job) == repr(expected)  # the repr of a NumPy scalar names its type
    assert dataclasses.replace(job.learning) == job.learning


def test_a_column_with_a_number_for_its_label_can_be_the_weight():
    frame = pd.DataFrame({"A": ["a0", "a1"], "B": ["b0", "b1"], 7: [3, 1]})
    fitted = bnem.fit("net.yaml", frame, weight=7, jobs=np.int64(2))
    assert fitted.cpt("A")["a0"].item() == approx(0.75)
    assert bnem.score(fitted, frame, weight=np.int64(7))["cases"] == 4


def test_the_function_writes_what_the_command_writes(run):
    command = run("fit net.yaml data.csv --engine compiled --ess 2 --plain --missing -9 --tol 1 --format json")
    fitted = bnem.fit("net.yaml", "data.csv", engine="compiled", ess=np.int32(2), plain=np.True_, missing=-9, tol=1)
    bnem.save(fitted, "fitted.json")
    assert Path("fitted.json").read_text() == command.stdout


def test_strict_and_allow_cover_the_warnings_of_saving(load):
    model = load("variables: {Città: {states: [a, b], cpt: [0.5, 0.5]}}")
    with pytest.raises(bnem.BnemError, match="renamed"):
        bnem.save(model, "out.net", strict=True)
    assert not Path("out.net").exists()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        bnem.save(model, "out.net", allow="renamed")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bnem.query("model.yaml", given="A=a0"), "`given` is 'A=a0', but must be a dict"),
        (lambda: bnem.query("model.yaml", given={"A": ["a0"]}), "must be one state or number"),
        (lambda: bnem.query("model.yaml", jobs=2), "no option jobs"),
        (lambda: bnem.sample("model.yaml", None), "`n`"),
        (lambda: bnem.score("model.yaml", "data.csv", per_row="no"), "`per_row`"),
        (lambda: bnem.impute("model.yaml", "data.csv", weight="A"), "no option weight"),
        (lambda: bnem.save("model.yaml", "out", format="bif"), "Other formats go by the suffix"),
        (lambda: bnem.load(3), "A path is text"),
    ],
)
def test_the_other_functions_check_their_arguments(call, message):
    with pytest.raises(bnem.BnemError, match=message):
        call()


@pytest.mark.parametrize("command", cli.commands)
def test_the_function_shows_each_keyword_with_its_help(command):
    function = getattr(bnem, command)
    parameters = inspect.signature(function).parameters
    flags = {flag.name for flag in cli.commands[command].params} - {"config", "log_format", "output", "quiet"}
    assert flags - set(parameters) <= {"format", "raw", "force"}
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values())
    assert all(f"\n{keyword} : " in function.__doc__ for keyword in job_of(command).declared())
    assert "--" not in function.__doc__.replace("-------", "")


def test_the_defaults_in_the_signature_are_the_defaults():
    parameters = list(inspect.signature(bnem.fit).parameters.values())
    defaults = {parameter.name: parameter.default for parameter in parameters[2:]}
    assert (defaults["max_iter"], defaults["unknown"], defaults["memory"]) == (10_000, "error", "2GB")
    assert FitJob.of(defaults) == FitJob()


def test_python_is_told_keywords_and_the_command_flags(run, write):
    write("a--seed.csv", "A,B\n--plain,b0\n")
    assert "pass --unknown missing." in run("fit net.yaml a--seed.csv", exit=2).stderr
    with pytest.raises(bnem.BnemError, match='(?s)^a--seed.csv:2: .* "--plain".*pass `unknown="missing"`') as caught:
        bnem.fit("net.yaml", "a--seed.csv")
    assert "--unknown" not in caught.value.problems[0].message
    with pytest.raises(bnem.BnemError, match="^`keep_replicates` stores .* `bootstrap`. Add `bootstrap=200`.$"):
        bnem.fit("net.yaml", "data.csv", keep_replicates=True)


def test_a_warning_names_the_keyword_and_the_callers_line():
    with pytest.warns(UserWarning, match="reached `max_iter` after") as caught:
        bnem.fit("net.yaml", "data.csv", engine="compiled", max_iter=1)
    assert caught[-1].filename == __file__


def test_a_list_of_names_may_quote_one_with_a_comma(run, write):
    write("d.csv", '"Pay, net",B,C\n' + "x,x,x\ny,y,y\n" * 10)
    listed = '"Pay, net", B'
    assert list(run("init d.csv --only", listed).document["variables"]) == ["Pay, net", "B"]
    assert list(run("init d.csv --only", "Pay, net").document["variables"]) == ["Pay, net"]
    learned = bnem.learn("d.csv", only=listed, forbid=listed, alpha=1)
    assert learned.edges() == [("B", "Pay, net")]
