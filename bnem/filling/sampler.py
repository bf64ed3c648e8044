"""Rows drawn from a model. Each case is a completion of one and the same evidence, which may observe nothing."""

from collections.abc import Iterable, Iterator

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.data.sources.base import TextColumn
from bnem.data.times import sampled_times
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import BnemError
from bnem.filling.cells import as_cells, blanked
from bnem.inference.blank_risks import blank_risks
from bnem.inference.posterior import Evidence, Posterior, cells_by_name
from bnem.model.base import SequenceKeys
from bnem.options import SampleJob
from bnem.progress import announce
from bnem.variable import Variable

CELLS_PER_BLOCK = 1_000_000
_PILOT_ROWS = 20_000  # drawn to find how common the states with a blank risk are
_RATE_SLACK = 0.02  # the pilot's own error must not refuse a rate that is just within reach


def sampled_rows(posterior: Posterior, case: Evidence, job: SampleJob) -> RowStream:
    """The rows of `job.n` completions of a case, which are drawn as they are asked for."""
    keys = posterior.model.sequence or SequenceKeys()
    if job.steps is not None and keys.id is None and job.n > 1:
        raise BnemError("The model's `sequence` has no `id` to tell sequences apart. Add one, or pass -n 1.")
    header = [name for name in (keys.id, keys.time) if name is not None] + _header(posterior.model.declared)
    return RowStream(header, _blocks(posterior, case, keys, job))


def _header(variables: Iterable[Variable]) -> list[str]:
    """Each variable's column, or its name if an earlier variable has that column."""
    header: dict[str, None] = {}  # an ordered set
    for variable in variables:
        column = variable.name if variable.header in header else variable.header
        if column in header:
            raise BnemError("Two variables would have the same column. Give one of them another `column`.")
        header[column] = None
    return list(header)


def _blocks(posterior: Posterior, case: Evidence, keys: SequenceKeys, job: SampleJob) -> Iterator[Amended]:
    model, steps = posterior.model, case.block.size
    width = len(model.declared)
    per_block = max(1, CELLS_PER_BLOCK // (width * steps))
    # Separate streams, so that --blank does not change the values.
    for_values, for_blanks, for_pilot = np.random.default_rng(job.seed).spawn(3)
    rates = _blank_rates(posterior, case, job.blank, for_pilot)
    for start in range(0, job.n, per_block):
        announce("sampling", f"{start * steps:,} of {job.n * steps:,} rows")
        count = min(per_block, job.n - start)
        block = posterior.sample(case, count, for_values)
        drawn = cells_by_name(model, block)
        columns = [as_cells(own, drawn[own.name].reshape(steps, count).T.ravel()) for own in model.declared]
        if job.blank:
            uniforms = for_blanks.random((count, steps, width))
            for at, variable in enumerate(model.declared):
                own = uniforms[:, :1, at].repeat(steps) if variable.static else uniforms[:, :, at].reshape(-1)
                columns[at] = _blanked(columns[at], rates[variable.name], own)
        columns = [*_key_columns(keys, np.arange(start, start + count), steps), *columns]
        lines = np.arange(start * steps, (start + count) * steps) + 1
        yield Amended(lines, kept={}, fills={at: Fill(cells) for at, cells in enumerate(columns)})


def _key_columns(keys: SequenceKeys, sequences: Ints, length: int) -> Iterator[NewCells]:
    """The id and the time of each step of some sequences, which count from 0."""
    if keys.id is not None:
        yield np.repeat(sequences + 1, length)
    if keys.time is not None:
        steps = np.tile(np.arange(length), len(sequences))
        yield sampled_times(steps, keys)


def _blank_rates(posterior: Posterior, case: Evidence, rate: float, random: Random) -> dict[str, Floats]:
    """For each variable, the chance of a blank in each state. It follows the risks, and is `rate` on average."""
    model = posterior.model
    rates = {own.name: np.full(len(own.states) or 1, 0 if own.covariate else rate, float) for own in model.declared}
    risks = blank_risks(model)
    if not rate or not risks:
        return rates
    pilot = posterior.sample(case, _PILOT_ROWS, random)
    for risk in risks:
        name = list(model.variables)[risk.variable]
        weights = np.array(risk.weights)  # the highest is 1
        highest_rate = float(weights[pilot.values[risk.variable]].mean())
        if rate > highest_rate * (1 + _RATE_SLACK):
            raise BnemError(
                f"--blank {rate:g} is out of reach: with its `blank_risk`, at most about {highest_rate:.2g} of "
                f"{name} can be blank. Lower --blank, or bring the risks closer."
            )
        rates[name] = weights * rate / highest_rate
    return rates


def _blanked(cells: NewCells, rates: Floats, uniforms: Floats) -> NewCells:
    return blanked(cells, uniforms < rates[cells.which if isinstance(cells, TextColumn) else 0])
