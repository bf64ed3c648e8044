"""The job of sample: rows drawn from a model. Each is the completion of one case: the evidence of --given."""

from collections.abc import Iterable, Iterator

import numpy as np

from bnem.arrays import Floats
from bnem.data.text import TextColumn
from bnem.data.writing import Amended, Fill, NewCells, RowStream
from bnem.errors import BnemError, listing
from bnem.inference.blank_risks import blank_risks
from bnem.inference.posterior import Evidence
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options.sample import SampleJob
from bnem.progress import announce
from bnem.questions.given import given_evidence
from bnem.tasks.completion import Completer, ImpossibleCase, completer_for
from bnem.variable import Variable

CELLS_PER_BLOCK = 1_000_000
_PILOT_ROWS = 20_000  # drawn to find how common the states with a blank risk are
_RATE_SLACK = 0.02  # the pilot's own error must not refuse a rate that is just within reach


def sample(model: Model, job: SampleJob) -> RowStream:
    """The rows, which are drawn as they are asked for."""
    if isinstance(model, BayesianNetwork) and model.sequence is not None:
        from bnem.tasks.sequences.sample import SequenceSampler

        return SequenceSampler(model, job).rows()
    if job.steps is not None:
        raise BnemError("--steps is the length of sequences, and this model has no `sequence`. Leave it out.")
    completer = completer_for(model, job.machine.memory)
    evidence = given_evidence(model, job.given)
    _require_covariates(model, evidence)
    if job.given:
        _require_possible(completer, evidence, job)
    return RowStream(header_of(model.variables.values()), _blocks(model, completer, evidence, job))


def _require_covariates(model: Model, evidence: Evidence) -> None:
    for variable, (code,) in zip(model.variables.values(), evidence.block.values):
        if variable.covariate and code < 0:
            raise BnemError(
                f"The covariate {variable.name} has no distribution to draw it from. "
                f"Pass --given {variable.name}=VALUE. For many values, put them in a file, leave the other columns "
                "blank, and run `bnem impute --draws 1 --known-tables`."
            )


def _require_possible(completer: Completer, evidence: Evidence, job: SampleJob) -> None:
    try:
        completer.complete(evidence, completer.noise(np.random.default_rng(job.seed), 1))
    except ImpossibleCase:
        stated = listing(f"{name}={value}" for name, value in job.given.items())
        raise BnemError(f"The evidence {stated} is impossible under this model, so nothing can be drawn.") from None


def header_of(variables: Iterable[Variable]) -> list[str]:
    """Each variable's column, or its name if an earlier variable has that column."""
    header: dict[str, None] = {}  # an ordered set
    for variable in variables:
        column = variable.name if variable.header in header else variable.header
        if column in header:
            raise BnemError("Two variables would have the same column. Give one of them another `column`.")
        header[column] = None
    return list(header)


def _blocks(model: Model, completer: Completer, evidence: Evidence, job: SampleJob) -> Iterator[Amended]:
    width = len(model.variables)
    rows_per_block = max(1, CELLS_PER_BLOCK // width)
    # Separate streams, so that --blank does not change the values.
    for_values, for_blanks, for_pilot = np.random.default_rng(job.seed).spawn(3)
    rates = _blank_rates(model, completer, evidence, job.blank, for_pilot)
    for start in range(0, job.n, rows_per_block):
        announce("sampling", f"{start:,} of {job.n:,} rows")
        count = min(rows_per_block, job.n - start)
        columns = completer.complete(evidence, completer.noise(for_values, count)).cells
        if job.blank:
            uniforms = for_blanks.random((count, width)).T
            columns = [blanked(*of_variable) for of_variable in zip(columns, rates, uniforms)]
        lines = np.arange(start, start + count) + 1
        yield Amended(lines, kept={}, fills={at: Fill(cells) for at, cells in enumerate(columns)})


def _blank_rates(
    model: Model, completer: Completer, evidence: Evidence, rate: float, random: np.random.Generator
) -> list[Floats]:
    """For each variable, the chance of a blank in each state. It follows the risks, and is `rate` on average."""
    rates = []
    for variable in model.variables.values():
        rates.append(np.full(len(variable.states) or 1, 0 if variable.covariate else rate, float))
    risks = blank_risks(model)
    if not rate or not risks:
        return rates
    pilot = completer.complete(evidence, completer.noise(random, _PILOT_ROWS)).cells
    for risk in risks:
        cells = pilot[risk.variable]
        assert isinstance(cells, TextColumn)
        weights = np.array(risk.weights)  # the highest is 1
        highest_rate = float(weights[cells.which].mean())
        if rate > highest_rate * (1 + _RATE_SLACK):
            raise BnemError(
                f"--blank {rate:g} is out of reach: with its `blank_risk`, at most about {highest_rate:.2g} of "
                f"{list(model.variables)[risk.variable]} can be blank. Lower --blank, or bring the risks closer."
            )
        rates[risk.variable] = weights * rate / highest_rate
    return rates


def blanked(cells: NewCells, rates: Floats, uniforms: Floats) -> NewCells:
    if isinstance(cells, TextColumn):
        blank = uniforms < rates[cells.which]
        return TextColumn([*cells.texts, ""], np.where(blank, len(cells.texts), cells.which))
    return np.where(uniforms < rates[0], np.nan, cells)
