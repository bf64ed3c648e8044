import os
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

import bnem
from bnem.cli.main import cli

ROOT = Path(__file__).parent.parent
NET = "variables:\n  A: {states: [a0, a1]}\n  B: {states: [b0, b1], parents: [A]}\n"
# Dropping the incomplete rows gives P(a0) = 3/7. The maximum is at P(a0) = 0.5, P(b1 | a0) = 0.8, P(b1 | a1) = 0.4.
DATA = "A,B\na0,b1\na0,b1\na1,b1\n,b1\n,b1\n,b1\na0,b0\na1,b0\na1,b0\na1,b0\n"
MODEL = """variables:
  A: {states: [a0, a1], cpt: [0.5, 0.5]}
  B: {states: [b0, b1], parents: [A], cpt: [{given: {A: a0}, p: [0.2, 0.8]}, {given: {A: a1}, p: [0.6, 0.4]}]}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test runs in a folder of its own that holds net.yaml, data.csv and the fitted model.yaml."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, text in {"net.yaml": NET, "data.csv": DATA, "model.yaml": MODEL}.items():
        Path(name).write_text(text)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # tests read a fit's warnings from its record
        yield tmp_path


@pytest.fixture
def write():
    def write(name, content):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.fixture
def load(write):
    return lambda text: bnem.load(
        write("written.yaml", text if isinstance(text, str) else yaml.safe_dump(text, sort_keys=False))
    )


@pytest.fixture
def run():
    """Runs a command in this process. `.document` is its output, parsed."""

    def run(*arguments, exit=0, stdin=None):
        words = arguments[0].split() + [str(word) for word in arguments[1:]]
        result = CliRunner().invoke(cli, words, input=stdin, catch_exceptions=False)
        assert result.exit_code == exit, result.stderr
        assert exit != 2 or not result.stdout
        type(result).document = property(lambda self: yaml.safe_load(self.stdout))
        return result

    return run


@pytest.fixture
def shell():
    def shell(script, exit=0):
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], capture_output=True, encoding="utf-8", timeout=280
        )
        assert result.returncode == exit, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return shell


@pytest.fixture
def samples():
    return ROOT / "sample_data"


@pytest.fixture
def standard():
    """One of the benchmark networks that pgmpy's wheel ships."""
    return lambda name: Path(find_spec("pgmpy").origin).parent / "utils" / "example_models" / f"{name}.bif.gz"
