"""A Gaussian variable in a model file: one regression, or under `regressions` one for each row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.errors import KeyPath, invalid, quoted, suggestion
from bnem.families.gaussian import INTERCEPT, VARIANCE, WEIGHTS, Gaussian
from bnem.model.network import BayesianNetwork
from bnem.modelfile import fields
from bnem.modelfile.families.numbers import INTERVAL, NUMBER, Ends, read_count, read_entry, unless_empty, written_entry
from bnem.modelfile.fields import Fields, RowIndex

_NUMBER_KEYS = ("intercept", "weights", "variance")
_REGRESSION_KEYS = (*_NUMBER_KEYS, "n", "ci")
_SHAREABLE = ("weights", "variance")
_SAME = 1e-9  # how closely, relatively, the rows must agree on a shared number


def keys(family: str) -> tuple[str, ...]:
    return ("log", "shared", "fixed", "regressions", *_REGRESSION_KEYS)


def declare(family: str, given: Fields, path: KeyPath) -> Gaussian:
    shared = fields.texts(given.get("shared"), (*path, "shared"))
    for word in shared:
        if word not in _SHAREABLE:
            message = f"{fields.label((*path, 'shared'))} has {quoted(word)}.{suggestion(word, _SHAREABLE)}"
            raise invalid((*path, "shared"), message)
    return Gaussian(shared_weights="weights" in shared, shared_variance="variance" in shared)


def read(network: BayesianNetwork, name: str, given: Fields) -> Gaussian | None:
    family = network.family(name)
    assert isinstance(family, Gaussian)
    regressions = list(_regressions(network, name, given))
    if not regressions:
        return None
    parents = network.numeric_parents(name)
    rows = np.full((network.cells(network.discrete_parents(name)), len(parents) + 2), np.nan)
    n = np.full(len(rows), np.nan)
    ci = np.full((*rows.shape, 2), np.nan)
    for row, entries, path in regressions:
        rows[row] = _read_row(entries, path, parents, NUMBER)
        n[row] = read_count(entries.get("n"), (*path, "n"))
        intervals = fields.mapping(entries.get("ci"), (*path, "ci"), _NUMBER_KEYS)
        ci[row] = _read_row(intervals, (*path, "ci"), parents, INTERVAL)
    if family.shared_weights:
        rows[:, WEIGHTS] = _agreed(rows[:, WEIGHTS], name, "weights")
    if family.shared_variance:
        rows[:, VARIANCE:] = _agreed(rows[:, VARIANCE:], name, "variance")
    return replace(family, rows=rows, n=unless_empty(n), ci=unless_empty(ci))


def _regressions(network: BayesianNetwork, name: str, given: Fields) -> Iterator[tuple[int, Fields, KeyPath]]:
    """Each row that the file gives: its number, its keys and where it stands."""
    path: KeyPath = ("variables", name)
    discrete = network.discrete_parents(name)
    listed = fields.items(given.get("regressions"), (*path, "regressions"))
    direct = [key for key in _REGRESSION_KEYS if key in given]
    if direct and (discrete or listed):
        message = (
            f"variable {name} has a regression for each state of its discrete parents, so `{direct[0]}` belongs in "
            "the rows of `regressions`, such as {given: {...}, intercept: 0, weights: {...}, variance: 1}."
        )
        raise invalid((*path, direct[0]), message)
    if direct:
        yield 0, given, path
    if listed:
        index = RowIndex(network, discrete, (*path, "regressions"), "given")
        for position, value in enumerate(listed):
            entries = fields.mapping(value, (*index.path, position), ("given", *_REGRESSION_KEYS))
            yield index.find(entries, position), entries, (*index.path, position)


def _read_row(entries: Fields, path: KeyPath, parents: tuple[str, ...], ends: Ends) -> Floats:
    weights = fields.mapping(entries.get("weights"), (*path, "weights"), parents)
    row = [read_entry(weights.get(parent), (*path, "weights", parent), ends) for parent in parents]
    return np.array([*row, *(read_entry(entries.get(key), (*path, key), ends) for key in ("intercept", "variance"))])


def _agreed(columns: Floats, name: str, what: str) -> Floats:
    """The one value in each column, which any of the rows may give."""
    low, high = np.fmin.reduce(columns), np.fmax.reduce(columns)
    if (high - low > _SAME * np.abs(high)).any():
        message = f"variable {name} has `shared: [{what}]`, but its rows disagree. Give the {what} in one row only."
        raise invalid(("variables", name, "shared"), message)
    return low


def write(network: BayesianNetwork, name: str) -> dict[str, object]:
    family = network.family(name)
    assert isinstance(family, Gaussian)
    entries: dict[str, object] = {}
    shared = [word for word, chosen in zip(_SHAREABLE, (family.shared_weights, family.shared_variance)) if chosen]
    if shared:
        entries["shared"] = shared
    if not family.rows.size:
        return entries
    parents, discrete = network.numeric_parents(name), network.discrete_parents(name)
    if not discrete:
        return entries | _written_regression(family, 0, parents)
    entries["regressions"] = (
        {"given": dict(zip(discrete, states))} | _written_regression(family, row, parents)
        for row, states in enumerate(network.combinations(discrete))
    )
    return entries


def _written_regression(family: Gaussian, row: int, parents: tuple[str, ...]) -> dict[str, object]:
    entries = written_row(family.rows[row], parents)
    if family.n is not None and not np.isnan(family.n[row]):
        entries["n"] = float(family.n[row])
    if family.ci is not None:
        entries["ci"] = written_row(family.ci.reshape(*family.rows.shape, 2)[row], parents)
    return entries


def written_row(row: Floats, parents: tuple[str, ...]) -> dict[str, object]:
    return {
        "intercept": written_entry(row[INTERCEPT]),
        "weights": {parent: written_entry(weight) for parent, weight in zip(parents, row[WEIGHTS])},
        "variance": written_entry(row[VARIANCE]),
    }
