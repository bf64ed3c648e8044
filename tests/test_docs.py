import os
import re
import runpy
import shutil
from pathlib import Path

import pytest

import bnem
from bnem.model.record import WARNING_CODES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.stem
    )


@pytest.fixture(autouse=True)
def clone(folder):
    for name in ("sample_data", "configs"):
        os.symlink(ROOT / name, name)


@pages_with("bash")
def test_the_commands_run(page, shell):
    script = "".join(blocks(page, "bash"))
    if "jq " in script and not shutil.which("jq") and not os.environ.get("CI"):
        pytest.skip("there is no jq on PATH")
    assert "failed" not in shell(script).stderr
    assert not Path("new.json").exists()  # the nightly recipe promoted it


@pages_with("yaml")
def test_the_models_load(page, load):
    assert all(load(text).variables for text in blocks(page, "yaml"))


def test_the_python_page_runs():
    exec("".join(blocks(ROOT / "docs" / "python.md", "python")), names := {})
    assert names["filled"].notna().all(axis=None) and bnem.load("clinic.json").fit == names["fitted"].fit


def test_the_crontab_line_is_silent_in_crons_environment(shell, folder):
    (line,) = blocks(ROOT / "docs" / "pipelines.md", "crontab")
    for source, target in (
        ("sample_data/clinic.yaml", "net.yaml"),
        ("sample_data/clinic.csv", "visits.csv"),
        ("configs/nightly.yaml", "nightly.yaml"),
    ):
        shutil.copy(source, target)
    command = (
        line.split(maxsplit=5)[5]
        .replace("/srv/clinic", str(folder))
        .replace("/opt/bnem/bin/bnem", shutil.which("bnem"))
    )
    result = shell(f"env -i /bin/sh -c '{command}'")
    assert (result.stdout, result.stderr, bnem.load("model.yaml").fit["status"]) == ("", "", "converged")


def test_the_command_reference_is_the_help():
    reference = runpy.run_path(ROOT / "docs" / "make_commands.py")["reference"]()
    assert (ROOT / "docs" / "commands.md").read_text("utf-8") == reference, "run `make docs`"


def test_every_warning_is_documented():
    assert all(f"`{code}`" in (ROOT / "docs" / "pipelines.md").read_text("utf-8") for code in WARNING_CODES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
