"""Learning a Bayesian network: the fit, the checks on it, and its bootstrap."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bnem.arrays import Floats
from bnem.data.cases import SequenceCases, Subset
from bnem.data.dataset import Dataset
from bnem.errors import BnemError, DegenerateFit, Notice, listing
from bnem.families.base import Prior, Units
from bnem.inference.choice import prepare_network
from bnem.inference.engine import Cost, Engine
from bnem.inference.structure import Structure
from bnem.learning import labels
from bnem.learning.em import ImpossibleStart, Limits, Run, run_em
from bnem.learning.identifiability import NetworkFit, Verdict, check_network
from bnem.learning.learner import Learner, Outcome, Refit, RuledOut, impossible_case, impossible_place, never_seen
from bnem.learning.parameters import NetworkParameters, NetworkProblem, standard_units
from bnem.learning.starts import Runs, Starts, abandoned_starts, best_of_starts, network_starts
from bnem.model.base import Model
from bnem.model.network import BayesianNetwork
from bnem.options import FitOptions
from bnem.threads import OutOfTime, stopping_at

if TYPE_CHECKING:
    from bnem.learning.bootstrap import Bootstrap

_WILDEST = 1e6  # a Gaussian parameter at the start, with the data scaled to variance 1
_PILOT_ALPHA = 1.0  # of the fit that --alpha auto makes first
_FEWEST_SEQUENCES = 10  # from which the distribution of a first step is learned
_SAME_FIT = 1e-3  # in the objective
_LOOSER_PER_PARAMETER = 10  # times --tol, in a refit under other blank risks


class NetworkLearner(Learner):
    """Fits the families of a Bayesian network."""

    def __init__(self, network: BayesianNetwork, data: Dataset, options: FitOptions, deadline: float) -> None:
        if not network.lowered:
            raise BnemError("Every variable of the model is a covariate, so there is nothing to learn.")
        self.network = replace(network, replicates=None, unidentified=()) if network.replicates is not None else network
        self.variables = network.variables  # as given; `network` may hold some more of them fixed
        self.data = data
        self.options = options
        self.structure = Structure.of_network(network, prune=not options.plain)
        self.hidden = never_seen(network, data)
        least_gain = options.tolerance(network.kind) * data.observations
        self.limits = Limits(least_gain, options.max_iter, deadline, options.plain, label="")
        self.alpha = _PILOT_ALPHA if options.alpha == "auto" else float(options.alpha or 0)
        self.units = standard_units(network, data)
        if network.sequence is not None and network.continuous:
            self.network = _with_first_steps_held(self.network, self.units, data)
        self.chain_notices: list[Notice] = []
        self.uneven: list[str] = []  # the chains that are seen at uneven times
        if isinstance(data.local, SequenceCases) and not options.update:  # a batch is only part of the evidence
            self._study_chains(data.local)
        self.parameters = self._parameters(self.alpha)
        if options.keep_replicates:
            from bnem.learning.intervals import require_room

            require_room(options.bootstrap or 0, self.parameters.size)
        resampling = bool(options.bootstrap) or options.alpha == "auto"
        self.engine_name, self.engine = prepare_network(
            self.network, self.structure, self.units, data, options.engine or "auto", resampling
        )
        self.threads = min(self.engine.most_threads, data.resources.jobs)

    def _study_chains(self, sequences: SequenceCases) -> None:
        from bnem.learning.chains import moves_of, skipped_steps, with_end_states

        moves = moves_of(self.network, sequences)
        self.network, of_end_states = with_end_states(self.network, moves)
        self.chain_notices = [*of_end_states, *skipped_steps(self.network, sequences)]
        self.uneven = [name for name, own in moves.items() if own.uneven and not self.options.plain]

    @property
    def parameter_count(self) -> int:
        return self.parameters.count

    @property
    def start_count(self) -> int:
        return self._starts(self.parameters).count(self.options.restarts)

    def cost(self) -> Cost:
        return self.engine.cost()

    def bootstrap(self, theta: Floats) -> "Bootstrap":
        """The source of replicates of the fit at theta."""
        from bnem.learning.bootstrap import Bootstrap
        from bnem.learning.resampling import Sampling

        sampling = Sampling.of(self.data)
        sampling.require_enough_draws()
        return Bootstrap(
            parameters=self.parameters,
            engine=self.engine,
            structure=self.structure,
            fitted=theta,
            sampling=sampling,
            label_groups=labels.label_groups(self.network, self._interchangeable()),
            has_hidden=bool(self.hidden),
            seed=self.options.seed,
            limits=self.limits,
        )

    def _learn(self) -> Outcome:
        try:
            # Parameters that overflow are rejected for their likelihood.
            with np.errstate(all="ignore") if self.network.by_case else contextlib.nullcontext():
                return self._outcome(self._fit())
        except ImpossibleStart as start:
            raise self._why_impossible(start.theta) from None
        except DegenerateFit as error:  # from a wild start, the first regressions can seem so whatever the data
            if not self._starts_wild():
                raise
            raise BnemError(f"{error}\nOr the model's numbers are too far from the data. Check their units.") from None

    def _fit(self) -> Runs[Floats]:
        """Run EM. Under --alpha auto the first fit is a pilot, which stands if there is no time for another."""
        runs = self._best_of_starts(self.parameters)  # also finds an impossible case, before folds could hide it
        if self.options.alpha != "auto":
            return runs
        try:
            alpha = self._choose_alpha(pilot=runs.best.final.theta)
            parameters = self._parameters(alpha)
            runs = self._best_of_starts(parameters)
        except OutOfTime:
            runs.best.status = "time_limit"
        else:
            self.alpha, self.parameters = alpha, parameters
        return runs

    def _outcome(self, runs: Runs[Floats]) -> Outcome:
        """The fitted network, with its warnings and intervals. Whatever runs out of time sets the run's status."""
        parameters, run = self.parameters, runs.best
        theta, counts = self._commonest_states_first(run)
        notices = [
            *self.chain_notices,
            *parameters.notices(theta, counts),
            *abandoned_starts(runs),
        ]
        notices, depth = self._verdict(run, theta, counts, notices)
        fitted = self._fitted(theta, counts)
        if self.options.bootstrap:
            fitted, of_bootstrap = self._with_intervals(fitted, run, theta, counts, notices)
            notices += of_bootstrap
        smoothed = parameters.tables.prior.any() or (not self.options.update and parameters.log_prior(theta) != 0)
        return Outcome(
            model=fitted if fitted.variables is self.variables else replace(fitted, variables=self.variables),
            method="map-em" if smoothed else "em",
            engine=self.engine_name,
            runs=runs,
            parameters=parameters.count,
            notices=notices,
            alpha=self.alpha,
            identifiability=depth,
        )

    def _parameters(self, alpha: float) -> NetworkParameters:
        fade = None
        if self.options.update:
            fade = 1.0 if self.options.fade is None else self.options.fade
        return NetworkParameters(self.network, Prior(alpha, self.options.ess or 0, fade), self.units)

    def _starts(self, parameters: NetworkParameters) -> Starts:
        starts = network_starts(self.network, parameters, self.engine.observed, self.hidden, self.options.plain)
        if not self.uneven:
            return starts
        from bnem.learning.chains import with_persistent_starts

        return with_persistent_starts(starts, parameters, self.uneven, self.options.seed)

    def _best_of_starts(self, parameters: NetworkParameters) -> Runs[Floats]:
        problem = NetworkProblem(parameters, self.engine, self.limits.gain)
        return best_of_starts(problem, self._starts(parameters), self.options.restarts, self.options.seed, self.limits)

    def _choose_alpha(self, pilot: Floats) -> float:
        from bnem.learning.resampling import Sampling, choose_alpha

        def start(parameters: NetworkParameters, training: Engine) -> Floats:
            if self.hidden or self.uneven:
                return pilot
            return network_starts(self.network, parameters, training.observed, (), plain=False).base

        sampling = Sampling.of(self.data)
        return choose_alpha(self.parameters, self.engine, start, sampling, self.options.seed, self.limits, self.threads)

    def _fitted(self, theta: Floats, counts: Floats) -> BayesianNetwork:
        return replace(self.network, families=self.parameters.fitted(theta, counts, self.engine.observed))

    def _verdict(self, run: Run[Floats], theta: Floats, counts: Floats, notices: list[Notice]) -> Verdict:
        """The warnings so far, with those about parameters that the data does not determine."""
        fit = NetworkFit(self.parameters, self.structure, self.engine, self.data, theta, counts)
        if run.status != "time_limit" and self.checks_identifiability:
            try:
                with stopping_at(self.limits.deadline):
                    notices = [*notices, *self._confirmed_suspicions(theta, counts, run.final.objective)]
                    return self._identifiability(fit, notices, counts_only=self.options.update)
            except OutOfTime:
                run.status = "time_limit"
        return self._identifiability(fit, notices, counts_only=True)

    def _confirmed_suspicions(self, theta: Floats, counts: Floats, objective: float) -> Iterator[Notice]:
        """Warnings of parameters that are heading for a boundary, each checked by a pass further out."""
        problem = NetworkProblem(self.parameters, self.engine)
        for further, notice in self.parameters.suspicions(theta, counts):
            if problem.e_step(further).objective > objective - _SAME_FIT:
                yield notice

    def _identifiability(self, fit: NetworkFit, notices: list[Notice], counts_only: bool) -> Verdict:
        if not self.data.summary.blanks.any() and self.engine_name == "none":
            return Verdict(notices)
        excused = {notice.variable for notice in notices if notice.code in ("no-finite-maximum", "zero-variance")}
        unidentified, depth = check_network(replace(fit, excused=excused), counts_only)
        return Verdict([*unidentified, *notices], depth)

    def _with_intervals(
        self, fitted: BayesianNetwork, run: Run[Floats], theta: Floats, counts: Floats, notices: list[Notice]
    ) -> tuple[BayesianNetwork, list[Notice]]:
        """The network with the intervals and replicates that there is time for, and the bootstrap's warnings."""
        from bnem.learning.intervals import Uncertainty, arbitrary_variables

        bootstrap = self.bootstrap(theta)
        if run.status == "time_limit":
            return fitted, []
        wanted = self.options.bootstrap or 0
        uncertainty = Uncertainty(bootstrap, fitted, counts, self.options.keep_replicates)
        for replicate in bootstrap.replicates(wanted, self.threads):
            uncertainty.add(replicate)
        if uncertainty.tried < wanted:
            run.status = "time_limit"
        if not uncertainty.tried:
            return fitted, []
        with stopping_at(math.inf):  # survey weights cost one more pass, without which the replicates would be lost
            return uncertainty.network(arbitrary_variables(fitted, notices)), list(uncertainty.notices())

    def _commonest_states_first(self, run: Run[Floats]) -> tuple[Floats, Floats]:
        """The final theta and its counts. Latent states that were given as a count, with no start, are renumbered."""
        source = run.source or run.final  # a run that was cut short may not have ended on a plain step
        theta, counts = run.final.theta, source.statistics
        unstarted = [name for name in self._interchangeable() if not any(map(self._has_start, self._around(name)))]
        numbered = {name for name, variable in self.network.variables.items() if variable.numbered}
        groups = [group for group in labels.label_groups(self.network, unstarted) if numbered.intersection(group)]
        if not groups:
            return theta, counts
        fitted = self._fitted(theta, counts)
        orders = labels.by_falling_share(fitted, groups)
        renumbered = self.parameters.theta_of(fitted.relabelled(orders).families)
        if self.network.only_tables:
            return renumbered, labels.relabelled_cells(fitted, counts, orders)
        before = self.parameters.theta_of(self._fitted(source.theta, counts).relabelled(orders).families)
        try:
            return renumbered, self.engine.expect(self.parameters.factors(before)).counts
        except OutOfTime:
            run.status = "time_limit"
            return theta, counts

    def _interchangeable(self) -> list[str]:
        """The hidden variables whose states no order, fixed parameter, impossible state or prior tells apart."""
        network, tables = self.network, self.parameters.tables

        def neutral(member: str, name: str) -> bool:
            if member not in tables.spans:
                return not (network.variables[member].fixed or network.family(member).orders_states(name))
            span = tables.spans[member]
            return bool(tables.free[span].all() and np.ptp(tables.pseudo_counts[span]) == 0)

        discrete = [name for name in self.hidden if not network.variables[name].continuous]
        return [name for name in discrete if all(neutral(member, name) for member in self._around(name))]

    def _around(self, name: str) -> list[str]:
        return [name, *self.network.children[name]]

    def _has_start(self, name: str) -> bool:
        tables = self.parameters.tables
        if name in tables.spans:
            return bool(tables.given[tables.spans[name]].any())
        return not np.isnan(self.network.family(name).parameters()).all()

    @np.errstate(all="ignore")
    def _starts_wild(self) -> bool:
        """Whether a given parameter is absurdly large in the units of the data."""
        given = self.parameters.theta_of({name: self.network.family(name) for name in self.network.variables})
        return bool((np.abs(self.parameters.factors(given)) > _WILDEST).any())

    @np.errstate(all="ignore")
    def _why_impossible(self, theta: Floats) -> BnemError:
        return impossible_case(self.parameters.network_at(theta), self.data, self.options.plain)

    @np.errstate(all="ignore")  # parameters that overflow are rejected for their likelihood
    def _refit(self, risks: Sequence[Subset], start: Model) -> Refit:
        assert isinstance(start, BayesianNetwork)
        parameters, engine = self.parameters, self.engine.with_risks(risks)
        # Under another risk the optimum may lie off a zero.
        theta = parameters.with_zeros_lifted(parameters.theta_of(start.families))
        limits = self._refit_limits()
        try:
            run = run_em(NetworkProblem(parameters, engine, limits.gain), theta, limits)
        except ImpossibleStart:
            raise RuledOut(impossible_place(_with_risks(parameters.network_at(theta), risks), self.data)) from None
        families = parameters.fitted(run.final.theta, run.final.statistics, engine.observed)
        return Refit(replace(start, families=families), run.status)

    def _refit_limits(self) -> Limits:
        """Looser than those of the fit, since the last passes of a large model move no answer in its third decimal.

        With a latent variable they may, since EM crawls along its weak directions.
        """
        limits = self.limits
        if self.hidden or limits.plain:
            return limits
        return limits._replace(gain=limits.gain * _LOOSER_PER_PARAMETER * max(self.parameters.count, 1), rough=True)


def _with_first_steps_held(template: BayesianNetwork, units: Units, data: Dataset) -> BayesianNetwork:
    """With few sequences, a continuous first step keeps its given parameters, or else takes its whole column's.

    One first value would otherwise make its variance 0 and the likelihood infinite.
    """
    if data.summary.size >= _FEWEST_SEQUENCES:
        return template
    variables = dict(template.variables)
    families = dict(template.families)
    for name in template.continuous:
        variable, family = template.variables[name], template.family(name)
        if variable.stands_for is None or variable.covariate:
            continue
        variables[name] = replace(variable, fixed=True)
        if not family.complete:
            of_column = {"intercept": units[name].centre, "variance": units[name].scale ** 2}
            families[name] = family.with_parameters(
                np.array([of_column.get(own.parameter, 0) for own in family.terms()])
            )
    return replace(template, variables=variables, families=families)


def _with_risks(network: BayesianNetwork, risks: Sequence[Subset]) -> BayesianNetwork:
    variables = list(network.variables.values())
    for risk in risks:
        variable = variables[risk.variable]
        variables[risk.variable] = replace(variable, blank_risk=dict(zip(variable.states, risk.weights)))
    return replace(network, variables={variable.name: variable for variable in variables})


def require_counts(network: BayesianNetwork) -> None:
    """Refuse to update a model that was never fitted."""
    if not network.updatable:
        name = network.lowered[len(network.table_names)]
        raise BnemError(
            f"--update adds to the counts of tables, and {name} is {network.family(name).key}. "
            "Fit all the files together instead."
        )
    lacking = [name for name in network.table_names if not _has_counts(network, name)]
    if lacking and network.original is not None:
        raise BnemError(
            f"--update adds to a model's experience counts, and its file has none for {listing(lacking, 5)}. "
            "Add them in Hugin or Netica, or run `bnem fit -o fitted.yaml` and update that file."
        )
    if lacking:
        raise BnemError(
            f"--update adds to a fitted model's counts, and {listing(lacking, 5)} has none. "
            "Run `bnem fit` without it first."
        )


def _has_counts(network: BayesianNetwork, name: str) -> bool:
    return name in network.tables and not np.isnan(network.tables[name].counts).any()
