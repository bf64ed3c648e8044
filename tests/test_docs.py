import os
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

import bnem
from bnem.cli.main import cli
from bnem.errors import WARNING_CODES
from docs.examples import PAGES, ROOT, agrees, link_samples, renewed, with_current_output
from docs.refresh import reference

REFERENCE = ROOT / "docs" / "reference"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.stem
    )


@pytest.fixture(autouse=True)
def clone(folder):
    link_samples()


@pages_with("bash")
def test_the_commands_print_what_is_shown(page):
    script = "".join(blocks(page, "bash"))
    if "jq " in script and not shutil.which("jq") and not os.environ.get("CI"):
        pytest.skip("there is no jq on PATH")
    Path("model.yaml").unlink()  # the pages write their own
    text = page.read_text("utf-8")
    assert text == with_current_output(text), "run `make docs`"


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("a\np 1,000.25 of 7\nz\n", True),
        ("a\np  1,000.26 of 7\nz\n", True),
        ("...\nz\n", True),
        ("a\np 1,000.27 of 7\nz\n", False),
        ("a\np 1,000.25 of 8\nz\n", False),
        ("a\nz\n", False),
        ("a\n...\ny\n", False),
    ],
)
def test_stale_output_is_noticed(shown, same):
    assert agrees(shown, "a\np 1,000.25 of 7\nz\n") == same


def test_renewed_output_keeps_its_cuts():
    assert renewed("...\nmean 1.5\n...\n", "head\nmean 2.5\ntail\n") == "...\nmean 2.5\n...\n"


@pages_with("yaml")
def test_the_models_load(page, load):
    assert all(load(text).variables for text in blocks(page, "yaml"))


def test_the_python_page_runs():
    exec("".join(blocks(REFERENCE / "python.md", "python")), names := {})
    assert names["filled"].notna().all(axis=None) and bnem.load("clinic.json").fit == names["fitted"].fit


def test_the_crontab_line_is_silent_in_crons_environment(shell, folder):
    (line,) = blocks(ROOT / "docs" / "guide" / "pipelines.md", "crontab")
    for source, target in (
        ("sample_data/clinic.yaml", "net.yaml"),
        ("sample_data/clinic.csv", "visits.csv"),
        ("configs/nightly.yaml", "nightly.yaml"),
    ):
        shutil.copy(source, target)
    Path("model.yaml").unlink()
    command = (
        line.split(maxsplit=5)[5]
        .replace("/srv/clinic", str(folder))
        .replace("/opt/bnem/bin/bnem", shutil.which("bnem"))
    )
    result = shell(f"env -i /bin/sh -c '{command}'")
    assert (result.stdout, result.stderr, bnem.load("model.yaml").fit["status"]) == ("", "", "converged")


def test_the_command_reference_is_the_help():
    assert (REFERENCE / "commands.md").read_text("utf-8") == reference(), "run `make docs`"


@pytest.mark.parametrize("name", cli.commands)
def test_help_lists_every_flag_and_has_examples_that_parse(run, name):
    overview = run("--help").stdout
    text = run(name, "--help").stdout
    command = cli.commands[name]
    assert f"\n  {name} " in overview
    for flag in command.params:
        assert not isinstance(flag, click.Option) or re.search(rf"^  (-\w, )?{flag.opts[-1]}\b", text, re.MULTILINE)
    assert f" bnem {name} " in text.partition("Example")[2]
    for example in re.findall(rf"^ +(?:Example: )?bnem {name} (.*)", overview + text, re.MULTILINE):
        command.make_context(name, shlex.split(example))


def test_the_warnings_are_those_that_are_documented():
    section = (REFERENCE / "warnings.md").read_text("utf-8").split("## Warnings\n")[1].split("\n#")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert sorted(re.findall(r"`(.*?)`", first_cells)) == sorted(WARNING_CODES)


def test_every_function_and_page_is_listed():
    functions = (REFERENCE / "python.md").read_text("utf-8")
    assert [name for name in bnem.__all__ if not re.search(rf"`(bnem\.)?{name}[(`]", functions)] == []
    contents = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in contents] == []


every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def prose(page):
    """Without its code, where a comment would look like a heading."""
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", prose(linked), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@every_page
def test_the_paths_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:bnem|configs|docs|sample_data|tests)/[\w./-]*)`", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_house_has_every_folder():
    house = prose(ROOT / "docs" / "development.md").split("## The house\n")[1].split("\n#")[0]
    folders = {path.parent.name for path in (ROOT / "bnem").glob("*/__init__.py")}
    assert set(re.findall(r"`(\w+)/`", house)) - {"bnem", "tests"} == folders


def test_every_benchmark_has_one_table_and_all_are_on_one_page():
    lists = [
        re.findall(r"^SECTIONS = \(([^)]*)\)", path.read_text("utf-8"), re.MULTILINE)
        for path in ROOT.glob("benchmarks/*.py")
    ]
    measured = [name.replace("_", "-") for found in lists for name in re.findall(r"\w+", " ".join(found))]
    marked = {page.name: re.findall(r"<!-- benchmark: (\S+) -->", prose(page)) for page in PAGES}
    assert sorted(marked["benchmarks.md"]) == sorted(measured)
    assert {name for name, tables in marked.items() if tables} == {"README.md", "benchmarks.md"}
