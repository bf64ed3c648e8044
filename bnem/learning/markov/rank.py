"""How many parameters a field really has: the dimension of its features' span, less the constant.

A function of a clique is a sum of interactions, one for each subset of its variables. A free table spans all of its
interactions, so features add only what they span in the others.
"""

import itertools
import math

import numpy as np

from bnem.arrays import Floats
from bnem.learning.markov.parameters import FieldParameters

# Features have a range of 1 here, so these bounds need no unit.
_ROUNDING = 1e-13  # a smaller contrast is zero
_LEAST_SINGULAR_VALUE = 1e-9  # a direction with a smaller one adds nothing

Interaction = frozenset[int]  # of these variables
Term = tuple[tuple[int, int], ...]  # one coefficient of an interaction, as sorted (variable, state) pairs


def field_rank(parameters: FieldParameters) -> int:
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
