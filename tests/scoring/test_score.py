"""score's predictions against scikit-learn, and its folds against refits made by hand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from sklearn import calibration, metrics

import bnem
from bnem.data.loading import load_here
from bnem.display.score import score_text
from bnem.display.terminal import Screen
from bnem.learning.resampling import Sampling
from bnem.options import ReadOptions
from bnem.scoring.predictions import RocSums
from bnem.threads import Resources
from tests import oracle


@pytest.mark.parametrize(
    ("kind", "seed"), [*(("network", seed) for seed in (1, 2, 4, 5, 7, 8)), ("field", 0), ("field", 3), ("field", 6)]
)
@pytest.mark.parametrize("lacks_a_class", [False, True], ids=["all classes", "a class never occurs"])
def test_the_figures_of_a_classifier_are_scikit_learns(kind, seed, lacks_a_class, monkeypatch):
    monkeypatch.setattr("bnem.inference.posterior.CELLS_AT_ONCE", 500)
    model = oracle.random_network(seed, size=5, least_states=2) if kind == "network" else oracle.random_field(seed)
    target = max(model.variables, key=lambda name: sum(name in edge for edge in model.edges()))
    states = list(model.variables[target].states)
    frame = oracle.random_frame(model, seed, rows=150, blank=0.2, partly=0.1)
    if len(states) == 3 and lacks_a_class:
        frame = frame[frame[target] != "s1"]
    frame["w"] = np.random.default_rng(seed).integers(0, 5, len(frame))
    found = bnem.score(model, frame, target=target, weight="w")["prediction"]

    rows, joint = frame[frame[target].isin(states)], oracle.joint(model)
    others = rows.drop(columns=[target, "w"]).to_dict("records")
    p = np.array([oracle.marginal(model, joint * oracle.agreeing(model, row), [target]) for row in others])
    p = (p / p.sum(axis=1, keepdims=True)).round(12)
    truth, said = rows[target].map(states.index).to_numpy(), p.argmax(axis=1)
    weighted = {"sample_weight": rows["w"]}
    labelled = {"labels": range(len(states)), **weighted}
    assert found["cases"] == rows["w"].sum()
    assert found["accuracy"] == approx(metrics.accuracy_score(truth, said, **weighted))
    assert found["log_loss"] == approx(metrics.log_loss(truth, p, **labelled))
    assert found["brier"] == approx(metrics.brier_score_loss(truth, p, **labelled))
    present = set(truth[rows["w"] > 0])
    areas = [metrics.roc_auc_score(truth == state, p[:, state], **weighted) for state in present if len(present) > 1]
    assert found["auc"] == (approx(np.mean(areas)) if areas else None)
    confusion = [list(row.values()) for row in found["confusion"].values()]
    assert confusion == metrics.confusion_matrix(truth, said, **labelled).tolist()
    hits, claims = (truth == 1, p[:, 1]) if len(states) == 2 else (truth == said, p.max(axis=1))
    curve = calibration.calibration_curve(hits.repeat(rows["w"]), claims.repeat(rows["w"]), n_bins=10)
    assert approx(np.array(curve)) == np.array([[own["observed"], own["predicted"]] for own in found["calibration"]]).T


def test_the_area_under_the_curve_needs_bounded_memory():
    random = np.random.default_rng(0)
    positive = random.random(50_000) < 0.3
    scores = random.normal(positive)
    sums = RocSums(most_levels=1000)
    for part in np.split(np.arange(50_000), 50):
        sums.add(scores[part], positive[part], np.ones(1000))
        assert len(sums._levels) <= 2000
    assert sums.area() == approx(metrics.roc_auc_score(positive, scores), abs=1e-4)


def test_the_figures_of_a_number_are_scikit_learns(samples):
    model = bnem.load(samples / "growth.true.yaml")
    frame = bnem.sample(model, 60, blank=0.2).assign(w=np.arange(60) % 3 + 0.5)
    rows = frame[frame["Height"].notna()]
    answers = [bnem.query(model, row, "Height") for _, row in rows.iterrows()]
    means = [own["mean"]["Height"] for own in answers]
    deviations = [own["covariance"]["Height"]["Height"] ** 0.5 for own in answers]
    found = bnem.score(model, frame, target="Height", weight="w")["prediction"]
    for key, metric in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }.items():
        assert found[key] == approx(metric(rows["Height"], means, sample_weight=rows["w"]))
    assert found["log_loss"] == approx(
        -np.average(stats.norm.logpdf(rows["Height"], means, deviations), weights=rows["w"])
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("edges: [[A, B], [B, C]]", {"alpha": 0.5}),
        ("variables: {A: {states: [1, 2, 3], cpt: [0.2, 0.3, 0.5], prior_weight: 9}, C: {parents: [A]}}", {"ess": 2}),
        ("variables: {A: {family: gaussian}, C: {family: ordinal, states: [1, 2, 3], parents: [A]}}", {}),
        ("kind: gaussian\nedges: [[A, B], [B, C]]", {}),
        ("kind: markov\ncliques: [[A, B], [B, C]]", {"ess": 1}),
    ],
)
def test_as_many_folds_as_rows_leave_each_out_of_a_fresh_fit(load, text, options):
    frame = pd.DataFrame(np.random.default_rng(1).integers(1, 4, (14, 3)), columns=list("ABC")).astype(float)
    frame.loc[3, "B"] = np.nan
    model = load(text)
    each = [
        bnem.score(bnem.fit(model, frame.drop(row), **options), frame.loc[[row]], target="C") for row in frame.index
    ]
    found = bnem.score(bnem.fit(model, frame, **options), frame, folds=len(frame), target="C")
    assert found["log_likelihood"] == approx(sum(own["log_likelihood"] for own in each), rel=1e-4)
    assert found["prediction"]["log_loss"] == approx(np.mean([own["prediction"]["log_loss"] for own in each]), rel=1e-4)


def test_folds_expose_a_model_that_only_memorises_and_keep_its_clusters_together(load):
    coins = np.random.default_rng(0).integers(0, 2, 100)
    frame = pd.DataFrame({"Key": [f"k{key}" for key in range(100)], "Coin": coins, "home": range(100), "w": 8})
    model, copies = load("edges: [[Key, Coin]]"), pd.concat([frame] * 8)

    def accuracy(data, **options):
        return bnem.score(bnem.fit(model, data, **options), data, target="Coin", folds=5)["prediction"]["accuracy"]

    assert min(accuracy(copies), accuracy(frame, weight="w")) > 0.99
    assert max(accuracy(frame), accuracy(copies, cluster="home"), accuracy(frame, survey_weight="w")) < 0.65


def test_the_folds_share_out_every_weight():
    weights = np.array([1, 0.25, 2.5, 1e6, 1, 1])
    frame = pd.DataFrame({"A": "a0", "B": "b0", "w": weights})
    data = load_here(bnem.load("net.yaml"), [frame], ReadOptions(weight="w"), Resources()).data
    folds = np.array(list(Sampling.of(data).folds(4, seed=0)))
    assert folds.sum(axis=0) == approx(weights) and folds[:, 3] == approx([250_000] * 4, rel=0.01)


def test_folds_read_a_pipe_once_and_follow_the_seed(run, samples):
    text = (samples / "lawn.csv").read_text()
    first, again, other = (
        run(f"score --folds 3 --seed {seed}", samples / "lawn.yaml", "-", stdin=text).document for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--seed 1", "--folds"),
        ("--folds 11", "10 cases"),
        ("--folds 1", "--folds is 1"),
        ("--target A --latent A", "latent"),
        ("--target A --per-row", "impute"),
        ("--cluster A", "--folds"),
    ],
)
def test_what_has_no_meaning_is_refused(run, flags, cause):
    assert cause in run(f"score model.yaml data.csv {flags}", exit=2).stderr


def test_the_text_leads_with_the_finding():
    result = bnem.score("model.yaml", pd.DataFrame({"A": ["a0"], "B": ["b1"]}), target="B")
    assert next(score_text(result, Screen(100))).startswith("B is predicted rightly in 100.0% of 1 case. ")
