"""A covariate in a model file."""

from bnem.errors import KeyPath
from bnem.families.covariate import Covariate
from bnem.model.network import BayesianNetwork
from bnem.modelfile import fields
from bnem.modelfile.fields import Fields


def keys(family: str) -> tuple[str, ...]:
    return ("numeric", "log", "mean", "sd")


def declare(family: str, given: Fields, path: KeyPath) -> Covariate:
    return Covariate(fields.optional_number(given, "mean", path), fields.optional_number(given, "sd", path, 0))


def read(network: BayesianNetwork, name: str, given: Fields) -> None:
    return None


def write(network: BayesianNetwork, name: str) -> dict[str, object]:
    family = network.family(name)
    assert isinstance(family, Covariate)
    return {key: value for key, value in (("mean", family.mean), ("sd", family.sd)) if value is not None}
