"""From a Bayesian network and cases to its fitted families."""

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bnem.arrays import Floats
from bnem.errors import BnemError, DegenerateFit, Notice, listing
from bnem.families.base import Prior, Units
from bnem.families.table import Table
from bnem.inference.choice import prepare_network
from bnem.inference.engine import Cost, Engine
from bnem.inference.shards import Dataset
from bnem.inference.structure import Structure
from bnem.learning.bayesian import diagnostics, labels
from bnem.learning.bayesian.parameters import NetworkParameters
from bnem.learning.bayesian.problem import NetworkProblem
from bnem.learning.bayesian.starts import network_starts
from bnem.learning.em import ImpossibleStart
from bnem.learning.identifiability.suspects import suspects
from bnem.learning.impossible import impossible_case, impossible_step
from bnem.learning.options import FitOptions
from bnem.learning.outcome import Outcome, never_seen
from bnem.learning.run import Limits, Run
from bnem.learning.starts import Climbs, best_of_starts
from bnem.model.network import BayesianNetwork
from bnem.progress import announce

if TYPE_CHECKING:
    from bnem.learning.bayesian.bootstrap import Bootstrap

_WILDEST = 1e6  # a Gaussian parameter at the start, with the data scaled to variance 1
_PILOT_ALPHA = 1.0  # of the fit that --alpha auto makes first


def require_counts(network: BayesianNetwork) -> None:
    """Refuse to update a model that was never fitted."""
    for name in network.lowered:
        if not isinstance(network.family(name), Table):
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


def _standard_units(network: BayesianNetwork, data: Dataset) -> Units:
    if not network.numeric:
        return {}
    from bnem.learning.units import standard_units

    return standard_units(network, data)


class NetworkLearner:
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
        self.units = _standard_units(network, data)
        if network.sequence is not None and network.numeric:
            from bnem.learning.bayesian.first_steps import with_first_steps_held

            self.network = with_first_steps_held(self.network, self.units, data)
        self.parameters = self._parameters()
        if options.keep_replicates:
            from bnem.learning.bayesian.uncertainty import require_room

            require_room(options.bootstrap or 0, self.parameters.shares[-1].span.stop)
        resampling = bool(options.bootstrap) or options.alpha == "auto"
        self.engine_name, self.engine = prepare_network(
            self.network, self.structure, self.units, data, options.engine or "auto", resampling
        )
        self.threads = min(self.engine.most_threads, data.resources.jobs)

    def _parameters(self) -> NetworkParameters:
        fade = None
        if self.options.update:
            fade = 1.0 if self.options.fade is None else self.options.fade
        return NetworkParameters(self.network, Prior(self.alpha, self.options.ess or 0, fade), self.units)

    def cost(self) -> Cost:
        return self.engine.cost()

    def learn(self) -> Outcome:
        try:
            with np.errstate(all="ignore") if self.network.by_case else contextlib.nullcontext():
                return self._learn()  # a point that overflows is rejected for its likelihood
        except ImpossibleStart as start:
            raise self._why_impossible(start.point) from None
        except DegenerateFit as error:  # from a wild start, the first regressions can seem so whatever the data
            if not self._starts_wild():
                raise
            raise BnemError(f"{error}\nOr the model's numbers are too far from the data. Check their units.") from None

    @np.errstate(all="ignore")
    def _starts_wild(self) -> bool:
        """Whether a given parameter is absurdly large in the units of the data."""
        given = self.parameters.point_of({name: self.network.family(name) for name in self.network.variables})
        return bool((np.abs(self.parameters.factors(given)) > _WILDEST).any())

    def _why_impossible(self, point: Floats) -> BnemError:
        if self.network.sequence is not None:
            return impossible_step(
                self._fitted(point, np.zeros(len(self.engine.observed))), self.data, self.options.plain
            )
        factors = self.parameters.factors(point)[: self.structure.cells]
        return impossible_case(self.structure, factors, self.data, self.options.plain, bool(self.network.by_case))

    def _learn(self) -> Outcome:
        if self.options.alpha == "auto":
            self.alpha = self._choose_alpha()
            self.parameters = self._parameters()
        parameters = self.parameters
        climbs = self._climb()
        run = climbs.best
        point, counts = self._in_order_of_share(run)

        notices = [
            *diagnostics.rows_without_data(self.network, parameters.tables, counts),
            *parameters.notices(point, counts),
            *diagnostics.abandoned_starts(climbs.failures, len(climbs.objectives)),
        ]
        if run.status != "time_limit":
            problem = NetworkProblem(parameters, self.engine)
            notices += diagnostics.confirmed_suspicions(problem, point, counts, run.final.objective)
        unidentified, identifiability = self._unidentified(run, point, counts, notices)
        notices = [*unidentified, *notices]
        fitted = self._fitted(point, counts)
        if self.options.bootstrap:
            fitted = self._with_uncertainty(fitted, run, point, counts, notices)
        smoothed = parameters.tables.prior.any() or (not self.options.update and parameters.log_prior(point) != 0)
        return Outcome(
            model=fitted if fitted.variables is self.variables else replace(fitted, variables=self.variables),
            method="map-em" if smoothed else "em",
            engine=self.engine_name,
            climbs=climbs,
            parameters=parameters.count,
            notices=notices,
            alpha=self.alpha,
            identifiability=identifiability,
        )

    def _unidentified(
        self, run: Run[Floats], point: Floats, counts: Floats, notices: list[Notice]
    ) -> tuple[list[Notice], str | None]:
        """A warning for each variable concerned, and the check that stood in for the full one, if any did."""
        network, parameters = self.network, self.parameters
        if not self.data.summary.blanks.any() and self.engine_name == "none":
            return [], None
        names: list[str] = []
        depth = None
        if self.options.update or run.status == "time_limit":  # earlier batches are gone, or else the time is
            depth = "counts" if self.hidden else None
        elif suspected := suspects(network, self.structure, self.data, counts, self.engine.observed):
            from bnem.learning.identifiability.network import NetworkCheck
            from bnem.learning.identifiability.sequences import SequenceCheck

            announce("checking identifiability")
            excused = {notice.variable for notice in notices if notice.code in ("no-finite-maximum", "zero-variance")}
            checker = NetworkCheck if network.sequence is None else SequenceCheck
            check = checker(parameters, self.structure, self.engine, self.data, point, suspected, excused)
            names = check.unidentified()
            depth = check.depth
        if network.sequence is not None:  # what follows counts the cells of one row
            return list(diagnostics.unidentified(network, names, self.hidden)), None if depth is None else "none"

        factors = parameters.factors(point)
        found = list(diagnostics.identical_states(network, self.structure, factors, parameters.tables, self.hidden))
        if depth is not None and not names:
            found = diagnostics.more_parameters_than_cells(network, parameters.count, self.hidden) or found
        explained = [str(notice.variable) for notice in found]
        around = {member for name in explained for member in self._around(name) if not network.variables[member].fixed}
        others = [name for name in network.variables if (name in names or name in around) and name not in explained]
        return [*found, *diagnostics.unidentified(network, others, self.hidden)], depth

    def _fitted(self, point: Floats, counts: Floats) -> BayesianNetwork:
        return replace(self.network, families=self.parameters.fitted(point, counts, self.engine.observed))

    def _climb(self) -> Climbs[Floats]:
        starts = network_starts(self.network, self.parameters, self.engine.observed, self.hidden, self.options.plain)
        problem = NetworkProblem(self.parameters, self.engine, self.limits.gain)
        return best_of_starts(problem, starts, self.options.restarts, self.options.seed, self.limits)

    def _choose_alpha(self) -> float:
        from bnem.learning.bayesian.validation import choose_alpha
        from bnem.learning.sampling import Sampling

        pilot = self._climb().best.final.point  # also finds an impossible case, before folds could hide it

        def start(parameters: NetworkParameters, training: Engine) -> Floats:
            if self.hidden:
                return pilot
            return network_starts(self.network, parameters, training.observed, (), plain=False).base

        sampling = Sampling.of(self.data)
        return choose_alpha(self.parameters, self.engine, start, sampling, self.options.seed, self.limits, self.threads)

    def _around(self, name: str) -> list[str]:
        return [name, *self.network.children[name]]

    def _interchangeable(self) -> list[str]:
        """The hidden variables whose states no order, fixed number, impossible state or prior tells apart."""
        network, tables = self.network, self.parameters.tables

        def neutral(member: str, name: str) -> bool:
            if member not in tables.spans:
                return not (network.variables[member].fixed or network.family(member).orders_states(member, name))
            span = tables.spans[member]
            return bool(tables.free[span].all() and np.ptp(tables.pseudo_counts[span]) == 0)

        discrete = [name for name in self.hidden if not network.variables[name].numeric]
        return [name for name in discrete if all(neutral(member, name) for member in self._around(name))]

    def _has_start(self, name: str) -> bool:
        tables = self.parameters.tables
        if name in tables.spans:
            return bool(tables.given[tables.spans[name]].any())
        return not np.isnan(self.network.family(name).numbers()).all()

    def _in_order_of_share(self, run: Run[Floats]) -> tuple[Floats, Floats]:
        """The final point and its counts. Latent states that were given as a count, with no start, are renumbered."""
        assert run.source is not None
        point, counts = run.final.point, run.source.statistics
        unstarted = [name for name in self._interchangeable() if not any(map(self._has_start, self._around(name)))]
        numbered = {at for at, variable in enumerate(self.network.variables.values()) if variable.numbered}
        groups = [group for group in labels.label_groups(self.network, unstarted) if numbered.intersection(group)]
        if not groups:
            return point, counts
        fitted = self._fitted(point, counts)
        orders = labels.by_falling_share(fitted, groups)
        point = self.parameters.point_of(fitted.relabelled(orders).families)
        if self.network.only_tables:
            by_position = {self.network.position[name]: order for name, order in orders.items()}
            return point, labels.relabelled(self.structure, counts, by_position)
        source = self._fitted(run.source.point, counts).relabelled(orders)
        return point, self.engine.expect(self.parameters.factors(self.parameters.point_of(source.families))).counts

    def bootstrap(self, point: Floats) -> "Bootstrap":
        from bnem.learning.bayesian.bootstrap import Bootstrap
        from bnem.learning.sampling import Sampling

        sampling = Sampling.of(self.data)
        sampling.require_enough_draws()
        return Bootstrap(
            parameters=self.parameters,
            engine=self.engine,
            structure=self.structure,
            fitted=point,
            sampling=sampling,
            label_groups=labels.label_groups(self.network, self._interchangeable()),
            has_hidden=bool(self.hidden),
            seed=self.options.seed,
            limits=self.limits,
        )

    def _with_uncertainty(
        self, fitted: BayesianNetwork, run: Run[Floats], point: Floats, counts: Floats, notices: list[Notice]
    ) -> BayesianNetwork:
        """The network with what the bootstrap adds. It adds its warnings to `notices`, and may end the run's time."""
        from bnem.learning.bayesian.uncertainty import Uncertainty, arbitrary_variables

        wanted = self.options.bootstrap or 0
        bootstrap = self.bootstrap(point)
        uncertainty = Uncertainty(bootstrap, fitted, counts, self.options.keep_replicates)
        for replicate in bootstrap.replicates(wanted, self.threads):
            uncertainty.add(replicate)
        if uncertainty.tried < wanted:
            run.status = "time_limit"
        notices.extend(uncertainty.notices())

        return uncertainty.network(arbitrary_variables(fitted, notices))
