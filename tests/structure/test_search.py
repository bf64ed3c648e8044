"""The parts of the search for edges, each against the obvious slow way."""

import graphlib
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bnem
from bnem.data.cases import Block
from bnem.structure.completions import CountableCases
from bnem.structure.families import FamilyChoice
from bnem.structure.graphs import constraints_of, directed_edges, edges_of
from bnem.structure.orders import Candidates, Effort, OrderSearch
from bnem.structure.scores import Penalty, TableScores


def subsets(items):
    return [chosen for size in range(len(items) + 1) for chosen in itertools.combinations(items, size)]


def is_acyclic(dag):
    try:
        graphlib.TopologicalSorter(dict(enumerate(dag))).prepare()
    except graphlib.CycleError:
        return False
    return True


def equivalence_key(dag):
    links = frozenset(map(frozenset, edges_of(dag)))
    pairs = [(pair, child) for child, parents in enumerate(dag) for pair in itertools.combinations(parents, 2)]
    return links, frozenset((pair, child) for pair, child in pairs if frozenset(pair) not in links)


def equivalent_graphs(dag):
    edges = edges_of(dag)
    for flipped in subsets(edges):
        turned = [edge[::-1] if edge in flipped else edge for edge in edges]
        other = tuple(tuple(sorted(a for a, b in turned if b == child)) for child in range(len(dag)))
        if equivalence_key(other) == equivalence_key(dag) and is_acyclic(other):
            yield set(turned)


def test_an_edge_is_directed_if_all_equivalent_graphs_that_keep_the_known_directions_agree():
    random = np.random.default_rng(0)
    on_four = list(itertools.product(*(subsets(range(child)) for child in range(4))))
    on_five = [tuple(tuple(a for a in range(b) if random.random() < 0.6) for b in range(5)) for _ in range(25)]
    for dag in [*on_four, *on_five]:
        graphs = list(equivalent_graphs(dag))
        for known in subsets(edges_of(dag))[:40]:
            allowed = [graph for graph in graphs if graph.issuperset(known)]
            assert directed_edges(dag, set(known)) == set.intersection(*allowed)


def simulated_states(random, sizes, cases):
    """[variable, case], where each variable depends on up to two earlier ones."""
    values = np.zeros((len(sizes), cases), np.int16)
    for child, size in enumerate(sizes):
        row = np.zeros(cases, int)
        for parent in random.permutation(child)[:2]:
            row = row * sizes[parent] + values[parent]
        bounds = random.dirichlet(np.full(size, 0.7), row.max() + 1).cumsum(axis=1)
        values[child] = (bounds[row, :-1] < random.random((cases, 1))).sum(axis=1)
    return values


def table_score(values, weights, sizes, child, parents, penalty):
    frame = pd.DataFrame(values.T).assign(weight=weights, all=0)
    cells = frame.groupby([*parents, child])["weight"].transform("sum")
    rows = frame.groupby([*parents, "all"])["weight"].transform("sum")
    charge = penalty.of_table(math.prod(sizes[parent] for parent in parents), sizes[child])
    return weights @ np.log(cells / rows) - charge - penalty.per_edge * len(parents)


def tables(load, sizes, **parents):
    variables = {f"v{at}": {"states": size, "parents": parents.get(f"v{at}", [])} for at, size in enumerate(sizes)}
    return load({"variables": variables})


def completed(network, values, weights, numbers=None):
    block = Block.unweighted(values, numbers)._replace(weights=weights)
    return CountableCases.of(network, block)


def test_the_scores_of_tables_are_those_of_direct_counting(load):
    random = np.random.default_rng(1)
    sizes = [2, 3, 4, 2, 3]
    values, weights = simulated_states(random, sizes, 900), random.gamma(2, size=900)
    penalty = Penalty(weights.sum(), len(sizes))
    cases = completed(tables(load, sizes), values, weights)
    for child, parents, extras in [(0, (), [1, 2, 4]), (2, (0,), [1, 3]), (4, (1, 3), [0, 2])]:
        own, extended = TableScores(child, cases, penalty).around(parents, np.array(extras))
        assert own == approx(table_score(values, weights, sizes, child, parents, penalty))
        direct = [table_score(values, weights, sizes, child, (*parents, extra), penalty) for extra in extras]
        assert extended == approx(direct)


@pytest.mark.parametrize("cells", [2, 3, 10, 200, 3000])
def test_the_regret_is_near_the_exact_sum_over_data_sets(cells):
    cases = 100
    # The recurrence of Kontkanen and Myllymäki, from the sums for one cell and for two.
    two = sum(math.comb(cases, k) * (k / cases) ** k * (1 - k / cases) ** (cases - k) for k in range(cases + 1))
    sums = [1, two]
    for size in range(1, cells - 1):
        sums.append(sums[-1] + cases / size * sums[-2])
    assert Penalty(cases, 1).of_table(1, cells) == approx(math.log(sums[-1]), abs=0.2)


def mixed_choice(load, seed):
    """The choice of families for G and H with states, and X, Y and Z with values. Also those, and the weights."""
    random = np.random.default_rng(seed)
    network = load("variables: {G: {states: 2}, H: {states: 3}, X: &g {family: gaussian}, Y: *g, Z: *g}")
    values = np.vstack([simulated_states(random, [2, 3], 900), np.zeros((3, 900), np.int16)])
    values[:2, :120] = np.tile(np.indices((2, 3)).reshape(2, -1), 20)
    numbers = random.uniform(size=(3, 900)).cumsum(axis=0) * (4 + values[0]) + values[1]  # with no long tails
    weights = 1 + random.random(900)
    cases, penalty = completed(network, values, weights, numbers), Penalty(weights.sum(), 5, mixed=True)
    choice = FamilyChoice(
        network, constraints_of(network, [], [], None, []), cases, penalty, frozenset(), frozenset({0, 1})
    )
    return choice, values, (numbers - numbers.mean(axis=1)[:, None]) / numbers.std(axis=1)[:, None], weights


def test_the_scores_of_gaussian_variables_are_those_of_the_best_way_to_share_regressions(load):
    choice, values, numbers, weights = mixed_choice(load, seed=2)
    penalty, root = choice.penalty, np.sqrt(weights)

    def direct(parents):
        groups = pd.get_dummies(values[0] * (0 in parents) + 2 * values[1] * (1 in parents)).to_numpy(float).T
        slopes = [numbers[parent - 2] for parent in parents if parent >= 2]
        scores = []
        for inputs in ([*groups, *slopes], [*groups, *(group * own for group in groups for own in slopes)]):
            design = np.array(inputs).T
            residuals = numbers[2] - design @ np.linalg.lstsq(design * root[:, None], numbers[2] * root)[0]
            for pooled in (np.ones((1, 900)), groups):
                variances = (pooled @ (weights * residuals**2)) / (pooled @ weights)
                likelihood = -(pooled @ weights) @ (np.log(2 * np.pi * variances) + 1) / 2
                interaction = penalty.as_in_bic * (len(inputs) > len(groups) + len(slopes))
                scores.append(likelihood - penalty.of_parameters(len(inputs) + len(pooled)) - interaction)
        return max(scores) - penalty.per_edge * len(parents)

    for parents in [(), (0,), (3,), (1, 2), (0, 2, 3)]:
        extras = [other for other in range(4) if other not in parents]
        own, extended = choice.scores(4).around(parents, np.array(extras))
        assert [own, *extended] == approx([direct(parents), *(direct((*parents, extra)) for extra in extras)])


def test_a_logistic_score_is_that_of_a_fit_and_the_estimate_for_one_more_parent_is_near_it(load):
    choice, values, numbers, weights = mixed_choice(load, seed=3)
    frame = pd.DataFrame({"G": values[0] + 1, "H": values[1] + 1, "Z": numbers[2], "w": weights})
    model = "variables: {G: {states: 2, covariate: true}, Z: {covariate: true, numeric: true}, H: {family: logistic, parents: [G, Z]}}"
    scores = choice.scores(1)
    fit = scores.fit((0, 4), weights)
    assert fit.log_likelihood == approx(bnem.fit(load(model), frame, weight="w").fit["log_likelihood"], abs=0.5)
    assert fit.parameters == 6
    own, (estimate,) = scores.around((0, 4), np.array([2]))
    assert own == approx(fit.score, abs=0.01)
    assert estimate - own == approx(scores.fit((0, 2, 4), weights).score - own, rel=0.25)


@pytest.mark.parametrize(("seed", "constrained"), [(0, False), (2, False), (4, False), (1, True), (3, True), (5, True)])
def test_the_search_finds_the_best_of_all_graphs_that_the_constraints_allow(load, seed, constrained):
    random = np.random.default_rng(seed)
    sizes = [2, 3, 2, 3, 2]
    values, weights = simulated_states(random, sizes, 1000), np.ones(1000)
    penalty = Penalty(1000, 5)
    network = tables(load, sizes, v1=["v4"] if constrained else [])
    if constrained:
        constraints = constraints_of(network, [("v0", "v1")], [["v3"], ["v2"]], 2, [])
    else:
        constraints = constraints_of(network, [], [], None, [])

    def is_legal(child, parents):
        breaks = (
            len(parents) > 2 or (child == 1 and (0 in parents or 4 not in parents)) or (child == 3 and 2 in parents)
        )
        return child not in parents and not (constrained and breaks)

    score = {
        (child, parents): table_score(values, weights, sizes, child, parents, penalty)
        for child in range(5)
        for parents in subsets(range(5))
        if is_legal(child, parents)
    }
    # Every graph agrees with some order, and under an order the variables choose independently.
    best = max(
        sum(
            max(score.get((child, parents), -np.inf) for parents in subsets(sorted(order[:place])))
            for place, child in enumerate(order)
        )
        for order in itertools.permutations(range(5))
    )
    cases = completed(network, values, weights)
    search = OrderSearch(
        [TableScores(child, cases, penalty) for child in range(5)], constraints, penalty, 1, lambda: False
    )
    dag = search.best(constraints.kept, Effort(random_orders=10, paired=5, walks=4, sweeps=40), random)
    assert is_acyclic(dag)
    assert sum(score[family] for family in enumerate(dag)) == approx(best)


def test_an_estimate_that_a_fit_has_refuted_does_not_come_back_under_tighter_constraints(load):
    class Hopeful:
        def around(self, parents, extras):
            return -float(len(parents)), np.full(len(extras), 10.0)

    constraints = constraints_of(tables(load, [2, 2, 2]), [], [], None, [])
    candidates = Candidates(0, Hopeful(), constraints)
    candidates.visit((1, 2))
    candidates.restrict(constraints)
    assert candidates.visit((1,)).extended.tolist() == [-np.inf, -2]
