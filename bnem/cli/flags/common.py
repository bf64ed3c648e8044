"""MODEL and DATA, and the flags about warnings and output."""

import click

from bnem.cli.config import load_config
from bnem.cli.flags.kinds import FILE, TEXT, together
from bnem.cli.log import LOG_FORMATS
from bnem.errors import WARNING_CODES
from bnem.options.output import RESULT_FORMATS


def _complete_codes(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [code for code in WARNING_CODES if code.startswith(start)]


model = click.argument("model", type=FILE)
data = click.argument("data", type=FILE, nargs=-1, required=True)
optional_data = click.argument("data", type=FILE, nargs=-1)

seed = click.option("--seed", type=int, default=0, metavar="N", show_default=True, help="Seed for random numbers.")
raw = click.option("--raw", is_flag=True, help="Put no apostrophe before CSV cells that a spreadsheet would run.")
result_format = click.option(
    "--format", type=click.Choice(RESULT_FORMATS), help="By default, what the suffix of -o names."
)

output = together(
    click.option(
        "-o", "--output", type=FILE, metavar="FILE", help="Replace FILE atomically.  [default: standard output]"
    ),
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    click.option(
        "--log-format",
        type=click.Choice(LOG_FORMATS),
        expose_value=False,  # it takes effect before the flags are parsed, so that it covers their errors
        help="With json, each warning and error is a line of JSON.",
    ),
    click.option(
        "--config",
        type=FILE,
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=load_config,
        help="YAML file of options. Flags beat it.",
    ),
)

warnings_and_output = together(
    click.option(
        "--allow",
        type=TEXT,
        multiple=True,
        metavar="CODE",
        shell_complete=_complete_codes,
        help="Silence a warning. Repeatable.",
    ),
    click.option("--strict", is_flag=True, help="On any other warning, write nothing and exit 3."),
    output,
)
