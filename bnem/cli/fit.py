"""bnem fit."""

from typing import TYPE_CHECKING

import click

from bnem.cli.flags import common, learning, machine, planning, reading
from bnem.cli.flags.kinds import typed_on_command_line
from bnem.cli.help import Topic, write_topics
from bnem.cli.log import say
from bnem.cli.messages import DOUBTFUL
from bnem.cli.session import Session, split_flags
from bnem.options.fit import FitJob
from bnem.progress import announce

if TYPE_CHECKING:
    from bnem.tasks.fit import Fitted

_TOPICS = (
    Topic(
        "Smooth, or use what you know",
        ("--alpha", "--ess", "--prior-weight", "--fixed"),
        "bnem fit expert.xdsl data.csv --prior-weight 50 -o tuned.xdsl",
    ),
    Topic(
        "Find latent classes",
        ("--latent", "--states", "--restarts", "--seed"),
        "bnem fit net.yaml data.csv --states Class=1..8",
    ),
    Topic(
        "Get intervals",
        ("--bootstrap", "--keep-replicates", "--survey-weight", "--cluster"),
        "bnem fit net.yaml data.csv --bootstrap 200 --cluster Household",
    ),
    Topic("Add a batch", ("--update", "--fade"), "bnem fit model.yaml today.csv --update -o model.yaml"),
    Topic(
        "Read the data",
        (
            *("--weight", "--missing", "--no-default-missing", "--unknown"),
            *("--delimiter", "--decimal", "--sheet", "--columns", "--encoding", "--pad-short-rows"),
        ),
        "bnem fit net.yaml survey.xlsx --sheet Answers --missing -99",
    ),
    Topic(
        "Control the work",
        ("--tol", "--max-iter", "--time-limit", "--jobs", "--memory", "--scheduler", "--engine", "--plain", "--method"),
        "bnem fit net.yaml data.parquet --jobs 4 --memory 8GB",
    ),
    Topic(
        "Write the result, or run unattended",
        ("--output", "--format", "--quiet", "--strict", "--allow", "--log-format", "--config", "--help"),
        "bnem fit net.yaml data.csv -q --strict -o fitted.json",
    ),
)


class _FitCommand(click.Command):
    """A command whose many flags are listed by job."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [flag for flag in self.get_params(ctx) if isinstance(flag, click.Option)]
        write_topics(
            formatter, _TOPICS, {max(flag.opts, key=len): row for flag in flags if (row := flag.get_help_record(ctx))}
        )


@click.command("fit", cls=_FitCommand)
@common.model
@common.data
@learning.smoothing
@learning.prior_weight
@planning.engine_and_overrides
@learning.method
@learning.limits
@common.seed
@click.option("--update", is_flag=True, help="Add DATA, a new batch, to the counts in MODEL.")
@click.option(
    "--fade", type=float, metavar="F", help="With --update, first multiply the old counts by F.  [default: 1]"
)
@click.option("--bootstrap", type=int, metavar="B", help="Add 95% intervals from B replicates. 200 is enough.")
@click.option("--keep-replicates", is_flag=True, help="Store the replicates, so that queries get intervals too.")
@reading.weight
@reading.survey_weight
@reading.cluster
@reading.values_and_layout
@machine.jobs_and_memory
@click.option("--scheduler", metavar="ADDRESS", help="Run the E-step on a Dask cluster.")
@common.result_format
@common.warnings_and_output
def command(model: str, data: tuple[str, ...], **flags: object) -> None:
    """Learn the numbers of MODEL from DATA.

    DATA is files or folders of CSV, Parquet and the like, or - for standard input. Blank cells are summed out exactly.

    \b
    Example:
      bnem fit net.yaml visits.csv --alpha 1 -o fitted.yaml
    """
    from bnem.formats.files import require_exportable
    from bnem.tasks.fit import fit

    learning.prefer_typed_prior(flags)
    job, destination = split_flags(FitJob, flags)
    if job.scheduler and typed_on_command_line("jobs"):
        raise click.UsageError("--jobs does not apply with --scheduler. Set the threads with `dask worker --nthreads`.")
    with Session(destination, job.policy, data) as session:
        if job.learning.update:
            session.take_turn()
        start = session.load(model, replaceable=True)
        require_exportable(start, session.form() or "yaml")
        write_fitted(session, fit(start, data, job, session.notices))


def write_fitted(session: Session, fitted: "Fitted", *summary: str) -> None:
    """End a command that has fitted a model: write it, sum up, and exit 3 if it did not converge."""
    from bnem.display.fit import fit_summary, fitted_text, sweep_text
    from bnem.display.terminal import Screen
    from bnem.formats.files import model_text
    from bnem.learning.batches import history_lost, was_updated

    announce("writing")
    output = session.destination.output
    form = session.form()
    screen = session.screen()
    lines = [*summary, *fit_summary(fitted)]
    session.notices = list(fitted.notices)
    if output is None and form is None and screen.width:
        session.write(fitted_text(fitted, screen))
        outlook = "Pass -o FILE, and `bnem fit` can go on from it."
    else:
        chunks, losses = model_text(fitted.model, form or "yaml")
        session.notices += losses
        if not was_updated(fitted.model):
            session.notices += history_lost(output)
        session.write(chunks)
        lines += "".join(sweep_text(fitted, Screen())).splitlines()
        outlook = "The model was written, and `bnem fit` can go on from it."
    session.finish(*lines)
    if fitted.shortfall:
        say(f"{fitted.shortfall} {outlook}", "warning", "not-converged")
        click.get_current_context().exit(DOUBTFUL)
