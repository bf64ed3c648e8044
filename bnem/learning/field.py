"""Learning a Markov field: its starts, its fit, and what is reported about the fit."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, weighted_log_sum
from bnem.data.cases import Cases, Subset, distinct_cases
from bnem.data.dataset import Dataset
from bnem.errors import Notice
from bnem.inference.choice import blank_case, build_engine, prepare
from bnem.inference.engine import Cost
from bnem.inference.structure import Structure, scaled_potentials
from bnem.learning.em import Estimate, ImpossibleStart, Limits, Run, run_em
from bnem.learning.identifiability import Verdict, check_field
from bnem.learning.ipf import NEARLY_ZERO_LOG, Distribution, FieldParameters, FieldProblem, Margins
from bnem.learning.learner import FieldFigures, Learner, Outcome, Refit, impossible_case, never_seen
from bnem.learning.starts import Runs, Starts, best_of_starts
from bnem.model.base import Model
from bnem.model.field import MarkovField
from bnem.options import FitOptions
from bnem.threads import OutOfTime, stopping_at

_WIDEST_START = 100.0  # of a clique's log-potentials; far past it, marginals round to zero
_LARGEST_DF = 1e300  # a larger one would not fit the float that most readers turn it into

# `runs_away` makes its two fits only if the moments nearly match, and some clique's potentials are far apart.
_NEARLY_MATCHED = 1e-3  # the largest gap in a moment
_SUSPECT_RANGE = 3  # of a clique's log-potentials

# In units of the lightest case.
_MORE_SMOOTHING = 1e-2
_LESS_SMOOTHING = 1e-4
_EMPTY_MARGIN = 0.1

_SMOOTHED_PASSES = 200
_SMOOTHED_RESOLUTION = 20  # the extra fits match moments to this part of the pseudo-cases' share of the data
_LEAST_TOLERANCE = 1e-14  # below it lies only rounding
_SHARPNESS = 5  # a joint state counts in proportion to this power of its fall, so that the worst ones decide
_RUNAWAY_FALL = 2  # in a log-probability: between the 0 of a finite maximum and log 100 = 4.6

# In `field_rank` features have a range of 1, so these bounds need no unit.
_ROUNDING = 1e-13  # a smaller contrast is zero
_LEAST_SINGULAR_VALUE = 1e-9  # a direction with a smaller one adds nothing

Interaction = frozenset[int]  # of these variables
Term = tuple[tuple[int, int], ...]  # one coefficient of an interaction, as sorted (variable, state) pairs


class FieldLearner(Learner):
    """Fits the potentials of a Markov field."""

    def __init__(self, field: MarkovField, data: Dataset, options: FitOptions, deadline: float) -> None:
        self.field = field
        self.data = data
        self.options = options
        self.structure = Structure.of_field(field)
        self.parameters = FieldParameters(field, self.structure)
        self.hidden = never_seen(field, data)
        self.starts = field_starts(self.parameters, self.hidden, options.plain)
        # Any gain counts as small, since the moments decide when a field has converged.
        self.limits = Limits(gain=math.inf, max_iter=options.max_iter, deadline=deadline, plain=options.plain, label="")
        self.engine_name = "pgmpy" if options.engine == "pgmpy" else "compiled"
        blank_engine = build_engine(self.engine_name, self.structure, blank_case(self.structure), data.resources)
        self.engine = prepare(self.structure, data, self.engine_name).engine
        self.problem = FieldProblem(
            parameters=self.parameters,
            data_engine=self.engine,
            blank_engine=blank_engine,
            cases=data.summary.weight,
            ess=options.ess or 0,
            method=options.method or "ipf",
            tolerance=options.tolerance(field.kind),
            deadline=deadline,
        )

    @cached_property
    def parameter_count(self) -> int:
        return field_rank(self.parameters)

    @property
    def start_count(self) -> int:
        return self.starts.count(self.options.restarts)

    def cost(self) -> Cost:
        """One pass over the cases, and one over the model alone for each clique."""
        data = self.engine.cost()
        model = self.problem.blank_engine.cost()
        work = data.work + len(self.field.cliques) * model.work
        return data._replace(work=work, memory=data.memory + model.memory)

    def _learn(self) -> Outcome:
        runs = self._best_of_starts()
        run = runs.best
        fitted = self._fitted(run.final)
        verdict = self._verdict(run)
        return Outcome(
            model=fitted,
            method=self.problem.method,
            engine=self.engine_name,
            runs=runs,
            parameters=self.parameter_count,
            notices=verdict.notices,
            identifiability=verdict.depth,
            field_figures=field_figures(fitted, self.structure, self.data, run.final, self.parameter_count),
        )

    def _refit(self, risks: Sequence[Subset], start: Model) -> Refit:
        """A field's start has no zeros, so it rules out no case."""
        assert isinstance(start, MarkovField)
        problem = replace(self.problem, data_engine=self.engine.with_risks(risks))
        theta = field_starts(FieldParameters(start, self.structure), hidden=[], plain=False).base
        run = run_em(problem, theta, self.limits)
        return Refit(self._fitted(run.final), run.status)

    def _best_of_starts(self) -> Runs[Margins]:
        try:
            return best_of_starts(self.problem, self.starts, self.options.restarts, self.options.seed, self.limits)
        except ImpossibleStart as start:
            cliques = self.parameters.cliques(start.theta, np.zeros(self.structure.cells))
            raise impossible_case(replace(self.field, cliques=cliques), self.data, self.options.plain) from None

    def _fitted(self, estimate: Estimate[Margins]) -> MarkovField:
        return replace(self.field, cliques=self.parameters.cliques(estimate.theta, estimate.statistics.model.marginals))

    def _verdict(self, run: Run[Margins]) -> Verdict:
        """Whether the data determines the fit. If time runs out in the checks, that becomes the run's status."""
        if run.status != "time_limit":
            try:
                with stopping_at(self.limits.deadline):
                    verdict = check_field(self.problem, run.final, self.data, self.parameter_count)
                    return verdict._replace(notices=[*verdict.notices, *self._no_finite_maximum(run.final)])
            except OutOfTime:
                run.status = "time_limit"
        return check_field(self.problem, run.final, self.data, self.parameter_count, counts_only=True)

    def _no_finite_maximum(self, final: Estimate[Margins]) -> Iterator[Notice]:
        if runs_away(self.problem, final, self._lightest_case()):
            message = "no finite maximum exists: the likelihood keeps rising as some potentials go to 0 or infinity."
            advice = "The marginals are right, but the potentials and weights are arbitrary. Smooth with --ess 1."
            yield Notice("no-finite-maximum", message, advice=advice)

    def _lightest_case(self) -> float:
        """The least weight of a case, or 1 if that is less."""
        return min(self.data.parts.collect(lambda cases: float(cases.weights().min(initial=1))))


def field_starts(parameters: FieldParameters, hidden: list[str], plain: bool) -> Starts:
    """A field's recipe for starts: uniform where nothing is given, but random around a hidden variable.

    With `plain`, given weights are taken exactly as they are.
    """
    given = parameters.given()
    unset = np.isnan(given)
    base = np.where(unset, 0, given)
    neutral = unset
    if not plain:
        base = _tempered(parameters, base)
        neutral = unset | _in_uniform_clique(parameters, base)
    near_hidden = _near_hidden(parameters, hidden)
    return Starts(
        base=base,
        saddle=near_hidden & neutral,
        near_hidden=near_hidden,
        free=np.ones(parameters.size, bool),
        draw=lambda random: random.normal(size=parameters.size),
        unguided=bool((near_hidden & unset).any()),
    )


def _tempered(parameters: FieldParameters, theta: Floats) -> Floats:
    """Theta with no zero potential, and no clique so sharp that a step could not move it."""
    theta = np.where(theta == -math.inf, NEARLY_ZERO_LOG, theta)
    logs = parameters.log_potentials(theta)
    for span in parameters.spans:
        width = np.ptp(logs[span.cells])
        if width > _WIDEST_START:
            theta[span.weights] *= _WIDEST_START / width
    return theta


def _in_uniform_clique(parameters: FieldParameters, theta: Floats) -> Bools:
    """[weight]: whether all the weights of its clique are 0."""
    uniform = np.zeros(parameters.size, bool)
    for span in parameters.spans:
        uniform[span.weights] = not theta[span.weights].any()
    return uniform


def _near_hidden(parameters: FieldParameters, hidden: list[str]) -> Bools:
    """[weight]: whether its clique links a hidden variable to another variable."""
    near = np.zeros(parameters.size, bool)
    for clique, span in zip(parameters.field.cliques, parameters.spans):
        near[span.weights] = len(clique.variables) > 1 and any(name in hidden for name in clique.variables)
    return near


class _Tally(NamedTuple):
    codes: Ints  # [variable, case]
    weights: Floats  # [case]


def field_figures(
    fitted: MarkovField, structure: Structure, data: Dataset, final: Estimate[Margins], rank: int
) -> FieldFigures:
    """A fitted field's log Z and, on complete data, its deviance and degrees of freedom."""
    log_z = _log_z(fitted, structure, final.statistics.model.log_sum)
    if not _complete(data):
        return FieldFigures(log_z)
    deviance = 2 * (_saturated_log_likelihood(data) - final.log_likelihood)
    df = math.prod(structure.sizes) - 1 - rank
    if df >= _LARGEST_DF:
        return FieldFigures(log_z, deviance)
    return FieldFigures(log_z, max(deviance, 0.0), df)


def _log_z(fitted: MarkovField, structure: Structure, log_sum: float) -> float:
    """Log Z of the potentials as they are written, from `log_sum`, that of the same ones scaled to sum to 1."""
    sums = [float(clique.potential.sum()) for clique in fitted.cliques if clique.potential is not None]
    sums_outside_cliques = np.diff(structure.starts)[len(sums) :]  # a variable in no clique has a potential of ones
    return log_sum + float(np.log([*sums, *sums_outside_cliques]).sum())


def _complete(data: Dataset) -> bool:
    """Whether no cell is blank or only partly known."""
    return not data.summary.blanks.any() and not any(data.parts.collect(lambda cases: bool(cases.subsets)))


def _saturated_log_likelihood(data: Dataset) -> float:
    """The log-likelihood if each joint state had exactly its share of the cases."""
    tallies = [tally for part in data.parts.collect(_tally_each_block) for tally in part]
    codes = np.hstack([tally.codes for tally in tallies])
    weights = _tally(codes, np.concatenate([tally.weights for tally in tallies])).weights
    return weighted_log_sum(weights, weights / weights.sum())


def _tally_each_block(cases: Cases) -> list[_Tally]:
    return [_tally(block.values, block.weights) for block in cases]


def _tally(codes: Ints, weights: Floats) -> _Tally:
    """The distinct cases, each with its total weight."""
    distinct, which = distinct_cases(codes)
    return _Tally(distinct, np.bincount(which, weights))


def field_rank(parameters: FieldParameters) -> int:
    """How many parameters a field really has: the dimension of its features' span, less the constant.

    A function of a clique is a sum of interactions, one for each subset of its variables. A free table spans all of its
    interactions, so features add only what they span in the others.
    """
    sizes = parameters.structure.sizes
    covered: set[Interaction] = set()  # by free tables
    features: list[dict[Term, float]] = []
    for whole_scope, span in zip(parameters.structure.scopes, parameters.spans):
        scope = tuple(variable for variable in whole_scope if sizes[variable] > 1)
        if span.features is None:
            covered.update(_interactions(scope))
        else:
            shape = [sizes[variable] for variable in scope]
            features += [_contrasts(values.reshape(shape), scope) for values in span.features]
    from_tables = sum(math.prod(sizes[variable] - 1 for variable in interaction) for interaction in covered)
    return from_tables + _rank([_uncovered(terms, covered) for terms in features])


def _interactions(scope: tuple[int, ...]) -> list[Interaction]:
    return [frozenset(part) for size in range(1, len(scope) + 1) for part in itertools.combinations(scope, size)]


def _contrasts(values: Floats, scope: tuple[int, ...]) -> dict[Term, float]:
    """A feature, with an axis for each variable, as contrasts against first states. The constant is left out."""
    contrasts = np.atleast_1d(values.copy())
    for axis in range(len(scope)):
        by_state = np.moveaxis(contrasts, axis, 0)
        by_state[1:] -= by_state[0]
    terms = {}
    for cell in np.argwhere(np.abs(contrasts) > _ROUNDING).tolist():
        term = tuple(sorted((variable, state) for variable, state in zip(scope, cell) if state > 0))
        if term:
            terms[term] = float(contrasts[tuple(cell)])
    return terms


def _uncovered(terms: dict[Term, float], covered: set[Interaction]) -> dict[Term, float]:
    return {term: value for term, value in terms.items() if frozenset(variable for variable, _ in term) not in covered}


def _rank(features: list[dict[Term, float]]) -> int:
    """The rank of the matrix with a row for each feature and a column for each term."""
    terms = dict.fromkeys(itertools.chain.from_iterable(features))
    if not terms:
        return 0
    column_of = {term: column for column, term in enumerate(terms)}
    matrix = np.zeros((len(features), len(terms)))
    for row, feature in zip(matrix, features):
        row[[column_of[term] for term in feature]] = list(feature.values())
    return int(np.linalg.matrix_rank(matrix, tol=_LEAST_SINGULAR_VALUE))


def runs_away(problem: FieldProblem, final: Estimate[Margins], lightest_case: float) -> bool:
    """Whether the likelihood keeps rising, beyond `final`, as some potentials go to 0 or infinity.

    With any smoothing at all it has a finite maximum. So the field is fitted with a hundredth of a pseudo-case, and
    again with a hundred times less. A finite maximum hardly notices. Otherwise some joint state falls a hundredfold.
    """
    if not _suspect(problem, final):
        return False
    start = np.where(np.isfinite(final.theta), final.theta, NEARLY_ZERO_LOG) / 2  # back from where it may have run
    more = _smoothed_fit(problem, start, _MORE_SMOOTHING * lightest_case)
    less = _smoothed_fit(problem, more.theta, _LESS_SMOOTHING * lightest_case)
    compared = ~_empty_margins(problem, final, lightest_case)
    return _worst_fall(problem, more.statistics.model, less.statistics.model, compared) > _RUNAWAY_FALL


def _suspect(problem: FieldProblem, final: Estimate[Margins]) -> bool:
    if problem.ess or problem.gap(final) > _NEARLY_MATCHED:
        return False
    by_clique = problem.parameters.structure.split(problem.parameters.log_potentials(final.theta))
    return any(np.ptp(logs[np.isfinite(logs)]) >= _SUSPECT_RANGE for logs in by_clique)


def _smoothed_fit(problem: FieldProblem, start: Floats, ess: float) -> Estimate[Margins]:
    tolerance = max(ess / problem.cases / _SMOOTHED_RESOLUTION, _LEAST_TOLERANCE)
    limits = Limits(gain=math.inf, max_iter=_SMOOTHED_PASSES, deadline=problem.deadline)
    run = run_em(replace(problem, ess=ess, tolerance=tolerance), start, limits)
    if run.status == "time_limit":
        raise OutOfTime
    return run.final


def _empty_margins(problem: FieldProblem, final: Estimate[Margins], lightest_case: float) -> Bools:
    """[cell]: whether it is in a free table and holds no case. Its going to 0 is an ordinary answer."""
    counts = final.statistics.model.marginals * problem.cases
    empty = np.zeros(len(counts), bool)
    for span in problem.parameters.spans:
        if span.features is None:
            empty[span.cells] = counts[span.cells] <= _EMPTY_MARGIN * lightest_case
    return empty


def _worst_fall(problem: FieldProblem, before: Distribution, after: Distribution, compared: Bools) -> float:
    """About the most that a joint state's log-probability falls, among those that lie in `compared` cells alone."""
    compared = compared & (before.tables > 0) & (after.tables > 0)
    falls = np.log(np.where(compared, before.tables, 1)) - np.log(np.where(compared, after.tables, 1))  # [cell]
    # A joint state's fall is a sum over its cells, so a field with the falls as log-potentials finds the worst states.
    sharpened, _ = scaled_potentials(problem.parameters.structure, np.where(compared, _SHARPNESS * falls, -math.inf))
    log_sum, marginals_of_worst = problem.blank_engine.expect(sharpened)
    if not math.isfinite(log_sum):  # no joint state is left to compare
        return 0.0
    return float(marginals_of_worst @ falls - before.log_sum + after.log_sum)
