"""Filling the single row of a request to a service, with all that can be prepared kept from one request to the next.

It takes only the plain cells: a blank, one state, or a number. Any other row is left to be read as a file is.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnem.data.cases import BLANK, Block, origins_of
from bnem.data.coders import plain_values
from bnem.data.frame_writing import to_frame
from bnem.data.reading import Rows, coder_for
from bnem.data.sentinels import is_sentinel_alone
from bnem.data.sources.base import TextBlock
from bnem.data.sources.frames import texts_of, with_index_as_columns
from bnem.data.writing import Amended, RowStream
from bnem.filling.draws import DrawModels
from bnem.filling.imputer import Completion, Imputer
from bnem.inference.blank_risks import blank_risks, with_blank_risks
from bnem.inference.posterior import Evidence
from bnem.inference.readers import OutputRows, RowReader
from bnem.options import ImputeJob

_REMEMBERED_CELLS = 10_000
_LINES = np.ones(1, np.int64)


class LoneRowImputer(Imputer):
    """Fills any number of one-row DataFrames that have the columns of its reader's. Threads may share it."""

    def __init__(self, reader: RowReader, job: ImputeJob) -> None:
        model = reader.model
        super().__init__(reader, job, DrawModels([model], None, []))
        self.standing_notices = self.notices  # of the columns and of the model. One plain row adds none.
        (self._source,) = reader.sources
        tokens = job.reading.remembering(model.fit).tokens
        self._coders = {name: coder_for(model, own, tokens, {}) for name, own in model.variables.items()}
        self._meaning = functools.lru_cache(_REMEMBERED_CELLS)(self._plain_meaning)
        self._risks = blank_risks(model)
        self._absent = self._source.absent(model) | {model.position[name] for name in job.target}

    def filled(self, row: pd.DataFrame) -> pd.DataFrame | None:
        """The row with its blanks filled, or None if it calls for a warning or for a closer reading."""
        columns = [column for _, column in with_index_as_columns(row).items()]
        block = self._coded(list(map(_lone_text, columns)))
        if block is None:
            return None
        evidence = with_blank_risks(Evidence(block, (), self.reader.file_names), self._risks, self._absent)
        completion = Completion(*self._complete(evidence, first_row=0))
        if completion.undecided.any():
            return None
        answered, ahead = np.ones(1, bool), np.zeros(1, int)
        rows = Rows(self._source, TextBlock({}, _LINES), block, answered)
        fills = self._fills(OutputRows(rows, slice(1), completion, answered, ahead))
        return to_frame(RowStream(self._columns.names, iter([Amended(_LINES, {}, fills)])), row, columns)

    def _coded(self, texts: Sequence[str]) -> Block | None:
        model, columns = self.reader.model, self._source.columns
        if columns.weight is not None or columns.cluster is not None:
            return None
        codes: dict[str, float] = dict.fromkeys(model.variables, BLANK)
        numbers = dict.fromkeys(model.continuous, np.nan)
        for name, position in columns.variables.items():
            if text := texts[position]:
                value = self._meaning(name, text)
                if value is None or name in self.job.target:  # whose cell would show how to spell the answer
                    return None
                if name in numbers:
                    numbers[name], value = value, 0
                codes[name] = value
        if any(codes[name] == BLANK for name in model.covariates):
            return None
        states, continuous = np.array([*codes.values()], np.int16)[:, None], np.array([*numbers.values()])[:, None]
        return Block(states, np.ones(1), origins_of(0, _LINES), continuous)

    def _plain_meaning(self, name: str, text: str) -> float | None:
        """The state or the number that a text stands for, or None if it is anything else."""
        coder = self._coders[name]
        if coder.reads_measurements and is_sentinel_alone(plain_values([text], False)[0]):
            return None
        (value,) = coder.code([text], False).values.tolist()
        is_known = value == value if self.reader.model.variables[name].continuous else value >= 0
        return value if is_known else None


def _lone_text(column: pd.Series) -> str:
    value = column.array[0]
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) is True else texts_of(column)[0]
