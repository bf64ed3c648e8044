"""bnem convert."""

import click

from bnem.cli.flags import common
from bnem.cli.flags.kinds import FILE, typed_on_command_line
from bnem.cli.session import Session, split_flags
from bnem.options.convert import ConvertJob

_XDSL_NOTE = "This is GeNIe's order of parents. pyAgrum 3.3 reads it reversed, so give pyAgrum a .bifxml file."


@click.command("convert")
@click.argument("model", type=FILE, metavar="IN")
@common.raw
@common.result_format
@common.warnings_and_output
def command(model: str, **flags: object) -> None:
    """Write a model in the format that the suffix of -o names.

    Both ways: .yaml, .json, .bif, .xmlbif or .bifxml, .net, .oobn, .xdsl and .dne. Out only: .dot and .csv.

    \b
    Example:
      bnem convert fitted.yaml -o fitted.xdsl
    """
    from bnem.formats.files import FORMATS
    from bnem.tasks.convert import convert

    job, destination = split_flags(ConvertJob, flags)
    with Session(destination, job.policy) as session:
        form = session.form()
        if form is None and destination.output not in (None, "-"):
            raise click.UsageError(f"-o {destination.output} names no format. End it in one of: {', '.join(FORMATS)}.")
        if form != "csv" and typed_on_command_line("raw"):
            raise click.UsageError("--raw applies only to .csv output.")
        chunks, notices = convert(session.load(model, replaceable=True), form or "yaml", job)
        session.notices += notices
        session.write(chunks)
        summary = [_XDSL_NOTE] if form == "xdsl" else []
        session.finish(*summary)
