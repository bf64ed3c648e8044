"""The installed command, as cron and shells meet it."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import bnem
from bnem.modelfile.output import write_text

COMPLETE = "A,B\na0,b0\na1,b1\n"


def imported(shell, arguments):
    log = shell(f"{sys.executable} -X importtime -m bnem {arguments}").stderr
    return {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}


def test_help_and_complete_data_import_nothing_heavy(shell, write):
    heavy = {"pgmpy", "pandas", "scipy", "pyarrow", "matplotlib"}
    assert "click" in (light := imported(shell, "fit --help")) and not light & {*heavy, "numpy", "yaml"}
    assert not imported(shell, f"fit net.yaml {write('d.csv', COMPLETE)}") & heavy


# Modules, and packages with all their modules.
NOT_FOR_A_PLAIN_FIT = """
    defusedxml distributed jinja2 matplotlib pandas pgmpy pyarrow scipy.linalg scipy.optimize scipy.special scipy.stats sklearn
    bnem.api.learn bnem.api.query bnem.api.report bnem.api.score bnem.display.report
    bnem.data.sequences bnem.families.noisy_max bnem.families.regression
    bnem.data.cluster bnem.data.writing bnem.inference.mixed.engine bnem.inference.posterior bnem.inference.sequence
    bnem.learning.bootstrap bnem.learning.field bnem.learning.ipf bnem.learning.selection bnem.learning.updating
    gzip lzma pathlib shutil tempfile zipfile bnem.diagnostics bnem.filling bnem.questions bnem.scoring bnem.structure
""".split()  # noqa: SIM905


def test_a_plain_fit_imports_no_other_feature(shell, write):
    script = """
import sys
from bnem.cli.main import cli
cli.main("fit net.yaml data.csv --engine compiled -q -o fitted.yaml".split(), standalone_mode=False)
print(*sys.modules)
"""
    modules = set(shell(f"python {write('job.py', script)}").stdout.split())
    assert "bnem.api.fit" in modules
    assert not modules & set(NOT_FOR_A_PLAIN_FIT)


def test_a_healthy_quiet_run_is_silent_on_either_engine(shell):
    for engine in ("pgmpy", "compiled"):
        result = shell(f"bnem fit net.yaml data.csv --engine {engine} -q -o {engine}.json")
        assert (result.stdout, result.stderr, bnem.load(f"{engine}.json").fit["engine"]) == ("", "", engine)


def test_a_closed_pipe_is_silent_and_a_full_disk_is_a_failure(shell):
    assert not shell("bnem sample model.yaml -n 100000000 -q | head -1").stderr
    assert "space" in shell("bnem convert model.yaml > /dev/full", exit=1).stderr


def test_a_write_that_fails_keeps_the_old_file(shell, write):
    before = {write("out.csv", "old"), *os.listdir()}
    assert "Cannot write out.csv" in shell("ulimit -f 8; bnem sample model.yaml -n 99999 -o out.csv", exit=1).stderr
    assert Path("out.csv").read_text() == "old" and set(os.listdir()) == before


def test_output_keeps_its_mode_and_follows_a_link(write):
    os.chmod(write("real.yaml", "old"), 0o640)
    os.symlink("real.yaml", "link.yaml")
    write_text("link.yaml", ["new"])
    assert Path("link.yaml").is_symlink() and Path("real.yaml").read_text() == "new"
    assert os.stat("real.yaml").st_mode & 0o777 == 0o640


def test_output_may_not_be_the_data_under_any_name(shell):
    os.link("data.csv", "same.json")
    for command in ("fit net.yaml data.csv -o same.json", "impute model.yaml - -o data.csv < data.csv"):
        assert "would replace" in shell(f"bnem {command}", exit=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_the_middle_of_writing_keeps_the_old_file(write, number):
    before = {write("out.csv", "old"), *os.listdir()}
    command = ["bnem", "impute", "model.yaml", "-", "-o", "out.csv"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0, preexec_fn=default_interrupt
    ) as process:
        process.stdin.write(b"A,B\n")
        while set(os.listdir()) == before:
            process.stdin.write(b"a0,b0\n" * 100_000)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (-number, b"")
    assert Path("out.csv").read_text() == "old"
    assert number == signal.SIGKILL or set(os.listdir()) == before


def default_interrupt():
    """A test runner in the background ignores SIGINT, and its children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_an_empty_environment_and_an_ascii_locale(shell, write):
    write("città.yaml", "variables: {Città: {states: [Forlì, 東京], cpt: [0.25, 0.75]}}")
    bare = f"env -i LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0 {shutil.which('bnem')}"
    assert "東京" in shell(f"{bare} query città.yaml --given Città=Forlì --target Città").stdout
    assert "Forlì" in shell(f"{bare} query città.yaml --given Città=Roma", exit=2).stderr


def test_a_copy_with_nowhere_to_write_gives_the_same_bytes(shell):
    shutil.copytree(Path(bnem.__file__).parent, "copy/bnem", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [Path("copy/bnem"), *(path for path in Path("copy/bnem").rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # a file in the way stops even root
    fit = "fit net.yaml data.csv --engine compiled -q"
    copied = shell(f"env -i HOME=/dev/null PYTHONPATH=copy {sys.executable} -m bnem {fit}")
    assert copied.stdout == shell(f"bnem {fit}").stdout != ""


def on_a_terminal(*arguments, columns=80):
    ours, theirs = pty.openpty()
    environment = os.environ | {"COLUMNS": str(columns), "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen(["bnem", *map(str, arguments)], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        try:
            while part := os.read(ours, 65536):
                output += part
        except OSError:  # how Linux says that the other end closed
            os.close(ours)
    return output.decode()


def test_a_terminal_gets_progress_and_tables(samples):
    assert "Fitting" in on_a_terminal("fit", samples / "clinic.yaml", samples / "clinic.csv", "-o", "m.yaml")
    assert on_a_terminal("fit", samples / "clinic.yaml", samples / "clinic.csv", "-o", "m.yaml", "-q") == ""
    assert "\x1b[1mvariable  state" in on_a_terminal("query", "model.yaml")


def test_shell_completion(shell):
    complete = "_BNEM_COMPLETE=bash_complete COMP_WORDS='{}' COMP_CWORD={} bnem"
    assert shell(complete.format("bnem im", 1)).stdout == "plain,impute\n"
    assert shell(complete.format("bnem fit --allow stra", 3)).stdout == "plain,stray-row\n"
