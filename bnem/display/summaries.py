"""What was read and what was learned, as text: the summaries of a job, and the tables of a model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from bnem.data.checks import Tally
from bnem.display.figures import percent, probability
from bnem.display.terminal import Screen
from bnem.errors import counted, listing, quoted
from bnem.model.base import Model
from bnem.model.record import RecordedEdge, SweepRow, recorded_target

if TYPE_CHECKING:  # `show` prints tables too, and need not load the learners
    from bnem.learning.whole_fit import Fitted, Learned

_PARTIAL_CHECKS = {
    "local": "Identifiability was checked around each hidden variable in turn: the model is too large for more.",
    "counts": "Identifiability was checked only by counting parameters.",
    "none": "Identifiability was not checked.",
}
_SWEEP_HEADINGS = ("states", "log-likelihood", "parameters", "AIC", "BIC", "entropy", "smallest", "at best")
_MOST_EDGES_SHOWN = 12


def token_counts(tokens: Mapping[str, int]) -> str:
    """The tokens that were read as missing, each with how often."""
    return ", ".join(f"{token} ({count:,})" for token, count in sorted(tokens.items()) if count)


def reading_summary(tally: Tally, detail: str = "") -> str:
    """The rows that were read, and the tokens that were taken for blanks. `detail` ends the sentence on the rows."""
    text = f"Read {counted(tally.rows, 'row')}"
    if empty := tally.rows - tally.observed_rows:
        text += f", {empty:,} of them empty"
    text += f"{detail}."
    if tokens := token_counts(tally.tokens):
        text += f" Missing tokens: {tokens}."
    return text


def fit_summary(fitted: "Fitted") -> list[str]:
    """The lines that sum up a fit: what was read, how it ended, and its figures."""
    record = fitted.record
    observable = sum(not variable.latent for variable in fitted.model.declared)
    missing = record["missing_cells"] / (record.get("steps", record["cases"]) * observable)
    cases = counted(round(record["cases"], 1), "sequence" if "steps" in record else "case")
    if fitted.model.sequence is not None and fitted.model.sequence.every is not None:
        cases += f" in steps of {fitted.model.sequence.every}"

    how = [record["method"], f"engine {record['engine']}"]
    if len(record["restarts"]) > 1:
        how.append(f"best of {len(record['restarts'])} starts")
    if record["options"].get("alpha_auto"):
        how.append(f"alpha {record['options']['alpha']} by cross-validation")
    ending = "Stopped" if fitted.shortfall else "Converged"

    lines = [
        reading_summary(fitted.tally, f": {cases}, {percent(missing)} of cells missing"),
        f"{ending} after {counted(record['iterations'], 'iteration')} ({', '.join(how)}).",
        f"Log-likelihood {record['log_likelihood']:,.3f}, {counted(record['parameters'], 'parameter')}, "
        f"BIC {record['bic']:,.1f}.",
    ]
    for name, states in fitted.tally.added_states.items():
        lines.append(f"Added to the states of {name}: {listing(map(quoted, states))}.")
    if "identifiability" in record["options"]:
        lines.append(_PARTIAL_CHECKS[record["options"]["identifiability"]])
    if fitted.lost_replicates:
        lines.append(
            "The model's replicates were dropped, since they belong to its old numbers. "
            "To keep new ones, fit all the data with --bootstrap B --keep-replicates."
        )
    return lines


def edges_summary(learned: "Learned") -> list[str]:
    """The lines that sum up a search: the strongest edges, and what was left out."""
    edges = learned.fitted.record["edges"]
    if target := recorded_target(learned.fitted.record):
        model = learned.fitted.model
        others = counted(len(model.variables) - len(model.latent) - 1, "other variable")
        lines = [f"Made the network to predict {target} from {others}. To test it, run `bnem score --target --folds`."]
    else:
        lines = [_finding(learned), *_edge_lines(edges[:_MOST_EDGES_SHOWN])]
        if len(edges) > _MOST_EDGES_SHOWN:
            lines.append(f"  ... and {len(edges) - _MOST_EDGES_SHOWN:,} more, under `fit.edges` in the model.")
    if learned.left_out:
        lines.append(f"Columns left out: {listing(learned.left_out, 40)}. `bnem init` says why, and --only takes them.")
    if learned.unsearched:
        lines.append(
            f"No parents were sought for {listing(learned.unsearched, 5)}: "
            "only a table, logistic or gaussian, with no numbers to keep, can gain them."
        )
    if learned.searched < learned.fitted.record["cases"] - 1:
        sample = f"a sample of about {learned.searched:,.0f} cases"
        lines.append(
            f"It was learned from {sample}."
            if target
            else f"The search used {sample}, and the fit all. To search more, raise --memory."
        )
    return lines


def _finding(learned: "Learned") -> str:
    edges = learned.fitted.record["edges"]
    found = len(edges) - learned.kept
    sentence = f"Found {counted(found, 'edge') if found else 'no edges'}"
    if learned.kept:
        sentence += f" beside the model's {learned.kept:,}"
    sentence += f" among {counted(len(learned.fitted.model.variables), 'variable')}."
    if undirected := sum(not edge["directed"] for edge in edges):
        sentence += f" The data cannot tell the direction of {undirected:,}, shown as --."
    return sentence


def _edge_lines(edges: list[RecordedEdge]) -> list[str]:
    links = [f"{edge['from']} {'->' if edge['directed'] else '--'} {edge['to']}" for edge in edges]
    gains = ["-" if edge["gain"] is None else f"{edge['gain']:,.1f}" for edge in edges]
    lines = []
    for edge, link, gain in zip(edges, links, gains):
        line = f"  {link.ljust(max(map(len, links)))}  gain {gain.rjust(max(map(len, gains)))}"
        if "confidence" in edge:
            line += f"  confidence {percent(edge['confidence'])}"
        lines.append(line)
    return lines


def model_text(model: Model, names: Sequence[str], screen: Screen) -> list[str]:
    """The grids of some variables, or with no names of all, with an empty line between them."""
    from bnem.display.grids import grids

    lines: list[str] = []
    for grid in grids(model, [model.variable(name).name for name in names]):
        if lines:
            lines.append("\n")
        title = f"{grid.title}  ({'; '.join(grid.notes)})" if grid.notes else grid.title
        lines.append(screen.paragraph(title, bold=True))
        rows = []
        for row in grid.rows:
            cells = [f"{cell.text} ({cell.interval})" if cell.interval else cell.text for cell in row.cells]
            rows.append([*row.labels, *cells])
        if rows:
            lines += screen.table([*grid.labels, *grid.columns], rows, labels=len(grid.labels))
    return lines


def fitted_text(fitted: "Fitted", screen: Screen) -> Iterator[str]:
    """The result for a terminal, where nothing is saved."""
    if "sweep" in fitted.record:
        yield from sweep_text(fitted, screen)
        yield "\n"
    yield from model_text(fitted.model, (), screen)
    yield "\n" + screen.paragraph("Nothing was saved. To keep the model, add -o fitted.yaml.")


def sweep_text(fitted: "Fitted", screen: Screen) -> Iterator[str]:
    """The counts of states that were tried, if several were."""
    rows = fitted.record.get("sweep")
    if not rows:
        return
    best = min((row for row in rows if "bic" in row), key=lambda row: row["bic"])
    finding = f"BIC is lowest with {counted(best['states'], 'state')}."
    if best is rows[-1]:
        finding += " No more were tried, and more may do better."
    yield screen.paragraph(finding, bold=True)
    yield from screen.table(_SWEEP_HEADINGS, [_sweep_cells(row, row is best) for row in rows], labels=1)
    for row in rows:
        doubts = list(row.get("warnings", ()))
        if row["status"] != "converged":
            doubts.append(f"stopped: {row['status']}")
        if doubts:
            yield screen.paragraph(f"With {counted(row['states'], 'state')}: {', '.join(doubts)}.")


def _sweep_cells(row: SweepRow, chosen: bool) -> list[str]:
    if "bic" not in row:
        return [str(row["states"]), *("-" for _ in _SWEEP_HEADINGS[1:])]
    return [
        f"{row['states']} *" if chosen else str(row["states"]),
        f"{row['log_likelihood']:,.3f}",
        f"{row['parameters']:,}",
        f"{row['aic']:,.1f}",
        f"{row['bic']:,.1f}",
        "-" if row["entropy"] is None else probability(row["entropy"]),
        percent(row["smallest_class"]),
        f"{row['starts_at_best']}/{row['starts']}",
    ]
