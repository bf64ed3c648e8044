"""The table family: one row of probabilities for each joint state of the parents.

An expert may give rows, fix them, weigh them as a prior, rule states out, and tie tables so that they are one.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bnem import fields
from bnem.arrays import Bools, Floats, Ints, Random, starts_of
from bnem.errors import BnemError, KeyPath, Notice, Problem, counted, invalid, listing, quoted, suggestion
from bnem.families.base import (
    NO_DATA,
    EmptyRow,
    Family,
    FamilyStart,
    Line,
    Orders,
    Prior,
    Summary,
    Term,
    Units,
)
from bnem.families.rows import (
    RowParameters,
    continuous_parent_faults,
    first_bad_row,
    probability_figures,
    renormalised,
    unlike,
    zeros_filled,
)
from bnem.fields import Fields, RowIndex
from bnem.limits import MAX_PSEUDO_COUNT
from bnem.text import tidy
from bnem.variable import Variable, connected

_SAME_FIXED = 1e-12  # how closely two tied variables' fixed rows must agree
_COMMON_ROW_KEYS = frozenset(("given", "p", "n", "n_observed", "counts"))
_ROW_KEYS = ("given", "p", "n", "n_observed", "counts", "ci", "fixed", "prior_weight", "prior", "impossible")
_ROWS_AT_ONCE = 4096  # are turned into Python numbers for writing


@dataclass(frozen=True, eq=False)
class Table(Family):
    """A conditional probability table, with what an expert or a fit says about each row.

    NaN marks what is not given. A table of which nothing is given may have no rows at all: see `shaped`.
    """

    key: ClassVar[str] = "table"
    file_keys: ClassVar[tuple[str, ...]] = ("cpt", "alpha", "fixed", "prior_weight", "tie")
    takes_pseudo_counts: ClassVar[bool] = True

    p: Floats  # [row, state]
    fixed: Bools  # [row]
    impossible: Bools  # [row, state]
    prior_weight: Floats  # [row]
    prior: Floats  # [row, state]: the expert's probabilities, once `p` holds learned ones
    n: Floats  # [row]: the expected number of cases
    n_observed: Floats  # [row]: of those, the ones that observe the whole scope
    counts: Floats  # [row, state]

    @classmethod
    def unset(cls, rows: int, states: int) -> Self:
        """A table of this shape with nothing given."""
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
    def of(cls, p: Floats) -> Self:
        """The table with the probabilities [row, state]."""
        return replace(cls.unset(*p.shape), p=p)

    def shaped(self) -> Self:
        """The table with all its rows, which needs every state to be known."""
        return self if len(self.p) else replace(self.unset(self.node.rows, len(self.node.states)), node=self.node)

    @property
    def given(self) -> Bools:
        """[row]: whether it has probabilities."""
        return ~np.isnan(self.p[:, 0])

    @property
    def has_expert_rows(self) -> bool:
        """Whether some row is more than a start: it is fixed, rules a state out, or has a weight of its own."""
        return bool(self.fixed.any() or self.impossible.any() or np.nansum(self.prior_weight))

    def row_weights(self) -> Floats:
        """[row]: how many cases the expert's probabilities are worth."""
        weights = np.where(np.isnan(self.prior_weight), self.node.variable.prior_weight or 0, self.prior_weight)
        return np.where(self.given | ~np.isnan(self.prior[:, 0]), weights, 0)

    def experts_p(self) -> Floats:
        """[row, state]: the probabilities from before any fit, in the rows that have a weight."""
        return np.where(np.isnan(self.prior), self.p, self.prior)

    def parameters(self) -> Floats:
        return self.p.ravel()

    def with_parameters(self, parameters: Floats) -> Self:
        return replace(self, p=parameters.reshape(self.p.shape), ci=None)

    def terms(self) -> list[Term]:
        rows = [dict(zip(self.node.variable.parents, states)) for states in self.node.combinations()]
        return [Term("p", given, state) for given in rows for state in self.node.states]

    def distribution(self, values: Mapping[str, Floats], cases: int) -> Floats:
        return self.p[self.node.row_of(values, cases)].T

    def faults(self) -> Iterator[Problem]:
        return continuous_parent_faults(self.node, "a table")

    def probabilities(self) -> Floats:
        return self.p

    def orders_states(self, variable: str) -> bool:
        return False

    def relabelled(self, orders: Orders) -> Self:
        rows = self.node.reordered_rows(orders)
        cells = np.ix_(rows, orders.get(self.node.name, np.arange(self.p.shape[1])))
        return replace(
            self,
            p=self.p[cells],
            fixed=self.fixed[rows],
            impossible=self.impossible[cells],
            prior_weight=self.prior_weight[rows],
            prior=self.prior[cells],
            n=self.n[rows],
            n_observed=self.n_observed[rows],
            counts=self.counts[cells],
            ci=None,
        )

    def padded(self, shape: Sequence[int]) -> Self:
        """The table for more states of its scope, which come after the others and have had no cases."""
        if not len(self.p):
            return self
        old_rows = np.ravel_multi_index(tuple(self.node.every_row().values()), shape[:-1]) if shape[:-1] else [0]
        table = self.unset(math.prod(shape[:-1]), shape[-1])
        if not np.isnan(self.counts).any():  # it was fitted, so its new rows are what a fit leaves of empty ones
            table.p[:], table.counts[:], table.n[:], table.n_observed[:] = 1 / shape[-1], 0, 0, 0
            table.prior_weight[:] = 0 if self.node.variable.prior_weight else np.nan
        for key in ("fixed", "prior_weight", "n", "n_observed"):
            getattr(table, key)[old_rows] = getattr(self, key)
        for key in ("p", "prior", "counts", "impossible"):
            cells = getattr(self, key)
            getattr(table, key)[old_rows] = cells[:, :1] * 0  # which is NaN where nothing is given
            getattr(table, key)[old_rows, : cells.shape[1]] = cells
        return table

    @classmethod
    def declared(cls, given: Fields, path: KeyPath) -> None:
        return None

    def read(self, given: Fields) -> "Table | None":
        rows = given.get("cpt")
        return None if rows == [] or fields.is_nothing(rows) else _TableReader(self).read(rows)

    def written(self) -> dict[str, object]:
        """The rows are an iterator, so that a large model is never held twice."""
        return {"cpt": _written_rows(self)} if len(self.p) else {}

    @classmethod
    def learnable(cls, families: Sequence["Table"], prior: Prior, units: Units) -> "TableParameters":
        return TableParameters(families, prior)

    def unlearned(self) -> Self:
        """What an expert said is left: fixed rows, impossible states, and rows with the weight of a prior."""
        p = np.where((self.row_weights() > 0)[:, None], self.experts_p(), np.nan)
        p[self.fixed] = self.p[self.fixed]
        return replace(
            self.of(p), node=self.node, fixed=self.fixed, impossible=self.impossible, prior_weight=self.prior_weight
        )

    @property
    def has_prior(self) -> bool:
        return bool(self.row_weights().any())

    @property
    def has_edge_score(self) -> bool:
        return True

    def cases_behind(self) -> Floats:
        return np.where(self.fixed, np.nan, self.n + self.row_weights())

    def state_counts(self) -> Floats:
        return self.counts.sum(axis=0)

    def empty_rows(self, prior: Prior, tied: Sequence["Table"], random: Random) -> Iterator[EmptyRow]:
        no_cases = sum(table.n for table in tied) < NO_DATA
        if not np.any(no_cases):
            return
        learned = TableParameters(tied, prior)
        free = learned.free.reshape(self.p.shape)
        no_prior = learned.prior.reshape(self.p.shape).sum(axis=1) == 0
        for row in np.flatnonzero(no_cases & no_prior & (free.sum(axis=1) > 1)).tolist():
            yield EmptyRow(self.node.row_label(row), row * self.p.shape[1], unlike(self.p[row], free[row], random))

    def without_zeros(self, share: Floats) -> Self:
        p = zeros_filled(self.p, share, self.impossible)
        return replace(self, p=p, impossible=np.zeros(p.shape, bool), ci=None)

    def with_intervals(self, ends: Floats) -> Self:
        return replace(self, ci=ends.reshape(*self.p.shape, 2))

    def summary(self) -> Summary:
        node, shows_n = self.node, not np.isnan(self.n).all()
        ends = np.broadcast_to(np.nan, (*self.p.shape, 2)) if self.ci is None else self.ci
        lines = (
            Line(given, probability_figures(self.p[row], ends[row]), self.n[row], self.fixed[row])
            for row, given in enumerate(node.combinations())
        )
        return Summary([], node.variable.parents, node.states, lines, len(self.p), shows_n)


# Ties.


def tie_groups(variables: Collection[Variable]) -> list[list[str]]:
    """The names of some variables that are tables, grouped where they share one."""
    return connected([own.name for own in variables], [(own.name, own.tie) for own in variables if own.tie is not None])


def objection_to_tie(ours: Family, theirs: Family) -> str | None:
    """Why one variable cannot be tied to another. It completes `variable X is tied to`."""
    other = theirs.node.name
    if not isinstance(theirs, Table):
        return f"{other}, which is no table. Only tables can be tied."
    if other == ours.node.name:
        return "itself. Name another variable."
    if len(ours.node.parents) != len(theirs.node.parents):
        return f"{other}, but they do not have the same number of parents."
    for left, right in zip(ours.node.members, theirs.node.members):
        reordered = left.states != right.states and set(left.states) == set(right.states)
        if left.states and right.states and (len(left.states) != len(right.states) or reordered):
            return (
                f"{other}, but {left.name} has the states {listing(left.states)} and {right.name} has "
                f"{listing(right.states)}. "
                "Tied tables are matched by position: give the states in the same number and order."
            )
    return None


class _Knowledge(NamedTuple):
    """What the model says of one table, or of tied ones together. Each array is [row, state]."""

    given: Floats  # NaN in rows that are not given
    fixed: Bools
    allowed: Bools
    expert: Floats  # prior_weight * the expert's p
    alpha: Floats  # NaN where the variable has none of its own


def _tied_knowledge(tables: Iterable[Table]) -> _Knowledge:
    """What is said of the table that these share. The one that the others are tied to has the first word."""
    first, *others = sorted(tables, key=lambda table: table.node.variable.tie is not None)
    known = _own_knowledge(first)
    for table in others:
        theirs = _own_knowledge(table)
        merged = _merged(known, theirs)
        if clash := _clash(known, theirs, merged):
            names = f"{first.node.name} and {table.node.name}"
            raise BnemError(f"{names} are tied, but their {clash} disagree. Give them on one variable only.")
        known = merged
    return known


def _own_knowledge(table: Table) -> _Knowledge:
    variable = table.node.variable
    return _Knowledge(
        given=table.p,
        fixed=np.broadcast_to((table.fixed | variable.fixed)[:, None], table.p.shape),
        allowed=~table.impossible,
        expert=np.nan_to_num(table.experts_p()) * table.row_weights()[:, None],
        alpha=np.full(table.p.shape, np.nan if variable.alpha is None else variable.alpha),
    )


def _weighted_rows(known: _Knowledge) -> Bools:
    return known.expert.any(axis=1, keepdims=True)


def _merged(ours: _Knowledge, theirs: _Knowledge) -> _Knowledge:
    only_they_fix = theirs.fixed & ~ours.fixed & ~np.isnan(theirs.given)
    return _Knowledge(
        given=np.where(np.isnan(ours.given) | only_they_fix, theirs.given, ours.given),
        fixed=ours.fixed | theirs.fixed,
        allowed=ours.allowed & theirs.allowed,
        expert=np.where(_weighted_rows(ours), ours.expert, theirs.expert),
        alpha=np.fmax(ours.alpha, theirs.alpha),
    )


def _clash(ours: _Knowledge, theirs: _Knowledge, merged: _Knowledge) -> str | None:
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


# Learning.


class TableParameters(RowParameters):
    """The cells of a network's tables, a tied table once. Arrays are [cell of theta] unless they say otherwise.

    The sufficient statistics are the expected counts of every table's cells.
    """

    def __init__(self, tables: Sequence[Table], prior: Prior) -> None:
        self.tables = {table.node.name: table.shaped() for table in tables}
        self.fade = prior.fade
        groups = tie_groups([table.node.variable for table in tables])
        of_groups = [_tied_knowledge(self.tables[name] for name in group) for group in groups]
        known = _Knowledge(
            given=_joined([own.given for own in of_groups], float),
            fixed=_joined([own.fixed for own in of_groups], bool),
            allowed=_joined([own.allowed for own in of_groups], bool),
            expert=_joined([own.expert for own in of_groups], float),
            alpha=_joined([own.alpha for own in of_groups], float),
        )
        super().__init__(_joined([np.full(*own.given.shape) for own in of_groups], int), ~known.fixed, known.allowed)

        sizes = np.array([own.given.size for own in of_groups], int)
        starts = starts_of(sizes)
        self.spans = {name: slice(starts[at], starts[at + 1]) for at, group in enumerate(groups) for name in group}
        # [cell of the factors]: where it lies in theta
        self.shared: Ints = _joined([np.r_[self.spans[name]] for name in self.tables], int)
        self.given: Bools = self.rows.sums(np.nan_to_num(known.given) * self.allowed) > 0
        self.default = self._default(np.nan_to_num(known.given))

        default_alpha = prior.alpha + prior.ess / np.repeat(sizes, sizes)
        self.prior = (np.where(np.isnan(known.alpha), default_alpha, known.alpha) + known.expert) * self.free
        self.pseudo_counts = self.prior
        if prior.fade is not None:
            self.pseudo_counts = self.prior + self.pooled(self.past_counts()) * self.free

    def _default(self, given: Floats) -> Floats:
        """What a row is if no case bears on it: as given, to the last bit, or else uniform."""
        lost_a_state = self.rows.sums(given * ~self.allowed) > 0  # to a tied variable's `impossible`
        possible = given * self.allowed
        rescaled = self.rows.normalised(np.where(self.given, possible, self.allowed))
        return np.where(self.given & ~lost_a_state, possible, rescaled)

    def past_counts(self) -> Floats:
        """[cell of the factors]: the counts that an update starts from."""
        if self.fade is None:
            return np.zeros(len(self.shared))
        return self.fade * np.concatenate([table.counts.ravel() for table in self.tables.values()])

    def pooled(self, counts: Floats) -> Floats:
        """The counts of the tables' cells, added over tied tables. Those of other families may follow them."""
        return np.bincount(self.shared, counts[: len(self.shared)])

    def cell_counts(self, theta: Floats, statistics: Floats) -> Floats:
        return self.pooled(statistics)

    def observed_share(self, observed: Floats, n: Floats) -> Floats:
        share = self.rows.sums(self.pooled(observed)) / np.where(n > 0, n, 1)
        for span in self.spans.values():
            if not share[span].any():
                share[span] = np.nan
        return share

    def factors(self, theta: Floats) -> Floats:
        return theta[self.shared]

    def m_step(self, theta: Floats, statistics: Floats) -> Floats:
        """Normalise each row: θ(x | u) = (n(x, u) + α(x, u)) / Σₓ (n(x, u) + α(x, u))."""
        counts = self.smoothed_counts(theta, statistics)
        return np.where(self.rows.sums(counts) > 0, self.rows.normalised(counts), self.default)

    def fitted(self, theta: Floats, statistics: Floats, observed: Floats) -> dict[str, Table]:
        counts = statistics if self.fade is None else statistics + self.past_counts()
        tables = {}
        cells = slice(0, 0)
        for name, table in self.tables.items():
            cells = slice(cells.stop, cells.stop + table.p.size)
            tables[name] = self._fitted_table(table, theta[self.spans[name]].copy(), counts[cells], observed[cells])
        return tables

    def _fitted_table(self, old: Table, p: Floats, counts: Floats, observed: Floats) -> Table:
        counts = counts.reshape(old.p.shape)
        n_observed = observed.reshape(old.p.shape).sum(axis=1)
        if self.fade is not None:
            n_observed += self.fade * np.nan_to_num(old.n_observed)
        weights = old.row_weights()
        # A row that had no p must not take its learned one for the expert's when the output is fitted again.
        unweighted = (weights == 0) & bool(old.node.variable.prior_weight)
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

    def theta_of(self, families: Mapping[str, Family]) -> Floats:
        theta = np.full(self.size, np.nan)
        for name in self.tables:
            if (p := families[name].parameters()).size:
                theta[self.spans[name]] = p
        return theta

    def positions(self) -> dict[str, Ints]:
        return {name: np.r_[span][self.free[span]] for name, span in self.spans.items()}

    def start(self, observed: Floats, hidden: Collection[str], plain: bool) -> FamilyStart:
        """The given rows, and elsewhere the counts of the cases that observe the whole scope, plus one."""
        counted = self.rows.normalised((self.smoothed_counts(self.default, observed) + 1) * self.allowed)
        given = self.default if plain else self.with_zeros_lifted(self.default)
        near_hidden = self.near(hidden)
        return FamilyStart(
            base=np.where(self.given, given, counted),
            saddle=near_hidden & ~self.given,
            near_hidden=near_hidden,
            free=self.learned,
            unguided=any(not self.given[self.spans[child]].any() for child in self._children(hidden)),
        )

    def notices(self, theta: Floats, statistics: Floats) -> Iterator[Notice]:
        """Rows that had something to learn, and neither cases nor a prior to learn it from."""
        no_cases = self.rows.sums(self.pooled(statistics) + self.pooled(self.past_counts())) < NO_DATA
        empty_cells = no_cases & (self.rows.sums(self.prior) == 0) & (self.rows.sums(self.free) > 1)
        for name, table in self.tables.items():
            empty = empty_cells[self.spans[name]][:: len(table.node.states)]
            if empty.any():
                example = f", such as {table.node.row_label(int(empty.argmax()))}" if table.node.parents else ""
                message = f"{name} has no data for {empty.sum():,} of its {counted(len(empty), 'row')}{example}."
                advice = "Such rows are not estimates. Smooth them with --alpha 1."
                yield Notice("no-data", message, name, advice=advice)

    def near(self, names: Collection[str]) -> Bools:
        """The learned cells of the named variables and of their children. One with no children has none."""
        near = np.zeros(self.size, bool)
        parents = [name for name in names if name in self.tables and not self.tables[name].node.is_leaf]
        for name in (*parents, *self._children(names)):
            near[self.spans[name]] = True
        return near & self.learned

    def _children(self, names: Collection[str]) -> list[str]:
        parents = set(names)
        return [name for name, table in self.tables.items() if not parents.isdisjoint(table.node.variable.parents)]


def _joined(arrays: Sequence[Floats], dtype: type) -> Floats:
    """The arrays' cells end to end. A network may have no tables at all."""
    return np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in arrays)])


# The model file: the rows of a `cpt`.


class _TableReader:
    """Reads the keys that every row has column by column, which is quick, and the rare ones row by row."""

    def __init__(self, empty: Table) -> None:
        self.empty = empty
        self.node = empty.node
        self.path = (*self.node.path, "cpt")
        fields.require_states([self.node.variable], self.path)
        self.index = RowIndex(self.node.parents, self.path, "given")
        self.states = list(self.node.states)

    def read(self, value: Any) -> Table:
        rows = self._rows(value)
        places = np.array([self.index.find(row, position) for position, row in enumerate(rows)], np.intp)
        table = self.empty.shaped()
        if any(not fields.is_nothing(row["ci"]) for row in rows if "ci" in row):
            table = replace(table, ci=np.full((*table.p.shape, 2), np.nan))
        for key, target in (("p", table.p), ("prior", table.prior), ("counts", table.counts)):
            having = [position for position, row in enumerate(rows) if key in row]
            target[places[having]] = self._vectors(rows, having, key)
        for key, target in (("n", table.n), ("n_observed", table.n_observed)):
            having = [position for position, row in enumerate(rows) if key in row]
            target[places[having]] = self._floats([rows[position][key] for position in having], having, key, 1)[:, 0]
        for position, row in enumerate(rows):
            if "p" not in row or not _COMMON_ROW_KEYS.issuperset(row):
                path = (*self.path, position)
                fields.mapping(row, path, _ROW_KEYS)
                self._read_expert_keys(table, places[position], row, path)
                self._read_intervals(table, places[position], row, path)
        return table

    def _rows(self, value: Any) -> list[Fields]:
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            return value
        if not self.node.parents:
            return [{"p": value}]
        example = ", ".join(f"{parent.name}: {parent.states[0]}" for parent in self.node.parents[:3])
        message = f"must be a list of rows such as {{given: {{{example}}}, p: [...]}}."
        raise invalid(self.path, f"{fields.label(self.path)} {message}")

    def _vectors(self, rows: list[Fields], having: list[int], key: str) -> Floats:
        """The values under a key, as [row that has the key, state]."""
        cells: list[Any] = []
        for position in having:
            value = rows[position][key]
            if isinstance(value, dict) and list(value) == self.states:
                cells += value.values()
            elif isinstance(value, list) and len(value) == len(self.states):
                cells += value
            else:
                cells += self._by_state(value, (*self.path, position, key), "0")
        values = self._floats(cells, having, key, len(self.states))
        if key == "counts":
            return values
        if bad := first_bad_row(values):
            path = (*self.path, having[bad.row], key)
            raise invalid(path, f"{fields.label(path)} {bad.reason}")
        return renormalised(values)

    def _floats(self, cells: list[Any], having: list[int], key: str, width: int) -> Floats:
        """Values that are finite and not negative, `width` to a row."""
        try:
            values = np.array(list(map(float, cells)))
            if ((values >= 0) & (values < math.inf)).all() and bool not in set(map(type, cells)):
                return values.reshape(-1, width)
        except (TypeError, ValueError):
            pass  # the careful reading below names the cell
        paths = ((*self.path, having[index // width], key) for index in range(len(cells)))
        return np.array([fields.number(cell, path, 0) for cell, path in zip(cells, paths)]).reshape(-1, width)

    def _by_state(self, value: Any, path: KeyPath, default: Any) -> list[Any]:
        if not isinstance(value, dict):
            raise invalid(path, f"{fields.label(path)} must have one entry for each state: {listing(self.states)}.")
        given = fields.mapping(value, path, dict.fromkeys(self.states))
        return [given.get(state, default) for state in self.states]

    def _read_expert_keys(self, table: Table, place: int, row: Fields, path: KeyPath) -> None:
        table.fixed[place] = fields.flag(row, "fixed", path)
        weight = fields.optional_number(row, "prior_weight", path, 0)
        if weight is not None:
            if weight > MAX_PSEUDO_COUNT:
                raise fields.wrong(row["prior_weight"], (*path, "prior_weight"), f"at most {MAX_PSEUDO_COUNT:g}")
            table.prior_weight[place] = weight
        for state in fields.texts(row.get("impossible"), (*path, "impossible")):
            if state not in self.states:
                message = f"{fields.label(path)} rules out {quoted(state)}, which is no state of {self.node.name}."
                raise invalid(path, message + suggestion(state, self.states))
            table.impossible[place, self.states.index(state)] = True

        ruled_out = table.impossible[place]
        if ruled_out.all():
            raise invalid(path, f"{fields.label(path)} rules out every state. Leave at least one.")
        if (table.p[place, ruled_out] > 0).any() or (table.prior[place, ruled_out] > 0).any():
            raise invalid(path, f"{fields.label(path)} gives probability to a state that it calls impossible.")
        weighs_its_p = bool(weight) and "prior" not in row
        only_rules_out = ruled_out.any() and not table.fixed[place] and not weighs_its_p
        if not only_rules_out:
            fields.required(row, "p", path)

    def _read_intervals(self, table: Table, place: int, row: Fields, path: KeyPath) -> None:
        if table.ci is None or fields.is_nothing(row.get("ci")):
            return
        for state, interval in enumerate(self._by_state(row["ci"], (*path, "ci"), None)):
            if not fields.is_nothing(interval):
                table.ci[place, state] = fields.nested_numbers(interval, (*path, "ci"), (2,))


def _written_rows(table: Table) -> Iterator[dict[str, object]]:
    states, parents = table.node.states, table.node.variable.parents
    expert = table.fixed | table.impossible.any(axis=1) | ~np.isnan(table.prior_weight) | ~np.isnan(table.prior[:, 0])
    values = _python_rows(table.p, table.n, table.n_observed, table.counts, expert)
    for index, (given, (p, n, n_observed, counts, is_expert)) in enumerate(zip(table.node.combinations(), values)):
        row: dict[str, object] = {"given": dict(zip(parents, given))}
        if not math.isnan(p[0]):
            row["p"] = dict(zip(states, p))
        elif not is_expert:
            continue
        if not math.isnan(n):
            row["n"] = n
        if not math.isnan(n_observed):
            row["n_observed"] = tidy(n_observed)
        if not math.isnan(counts[0]):
            row["counts"] = counts
        if table.ci is not None:
            intervals = zip(states, table.ci[index].tolist())
            row["ci"] = {state: None if math.isnan(ends[0]) else ends for state, ends in intervals}
        if is_expert:
            row |= _expert_keys(table, states, index)
        yield row


def _python_rows(*columns: Floats) -> Iterator[tuple[Any, ...]]:
    for first in range(0, len(columns[0]), _ROWS_AT_ONCE):
        yield from zip(*(column[first : first + _ROWS_AT_ONCE].tolist() for column in columns))


def _expert_keys(table: Table, states: tuple[str, ...], row: int) -> dict[str, object]:
    keys: dict[str, object] = {}
    if table.fixed[row]:
        keys["fixed"] = True
    if not math.isnan(table.prior_weight[row]):
        keys["prior_weight"] = tidy(float(table.prior_weight[row]))
    if not math.isnan(table.prior[row, 0]):
        keys["prior"] = dict(zip(states, table.prior[row].tolist()))
    if table.impossible[row].any():
        keys["impossible"] = [state for state, ruled_out in zip(states, table.impossible[row]) if ruled_out]
    return keys
