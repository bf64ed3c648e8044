"""Rewrites what the manual shows of bnem's output: `python -m docs.refresh [PAGE...]`, or `make docs` for all."""

import contextlib
import copy
import os
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path

import click

from bnem.cli.main import cli
from docs.examples import PAGES, link_samples, with_current_output

_COMPLETION = r"""## Shell completion

| Shell | Line for its start-up file |
|---|---|
| bash | `eval "$(_BNEM_COMPLETE=bash_source bnem)"` |
| zsh | `eval "$(_BNEM_COMPLETE=zsh_source bnem)"` |
| fish | `_BNEM_COMPLETE=fish_source bnem \| source` |
"""


def reference() -> str:
    """The text of commands.md. A flag that is the same as one of `fit` is described only there."""
    root = click.Context(cli, info_name="bnem", terminal_width=100, **cli.context_settings)
    of_fit = [flag.get_help_record(root) for flag in cli.commands["fit"].params]
    parts = ["# Commands", "`bnem --help` lists the commands by job. `make docs` writes this page from their `--help`."]
    for name in cli.list_commands(root):
        command = copy.copy(cli.commands[name])
        shared = []
        if name != "fit":
            flags = [flag for flag in command.params if isinstance(flag, click.Option)]
            shared = [flag for flag in flags if flag.get_help_record(root) in of_fit]
            command.params = [flag for flag in command.params if flag not in shared]
            command.add_help_option = False
        parts += [f"## {name}", f"```text\n{click.Context(command, root, name).get_help()}\n```"]
        if shared:
            names = ", ".join(f"`{flag.opts[-1]}`" for flag in shared)
            parts.append(textwrap.fill(f"Also, as in [`fit`](#fit): {names}.", 120, break_on_hyphens=False))
    return "\n\n".join([*parts, _COMPLETION])


def refresh(page: Path) -> None:
    """Rewrite a page if what it shows is out of date."""
    old = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        link_samples()
        new = reference() if page.name == "commands.md" else with_current_output(old)
    if new != old:
        page.write_text(new, "utf-8")
        print(f"Rewrote {page.name}")


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    warnings.simplefilter("ignore")  # those of libraries, which the command does not print either
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
