"""Writes commands.md from the commands' own help."""

from pathlib import Path

import click

from bnem.cli.main import cli


def reference() -> str:
    root = click.Context(cli, info_name="bnem", terminal_width=100, **cli.context_settings)
    parts = ["# Commands", "`make docs` writes this page from `--help`. [Results](results.md) describes the output."]
    parts.append(f"```text\n{root.get_help()}\n```")
    for name, command in cli.commands.items():
        parts += [f"## {name}", f"```text\n{click.Context(command, root, name).get_help()}\n```"]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference(), "utf-8")
