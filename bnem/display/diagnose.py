"""The result of diagnose in sentences and small tables, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from bnem.diagnostics.classes import Classes
from bnem.diagnostics.diagnosis import Check, Diagnosis, adjusted_checks
from bnem.diagnostics.drift import ShareCheck, TableCheck
from bnem.diagnostics.pairs import CurveCheck, PairCheck
from bnem.display.figures import Listing, amount, p_value, percent, probability
from bnem.display.terminal import Screen
from bnem.errors import counted, listing

_NOTABLE = 0.05  # a `p` under this is a finding, unless the user names another
_MOST_SENTENCES = 2  # about each kind of test
_FEWEST_ROWS = 3
_MOST_ROWS = 10

SomeCheck = TypeVar("SomeCheck", bound=Check)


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


def failing(checks: Sequence[SomeCheck], below: float | None = None) -> list[SomeCheck]:
    """The checks that fail."""
    return [check for check in checks if check["p"] < (_NOTABLE if below is None else below)]


def misfits(found: Diagnosis, below: float | None = None) -> dict[str, Sequence[Check]]:
    """The checks that fail, by their noun. A kind in which none fails is left out."""
    return {noun: failed for noun, checks in adjusted_checks(found).items() if (failed := failing(checks, below))}


def overall_fails(found: Diagnosis, below: float | None = None) -> bool:
    """Whether the test against the full table fails."""
    overall = found["overall"]
    return overall is not None and overall["p"] is not None and overall["p"] < (_NOTABLE if below is None else below)


def worst_findings(found: Diagnosis, below: float | None = None) -> list[str]:
    """A sentence for the worst few failures of each kind, the worst first."""
    worst = [(own["p"], _share_finding(own)) for own in failing(found["blank_shares"], below)[:_MOST_SENTENCES]]
    worst += [(own["p"], _table_finding(own, found)) for own in failing(found["tables"], below)[:_MOST_SENTENCES]]
    worst += [(own["p"], _pair_finding(own)) for own in failing(found["pairs"], below)[:_MOST_SENTENCES]]
    worst += [(own["p"], _curve_finding(own)) for own in failing(found["curves"], below)[:_MOST_SENTENCES]]
    return [sentence for _, sentence in sorted(worst, key=lambda item: item[0])]


def findings(found: Diagnosis, below: float | None = None) -> list[str]:
    """What does not fit, the worst first, or else one sentence that says that all does."""
    sentences = worst_findings(found, below)
    failed = misfits(found, below)
    if sum(map(len, failed.values())) > len(sentences):
        advice = "One fault can show in several: mend the worst, and look again."
        sentences.append(f"In all, {how_many(failed)} do not fit. {advice}")
    if sentences:
        return sentences
    tested = how_many({"pair": found["pairs"], "curve": found["curves"], "table": _telling_tables(found, below)})
    if overall_fails(found, below):
        return ["No single fault stands out, but the model as a whole does not fit the full table."]
    if tested:
        return [f"No misfit was found among {tested}: the data could have come from the model."]
    if "in_sample" in found:
        return ["Nothing could be tested: no edge can be added, and the numbers were counted from these rows."]
    return ["Nothing could be tested: the data, or the model's own sample, is too small."]


def how_many(checks: Mapping[str, Sequence[Check]]) -> str:
    """Checks by their noun, counted: "2 pairs and 1 curve"."""
    counts = [counted(len(own), noun) for noun, own in checks.items() if own]
    return " and ".join([", ".join(counts[:-1]), counts[-1]] if len(counts) > 2 else counts)


def _telling_tables(found: Diagnosis, below: float | None) -> list[TableCheck]:
    """The tables worth showing. On the rows of the fit, only one that is fixed or constrained can fail."""
    return failing(found["tables"], below) if "in_sample" in found else found["tables"]


def _share_finding(share: ShareCheck) -> str:
    return (
        f"{share['variable']} is blank in {percent(share['data'])} of the cases, against {percent(share['fit'])} in "
        f"the fit (p {_p(share['p'])}): has its source changed?"
    )


def _curve_finding(curve: CurveCheck) -> str:
    name = curve["against"]
    has, advice = ("a straight line", "or change its scale") if curve["is_parent"] else ("no edge", "and add the edge")
    return (
        f"{curve['variable']} follows a curve in {name}, where the model has {has} (p {_p(curve['p'])}): "
        f"cut {name} into `bins`, {advice}?"
    )


def _pair_finding(pair: PairCheck) -> str:
    parent, child = pair["variables"]
    given = f" given {listing(pair['given'], 4)}" if pair["given"] else ""
    advice = "add an edge" if pair["either_way"] else f"add an edge {_edge(pair)}"
    return (
        f"{parent} and {child} are related{given}, and the model says that they are not (p {_p(pair['p'])}): {advice}?"
    )


def _edge(pair: PairCheck) -> str:
    return (" - " if pair["either_way"] else " -> ").join(pair["variables"])


def _table_finding(table: TableCheck, found: Diagnosis) -> str:
    name = table["variable"]
    if "impossible_cases" in table:
        sentence = f"The model of {name} rules out {amount(table['impossible_cases'])} of the cases."
    elif "in_sample" in found:
        sentence = f"What {name} has fixed, tied or shared, such as a variance, does not fit (p {_p(table['p'])})."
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
    """The worst checks of each kind: those that fail, or of most kinds at least a few."""
    if pairs := _worst(found["pairs"], below):
        rows = [[_edge(pair), *_figures(pair)] for pair in pairs]
        title = f"Edges that could be added{_among(len(pairs), len(found['pairs']))}"
        yield Listing(title, ["edge", "statistic", "df", "p"], rows, labels=1)
    if curves := _worst(found["curves"], below):
        rows = [[curve["variable"], curve["against"], *_figures(curve)] for curve in curves]
        title = f"Curves{_among(len(curves), len(found['curves']))}"
        yield Listing(title, ["variable", "against", "statistic", "df", "p"], rows, labels=2)
    if tables := _worst(_telling_tables(found, below), below):
        rows = [[table["variable"], *_figures(table)] for table in tables]
        title = f"Tables against the data{_among(len(tables), len(found['tables']))}"
        title = "Fixed, tied or shared numbers" if "in_sample" in found else title
        yield Listing(title, ["variable", "statistic", "df", "p"], rows, labels=1)
    if shares := _worst(failing(found["blank_shares"], below), below):
        rows = [[own["variable"], percent(own["fit"]), percent(own["data"]), p_value(own["p"])] for own in shares]
        yield Listing("Blank more often than in the fit", ["variable", "fit", "data", "p"], rows, labels=1)


def _worst(checks: Sequence[SomeCheck], below: float | None) -> Sequence[SomeCheck]:
    return checks[: _rows_shown(len(failing(checks, below)))]


def _rows_shown(failed: int) -> int:
    return min(max(failed, _FEWEST_ROWS), _MOST_ROWS)


def _among(shown: int, count: int) -> str:
    return f", the top {shown} of {count:,}" if shown < count else ""


def _figures(check: Check) -> list[str]:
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
    """A table of the variables whose blanks some column predicts, if there are any."""
    predicted = [(name, check["column"], check) for name, check in found["blanks"].items() if check["column"]]
    rows = [
        [name, str(column), "yes" if check["in_model"] else "no", percent(check["share"]), p_value(check["p"])]
        for name, column, check in predicted[:_MOST_ROWS]
    ]
    if rows:
        title = f"What predicts the blanks{_among(len(rows), len(predicted))}"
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
    if "in_sample" in found:
        sentences.append("The model's numbers come from these rows, so only new rows can test them.")
    sentences.append("Each p in a table is adjusted for the number of tests.")
    return sentences
