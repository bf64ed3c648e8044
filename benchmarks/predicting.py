"""Predicting one column: `learn --target` beside a tuned regression and gradient boosting, with and without blanks."""

import time

import numpy as np
import pandas as pd

import bnem
from benchmarks.timing import table

BLANK = 0.3
FOLDS = 3
DATA_SETS = 200
METHODS = ("bnem", "Regression", "HistGradientBoosting")


def _class_tables() -> dict:
    from sklearn import datasets
    from statsmodels.datasets import anes96, fair

    affairs = fair.load_pandas().data.sample(2000, random_state=0)
    return {
        "breast cancer": datasets.load_breast_cancer(as_frame=True).frame,
        "wine": datasets.load_wine(as_frame=True).frame,
        "digits": datasets.load_digits(as_frame=True).frame,
        "anes96": anes96.load_pandas().data.rename(columns={"vote": "target"}),
        "fair": affairs.drop(columns="affairs").assign(target=affairs.affairs > 0),
    }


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


def _losses(method: str, train: pd.DataFrame, test: pd.DataFrame, classes: bool) -> np.ndarray:
    """Each test row's log loss, or its squared error."""
    if method == "bnem":
        model = bnem.learn(train, target="target", jobs=1)
        rows = bnem.impute(model, test, target="target", probabilities=True, unknown="missing", jobs=1)
        if not classes:
            return np.square(rows.target - test.target).to_numpy()
        return -np.log([rows.at[row, f"P(target={state})"] for row, state in test.target.items()])
    peer = _peer(method, classes).fit(train.drop(columns="target"), train.target)
    if not classes:
        return np.square(peer.predict(test.drop(columns="target")) - test.target).to_numpy()
    chances = peer.predict_proba(test.drop(columns="target"))
    return -np.log(chances[np.arange(len(test)), np.searchsorted(peer.classes_, test.target)])


def _rows(tables: dict, classes: bool) -> list:
    from sklearn.model_selection import KFold
    from threadpoolctl import threadpool_limits

    rows = []
    for name, whole in tables.items():
        whole = whole.reset_index(drop=True)
        if classes:
            whole["target"] = "class " + whole.target.astype(int).astype(str)
        hidden = (np.random.default_rng(0).random(whole.shape) < BLANK) & (whole.columns != "target")
        label = f"{name}, {len(whole):,} x {whole.shape[1] - 1}"
        for blanks, frame in (("none", whole), (f"{BLANK:.0%}", whole.mask(hidden))):
            splits = [
                (frame.iloc[a], frame.iloc[b]) for a, b in KFold(FOLDS, shuffle=True, random_state=0).split(frame)
            ]
            figures, seconds = [], []
            for method in METHODS:
                start = time.process_time()
                with threadpool_limits(1):
                    loss = np.concatenate([_losses(method, *split, classes) for split in splits]).mean()
                seconds.append(time.process_time() - start)
                figures.append(f"{loss:.3f}" if classes else f"{loss**0.5:.1f}")
            rows.append([label, blanks, *figures, seconds[0] / FOLDS, seconds[0] / seconds[1], seconds[0] / seconds[2]])
            label = ""
    return rows


def _table(tables: dict, classes: bool) -> str:
    first = next(iter(tables))
    _rows({first: tables[first][::4]}, classes)  # so that imports are not timed
    header = ["Table", "Blank", *METHODS, "bnem, CPU seconds", "Times the regression's", "Times boosting's"]
    return table(header, _rows(tables, classes))


def predicting_states() -> str:
    return _table(_class_tables(), classes=True)


def predicting_numbers() -> str:
    return _table(_number_tables(), classes=False)


def _weak_link(link: float, seed: int) -> dict[str, bool]:
    """Whether a search keeps a link from X to Y, and whether each interval for it holds the truth."""
    random = np.random.default_rng(seed)
    cause = random.random(200) < 0.5
    effect = random.random(200) < 0.4 + link * cause
    rows = pd.DataFrame({"X": np.where(cause, "y", "n"), "Y": np.where(effect, "y", "n")})
    rows["Y"] = rows.Y.mask(random.random(200) < BLANK)
    learned = bnem.learn(rows, tier=["X", "Y"], jobs=1)

    def covers(model: object, **options: object) -> bool:
        fitted = bnem.fit(model, rows, bootstrap=200, keep_replicates=True, seed=seed, jobs=1, **options)
        answer = bnem.query(fitted, given={"X": "y"}, versus={"X": "n"}, target="Y", allow="learned-edges")
        low, high = answer["versus"]["ci"]["difference"]["Y"]["y"]
        return low <= link <= high

    draws = bnem.impute(learned, rows, draws=20, seed=seed, jobs=1)
    groups = (draws.Y == "y").groupby([draws.X.to_numpy(), draws.draw.to_numpy()])
    shares, variances = groups.mean(), groups.var() / groups.size()
    pooled = bnem.pool(shares["y"] - shares["n"], variances["y"] + variances["n"]).iloc[0]
    vouched = {"variables": {"X": {}, "Y": {"parents": ["X"]}}, "fit": learned.fit}
    return {
        "The search keeps it": bool(learned.fit["edges"]),
        "`impute --draws`": pooled.low <= link <= pooled.high,
        "With the edge, and `--known-edges`": covers(vouched, known_edges=True),
        "`--allow learned-edges`": covers(learned, allow="learned-edges"),
    }


def coverage_after_search() -> str:
    shares = {link: pd.DataFrame(_weak_link(link, seed) for seed in range(DATA_SETS)).mean() for link in (0.1, 0.25)}
    rows = [[f"{link}", *(f"{share:.1%}" for share in own)] for link, own in shares.items()]
    return table(["Link", *shares[0.1].index], rows)


SECTIONS = (predicting_states, predicting_numbers, coverage_after_search)
