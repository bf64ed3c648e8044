"""The table family: one row of probabilities for each combination of the parents' states."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from bnem.arrays import Bools, Floats, Ints, starts_of, weighted_log_sum
from bnem.errors import BnemError, Problem, listing, quoted, suggestion
from bnem.families.base import Family, FamilyStart, Orders, Prior, Scope, Term, Units
from bnem.families.rows import RaggedRows, RowParameters

if TYPE_CHECKING:
    from bnem.model.network import BayesianNetwork


# What an expert says about tables: given and fixed rows, impossible states, priors and ties.

_SAME_FIXED = 1e-12  # how closely two tied variables' fixed rows must agree


class Knowledge(NamedTuple):
    """What the model says of one table, or of tied ones together. Each array is [row, state]."""

    given: Floats  # NaN in rows that are not given
    fixed: Bools
    allowed: Bools
    expert: Floats  # prior_weight * the expert's p
    alpha: Floats  # NaN where the variable has none of its own


def row_weights(network: "BayesianNetwork", name: str) -> Floats:
    """[row]: the prior_weight in force."""
    table = network.table(name)
    weights = np.where(np.isnan(table.prior_weight), network.variables[name].prior_weight or 0, table.prior_weight)
    has_numbers = table.given | ~np.isnan(table.prior[:, 0])
    return np.where(has_numbers, weights, 0)


def tied_knowledge(network: "BayesianNetwork", names: Sequence[str]) -> Knowledge:
    """What is said of a table that the named variables share. The one that the others are tied to comes first."""
    first, *others = sorted(names, key=lambda name: network.variables[name].tie is not None)
    known = _own_knowledge(network, first)
    for name in others:
        theirs = _own_knowledge(network, name)
        merged = _merged(known, theirs)
        if clash := _clash(known, theirs, merged):
            raise BnemError(f"{first} and {name} are tied, but their {clash} disagree. Give them on one variable only.")
        known = merged
    return known


def _own_knowledge(network: "BayesianNetwork", name: str) -> Knowledge:
    table = network.table(name)
    variable = network.variables[name]
    experts_p = np.where(np.isnan(table.prior), table.p, table.prior)
    return Knowledge(
        given=table.p,
        fixed=np.broadcast_to((table.fixed | variable.fixed)[:, None], table.p.shape),
        allowed=~table.impossible,
        expert=np.nan_to_num(experts_p) * row_weights(network, name)[:, None],
        alpha=np.full(table.p.shape, np.nan if variable.alpha is None else variable.alpha),
    )


def _weighted_rows(known: Knowledge) -> Bools:
    return known.expert.any(axis=1, keepdims=True)


def _merged(ours: Knowledge, theirs: Knowledge) -> Knowledge:
    only_they_fix = theirs.fixed & ~ours.fixed & ~np.isnan(theirs.given)
    return Knowledge(
        given=np.where(np.isnan(ours.given) | only_they_fix, theirs.given, ours.given),
        fixed=ours.fixed | theirs.fixed,
        allowed=ours.allowed & theirs.allowed,
        expert=np.where(_weighted_rows(ours), ours.expert, theirs.expert),
        alpha=np.fmax(ours.alpha, theirs.alpha),
    )


def _clash(ours: Knowledge, theirs: Knowledge, merged: Knowledge) -> str | None:
    if (ours.fixed & theirs.fixed & (np.abs(ours.given - theirs.given) > _SAME_FIXED)).any():
        return "fixed rows"
    if (_weighted_rows(ours) & _weighted_rows(theirs) & ~np.isclose(ours.expert, theirs.expert)).any():
        return "priors"
    if (np.abs(ours.alpha - theirs.alpha) > 0).any():
        return "alphas"
    if not merged.allowed.any(axis=1).all():
        return "impossible states"
    if (merged.fixed & ~merged.allowed & (merged.given > 0)).any():
        return "fixed rows and impossible states"
    return None


def tie_faults(network: "BayesianNetwork", name: str) -> Iterator[Problem]:
    other = network.variables[name].tie
    if other is not None and (objection := _objection_to_tie(network, name, other)):
        yield Problem(f"variable {name} is tied to {objection}", path=("variables", name, "tie"))


def _objection_to_tie(network: "BayesianNetwork", name: str, other: str) -> str | None:
    if other not in network.variables:
        return f"{quoted(other)}, which is not declared.{suggestion(other, network.variables)}"
    if network.family(other).key != "table":
        return f"{other}, which is no table. Only tables can be tied."
    if other == name:
        return "itself. Name another variable."
    if len(network.scope(name)) != len(network.scope(other)):
        return f"{other}, but they do not have the same number of parents."
    for left, right in zip(network.scope(name), network.scope(other)):
        ours = network.variables[left].states
        theirs = network.variables[right].states
        reordered = ours != theirs and set(ours) == set(theirs)
        if ours and theirs and (len(ours) != len(theirs) or reordered):
            return (
                f"{other}, but {left} has the states {listing(ours)} and {right} has {listing(theirs)}. "
                "Tied tables are matched by position: give the states in the same number and order."
            )
    return None


def unbacked_knowledge(network: "BayesianNetwork") -> Iterator[Problem]:
    """Settings that ask to keep or trust a table that is not there."""
    partners = {name: group for group in network.tie_groups() for name in group}
    for name, variable in network.variables.items():
        if name not in partners:
            continue
        given = [network.tables[other].given for other in partners[name] if other in network.tables]
        every_row_given = bool(given) and np.any(given, axis=0).all()
        if variable.fixed and not every_row_given:
            message = f"variable {name} is fixed, so its `cpt` needs every row. Or mark single rows `fixed`."
            yield Problem(message, path=("variables", name, "fixed"))
        if variable.prior_weight and not np.any(given):
            message = f"variable {name} has a prior_weight but no `cpt` to weigh."
            yield Problem(message, path=("variables", name, "prior_weight"))


@dataclass(eq=False)
class Table(Family):
    """A conditional probability table, with what an expert or a fit says about each row.

    Rows run over the parents' states, the last parent fastest. NaN marks what is not given.
    """

    key: ClassVar[str] = "table"
    takes_pseudo_counts: ClassVar[bool] = True

    p: Floats  # [row, state]
    fixed: Bools  # [row]
    impossible: Bools  # [row, state]
    prior_weight: Floats  # [row]
    prior: Floats  # [row, state]: the expert's numbers, once `p` holds learned ones
    n: Floats  # [row]
    n_observed: Floats  # [row]
    counts: Floats  # [row, state]
    ci: Floats | None = None  # [row, state, low and high]

    @classmethod
    def unset(cls, rows: int, states: int) -> "Table":
        return cls(
            p=np.full((rows, states), np.nan),
            fixed=np.zeros(rows, bool),
            impossible=np.zeros((rows, states), bool),
            prior_weight=np.full(rows, np.nan),
            prior=np.full((rows, states), np.nan),
            n=np.full(rows, np.nan),
            n_observed=np.full(rows, np.nan),
            counts=np.full((rows, states), np.nan),
        )

    @classmethod
    def of(cls, p: Floats) -> "Table":
        return replace(cls.unset(*p.shape), p=p)

    @property
    def given(self) -> Bools:
        """[row]: whether it has probabilities."""
        return ~np.isnan(self.p[:, 0])

    @property
    def complete(self) -> bool:
        return bool(self.given.all())

    def faults(self, network: "BayesianNetwork", name: str) -> Iterator[Problem]:
        if numeric := network.numeric_parents(name):
            message = (
                f"variable {name} is a table, which cannot have the numeric parent {numeric[0]}. "
                f"Give {name} `family: logistic`, or make {numeric[0]} discrete with `bins`."
            )
            yield Problem(message, path=("variables", name, "parents"))
        yield from tie_faults(network, name)

    def distribution(self, network: "BayesianNetwork", name: str, values: Mapping[str, Floats], cases: int) -> Floats:
        return self.p[network.cell_of(network.variables[name].parents, values, cases)].T

    def scopes(self, network: "BayesianNetwork", name: str) -> list[Scope]:
        return [network.scope(name)]

    def factors(self, network: "BayesianNetwork", name: str) -> Floats:
        return self.p.ravel()

    def unlearned(self) -> "Table":
        return Table.unset(*self.p.shape)

    def numbers(self) -> Floats:
        return self.p.ravel()

    def with_numbers(self, numbers: Floats) -> "Table":
        return replace(self, p=numbers.reshape(self.p.shape), ci=None)

    def terms(self, network: "BayesianNetwork", name: str) -> list[Term]:
        variable = network.variables[name]
        rows = [dict(zip(variable.parents, states)) for states in network.combinations(variable.parents)]
        return [Term("p", given, state) for given in rows for state in variable.states]

    def relabelled(self, network: "BayesianNetwork", name: str, orders: Orders) -> "Table":
        cells = network.reordered_cells(network.scope(name), orders).reshape(self.p.shape)
        rows = cells[:, 0] // self.p.shape[1]
        return Table(
            p=self.p.take(cells),
            fixed=self.fixed[rows],
            impossible=self.impossible.take(cells),
            prior_weight=self.prior_weight[rows],
            prior=self.prior.take(cells),
            n=self.n[rows],
            n_observed=self.n_observed[rows],
            counts=self.counts.take(cells),
        )

    @classmethod
    def parameters(
        cls, network: "BayesianNetwork", names: Sequence[str], prior: Prior, units: Units
    ) -> "TableParameters":
        return TableParameters(network, names, prior)


def _joined(arrays: Sequence[Floats], dtype: type) -> Floats:
    """The arrays' cells end to end. A network may have no tables at all."""
    return np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in arrays)])


class TableParameters(RowParameters):
    """The cells of a network's tables, a tied table once. Arrays are [cell of the point] unless they say otherwise."""

    def __init__(self, network: "BayesianNetwork", names: Sequence[str], prior: Prior) -> None:
        self.network = network
        self.names = names
        self.fade = prior.fade
        groups = network.tie_groups()
        tables = [tied_knowledge(network, group) for group in groups]
        sizes = np.array([table.given.size for table in tables], int)
        starts = starts_of(sizes)
        self.size = int(starts[-1])
        self.spans = {name: slice(starts[at], starts[at + 1]) for at, group in enumerate(groups) for name in group}
        # [cell of the factors]: where it lies in the point
        self.shared: Ints = _joined([np.r_[self.spans[name]] for name in names], int)
        self.rows = RaggedRows(_joined([np.full(*table.given.shape) for table in tables], int))

        known = Knowledge(
            given=_joined([table.given for table in tables], float),
            fixed=_joined([table.fixed for table in tables], bool),
            allowed=_joined([table.allowed for table in tables], bool),
            expert=_joined([table.expert for table in tables], float),
            alpha=_joined([table.alpha for table in tables], float),
        )
        self.allowed: Bools = known.allowed
        self.learned: Bools = ~known.fixed
        self.free: Bools = self.learned & self.allowed
        self.count = int(self.free.sum() - self.learned[self.rows.starts].sum())
        self.given: Bools = self.rows.sums(np.nan_to_num(known.given) * self.allowed) > 0
        self.resting = self._resting(np.nan_to_num(known.given))

        default_alpha = prior.alpha + prior.ess / np.repeat(sizes, sizes)
        self.prior = (np.where(np.isnan(known.alpha), default_alpha, known.alpha) + known.expert) * self.free
        self.pseudo_counts = self.prior
        if prior.fade is not None:
            self.pseudo_counts = self.prior + self.pooled(self.past_counts()) * self.free

    def _resting(self, given: Floats) -> Floats:
        """What a row is if nothing is known of it: as given, to the last bit, or else uniform."""
        lost_a_state = self.rows.sums(given * ~self.allowed) > 0  # to a tied variable's `impossible`
        possible = given * self.allowed
        rescaled = self.rows.normalised(np.where(self.given, possible, self.allowed))
        return np.where(self.given & ~lost_a_state, possible, rescaled)

    def past_counts(self) -> Floats:
        """[cell of the factors]: the counts that an update starts from."""
        if self.fade is None:
            return np.zeros(len(self.shared))
        return self.fade * np.concatenate([self.network.tables[name].counts.ravel() for name in self.names])

    def factors(self, point: Floats) -> Floats:
        return point[self.shared]

    def point_of(self, families: Mapping[str, Family]) -> Floats:
        point = np.empty(self.size)
        point[self.shared] = _joined([families[name].numbers() for name in self.names], float)
        return point

    def pooled(self, counts: Floats) -> Floats:
        """The counts of the tables' cells, added over tied tables. Those of other families may follow them."""
        return np.bincount(self.shared, counts[: len(self.shared)])

    def support(self, point: Floats, counts: Floats) -> Floats:
        """n(x, u) + α(x, u): the expected counts and the pseudo-counts of the free cells."""
        return self.pooled(counts) * self.free + self.pseudo_counts

    def m_step(self, point: Floats, counts: Floats) -> Floats:
        """Normalise each row: θ(x | u) = (n(x, u) + α(x, u)) / Σₓ (n(x, u) + α(x, u))."""
        support = self.support(point, counts)
        return np.where(self.rows.sums(support) > 0, self.rows.normalised(support), self.resting)

    def log_prior(self, point: Floats) -> float:
        """The log of the Dirichlet prior, less a constant: Σ α(x, u) log θ(x | u)."""
        return weighted_log_sum(self.pseudo_counts, point)

    def fitted(self, point: Floats, counts: Floats, observed: Floats) -> dict[str, Table]:
        if self.fade is not None:
            counts = counts + self.past_counts()
        tables = {}
        first = 0
        for name in self.names:
            p = point[self.spans[name]].copy()
            cells = slice(first, first + len(p))
            tables[name] = self._fitted_table(name, p, counts[cells], observed[cells])
            first = cells.stop
        return tables

    def _fitted_table(self, name: str, p: Floats, counts: Floats, observed: Floats) -> Table:
        old = self.network.table(name)
        counts = counts.reshape(old.p.shape)
        n_observed = observed.reshape(old.p.shape).sum(axis=1)
        if self.fade is not None:
            n_observed += self.fade * np.nan_to_num(old.n_observed)
        weights = row_weights(self.network, name)
        # A row that had no p must not take its learned one for the expert's when the output is fitted again.
        unweighted = (weights == 0) & bool(self.network.variables[name].prior_weight)
        return replace(
            old,
            p=p.reshape(old.p.shape),
            prior=np.where(np.isnan(old.prior) & (weights > 0)[:, None], old.p, old.prior),
            prior_weight=np.where(unweighted, 0, old.prior_weight),
            counts=counts,
            n=counts.sum(axis=1),
            n_observed=n_observed,
            ci=None,
        )

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """The given rows, and elsewhere the counts of the cases that observe the whole scope, plus one."""
        counted = self.rows.normalised((self.support(self.resting, observed) + 1) * self.allowed)
        given = self.resting if plain else self.with_zeros_lifted(self.resting)
        near_hidden = self.near(hidden)
        children = [child for name in hidden for child in self.network.children[name] if child in self.spans]
        return FamilyStart(
            base=np.where(self.given, given, counted),
            saddle=near_hidden & ~self.given,
            near_hidden=near_hidden,
            free=self.learned,
            unguided=any(not self.given[self.spans[child]].any() for child in children),
        )

    def near(self, names: Collection[str]) -> Bools:
        """The learned cells of the named variables and of their children. One with no children has none."""
        near = np.zeros(self.size, bool)
        for name in names:
            children = self.network.children[name]
            for member in (name, *children):
                if children and member in self.spans:
                    near[self.spans[member]] = True
        return near & self.learned
