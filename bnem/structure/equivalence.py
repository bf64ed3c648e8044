"""Which edges have a direction that the data can tell.

Graphs with the same links and the same colliders (a -> c <- b, with a and b not linked) fit any data equally well.
An edge is directed if it runs the same way in all those that the constraints allow. Meek (1995) showed that four
rules find every such edge.
"""

from itertools import combinations

from bnem.structure.graphs import Dag, Edge, edges_of


def directed_edges(dag: Dag, known: set[Edge]) -> set[Edge]:
    """The edges that colliders and the `known` directions settle."""
    pattern = _Pattern(dag, known)
    while True:
        settled = [edge for edge in edges_of(dag) if edge not in pattern.directed and pattern.forces(*edge)]
        if not settled:
            return pattern.directed
        pattern.directed.update(settled)


class _Pattern:
    """A graph's links, of which some are directed so far."""

    def __init__(self, dag: Dag, known: set[Edge]) -> None:
        self.linked = [set(parents) for parents in dag]
        for parent, child in edges_of(dag):
            self.linked[parent].add(child)
        self.directed = set(known)
        for child, parents in enumerate(dag):
            for one, other in combinations(parents, 2):
                if other not in self.linked[one]:
                    self.directed |= {(one, child), (other, child)}

    def _into(self, variable: int) -> set[int]:
        return {other for other in self.linked[variable] if (other, variable) in self.directed}

    def _open_at(self, variable: int) -> set[int]:
        """The variables that an undirected link joins to this one."""
        return {
            other for other in self.linked[variable] - self._into(variable) if (variable, other) not in self.directed
        }

    def forces(self, a: int, b: int) -> bool:
        """Whether b -> a would lead to a cycle or to a new collider."""
        into_b = self._into(b)
        if self._into(a) - self.linked[b]:  # rule 1: c -> a, with c and b not linked
            return True
        if any((a, c) in self.directed for c in into_b):  # rule 2: a -> c -> b
            return True
        for c, d in combinations(into_b & self._open_at(a), 2):  # rule 3: a - c -> b and a - d -> b
            if d not in self.linked[c]:
                return True
        # rule 4: a - d -> c -> b, with a and c linked, and d and b not
        return any((self._into(c) & self._open_at(a)) - self.linked[b] for c in into_b & self.linked[a])
