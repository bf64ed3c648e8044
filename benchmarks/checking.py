"""The level, the power and the speed of diagnose, by simulation."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import bnem
from benchmarks import jobs
from benchmarks.jobs import standard
from benchmarks.timing import FITTED, fit_process, medians, process, table
from bnem.api.diagnose import fails
from bnem.arrays import Floats, Ints
from bnem.data.cases import BLANK, Block, Cases
from bnem.data.dataset import Dataset, LocalParts, observable_scopes, summarise
from bnem.diagnostics.diagnosis import Diagnosis, diagnosis
from bnem.diagnostics.drift import share_checks, share_tests
from bnem.inference.dispatch import posterior_for
from bnem.inference.posterior import Evidence
from bnem.learning.fitting import learner_for
from bnem.model.network import BayesianNetwork
from bnem.model.record import FitRecord
from bnem.options import FitOptions
from bnem.threads import Resources

RESOURCES = Resources(1, 2**30)
BLANK_SHARE = 0.2
LEVEL = 0.05
NETWORKS = ("child", "alarm")
BLANKS = ("completely at random", "at random")
RUNS = 15
RUNS_OF_FAMILIES = 40
RUNS_OF_BLANKS = 1000
RUNS_OF_CURVES = 200
SWAPS = 30
STRONG = 0.1  # nats
DRIVERS = 5  # variables that are never blank, and on which the blanks of the others depend
MIXED = """variables:
  G: {states: [0, 1]}
  H: {states: [0, 1]}
  X: {family: gaussian, parents: [G]}
  W: {family: gaussian, log: true, parents: [X]}
  Y: {family: logistic, states: [0, 1], parents: [X]}
  R: {family: ordinal, states: [0, 1, 2], parents: [G]}
  N: {family: noisy-or, states: [0, 1], parents: [G, H]}
"""


def mixed(rows: int, seed: int, **extra: float) -> pd.DataFrame:
    """Cases of MIXED, with blanks that depend on W. `extra` adds so much of H to a variable."""
    random = np.random.default_rng(seed)
    g, h = random.integers(2, size=(2, rows))
    x = g + extra.get("X", 0) * h + random.normal(size=rows)
    data = pd.DataFrame({"G": g, "H": h, "X": x}, dtype=float)
    data["Y"] = 1.0 * (x + extra.get("Y", 0) * h + random.logistic(size=rows) > 0.5)
    data["R"] = 1.0 * np.digitize(g + extra.get("R", 0) * h + random.logistic(size=rows), [-0.5, 1])
    data["N"] = 1.0 * (random.random(rows) > 0.9 * 0.5**g * (0.6 / (1 + extra.get("N", 0))) ** h)
    w = np.exp(x + random.normal(size=rows))
    return data.mask(random.random(data.shape) < np.where(w > 2, 0.4, 0.05)[:, None]).assign(W=w)


def complete(network: BayesianNetwork, rows: int, random: np.random.Generator) -> Ints:
    """[variable, case]: cases drawn from the network, with no blanks."""
    nothing = Evidence(Block.unweighted(np.full((len(network.variables), 1), BLANK, np.int16)))
    return posterior_for(network, RESOURCES.memory).sample(nothing, rows, random).values


def sampled(network: BayesianNetwork, rows: int, blanks: str, random: np.random.Generator) -> Ints:
    """[variable, case], with a fifth of the cells blank: "completely at random", or "at random"."""
    codes = complete(network, rows, random)
    chances = np.full(codes.shape, BLANK_SHARE) if blanks == "completely at random" else _chances(codes, random)
    codes[random.random(codes.shape) < chances] = BLANK
    return codes


def _chances(codes: Ints, random: np.random.Generator) -> Floats:
    """Each cell's chance of a blank, which is 8 times as high if its driver is not in its commonest state."""
    drivers = random.choice(len(codes), min(DRIVERS, len(codes) // 3), replace=False)
    unusual = np.array([codes[driver] != np.bincount(codes[driver]).argmax() for driver in drivers])
    chances = np.where(unusual, 8.0, 1.0)[random.integers(len(drivers), size=len(codes))]
    chances[drivers] = 0
    return np.minimum(chances * BLANK_SHARE / chances.mean(), 0.9)


def fitted(network: BayesianNetwork, codes: Ints) -> BayesianNetwork:
    """The network's edges, with unsmoothed parameters from these cases."""
    cases = Cases.of(Block.unweighted(codes))
    data = Dataset(LocalParts([cases]), [summarise(cases, len(codes), observable_scopes(network))], RESOURCES)
    options = FitOptions(engine="compiled", tol=1e-8)
    model = learner_for(replace(network, families={}), data, options).learn().model
    assert isinstance(model, BayesianNetwork)
    return model


def diagnosed(network: BayesianNetwork, codes: Ints) -> Diagnosis:
    """The diagnosis of the network on these cases."""
    return diagnosis(network, Cases.of(Block.unweighted(codes)), [], RESOURCES, seed=0)


def trials(network: BayesianNetwork, blanks: str, own_rows: int, new_rows: int, count: int) -> Iterator[Diagnosis]:
    """Diagnoses of a true model: fitted to `own_rows` or else exact, and tried on `new_rows` or else on its own."""
    random = np.random.default_rng([own_rows, new_rows, len(blanks)])
    for _ in range(count):
        codes = sampled(network, own_rows, blanks, random) if own_rows else None
        model = network if codes is None else fitted(network, codes)
        yield diagnosed(model, sampled(network, new_rows, blanks, random) if new_rows else codes)


def strong_edges(network: BayesianNetwork, codes: Ints) -> list[tuple[str, str]]:
    """The edges that carry at least `STRONG` nats of information in these complete cases, given the other parents."""

    def entropy(names: Iterable[str]) -> float:
        rows = codes[[network.position[name] for name in names]]
        shares = np.unique(rows, axis=1, return_counts=True)[1] / codes.shape[1] if len(rows) else np.ones(1)
        return -float(shares @ np.log(shares))

    def information(parent: str, child: str) -> float:
        others = [name for name in network.variables[child].parents if name != parent]
        return entropy([*others, parent]) + entropy([*others, child]) - entropy(others) - entropy(network.scope(child))

    return [edge for edge in network.edges() if information(*edge) >= STRONG]


def ranks_deleted_edge_first(network, edge: tuple[str, str], blanks: str, random: np.random.Generator) -> bool:
    """Whether a model that lacks the edge fails, with that pair as the worst."""
    child = network.variables[edge[1]]
    without = replace(child, parents=tuple(name for name in child.parents if name != edge[0]))
    smaller = BayesianNetwork(variables={**network.variables, child.name: without})
    codes = sampled(network, 5000, blanks, random)
    worst = diagnosed(fitted(smaller, codes), codes)["pairs"][0]
    return set(worst["variables"]) == set(edge) and worst["p"] < LEVEL


def finds_swapped_labels(model: BayesianNetwork, truth, blanks: str, random: np.random.Generator) -> tuple[bool, bool]:
    """Whether the alarm fires when a variable's two commonest states change places, and whether it is ranked first."""
    codes = sampled(truth, 300, blanks, random)
    variable = random.integers(len(codes))
    own = codes[variable]
    second, first = np.argsort(np.bincount(own[own >= 0], minlength=2))[-2:]
    codes[variable] = np.select([own == first, own == second], [second, first], own)
    found = diagnosed(model, codes)
    return fails(found, LEVEL), found["tables"][0]["variable"] == list(truth.variables)[variable]


def diagnose_level() -> str:
    """False alarms on true models of tables."""
    settings = {
        "Its own 1,000 rows": (1000, 0),
        "Fitted on 5,000, batch of 300": (5000, 300),
        "Fitted on 300, batch of 5,000": (300, 5000),
        "Exact, batch of 1,000": (0, 1000),
    }
    rows = []
    for name, blanks in itertools.product(NETWORKS, BLANKS):
        network = bnem.load(standard(name))
        alarms = [
            sum(fails(found, LEVEL) for found in trials(network, blanks, *sizes, RUNS)) for sizes in settings.values()
        ]
        rows.append([f"{name}, {blanks}", *(f"{count} of {RUNS}" for count in alarms)])
    return table(["False alarms", *settings], rows)


def diagnose_level_of_families() -> str:
    """False alarms on a true model that mixes the families."""
    (path := jobs.WORK / "every-family.yaml").write_text(MIXED)
    own = batch = 0
    for seed in range(RUNS_OF_FAMILIES):
        data = mixed(200, seed)
        model = bnem.fit(path, data)
        own += fails(bnem.diagnose(model, data), LEVEL)
        batch += fails(bnem.diagnose(model, mixed(1500, RUNS_OF_FAMILIES + seed)), LEVEL)
    row = ["Every family, at random", f"{own} of {RUNS_OF_FAMILIES}", f"{batch} of {RUNS_OF_FAMILIES}"]
    return table(["False alarms", "Its own 200 rows", "Fitted on 200, batch of 1,500"], [row])


def blanks_fail(model: BayesianNetwork, share: float, dead_share: float, sizes: tuple[int, int], seed: int) -> bool:
    """Whether the test of blanks fails, if a fit had `share` of each column blank and a batch `dead_share` of one."""
    random = np.random.default_rng(seed)
    names, (own_rows, new_rows) = list(model.variables), sizes
    blanks = dict(zip(names, random.binomial(own_rows, share, len(names)).tolist()))
    record = FitRecord(cases=own_rows, missing_cells=sum(blanks.values()), blanks=blanks)
    chances = np.array([dead_share, *[share] * (len(names) - 1)])[:, None]
    codes = np.where(random.random((len(names), new_rows)) < chances, BLANK, 0).astype(np.int16)
    tests = list(share_tests(replace(model, fit=record), Block.unweighted(codes)))
    return any(check["p"] < LEVEL for check in share_checks(tests, len(tests)))


def diagnose_blanks() -> str:
    """How often the test of blanks fails, alone at the whole level: with nothing changed, and with one column lost."""
    model = bnem.load(standard("asia"))
    changes = {
        "2%, unchanged": (0.02, 0.02),
        "40%, unchanged": (0.4, 0.4),
        "10% to 30%": (0.1, 0.3),
        "10% to all": (0.1, 1),
    }
    rows = []
    for sizes in ((30, 5000), (300, 300), (5000, 30), (5000, 5000)):
        alarms = [
            sum(blanks_fail(model, *shares, sizes, seed) for seed in range(RUNS_OF_BLANKS))
            for shares in changes.values()
        ]
        rows.append(
            ["Fitted on {:,}, batch of {:,}".format(*sizes), *(f"{count / RUNS_OF_BLANKS:.1%}" for count in alarms)]
        )
    return table(["Alarms, by the share of blanks", *changes], rows)


def curve_p(model: BayesianNetwork, rows: int, bend: float, seed: int) -> float:
    """The `p` of the curve of Y in X, which has so much of a square, with a fifth of X blank."""
    random = np.random.default_rng([rows, seed])
    x = random.normal(size=rows)
    line = x + bend * x**2 - 1
    y = line + random.normal(size=rows) if model.variables["Y"].continuous else line + random.logistic(size=rows) > 0
    data = pd.DataFrame({"X": np.where(random.random(rows) < BLANK_SHARE, np.nan, x), "Y": 1 * y})
    return bnem.diagnose(bnem.fit(model, data, engine="compiled"), data)["curves"][0]["p"]


def diagnose_curves() -> str:
    """How often the test of a curve fails, where the line is straight and where it bends."""
    settings = {"Straight, 60 rows": (60, 0), "Straight, 500 rows": (500, 0), "Bent, 500 rows": (500, 0.5)}
    rows = []
    for family in ("gaussian", "logistic"):
        path = jobs.WORK / "curve.yaml"
        path.write_text(f"variables: {{X: {{family: gaussian}}, Y: {{family: {family}, parents: [X]}}}}")
        model = bnem.load(path)
        ps = [[curve_p(model, *setting, seed) for seed in range(RUNS_OF_CURVES)] for setting in settings.values()]
        rows.append([f"`{family}`", *(f"{share:.1%}" for share in np.mean(np.less(ps, LEVEL), axis=1))])
    return table(["Alarms", *settings], rows)


def diagnose_power() -> str:
    """How often a deleted edge, or swapped labels, are found."""
    rows = []
    for name, blanks in itertools.product(NETWORKS, BLANKS):
        network = bnem.load(standard(name))
        random = np.random.default_rng(len(blanks))
        edges = strong_edges(network, complete(network, 20_000, random))
        first = sum(ranks_deleted_edge_first(network, edge, blanks, random) for edge in edges)
        model = fitted(network, sampled(network, 5000, blanks, random))
        swaps = [finds_swapped_labels(model, network, blanks, random) for _ in range(SWAPS)]
        fired, named = np.sum(swaps, axis=0).tolist()
        rows.append([f"{name}, {blanks}", f"{first} of {len(edges)}", f"{fired} of {SWAPS}", f"{named} of {SWAPS}"])
    return table(["", "Deleted edge ranked first", "Swapped labels found", "The variable ranked first"], rows)


def diagnose_speed() -> str:
    """The time of `diagnose` beside that of `fit`."""
    job = jobs.network("alarm", 100_000)
    check = process(jobs.BNEM, "diagnose", FITTED, job.data, "-q")
    fit_seconds, check_seconds = medians([fit_process(job), check], repeats=3)
    row = [job.label, fit_seconds, check_seconds, check_seconds / fit_seconds]
    return table(["Job", "`fit`, s", "`diagnose`, s", "Ratio"], [row])


SECTIONS = (
    diagnose_level,
    diagnose_level_of_families,
    diagnose_blanks,
    diagnose_curves,
    diagnose_power,
    diagnose_speed,
)
