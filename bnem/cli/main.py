"""The commands. Each opens its input, calls its job in bnem.api, and prints the result.

A job imports NumPy, which `bnem --help` must not wait for. So each command imports its own, when it runs.
"""

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

import click

from bnem import options
from bnem.cli.flags import FILE, TEXT, common_flags, flag_for, from_flags, typed_on_command_line
from bnem.cli.group import Commands, FitCommand, JobCommand
from bnem.cli.log import DIFFERENT
from bnem.errors import NoCases, listing
from bnem.options import MODEL_FORMATS, RESULT_FORMATS, ROW_FORMATS
from bnem.progress import announce
from bnem.version import __version__

if TYPE_CHECKING:
    from bnem.cli.session import Session
    from bnem.learning.whole_fit import Fitted

MODEL = click.Argument(["model"], type=FILE)
DATA = click.Argument(["data"], type=FILE, nargs=-1, required=True)
OPTIONAL_DATA = click.Argument(["data"], type=FILE, nargs=-1)

Paths = Sequence[str]


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="bnem", message="%(prog)s %(version)s")
def cli() -> None:
    """Learn a Bayesian network from data with blank cells, and ask it questions.

    With no model yet, start with `bnem learn data.csv`. `bnem COMMAND --help` gives a command's options.
    """


def command(
    kind: type[options.Job],
    summary: str,
    inputs: Sequence[click.Parameter],
    formats: Collection[str],
    writing: Collection[str] = ("format",),
    cls: type[JobCommand] = JobCommand,
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function, which is called with a Session, the job's options and the `inputs`.

    `formats` are those that the suffix of -o may name, and `writing` is the OutputOptions that the command takes.
    """
    names = [str(parameter.name) for parameter in inputs]

    def make_params() -> list[click.Parameter]:
        declared = {
            **kind.declared(),
            **{keyword: options.OutputOptions.declared()[keyword] for keyword in (*writing, "force")},
        }
        declared |= {keyword: declared.pop(keyword) for keyword in options.Policy.declared()}  # to list them last
        flags = [flag_for(keyword, option) for keyword, option in declared.items() if keyword not in names]
        return [*inputs, *flags, *common_flags()]

    def add(function: Callable[..., None]) -> click.Command:
        def run(**params: object) -> None:
            # First, while the stack is shallow. From deep within bnem's imports, NumPy's crosses the end of one of
            # Python's blocks of frames a thousand times, and each time a block is mapped and unmapped.
            import numpy  # noqa: F401

            from bnem.cli.session import Session

            job = from_flags(kind)
            with Session(job.policy, formats) as session:
                function(session, job, *(params[name] for name in names))

        made = cls(function.__name__, make_params, callback=run, help=function.__doc__, short_help=summary)
        cli.add_command(made)
        return made

    return add


@command(options.InitJob, "Draft a model from the columns of the data.", [DATA], ["yaml"], writing=())
def init(session: "Session", job: options.InitJob, data: Paths) -> None:
    """Write a model file to edit, from the columns of DATA.

    \b
    Example:
      bnem init visits.csv --target Diagnosis -o net.yaml
    """
    from bnem.api.init import run_init
    from bnem.api.replacing import signed

    draft = run_init(data, job)
    session.notices += draft.notices
    session.write(signed([draft.text], "yaml"))
    left_out = f" Left out: {listing(draft.left_out, 40)}." if draft.left_out else ""
    session.finish(f"Variables: {draft.variables}.{left_out}")


@command(options.CheckJob, "List the problems in a model and its data.", [MODEL, OPTIONAL_DATA], RESULT_FORMATS)
def check(session: "Session", job: options.CheckJob, path: str, data: Paths) -> None:
    """List the problems in MODEL and DATA.

    If there are none, say what is missing where, and the engine, time and memory that a fit would take.

    \b
    Example:
      bnem check net.yaml visits.csv
    """
    from bnem.api.check import run_check
    from bnem.display.inspection import check_text

    findings, notices = run_check(session.load(path), data, job)
    session.notices += notices
    session.write_result(findings, lambda screen: check_text(findings, screen), always_text=True)
    session.finish()


@command(options.FitJob, "Learn a model's numbers.", [MODEL, DATA], MODEL_FORMATS, cls=FitCommand)
def fit(session: "Session", job: options.FitJob, path: str, data: Paths) -> None:
    """Learn the numbers of MODEL from DATA.

    DATA is files or folders of CSV, Parquet and the like, or - for standard input. Blank cells are summed out exactly.

    \b
    Example:
      bnem fit net.yaml visits.csv --alpha 1 -o fitted.yaml
    """
    from bnem.api.fit import may_be_empty, run_fit

    model = session.load_to_refit(path)
    try:
        _write_fitted(session, run_fit(model, data, job, session.notices))
    except NoCases:
        if not may_be_empty(job):
            raise
        session.keep_model(model)


_START = click.Option(
    ["--model"], type=FILE, metavar="MODEL", help="Take its variables and settings, and keep its edges."
)


@command(options.LearnJob, "Find the edges too.", [DATA, _START], MODEL_FORMATS)
def learn(session: "Session", job: options.LearnJob, data: Paths, path: str | None) -> None:
    """Find the edges of a network from DATA, and fit it.

    The variables are the columns, as `bnem init` would take them, or those of --model. Rows with blanks count too.

    \b
    Examples:
      bnem learn visits.csv --tier Age,Sex --tier Diagnosis -o fitted.yaml
      bnem learn visits.csv --target Diagnosis -o predictor.yaml
    """
    from bnem.api.learn import run_learn
    from bnem.display.summaries import edges_summary

    if path is None:
        session.require_no_loss(session.destination.losses(None))
    learned = run_learn(None if path is None else session.load_to_refit(path), data, job, session.notices)
    _write_fitted(session, learned.fitted, *edges_summary(learned))


def _write_fitted(session: "Session", fitted: "Fitted", *summary: str) -> None:
    """End a command that has fitted a model: write it, sum up, and exit 3 if it did not converge."""
    from bnem.display.summaries import fit_summary, fitted_text, sweep_text
    from bnem.display.terminal import Screen

    announce("writing")
    output = session.output
    form = session.form()
    screen = session.screen()
    lines = [*summary, *fit_summary(fitted)]
    session.notices = list(fitted.notices)
    if output is None and form is None and screen.width:
        session.write(fitted_text(fitted, screen))
        outlook = "Pass -o FILE, and `bnem fit` can go on from it."
    else:
        session.write_model(fitted.model, form or "yaml")
        lines += "".join(sweep_text(fitted, Screen())).splitlines()
        outlook = "The model was written, and `bnem fit` can go on from it."
    session.finish(*lines)
    if fitted.shortfall:
        session.unconverged(f"{fitted.shortfall} {outlook}")


@command(
    options.ShowJob,
    "Print the numbers.",
    [MODEL, click.Argument(["variables"], type=TEXT, nargs=-1, metavar="[VAR]...")],
    (),
    writing=(),
)
def show(session: "Session", job: options.ShowJob, path: str, variables: Sequence[str]) -> None:
    """Print the tables of MODEL, or those of some variables.

    \b
    Example:
      bnem show fitted.yaml Smoker Cough
    """
    from bnem.display.summaries import model_text

    session.write(model_text(session.load(path), variables, session.screen()))
    session.finish()


@command(options.ReportJob, "Write one offline HTML page.", [MODEL, OPTIONAL_DATA], ["html"], writing=())
def report(session: "Session", job: options.ReportJob, path: str, data: Paths) -> None:
    """Write one offline HTML page about MODEL.

    With DATA, the page also says what does not fit, and what is missing. --vary adds the picture of `sensitivity`.

    \b
    Example:
      bnem report fitted.yaml visits.csv -o report.html
    """
    from bnem.api.report import run_report
    from bnem.display.report import report_page

    model = session.load(path)
    contents = run_report(model, data, from_flags(options.ReportJob, model.variables))
    session.notices += contents.notices
    session.write([report_page(contents)])
    session.finish()


@command(options.DiagnoseJob, "Look for missing edges, and for drift.", [MODEL, DATA], RESULT_FORMATS)
def diagnose(session: "Session", job: options.DiagnoseJob, path: str, data: Paths) -> None:
    """Test whether DATA could have come from MODEL.

    It looks for missing edges, curves, tables that do not match, columns that have gone blank, and what predicts the
    blanks.

    \b
    Example:
      bnem diagnose fitted.yaml batch.csv --fail-below 0.001
    """
    from bnem.api.diagnose import fails, run_diagnose
    from bnem.display.diagnose import diagnosis_text
    from bnem.display.summaries import reading_summary

    try:
        diagnosed = run_diagnose(session.load(path), data, job)
    except NoCases:
        if "no-cases" not in job.policy.allow:
            raise
        session.write_result({"cases": 0})
        session.finish("There are no cases, so there is nothing to test.")
        return
    found = diagnosed.diagnosis
    session.notices += diagnosed.notices
    session.write_result(found, lambda screen: diagnosis_text(found, job.fail_below, screen))
    session.finish(reading_summary(diagnosed.tally))
    if fails(found, job.fail_below):
        click.get_current_context().exit(DIFFERENT)


@command(
    options.ScoreJob,
    "Measure how well it predicts.",
    [MODEL, DATA],
    [*RESULT_FORMATS, *ROW_FORMATS],
    writing=("raw", "format"),
)
def score(session: "Session", job: options.ScoreJob, path: str, data: Paths) -> None:
    """Give the log-likelihood of DATA under MODEL, and how well it predicts.

    \b
    Examples:
      bnem score fitted.yaml new.csv --per-row -o scored.csv
      bnem score fitted.yaml data.csv --target Admitted --folds 10
    """
    from bnem.api.score import run_score, run_score_per_row
    from bnem.display.score import IN_SAMPLE, score_summary, score_text
    from bnem.display.summaries import reading_summary

    if typed_on_command_line("format" if job.per_row else "raw"):
        raise click.UsageError("--per-row writes CSV, so --format does not go with it, and --raw goes only with it.")
    model = session.load(path)
    if job.per_row:
        scorer = run_score_per_row(model, data, job, session)
        session.write_rows(scorer.rows(), scorer.reader)
        session.finish(reading_summary(scorer.reader.tally), score_summary(scorer.totals.result()))
    else:
        result, tally, notices = run_score(model, data, job)
        session.notices += notices
        session.write_result(result, lambda screen: score_text(result, screen))
        as_text = session.form() is None and session.screen().width
        caveat = [IN_SAMPLE] if "in_sample" in result and not as_text else []  # the text starts with it
        session.finish(*caveat, reading_summary(tally))


@command(
    options.SensitivityJob,
    "See how an answer moves if blanks are not random.",
    [MODEL, DATA],
    [*RESULT_FORMATS, "html"],
)
def sensitivity(session: "Session", job: options.SensitivityJob, path: str, data: Paths) -> None:
    """Show how an answer moves if blanks are not random.

    MODEL is fitted to DATA seven times, from "no blank hides the state in --vary" to "every blank does". Options that
    are left out are those that MODEL was fitted with. -o FILE.html writes the report, with a plot.

    \b
    Example:
      bnem sensitivity net.yaml visits.csv --vary Smoker=yes --target Cough
    """
    from bnem.api.sensitivity import run_sensitivity
    from bnem.display.sensitivity import sensitivity_text

    as_page = session.form() == "html"
    model = session.load(path)
    found = run_sensitivity(model, data, from_flags(options.SensitivityJob, model.variables))
    session.notices += found.notices
    if as_page:
        from bnem.display.report import sensitivity_page

        session.write([sensitivity_page(found)])
    else:
        session.write_result(found.document(infinity="Infinity"), lambda screen: sensitivity_text(found, screen))
    session.finish()
    if found.shortfall:
        session.unconverged(found.shortfall)


@command(
    options.DiffJob,
    "List what moved between two models.",
    [click.Argument(["old"], type=FILE), click.Argument(["new"], type=FILE)],
    RESULT_FORMATS,
)
def diff(session: "Session", job: options.DiffJob, old: str, new: str) -> None:
    """List the rows that moved most between two models.

    Distances are total variation. Changed states or parents always exit 4.

    \b
    Example:
      bnem diff yesterday.yaml today.yaml --threshold 0.1 --min-n 30
    """
    from bnem.api.diff import is_alarming, run_diff
    from bnem.display.inspection import diff_text

    comparison = run_diff(session.load(old), session.load(new), job)
    session.write_result(comparison, lambda screen: diff_text(comparison, screen), always_text=True)
    session.finish()
    if is_alarming(comparison, job):
        click.get_current_context().exit(DIFFERENT)


@command(
    options.QueryJob, "Ask how likely something is, or what if we acted.", [MODEL], [*RESULT_FORMATS, *ROW_FORMATS]
)
def query(session: "Session", job: options.QueryJob, path: str) -> None:
    """Give the posterior of some variables, given others.

    \b
    Examples:
      bnem query fitted.yaml --given Cough=yes --target Smoker
      bnem query fitted.yaml --given Cough=yes --likelihood Fever=high:4 --target Flu --explain
      bnem query fitted.yaml --do Smoker=yes --versus Smoker=no --target Cough
      bnem query fitted.yaml --target Cough --by Age,Smoker -o cough.csv
    """
    from bnem.api.query import run_query
    from bnem.display.query import query_text
    from bnem.questions.answer import answer_of, rows_of

    model = session.load(path)
    findings = run_query(model, from_flags(options.QueryJob, model.variables))
    session.notices += findings.notices
    form = session.form()
    if form in ROW_FORMATS or (form is None and job.by and not session.screen().width):
        session.write_rows(rows_of(findings))
    else:
        session.write_result(answer_of(findings), lambda screen: query_text(findings, screen))
    session.finish()


_MODEL_AND_DATA = click.Argument(["data"], type=FILE, nargs=-1, required=True, metavar="[MODEL] DATA...")


@command(options.ImputeJob, "Fill in the blanks.", [_MODEL_AND_DATA], ROW_FORMATS, writing=["raw"])
def impute(session: "Session", job: options.ImputeJob, paths: Paths) -> None:
    """Write DATA as CSV with its blanks filled in.

    With no MODEL they are filled from the table itself, and the summary gives each column's error. With one, blanks
    get the jointly most probable states, and numbers their mean.

    \b
    Examples:
      bnem impute visits.csv -o filled.csv
      bnem impute fitted.yaml visits.csv -o filled.csv
    """
    from bnem.api.impute import run_impute
    from bnem.data.streams import is_data_file
    from bnem.display.filling import filling_summary

    has_model = len(paths) > 1 and not is_data_file(paths[0])
    filler = run_impute(session.load(paths[0]) if has_model else None, paths[has_model:], job, session)
    session.write_rows(filler.rows(), filler)
    session.finish(*filling_summary(filler))


@command(options.SampleJob, "Simulate rows.", [MODEL], ROW_FORMATS, writing=["raw"])
def sample(session: "Session", job: options.SampleJob, path: str) -> None:
    """Draw CSV rows from MODEL.

    \b
    Example:
      bnem sample fitted.yaml -n 1000 --blank 0.2 -o simulated.csv
    """
    from bnem.api.sample import run_sample

    model = session.load(path)
    session.write_rows(run_sample(model, from_flags(options.SampleJob, model.variables)))
    session.finish()


_XDSL_NOTE = "This is GeNIe's order of parents. pyAgrum 3.3 reads it reversed, so give pyAgrum a .bifxml file."


@command(
    options.ConvertJob,
    "Write it in another tool's format.",
    [click.Argument(["model"], type=FILE, metavar="IN")],
    MODEL_FORMATS,
)
def convert(session: "Session", job: options.ConvertJob, path: str) -> None:
    """Write a model in the format that the suffix of -o names.

    Both ways: .yaml, .json, .bif, .xmlbif or .bifxml, .net, .oobn, .xdsl and .dne. Out only: .dot and .csv.

    \b
    Example:
      bnem convert fitted.yaml -o fitted.xdsl
    """
    from bnem.formats.files import FORMATS

    form = session.form()
    if form is None and session.output not in (None, "-"):
        raise click.UsageError(f"-o {session.output} names no format. End it in one of: {', '.join(FORMATS)}.")
    if form != "csv" and typed_on_command_line("raw"):
        raise click.UsageError("--raw applies only to .csv output.")
    session.write_model(session.load(path), form or "yaml")
    summary = [_XDSL_NOTE] if form == "xdsl" else []
    session.finish(*summary)
