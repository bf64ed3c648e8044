"""bnem sample."""

import numbers
from collections.abc import Iterator

import numpy as np

from bnem.cases.amended import Amended, Fill, NewCells, RowStream
from bnem.cases.block import BLANK, Block
from bnem.cases.cells import TextColumn
from bnem.errors import BnemError
from bnem.inference.posterior import Evidence
from bnem.learning.options import require_range
from bnem.model.base import Model
from bnem.runtime.arrays import Bools
from bnem.runtime.progress import announce
from bnem.tasks.impute import completer_for

_CELLS_PER_BLOCK = 1_000_000


def sample(model: Model, n: int, blank: float, seed: int, memory: int) -> RowStream:
    if isinstance(n, bool) or not isinstance(n, numbers.Integral) or n < 0:
        raise BnemError(f"-n is {n!r}, but must be a whole number of at least 0.")
    require_range("blank", blank, numbers.Real, 0, 1)
    require_range("seed", seed, numbers.Integral, 0)
    completer, width = completer_for(model, memory), len(model.variables)
    nothing = np.full((width, 1), np.nan) if model.kind == "gaussian" else np.full((width, 1), BLANK, np.int16)
    for_values, for_blanks = np.random.default_rng(seed).spawn(2)
    size = max(1, _CELLS_PER_BLOCK // width)

    def blocks() -> Iterator[Amended]:
        for start in range(0, n, size):
            announce("sampling", f"{start:,} of {n:,} rows")
            count = min(size, n - start)
            cells = completer.complete(Evidence(Block.unweighted(nothing)), completer.noise(for_values, count)).cells
            if blank:
                cells = list(map(_blanked, cells, blank > for_blanks.random((count, width)).T))
            yield Amended(np.arange(start, start + count) + 1, {}, dict(enumerate(map(Fill, cells))))

    header: dict[str, None] = {}
    for variable in model.variables.values():
        header[variable.name if variable.header in header else variable.header] = None
    if len(header) < width:
        raise BnemError("Two variables would have the same column. Give one of them another `column`.")
    return RowStream(list(header), blocks())


def _blanked(cells: NewCells, where: Bools) -> NewCells:
    if isinstance(cells, TextColumn):
        return TextColumn([*cells.texts, ""], np.where(where, len(cells.texts), cells.which))
    return np.where(where, np.nan, cells)
