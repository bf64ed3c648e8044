# TEMP: learner.impossible_case(parameters.network_at(theta), data, plain)

import functools

from bnem.arrays import Floats
from bnem.errors import BnemError, Place
from bnem.inference.gaussian import TOO_FAR
from bnem.inference.posterior import first_impossible
from bnem.inference.shards import Dataset
from bnem.inference.structure import Structure


def impossible_case(
    structure: Structure, factors: Floats, data: Dataset, plain: bool, has_densities: bool = False
) -> BnemError:
    """The error for factors under which the likelihood is 0."""
    if not structure.cells:
        return BnemError(TOO_FAR)
    places = data.parts.collect(functools.partial(first_impossible, structure, factors, data.resources.memory))
    if not any(places) and has_densities:
        return BnemError(TOO_FAR)
    if not any(places):
        return BnemError(
            "A case's probability is too small for the pgmpy engine, which does not rescale. Use --engine compiled."
        )
    return _ruled_out(min(filter(None, places)), plain)


def _ruled_out(place: Place, plain: bool) -> BnemError:
    cause = "A `fixed` row or an `impossible` state rules it out"
    if plain:
        cause += ", or a zero in the start, which --plain does not lift"
    return BnemError(f"this case is impossible. {cause}. Correct the case or the model.", place)
