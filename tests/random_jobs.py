"""Structures with random tables and cases, for comparing one path through the compiled engine with another."""

import math

import numpy as np
from pytest import approx

from bnem.data.cases import Block
from bnem.inference.structure import Structure


def assert_same(found, expected):
    assert found.log_likelihood == approx(expected.log_likelihood, rel=1e-12)
    assert found.counts == approx(expected.counts, rel=1e-10, abs=1e-200)


def random_job(parents, sizes, hidden, rows, blank=0.1):
    """A structure, its tables and weighted cases. The `hidden` variables are never observed."""
    random = np.random.default_rng(0)
    order = tuple(range(len(sizes)))
    structure = Structure(tuple(sizes), tuple((*own, child) for child, own in enumerate(parents)), order, order)
    tables = [random.dirichlet([1] * shape[-1], math.prod(shape[:-1])).ravel() for shape in structure.shapes]
    codes = np.array([random.integers(size, size=rows) for size in sizes], np.int16)
    codes[random.random(codes.shape) < blank] = -1
    codes[hidden] = -1
    block = Block.unweighted(codes)._replace(weights=random.choice([0, 0.5, 1, 3], rows))
    return structure, np.concatenate(tables), block
