"""What a job has read, as a line for standard error."""

from collections.abc import Mapping

from bnem.data.tally import Tally
from bnem.errors import counted


def token_counts(tokens: Mapping[str, int]) -> str:
    """The tokens that were read as missing, each with how often."""
    return ", ".join(f"{token} ({count:,})" for token, count in sorted(tokens.items()) if count)


def reading_summary(tally: Tally, detail: str = "") -> str:
    """`detail` ends the sentence on the rows."""
    text = f"Read {counted(tally.rows, 'row')}"
    if empty := tally.rows - tally.observed_rows:
        text += f", {empty:,} of them empty"
    text += f"{detail}."
    if tokens := token_counts(tally.tokens):
        text += f" Missing tokens: {tokens}."
    return text
