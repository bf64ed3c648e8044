"""The result of diff as text."""

from collections.abc import Iterator

from bnem.diagnostics.distances import Move
from bnem.display.figures import amount, probability
from bnem.display.terminal import Screen
from bnem.tasks.diff import Comparison


def diff_text(comparison: Comparison, screen: Screen) -> Iterator[str]:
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
    state = max(old, key=lambda state: abs(old[state] - new[state]))
    figures = [probability(p) for p in (old[state], new[state], move["distance"])]
    return [label, state, *figures, amount(move["n"])]
