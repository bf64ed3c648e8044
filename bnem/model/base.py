"""What Bayesian networks and Markov fields share: variables, edges and the record of a fit."""

import copy
import graphlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from bnem.arrays import Floats
from bnem.errors import BnemError, KeyPath, Problem, listing, quoted, refuse, suggestion
from bnem.limits import MAX_MODEL_CELLS, MAX_TABLE_CELLS, MAX_TABLE_VARIABLES
from bnem.model.record import FitRecord
from bnem.variable import Variable, assignment

_MOST_DIGITS_SHOWN = 18


class SequenceKeys(NamedTuple):
    """The columns that say which sequence and which step a row of long data is."""

    id: str | None = None  # None: all the rows are one sequence
    time: str | None = None  # None: the rows are in order
    every: str | None = None  # the step, such as `hour`, `6 months` or, for plain numbers, `6`
    dates: str | None = None  # day-first or month-first, for dates such as 01/02/2025


class Original(NamedTuple):
    """The file of another tool that a model was read from, kept so that new parameters can be written into it."""

    form: str
    data: bytes
    extras: tuple[str, ...]  # what it holds and the model does not, such as "the utility node Gain"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """Variables, and the parameters that say how they depend on each other. A model that exists is valid."""

    kind: ClassVar[str]  # its name in a model file
    directed: ClassVar[bool]

    variables: Mapping[str, Variable]
    name: str | None = None
    spelling: str | None = None  # the `kind` in its file, if that is another way to write this kind
    sequence: SequenceKeys | None = None  # if it repeats at each step of a sequence: see sequence.py
    fit: FitRecord | None = None
    original: Original | None = None
    replicates: Floats | None = None  # [replicate, parameter]: as fitted to each resample of the bootstrap
    unidentified: tuple[str, ...] = ()  # the variables whose parameters are arbitrary, even in the replicates

    def __post_init__(self) -> None:
        refuse(itertools.chain(self._variable_faults(), self._cycle_faults()))

    def __repr__(self) -> str:
        return f"<bnem {self.kind} model of {listing(self.variables, 6)}>"

    def __getstate__(self) -> dict[str, Any]:
        """All but what keeping.py keeps with it, which holds for this object alone."""
        state = vars(self).copy()
        state.pop("_kept", None)
        return state

    def described(self, name: str | None, fit: FitRecord | None) -> Self:
        """The model with another name and record. Neither can make it invalid, so it is not checked again."""
        model = copy.copy(self)
        vars(model).update(name=name, fit=fit)
        return model

    def cpt(self, name: str, details: bool = False) -> Any:
        """One variable's table as a DataFrame: a row for each state of the parents, a column for each state."""
        raise BnemError(f"A {self.kind} model has no conditional tables.")

    def to_pgmpy(self) -> Any:
        """The model as a pgmpy DiscreteBayesianNetwork."""
        raise BnemError(f"Only a discrete Bayesian network converts to pgmpy, and this model is {self.kind}.")

    def unset(self) -> list[str]:
        """What still has to be learned before the model can be applied."""
        raise NotImplementedError

    def parameters(self) -> Floats:
        """All that a fit learns, as one vector."""
        raise NotImplementedError

    def with_parameters(self, parameters: Floats) -> Self:
        """The inverse of `parameters`, for a model that has all of them."""
        raise NotImplementedError

    def unlearned(self) -> Self:
        """The model as it was before any fit, so that a refit owes nothing to the cases that it is tested on.

        Learned parameters would not do even as a start: a row with no data stays at its start, and EM stays near it.
        """
        raise NotImplementedError

    def unidentified_variables(self) -> set[str]:
        """The variables whose parameters the fit found that the data does not determine."""
        warnings = (self.fit or {}).get("warnings", [])
        warned = {warning.get("variable") for warning in warnings if warning["code"] == "unidentified"}
        return {name for name in self.variables if name in warned or name in self.unidentified}

    def require_parameters(self) -> None:
        """Refuse a model that cannot be applied yet."""
        if unset := self.unset():
            raise BnemError(f"The model lacks the numbers for {listing(unset)}. Run `bnem fit` on it first.")

    def variable(self, name: str, asked_by: str = "The name") -> Variable:
        """The variable that a user named."""
        if name not in self.variables:
            hint = suggestion(str(name), [variable.name for variable in self.declared])
            raise BnemError(f"{asked_by} {quoted(str(name))} is not a variable of the model.{hint}")
        return self.variables[name]

    @property
    def file_kind(self) -> str:
        """The `kind` that its file has, and that messages name."""
        return self.spelling or self.kind

    @property
    def has_sequences(self) -> bool:
        """Whether its cases are sequences of steps."""
        return self.sequence is not None

    @property
    def updatable(self) -> bool:
        """Whether --update can add a batch to it, which needs every parameter to follow from counts."""
        return False

    @cached_property
    def continuous(self) -> list[str]:
        """The names of the continuous variables."""
        return [name for name, variable in self.variables.items() if variable.continuous]

    @cached_property
    def covariates(self) -> list[str]:
        """The names of the variables that have no distribution."""
        return [name for name, variable in self.variables.items() if variable.covariate]

    @cached_property
    def latent(self) -> list[str]:
        """The names of the variables that no column holds."""
        return [name for name, variable in self.variables.items() if variable.latent]

    @cached_property
    def declared(self) -> list[Variable]:
        """The variables, less those that stand for one of them in another step of a sequence."""
        return [variable for variable in self.variables.values() if variable.stands_for is None]

    @cached_property
    def position(self) -> dict[str, int]:
        """By name: the index of each variable."""
        return {name: index for index, name in enumerate(self.variables)}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """By name: the children of each variable."""
        children: dict[str, list[str]] = {name: [] for name in self.variables}
        for variable in self.variables.values():
            for parent in variable.parents:
                children[parent].append(variable.name)
        return children

    def parents_first(self) -> list[str]:
        """The names in an order in which each comes after its parents."""
        return list(self._parents_first)

    @cached_property
    def _parents_first(self) -> list[str]:
        parents = {name: variable.parents for name, variable in self.variables.items()}
        return list(graphlib.TopologicalSorter(parents).static_order())

    def edges(self) -> list[tuple[str, str]]:
        """Each edge, as (parent, child)."""
        return [(parent, name) for name, variable in self.variables.items() for parent in variable.parents]

    def scope(self, name: str) -> tuple[str, ...]:
        """A variable's parents, and then itself."""
        return (*self.variables[name].parents, name)

    def shape(self, names: Iterable[str]) -> tuple[int, ...]:
        """The number of states of each variable."""
        return tuple(len(self.variables[name].states) for name in names)

    def cells(self, names: Iterable[str]) -> int:
        """The number of joint states of some variables."""
        return math.prod(self.shape(names))

    def assignment(self, names: Sequence[str], cell: int) -> str:
        """One of their joint states as people write it, such as `Rain=yes, Sprinkler=off`."""
        return assignment([self.variables[name] for name in names], cell)

    def combinations(self, names: Iterable[str]) -> Iterator[tuple[str, ...]]:
        """Every joint state of some variables, the last varying fastest."""
        return itertools.product(*(self.variables[name].states for name in names))

    def with_states(self, states: Mapping[str, tuple[str, ...]]) -> Self:
        """The model in which some variables have these states."""
        changed = {name: replace(self.variables[name], states=found) for name, found in states.items()}
        return replace(self, variables={**self.variables, **changed}) if changed else self

    def state_groups(self) -> list[list[str]]:
        """The variables, grouped where they must have the same states."""
        return [[name] for name in self.variables]

    def _variable_faults(self) -> Iterator[Problem]:
        if not self.variables:
            yield Problem("the model has no variables. List them under `variables`, or give `edges`.")
        for variable in self.variables.values():
            yield from variable.faults
            for parent in variable.parents:
                if parent not in self.variables:
                    yield Problem(
                        f"variable {variable.name} has the parent {quoted(parent)}, which is not declared."
                        + suggestion(parent, self.variables),
                        path=("variables", variable.name, "parents"),
                    )

    def _cycle_faults(self) -> Iterator[Problem]:
        try:
            self.parents_first()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            message = f"the edges form a cycle: {' -> '.join(cycle)}. Remove or reverse one of them."
            yield Problem(message, path=("variables", cycle[-1], "parents"))

    def _size_faults(self, tables: Iterable[tuple[KeyPath, str, tuple[str, ...]]]) -> Iterator[Problem]:
        """Tables that are too large. Each is its path in the file, what a message calls it, and its scope."""
        total = 0
        for path, label, scope in tables:
            cells = math.prod(size or 1 for size in self.shape(scope))  # states that the data will give count as 1
            if cells > MAX_TABLE_CELLS:
                size = f"{cells:,}" if cells < 10**_MOST_DIGITS_SHOWN else f"about 10^{math.log10(cells):.0f}"
                message = f"would have {size} cells; the limit is {MAX_TABLE_CELLS:,}. Use fewer variables or states."
                yield Problem(f"the table of {label} {message}", path=path)
            elif len(scope) > MAX_TABLE_VARIABLES:
                message = f"has {len(scope)} variables; the limit is {MAX_TABLE_VARIABLES}."
                yield Problem(f"the table of {label} {message}", path=path)
            else:
                total += cells
        if total > MAX_MODEL_CELLS:
            yield Problem(f"the tables would have {total:,} cells in all; the limit is {MAX_MODEL_CELLS:,}.")
