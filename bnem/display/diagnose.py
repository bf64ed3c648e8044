"""The result of diagnose in sentences and small tables, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from bnem.diagnostics.classes import Classes
from bnem.diagnostics.diagnosis import Diagnosis
from bnem.diagnostics.drift import TableCheck
from bnem.diagnostics.pairs import PairCheck
from bnem.display.figures import amount, p_value, percent, probability
from bnem.display.terminal import Screen
from bnem.errors import counted, listing

_NOTABLE = 0.05  # a `p` under this is a finding, unless the user names another
_MOST_SENTENCES = 2  # about pairs, and as many about tables
_FEWEST_ROWS = 3
_MOST_ROWS = 10


class Listing(NamedTuple):
    """A small table under a title. Its first `labels` columns are text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int


def diagnosis_text(found: Diagnosis, below: float | None, screen: Screen) -> Iterator[str]:
    """The diagnosis for a terminal. A test fails if its `p` is under `below`."""
    first, *others = findings(found, below)
    yield screen.paragraph(first, bold=True)
    yield from map(screen.paragraph, [*others, *blank_findings(found)])
    listings = [*worst_listings(found, below), *class_listings(found), *blank_listings(found)]
    for table in listings:
        yield "\n" + screen.paragraph(table.title)
        yield from screen.table(table.header, table.rows, table.labels)
    yield "\n"
    yield from map(screen.paragraph, notes(found))


def misfits(found: Diagnosis, below: float | None = None) -> tuple[list[PairCheck], list[TableCheck]]:
    """The pairs and the tables that fail."""
    level = _NOTABLE if below is None else below
    return [pair for pair in found["pairs"] if pair["p"] < level], [own for own in found["tables"] if own["p"] < level]


def overall_fails(found: Diagnosis, below: float | None = None) -> bool:
    """Whether the test against the full table fails."""
    overall = found["overall"]
    return overall is not None and overall["p"] is not None and overall["p"] < (_NOTABLE if below is None else below)


def findings(found: Diagnosis, below: float | None = None) -> list[str]:
    """What does not fit, the worst first, or else one sentence that says that all does."""
    pairs, tables = misfits(found, below)
    worst = [(table["p"], _table_finding(table)) for table in tables[:_MOST_SENTENCES]]
    worst += [(pair["p"], _pair_finding(pair)) for pair in pairs[:_MOST_SENTENCES]]
    sentences = [sentence for _, sentence in sorted(worst, key=lambda item: item[0])]
    if len(pairs) + len(tables) > len(sentences):
        kinds = {"pair": len(pairs), "table": len(tables)}
        failed = " and ".join(counted(count, kind) for kind, count in kinds.items() if count)
        sentences.append(f"In all, {failed} do not fit. One fault can show in several: mend the worst, and look again.")
    if sentences:
        return sentences
    tested = f"{counted(len(found['pairs']), 'pair')} and {counted(len(found['tables']), 'table')}"
    if overall_fails(found, below):
        return [f"No single fault stands out among {tested}, but the model as a whole does not fit the full table."]
    if not found["pairs"] and not found["tables"]:
        return ["Nothing could be tested: the data, or the model's own sample, is too small."]
    return [f"No misfit was found among {tested}: the data could have come from the model."]


def _pair_finding(pair: PairCheck) -> str:
    parent, child = pair["variables"]
    given = f" given {listing(pair['given'], 4)}" if pair["given"] else ""
    advice = "add an edge" if pair["either_way"] else f"add an edge {_edge(pair)}"
    return (
        f"{parent} and {child} are related{given}, and the model says that they are not (p {_p(pair['p'])}): {advice}?"
    )


def _edge(pair: PairCheck) -> str:
    return (" - " if pair["either_way"] else " -> ").join(pair["variables"])


def _table_finding(table: TableCheck) -> str:
    name = table["variable"]
    if "impossible_cases" in table:
        sentence = f"The model of {name} rules out {amount(table['impossible_cases'])} of the cases."
    else:
        sentence = f"The numbers of {name} do not match the data (p {_p(table['p'])})."
    if "worst" not in table:
        return sentence
    worst = table["worst"]
    given = ", ".join(f"{parent}={state}" for parent, state in worst["given"].items())
    cell = f"P({name}={worst['state']} | {given})" if given else f"P({name}={worst['state']})"
    return f"{sentence} {cell} is {probability(worst['model'])} in the model and {probability(worst['data'])} here."


def _p(p: float) -> str:
    """What follows "p" in a sentence."""
    shown = p_value(p)
    return f"{shown[0]} {shown[1:]}" if shown[0] in "<>" else f"= {shown}"


def blank_findings(found: Diagnosis) -> list[str]:
    """A sentence for each column that best predicts some blanks and is not in the model."""
    by_column: dict[str | None, list[str]] = {}
    for name, check in found["blanks"].items():
        if check["in_model"] is False:
            by_column.setdefault(check["column"], []).append(name)
    return [
        f"The column {column} predicts the blanks in {listing(names, 4)}, and the model lacks it: add it? "
        "Without it, they may not be missing at random."
        for column, names in by_column.items()
    ]


def worst_listings(found: Diagnosis, below: float | None = None) -> Iterator[Listing]:
    """The worst pairs and the worst tables: those that fail, or at least a few."""
    failed_pairs, failed_tables = misfits(found, below)
    pairs = found["pairs"][: _rows_shown(len(failed_pairs))]
    tables = found["tables"][: _rows_shown(len(failed_tables))]
    if pairs:
        rows = [[_edge(pair), *_figures(pair)] for pair in pairs]
        title = f"Edges that could be added{_among(len(pairs), len(found['pairs']))}"
        yield Listing(title, ["edge", "statistic", "df", "p"], rows, labels=1)
    if tables:
        rows = [[table["variable"], *_figures(table)] for table in tables]
        title = f"Tables against the data{_among(len(tables), len(found['tables']))}"
        yield Listing(title, ["variable", "statistic", "df", "p"], rows, labels=1)


def _rows_shown(failed: int) -> int:
    return min(max(failed, _FEWEST_ROWS), _MOST_ROWS)


def _among(shown: int, count: int) -> str:
    return f", the top {shown} of {count:,}" if shown < count else ""


def _figures(check: PairCheck | TableCheck) -> list[str]:
    return [f"{check['statistic']:,.1f}", f"{check['df']:,}", p_value(check["p"])]


def class_listings(found: Diagnosis) -> Iterator[Listing]:
    """The classification table of each latent variable."""
    for name, classes in found["classes"].items():
        yield _classification(name, classes)


def _classification(name: str, classes: Classes) -> Listing:
    states = list(classes["shares"])
    rows = []
    for state, share in classes["shares"].items():
        row = classes["classification"].get(state)
        cells = [probability(row[other]) if row else "-" for other in states]
        rows.append([state, percent(share), *cells])
    entropy = "" if classes["entropy"] is None else f", with entropy {classes['entropy']:.2f} (1 is sharp)"
    title = f"Classes of {name}{entropy}: where the cases assigned to each belong"
    return Listing(title, ["class", "share", *(f"P({state})" for state in states)], rows, labels=1)


def blank_listings(found: Diagnosis) -> Iterator[Listing]:
    """A table of what predicts each variable's blanks, if there are any."""
    outside = sum(check["in_model"] is False for check in found["blanks"].values())
    rows = []
    for name, check in list(found["blanks"].items())[: _rows_shown(outside)]:
        in_model = {True: "yes", False: "no", None: "-"}[check["in_model"]]
        rows.append([name, check["column"] or "nothing", in_model, percent(check["share"]), p_value(check["p"])])
    if rows:
        title = f"What predicts the blanks{_among(len(rows), len(found['blanks']))}"
        yield Listing(title, ["variable", "predicted by", "in model", "blank", "p"], rows, labels=3)


def notes(found: Diagnosis) -> list[str]:
    """The full table's test, and how to read the others."""
    sentences = []
    overall = found["overall"]
    if overall is not None and overall["p"] is not None:
        sentences.append(
            f"Against the full table, G² is {overall['g2']:,.2f} on {overall['df']:,} df (p {_p(overall['p'])})."
        )
    if "cases_tested" in found:
        sentences.append(f"The tests used {amount(found['cases_tested'])} of the cases, chosen at random.")
    sentences.append("Each p in a table is adjusted for the number of tests.")
    return sentences
