"""Markov random fields."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bnem.errors import quoted, suggestion
from bnem.model.base import Model
from bnem.model.faults import Fault
from bnem.model.variable import repeated
from bnem.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Feature:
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
        return f"clique [{', '.join(self.variables)}]"

    def log_potential(self) -> Floats | None:
        """Weights come before a table, which then only records what they give."""
        weights = [feature.weight for feature in self.features]
        if weights and None not in weights:
            return np.array(weights) @ np.array([feature.values for feature in self.features])
        if self.potential is None or self.features:
            return None
        with np.errstate(divide="ignore"):
            return np.log(self.potential)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkovField(Model):
    kind: ClassVar[str] = "markov"
    cliques: tuple[Clique, ...] = ()

    def edges(self) -> list[tuple[str, str]]:
        ordered = (sorted(clique.variables, key=self.position.__getitem__) for clique in self.cliques)
        return list(dict.fromkeys(pair for names in ordered for pair in itertools.combinations(names, 2)))

    def unset(self) -> list[str]:
        stateless = [name for name, variable in self.variables.items() if not variable.states]
        return [clique.label for clique in self.cliques if clique.log_potential() is None] or stateless

    def _faults(self) -> Iterator[Fault]:
        for index, clique in enumerate(self.cliques):
            path = ("cliques", index)
            if not clique.variables:
                yield Fault(path, "a clique needs at least one variable.")
            for name in repeated(clique.variables):
                yield Fault(path, f"{clique.label} has {name} twice. Remove one.")
            for name in repeated(feature.name for feature in clique.features):
                yield Fault(path, f"{clique.label} has two features named {quoted(name)}. Rename one.")
            for name in clique.variables:
                if name not in self.variables:
                    hint = suggestion(name, self.variables)
                    yield Fault(path, f"{clique.label} has {quoted(name)}, which is not declared.{hint}")
                    return
        yield from self._size_faults((("cliques", i), c.label, c.variables) for i, c in enumerate(self.cliques))
