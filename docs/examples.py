"""Runs the examples in a page of the manual, and compares what they print with what the page shows.

An example is a `bash` block. A `text` block straight after it shows what a terminal 100 columns wide would, standard
error included. There, a line of `...` stands for any lines.
"""

import difflib
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from bnem.cli.main import cli

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CUT = "..."

EXAMPLE = re.compile(r"^```bash\n(?P<script>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?", re.MULTILINE | re.DOTALL)
_HERE_DOCUMENT = re.compile(r"<<-?\s*'?(\w+)")
_NEEDS_A_SHELL = re.compile(r"[<>&;$*`#]|\|\|")
_FRACTION = re.compile(r"(\d[\d,]*\.\d+)")
_VARIES = re.compile(r"\d+ iterations?|[\d.]+ seconds|\d+ MB|\d+/10$")  # by processor; the last counts starts


def link_samples() -> None:
    """Make the current folder look like a clone."""
    for name in ("sample_data", "configs"):
        os.symlink(ROOT / name, name)


def printed_by(script: str) -> str:
    """Run a script in the current folder. A command that fails is an error."""
    return "".join(_run(command) for command in _commands(script))


def _commands(script: str) -> Iterator[str]:
    lines = iter(script.replace("\\\n", " ").splitlines(keepends=True))
    for line in lines:
        command = line
        while command.rstrip().endswith(("&&", "|")):
            command += next(lines)
        if here := _HERE_DOCUMENT.search(command):
            while not command.endswith(f"\n{here[1]}\n"):
                command += next(lines)
        if command.strip() and not command.startswith("#"):
            yield command


def _run(command: str) -> str:
    """What a command prints. bnem runs in this process where it can, which saves a second each time."""
    first, pipe, rest = command.partition(" | ")
    if not first.startswith("bnem ") or _NEEDS_A_SHELL.search(first):
        return _in_bash(command)
    with (
        mock.patch("bnem.cli.session.is_terminal", return_value=not pipe),
        mock.patch("bnem.cli.session.understands_escapes", return_value=False),
    ):
        result = CliRunner(env={"COLUMNS": "100"}).invoke(cli, shlex.split(first)[1:], prog_name="bnem")
    if result.exit_code != 0:
        raise RuntimeError(f"{command}exited {result.exit_code}: {result.stderr}")
    if pipe:
        return result.stderr + _in_bash(rest, result.stdout)
    return result.output


def _in_bash(command: str, given: str = "") -> str:
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", command],
        input=given,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=280,
    )
    if result.returncode != 0:
        raise RuntimeError(f"{command}exited {result.returncode}: {result.stdout}")
    return result.stdout


def agrees(shown: str, printed: str) -> bool:
    return _lines_agree(shown.splitlines(), printed.splitlines())


def _lines_agree(shown: list[str], printed: list[str]) -> bool:
    if not shown:
        return not printed
    if shown[0].strip() == CUT:
        return any(_lines_agree(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    return bool(printed) and _line_agrees(shown[0], printed[0]) and _lines_agree(shown[1:], printed[1:])


def _line_agrees(shown: str, printed: str) -> bool:
    """Whether two lines are the same, but for spacing and for rounding in the last place of a fraction."""
    ours, theirs = (_FRACTION.split(_VARIES.sub("", " ".join(line.split()))) for line in (shown, printed))
    words_agree = ours[::2] == theirs[::2]
    return words_agree and all(map(_fractions_agree, ours[1::2], theirs[1::2]))


def _fractions_agree(shown: str, printed: str) -> bool:
    places = max(len(text.partition(".")[2]) for text in (shown, printed))
    gap = abs(float(shown.replace(",", "")) - float(printed.replace(",", "")))
    return round(gap * 10**places) <= 1


def renewed(shown: str, printed: str) -> str:
    """What a page should show. If it cuts lines, each part that it keeps becomes the likest run of printed lines."""
    if agrees(shown, printed):
        return shown
    parts = re.split(rf"^( *{re.escape(CUT)}\n)", shown, flags=re.MULTILINE)
    if len(parts) == 1:
        return printed
    lines = printed.splitlines(keepends=True)
    parts[::2] = [_likest_run(part, lines) for part in parts[::2]]
    return "".join(parts) if agrees("".join(parts), printed) else printed


def _likest_run(part: str, lines: list[str]) -> str:
    length = part.count("\n")
    runs = ["".join(lines[start : start + length]) for start in range(len(lines))]
    return max(runs, key=lambda run: difflib.SequenceMatcher(None, part, run).ratio(), default="")


def with_current_output(page: str) -> str:
    """The text of a page, after running its examples in order in the current folder."""

    def rerun(example: re.Match[str]) -> str:
        printed = printed_by(example["script"])
        if example["shown"] is None:
            return example[0]
        return f"```bash\n{example['script']}```\n\n```text\n{renewed(example['shown'], printed)}```\n"

    return EXAMPLE.sub(rerun, page)
