"""The result of sensitivity: in words, as a picture in text, and as a section of the report."""

import html
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bnem.display import plots
from bnem.display.figures import percent, probability, real
from bnem.display.terminal import Screen, display_width
from bnem.errors import printable
from bnem.questions.sensitivity import Quantity, Sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MOST_PICTURES = 4
_SHORTEST_SCALE = 0.1  # of probability, or as a share of a mean
_TRACK = 41  # columns of the picture, if the screen has room
_SHORTEST_TRACK = 16
_BESIDE_TRACK = 39  # columns for the risk, the value and the note
_SAME = 1e-9  # ranges that differ by less are equally wide
_RISK_NAMES = {0.25: "1/4", 0.5: "1/2", math.inf: "inf"}
_NOTES = {0: "no blank is", 1: "at random", math.inf: "every blank is"}
_SIZE = (5.2, 2.8)  # inches
_MARGIN = 0.08  # as a share of the scale
_LONGEST_TITLE = 70  # letters
_LIMITS = (
    "The range covers these seven risks, each the same for all cases and all the varied states. It is no confidence "
    "interval: sampling error comes on top. It does not cover risks that differ between groups, other blanks that "
    "are not random, or a wrong model."
)


def _risk_name(risk: float) -> str:
    """A risk as people write it, such as 1/4."""
    return _RISK_NAMES.get(risk, f"{risk:g}")


def _quantity_name(quantity: Quantity, found: Sensitivity) -> str:
    """Such as `P(Cough=yes | Age=old)`, or `E(Fare)` for a mean."""
    subject = ", ".join(name if state is None else f"{name}={state}" for name, state in quantity.at.items())
    if found.job.given:
        subject += " | " + ", ".join(f"{name}={value}" for name, value in found.job.given.items())
    return f"E({subject})" if _is_mean(quantity) else f"P({subject})"


def _is_mean(quantity: Quantity) -> bool:
    return None in quantity.at.values()


def _figure(quantity: Quantity, value: float) -> str:
    return real(value) if _is_mean(quantity) else probability(value)


def _pictured(found: Sensitivity) -> list[Quantity]:
    """One quantity of each target, or of their joint table: that of the varied states, or the one that moves most."""

    def is_varied(quantity: Quantity) -> bool:
        return all(state in found.job.vary.get(name, ()) for name, state in quantity.at.items())

    def rank(quantity: Quantity) -> tuple[bool, bool, int, bool]:
        low, high = quantity.ends
        says_no = any(str(state).lower() in ("no", "false", "0") for state in quantity.at.values())
        return not is_varied(quantity), _is_mean(quantity), round((low - high) / _SAME), says_no

    chosen: dict[tuple[str, ...], Quantity] = {}
    for quantity in sorted(found.quantities, key=rank):
        chosen.setdefault(tuple(quantity.at), quantity)
    return list(chosen.values())[:_MOST_PICTURES]


def _scale(quantity: Quantity) -> tuple[float, float]:
    """The ends of a picture's axis. It is never so short that a trifling change looks large."""
    low, high = quantity.ends
    size = max(abs(low), abs(high)) if _is_mean(quantity) else 1
    least = _SHORTEST_SCALE * (size or 1)
    if high - low >= least:
        return low, high
    start = (low + high - least) / 2
    if not _is_mean(quantity):
        start = min(max(start, 0), 1 - least)
    return start, start + least


def _varied_states(found: Sensitivity) -> str:
    """Such as `Smoker=yes and Age=old|middle`."""
    return " and ".join(f"{name}={'|'.join(states)}" for name, states in found.job.vary.items())


def finding(found: Sensitivity) -> str:
    """The result in a sentence."""
    names = " and ".join(found.job.vary)
    if not any(found.blank_shares.values()):
        return f"The data has no blank in {names}, so the answer does not depend on the risk."
    if not found.quantities:
        return "Every variable is given, so there is nothing to ask."
    first = _pictured(found)[0]
    low, high = (_figure(first, end) for end in first.ends)
    start = f"{_quantity_name(first, found)} is {_figure(first, first.values[1])}, and between {low} and {high}"
    if any(scenario.impossible for scenario in found.scenarios):
        return f"{start} over the risks that are possible."
    return f"{start} whether none or all of the blanks hide {_varied_states(found)}."


def _meaning(found: Sensitivity) -> str:
    """What a risk is, and how many of the varied cells are blank."""
    shares = " and ".join(f"{percent(share)} of {name}" for name, share in found.blank_shares.items())
    return (
        f"The risk is how many times as likely a cell is to be blank when {_varied_states(found)} as otherwise. "
        f"Blank here: {shares}."
    )


def sensitivity_text(found: Sensitivity, screen: Screen) -> Iterator[str]:
    """The finding, a picture for each target, and the ranges."""
    yield screen.paragraph(finding(found), bold=True)
    for quantity in _pictured(found):
        yield "\n" + screen.paragraph(_quantity_name(quantity, found))
        yield from _picture(quantity, found, screen)
    if len(found.quantities) > 2:  # the second of two would only mirror the first
        yield "\n"
        yield from _ranges(found, screen)
    yield "\n" + screen.paragraph(f"{_meaning(found)} {_LIMITS}")


def _picture(quantity: Quantity, found: Sensitivity, screen: Screen) -> Iterator[str]:
    """A line for each risk, with a dot at its answer and a bar at the answer when blanks are random."""
    track = min(_TRACK, screen.width - _BESIDE_TRACK) if screen.width else _TRACK
    low, high = _scale(quantity)
    figures = {risk: _figure(quantity, value) for risk, value in quantity.values.items()}
    width = max(map(display_width, figures.values()))

    def column(value: float) -> int:
        return round((value - low) / (high - low) * (track - 1))

    for scenario in found.scenarios:
        risk = scenario.risk
        line = f"  risk {_risk_name(risk):>3}  {figures.get(risk, 'impossible'):>{width}}"
        if risk in figures and track >= _SHORTEST_TRACK:
            marks = ["."] * track
            marks[column(quantity.values[1])] = "|"
            marks[column(quantity.values[risk])] = "O"
            line += f"  {''.join(marks)}  {_NOTES.get(risk, '')}"
        yield line.rstrip() + "\n"


def _ranges(found: Sensitivity, screen: Screen) -> Iterator[str]:
    rows = []
    for quantity in found.quantities:
        figures = [_figure(quantity, value) for value in (quantity.values[1], *quantity.ends)]
        rows.append([_quantity_name(quantity, found), *figures])
    return screen.table(["", "risk 1", "lowest", "highest"], rows, labels=1)


def sensitivity_section(found: Sensitivity) -> str:
    """The report's section, as HTML in which users' text is escaped."""
    pictures = "".join(_plot(found, quantity, index) for index, quantity in enumerate(_pictured(found)))
    return (
        "<h2>If blanks are not random</h2>\n"
        f"<p><strong>{html.escape(finding(found))}</strong></p>\n"
        f'<div class="plots">{pictures}</div>\n'
        f"<p>{html.escape(_meaning(found))} {_LIMITS}</p>"
    )


def _plot(found: Sensitivity, quantity: Quantity, index: int) -> str:
    """The answer against the risk, with its range shaded and a line at its value when blanks are random."""
    risks = [scenario.risk for scenario in found.scenarios]

    def plot(axes: "Axes") -> None:
        axes.axhspan(*quantity.ends, color=plots.BLUE, alpha=0.1, linewidth=0)
        axes.axhline(quantity.values[1], color="grey", linestyle=":", linewidth=1)
        places = [risks.index(risk) for risk in quantity.values]
        axes.plot(places, list(quantity.values.values()), "o-", color=plots.BLUE)
        axes.set_xticks(range(len(risks)), [_risk_name(risk).replace("inf", "∞") for risk in risks])
        axes.set_xlabel("blank risk (1 is at random)")
        axes.set_title(printable(_quantity_name(quantity, found))[:_LONGEST_TITLE], loc="left", fontsize="medium")
        low, high = _scale(quantity)
        margin = _MARGIN * (high - low)
        axes.set_ylim(low - margin, high + margin)

    return plots.svg(f"sensitivity-{index}", _SIZE, plot)
