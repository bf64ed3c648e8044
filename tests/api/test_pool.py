"""Rubin's rules."""

import math

import pandas as pd
import pytest
from scipy import stats

from bnem import BnemError
from bnem.api.pool import pool


def test_the_rules_by_hand():
    """0.5 within and 1 between, so the variance is 0.5 + 4/3, and r = 8/3."""
    pooled = pool([1, 2, 3], [0.5, 0.5, 0.5]).iloc[0]
    assert pooled[["estimate", "se", "df"]].tolist() == pytest.approx([2, math.sqrt(11 / 6), 2 * (1 + 3 / 8) ** 2])
    assert pooled.missing_information == pytest.approx((8 / 3 + 2 / (pooled.df + 3)) / (8 / 3 + 1))
    assert [pooled.low, pooled.high] == pytest.approx(stats.t.interval(0.95, pooled.df, 2, pooled.se))


def test_a_small_sample_has_fewer_degrees_of_freedom_than_its_complete_data():
    observed = 11 / 13 * 10 * (1 - 8 / 11)
    assert pool([1, 2, 3], [0.5] * 3, df=10).df[0] == pytest.approx(3.78125 * observed / (3.78125 + observed))


def test_it_agrees_with_mice():
    """The figures are those of `pool.scalar(Q, U, n=33, k=3)` in R's mice 3.19."""
    pooled = pool([1.2, 1.9, 1.4, 1.1], [0.3, 0.25, 0.4, 0.35], df=30).iloc[0]
    assert pooled[["se", "df", "missing_information"]].tolist() == pytest.approx([0.6952218, 11.2941, 0.4216689], 1e-6)


def test_draws_that_agree_give_the_interval_of_complete_data():
    pooled = pool([5, 5], [4, 4]).iloc[0]
    assert pooled.tolist() == pytest.approx([5, 2, math.inf, 5 - 3.919928, 5 + 3.919928, 0])


def test_terms_are_matched_by_name():
    estimates = [pd.Series({"age": 1.0, "dose": 7.0}), pd.Series({"age": 1.0, "dose": 7.0})]
    pooled = pool(estimates, [{"dose": 9, "age": 4}] * 2)
    assert pooled.se.to_dict() == {"age": 2, "dose": 3}


@pytest.mark.parametrize(
    ("estimates", "variances", "words"),
    [
        ([1], [1], "at least 2 draws"),
        ([1, 2], [1, 1, 1], "2 by 1"),
        ([1, 2], [1, -1], "negative"),
        ([1, math.nan], [1, 1], "nan for the term 0 in row 2"),
        (["a", "b"], [1, 1], "must be numbers"),
        (3, 1, "must be numbers"),
        ([{"a": 1, "b": 2}] * 2, [{"a": 1, "c": 2}] * 2, "the term b"),
    ],
)
def test_what_cannot_be_pooled_is_refused(estimates, variances, words):
    with pytest.raises(BnemError, match=words):
        pool(estimates, variances)
