"""-o and bnem.save lose no work, and need no flag for what bnem wrote itself."""

import json
import shutil
from pathlib import Path

import pytest

import bnem

FIXTURES = Path(__file__).parent.parent / "fixtures"
SUFFIXES = ["yaml", "json", "yaml.gz", "txt", "bif", "xmlbif", "net", "oobn", "xdsl", "dne"]
FIT = "fit net.yaml data.csv --engine compiled"


@pytest.fixture(autouse=True)
def batches(folder, write):
    write("mon.csv", "A,B\na0,b0\na1,b1\na0,b1\n")
    write("tue.csv", "A,B\na1,b0\na0,b1\n")


def refused(run, command, output, code):
    before = Path(output).read_bytes()
    error = run(command, "-o", output, exit=2).stderr
    assert f"[{code}]: {output}" in error and "--force" in error
    assert Path(output).read_bytes() == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_nightly_refit_needs_no_flag(run, suffix):
    for data in ("mon.csv", "tue.csv"):
        assert not run("fit net.yaml", data, "-q", "-o", f"m.{suffix}").stderr
    run("fit", f"m.{suffix}", "mon.csv", "-o", f"m.{suffix}")
    run("fit net.yaml tue.csv -o", f"m.{suffix}")
    assert bnem.load(f"m.{suffix}").tables["B"].p[0, 1] == 1


@pytest.mark.parametrize("command", ["init data.csv", "convert model.yaml", "check net.yaml --format yaml", FIT])
def test_what_was_redirected_is_bnems_own_too(run, write, command):
    write("out.yaml", run(command).stdout.replace("\n", "\r\n"))
    run("init mon.csv -o out.yaml")


@pytest.mark.parametrize("name", ["format-1-bayesian.yaml", "format-1-bayesian.json", "format-2-families.yaml"])
def test_so_is_what_earlier_releases_fitted(run, name):
    run(FIT, "-o", shutil.copy(FIXTURES / name, "."))


@pytest.mark.parametrize(
    "command",
    [FIT, "init data.csv", "learn data.csv", "convert model.yaml", "score model.yaml data.csv", "query model.yaml"],
)
def test_no_command_replaces_a_hand_written_model(run, write, command):
    refused(run, command, write("mine.yaml", "edges: [[A, B]]\n"), "hand-written")
    run(command, "--force", "-o", "mine.yaml")
    assert "[[A, B]]" not in Path("mine.yaml").read_text()


@pytest.mark.parametrize("text", ["variables: {A: {staets: [x, y]}}", "# Draft\nvariables:\n  A: {states: [x, y}\n"])
def test_nor_one_that_still_has_a_fault(run, write, text):
    refused(run, FIT, write("mine.yaml", text), "hand-written")


def test_the_refusal_comes_before_the_data_is_read(run):
    assert "hand-written" in run("fit net.yaml - -o net.yaml", stdin="no,such\ncolumns,here\n", exit=2).stderr


@pytest.mark.parametrize("command", [FIT, "init data.csv"])
@pytest.mark.parametrize(("old", "new"), [("a1", "a2"), ("variables:", "variables:  # as agreed")])
def test_a_model_that_was_edited_is_hand_written(run, write, command, old, new):
    refused(run, FIT, write("m.yaml", run(command).stdout.replace(old, new)), "hand-written")


@pytest.mark.parametrize(("old", "new"), [("a1", "a2"), ('"format": 3,', '"format": 3, "name": "Ward",')])
def test_so_is_json_that_was_edited(run, write, old, new):
    refused(run, FIT, write("m.json", run(FIT, "--format", "json").stdout.replace(old, new)), "hand-written")


def test_an_update_carries_edits_on_but_would_lose_comments(run, write):
    text = run(FIT).stdout
    refused(run, "fit m.yaml mon.csv --update", write("m.yaml", f"# Reviewed in May\n{text}"), "hand-written")
    run("fit", write("m.yaml", f'name: "Ward #2"\n{text}'), "mon.csv", "--update", "-o", "m.yaml")
    assert bnem.load("m.yaml").name == "Ward #2"


def test_another_tools_file_is_fitted_in_place_and_stays_its_authors(run, write):
    run("convert model.yaml -o drawn.net")
    write("drawn.net", "% Drawn on the ward\n" + Path("drawn.net").read_text())
    for data in ("mon.csv", "tue.csv"):
        run("fit drawn.net", data, "-o", "tuned.net")
        run("fit drawn.net", data, "-o", "drawn.net")
    assert "on the ward" in Path("drawn.net").read_text()
    refused(run, FIT, "drawn.net", "hand-written")


@pytest.mark.parametrize("output", ["h.yaml", "h.json.gz", "h.net"])
def test_the_history_of_updates_is_kept(run, output):
    run(FIT, "-o", "m.yaml")
    run("fit m.yaml mon.csv --update -o", output)
    for command in (f"fit {output} tue.csv", FIT, "fit m.yaml tue.csv --update", "convert m.yaml", "learn tue.csv"):
        refused(run, command, output, "history-lost")
    assert not run("fit", output, "mon.csv", "-q", "-o", "elsewhere.yaml").stderr
    run("fit m.yaml mon.csv --update -o", output)  # a retry ends in the same model
    run(FIT, "--force", "-o", output)


def test_a_copy_of_an_updated_model_can_be_brought_up_to_date(run):
    run(FIT, "-o", "m.yaml")
    for day in ("mon.csv", "tue.csv"):
        run("fit m.yaml", day, "--update", "-o", "m.yaml")
        run("convert m.yaml -o m.json")
    assert len(json.loads(Path("m.json").read_text())["fit"]["options"]["batches"]) == 3


@pytest.mark.parametrize("output", ["m.yaml", "m.json", "m.xdsl"])
def test_a_converged_fit_is_not_replaced_by_one_that_is_not(run, output):
    for _ in range(2):
        run(FIT, "--max-iter", "1", "-o", output, exit=3)
    run(FIT, "-o", output)
    refused(run, f"{FIT} --max-iter 1", output, "fit-lost")
    run(FIT, "--max-iter", "1", "--force", "-o", output, exit=3)


def test_save_keeps_the_same_rules():
    first = bnem.fit("net.yaml", "data.csv", engine="compiled")
    with pytest.raises(bnem.BnemError, match=r"(?s)hand-written.*pass `force`"):
        bnem.save(first, "net.yaml")
    bnem.save(first, "m.yaml")
    with pytest.raises(bnem.BnemError, match="fit-lost"):
        bnem.save(bnem.fit("net.yaml", "data.csv", max_iter=1, engine="compiled"), "m.yaml")
    monday, tuesday = (bnem.fit("m.yaml", day, update=True) for day in ("mon.csv", "tue.csv"))
    bnem.save(monday, "m.yaml")
    with pytest.raises(bnem.BnemError, match="history-lost"):
        bnem.save(tuesday, "m.yaml")
    bnem.save(tuesday, "m.yaml", force=True)
