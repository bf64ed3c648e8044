"""A query of a diagnostic network of noisy-OR findings, beside Quickscore, the textbook method for such networks."""

import copy
import functools
import time
from collections.abc import Callable, Iterator
from decimal import Decimal, localcontext

import numpy as np

import bnem
from benchmarks.timing import figure, table
from bnem.model.base import Model

_DISEASES, _FINDINGS, _POSITIVE = 600, 4000, 10
_RELATED = 100  # diseases, among which the positive findings have all their causes
_PRIOR, _LEAK = 0.01, 0.01


def findings() -> str:
    """Every disease's posterior, given ten positive findings."""
    rows = [row for causes in ((5, 5), (20, 50)) for row in _measured(*causes)]
    times = ["First query (s)", "Next query (s)", "Quickscore in NumPy (s)"]
    return table(["Causes of a finding", "The other findings", *times, "Error of bnem", "Of Quickscore"], rows)


def _measured(fewest: int, most: int) -> Iterator[list[object]]:
    strengths = _strengths(fewest, most)
    loaded, diseases = _network(strengths), [f"d{at}" for at in range(_DISEASES)]
    label = str(most) if fewest == most else f"{fewest} to {most}"
    for others, observed in ("Negative", strengths), ("Unobserved", strengths[:_POSITIVE]):
        given = {f"f{at}": "yes" if at < _POSITIVE else "no" for at in range(len(observed))}
        ask = functools.partial(bnem.query, copy.copy(loaded), target=diseases)  # a copy has planned nothing
        first = _cpu_seconds(ask, given | {"f0": "no", f"f{_POSITIVE}": "yes"})
        times = [first, _cpu_seconds(ask, given), _cpu_seconds(_quickscore, observed)]
        ours = [posterior["yes"] for posterior in ask(given)["posterior"].values()]
        with localcontext(prec=60):
            exact = _quickscore(observed, Decimal)
        errors = [f"{np.abs(own - exact).max():.0e}" for own in (ours, _quickscore(observed))]
        yield [label, others, *map(figure, times), *errors]


def _cpu_seconds(function: Callable, argument: object) -> float:
    start = time.process_time()
    function(argument)
    return time.process_time() - start


def _strengths(fewest: int, most: int) -> np.ndarray:
    """[finding, disease]"""
    random = np.random.default_rng(0)
    strengths = np.zeros((_FINDINGS, _DISEASES))
    for at, row in enumerate(strengths):
        causes = random.choice(_RELATED if at <= _POSITIVE else _DISEASES, random.integers(fewest, most + 1), False)
        row[causes] = random.uniform(0.2, 0.8, len(causes)) if at <= _POSITIVE else random.uniform(0, 0.01, len(causes))
    return strengths


def _network(strengths: np.ndarray) -> Model:
    variables = {f"d{at}": {"states": ["no", "yes"], "cpt": [1 - _PRIOR, _PRIOR]} for at in range(_DISEASES)}
    for at, row in enumerate(strengths):
        causes = {f"d{cause}": row[cause] for cause in np.flatnonzero(row)}
        variables[f"f{at}"] = {"family": "noisy-or", "states": ["no", "yes"], "parents": list(causes)}
        variables[f"f{at}"] |= {"leak": _LEAK, "strengths": causes}
    return bnem.load({"variables": variables})


def _quickscore(strengths: np.ndarray, number: type = float) -> np.ndarray:
    """A positive finding is 1 less a negative one. The terms alternate in sign, so digits cancel."""
    converted = np.vectorize(number) if number is Decimal else np.asarray
    prior, leak = number(_PRIOR), number(_LEAK)
    if_present = prior * converted((1 - strengths[_POSITIVE:]).prod(axis=0, keepdims=True))  # [term, disease]
    weights = converted(np.ones(1))  # [term]
    for own in converted(strengths[:_POSITIVE]):
        if_present = np.vstack([if_present, if_present * (1 - own)])
        weights = np.append(weights, weights * (leak - 1))
    either = 1 - prior + if_present
    terms = weights * either.prod(axis=1)
    return (terms @ (if_present / either) / terms.sum()).astype(float)


SECTIONS = (findings,)
