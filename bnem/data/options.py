"""How data files are to be read."""

import codecs
import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bnem.errors import BnemError, quoted
from bnem.model.record import FitRecord
from bnem.settings import Options, as_label, as_labels, as_text, choice, label, labels, option, refusal, switch

DEFAULT_MISSING = ("NA", "N/A", "#N/A", "NaN", "NULL", "#NULL!", "<NA>", "\\N", "?", "*")


def _as_column(flag: str, value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise refusal(flag, value, "the name of a column. Put the values in a column of the data, and name that")
    return as_label(flag, value)


def _as_delimiter(flag: str, value: object) -> str:
    text = as_text(flag, value)
    if text in ("\\t", "tab"):
        return "\t"
    if len(text) != 1 or text in '"\r\n':
        raise BnemError(f"{flag} is {quoted(text)}, but must be one character such as ';', or tab.")
    return text


def _as_decimal_mark(flag: str, value: object) -> str:
    if not isinstance(value, str) or value not in (".", ","):
        raise refusal(flag, value, "a point or a comma")
    return str(value)


def _as_columns(flag: str, value: object) -> tuple[str, ...]:
    """A list of names, or the header line that the file lacks."""
    if not isinstance(value, str):
        return as_labels(flag, value)
    line = " ".join(value.splitlines())
    return tuple(next(csv.reader([line], skipinitialspace=True)))


def _as_encoding(flag: str, value: object) -> str:
    name = as_text(flag, value)
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise BnemError(f"{flag} {quoted(name)} is unknown. Try utf-8, cp1252 or utf-16.") from None
    return name


@dataclass(frozen=True)
class ReadOptions(Options):
    weight: str | None = option(_as_column)
    survey_weight: str | None = option(_as_column)
    cluster: str | None = option(_as_column)
    missing: tuple[str, ...] = labels()
    no_default_missing: bool = switch()
    unknown: str = choice("error", "missing", default="error")
    delimiter: str | None = option(_as_delimiter)
    columns: tuple[str, ...] = option(_as_columns, ())
    encoding: str = option(_as_encoding, "utf-8")
    pad_short_rows: bool = switch()
    decimal: str | None = option(_as_decimal_mark)
    sheet: str | None = label()

    def check_together(self) -> None:
        if self.weight is not None and self.survey_weight is not None:
            raise BnemError("--weight counts cases, and --survey-weight only weighs them. Pass one.")

    def remembering(self, fit: FitRecord | None) -> "ReadOptions":
        """These options, with the cells that an earlier fit read as missing still missing."""
        earlier = fit.get("options") if fit else None
        if not earlier:
            return self
        listed = earlier.get("missing")  # the file may have been edited by hand
        tokens = () if listed is None else as_labels("The model's fit.options.missing", listed)
        return replace(
            self,
            missing=tuple(dict.fromkeys([*tokens, *self.missing])),
            no_default_missing=self.no_default_missing or bool(earlier.get("no_default_missing")),
        )

    @property
    def weight_column(self) -> str | None:
        """The column of weights, of either kind."""
        return self.weight if self.survey_weight is None else self.survey_weight

    @property
    def weight_flag(self) -> str:
        return "--weight" if self.survey_weight is None else "--survey-weight"

    @property
    def tokens(self) -> tuple[str, ...]:
        """The texts that are read as blanks."""
        return self.missing if self.no_default_missing else (*DEFAULT_MISSING, *self.missing)

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
