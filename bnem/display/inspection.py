"""The results of check and diff as text."""

from collections.abc import Iterator

from bnem.diagnostics.comparison import Comparison
from bnem.diagnostics.distances import Move
from bnem.diagnostics.forecast import Findings
from bnem.display.figures import amount, percent, probability
from bnem.display.summaries import token_counts
from bnem.display.terminal import Screen
from bnem.errors import byte_size, counted, listing

_TIME_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def check_text(found: Findings, screen: Screen) -> Iterator[str]:
    """What is valid, what is missing where, and what a fit would take."""
    state = "every number given" if found["complete"] else "numbers still to learn"
    size = f"{counted(found['variables'], 'variable')}, {counted(found['edges'], 'edge')}"
    yield screen.paragraph(f"The model is valid: {found['kind']}, {size}, {state}.")
    if "rows" not in found:
        return
    cases = counted(round(found["cases"], 1), "case")
    if "steps" in found:
        cases = f"{counted(round(found['cases'], 1), 'sequence')} with {counted(round(found['steps'], 1), 'step')}"
    contents = f"{counted(found['rows'], 'row')}, {cases}"
    if found["empty_rows"]:
        contents += f", and {counted(found['empty_rows'], 'empty row')}"
    yield screen.paragraph(f"The data is valid: {contents}.")
    if tokens := token_counts(found["missing_tokens"]):
        yield screen.paragraph(f"Missing tokens: {tokens}.")
    yield from _blanks_text(found, screen)
    yield screen.paragraph(
        f"A fit would learn {counted(found['parameters'], 'parameter')} with engine {found['engine']}: "
        f"about {found['work']:,} multiplications a pass, in about {byte_size(found['memory'])} of memory. "
        f"It may take {_duration(found['seconds'])}."
    )
    if not found["trial_step"]:
        yield screen.paragraph("A pass takes too long to try here, so the fit may yet find a case that is impossible.")


def _duration(seconds: float) -> str:
    if seconds < 1:
        return "under a second"
    unit, size = next((unit, size) for unit, size in _TIME_UNITS.items() if seconds >= 2 * size or size == 1)
    return f"roughly {counted(round(seconds / size), unit)}"


def _blanks_text(found: Findings, screen: Screen) -> Iterator[str]:
    shares = [[name, percent(share)] for name, share in found["missing"].items()]
    yield "\n"
    yield from screen.table(["variable", "missing"], shares, labels=1)

    unit = "steps" if "steps" in found else "cases"
    total = found.get("steps", found["cases"])
    patterns = []
    for pattern in found["patterns"]:
        blank = listing(pattern["blank"], 6) or "(none)"
        patterns.append([blank, amount(pattern["cases"]), percent(pattern["cases"] / total)])
    yield "\n"
    yield from screen.table(["commonest patterns of blanks", unit, "share"], patterns, labels=1)

    if "steps" in found:
        yield "\n" + screen.paragraph(f"{percent(found['incomplete_cases'] / total)} of the steps are incomplete.")
        return
    yield "\n" + screen.paragraph(
        f"Dropping the incomplete rows would lose {found['incomplete_rows']:,} of {counted(found['rows'], 'row')}, "
        f"or {percent(found['incomplete_cases'] / found['cases'])} of the cases."
    )


def diff_text(comparison: Comparison, screen: Screen) -> Iterator[str]:
    """The changes of structure, and a table of what moved most."""
    for change in comparison["changes"]:
        yield screen.paragraph(f"Changed: {change}.")
    moves = comparison["rows"]
    if not moves:
        yield screen.paragraph("No comparable row moved." if comparison["changes"] else "No row moved.")
    elif any("given" in move for move in moves):
        rows = [_moved_row(move) for move in moves]
        yield from screen.table(["row", "state", "old", "new", "distance", "n"], rows, labels=2)
    elif "clique" in moves[0]:
        rows = [[", ".join(move["clique"]), probability(move["distance"])] for move in moves]
        yield from screen.table(["clique", "distance"], rows, labels=1)
    else:
        rows = [[move["variable"], probability(move["distance"])] for move in moves]
        yield from screen.table(["variable", "distance"], rows, labels=1)


def _moved_row(move: Move) -> list[str]:
    """The cells for one row of a table, with the state that moved most."""
    label = move["variable"]
    if "given" not in move:  # a variable of another family, which has no rows
        return [label, "", "", "", probability(move["distance"]), ""]
    if move["given"]:
        label += " | " + ", ".join(f"{name}={state}" for name, state in move["given"].items())
    old = move["old"]
    new = move["new"]
    state = max(old, key=lambda state: round(abs(old[state] - new[state]), 12))  # two states tie but for rounding
    figures = [probability(p) for p in (old[state], new[state], move["distance"])]
    return [label, state, *figures, amount(move["n"])]
