"""From a field and cases to fitted potentials."""

import math
from dataclasses import replace

import numpy as np

from bnem.errors import Notice
from bnem.inference.choice import blank_case, build_engine, prepare
from bnem.inference.engine import Cost
from bnem.inference.shards import Dataset
from bnem.inference.structure import Structure, scaled_potentials
from bnem.learning.em import ImpossibleStart
from bnem.learning.identifiability.suspects import never_shown
from bnem.learning.impossible import impossible_case
from bnem.learning.markov.existence import runs_away
from bnem.learning.markov.figures import field_figures
from bnem.learning.markov.parameters import FieldParameters
from bnem.learning.markov.problem import FieldProblem, Margins
from bnem.learning.markov.rank import field_rank
from bnem.learning.markov.starts import field_starts
from bnem.learning.options import FitOptions
from bnem.learning.outcome import Outcome, never_seen, too_many_parameters
from bnem.learning.run import Limits, Run
from bnem.learning.starts import Climbs, best_of_starts
from bnem.model.field import MarkovField


class FieldLearner:
    def __init__(self, field: MarkovField, data: Dataset, options: FitOptions, deadline: float) -> None:
        self.field = field
        self.data = data
        self.options = options
        self.structure = Structure.of_field(field)
        self.parameters = FieldParameters(field, self.structure)
        self.hidden = never_seen(field, data)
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

    def cost(self) -> Cost:
        """The cost of an iteration: one pass over the cases, and one over the model alone for each clique."""
        data = self.engine.cost()
        model = self.problem.blank_engine.cost()
        return Cost(data.work + len(self.field.cliques) * model.work, data.memory + model.memory)

    def learn(self) -> Outcome:
        climbs = self._climb()
        final = climbs.best.final
        fitted = replace(self.field, cliques=self.parameters.cliques(final.point, final.statistics.model.marginals))
        rank = field_rank(self.parameters)
        notices, identifiability = self._unidentified(climbs.best, rank)
        if climbs.best.status != "time_limit" and runs_away(self.problem, final, self._lightest_case()):
            message = "no finite maximum exists: the likelihood keeps rising as some potentials go to 0 or infinity."
            advice = "The marginals are right, but the potentials and weights are arbitrary. Smooth with --ess 1."
            notices.append(Notice("no-finite-maximum", message, advice=advice))
        return Outcome(
            model=fitted,
            method=self.problem.method,
            engine=self.engine_name,
            climbs=climbs,
            parameters=rank,
            notices=notices,
            identifiability=identifiability,
            field_figures=field_figures(fitted, self.structure, self.data, final, rank),
        )

    def _unidentified(self, run: Run[Margins], rank: int) -> tuple[list[Notice], str | None]:
        """A warning for each variable concerned, and the check that stood in for the full one, if any did."""
        counts = run.final.statistics.data * self.problem.cases
        spans = [self.structure.span(factor) for factor in range(len(self.structure.scopes))]
        unshown = np.concatenate([never_shown(counts[span], self.engine.observed[span]) for span in spans])
        if not self.hidden and not (self.data.summary.blanks.any() and unshown.any()):
            return [], None
        from bnem.learning.identifiability.field import unidentified_in_field
        from bnem.learning.identifiability.sketch import MOST_NUMBERS

        if self.parameters.size > MOST_NUMBERS or run.status == "time_limit":
            return too_many_parameters(self.hidden, rank, self._identifiable()), "counts"
        advice = "Use fewer latent states or smaller cliques, or observe more."
        return [
            Notice("unidentified", f"other potentials around {name} fit just as well.", name, advice=advice)
            for name in unidentified_in_field(self.problem, self.data, self.hidden, unshown)
        ], None

    def _climb(self) -> Climbs[Margins]:
        starts = field_starts(self.parameters, self.hidden, self.options.plain)
        try:
            return best_of_starts(self.problem, starts, self.options.restarts, self.options.seed, self.limits)
        except ImpossibleStart as start:
            tables, _ = scaled_potentials(self.structure, self.parameters.log_potentials(start.point))
            raise impossible_case(self.structure, tables, self.data, self.options.plain) from None

    def _identifiable(self) -> int:
        """The number of free cells in the joint table of the observed variables."""
        observed = [name for name in self.field.variables if name not in self.hidden]
        return math.prod(self.field.shape(observed)) - 1

    def _lightest_case(self) -> float:
        """The least weight of a case, or 1 if that is less."""
        return min(self.data.parts.collect(lambda cases: float(cases.weights().min(initial=1))))
