import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bnem
from bnem.sklearn import Imputer


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    columns = {
        "Heat": x.round(2).astype("float32"),
        "Count": pd.array((20 + 5 * x).round(), "Int32"),
        "Hot": pd.array(x > 0, "boolean"),
        "Band": pd.Categorical(np.where(x > 0.5, "high", "low"), ["low", "high", "unused"], ordered=True),
        "Word": np.where(x > -0.5, "warm", "cold"),
    }
    frame = pd.DataFrame(columns, index=np.arange(200)[::-1] // 2)
    return frame.mask(random.random(frame.shape) < 0.2)


def test_scikit_learns_own_checks():
    results = check_estimator(Imputer(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(own["check_name"], own["exception"]) for own in results if own["status"] == "failed"] == []


def test_a_frame_keeps_its_types_and_index_and_is_filled_as_by_impute(rows):
    filled = Imputer().fit_transform(rows)
    assert filled.dtypes.equals(rows.dtypes) and filled.notna().all(axis=None)
    assert filled.equals(bnem.impute(rows))


def test_new_rows_are_filled_alike_alone_and_together(rows):
    imputer = pickle.loads(pickle.dumps(Imputer().fit(rows[:190])))
    together = imputer.transform(rows[190:])
    assert together.notna().all(axis=None)
    assert pd.concat([imputer.transform(rows[at : at + 1]) for at in range(190, 200)]).equals(together)
    assert (imputer.errors_.error < imputer.errors_.of_guess).all()


def test_a_value_that_the_fit_has_not_seen_stays(rows):
    new = rows.dropna()[:2].assign(Word=["tepid", None], Heat=[np.nan, 99.0])
    filled = Imputer().fit(rows).transform(new)
    assert filled.Word.iloc[0] == "tepid" and filled.Heat.iloc[1] == 99 and filled.notna().all(axis=None)


def test_every_column_of_an_array_is_filled_in_a_pipeline():
    y = np.arange(200.0)
    X = np.column_stack([y, np.random.default_rng(0).normal(y, 10)])  # the first would pass for an identifier
    X[5::10, 0] = np.nan
    assert make_pipeline(Imputer(), LinearRegression()).fit(X, y).score(X, y) > 0.99
