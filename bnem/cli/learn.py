"""bnem learn."""

import click

from bnem.cli.fit import write_fitted
from bnem.cli.flags import common, learning, machine, reading
from bnem.cli.flags.kinds import FILE, TEXT
from bnem.cli.session import Session, split_flags
from bnem.options.learn import LearnJob


@click.command("learn")
@common.data
@click.option("--model", type=FILE, metavar="MODEL", help="Take its variables and settings, and keep its edges.")
@click.option("--only", type=TEXT, multiple=True, metavar="A,B", help="Take just these columns. Repeatable.")
@click.option("--exclude", type=TEXT, multiple=True, metavar="A,B", help="Take all columns but these. Repeatable.")
@click.option("--numeric", is_flag=True, help="Take columns of numbers too, as gaussian variables.")
@click.option("--forbid", type=TEXT, multiple=True, metavar="A,B", help="Allow no edge from A to B. Repeatable.")
@click.option(
    "--tier",
    type=TEXT,
    multiple=True,
    metavar="A,B",
    help="Repeatable, earliest first. No edge points into an earlier tier.",
)
@click.option("--max-parents", type=int, metavar="N", help="Give no variable more than N parents.")
@click.option("--bootstrap", type=int, metavar="B", help="Learn again on B resamples, for each edge's confidence.")
@learning.smoothing
@learning.limits
@common.seed
@reading.weight
@reading.survey_weight
@reading.cluster
@reading.values_and_layout
@machine.jobs_and_memory
@common.result_format
@common.warnings_and_output
def command(data: tuple[str, ...], model: str | None, **flags: object) -> None:
    """Find the edges of a network from DATA, and fit it.

    The variables are the columns, as `bnem init` would take them, or those of --model. Rows with blanks count too.

    \b
    Example:
      bnem learn visits.csv --tier Age,Sex --tier Diagnosis --alpha 1 -o fitted.yaml
    """
    from bnem.display.learn import edges_summary
    from bnem.formats.files import require_exportable
    from bnem.tasks.learn import learn

    learning.prefer_typed_prior(flags)
    job, destination = split_flags(LearnJob, flags)
    with Session(destination, job.policy, data) as session:
        start = None
        if model is not None:
            start = session.load(model, replaceable=True)
            require_exportable(start, session.form() or "yaml")
        learned = learn(start, data, job, session.notices)
        write_fitted(session, learned.fitted, *edges_summary(learned))
