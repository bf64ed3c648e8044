"""`kind: gaussian`, which is a short way to write a Bayesian network.

A variable's `family` is `gaussian` unless it says otherwise, and its `n` is left out where that is all the cases of the
fit. Or the network is given by matrices, as a normal `prior` and a linear `observation` of it.
"""

import contextlib
import math
from dataclasses import replace

import numpy as np

from bnem import fields
from bnem.arrays import Floats
from bnem.errors import InvalidModel, Problem, invalid, refuse
from bnem.families.base import Family
from bnem.families.gaussian import Gaussian
from bnem.fields import Fields
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord
from bnem.modelfile import network
from bnem.variable import Variable, repeated

KEYS = (*network.KEYS, "prior", "observation")
_LARGEST = "1e150"  # so that squares stay finite; as the message spells it
# Both are relative to the standard deviations.
_MOST_ASYMMETRY = 1e-9
_LEAST_PIVOT = 3e-8  # of the Cholesky factor: any less is rounding on a singular matrix


def read_gaussian(document: Fields, problems: list[Problem]) -> BayesianNetwork:
    """The network that a document describes. Any `problems` found so far are raised together with its own."""
    if "prior" in document or "observation" in document:
        refuse(problems)
        found = _matrix_form(document)
    else:
        found = network.read_network({**document, "variables": _with_implied_family(document)}, problems)
    return replace(found, spelling="gaussian", families=_with_implied_n(found, document))


def _with_implied_family(document: Fields) -> Fields:
    """The document's variables, and those that only `edges` names, with `family: gaussian` where it is implied."""
    variables = dict(fields.mapping(document.get("variables"), ("variables",)))
    for name in network.parents_from_edges(document, problems=[]):
        variables.setdefault(name, None)
    for name, value in variables.items():
        with contextlib.suppress(InvalidModel):  # `read_network` meets it again, and reports it with the others
            given = fields.mapping(value, ("variables", name))
            if not fields.flag(given, "covariate", ("variables", name)):
                variables[name] = {"family": "gaussian", **given}
    return variables


def _with_implied_n(found: BayesianNetwork, document: Fields) -> dict[str, Family]:
    """The network's families, in which a regression that has no `n` has the fit's cases."""
    families = dict(found.families)
    record = fields.mapping(document.get("fit"), ("fit",))
    if "cases" in record:
        cases = fields.number(record["cases"], ("fit", "cases"))
        for name, family in found.families.items():
            is_one_regression = family.complete and not family.node.discrete_parents
            if isinstance(family, Gaussian) and is_one_regression and family.n is None:
                families[name] = replace(family, n=np.array([cases]))
    return families


def without_implied_keys(entries: dict[str, object], record: FitRecord | None) -> dict[str, object]:
    """A variable's keys as this kind writes them, which is without those that reading supplies."""
    if entries.get("family") != "gaussian":
        return entries
    n, cases = entries.get("n"), (record or {}).get("cases", math.nan)
    implied = ("family", "n") if isinstance(n, float) and math.isclose(n, cases) else ("family",)
    return {key: value for key, value in entries.items() if key not in implied}


def _matrix_form(document: Fields) -> BayesianNetwork:
    """The network of x ~ N(mean, covariance), from `prior`, and y ~ N(matrix x, covariance), from `observation`."""
    for key in network.KEYS:
        if key in document:
            raise invalid((key,), f"`{key}` cannot stand beside `prior` and `observation`. Use one form of the model.")
    prior = fields.mapping(fields.required(document, "prior", ()), ("prior",), ("variables", "mean", "covariance"))
    x_names = _names(prior, "prior", taken=())
    found = _regressions(
        x_names,
        inputs=(),
        mean=_array(prior, "prior", "mean", (len(x_names),)),
        matrix=np.zeros((len(x_names), 0)),
        root=_covariance_root(prior, "prior", len(x_names)),
    )
    if "observation" in document:
        given = fields.mapping(document["observation"], ("observation",), ("variables", "matrix", "covariance"))
        y_names = _names(given, "observation", taken=x_names)
        found |= _regressions(
            y_names,
            inputs=x_names,
            mean=np.zeros(len(y_names)),
            matrix=_array(given, "observation", "matrix", (len(y_names), len(x_names))),
            root=_covariance_root(given, "observation", len(y_names)),
        )
    return BayesianNetwork(
        variables={variable.name: variable for variable, _ in found.values()},
        families={name: family for name, (_, family) in found.items()},
    )


def _names(given: Fields, part: str, taken: tuple[str, ...]) -> tuple[str, ...]:
    path = (part, "variables")
    names = fields.texts(fields.required(given, "variables", (part,)), path)
    if twice := repeated(taken + names):
        raise invalid(path, f"the variable {twice[0]} is named twice. Rename one.")
    if not names:
        raise invalid(path, f"{part}.variables is empty. Name at least one variable.")
    return names


def _array(given: Fields, part: str, key: str, shape: tuple[int, ...]) -> Floats:
    values = np.array(fields.nested_numbers(fields.required(given, key, (part,)), (part, key), shape)).reshape(shape)
    if np.abs(values).max() > float(_LARGEST):
        raise invalid((part, key), f"{part}.{key} has a number beyond {_LARGEST}. Change the units.")
    return values


def _covariance_root(given: Fields, part: str, size: int) -> Floats:
    """The lower Cholesky factor of a part's covariance."""
    path = (part, "covariance")
    covariance = _array(given, part, "covariance", (size, size))
    scale = np.sqrt(np.abs(np.diag(covariance)))
    if (np.abs(covariance - covariance.T) > _MOST_ASYMMETRY * np.outer(scale, scale)).any():
        raise invalid(path, f"{part}.covariance is not symmetric. Entry [i][j] must equal entry [j][i].")
    try:
        root = np.linalg.cholesky(covariance)
        if (np.diag(root) > _LEAST_PIVOT * scale).all():
            return root
    except np.linalg.LinAlgError:
        pass
    raise invalid(
        path, f"{part}.covariance is not positive definite. Check the variances and that no correlation reaches 1."
    )


def _regressions(
    names: tuple[str, ...], inputs: tuple[str, ...], mean: Floats, matrix: Floats, root: Floats
) -> dict[str, tuple[Variable, Gaussian]]:
    """One regression for each name, on the inputs and the earlier names: N(mean + matrix inputs, root root')."""
    deviations = np.diag(root)
    # Row i of this takes from variable i what the earlier ones predict, and leaves independent noise.
    innovation = np.tril(np.linalg.inv(root / deviations))
    intercepts = innovation @ mean
    on_inputs = innovation @ matrix
    found = {}
    for index, name in enumerate(names):
        earlier = [other for other in range(index) if innovation[index, other] != 0]
        on_earlier = -innovation[index, earlier]
        row = [*on_inputs[index], *on_earlier, intercepts[index], deviations[index] ** 2]
        variable = Variable(name, parents=(*inputs, *(names[other] for other in earlier)), continuous=True)
        found[name] = variable, Gaussian(rows=np.array([row]))
    return found
