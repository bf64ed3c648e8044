"""The flags of MachineOptions."""

import click

from bnem.cli.flags.kinds import together
from bnem.threads import DEFAULT_MEMORY

memory = click.option("--memory", metavar="SIZE", help=f"Memory to work in.  [default: {DEFAULT_MEMORY / 1e9:g}GB]")
jobs_and_memory = together(click.option("--jobs", type=int, metavar="N", help="Threads.  [default: all cores]"), memory)
