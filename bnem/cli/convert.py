"""bnem convert."""

from typing import Any

import click

from bnem.cli import options as shared
from bnem.cli.session import Session

_XDSL_NOTE = "This is GeNIe's order of parents. pyAgrum 3.3 reads it reversed, so give pyAgrum a .bifxml file."


@click.command("convert")
@click.argument("model", type=shared.FILE, metavar="IN")
@shared.raw
@shared.result_format
@shared.common
def command(model: str, **options: Any) -> None:
    """Write a model in the format that the suffix of -o names.

    Both ways: .yaml, .json, .bif, .xmlbif or .bifxml, .net and .xdsl. Out only: .dot and .csv.

    \b
    Example:
      bnem convert fitted.yaml -o fitted.xdsl
    """
    from bnem.files.model_files import FORMATS, model_text

    with Session(options) as session:
        form = session.form()
        if form is None and options["output"] not in (None, "-"):
            raise click.UsageError(f"-o {options['output']} names no format. End it in one of: {', '.join(FORMATS)}.")
        if form != "csv" and shared.typed_on_command_line("raw"):
            raise click.UsageError("--raw applies only to .csv output.")
        chunks, notices = model_text(session.load(model, replaceable=True), form or "yaml", options["raw"])
        session.notices += notices
        session.write(chunks)
        session.finish(*[_XDSL_NOTE] * (form == "xdsl"))
