"""The model that a query is put to: the fitted one, unrolled if it is of sequences, with a child for each reading.

A *reading* is uncertain evidence on a continuous variable: a value that was measured with a normal error.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bnem.arrays import Floats, Ints
from bnem.data.coders import MAX_MAGNITUDE
from bnem.errors import BnemError
from bnem.families.gaussian import Gaussian
from bnem.model.base import Model
from bnem.model.keeping import kept_with_model
from bnem.model.network import BayesianNetwork
from bnem.model.sequence import at_step, split_step, unrolled
from bnem.options import QueryJob, split_names
from bnem.variable import Variable

_LEAST_SD, _MOST_SD = 1e-100, 1e100


@dataclass(frozen=True, eq=False)
class Asked:
    """The model whose variables a query names, beside the one that was fitted."""

    model: Model
    template: Model
    parameters_of: Mapping[str, str]  # by variable: the template's variable whose parameters it has
    positions: Ints | slice  # of its parameters among the template's
    of_readings: Floats = field(default_factory=lambda: np.zeros(0))  # the parameters that follow those

    def parameters(self, of_template: Floats) -> Floats:
        """The model's parameters, if the template had these."""
        return np.concatenate([of_template[self.positions], self.of_readings])


def model_to_ask(template: Model, job: QueryJob, also_given: Iterable[str] = ()) -> Asked:
    """The model for a query. One of sequences is unrolled as far as the last step that is named."""
    asked = _unrolled(template, _last_step(template, job, also_given) if template.has_sequences else None)
    uncertain = [asked.model.variable(name, "--likelihood") for name in job.likelihood]
    for variable in uncertain:
        if variable.covariate:
            raise BnemError(
                f"--likelihood weighs a variable's probabilities, and {variable.name} is a covariate, which has none. "
                f"Pass --given {variable.name}=VALUE."
            )
    variances = tuple(
        (own.name, _variance_of_error(own, job.likelihood[own.name])) for own in uncertain if own.continuous
    )
    return _with_readings(asked.model, asked, variances) if variances else asked


def _last_step(template: Model, job: QueryJob, also_given: Iterable[str]) -> int:
    assert isinstance(template, BayesianNetwork)

    def is_name(text: str) -> bool:
        return text in template.variables or text.rpartition("@")[0] in template.variables

    by_flag = {
        "--given": [*job.given, *also_given],
        "--likelihood": job.likelihood,
        "--do": job.do,
        "--versus": job.versus,
        "--target": [name for text in job.target for name in split_names(text, is_name)],
        "--by": [name for text in job.by for name in split_names(text, is_name)],
    }
    return max((_step_of(template, text, flag) for flag, texts in by_flag.items() for text in texts), default=1)


@kept_with_model
def _unrolled(template: Model, steps: int | None) -> Asked:
    template.require_parameters()
    if steps is None:
        return Asked(template, template, {name: name for name in template.variables}, slice(None))
    assert isinstance(template, BayesianNetwork)
    network, parameters_of, _ = unrolled(template, steps)
    arbitrary = template.unidentified_variables()
    unidentified = tuple(name for name, source in parameters_of.items() if source in arbitrary)
    positions = np.concatenate([np.r_[template.parameter_spans[source]] for source in parameters_of.values()])
    replicates = None if template.replicates is None else template.replicates[:, positions]
    network = replace(network, fit=template.fit, replicates=replicates, unidentified=unidentified)
    return Asked(network, template, parameters_of, positions)


def _step_of(template: BayesianNetwork, text: str, flag: str) -> int:
    name, step = split_step(template, text, flag)
    if step is None and not template.variables[name].static:
        raise BnemError(f"{flag} {name} changes from step to step. Name one, as in {at_step(name, 3)}.")
    return step or 1


def reading_of(name: str) -> str:
    """The name of the child that holds a variable's reading."""
    return f"the reading of {name}"


def _variance_of_error(variable: Variable, reading: Mapping[str, float]) -> float:
    """That of a `log` variable is on the scale of the logarithm."""
    name = variable.name
    if reading.keys() != {"value", "sd"}:
        raise BnemError(
            f"{name} is a number, so --likelihood takes a value and the standard deviation of its error: "
            f'{name}=2.5+-0.3, or in Python {{"value": 2.5, "sd": 0.3}}.'
        )
    if abs(reading["value"]) > MAX_MAGNITUDE:
        raise BnemError(f"--likelihood {name} has {reading['value']:g}, which is beyond {MAX_MAGNITUDE:g}.")
    if variable.log and reading["value"] <= 0:
        raise BnemError(f"--likelihood {name} has {reading['value']:g}, which is not positive, so it has no logarithm.")
    sd = reading["sd"] / reading["value"] if variable.log else reading["sd"]
    if not _LEAST_SD <= sd <= _MOST_SD:
        fix = f"Pass --given {name}=VALUE." if sd < 1 else "Leave it out."
        raise BnemError(f"--likelihood {name} has a standard deviation of {reading['sd']:g}. {fix}")
    return sd**2


@kept_with_model
def _with_readings(network: Model, asked: Asked, variances: tuple[tuple[str, float], ...]) -> Asked:
    assert isinstance(network, BayesianNetwork)
    variables, families, parameters_of = dict(network.variables), dict(network.families), dict(asked.parameters_of)
    rows = np.array([[1, 0, variance] for _, variance in variances])  # the weight, the intercept and the variance
    for (name, _), row in zip(variances, rows):
        child = reading_of(name)
        variables[child] = Variable(child, parents=(name,), continuous=True, log=variables[name].log)
        families[child], parameters_of[child] = Gaussian(rows=row[None]), parameters_of[name]
    replicates = network.replicates
    if replicates is not None:
        replicates = np.hstack([replicates, np.tile(rows.ravel(), (len(replicates), 1))])
    network = replace(network, variables=variables, families=families, replicates=replicates)
    return replace(asked, model=network, parameters_of=parameters_of, of_readings=rows.ravel())
