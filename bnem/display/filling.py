"""The summary of `impute`."""

import math
from typing import TYPE_CHECKING

from bnem.display.summaries import reading_summary
from bnem.display.terminal import Screen
from bnem.errors import counted, listing
from bnem.filling.imputer import Imputer

if TYPE_CHECKING:
    from bnem.filling.table.filler import TableFiller

_HARDLY_BETTER = 0.95  # of a guess's error


def filling_summary(filler: "Imputer | TableFiller") -> list[str]:
    """The lines that follow the last row: what was read, and how it was filled."""
    lines = [reading_summary(filler.reader.tally)]
    if isinstance(filler, Imputer):
        origin = filler.drawing.origin
        return [*lines, f"The draws take their numbers from {origin}."] if origin else lines
    lines += _columns(filler)
    if filler.left_out:
        lines.append(f"Left as they were: {listing(f'{name} ({why})' for name, why in filler.left_out.items())}.")
    return lines


def _columns(filler: "TableFiller") -> list[str]:
    """A line for each column that had blanks."""
    rows, guesses = [], []
    for name, own in filler.filling.held_out().items():
        if filler.filled[name] or filler.left[name]:
            errors = [_error(error, own.is_share) for error in (own.error, own.of_guess)]
            rows.append([name, f"{filler.filled[name]:,}", f"{filler.left[name]:,}", *errors])
            if own.error > _HARDLY_BETTER * own.of_guess:
                guesses.append(name)
    if not rows:
        return ["No cell was filled."]
    table = "".join(Screen().table(["column", "filled", "left", "error", "by mean or mode"], rows, labels=1))
    drawn = f" in each of {counted(filler.job.draws, 'draw')}" if filler.job.draws else ""
    lines = [
        f"Filled {counted(filler.filled.total(), 'cell')}{drawn}.",
        table.rstrip("\n"),
        "The error is that of the best value for cells that were held out: its RMSE, or the share wrong.",
    ]
    return [*lines, f"Hardly better than a guess: {listing(guesses)}."] if guesses else lines


def _error(error: float, is_share: bool) -> str:
    if math.isnan(error):
        return "-"
    if is_share:
        return f"{error:.0%}"
    return f"{error:,.0f}" if 100 <= error < 1e12 else f"{error:.3g}"
