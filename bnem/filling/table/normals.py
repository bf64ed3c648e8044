"""Normal distributions for a table's scores: one, a mixture of several, or for a wide table a factor model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from bnem.arrays import Floats, Ints, Random
from bnem.data.cases import ASKED, BLANK, Block, Cases
from bnem.families.base import Prior
from bnem.families.gaussian import INTERCEPT, VARIANCE, WEIGHTS, Gaussian, GaussianStatistics
from bnem.filling.table.coding import Coded, Coding
from bnem.inference.dispatch import posterior_for
from bnem.inference.mixed.dense import MOST_CLASSES, DenseEngine, DenseLayout, DenseNormals
from bnem.inference.mixed.engine import MixedEngine
from bnem.inference.posterior import Evidence
from bnem.inference.structure import Structure
from bnem.learning.em import Estimate, Limits, run_em
from bnem.learning.parameters import NetworkParameters, NetworkProblem
from bnem.model.network import BayesianNetwork
from bnem.threads import Resources
from bnem.variable import Variable

_ROUGH = Limits(gain=0.5, max_iter=9, plain=True)  # more steps gain nothing once several networks are averaged
_CLOSE = Limits(gain=0.02, max_iter=60, plain=True)  # a refit that stopped near its start would vary too little

# The priors, in cases.
_INDEPENDENT = 1.0  # in which the scores are independent, for the pooled covariance
_PER_SCORE_FOR_INDICATORS = 0.2  # more of those for an indicator, for each score of the table
_POOLED, _POOLED_PER_SCORE = 5.0, 0.5  # with the pooled covariance, for each class
_AT_THE_CENTRE = 0.01  # for a class's mean, so that an empty class has one
_WITHOUT_FACTORS = 5.0  # in which a score does not depend on the factors

_ROOT_ROWS_PER_CLASS = 1.5
_MOST_FACTORS = 12
_POWER_STEPS = 6


class Completed(ABC):
    """Some rows in which all that was hidden has been drawn."""

    @abstractmethod
    def expected(self, scores: slice, rows: Ints) -> Floats:
        """[score, row]: the means of one column's scores in some of the rows, given all else in each."""

    def change(self, scores: slice, rows: Ints, values: Floats) -> None:  # noqa: B027
        """Put other values [score, row] in the place of the drawn ones, if the other columns depend on them."""


class Normal(ABC):
    """A fitted distribution of the scores, which are [row, score] with NaN for a blank."""

    @abstractmethod
    def add_moments(self, scores: Floats, means: Floats, squares: Floats) -> None:
        """Add each blank's posterior mean, and that of its square, to arrays that are [score, row]."""

    @abstractmethod
    def completed(self, scores: Floats, random: Random) -> Completed:
        """The rows, with one draw from their posterior."""


def predict_by_normals(normals: Sequence[Normal], coding: Coding, rows: Coded) -> Floats:
    """The prediction of an even mixture of some distributions."""
    means, squares = np.zeros((2, *rows.scores.shape[::-1]))
    for normal in normals:
        normal.add_moments(rows.scores, means, squares)
    return coding.prediction(means / len(normals), squares / len(normals))


# Full covariances.


class Mixture(Normal):
    """A mixture of normal distributions, which may have a single class."""

    def __init__(self, normals: DenseNormals, theta: Floats) -> None:
        self.normals = normals
        self.theta = theta

    def add_moments(self, scores: Floats, means: Floats, squares: Floats) -> None:
        self.normals.add_moments(scores, means, squares)

    def completed(self, scores: Floats, random: Random) -> Completed:
        return _CompletedMixture(self.normals.quadratic, *self.normals.drawn(scores, random))


class _CompletedMixture(Completed):
    def __init__(self, quadratic: Floats, values: Floats, classes: Ints) -> None:
        self.quadratic = quadratic.transpose(2, 0, 1)
        self.values = np.column_stack([values, np.ones(len(values))])
        self.classes = classes

    def expected(self, scores: slice, rows: Ints) -> Floats:
        weights = -np.linalg.solve(self.quadratic[:, scores, scores], self.quadratic[:, scores])
        weights[:, :, scores] = 0
        return (weights @ self.values[rows].T)[self.classes[rows], :, np.arange(len(rows))].T

    def change(self, scores: slice, rows: Ints, values: Floats) -> None:
        self.values[rows, scores] = values.T


def dense_normals(size: int, classes: int) -> BayesianNetwork:
    """The network of a mixture: each score has the class and all the earlier scores as parents."""
    names = [f"score{at}" for at in range(size)]
    variables = {"class": Variable("class", tuple(map(str, range(classes))), latent=True)}
    variables |= {name: Variable(name, (), ("class", *names[:at]), continuous=True) for at, name in enumerate(names)}
    return BayesianNetwork(variables=variables, families=dict.fromkeys(names, Gaussian()))


def classes_for(rows: int) -> int:
    """How many classes a mixture of so many rows has."""
    return min(max(2, int(math.sqrt(rows) / _ROOT_ROWS_PER_CLASS)), MOST_CLASSES)


class MixtureLearner:
    """Fits mixtures of so many classes to rows of one table."""

    def __init__(self, coding: Coding, classes: int) -> None:
        network = dense_normals(len(coding.score_means), classes)
        self.coding = coding
        self.parameters = NetworkParameters(network, Prior(alpha=1))
        self.layout = DenseLayout(network)

    def fit(self, scores: Floats, weights: Floats, start: Floats | None = None) -> Mixture:
        """Run EM from a theta, or else from independent scores."""
        limits = _CLOSE if start is not None and self.layout.classes == 1 else _ROUGH
        if start is None:
            start = self.theta(np.ones(1), self.coding.score_means[None], np.diag(self.coding.score_variances)[None])
        theta = run_em(_ShrunkProblem(self, scores, weights), start, limits).final.theta
        return Mixture(self.layout.normals(self.parameters.factors(theta)), theta)

    def fit_around(self, single: Mixture, scores: Floats, weights: Floats, random: Random) -> Mixture:
        """Run EM from copies of a single normal distribution, each moved to one of the rows."""
        classes, quadratic = self.layout.classes, single.normals.quadratic[:-1, :, 0]
        covariance = np.linalg.inv(quadratic[:, :-1])
        seeds = scores[random.choice(len(scores), classes, replace=False)]
        means = np.where(np.isnan(seeds), -covariance @ quadratic[:, -1], seeds)
        start = self.theta(np.full(classes, 1 / classes), means, np.repeat(covariance[None], classes, axis=0))
        return self.fit(scores, weights, start)

    def theta(self, shares: Floats, means: Floats, covariances: Floats) -> Floats:
        """The network's parameters. One Cholesky factor holds all the regressions of a class."""
        lower = np.linalg.cholesky(covariances)
        deviations = np.einsum("kss->ks", lower)[..., None]
        residuals = deviations * np.linalg.inv(lower)
        rows = np.concatenate([-residuals, residuals @ means[..., None], 2 * np.log(deviations)], axis=2)
        return self.layout.parameters(shares, rows)


class _ShrunkProblem(NetworkProblem):
    """EM in which each class's covariance is shrunk towards the pooled one, and that towards independence."""

    def __init__(self, learner: MixtureLearner, scores: Floats, weights: Floats) -> None:
        super().__init__(learner.parameters, DenseEngine(learner.layout, scores, weights))
        self.learner = learner

    def m_step(self, estimate: Estimate[Floats]) -> Floats:
        coding, classes, size = self.learner.coding, self.learner.layout.classes, self.learner.layout.size
        shares = self.parameters.tables.m_step(estimate.theta[:classes], estimate.statistics[:classes])
        centre = np.append(coding.score_means, 1)
        products = estimate.statistics[classes:].reshape(classes, size + 1, size + 1)
        products = products + _AT_THE_CENTRE * np.outer(centre, centre)
        cases, sums = products[:, -1:, -1:], products[:, :-1, -1:]
        scatter = products[:, :-1, :-1] - sums * sums.swapaxes(1, 2) / cases
        independent = (_INDEPENDENT + _PER_SCORE_FOR_INDICATORS * size * coding.is_indicator) * coding.score_variances
        pooled = (scatter.sum(axis=0) + np.diag(independent)) / (cases.sum() + _INDEPENDENT)
        prior = _POOLED + _POOLED_PER_SCORE * size
        covariances = pooled[None] if classes == 1 else (scatter + prior * pooled) / (cases + prior)
        return self.learner.theta(shares, (sums / cases)[..., 0], covariances)


# Factors.


class FactorModel(Normal):
    """Scores that depend on each other only through a few latent normal variables."""

    def __init__(self, network: BayesianNetwork, memory: int) -> None:
        self.posterior = posterior_for(network, memory)
        self.factors = [name for name, variable in network.variables.items() if variable.latent]
        self.rows = np.vstack([network.family(name).parameters() for name in network.continuous[len(self.factors) :]])

    def add_moments(self, scores: Floats, means: Floats, squares: Floats) -> None:
        """The variances leave out the factors' covariances, which are small since the factors start orthogonal."""
        moments = self.posterior.moments(Evidence(_block(scores, len(self.factors))), self.factors)
        of_means, of_variances = map(np.array, zip(*moments.values()))
        own = self.rows[:, WEIGHTS] @ of_means + self.rows[:, [INTERCEPT]]
        means += own
        squares += own**2 + self.rows[:, WEIGHTS] ** 2 @ of_variances + self.rows[:, [VARIANCE]]

    def completed(self, scores: Floats, random: Random) -> Completed:
        drawn = self.posterior.sample(Evidence(_block(scores, len(self.factors))), 1, random)
        return _CompletedFactors(self.rows, drawn.continuous[: len(self.factors)])


class _CompletedFactors(Completed):
    def __init__(self, regressions: Floats, factors: Floats) -> None:
        self.regressions = regressions
        self.factors = factors

    def expected(self, scores: slice, rows: Ints) -> Floats:
        own = self.regressions[scores]
        return own[:, WEIGHTS] @ self.factors[:, rows] + own[:, [INTERCEPT]]


def _block(scores: Floats, factors: int) -> Block:
    """Some rows as cases of a factor model."""
    values = np.vstack([np.full((factors, len(scores)), np.nan), scores.T])
    codes = np.where(np.isnan(values), np.int16(BLANK), np.int16(0))
    codes[:factors] = ASKED
    return Block.unweighted(codes, np.ascontiguousarray(values))


class FactorLearner:
    """Fits factor models to rows of one table, with as many factors as stand out from noise in all its rows."""

    def __init__(self, coding: Coding, scores: Floats, memory: int, random: Random) -> None:
        self.coding, self.memory = coding, memory
        self.count = len(self._components(scores, random, _MOST_FACTORS, above_noise=True))
        factors = tuple(f"factor{at}" for at in range(self.count))
        variables = [Variable(name, latent=True, continuous=True, fixed=True) for name in factors]
        variables += [Variable(f"score{at}", (), factors, continuous=True) for at in range(scores.shape[1])]
        standard = Gaussian(rows=np.array([[0.0, 1.0]]))
        families = {variable.name: standard if variable.latent else Gaussian() for variable in variables}
        self.network = BayesianNetwork(variables={own.name: own for own in variables}, families=families)
        self.parameters = NetworkParameters(self.network, Prior())

    def _components(self, scores: Floats, random: Random, count: int, above_noise: bool) -> Floats:
        """[component, score]: the loadings of the first principal components, with the blanks at their means."""
        observed, deviations = ~np.isnan(scores), np.sqrt(self.coding.score_variances)
        shares = np.maximum(observed.mean(axis=0), 1 / len(scores))
        matrix = np.nan_to_num(scores - self.coding.score_means) / (deviations * np.sqrt(shares * len(scores)))
        basis = random.standard_normal((matrix.shape[1], 2 * _MOST_FACTORS))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
        variances, rotation = np.linalg.eigh((matrix @ basis).T @ (matrix @ basis))
        if above_noise:  # the edge of the Marchenko-Pastur law, for what the earlier components leave
            left = (np.square(matrix).sum() - np.cumsum(variances[::-1])) / matrix.shape[1]
            edge = np.maximum(left, 0) * (1 + math.sqrt(matrix.shape[1] / len(matrix))) ** 2
            count = min(max(int(np.sum(variances[::-1] > edge)), 1), count)
        return (basis @ rotation * np.sqrt(np.maximum(variances, 0))).T[::-1][:count] * deviations

    def fit(self, scores: Floats, weights: Floats, random: Random) -> FactorModel:
        """Run EM from the principal components."""
        loadings = self._components(scores, random, self.count, above_noise=False)
        rows = np.column_stack([loadings.T, self.coding.score_means, np.log(self.coding.score_variances)])
        start = np.concatenate([np.zeros(2 * self.count), rows.ravel()])
        cases = Cases.of(_block(scores, self.count)._replace(weights=weights))
        structure = Structure.of_network(self.network)
        engine = MixedEngine(self.network, structure, {}, Resources(1, self.memory), cases)
        problem = _RidgeProblem(self, engine)
        theta = run_em(problem, start, _ROUGH).final.theta
        return FactorModel(self.parameters.network_at(theta), self.memory)


class _RidgeProblem(NetworkProblem):
    """EM in which each score has a few more cases, where it is independent of the factors."""

    def __init__(self, learner: FactorLearner, engine: MixedEngine) -> None:
        super().__init__(learner.parameters, engine)
        self.learner = learner

    def m_step(self, estimate: Estimate[Floats]) -> Floats:
        coding, count = self.learner.coding, self.learner.count
        rows = estimate.theta[2 * count :].reshape(-1, count + 2)
        # z = (factors, 1, residual) as a linear function of (factors, 1, standard noise), whose products are I.
        linear = np.repeat(np.eye(count + 2)[None], len(rows), axis=0)
        gaps = coding.score_means - rows[:, INTERCEPT]
        linear[:, -1] = np.column_stack([-rows[:, WEIGHTS], gaps, np.sqrt(coding.score_variances)])
        statistics = estimate.statistics.copy()
        of_scores = GaussianStatistics.of(statistics[count * GaussianStatistics.row_size(0) :], count)
        of_scores.products[:] += _WITHOUT_FACTORS * linear @ linear.swapaxes(1, 2)
        return super().m_step(estimate._replace(statistics=statistics))
