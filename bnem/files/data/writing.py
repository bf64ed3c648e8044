"""Writing CSV that is quoted only where needed and that a spreadsheet will not run."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from bnem.cases.amended import Amended, NewCells, RowStream
from bnem.cases.cells import TextColumn
from bnem.cases.text import guarded

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_MAY_NEED_CARE = re.compile(r'[,"\r\n=@(|!]')
_MOST_COMBINATIONS = 256


def csv_line(cells: Sequence[str], raw: bool) -> str:
    return ",".join(_escaped(cells, raw)) + "\n"


def csv_text(rows: RowStream, raw: bool) -> Iterator[str]:
    yield csv_line(rows.header, raw)
    for block in rows.blocks:
        columns = [text_column(block, at) for at in range(len(rows.header))]
        cells = [
            column.cells()
            for column in _combined([TextColumn(_escaped(texts, raw), index) for texts, index in columns])
        ]
        if len(columns) == 1:  # a reader would skip an empty line
            cells = [[cell or '""' for cell in cells[0]]]
        yield "\n".join([*map(",".join, zip(*cells)), ""])


def text_column(block: Amended, at: int) -> TextColumn:
    kept = block.kept.get(at) or TextColumn([""], np.zeros(len(block.lines), np.intp))
    if at not in block.fills:
        return kept
    cells, where = block.fills[at]
    if where is None:
        return _as_text(cells)
    new = _as_text(TextColumn(cells.texts, cells.which[where]) if isinstance(cells, TextColumn) else cells[where])
    index = kept.which.astype(np.intp)
    index[where] = new.which + np.intp(len(kept.texts))
    return TextColumn([*kept.texts, *new.texts], index)


def _as_text(cells: NewCells) -> TextColumn:
    if isinstance(cells, TextColumn):
        return cells
    distinct, index = np.unique(cells, return_inverse=True)
    texts = list(map(repr, distinct.tolist()))
    return TextColumn([*texts[:-1], ""] if texts[-1:] == ["nan"] else texts, index)


def _combined(columns: list[TextColumn]) -> list[TextColumn]:
    """Neighbours with few distinct cells become one column, which leaves far fewer strings to join in each row."""
    groups = columns[:1]
    for texts, index in columns[1:]:
        left = groups[-1]
        if len(left.texts) * len(texts) <= min(_MOST_COMBINATIONS, len(index)):
            pairs = [f"{first},{second}" for first in left.texts for second in texts]
            groups[-1] = TextColumn(pairs, left.which.astype(np.intp) * len(texts) + index)
        else:
            groups.append(TextColumn(texts, index))
    return groups


def _escaped(texts: Sequence[str], raw: bool) -> Sequence[str]:
    if not _MAY_NEED_CARE.search("".join(texts)):
        return texts
    cells = texts if raw else map(guarded, texts)
    return ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells]
