"""Reading a linear-Gaussian network from a document of kind gaussian, in network form or matrix form."""

import numpy as np

from bnem.arrays import Floats
from bnem.errors import Fault, KeyPath, invalid, refuse
from bnem.model.gaussian import GaussianNetwork, Regression
from bnem.modelfile import fields
from bnem.modelfile.families.numbers import INTERVAL, read_entry
from bnem.modelfile.fields import Fields
from bnem.modelfile.variables import DATA_KEYS, read_variables
from bnem.variable import Variable, repeated

KEYS = ("variables", "edges", "prior", "observation")
_VARIABLE_KEYS = ("parents", *DATA_KEYS, "fixed", "intercept", "weights", "variance", "ci")
_LARGEST = "1e150"  # so that squares stay finite; as the message spells it
# Both are relative to the standard deviations.
_MOST_ASYMMETRY = 1e-9
_LEAST_PIVOT = 3e-8  # of the Cholesky factor: any less is rounding on a singular matrix


def read_gaussian(document: Fields, faults: list[Fault]) -> GaussianNetwork:
    """The network that a document describes. Any `faults` found so far are raised together with its own."""
    if "prior" in document or "observation" in document:
        refuse(faults)
        return _matrix_form(document)
    variables, settings = read_variables(document, _VARIABLE_KEYS, faults)
    regressions: dict[str, Regression] = {}
    for name, given in settings.items():
        with fields.gathering(faults):
            regressions[name] = _regression(variables[name], given, ("variables", name))
    with fields.gathering(faults):
        network = GaussianNetwork(variables=variables, regressions=regressions)
    refuse(faults)
    return network


def _regression(variable: Variable, given: Fields, path: KeyPath) -> Regression:
    weights = fields.mapping(given.get("weights"), (*path, "weights"), variable.parents)
    regression = Regression(
        fields.optional_number(given, "intercept", path),
        tuple(fields.optional_number(weights, parent, (*path, "weights")) for parent in variable.parents),
        fields.optional_number(given, "variance", path),
        _intervals(variable, given.get("ci"), (*path, "ci")),
    )
    if variable.fixed and not regression.complete:
        raise invalid(path, f"variable {variable.name} is fixed, so it needs its intercept, weights and variance.")
    return regression


def _intervals(variable: Variable, value: object, path: KeyPath) -> Floats | None:
    given = fields.mapping(value, path, ("intercept", "weights", "variance"))
    if not given:
        return None
    weights = fields.mapping(given.get("weights"), (*path, "weights"), variable.parents)
    of_weights = [read_entry(weights.get(parent), (*path, "weights", parent), INTERVAL) for parent in variable.parents]
    of_the_rest = [read_entry(given.get(key), (*path, key), INTERVAL) for key in ("intercept", "variance")]
    return np.array([*of_weights, *of_the_rest])


def _matrix_form(document: Fields) -> GaussianNetwork:
    """The network of x ~ N(mean, covariance), from `prior`, and y ~ N(matrix x, covariance), from `observation`."""
    for key in ("variables", "edges"):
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
    return GaussianNetwork(
        variables={variable.name: variable for variable, _ in found.values()},
        regressions={name: regression for name, (_, regression) in found.items()},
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
) -> dict[str, tuple[Variable, Regression]]:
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
        weights = (*on_inputs[index].tolist(), *on_earlier.tolist())
        variable = Variable(name, parents=(*inputs, *(names[other] for other in earlier)))
        found[name] = variable, Regression(float(intercepts[index]), weights, float(deviations[index] ** 2))
    return found
