"""Markov random fields."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bnem.arrays import Floats, starts_of
from bnem.errors import Problem, quoted, refuse, suggestion
from bnem.model.base import Model
from bnem.variable import repeated


@dataclass(frozen=True, eq=False)
class Feature:
    """A value for each cell of a clique. Its weight is None until it is given or learned."""

    name: str
    values: Floats  # [cell]
    weight: float | None = None


@dataclass(frozen=True, eq=False)
class Clique:
    """A free table, or a table that is exp(sum of weight * feature). Cells run with the last variable fastest."""

    variables: tuple[str, ...]
    features: tuple[Feature, ...] = ()
    potential: Floats | None = None  # [cell]
    p: Floats | None = None  # [cell]: the fitted marginal

    @property
    def label(self) -> str:
        """What a message calls it."""
        return f"clique [{', '.join(self.variables)}]"

    def feature_values(self) -> Floats:
        """[feature, cell]: the values of all its features."""
        return np.array([feature.values for feature in self.features])

    def log_potential(self) -> Floats | None:
        """[cell]: the log of the potential, or None if it is not known.

        With features, the weights define it, and `potential` only records what they give.
        """
        if self.features:
            weights = [feature.weight for feature in self.features]
            if None in weights:
                return None
            return np.array(weights) @ self.feature_values()
        if self.potential is None:
            return None
        with np.errstate(divide="ignore"):
            return np.log(self.potential)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkovField(Model):
    """A distribution that is the normalised product of its cliques' potentials."""

    kind: ClassVar[str] = "markov"
    directed: ClassVar[bool] = False

    cliques: tuple[Clique, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse(self._faults())

    def edges(self) -> list[tuple[str, str]]:
        """Each pair of variables that share a clique, once."""
        pairs: list[tuple[str, str]] = []
        for clique in self.cliques:
            names = sorted(clique.variables, key=lambda name: self.position[name])
            pairs += itertools.combinations(names, 2)
        return list(dict.fromkeys(pairs))

    def unset(self) -> list[str]:
        """The cliques that lack parameters or, if none does, the variables that lack states."""
        cliques = [clique.label for clique in self.cliques if clique.log_potential() is None]
        if cliques:
            return cliques
        return [name for name, variable in self.variables.items() if not variable.states]

    def parameters(self) -> Floats:
        """The log of each clique's potentials, end to end."""
        return np.concatenate(
            [np.zeros(0), *(own for clique in self.cliques if (own := clique.log_potential()) is not None)]
        )

    def with_parameters(self, parameters: Floats) -> Self:
        """The field in which every clique is a free table with those."""
        logs = np.split(parameters, starts_of([self.cells(clique.variables) for clique in self.cliques])[1:-1])
        cliques = (
            Clique(clique.variables, potential=np.exp(own - own.max())) for clique, own in zip(self.cliques, logs)
        )
        return replace(self, cliques=tuple(cliques))

    def unlearned(self) -> Self:
        cliques = [
            Clique(clique.variables, tuple(replace(feature, weight=None) for feature in clique.features))
            for clique in self.cliques
        ]
        return replace(self, cliques=tuple(cliques), replicates=None)

    def _faults(self) -> Iterator[Problem]:
        for index, clique in enumerate(self.cliques):
            path = ("cliques", index)
            if not clique.variables:
                yield Problem("a clique needs at least one variable.", path=path)
            for name in repeated(clique.variables):
                yield Problem(f"{clique.label} has {name} twice. Remove one.", path=path)
            for name in repeated(feature.name for feature in clique.features):
                yield Problem(f"{clique.label} has two features named {quoted(name)}. Rename one.", path=path)
            for name in clique.variables:
                if name not in self.variables:
                    hint = suggestion(name, self.variables)
                    yield Problem(f"{clique.label} has {quoted(name)}, which is not declared.{hint}", path=path)
                    return
        yield from self._size_faults(
            (("cliques", index), clique.label, clique.variables) for index, clique in enumerate(self.cliques)
        )
