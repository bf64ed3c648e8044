"""Predicting one column beside a tuned regression and gradient boosting; and the intervals that follow a search."""

import time

import numpy as np
import pandas as pd

import bnem
from benchmarks.timing import table

BLANK = 0.3
FOLDS = 3
METHODS = ("bnem", "Regression", "HistGradientBoosting")
DATA_SETS = 300
LINK = 0.15


def _sums_of_money() -> pd.DataFrame:
    """Four related sums with long tails, and a class that follows the logarithms of two."""
    random = np.random.default_rng(0)
    logs = random.normal(size=(1000, 1)) + random.normal(size=(1000, 4))
    target = random.logistic(size=1000) < logs[:, 0] - logs[:, 1] / 2
    return pd.DataFrame(np.exp(7 + logs).round()).add_prefix("sum").assign(target=target)


def _class_tables() -> dict:
    from sklearn import datasets
    from statsmodels.datasets import anes96, fair

    affairs = fair.load_pandas().data.sample(2000, random_state=0)
    tables = {
        "breast cancer": datasets.load_breast_cancer(as_frame=True).frame,
        "wine": datasets.load_wine(as_frame=True).frame,
        "digits": datasets.load_digits(as_frame=True).frame[:900],
        "anes96, vote": anes96.load_pandas().data.rename(columns={"vote": "target"}),
        "fair, any affair": affairs.drop(columns="affairs").assign(target=affairs.affairs > 0),
        "simulated sums": _sums_of_money(),
    }
    return {name: own.assign(target="class " + own.target.astype(int).astype(str)) for name, own in tables.items()}


def _number_tables() -> dict:
    from sklearn import datasets
    from statsmodels.datasets import anes96

    return {
        "diabetes": datasets.load_diabetes(as_frame=True, scaled=False).frame,
        "anes96, age": anes96.load_pandas().data.rename(columns={"age": "target"}),
    }


def _peer(method: str, classes: bool):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegressionCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if method == "HistGradientBoosting":
        boosting = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        return boosting(early_stopping=True, random_state=0)
    ridge = RidgeCV(np.geomspace(1e-3, 1e4, 20))
    logistic = LogisticRegressionCV(scoring="neg_log_loss", max_iter=500, l1_ratios=[0], use_legacy_attributes=False)
    return make_pipeline(SimpleImputer(), StandardScaler(), logistic if classes else ridge)


def _fitted(method: str, train: pd.DataFrame, classes: bool):
    """A function that gives the mean log loss of some rows, or their mean squared error."""
    if method == "bnem":
        model = bnem.learn(train, target="target", jobs=1)

        def loss(test: pd.DataFrame) -> float:
            figures = bnem.score(model, test, target="target", unknown="missing", jobs=1)["prediction"]
            return figures["log_loss"] if classes else figures["rmse"] ** 2

        return loss

    from sklearn.metrics import get_scorer

    peer = _peer(method, classes).fit(train.drop(columns="target"), train.target)
    scorer = get_scorer("neg_log_loss" if classes else "neg_mean_squared_error")
    return lambda test: -scorer(peer, test.drop(columns="target"), test.target)


def _cross_validated(method: str, whole: pd.DataFrame, classes: bool) -> tuple[np.ndarray, float]:
    """The loss with no blanks, with blanks in all rows and with blanks in the test rows; and a fit's CPU seconds."""
    from sklearn.model_selection import KFold

    blanked = whole.mask((np.random.default_rng(0).random(whole.shape) < BLANK) & (whole.columns != "target"))
    losses, seconds = [], 0.0
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(whole):
        start = time.process_time()
        on_whole, on_blanked = (_fitted(method, rows.iloc[train], classes) for rows in (whole, blanked))
        seconds += time.process_time() - start
        losses.append([on_whole(whole.iloc[test]), on_blanked(blanked.iloc[test]), on_whole(blanked.iloc[test])])
    return np.mean(losses, axis=0), seconds / (2 * FOLDS)


def _table(tables: dict, classes: bool) -> str:
    from threadpoolctl import threadpool_limits

    rows = []
    with threadpool_limits(1):
        for method in METHODS:
            _fitted(method, next(iter(tables.values()))[::4], classes)  # so that imports are not timed
        for name, whole in tables.items():
            losses, seconds = zip(*(_cross_validated(method, whole, classes) for method in METHODS))
            label = f"{name}, {len(whole):,} x {whole.shape[1] - 1}"
            for blanks, own in zip(("No blanks", "Blanks", "Blanks only in the test"), np.transpose(losses)):
                rows.append([label, blanks, *(f"{loss:.3f}" if classes else f"{loss**0.5:.1f}" for loss in own)])
                label = ""
            rows.append(["", "CPU seconds of a fit", *seconds])
    return table(["Table", "", *METHODS], rows)


def predicting_states() -> str:
    return _table(_class_tables(), classes=True)


def predicting_numbers() -> str:
    return _table(_number_tables(), classes=False)


def _weak_link(seed: int) -> dict[str, bool]:
    """Whether a search keeps a link from X to Y, and whether each interval for it holds the truth."""
    random = np.random.default_rng(seed)
    cause = random.random(200) < 0.5
    effect = random.random(200) < 0.4 + LINK * cause
    rows = pd.DataFrame({"X": np.where(cause, "y", "n"), "Y": np.where(effect, "y", "n")})
    rows["Y"] = rows.Y.mask(random.random(200) < BLANK)
    learned = bnem.learn(rows, tier=["X", "Y"], jobs=1)

    with_edge = {"variables": {"X": {}, "Y": {"parents": ["X"]}}, "fit": learned.fit}
    vouched = bnem.fit(with_edge, rows, known_edges=True, bootstrap=100, keep_replicates=True, seed=seed, jobs=1)
    answer = bnem.query(vouched, given={"X": "y"}, versus={"X": "n"}, target="Y")
    low, high = answer["versus"]["ci"]["difference"]["Y"]["y"]

    draws = bnem.impute(learned, rows, draws=10, seed=seed, jobs=1)
    groups = (draws.Y == "y").groupby([draws.X.to_numpy(), draws.draw.to_numpy()])
    shares, variances = groups.mean(), groups.var() / groups.size()
    pooled = bnem.pool(shares["y"] - shares["n"], variances["y"] + variances["n"]).iloc[0]
    return {
        "The search keeps the link": bool(learned.fit["edges"]),
        "`impute --draws 10`, pooled, covers it": pooled.low <= LINK <= pooled.high,
        "A query covers it, after the edge is written in and `fit --known-edges`": low <= LINK <= high,
    }


def coverage_after_search() -> str:
    shares = pd.DataFrame(map(_weak_link, range(DATA_SETS))).mean()
    return table([f"Of {DATA_SETS} data sets", "Share"], [[label, f"{share:.1%}"] for label, share in shares.items()])


SECTIONS = (predicting_states, predicting_numbers, coverage_after_search)
