"""How an answer moves if some blanks are not random: the model is refitted under a range of blank risks."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bnem.data.cases import Subset
from bnem.data.loading import Loaded
from bnem.errors import BnemError, Notice, quoted, suggestion
from bnem.inference.blank_risks import blank_risks, risk_subset
from bnem.learning.alternatives import find_alternatives
from bnem.learning.fitting import learner_for
from bnem.learning.learner import Learner, Refit, RuledOut, never_observed
from bnem.learning.record import recorded_options
from bnem.learning.starts import local_optimum
from bnem.model.base import Model
from bnem.model.record import FitRecord, recorded_warning
from bnem.options import Policy, QueryJob, SensitivityJob, flag_name
from bnem.questions.answer import Answer, answer_of
from bnem.questions.asked import model_to_ask
from bnem.questions.findings import QueryFindings, findings_of
from bnem.questions.given import named_variables
from bnem.text import tidy

Varied = Mapping[str, Sequence[str]]  # by variable: the states whose risk is varied

# Each fit starts from the one before it, and the first of each from that at risk 1.
_FALLING_RISKS = (0.5, 0.25, 0.0)
_RISING_RISKS = (2.0, 4.0, math.inf)
# Whether the data decides the answer is judged once, at risk 1.
_AS_IT_STANDS = Policy(allow=("no-data", "unidentified", "no-finite-maximum"))


class Scenario(NamedTuple):
    """The answer under one risk."""

    risk: float
    answer: Answer | None  # None if the risk makes a case or the evidence impossible
    status: str = "converged"
    impossible: str | None = None  # the reason


class Quantity(NamedTuple):
    """One probability or mean of the answer, under each risk."""

    at: dict[str, str | None]  # the targets with their states. A continuous one has None, and this is its mean.
    values: dict[float, float]  # by risk, in rising order, without the impossible ones

    @property
    def ends(self) -> list[float]:
        """The lowest and the highest value."""
        return [min(self.values.values()), max(self.values.values())]


@dataclass(frozen=True)
class Sensitivity:
    """The result of sensitivity."""

    model: Model  # as fitted at risk 1
    job: SensitivityJob
    scenarios: list[Scenario]  # in rising order of risk
    quantities: list[Quantity]
    blank_shares: dict[str, float]  # by varied variable: the share of the cases that leave it blank
    notices: list[Notice]

    @property
    def shortfall(self) -> str | None:
        """Why some fit stopped, unless all converged."""
        for scenario in self.scenarios:
            if scenario.status != "converged":
                return f"The fit at risk {scenario.risk:g} did not converge: it reached {flag_name(scenario.status)}."
        return None

    def document(self, infinity: float | str = math.inf) -> dict[str, object]:
        """The result for programs. JSON has no infinite number, so a caller may give text for it."""
        rows = []
        for scenario in self.scenarios:
            risk = infinity if scenario.risk == math.inf else tidy(scenario.risk)
            rows.append({"risk": risk, **(scenario.answer or {"impossible": scenario.impossible})})
        return {"rows": rows, "range": self._range()}

    def _range(self) -> object:
        if self.job.joint:
            return [{"at": quantity.at, "p": quantity.ends} for quantity in self.quantities]
        of_states: dict[str, dict[str, list[float]]] = {}
        of_means: dict[str, list[float]] = {}
        for quantity in self.quantities:
            ((name, state),) = quantity.at.items()
            if state is None:
                of_means[name] = quantity.ends
            else:
                of_states.setdefault(name, {})[state] = quantity.ends
        return {**of_states, **of_means}


def vary_risks(loaded: Loaded, job: SensitivityJob, deadline: float) -> Sensitivity:
    """Fit and answer under each risk. The data must have been loaded for the model `at_risk_one`."""
    _check_states(loaded.model, job.vary)
    learner = learner_for(loaded.model, loaded.data, job.learning, deadline)
    outcome = learner.learn()
    record = FitRecord(
        options=recorded_options(outcome, job.learning, loaded.reading),
        warnings=[recorded_warning(notice) for notice in outcome.notices],
        alternatives=find_alternatives(outcome, loaded.data, job.learning, deadline),
    )
    findings = _findings(replace(outcome.model, fit=record), job, job.policy)
    job.policy.judge(notice for notice in findings.notices if notice.stops)
    middle = Scenario(1.0, _answer(findings), outcome.status)
    falling = list(_scenarios(learner, outcome.model, _FALLING_RISKS, job))
    rising = list(_scenarios(learner, outcome.model, _RISING_RISKS, job))

    scenarios = [*reversed(falling), middle, *rising]
    notices = [
        *loaded.notices,
        *outcome.notices,
        *never_observed(loaded.model, loaded.data),
        *local_optimum(outcome.runs.objectives, loaded.data.summary.weight),
        *findings.notices,
        *_left_out(scenarios),
    ]
    return Sensitivity(
        model=replace(outcome.model, fit=None),
        job=job,
        scenarios=scenarios,
        quantities=_quantities(scenarios),
        blank_shares=_blank_shares(loaded, job.vary),
        notices=notices,
    )


def check_question(model: Model, job: SensitivityJob) -> None:
    """Refuse what is wrong in the question before the data is read."""
    if not job.vary:
        raise BnemError("--vary must name a state that blanks may hide more or less often, as in --vary Smoker=yes.")
    named_variables(model, job.target, "--target")
    for name in job.given:
        model.variable(name, "--given")
    for name in job.vary:
        variable = model.variable(name, "--vary")
        if variable.continuous:
            raise BnemError(f"--vary {name} is a number, and risks are by state. Cut it into states with `bins`.")
        if variable.latent or variable.covariate:
            kind = "latent" if variable.latent else "a covariate"
            raise BnemError(f"--vary {name} is {kind}, so it has no blanks. Name a variable that is sometimes blank.")
    _check_states(model, job.vary)


def _check_states(model: Model, vary: Varied) -> None:
    for name, varied in vary.items():
        states = model.variables[name].states
        if not varied:
            raise BnemError(f"--vary {name} has no state. Name one.")
        if not states:  # the data has yet to give them
            continue
        for state in varied:
            if state not in states:
                raise BnemError(f"--vary {name} has {quoted(state)}, which is no state.{suggestion(state, states)}")
        if set(varied) == set(states):
            raise BnemError(f"--vary names every state of {name}, and a risk is relative to the others. Leave one out.")


def at_risk_one(model: Model, vary: Varied) -> Model:
    """The model with a `blank_risk` of 1 for the varied states, so that their blanks are read and planned for."""
    variables = dict(model.variables)
    for name, varied in vary.items():
        risks = {**variables[name].blank_risk, **dict.fromkeys(varied, 1.0)}
        variables[name] = replace(variables[name], blank_risk=risks)
    return replace(model, variables=variables)


def _blanks_at_risk(model: Model, vary: Varied, risk: float) -> tuple[Subset, ...]:
    """The model's `blank_risks`, with this risk for the varied states. An infinite one leaves the others 0."""
    subsets = {subset.variable: subset for subset in blank_risks(model)}
    for name, varied in vary.items():
        variable = model.variables[name]
        if risk == math.inf:
            risks = [float(state in varied) for state in variable.states]
        else:
            risks = [risk if state in varied else variable.blank_risk.get(state, 1) for state in variable.states]
        subsets[model.position[name]] = risk_subset(model.position[name], risks)
    return tuple(subsets.values())


def _scenarios(learner: Learner, start: Model, risks: Sequence[float], job: SensitivityJob) -> Iterator[Scenario]:
    for risk in risks:
        try:
            refitted = learner.refit(_blanks_at_risk(start, job.vary, risk), start)
        except RuledOut as reason:
            yield Scenario(risk, None, impossible=str(reason))
        else:
            start = refitted.model
            yield _scenario(risk, refitted, job)


def _scenario(risk: float, refitted: Refit, job: SensitivityJob) -> Scenario:
    try:
        return Scenario(risk, _answer(_findings(refitted.model, job)), refitted.status)
    except BnemError:  # the same question was answered at risk 1, so only the parameters can be at fault
        return Scenario(risk, None, refitted.status, "the evidence of --given has probability 0")


def _findings(model: Model, job: SensitivityJob, policy: Policy = _AS_IT_STANDS) -> QueryFindings:
    query = QueryJob(given=job.given, target=job.target, joint=job.joint, machine=job.machine, policy=policy)
    return findings_of(model_to_ask(model, query), query)


def _answer(findings: QueryFindings) -> Answer:
    answer = answer_of(findings)
    if "joint" in answer:
        answer["joint"] = list(answer["joint"])
    return answer


def _quantities(scenarios: Sequence[Scenario]) -> list[Quantity]:
    by_risk = {scenario.risk: list(_values(scenario.answer)) for scenario in scenarios if scenario.answer}
    return [
        Quantity(at, {risk: values[index][1] for risk, values in by_risk.items()})
        for index, (at, _) in enumerate(by_risk[1])
    ]


def _values(answer: Answer) -> Iterator[tuple[dict[str, str | None], float]]:
    """Each probability and mean of an answer, after what it is of."""
    for cell in answer.get("joint", ()):
        yield dict(cell["at"]), cell["p"]
    for name, posterior in answer.get("posterior", {}).items():
        for state, p in posterior.items():
            yield {name: state}, p
    for name, mean in answer.get("mean", {}).items():
        yield {name: None}, mean


def _blank_shares(loaded: Loaded, vary: Varied) -> dict[str, float]:
    summary = loaded.data.summary
    return {name: float(summary.blanks[loaded.model.position[name]] / summary.weight) for name in vary}


def _left_out(scenarios: Sequence[Scenario]) -> Iterator[Notice]:
    for scenario in scenarios:
        if scenario.impossible:
            message = f"at risk {scenario.risk:g} there is no answer: {scenario.impossible}."
            yield Notice("impossible-risk", message, advice="The range covers only the other risks.")
