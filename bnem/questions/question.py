"""What a query asks, checked against the model."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bnem.data.cases import Block, Subset
from bnem.errors import BnemError, listing, quoted
from bnem.inference.blank_risks import risk_subset
from bnem.inference.posterior import Evidence, continuous_cells
from bnem.limits import MAX_TABLE_CELLS, MAX_TABLE_VARIABLES
from bnem.model.base import Model
from bnem.options import QueryJob
from bnem.questions.asked import reading_of
from bnem.questions.given import given_case, named_variables, state_weights, subset_code
from bnem.variable import reached

MAX_GROUPS = 10_000


@dataclass(frozen=True)
class Question:
    """A query's targets, and the *scenarios* in which they are asked for.

    There is a scenario for each group of --by. With --versus, a second one for each group follows those.
    """

    job: QueryJob
    discrete: list[str]  # the targets that have states
    continuous: list[str]
    by: list[str]
    groups: list[tuple[str, ...]]  # the states of `by`; without --by, one empty group
    evidence: Evidence  # a case for each scenario. What --do sets counts as observed.
    known: frozenset[str]  # the variables that have one value in each scenario
    log_scale: float  # what was taken out of the weights of --likelihood, so that none is above 1
    left_out: Sequence[str] = ()  # in the question that --explain makes of it: the finding that each group lacks

    @property
    def targets(self) -> list[str]:
        """All the targets, the discrete ones first."""
        return [*self.discrete, *self.continuous]

    @property
    def stated(self) -> set[str]:
        """The variables that are known, or partly known, or have a likelihood."""
        return {*self.job.given, *self.job.do, *self.by, *self.job.likelihood}

    def summed_over(self, model: Model) -> list[str]:
        """The variables that the answer tells of. --most-probable and --rank look at all that are not known."""
        if not (self.job.most_probable or self.job.rank):
            return self.targets
        return list(dict.fromkeys([*self.targets, *self.open_variables(model)]))

    def open_variables(self, model: Model) -> list[str]:
        """The variables that have a distribution, and are not known."""
        return [name for name, own in model.variables.items() if name not in self.known and not own.covariate]


def question_of(model: Model, job: QueryJob) -> Question:
    """The question that a query's options put to a model."""
    by = named_variables(model, job.by, "--by")
    targets = named_variables(model, job.target, "--target")
    groups = _groups(model, job, by, targets)
    subsets: dict[Subset, int] = {}
    block = _scenarios(model, job, by, len(groups), subsets)
    log_scale = _add_likelihoods(model, job, block, subsets)
    stated = {*job.given, *job.do, *by, *(reading_of(name) for name in job.likelihood if name in model.continuous)}
    first, last = block.values[:, 0].tolist(), block.values[:, -1].tolist()  # a scenario of each side
    known = frozenset([name for name in stated if min(first[at := model.position[name]], last[at]) >= 0])
    for name in job.do:
        if name not in known:
            raise BnemError(f"--do sets {name} to one state, not to a choice of them. Ask about each in turn.")
    if not targets:
        targets = [name for name, own in model.variables.items() if name not in stated and not own.covariate]

    question = Question(
        job=job,
        discrete=[name for name in targets if not model.variables[name].continuous],
        continuous=[name for name in targets if model.variables[name].continuous],
        by=by,
        groups=groups,
        evidence=Evidence(block, list(subsets), plans=None if model.replicates is None else {}),
        known=known,
        log_scale=log_scale,
    )
    _require_covariates(model, question)
    _require_bounded_answer(model, question)
    return question


def ancestors(model: Model, names: Iterable[str], cut: Collection[str]) -> set[str]:
    """The variables and their ancestors, once the edges into those in `cut` are gone."""
    return reached(names, lambda name: () if name in cut else model.variables[name].parents)


def _groups(model: Model, job: QueryJob, by: list[str], targets: list[str]) -> list[tuple[str, ...]]:
    if not by:
        return [()]
    rivals: dict[str, Collection[str]]
    rivals = {"--given": job.given, "--likelihood": job.likelihood, "--do": job.do, "--target": targets}
    for name in by:
        if model.variables[name].continuous:
            raise BnemError(f"--by runs over states, and {name} is a number. Ask with --given {name}=VALUE for each.")
        for flag, names in rivals.items():
            if name in names:
                raise BnemError(f"{name} is in both --by and {flag}. Keep one.")
    if model.cells(by) > MAX_GROUPS:
        raise BnemError(f"--by {listing(by)} makes more than {MAX_GROUPS:,} groups. Use fewer variables.")
    return list(model.combinations(by))


def _scenarios(model: Model, job: QueryJob, by: list[str], groups: int, subsets: dict[Subset, int]) -> Block:
    sides = [given_case(model, {"--given": job.given, "--do": job.do}, subsets)]
    if job.versus:
        for name in job.versus:
            model.variable(name, "--versus")
            if name not in job.given and name not in job.do:
                raise BnemError(
                    f"--versus changes a value of --given or --do, and neither has {name}. Add --given {name}=VALUE."
                )
        values = {"--given": _without(job.given, job.versus), "--do": _without(job.do, job.versus)}
        sides.append(given_case(model, {**values, "--versus": job.versus}, subsets))
    block = Block.joined(sides) if job.versus else sides[0]
    if by:
        block = block.select(np.repeat(np.arange(len(sides)), groups))
        for name, codes in zip(by, np.unravel_index(np.arange(groups), model.shape(by))):
            block.values[model.position[name]] = np.tile(codes, len(sides))
    return block


def _add_likelihoods(model: Model, job: QueryJob, block: Block, subsets: dict[Subset, int]) -> float:
    """Put the uncertain evidence into every scenario, and give `Question.log_scale`."""
    log_scale = 0.0
    for name, own in job.likelihood.items():
        if model.variables[name].continuous:
            block.values[model.position[reading_of(name)]] = 0
            continuous_cells(model, block)[reading_of(name)][:] = own["value"]
        else:
            at, weights = model.position[name], state_weights(model, name, own)
            block.values[at] = subset_code(risk_subset(at, weights), subsets)
            log_scale += math.log(max(weights))
    return log_scale


def _without(values: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if name not in names}


def _require_covariates(model: Model, question: Question) -> None:
    """Refuse a question that would need the distribution of a covariate."""
    unknown = [name for name in model.covariates if name not in question.known]
    if not unknown:
        return
    needed = ancestors(model, [*question.summed_over(model), *question.stated], cut=question.job.do)
    lacking = [name for name in unknown if name in needed]
    if not lacking:
        return
    noun = "covariate" if len(lacking) == 1 else "covariates"
    fix = "Pass " + " ".join(f"--given {name}=VALUE" for name in lacking[:3]) + (" and so on" if lacking[3:] else "")
    if discrete := [name for name in lacking if not model.variables[name].continuous]:
        fix += f", or --by {quoted(','.join(discrete))} for an answer at each state"
    raise BnemError(f"The answer depends on the {noun} {listing(lacking, len(lacking))}, with no one value. {fix}.")


def _require_bounded_answer(model: Model, question: Question) -> None:
    names = question.discrete
    if not (question.job.joint or question.by):
        return
    if not question.job.joint:
        size = sum(model.shape(names)) + len(question.continuous) ** 2
    elif all(variable.continuous for variable in model.declared):
        raise BnemError("--joint does not apply to a gaussian model, whose `covariance` already gives the joint.")
    elif question.continuous:
        first = question.continuous[0]
        raise BnemError(f"--joint is a table of states, and {first} is a number. Name the others with --target.")
    else:
        size = math.prod(model.shape(names))
        if not names or len(names) > MAX_TABLE_VARIABLES or size > MAX_TABLE_CELLS:
            raise BnemError(
                f"--joint takes 1 to {MAX_TABLE_VARIABLES} targets with at most {MAX_TABLE_CELLS:,} cells between "
                f"them, and this query has {len(names):,} targets. Name them with --target."
            )
    if question.by and size * len(question.groups) > MAX_TABLE_CELLS:
        raise BnemError(f"--by would give more than {MAX_TABLE_CELLS:,} numbers. Use fewer groups, or fewer targets.")
