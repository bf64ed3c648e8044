"""`kind: gaussian`: a Bayesian network whose variables are Gaussian unless they say otherwise, or two normals."""

import contextlib
from dataclasses import replace

import numpy as np

from bnem.arrays import Floats
from bnem.errors import InvalidModel, Problem, invalid, refuse
from bnem.families.gaussian import Gaussian
from bnem.model.network import BayesianNetwork
from bnem.modelfile import fields, network
from bnem.modelfile.fields import Fields
from bnem.modelfile.variables import parents_from_edges
from bnem.variable import Variable, repeated

KEYS = (*network.KEYS, "prior", "observation")
_LARGEST = "1e150"  # so that squares stay finite; as the message spells it
# Both are relative to the standard deviations.
_MOST_ASYMMETRY = 1e-9
_LEAST_PIVOT = 3e-8  # of the Cholesky factor: any less is rounding on a singular matrix


def read_gaussian(document: Fields, faults: list[Problem]) -> BayesianNetwork:
    """The network that a document describes. Any `faults` found so far are raised together with its own."""
    if "prior" in document or "observation" in document:
        refuse(faults)
        return replace(_matrix_form(document), spelling="gaussian")
    found = network.read_network({**document, "variables": _with_families(document)}, faults)
    return replace(_with_cases_behind(found, document), spelling="gaussian")


def _with_families(document: Fields) -> Fields:
    """The document's variables, and those that only `edges` names, with the family that the kind implies."""
    variables = dict(fields.mapping(document.get("variables"), ("variables",)))
    for name in parents_from_edges(document, faults=[]):
        variables.setdefault(name, None)
    for name, value in variables.items():
        with contextlib.suppress(InvalidModel):  # the reader of networks reports it with the other faults
            given = fields.mapping(value, ("variables", name))
            if not fields.flag(given, "covariate", ("variables", name)):
                variables[name] = {"family": "gaussian", **given}
    return variables


def _with_cases_behind(found: BayesianNetwork, document: Fields) -> BayesianNetwork:
    """This kind leaves out a variable's `n` where that is all the cases of the fit."""
    record = fields.mapping(document.get("fit"), ("fit",))
    if "cases" not in record:
        return found
    n = np.array([fields.number(record["cases"], ("fit", "cases"))])
    families = {
        name: replace(family, n=n)
        for name, family in found.families.items()
        if isinstance(family, Gaussian) and family.n is None and len(family.rows) == 1
    }
    return replace(found, families={**found.families, **families})


def _matrix_form(document: Fields) -> BayesianNetwork:
    """The network of x ~ N(mean, covariance), from `prior`, and y ~ N(matrix x, covariance), from `observation`."""
    for key in network.KEYS:
        if key in document:
            raise invalid((key,), f"`{key}` cannot stand beside `prior` and `observation`. Use one form of the model.")
    prior = fields.mapping(fields.required(document, "prior", ()), ("prior",), ("variables", "mean", "covariance"))
    x_names = _names(prior, "prior", taken=())
    found = _chain(
        x_names,
        inputs=(),
        mean=_array(prior, "prior", "mean", (len(x_names),)),
        matrix=np.zeros((len(x_names), 0)),
        root=_covariance_root(prior, "prior", len(x_names)),
    )
    if "observation" in document:
        given = fields.mapping(document["observation"], ("observation",), ("variables", "matrix", "covariance"))
        y_names = _names(given, "observation", taken=x_names)
        found |= _chain(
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


def _chain(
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
        variable = Variable(name, parents=(*inputs, *(names[other] for other in earlier)), numeric=True)
        found[name] = variable, Gaussian(rows=np.array([row]))
    return found
