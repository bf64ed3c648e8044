"""Where the fit of a field starts."""

import math

import numpy as np

from bnem.arrays import Bools, Floats
from bnem.learning.markov.parameters import NEARLY_ZERO_LOG, FieldParameters
from bnem.learning.starts import Starts

_WIDEST_START = 100.0  # of a clique's log-potentials; far past it, marginals round to zero


def field_starts(parameters: FieldParameters, hidden: list[str], plain: bool) -> Starts:
    """Uniform where nothing is given, but random around a hidden variable, where uniform is a saddle point.

    With `plain`, given numbers are taken exactly as they are.
    """
    given = parameters.given()
    unset = np.isnan(given)
    base = np.where(unset, 0, given)
    neutral = unset
    if not plain:
        base = _tempered(parameters, base)
        neutral = unset | _in_uniform_clique(parameters, base)
    near_hidden = _near_hidden(parameters, hidden)
    return Starts(
        base=base,
        saddle=near_hidden & neutral,
        near_hidden=near_hidden,
        free=np.ones(parameters.size, bool),
        draw=lambda random: random.normal(size=parameters.size),
        unguided=bool((near_hidden & unset).any()),
    )


def _tempered(parameters: FieldParameters, point: Floats) -> Floats:
    """The point with no zero potential, and no clique so sharp that a step could not move it."""
    point = np.where(point == -math.inf, NEARLY_ZERO_LOG, point)
    logs = parameters.log_potentials(point)
    for span in parameters.spans:
        width = np.ptp(logs[span.cells])
        if width > _WIDEST_START:
            point[span.weights] *= _WIDEST_START / width
    return point


def _in_uniform_clique(parameters: FieldParameters, point: Floats) -> Bools:
    """[weight]: whether all the weights of its clique are 0."""
    uniform = np.zeros(parameters.size, bool)
    for span in parameters.spans:
        uniform[span.weights] = not point[span.weights].any()
    return uniform


def _near_hidden(parameters: FieldParameters, hidden: list[str]) -> Bools:
    """[weight]: whether its clique links a hidden variable to another variable."""
    near = np.zeros(parameters.size, bool)
    for clique, span in zip(parameters.field.cliques, parameters.spans):
        near[span.weights] = len(clique.variables) > 1 and any(name in hidden for name in clique.variables)
    return near
