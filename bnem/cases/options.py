"""How data files are to be read."""

import codecs
import io
from dataclasses import dataclass

from bnem.errors import BnemError, quoted

DEFAULT_MISSING = ("NA", "N/A", "#N/A", "NaN", "NULL", "\\N", "?", "*")


@dataclass(frozen=True)
class ReadOptions:
    weight: str | None = None
    missing: tuple[str, ...] = ()
    no_default_missing: bool = False
    unknown: str = "error"
    delimiter: str | None = None
    columns: tuple[str, ...] = ()
    encoding: str = "utf-8"
    pad_short_rows: bool = False

    def __post_init__(self) -> None:
        if self.unknown not in ("error", "missing"):
            raise BnemError(f"--unknown is {self.unknown!r}, but must be error or missing.")
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise BnemError(f"--delimiter is {quoted(self.delimiter)}, but must be one character such as ';', or tab.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            raise BnemError(f"--encoding {quoted(self.encoding)} is unknown. Try utf-8, cp1252 or utf-16.") from None

    @property
    def tokens(self) -> tuple[str, ...]:
        return self.missing if self.no_default_missing else (*DEFAULT_MISSING, *self.missing)

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
