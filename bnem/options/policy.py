"""What --allow and --strict make of warnings."""

from collections.abc import Iterable

from bnem.errors import WARNING_CODES, BnemError, DoubtfulResult, Notice, quoted, suggestion
from bnem.options.base import Options, as_labels, option, switch

_SHOWN_OF_A_CODE = 8


def _as_codes(flag: str, value: object) -> tuple[str, ...]:
    codes = as_labels(flag, value)
    for code in codes:
        if code not in WARNING_CODES:
            raise BnemError(f"{flag} {quoted(code)} is not the code of a warning.{suggestion(code, WARNING_CODES)}")
    return codes


class Withheld(DoubtfulResult):
    """The error that takes a result's place: the warnings, and then why nothing was written."""

    def __init__(self, notices: list[Notice], verdict: str) -> None:
        super().__init__("\n".join([*grouped(notices), verdict]))
        self.notices = notices
        self.verdict = verdict


class Refused(BnemError):
    """The error for input that is in doubt, where the answer turns on it."""

    def __init__(self, notices: list[Notice]) -> None:
        verdict = f"Nothing was written. To take the input as it stands, pass {_allowing(notices)}."
        super().__init__("\n".join([*grouped(notices, "error"), verdict]))
        self.notices = notices


class Policy(Options):
    """Which warnings are silenced, and whether the others are errors."""

    allow: tuple[str, ...] = option(
        "CODE",
        "Accept a doubt, or silence a warning. Repeatable.",
        _as_codes,
        (),
        repeatable=True,
        completions=WARNING_CODES,
    )
    strict: bool = switch(
        "On any other warning, write nothing and exit 3.", python_help="On any other warning, raise an error."
    )

    def judge(self, notices: Iterable[Notice]) -> list[Notice]:
        """The warnings to show. A doubt that is not allowed is an error, and under --strict so is a warning."""
        kept = [notice for notice in notices if notice.code not in self.allow]
        if doubts := [notice for notice in kept if notice.stops]:
            raise Refused(doubts)
        if kept and self.strict:
            raise Withheld(kept, f"Nothing was written, because of --strict. To accept this, pass {_allowing(kept)}.")
        return kept


def _allowing(notices: Iterable[Notice]) -> str:
    return " ".join(f"--allow {code}" for code in dict.fromkeys(notice.code for notice in notices))


def grouped(notices: Iterable[Notice], level: str = "warning") -> list[str]:
    """Warnings as text, in one paragraph for each code."""
    by_code: dict[str, list[Notice]] = {}
    for notice in notices:
        by_code.setdefault(notice.code, []).append(notice)
    paragraphs = []
    for code, group in by_code.items():
        lines = [notice.located for notice in group[:_SHOWN_OF_A_CODE]]
        if len(group) > _SHOWN_OF_A_CODE:
            lines.append(f"... and {len(group) - _SHOWN_OF_A_CODE:,} more.")
        lines.extend(dict.fromkeys(notice.advice for notice in group if notice.advice))
        paragraphs.append(f"{level} [{code}]: " + "\n  ".join(lines))
    return paragraphs
