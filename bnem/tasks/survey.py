"""What the columns of a file hold, before there is a model."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bnem.cases.coders import MAX_FOUND_STATES
from bnem.cases.columns import Header
from bnem.cases.options import ReadOptions
from bnem.cases.states import sorted_states
from bnem.cases.text import Matcher, folded, numeral, state_name, trimmed, unguarded
from bnem.errors import BnemError, Problems, listing, quoted
from bnem.files.data.sources import open_sources

_MOST_NUMERIC_STATES = 12
_IDENTIFIER_NAMES = ("id", "rownames", "index", "key", "uuid")


@dataclass
class Column:
    name: str
    counts: Counter[str] = field(default_factory=Counter)  # by state; stops growing past the limit
    rows: int = 0

    @property
    def numeric(self) -> bool:
        return all(numeral(state) is not None for state in self.counts)

    def states(self) -> tuple[str, ...]:
        partly_known = (
            s for s in self.counts if "|" in s and all(trimmed(part) in self.counts for part in s.split("|"))
        )
        return sorted_states(self.counts.keys() - set(partly_known))

    @property
    def needs_bins(self) -> bool:
        return self.numeric and len(self.counts) > _MOST_NUMERIC_STATES

    @property
    def is_identifier(self) -> bool:
        if len(self.counts) < max(self.counts.total(), 2):
            return False
        named_so = folded(self.name) in _IDENTIFIER_NAMES or self.name.endswith(("_id", "Id", "ID"))
        return named_so or (len(self.counts) > _MOST_NUMERIC_STATES and not self.numeric)

    def objection(self) -> str | None:
        """Why the column is no discrete variable as it stands."""
        distinct = len(self.counts)
        if not distinct:
            return "no values"
        if self.is_identifier:
            return "looks like an identifier"
        many = f"over {MAX_FOUND_STATES:,}" if distinct > MAX_FOUND_STATES else distinct
        if self.needs_bins:
            return f"{many} different numbers: choose bins"
        if distinct > MAX_FOUND_STATES or distinct > max(30, self.counts.total() / 4):
            return f"{many} different values: an identifier or free text?"
        return None

    def quartiles(self) -> list[str]:
        values, counts = np.array([(float(state), count) for state, count in self.counts.items()]).T
        edges = np.quantile(np.clip(values, -1e300, 1e300), [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf")
        return [repr(edge).removesuffix(".0") for edge in sorted({float(f"{edge:.4g}") for edge in edges})]


def survey(data: Any, options: ReadOptions) -> list[Column]:
    missing = Matcher(((token, token) for token in options.tokens), numeric=True)
    with ExitStack() as stack:
        source = open_sources([data], [], options, stack)[0]
        header, comma = source.header, source.header.decimal_comma
        columns = [Column(unguarded(trimmed(name))) for name in header.names]
        for block in source.blocks(range(len(columns)), 1, Problems()):
            for column, (texts, index) in zip(columns, block.columns.values()):
                column.rows += len(index)
                for text, count in zip(texts, np.bincount(index, minlength=len(texts)).tolist()):
                    if len(column.counts) > MAX_FOUND_STATES:
                        break
                    if count and trimmed(text) and not missing.find(text, comma):
                        column.counts[state_name(unguarded(trimmed(text)), comma)] += count
    if not columns or not columns[0].rows:
        raise BnemError(f"{header.place.name}: there are no rows below the header to take states from.")
    if header.place.line:
        _refuse_data_as_header(header, columns, missing)
    return columns


def _refuse_data_as_header(header: Header, columns: list[Column], missing: Matcher[str]) -> None:
    suspects = [
        column.name
        for column in columns
        if state_name(column.name, header.decimal_comma) in column.counts
        or missing.find(column.name)
        or (numeral(column.name, header.decimal_comma) is not None and column.numeric)
    ]
    if suspects and 2 * len(suspects) >= sum(bool(column.name) for column in columns):
        raise BnemError(
            f"{header.place}: this line looks like data, not a header: {listing(map(quoted, suspects), 5)}. "
            "Name the columns with --columns a,b,c."
        )
