"""`impute` with no model: its errors and its time beside forests, pooled slopes, and a million rows."""

import os
import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import bnem
from benchmarks.jobs import WORK
from benchmarks.timing import table, watched

BLANK = 0.2
FOREST_ROUNDS = 3
PEER_ROUNDS = 5
SAMPLES, DRAWS = 100, 10


def _tables() -> dict[str, pd.DataFrame]:
    """Tables that scikit-learn and statsmodels ship. Codes that stand for categories are made into text."""
    from sklearn import datasets
    from statsmodels.datasets import anes96, fair, grunfeld, modechoice, randhie, statecrime

    def typed(frame: pd.DataFrame, *coded: str) -> pd.DataFrame:
        frame = frame.sample(min(len(frame), 1000), random_state=0, ignore_index=True)
        return frame.assign(**{name: "c" + frame[name].astype(int).astype(str) for name in coded})

    voters = anes96.load_pandas().data.drop(columns="logpopul").rename(columns={"PID": "party"})
    return {
        "diabetes": typed(datasets.load_diabetes(as_frame=True, scaled=False).frame, "sex"),
        "wine": typed(datasets.load_wine(as_frame=True).frame, "target"),
        "iris": typed(datasets.load_iris(as_frame=True).frame, "target"),
        "anes96": typed(voters, "party", "vote"),
        "fair": typed(fair.load_pandas().data, "occupation", "occupation_husb"),
        "grunfeld": typed(grunfeld.load_pandas().data),
        "modechoice": typed(modechoice.load_pandas().data.drop(columns="individual"), "mode", "choice"),
        "randhie": typed(randhie.load_pandas().data, "idp", "hlthg", "hlthf", "hlthp"),
        "statecrime": typed(statecrime.load_pandas().data),
    }


def _holed(whole: pd.DataFrame) -> pd.DataFrame:
    return whole.mask(np.random.default_rng(0).random(whole.shape) < BLANK)


def _states(frame: pd.DataFrame) -> pd.Index:
    return frame.select_dtypes(exclude="number").columns


def _by_mean_or_mode(holed: pd.DataFrame) -> pd.DataFrame:
    return holed.fillna(holed.mean(numeric_only=True)).fillna(holed.mode().iloc[0])


def _by_forests(holed: pd.DataFrame) -> pd.DataFrame:
    """missForest's method: each column in turn is filled by a forest of 100 trees on the others."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    filled = _by_mean_or_mode(holed)
    for name in [*holed.isna().sum().sort_values().index] * FOREST_ROUNDS:
        forest = RandomForestRegressor(max_features="sqrt", min_samples_split=6, random_state=0)
        if name in _states(holed):
            forest = RandomForestClassifier(random_state=0)
        others, blank = pd.get_dummies(filled.drop(columns=name)), holed[name].isna()
        filled.loc[blank, name] = forest.fit(others[~blank], filled[name][~blank]).predict(others[blank])
    return filled


def _errors(whole: pd.DataFrame, holed: pd.DataFrame, filled: pd.DataFrame) -> tuple[float, float]:
    """Means over the columns: of RMSE / SD for numbers, rounded if whole, and of the share wrong for states."""
    numbers = whole.columns.difference(_states(whole))
    filled = filled.round({name: 0 for name in numbers if (whole[name] % 1 == 0).all()})
    squares = np.square(filled[numbers] - whole[numbers]).where(holed.isna())
    wrong = (filled != whole)[_states(whole)].astype(float).where(holed.isna())
    return (np.sqrt(squares.mean()) / whole[numbers].std()).mean(), wrong.mean().mean()


def _label(name: str, frame: pd.DataFrame) -> str:
    return f"{name}, {len(frame):,} x {frame.shape[1]}"


def filling_errors() -> str:
    """The errors on a fifth of the cells, beside those of missForest's method and of the mean or the mode."""
    errors = {}
    for name, whole in _tables().items():
        holed = _holed(whole)
        of_methods = [_errors(whole, holed, fill(holed)) for fill in (bnem.impute, _by_forests, _by_mean_or_mode)]
        errors[_label(name, whole)] = np.transpose(of_methods)  # [numbers or states, method]
    errors["Mean"] = mean = np.nanmean(list(errors.values()), axis=0)
    rows = [
        [label, *(f"{own:.3f}" for own in numbers), *("" if np.isnan(own) else f"{own:.1%}" for own in states)]
        for label, (numbers, states) in errors.items()
    ]
    rows.append(["As a share of the forests'", *(f"{own:.2f}" for own in (mean / mean[:, [1]]).ravel())])
    return table(["Table", "Numbers: bnem", "Forests", "Mean", "States: bnem", "Forests", "Mode"], rows)


def _by_iterative_imputer(holed: pd.DataFrame) -> None:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    codes = {name: holed[name].astype("category").cat.codes.replace(-1, np.nan) for name in _states(holed)}
    IterativeImputer(RandomForestRegressor(random_state=0), max_iter=PEER_ROUNDS).fit_transform(holed.assign(**codes))


def _by_miceforest(holed: pd.DataFrame) -> None:
    from miceforest import ImputationKernel

    typed = holed.astype(dict.fromkeys(_states(holed), "category"))
    kernel = ImputationKernel(typed, mean_match_candidates=0, random_state=0)  # its quickest way: the best values
    kernel.mice(PEER_ROUNDS, num_threads=1)
    kernel.complete_data()


def filling_time() -> str:
    """CPU seconds on one thread, beside IterativeImputer with forests and miceforest."""
    import miceforest  # noqa: F401  (so that no import is timed)
    from threadpoolctl import threadpool_limits

    def seconds(fill, holed: pd.DataFrame) -> float:
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            fill(holed)
        return time.process_time() - start

    rows, tables = [], _tables()
    for name in ("wine", "diabetes", "anes96"):
        holed = _holed(tables[name])
        with threadpool_limits(1):
            ours = float(np.median([seconds(lambda own: bnem.impute(own, jobs=1), holed) for _ in range(3)]))
            peers = [seconds(fill, holed) for fill in (_by_iterative_imputer, _by_miceforest)]
        rows.append([_label(name, holed), ours, *(figure for own in peers for figure in (own, own / ours))])
    return table(["Table", "bnem (s)", "`IterativeImputer` (s)", "Speed-up", "miceforest (s)", "Speed-up"], rows)


def _long_file(rows: int) -> str:
    """12 numbers and 8 columns of 4 states, which share 4 factors."""
    path, random = WORK / f"long-{rows}.csv", np.random.default_rng(0)
    if not path.exists():
        loadings = random.normal(size=(4, 20))
        values = pd.DataFrame(random.normal(random.normal(size=(rows, 4)) @ loadings)).round(2)
        for at in range(12, 20):
            values[at] = pd.cut(values[at], [-np.inf, -1.5, 0, 1.5, np.inf], labels=list("abcd"))
        _holed(values.add_prefix("V")).to_csv(path, index=False)
    return str(path)


def filling_growth() -> str:
    """Whole processes with `--memory 200MB`."""
    rows = []
    for size in (10_000, 100_000, 500_000, 1_000_000):
        run = watched("impute", _long_file(size), "-o", os.devnull, "--memory", "200MB")
        assert run.exit == 0, run.message
        rows.append([size, run.seconds, run.peak / 1e6])
    return table(["Rows of 20 columns", "Time (s)", "Peak memory (MB)"], rows)


# Each design gives a sample, in which the last column is the outcome, and the chances of a blank in some columns.


def _weak(random: np.random.Generator, rows: int = 400) -> tuple[pd.DataFrame, dict]:
    frame = pd.DataFrame(random.normal(size=(rows, 5))).add_prefix("X")
    return frame.assign(Y=random.normal(0.2 * frame.sum(axis=1))), {"Y": np.where(frame.X0 > 0, 0.6, 0.3)}


def _skewed(random: np.random.Generator, rows: int = 600) -> tuple[pd.DataFrame, dict]:
    x, group = random.lognormal(0, 0.7, rows), random.integers(3, size=rows)
    frame = pd.DataFrame({"X": x, "Group": np.array(list("abc"))[group], "Y": random.normal(0.6 * x + 0.8 * group)})
    return frame, dict.fromkeys(["X", "Group"], np.where(frame.Y > 1.5, 0.5, 0.1))


def _diabetes(random: np.random.Generator, rows: int = 400) -> tuple[pd.DataFrame, dict]:
    from sklearn.datasets import load_diabetes

    patients = load_diabetes(as_frame=True, scaled=False).frame[["sex", "bmi", "bp", "s3", "s5", "target"]]
    frame = patients.sample(rows, replace=True, random_state=random, ignore_index=True)
    return frame, dict.fromkeys(["bmi", "s3", "s5"], 0.5 * frame.target.rank(pct=True))


_DESIGNS = {
    "5 weak slopes; the outcome 45% blank": _weak,
    "A skewed number and 3 states; each 30% blank, by the outcome": _skewed,
    "diabetes, resampled; 3 of 5 predictors 25% blank, by the outcome": _diabetes,
}


def _regress(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of the last column on the others, and their variances."""
    values = pd.get_dummies(frame.iloc[:, :-1], drop_first=True).assign(one=1).to_numpy(float)
    slopes, squares, rank, _ = np.linalg.lstsq(values, frame.iloc[:, -1])
    return slopes[:-1], squares / (len(frame) - rank) * np.diag(np.linalg.inv(values.T @ values))[:-1]


def _analyses(holed: pd.DataFrame, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The slopes, and half the width of their 95% intervals: pooled, from one filled file, and from complete rows."""
    draws = bnem.impute(holed, draws=DRAWS, seed=seed, jobs=1).groupby("draw")
    pooled = bnem.pool(*zip(*(_regress(own[holed.columns]) for _, own in draws)))
    singles = map(_regress, [bnem.impute(holed, seed=seed, jobs=1), holed.dropna()])
    others = [(slopes, stats.norm.ppf(0.975) * np.sqrt(variances)) for slopes, variances in singles]
    return [(pooled.estimate.to_numpy(), (pooled.high - pooled.estimate).to_numpy()), *others]


def pooled_slopes() -> str:
    """The bias of slopes, against the same samples with no blanks, and the coverage of their intervals."""
    rows = []
    for label, design in _DESIGNS.items():
        random = np.random.default_rng(0)
        truth, shifts, hits = _regress(design(random, 500_000)[0])[0], [], []
        for seed in range(SAMPLES):
            whole, chances = design(random)
            holes = {name: whole[name].mask(random.random(len(whole)) < own) for name, own in chances.items()}
            slopes, reaches = np.array(_analyses(whole.assign(**holes), seed)).swapaxes(0, 1)
            shifts.append(slopes - _regress(whole)[0])
            hits.append(np.abs(slopes - truth) < reaches)
        biases, coverages = np.abs(np.mean(shifts, axis=0) / truth).mean(axis=1), np.mean(hits, axis=(0, 2))
        rows.append([label, *(f"{bias:.0%}; {coverage:.0%}" for bias, coverage in zip(biases, coverages))])
    return table(["Bias; coverage", f"{DRAWS} draws, pooled", "One filled file", "Complete rows"], rows)


SECTIONS = (filling_errors, filling_time, filling_growth, pooled_slopes)
