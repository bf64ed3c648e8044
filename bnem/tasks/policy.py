"""What --allow and --strict make of warnings."""

from collections.abc import Iterable
from dataclasses import dataclass

from bnem.errors import BnemError, DoubtfulResult, quoted, suggestion
from bnem.model.record import WARNING_CODES, Notice

_SHOWN_OF_A_CODE = 8


@dataclass(frozen=True)
class Policy:
    allow: tuple[str, ...] = ()
    strict: bool = False

    def __post_init__(self) -> None:
        for code in self.allow:
            if code not in WARNING_CODES:
                raise BnemError(
                    f"--allow {quoted(code)} is not the code of a warning.{suggestion(code, WARNING_CODES)}"
                )

    def judge(self, notices: Iterable[Notice]) -> list[Notice]:
        """The warnings to show."""
        kept = [notice for notice in notices if notice.code not in self.allow]
        if kept and self.strict:
            flags = " ".join(f"--allow {code}" for code in dict.fromkeys(notice.code for notice in kept))
            raise DoubtfulResult(
                "\n".join([*grouped(kept), f"Nothing was written, because of --strict. To accept this, pass {flags}."])
            )
        return kept


def grouped(notices: Iterable[Notice]) -> list[str]:
    """One paragraph for each code."""
    by_code: dict[str, list[Notice]] = {}
    for notice in notices:
        by_code.setdefault(notice.code, []).append(notice)
    paragraphs = []
    for code, group in by_code.items():
        lines = [notice.located for notice in group[:_SHOWN_OF_A_CODE]]
        lines += [f"... and {len(group) - len(lines):,} more."] * (len(group) > len(lines))
        lines += [advice for advice in dict.fromkeys(notice.advice for notice in group) if advice]
        paragraphs.append(f"warning [{code}]: " + "\n  ".join(lines))
    return paragraphs
