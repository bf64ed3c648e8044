"""To pgmpy's objects and back."""

import numpy as np
from pytest import approx

import bnem
from tests import oracle


def test_pgmpy_objects_both_ways():
    model = oracle.random_network(3, size=7)
    network = model.to_pgmpy()
    assert network.check_model()
    states = dict(
        zip(
            model.variables,
            (f"s{at}" for at in np.unravel_index(oracle.joint(model).argmax(), oracle.joint(model).shape)),
        )
    )
    assert network.get_state_probability(states) == approx(oracle.joint(model).max())
    assert oracle.joint(bnem.from_pgmpy(network)) == approx(oracle.joint(model))
