"""bnem query."""

from collections.abc import Container
from dataclasses import replace

import click

from bnem.cli.flags import common, machine
from bnem.cli.flags.kinds import TEXT
from bnem.cli.session import Session, split_flags
from bnem.options.output import ROW_FORMATS
from bnem.options.query import QueryJob


@click.command("query")
@common.model
@click.option("--given", type=TEXT, multiple=True, metavar="VAR=VALUE", help="Evidence. Repeatable.")
@click.option(
    "--do", type=TEXT, multiple=True, metavar="VAR=VALUE", help="Set VAR, and cut the edges into it. Repeatable."
)
@click.option(
    "--versus", type=TEXT, multiple=True, metavar="VAR=VALUE", help="Compare with this value in --given or --do."
)
@click.option(
    "--target", type=TEXT, multiple=True, metavar="A,B", help="Repeatable.  [default: all that are not given]"
)
@click.option("--by", type=TEXT, multiple=True, metavar="A,B", help="Answer once for each combination of states.")
@click.option("--joint", is_flag=True, help="Give the targets' joint table.")
@click.option("--most-probable", is_flag=True, help="Add the likeliest joint state of all that is not given.")
@click.option("--rank", is_flag=True, help="Add how much each other variable would tell about the target.")
@machine.memory
@common.result_format
@common.warnings_and_output
def command(model: str, given: tuple[str, ...], do: tuple[str, ...], versus: tuple[str, ...], **flags: object) -> None:
    """Give the posterior of some variables, given others.

    \b
    Examples:
      bnem query fitted.yaml --given Cough=yes --target Smoker
      bnem query fitted.yaml --do Smoker=yes --versus Smoker=no --target Cough
      bnem query fitted.yaml --target Cough --by Age,Smoker -o cough.csv
    """
    from bnem.display.query import query_text
    from bnem.questions.answer import answer_of
    from bnem.questions.rows import rows_of
    from bnem.tasks.query import findings_of

    job, destination = split_flags(QueryJob, flags)
    with Session(destination, job.policy) as session:
        subject = session.load(model)
        job = replace(
            job,
            given=assignments("--given", given, subject.variables),
            do=assignments("--do", do, subject.variables),
            versus=assignments("--versus", versus, subject.variables),
        )
        findings = findings_of(subject, job)
        session.notices += findings.notices
        form = session.form()
        if form in ROW_FORMATS or (form is None and job.by and not session.screen().width):
            session.write_rows(rows_of(findings), raw=False)
        else:
            session.write_result(answer_of(findings), lambda screen: query_text(findings, screen))
        session.finish()


def assignments(flag: str, texts: tuple[str, ...], names: Container[str]) -> dict[str, str]:
    """The values of a flag such as --given, by variable."""
    given: dict[str, str] = {}
    for text in texts:
        name, value = split_assignment(flag, text, names)
        if name in given and given[name] != value:
            either = "" if flag == "--do" else f", or write {name}='{given[name]}|{value}'"
            raise click.UsageError(f"{flag} has two values for {name}. Keep one{either}.")
        given[name] = value
    return given


def split_assignment(flag: str, text: str, names: Container[str]) -> tuple[str, str]:
    """VAR=VALUE as its two sides. Either may hold an equals sign, so the split goes where it leaves a name."""
    if "=" not in text:
        raise click.UsageError(f"{flag} {text} has no value. Write VAR=VALUE.")
    for at, letter in enumerate(text):
        if letter == "=" and text[:at] in names:
            return text[:at], text[at + 1 :]
    name, _, value = text.partition("=")
    return name.strip(), value
